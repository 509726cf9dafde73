/* The ops of CLASS_LINALG: their types, their derivatives, and shorthands for batches of matrices. */
#pragma once

#include "ir/build.h"

/* Whether it is a library's routine, which only lower_linalg makes. */
static inline bool is_routine(Op op) {
    return op == OP_GETRF || op == OP_GESV || op == OP_TRSM || op == OP_POTRF || op == OP_GEQRF ||
           op == OP_SYEVD || op == OP_GESVD || op == OP_GEQP3 || op == OP_GEEV;
}

enum { MAX_LINALG_RESULTS = 5 };

/* ---- Rules ---- */

/* Sets the types of the results and returns how many there are. Fails if the operands break the op's rule. */
int linalg_result_types(Op op, const Type *operands, const Attrs *attrs, Type results[MAX_LINALG_RESULTS]);

/* Both add nodes to the graph that holds `node`. An array has an entry for each operand or each result, and
 * 0 stands for zero; at least one of those given is not 0. */
void linalg_jvp(Graph *g, Id node, const Id *tangents, Id *result_tangents);
void linalg_solve_vjp(Graph *g, Id node, Id cotangent, const bool *wanted, Id *cotangents);

/* ---- Matrices: the last two axes ---- */

static inline int64_t row_count(const Shape *shape) { return shape->dims[shape->rank - 2]; }
static inline int64_t column_count(const Shape *shape) { return shape->dims[shape->rank - 1]; }
static inline Shape batch_shape(const Shape *shape) { return shape_range(shape, 0, shape->rank - 2); }

/* The type of `like`'s batch of matrices, with other extents. */
Type matrix_type(Type like, int64_t rows, int64_t columns);

typedef enum { DIAGONAL, LOWER, STRICTLY_LOWER, UPPER, STRICTLY_UPPER } MatrixPart;

Id matrix_select(Graph *g, MatrixPart region, Id inside, Id outside);
Id matrix_keep(Graph *g, MatrixPart region, Id x); /* zero outside it */
Id matrix_eye(Graph *g, Type type);
Id matrix_diagonal(Graph *g, Id x);
Id matrix_corner(Graph *g, Id x, int64_t rows, int64_t columns); /* the top left one */
Id matrix_adjoint(Graph *g, Id x);                               /* the conjugate transpose */
Id matrix_mirror(Graph *g, Id x);                                /* Hermitian, from the lower triangle */
Id matrix_product(Graph *g, Id a, Id b);                         /* at full precision, whatever the policy */
Id matrix_solve_triangular(Graph *g, Id a, Id b, bool lower, bool unit_diagonal);

Id reduce_last_axes(Graph *g, Id x, Combine combine, int count);

/* These repeat `x` to the shape of `like`. */
Id spread_over(Graph *g, Id x, Id like);    /* along its last axes */
Id spread_as_rows(Graph *g, Id x, Id like); /* so that every row is `x` */

/* From OP_LU's swaps, the row of the operand that each of the factors' `rows` came from. */
Id lu_permutation(Graph *g, Id swaps, int64_t rows);

/* From OP_LU's results, what OP_PIVOTS gives. */
Id lu_signed_pivots(Graph *g, Id factors, Id swaps);

/* The first `columns` of the product of the Householder reflections that OP_GEQRF packs, transposed back. */
Id householder_product(Graph *g, Id packed, Id scales, int64_t columns);

/* That whole product, or its adjoint, times `x`. */
Id householder_apply(Graph *g, Id packed, Id scales, Id x, bool adjoint);
