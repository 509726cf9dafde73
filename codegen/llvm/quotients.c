/* Exactly rounded f32 quotients and square roots on a GPU.
 *
 * Fused multiply-adds refine an estimate, which gives the exact result unless a step overflows or underflows.
 * Those rare cases are done again in f64, where none does, and where rounding a second time is harmless.
 *
 * The GPU's own div and sqrt work much like this, but keep their rare cases in functions. Those take the
 * driver 10 ms to compile, and one call anywhere in a kernel makes it run its wgmmas one at a time. Here a
 * vector also shares one branch, and a divisor's reciprocal. */
#include "codegen/llvm/state.h"

bool refines_estimates(Val x) { return x.type == XJ_F32 && x.builder->ptx && !v_is_constant(x); }

static Val refine_reciprocal(Val x, Val estimate) {
    return v_fma(estimate, v_fma(v_neg(x), estimate, 1), estimate);
}

static Val refine_quotient(Val x, Val y, Val reciprocal, Val rough) {
    return v_fma(v_fma(v_neg(y), rough, x), reciprocal, rough);
}

Val v_tame_reciprocal(Val x) {
    return refines_estimates(x) ? refine_reciprocal(x, v_ptx_instruction("rcp.approx.ftz.f32", x))
                                : v_div(1, x);
}

Val v_tame_sqrt(Val x) {
    if (!refines_estimates(x)) return v_sqrt(x);
    Val inverse = v_ptx_instruction("rsqrt.approx.ftz.f32", x), root = v_mul(x, inverse);
    /* The absolute value costs nothing, and turns the root of a negative subnormal from infinity to NaN. */
    return v_fma(v_fma(v_neg(root), root, x), v_mul(v_abs(inverse), 0.5), root);
}

static Val divide_in_f64(Val x, Val y) {
    x = v_convert(x, XJ_F64);
    y = v_convert(y, XJ_F64);
    Val estimate = v_ptx_instruction("rcp.approx.ftz.f64", y), reciprocal = refine_reciprocal(y, estimate);
    Val quotient = refine_quotient(x, y, reciprocal, v_mul(x, reciprocal));
    /* Zeros and infinities spoil the refinement, and do not need it. */
    return v_convert(v_select(v_gt(v_abs(quotient), 0), quotient, v_mul(x, estimate)), XJ_F32);
}

static Val sqrt_in_f64(Val x) {
    enum { STEPS = 3 }; /* each gains 19 bits */
    Val wide = v_convert(x, XJ_F64), inverse = v_ptx_instruction("rsqrt.approx.ftz.f64", wide);
    Val root = v_mul(wide, inverse);
    for (int i = 0; i < STEPS; i++) root = v_fma(v_fma(v_neg(root), root, wide), v_mul(inverse, 0.5), root);
    Val is_own_root = v_and(v_ge(x, 0), v_ne(root, root)); /* a zero or infinity */
    return v_select(is_own_root, x, v_convert(root, XJ_F32));
}

/* Drops the first lane, and puts `last` after the others. */
static void shift_in(Var var, Val last) { var_set(var, consecutive_lanes(var_get(var), last, 1, var.lanes)); }

/* The lanes go round a loop, which keeps the code short. */
static Val lane_by_lane(Val x, Val divisor) {
    if (x.lanes == 1) return val_exists(divisor) ? divide_in_f64(x, divisor) : sqrt_in_f64(x);
    Var results = var_new(x), divisors = divisor.lanes > 1 ? var_new(divisor) : (Var){0};
    FOR_RANGE(x.builder, lane, 0, x.lanes, 1) {
        Val own = divisors.lanes ? v_lane(var_get(divisors), 0) : divisor;
        shift_in(results, lane_by_lane(v_lane(var_get(results), 0), own));
        if (divisors.lanes) shift_in(divisors, own);
    }
    return var_get(results);
}

/* `quick`, unless a lane is not `tame`. With no divisor it takes square roots. */
static Val unless_extreme(Val quick, Val tame, Val x, Val divisor) {
    Var result = var_new(quick);
    IF_RARE(x.builder, v_not(tame)) var_set(result, lane_by_lane(x, divisor));
    return var_get(result);
}

/* The residual is exact unless `x` is tiny. A divisor with no normal reciprocal gives 0 or NaN, and so does
 * an overflow. */
Val refined_quotient(Val x, Val y) {
    Val reciprocal = v_tame_reciprocal(y), rough = v_mul(x, reciprocal);
    Val quotient = refine_quotient(x, y, reciprocal, rough);
    Val tame = v_and(v_ge(v_abs(x), 0x1p-100), v_ge(v_abs(quotient), 0x1p-100));
    Var result = var_new(quotient);
    IF_RARE(x.builder, v_not(tame)) {
        Val zero = v_and(v_eq(x, 0), v_eq(rough, 0)); /* common in masked data, so spared the f64 */
        var_set(result, unless_extreme(v_select(zero, rough, quotient), v_or(tame, zero), x, y));
    }
    return var_get(result);
}

Val refined_sqrt(Val x) {
    Val root = v_tame_sqrt(x); /* NaN if x is not normal and positive */
    return unless_extreme(root, v_ge(root, 0x1p-50), x, NO_VAL);
}
