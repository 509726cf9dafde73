/* Arranges a kernel's axes as a nest: which way its lanes run, and whether its loop is split among tasks. All
 * follows from shapes alone, so sums keep their order. */
#include "codegen/llvm/gpu.h"
#include "codegen/loops/loops.h"
#include "codegen/loops/nest.h"

#include <stdlib.h>

enum {
    MAX_UNROLLED_MAP = 300, /* costs, after unrolling */
    MAX_UNROLLED_LOOP = 600,
    MAX_UNROLLED_WINDOW = 1200,
    MAX_TAPS = 49,
    MAX_LOOP = 1 << 16,      /* steps of one thread */
    WORTH_STAGING = 1 << 15, /* elements */
    WORTH_JOINING = 1 << 20, /* elements: fewer would leave a GPU short of threads */

    /* Times, in vector operations. */
    GATHERED_ELEMENT = 3,
    FOLDING_LANES = 8,
};

/* Where the lanes run: along a row axis, or along one axis of each loop. */
typedef struct {
    AxisSet loops[MAX_LOOPS];
    AxisList runs[MAX_LOOPS]; /* of each loop */
    int loop_count;
    AxisList row_run; /* empty unless the lanes run down */
} LaneDirection;

/* A rough time for the part of a kernel inside `loop`, with lanes along `run`. */
static double estimate(const Target *t, const Kernel *k, AxisSet loop, const AxisList *run) {
    AxisSet lanes = axis_set(run);
    double full = t->gpu ? WARP : cpu_register_lanes(t, k, lanes);
    double width = MIN(full, (double)kernel_size(k, lanes));
    double each = kernel_cost(k, loop) / (t->gpu ? full : width);
    Accesses accesses = kernel_accesses(k);
    FOR_EACH(access, accesses) {
        if (!(axes_of(k, access->index) & loop)) continue;
        int64_t stride = llabs(index_stride(k, access->index, run->at[run->count - 1]));
        each += stride <= 1 ? 1 / width : stride <= SHORT_AXIS ? (double)stride / width : GATHERED_ELEMENT;
    }
    double folding = lanes & loop ? FOLDING_LANES : 0;
    return (double)kernel_size(k, k->rows) * ((double)kernel_size(k, loop) * each + folding);
}

/* Lanes meet the elements of an argmin or argmax in order, so its loop keeps the order of its axes. */
static double best_run(const Target *t, const Kernel *k, AxisSet loop, AxisList *best) {
    if (has_arg_reduce(k)) {
        *best = axis_list(loop);
        return estimate(t, k, loop, best);
    }
    double least = 0;
    FOR_AXES(axis, loop) {
        AxisList run = run_ending_at(k, axis, loop);
        double time = estimate(t, k, loop, &run);
        if (least && time > least) continue;
        least = time;
        *best = run;
    }
    return least;
}

static LaneDirection choose_direction(const Target *t, const Kernel *k) {
    LaneDirection d = {0};
    d.loop_count = kernel_loops(k, d.loops);
    double least = 0;
    for (int i = 0; i < d.loop_count; i++) least += best_run(t, k, d.loops[i], &d.runs[i]);
    FOR_AXES(axis, k->rows) {
        AxisList run = run_ending_at(k, axis, k->rows);
        double time = 0;
        for (int i = 0; i < d.loop_count; i++) time += estimate(t, k, d.loops[i], &run);
        if (time > least) continue;
        least = time;
        d.row_run = run;
    }
    return d;
}

/* Whether a load that moves along one of the axes `among` takes windows that overlap, and neighbouring rows
 * read neighbouring elements. */
static bool loads_windows(const Kernel *k, AxisSet among) {
    FOR_EACH(v, k->values) {
        if (v->kind != VALUE_LOAD || !k->rows || !(v->axes & ~k->rows) || !(v->axes & among)) continue;
        int64_t stride = llabs(index_stride(k, v->args[0], last_axis(k->rows)));
        if (stride && stride <= SHORT_AXIS && kernel_size(k, v->axes) / 2 >= v->number) return true;
    }
    return false;
}

/* Whether the positions along a short row axis share work or cache lines in the loops. */
static bool is_worth_unrolling(const Kernel *k, int axis) {
    int64_t extent = k->extents[axis];
    bool loops_fit = extent * kernel_cost(k, ~k->rows) <= MAX_UNROLLED_LOOP;
    /* The axis may run along a window, as in the gradient of a depthwise kernel. */
    if (loads_windows(k, axis_bit(axis)) && extent * extent <= MAX_TAPS) return loops_fit;
    int shared = 0;
    FOR_EACH(v, k->values)
        if (v->kind == VALUE_OP && v->axes & ~k->rows && !(v->axes & axis_bit(axis)))
            shared += op_info[v->op].cost;
    if (extent > SHORT_AXIS)
        return extent <= MAX_COORDINATES && shared >= 2 * extent &&
               extent * kernel_cost(k, axis_bit(axis)) <= MAX_UNROLLED_LOOP;
    FOR_EACH(v, k->values)
        if (v->kind == VALUE_LOAD && v->axes & ~k->rows && llabs(index_stride(k, v->args[0], axis)) <= 1)
            return loops_fit;
    return false;
}

/* The axes that become AXIS_ROW when lanes run along `run`. A GPU takes all rows as one axis; a CPU takes
 * more than the run only if that is too short to fill a register. */
static AxisList row_axes(const Target *t, const Kernel *k, AxisList run) {
    int lanes = cpu_register_lanes(t, k, axis_set(&run));
    for (AxisSet rest = k->rows; (rest &= ~axis_set(&run));) {
        if (!t->gpu && 2 * kernel_size(k, axis_set(&run)) > lanes) break;
        run = axis_list_with(axis_bit(last_axis(rest)), &run);
    }
    return run;
}

static AxisTiling tiling_along(const Target *t, const Kernel *old, const AxisList *run, const Nest *n,
                               int axis) {
    int lanes = (t->gpu ? gpu_lanes : cpu_lanes)(t, n->kernel, axis, kernel_size(old, axis_set(run)));
    return (AxisTiling){axis, lanes, 1, 1};
}

static Nest arrange(const Target *t, const Kernel *k, const LaneDirection *d) {
    Nest n = {.loop_count = d->loop_count, .down = d->row_run.count > 0 || !d->loop_count};
    AxisList lists[AXIS_LOOP + MAX_LOOPS] = {0};
    lists[AXIS_ROW] = n.down ? row_axes(t, k, d->row_run) : axis_list(k->rows);
    lists[AXIS_OUTER] = axis_list(k->rows & ~axis_set(&lists[AXIS_ROW]));
    for (int i = 0; i < d->loop_count; i++) lists[AXIS_LOOP + i] = axis_list_with(d->loops[i], &d->runs[i]);
    n.kernel = join_axes(k, lists, AXIS_LOOP + d->loop_count);

    n.rows = n.down ? tiling_along(t, k, &d->row_run, &n, AXIS_ROW) : (AxisTiling){AXIS_ROW, 1, 1, 1};
    for (int i = 0; i < d->loop_count; i++)
        n.loops[i] = n.down ? (AxisTiling){AXIS_LOOP + i, 1, 1, 1}
                            : tiling_along(t, k, &d->runs[i], &n, AXIS_LOOP + i);
    return n;
}

/* How much of the loop each part takes, or 0 if it stays whole. */
static int64_t part_length(const Nest *n, int64_t parts) {
    if (!is_one_pass(n->kernel)) return 0;
    int64_t step = tiling_step(n->loops[0]), steps = ceil_div(n->kernel->extents[AXIS_LOOP], step);
    int64_t part_steps = MIN(MAX_LOOP, power_of_two_at_least(steps / MAX(parts, 1)));
    return part_steps < steps && part_steps * step > 1 ? part_steps * step : 0;
}

static void plan_nest(Planner *p, const Kernel *k, const LaneDirection *d) {
    const Target *t = planner_target(p);
    Nest n = arrange(t, k, d);
    int64_t parts = t->gpu ? gpu_tile_nest(t, &n) : cpu_tile_nest(&n);
    n.part_length = part_length(&n, parts);
    if (n.part_length)
        plan_in_parts(p, n);
    else
        launch_nest(p, &n);
}

/* A CPU cannot fill its vectors from a loop made of short separate runs, as in a batch norm. Returns the axes
 * to leave for a second stage, so that each stage has one run; or none. */
static AxisSet second_stage(const Target *t, const Kernel *k, const LaneDirection *d) {
    AxisSet run = axis_set(&d->runs[0]), rest = d->loops[0] & ~run;
    if (t->gpu || d->row_run.count || !rest || kernel_size(k, run) % cpu_register_lanes(t, k, run) == 0)
        return 0;
    if (!is_one_pass(k) || kernel_size(k, k->rows | d->loops[0]) < WORTH_STAGING) return 0;
    return kernel_size(k, rest) < kernel_size(k, run) ? rest : run;
}

void plan_reduce(Planner *p, Kernel *k) {
    const Target *t = planner_target(p);
    FOR_AXES(axis, k->rows)
        if (is_worth_unrolling(k, axis)) {
            k = unroll_axis(k, axis);
            break;
        }
    LaneDirection direction = choose_direction(t, k);
    AxisSet later = second_stage(t, k, &direction);
    if (later)
        plan_in_stages(p, k, later);
    else
        plan_nest(p, k, &direction);
}

static AxisList last_run(const Kernel *k) {
    return k->rows ? run_ending_at(k, last_axis(k->rows), k->rows) : axis_list(0);
}

/* Whether a map is over many points or colours, so that a CPU's lanes should take one each. */
static bool is_over_points(const Kernel *k, const AxisList *run) {
    int64_t length = kernel_size(k, axis_set(run));
    return run->count == 1 && length <= SHORT_AXIS && kernel_size(k, k->rows) >= MAX_LANES * length &&
           length * kernel_cost(k, k->rows) <= MAX_UNROLLED_MAP;
}

/* Whether a position along `axis` loads what one of the next few loads too, as in a stencil. */
static bool shares_loads(const Kernel *k, int axis) {
    Accesses accesses = kernel_accesses(k);
    FOR_EACH(first, accesses) {
        int64_t step = first->load ? index_factor(k, first->index, axis) : 0;
        FOR_EACH(later, accesses)
            for (int distance = 1; step && later->buffer == first->buffer && distance <= 2; distance++)
                if (index_follows(k, later->index, first->index, distance * step)) return true;
    }
    return false;
}

/* A stencil takes a few neighbouring rows at once, or a GPU would fetch each several times from L2. */
static Kernel *join_neighbouring_rows(Kernel *k, const AxisList *run) {
    AxisSet others = k->rows & ~axis_set(run);
    if (!others || k->axis_count == MAX_AXES || kernel_size(k, k->rows) < WORTH_JOINING) return k;
    int axis = last_axis(others), rows = MIN(SHORT_AXIS, MAX_UNROLLED_LOOP / kernel_cost(k, k->rows));
    while (rows > 1 && k->extents[axis] % rows) rows--;
    return rows > 1 && shares_loads(k, axis) ? unroll_axis(split_axis(k, axis, rows), axis + 1) : k;
}

static void plan_map(Planner *p, Kernel *k) {
    bool gpu = planner_target(p)->gpu;
    AxisList run = last_run(k);
    if (!gpu && is_over_points(k, &run)) {
        k = unroll_axis(k, run.at[0]);
        run = last_run(k);
    }
    if (plan_transposing_map(p, k, &run)) return;
    if (gpu) k = join_neighbouring_rows(k, &run);
    plan_nest(p, k, &(LaneDirection){.row_run = last_run(k)});
}

static bool is_map(const Kernel *k) {
    FOR_EACH(store, k->stores)
        if (axes_of(k, store->index) != axes_of(k, k->stores.at[0].index)) return false;
    return !kernel_find(k, VALUE_REDUCE);
}

/* Whether it reduces small windows that overlap. Written out, those are a stencil. */
static bool slides_a_window(const Kernel *k) {
    AxisSet loops[MAX_LOOPS];
    if (kernel_loops(k, loops) != 1 || !is_one_pass(k) || kernel_size(k, loops[0]) > MAX_TAPS ||
        kernel_size(k, loops[0]) * kernel_cost(k, loops[0]) > MAX_UNROLLED_WINDOW)
        return false;
    FOR_EACH(store, k->stores)
        if (axes_of(k, store->index) & loops[0]) return false;
    return loads_windows(k, ~k->rows);
}

void plan_loops(Planner *p, Kernel *k) {
    if (is_map(k)) k->rows = axes_of(k, k->stores.at[0].index);
    k = split_axes(k);
    if (slides_a_window(k)) {
        k = unroll_all_but(k, k->rows);
        k->rows = axes_of(k, k->stores.at[0].index);
    }
    (is_map(k) ? plan_map : plan_reduce)(p, k);
}

void emit_in_one_task(Builder *b, Kernel *k, int threads) {
    const Target *t = builder_target(b);
    bool maps = is_map(k);
    if (maps) k->rows = axes_of(k, k->stores.at[0].index);
    k = split_axes(k);
    LaneDirection direction = maps ? (LaneDirection){.row_run = last_run(k)} : choose_direction(t, k);
    Nest n = arrange(t, k, &direction);
    if (t->gpu)
        gpu_tile_block(&n, threads);
    else
        n.span = round_up(n.kernel->extents[AXIS_ROW], MAX_LANES);
    emit_whole_nest(b, &n);
}
