/* Scatters on a CPU, in order and without sorting. Tasks share the work in one of two ways. If the result is
 * small, each takes a part of the updates into a table of its own, and a second kernel joins the tables.
 * Otherwise each takes a range of the rows: it reads every index, and applies only its own updates. */
#include "codegen/loops/loops.h"
#include "codegen/ordered/scatter.h"

enum {
    CHUNK = 256, /* indices that are computed together, in vectors */
    MAX_TABLES = 32,
    MIN_UPDATES = 32,   /* for each row of a table, to repay clearing it and joining it */
    MIN_TASK = 1 << 13, /* elements */
};

typedef struct {
    Builder *b;
    const Scatter *s;
    int lanes;
    int64_t parts, ranges; /* of the updates and of the rows; at most one is over 1 */
    bool counting; /* whether a row joins a total in f64 after every so many updates, and starts again */

    Columns at; /* the task's batch and outer */
    Val table;  /* the task's first row */
    Val counts, spilled_rows, spilled;
    Var spills;
} RowTask;

static int64_t range_rows(const RowTask *t) { return ceil_div(t->s->rows, t->ranges); }

#define FOR_COLUMNS(t, at)                                                                                \
    for (Columns at = columns_from(t, loop_begin((t)->b, VAL(0), VAL((t)->s->columns), VAL((t)->lanes))); \
         val_exists((at).column); (at).column = loop_end((t)->b))

static Columns columns_from(const RowTask *t, Val column) {
    return (Columns){t->at.batch, t->at.outer, column, t->lanes};
}

static Val row_at(const RowTask *t, Val table, Val row, Columns at) {
    return v_at(table, v_fma(v_convert(row, XJ_I64), t->s->columns, at.column));
}

static void join_columns(const RowTask *t, Val row, Columns at, Val x) {
    Val to = row_at(t, t->table, row, at);
    store_columns(t->s, at, to, scatter_join(t->s, load_columns(t->s, at, to), x));
}

/* A row's count is in the low bits of its entry; above them is the number of its wide total, from 1, once it
 * has one. So a long sum is taken in blocks, in place, and a short one costs only its count. */
static void count_and_spill(const RowTask *t, Val row) {
    Builder *b = t->b;
    Val entry = v_at(t->counts, row), count = v_add(v_load(entry, 1), 1);
    v_store(entry, count);
    IF_RARE(b, v_eq(v_and(count, MAX_SERIAL_SUM - 1), 0)) {
        Val known = v_convert(v_sub(v_div(count, MAX_SERIAL_SUM), 1), XJ_I64), is_new = v_eq(known, 0);
        var_set(t->spills, v_add(var_get(t->spills), v_convert(is_new, XJ_I64)));
        Val number = v_select(is_new, var_get(t->spills), known);
        v_store(entry, v_convert(v_mul(number, MAX_SERIAL_SUM), XJ_U32));
        v_store(v_at(t->spilled_rows, number), row);
        FOR_COLUMNS(t, at) {
            Val from = row_at(t, t->table, row, at), to = row_at(t, t->spilled, number, at);
            Val total = v_select(is_new, scatter_identity(b, t->s, XJ_F64), load_columns(t->s, at, to));
            store_columns(t->s, at, to, scatter_join(t->s, total, load_columns(t->s, at, from)));
            store_columns(t->s, at, from, v_splat(scatter_identity(b, t->s, t->s->dtype), t->lanes));
        }
    }
}

/* Lists the task's own updates of a chunk without a branch, which would be mispredicted, and then applies
 * them. */
static void apply_chunk(const RowTask *t, Val first, Val count, Val first_row) {
    Builder *b = t->b;
    const Scatter *s = t->s;
    DType type = unsigned_like(s->index_type);
    Val rows = v_scratch(b, type, CHUNK, 0), list = v_scratch(b, XJ_I32, CHUNK + 1, 0);
    Val own = v_convert(v_min(v_sub(s->rows, first_row), range_rows(t)), type);
    int lanes =
        (int)MIN(builder_target(b)->vector_bytes / dtype_bytes(type), power_of_two_at_least(s->count));
    FOR_RANGE(b, i, 0, count, lanes)
        v_store(v_at(rows, i),
                v_sub(scatter_rows(s, t->at.batch, v_add(first, i), lanes), v_convert(first_row, type)));
    Var listed = var_new(t->ranges > 1 ? v_int(b, XJ_I64, 0) : count);
    if (t->ranges > 1)
        FOR_RANGE(b, i, 0, count, 1) {
            v_store(v_at(list, var_get(listed)), v_convert(i, XJ_I32));
            var_set(listed, v_add(var_get(listed), v_convert(v_lt(v_load(v_at(rows, i), 1), own), XJ_I64)));
        }
    FOR_RANGE(b, next, 0, var_get(listed), 1) {
        Val i = t->ranges > 1 ? v_load(v_at(list, next), 1) : next, row = v_load(v_at(rows, i), 1);
        IF(b, v_lt(row, own)) {
            FOR_COLUMNS(t, at) join_columns(t, row, at, scatter_update(s, at, v_add(first, i)));
            if (t->counting) count_and_spill(t, row);
        }
    }
}

static void fill(Val table, int64_t count, Val x) {
    FOR_RANGE(table.builder, i, 0, count, 8) v_store(v_at(table, i), v_splat(x, 8));
}

static void begin_counting(RowTask *t) {
    const Scatter *s = t->s;
    int64_t most = MIN(s->count / MAX_SERIAL_SUM, range_rows(t)) + 1;
    t->counts = v_scratch(t->b, XJ_U32, round_up(range_rows(t), 8), 0);
    t->spilled_rows = v_scratch(t->b, unsigned_like(s->index_type), most, 0);
    t->spilled = v_scratch(t->b, XJ_F64, most * s->columns, 0);
    t->spills = var_new(v_int(t->b, XJ_I64, 0));
    fill(t->counts, range_rows(t), v_int(t->b, XJ_U32, 0));
}

static DType table_dtype(const Scatter *s) { return scatter_rounds(s) ? XJ_F64 : s->dtype; }

/* A cache line apart, so that threads do not share one. */
static int64_t table_stride(const Scatter *s) { return round_up(s->rows * s->columns, CACHE_LINE); }

static void plan_tasks(Planner *p, RowTask t, BufferId tables) {
    const Scatter *s = t.s;
    Workers w = workers_begin(p, s->batches * s->outer * t.parts * t.ranges);
    Builder *b = t.b = w.b;
    Val line = w.index, first_row = v_mul(take_coordinate(&line, t.ranges), range_rows(&t));
    int64_t length = round_up(ceil_div(s->count, t.parts), CHUNK);
    Val first = v_mul(take_coordinate(&line, t.parts), length), end = v_min(v_add(first, length), s->count);
    t.at = (Columns){line, .column = VAL(0)};
    t.at.outer = take_coordinate(&t.at.batch, s->outer);
    t.table = tables
                  ? v_at(v_buffer(b, tables, table_dtype(s), ACCESS_UPDATE), v_mul(w.index, table_stride(s)))
                  : scatter_target(s, t.at, first_row);
    if (tables) fill(t.table, table_stride(s), scatter_identity(b, s, table_dtype(s)));
    if (t.counting) begin_counting(&t);
    IF(b, v_lt(first_row, s->rows)) {
        FOR_RANGE(b, i, first, end, CHUNK) apply_chunk(&t, i, v_min(v_sub(end, i), CHUNK), first_row);
    }
    if (t.counting)
        FOR_RANGE(b, spill, 1, v_add(var_get(t.spills), 1), 1) {
            Val row = v_load(v_at(t.spilled_rows, spill), 1);
            FOR_COLUMNS(&t, at)
                join_columns(&t, row, at, load_columns(s, at, row_at(&t, t.spilled, spill, at)));
        }
    workers_end(p, w,
                scatter_launch(s, tables         ? "into a table for each part of the updates"
                                  : t.ranges > 1 ? "in place, a task for each range of rows"
                                                 : "in place, in order"));
}

static void plan_joining(Planner *p, const Scatter *s, BufferId tables, int64_t parts) {
    Kernel *k = kernel_new(planner_arena(p));
    int64_t lines = s->batches * s->outer, size = s->rows * s->columns;
    Index axes[3];
    for (int i = 0; i < 3; i++)
        axes[i] = index_axis(k, kernel_add_axis(k, (int64_t[]){lines, size, parts}[i]));
    Index at = index_over(k, axis_bit(0) | axis_bit(1));
    k->rows = axes_of(k, at);
    Index in_table = index_sum(k, 0, axes, (int64_t[]){parts * table_stride(s), 1, table_stride(s)}, 3);
    Ref terms[] = {value_convert(k, value_load(k, s->dtype, s->result, lines * size, at), table_dtype(s)),
                   value_load(k, table_dtype(s), tables, lines * parts * table_stride(s), in_table)};
    terms[1] = value_reduce(k, s->combine, axis_bit(2), terms[1], 0);
    Ref joined = value_op(k, combine_op(s->combine), table_dtype(s), XJ_MATH_DEFAULT, terms);
    PUSH(k->arena, k->stores, (Store){s->result, at, value_convert(k, joined, s->dtype)});
    plan_loops(p, k);
}

/* The parts follow from the shapes alone, since they change a sum's bits. The ranges change none. */
void plan_cpu_scatter(Planner *p, const Scatter *s) {
    const Target *target = planner_target(p);
    int64_t lines = s->batches * s->outer, tasks = s->count * s->columns / MIN_TASK;
    RowTask t = {.s = s, .lanes = scatter_lanes(target, s), .ranges = 1};
    t.parts = MIN(MIN(MAX_TABLES / lines, tasks),
                  s->count / s->rows / (s->columns < SHORT_AXIS ? MIN_UPDATES / 8 : MIN_UPDATES));
    if (t.parts > 1 && s->combine != COMBINE_SET) {
        BufferId tables = plan_temporary(p, lines * t.parts * table_stride(s) * dtype_bytes(table_dtype(s)));
        plan_tasks(p, t, tables);
        plan_joining(p, s, tables, t.parts);
        return;
    }
    t.parts = 1;
    t.ranges = MAX(MIN(MIN(ceil_div(target->multiprocessors, lines), tasks), s->rows), 1);
    t.counting =
        scatter_rounds(s) && s->count > MAX_SERIAL_SUM && s->count <= INT32_MAX && s->rows < INT32_MAX;
    plan_tasks(p, t, 0);
}
