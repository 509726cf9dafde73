/* Conversions between element types: each rounds once, keeps subnormals and calls no library. */
#include "codegen/llvm/state.h"

#include <math.h>

enum { F32_INFINITY = 0x7f800000, F16_INFINITY = 0x7c00, F16_NAN = 0x7e00, F16_SIGN = 0x8000 };
enum { F16_DROPPED_BITS = 13, BF16_DROPPED_BITS = 16, BF16_QUIET = 0x40 };

/* LLVM's own conversion, to which a narrow float is an unsigned integer. */
static Val cast(Val x, DType type) {
    LLVMTypeRef to = llvm_type(x.builder, type, x.lanes);
    LLVMOpcode opcode = LLVMGetCastOpcode(x.ref, is_signed(x.type), to, is_signed(type));
    return val_of(x.builder, LLVMBuildCast(x.builder->code, opcode, x.ref, to, ""), type, x.lanes);
}

/* Whether an instruction converts between f32 and this type. x86's for bf16 flushes subnormals. */
static bool has_instruction(const Builder *b, DType half) {
    return half == XJ_BF16 ? b->ptx && b->target.sm >= 80 : b->ptx || has_avx2(b);
}

static LLVMTypeRef half_type(Builder *b, DType half, int lanes) {
    return llvm_lanes(
        half == XJ_F16 ? LLVMHalfTypeInContext(b->context) : LLVMBFloatTypeInContext(b->context), lanes);
}

static Val half_to_f32(Val x) {
    Builder *b = x.builder;
    if (x.type == XJ_F16 && has_instruction(b, XJ_F16)) {
        x.ref = LLVMBuildBitCast(b->code, x.ref, half_type(b, XJ_F16, x.lanes), "");
        return cast(x, XJ_F32);
    }
    Val bits = cast(x, XJ_I32);
    if (x.type == XJ_BF16) return v_bitcast(v_shl(bits, BF16_DROPPED_BITS), XJ_F32);

    Val size = v_and(bits, F16_SIGN - 1), moved = v_shl(size, F16_DROPPED_BITS);
    Val finite = v_bitcast(v_mul(v_bitcast(moved, XJ_F32), 0x1p112), XJ_I32);
    Val wide = v_select(v_lt(size, F16_INFINITY), finite, v_or(moved, F32_INFINITY));
    return v_bitcast(v_or(wide, v_shl(v_and(bits, F16_SIGN), 16)), XJ_F32);
}

/* bits >> count, to nearest even. */
static Val shift_rounding(Val bits, int count) {
    Val odd = v_and(v_shr(bits, count), 1);
    return v_shr(v_add(v_add(bits, (1 << (count - 1)) - 1), odd), count);
}

/* To f16 or an f8. The largest size that is let through rounds to what stands for an overflow. */
static Val round_by_bits(Val x, DType type) {
    int fraction = fraction_bits(type), bias = exponent_bias(type), width = 8 * dtype_bytes(type);
    int sign = 1 << (width - 1), wide_fraction = fraction_bits(XJ_F32);
    Val size = v_min(v_abs(x), type == XJ_F8E4M3FN ? 480 : ldexp(1, bias + 1));
    Val rebiased = v_sub(v_bitcast(size, XJ_U32), (exponent_bias(XJ_F32) - bias) << wide_fraction);
    /* The last place of what is added is worth the least subnormal, so the sum does the rounding. */
    Val subnormal =
        v_and(v_bitcast(v_add(size, ldexp(1, wide_fraction + 1 - bias - fraction)), XJ_U32), sign - 1);
    Val bits = v_select(v_lt(size, ldexp(1, 1 - bias)), subnormal,
                        shift_rounding(rebiased, wide_fraction - fraction));
    bits = v_select(v_ne(x, x), (int)bits_of_real(type, NAN), bits);
    return cast(v_or(bits, v_and(v_shr(v_bitcast(x, XJ_U32), 32 - width), sign)), type);
}

/* An f8e5m2 is the high byte of an f16. So is an f8e4m3fn, with one more bit of exponent and another bias. */
static Val f8_to_f32(Val x) {
    Val high = v_shl(cast(x, XJ_U16), 8);
    if (x.type == XJ_F8E5M2) return half_to_f32(v_bitcast(high, XJ_F16));
    Val size = v_and(high, F16_SIGN - 1);
    Val moved = v_select(v_eq(size, 0x7f00), F16_NAN, v_shr(size, 1));
    return v_mul(half_to_f32(v_bitcast(v_or(moved, v_and(high, F16_SIGN)), XJ_F16)), 0x1p8);
}

static Val f32_to_narrow(Val x, DType type) {
    Builder *b = x.builder;
    if (is_half(type) && has_instruction(b, type)) {
        LLVMValueRef half = LLVMBuildFPTrunc(b->code, x.ref, half_type(b, type, x.lanes), "");
        return val_of(b, LLVMBuildBitCast(b->code, half, llvm_type(b, type, x.lanes), ""), type, x.lanes);
    }
    if (type != XJ_BF16) return round_by_bits(x, type);
    Val bits = v_bitcast(x, XJ_U32);
    Val nan = v_or(v_shr(bits, BF16_DROPPED_BITS), BF16_QUIET);
    return cast(v_select(v_ne(x, x), nan, shift_rounding(bits, BF16_DROPPED_BITS)), type);
}

/* Rounding to odd leaves a later rounding to fewer bits with the result of a single one. */
static Val f64_to_odd_f32(Val x) {
    Val near = v_convert(x, XJ_F32), back = v_convert(near, XJ_F64);
    Val toward_zero = v_sub(v_bitcast(near, XJ_U32), v_convert(v_gt(v_abs(back), v_abs(x)), XJ_U32));
    return v_bitcast(v_or(toward_zero, v_convert(v_ne(back, x), XJ_U32)), XJ_F32);
}

static Val integer_to_odd_f64(Val x) {
    enum { LOW_BITS = 0x7ff }; /* what an f64 may have to drop of 64 bits */
    if (dtype_bytes(x.type) < 8) return v_convert(x, XJ_F64);
    Val odd = v_and(v_or(x, v_add(v_and(x, LOW_BITS), LOW_BITS)), ~LOW_BITS);
    Val fits = v_le(v_bitcast(v_abs(x), XJ_U64), INT64_C(1) << 53);
    return v_convert(v_select(fits, x, odd), XJ_F64);
}

static Val to_narrow(Val x, DType type) {
    /* An integer that f32 has to round is beyond f16's range. */
    if (type == XJ_BF16 && is_integer(x.type) && dtype_bytes(x.type) > 2) x = integer_to_odd_f64(x);
    return f32_to_narrow(x.type == XJ_F64 ? f64_to_odd_f32(x) : v_convert(x, XJ_F32), type);
}

/* Saturates, and takes NaN to 0. LLVM's intrinsic for this works a lane at a time. */
static Val float_to_integer(Val x, DType type) {
    int bits = 8 * dtype_bytes(type) - is_signed(type);
    double end = ldexp(1, bits);
    Val above_least = is_signed(type) ? v_max(v_select(v_eq(x, x), x, 0), -end) : v_max(x, 0);
    if (dtype_bytes(type) < 4) return v_convert(cast(v_min(above_least, end - 1), XJ_I32), type);
    Val inside = cast(above_least, type);
    return v_select(v_ge(x, end), v_bits(x.builder, type, UINT64_MAX >> (64 - bits)), inside);
}

Val v_convert(Val x, DType type) {
    REQUIRE(x.builder != NULL);
    if (x.type == type) return x;
    if (is_narrow(x.type)) return v_convert(is_f8(x.type) ? f8_to_f32(x) : half_to_f32(x), type);
    if (type == XJ_BOOL) return v_ne(x, 0);
    if (x.type == XJ_BOOL && is_float(type)) return v_select(x, v_real(x.builder, type, 1), 0);
    if (is_narrow(type)) return to_narrow(x, type);
    if (is_float(x.type) && !is_float(type)) return float_to_integer(x, type);
    return cast(is_float(type) && dtype_bytes(x.type) < 4 ? cast(x, XJ_I32) : x, type);
}
