/* Complex functions against the C library's, and complex programs on every device. library/complex.txt holds
 * what JAX gives for the rest. */
#include "tests/harness/programs.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <string.h>

typedef long double complex Wide;

static Wide magnitude(Wide z) { return cabsl(z); }
static Wide direction(Wide z) { return z == 0 ? z : z / cabsl(z); }
static Wide quotient(Wide z) { return z / conjl(z) / 2 + conjl(z) / z / 4; }
static Wide log_of_next(Wide z) {
    return cabsl(z) < 1e-4L ? z - z * z / 2 + z * z * z / 3 - z * z * z * z / 4
                            : clogl(__builtin_complex(1 + creall(z), cimagl(z)));
}
static Wide exp_less_one(Wide z) { return cabsl(z) < 1 ? 2 * cexpl(z / 2) * csinhl(z / 2) : cexpl(z) - 1; }

static const struct {
    const char *expression;
    Wide (*reference)(Wide);
} functions[] = {
    {"complex(abs(z))", magnitude},
    {"sign(z)", direction},
    {"z / conj(z) / 2 + conj(z) / z / 4", quotient},
    {"sqrt(z)", csqrtl},
    {"exp(z)", cexpl},
    {"expm1(z)", exp_less_one},
    {"log(z)", clogl},
    {"log1p(z)", log_of_next},
    {"sin(z)", csinl},
    {"cos(z)", ccosl},
    {"tan(z)", ctanl},
    {"sinh(z)", csinhl},
    {"cosh(z)", ccoshl},
    {"tanh(z)", ctanhl},
    {"arcsin(z)", casinl},
    {"arccos(z)", cacosl},
    {"arctan(z)", catanl},
    {"arcsinh(z)", casinhl},
    {"arccosh(z)", cacoshl},
    {"arctanh(z)", catanhl},
};

/* A part that does not fit must be the same infinity; the error of the others is beside the whole's size. */
static bool is_near(DType part, double got, long double wanted, long double size) {
    double rounded = bits_as_real(part, bits_of_real(part, (double)wanted));
    if (!isfinite(rounded)) return isnan(rounded) || got == rounded;
    double epsilon = part == XJ_F32 ? FLT_EPSILON : DBL_EPSILON, least = part == XJ_F32 ? FLT_MIN : DBL_MIN;
    return fabsl(got - wanted) <= 6 * epsilon * fmaxl(isinf(size) ? fabsl(wanted) : size, least);
}

/* Every pair of these, of both signs: the axes, the branch points, and the ends of the range. */
static void check_functions(xj_device *device, DType dtype) {
    DType part = real_dtype(dtype);
    double most = part == XJ_F32 ? FLT_MAX : DBL_MAX, least = part == XJ_F32 ? FLT_MIN : DBL_MIN;
    double sizes[] = {0,
                      least,
                      sqrt(least) / 9,
                      1e-6,
                      0.1,
                      0.45,
                      0.6,
                      0.8,
                      1 - 1e-6,
                      1,
                      1 + 1e-6,
                      M_PI_2,
                      2.4,
                      7,
                      25,
                      log(most) + 0.2,
                      3e4,
                      sqrt(most) * 9,
                      most / 9,
                      most};
    int side = 2 * COUNT_OF(sizes), count = 2 * side * side;
    Bits *input = NEW(test_arena(), Bits, count);
    for (int i = 0; i < count; i++) {
        int at = i % 2 ? i / 2 % side : i / 2 / side;
        bits_store(part, input, i, bits_of_real(part, at % 2 ? -sizes[at / 2] : sizes[at / 2]));
    }
    Output given = {.type.dtype = dtype, .data = input};
    for (int f = 0; f < COUNT_OF(functions); f++) {
        Phrase source = phrase_printf("def main(z: %s[%d]):\n    return %s\n", xj_dtype_name(dtype),
                                      count / 2, functions[f].expression);
        Output *got =
            run_with(device, compile_graph(device, load_xir(source.at), NULL), (const void *[]){input}).at;
        for (int i = 0; i < count; i += 2) {
            Wide z = __builtin_complex(output_at(&given, i), output_at(&given, i + 1)),
                 wanted = functions[f].reference(z);
            if (is_near(part, output_at(got, i), creall(wanted), cabsl(wanted)) &&
                is_near(part, output_at(got, i + 1), cimagl(wanted), cabsl(wanted)))
                continue;
            fail_msg("%s at %.9Lg%+.9Lgj is %.17g%+.17gj, not %.17Lg%+.17Lgj", functions[f].expression,
                     creall(z), cimagl(z), output_at(got, i), output_at(got, i + 1), creall(wanted),
                     cimagl(wanted));
        }
    }
}

TEST_ON_DEVICES(complex_functions_have_c99s_branch_cuts_and_no_needless_overflow) {
    check_functions(device, XJ_C64);
    check_functions(device, XJ_C128);
}

TEST(complex_functions_have_their_limits_at_infinity) {
    assert_xir_gives(test_device("cpu"),
                     "def main():\n"
                     "    far, z = array(complex(inf, 0)), array(complex(1, inf))\n"
                     "    return (abs(array(complex(nan, -inf))), sqrt(z), sqrt(-far), exp(far), "
                     "exp(array(complex(-inf, inf))),\n"
                     "            log(z), tanh(far), 1 / z, array(1 - 1j) / array(0j), arctanh(z), "
                     "arccosh(far), array(0j) ** 0j)\n",
                     1e-6, INFINITY, INFINITY, INFINITY, 0, -INFINITY, INFINITY, 0, 0, 0, INFINITY, M_PI_2, 1,
                     0, 0, 0, INFINITY, -INFINITY, 0, M_PI_2, INFINITY, 0, 1, 0);
}

static const char mixed_program[] =
    "def main(z: T[6, 37], w: T[37], x: f32[37, 5]):\n"
    "    turn = lambda a, r: (a * exp(1j * r.real) + r, sum(a))\n"
    "    loss = lambda z: sum(abs(scan(turn, w, z)[0] @ x))\n"
    "    return (grad(loss)(z), z.T, z.reshape(-1), z @ conj(z).T, sort(z), prod(z + 0.5, 0), cumsum(z, 1), "
    "max(z, 1),\n"
    "            w.at[arange(6) // 2].add(z[:, 0]), all_reduce(w), all_gather(w), w, zeros((0, 2), T))\n";

static const char *in_type(const char *name, const char *source) {
    return arena_printf(test_arena(), "T = %s\n%s", name, source);
}

TEST_ON_COMPILED(complex_programs_agree_with_the_interpreter) {
    for (int wide = 0; wide < 2; wide++) {
        const char *source = in_type(wide ? "c128" : "c64", mixed_program);
        assert_outputs_match(run_xir(device, source, NULL), run_xir(test_device("interp"), source, NULL),
                             wide ? 1e-13 : 1e-5);
    }
}

TEST(a_dump_of_a_complex_program_reads_back) {
    const char *source = in_type("c64", mixed_program);
    for (xj_stage stage = XJ_STAGE_GRAPH; stage <= XJ_STAGE_OPTIMIZED; stage++) {
        char *text;
        assert_ok(xj_dump_for_target(load_xir(source), "host", NULL, stage, &text));
        const char *dump = arena_printf(test_arena(), "%s", text);
        xj_text_free(text);
        assert_outputs_match(run_xir(test_device("interp"), dump, NULL),
                             run_xir(test_device("interp"), source, NULL), 1e-6);
    }
}

TEST_ON_DEVICES(policies_reach_the_parts_of_complex_numbers) {
    assert_xir_gives(device,
                     "def main():\n"
                     "    z, tiny = full((1, 1), complex(1 + 2**-10, 1)), array(2**-30 * 1j)\n"
                     "    with precision('bf16'): square = z @ z\n"
                     "    with compute(f64): kept = tiny + 1j - 1j\n"
                     "    with compute(f16): size = abs(array(300 + 400j))\n"
                     "    return square, kept, tiny + 1j - 1j, size\n",
                     0, 0, 2, 0, 0x1p-30, 0, 0, 500);
}

static int swap_parts(const void *const *operands, void *const *results, void *user) {
    (void)user;
    float complex z = *(const float complex *)operands[0];
    *(float complex *)results[0] = __builtin_complex(cimagf(z), crealf(z));
    return 0;
}

TEST_ON_DEVICES(c_builds_with_complex_numbers_and_its_functions_take_them_whole) {
    xj_graph *g = xj_graph_new();
    xj_value z = xj_constant(g, XJ_C64, XJ_SCALAR_SHAPE, &(float complex){3 + 4 * I}), swapped, gradient;
    assert_ok(xj_custom_call(g, "swap", swap_parts, NULL, XJ_VALUES(xj_conj(z)), (xj_dtype[]){XJ_C64},
                             (xj_shape[]){XJ_SCALAR_SHAPE}, &swapped, 1));
    assert_ok(xj_grad(xj_abs(z), XJ_VALUES(z), &gradient));
    xj_output(g, "swapped", swapped);
    xj_output(g, "gradient", gradient);
    xj_output(g, "angle", xj_angle(xj_complex(xj_imag(z), xj_real(z))));
    Outputs outputs = run_program(device, compile_graph(device, g, NULL));
    xj_graph_free(g);
    check_values(outputs, (double[]){-4, 3, 0.6, -0.8, atan2(3, 4)}, 5, 1e-6, __FILE__, __LINE__);
}

TEST(the_command_prints_complex_numbers_and_drops_no_imaginary_part) {
    run_python("np.save('z.npy', np.array([1.5 - 2j, 3j]))\n");
    const char *as_complex = "def main(z: c64[2]): return z, z[0]\n",
               *as_real = "def main(z: f32[2]): return z\n";
    const char *path = temp_file("complex.xir", as_complex, strlen(as_complex));
    CommandResult printed = run_command("xjit run %s -i z=z.npy", path);
    assert_contains(printed.out, "[ 1.5-2.j    0. +3.j  ]");
    assert_contains(printed.out, "c64 = 1.5-2.0j\n");
    assert_contains(run_command("xjit run %s -i z=z.npy --json", path).out, "[[1.5, -2], [0, 3]]");
    CommandResult refused =
        run_command("xjit run %s -i z=z.npy", temp_file("real.xir", as_real, strlen(as_real)));
    assert_contains(refused.err, "would change -2 to 0");
}
