/* Tasks for a tiled product, and the kernel that adds up its parts. */
#include "codegen/dot/common/tiling.h"
#include "codegen/llvm/gpu.h"

enum {
    MAX_PART = 1 << 15,           /* of k: keeps a long sum blocked, at little cost in memory */
    BAND_TILES = 8,               /* a wave of GPU blocks then covers a near square, which stays in L2 */
    PARTS_AT_ONCE = 8,            /* loads in flight while parts are added */
    MAX_ADDED_IN_BLOCK = 1 << 15, /* elements: more would take one block longer than a launch */
    FINISH_WIDTH = 128,           /* vectors in a task of the second kernel */
};

int fitting_size(int64_t extent, int least, int most) {
    return (int)MIN(power_of_two_at_least(MAX(extent, least)), most);
}

int64_t tile_count(const Dot *dot, int64_t rows, int64_t columns) {
    return dot->batch * ceil_div(dot->m, rows) * ceil_div(dot->n, columns);
}

Val wide_enough(Val index, const Dot *dot, int64_t count) {
    bool huge = MAX(MAX(dot->m, dot->n), MAX(dot->k, count)) > INT32_MAX / 2;
    return huge ? v_convert(index, XJ_I64) : index;
}

Tiling tiling_new(Planner *p, const Dot *dot, int64_t rows, int64_t columns, int64_t step, int64_t parts) {
    Tiling t = {.dot = dot, .rows = rows, .columns = columns};
    t.depth = round_up(MIN(ceil_div(dot->k, MAX(parts, 1)), MAX_PART), step);
    t.parts = ceil_div(dot->k, t.depth);
    if (t.parts == 1) return t;
    t.partials = plan_temporary(p, tiling_tasks(&t) * rows * columns * dtype_bytes(dot->accumulator));
    if (planner_target(p)->gpu && t.parts * MIN(rows, dot->m) * MIN(columns, dot->n) <= MAX_ADDED_IN_BLOCK)
        t.counters = plan_counters(p, tile_count(dot, rows, columns));
    return t;
}

Task tiling_task(Builder *b, const Tiling *t, Val index) {
    const Dot *dot = t->dot;
    int64_t down = ceil_div(dot->m, t->rows), across = ceil_div(dot->n, t->columns);
    int64_t band = builder_target(b)->gpu ? MIN(BAND_TILES * MAX(t->columns / t->rows, 1), down) : 1;
    index = wide_enough(index, dot, 0);

    Val tile = take_coordinate(&index, down * across);
    Val in_band = take_coordinate(&tile, band * across);
    Val first = v_mul(tile, band);
    Val height = down % band ? v_min(v_sub(down, first), band) : v_int(b, first.type, band);

    Task task = {.row = v_mul(v_add(first, v_rem(in_band, height)), t->rows),
                 .column = v_mul(v_div(in_band, height), t->columns),
                 .part = take_coordinate(&index, t->parts)};
    task.batch = index;
    task.k_begin = v_mul(task.part, t->depth);
    task.k_end = t->parts > 1 ? v_min(v_add(task.k_begin, t->depth), dot->k) : v_int(b, index.type, dot->k);
    return task;
}

static Val partial_at(Builder *b, const Tiling *t, Val part, Place at, AccessMode access) {
    const Dot *dot = t->dot;
    Val matrix = v_add(v_mul(v_convert(part, XJ_I64), dot->batch), at.batch);
    Val row = v_add(v_mul(matrix, round_up(dot->m, t->rows)), at.row);
    Val offset = v_add(v_mul(row, round_up(dot->n, t->columns)), at.column);
    return v_at(v_buffer(b, t->partials, dot->accumulator, access), offset);
}

static int aligned_lanes(DType type, int lanes) { return MIN(lanes, BUFFER_ALIGNMENT / dtype_bytes(type)); }

void tiling_write(Builder *b, const Tiling *t, const Task *task, Val row, Val column, Val sums) {
    const Dot *dot = t->dot;
    bool inside =
        builder_target(b)->gpu ? dot->m % t->rows == 0 && dot->n % t->columns == 0 : dot->n % sums.lanes == 0;
    Place at = {task->batch, v_add(task->row, row), v_add(task->column, column), inside};
    if (t->parts == 1)
        dot_write(b, dot, at, sums);
    else
        v_store_masked(partial_at(b, t, task->part, at, ACCESS_WRITE), sums,
                       aligned_lanes(sums.type, sums.lanes), NO_VAL);
}

/* The lanes are aligned_lanes. */
static void add_parts_at(Builder *b, const Tiling *t, Place at, int lanes) {
    const Dot *dot = t->dot;
    at.inside = dot->n % lanes == 0;
    int at_once = (int)MIN(t->parts, PARTS_AT_ONCE);
    Var total = var_new(v_splat(v_int(b, dot->accumulator, 0), lanes));
    FOR_RANGE(b, first, 0, t->parts, at_once) {
        Val sum = NO_VAL;
        for (int i = 0; i < at_once; i++) {
            Val part = v_add(first, i);
            Val x = v_load(partial_at(b, t, v_min(part, t->parts - 1), at, ACCESS_READ), lanes);
            sum = i ? v_select(v_lt(part, t->parts), v_add(sum, x), sum) : x;
        }
        var_set(total, v_add(var_get(total), sum));
    }
    dot_write(b, dot, at, var_get(total));
}

static void add_parts(Builder *b, const Tiling *t, Val vector, int lanes) {
    Place at = {.column = v_mul(take_coordinate(&vector, ceil_div(t->dot->n, lanes)), lanes)};
    at.row = take_coordinate(&vector, t->dot->m);
    at.batch = vector;
    add_parts_at(b, t, at, lanes);
}

void tiling_end_task(Builder *b, const Tiling *t, const Task *task, int threads) {
    if (!t->counters) return;
    const Dot *dot = t->dot;
    int lanes = aligned_lanes(dot->accumulator, 4);
    Val down = v_add(v_mul(task->batch, ceil_div(dot->m, t->rows)), v_div(task->row, t->rows));
    Val tile = v_add(v_mul(down, ceil_div(dot->n, t->columns)), v_div(task->column, t->columns));
    IF(b, gpu_arrives_last(v_at(v_buffer(b, t->counters, XJ_U32, ACCESS_UPDATE), tile), t->parts)) {
        FOR_RANGE(b, vector, gpu_thread(b), MIN(t->rows, dot->m) * t->columns / lanes, threads) {
            Val row = vector, column = v_mul(take_coordinate(&row, t->columns / lanes), lanes);
            Place at = {task->batch, v_add(task->row, row), v_add(task->column, column)};
            IF(b, v_and(v_lt(at.row, dot->m), v_lt(at.column, dot->n))) add_parts_at(b, t, at, lanes);
        }
    }
}

static void plan_finish(Planner *p, const Tiling *t) {
    const Dot *dot = t->dot;
    const Target *target = planner_target(p);
    int lanes = aligned_lanes(dot->accumulator, 4);
    int64_t vectors = dot->batch * dot->m * ceil_div(dot->n, lanes);
    Builder *b = plan_begin_kernel(p);
    FOR_TASKS(b, task) {
        Val first = v_mul(wide_enough(task, dot, vectors), FINISH_WIDTH);
        if (target->gpu) {
            Val vector = v_add(first, gpu_thread(b));
            IF(b, v_lt(vector, vectors)) add_parts(b, t, vector, lanes);
        } else {
            FOR_RANGE(b, vector, first, v_min(v_add(first, FINISH_WIDTH), vectors), 1)
                add_parts(b, t, vector, lanes);
        }
    }
    plan_end_kernel(p, b,
                    (Launch){.skeleton = "finish",
                             .method = "adds the parts of k, then runs the epilogue",
                             .tasks = ceil_div(vectors, FINISH_WIDTH),
                             .threads = target->gpu ? FINISH_WIDTH : 0,
                             .work = vectors * lanes * (t->parts + dot->epilogue_cost)});
}

void tiling_end(Planner *p, Builder *b, const Tiling *t, Launch launch) {
    const Dot *dot = t->dot;
    int64_t results = dot->batch * dot->m * dot->n;
    launch.skeleton = "dot";
    launch.tasks = launch.tasks ?: tiling_tasks(t);
    launch.flops = 2 * results * dot->k;
    launch.work = results * (dot->k + dot->epilogue_cost);
    if (t->parts > 1)
        launch.method = arena_printf(planner_arena(p), "%s, k in %d parts", launch.method, (int)t->parts);
    plan_end_kernel(p, b, launch);
    if (t->parts > 1 && !t->counters) plan_finish(p, t);
}
