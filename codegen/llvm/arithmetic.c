/* The machine's own arithmetic, logic and comparisons. */
#include "codegen/llvm/state.h"

/* Brings operands to one type, and to at least `lanes`. A C number that an i32 cannot hold widens it,
 * unless the op is `bitwise`. */
static void unify(Builder *b, Val *args, int count, int lanes, bool bitwise) {
    DType type = XJ_DTYPE_DEFAULT;
    bool wide = false, real = false;
    for (const Val *x = args; x < args + count; x++) {
        lanes = MAX(lanes, x->lanes);
        if (x->builder) {
            b = x->builder;
            if (!type || dtype_bytes(x->type) > dtype_bytes(type)) type = x->type;
        } else if (x->type == XJ_F64) {
            real = true;
        } else if (x->whole != (int32_t)x->whole) {
            wide = !bitwise;
        }
    }
    if (!type) type = real ? XJ_F32 : XJ_I32;
    if (type == XJ_I32 && wide) type = XJ_I64;
    REQUIRE(b && (is_float(type) || !real));
    for (int i = 0; i < count; i++) args[i] = val_as(b, args[i], type, lanes);
}

/* Whether every lane of an integer or a bool is this constant. */
static bool is_always(Val x, int64_t value) {
    return LLVMIsConstant(x.ref) && x.ref == v_splat(v_int(x.builder, x.type, value), x.lanes).ref;
}

/* The result of an integer op that needs no instruction, or NO_VAL. */
static Val shortcut(Op op, Val x, Val y) {
    bool commutes = op == OP_ADD || op == OP_MUL || op == OP_AND || op == OP_OR || op == OP_XOR;
    if (commutes && LLVMIsConstant(x.ref) && !LLVMIsConstant(y.ref)) return shortcut(op, y, x);
    if (is_always(y, 0)) return op == OP_MUL || op == OP_AND ? y : x;
    if (is_always(y, 1) && (op == OP_MUL || op == OP_DIV)) return x;
    if (is_always(y, 1) && op == OP_REM) return val_as(x.builder, VAL(0), x.type, x.lanes);
    if (op == OP_AND && is_always(y, -1)) return x;
    return op == OP_OR && is_always(y, -1) ? y : NO_VAL;
}

/* LLVM's opcode for an op, or for a comparison its predicate. */
static int code_of(Op op, DType type) {
    static const struct {
        int with_sign, without_sign, real;
    } codes[OP_COUNT] = {
        [OP_ADD] = {LLVMAdd, LLVMAdd, LLVMFAdd},
        [OP_SUB] = {LLVMSub, LLVMSub, LLVMFSub},
        [OP_MUL] = {LLVMMul, LLVMMul, LLVMFMul},
        [OP_DIV] = {LLVMSDiv, LLVMUDiv, LLVMFDiv},
        [OP_REM] = {LLVMSRem, LLVMURem, 0},
        [OP_AND] = {LLVMAnd, LLVMAnd, 0},
        [OP_OR] = {LLVMOr, LLVMOr, 0},
        [OP_XOR] = {LLVMXor, LLVMXor, 0},
        [OP_SHL] = {LLVMShl, LLVMShl, 0},
        [OP_SHR] = {LLVMAShr, LLVMLShr, 0},
        [OP_EQ] = {LLVMIntEQ, LLVMIntEQ, LLVMRealOEQ},
        [OP_NE] = {LLVMIntNE, LLVMIntNE, LLVMRealUNE},
        [OP_LT] = {LLVMIntSLT, LLVMIntULT, LLVMRealOLT},
        [OP_LE] = {LLVMIntSLE, LLVMIntULE, LLVMRealOLE},
    };
    int whole = is_signed(type) ? codes[op].with_sign : codes[op].without_sign;
    return is_float(type) ? codes[op].real : whole;
}

static Val compare(Op op, Val x, Val y) {
    Builder *b = x.builder;
    LLVMValueRef test = is_float(x.type) ? LLVMBuildFCmp(b->code, code_of(op, x.type), x.ref, y.ref, "")
                                         : LLVMBuildICmp(b->code, code_of(op, x.type), x.ref, y.ref, "");
    return val_of(b, test, XJ_BOOL, x.lanes);
}

/* x86's quick selector would use a division instruction. It knows no vector of one lane, and leaves that to
 * the usual selector, which multiplies. */
static LLVMValueRef divide_by_constant(LLVMOpcode opcode, Val x, Val y) {
    LLVMBuilderRef code = x.builder->code;
    LLVMTypeRef scalar = LLVMTypeOf(x.ref), vector = LLVMVectorType(scalar, 1);
    LLVMValueRef result = LLVMBuildBinOp(code, opcode, LLVMBuildBitCast(code, x.ref, vector, ""),
                                         LLVMConstVector(&y.ref, 1), "");
    return LLVMBuildBitCast(code, result, scalar, "");
}

static bool needs_reciprocal(Op op, Val x, Val y) {
    bool divides = op == OP_DIV || op == OP_REM;
    if (!divides || x.builder->ptx || LLVMIsConstant(x.ref) || !LLVMIsAConstantInt(y.ref)) return false;
    return is_signed(x.type) || __builtin_popcountll(LLVMConstIntGetZExtValue(y.ref)) != 1;
}

static Val instruction(Op op, Val x, Val y) {
    Builder *b = x.builder;
    LLVMOpcode opcode = code_of(op, x.type);
    REQUIRE(opcode != 0);
    if (needs_reciprocal(op, x, y)) return val_like(x, divide_by_constant(opcode, x, y));
    LLVMValueRef result = LLVMBuildBinOp(b->code, opcode, x.ref, y.ref, "");
    if (b->contract && is_float(x.type) && LLVMIsAInstruction(result))
        LLVMSetFastMathFlags(result, LLVMFastMathAllowContract);
    return val_like(x, result);
}

/* On newer GPUs, keeping an f32 within a constant bound is one instruction, which LLVM does not see. */
static Val extreme(Op op, Val x, Val y) {
    const Builder *b = x.builder;
    if (b->ptx && b->target.sm >= 80 && x.type == XJ_F32 && LLVMIsConstant(x.ref) &&
        is_always(v_or(v_lt(x, 0), v_gt(x, 0)), 1))
        return v_intrinsic(op == OP_MIN ? "llvm.minimum" : "llvm.maximum", (Val[]){x, y}, 2);
    return v_select(op == OP_MIN ? v_lt(x, y) : v_gt(x, y), x, y);
}

void v_allow_contraction(Builder *b, bool allowed) { b->contract = allowed; }

Val v_unary(Op op, Val x) {
    static const char *const intrinsics[OP_COUNT] = {
        [OP_ABS] = "llvm.fabs",  [OP_SQRT] = "llvm.sqrt",  [OP_FLOOR] = "llvm.floor",
        [OP_CEIL] = "llvm.ceil", [OP_ROUND] = "llvm.rint", [OP_TRUNC] = "llvm.trunc",
    };
    REQUIRE(x.builder && !is_half(x.type));
    if (op == OP_NOT) return val_like(x, LLVMBuildNot(x.builder->code, x.ref, ""));
    if (op == OP_NEG)
        return is_float(x.type) ? val_like(x, LLVMBuildFNeg(x.builder->code, x.ref, "")) : v_sub(0, x);
    if (op == OP_ABS && !is_float(x.type)) return is_signed(x.type) ? v_max(x, v_neg(x)) : x;
    if (op == OP_SQRT && refines_estimates(x)) return refined_sqrt(x);
    REQUIRE(intrinsics[op] && is_float(x.type));
    return v_intrinsic(intrinsics[op], &x, 1);
}

Val v_binary(Op op, Val x, Val y) {
    bool is_shared = y.lanes == 1;
    Val args[] = {x, y};
    unify(NULL, args, 2, 1, op == OP_AND || op == OP_OR || op == OP_XOR);
    x = args[0];
    y = args[1];
    REQUIRE(!is_half(x.type));
    if (op == OP_EQ || op == OP_NE || op == OP_LT || op == OP_LE) return compare(op, x, y);
    if (op == OP_MIN || op == OP_MAX) return extreme(op, x, y);
    if (op == OP_DIV && (refines_estimates(x) || refines_estimates(y)))
        return refined_quotient(x, is_shared ? v_lane(y, 0) : y);
    Val known = is_float(x.type) ? NO_VAL : shortcut(op, x, y);
    return val_exists(known) ? known : instruction(op, x, y);
}

Val val_select(Val test, Val yes, Val no) {
    Builder *b = test.builder;
    REQUIRE(test.type == XJ_BOOL);
    Val args[] = {yes, no};
    if (!yes.builder || !val_is_pointer(yes)) unify(b, args, 2, test.lanes, false);
    if (is_always(test, 1)) return args[0];
    if (is_always(test, 0)) return args[1];
    return val_like(args[0], LLVMBuildSelect(b->code, test.ref, args[0].ref, args[1].ref, ""));
}

Val val_fma(Val x, Val y, Val z) {
    Val args[] = {x, y, z};
    unify(NULL, args, 3, 1, false);
    REQUIRE(!is_half(args[0].type));
    return is_float(args[0].type) ? v_intrinsic("llvm.fma", args, 3)
                                  : v_add(v_mul(args[0], args[1]), args[2]);
}

Val v_both(Val mask, Val other) {
    if (!val_exists(mask)) return other;
    return val_exists(other) ? v_and(mask, other) : mask;
}

Val take_coordinate(Val *index, int64_t extent) {
    Val natural = v_unsigned_bits(*index); /* which divides faster */
    *index = v_bitcast(v_div(natural, extent), index->type);
    return v_bitcast(v_rem(natural, extent), index->type);
}
