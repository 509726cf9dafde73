/* The one table of element types: what each is, and what the formats call it. */
#pragma once

#include "base/memory.h"

typedef xj_dtype DType;

typedef enum { DTYPE_BOOL = 1, DTYPE_SIGNED, DTYPE_UNSIGNED, DTYPE_FLOAT, DTYPE_COMPLEX } DTypeKind;

/* Who spells a type's name. SPELT_NPY is the code in a .npy header, without its byte order. */
typedef enum { SPELT_XJIT, SPELT_NUMPY, SPELT_STABLEHLO, SPELT_NPY, SPELT_SAFETENSORS, SPELLINGS } Spelling;

typedef struct {
    DTypeKind kind;
    int bytes;
    int fraction_bits; /* of a float; the exponent has the rest, but for the sign */
    int dlpack_code;
    const char *names[SPELLINGS];
} DTypeInfo;

/* By xj_dtype. The row of XJ_DTYPE_DEFAULT has only a name. */
extern const DTypeInfo dtype_info[];
extern const int dtype_rows;

/* Every element type, in no order that means anything. */
#define FOR_DTYPES(dtype) for (DType dtype = 1; (int)(dtype) < dtype_rows; (dtype)++)

static inline bool is_dtype(DType t) { return t && (unsigned)t < (unsigned)dtype_rows; }
static inline int dtype_bytes(DType t) { return dtype_info[t].bytes; }
static inline bool is_float(DType t) { return dtype_info[t].kind == DTYPE_FLOAT; }
static inline bool is_half(DType t) { return is_float(t) && dtype_bytes(t) == 2; }
static inline bool is_signed(DType t) { return dtype_info[t].kind == DTYPE_SIGNED; }
static inline bool is_unsigned(DType t) { return dtype_info[t].kind == DTYPE_UNSIGNED; }
static inline bool is_integer(DType t) { return is_signed(t) || is_unsigned(t); }
static inline bool is_complex(DType t) { return dtype_info[t].kind == DTYPE_COMPLEX; }
static inline bool is_inexact(DType t) { return is_float(t) || is_complex(t); }
static inline DType accumulator_dtype(DType t) { return is_half(t) ? XJ_F32 : t; }
static inline int fraction_bits(DType t) { return dtype_info[t].fraction_bits; }
static inline int exponent_bias(DType t) { return (1 << (8 * dtype_bytes(t) - 2 - fraction_bits(t))) - 1; }

/* A complex element is two parts, of its real_dtype. Any other is its own one part. */
static inline int dtype_parts(DType t) { return 1 + is_complex(t); }
static inline DType real_dtype(DType t) { return t == XJ_C64 ? XJ_F32 : t == XJ_C128 ? XJ_F64 : t; }
static inline DType complex_dtype(DType t) { return real_dtype(t) == XJ_F64 ? XJ_C128 : XJ_C64; }

/* Of the same width. */
DType unsigned_like(DType t);
DType signed_like(DType t);

/* XJ_DTYPE_DEFAULT if there is none. */
DType dtype_spelt(Spelling spelling, const char *name);
