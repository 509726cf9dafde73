/* The tiling of a nest on a CPU: how many lanes, how much for one task, and in how many parts. */
#include "codegen/loops/nest.h"

#include <stdlib.h>

/* Measured on Zen 3. */
enum {
    /* Up to these costs a step takes several registers, so that their latencies overlap. */
    FOUR_REGISTER_COST = 300,
    TWO_REGISTER_COST = 600,

    TASK_WORK = 1 << 15,
    ROW_TASK_WORK = 1 << 12,
    WANTED_TASKS = 64,
    ENOUGH_TASKS = 16,

    COLUMN_PART = 128, /* rows of a column that stay in cache until the next column wants their lines */
    STRIP = 8,         /* rows of a wide matrix that are read side by side, each from left to right */
    STRIP_WIDTH = 2048,
    MIN_STRIPS = 4, /* in a part, so that the partial results are few beside the matrix */
};

int cpu_register_lanes(const Target *t, const Kernel *k, AxisSet axes) {
    int widest = 1;
    FOR_EACH(v, k->values)
        if (v->axes & axes && is_element(v)) widest = MAX(widest, dtype_bytes(accumulator_dtype(v->dtype)));
    return t->vector_bytes / widest;
}

/* Whether an access needs shuffles or a gather, which take LLVM long to lower when they are wide. */
static bool has_gaps(const Kernel *k, int axis) {
    Accesses accesses = kernel_accesses(k);
    FOR_EACH(access, accesses)
        if (llabs(index_stride(k, access->index, axis)) > 1) return true;
    return false;
}

int cpu_lanes(const Target *t, const Kernel *k, int axis, int64_t run) {
    int lanes = cpu_register_lanes(t, k, axis_bit(axis)), cost = kernel_cost(k, axis_bit(axis));
    int64_t extent = k->extents[axis];
    if (has_gaps(k, axis)) return (int)MIN(MIN(lanes, MAX_LANES / 4), power_of_two_at_least(extent));
    if (extent < lanes) return (int)power_of_two_at_least(extent);

    int registers = cost <= FOUR_REGISTER_COST ? 4 : cost <= TWO_REGISTER_COST ? 2 : 1;
    int most = MIN(MAX_LANES, lanes * registers);
    if (run < extent && run % lanes == 0) return (int)common_divisor(run, most);
    while (most > lanes && extent < 4 * most && extent % most) most /= 2; /* a tail would be much of it */
    return most;
}

/* Down the columns of a matrix, every step touches another row. So the loop is kept short. */
static int64_t tile_columns(Nest *n, int64_t parts) {
    const Kernel *k = n->kernel;
    int64_t length = k->extents[AXIS_LOOP], most = length / (MIN_STRIPS * STRIP);
    if (most < 2 || length * k->extents[AXIS_ROW] < TASK_WORK || has_arg_reduce(k))
        return MAX(parts, length / COLUMN_PART);
    n->strip = STRIP;
    n->span = STRIP_WIDTH;
    int64_t least = length / (STRIP * COLUMN_PART) + 2;
    return MIN(most, MAX(least, WANTED_TASKS / nest_tasks(n)));
}

int64_t cpu_tile_nest(Nest *n) {
    const Kernel *k = n->kernel;
    if (!n->loop_count) {
        n->span = round_up(TASK_WORK / kernel_cost(k, axis_bit(AXIS_ROW)) + 1, MAX_LANES);
        return 1;
    }
    int64_t work = k->extents[AXIS_LOOP] * n->rows.lanes * kernel_cost(k, axis_bit(AXIS_LOOP));
    n->span = n->rows.lanes * MAX(1, ROW_TASK_WORK / work);
    int64_t tasks = nest_tasks(n);
    int64_t parts = tasks >= ENOUGH_TASKS ? 1 : MIN(ceil_div(WANTED_TASKS, tasks), work / TASK_WORK);
    bool is_wide = n->down && k->extents[AXIS_ROW] > n->rows.lanes && nest_streams_a_matrix(n);
    return is_wide && is_one_pass(k) ? tile_columns(n, parts) : parts;
}
