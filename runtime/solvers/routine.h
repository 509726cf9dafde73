/* A call of a library routine, as LAPACK and cuSOLVER both see it: a batch of column-major matrices, which
 * are overwritten in the call's results. */
#pragma once

#include "ir/interpret.h"
#include "ir/linalg.h"

typedef struct {
    Op op;
    const Attrs *attrs;
    DType dtype;
    int precision; /* 0 to 3, for f32, f64, c64 and c128: the index of a function among its variants */
    int element_bytes;
    int m, n, sides; /* rows, columns and right-hand sides */
    int64_t batch;
    int count; /* of the arrays, of which the last holds each matrix's `info` */
    void *arrays[MAX_LINALG_RESULTS];
    int64_t strides[MAX_LINALG_RESULTS]; /* in bytes, from one matrix's part to the next's */
} Routine;

static inline Routine routine_of(const Call *call, void *const *results) {
    const Type *a = &call->operands[0];
    Routine r = {.op = call->op,
                 .attrs = call->attrs,
                 .dtype = a->dtype,
                 .precision = (real_dtype(a->dtype) == XJ_F64) + 2 * is_complex(a->dtype),
                 .element_bytes = dtype_bytes(a->dtype)};
    r.m = (int)column_count(&a->shape);
    r.n = (int)row_count(&a->shape);
    r.sides = r.op == OP_GESV || r.op == OP_TRSM ? (int)row_count(&call->operands[1].shape) : 0;
    r.batch = shape_size(&a->shape) / r.m / r.n;
    r.count = call->result_count;
    for (int i = 0; i < r.count; i++) {
        r.arrays[i] = results[i];
        r.strides[i] = type_bytes(call->results[i].dtype, &call->results[i].shape) / r.batch;
    }
    return r;
}

/* The same call for `count` of its matrices. */
static inline Routine routine_part(Routine r, int64_t first, int64_t count) {
    for (int i = 0; i < r.count; i++) r.arrays[i] = (char *)r.arrays[i] + first * r.strides[i];
    r.batch = count;
    return r;
}

static inline int *routine_info(const Routine *r) { return r->arrays[r->count - 1]; }
