/* The schedule of a kernel with reductions: which way its lanes run, how many threads share a row, and
 * whether its loop is split among tasks. All follow from shapes alone, so sums keep their order. */
#include "codegen/llvm/gpu.h"
#include "codegen/loops/nest.h"

#include <stdlib.h>

/* Measured on Zen 3 and an H100. */
enum {
    MOST_UNROLLED_COST = 600,
    LONGEST_LOOP = 1 << 16, /* steps of one thread */

    CPU_TASKS = 64,
    CPU_PART_WORK = 1 << 15,
    CPU_COLUMN_PART = 128, /* rows of a column that stay in cache until the next column wants their lines */
    CPU_STRIP = 8,         /* rows of a wide matrix that are read side by side, each from left to right */
    CPU_STRIP_WIDTH = 2048,

    GPU_BLOCK = 256,
    GPU_WIDEST_BLOCK = 1024,
    GPU_WAVES = 8,              /* of a split kernel's threads, so that the last matters little */
    GPU_ROW_ELEMENTS = 16,      /* of a row, in one thread's registers */
    GPU_MOST_ROW_ELEMENTS = 32, /* when the row is reused */
    GPU_STEP_COST = 800,        /* of all that a thread does in one step */
    GPU_THREADS = 1024,         /* that keep a multiprocessor busy */
    GPU_NARROWEST = 8,          /* neighbours along rows: they read a whole cache line */
    GPU_UNSPLIT_STEPS = 4,      /* take less time than a second kernel */
};

/* Where the lanes run: along a row axis, or along one axis of each loop. */
typedef struct {
    AxisSet loops[MAX_LOOPS];
    AxisList runs[MAX_LOOPS]; /* of each loop */
    int loop_count;
    AxisList row_run; /* empty unless the lanes run down */
} Direction;

/* A rough time for the part of a kernel inside `loop`, with lanes along `run`. */
static double estimate(const Target *t, const Kernel *k, AxisSet loop, const AxisList *run) {
    AxisSet lanes = axis_set(run);
    double full = t->gpu ? WARP : natural_lanes(t, k, lanes),
           width = MIN(full, (double)kernel_size(k, lanes));
    double each = kernel_cost(k, loop) / (t->gpu ? full : width);
    Touches touches = kernel_touches(k);
    FOR_EACH(touch, touches) {
        if (!(axes_of(k, touch->index) & loop)) continue;
        int64_t stride = llabs(index_stride(k, touch->index, run->at[run->count - 1]));
        each += stride <= 1 ? 1 / width : stride <= SHORT_AXIS ? (double)stride / width : 3;
    }
    double folding = lanes & loop ? 8 : 0;
    return (double)kernel_size(k, k->rows) * ((double)kernel_size(k, loop) * each + folding);
}

static bool seeks_position(const Kernel *k) {
    FOR_EACH(v, k->values)
        if (is_position(v->combine)) return true;
    return false;
}

/* Lanes meet the elements of an argmin or argmax in order, so its loop keeps the order of its axes. */
static double best_run(const Target *t, const Kernel *k, AxisSet loop, AxisList *best) {
    if (seeks_position(k)) {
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

static Direction choose_direction(const Target *t, const Kernel *k) {
    Direction d = {0};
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

/* Whether the positions along a short row axis share work or cache lines in the loops. */
static bool is_worth_unrolling(const Kernel *k, int axis) {
    if (k->extents[axis] > SHORT_AXIS || k->extents[axis] * kernel_cost(k, ~k->rows) > MOST_UNROLLED_COST)
        return false;
    Touches touches = kernel_touches(k);
    FOR_EACH(touch, touches)
        if (axes_of(k, touch->index) & ~k->rows && touch->load &&
            llabs(index_stride(k, touch->index, axis)) <= 1)
            return true;
    return false;
}

static bool streams_a_matrix(const Kernel *k) {
    Touches touches = kernel_touches(k);
    FOR_EACH(touch, touches)
        if (axes_of(k, touch->index) & axis_bit(AXIS_ROW) && axes_of(k, touch->index) >> AXIS_LOOP)
            return true;
    return false;
}

/* These two set the gaits, given their lanes, and return into how many parts the first loop should go. */
static int64_t pace_cpu(Nest *n) {
    const Kernel *k = n->kernel;
    int64_t length = k->extents[AXIS_LOOP];
    int64_t work = length * n->rows.lanes * kernel_cost(k, axis_bit(AXIS_LOOP));
    n->span = n->rows.lanes * MAX(1, CPU_PART_WORK / 8 / work);
    int64_t parts = MIN(ceil_div(CPU_TASKS, nest_tasks(n)), work / CPU_PART_WORK);
    if (nest_tasks(n) >= CPU_TASKS / 4) parts = 1;
    if (!n->down || k->extents[AXIS_ROW] <= n->rows.lanes || !streams_a_matrix(k) || !is_one_pass(n->kernel))
        return parts;
    if (length < 8 * CPU_STRIP || length * k->extents[AXIS_ROW] < CPU_PART_WORK || seeks_position(k))
        return MAX(parts, length / CPU_COLUMN_PART);
    n->strip = CPU_STRIP;
    n->span = CPU_STRIP_WIDTH;
    return MIN(length / (4 * CPU_STRIP),
               MAX(length / (CPU_STRIP * CPU_COLUMN_PART) + 2, CPU_TASKS / nest_tasks(n)));
}

static int most_copies(const Nest *n, const Gait *loop, int elements) {
    int lanes = loop->lanes * n->rows.lanes, cost = kernel_cost(n->kernel, axis_bit(loop->axis));
    return MAX(1, MIN(elements, GPU_STEP_COST / (n->down ? 2 : 1) / cost) / lanes);
}

/* How many threads share a row, when they lie along it. */
static int threads_along(const Nest *n, int64_t wanted) {
    int64_t threads = 1, rows = n->kernel->extents[AXIS_ROW];
    for (const Gait *loop = n->loops; loop < n->loops + n->loop_count; loop++) {
        int64_t vectors = n->kernel->extents[loop->axis] / loop->lanes;
        int64_t own = MAX(vectors / most_copies(n, loop, GPU_ROW_ELEMENTS),
                          MIN(vectors, MAX(GPU_NARROWEST, wanted / rows)));
        threads = MAX(threads, power_of_two_at_most(own + own / 2));
    }
    bool narrow = rows * GPU_BLOCK >= wanted ||
                  n->kernel->extents[AXIS_LOOP] > GPU_UNSPLIT_STEPS * GPU_ROW_ELEMENTS * GPU_WIDEST_BLOCK;
    return (int)MIN(threads, narrow && is_one_pass(n->kernel) ? GPU_BLOCK : GPU_WIDEST_BLOCK);
}

static int64_t pace_gpu(const Target *t, Nest *n) {
    const Kernel *k = n->kernel;
    int64_t wanted = (int64_t)t->multiprocessors * GPU_THREADS;
    while (n->rows.lanes > 1 && k->extents[AXIS_ROW] / n->rows.lanes * WARP < wanted && !streams_a_matrix(k))
        n->rows.lanes /= 2;
    int64_t rows = k->extents[AXIS_ROW] / n->rows.lanes;
    int threads;
    if (n->down) {
        int least = streams_a_matrix(k) ? MAX(GPU_NARROWEST, WARP / n->rows.lanes) : GPU_NARROWEST;
        int64_t across =
            MIN(power_of_two_at_least(rows), rows >= 2 * WARP * t->multiprocessors ? WARP : least);
        int64_t along =
            power_of_two_at_least(MIN(ceil_div(2 * wanted, rows), k->extents[AXIS_LOOP] / SHORT_AXIS));
        threads = (int)MIN(along, GPU_BLOCK / across);
        n->rows.threads = (int)MAX(across, MIN(power_of_two_at_least(rows), GPU_BLOCK / threads));
    } else {
        threads = threads_along(n, wanted);
        n->rows.threads = (int)MAX(1, MIN(power_of_two_at_least(rows), GPU_BLOCK / threads));
    }
    n->rows.threads = MAX(n->rows.threads, WARP / threads);
    n->span = gait_step(n->rows);
    for (Gait *loop = n->loops; loop < n->loops + n->loop_count; loop++) {
        int64_t steps = ceil_div(k->extents[loop->axis], (int64_t)threads * loop->lanes);
        loop->threads = threads;
        loop->copies = steps <= most_copies(n, loop, GPU_MOST_ROW_ELEMENTS)
                           ? (int)steps
                           : (int)power_of_two_at_most(most_copies(n, loop, GPU_ROW_ELEMENTS));
    }
    int64_t steps = ceil_div(k->extents[AXIS_LOOP], gait_step(n->loops[0])),
            running = nest_tasks(n) * nest_threads(n);
    int64_t enough =
        wanted / (streams_a_matrix(k) || !n->down ? 2 : 4); /* only loads need more to hide them */
    if (steps <= GPU_UNSPLIT_STEPS || running >= enough) return 1;
    return MIN(ceil_div(GPU_WAVES * wanted, running), steps / 2);
}

static Nest arrange(const Target *t, const Kernel *k, const Direction *d) {
    AxisList lists[AXIS_LOOP + MAX_LOOPS] = {[AXIS_ROW] = axis_list(k->rows)};
    Nest n = {.rows = {AXIS_ROW, 1, 1, 1}, .loop_count = d->loop_count, .down = d->row_run.count > 0};
    if (n.down) group_rows(t, k, d->row_run, lists);
    for (int i = 0; i < d->loop_count; i++) lists[AXIS_LOOP + i] = axis_list_with(d->loops[i], &d->runs[i]);
    n.kernel = join_axes(k, lists, AXIS_LOOP + d->loop_count);
    if (n.down) n.rows.lanes = choose_lanes(t, n.kernel, AXIS_ROW, kernel_size(k, axis_set(&d->row_run)));
    for (int i = 0; i < d->loop_count; i++) {
        int lanes =
            n.down ? 1 : choose_lanes(t, n.kernel, AXIS_LOOP + i, kernel_size(k, axis_set(&d->runs[i])));
        n.loops[i] = (Gait){AXIS_LOOP + i, lanes, 1, 1};
    }
    return n;
}

/* A CPU cannot fill its vectors from a loop made of short separate runs, as in a batch norm. Returns the axes
 * to leave for a second stage, so that each stage has one run; or none. */
static AxisSet second_stage(const Target *t, const Kernel *k, const Direction *d) {
    AxisSet run = axis_set(&d->runs[0]), rest = d->loops[0] & ~run;
    if (t->gpu || d->row_run.count || !rest || kernel_size(k, run) % natural_lanes(t, k, run) == 0) return 0;
    if (!is_one_pass(k) || kernel_size(k, k->rows | d->loops[0]) < CPU_PART_WORK) return 0;
    return kernel_size(k, rest) < kernel_size(k, run) ? rest : run;
}

void plan_reduce(Planner *p, Kernel *k) {
    const Target *t = planner_target(p);
    FOR_AXES(axis, k->rows)
        if (is_worth_unrolling(k, axis)) {
            k = unroll_axis(k, axis);
            break;
        }
    Direction direction = choose_direction(t, k);
    AxisSet later = second_stage(t, k, &direction);
    if (later) {
        plan_in_stages(p, k, later);
        return;
    }
    Nest n = arrange(t, k, &direction);
    int64_t parts = t->gpu ? pace_gpu(t, &n) : pace_cpu(&n);
    int64_t step = gait_step(n.loops[0]), steps = ceil_div(n.kernel->extents[AXIS_LOOP], step);
    int64_t part_steps = MIN(LONGEST_LOOP, power_of_two_at_least(steps / MAX(parts, 1)));
    if ((parts < 2 && steps <= LONGEST_LOOP) || part_steps >= steps || part_steps * step < 2 ||
        !is_one_pass(n.kernel)) {
        n.strip = 0;
        launch_nest(p, &n);
        return;
    }
    n.part_length = part_steps * step;
    plan_in_parts(p, n);
}
