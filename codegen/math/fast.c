/* The f32 ops under fast math. docs/numerics.md lists their errors. */
#include "codegen/math/functions.h"

enum { FIRST_SM_WITH_TANH = 75 };

static Val gpu_exp2(Val x) { return v_ptx_instruction("ex2.approx.ftz.f32", x); }
static Val gpu_log2(Val x) { return v_ptx_instruction("lg2.approx.ftz.f32", x); }

static Val approximate_on_gpu(Op op, Val x, Val y, int sm) {
    switch (op) {
    case OP_DIV: return v_mul(x, v_ptx_instruction("rcp.approx.ftz.f32", y));
    case OP_SQRT: return v_ptx_instruction("sqrt.approx.ftz.f32", x);
    case OP_RSQRT: return v_ptx_instruction("rsqrt.approx.ftz.f32", x);
    case OP_EXP: return gpu_exp2(v_mul(x, M_LOG2E));
    case OP_EXP2: return gpu_exp2(x);
    case OP_LOG: return v_mul(gpu_log2(x), M_LN2);
    case OP_LOG2: return gpu_log2(x);
    case OP_LOG10: return v_mul(gpu_log2(x), M_LN2 / M_LN10);
    case OP_SIN: return v_ptx_instruction("sin.approx.ftz.f32", x);
    case OP_COS: return v_ptx_instruction("cos.approx.ftz.f32", x);
    case OP_TANH: return sm >= FIRST_SM_WITH_TANH ? v_ptx_instruction("tanh.approx.f32", x) : NO_VAL;
    default: return NO_VAL;
    }
}

/* 2^(x * factor), with 0 for what is nearly subnormal and infinity for what nearly overflows. */
static Val flushing_exp2(Val x, double factor) {
    Val power = v_select(v_lt(x, -125 / factor), 0, rough_exp2(x, factor));
    return v_select(v_lt(x, 127.9 / factor), power, v_mul(x, INFINITY));
}

static Val approximate_on_cpu(Op op, Val x, Val y) {
    switch (op) {
    case OP_DIV: return y.lanes < x.lanes ? v_mul(x, v_div(1, y)) : NO_VAL;
    case OP_EXP: return flushing_exp2(x, M_LOG2E);
    case OP_EXP2: return flushing_exp2(x, 1);
    default: return NO_VAL;
    }
}

Val math_fast(Op op, const Val *args) {
    const Target *target = builder_target(args[0].builder);
    if (op == OP_DIV && v_is_constant(args[1])) return v_mul(args[0], v_div(1, args[1]));
    return target_is_ptx(target) ? approximate_on_gpu(op, args[0], args[1], target->sm)
                                 : approximate_on_cpu(op, args[0], args[1]);
}
