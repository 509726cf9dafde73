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

enum { CUDA_AS_IS = 0, CUDA_LOWER = 0, CUDA_UPPER = 1, CUDA_ON_LEFT = 0, CUDA_COMPLEX = 4 };

// clang-format off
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

/* A release may lack these; XsyevBatched came with CUDA 12.6. A type is 0 for f32 and 1 for f64,
 * plus CUDA_COMPLEX. */
#define CUSOLVER_NEWER_FUNCTIONS(X)                                                                          \
    X(cusolverGetVersion, (int *))                                                                           \
    X(cusolverDnXsyevBatched_bufferSize, (Cusolver, SolverParams, CudaEnum vectors, CudaEnum triangle,       \
        int64_t n, CudaEnum a_type, const void *a, int64_t lda, CudaEnum w_type, const void *w,              \
        CudaEnum type, size_t *bytes, size_t *host_bytes, int64_t batch))                                    \
    X(cusolverDnXsyevBatched, (Cusolver, SolverParams, CudaEnum vectors, CudaEnum triangle, int64_t n,       \
        CudaEnum a_type, void *a, int64_t lda, CudaEnum w_type, void *w, CudaEnum type, void *work,          \
        size_t bytes, void *host_work, size_t host_bytes, int *info, int64_t batch))

/* X(prefix, name, parameters) stands for prefixSname, and likewise with D, C and Z. Their elements are
 * `Number`s, whose parts are `Real`s. */
#define CUSOLVER_ROUTINES(X, Number, Real)                                                                   \
    X(cusolverDn, getrf_bufferSize, (Cusolver, int m, int n, Number *a, int lda, int *length))               \
    X(cusolverDn, getrf, (Cusolver, int m, int n, Number *a, int lda, Number *work, int *swaps, int *info))  \
    X(cusolverDn, getrs, (Cusolver, CudaEnum transpose, int n, int sides, const Number *a, int lda,          \
        const int *swaps, Number *b, int ldb, int *info))                                                    \
    X(cusolverDn, potrf_bufferSize, (Cusolver, CudaEnum triangle, int n, Number *a, int lda, int *length))   \
    X(cusolverDn, potrf, (Cusolver, CudaEnum triangle, int n, Number *a, int lda, Number *work, int length,  \
        int *info))                                                                                          \
    X(cusolverDn, potrfBatched, (Cusolver, CudaEnum triangle, int n, Number **a, int lda, int *info,         \
        int batch))                                                                                          \
    X(cusolverDn, geqrf_bufferSize, (Cusolver, int m, int n, Number *a, int lda, int *length))               \
    X(cusolverDn, geqrf, (Cusolver, int m, int n, Number *a, int lda, Number *scales, Number *work,          \
        int length, int *info))                                                                              \
    X(cusolverDn, gesvdjBatched_bufferSize, (Cusolver, CudaEnum vectors, int m, int n, const Number *a,      \
        int lda, const Real *s, const Number *u, int ldu, const Number *v, int ldv, int *length, SvdParams,  \
        int batch))                                                                                          \
    X(cusolverDn, gesvdjBatched, (Cusolver, CudaEnum vectors, int m, int n, Number *a, int lda, Real *s,     \
        Number *u, int ldu, Number *v, int ldv, Number *work, int length, int *info, SvdParams, int batch))  \
    X(cublas, getrfBatched, (Cublas, int n, Number *const *a, int lda, int *swaps, int *info, int batch))    \
    X(cublas, getrsBatched, (Cublas, CudaEnum transpose, int n, int sides, const Number *const *a, int lda,  \
        const int *swaps, Number *const *b, int ldb, int *host_info, int batch))                             \
    X(cublas, trsm_v2, (Cublas, CudaEnum side, CudaEnum triangle, CudaEnum transpose, CudaEnum unit, int m,  \
        int n, const Number *alpha, const Number *a, int lda, Number *b, int ldb))                           \
    X(cublas, trsmBatched, (Cublas, CudaEnum side, CudaEnum triangle, CudaEnum transpose, CudaEnum unit,     \
        int m, int n, const Number *alpha, const Number *const *a, int lda, Number *const *b, int ldb,       \
        int batch))

/* X(name, parameters) stands for cusolverDnSsyname, and likewise with Dsy, Che and Zhe. */
#define CUSOLVER_EIGH_ROUTINES(X, Number, Real)                                                              \
    X(evd_bufferSize, (Cusolver, CudaEnum vectors, CudaEnum triangle, int n, const Number *a, int lda,       \
        const Real *w, int *length))                                                                         \
    X(evd, (Cusolver, CudaEnum vectors, CudaEnum triangle, int n, Number *a, int lda, Real *w, Number *work, \
        int length, int *info))                                                                              \
    X(evjBatched_bufferSize, (Cusolver, CudaEnum vectors, CudaEnum triangle, int n, const Number *a,         \
        int lda, const Real *w, int *length, EighParams, int batch))                                         \
    X(evjBatched, (Cusolver, CudaEnum vectors, CudaEnum triangle, int n, Number *a, int lda, Real *w,        \
        Number *work, int length, int *info, EighParams, int batch))
// clang-format on
