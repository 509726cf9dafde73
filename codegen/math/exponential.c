/* Exponentials and hyperbolic functions. Each takes x apart as n log(2) + r, for 2^n exp(r). */
#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

static const double SINH_SERIES_END = 1.5, TANH_SERIES_END = 0.6875;

/* x * factor, rounded, with low bits that are the sum of two floats' exponent fields. */
static Rounded round_for_scale(Val x, double factor) {
    return round_product(x, factor, 2 * exponent_bias(x.type));
}

/* 2^(n + more), which must be normal. */
static Val power_of_two(Rounded n, int more) {
    return float_of(v_shl(v_add(n.low_bits, more - exponent_bias(n.real.type)), fraction_bits(n.real.type)));
}

/* x * 2^n in two steps, the first exact, so that it underflows and overflows as it should. */
static Val scale(Val x, Rounded n) {
    Val half = v_shr(v_unsigned_bits(n.low_bits), 1);
    x = v_mul(x, float_of(v_shl(half, fraction_bits(x.type))));
    return v_mul(x, float_of(v_shl(v_sub(n.low_bits, half), fraction_bits(x.type))));
}

/* Keeps NaN, and keeps `x / unit` to where 2 to that power is only just 0 or infinite. */
static Val clamp(Val x, double unit) {
    double reach = unit * (exponent_bias(x.type) + fraction_bits(x.type) + 8);
    return v_min(reach, v_max(-reach, x));
}

Val math_exp(Val x) {
    x = clamp(x, M_LN2);
    Rounded n = round_for_scale(x, M_LOG2E);
    Pair ln2 = pair_constant(x, ln2_parts);
    Val r = v_fma(n.real, v_neg(ln2.low), v_fma(n.real, v_neg(ln2.high), x));
    return scale(v_fma(v_fma(polynomial(r, exp_series), r, 1), r, 1), n);
}

Val math_exp2(Val x) {
    x = clamp(x, 1);
    Rounded n = round_for_scale(x, 1);
    Val r = v_sub(x, n.real);
    return scale(v_fma(polynomial(r, exp2_series), r, 1), n);
}

Val rough_exp2(Val x, double factor) {
    Rounded n = round_product(x, factor, 0);
    Val r = v_fma(x, factor, v_neg(n.real));
    Val near_one = v_fma(polynomial(r, rough_exp2_series), r, 1);
    return float_of(v_add(bits_of(near_one), v_shl(n.low_bits, fraction_bits(x.type))));
}

/* exp(x) = 2^n (1 + head + tail), with no rounding error in the head. */
typedef struct {
    Rounded n;
    Val head, tail;
} Exponential;

static Exponential precise_exp(Pair x) {
    Rounded n = round_for_scale(x.high, M_LOG2E);
    Pair ln2 = pair_constant(x.high, ln2_parts);
    Val head = v_fma(n.real, v_neg(ln2.high), x.high), low = v_fma(n.real, v_neg(ln2.low), x.low);
    Val r = v_add(head, low);
    return (Exponential){n, head, v_fma(v_mul(r, r), polynomial(r, exp_series), low)};
}

static Pair as_pair(Val x) { return (Pair){x, number_like(x, 0)}; }

Val scaled_exp(Pair x, Val factor) {
    Val high = clamp(x.high, M_LN2);
    Exponential e = precise_exp((Pair){high, v_select(v_eq(high, x.high), x.low, 0)});
    return scale(v_fma(v_add(e.head, e.tail), factor, factor), e.n);
}

Val math_expm1(Val x) {
    double least = -(fraction_bits(x.type) + 3) * M_LN2, most = (exponent_bias(x.type) + 1.25) * M_LN2;
    Exponential e = precise_exp(as_pair(v_min(most, v_max(least, x))));
    Val half_power = power_of_two(e.n, -1); /* the whole might overflow */
    Val half = v_fma(half_power, e.tail, v_fma(half_power, e.head, v_sub(half_power, 0.5)));
    return v_select(v_ge(v_abs(x), 0x1p-60), v_add(half, half), x);
}

/* (exp(x) + sign * exp(-x)) / 2, for x that is not negative. */
static Val hyperbolic(Val x, double sign) {
    Exponential e = precise_exp(as_pair(v_min((exponent_bias(x.type) + 2.25) * M_LN2, x)));
    Val quarter_power = power_of_two(e.n, -2), rest = v_add(e.head, e.tail);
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
    Val large = v_fma(v_tame_reciprocal(v_add(growth, 1)), -2, 1);
    return v_select(v_gt(size, TANH_SERIES_END), flip_sign(large, x), odd_polynomial(x, tanh_series));
}
