/* Our declarations of LAPACKE, cuSOLVER, Open MPI and NCCL, against the real headers where those are
 * installed. A function that differs stops the build. */
#include "runtime/ranks/mpi.h"
#include "runtime/ranks/nccl.h"
#include "runtime/solvers/cusolver.h"
#include "runtime/solvers/lapacke.h"

#if __has_include(<lapacke.h>)
#include <lapacke.h>
#endif
#if __has_include(<cusolverDn.h>)
#include <cusolverDn.h>
#endif
#if __has_include(<mpi.h>)
#include <mpi.h>
#elif __has_include(<mpi/mpi.h>)
#include <mpi/mpi.h>
#endif
#if __has_include(<nccl.h>)
#include <nccl.h>
#endif

#include "tests/harness/harness.h"

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SAME(result, name, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);

TEST(lapacke_is_declared_as_its_header_has_it) {
#ifdef LAPACK_COL_MAJOR
#define SINGLE(name, parameters) SAME(int, LAPACKE_s##name##_work, parameters)
#define DOUBLE(name, parameters) SAME(int, LAPACKE_d##name##_work, parameters)
    LAPACKE_ROUTINES(SINGLE, float)
    LAPACKE_ROUTINES(DOUBLE, double)
    LAPACKE_REAL_ROUTINES(SINGLE, float)
    LAPACKE_REAL_ROUTINES(DOUBLE, double)
#define SINGLE_COMPLEX(name, parameters) SAME(int, LAPACKE_c##name##_work, parameters)
#define DOUBLE_COMPLEX(name, parameters) SAME(int, LAPACKE_z##name##_work, parameters)
    LAPACKE_ROUTINES(SINGLE_COMPLEX, float _Complex)
    LAPACKE_ROUTINES(DOUBLE_COMPLEX, double _Complex)
    LAPACKE_COMPLEX_ROUTINES(SINGLE_COMPLEX, float _Complex, float)
    LAPACKE_COMPLEX_ROUTINES(DOUBLE_COMPLEX, double _Complex, double)
    assert_int_equal(COLUMN_MAJOR, LAPACK_COL_MAJOR);
#else
    skip_because("lapacke.h is not installed");
#endif
}

TEST(cusolver_is_declared_as_its_header_has_it) {
#if CUSOLVER_VERSION >= 11701
#define PLAIN(name, parameters) SAME(CudaEnum, name, parameters)
#define WITH_S(prefix, name, parameters) SAME(CudaEnum, prefix##S##name, parameters)
#define WITH_D(prefix, name, parameters) SAME(CudaEnum, prefix##D##name, parameters)
#define WITH_C(prefix, name, parameters) SAME(CudaEnum, prefix##C##name, parameters)
#define WITH_Z(prefix, name, parameters) SAME(CudaEnum, prefix##Z##name, parameters)
#define EIGH_S(name, parameters) SAME(CudaEnum, cusolverDnSsy##name, parameters)
#define EIGH_D(name, parameters) SAME(CudaEnum, cusolverDnDsy##name, parameters)
#define EIGH_C(name, parameters) SAME(CudaEnum, cusolverDnChe##name, parameters)
#define EIGH_Z(name, parameters) SAME(CudaEnum, cusolverDnZhe##name, parameters)
    CUSOLVER_FUNCTIONS(PLAIN)
    CUSOLVER_NEWER_FUNCTIONS(PLAIN)
    CUSOLVER_ROUTINES(WITH_S, float, float)
    CUSOLVER_EIGH_ROUTINES(EIGH_S, float, float)
    CUSOLVER_ROUTINES(WITH_D, double, double)
    CUSOLVER_EIGH_ROUTINES(EIGH_D, double, double)
    CUSOLVER_ROUTINES(WITH_C, cuComplex, float)
    CUSOLVER_EIGH_ROUTINES(EIGH_C, cuComplex, float)
    CUSOLVER_ROUTINES(WITH_Z, cuDoubleComplex, double)
    CUSOLVER_EIGH_ROUTINES(EIGH_Z, cuDoubleComplex, double)
    int ours[] = {CUDA_AS_IS, CUDA_LOWER, CUDA_UPPER, CUDA_ON_LEFT, false,           true, false,
                  true,       0,          1,          CUDA_COMPLEX, CUDA_COMPLEX + 1};
    int theirs[] = {CUBLAS_OP_N,
                    CUBLAS_FILL_MODE_LOWER,
                    CUBLAS_FILL_MODE_UPPER,
                    CUBLAS_SIDE_LEFT,
                    CUBLAS_DIAG_NON_UNIT,
                    CUBLAS_DIAG_UNIT,
                    CUSOLVER_EIG_MODE_NOVECTOR,
                    CUSOLVER_EIG_MODE_VECTOR,
                    CUDA_R_32F,
                    CUDA_R_64F,
                    CUDA_C_32F,
                    CUDA_C_64F};
    assert_memory_equal(ours, theirs, sizeof ours);
#else
    skip_because("the CUDA toolkit's headers, of 12.6 or later, are not installed");
#endif
}

TEST(open_mpi_is_declared_as_its_header_has_it) {
#ifdef OPEN_MPI
#define RETURNS_INT(name, parameters) SAME(int, name, parameters)
#define EXISTS(ours, theirs, symbol, value) _Static_assert(sizeof(&symbol) > 0, #symbol);
    MPI_FUNCTIONS(RETURNS_INT)
    MPI_OBJECTS(EXISTS)
    assert_int_equal(MPI_SERIALIZED, MPI_THREAD_SERIALIZED);
    assert_ptr_equal(OPEN_MPI_SAME_BUFFER, MPI_IN_PLACE);
#else
    skip_because("Open MPI's header is not installed");
#endif
}

TEST(nccl_is_declared_as_its_header_has_it) {
#ifdef NCCL_MAJOR
    NCCL_FUNCTIONS(SAME, ncclUniqueId)
    int ours[] = {sizeof(NcclId), NCCL_I8,  NCCL_U8,   NCCL_I32, NCCL_U32,  NCCL_I64, NCCL_U64, NCCL_F16,
                  NCCL_F32,       NCCL_F64, NCCL_BF16, NCCL_SUM, NCCL_PROD, NCCL_MAX, NCCL_MIN};
    int theirs[] = {sizeof(ncclUniqueId),
                    ncclInt8,
                    ncclUint8,
                    ncclInt32,
                    ncclUint32,
                    ncclInt64,
                    ncclUint64,
                    ncclFloat16,
                    ncclFloat32,
                    ncclFloat64,
                    ncclBfloat16,
                    ncclSum,
                    ncclProd,
                    ncclMax,
                    ncclMin};
    assert_memory_equal(ours, theirs, sizeof ours);
#else
    skip_because("nccl.h is not installed");
#endif
}
// NOLINTEND(bugprone-macro-parentheses)
