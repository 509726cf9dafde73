/* The exact remainder of two floats. */
#include "codegen/math/functions.h"

/* Exact if x / divisor is below 2^fraction_bits: the quotient is then at most 1 too large. */
static Val short_remainder(Val x, Val divisor) {
    Val left = v_fma(v_neg(v_unary(OP_TRUNC, v_div(x, divisor))), divisor, x);
    return v_select(v_lt(left, 0), v_add(left, divisor), left);
}

static Val exponent_part(Val x) { return float_of(v_and(bits_of(x), bits_of(number_like(x, INFINITY)))); }

/* Long division, by the divisor times powers of two. */
Val math_remainder(Val x, Val y) {
    Builder *b = x.builder;
    int step_bits = fraction_bits(x.type) - 2;
    Val size = v_abs(x), divisor = v_abs(y);
    Var left = var_new(size);
    IF_RARE(b, v_gt(size, v_mul(divisor, ldexp(1, step_bits)))) {
        Val normal = v_select(v_lt(divisor, 1), v_mul(divisor, ldexp(1, fraction_bits(x.type))), divisor);
        Val digits = v_mul(v_div(normal, exponent_part(normal)), ldexp(1, -step_bits));
        FOR_RANGE(b, step, 0, (2 * exponent_bias(x.type) + fraction_bits(x.type)) / (step_bits - 1) + 1, 1) {
            Val multiple = v_max(v_mul(digits, exponent_part(var_get(left))), divisor);
            var_set(left, short_remainder(var_get(left), multiple));
        }
    }
    return v_select(v_lt(size, divisor), x, flip_sign(short_remainder(var_get(left), divisor), x));
}
