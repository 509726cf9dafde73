/* A plan in the making: each value still has a buffer of its own, which lives over one span of time. */
#pragma once

#include "codegen/plan/plan.h"

/* Time ticks once for each step, in the order written, from 1. */
typedef struct {
    Buffer buffer;
    int first, last; /* 0 if it is never used */
    int depth;       /* how many loops were open when it was made */
    /* A value from outside a loop is needed by every iteration, so it lives to the loop's end. This is the
     * step of the latest loop that has it on its list. */
    int held_by;
} Lifetime;

/* Two values that may share memory, though one is written while the other is read. */
typedef struct {
    BufferId written, read;
    int time, depth;
    bool copy; /* then sharing saves a step */
} MayAlias;

/* Two values that must share memory: a carry before and after an iteration, or a result in either branch. */
typedef struct {
    BufferId earlier, later;
} MustAlias;

typedef struct {
    int step;
    VEC(BufferId) held; /* values from outside it, which every iteration needs */
} OpenLoop;

struct Planner {
    Arena *arena;
    const Target *target;
    xj_fusion fusion;
    Plan *plan;
    Text constants;
    int time;
    VEC(Lifetime) values; /* the first stands for none */
    VEC(MayAlias) may_aliases;
    VEC(MustAlias) must_aliases;
    VEC(OpenLoop) loops;
    Map kernels; /* by the digest of their bitcode */
    Step origin; /* its graph, nodes and lines go to each new step */

    Arena *kernel_arena; /* of the open kernel */
    VEC(MayAlias) kernel_may_aliases;
};

/* Of offsets in the scratch and the constants: a GPU's cache line. */
enum { OFFSET_ALIGNMENT = 128 };

BufferId plan_buffer(Planner *p, Buffer buffer);
BufferId plan_constant(Planner *p, const void *data, int64_t bytes);

/* Says that a value is in use at the present time. */
void plan_use(Planner *p, BufferId buffer);

/* Adds a step at a new time, uses its buffers, and returns its index. */
int plan_step(Planner *p, StepKind kind, const char *skeleton, const Parameter *buffers, int count);

/* Merges the values into the plan's buffers, drops the copies that this saves, and places the buffers. */
void plan_lay_out(Planner *p);
