/* A plan in the making: each value still has a buffer of its own, which lives over one span of time. */
#pragma once

#include "codegen/plan/plan.h"

/* Time ticks once for each step, in the order written, from 1. */
typedef struct {
    Buffer buffer;
    int first, last; /* 0 if it is never used */
    int depth;       /* how many loops it is local to */
    int held_by;     /* the latest loop that must keep it to its end */
} Lifetime;

/* Two values that may share memory, though one is written while the other is read. */
typedef struct {
    BufferId written, read;
    int time, depth;
    bool copy; /* then sharing saves a step */
} Handover;

/* Two values that must share memory: a carry before and after a turn, or a result in either branch. */
typedef struct {
    BufferId earlier, later;
} Tie;

typedef struct {
    int step;
    VEC(BufferId) held; /* values from outside it, which every turn needs */
} OpenLoop;

struct Planner {
    Arena *arena;
    const Target *target;
    xj_fusion fusion;
    Plan *plan;
    Text constants;
    int time;
    VEC(Lifetime) values; /* the first stands for none */
    VEC(Handover) handovers;
    VEC(Tie) ties;
    VEC(OpenLoop) loops;
    Map kernels; /* by the digest of their bitcode */
    Step origin; /* its graph, nodes and lines go to each new step */

    Arena *kernel_arena; /* of the open kernel */
    VEC(Handover) kernel_handovers;
};

/* Of offsets in the scratch and the constants: a GPU's cache line. */
enum { OFFSET_ALIGNMENT = 128 };

BufferId plan_buffer(Planner *p, Buffer buffer);
BufferId plan_constant(Planner *p, const void *data, int64_t bytes);

/* Says that a value is in use at the present time. */
void plan_touch(Planner *p, BufferId buffer);

/* Adds a step at a new time, touches its buffers, and returns its index. */
int plan_step(Planner *p, StepKind kind, const char *skeleton, const Parameter *buffers, int count);

/* Merges the values into the plan's buffers, drops the copies that this saves, and places the buffers. */
void plan_lay_out(Planner *p);
