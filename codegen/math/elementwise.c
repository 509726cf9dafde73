/* Gives each elementwise op its whole meaning, on top of the machine's own operations. */
#include "codegen/math/elementwise.h"
#include "codegen/math/functions.h"

enum { MAX_ARITY = 4, HALF_SIGN = 0x8000 };

/* Threefry-2x32, with 20 rounds. If LLVM sees that the counter follows a loop's, it carries that through
 * every round, at a third more work. */
static Val threefry(const Val *args, int word) {
    static const int rotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
    Val keys[] = {args[0], args[1], v_xor(v_xor(args[0], args[1]), 0x1BD11BDA)};
    int lanes = MAX(MAX(args[0].lanes, args[1].lanes), MAX(args[2].lanes, args[3].lanes));
    Val x = v_opaque(v_splat(v_add(args[2], keys[0]), lanes)),
        y = v_opaque(v_splat(v_add(args[3], keys[1]), lanes));
    for (int group = 1; group <= 5; group++) {
        for (int round = 0; round < 4; round++) {
            x = v_opaque(v_add(x, y));
            y = v_xor(v_intrinsic("llvm.fshl", (Val[]){y, y, VAL(rotations[(group - 1) % 2][round])}, 3), x);
            y = v_opaque(y); /* or LLVM spends 7 ms on which of their bits are known */
        }
        x = v_add(x, keys[group % 3]);
        y = v_add(y, v_opaque(v_add(keys[(group + 1) % 3], group)));
    }
    return word == 0 ? x : y;
}

/* x86 divides no integer vectors, but the f64 quotient of two 32-bit integers truncates to theirs. */
static Val quotient(Val x, Val y) {
    bool through_f64 =
        !builder_target(x.builder)->gpu && y.lanes > 1 && !v_is_constant(y) && dtype_bytes(x.type) <= 4;
    if (!through_f64) return v_div(x, y);
    return v_convert(v_div(v_convert(x, XJ_F64), v_convert(y, XJ_F64)), x.type);
}

/* The tests fold away for a constant divisor, which LLVM then turns into a product. */
static Val divide_integers(Op op, Val x, Val y) {
    Val by_zero = v_eq(y, 0), by_minus_one = is_signed(y.type) ? v_eq(y, -1) : v_int(y.builder, XJ_BOOL, 0);
    Val q = quotient(x, v_select(v_or(by_zero, by_minus_one), 1, y));
    q = v_select(by_minus_one, v_neg(x), q);
    return op == OP_DIV ? v_select(by_zero, -1, q) : v_sub(x, v_mul(q, y));
}

static Val shift(Op op, Val x, Val count) {
    int last = 8 * dtype_bytes(x.type) - 1;
    count = v_unsigned_bits(count);
    if (op == OP_SHR && is_signed(x.type)) return v_shr(x, v_min(count, last));
    return v_select(v_le(count, last), v_binary(op, x, v_and(count, last)), 0);
}

static Val integer_op(Op op, const Val *args) {
    Val x = args[0];
    switch (op) {
    case OP_SIGN: return is_signed(x.type) ? v_max(v_min(x, 1), -1) : v_min(x, 1);
    case OP_DIV:
    case OP_REM: return divide_integers(op, x, args[1]);
    case OP_SHL:
    case OP_SHR: return shift(op, x, args[1]);
    case OP_THREEFRY0: return threefry(args, 0);
    case OP_THREEFRY1: return threefry(args, 1);
    default: return op_info[op].arity == 1 ? v_unary(op, x) : v_binary(op, x, args[1]);
    }
}

/* In logic alone: a GPU holds bools in predicates, which it can neither compare nor select. */
static Val bool_op(Op op, const Val *args) {
    Val x = args[0], y = args[1];
    switch (op) {
    case OP_NOT: return v_not(x);
    case OP_MAX: return v_or(x, y);
    case OP_MIN: return v_and(x, y);
    case OP_EQ: return v_not(v_xor(x, y));
    case OP_NE: return v_xor(x, y);
    case OP_LT: return v_and(v_not(x), y);
    case OP_LE: return v_or(v_not(x), y);
    default: return v_binary(op, x, y);
    }
}

static Val round_to_tf32(Val x) {
    const Target *target = builder_target(x.builder);
    if (target_is_ptx(target) && target->sm >= 90 && target->ptx >= 78)
        return v_ptx_instruction("cvt.rn.tf32.f32", x);
    int dropped = fraction_bits(XJ_F32) - TF32_FRACTION_BITS;
    Val bits = v_bitcast(x, XJ_U32), odd = v_and(v_shr(bits, dropped), 1);
    Val rounded = v_and(v_add(v_add(bits, (1 << (dropped - 1)) - 1), odd), -(1 << dropped));
    return v_select(v_eq(x, x), v_bitcast(rounded, XJ_F32), NAN);
}

static Val (*const functions[OP_COUNT])(Val x) = {
    [OP_CBRT] = math_cbrt, [OP_EXP] = math_exp,     [OP_EXP2] = math_exp2,     [OP_EXPM1] = math_expm1,
    [OP_LOG] = math_log,   [OP_LOG2] = math_log2,   [OP_LOG10] = math_log10,   [OP_LOG1P] = math_log1p,
    [OP_SIN] = math_sin,   [OP_COS] = math_cos,     [OP_TAN] = math_tan,       [OP_ASIN] = math_asin,
    [OP_ACOS] = math_acos, [OP_ATAN] = math_atan,   [OP_SINH] = math_sinh,     [OP_COSH] = math_cosh,
    [OP_TANH] = math_tanh, [OP_ASINH] = math_asinh, [OP_ACOSH] = math_acosh,   [OP_ATANH] = math_atanh,
    [OP_ERF] = math_erf,   [OP_ERFC] = math_erfc,   [OP_ERFINV] = math_erfinv,
};

static Val float_op(Op op, const Val *args) {
    if (functions[op]) return functions[op](args[0]);
    int lanes = MAX(args[0].lanes, args[1].lanes);
    Val x = v_splat(args[0], lanes), y = val_exists(args[1]) ? v_splat(args[1], lanes) : NO_VAL;
    switch (op) {
    case OP_DIV: return v_div(x, args[1]);
    case OP_REM: return math_remainder(x, y);
    case OP_ROUND_TF32: return v_convert(round_to_tf32(v_convert(x, XJ_F32)), x.type);
    case OP_RSQRT: return v_div(1, v_sqrt(x));
    case OP_POW: return math_pow(x, y);
    case OP_ATAN2: return math_atan2(x, y);
    case OP_SIGN: return v_select(v_gt(x, 0), 1, v_select(v_lt(x, 0), -1, x));
    case OP_MAX: return v_intrinsic("llvm.maximum", (Val[]){x, y}, 2);
    case OP_MIN: return v_intrinsic("llvm.minimum", (Val[]){x, y}, 2);
    case OP_FMA: return v_fma(x, y, args[2]);
    default: return val_exists(y) ? v_binary(op, x, y) : v_unary(op, x);
    }
}

static Val fast_float_op(Op op, const Val *args) {
    Builder *b = args[0].builder;
    v_allow_contraction(b, op == OP_ADD || op == OP_SUB || op == OP_MUL);
    Val result = args[0].type == XJ_F32 ? math_fast(op, args) : NO_VAL;
    if (!val_exists(result)) result = float_op(op, args);
    v_allow_contraction(b, false);
    return result;
}

/* f32 has over twice the bits of f16 and bf16, so rounding twice gives what rounding once would. */
static Val half_op(Op op, const Val *args, xj_math math) {
    DType type = args[0].type;
    if (op == OP_NEG) return v_bitcast(v_xor(v_bitcast(args[0], XJ_U16), HALF_SIGN), type);
    if (op == OP_ABS) return v_bitcast(v_and(v_bitcast(args[0], XJ_U16), HALF_SIGN - 1), type);
    Val wide[MAX_ARITY] = {0};
    for (int i = 0; i < op_info[op].arity; i++) wide[i] = v_convert(args[i], XJ_F32);
    Val result = emit_elementwise(op, wide, XJ_F32, math);
    return result.type == XJ_BOOL ? result : v_convert(result, type);
}

Val emit_elementwise(Op op, const Val *args, DType result, xj_math math) {
    REQUIRE(is_elementwise(op));
    if (op == OP_CONVERT) return v_convert(args[0], result);
    if (op == OP_BITCAST) return v_bitcast(args[0], result);
    if (op == OP_SELECT) return v_select(args[0], args[1], args[2]);

    Val given[MAX_ARITY] = {0}; /* NO_VAL past the op's arity */
    for (int i = 0; i < op_info[op].arity; i++) given[i] = args[i];
    DType type = args[0].type;
    if (type == XJ_BOOL) return bool_op(op, given);
    if (is_integer(type)) return integer_op(op, given);
    if (is_half(type)) return half_op(op, given, math);
    return math == XJ_MATH_FAST ? fast_float_op(op, given) : float_op(op, given);
}
