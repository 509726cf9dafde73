/* The loop nest of a map or a reduction: rows, and within each row any number of passes along its loops. */
#pragma once

#include "codegen/kernel/axes.h"
#include "codegen/loops/sweep.h"
#include "codegen/plan/launch.h"

/* The axes of a nest's kernel, outermost first:
 *
 *     for outer, part, span of rows:     one task: a call on a CPU, a block on a GPU
 *         for row in the span:           AXIS_ROW
 *             for each pass along a loop:    AXIS_LOOP and on; a split loop covers only this part
 */
enum { AXIS_OUTER, AXIS_PART, AXIS_ROW, AXIS_LOOP };

typedef struct Nest {
    Kernel *kernel;
    AxisTiling rows;
    int64_t span; /* of rows, for one task */
    AxisTiling loops[MAX_LOOPS];
    int loop_count;
    bool down;           /* lanes and neighbouring threads take rows, not positions along a loop */
    int64_t part_length; /* of the one loop, if each position along AXIS_PART takes a part of it; else 0 */
    int64_t strip; /* if not 0, a task goes over its rows again for each strip of this many of its part */

    /* If not NULL, the block that ends a span's last part goes on to that span of this nest, which folds the
     * parts. */
    const struct Nest *folding;
    BufferId counters; /* one for each span */
} Nest;

static inline int nest_threads(const Nest *n) {
    return n->rows.threads * (n->loop_count ? n->loops[0].threads : 1);
}

static inline int64_t nest_spans(const Nest *n) { return ceil_div(n->kernel->extents[AXIS_ROW], n->span); }

static inline int64_t nest_tasks(const Nest *n) {
    return n->kernel->extents[AXIS_OUTER] * n->kernel->extents[AXIS_PART] * nest_spans(n);
}

/* ---- nest.c ---- */

void launch_nest(Planner *p, const Nest *n);
void emit_whole_nest(Builder *b, const Nest *n); /* each of its tasks in turn */

/* Whether an access moves with both the row and a loop, so that no element is used twice. */
bool nest_streams_a_matrix(const Nest *n);

/* ---- split.c ---- */

/* Whether a kernel has one pass along one loop, whose results are all that its rows need. Only then can it be
 * split: into parts of a nest's loop, or into a stage that keeps some of the loop's axes for `later`. */
bool is_one_pass(const Kernel *k);
void plan_in_parts(Planner *p, Nest n);
void plan_in_stages(Planner *p, const Kernel *k, AxisSet later);

/* ---- arrange.c, transpose.c ---- */

void plan_reduce(Planner *p, Kernel *k);

/* Plans a map whose loads disagree about the contiguous axis; `run` is that of its stores. False if they
 * agree. */
bool plan_transposing_map(Planner *p, const Kernel *k, const AxisList *run);

/* ---- tiling_cpu.c, tiling_gpu.c ---- */

/* The elements in a register, for what changes along `axes`. */
int cpu_register_lanes(const Target *t, const Kernel *k, AxisSet axes);

/* Lanes for an axis along which every access keeps its stride for `run` positions. */
int cpu_lanes(const Target *t, const Kernel *k, int axis, int64_t run);
int gpu_lanes(const Target *t, const Kernel *k, int axis, int64_t run);

/* Given the lanes, these finish the tilings and the span. They return how many parts the loop should have. */
int64_t cpu_tile_nest(Nest *n);
int64_t gpu_tile_nest(const Target *t, Nest *n);

/* The same for a nest that one block of `threads` runs alone. */
void gpu_tile_block(Nest *n, int threads);
