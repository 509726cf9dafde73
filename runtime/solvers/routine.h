/* A call of a library routine, as LAPACK and cuSOLVER both see it: a batch of column-major matrices, which
 * are overwritten in the call's results. */
#pragma once

#include "ir/interpret.h"
#include "ir/linalg.h"

typedef struct {
    Op op;
    const Attrs *attrs;
    int precision; /* 0 for f32 and 1 for f64: the index of a function in its pair */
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
                 .precision = a->dtype == XJ_F64,
                 .element_bytes = dtype_bytes(a->dtype)};
    r.m = (int)column_count(&a->shape);
    r.n = (int)row_count(&a->shape);
    r.sides = call->operand_count > 1 ? (int)row_count(&call->operands[1].shape) : 0;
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
