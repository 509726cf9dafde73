/* The table of element types, and look-ups in it. */
#include "base/dtypes.h"

#include <string.h>

enum {
    DLPACK_INT = 0,
    DLPACK_UINT = 1,
    DLPACK_FLOAT = 2,
    DLPACK_BFLOAT = 4,
    DLPACK_COMPLEX = 5,
    DLPACK_BOOL = 6,
    DLPACK_E4M3FN = 10,
    DLPACK_E5M2 = 12
};

/* NumPy has no bf16 or f8; these are the codes under which ml_dtypes saves them. */
// clang-format off
const DTypeInfo dtype_info[] = {
    [XJ_DTYPE_DEFAULT] = {.names = {"default"}},
    [XJ_BOOL] = {DTYPE_BOOL,     1,  0, DLPACK_BOOL,   {"bool", "bool",     "i1",   "b1", "BOOL"}},
    [XJ_I8]   = {DTYPE_SIGNED,   1,  0, DLPACK_INT,    {"i8",   "int8",     "i8",   "i1", "I8"}},
    [XJ_I16]  = {DTYPE_SIGNED,   2,  0, DLPACK_INT,    {"i16",  "int16",    "i16",  "i2", "I16"}},
    [XJ_I32]  = {DTYPE_SIGNED,   4,  0, DLPACK_INT,    {"i32",  "int32",    "i32",  "i4", "I32"}},
    [XJ_I64]  = {DTYPE_SIGNED,   8,  0, DLPACK_INT,    {"i64",  "int64",    "i64",  "i8", "I64"}},
    [XJ_U8]   = {DTYPE_UNSIGNED, 1,  0, DLPACK_UINT,   {"u8",   "uint8",    "ui8",  "u1", "U8"}},
    [XJ_U16]  = {DTYPE_UNSIGNED, 2,  0, DLPACK_UINT,   {"u16",  "uint16",   "ui16", "u2", "U16"}},
    [XJ_U32]  = {DTYPE_UNSIGNED, 4,  0, DLPACK_UINT,   {"u32",  "uint32",   "ui32", "u4", "U32"}},
    [XJ_U64]  = {DTYPE_UNSIGNED, 8,  0, DLPACK_UINT,   {"u64",  "uint64",   "ui64", "u8", "U64"}},
    [XJ_F16]  = {DTYPE_FLOAT,    2, 10, DLPACK_FLOAT,  {"f16",  "float16",  "f16",  "f2", "F16"}},
    [XJ_BF16] = {DTYPE_FLOAT,    2,  7, DLPACK_BFLOAT, {"bf16", "bfloat16", "bf16", "V2", "BF16"}},
    [XJ_F32]  = {DTYPE_FLOAT,    4, 23, DLPACK_FLOAT,  {"f32",  "float32",  "f32",  "f4", "F32"}},
    [XJ_F64]  = {DTYPE_FLOAT,    8, 52, DLPACK_FLOAT,  {"f64",  "float64",  "f64",  "f8", "F64"}},
    [XJ_C64]  = {DTYPE_COMPLEX,  8,  0, DLPACK_COMPLEX, {"c64",  "complex64",  "complex<f32>", "c8",  "C64"}},
    [XJ_C128] = {DTYPE_COMPLEX, 16,  0, DLPACK_COMPLEX, {"c128", "complex128", "complex<f64>", "c16", "C128"}},
    [XJ_F8E4M3FN] = {DTYPE_FLOAT, 1, 3, DLPACK_E4M3FN, {"f8e4m3fn", "float8_e4m3fn", "f8E4M3FN", "V1", "F8_E4M3"}},
    [XJ_F8E5M2]   = {DTYPE_FLOAT, 1, 2, DLPACK_E5M2,   {"f8e5m2",   "float8_e5m2",   "f8E5M2",   "f1", "F8_E5M2"}},
};
// clang-format on

const int dtype_rows = COUNT_OF(dtype_info);

static DType integer_like(DType t, DTypeKind kind) {
    FOR_DTYPES(other)
        if (dtype_info[other].kind == kind && dtype_bytes(other) == dtype_bytes(t)) return other;
    return XJ_DTYPE_DEFAULT;
}

DType unsigned_like(DType t) { return integer_like(t, DTYPE_UNSIGNED); }
DType signed_like(DType t) { return integer_like(t, DTYPE_SIGNED); }

DType dtype_spelt(Spelling spelling, const char *name) {
    FOR_DTYPES(t)
        if (strcmp(name, dtype_info[t].names[spelling]) == 0) return t;
    return XJ_DTYPE_DEFAULT;
}

size_t xj_dtype_bytes(xj_dtype dtype) { return is_dtype(dtype) ? dtype_bytes(dtype) : 0; }

const char *xj_dtype_name(xj_dtype dtype) {
    return !dtype || is_dtype(dtype) ? dtype_info[dtype].names[SPELT_XJIT] : "unknown";
}
