/* The tiling and launch configuration of a nest on a GPU: how many lanes and copies for a thread, how many
 * threads for a row, and in how many parts. */
#include "codegen/llvm/gpu.h"
#include "codegen/loops/nest.h"

/* Measured on an H100. */
enum {
    MAP_BLOCK = 128,
    MAP_FILLING = 256, /* threads on each multiprocessor, before any takes more than one element */
    MAP_ELEMENTS = 4,  /* for a thread: more would be a little faster, and slower to compile */
    LIGHT_COST = 12,   /* up to this a thread takes twice as many, so that enough loads are in flight */
    HEAVY_COST = 500,  /* past this it takes one */

    BLOCK = 256,
    MAX_BLOCK = 1024,
    BUSY_THREADS = 1024,   /* that keep a multiprocessor busy */
    WAVES = 8,             /* of a split kernel's threads, so that the last matters little */
    ROW_ELEMENTS = 16,     /* of a row, in one thread's registers */
    MAX_ROW_ELEMENTS = 32, /* if that spares it a loop */
    STEP_COST = 800,       /* of all that a thread does in one step */
    MIN_NEIGHBOURS = 8,    /* their vectors make up a cache line */
    UNSPLIT_STEPS = 4,     /* take less time than a second kernel */
};

int gpu_lanes(const Target *t, const Kernel *k, int axis, int64_t run) {
    if (kernel_cost(k, axis_bit(axis)) > HEAVY_COST) return 1;
    int widest = 0;
    Accesses accesses = kernel_accesses(k);
    FOR_EACH(access, accesses)
        if (axes_of(k, access->index) & axis_bit(axis))
            widest = MAX(widest, MAX(2, dtype_bytes(access->dtype)));
    return (int)common_divisor(run, t->vector_bytes / (widest ? widest : 4));
}

static void tile_map(const Target *t, Nest *n) {
    int64_t size = n->kernel->extents[AXIS_ROW], filling = (int64_t)t->multiprocessors * MAP_FILLING;
    int cost = kernel_cost(n->kernel, axis_bit(AXIS_ROW));
    int elements = cost > HEAVY_COST ? 1 : MAX(n->rows.lanes, MAP_ELEMENTS);
    if (cost <= LIGHT_COST) elements = 2 * MAP_ELEMENTS;
    while (elements > 1 && size < filling * elements) elements /= 2;
    if (cost > LIGHT_COST) n->rows.lanes = MIN(n->rows.lanes, elements);
    if (cost > LIGHT_COST) elements /= n->kernel->stores.count; /* each has loads of its own in flight */
    n->rows.copies = MAX(1, elements / n->rows.lanes);
    n->rows.threads = (int)MIN(MAP_BLOCK, MAX(WARP, power_of_two_at_least(size / n->rows.lanes)));
    n->span = tiling_step(n->rows);
}

static bool waits_for_loads(const Nest *n) { return !n->down || nest_streams_a_matrix(n); }

/* The most copies that give a thread no more than `elements`, nor too much code. */
static int most_copies(const Nest *n, const AxisTiling *loop, int elements) {
    int budget = !n->down ? STEP_COST : waits_for_loads(n) ? STEP_COST / 2 : STEP_COST / 4;
    int affordable = budget / kernel_cost(n->kernel, axis_bit(loop->axis));
    return MAX(1, MIN(elements, affordable) / (loop->lanes * n->rows.lanes));
}

/* These two set the threads that a block has for different rows, and return those that share one row. */
static int share_along(Nest *n, int64_t wanted) {
    const int64_t *extents = n->kernel->extents;
    int64_t threads = 1, rows = extents[AXIS_ROW];
    for (const AxisTiling *loop = n->loops; loop < n->loops + n->loop_count; loop++) {
        int64_t vectors = extents[loop->axis] / loop->lanes;
        int64_t to_hold_it = vectors / most_copies(n, loop, ROW_ELEMENTS);
        int64_t to_fill_gpu = MIN(vectors, MAX(MIN_NEIGHBOURS, wanted / rows));
        threads = MAX(threads, power_of_two_at_most(MAX(to_hold_it, to_fill_gpu) * 3 / 2));
    }
    bool will_split = extents[AXIS_LOOP] > UNSPLIT_STEPS * ROW_ELEMENTS * MAX_BLOCK;
    bool has_blocks_enough = is_one_pass(n->kernel) && (will_split || rows * BLOCK >= wanted);
    threads = MIN(threads, has_blocks_enough ? BLOCK : MAX_BLOCK);
    n->rows.threads = (int)MAX(1, MIN(power_of_two_at_least(rows), BLOCK / threads));
    return (int)threads;
}

static int share_down(const Target *t, Nest *n, int64_t wanted) {
    const int64_t *extents = n->kernel->extents;
    bool streams = nest_streams_a_matrix(n);
    while (!streams && n->rows.lanes > 1 && extents[AXIS_ROW] / n->rows.lanes * WARP < wanted)
        n->rows.lanes /= 2;

    int64_t vectors = extents[AXIS_ROW] / n->rows.lanes, all = power_of_two_at_least(vectors);
    int64_t neighbours = streams ? MAX(MIN_NEIGHBOURS, WARP / n->rows.lanes) : MIN_NEIGHBOURS;
    if (vectors >= 2 * WARP * t->multiprocessors) neighbours = WARP;
    neighbours = MIN(neighbours, all);
    int64_t to_fill_gpu = MIN(ceil_div(2 * wanted, vectors), extents[AXIS_LOOP] / UNSPLIT_STEPS);
    int threads = (int)MIN(power_of_two_at_least(to_fill_gpu), BLOCK / neighbours);
    n->rows.threads = (int)MAX(neighbours, MIN(all, BLOCK / threads));
    return threads;
}

/* Shares each loop among `threads`. It takes one step if that gives a thread at most `most_elements`. */
static void tile_loops(Nest *n, int threads, int most_elements) {
    for (AxisTiling *loop = n->loops; loop < n->loops + n->loop_count; loop++) {
        int64_t steps = ceil_div(n->kernel->extents[loop->axis], (int64_t)threads * loop->lanes);
        bool needs_loop = steps > most_copies(n, loop, most_elements);
        loop->threads = threads;
        loop->copies = (int)(needs_loop ? power_of_two_at_most(most_copies(n, loop, ROW_ELEMENTS)) : steps);
    }
    n->span = tiling_step(n->rows);
}

int64_t gpu_tile_nest(const Target *t, Nest *n) {
    if (!n->loop_count) {
        tile_map(t, n);
        return 1;
    }
    int64_t wanted = (int64_t)t->multiprocessors * BUSY_THREADS;
    int threads = n->down ? share_down(t, n, wanted) : share_along(n, wanted);
    n->rows.threads = MAX(n->rows.threads, WARP / threads);
    tile_loops(n, threads, MAX_ROW_ELEMENTS);

    int64_t steps = ceil_div(n->kernel->extents[AXIS_LOOP], tiling_step(n->loops[0]));
    int64_t running = nest_tasks(n) * nest_threads(n);
    if (steps <= UNSPLIT_STEPS || running >= wanted / (waits_for_loads(n) ? 2 : 4)) return 1;
    return MIN(ceil_div(WAVES * wanted, running), steps / 2);
}

/* Latency is all that counts, so threads come before lanes. */
void gpu_tile_block(Nest *n, int threads) {
    const int64_t *extents = n->kernel->extents;
    int64_t rows = power_of_two_at_least(extents[AXIS_ROW]), length = n->loop_count ? extents[AXIS_LOOP] : 1;
    while (n->rows.lanes > 1 && rows < (int64_t)n->rows.lanes * threads) n->rows.lanes /= 2;
    int64_t sharing = MIN(MAX(1, threads / rows), power_of_two_at_most(MAX(1, length / UNSPLIT_STEPS)));
    if (!n->down) sharing = MAX(sharing, MIN(WARP, power_of_two_at_most(MAX(1, length / MAX_ROW_ELEMENTS))));
    n->rows.threads = threads / (int)sharing;
    tile_loops(n, (int)sharing, ROW_ELEMENTS);
}
