/* The schedule of a map, and the choice of lanes that reductions share. */
#include "codegen/loops/nest.h"

#include <stdlib.h>

/* Measured on Zen 3 and an H100. */
enum {
    CPU_TASK_WORK = 1 << 15,
    FOUR_REGISTER_COST =
        40, /* up to this cost a step takes four registers, so that their latencies overlap */
    TWO_REGISTER_COST = 300,
    GPU_BLOCK = 128,
    GPU_FILLING = 256, /* threads on each multiprocessor, before any takes more than one element */
    GPU_ELEMENTS =
        4, /* for each thread: more would be a little faster, and take the driver longer to compile */
    GPU_LIGHT_COST = 12, /* up to this cost a thread takes twice that, so that enough loads are in flight */
    GPU_HEAVY_COST = 500,
};

int natural_lanes(const Target *t, const Kernel *k, AxisSet axes) {
    int widest = t->gpu ? 2 : 1;
    if (t->gpu) {
        Touches touches = kernel_touches(k);
        bool any = false;
        FOR_EACH(touch, touches) {
            if (!(axes_of(k, touch->index) & axes)) continue;
            widest = MAX(widest, dtype_bytes(touch->dtype));
            any = true;
        }
        return t->vector_bytes / (any ? widest : 4);
    }
    FOR_EACH(v, k->values)
        if (v->axes & axes && v->kind >= VALUE_CONSTANT)
            widest = MAX(widest, dtype_bytes(accumulator_dtype(v->dtype)));
    return t->vector_bytes / widest;
}

/* Whether an access needs shuffles or a gather, which take LLVM long to lower when they are wide. */
static bool has_gaps(const Kernel *k, int axis) {
    Touches touches = kernel_touches(k);
    FOR_EACH(touch, touches)
        if (llabs(index_stride(k, touch->index, axis)) > 1) return true;
    return false;
}

int choose_lanes(const Target *t, const Kernel *k, int axis, int64_t run) {
    int lanes = natural_lanes(t, k, axis_bit(axis)), cost = kernel_cost(k, axis_bit(axis));
    if (t->gpu) return cost > GPU_HEAVY_COST ? 1 : (int)common_divisor(run, lanes);
    if (has_gaps(k, axis))
        return (int)MIN(MIN(lanes, MOST_LANES / 4), power_of_two_at_least(k->extents[axis]));
    int most = MIN(MOST_LANES, lanes * (cost <= FOUR_REGISTER_COST ? 4 : cost <= TWO_REGISTER_COST ? 2 : 1));
    int64_t extent = k->extents[axis];
    if (run < extent && run % lanes == 0) return (int)common_divisor(run, most);
    if (extent < lanes) return (int)power_of_two_at_least(extent);
    while (most > lanes && extent < 4 * most && extent % most) most /= 2; /* a tail would be much of it */
    return most;
}

/* A CPU's lanes run on into other axes when their own is too short to fill them. */
void group_rows(const Target *t, const Kernel *k, AxisList run, AxisList lists[AXIS_LOOP]) {
    int lanes = natural_lanes(t, k, axis_set(&run));
    AxisSet rest = k->rows & ~axis_set(&run);
    for (; rest && (t->gpu || 2 * kernel_size(k, axis_set(&run)) <= lanes); rest &= ~axis_set(&run))
        run = axis_list_with(axis_bit(last_axis(rest)), &run);
    lists[AXIS_OUTER] = axis_list(rest);
    lists[AXIS_PART] = axis_list(0);
    lists[AXIS_ROW] = run;
}

static Gait gpu_gait(const Target *t, const Kernel *k, int lanes) {
    int64_t size = k->extents[AXIS_ROW], filling = (int64_t)t->multiprocessors * GPU_FILLING;
    int cost = kernel_cost(k, axis_bit(AXIS_ROW));
    int elements = cost <= GPU_LIGHT_COST   ? 2 * GPU_ELEMENTS
                   : cost <= GPU_HEAVY_COST ? MAX(lanes, GPU_ELEMENTS)
                                            : 1;
    while (elements > 1 && size < filling * elements) elements /= 2;
    if (cost > GPU_LIGHT_COST) lanes = MIN(lanes, elements);
    int threads = (int)MIN(GPU_BLOCK, MAX(32, power_of_two_at_least(size / lanes)));
    return (Gait){AXIS_ROW, lanes, MAX(1, elements / lanes), threads};
}

static AxisList last_run(const Kernel *k) {
    return k->rows ? run_ending_at(k, last_axis(k->rows), k->rows) : axis_list(0);
}

void plan_map(Planner *p, Kernel *k) {
    const Target *t = planner_target(p);
    AxisList run = last_run(k), lists[AXIS_LOOP];
    int64_t length = kernel_size(k, axis_set(&run));
    if (!t->gpu && run.count == 1 && length <= SHORT_AXIS && kernel_size(k, k->rows) >= MOST_LANES * length &&
        length * kernel_cost(k, k->rows) <= TWO_REGISTER_COST) {
        k = unroll_axis(k, run.at[0]); /* points in space, or colours: lanes take a point each */
        run = last_run(k);
    }
    if (plan_transposing_map(p, k, &run)) return;
    group_rows(t, k, run, lists);
    Nest n = {join_axes(k, lists, AXIS_LOOP), .down = true};
    int lanes = choose_lanes(t, n.kernel, AXIS_ROW, kernel_size(k, axis_set(&run)));
    n.rows = t->gpu ? gpu_gait(t, n.kernel, lanes) : (Gait){AXIS_ROW, lanes, 1, 1};
    n.span = t->gpu ? gait_step(n.rows)
                    : round_up(CPU_TASK_WORK / kernel_cost(n.kernel, axis_bit(AXIS_ROW)) + 1, MOST_LANES);
    launch_nest(p, &n);
}
