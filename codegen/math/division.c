/* Quotients, square roots and remainders, exactly rounded.
 *
 * A GPU refines an estimate with fused multiply-adds, which gives the exactly rounded f32 unless a step
 * overflows or underflows. Its own div and sqrt do so too, but test and branch for every element; here a
 * vector shares one branch, and a divisor's reciprocal. */
#include "codegen/math/functions.h"

static bool refines_estimates(Val x) { return x.type == XJ_F32 && target_is_ptx(builder_target(x.builder)); }

Val tame_reciprocal(Val x) {
    if (!refines_estimates(x)) return v_div(1, x);
    Val estimate = v_ptx_instruction("rcp.approx.ftz.f32", x);
    return v_fma(estimate, v_fma(v_neg(x), estimate, 1), estimate);
}

Val tame_sqrt(Val x) {
    if (!refines_estimates(x)) return v_sqrt(x);
    Val inverse = v_ptx_instruction("rsqrt.approx.ftz.f32", x), root = v_mul(x, inverse);
    /* The absolute value costs nothing, and turns the root of a negative subnormal from infinity to NaN. */
    return v_fma(v_fma(v_neg(root), root, x), v_mul(v_abs(inverse), 0.5), root);
}

/* `quick`, unless a lane is not `tame`. Then the machine's own division, or square root if there is no
 * divisor, goes round a loop, which keeps the code short. */
static Val unless_extreme(Val quick, Val tame, Val x, Val divisor) {
    Builder *b = x.builder;
    int *next = NEW(builder_arena(b), int, x.lanes);
    for (int i = 0; i < x.lanes; i++) next[i] = i + 1;
    Var result = var_new(quick);
    IF_RARE(b, v_not(tame)) {
        var_set(result, x);
        Var divisors = val_exists(divisor) ? var_new(divisor) : result;
        FOR_RANGE(b, lane, 0, x.lanes, 1) {
            Val first = v_lane(var_get(result), 0);
            Val exact = val_exists(divisor) ? v_div(first, v_lane(var_get(divisors), 0)) : v_sqrt(first);
            if (divisor.lanes > 1)
                var_set(divisors, v_shuffle(var_get(divisors), var_get(divisors), next, x.lanes));
            var_set(result, v_shuffle(var_get(result), exact, next, x.lanes));
        }
    }
    return var_get(result);
}

Val math_divide(Val x, Val y) {
    /* With a divisor for each lane, the machine's own is the shorter. */
    x = v_splat(x, y.lanes);
    if (!refines_estimates(x) || x.lanes == 1 || (y.lanes > 1 && !v_avoids_calls(x.builder)))
        return v_div(x, y);
    Val reciprocal = v_is_constant(y) ? v_div(1, y) : tame_reciprocal(y), rough = v_mul(x, reciprocal);
    Val quotient = v_fma(v_fma(v_neg(y), rough, x), reciprocal, rough); /* NaN if `rough` overflowed */
    Val tame_divisor = v_and(v_ge(v_abs(y), 0x1p-40), v_le(v_abs(y), 0x1p100));
    Val tame = v_and(tame_divisor, v_ge(v_abs(quotient), 0x1p-60));
    Var result = var_new(quotient);
    IF_RARE(x.builder, v_not(tame)) {
        Val zero = v_and(tame_divisor, v_eq(x, 0)); /* common in masked data, so spared the loop */
        var_set(result, unless_extreme(v_select(zero, rough, quotient), v_or(tame, zero), x, y));
    }
    return var_get(result);
}

Val math_sqrt(Val x) {
    if (!refines_estimates(x) || x.lanes == 1) return v_sqrt(x);
    Val root = tame_sqrt(x); /* NaN if x is not normal and positive */
    return unless_extreme(root, v_ge(root, 0x1p-50), x, NO_VAL);
}

/* Exact if x / divisor is below 2^fraction_bits: the quotient is then at most 1 too large. */
static Val short_remainder(Val x, Val divisor) {
    Val left = v_fma(v_neg(v_unary(OP_TRUNC, v_div(x, divisor))), divisor, x);
    return v_select(v_lt(left, 0), v_add(left, divisor), left);
}

static Val exponent_part(Val x) { return float_of(v_and(bits_of(x), bits_of(number_like(x, INFINITY)))); }

/* Long division, by the divisor times powers of two. */
Val math_remainder(Val x, Val y) {
    Builder *b = x.builder;
    int step_bits = fraction_bits(x) - 2;
    Val size = v_abs(x), divisor = v_abs(y);
    Var left = var_new(size);
    IF_RARE(b, v_gt(size, v_mul(divisor, ldexp(1, step_bits)))) {
        Val normal = v_select(v_lt(divisor, 1), v_mul(divisor, ldexp(1, fraction_bits(x))), divisor);
        Val digits = v_mul(v_div(normal, exponent_part(normal)), ldexp(1, -step_bits));
        FOR_RANGE(b, step, 0, (2 * exponent_bias(x) + fraction_bits(x)) / (step_bits - 1) + 1, 1) {
            Val multiple = v_max(v_mul(digits, exponent_part(var_get(left))), divisor);
            var_set(left, short_remainder(var_get(left), multiple));
        }
    }
    return v_select(v_lt(size, divisor), x, flip_sign(short_remainder(var_get(left), divisor), x));
}
