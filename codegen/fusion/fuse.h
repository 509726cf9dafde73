/* Fusion: which nodes share a kernel, and why the others do not. */
#pragma once

#include "codegen/plan/planner.h"

typedef enum {
    GROUP_KERNEL,  /* fused nodes */
    GROUP_ALIAS,   /* `node` has the same bytes as reads[0] */
    GROUP_ORDERED, /* a sort; or a scatter, cumulative op or attention, whose kernel computes its operands */
    GROUP_NODE,    /* `node` alone: control, linear algebra or a call, with its operands stored */
} GroupKind;

/* Inputs, constants, OP_RESULT nodes and empty arrays are written by no group: the planner has them. */
typedef struct {
    GroupKind kind;
    Id node;    /* the one that opened it */
    Ids reads;  /* the stored nodes that it loads */
    Ids writes; /* the nodes that it stores */
    Ids nodes;  /* all that it computes, for reports */
    struct Kernel *kernel;
} Group;

typedef struct {
    VEC(Group) groups; /* in the order in which they run */
    VEC(Cut) cuts;
} Fusion;

/* Fuses one simplified graph; the planner calls it again for each sub-graph. Every output is stored. */
Fusion fuse(Arena *arena, const Graph *g, xj_fusion level, const Target *target, bool in_loop);

/* Reorders the groups of a loop's body, whose first `carries` outputs replace its first inputs, so that an
 * array's readers run before the group that would update it in place. Each one that ran later would cost a
 * copy. */
void schedule_for_updates(Arena *arena, const Graph *g, Fusion *fusion, int carries);
