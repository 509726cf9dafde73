/* What xjit uses of cuSOLVER, and of the cuBLAS that it depends on. Every function returns 0 on success. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct cusolverDnContext *Cusolver;
typedef struct cublasContext *Cublas;
typedef struct cusolverDnParams *SolverParams;
typedef struct syevjInfo *EighParams;
typedef struct gesvdjInfo *SvdParams;
typedef struct CUstream_st *SolverStream;
typedef unsigned CudaEnum;

enum { CUDA_AS_IS = 0, CUDA_LOWER = 0, CUDA_UPPER = 1, CUDA_ON_LEFT = 0 };

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): `Real` is a type

/* X(name, parameters) */
#define CUSOLVER_FUNCTIONS(X)                                                                                \
    X(cusolverDnCreate, (Cusolver *))                                                                        \
    X(cusolverDnDestroy, (Cusolver))                                                                         \
    X(cusolverDnSetStream, (Cusolver, SolverStream))                                                         \
    X(cusolverDnCreateSyevjInfo, (EighParams *))                                                             \
    X(cusolverDnDestroySyevjInfo, (EighParams))                                                              \
    X(cusolverDnCreateGesvdjInfo, (SvdParams *))                                                             \
    X(cusolverDnDestroyGesvdjInfo, (SvdParams))                                                              \
    X(cusolverDnCreateParams, (SolverParams *))                                                              \
    X(cusolverDnDestroyParams, (SolverParams))                                                               \
    X(cublasCreate_v2, (Cublas *))                                                                           \
    X(cublasDestroy_v2, (Cublas))                                                                            \
    X(cublasSetStream_v2, (Cublas, SolverStream))        

/* A release may lack these; XsyevBatched came with CUDA 12.6. A type is 0 for f32 and 1 for f64. */
#define CUSOLVER_NEWER_FUNCTIONS(X)                                                                          \
    X(cusolverGetVersion, (int *))                                                                           \
    X(cusolverDnXsyevBatched_bufferSize, (Cusolver, SolverParams, CudaEnum vectors, CudaEnum triangle,       \
        int64_t n, CudaEnum a_type, const void *a, int64_t lda, CudaEnum w_type, const void *w,              \
        CudaEnum type, size_t *bytes, size_t *host_bytes, int64_t batch))                                    \
    X(cusolverDnXsyevBatched, (Cusolver, SolverParams, CudaEnum vectors, CudaEnum triangle, int64_t n,       \
        CudaEnum a_type, void *a, int64_t lda, CudaEnum w_type, void *w, CudaEnum type, void *work,          \
        size_t bytes, void *host_work, size_t host_bytes, int *info, int64_t batch))

/* X(prefix, name, parameters) stands for prefixSname and prefixDname, whose numbers are `Real`. */
#define CUSOLVER_ROUTINES(X, Real)                                                                           \
    X(cusolverDn, getrf_bufferSize, (Cusolver, int m, int n, Real *a, int lda, int *length))                 \
    X(cusolverDn, getrf, (Cusolver, int m, int n, Real *a, int lda, Real *work, int *swaps, int *info))      \
    X(cusolverDn, getrs, (Cusolver, CudaEnum transpose, int n, int sides, const Real *a, int lda,            \
        const int *swaps, Real *b, int ldb, int *info))                                                      \
    X(cusolverDn, potrf_bufferSize, (Cusolver, CudaEnum triangle, int n, Real *a, int lda, int *length))     \
    X(cusolverDn, potrf, (Cusolver, CudaEnum triangle, int n, Real *a, int lda, Real *work, int length,      \
        int *info))                                                                                          \
    X(cusolverDn, potrfBatched, (Cusolver, CudaEnum triangle, int n, Real **a, int lda, int *info,           \
        int batch))                                                                                          \
    X(cusolverDn, geqrf_bufferSize, (Cusolver, int m, int n, Real *a, int lda, int *length))                 \
    X(cusolverDn, geqrf, (Cusolver, int m, int n, Real *a, int lda, Real *scales, Real *work, int length,    \
        int *info))                                                                                          \
    X(cusolverDn, syevd_bufferSize, (Cusolver, CudaEnum vectors, CudaEnum triangle, int n, const Real *a,    \
        int lda, const Real *w, int *length))                                                                \
    X(cusolverDn, syevd, (Cusolver, CudaEnum vectors, CudaEnum triangle, int n, Real *a, int lda, Real *w,   \
        Real *work, int length, int *info))                                                                  \
    X(cusolverDn, syevjBatched_bufferSize, (Cusolver, CudaEnum vectors, CudaEnum triangle, int n,            \
        const Real *a, int lda, const Real *w, int *length, EighParams, int batch))                          \
    X(cusolverDn, syevjBatched, (Cusolver, CudaEnum vectors, CudaEnum triangle, int n, Real *a, int lda,     \
        Real *w, Real *work, int length, int *info, EighParams, int batch))                                  \
    X(cusolverDn, gesvdjBatched_bufferSize, (Cusolver, CudaEnum vectors, int m, int n, const Real *a,        \
        int lda, const Real *s, const Real *u, int ldu, const Real *v, int ldv, int *length, SvdParams,      \
        int batch))                                                                                          \
    X(cusolverDn, gesvdjBatched, (Cusolver, CudaEnum vectors, int m, int n, Real *a, int lda, Real *s,       \
        Real *u, int ldu, Real *v, int ldv, Real *work, int length, int *info, SvdParams, int batch))        \
    X(cublas, getrfBatched, (Cublas, int n, Real *const *a, int lda, int *swaps, int *info, int batch))      \
    X(cublas, getrsBatched, (Cublas, CudaEnum transpose, int n, int sides, const Real *const *a, int lda,    \
        const int *swaps, Real *const *b, int ldb, int *host_info, int batch))                               \
    X(cublas, trsm_v2, (Cublas, CudaEnum side, CudaEnum triangle, CudaEnum transpose, CudaEnum unit, int m,  \
        int n, const Real *alpha, const Real *a, int lda, Real *b, int ldb))                                 \
    X(cublas, trsmBatched, (Cublas, CudaEnum side, CudaEnum triangle, CudaEnum transpose, CudaEnum unit,     \
        int m, int n, const Real *alpha, const Real *const *a, int lda, Real *const *b, int ldb, int batch))

// NOLINTEND(bugprone-macro-parentheses)
// clang-format on
