/* A stand-in for cuSOLVER and cuBLAS that works in host memory, through LAPACKE.
 *
 * STANDIN_CUSOLVER_FAILS=N makes the Nth call fail, and -N every call from the Nth on.
 * STANDIN_CUSOLVER_DIVERGES makes eigh and svd give up on a batch's last matrix. STANDIN_CUSOLVER_OLD makes
 * it CUDA 11.3.0's, whose syevjBatched and potrfBatched are wrong. At exit it prints how many calls there
 * were, and how many handles are still open. The file includes itself for each precision. */
// NOLINTBEGIN(bugprone-macro-parentheses, misc-unused-parameters, readability-non-const-parameter)
#ifndef Real

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/solvers/cusolver.h"
#include "runtime/solvers/lapacke.h"

enum { ALLOCATION_FAILED = 2, INVALID_VALUE = 3, SPARE = 200 };

static long calls, handles;

static CudaEnum outcome(const void *handle) {
    const char *setting = getenv("STANDIN_CUSOLVER_FAILS");
    long failing = setting ? strtol(setting, NULL, 10) : 0;
    calls++;
    if (!handle) return INVALID_VALUE;
    return calls == failing || (failing < 0 && calls >= -failing) ? ALLOCATION_FAILED : 0;
}

#define BEGIN(handle)                    \
    do {                                 \
        CudaEnum code = outcome(handle); \
        if (code) return code;           \
    } while (0)

__attribute__((destructor)) static void report(void) {
    fprintf(stderr, "cusolver: %ld calls, %ld handles open\n", calls, handles);
}

static int is_old(void) { return getenv("STANDIN_CUSOLVER_OLD") != NULL; }

CudaEnum cusolverGetVersion(int *version) {
    *version = is_old() ? 11101 : 11102;
    return 0;
}

#define HANDLE(Type, create, destroy) \
    CudaEnum create(Type *handle) {   \
        BEGIN(handle);                \
        *handle = malloc(1);          \
        handles++;                    \
        return 0;                     \
    }                                 \
    CudaEnum destroy(Type handle) {   \
        free(handle);                 \
        handles--;                    \
        return 0;                     \
    }
HANDLE(Cusolver, cusolverDnCreate, cusolverDnDestroy)
HANDLE(Cublas, cublasCreate_v2, cublasDestroy_v2)
HANDLE(SolverParams, cusolverDnCreateParams, cusolverDnDestroyParams)
HANDLE(EighParams, cusolverDnCreateSyevjInfo, cusolverDnDestroySyevjInfo)
HANDLE(SvdParams, cusolverDnCreateGesvdjInfo, cusolverDnDestroyGesvdjInfo)

#pragma GCC diagnostic ignored "-Wunused-parameter"
CudaEnum cusolverDnSetStream(Cusolver handle, SolverStream stream) { return outcome(handle); }
CudaEnum cublasSetStream_v2(Cublas handle, SolverStream stream) { return outcome(handle); }

/* LAPACK gets all of its workspace from the caller's, so that too small a one shows. */
static CudaEnum workspace_for(const void *handle, int m, int *length) {
    *length = 8 * m * m + SPARE * m;
    return outcome(handle);
}

static void *lapack(const char *name) { return dlsym(dlopen("liblapacke.so.3", RTLD_LAZY), name); }
static char triangle_letter(CudaEnum triangle) { return triangle == CUDA_LOWER ? 'L' : 'U'; }

#define DECLARE(name, parameters) typedef int TYPED(, name) parameters;
#define LAPACK(name, ...) \
    ((TYPED(, name) *)lapack("LAPACKE_" LETTER #name "_work"))(COLUMN_MAJOR, __VA_ARGS__)

#define Number float
#define Real float
#define IS_COMPLEX 0
#define LETTER "s"
#define TYPED(prefix, name) prefix##S##name
#define EIGH(name) cusolverDnSsy##name
#include "tests/standin/cusolver.c" // NOLINT(bugprone-suspicious-include, misc-header-include-cycle)
#define Number double
#define Real double
#define IS_COMPLEX 0
#define LETTER "d"
#define TYPED(prefix, name) prefix##D##name
#define EIGH(name) cusolverDnDsy##name
#include "tests/standin/cusolver.c" // NOLINT(bugprone-suspicious-include, misc-header-include-cycle)
#define Number float _Complex
#define Real float
#define IS_COMPLEX 1
#define LETTER "c"
#define TYPED(prefix, name) prefix##C##name
#define EIGH(name) cusolverDnChe##name
#include "tests/standin/cusolver.c" // NOLINT(bugprone-suspicious-include, misc-header-include-cycle)
#define Number double _Complex
#define Real double
#define IS_COMPLEX 1
#define LETTER "z"
#define TYPED(prefix, name) prefix##Z##name
#define EIGH(name) cusolverDnZhe##name
#include "tests/standin/cusolver.c" // NOLINT(bugprone-suspicious-include, misc-header-include-cycle)

CudaEnum cusolverDnXsyevBatched_bufferSize(Cusolver handle, SolverParams params, CudaEnum vectors,
                                           CudaEnum triangle, int64_t n, CudaEnum a_type, const void *a,
                                           int64_t lda, CudaEnum w_type, const void *w, CudaEnum type,
                                           size_t *bytes, size_t *host_bytes, int64_t batch) {
    int length = 0;
    CudaEnum code = workspace_for(params, (int)n, &length);
    *bytes = length * sizeof(double _Complex);
    *host_bytes = SPARE;
    return code;
}

CudaEnum cusolverDnXsyevBatched(Cusolver handle, SolverParams params, CudaEnum vectors, CudaEnum triangle,
                                int64_t n, CudaEnum a_type, void *a, int64_t lda, CudaEnum w_type, void *w,
                                CudaEnum type, void *work, size_t bytes, void *host_work, size_t host_bytes,
                                int *info, int64_t batch) {
    int length = (int)(bytes / sizeof(double _Complex));
    memset(host_work, 0, SPARE);
    if (a_type != type || w_type != type % CUDA_COMPLEX) return INVALID_VALUE;
#define SOLVE(variant)                                                                                     \
    cusolverDn##variant##evjBatched(handle, vectors, triangle, (int)n, a, (int)lda, w, work, length, info, \
                                    (void *)params, (int)batch)
    return type == 0 ? SOLVE(Ssy) : type == 1 ? SOLVE(Dsy) : type == CUDA_COMPLEX ? SOLVE(Che) : SOLVE(Zhe);
}

#else

LAPACKE_ROUTINES(DECLARE, Number)
#if IS_COMPLEX
LAPACKE_COMPLEX_ROUTINES(DECLARE, Number, Real)
#define LAPACK_EIGH(...) LAPACK(heevd, __VA_ARGS__, (Real[1 << 14]){0}, 1 << 14, integers, 5 * n + 3)
#define LAPACK_SVD(...) LAPACK(gesdd, __VA_ARGS__, (Real[1 << 14]){0}, integers)
#else
LAPACKE_REAL_ROUTINES(DECLARE, Real)
#define LAPACK_EIGH(...) LAPACK(syevd, __VA_ARGS__, integers, 5 * n + 3)
#define LAPACK_SVD(...) LAPACK(gesdd, __VA_ARGS__, integers)
#endif

CudaEnum TYPED(cusolverDn, getrf_bufferSize)(Cusolver handle, int m, int n, Number *a, int lda, int *length) {
    return workspace_for(handle, m, length);
}
CudaEnum TYPED(cusolverDn, potrf_bufferSize)(Cusolver handle, CudaEnum triangle, int n, Number *a, int lda,
                                             int *length) {
    return workspace_for(handle, n, length);
}
CudaEnum TYPED(cusolverDn, geqrf_bufferSize)(Cusolver handle, int m, int n, Number *a, int lda, int *length) {
    return workspace_for(handle, n, length);
}
CudaEnum EIGH(evd_bufferSize)(Cusolver handle, CudaEnum vectors, CudaEnum triangle, int n, const Number *a,
                              int lda, const Real *w, int *length) {
    return workspace_for(handle, n, length);
}

CudaEnum EIGH(evjBatched_bufferSize)(Cusolver handle, CudaEnum vectors, CudaEnum triangle, int n,
                                     const Number *a, int lda, const Real *w, int *length, EighParams params,
                                     int batch) {
    return workspace_for(params, n, length);
}

CudaEnum TYPED(cusolverDn, gesvdjBatched_bufferSize)(Cusolver handle, CudaEnum vectors, int m, int n,
                                                     const Number *a, int lda, const Real *s, const Number *u,
                                                     int ldu, const Number *v, int ldv, int *length,
                                                     SvdParams params, int batch) {
    return m > 32 || n > 32 ? INVALID_VALUE : workspace_for(params, m, length);
}

CudaEnum TYPED(cusolverDn, getrf)(Cusolver handle, int m, int n, Number *a, int lda, Number *work, int *swaps,
                                  int *info) {
    BEGIN(handle);
    *info = LAPACK(getrf, m, n, a, lda, swaps);
    return 0;
}

CudaEnum TYPED(cusolverDn, getrs)(Cusolver handle, CudaEnum transpose, int n, int sides, const Number *a,
                                  int lda, const int *swaps, Number *b, int ldb, int *info) {
    BEGIN(handle);
    typedef int Getrs(int, char, int, int, const Number *, int, const int *, Number *, int);
    *info = ((Getrs *)lapack("LAPACKE_" LETTER "getrs_work"))(COLUMN_MAJOR, "NT"[transpose], n, sides, a, lda,
                                                              swaps, b, ldb);
    return 0;
}

CudaEnum TYPED(cusolverDn, potrf)(Cusolver handle, CudaEnum triangle, int n, Number *a, int lda, Number *work,
                                  int length, int *info) {
    BEGIN(handle);
    *info = LAPACK(potrf, triangle_letter(triangle), n, a, lda);
    return 0;
}

CudaEnum TYPED(cusolverDn, potrfBatched)(Cusolver handle, CudaEnum triangle, int n, Number **a, int lda,
                                         int *info, int batch) {
    BEGIN(handle);
    for (int i = 0; i < batch; i++) info[i] = LAPACK(potrf, triangle_letter(triangle), n, a[i], lda);
    a[0][0] += (Real)is_old();
    return 0;
}

CudaEnum TYPED(cusolverDn, geqrf)(Cusolver handle, int m, int n, Number *a, int lda, Number *scales,
                                  Number *work, int length, int *info) {
    BEGIN(handle);
    *info = LAPACK(geqrf, m, n, a, lda, scales, work, length);
    return 0;
}

CudaEnum EIGH(evjBatched)(Cusolver handle, CudaEnum vectors, CudaEnum triangle, int n, Number *a, int lda,
                          Real *w, Number *work, int length, int *info, EighParams params, int batch) {
    BEGIN(params);
    int integers[5 * n + 3];
    for (int64_t i = 0; i < batch; i++)
        info[i] = LAPACK_EIGH("NV"[vectors], triangle_letter(triangle), n, &a[i * lda * n], lda, &w[i * n],
                              work, length);
    if (getenv("STANDIN_CUSOLVER_DIVERGES")) info[batch - 1] = 1;
    if ((void *)params != handle) w[0] += (Real)is_old(); /* not on syevd's behalf */
    return 0;
}

CudaEnum EIGH(evd)(Cusolver handle, CudaEnum vectors, CudaEnum triangle, int n, Number *a, int lda, Real *w,
                   Number *work, int length, int *info) {
    return EIGH(evjBatched)(handle, vectors, triangle, n, a, lda, w, work, length, info, (void *)handle, 1);
}

CudaEnum TYPED(cusolverDn, gesvdjBatched)(Cusolver handle, CudaEnum vectors, int m, int n, Number *a, int lda,
                                          Real *s, Number *u, int ldu, Number *v, int ldv, Number *work,
                                          int length, int *info, SvdParams params, int batch) {
    BEGIN(params);
    int integers[8 * n];
    Number vt[n * n];
    for (int64_t i = 0; i < batch; i++) {
        info[i] =
            LAPACK_SVD('A', m, n, &a[i * lda * n], lda, &s[i * n], &u[i * ldu * m], ldu, vt, n, work, length);
        for (int k = 0; k < n * n; k++)
            v[(i * n + k / n) * ldv + k % n] = (Number)__builtin_conj(vt[k % n * n + k / n]);
    }
    if (getenv("STANDIN_CUSOLVER_DIVERGES")) info[batch - 1] = n + 1;
    return 0;
}

CudaEnum TYPED(cublas, getrfBatched)(Cublas handle, int n, Number *const *a, int lda, int *swaps, int *info,
                                     int batch) {
    BEGIN(handle);
    for (int64_t i = 0; i < batch; i++) info[i] = LAPACK(getrf, n, n, a[i], lda, &swaps[i * n]);
    return 0;
}

CudaEnum TYPED(cublas, getrsBatched)(Cublas handle, CudaEnum transpose, int n, int sides,
                                     const Number *const *a, int lda, const int *swaps, Number *const *b,
                                     int ldb, int *host_info, int batch) {
    CudaEnum code = 0;
    for (int64_t i = 0; i < batch && !code; i++)
        code = TYPED(cusolverDn, getrs)((void *)handle, transpose, n, sides, a[i], lda, &swaps[i * n], b[i],
                                        ldb, host_info);
    return code;
}

CudaEnum TYPED(cublas, trsmBatched)(Cublas handle, CudaEnum side, CudaEnum triangle, CudaEnum transpose,
                                    CudaEnum unit, int m, int n, const Number *alpha, const Number *const *a,
                                    int lda, Number *const *b, int ldb, int batch) {
    BEGIN(side == CUDA_ON_LEFT && *alpha == 1 ? handle : NULL);
    for (int i = 0; i < batch; i++)
        LAPACK(trtrs, triangle_letter(triangle), "NT"[transpose], "NU"[unit], m, n, a[i], lda, b[i], ldb);
    return 0;
}

CudaEnum TYPED(cublas, trsm_v2)(Cublas handle, CudaEnum side, CudaEnum triangle, CudaEnum transpose,
                                CudaEnum unit, int m, int n, const Number *alpha, const Number *a, int lda,
                                Number *b, int ldb) {
    return TYPED(cublas, trsmBatched)(handle, side, triangle, transpose, unit, m, n, alpha, &a, lda, &b, ldb,
                                      1);
}

#undef Number
#undef Real
#undef IS_COMPLEX
#undef EIGH
#undef LAPACK_EIGH
#undef LAPACK_SVD
#undef LETTER
#undef TYPED
#endif
// NOLINTEND(bugprone-macro-parentheses, misc-unused-parameters, readability-non-const-parameter)
