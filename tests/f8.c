/* Floats of eight bits. elementwise.c has each op on them, and files.c each format. */
#include "tests/harness/programs.h"

#include <math.h>

static const char *const types[] = {"f8e4m3fn", "f8e5m2"};

TEST_ON_DEVICES(f8s_have_the_bits_of_ml_dtypes) {
    const char *source =
        "def main():\n"
        "    x = array([1, -0.0, 0.3, 17, 19, 2**-10, 1.5 * 2**-9, 2**-16, 464, 465, 61439, 61440, -inf])\n"
        "    return bitcast(barrier(x).astype(%s), u8), bitcast(barrier(array([1, 123, 124, 126, 255], u8)), "
        "%s)\n";
    assert_xir_gives(device, arena_printf(test_arena(), source, types[0], types[0]), 0, /**/
                     56, 128, 42, 88, 90, 0, 2, 0, 126, 127, 127, 127, 255, 0x1p-9, 352, 384, 448, NAN);
    assert_xir_gives(device, arena_printf(test_arena(), source, types[1], types[1]), 0, /**/
                     60, 128, 53, 76, 77, 20, 26, 1, 95, 95, 123, 124, 252, 0x1p-16, 57344, INFINITY, NAN,
                     NAN);
}

/* Every f8, each midpoint of two, and the f32s beside that. */
TEST_ON_COMPILED(every_f8_boundary_rounds_as_the_reference_does) {
    for (int i = 0; i < COUNT_OF(types); i++)
        assert_matches_reference(
            device,
            arena_printf(test_arena(),
                         "def main():\n"
                         "    x = bitcast(arange(256 * 3).astype(u8), %s).astype(f32)\n"
                         "    y = where(isfinite(x), x, 0)  # a NaN's payload may differ\n"
                         "    middles = bitcast((y + roll(y, 1)) / 2, i32) + arange(256 * 3) // 256 - 1\n"
                         "    return x, bitcast(middles, f32).astype(%s)\n",
                         types[i], types[i]),
            NULL, 0);
}

TEST_ON_DEVICES(f8s_are_computed_with_in_f32_and_rounded_once) {
    static const char *const expressions[] = {"x @ x.T",
                                              "sum(x, 0)",
                                              "max(-abs(x), 1)",
                                              "cumsum(x, 1)",
                                              "sort(x)",
                                              "argmin(x, 0)",
                                              "isfinite(x)",
                                              "softmax(x)",
                                              "mean(x)",
                                              "x[i]",
                                              "x.at[i].set(x[:3])",
                                              "x.at[i].add(x[:3])",
                                              "all_reduce(x)",
                                              "pad(x.T, 1)",
                                              "x[:, :8] + arange(8, dtype=x.dtype)",
                                              "grad(lambda x: sum(sin(x)))(x)",
                                              "scan(lambda c, row: (maximum(c, row), c), x[0], x)[1]"};
    for (int t = 0; t < COUNT_OF(types); t++) {
        Text narrow = {.arena = test_arena()};
        for (int i = 0; i < COUNT_OF(expressions); i++) text_printf(&narrow, "%s, ", expressions[i]);
        const char *source =
            "def main(w: f32[6, 40]):\n"
            "    t = %s\n"
            "    x, i = barrier((round(w * 32 - 16) / 8).astype(t)).astype(%s), array([4, 0, 4])\n"
            "    return [%s for y in [%s]]\n";
        const char *rounded = "y.astype(t) if y.dtype == f32 else y";
        assert_outputs_match(
            run_xir(device, arena_printf(test_arena(), source, types[t], "t", "y", narrow.at), NULL),
            run_xir(device, arena_printf(test_arena(), source, types[t], "f32", rounded, narrow.at), NULL),
            0);
    }
}

TEST(f8s_promote_to_any_other_float_and_are_no_compute_type) {
    Outputs outputs = run_xir(test_device("interp"),
                              "def main(a: f8e4m3fn, b: float8_e5m2, h: bf16):\n"
                              "    return a * 2.5, a + b, b * h, b + arange(2)\n",
                              NULL);
    const DType wanted[] = {XJ_F8E4M3FN, XJ_F32, XJ_BF16, XJ_F8E5M2};
    for (int i = 0; i < COUNT_OF(wanted); i++) assert_int_equal(outputs.at[i].type.dtype, wanted[i]);
    assert_error(xj_compile(load_xir("def main(x: f32): return x"), test_device("interp"),
                            OPTIONS(.compute = XJ_F8E5M2), &(xj_program *){NULL}),
                 XJ_INVALID_ARGUMENT, "compute must be");
}
