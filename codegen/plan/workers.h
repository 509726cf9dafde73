/* A kernel of independent workers: a CPU's tasks, or a GPU's threads. */
#pragma once

#include "codegen/plan/planner.h"

enum { WORKERS_PER_BLOCK = 128 };

typedef struct {
    Builder *b;
    Val index; /* an i64 */
    int64_t count;
} Workers;

/* Emit one worker between these two. */
Workers workers_begin(Planner *p, int64_t count);
void workers_end(Planner *p, Workers workers, Launch launch);
