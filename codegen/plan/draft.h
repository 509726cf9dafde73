/* A plan in the making: a tree of steps, in which each value still has a buffer of its own. */
#pragma once

#include "codegen/llvm/module.h"
#include "codegen/plan/planner.h"

/* Two values that may share memory, though a step writes one while it reads the other. */
typedef struct {
    BufferId written, read;
    bool copy;       /* the step only copies one to the other, and is dropped if they share */
    int time, depth; /* of the step; the layout fills them in */
} MayAlias;

typedef VEC(MayAlias) MayAliases;

/* Two values that must share memory: a carry before and after an iteration, or a result in either branch. */
typedef struct {
    BufferId earlier, later;
} MustAlias;

typedef struct {
    Step step;
    MayAliases may_aliases;
    TaskEmitter emitter;
    struct Sequence *parts[2]; /* of a loop or a branch: its steps before `middle`, and after */
    int order;                 /* among those of its wave, while launches are merged */
    bool only_marks;           /* it is no step, and only says that its buffers are in use here */
} DraftStep;

typedef VEC(DraftStep) DraftSteps;

/* Steps that run one after another: the whole plan, or a part of a loop or a branch. A loop joins its
 * sequence only when it is complete, so until then, what is added there runs before the loop. */
struct Sequence {
    Sequence *outer;
    int depth; /* how many loops it is in */
    int end;   /* of a part of a loop: the time at which the loop ends */
    DraftSteps steps;
    Map remembered; /* see plan_remember */
};

/* Time ticks once for each step, in the order written, from 1. */
typedef struct {
    Buffer buffer;
    int depth;            /* how many loops it is local to */
    int first, last;      /* 0 if it is never used */
    const Sequence *loop; /* the last to use it from outside, all of whose iterations need it */
    bool is_carry;        /* as an iteration finds it */
} Lifetime;

struct Planner {
    Arena *arena;
    const Target *target;
    xj_fusion fusion;
    Plan *plan;
    Text constants;

    Sequence *sequence;   /* to which steps are added */
    VEC(Lifetime) values; /* the first stands for none */
    VEC(MustAlias) must_aliases;
    MayAliases may_aliases; /* of all the steps, once plan_flatten has run */
    Map kernels;            /* by the digest of their bitcode */
    Origin origin;          /* of each new step */

    Arena *kernel_arena; /* of the open kernel */
    MayAliases kernel_may_aliases;
    TaskEmitter kernel_emitter;
    BufferId interrupts[2];

    /* A planner may collect kernels and emit none, for them to become one. Launches number these. */
    bool collects, met_other_work;
    bool splits_batches, has_split; /* a batch of whiles then has a flag for each */
    VEC(struct Kernel *) collected;
};

/* Of offsets in the scratch and the constants: a GPU's cache line. */
enum { OFFSET_ALIGNMENT = 128 };

Planner *planner_new(Arena *arena, Plan *plan, const Target *target, xj_fusion fusion);

BufferId plan_buffer(Planner *p, Buffer buffer);
static inline int64_t bytes_of(const Planner *p, BufferId id) { return p->values.at[id].buffer.bytes; }

/* Adds a line of the source to those of each new step. */
void plan_note_line(Planner *p, int line);

/* Adds a step. The pointer is good until the next. */
DraftStep *plan_step(Planner *p, StepKind kind, const char *skeleton, const Parameter *buffers, int count);

/* Says that these values are in use at this point. */
void plan_mark(Planner *p, const BufferId *buffers, int count);

/* Steps go to a new sequence inside the present one, until plan_close returns it. */
void plan_open(Planner *p, bool repeats);
Sequence *plan_close(Planner *p);

/* Makes one launch of small ones that do not depend on each other. */
void plan_merge_launches(Planner *p);

/* The first part of plan_lay_out: lists the steps in the plan, and finds when each value is in use. */
void plan_flatten(Planner *p);

/* Flattens the steps, and gives for each value the one whose buffer it will share. */
const BufferId *plan_merge_values(Planner *p);

/* Merges the values into the plan's buffers, drops the copies that this saves, and places the buffers. */
void plan_lay_out(Planner *p);
