/* Exponentials and hyperbolic functions. Each takes x apart as n log(2) + r, for 2^n exp(r). */
#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

static const double SINH_SERIES_END = 1.5, TANH_SERIES_END = 0.6875;

/* x * 2^n, where both it and x are normal. Only the low bits of n count. */
static Val add_to_exponent(Val x, Val n) { return float_of(v_add(bits_of(x), v_shl(n, fraction_bits(x)))); }

/* x * 2^n, for x within a factor 2^10 of 1. It is rounded once, though it underflow or overflow. Where n is
 * too large for that to matter, x may be anything, as it is after the reduction of a huge argument. */
static Val scale_safely(Val x, Val n) {
    double reach = exponent_bias(x) + fraction_bits(x) + 12;
    Val beyond = v_gt(v_abs(n), reach), inside = v_select(beyond, 0, n);
    Rounded half = round_product(inside, 0.5), rest = round_product(v_sub(inside, half.real), 1);
    Val one = number_like(x, 1);
    Val scaled = v_mul(v_mul(x, add_to_exponent(one, half.low_bits)), add_to_exponent(one, rest.low_bits));
    return v_select(beyond, v_select(v_gt(n, 0), number_like(x, INFINITY), 0), scaled);
}

/* The same, but quick for an x near 1 and a normal result. */
static Val scale(Val x, Rounded n) {
    Var result = var_new(add_to_exponent(x, n.low_bits));
    IF_RARE(x.builder, v_not(v_lt(v_abs(n.real), exponent_bias(x) - 1))) {
        var_set(result, scale_safely(x, n.real));
    }
    return var_get(result);
}

Val math_exp(Val x) {
    Rounded n = round_product(x, M_LOG2E);
    Pair ln2 = pair_constant(x, ln2_parts);
    Val r = v_fma(n.real, v_neg(ln2.low), v_fma(n.real, v_neg(ln2.high), x));
    return scale(v_fma(v_fma(polynomial(r, exp_series), r, 1), r, 1), n);
}

Val math_exp2(Val x) {
    Rounded n = round_product(x, 1);
    Val r = v_sub(x, n.real);
    return scale(v_fma(polynomial(r, exp2_series), r, 1), n);
}

Val rough_exp2(Val x, double factor) {
    Rounded n = round_product(x, factor);
    Val r = v_fma(x, factor, v_neg(n.real));
    return add_to_exponent(v_fma(polynomial(r, rough_exp2_series), r, 1), n.low_bits);
}

/* exp(x) = 2^n (1 + head + tail), with no rounding error in the head. */
typedef struct {
    Rounded n;
    Val head, tail;
} Exponential;

static Exponential precise_exp(Pair x) {
    Rounded n = round_product(x.high, M_LOG2E);
    Pair ln2 = pair_constant(x.high, ln2_parts);
    Val head = v_fma(n.real, v_neg(ln2.high), x.high), low = v_fma(n.real, v_neg(ln2.low), x.low);
    Val r = v_add(head, low);
    return (Exponential){n, head, v_fma(v_mul(r, r), polynomial(r, exp_series), low)};
}

static Pair as_pair(Val x) { return (Pair){x, number_like(x, 0)}; }

Val scaled_exp(Pair x, Val factor) {
    Exponential e = precise_exp(x);
    return scale_safely(v_fma(v_add(e.head, e.tail), factor, factor), e.n.real);
}

Val math_expm1(Val x) {
    double least = -(fraction_bits(x) + 3) * M_LN2, most = (exponent_bias(x) + 1.25) * M_LN2;
    Exponential e = precise_exp(as_pair(v_min(most, v_max(least, x))));
    Val half_power = add_to_exponent(number_like(x, 0.5), e.n.low_bits); /* the whole might overflow */
    Val half = v_fma(half_power, e.tail, v_fma(half_power, e.head, v_sub(half_power, 0.5)));
    return v_select(v_ge(v_abs(x), 0x1p-60), v_add(half, half), x);
}

/* (exp(x) + sign * exp(-x)) / 2, for x that is not negative. */
static Val hyperbolic(Val x, double sign) {
    Exponential e = precise_exp(as_pair(v_min((exponent_bias(x) + 2.25) * M_LN2, x)));
    Val quarter_power = add_to_exponent(number_like(x, 0.25), e.n.low_bits), rest = v_add(e.head, e.tail);
    Val inverse = v_div(sign / 16, v_fma(quarter_power, rest, quarter_power));
    Val half = v_add(v_fma(quarter_power, rest, inverse), quarter_power);
    return v_add(half, half);
}

Val math_cosh(Val x) { return v_max(1, hyperbolic(v_abs(x), 1)); }

Val math_sinh(Val x) {
    Val size = v_abs(x);
    return v_select(v_gt(size, SINH_SERIES_END), flip_sign(hyperbolic(size, -1), x),
                    odd_polynomial(x, sinh_series));
}

Val math_tanh(Val x) {
    const double saturated = 20;
    Val size = v_abs(x), growth = rough_exp2(v_min(size, saturated), 2 * M_LOG2E);
    Val large = v_fma(tame_reciprocal(v_add(growth, 1)), -2, 1);
    return v_select(v_gt(size, TANH_SERIES_END), flip_sign(large, x), odd_polynomial(x, tanh_series));
}
