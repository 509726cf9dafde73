/* How an emitter adds its steps to the plan. It may launch several kernels, with temporaries between. */
#pragma once

#include "codegen/llvm/builder.h"
#include "ir/graph.h"

typedef struct Planner Planner;

const Target *planner_target(const Planner *p);
Arena *planner_arena(const Planner *p); /* lasts until the plan is made */

BufferId plan_temporary(Planner *p, int64_t bytes);
BufferId plan_constant(Planner *p, const void *data, int64_t bytes);

/* u32s that are 0 before a kernel runs, and that it must leave so. */
BufferId plan_counters(Planner *p, int64_t count);

/* One of two u32 that differ once the run is interrupted. */
BufferId plan_interrupts(Planner *p, int which);

/* Costs nothing where the two buffers can be one. */
void plan_copy(Planner *p, BufferId to, BufferId from);
void plan_zero(Planner *p, BufferId buffer);

/* Emit a kernel between these two. Identical kernels are compiled once. */
Builder *plan_begin_kernel(Planner *p);
void plan_end_kernel(Planner *p, Builder *b, Launch launch);

/* Says that the open kernel stays right if `written` is the same memory as `read`. */
void plan_may_overwrite(Planner *p, BufferId written, BufferId read);

/* How to emit one task of a kernel again, so that it can share a launch with others. */
typedef struct {
    void (*emit)(Builder *b, const void *kernel, Val task);
    const void *kernel; /* lasts until the plan is made */
} TaskEmitter;

/* Whether a launch is small enough to gain by that. */
bool plan_would_merge(const Planner *p, const Launch *launch);
void plan_may_merge(Planner *p, TaskEmitter emitter); /* of the open kernel */

/* ---- Work that need not be repeated ---- */

typedef struct Sequence Sequence;

bool plan_is_in_loop(const Planner *p);
bool plan_is_invariant(const Planner *p, BufferId buffer); /* throughout the innermost loop */
bool plan_is_recent(const Planner *p, BufferId buffer);    /* it was made a few steps ago */

/* Until plan_resume, steps go before the outermost loop in which none of these buffers changes. */
Sequence *plan_hoist(Planner *p, const BufferId *reads, int count);
void plan_resume(Planner *p, Sequence *where);

/* What the steps so far have made, by a key of the emitter's. It is recalled wherever they are sure to have
 * run. */
void plan_remember(Planner *p, const void *key, size_t bytes, const void *made);
const void *plan_recall(const Planner *p, const void *key, size_t bytes); /* or NULL */

/* ---- Nodes ---- */

/* A node that is not fused, with a dense buffer for each operand and result. */
typedef struct {
    const Graph *graph;
    Id id;
    const BufferId *operands, *results;
} Stored;

/* A solver or other call, which the runtime makes. */
void plan_call(Planner *p, const Stored *node);

void plan_print(const Plan *plan, Text *text);
