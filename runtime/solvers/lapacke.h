/* What xjit uses of LAPACKE. X(name, parameters) stands for LAPACKE_sname_work and its like for other types,
 * whose elements are `Number`s, and their parts `Real`s. Each returns LAPACK's `info`. */
#pragma once

enum { COLUMN_MAJOR = 102 };

// clang-format off
#define LAPACKE_ROUTINES(X, Number)                                                                          \
    X(getrf, (int layout, int m, int n, Number *a, int lda, int *swaps))                                     \
    X(gesv,  (int layout, int n, int sides, Number *a, int lda, int *swaps, Number *b, int ldb))             \
    X(trtrs, (int layout, char triangle, char transpose, char diagonal, int n, int sides, const Number *a,   \
              int lda, Number *b, int ldb))                                                                  \
    X(potrf, (int layout, char triangle, int n, Number *a, int lda))                                         \
    X(geqrf, (int layout, int m, int n, Number *a, int lda, Number *scales, Number *work, int length))

#define LAPACKE_REAL_ROUTINES(X, Real)                                                                       \
    X(geqp3, (int layout, int m, int n, Real *a, int lda, int *order, Real *scales, Real *work, int length)) \
    X(syevd, (int layout, char job, char triangle, int n, Real *a, int lda, Real *w, Real *work, int length, \
              int *integers, int integer_count))                                                             \
    X(gesdd, (int layout, char job, int m, int n, Real *a, int lda, Real *s, Real *u, int ldu, Real *vt,     \
              int ldvt, Real *work, int length, int *integers))                                              \
    X(geev,  (int layout, char left_job, char right_job, int n, Real *a, int lda, Real *re, Real *im,        \
              Real *left, int ldl, Real *right, int ldr, Real *work, int length))

#define LAPACKE_COMPLEX_ROUTINES(X, Number, Real)                                                            \
    X(geqp3, (int layout, int m, int n, Number *a, int lda, int *order, Number *scales, Number *work,        \
              int length, Real *parts))                                                                      \
    X(heevd, (int layout, char job, char triangle, int n, Number *a, int lda, Real *w, Number *work,         \
              int length, Real *parts, int part_count, int *integers, int integer_count))                    \
    X(gesdd, (int layout, char job, int m, int n, Number *a, int lda, Real *s, Number *u, int ldu,           \
              Number *vt, int ldvt, Number *work, int length, Real *parts, int *integers))                   \
    X(geev,  (int layout, char left_job, char right_job, int n, Number *a, int lda, Number *w, Number *left, \
              int ldl, Number *right, int ldr, Number *work, int length, Real *parts))
// clang-format on
