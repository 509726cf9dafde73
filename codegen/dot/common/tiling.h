/* How a product is cut into tasks, on any machine: tiles of the result, times parts of k. The parts depend
 * on the shape and the target alone, and they are added in order. */
#pragma once

#include "codegen/dot/common/dot.h"

typedef struct {
    const Dot *dot;
    int64_t rows, columns; /* of a tile */
    int64_t depth, parts;  /* how much of k a part has, and how many there are */
    BufferId partials;     /* [parts, batch, m, n], padded to whole tiles; only with several parts */
    BufferId counters;     /* if not 0, a GPU's block that ends a tile's last part adds them */
} Tiling;

/* A tile's corner, and its range of k. */
typedef struct {
    Val batch, row, column, part, k_begin, k_end;
} Task;

static inline Val corner_of(const Task *task, Side side) { return side == LHS ? task->row : task->column; }

/* The least power of two that covers `extent`, within [least, most]. */
int fitting_size(int64_t extent, int least, int most);

int64_t tile_count(const Dot *dot, int64_t rows, int64_t columns);

/* Cuts k, at multiples of `step`, into about `parts` parts; into more where one sum would grow too long. */
Tiling tiling_new(Planner *p, const Dot *dot, int64_t rows, int64_t columns, int64_t step, int64_t parts);

static inline int64_t tiling_tasks(const Tiling *t) {
    return tile_count(t->dot, t->rows, t->columns) * t->parts;
}

/* Neighbouring tasks share operands: they run down a band of rows, then across. */
Task tiling_task(Builder *b, const Tiling *tiling, Val index);

/* Hands on a vector of sums at an offset in the task's tile: to the epilogue, or to the second kernel. On a
 * CPU its first lane must be inside the result. */
void tiling_write(Builder *b, const Tiling *tiling, const Task *task, Val row, Val column, Val sums);

/* A GPU's block of `threads` calls this once it has written its sums. */
void tiling_end_task(Builder *b, const Tiling *tiling, const Task *task, int threads);

/* Ends the kernel, filling in the launch's counts, and adds the second one if the parts of k need it. */
void tiling_end(Planner *p, Builder *b, const Tiling *tiling, Launch launch);

/* `index`, as an i64 if it or a coordinate of the product could outgrow an i32. */
Val wide_enough(Val index, const Dot *dot, int64_t count);
