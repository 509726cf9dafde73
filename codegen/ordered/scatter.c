/* Chooses a scatter's method, and has what the methods share. Sorting is the last resort: it is needed only
 * where the order of many updates matters and they must run in parallel, as in a GPU's sum of floats. */
#include "codegen/ordered/scatter.h"

#include "codegen/math/elementwise.h"

enum {
    FEW_UPDATES = 16,         /* which a GPU thread does in less time than a sort's launches take */
    ENOUGH_THREADS = 1 << 15, /* to keep a GPU busy */
    MAX_ROWS_PER_UPDATE = 16, /* for a CPU to count each row's updates */
    CPU_REGISTERS = 4,
};

typedef enum { IN_ORDER, ATOMIC, SORTED } Method;

static Scatter describe(const Graph *g, Id id) {
    const Node *node = node_at(g, id);
    const int64_t *dims = node->shape->dims;
    return (Scatter){.dtype = node->dtype,
                     .index_type = dtype_of(g, node->args[3]),
                     .combine = node->attrs->combine,
                     .batches = dims[0],
                     .count = shape_of(g, node->args[3])->dims[1],
                     .outer = dims[1],
                     .rows = dims[2],
                     .columns = dims[3]};
}

static Method choose_method(const Target *target, const Scatter *s) {
    if (s->count > INT32_MAX || s->rows >= INT32_MAX) return IN_ORDER; /* too many for a sort's i32 */
    if (scatter_rounds(s) && is_half(s->dtype)) return SORTED; /* the result cannot hold a partial sum */
    bool is_long = scatter_rounds(s) && s->count > MAX_SERIAL_SUM;
    if (!target->gpu) return is_long && s->rows > MAX_ROWS_PER_UPDATE * s->count ? SORTED : IN_ORDER;
    int64_t threads = s->batches * s->outer * s->columns / scatter_lanes(target, s);
    if (s->count <= FEW_UPDATES) return IN_ORDER;
    if (has_atomics(s)) return ATOMIC;
    return threads >= ENOUGH_THREADS && !is_long && s->columns >= WARP ? IN_ORDER : SORTED;
}

bool is_window_update(const Graph *g, Id id) {
    const Node *node = node_at(g, id);
    if (node->op != OP_SCATTER) return false;
    Shape batch = shape_range(node->shape, 0, node->attrs->batch);
    return shape_size(shape_of(g, node->args[2])) == shape_size(&batch);
}

bool scatter_sorts(const Target *target, const Graph *g, Id id) {
    Scatter s = describe(g, id);
    return choose_method(target, &s) == SORTED;
}

int scatter_lanes(const Target *target, const Scatter *s) {
    int lanes = target->vector_bytes / MAX(dtype_bytes(accumulator_dtype(s->dtype)), 2);
    if (target->gpu) return (int)common_divisor(lanes, s->columns);
    if (s->columns % lanes == 0)
        return (int)common_divisor(MIN(CPU_REGISTERS * lanes, MAX_LANES), s->columns);
    return (int)MIN(lanes, power_of_two_at_least(s->columns));
}

Val take_columns(const Scatter *s, Val worker, int lanes, int64_t between, Columns *at) {
    at->lanes = lanes;
    at->column = v_mul(take_coordinate(&worker, ceil_div(s->columns, lanes)), lanes);
    Val middle = take_coordinate(&worker, between);
    at->outer = take_coordinate(&worker, s->outer);
    at->batch = worker;
    return middle;
}

static Scope *scope_of_update(const Scatter *s, Val batch, Val i, int lanes) {
    Scope *scope = scope_at(scope_new(batch.builder, s->kernel), SCATTER_BATCH, batch, 1, EDGE_NEVER);
    return scope_at(scope, SCATTER_UPDATE, i, lanes, lanes > 1 ? EDGE_MAYBE : EDGE_NEVER);
}

Val scatter_update(const Scatter *s, Columns at, Val i) {
    Scope *scope = scope_at(scope_of_update(s, at.batch, i, 1), SCATTER_OUTER, at.outer, 1, EDGE_NEVER);
    scope =
        scope_at(scope, SCATTER_COLUMN, at.column, at.lanes, s->columns % at.lanes ? EDGE_MAYBE : EDGE_NEVER);
    return v_splat(scope_value(scope, s->kernel->stores.at[0].value), at.lanes);
}

Val scatter_rows(const Scatter *s, Val batch, Val i, int lanes) {
    Scope *scope = scope_of_update(s, batch, i, lanes);
    Val rows = v_splat(scope_value(scope, s->kernel->stores.at[1].value), lanes);
    rows = v_bitcast(rows, unsigned_like(rows.type));
    return val_exists(scope->inside) ? v_select(scope->inside, rows, s->rows) : rows;
}

Val scatter_offset(const Scatter *s, Columns at, Val row) {
    Val line = v_fma(v_convert(at.batch, XJ_I64), s->outer, at.outer);
    return v_fma(v_fma(line, s->rows, v_convert(row, XJ_I64)), s->columns, at.column);
}

Val scatter_target(const Scatter *s, Columns at, Val row) {
    return v_at(v_buffer(row.builder, s->result, s->dtype, ACCESS_UPDATE), scatter_offset(s, at, row));
}

Val load_columns(const Scatter *s, Columns at, Val pointer) {
    if (s->columns % at.lanes == 0) return v_load(pointer, at.lanes);
    Val left = v_convert(v_min(v_sub(s->columns, at.column), at.lanes), XJ_I32);
    return v_load_masked(pointer, at.lanes, at.lanes,
                         v_lt(v_steps(pointer.builder, XJ_I32, at.lanes, 1), left));
}

/* Only a CPU has a part of a vector, and before AVX-512 its masked store is slower than a few plain ones. */
void store_columns(const Scatter *s, Columns at, Val pointer, Val x) {
    int tail = (int)(s->columns % at.lanes);
    if (tail && s->columns > at.lanes) if_begin(v_le(at.column, s->columns - at.lanes));
    if (!tail || s->columns > at.lanes) v_store(pointer, x);
    if (tail && s->columns > at.lanes) if_else(x.builder);
    for (int done = 0, piece = at.lanes / 2; piece; done += tail & piece, piece /= 2)
        if (tail & piece) v_store(v_at(pointer, done), v_lanes(x, done, piece));
    if (tail && s->columns > at.lanes) if_end(x.builder);
}

Val scatter_join(const Scatter *s, Val old, Val update) {
    update = v_convert(update, old.type);
    if (s->combine == COMBINE_SET) return update;
    return emit_elementwise(combine_op(s->combine), (Val[]){old, update}, old.type, XJ_MATH_STRICT);
}

Val scatter_identity(Builder *b, const Scatter *s, DType dtype) {
    return v_bits(b, dtype, combine_neutral(s->combine, dtype));
}

Launch scatter_launch(const Scatter *s, const char *method) {
    Launch launch = launch_of(s->kernel, 1, "scatter", method);
    launch.work += 8 * s->batches * s->count * s->outer * MAX(s->columns / 4, 1);
    return launch;
}

/* A GPU's thread takes some columns through every update. */
static void plan_in_order(Planner *p, const Scatter *s) {
    int lanes = scatter_lanes(planner_target(p), s);
    Workers w = workers_begin(p, s->batches * s->outer * s->columns / lanes);
    Columns at;
    take_columns(s, w.index, lanes, 1, &at);
    FOR_RANGE(w.b, i, 0, s->count, 1) {
        Val row = scatter_rows(s, at.batch, i, 1);
        IF(w.b, v_lt(row, s->rows)) {
            Val to = scatter_target(s, at, row);
            v_store(to, scatter_join(s, v_load(to, lanes), scatter_update(s, at, i)));
        }
    }
    workers_end(p, w, scatter_launch(s, "in place, in order"));
}

void plan_scatter(Planner *p, const Graph *g, Id id, const Kernel *k, BufferId x, BufferId index) {
    const Target *target = planner_target(p);
    Scatter s = describe(g, id);
    s.kernel = k;
    s.index = index;
    s.result = k->stores.at[0].buffer;
    Method method = choose_method(target, &s);
    plan_copy(p, s.result, x);
    if (method == SORTED)
        plan_sorted_scatter(p, &s);
    else if (method == ATOMIC)
        plan_atomic_scatter(p, &s);
    else
        (target->gpu ? plan_in_order : plan_cpu_scatter)(p, &s);
}
