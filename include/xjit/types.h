/* ---- Versions, errors and types ---- */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define XJ_VERSION_MAJOR 0
#define XJ_VERSION_MINOR 1
#define XJ_VERSION_PATCH 0
#define XJ_VERSION (XJ_VERSION_MAJOR * 10000 + XJ_VERSION_MINOR * 100 + XJ_VERSION_PATCH)

/* The library's version, in the form of XJ_VERSION. */
int xj_version(void);

/* Every failure leaves its cause and remedy in xj_last_error(). */
typedef enum xj_status {
    XJ_OK,
    XJ_INVALID_ARGUMENT, /* a call was used wrongly, or an array does not fit its parameter */
    XJ_INVALID_PROGRAM,  /* a syntax, type or shape error */
    XJ_INVALID_FILE,     /* a damaged or unreadable array file */
    XJ_UNSUPPORTED,      /* valid, but not something that xjit does */
    XJ_LIMIT_EXCEEDED,
    XJ_OUT_OF_MEMORY,
    XJ_IO_ERROR,
    XJ_UNAVAILABLE,  /* a device or a library is missing or unusable */
    XJ_DEVICE_ERROR, /* a driver, solver or user's call failed; the device still works */
    XJ_DEVICE_LOST,  /* the GPU is unusable until the process ends */
    XJ_INTERRUPTED,
    XJ_VERSION_MISMATCH, /* the library is older than this header */
    XJ_INTERNAL          /* a fault in xjit: please report it */
} xj_status;

/* A status in a few words, such as "out of memory". */
const char *xj_status_name(xj_status status);

/* The message of the calling thread's latest failure. It lasts until that thread's next one. */
const char *xj_last_error(void);

/* Sends warnings to `handler`, from whichever thread raises them. Without one they are dropped. */
void xj_set_warning_handler(void (*handler)(const char *message, void *user), void *user);

/* Frees text that the library returned as a `char *`. */
void xj_text_free(char *text);

/* Element types. A bool takes one byte, 0 or 1. */
typedef enum xj_dtype {
    XJ_DTYPE_DEFAULT,
    XJ_BOOL,
    XJ_I8,
    XJ_I16,
    XJ_I32,
    XJ_I64,
    XJ_U8,
    XJ_U16,
    XJ_U32,
    XJ_U64,
    XJ_F16,
    XJ_BF16,
    XJ_F32,
    XJ_F64
} xj_dtype;

/* A type's short name ("f32"), and the bytes that one element takes. */
const char *xj_dtype_name(xj_dtype dtype);
size_t xj_dtype_bytes(xj_dtype dtype);

#define XJ_MAX_RANK 16

/* The extents of an array, or a list of axes: XJ_SHAPE(300, 4), or XJ_SCALAR_SHAPE for none. */
typedef struct xj_shape {
    int rank;
    int64_t dims[XJ_MAX_RANK];
} xj_shape;

/* How a dot multiplies f32 operands. Each names arithmetic, which is the same on every device. */
typedef enum xj_precision {
    XJ_PRECISION_DEFAULT, /* that of the enclosing scope or the program; at last, FULL */
    XJ_PRECISION_FULL,    /* as accurate as the operands' type, by any method that keeps this */
    XJ_PRECISION_IEEE,    /* plain fused multiply-adds */
    XJ_PRECISION_F64,     /* accumulated in f64, rounded once */
    XJ_PRECISION_TF32,    /* these three round the operands and accumulate in f32 */
    XJ_PRECISION_BF16,
    XJ_PRECISION_F16,
    XJ_PRECISION_BF16X3, /* these four split the operands, and sum that many products */
    XJ_PRECISION_BF16X6,
    XJ_PRECISION_TF32X3,
    XJ_PRECISION_F16X3
} xj_precision;

/* FAST allows contraction, reciprocals, flushed subnormals and hardware approximations. */
typedef enum xj_math { XJ_MATH_DEFAULT, XJ_MATH_STRICT, XJ_MATH_FAST } xj_math;

/* What may share a kernel. Each level includes those before it; the default is FULL. */
typedef enum xj_fusion {
    XJ_FUSION_DEFAULT,
    XJ_FUSION_NONE,
    XJ_FUSION_ELEMENTWISE,
    XJ_FUSION_REDUCE,
    XJ_FUSION_FULL
} xj_fusion;

/* The names that the command and .xir use. Parsing an unknown one fails with the list of known ones. */
const char *xj_precision_name(xj_precision precision);
const char *xj_math_name(xj_math math);
const char *xj_fusion_name(xj_fusion fusion);
xj_status xj_dtype_parse(const char *name, xj_dtype *dtype);
xj_status xj_precision_parse(const char *name, xj_precision *precision);
xj_status xj_math_parse(const char *name, xj_math *math);
xj_status xj_fusion_parse(const char *name, xj_fusion *fusion);

/* Option structs begin with their own size, which XJ_INIT(type) fills in. Zero means the default. */
typedef struct xj_compile_options {
    size_t size;
    xj_precision precision; /* for dots that name none, and are in no scope that does */
    xj_math math;
    xj_dtype compute; /* the type that f32 ops round to: XJ_F16, XJ_BF16, XJ_F32 or XJ_F64 */
    xj_fusion fusion;
    bool no_cache; /* neither read nor write the disk cache */
} xj_compile_options;

/* A user's function in a graph. Its arrays are dense, row-major and in host memory on every device.
 * It returns 0, or anything else to fail the run. */
typedef int (*xj_custom_function)(const void *const *operands, void *const *results, void *user);

typedef struct xj_graph xj_graph;
typedef struct xj_device xj_device;
typedef struct xj_program xj_program;
typedef struct xj_array xj_array;

#ifdef __cplusplus
}

template <class... Dims> constexpr xj_shape xj_make_shape(Dims... dims) {
    return xj_shape{static_cast<int>(sizeof...(dims)), {static_cast<int64_t>(dims)...}};
}
template <class Options> constexpr Options xj_make_options() {
    Options options{};
    options.size = sizeof options;
    return options;
}
#define XJ_SHAPE(...) xj_make_shape(__VA_ARGS__)
#define XJ_SCALAR_SHAPE xj_make_shape()
#define XJ_INIT(type) xj_make_options<type>()
#else
#define XJ_SHAPE(...) ((xj_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define XJ_SCALAR_SHAPE ((xj_shape){0})
#define XJ_INIT(type) ((type){.size = sizeof(type)})
#endif
