/* Library routines on a GPU, through cuSOLVER and cuBLAS. A call that fails is tried once more after cached
 * memory is given back, and is then left to the host. */
#include "runtime/solvers/cusolver.h"
#include "runtime/calls.h"
#include "runtime/shared_library.h"
#include "runtime/solvers/routine.h"

#include <stdlib.h>

enum {
    MAX_JACOBI_SIZE = 32, /* of the batched Jacobi routines */
    ROWS_PER_MATRIX = 48, /* up to this times the batch, one call beats a loop (H100) */
    MAX_BATCH = 32768,    /* of one call, which keeps inside a grid's limits */
    MAX_EIGH_BATCH = 512, /* of larger matrices, whose workspace is large */
    /* CUDA 11.3.1's version: before it, syevjBatched and potrfBatched can be wrong. */
    FIRST_RIGHT_BATCHES = 11102,
};

#define FIELD(name, parameters) CudaEnum(*name) parameters;
#define FIELDS(prefix, name, parameters) CudaEnum(*name[4]) parameters;
#define EIGH_FIELDS(name, parameters) FIELDS(, sy##name, parameters)
static struct {
    CUSOLVER_FUNCTIONS(FIELD)
    CUSOLVER_NEWER_FUNCTIONS(FIELD)
    CUSOLVER_ROUTINES(FIELDS, void, void)
    CUSOLVER_EIGH_ROUTINES(EIGH_FIELDS, void, void)
} api;

#define NEEDED(name, parameters) {#name, (void *)&api.name, false},
#define OPTIONAL(name, parameters) {#name, (void *)&api.name, true},
#define VARIANT(symbol, field) {symbol, (void *)&api.field, false},
#define ALL_FOUR(prefix, name, parameters) \
    VARIANT(#prefix "S" #name, name[0])    \
    VARIANT(#prefix "D" #name, name[1])    \
    VARIANT(#prefix "C" #name, name[2]) VARIANT(#prefix "Z" #name, name[3])
#define EIGH_FOUR(name, parameters)             \
    VARIANT("cusolverDnSsy" #name, sy##name[0]) \
    VARIANT("cusolverDnDsy" #name, sy##name[1]) \
    VARIANT("cusolverDnChe" #name, sy##name[2]) VARIANT("cusolverDnZhe" #name, sy##name[3])
static const LibrarySymbol symbols[] = {CUSOLVER_FUNCTIONS(NEEDED) CUSOLVER_NEWER_FUNCTIONS(
    OPTIONAL) CUSOLVER_ROUTINES(ALL_FOUR, void, void) CUSOLVER_EIGH_ROUTINES(EIGH_FOUR, void, void){0}};

static SharedLibrary library = {.title = "cuSOLVER", .variable = "XJIT_CUSOLVER", .symbols = symbols};

struct GpuSolver {
    int version;
    Cusolver cusolver;
    Cublas cublas;
    SolverParams params;
    EighParams eigh_params;
    SvdParams svd_params;
};

/* One call of a routine. Its functions unwind when they fail. */
typedef struct {
    GpuSolver *solver;
    Queue queue;
    Arena *arena; /* of the matrices in hand, with their temporaries */
    Routine r;
} Job;

static void check_code(const Job *job, const char *name, CudaEnum code) {
    if (!code) return;
    xj_device *device = job->queue.device;
    fail(XJ_DEVICE_ERROR,
         "cuSOLVER's %s failed with status %u, on an sm_%d GPU with %s free: it needs some 200 MiB, and a "
         "release that supports the GPU (XJIT_CUSOLVER names another)",
         name, code, device->sm, bytes_text(device->backend->available_bytes(device)).at);
}

#define CALL(job, name, ...) check_code(job, #name, api.name(__VA_ARGS__))
#define SOLVER(job, name, ...) \
    check_code(job, #name, api.name[(job)->r.precision]((job)->solver->cusolver, __VA_ARGS__))
#define BLAS(job, name, ...) \
    check_code(job, #name, api.name[(job)->r.precision](blas_handle(job), __VA_ARGS__))

/* Made apart from cuSOLVER's, as it takes memory that most calls do not need. */
static Cublas blas_handle(const Job *job) {
    Cublas made = NULL;
    if (!job->solver->cublas) {
        CALL(job, cublasCreate_v2, &made);
        job->solver->cublas = made;
    }
    CALL(job, cublasSetStream_v2, job->solver->cublas, job->queue.stream);
    return job->solver->cublas;
}

static void prepare_solver(const Job *job) {
    GpuSolver *solver = job->solver;
    Cusolver made = NULL;
    if (!solver->cusolver) {
        if (api.cusolverGetVersion) CALL(job, cusolverGetVersion, &solver->version);
        CALL(job, cusolverDnCreate, &made);
        solver->cusolver = made;
    }
    if (!solver->params) CALL(job, cusolverDnCreateParams, &solver->params);
    if (!solver->eigh_params) CALL(job, cusolverDnCreateSyevjInfo, &solver->eigh_params);
    if (!solver->svd_params) CALL(job, cusolverDnCreateGesvdjInfo, &solver->svd_params);
    CALL(job, cusolverDnSetStream, solver->cusolver, job->queue.stream);
}

void solver_close(GpuSolver *solver) {
    if (!solver) return;
    if (solver->svd_params) api.cusolverDnDestroyGesvdjInfo(solver->svd_params);
    if (solver->eigh_params) api.cusolverDnDestroySyevjInfo(solver->eigh_params);
    if (solver->params) api.cusolverDnDestroyParams(solver->params);
    if (solver->cublas) api.cublasDestroy_v2(solver->cublas);
    if (solver->cusolver) api.cusolverDnDestroy(solver->cusolver);
    free(solver);
}

/* ---- Arguments ---- */

static void *temporary(Job *job, int64_t bytes) {
    return device_memory(job->arena, job->queue.device, MAX(bytes, 1), "cuSOLVER's workspace");
}

static void *numbers(Job *job, int64_t count) { return temporary(job, count * job->r.element_bytes); }

/* The address of each matrix of one of the arrays, in the GPU's memory. */
static void *addresses(Job *job, int array) {
    void **list = NEW(job->arena, void *, job->r.batch);
    for (int64_t i = 0; i < job->r.batch; i++)
        list[i] = (char *)job->r.arrays[array] + i * job->r.strides[array];
    int64_t bytes = job->r.batch * (int64_t)sizeof *list;
    void *copy = temporary(job, bytes);
    fail_unless_ok(queue_copy(job->queue, copy, (void *)list, bytes, TO_DEVICE));
    return copy;
}

static const void *one(const Routine *r) {
    static _Alignas(16) const float single[2] = {1};
    static _Alignas(16) const double wide[2] = {1};
    return r->precision % 2 ? (const void *)wide : single;
}

/* ---- Routines. Each takes one matrix, or as many as batch_limit allows ---- */

static void run_lu(Job *job, const Routine *r) {
    void *a = r->arrays[0], *swaps = r->arrays[r->count - 2];
    int length = 0, ignored = 0;
    if (r->batch > 1) {
        void *list = addresses(job, 0);
        BLAS(job, getrfBatched, r->n, list, r->n, swaps, routine_info(r), (int)r->batch);
        if (r->op == OP_GESV)
            BLAS(job, getrsBatched, CUDA_AS_IS, r->n, r->sides, list, r->n, swaps, addresses(job, 1), r->n,
                 &ignored, (int)r->batch);
        return;
    }
    SOLVER(job, getrf_bufferSize, r->m, r->n, a, r->m, &length);
    SOLVER(job, getrf, r->m, r->n, a, r->m, numbers(job, length), swaps, routine_info(r));
    if (r->op == OP_GESV)
        SOLVER(job, getrs, CUDA_AS_IS, r->n, r->sides, a, r->n, swaps, r->arrays[1], r->n,
               temporary(job, sizeof ignored));
}

static void run_triangular_solve(Job *job, const Routine *r) {
    CudaEnum triangle = r->attrs->lower ? CUDA_LOWER : CUDA_UPPER, unit = r->attrs->unit_diagonal;
    if (r->batch > 1)
        BLAS(job, trsmBatched, CUDA_ON_LEFT, triangle, CUDA_AS_IS, unit, r->n, r->sides, one(r),
             addresses(job, 0), r->n, addresses(job, 1), r->n, (int)r->batch);
    else
        BLAS(job, trsm_v2, CUDA_ON_LEFT, triangle, CUDA_AS_IS, unit, r->n, r->sides, one(r), r->arrays[0],
             r->n, r->arrays[1], r->n);
}

static void run_cholesky(Job *job, const Routine *r) {
    int length = 0;
    if (r->batch > 1) {
        SOLVER(job, potrfBatched, CUDA_LOWER, r->n, addresses(job, 0), r->n, routine_info(r), (int)r->batch);
        return;
    }
    SOLVER(job, potrf_bufferSize, CUDA_LOWER, r->n, r->arrays[0], r->n, &length);
    SOLVER(job, potrf, CUDA_LOWER, r->n, r->arrays[0], r->n, numbers(job, length), length, routine_info(r));
}

static void run_qr(Job *job, const Routine *r) {
    int length = 0;
    SOLVER(job, geqrf_bufferSize, r->m, r->n, r->arrays[0], r->m, &length);
    SOLVER(job, geqrf, r->m, r->n, r->arrays[0], r->m, r->arrays[1], numbers(job, length), length,
           routine_info(r));
}

static void run_eigh(Job *job, const Routine *r) {
    const GpuSolver *solver = job->solver;
    void *a = r->arrays[0], *w = r->arrays[1];
    CudaEnum vectors = r->attrs->vectors, real = r->precision % 2,
             type = real + (is_complex(r->dtype) ? CUDA_COMPLEX : 0);
    int length = 0, n = r->n, batch = (int)r->batch;
    if (n <= MAX_JACOBI_SIZE && solver->version >= FIRST_RIGHT_BATCHES) {
        SOLVER(job, syevjBatched_bufferSize, vectors, CUDA_LOWER, n, a, n, w, &length, solver->eigh_params,
               batch);
        SOLVER(job, syevjBatched, vectors, CUDA_LOWER, n, a, n, w, numbers(job, length), length,
               routine_info(r), solver->eigh_params, batch);
    } else if (batch > 1) {
        size_t bytes = 0, host_bytes = 0;
        CALL(job, cusolverDnXsyevBatched_bufferSize, solver->cusolver, solver->params, vectors, CUDA_LOWER, n,
             type, a, n, real, w, type, &bytes, &host_bytes, batch);
        CALL(job, cusolverDnXsyevBatched, solver->cusolver, solver->params, vectors, CUDA_LOWER, n, type, a,
             n, real, w, type, temporary(job, (int64_t)bytes), bytes, NEW(job->arena, char, host_bytes + 1),
             host_bytes, routine_info(r), batch);
        if (host_bytes) fail_unless_ok(queue_wait(job->queue));
    } else {
        SOLVER(job, syevd_bufferSize, vectors, CUDA_LOWER, n, a, n, w, &length);
        SOLVER(job, syevd, vectors, CUDA_LOWER, n, a, n, w, numbers(job, length), length, routine_info(r));
    }
}

/* Lowering leaves no other SVD to a GPU. */
static void run_svd(Job *job, const Routine *r) {
    if (r->m != r->n || r->n > MAX_JACOBI_SIZE)
        fail(XJ_UNSUPPORTED, "on a GPU, gesvd takes small square matrices: use linalg.svd");
    bool vectors = r->attrs->vectors;
    int length = 0, n = r->n, batch = (int)r->batch;
    SvdParams params = job->solver->svd_params;
    void *a = r->arrays[0], *s = r->arrays[1];
    void *u = vectors ? r->arrays[2] : numbers(job, r->batch * n * n),
         *v = vectors ? r->arrays[3] : numbers(job, r->batch * n * n);
    SOLVER(job, gesvdjBatched_bufferSize, vectors, n, n, a, n, s, u, n, v, n, &length, params, batch);
    SOLVER(job, gesvdjBatched, vectors, n, n, a, n, s, u, n, v, n, numbers(job, length), length,
           routine_info(r), params, batch);
}

static void (*const runners[OP_COUNT])(Job *job, const Routine *r) = {
    [OP_GETRF] = run_lu,       [OP_GESV] = run_lu,  [OP_TRSM] = run_triangular_solve,
    [OP_POTRF] = run_cholesky, [OP_GEQRF] = run_qr, [OP_SYEVD] = run_eigh,
    [OP_GESVD] = run_svd,
};

static int64_t batch_limit(const GpuSolver *solver, const Routine *r) {
    if (r->op == OP_GEQRF || r->m != r->n) return 1;
    if ((r->op == OP_SYEVD || r->op == OP_POTRF) && solver->version < FIRST_RIGHT_BATCHES) return 1;
    if (r->op == OP_SYEVD && r->n > MAX_JACOBI_SIZE)
        return api.cusolverDnXsyevBatched ? MAX(1, MIN(MAX_EIGH_BATCH, INT32_MAX / r->n / r->n)) : 1;
    return r->n <= r->batch * ROWS_PER_MATRIX ? MAX_BATCH : 1;
}

/* A routine is given only finite matrices, yet cuSOLVER's eigh does not converge on some of low rank, such as
 * one with a block of ones; and the Jacobi routines give up after a number of sweeps. */
static void require_convergence(Arena *arena, Queue queue, const Routine *r) {
    int *info = NEW(arena, int, r->batch);
    fail_unless_ok(queue_copy(queue, info, routine_info(r), r->batch * (int64_t)sizeof *info, TO_HOST));
    for (int64_t i = 0; i < r->batch; i++)
        if (info[i])
            fail(XJ_DEVICE_ERROR, "cuSOLVER's %s did not converge for matrix %ld",
                 r->op == OP_SYEVD ? "eigh" : "svd", i);
}

static xj_status try_call(GpuSolver *solver, Queue queue, const Call *call, const void *const *operands,
                          void *const *results) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        prepare_solver(&(Job){solver, queue});
        Routine all = routine_of(call, results);
        for (int i = 0; i < call->operand_count; i++)
            fail_unless_ok(queue_copy(queue, results[i], operands[i], all.batch * all.strides[i], ON_DEVICE));
        fail_unless_ok(
            queue.device->backend->zero(queue, routine_info(&all), all.batch * (int64_t)sizeof(int)));
        for (int64_t first = 0, limit = batch_limit(solver, &all); first < all.batch; first += limit) {
            Job job = {solver, queue, arena_new(arena),
                       routine_part(all, first, MIN(limit, all.batch - first))};
            runners[call->op](&job, &job.r);
            arena_free(job.arena);
        }
        if (call->op == OP_SYEVD || call->op == OP_GESVD) require_convergence(arena, queue, &all);
    }
    return status;
}

/* CUDA 13's file is the first, and its pip package has no suffix. */
static xj_status open_cusolver(int release) {
    static const char *const files[] = {"libcusolver.so.12", "libcusolver.so.11", "libcusolver.so.10", NULL};
    Phrase remedy = phrase_printf("install the CUDA %d toolkit or pip's nvidia-cusolver%s", release,
                                  release == 13   ? ""
                                  : release == 12 ? "-cu12"
                                                  : "-cu11");
    return shared_library_open(&library, &files[release < 13], remedy.at);
}

xj_status solver_on_gpu(GpuSolver **solver, Queue queue, const Call *call, const void *const *operands,
                        void *const *results, bool *declined) {
    *declined = open_cusolver(cuda_release_for(queue.device)) != XJ_OK;
    if (*declined) return XJ_OK;
    if (!*solver) *solver = heap_alloc(sizeof **solver);
    if (!*solver) return XJ_OUT_OF_MEMORY;

    if (!try_call(*solver, queue, call, operands, results)) return XJ_OK;
    xj_status status = queue_wait(queue); /* a lost GPU shows here */
    if (status) return status;
    xj_device_release_cached(queue.device);
    *declined = try_call(*solver, queue, call, operands, results) != XJ_OK;
    return XJ_OK;
}
