/* Finds the edges of a recording, from the memory that its steps use. */
#include "runtime/overlap.h"

/* By address, since values share the scratch, and an output may lie in an input. */
static bool conflict(const Run *run, int first, int second) {
    const Plan *plan = run->program->plan;
    const Step *a = &plan->steps.at[first], *b = &plan->steps.at[second];
    void **in_a = run_arguments(run, first), **in_b = run_arguments(run, second);
    for (int i = 0; i < a->buffers.count; i++) {
        for (int j = 0; j < b->buffers.count; j++) {
            Parameter x = a->buffers.at[i], y = b->buffers.at[j];
            if ((x.access | y.access) & ACCESS_WRITE &&
                (uintptr_t)in_a[i] < (uintptr_t)in_b[j] + plan->buffers.at[y.buffer].bytes &&
                (uintptr_t)in_b[j] < (uintptr_t)in_a[i] + plan->buffers.at[x.buffer].bytes)
                return true;
        }
    }
    return false;
}

/* Follows the steps that `step` conflicts with, or all if it is negative, by as few edges as can be. */
static xj_status follow(const Overlap *o, int step, uint64_t *ancestors) {
    void *nodes[OVERLAP_STEPS];
    int count = 0;
    *ancestors = 0;
    for (int i = o->count - 1; i >= 0; i--) {
        if (*ancestors >> i & 1 || (i && step >= 0 && !conflict(o->run, o->steps[i], step))) continue;
        *ancestors |= o->ancestors[i] | UINT64_C(1) << i;
        nodes[count++] = o->nodes[i];
    }
    return count ? o->queue.device->backend->follow(o->queue, nodes, count) : XJ_OK;
}

xj_status overlap_join(Overlap *o) {
    xj_status status = follow(o, -1, &(uint64_t){0});
    o->count = 0;
    return status;
}

xj_status overlap_begin(Overlap *o, int step) {
    xj_status status = o->count == OVERLAP_STEPS ? overlap_join(o) : XJ_OK;
    o->steps[o->count] = step;
    return status ?: follow(o, step, &o->ancestors[o->count]);
}

xj_status overlap_end(Overlap *o) {
    return o->queue.device->backend->latest(o->queue, &o->nodes[o->count++]);
}
