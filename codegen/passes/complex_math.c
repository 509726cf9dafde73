/* The elementwise ops of complex numbers. Branch cuts are C99's, and a zero's sign tells their sides apart.
 * No step overflows where the result fits. The square root, tanh and the inverse functions follow Kahan,
 * "Branch cuts for complex elementary functions". */
#include "codegen/passes/complex_math.h"

#include <math.h>

/* Every function here builds in `g`, at the type of the parts of its `z`. */
#define NUMBER(value) ir_full_like(g, z.re, value)
#define HUGE_NUMBER ldexp(1, exponent_bias(dtype_of(g, z.re)) - 2) /* an eighth of the largest */
#define OF(op, ...) ir_op(g, OP_##op, __VA_ARGS__)
#define ADD(a, b) OF(ADD, a, b)
#define SUB(a, b) OF(SUB, a, b)
#define MUL(a, b) OF(MUL, a, b)
#define DIV(a, b) OF(DIV, a, b)
#define NEG(a) OF(NEG, a)
#define IS(a, value) OF(EQ, a, NUMBER(value))
#define OVER(a, value) OF(LT, NUMBER(value), a)
#define UNDER(a, value) OF(LT, a, NUMBER(value))
#define CHOOSE(test, a, b) OF(SELECT, test, a, b)
#define EITHER(test, a, b) CHOOSE(test, NUMBER(a), NUMBER(b))

static Parts choose(Graph *g, Id test, Parts z, Parts w) {
    return (Parts){CHOOSE(test, z.re, w.re), CHOOSE(test, z.im, w.im)};
}

static Parts scaled(Graph *g, Parts z, Id factor) { return (Parts){MUL(z.re, factor), MUL(z.im, factor)}; }
static Parts times_i(Graph *g, Parts z) { return (Parts){NEG(z.im), z.re}; }
static Parts over_i(Graph *g, Parts z) { return (Parts){z.im, NEG(z.re)}; }
static Id is_zero(Graph *g, Parts z) { return OF(AND, IS(z.re, 0), IS(z.im, 0)); }

/* `size`, negated if x has its sign bit. */
static Id signed_as(Graph *g, Id size, Id x) {
    Id bits = ir_bitcast(g, x, signed_like(dtype_of(g, x)));
    return CHOOSE(OF(LT, bits, ir_full_like(g, bits, 0)), NEG(size), size);
}

/* The larger of the parts' sizes, then the smaller. An infinite part hides the other, even a NaN. */
static Parts sizes_of(Graph *g, Parts z) {
    Id x = OF(ABS, z.re), y = OF(ABS, z.im), infinite = OF(OR, IS(x, INFINITY), IS(y, INFINITY));
    return choose(g, infinite, (Parts){NUMBER(INFINITY), NUMBER(0)}, (Parts){OF(MAX, x, y), OF(MIN, x, y)});
}

/* ---- Arithmetic ---- */

/* Each product is rounded, so that z w is w z, and z conj(z) is real. */
static Parts multiply(Graph *g, Parts z, Parts w) {
    return (Parts){SUB(MUL(z.re, w.re), MUL(z.im, w.im)), ADD(MUL(z.re, w.im), MUL(z.im, w.re))};
}

/* Smith's method, which divides through by the larger part of `w`. */
static Parts divide(Graph *g, Parts z, Parts w) {
    if (is_all_zeros(g, w.im)) return (Parts){DIV(z.re, w.re), DIV(z.im, w.re)};
    Id turn = OF(LT, OF(ABS, w.re), OF(ABS, w.im));
    z = choose(g, turn, over_i(g, z), z), w = choose(g, turn, over_i(g, w), w);
    Id largest = OF(MAX, OF(MAX, OF(ABS, z.re), OF(ABS, z.im)), OF(ABS, w.re));
    Id ratio = CHOOSE(OF(OR, IS(w.im, 0), IS(OF(ABS, w.re), INFINITY)), NUMBER(0), DIV(w.im, w.re));
    Id half = EITHER(OVER(largest, HUGE_NUMBER), 0.5, 1), flat = IS(ratio, 0);
    z = scaled(g, z, half), w = scaled(g, w, half);
    Id divisor = CHOOSE(flat, w.re, OF(FMA, w.im, ratio, w.re));
    z = choose(g, flat, z, (Parts){OF(FMA, z.im, ratio, z.re), OF(FMA, NEG(z.re), ratio, z.im)});
    return (Parts){DIV(z.re, divisor), DIV(z.im, divisor)};
}

/* Where the squares would leave the range, they are those of ratios to the larger part. */
static Id modulus(Graph *g, Parts z) {
    Parts sizes = sizes_of(g, z);
    Id square = MUL(sizes.re, sizes.re),
       tiny = OF(AND, UNDER(square, 1 / sqrt(HUGE_NUMBER)), OVER(sizes.re, 0));
    Id extreme = OF(OR, tiny, OF(LE, NUMBER(HUGE_NUMBER), square)),
       unit = CHOOSE(extreme, sizes.re, NUMBER(1));
    Id large = CHOOSE(extreme, NUMBER(1), sizes.re), small = DIV(sizes.im, unit);
    return MUL(unit, OF(SQRT, OF(FMA, large, large, MUL(small, small))));
}

static Parts direction(Graph *g, Parts z) {
    Parts w = scaled(g, z, EITHER(OVER(sizes_of(g, z).re, HUGE_NUMBER), 0.5, 1));
    Id size = modulus(g, w);
    return choose(g, IS(size, 0), z, (Parts){DIV(w.re, size), DIV(w.im, size)});
}

static Id precedes(Graph *g, Op op, Parts z, Parts w) {
    return CHOOSE(OF(EQ, z.re, w.re), ir_op(g, op, z.im, w.im), OF(LT, z.re, w.re));
}

static Id is_nan(Graph *g, Parts z) { return OF(OR, OF(NE, z.re, z.re), OF(NE, z.im, z.im)); }

static Parts square_root(Graph *g, Parts z) {
    Id size = sizes_of(g, z).re;
    Id root = CHOOSE(OVER(size, 1), NUMBER(0.5), EITHER(UNDER(size, 1 / HUGE_NUMBER), 0x1p30, 1));
    Parts w = scaled(g, z, MUL(root, root));
    Id large = DIV(OF(SQRT, MUL(ADD(OF(ABS, w.re), modulus(g, w)), NUMBER(0.5))), root), y = OF(ABS, z.im);
    large = CHOOSE(IS(y, INFINITY), y, large);
    Id small = CHOOSE(OF(OR, IS(y, 0), IS(y, INFINITY)), y, DIV(y, ADD(large, large)));
    Parts result = choose(g, UNDER(z.re, 0), (Parts){small, large}, (Parts){large, small});
    return (Parts){result.re, signed_as(g, result.im, z.im)};
}

/* ---- Exponentials. Where e^x would overflow, they take e^(x / 2) twice ---- */

static Id is_steep(Graph *g, Parts z, Id x) { return OVER(x, log(HUGE_NUMBER)); }

/* (re cos y + i im sin y) again. A real z has a real result, even an infinite one. */
static Parts turned(Graph *g, Parts z, Id re, Id im, Id again) {
    Id side = CHOOSE(IS(z.im, 0), signed_as(g, z.im, im), MUL(MUL(im, OF(SIN, z.im)), again));
    return (Parts){MUL(MUL(re, OF(COS, z.im)), again), side};
}

static Parts exponential(Graph *g, Parts z) {
    Id steep = is_steep(g, z, z.re), size = OF(EXP, MUL(z.re, EITHER(steep, 0.5, 1)));
    z.im = CHOOSE(OF(AND, IS(z.re, -INFINITY), OF(NOT, UNDER(OF(ABS, z.im), INFINITY))), NUMBER(0), z.im);
    return turned(g, z, size, size, CHOOSE(steep, size, NUMBER(1)));
}

static Parts exponential_minus_one(Graph *g, Parts z) {
    Parts whole = exponential(g, z);
    Id half = OF(SIN, MUL(z.im, NUMBER(0.5)));
    Id near = OF(FMA, OF(EXPM1, z.re), OF(COS, z.im), MUL(MUL(half, half), NUMBER(-2)));
    return (Parts){CHOOSE(UNDER(OF(ABS, z.re), 1), near, SUB(whole.re, NUMBER(1))), whole.im};
}

static Parts hyperbolic(Graph *g, Op op, Parts z) {
    Id steep = is_steep(g, z, OF(ABS, z.re)), x = MUL(z.re, EITHER(steep, 0.5, 1));
    Id odd = OF(SINH, x), even = OF(COSH, x), again = CHOOSE(steep, ADD(even, even), NUMBER(1));
    return op == OP_SINH ? turned(g, z, odd, even, again) : turned(g, z, even, odd, again);
}

static Parts hyperbolic_tangent(Graph *g, Parts z) {
    Id t = OF(TAN, z.im), secant2 = OF(FMA, t, t, NUMBER(1)), s = OF(SINH, z.re), x = OF(ABS, z.re);
    Id divisor = OF(FMA, MUL(secant2, s), s, NUMBER(1));
    Parts near = {DIV(MUL(MUL(secant2, s), OF(SQRT, OF(FMA, s, s, NUMBER(1)))), divisor),
                  CHOOSE(IS(t, 0), t, DIV(t, divisor))};
    Parts far = {OF(SIGN, z.re), MUL(DIV(MUL(t, NUMBER(4)), secant2), OF(EXP, MUL(x, NUMBER(-2))))};
    return choose(g, OVER(x, 20), far, near);
}

/* ---- Logarithms ---- */

/* Near the unit circle, log |z| comes from |z|^2 - 1, which keeps its digits. */
static Parts logarithm(Graph *g, Parts z) {
    Parts sizes = sizes_of(g, z);
    Id large = sizes.re, near = OF(AND, OVER(large, 0.7), UNDER(large, 1.5));
    Id unit = CHOOSE(near, NUMBER(1), large), ratio = CHOOSE(IS(large, 0), large, DIV(sizes.im, unit));
    Id excess = CHOOSE(near, MUL(SUB(large, NUMBER(1)), ADD(large, NUMBER(1))), NUMBER(0));
    return (Parts){OF(FMA, OF(LOG1P, OF(FMA, ratio, ratio, excess)), NUMBER(0.5), OF(LOG, unit)),
                   OF(ATAN2, z.im, z.re)};
}

static Parts logarithm_plus_one(Graph *g, Parts z) {
    Parts whole = logarithm(g, (Parts){ADD(z.re, NUMBER(1)), z.im});
    Id excess = OF(FMA, z.re, z.re, OF(FMA, z.im, z.im, ADD(z.re, z.re)));
    whole.re = CHOOSE(UNDER(sizes_of(g, z).re, 0.5), MUL(OF(LOG1P, excess), NUMBER(0.5)), whole.re);
    return whole;
}

static Parts power(Graph *g, Parts z, Parts w) {
    Id flat = is_zero(g, w), known = OF(OR, flat, OF(AND, is_zero(g, z), OVER(w.re, 0)));
    return choose(g, known, (Parts){EITHER(flat, 1, 0), NUMBER(0)},
                  exponential(g, multiply(g, w, logarithm(g, z))));
}

/* z / 8 where that is needed to leave room; an infinite part becomes a huge one. */
static Parts shrunk(Graph *g, Parts z, Id huge) {
    z = scaled(g, z, EITHER(huge, 0.125, 1));
    Id most = NUMBER(HUGE_NUMBER), least = NUMBER(-HUGE_NUMBER);
    return (Parts){OF(MAX, OF(MIN, z.re, most), least), OF(MAX, OF(MIN, z.im, most), least)};
}

/* asin or acos, from the roots of 1 - z and 1 + z. */
static Parts inverse_sine(Graph *g, Op op, Parts z) {
    Id size = sizes_of(g, z).re, huge = OVER(size, HUGE_NUMBER);
    z = shrunk(g, z, huge);
    Parts a = square_root(g, (Parts){SUB(NUMBER(1), z.re), NEG(z.im)});
    Parts b = square_root(g, (Parts){ADD(NUMBER(1), z.re), z.im});
    Id height = OF(ASINH, OF(ABS, SUB(MUL(a.re, b.im), MUL(a.im, b.re))));
    height = signed_as(g, CHOOSE(IS(size, INFINITY), size, ADD(height, EITHER(huge, log(8), 0))), z.im);
    if (op == OP_ACOS) return (Parts){MUL(OF(ATAN2, a.re, b.re), NUMBER(2)), NEG(height)};
    return (Parts){OF(ATAN2, z.re, multiply(g, a, b).re), height};
}

static Parts inverse_cosh(Graph *g, Parts z) {
    Parts w = inverse_sine(g, OP_ACOS, z);
    return (Parts){OF(ABS, w.im), signed_as(g, w.re, z.im)};
}

/* Its real part is log1p(4 x / |1 - z|^2) / 4, for an x that is not negative. */
static Parts inverse_tanh(Graph *g, Parts z) {
    Id size = sizes_of(g, z).re, huge = OVER(size, HUGE_NUMBER);
    z = shrunk(g, z, huge);
    Id x = OF(ABS, z.re), left = SUB(NUMBER(1), x), distance = modulus(g, (Parts){left, z.im});
    Id ratio =
        MUL(DIV(DIV(x, distance), distance), CHOOSE(IS(size, INFINITY), NUMBER(0), EITHER(huge, 0.5, 4)));
    Id re = CHOOSE(IS(ratio, INFINITY), MUL(SUB(NUMBER(M_LN2), OF(LOG, distance)), NUMBER(0.5)),
                   MUL(OF(LOG1P, ratio), NUMBER(0.25)));
    Id angle = OF(ATAN2, ADD(z.im, z.im), SUB(MUL(left, ADD(NUMBER(1), x)), MUL(z.im, z.im)));
    return (Parts){signed_as(g, re, z.re), MUL(angle, NUMBER(0.5))};
}

static Parts unary(Graph *g, Op op, Parts z) {
    switch (op) {
    case OP_REAL: return (Parts){z.re};
    case OP_IMAG: return (Parts){z.im};
    case OP_ABS: return (Parts){modulus(g, z)};
    case OP_SIGN: return direction(g, z);
    case OP_SQRT: return square_root(g, z);
    case OP_RSQRT: return divide(g, (Parts){NUMBER(1), NUMBER(0)}, square_root(g, z));
    case OP_EXP: return exponential(g, z);
    case OP_EXP2: return turned(g, scaled(g, z, NUMBER(M_LN2)), OF(EXP2, z.re), OF(EXP2, z.re), NUMBER(1));
    case OP_EXPM1: return exponential_minus_one(g, z);
    case OP_LOG: return logarithm(g, z);
    case OP_LOG2: return scaled(g, logarithm(g, z), NUMBER(M_LOG2E));
    case OP_LOG10: return scaled(g, logarithm(g, z), NUMBER(M_LOG10E));
    case OP_LOG1P: return logarithm_plus_one(g, z);
    case OP_SINH:
    case OP_COSH: return hyperbolic(g, op, z);
    case OP_TANH: return hyperbolic_tangent(g, z);
    case OP_ASIN:
    case OP_ACOS: return inverse_sine(g, op, z);
    case OP_ACOSH: return inverse_cosh(g, z);
    case OP_ATANH: return inverse_tanh(g, z);
    case OP_SIN: return over_i(g, unary(g, OP_SINH, times_i(g, z)));
    case OP_COS: return unary(g, OP_COSH, times_i(g, z));
    case OP_TAN: return over_i(g, unary(g, OP_TANH, times_i(g, z)));
    case OP_ATAN: return over_i(g, unary(g, OP_ATANH, times_i(g, z)));
    case OP_ASINH: return over_i(g, unary(g, OP_ASIN, times_i(g, z)));
    default: UNREACHABLE();
    }
}

Parts complex_elementwise(Graph *g, Op op, const Parts *args) {
    if (op_info[op].arity == 1) return unary(g, op, args[0]);
    Parts z = args[0], w = args[1];
    switch (op) {
    case OP_MUL: return multiply(g, z, w);
    case OP_DIV: return divide(g, z, w);
    case OP_POW: return power(g, z, w);
    case OP_EQ: return (Parts){OF(AND, OF(EQ, z.re, w.re), OF(EQ, z.im, w.im))};
    case OP_NE: return (Parts){OF(OR, OF(NE, z.re, w.re), OF(NE, z.im, w.im))};
    case OP_LT:
    case OP_LE: return (Parts){precedes(g, op, z, w)};
    case OP_MAX: return choose(g, OF(OR, is_nan(g, w), precedes(g, OP_LT, z, w)), w, z);
    case OP_MIN: return choose(g, OF(OR, is_nan(g, w), precedes(g, OP_LT, w, z)), w, z);
    case OP_FMA:
        return (Parts){OF(FMA, z.re, w.re, OF(FMA, NEG(z.im), w.im, args[2].re)),
                       OF(FMA, z.re, w.im, OF(FMA, z.im, w.re, args[2].im))};
    default: UNREACHABLE();
    }
}
