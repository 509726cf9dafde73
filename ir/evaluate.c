/* What each elementwise op gives for one element: the reference for the kernels, and the constant folder. */
#include "ir/interpret.h"

#include <float.h>
#include <math.h>

/* Halley's iteration. Beyond a half it solves for erfc, which keeps the digits of 1 - y. */
static long double erfinvl(long double y) {
    long double size = fabsl(y), half_root_pi = sqrtl(M_PIl) / 2;
    if (!(size < 1)) return size == 1 ? y * INFINITY : NAN;
    bool tail = size > 0.5L;
    long double w = -logl(1 - size);
    long double x = tail ? sqrtl(w - logl(M_PIl * w) / 2) : size * half_root_pi;
    long double step = x;
    while (fabsl(step) > 1e-8L * x) {
        long double miss = tail ? (1 - size) - erfcl(x) : erfl(x) - size;
        long double newton = miss * half_root_pi * expl(x * x);
        step = newton / (1 + x * newton);
        x -= step;
    }
    return copysignl(x, y);
}

static double erfinv(double y) { return (double)erfinvl(y); }
static long double rsqrtl(long double x) { return 1 / sqrtl(x); }
static double rsqrt(double x) { return 1 / sqrt(x); }

/* Each is computed in a type wider than its result's: `wide` serves f64. */
#define BOTH(op, name) [OP_##op] = {name, name##l}
static const struct {
    double (*narrow)(double);
    long double (*wide)(long double);
} functions[OP_COUNT] = {
    BOTH(RSQRT, rsqrt), BOTH(CBRT, cbrt), BOTH(EXP, exp),     BOTH(EXP2, exp2),     BOTH(EXPM1, expm1),
    BOTH(LOG, log),     BOTH(LOG2, log2), BOTH(LOG10, log10), BOTH(LOG1P, log1p),   BOTH(SIN, sin),
    BOTH(COS, cos),     BOTH(TAN, tan),   BOTH(ASIN, asin),   BOTH(ACOS, acos),     BOTH(ATAN, atan),
    BOTH(SINH, sinh),   BOTH(COSH, cosh), BOTH(TANH, tanh),   BOTH(ASINH, asinh),   BOTH(ACOSH, acosh),
    BOTH(ATANH, atanh), BOTH(ERF, erf),   BOTH(ERFC, erfc),   BOTH(ERFINV, erfinv),
};
#undef BOTH

static bool first_is_smaller(double x, double y) { return x < y || (x == y && signbit(x)); }

/* A double has over twice the digits of the narrower types, so rounding to it first changes no result. */
static double real_result(Op op, DType dtype, double x, double y, double z) {
    bool wide = dtype == XJ_F64;
    switch (op) {
    case OP_NEG: return -x;
    case OP_ABS: return fabs(x);
    case OP_SIGN: return x > 0 ? 1 : x < 0 ? -1 : x;
    case OP_FLOOR: return floor(x);
    case OP_CEIL: return ceil(x);
    case OP_ROUND: return roundeven(x);
    case OP_TRUNC: return trunc(x);
    case OP_ROUND_TF32: {
        double ulp = ldexp(1, MAX(ilogbf((float)x), FLT_MIN_EXP - 1) - TF32_FRACTION_BITS);
        return (float)(isfinite((float)x) ? roundeven((float)x / ulp) * ulp : x);
    }
    case OP_SQRT: return sqrt(x);
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return x * y;
    case OP_DIV: return x / y;
    case OP_REM: return fmod(x, y);
    case OP_MAX: return isnan(y) || (first_is_smaller(x, y) && !isnan(x)) ? y : x;
    case OP_MIN: return isnan(x) || first_is_smaller(x, y) ? x : y;
    case OP_EQ: return x == y;
    case OP_NE: return x != y;
    case OP_LT: return x < y;
    case OP_LE: return x <= y;
    case OP_FMA: return wide ? fma(x, y, z) : fmaf((float)x, (float)y, (float)z);
    case OP_POW: return wide && isfinite(x) && isfinite(y) ? (double)powl(x, y) : pow(x, y);
    case OP_ATAN2: return wide ? (double)atan2l(x, y) : atan2(x, y);
    default: return wide ? (double)functions[op].wide(x) : functions[op].narrow(x);
    }
}

static uint64_t threefry(const Bits *args, int word) {
    static const int rotations[2][4] = {{17, 29, 16, 24}, {13, 15, 26, 6}};
    uint32_t keys[3] = {args[0], args[1], args[0] ^ args[1] ^ 0x1BD11BDA};
    uint32_t a = args[2] + keys[0], b = args[3] + keys[1];
    for (int group = 1; group <= 5; group++) {
        for (int round = 0; round < 4; round++) {
            int by = rotations[group % 2][round];
            a += b;
            b = (b << by | b >> (32 - by)) ^ a;
        }
        a += keys[group % 3];
        b += keys[(group + 1) % 3] + group;
    }
    return word ? b : a;
}

/* Wide enough to hold every operand and result as the number that it stands for; the caller wraps it. */
typedef __int128 Wide;

static Wide widen(DType dtype, Bits bits) {
    return is_signed(dtype) ? (Wide)bits_as_int(dtype, bits) : (Wide)bits;
}

static Wide integer_result(Op op, DType dtype, Wide x, Wide y) {
    bool shifts_all = y < 0 || y >= (Wide)8 * dtype_bytes(dtype);
    switch (op) {
    case OP_NEG: return -x;
    case OP_ABS: return x < 0 ? -x : x;
    case OP_SIGN: return (x > 0) - (x < 0);
    case OP_NOT: return dtype == XJ_BOOL ? !x : ~x;
    case OP_ADD: return x + y;
    case OP_SUB: return x - y;
    case OP_MUL: return (uint64_t)((uint64_t)x * (uint64_t)y);
    case OP_DIV: return y ? x / y : -1;
    case OP_REM: return y ? x % y : x;
    case OP_MAX: return MAX(x, y);
    case OP_MIN: return MIN(x, y);
    case OP_AND: return x & y;
    case OP_OR: return x | y;
    case OP_XOR: return x ^ y;
    case OP_SHL: return shifts_all ? 0 : (uint64_t)x << (int)y;
    case OP_SHR: return x >> (shifts_all ? 64 : (int)y);
    case OP_EQ: return x == y;
    case OP_NE: return x != y;
    case OP_LT: return x < y;
    case OP_LE: return x <= y;
    default: UNREACHABLE();
    }
}

Bits evaluate(Op op, DType operand, DType result, const Bits *args) {
    switch (op) {
    case OP_SELECT: return args[0] ? args[1] : args[2];
    case OP_CONVERT: return bits_convert(args[0], operand, result);
    case OP_BITCAST: return args[0];
    case OP_THREEFRY0:
    case OP_THREEFRY1: return threefry(args, op == OP_THREEFRY1);
    default: break;
    }
    int arity = op_info[op].arity;
    if (!is_float(operand)) {
        Wide y = arity > 1 ? widen(operand, args[1]) : 0;
        return bits_of_int(result, (int64_t)integer_result(op, operand, widen(operand, args[0]), y));
    }
    double values[3] = {0};
    for (int i = 0; i < arity; i++) values[i] = bits_as_real(operand, args[i]);
    return bits_of_real(result, real_result(op, operand, values[0], values[1], values[2]));
}
