/* Matrix products: every method and tile edge against the reference, and what the policies promise. */
#include <math.h>
#include <string.h>

#include "runtime/program.h"
#include "tests/harness/machines.h"

typedef struct {
    int batch, m, n, k;
    const char *type, *precision;
    bool transposed[2];
} Product;

/* Sums of small integers are exact by every method, so a single misplaced element shows. */
static void check_product(xj_device *device, Product p) {
    const char *source =
        arena_printf(test_arena(),
                     "def main(a: i8[%d, %d, %d], b: i8[%d, %d, %d], c: i8[%d]):\n"
                     "    a, b = barrier((a - 4).astype(%s)), barrier((b - 5).astype(%s))\n"
                     "    return matmul(a%s, b%s, precision='%s') + c\n",
                     p.batch, p.transposed[0] ? p.k : p.m, p.transposed[0] ? p.m : p.k, p.batch,
                     p.transposed[1] ? p.n : p.k, p.transposed[1] ? p.k : p.n, p.n, p.type, p.type,
                     p.transposed[0] ? ".mT" : "", p.transposed[1] ? ".mT" : "", p.precision);
    assert_matches_reference(device, source, NULL, 0);
}

TEST_ON_MACHINES(plain_products_are_right_at_every_edge) {
    static const Product products[] = {
        {1, 64, 64, 64, "f32", "ieee", {false, false}},  {1, 67, 131, 35, "f32", "ieee", {false, true}},
        {3, 13, 9, 70, "f32", "ieee", {true, false}},    {1, 50, 600, 17, "f32", "ieee", {true, true}},
        {1, 100, 5, 1030, "f64", "full", {true, false}}, {1, 9, 17, 4101, "f32", "ieee", {false, false}},
        {2, 31, 33, 9, "i32", "full", {false, true}},    {1, 20, 70, 40, "u8", "full", {true, true}},
        {1, 17, 12, 5, "i64", "full", {false, false}},   {1, 29, 18, 23, "f16", "ieee", {false, true}},
    };
    for (int i = 0; i < COUNT_OF(products); i++) check_product(device, products[i]);
}

TEST_ON_MACHINES(narrow_products_are_right_in_every_layout) {
    static const Product products[] = {
        {1, 64, 64, 128, "bf16", "full", {false, false}}, {1, 72, 40, 328, "bf16", "full", {true, true}},
        {2, 33, 67, 21, "f16", "full", {true, false}},    {1, 16, 40, 1100, "f16", "full", {false, true}},
        {1, 65, 36, 100, "f32", "tf32", {true, false}},   {1, 40, 70, 130, "f32", "bf16x3", {false, false}},
        {1, 64, 20, 65, "f32", "bf16x6", {true, true}},   {1, 33, 33, 33, "f32", "tf32x3", {false, true}},
        {1, 34, 66, 50, "f64", "full", {false, false}},
    };
    for (int i = 0; i < COUNT_OF(products); i++) check_product(device, products[i]);
}

typedef struct {
    xj_device *device;
    Target target;
} SavedTarget;

static void restore_target(void *saved) {
    ((SavedTarget *)saved)->device->target = ((SavedTarget *)saved)->target;
}

/* Until the test ends, code for `device` is made for the target that this returns. */
static Target *borrow_target(xj_device *device) {
    SavedTarget saved = {device, device->target};
    arena_defer(test_arena(), restore_target, arena_copy(test_arena(), &saved, sizeof saved));
    return &device->target;
}

/* Only a product that fills the card takes these, so the card is made small. */
TEST_ON_MACHINES(large_tiles_are_right) {
    static const Product products[] = {
        {1, 129, 100, 37, "f32", "ieee", {false, false}}, {1, 70, 50, 37, "i16", "full", {true, true}},
        {1, 104, 248, 72, "bf16", "full", {true, false}}, {1, 120, 250, 20, "f32", "tf32", {false, false}},
        {1, 100, 100, 16, "f32", "f16x3", {false, true}}, {1, 100, 120, 20, "f64", "full", {true, false}},
    };
    borrow_target(device)->multiprocessors = 1;
    for (int i = 0; i < COUNT_OF(products); i++) check_product(device, products[i]);
}

TEST_ON_MACHINES(wide_tiles_of_f8_are_summed_by_halves) {
    const char *source = "def main(a: f32[256, 1024], b: f32[1024, 250]): return a @ b";
    const xj_compile_options *options = OPTIONS(.precision = XJ_PRECISION_E4M3);
    borrow_target(device)->multiprocessors = 1;
    if (device->target.sm_90a) assert_contains(methods(device, source, options), "128x256");
    assert_outputs_match(run_xir(device, source, options), run_xir(test_device("cpu"), source, options),
                         2e-3);
}

/* Each block then takes several tasks, and copies for the next before it has written the last. */
TEST_ON_MACHINES(blocks_go_on_to_further_tiles) {
    static const Product products[] = {{2, 256, 520, 136, "bf16", "full", {false, false}},
                                       {1, 300, 130, 70, "f32", "bf16x6", {false, true}}};
    borrow_target(device)->multiprocessors = 2;
    for (int i = 0; i < COUNT_OF(products); i++) check_product(device, products[i]);
}

TEST_ON_MACHINES(either_side_may_be_read_into_registers) {
    static const char *const kinds[][2] = {
        {"f32", "tf32"}, {"f32", "bf16x6"}, {"f32", "tf32x3"}, {"f16", "full"}};
    for (int i = 0; i < 16; i++) {
        bool tall = i & 4, transposed = i & 8;
        check_product(device, (Product){1,
                                        tall ? 131 : 27,
                                        tall ? 27 : 131,
                                        i % 3 ? 75 : 21,
                                        kinds[i % 4][0],
                                        kinds[i % 4][1],
                                        {transposed, !transposed}});
    }
    const char *source = "def main(a: f32[900, 64], b: f32[64, 40]): return (a + 1) @ b";
    if (device->target.sm >= 80)
        assert_contains(methods(device, source, OPTIONS(.precision = XJ_PRECISION_TF32)), "from registers");
}

/* However an operand reaches the tensor cores, ties go to even, and subnormals are kept. */
TEST_ON_MACHINES(tf32_operands_are_rounded_alike) {
    assert_matches_reference(
        device,
        "def main():\n"
        "    bits = random.bits(random.key(3), (2, 256, 64))\n"
        "    x = barrier(bitcast((bits[0] & 0x83FFF000) | (bits[1] & bits[1] >> 1 & 0x20000001), f32))\n"
        "    one = lambda n: barrier(eye(n))\n"
        "    dot = lambda a, b: matmul(a, b, precision='tf32')\n"
        "    return [abs(y) for y in (dot(x, one(64).T), dot(x.T, one(256)), dot(one(64), x.T), dot(x[::-1], "
        "one(64)))]\n",
        NULL, 0);
}

/* x86's instructions for bf16 flush subnormals, so a block that has tiny numbers must do without them. */
TEST(bf16_products_on_a_cpu_keep_subnormals) {
    xj_device *cpu = test_device("cpu");
    static const Product products[] = {{2, 70, 100, 1101, "bf16", "full", {false, false}},
                                       {1, 33, 47, 64, "bf16", "full", {true, true}}};
    for (int i = 0; i < COUNT_OF(products); i++) check_product(cpu, products[i]);
    for (int exponent = -133; exponent < -40; exponent += 23)
        assert_matches_reference(
            cpu,
            arena_printf(test_arena(),
                         "def main(a: i8[45, 70], b: i8[70, 50]):\n"
                         "    a, b = a.astype(bf16) * 2.0**%d, b.astype(bf16) * 2.0**%d\n"
                         "    return matmul(a, b, preferred_element_type=f32)\n",
                         exponent, exponent < -120 ? 40 : -135 - exponent),
            NULL, 0);
}

TEST(ieee_products_have_the_same_bits_without_vector_extensions) {
    const char *source = "def main(a: f32[150, 700], b: f32[700, 90]): return matmul(a, b, precision='ieee')";
    xj_device *cpu = test_device("cpu");
    Outputs expected = run_xir(cpu, source, NULL);
    assert_ok(target_named("x86-64", borrow_target(cpu)));
    assert_outputs_match(run_xir(cpu, source, NULL), expected, 0);
}

TEST_ON_MACHINES(prologues_and_epilogues_join_the_product) {
    const char *source = "def main(a: f32[37, 50], b: f32[50, 9, 5], c: f32[37]):\n"
                         "    y = einsum('ik,kjp->jip', a * 2, b[::-1])\n"
                         "    return tanh(y / 50 + c[:, None])\n";
    assert_matches_reference(device, source, NULL, 1e-6);
    assert_null(strstr(methods(device, source, NULL), "map"));
}

/* A wgmma kernel has its own way to do both. */
TEST_ON_MACHINES(epilogues_divide_and_take_roots_exactly) {
    const char *source =
        "def main():\n"
        "    x = bitcast(random.bits(random.key(2), (2, 64, 128)), f32)\n"
        "    special = array([0.0, -0.0, inf, -inf, nan, 1e-45, 3e-45, 2.0])\n"
        "    x = barrier(x.at[0, :8, :8].set(special[:, None]).at[1, :8, :8].set(special))\n"
        "    def one(k):\n"
        "        return matmul(barrier(ones((64, k))), barrier(full((k, 128), 1 / k)), precision='bf16')\n"
        "    return x[0] * one(16) / x[1], x[0] * one(32) / x[1, :, :1], sqrt(x[0] * one(64))\n";
    assert_matches_reference(device, source, NULL, 0);
}

TEST_ON_MACHINES(long_sums_stay_exact) {
    assert_xir_gives(device,
                     "def main():\n"
                     "    x = barrier(full((8, 70001), 1001.0))\n"
                     "    return max(abs(x @ barrier(ones((70001, 8))) / 70071001 - 1)) < 1e-6\n",
                     0, 1);
}

#define SPREAD                                       \
    "def spread(shape, lowest, count):\n"            \
    "    bits = random.bits(random.key(1), shape)\n" \
    "    exponent = (bits >> 23) % count + lowest\n" \
    "    return bitcast((bits >> 31 << 31) | (exponent << 23) | (bits & 0x7FFFFF), f32)\n"

TEST_ON_MACHINES(three_pieces_keep_every_bit_at_every_scale) {
    assert_xir_gives(device,
                     SPREAD "def changed(x):\n"
                            "    return sum(matmul(barrier(eye(64)), x, precision='bf16x6') != x)\n"
                            "def main():\n"
                            "    return [changed(barrier(spread((64, 70), lowest, count)))\n"
                            "            for lowest, count in [(100, 50), (0, 24), (250, 5)]]\n",
                     0, 0, 0, 0);
}

TEST_ON_MACHINES(infinities_reach_only_their_own_rows_and_columns) {
    const char *source =
        "def main(a: f32[70, 40], b: f32[40, 70]):\n"
        "    a, b = a.astype(f16).astype(f32), b.astype(f16).astype(f32)  # which two pieces hold\n"
        "    a, b = a.at[3, 5].set(inf).at[9, 0].set(nan), b.at[5, 2].set(0.0).at[7, 8].set(-inf)\n"
        "    return [matmul(a, b, precision=p) for p in ['full', 'tf32', 'bf16x3', 'f16x3']]\n";
    assert_matches_reference(device, source, NULL, 8e-6); /* bf16x3's own error */
}

TEST_ON_MACHINES(each_policy_has_its_own_error_everywhere) {
    static const struct {
        const char *name;
        double least, most;
    } policies[] = {
        {"f64", 1e-8, 4e-8},    {"full", 3e-8, 3e-7},  {"bf16x6", 3e-8, 3e-7},
        {"tf32x3", 6e-8, 5e-7}, {"f16x3", 6e-8, 5e-7}, {"bf16x3", 2e-6, 8e-6},
        {"tf32", 2e-4, 4e-4},   {"f16", 2e-4, 4e-4},   {"bf16", 1.5e-3, 3e-3},
    };
    Text source = {.arena = test_arena()};
    text_printf(&source, "def main():\n"
                         "    a, b = barrier(random.normal(random.key(0), (2, 64, 64)))\n"
                         "    exact = a.astype(f64) @ b.astype(f64)\n"
                         "    error = lambda p: sum((barrier(matmul(a, b, precision=p)) - exact)**2)\n"
                         "    return sqrt(array([");
    for (int i = 0; i < COUNT_OF(policies); i++) text_printf(&source, "error('%s'), ", policies[i].name);
    text_printf(&source, "]) / sum(exact**2))\n");
    Outputs errors = run_xir(device, source.at, NULL);
    for (int i = 0; i < COUNT_OF(policies); i++) {
        double error = output_at(errors.at, i);
        if (!(error > policies[i].least && error < policies[i].most))
            fail_msg("%s: %g", policies[i].name, error);
    }
}

TEST(tensor_cores_take_narrow_policies_and_large_full_products) {
    const char *small = "def main(a: f32[128, 128]): return a @ a",
               *large = "def main(a: f32[1024, 1024]): return a @ a";
    xj_device *hopper = test_device("emulated"), *ampere = test_device("emulated:80");
    assert_contains(methods(hopper, small, NULL), "f32 multiply-adds");
    assert_contains(methods(hopper, small, OPTIONS(.precision = XJ_PRECISION_TF32)),
                    "tf32 on tensor cores (wgmma)");
    assert_contains(methods(ampere, large, NULL), "bf16x6 on tensor cores (mma.sync)");
    assert_contains(methods(hopper, large, OPTIONS(.precision = XJ_PRECISION_IEEE)), "f32 multiply-adds");
    assert_contains(methods(test_device("emulated:61"), large, NULL), "f32 multiply-adds");
}

/* The driver compiles as `ptxas -c` does. */
TEST(gpu_kernels_assemble_with_no_waiting_between_wgmmas) {
    static const char *const cards[][2] = {{"sm_61", "sm_75"}, {"sm_86", "sm_86"}, {"sm_90", "sm_90a"}};
    if (run_command("ptxas --version").status != 0) skip_because("ptxas is not installed");
    const char *source = "def main(a: f32[2048, 2048], q: f32[8, 512, 64]):\n"
                         "    h, d = a.astype(f16), a.astype(f64)\n"
                         "    return gelu(a @ a), sqrt(h @ h.T), d @ d, softmax(q @ q.mT) @ q\n";
    const char *path = temp_file("products.xir", source, strlen(source));
    for (int i = 0; i < COUNT_OF(cards); i++) {
        CommandResult result = run_command("xjit dump %s --stage ptx --target %s > k.ptx && "
                                           "ptxas -c -arch=%s k.ptx",
                                           path, cards[i][0], cards[i][1]);
        if (result.status != 0 || result.err[0]) fail_msg("%s: %s", cards[i][0], result.err);
    }
}
