/* Convolutions against a direct sum, with their derivatives and under vmap; and what their plans avoid. */
#include "tests/harness/machines.h"

static const char *source_of(const char *type, const char *x, const char *w, const char *attributes) {
    return arena_printf(test_arena(),
                        "def f(x, w):\n    return prim.convolution(x, w, dtype=x.dtype, %s)\n"
                        "def main(x: %s[%s], w: %s[%s]):\n"
                        "    y, back = vjp(f, x, w)\n"
                        "    return y, back(sin(y))\n",
                        attributes, type, x, type, w);
}

static const char *const layers[][3] = {
    {"1, 2, 32, 9, 8", "1, 32, 32, 3, 3",
     "shape=(9, 8), starts=(1, 1), steps=(1, 1), dilations=(1, 1), spacings=(1, 1)"},
    {"1, 2, 3, 17, 16", "1, 40, 3, 7, 4",
     "shape=(9, 6), starts=(3, 0), steps=(2, 3), dilations=(1, 1), spacings=(1, 1)"},
    {"1, 3, 16, 8, 8", "1, 32, 16, 1, 1",
     "shape=(4, 4), starts=(0, 0), steps=(2, 2), dilations=(1, 1), spacings=(1, 1)"},
    {"12, 2, 1, 12, 12", "12, 1, 1, 5, 5",
     "shape=(6, 12), starts=(1, 2), steps=(2, 1), dilations=(1, 1), spacings=(1, 1)"},
    {"3, 2, 2, 7, 5", "3, 5, 2, 2, 3",
     "shape=(9, 4), starts=(-1, 4), steps=(2, 1), dilations=(3, 2), spacings=(3, 2)"},
    {"2, 1, 4, 11", "2, 6, 4, 9", "shape=(50,), starts=(-3,), steps=(1,), dilations=(1,), spacings=(4,)"},
};

TEST_ON_MACHINES(convolutions_and_their_gradients_are_right) {
    for (int i = 0; i < COUNT_OF(layers); i++)
        assert_matches_reference(device, source_of("f32", layers[i][0], layers[i][1], layers[i][2]), NULL,
                                 1e-4);
    for (int i = 0; i < 3; i++) {
        const char *source = arena_printf(
            test_arena(),
            "def main(x: i8[%s], w: i8[%s]):\n"
            "    f = lambda x, w: prim.convolution(x, w, dtype=f32, precision='%s', %s)\n"
            "    y, back = vjp(f, x.astype(f32), w.astype(f32))\n    return y, back(y %% 3)\n",
            layers[i][0], layers[i][1], (const char *[]){"tf32", "bf16x6", "bf16"}[i], layers[i][2]);
        assert_matches_reference(device, source, NULL, 0);
    }
}

/* The reference shares the rules of derivatives, so these hold them to the convolution itself. */
TEST(a_convolutions_gradients_are_its_transposes) {
    for (int i = 0; i < COUNT_OF(layers); i++)
        assert_xir_gives(
            test_device("cpu"),
            arena_printf(test_arena(),
                         "def main(x: f64[%s], w: f64[%s]):\n"
                         "    y, back = vjp(lambda x, w: prim.convolution(x, w, dtype=f64, %s), x, w)\n"
                         "    return [sum(a * b) / sum(y * y) for a, b in zip((x, w), back(y))]\n",
                         layers[i][0], layers[i][1], layers[i][2]),
            1e-13, 1, 1);
}

TEST(vmap_takes_either_operand_of_a_convolution) {
    assert_xir_gives(test_device("cpu"),
                     "def main(x: i32[3, 2, 4, 7], w: i32[3, 5, 4, 2]):\n"
                     "    f = lambda x, w: conv(x, w, (2,), 'SAME')\n"
                     "    return (all(vmap(f)(x, w)[1] == f(x[1], w[1])), all(vmap(f, (0, None))(x, w[0])[2] "
                     "== f(x[2], w[0])),\n"
                     "            all(vmap(f, (None, 0))(x[1], w)[2] == f(x[1], w[2])))\n",
                     0, 1, 1, 1);
}

TEST_ON_COMPILED(no_patch_is_stored_and_no_inserted_zero_is_multiplied) {
    const char *source = "def main(x: f32[16, 64, 56, 56], w: f32[64, 64, 3, 3], dy: f32[16, 64, 28, 28]):\n"
                         "    y, back = vjp(lambda x, w: conv(x, w, (2, 2), 'SAME'), x, w)\n"
                         "    return y, back(dy)\n";
    const Plan *plan = program_plan(compile_graph(device, load_xir(source), NULL));
    int64_t flops = 0, image_bytes = 16 * 64 * 56 * 56 * 4, each = 2LL * 16 * 28 * 28 * 64 * 64 * 9;
    FOR_EACH(step, plan->steps) flops += step->launch.flops;
    assert_true(flops < 3 * each * 11 / 10);
    FOR_EACH(buffer, plan->buffers) assert_true(buffer->bytes < image_bytes * 3 / 2); /* patches are 9 / 4 */
    assert_true(plan->scratch_bytes < image_bytes * 7 / 2);
    if (device->target.gpu) assert_contains(methods(device, source, NULL), "tensor cores");
}
