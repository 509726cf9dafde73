/* Narrow formats: their names, their products on each machine, and stochastic rounding. */
#include "tests/harness/machines.h"

#include <math.h>
#include <string.h>

static const xj_compile_options *policies(const char *precision, const char *compute, uint64_t seed) {
    xj_compile_options *options = arena_copy(test_arena(), OPTIONS(.rounding_seed = seed), sizeof *options);
    if (precision) assert_ok(xj_precision_parse(precision, &options->precision));
    if (compute) assert_ok(xj_compute_parse(compute, &options->compute));
    return options;
}

TEST(formats_keep_their_names) {
    const char *precisions[] = {
        "e4m3", "e3m2", "int8_weights", "mxfp4_weights_stochastic", "tf32_stochastic", "e8m23", "e2m0"};
    for (int i = 0; i < COUNT_OF(precisions); i++)
        assert_string_equal(xj_precision_name(policies(precisions[i], NULL, 0)->precision), precisions[i]);
    const char *computes[] = {"f64", "e4m3", "bf16_stochastic", "f16_stochastic", "e5m2_stochastic"};
    for (int i = 0; i < COUNT_OF(computes); i++)
        assert_string_equal(xj_compute_name(policies(NULL, computes[i], 0)->compute), computes[i]);
    const char *wrong[] = {
        "e9m2",           "e1m2", "e4m24", "e04m3", "_weights", "full_weights", "bf16x3_stochastic",
        "f32_stochastic", "i8",   ""};
    for (int i = 0; i < COUNT_OF(wrong); i++) {
        assert_error(xj_precision_parse(wrong[i], &(xj_precision){0}), XJ_INVALID_ARGUMENT, "eXmY");
        assert_error(xj_compute_parse(wrong[i], &(xj_dtype){0}), XJ_INVALID_ARGUMENT, "eXmY");
    }
    assert_error(xj_compute_parse("e4m3_weights", &(xj_dtype){0}), XJ_INVALID_ARGUMENT, "eXmY");
}

static const char *product(const char *type, int m, int k, int n, const char *expression) {
    return arena_printf(
        test_arena(),
        "def main(a: %s[%d, %d], b: %s[%d, %d], at: %s[%d, %d], bt: %s[%d, %d]):\n    return %s\n", type, m,
        k, type, k, n, type, k, m, type, n, k, expression);
}

TEST_ON_MACHINES(products_of_i8_are_exact) {
    const int sizes[][3] = {{64, 128, 64}, {70, 203, 45}, {5, 600, 33}, {33, 7, 100}};
    const char *each =
        "[matmul(x * 14, y * 14, preferred_element_type=i32) for x in (a, at.T) for y in (b, bt.T)], a @ b";
    for (int i = 0; i < COUNT_OF(sizes); i++)
        assert_matches_reference(device, product("i8", sizes[i][0], sizes[i][1], sizes[i][2], each), NULL, 0);
    const char *method = !device->target.gpu       ? "grouped i8"
                         : device->target.sm >= 80 ? "i8 on tensor cores"
                                                   : "i32 multiply-adds";
    assert_contains(methods(device, product("i8", 64, 128, 64, "a.astype(i32) @ b.astype(i32)"), NULL),
                    method);
}

TEST_ON_MACHINES(a_quantized_product_has_one_error_everywhere) {
    const char *names[] = {"e4m3", "e5m2", "int8", "mxfp4", "e3m2_weights", "int8_stochastic"};
    const char *source =
        product("f32", 70, 272, 96, "(a - 0.5) @ (b - 0.5), tanh((at.T - 0.5) @ (bt.T - 0.5))");
    for (int i = 0; i < COUNT_OF(names); i++) {
        const xj_compile_options *options = policies(names[i], NULL, 0);
        bool has_short_sums = device->target.sm_90a && !device->target.emulated && i < 2;
        assert_outputs_match(run_xir(device, source, options),
                             run_xir(test_device("interp"), source, options), has_short_sums ? 2e-3 : 1e-5);
    }
    if (!device->target.sm_90a) return;
    assert_contains(methods(device, source, policies("e4m3", NULL, 0)), "f8e4m3fn on tensor cores");
    assert_contains(methods(device, product("f8e4m3fn", 64, 64, 64, "a @ b"), NULL), "bf16 on tensor cores");
}

TEST_ON_DEVICES(scaling_takes_zeros_and_any_size_and_keeps_nan_to_its_row) {
    const char *names[] = {"e4m3", "int8", "mxfp8", "e3m2"};
    for (int i = 0; i < COUNT_OF(names); i++)
        assert_xir_gives(
            device,
            arena_printf(
                test_arena(),
                "def main():\n"
                "    x = barrier(array([0, 2.0 ** -100, 2.0 ** 100, nan])[:, None] * ones(8))\n"
                "    y = matmul(x, ones((8, 2)), precision='%s')[:, 0]\n    return y[0], y[1], y[2], y[3]\n",
                names[i]),
            1e-6, 0, 0x1p-97, 0x1p103, NAN);
}

TEST_ON_DEVICES(stochastic_rounding_keeps_a_sum_from_stalling) {
    const char *source = "def main():\n"
                         "    add = lambda i, s: cond(i >= 0, lambda: s + 1, lambda: s)\n"
                         "    return fori_loop(0, 8, lambda j, s: fori_loop(0, 256, add, s), zeros(64))\n";
    assert_true(output_at(run_xir(device, source, policies(NULL, "e8m7", 0)).at, 0) == 256);
    Outputs first = run_xir(device, source, policies(NULL, "bf16_stochastic", 1)),
            other = run_xir(device, source, policies(NULL, "bf16_stochastic", 2));
    double mean = 0;
    for (int i = 0; i < 64; i++) mean += output_at(first.at, i) / 64;
    assert_true(fabs(mean - 2048) < 40);
    assert_true(memcmp(first.at->data, other.at->data, 64 * sizeof(float)) != 0);
    assert_outputs_match(run_xir(test_device("interp"), source, policies(NULL, "bf16_stochastic", 1)), first,
                         0);
}

TEST_ON_DEVICES(a_mean_in_a_narrow_format_divides_first) {
    assert_xir_gives(device,
                     "def main():\n    with compute('e4m3'):\n        x = barrier(full(1000, 3.1))\n        "
                     "return mean(x), sum(x)\n",
                     0, 3, NAN);
}

TEST(only_weights_are_rounded_wherever_they_stand) {
    const char *source = "def main(w: f32[8, 8], x: f32[3, 8]):\n"
                         "    with precision('e2m1_weights'):\n"
                         "        same = lambda a, b: all(a == b)\n"
                         "        rough = eye(8) @ w\n"
                         "        h, _ = scan(lambda h, _: (w.T @ h, 0), eye(8) * 1.1, None, length=1)\n"
                         "        plain = exp(x) @ exp(w)\n"
                         "    return same(rough, w), same(h, rough.T * 1.1), same(plain, exp(x) @ exp(w))\n";
    assert_xir_gives(test_device("interp"), source, 0, false, true, true);
}
