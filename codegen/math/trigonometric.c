/* Trigonometric functions and their inverses. */
#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

/* An angle is quadrant * pi / 2 + rest, with the rest within about pi / 4 of 0. Only the quadrant's two low
 * bits count. */
typedef struct {
    Val quadrant, rest;
} Angle;

static Val modulo_four(Val x) { return v_fma(v_unary(OP_ROUND, v_mul(x, 0.25)), -4, x); }

/* Payne and Hanek's reduction: multiplies by 2 / pi a digit at a time, and drops whole quadrants as it goes.
 * The digits are so short that the sum is exact for as long as it cancels. */
static Angle reduce_huge(Val x) {
    Builder *b = x.builder;
    Terms digits = terms_for(x, two_over_pi_digits);
    Val table = v_table(b, XJ_F64, digits.at, digits.count), zero = number_like(x, 0);
    Var scaled = var_new(x), quadrant = var_new(zero), high = var_new(zero), low = var_new(zero);
    FOR_RANGE(b, i, 0, digits.count, 1) {
        Pair term = exact_product(var_get(scaled), v_convert(v_load(v_at(table, i), 1), x.type));
        Pair sum = pair_add((Pair){var_get(high), var_get(low)}, modulo_four(term.high));
        sum.low = v_add(sum.low, modulo_four(term.low));
        Val whole = v_unary(OP_ROUND, v_add(sum.high, sum.low));
        sum = exact_sum(v_sub(sum.high, whole), sum.low);
        var_set(high, sum.high);
        var_set(low, sum.low);
        var_set(quadrant, v_add(var_get(quadrant), whole));
        var_set(scaled, v_mul(var_get(scaled), ldexp(1, 3 - fraction_bits(x.type))));
    }
    Pair rest = pair_multiply((Pair){var_get(high), var_get(low)}, pair_constant(x, half_pi_parts));
    return (Angle){round_product(var_get(quadrant), 1, 0).low_bits, v_add(rest.high, rest.low)};
}

static Angle reduce(Val x) {
    Rounded n = round_product(x, M_2_PI, 0);
    Terms half_pi = terms_for(x, half_pi_parts);
    Val near = x;
    for (int i = 0; i < half_pi.count; i++) near = v_fma(n.real, -half_pi.at[i], near);

    Var quadrant = var_new(n.low_bits), rest = var_new(near);
    Val huge = v_gt(v_abs(x), by_type(x, 0x1p15, 0x1p36)); /* beyond what three parts of pi / 2 can do */
    IF_RARE(x.builder, huge) {
        Angle exact = reduce_huge(x);
        var_set(quadrant, v_select(huge, exact.quadrant, n.low_bits));
        var_set(rest, v_select(huge, exact.rest, near));
    }
    return (Angle){var_get(quadrant), var_get(rest)};
}

static Val small_cos(Val x) {
    Val square = v_mul(x, x);
    return v_fma(polynomial(square, cos_series), square, 1);
}

/* One bit of the quadrant, moved to where the sign is. */
static Val quadrant_bit(Angle a, int bit) {
    return v_shl(a.quadrant, 8 * dtype_bytes(a.rest.type) - 1 - bit);
}

static Val sine(Val x, int quarter_turns) {
    Angle a = reduce(x);
    a.quadrant = v_add(a.quadrant, quarter_turns);
    Val y = v_select(v_lt(quadrant_bit(a, 0), 0), small_cos(a.rest), odd_polynomial(a.rest, sin_series));
    return flip_sign(y, float_of(quadrant_bit(a, 1)));
}

Val math_sin(Val x) { return sine(x, 0); }
Val math_cos(Val x) { return sine(x, 1); }

Val math_tan(Val x) {
    Angle a = reduce(x);
    Val odd = v_lt(quadrant_bit(a, 0), 0), s = odd_polynomial(a.rest, sin_series), c = small_cos(a.rest);
    return v_div(v_select(odd, v_neg(c), s), v_select(odd, s, c));
}

/* quadrants * pi / 2 + factor * (x + x * square * P(square)), where the factor is a power of two. */
static Val join_angle(Val quadrants, Val factor, Val x, Val square, Series series) {
    Pair half_pi = pair_constant(x, half_pi_parts);
    Val head = v_mul(factor, x);
    Val tail = v_fma(v_mul(head, square), polynomial(square, series), v_mul(quadrants, half_pi.low));
    Val base = v_mul(quadrants, half_pi.high), sum = v_add(base, head);
    return v_add(sum, v_add(tail, v_sub(head, v_sub(sum, base))));
}

/* Beyond 1/2, asin(x) = pi / 2 - 2 asin(sqrt((1 - x) / 2)). */
static Val arcsine(Val x, Val beyond_half, Val quadrants, Val factor) {
    Val square = v_select(beyond_half, v_fma(v_abs(x), -0.5, 0.5), v_mul(x, x));
    return join_angle(quadrants, factor, v_select(beyond_half, v_sqrt(square), x), square, asin_series);
}

Val math_asin(Val x) {
    Val beyond = v_gt(v_abs(x), 0.5), factor = v_select(beyond, -2, number_like(x, 1));
    return flip_sign(arcsine(v_abs(x), beyond, v_convert(beyond, x.type), factor), x);
}

Val math_acos(Val x) {
    Val beyond = v_gt(v_abs(x), 0.5), sign = flip_sign(number_like(x, 1), x);
    return arcsine(x, beyond, v_select(beyond, v_sub(1, sign), 1), v_select(beyond, v_add(sign, sign), -1));
}

Val math_atan2(Val y, Val x) {
    Val up = v_abs(y), across = v_abs(x), one = number_like(x, 1);
    Val steep = v_gt(up, across), behind = v_lt(bits_of(x), 0);
    Val ratio = v_div(v_select(steep, across, up), v_select(steep, up, across));
    ratio = v_select(v_eq(up, across), v_convert(v_gt(up, 0), x.type), ratio); /* zeros and infinities */
    Val quadrants = v_select(steep, one, v_select(behind, 2, number_like(x, 0)));
    Val factor = v_select(v_xor(steep, behind), -1, one);
    return flip_sign(join_angle(quadrants, factor, ratio, v_mul(ratio, ratio), atan_series), y);
}

Val math_atan(Val x) { return math_atan2(x, number_like(x, 1)); }
