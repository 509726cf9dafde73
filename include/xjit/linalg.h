/* ---- Linear algebra ----
 *
 * These work on the last two axes, in f32 or f64, and are batched over the others. A matrix that is not
 * finite, or that a factorisation fails on, gives NaN and spoils no other in its batch.
 */
#pragma once

#include "graph.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The determinant; and its sign and the logarithm of its size. A singular matrix has 0, and (0, -inf). */
xj_value xj_linalg_det(xj_value a);
xj_status xj_linalg_slogdet(xj_value a, xj_value results[2]);

/* The x for which a @ x is `b`, a vector or matrices; and the inverse. Both are NaN where `a` is singular. */
xj_value xj_linalg_solve(xj_value a, xj_value b);
xj_value xj_linalg_inv(xj_value a);

/* Solves with one triangle of `a`, and reads nothing of the other. */
xj_value xj_linalg_solve_triangular(xj_value a, xj_value b, bool lower);

/* The lower triangular l for which l @ l.mT is the symmetric part of `a`. */
xj_value xj_linalg_cholesky(xj_value a);

/* The factors q and r. `complete` makes q square. */
xj_status xj_linalg_qr(xj_value a, bool complete, xj_value results[2]);

/* The eigenvalues of the symmetric part of `a`, ascending; then, from the first, its eigenvectors as columns.
 */
xj_status xj_linalg_eigh(xj_value a, xj_value results[2]);
xj_value xj_linalg_eigvalsh(xj_value a);

/* The factors u, s (descending) and vt. `full_matrices` makes u and vt square. */
xj_status xj_linalg_svd(xj_value a, bool full_matrices, xj_value results[3]);

/* The Euclidean norm over one axis, two axes, or XJ_ALL_AXES. For other orders, use xj_call. */
xj_value xj_linalg_norm(xj_value x, xj_shape axes, bool keepdims);

#ifdef __cplusplus
}
#endif
