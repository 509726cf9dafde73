/* Library routines on the host, through LAPACKE. A batch is shared out among the pool's threads; a few large
 * matrices are left to the library's own. */
#include "runtime/solvers/lapacke.h"
#include "base/stack.h"
#include "runtime/calls.h"
#include "runtime/cpu/machine.h"
#include "runtime/shared_library.h"
#include "runtime/solvers/routine.h"

#include <math.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>

enum {
    MIN_PARALLEL_ELEMENTS = 4096, /* of a batch; fewer take less time than waking the pool */
    MIN_THREADED_SIZE = 384,      /* of a matrix that gains from the library's threads */
    OPENBLAS_BYTES = 48 << 20,
    OPENBLAS_THREAD_BYTES = 137 << 20, /* a buffer and a stack */
    OPENBLAS_MAX_THREADS = 64,
};

#define FIELD(name, parameters) int(*name[4]) parameters;
#define COMPLEX_FIELD(name, parameters) FIELD(complex_##name, parameters)
static struct {
    LAPACKE_ROUTINES(FIELD, void)
    LAPACKE_REAL_ROUTINES(FIELD, void)
    LAPACKE_COMPLEX_ROUTINES(COMPLEX_FIELD, void, void)
    int (*get_threads)(void);
    void (*set_threads)(int count);
    const char *(*get_config)(void);
    int (*get_team)(void); /* OpenMP's thread count, of which each thread has its own */
    void (*set_team)(int count);
} lapack;

/* What has been learnt of the library, by this process and not by one that it was forked from. */
static struct {
    pthread_mutex_t lock;
    unsigned generation;
    bool has_wide_integers;
    int max_callers;
    sem_t callers;
} usage = {PTHREAD_MUTEX_INITIALIZER};

#define SYMBOL(letter, name, field) {"LAPACKE_" #letter #name "_work", (void *)&lapack.field, false},
#define REAL_PAIR(name, parameters) SYMBOL(s, name, name[0]) SYMBOL(d, name, name[1])
#define COMPLEX_PAIR(name, parameters) SYMBOL(c, name, complex_##name[2]) SYMBOL(z, name, complex_##name[3])
#define ALL_FOUR(name, parameters) REAL_PAIR(name, ) SYMBOL(c, name, name[2]) SYMBOL(z, name, name[3])
static const LibrarySymbol symbols[] = {
    {"openblas_get_num_threads", (void *)&lapack.get_threads, true},
    {"openblas_set_num_threads", (void *)&lapack.set_threads, true},
    {"openblas_get_config", (void *)&lapack.get_config, true},
    {"omp_get_max_threads", (void *)&lapack.get_team, true},
    {"omp_set_num_threads", (void *)&lapack.set_team, true},
    LAPACKE_ROUTINES(ALL_FOUR, void) LAPACKE_REAL_ROUTINES(REAL_PAIR, void)
        LAPACKE_COMPLEX_ROUTINES(COMPLEX_PAIR, void, void){0},
};

static SharedLibrary library = {.title = "LAPACKE", .variable = "XJIT_LAPACKE", .symbols = symbols};

/* An ILP64 build has the same symbols, and shows itself by writing all of a pivot's 8 bytes. */
static bool has_wide_integers(void) {
    typedef int WideGetrf(int, int64_t m, int64_t n, void *a, int64_t lda, int *swaps);
    _Alignas(int64_t) int swaps[2] = {-1, -1};
    ((WideGetrf *)(void (*)(void))lapack.getrf[0])(COLUMN_MAJOR, 1, 1, &(float){1}, 1, swaps);
    return swaps[1] != -1;
}

/* OpenBLAS has buffers for only as many callers as it was built for threads. */
static int max_callers(void) {
    const char *config = lapack.get_config ? lapack.get_config() : "", *most = strstr(config, "MAX_THREADS=");
    int callers = most ? (int)strtol(most + strlen("MAX_THREADS="), NULL, 10) : MAX_POOL_THREADS;
    return strstr(config, "SINGLE_THREADED") ? 1 : MAX(callers, 1);
}

/* OpenBLAS maps a buffer for each thread that it starts or that calls it, and tries for ever if it cannot. */
static xj_status check_room(void) {
    int64_t asked = strtol(getenv("OPENBLAS_NUM_THREADS") ?: getenv("OMP_NUM_THREADS") ?: "0", NULL, 10);
    int64_t threads = MIN(allowed_processors(), asked > 0 ? asked : OPENBLAS_MAX_THREADS);
    int64_t bytes = OPENBLAS_BYTES + threads * OPENBLAS_THREAD_BYTES;
    if (heap_has_room(bytes)) return XJ_OK;
    return set_error(
        XJ_OUT_OF_MEMORY,
        "out of address space: LAPACK needs %s. Raise `ulimit -v`, or lower OPENBLAS_NUM_THREADS",
        bytes_text(bytes).at);
}

static xj_status open_lapacke(void) {
    pthread_mutex_lock(&usage.lock);
    xj_status status = library.tried ? XJ_OK : check_room();
    if (!status)
        status = shared_library_open(
            &library, (const char *[]){"liblapacke.so.3", "libopenblas.so.0", "libscipy_openblas-*.so", NULL},
            "install it (on Debian, liblapacke and libopenblas0)");
    if (!status && usage.generation != process_generation()) {
        usage.generation = process_generation();
        usage.has_wide_integers = has_wide_integers();
        usage.max_callers = max_callers();
        sem_init(&usage.callers, false, usage.max_callers);
    }
    pthread_mutex_unlock(&usage.lock);
    if (status || !usage.has_wide_integers) return status;
    return set_error(XJ_UNSUPPORTED,
                     "this LAPACKE has 64-bit integers (ILP64), and xjit needs one with 32-bit ones: "
                     "install it (on Debian, liblapacke), and set XJIT_LAPACKE to its file");
}

/* OpenBLAS has one thread count for the whole process. It is lowered while calls are under way, and put back
 * by the last of them, which passes 0. */
static void limit_library_threads(int limit) {
    static int calls, usual;
    if (!lapack.get_threads || !lapack.set_threads) return;
    pthread_mutex_lock(&usage.lock);
    if (limit && calls++ == 0) {
        usual = lapack.get_threads();
        lapack.set_threads(MIN(limit, usual));
    }
    if (!limit && --calls == 0) lapack.set_threads(usual);
    pthread_mutex_unlock(&usage.lock);
}

/* A length of -1 asks for the lengths that are needed, in the first elements. */
typedef struct {
    void *numbers, *parts; /* the second, of reals, is for complex routines */
    int *integers;
    int length, part_count, integer_count;
} Workspace;

/* Returns `info`, for a routine of one matrix. */
static int call_lapack(const Routine *r, Workspace w) {
    void *const *x = r->arrays;
    int m = r->m, n = r->n, p = r->precision;
    bool vectors = r->attrs->vectors, complete = vectors && r->attrs->complete, real = !is_complex(r->dtype);
    /* LAPACK's letters for the vectors that are wanted. */
    char right = "NV"[vectors], left = "NV"[complete], singular = "NSA"[vectors + complete];
    switch (r->op) {
    case OP_GETRF: return lapack.getrf[p](COLUMN_MAJOR, m, n, x[0], m, x[1]);
    case OP_GESV: return lapack.gesv[p](COLUMN_MAJOR, n, r->sides, x[0], n, x[2], x[1], n);
    case OP_TRSM:
        return lapack.trtrs[p](COLUMN_MAJOR, r->attrs->lower ? 'L' : 'U', 'N',
                               r->attrs->unit_diagonal ? 'U' : 'N', n, r->sides, x[0], n, x[1], n);
    case OP_POTRF: return lapack.potrf[p](COLUMN_MAJOR, 'L', n, x[0], n);
    case OP_GEQRF: return lapack.geqrf[p](COLUMN_MAJOR, m, n, x[0], m, x[1], w.numbers, w.length);
    case OP_GEQP3:
        if (real) return lapack.geqp3[p](COLUMN_MAJOR, m, n, x[0], m, x[1], x[2], w.numbers, w.length);
        return lapack.complex_geqp3[p](COLUMN_MAJOR, m, n, x[0], m, x[1], x[2], w.numbers, w.length, w.parts);
    case OP_SYEVD:
        if (real)
            return lapack.syevd[p](COLUMN_MAJOR, right, 'L', n, x[0], n, x[1], w.numbers, w.length,
                                   w.integers, w.integer_count);
        return lapack.complex_heevd[p](COLUMN_MAJOR, right, 'L', n, x[0], n, x[1], w.numbers, w.length,
                                       w.parts, w.part_count, w.integers, w.integer_count);
    case OP_GEEV:
        if (real)
            return lapack.geev[p](COLUMN_MAJOR, left, right, n, x[0], n, x[1],
                                  (char *)x[1] + r->strides[1] / 2, x[3], n, x[2], n, w.numbers, w.length);
        return lapack.complex_geev[p](COLUMN_MAJOR, left, right, n, x[0], n, x[1], x[3], n, x[2], n,
                                      w.numbers, w.length, w.parts);
    default:
        if (real)
            return lapack.gesdd[p](COLUMN_MAJOR, singular, m, n, x[0], m, x[1], x[2], m, x[3], n, w.numbers,
                                   w.length, w.integers);
        return lapack.complex_gesdd[p](COLUMN_MAJOR, singular, m, n, x[0], m, x[1], x[2], m, x[3], n,
                                       w.numbers, w.length, w.parts, w.integers);
    }
}

static xj_status size_workspace(const Routine *r, Workspace *w) {
    if (r->op == OP_GETRF || r->op == OP_GESV || r->op == OP_TRSM || r->op == OP_POTRF) return XJ_OK;
    Bits answer[2] = {0}, ignored = 0;
    w->integer_count = 8 * r->n; /* gesdd's, which it does not report */
    call_lapack(r, (Workspace){answer, &ignored, &w->integer_count, -1, -1, -1});
    double length = bits_as_real(r->dtype, *answer) * (1 + 0x1p-20); /* an f32 may round down */
    /* The answer may have overflowed, so a lower bound is checked too. */
    double least = r->attrs->vectors ? (r->op == OP_GESVD ? 4.0 : 2.0) * r->n * r->n : 0;
    double parts = 7.0 * r->n + 1; /* enough for each routine, as LAPACK's manual has it */
    if (r->attrs->vectors && r->op != OP_GEEV)
        parts += r->n * fmax(r->op == OP_GESVD ? 5.0 * r->n : 0, 2.0 * r->m + 2.0 * r->n);
    if (!is_complex(r->dtype) || r->op == OP_GEQRF) parts = 0;
    if (length < 1 || MAX(length, MAX(least, parts)) >= INT32_MAX)
        return set_error(XJ_LIMIT_EXCEEDED,
                         "a %d by %d matrix is too large for LAPACK's %s, which counts in 32 bits", r->m,
                         r->n, op_info[r->op].name);
    w->length = (int)length + 1;
    w->part_count = (int)parts;
    return XJ_OK;
}

/* Some routines never return from a matrix that is not finite, and a program may name the routine itself. */
static bool is_fit_for_routine(const Routine *r) {
    if (r->op != OP_GESVD && r->op != OP_GEEV) return true;
    for (int64_t i = 0; i < (int64_t)r->m * r->n * dtype_parts(r->dtype); i++)
        if (r->precision % 2 ? !isfinite(((double *)r->arrays[0])[i]) : !isfinite(((float *)r->arrays[0])[i]))
            return false;
    return true;
}

/* In place. */
static void take_adjoint(DType dtype, void *x, int64_t n) {
    DType part = real_dtype(dtype);
    for (int imaginary = 0, parts = dtype_parts(dtype); imaginary < parts; imaginary++) {
        Bits sign = imaginary ? bits_of_real(part, -0.0) : 0;
        for (int64_t i = 0; i < n; i++)
            for (int64_t j = 0; j <= i; j++) {
                int64_t below = (i * n + j) * parts + imaginary, above = (j * n + i) * parts + imaginary;
                Bits kept = bits_load(part, x, below);
                bits_store(part, x, below, bits_load(part, x, above) ^ sign);
                bits_store(part, x, above, kept ^ sign);
            }
    }
}

typedef struct {
    const Call *call;
    const void *const *operands;
    Routine routine;
    Workspace workspace; /* the first worker's */
    int64_t workspace_bytes;
    int team; /* OpenMP's threads, for each worker */
} Batch;

static void run_matrices(void *context, int64_t begin, int64_t end, int worker) {
    const Batch *batch = context;
    Workspace w = batch->workspace;
    w.numbers = (char *)w.numbers + worker * batch->workspace_bytes;
    w.parts = (char *)w.numbers + (int64_t)w.length * batch->routine.element_bytes;
    w.integers = (int *)((char *)w.parts + (int64_t)w.part_count * batch->routine.element_bytes / 2);
    if (lapack.set_team) lapack.set_team(batch->team);
    while (sem_wait(&usage.callers)) continue;
    for (int64_t matrix = begin; matrix < end; matrix++) {
        Routine r = routine_part(batch->routine, matrix, 1);
        for (int i = 0; i < batch->call->operand_count; i++)
            memcpy(r.arrays[i], (const char *)batch->operands[i] + matrix * r.strides[i], r.strides[i]);
        *routine_info(&r) = is_fit_for_routine(&r) ? call_lapack(&r, w) : 1;
        if (r.op == OP_GESVD && r.attrs->vectors) take_adjoint(r.dtype, r.arrays[3], r.n);
    }
    sem_post(&usage.callers);
}

static void run_all_matrices(void *batch) { run_matrices(batch, 0, ((Batch *)batch)->routine.batch, 0); }

/* Either xjit's `workers` or the library's `threads` are 1. OpenBLAS's threaded LU keeps half a megabyte on
 * its caller's stack. */
static xj_status run_batch(Batch *batch, Pool *pool, int workers, int threads) {
    xj_status status = XJ_OK;
    int usual_team = lapack.get_team ? lapack.get_team() : 1;
    batch->team = MIN(threads, usual_team);
    limit_library_threads(threads);
    if (workers > 1)
        pool_run_on(pool, workers, batch->routine.batch, run_matrices, batch);
    else if (threads > 1)
        status = call_on_new_stack(ROOMY_STACK_BYTES, run_all_matrices, batch);
    else
        run_all_matrices(batch);
    limit_library_threads(0);
    if (lapack.set_team) lapack.set_team(usual_team);
    return status;
}

xj_status solver_on_host(const Call *call, const void *const *operands, void *const *results, Pool *pool) {
    if (!is_routine(call->op))
        return set_error(XJ_INTERNAL, "internal error: %s was not lowered", op_info[call->op].name);
    Batch batch = {.call = call, .operands = operands, .routine = routine_of(call, results)};
    const Routine *r = &batch.routine;
    xj_status status = open_lapacke() ?: size_workspace(r, &batch.workspace);
    if (status) return status;

    int threads = pool ? pool_threads(pool) : 1;
    bool few_and_large = r->batch < threads && MAX(r->m, r->sides) >= MIN_THREADED_SIZE;
    int workers = MIN(threads, usage.max_callers);
    if (few_and_large || r->batch == 1 || r->batch * r->m * r->n < MIN_PARALLEL_ELEMENTS ||
        !heap_has_room(2 * (int64_t)workers * OPENBLAS_THREAD_BYTES))
        workers = 1;
    int64_t bytes =
        (2 * (int64_t)batch.workspace.length + batch.workspace.part_count) * r->element_bytes / 2 +
        batch.workspace.integer_count * (int64_t)sizeof(int);
    batch.workspace_bytes = round_up(bytes + 1, 64);
    batch.workspace.numbers = heap_alloc_aligned(batch.workspace_bytes * workers);
    if (!batch.workspace.numbers) return XJ_OUT_OF_MEMORY;

    status = run_batch(&batch, pool, workers, few_and_large ? threads : 1);
    free(batch.workspace.numbers);
    return status;
}
