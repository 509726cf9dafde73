/* The thread pool. Each thread has a share of the tasks, the same from job to job so that its cache stays
 * useful, and helps with the others' once its own is done. No job waits for a sleeping worker. */
#include "runtime/pool.h"
#include "base/clock.h"
#include "base/stack.h"
#include "runtime/process.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Long enough to span the serial steps between kernels: waking a thread takes 30 to 100 microseconds. */
static const double SPIN_MS = 0.2;

enum {
    PAUSES_PER_YIELD = 64,
    PIECES_PER_SHARE = 16, /* bounds what a slow thread can hold up */
    JOB_STEP = 2 * MAX_POOL_THREADS,
};

typedef struct {
    _Alignas(64) atomic_uint value;
    atomic_int sleepers;
} Signal;

typedef struct {
    _Alignas(64) _Atomic int64_t next; /* of its share */
    int64_t end;
    Pool *pool;
    pthread_t thread;
} Worker;

struct Pool {
    Signal job;     /* a multiple of JOB_STEP, plus the threads that the open job is for, if any */
    Signal helpers; /* how many are in it */
    _Alignas(64) PoolWork work; /* NULL ends the workers */
    void *context;
    int64_t piece;
    FloatMode mode;
    int threads;
    atomic_int started;               /* the caller included; final once the first worker has ended */
    cpu_set_t allowed;                /* the processors of the thread that started the workers */
    cpu_set_t elsewhere;              /* those but the one that it was on */
    unsigned started_in;              /* a process generation */
    _Alignas(64) atomic_uint busy_in; /* likewise, or 0: so a forked child finds the pool free */
    Worker workers[];
};

static void wait_while(Signal *signal, unsigned value) {
    double deadline = 0;
    for (int spins = 1; signal->value == value; spins++) {
        _mm_pause();
        if (spins % PAUSES_PER_YIELD) continue;
        if (!deadline) deadline = now_ms() + SPIN_MS;
        if (now_ms() < deadline) {
            sched_yield();
            continue;
        }
        signal->sleepers++;
        syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
        signal->sleepers--;
    }
}

static void wake(Signal *signal) {
    if (signal->sleepers) syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static void do_tasks(Pool *pool, int worker, int threads) {
    for (int i = 0; i < threads; i++) {
        Worker *share = &pool->workers[(worker + i) % threads];
        while (atomic_load_explicit(&share->next, memory_order_relaxed) < share->end) {
            int64_t begin = atomic_fetch_add(&share->next, pool->piece);
            if (begin < share->end)
                pool->work(pool->context, begin, MIN(begin + pool->piece, share->end), worker);
        }
    }
}

static void *serve(void *argument) {
    Worker *self = argument;
    Pool *pool = self->pool;
    int worker = (int)(self - pool->workers);
    pthread_setname_np(pthread_self(), "xjit worker");
    sched_setaffinity(0, sizeof pool->allowed, &pool->allowed);
    for (;;) {
        unsigned job = pool->job.value;
        int threads = (int)(job % JOB_STEP);
        if (worker < threads) {
            /* The job's fields hold only if it is still open once this thread has been counted. */
            pool->helpers.value++;
            if (pool->job.value == job) {
                if (!pool->work) return NULL;
                float_mode_set(pool->mode);
                do_tasks(pool, worker, threads);
            }
            if (--pool->helpers.value == 0) wake(&pool->helpers);
        }
        wait_while(&pool->job, job);
    }
}

/* Linux often starts a thread behind its creator, on the same processor, and takes milliseconds to move it.
 * So a worker begins away from the thread that needed it, unless a sandbox forbids affinities. */
static bool start_worker(Worker *worker, void *(*routine)(void *), bool elsewhere) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, ROOMY_STACK_BYTES);
    if (elsewhere)
        pthread_attr_setaffinity_np(&attributes, sizeof worker->pool->elsewhere, &worker->pool->elsewhere);
    bool started = !pthread_create(&worker->thread, &attributes, routine, worker);
    pthread_attr_destroy(&attributes);
    return started || (elsewhere && start_worker(worker, routine, false));
}

/* If some cannot be started, the others do their shares. */
static void *start_rest_and_serve(void *first) {
    Pool *pool = ((Worker *)first)->pool;
    while (pool->started < pool->threads && start_worker(&pool->workers[pool->started], serve, true))
        pool->started++;
    return serve(first);
}

/* Workers take no signals but their own faults, which would end the process unseen if they were blocked. The
 * caller starts only one, since each takes 50 microseconds. */
static void start_workers(Pool *pool) {
    pool->job.value = pool->helpers.value = 0;
    pool->job.sleepers = pool->helpers.sleepers = 0;
    pool->started_in = process_generation();
    sched_getaffinity(0, sizeof pool->allowed, &pool->allowed);
    pool->elsewhere = pool->allowed;
    CPU_CLR(sched_getcpu(), &pool->elsewhere);
    sigset_t all;
    sigset_t callers;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    pool->started = 2;
    if (!start_worker(&pool->workers[1], start_rest_and_serve, true)) pool->started = 1;
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
}

static void open_job(Pool *pool, int threads, int64_t count, PoolWork work, void *context) {
    pool->work = work;
    pool->context = context;
    pool->mode = float_mode();
    pool->piece = ceil_div(count, (int64_t)threads * PIECES_PER_SHARE);
    int64_t begin = 0;
    for (int i = 0; i < threads; i++) {
        atomic_store_explicit(&pool->workers[i].next, begin, memory_order_relaxed);
        begin = pool->workers[i].end = begin + count / threads + (i < count % threads);
    }
    pool->job.value += threads;
    wake(&pool->job);
}

void pool_run_on(Pool *pool, int64_t max_threads, int64_t count, PoolWork work, void *context) {
    int threads = (int)MIN(MIN(max_threads, count), pool->threads);
    unsigned generation = process_generation();
    if (threads <= 1 || atomic_exchange(&pool->busy_in, generation) == generation) {
        if (count > 0) work(context, 0, count, 0);
        return;
    }
    if (pool->started_in != generation) start_workers(pool);
    open_job(pool, threads, count, work, context);
    do_tasks(pool, 0, threads);
    pool->job.value += JOB_STEP - threads;
    for (unsigned helpers = pool->helpers.value; helpers; helpers = pool->helpers.value)
        wait_while(&pool->helpers, helpers);
    pool->busy_in = 0;
}

Pool *pool_new(int threads) {
    size_t bytes = sizeof(Pool) + threads * sizeof(Worker);
    Pool *pool = heap_alloc_aligned(bytes);
    if (!pool) return NULL;
    memset(pool, 0, bytes);
    pool->threads = threads;
    for (int i = 0; i < threads; i++) pool->workers[i].pool = pool;
    return pool;
}

void pool_free(Pool *pool) {
    if (pool && pool->started_in == process_generation()) {
        open_job(pool, pool->threads, 0, NULL, NULL);
        for (int i = 1; i < pool->started; i++) pthread_join(pool->workers[i].thread, NULL);
    }
    free(pool);
}

int pool_threads(const Pool *pool) { return pool->threads; }
