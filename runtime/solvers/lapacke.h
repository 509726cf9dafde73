/* What xjit uses of LAPACKE. X(name, parameters) stands for LAPACKE_sname_work and LAPACKE_dname_work, whose
 * numbers are `Real`. Each returns LAPACK's `info`. */
#pragma once

enum { COLUMN_MAJOR = 102 };

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): `Real` is a type
#define LAPACKE_ROUTINES(X, Real)                                                                            \
    X(getrf, (int layout, int m, int n, Real *a, int lda, int *swaps))                                       \
    X(gesv,  (int layout, int n, int sides, Real *a, int lda, int *swaps, Real *b, int ldb))                 \
    X(trtrs, (int layout, char triangle, char transpose, char diagonal, int n, int sides, const Real *a,     \
              int lda, Real *b, int ldb))                                                                    \
    X(potrf, (int layout, char triangle, int n, Real *a, int lda))                                           \
    X(geqrf, (int layout, int m, int n, Real *a, int lda, Real *scales, Real *work, int length))             \
    X(syevd, (int layout, char job, char triangle, int n, Real *a, int lda, Real *w, Real *work, int length, \
              int *integers, int integer_count))                                                             \
    X(gesdd, (int layout, char job, int m, int n, Real *a, int lda, Real *s, Real *u, int ldu, Real *vt,     \
              int ldvt, Real *work, int length, int *integers))
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on
