/* A loop whose arrays and kernels are shared out among teams, and the two ways to emit it. */
#pragma once

#include "codegen/kernel/axes.h"
#include "codegen/kernel/scope.h"
#include "codegen/plan/draft.h"

enum { TEAM = 0 }; /* the axis of each kernel that numbers the teams */

typedef struct {
    Buffer buffer;
    BufferId like; /* copies lead from it to this array, so the two are shared out alike */
    DType dtype;
    int64_t stride; /* from one team's elements to the next one's; 0 if every team has them all */
    bool written, loaded;
    bool is_stack;   /* a carry that starts unwritten */
    bool is_indexed; /* at places that are not constants */
    bool is_private; /* each team keeps its part in registers or scratch */
    BufferId outer;  /* otherwise, where it is */
} Array;

typedef struct {
    Planner *p;
    Arena *arena;
    const char *constants; /* what arrays of HOME_CONSTANT hold */
    const Step *steps;     /* copies in, the loop, copies out */
    int step_count, loop;
    const BufferId *roots; /* for each value that a step names, its array */
    Array *arrays;
    int array_count;
    Kernel **kernels; /* by step; NULL for a loop, a branch, or a copy that is saved */
    int64_t teams;
    bool polls;    /* it may run for long enough to be interrupted */
    int64_t work;  /* of a team, in one pass over the steps */
    int64_t flops; /* of all teams, likewise */
} TeamLoop;

static inline BufferId step_array(const TeamLoop *l, int step, int which) {
    return l->roots[l->steps[step].buffers.at[which].buffer];
}

/* The array that a while or a branch tests; else 0. */
static inline BufferId step_flag(const TeamLoop *l, int step) {
    StepKind kind = l->steps[step].kind;
    return kind == STEP_WHILE || kind == STEP_BRANCH ? step_array(l, step, 0) : 0;
}

/* An array among the enclosing plan's buffers. Private arrays go by their own ids, negated. */
static inline BufferId place_of(const TeamLoop *l, BufferId id) {
    return l->arrays[id].is_private ? -id : l->arrays[id].outer;
}

/* How many elements of the array a team has. */
static inline int64_t team_elements(const TeamLoop *l, const Array *a) {
    return a->buffer.bytes / dtype_bytes(a->dtype) / (a->stride ? l->teams : 1);
}

static inline bool is_inside_loop(const TeamLoop *l, int step) {
    return step >= l->loop && step < l->steps[l->loop].end;
}

/* ---- share.c ---- */

/* Finds the TEAM axis of each of the loop's kernels, and each array's stride. False if they cannot agree. */
bool share_out(TeamLoop *l, Kernel *const *kernels);

/* A step that copies, as a kernel. */
Kernel *copying_kernel(const TeamLoop *l, int step);

/* The place of an element within its team's part of an array; or 0 if it may be another team's. */
Index own_index(const TeamLoop *l, Kernel *k, const Array *a, Index index);

/* Whether no team meets what another writes. Notes how each array is used. */
bool teams_keep_apart(TeamLoop *l);

/* ---- walk.c ---- */

/* Emits the steps in order, with their loops and branches. */
typedef struct Walker {
    const TeamLoop *l;
    Builder *b;
    void (*emit_kernel)(struct Walker *w, int step);
    Val (*read_flag)(struct Walker *w, BufferId flag); /* a scalar, the same throughout the team */
    Val (*agree)(struct Walker *w, Val test);          /* makes it so; may be NULL */
    Var fuel;
} Walker;

void walk_steps(Walker *w);

/* ---- lanes.c, block.c. Each emits the kernel, and gives its launch's method, tasks and threads ---- */

Launch emit_in_lanes(Builder *b, const TeamLoop *l); /* of unrolled kernels */
Launch emit_in_blocks(Builder *b, const TeamLoop *l);
