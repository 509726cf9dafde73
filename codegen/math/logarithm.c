/* Logarithms, and what is made of them: inverse hyperbolic functions, powers and cube roots. */
#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

/* x = 2^exponent (1 + fraction), with 1 + fraction between sqrt(1/2) and sqrt(2). */
typedef struct {
    Val exponent, fraction;
} Split;

static Split split_normal(Val x) {
    Val exponent = v_shr(v_sub(bits_of(x), bits_of(number_like(x, M_SQRT1_2))), fraction_bits(x.type));
    Val near_one = float_of(v_sub(bits_of(x), v_shl(exponent, fraction_bits(x.type))));
    return (Split){v_convert(v_convert(exponent, XJ_I32), x.type), v_sub(near_one, 1)};
}

/* Where the logarithm is not finite, the exponent is that value, and the fraction is still small. */
static Split split(Val x) {
    int64_t step = INT64_C(1) << fraction_bits(x.type); /* of the exponent, which wraps for an infinity */
    Var normal = var_new(x), offset = var_new(number_like(x, 0));
    IF_RARE(x.builder, v_lt(v_add(bits_of(x), step), 2 * step)) {
        Val tiny = v_lt(x, least_normal(x));
        Val positive = v_select(tiny, -fraction_bits(x.type), v_select(v_lt(x, INFINITY), 0, x));
        Val not_positive = v_select(v_eq(x, 0), number_like(x, -INFINITY), NAN);
        var_set(normal, v_select(tiny, v_mul(x, (double)step), x));
        var_set(offset, v_select(v_gt(x, 0), positive, not_positive));
    }
    Split s = split_normal(var_get(normal));
    return (Split){v_add(s.exponent, var_get(offset)), s.fraction};
}

Val rough_log2(Val x, double addend) {
    Split s = split_normal(x);
    return v_fma(polynomial(s.fraction, rough_log2_series), s.fraction, v_add(s.exponent, addend));
}

Val math_log(Val x) {
    Split s = split(x);
    Val f = s.fraction;
    return v_fma(s.exponent, M_LN2, v_fma(v_mul(f, f), polynomial(f, log_series), f));
}

/* log(1 + f) * factor + addend */
static Val scaled_log1p(Val f, Pair factor, Val addend) {
    Val rest = v_fma(v_mul(f, polynomial(f, log_series)), factor.high, factor.low);
    return v_fma(f, factor.high, v_fma(f, rest, addend));
}

Val math_log2(Val x) {
    Split s = split(x);
    return v_add(s.exponent, scaled_log1p(s.fraction, pair_constant(x, log2_e_parts), number_like(x, 0)));
}

Val math_log10(Val x) {
    Split s = split(x);
    Pair log10_2 = pair_constant(x, log10_2_parts);
    Val rest = scaled_log1p(s.fraction, pair_constant(x, log10_e_parts), v_mul(s.exponent, log10_2.low));
    return v_fma(s.exponent, log10_2.high, rest);
}

/* log(x * 2^doublings). A low part that is NaN, as it is beside an infinity, counts for nothing. */
static Val log_of_pair(Pair x, Val doublings) {
    Split s = split(x.high);
    Val f = s.fraction, correction = v_div(x.low, x.high);
    correction = v_select(v_eq(correction, correction), correction, 0);
    Val rest = v_add(f, v_fma(v_mul(f, f), polynomial(f, log_series), correction));
    return v_fma(v_add(s.exponent, doublings), M_LN2, rest);
}

/* For functions that are x + O(x^3). */
static Val unless_tiny(Val x, Val result) {
    return v_select(v_lt(v_abs(x), ldexp(1, -fraction_bits(x.type) / 2 - 1)), x, result);
}

Val math_log1p(Val x) {
    return v_select(v_eq(x, 0), x, log_of_pair(exact_sum(number_like(x, 1), x), VAL(0)));
}

/* log(x + sqrt(x^2 + addend)), for x that is not negative. */
static Val log_of_root_sum(Val x, double addend) {
    Pair sum = pair_add(pair_sqrt(pair_add(exact_product(x, x), number_like(x, addend))), x);
    Val huge = v_gt(x, 0x1p30); /* then the root is x */
    sum = (Pair){v_select(huge, x, sum.high), v_select(huge, 0, sum.low)};
    return log_of_pair(sum, v_convert(huge, x.type));
}

Val math_asinh(Val x) { return unless_tiny(x, flip_sign(log_of_root_sum(v_abs(x), 1), x)); }
Val math_acosh(Val x) { return v_select(v_ge(x, 1), log_of_root_sum(x, -1), NAN); }

Val math_atanh(Val x) {
    Val one = number_like(x, 1), size = v_abs(x);
    Pair ratio = pair_divide(exact_sum(one, size), exact_sum(one, v_neg(size)));
    return unless_tiny(x, flip_sign(v_mul(log_of_pair(ratio, VAL(0)), 0.5), x));
}

/* log(x), with ten bits to spare, from 1 + fraction = (1 + s) / (1 - s). */
static Pair precise_log(Split x) {
    Val f = x.fraction, zero = number_like(f, 0);
    Pair s = pair_divide((Pair){f, zero}, exact_sum(number_like(f, 2), f)), square = pair_multiply(s, s);
    Val rest = v_mul(square.high, polynomial(square.high, log_ratio_series));
    Pair cubic = pair_multiply(pair_multiply(square, s), pair_add(pair_constant(f, two_thirds_parts), rest));
    Pair whole = pair_multiply((Pair){x.exponent, zero}, pair_constant(f, ln2_parts));
    Pair sum = pair_add(pair_add(whole, v_add(s.high, s.high)), cubic.high);
    return exact_sum(sum.high, v_add(sum.low, v_fma(s.low, 2, cubic.low)));
}

static Val is_whole(Val x) { return v_eq(v_unary(OP_TRUNC, x), x); }

Val math_pow(Val x, Val y) {
    Val size = v_abs(x), one = number_like(x, 1);
    Split parts = split(size);
    Pair logarithm = precise_log(parts);
    logarithm.high = v_select(v_lt(v_abs(parts.exponent), INFINITY), logarithm.high, parts.exponent);
    Pair product = exact_product(logarithm.high, y);
    Val result = scaled_exp((Pair){product.high, v_fma(logarithm.low, y, product.low)}, one);
    result = v_select(v_or(v_eq(y, 0), v_or(v_eq(x, 1), v_and(v_eq(size, 1), is_whole(y)))), one, result);

    Val odd = v_and(is_whole(y), v_not(is_whole(v_mul(y, 0.5))));
    Val no_real_root = v_and(v_and(v_lt(x, 0), v_gt(x, -INFINITY)), v_not(is_whole(y)));
    return v_select(no_real_root, NAN, v_select(odd, flip_sign(result, x), result));
}

/* One of Newton's steps from a rough root. Small numbers are scaled, lest its residual underflow. */
Val math_cbrt(Val x) {
    Val size = v_abs(x), small = v_lt(size, 1), cube = v_select(small, v_mul(size, 0x1p96), size);
    Val root = rough_exp2(rough_log2(cube, 0), 1.0 / 3);
    Pair square = exact_product(root, root);
    Val excess = v_fma(square.low, root, v_fma(square.high, root, v_neg(cube)));
    root = v_sub(root, v_div(excess, v_mul(square.high, 3)));
    Val result = flip_sign(v_select(small, v_mul(root, 0x1p-32), root), x);
    return v_select(v_and(v_gt(size, 0), v_lt(size, INFINITY)), result, x);
}
