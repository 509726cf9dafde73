/* A persistent pool of threads. Workers start when first needed, and use no CPU while there is no work. */
#pragma once

#include "base/memory.h"

typedef struct Pool Pool;

enum { MAX_POOL_THREADS = 1024 };

Pool *pool_new(int threads); /* the caller included; NULL without memory */
void pool_free(Pool *pool);
int pool_threads(const Pool *pool);

/* Does the tasks [begin, end). No two calls at once in one pool_run have the same `worker`, which is below
 * pool_threads. */
typedef void (*PoolWork)(void *context, int64_t begin, int64_t end, int worker);

/* Does the tasks [0, count), in the caller's floating-point mode. The caller is worker 0, and works alone if
 * the pool is busy. */
void pool_run_on(Pool *pool, int64_t max_threads, int64_t count, PoolWork work, void *context);

static inline void pool_run(Pool *pool, int64_t count, PoolWork work, void *context) {
    pool_run_on(pool, MAX_POOL_THREADS, count, work, context);
}
