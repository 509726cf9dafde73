/* Generated kernels for small matrices. A matrix that is not finite, or that the op fails on, gives
 * NaN throughout its result. */
#pragma once

#include "codegen/linalg/numbers.h"
#include "codegen/plan/planner.h"

/* Whether `op` of matrices of this type is a generated kernel, and not a library's. */
bool is_generated(const Target *target, Op op, Type a);

/* Adds a node of CLASS_LINALG, some result of which is not empty. */
void plan_linalg(Planner *p, const Stored *node);

int64_t matrix_count(const Shape *matrices);

/* Gaussian elimination of a batch. */
typedef struct {
    Op op; /* OP_LU, OP_PIVOTS or OP_CHOLESKY */
    DType dtype;
    int64_t batch;
    int n;
    BufferId matrices, result, swaps; /* the last for OP_LU */
} Elimination;

Launch emit_elimination_cpu(Builder *b, const Elimination *e);
Launch emit_elimination_gpu(Builder *b, const Elimination *e);

/* Forward and back substitution, for the right-hand sides of a solve. If there are `swaps`, the matrices are
 * OP_LU's factors. */
void plan_substitution(Planner *p, const Stored *node, BufferId matrices, BufferId swaps);

void plan_householder(Planner *p, const Stored *node); /* OP_GEQRF, on a GPU */

/* What a column is divided by. Its size is also a Cholesky factor's diagonal. */
Divisor pivot_divisor(const Elimination *e, Val pivot);
