/* Emits a nest. A CPU is the case of one thread with wide lanes. */
#include "codegen/loops/nest.h"

#include "codegen/llvm/gpu.h"
#include "codegen/loops/partial.h"
#include "codegen/math/elementwise.h"

#include <math.h>

enum {
    MAX_RUN = 128,            /* of additions into one accumulator, before the sum is taken in blocks */
    WORTH_KEEPING = 8,        /* the cost of a value that a CPU saves for a later pass, and does not redo */
    MAX_KEPT_BYTES = 1 << 20, /* for each such value */
};

/* One trip along a loop: the reductions that need no later ones, and the stores that are ready. */
typedef struct {
    AxisTiling tiling;
    VEC(Ref) reduces, roots; /* the roots are all that it computes */
    VEC(const Store *) stores;
} Pass;

typedef struct {
    Builder *b;
    const Nest *nest;
    const Kernel *k;
    Arena *arena;
    Scope *top;
    VEC(Pass) passes;
    VEC(Store) row_stores; /* those that are in no pass */
    int *first_pass;       /* by Ref: the first to compute it, counting from 1 */
    Val *kept;             /* by Ref: the row buffer that holds it for later passes */
    Val row_thread, loop_thread;
    Val part_start;
    Sweep resident[MAX_LOOPS]; /* a GPU's single step along a loop, whose values stay in registers */
} Emitter;

bool nest_streams_a_matrix(const Nest *n) {
    Accesses accesses = kernel_accesses(n->kernel);
    FOR_EACH(access, accesses) {
        AxisSet axes = axes_of(n->kernel, access->index);
        if (axes & axis_bit(AXIS_ROW) && axes >> AXIS_LOOP) return true;
    }
    return false;
}

static void add_pass(Emitter *e, AxisTiling tiling, int level) {
    const Kernel *k = e->k;
    Pass pass = {tiling};
    FOR_VALUES(ref, k) {
        const Value *v = value_at(k, ref);
        if (v->over != axis_bit(tiling.axis) || v->level != level + 1) continue;
        PUSH(e->arena, pass.reduces, ref);
        for (int i = 0; i < v->count; i++) PUSH(e->arena, pass.roots, v->args[i]);
    }
    FOR_EACH(store, k->stores) {
        if (!(axes_of(k, store->index) & axis_bit(tiling.axis)) || value_at(k, store->value)->level != level)
            continue;
        PUSH(e->arena, pass.stores, store);
        PUSH(e->arena, pass.roots, store->value);
    }
    if (pass.roots.count) PUSH(e->arena, e->passes, pass);
}

/* Marks what pass `number` computes, and gives a buffer to what it is better off taking from an
 * earlier one. */
static void note_values(Emitter *e, int number, Ref ref, bool *seen) {
    const Value *v = value_at(e->k, ref);
    AxisTiling tiling = e->passes.at[number - 1].tiling;
    if (seen[ref] || !(v->axes & axis_bit(tiling.axis))) return;
    seen[ref] = true;
    int64_t length = round_up(e->k->extents[tiling.axis], tiling.lanes);
    if (!e->first_pass[ref]) {
        e->first_pass[ref] = number;
    } else if (is_element(v) && v->cost >= WORTH_KEEPING &&
               length * dtype_bytes(v->dtype) <= MAX_KEPT_BYTES) {
        if (!val_exists(e->kept[ref])) e->kept[ref] = v_scratch(e->b, v->dtype, length, 64);
        return;
    }
    for (int i = 0; i < v->count && v->kind != VALUE_CHOICE; i++) note_values(e, number, v->args[i], seen);
}

static void plan_passes(Emitter *e) {
    int levels = 0;
    FOR_EACH(store, e->k->stores) {
        levels = MAX(levels, value_at(e->k, store->value)->level);
        if (!(axes_of(e->k, store->index) >> AXIS_LOOP)) PUSH(e->arena, e->row_stores, *store);
    }
    for (int level = 0; level <= levels; level++)
        for (int i = 0; i < e->nest->loop_count; i++) add_pass(e, e->nest->loops[i], level);
    e->first_pass = NEW(e->arena, int, e->k->values.count);
    e->kept = NEW(e->arena, Val, e->k->values.count);
    if (builder_target(e->b)->gpu || e->nest->down) return;
    for (int number = 1; number <= e->passes.count; number++) {
        bool *seen = NEW(e->arena, bool, e->k->values.count);
        FOR_EACH(root, e->passes.at[number - 1].roots) note_values(e, number, *root, seen);
    }
}

/* Loads the values that earlier passes kept, and keeps those that this one is first to compute. */
static void use_row_buffers(const Emitter *e, const Pass *pass, Scope *s) {
    int number = (int)(pass - e->passes.at) + 1;
    FOR_VALUES(ref, e->k) {
        if (!val_exists(e->kept[ref]) || !(axes_of(e->k, ref) & axis_bit(s->axis))) continue;
        Val place = v_at(e->kept[ref], s->position.base);
        if (e->first_pass[ref] < number) scope_define(s, ref, v_load(place, s->lanes));
        if (e->first_pass[ref] == number) v_store(place, v_splat(scope_value(s, ref), s->lanes));
    }
}

/* While a CPU's second pass works from cache, it fetches where this row is stored, and the next row. */
static void prefetch_rows(const Emitter *e, Scope *s) {
    Accesses accesses = kernel_accesses(e->k);
    FOR_EACH(access, accesses) {
        const Value *index = value_at(e->k, access->index);
        int64_t next_row = index_factor(e->k, access->index, AXIS_ROW);
        if (index->cost || !next_row || index->axes & ~s->bound ||
            index_factor(e->k, access->index, s->axis) != 1)
            continue;
        Val array = v_buffer(e->b, access->buffer, access->dtype, access->load ? ACCESS_READ : ACCESS_WRITE);
        Val first = v_add(scope_offsets(s, access->index).base, access->load ? next_row : 0);
        for (int lane = 0; lane < s->lanes; lane += CACHE_LINE / dtype_bytes(access->dtype))
            v_prefetch(v_at(array, v_add(first, lane)));
    }
}

static void emit_step(const Emitter *e, const Pass *pass, const Accumulator *accumulators,
                      const Sweep *sweep) {
    for (int i = 0; i < sweep->count && sweep->count > 1; i++)
        FOR_EACH(root, pass->roots) scope_preload(sweep->scopes[i], *root);
    for (int i = 0; i < sweep->count; i++) {
        Scope *s = sweep->scopes[i];
        use_row_buffers(e, pass, s);
        if (pass == &e->passes.at[1] && !builder_target(e->b)->gpu && !e->nest->down) prefetch_rows(e, s);
        for (int r = 0; r < pass->reduces.count; r++) accumulate(&accumulators[r], s);
        FOR_EACH(store, pass->stores) scope_store(s, *store, NO_VAL);
    }
}

static Accumulator *new_accumulators(const Emitter *e, const Pass *pass, const Scope *row) {
    Accumulator *accumulators = NEW(e->arena, Accumulator, pass->reduces.count);
    for (int i = 0; i < pass->reduces.count; i++)
        accumulators[i] = accumulator_new(row, pass->reduces.at[i], MAX(row->lanes, pass->tiling.lanes));
    return accumulators;
}

static Accumulator *emit_span(Emitter *e, const Pass *pass, Scope *row, Val from, int64_t span) {
    Accumulator *accumulators = new_accumulators(e, pass, row);
    Sweep *resident = &e->resident[pass->tiling.axis - AXIS_LOOP];
    if (resident->outer == row) {
        emit_step(e, pass, accumulators, resident);
        return accumulators;
    }
    SWEEP(sweep, row, pass->tiling, e->loop_thread, from, span) {
        emit_step(e, pass, accumulators, &sweep);
        if (sweep.state == SWEEP_ONCE && builder_target(e->b)->gpu) *resident = sweep;
    }
    return accumulators;
}

static bool sums_floats(const Emitter *e, const Pass *pass) {
    FOR_EACH(ref, pass->reduces)
        if (value_at(e->k, *ref)->combine == COMBINE_SUM && is_float(value_at(e->k, *ref)->dtype))
            return true;
    return false;
}

/* A long sum is taken in about as many blocks as each has steps, which keeps its error small. */
static Accumulator *emit_loop(Emitter *e, const Pass *pass, Scope *row) {
    int64_t extent = e->k->extents[pass->tiling.axis], step = tiling_step(pass->tiling);
    int64_t length = e->nest->strip ?: e->nest->part_length ?: extent, steps = ceil_div(length, step);
    if (steps * pass->tiling.copies <= MAX_RUN || !sums_floats(e, pass))
        return emit_span(e, pass, row, e->part_start, length);

    int64_t block = step * power_of_two_at_least((int64_t)sqrt((double)steps));
    Accumulator *totals = new_accumulators(e, pass, row);
    Val from = val_exists(e->part_start) ? e->part_start : v_int(e->b, row->wide, 0);
    FOR_RANGE(e->b, start, from, v_min(v_add(from, length), extent), block) {
        Accumulator *inner = emit_span(e, pass, row, start, block);
        for (int i = 0; i < pass->reduces.count; i++) accumulator_merge(&totals[i], &inner[i]);
    }
    return totals;
}

static void emit_pass(Emitter *e, const Pass *pass, Scope *row) {
    const Nest *n = e->nest;
    FOR_EACH(root, pass->roots) scope_hoist(row, *root);
    Team team = {pass->tiling.threads, n->down ? n->rows.threads : 1, nest_threads(n)};
    accumulators_finish(emit_loop(e, pass, row), pass->reduces.count, row, team);
}

/* Joins a strip's results with what the strips before it stored. */
static void resume_strips(const Emitter *e, Scope *row) {
    Val is_first = v_eq(v_and(e->part_start, e->nest->part_length - 1), 0);
    FOR_EACH(store, e->row_stores) {
        const Value *reduce = value_at(e->k, store->value);
        Value stored = {VALUE_LOAD, reduce->dtype, .buffer = store->buffer,
                        .number = value_at(e->k, store->index)->max + 1, .args = &store->index};
        Val own = scope_value(row, store->value), both[] = {scope_load(row, &stored), own};
        Val joined = emit_elementwise(combine_op(reduce->combine), both, reduce->dtype, XJ_MATH_STRICT);
        scope_define(row, store->value, v_select(is_first, own, joined));
    }
}

static void emit_rows(Emitter *e, const Sweep *rows) {
    for (int i = 0; i < rows->count && rows->count > 1; i++)
        FOR_EACH(store, e->row_stores) scope_preload(rows->scopes[i], store->value);
    Val leads = val_exists(e->loop_thread) ? v_eq(e->loop_thread, 0) : NO_VAL;
    for (int i = 0; i < rows->count; i++) {
        Scope *row = rows->scopes[i];
        FOR_EACH(pass, e->passes) emit_pass(e, pass, row);
        if (e->nest->strip) resume_strips(e, row);
        scope_store_all(row, e->row_stores.at, e->row_stores.count, leads);
    }
}

/* A thread's low bits say where it is in the direction of the lanes, and its high bits across it. */
static void place_threads(Emitter *e) {
    const Nest *n = e->nest;
    int along = n->down ? n->rows.threads : nest_threads(n) / n->rows.threads;
    Val low = along > 1 ? v_and(gpu_thread(e->b), along - 1) : NO_VAL;
    Val high = nest_threads(n) > along ? v_shr(gpu_thread(e->b), __builtin_ctz(along)) : NO_VAL;
    e->row_thread = n->down ? low : high;
    e->loop_thread = n->down ? high : low;
}

static void hoist_maps(const Emitter *e, Scope *s) {
    FOR_EACH(store, e->k->stores)
        if (!e->passes.count) scope_hoist(s, store->value);
}

/* Also emits what all the tasks share. */
static Emitter begin_nest(Builder *b, const Nest *n) {
    Emitter e = {b, n, n->kernel, builder_arena(b), scope_new(b, n->kernel)};
    plan_passes(&e);
    place_threads(&e);
    hoist_maps(&e, e.top);
    return e;
}

static void emit_span_of_rows(Emitter *e, Scope *outer, Val first_row, Val part_start) {
    e->part_start = part_start;
    SWEEP(rows, outer, e->nest->rows, e->row_thread, first_row, e->nest->span) emit_rows(e, &rows);
}

static void emit_part(Emitter *e, Val task) {
    const Nest *n = e->nest;
    int64_t spans = nest_spans(n);
    Val first_row = v_mul(spans == nest_tasks(n) ? task : take_coordinate(&task, spans), n->span);
    Val part = take_coordinate(&task, e->k->extents[AXIS_PART]), start = v_mul(part, n->part_length);
    Scope *outer =
        scope_at(scope_at(e->top, AXIS_OUTER, task, 1, EDGE_NEVER), AXIS_PART, part, 1, EDGE_NEVER);
    hoist_maps(e, outer);
    if (!n->strip) {
        emit_span_of_rows(e, outer, first_row, n->part_length ? start : NO_VAL);
        return;
    }
    Val end = v_min(v_add(start, n->part_length), e->k->extents[AXIS_LOOP]);
    FOR_RANGE(e->b, strip, start, end, n->strip) emit_span_of_rows(e, outer, first_row, strip);
}

static void emit_task(Emitter *e, Val task) {
    const Nest *n = e->nest;
    emit_part(e, v_convert(task, e->top->wide));
    if (!n->folding) return;
    int64_t spans = nest_spans(n), parts = e->k->extents[AXIS_PART];
    Val span = take_coordinate(&task, spans);
    span = v_add(v_mul(v_div(task, parts), spans), span);
    IF(e->b, gpu_arrives_last(v_at(v_buffer(e->b, n->counters, XJ_U32, ACCESS_UPDATE), span), parts)) {
        Emitter folding = begin_nest(e->b, n->folding);
        emit_task(&folding, span);
    }
}

void emit_whole_nest(Builder *b, const Nest *n) {
    Emitter e = begin_nest(b, n);
    if (nest_tasks(n) == 1) {
        emit_task(&e, v_int(b, e.top->wide, 0));
        return;
    }
    FOR_RANGE(b, task, v_int(b, e.top->wide, 0), nest_tasks(n), 1) {
        emit_task(&e, task);
        if (n->loop_count && nest_threads(n) > 1)
            gpu_barrier(b); /* the next task folds in the same scratch */
    }
}

static void emit_merged_task(Builder *b, const void *nest, Val task) {
    Emitter e = begin_nest(b, nest);
    emit_task(&e, task);
}

static const Nest *keep_nest(Arena *arena, const Nest *n) {
    if (!n) return NULL;
    Nest *kept = arena_copy(arena, n, sizeof *n);
    kept->kernel = kernel_with_buffers(arena, n->kernel, NULL);
    kept->folding = keep_nest(arena, n->folding);
    return kept;
}

void launch_nest(Planner *p, const Nest *n) {
    Builder *b = plan_begin_kernel(p);
    const Kernel *k = n->kernel;
    Emitter e = begin_nest(b, n);
    FOR_TASKS(b, task) emit_task(&e, task);
    /* A row's threads have all read it before one stores its results only if they meet in a reduction. */
    bool in_step = !e.passes.count || e.passes.at[0].reduces.count || !e.row_stores.count;
    if (e.passes.count <= 1 && in_step && !n->strip)
        offer_overwrites(p, b, k, n->folding ? n->folding->kernel : NULL);
    if (n->folding) offer_overwrites(p, b, n->folding->kernel, nest_tasks(n->folding) > 1 ? k : NULL);

    const char *direction = n->down ? "down columns" : "along rows";
    const char *method =
        arena_printf(planner_arena(p), "%s%s", direction, n->part_length ? ", in parts" : "");
    Launch launch =
        n->loop_count ? launch_of(k, k->extents[AXIS_PART], "reduce", method) : launch_of(k, 1, "map", NULL);
    launch.tasks = nest_tasks(n);
    launch.threads = nest_threads(n);
    if (plan_would_merge(p, &launch))
        plan_may_merge(p, (TaskEmitter){emit_merged_task, keep_nest(planner_arena(p), n)});
    plan_end_kernel(p, b, launch);
}
