/* Reshaping a kernel's axes, to suit a loop nest. The results are new kernels in the same arena. */
#pragma once

#include "codegen/kernel/index.h"

/* Axes in order, the last moving fastest. */
typedef struct {
    int count;
    int at[MAX_AXES];
} AxisList;

AxisList axis_list(AxisSet axes);
AxisSet axis_set(const AxisList *list);
AxisList axis_list_with(AxisSet axes, const AxisList *last); /* `last`, after the others of `axes` */

/* A load or a store. */
typedef struct {
    BufferId buffer;
    Index index;
    DType dtype;
    Ref load; /* 0 for a store */
} Access;
typedef VEC(Access) Accesses;

Accesses kernel_accesses(const Kernel *k);

/* Whether it has an argmin or an argmax. */
bool has_arg_reduce(const Kernel *k);

/* The sets of axes that are looped over within a row. Returns how many. */
int kernel_loops(const Kernel *k, AxisSet loops[MAX_LOOPS]);

/* Makes two axes of one: `split` itself, and after it one of extent `inner`, which must divide it. */
Kernel *split_axis(const Kernel *k, int split, int64_t inner);

/* Splits axes wherever that rids an index of a division. */
Kernel *split_axes(Kernel *k);

/* Writes out each position along a row axis as stores of its own, which then share what they can. */
Kernel *unroll_axis(const Kernel *k, int axis);

/* Likewise for every axis but some of the rows, so that no loop is left. */
Kernel *unroll_all_but(const Kernel *k, AxisSet kept);

/* `axis`, after those of `among` that every index uses together with it, as if they were one. */
AxisList run_ending_at(const Kernel *k, int axis, AxisSet among);

/* Makes one axis of each list. Every axis that is in use must be in one. */
Kernel *join_axes(const Kernel *k, const AxisList *lists, int count);
