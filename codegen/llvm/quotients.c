/* Exactly rounded f32 quotients and square roots with no call in them. A GPU's own keep their rare cases in
 * functions, and one call anywhere in a kernel makes the driver run its wgmmas one at a time. In f64 there
 * are no rare cases, and rounding a second time is harmless. */
#include "codegen/llvm/state.h"

void v_avoid_calls(Builder *b) { b->avoids_calls = b->ptx; }
bool v_avoids_calls(const Builder *b) { return b->avoids_calls; }

Val llvm_divide_in_f64(Val x, Val y) {
    x = v_convert(x, XJ_F64);
    y = v_convert(y, XJ_F64);
    Val estimate = v_ptx_instruction("rcp.approx.ftz.f64", y);
    Val reciprocal = v_fma(estimate, v_fma(v_neg(y), estimate, 1), estimate), rough = v_mul(x, reciprocal);
    Val quotient = v_fma(v_fma(v_neg(y), rough, x), reciprocal, rough);
    /* Zeros and infinities spoil the refinement, and do not need it. */
    return v_convert(v_select(v_gt(v_abs(quotient), 0), quotient, v_mul(x, estimate)), XJ_F32);
}

Val llvm_sqrt_in_f64(Val x) {
    enum { STEPS = 3 }; /* each gains 19 bits */
    Val wide = v_convert(x, XJ_F64), inverse = v_ptx_instruction("rsqrt.approx.ftz.f64", wide);
    Val root = v_mul(wide, inverse);
    for (int i = 0; i < STEPS; i++) root = v_fma(v_fma(v_neg(root), root, wide), v_mul(inverse, 0.5), root);
    Val is_own_root = v_and(v_ge(x, 0), v_ne(root, root)); /* a zero or infinity */
    return v_select(is_own_root, x, v_convert(root, XJ_F32));
}
