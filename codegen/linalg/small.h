/* Generated kernels for small matrices. A matrix that is not finite, or that the op fails on, gives
 * NaN throughout its result. */
#pragma once

#include "codegen/plan/planner.h"

/* Whether `op` of matrices of this shape is a generated kernel, and not a library's. */
bool is_generated(const Target *target, Op op, const Shape *a);

/* Adds a node of CLASS_LINALG, some result of which is not empty. */
void plan_linalg(Planner *p, const Stored *node);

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

/* Forward and back substitution of a batch, for `columns` right-hand sides each. */
typedef struct {
    DType dtype;
    int64_t batch, columns;
    int n;
    bool packed;               /* the matrices are OP_LU's factors, and come with its swaps */
    bool lower, unit_diagonal; /* otherwise */
    BufferId matrices, swaps, sides, result;
} Substitution;

void plan_substitution(Planner *p, const Substitution *s);

/* The QR factorisation of a batch of column-major matrices, packed as LAPACK's. */
typedef struct {
    DType dtype;
    int64_t batch;
    int rows, columns;
    BufferId matrices, scales;
} Householder;

Launch emit_householder(Builder *b, const Householder *h);

/* ---- What the emitters share ---- */

/* x - y * z, rounded once where the target can. */
Val minus_product(Val x, Val y, Val z);

/* Memory has the parts of each complex number side by side. A vector has all the real parts, and then all the
 * imaginary ones. */
Val split_parts(Val interleaved);
Val interleave_parts(Val split);

/* What a column is divided by. It is also the result's diagonal, unless an LU's pivot is 0. */
Val pivot_divisor(const Elimination *e, Val pivot);

/* Adds to a sum that stays 0 until it meets an `x` that is not finite, and is then NaN. */
void note_if_not_finite(Var poison, Val x);
Val unless_poisoned(Val poison, Val x);
