/* Functions and their derivatives over the whole range of each float type, against formulas in long double.
 */
#include "base/map.h"
#include "tests/harness/programs.h"

#include <math.h>
#include <string.h>

typedef long double Wide;

#define ROOT_PI sqrtl(M_PIl)
#define CUBIC(x) (sqrtl(8) / ROOT_PI * ((x) + 0.044715L * (x) * (x) * (x)))

static Wide logistic(Wide x) { return 1 / (1 + expl(-x)); }
static Wide bell(Wide x) { return logistic(x) * logistic(-x); }
static Wide normal_cdf(Wide x) { return erfcl(-x / sqrtl(2)) / 2; }
static Wide log_of_sum(Wide x, Wide y) { return fmaxl(x, y) + log1pl(expl(-fabsl(x - y))); }
static Wide norm(Wide x, Wide y, Wide p) { return powl(powl(fabsl(x), p) + powl(fabsl(y), p), 1 / p); }
static Wide norm_slope(Wide x, Wide v, Wide p) { return copysignl(powl(fabsl(x) / v, p - 1), x); }

/* Newton's method on log(erfc), which it approaches from one side. */
static Wide inverse_erf(Wide y) {
    if (fabsl(y) >= 1) return fabsl(y) == 1 ? y * INFINITY : NAN;
    Wide x = 0, step = 1;
    while (fabsl(step) > 1e-11L * x) {
        Wide log_tail = x < 1 ? log1pl(-erfl(x)) : logl(erfcl(x));
        x += step = (log_tail - log1pl(-fabsl(y))) * ROOT_PI / 2 * expl(x * x + log_tail);
    }
    return copysignl(x, y);
}

/* What may be allowed beyond a few ulps of the result. */
enum {
    STEEP = 1,    /* the effect of moving an operand by a few ulps, or of a subnormal factor */
    ABSOLUTE = 2, /* a few ulps of 1 */
    NORMWISE = 4, /* in a derivative, a few ulps of the gradient's length, 1; and anything if the value is
                     nearly subnormal */
    SUMS = 8,     /* anything, where the operands' sum overflows */
};

/* X(name, expression, allowance, value `v`, derivative by x, by y) */
// clang-format off
#define FUNCTIONS(X)                                                                                         \
    X(sqrt,     "sqrt(x)",    0,     sqrtl(x),       0.5L / v, 0)                                            \
    X(rsqrt,    "rsqrt(x)",   0,     1 / sqrtl(x),   -0.5L * v / x, 0)                                       \
    X(cbrt,     "cbrt(x)",    0,     cbrtl(x),       v / x / 3, 0)                                           \
    X(exp,      "exp(x)",     0,     expl(x),        v, 0)                                                   \
    X(exp2,     "exp2(x)",    0,     exp2l(x),       v * M_LN2l, 0)                                          \
    X(expm1,    "expm1(x)",   0,     expm1l(x),      expl(x), 0)                                             \
    X(log,      "log(x)",     0,     logl(x),        1 / x, 0)                                               \
    X(log2,     "log2(x)",    0,     log2l(x),       M_LOG2El / x, 0)                                        \
    X(log10,    "log10(x)",   0,     log10l(x),      M_LOG10El / x, 0)                                       \
    X(log1p,    "log1p(x)",   0,     log1pl(x),      1 / (1 + x), 0)                                         \
    X(sin,      "sin(x)",     0,     sinl(x),        cosl(x), 0)                                             \
    X(cos,      "cos(x)",     0,     cosl(x),        -sinl(x), 0)                                            \
    X(tan,      "tan(x)",     0,     tanl(x),        1 + v * v, 0)                                           \
    X(arcsin,   "arcsin(x)",  0,     asinl(x),       1 / sqrtl((1 - x) * (1 + x)), 0)                        \
    X(arccos,   "arccos(x)",  0,     acosl(x),       -1 / sqrtl((1 - x) * (1 + x)), 0)                       \
    X(arctan,   "arctan(x)",  0,     atanl(x),       1 / (1 + x * x), 0)                                     \
    X(sinh,     "sinh(x)",    0,     sinhl(x),       coshl(x), 0)                                            \
    X(cosh,     "cosh(x)",    0,     coshl(x),       sinhl(x), 0)                                            \
    X(tanh,     "tanh(x)",    0,     tanhl(x),       4 * bell(2 * x), 0)                                     \
    X(arcsinh,  "arcsinh(x)", 0,     asinhl(x),      1 / hypotl(x, 1), 0)                                    \
    X(arccosh,  "arccosh(x)", 0,     acoshl(x),      1 / sqrtl((x - 1) * (x + 1)), 0)                        \
    X(arctanh,  "arctanh(x)", 0,     atanhl(x),      1 / ((1 - x) * (1 + x)), 0)                             \
    X(erf,      "erf(x)",     STEEP, erfl(x),        2 / ROOT_PI * expl(-x * x), 0)                          \
    X(erfc,     "erfc(x)",    STEEP, erfcl(x),       -2 / ROOT_PI * expl(-x * x), 0)                         \
    X(erfinv,   "erfinv(x)",  STEEP, inverse_erf(x), ROOT_PI / 2 * expl(v * v), 0)                           \
    X(cube,     "x ** 3",     0,     x * x * x,      3 * x * x, 0)                                           \
    X(inverse,  "x ** -3",    0,     powl(x, -3),    -3 * v / x, 0)                                          \
    X(root,     "x ** 0.125", 0,     powl(x, 0.125), v / x / 8, 0)                                           \
    X(sigmoid,  "sigmoid(x)", 0,     logistic(x),    bell(x), 0)                                             \
    X(softplus, "softplus(x)", 0,    log_of_sum(x, 0), logistic(x), 0)                                       \
    X(silu,     "silu(x)",    STEEP, x * logistic(x), logistic(x) + x * bell(x), 0)                          \
    X(gelu,     "gelu(x)",    STEEP, x * logistic(CUBIC(x)),                                                 \
      logistic(CUBIC(x)) + bell(CUBIC(x)) * (3 * CUBIC(x) - 2 * sqrtl(8) / ROOT_PI * x), 0)                  \
    X(exact_gelu, "gelu(x, False)", STEEP, x * normal_cdf(x),                                                \
      normal_cdf(x) + x * expl(-x * x / 2) / ROOT_PI / sqrtl(2), 0)                                          \
    X(divide,   "x / y",         0,     x / y,        1 / y, -v / y)                                         \
    X(fmod,     "fmod(x, y)",    0,     fmodl(x, y),  1, -truncl(x / y))                                     \
    X(arctan2,  "arctan2(x, y)", 0,     atan2l(x, y), y / (x * x + y * y), -x / (x * x + y * y))             \
    X(power,    "power(x, y)",   STEEP, powl(x, y),   y * v / x, v * logl(x))                                \
    X(logaddexp, "logaddexp(x, y)", STEEP, log_of_sum(x, y), logistic(x - y), logistic(y - x))               \
    X(logsumexp, "logsumexp(pair(x, y), 1)", STEEP | ABSOLUTE, log_of_sum(x, y), logistic(x - y),            \
      logistic(y - x))                                                                                       \
    X(softmax,  "softmax(pair(x, y))[:, 0]", STEEP | ABSOLUTE, logistic(x - y), bell(x - y), -bell(x - y))   \
    X(log_softmax, "log_softmax(pair(x, y))[:, 0]", STEEP | ABSOLUTE, -log_of_sum(y - x, 0),                 \
      logistic(y - x), -logistic(y - x))                                                                     \
    X(std,      "std(stack([x, y, -x, -y], 1), 1)", NORMWISE | SUMS, hypotl(x, y) / sqrtl(2), x / v / 2,     \
      y / v / 2)                                                                                             \
    X(norm,     "linalg.norm(pair(x, y), axis=1)", NORMWISE, hypotl(x, y), x / v, y / v)                     \
    X(norm_4,   "linalg.norm(pair(x, y), 4, 1)", NORMWISE, norm(x, y, 4), norm_slope(x, v, 4),               \
      norm_slope(y, v, 4))                                                                                   \
    X(norm_minus_2, "linalg.norm(pair(x, y), -2, 1)", NORMWISE, norm(x, y, -2), norm_slope(x, v, -2),        \
      norm_slope(y, v, -2))
// clang-format on

typedef struct {
    Wide at[3]; /* the value, and the two derivatives */
} Exact;

#define EXACT(name, expression, allowance, value, by_x, by_y) \
    static Exact exact_##name(Wide x, Wide y) {               \
        Wide v = value;                                       \
        (void)y;                                              \
        return (Exact){v, by_x, by_y};                        \
    }
FUNCTIONS(EXACT)

typedef struct {
    const char *expression;
    int allowance;
    Exact (*exact)(Wide x, Wide y);
} Swept;

#define ROW(name, expression, allowance, ...) {expression, allowance, exact_##name},
static const Swept functions[] = {FUNCTIONS(ROW)};

/* Gives the value, the two derivatives in reverse mode, and the same in forward mode. */
static const char sweep_program[] =
    "T, N = %s, %d\n"
    "pair = lambda x, y: stack([x, y], 1)\n"
    "def main(x: T[N], y: T[N]):\n"
    "    f, one = lambda x, y: %s, ones_like(x)\n"
    "    value, pull = vjp(f, x, y)\n"
    "    return (value, *pull(one), jvp(lambda x: f(x, y), (x,), (one,))[1],\n"
    "            jvp(lambda y: f(x, y), (y,), (one,))[1])\n";

/* Any bits, a modest number, one beside 1, or one of the size of `other`; but finite, and not 0. */
static double operand(DType dtype, uint64_t seed, double other) {
    Digest bits = digest(&seed, sizeof seed);
    double u = ldexp((double)(int64_t)bits.low, -63),
           any = bits_as_real(dtype, bits_load(dtype, &bits.low, 0));
    const double choices[] = {
        any, any, any, 12 * u, 800 * u * u * u, 1 + pow(u, 15), -1 + pow(u, 15), 2 * u * other};
    double x = bits_as_real(dtype, bits_of_real(dtype, choices[bits.high % COUNT_OF(choices)]));
    return isfinite(x) && x != 0 ? x : operand(dtype, bits.high, other);
}

static Wide ulp_of(DType dtype, Wide x) {
    int exponent = MIN(MAX(ilogbl(x), 1 - exponent_bias(dtype)), exponent_bias(dtype));
    return ldexpl(1, exponent - fraction_bits(dtype));
}

static Wide largest_of(DType dtype) { return bits_as_real(dtype, bits_of_real(dtype, INFINITY) - 1); }

static bool is_within(DType dtype, Wide got, Wide exact, Wide error) {
    if (isinf(got)) return (got > 0 ? exact : -exact) + error > largest_of(dtype);
    return isnan(exact) ? isnan(got) : fabsl(got - exact) <= error;
}

/* The error that a function's allowance adds for one of its results. */
static Wide allowed_error(const Swept *f, DType dtype, Wide x, Wide y, int result) {
    DType working = accumulator_dtype(dtype);
    Wide step = 4 * ulp_of(working, 1), exact = f->exact(x, y).at[result];
    bool normwise = result && f->allowance & NORMWISE;
    Wide error = normwise || f->allowance & ABSOLUTE ? step : 0;
    if (normwise && f->exact(x, y).at[0] < ldexpl(8, -exponent_bias(working))) return INFINITY;
    if (f->allowance & SUMS && fabsl(x) + fabsl(y) > largest_of(working)) return INFINITY;
    if (!(f->allowance & STEEP)) return error;
    error += 4096 * ulp_of(working, 0);
    for (int sign = -1; sign <= 1; sign += 2) {
        error += fmaxl(0, fabsl(f->exact(x + sign * step * x, y).at[result] - exact));
        error += fmaxl(0, fabsl(f->exact(x, y + sign * step * y).at[result] - exact));
    }
    return error;
}

static void check_point(const Swept *f, DType dtype, double x, double y, Outputs outputs, int i) {
    static const char *const names[] = {"value", "grad by x", "grad by y", "jvp by x", "jvp by y"};
    Exact exact = f->exact(x, y);
    bool fits = !isnan(exact.at[0]);
    for (int k = 0; k < COUNT_OF(exact.at); k++) fits &= !(fabsl(exact.at[k]) > largest_of(dtype));
    for (int output = 0; output < outputs.count; output++) {
        int result = output ? 2 - output % 2 : 0;
        Wide got = output_at(&outputs.at[output], i), wanted = exact.at[result];
        Wide error = (is_half(dtype) ? 2 : 10) * ulp_of(dtype, wanted);
        if ((result && (!fits || isnan(wanted))) || is_within(dtype, got, wanted, error)) continue;
        error += allowed_error(f, dtype, x, y, result);
        if (!isinf(error) && !is_within(dtype, got, wanted, error)) {
            fail_msg("the %s of %s, at %s x = %a and y = %a, is %Lg, not %Lg", names[output], f->expression,
                     xj_dtype_name(dtype), x, y, got, wanted);
        }
    }
}

static void sweep(xj_device *device, DType dtype, int count) {
    Bits *xs = NEW(test_arena(), Bits, count), *ys = NEW(test_arena(), Bits, count);
    for (int i = 0; i < count; i++) {
        double x = operand(dtype, i, 1);
        bits_store(dtype, xs, i, bits_of_real(dtype, x));
        bits_store(dtype, ys, i, bits_of_real(dtype, operand(dtype, count + i, x)));
    }
    for (const Swept *f = functions; f < functions + COUNT_OF(functions); f++) {
        const char *source =
            arena_printf(test_arena(), sweep_program, xj_dtype_name(dtype), count, f->expression);
        Outputs outputs =
            run_with(device, compile_graph(device, load_xir(source), NULL), (const void *[]){xs, ys});
        for (int i = 0; i < count; i++)
            check_point(f, dtype, bits_as_real(dtype, bits_load(dtype, xs, i)),
                        bits_as_real(dtype, bits_load(dtype, ys, i)), outputs, i);
    }
}

/* The emulated GPU would only repeat the CPU's arithmetic. */
DECLARE_TEST(functions_and_derivatives_are_right_wherever_they_fit, "interp,cpu,cuda") {
    FOR_DTYPES(dtype)
        if (is_float(dtype) && !is_f8(dtype)) sweep(device, dtype, 3072);
}

TEST_ON_DEVICES(activations_and_derivatives_take_their_limits_at_infinity) {
    const char *source =
        "def limits(t):\n"
        "    x = barrier(array([-inf, inf], t))\n"
        "    slopes = lambda f: stack([vmap(grad(f))(x), jvp(f, (x,), (ones_like(x),))[1]])\n"
        "    rising = [gelu, silu, softplus, lambda x: gelu(x, False)]\n"
        "    level = [tanh, sigmoid, arctan, arcsinh, erf, lambda x: arctan2(x, 1),\n"
        "             lambda x: arctan2(1, x), lambda x: x ** -2, lambda x: abs(x) ** -0.25,\n"
        "             lambda x: abs(x) ** (1 / x - 1)]\n"
        "    return all(stack([all((f(x) == relu(x)) & (slopes(f) == (x > 0))) for f in rising] +\n"
        "                     [all(slopes(f) == 0) for f in level]))\n"
        "def main():\n"
        "    return [limits(t) for t in (f16, bf16, f32, f64)]\n";
    assert_xir_gives(device, source, 0, 1, 1, 1, 1);
}

TEST_ON_DEVICES(a_logsumexp_of_nothing_has_no_derivative) {
    const char *source =
        "def main():\n"
        "    x = barrier(array([[-inf, 0, 0], [-inf, -inf, -inf]], bf16))\n"
        "    rows, masked = lambda x: logsumexp(x, 1), lambda x: logsumexp(x, 1, where=x > 1)\n"
        "    whole = lambda x: logsumexp(rows(x))\n"
        "    return (rows(x)[1], grad(whole)(x), jvp(rows, (x,), (ones_like(x),))[1],\n"
        "            all(jacrev(masked)(x) == 0), all(isfinite(hessian(whole)(x))))\n";
    assert_xir_gives(device, source, 0, -INFINITY, 0, 0.5, 0.5, 0, 0, 0, 1, 0, 1, 1);
}

TEST(formulas_that_choose_a_side_are_smooth_where_the_sides_meet) {
    const char *source =
        "def main():\n"
        "    d = lambda f, n: d(grad(f), n - 1) if n else f\n"
        "    fs = [tanh, arcsinh, arctan, silu, lambda x: gelu(x, False), lambda x: (1 + x) ** (x + 0.5)]\n"
        "    return [stack([d(f, n)(0.0) for n in (1, 2, 3)]) for f in fs]\n";
    assert_xir_gives(test_device("interp"), source, 1e-6, 1, 0, -2, 1, 0, -1, 1, 0, -2, 0.5, 0.5, 0, 0.5,
                     sqrt(2 / M_PI), 0, 0.5, 1.75, 0.375);
}

TEST_ON_DEVICES(a_half_derivative_may_overflow_if_its_product_does_not) {
    const char *source =
        "def main():\n"
        "    x, t = barrier(array(2 ** -16, f16)), array(2 ** -20, f16)\n"
        "    return [vjp(f, x)[1](t) for f in (rsqrt, lambda x: 0.5 / x, lambda x: x ** -0.5)]\n";
    assert_xir_gives(device, source, 0, -8, -2048, -8);
}

TEST_ON_DEVICES(long_norms_and_deviations_are_right_at_any_scale) {
    const char *source =
        "def errors(t, scales, n):\n"
        "    signs = barrier((1 - 2 * (arange(n) % 2)).astype(t))\n"
        "    def at(scale):\n"
        "        x = signs * scale\n"
        "        size, slope = value_and_grad(linalg.norm)(x)\n"
        "        kept = std(x.at[:2].set(inf), where=arange(n) > 1)\n"
        "        return stack([size / scale / n ** 0.5, slope[0] * n ** 0.5, std(x) / scale, kept / scale,\n"
        "                      linalg.norm(x.reshape(2, -1), 'fro') / size])\n"
        "    return max(abs(scan(lambda c, scale: (c, at(scale)), 0, array(scales, t))[1] - 1))\n"
        "def main():\n"
        "    return (errors(f32, [2.0 ** -140, 1e-25, 1, 1e25], 1024) < 1e-6,\n"
        "            [errors(f64, [2.0 ** -1060, 1e-160, 1, 1e300], n) < 1e-12 for n in N])\n";
    bool quick = !strcmp(test_device_name(), "cpu") || !strcmp(test_device_name(), "cuda");
    assert_xir_gives(device, arena_printf(test_arena(), "N = (16, %d)\n%s", quick ? 1 << 20 : 4096, source),
                     0, 1, 1, 1);
}

TEST_ON_DEVICES(scalings_do_no_harm_under_a_narrow_compute_type) {
    const char *source =
        "def main():\n"
        "    x = barrier(array([[0.0] * 1024, [99.0, 101.0] * 512]))\n"
        "    with compute(f16):\n"
        "        sizes = std(x, 1), linalg.norm(x[1, :2] - 99), linalg.norm(x[0])\n"
        "        y = x[1, 0]\n"
        "        return sizes, grad(arctan)(3 * y), grad(gelu)(30 * y), grad(arcsinh)(y + 925)\n";
    assert_xir_gives(device, source, 0, 0, 1, 2, 0, 0, 1, 0x1p-10);
}

TEST_ON_DEVICES(rounding_to_decimals_keeps_what_is_too_large_to_scale) {
    const char *source = "def main():\n"
                         "    x = barrier(array([3e38, -1.26]))\n"
                         "    return round(x, 1), round(x, 60), round(x[1], -60)\n";
    assert_xir_gives(device, source, 0, 3e38, -1.3, 3e38, -1.26, -0.0);
}
