/* Which function serves each op. */
#include "codegen/math/functions.h"

Val math_strict(Op op, const Val *args) {
    if (op == OP_RSQRT) return v_div(1, v_sqrt(args[0]));
    fail(XJ_UNSUPPORTED, "%s cannot be compiled yet", op_info[op].name);
}

Val math_fast(Op op, const Val *args) {
    return op == OP_RSQRT && target_is_ptx(builder_target(args[0].builder))
               ? v_ptx_instruction("rsqrt.approx.ftz.f32", args[0])
               : NO_VAL;
}
