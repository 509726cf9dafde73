/* Scatters, in place on a copy of the operand that the planner can often spare.
 *
 * The operand is seen as [batch, row, column], and each window as updates of whole rows. Updates that cannot
 * meet run in parallel. Otherwise a worker takes some columns through every update in order; or, where that
 * would leave a GPU idle, the updates are sorted by row, and a worker folds those of one row. */
#include "codegen/ordered/ordered.h"

enum {
    CPU_COLUMNS = 256,        /* for one task */
    FEW_UPDATES = 16,         /* which a GPU thread does in less time than a sort's launches take */
    ENOUGH_THREADS = 1 << 15, /* to keep a GPU busy */
    MIN_BUNDLE = 64,
};

typedef struct {
    const Stored *stored;
    const Node *node;
    Op op;              /* OP_NONE to set */
    int indexed;        /* how many axes have indices */
    int row_axes;       /* how many of those make up the row: the windows span the others whole */
    Shape dims, window; /* of the axes after the batch's */
    int64_t batches, rows, columns;
    int64_t windows, window_rows; /* an update is one row of one window */
    int64_t width;                /* of an update: `columns`, unless rows have been joined */
} Scatter;

static int64_t update_count(const Scatter *s) { return s->windows * s->window_rows; }

static int64_t range_size(const Shape *shape, int from, int to) {
    Shape part = shape_range(shape, from, to);
    return shape_size(&part);
}

static Scatter describe(const Stored *stored) {
    const Node *node = node_at(stored->graph, stored->id);
    const Shape *updates = shape_of(stored->graph, node->args[1]);
    int batch = node->attrs->batch;
    Scatter s = {.stored = stored,
                 .node = node,
                 .op = combine_op(node->attrs->combine),
                 .indexed = node->arg_count - 2};
    s.dims = shape_range(node->shape, batch, node->shape->rank);
    s.window = shape_range(updates, updates->rank - s.dims.rank, updates->rank);
    s.row_axes = s.indexed;
    while (s.row_axes > 0 && s.window.dims[s.row_axes - 1] == s.dims.dims[s.row_axes - 1]) s.row_axes--;
    s.batches = range_size(node->shape, 0, batch);
    s.rows = range_size(&s.dims, 0, s.row_axes);
    s.width = s.columns = range_size(&s.dims, s.row_axes, s.dims.rank);
    s.windows = range_size(updates, batch, updates->rank - s.dims.rank);
    s.window_rows = range_size(&s.window, 0, s.row_axes);
    return s;
}

/* The row that an update goes to, or `rows` if its window is dropped. */
static Val target_row(Builder *b, const Scatter *s, Val batch, Val update) {
    Val within = take_coordinate(&update, s->window_rows), window = v_fma(batch, s->windows, update);
    Val row = v_int(b, XJ_I64, 0), inside = NO_VAL;
    for (int axis = s->indexed - 1; axis >= 0; axis--) {
        DType dtype = dtype_of(s->stored->graph, s->node->args[2 + axis]);
        Val indices = v_buffer(b, s->stored->operands[2 + axis], dtype, ACCESS_READ);
        Val start = v_convert(v_load(v_at(indices, window), 1), XJ_I64);
        bool joined = axis == s->row_axes - 1 && s->width > s->columns;
        inside = v_both(inside, v_le(v_bitcast(start, XJ_U64), s->dims.dims[axis] - s->window.dims[axis]));
        if (axis >= s->row_axes) continue;
        if (!joined) start = v_add(start, take_coordinate(&within, s->window.dims[axis]));
        row = v_fma(start, range_size(&s->dims, axis + 1, s->row_axes), row);
    }
    return v_select(inside, row, s->rows);
}

static Val result_at(Builder *b, const Scatter *s, Val batch, Val row, Val column) {
    Val result = v_buffer(b, s->stored->results[0], s->node->dtype, ACCESS_UPDATE);
    return v_at(result, v_fma(v_fma(batch, s->rows, row), s->columns, column));
}

static Val update_at(Builder *b, const Scatter *s, Val batch, Val update, Val column) {
    Val updates = v_buffer(b, s->stored->operands[1], s->node->dtype, ACCESS_READ);
    return v_at(updates, v_fma(v_fma(batch, update_count(s), update), s->width, column));
}

static Val combine(const Scatter *s, Val old, Val update) {
    return s->op ? emit_elementwise(s->op, (Val[]){old, update}, old.type, XJ_MATH_STRICT) : update;
}

static Launch launch_for(const Scatter *s, const char *method) {
    int64_t elements = s->batches * update_count(s) * s->width;
    return (Launch){"scatter", method, .work = 4 * elements,
                    .bytes = (s->op ? 3 : 2) * elements * dtype_bytes(s->node->dtype)};
}

/* ---- Directly ---- */

typedef enum { APART, IN_ORDER, ATOMIC } Manner;

static void plan_direct(Planner *p, const Scatter *s, Manner manner) {
    static const char *const methods[] = {"in place", "in place, in order", "in place, with integer atomics"};
    const Target *target = planner_target(p);
    Vectors v = vectors_for(target, s->node->dtype, s->width, manner == ATOMIC ? 1 : s->columns);
    int64_t span = target->gpu ? v.lanes : MIN(CPU_COLUMNS, s->width), spans = ceil_div(s->width, span);
    int64_t serial = manner == IN_ORDER ? update_count(s) : 1, parallel = update_count(s) / serial;

    Workers w = workers_begin(p, s->batches * parallel * spans);
    Builder *b = w.b;
    Val batch = w.index, from = v_mul(take_coordinate(&batch, spans), span),
        first = take_coordinate(&batch, parallel);
    FOR_RANGE(b, i, 0, serial, 1) {
        Val update = v_add(first, i), row = target_row(b, s, batch, update);
        IF(b, v_lt(row, s->rows)) {
            FOR_RANGE(b, step, 0, span, v.lanes) {
                Val column = v_add(from, step), left = v_sub(s->width, column);
                if (s->width % span) break_if(v_le(left, 0));
                Val to = result_at(b, s, batch, row, column);
                Val x = load_vector(v, update_at(b, s, batch, update, column), left);
                if (manner == ATOMIC)
                    gpu_atomic(s->op, to, x);
                else
                    store_vector(v, to, s->op ? combine(s, load_vector(v, to, left), x) : x, left);
            }
        }
    }
    workers_end(p, w, launch_for(s, methods[manner]));
}

/* ---- By sorting ---- */

/* So that no thread walks a long run of updates to one row, each `bundle` of them in the sorted order is
 * folded beforehand, if they all have the same row. */
typedef struct {
    BufferId rows, order, folded;
    DType row_type;
    int64_t bundle, bundles;
    int lanes;
} Sorted;

static Val update_in_order(Builder *b, const Scatter *s, const Sorted *sorted, Val batch, Val place) {
    return v_load(v_at(v_buffer(b, sorted->order, XJ_I32, ACCESS_READ), v_fma(batch, update_count(s), place)),
                  1);
}

/* Whether there is an update at a place in the order, and it goes to `row`. */
static Val goes_to(Builder *b, const Scatter *s, const Sorted *sorted, Val batch, Val place, Val row) {
    Val exists = v_lt(v_bitcast(place, XJ_U64), update_count(s));
    Val update = update_in_order(b, s, sorted, batch, v_select(exists, place, 0));
    Val rows = v_buffer(b, sorted->rows, sorted->row_type, ACCESS_READ);
    return v_and(exists, v_eq(row, v_load(v_at(rows, v_fma(batch, update_count(s), update)), 1)));
}

static Val sorted_update_at(Builder *b, const Scatter *s, const Sorted *sorted, Val batch, Val place,
                            Val column) {
    return update_at(b, s, batch, update_in_order(b, s, sorted, batch, place), column);
}

static void plan_rows(Planner *p, const Scatter *s, const Sorted *sorted) {
    Workers w = workers_begin(p, s->batches * update_count(s));
    Val batch = w.index, update = take_coordinate(&batch, update_count(s));
    Val rows = v_buffer(w.b, sorted->rows, sorted->row_type, ACCESS_WRITE);
    v_store(v_at(rows, w.index), target_row(w.b, s, batch, update));
    workers_end(p, w, (Launch){"scatter", "finds each update's row"});
}

static void plan_bundles(Planner *p, const Scatter *s, const Sorted *sorted) {
    int64_t spans = s->columns / sorted->lanes;
    Workers w = workers_begin(p, s->batches * sorted->bundles * spans);
    Builder *b = w.b;
    Val batch = w.index, column = v_mul(take_coordinate(&batch, spans), sorted->lanes);
    Val first = v_mul(take_coordinate(&batch, sorted->bundles), sorted->bundle),
        end = v_add(first, sorted->bundle);
    Val row = target_row(b, s, batch, update_in_order(b, s, sorted, batch, first));
    IF(b, goes_to(b, s, sorted, batch, v_sub(end, 1), row)) {
        Var total = var_new(v_load(sorted_update_at(b, s, sorted, batch, first, column), sorted->lanes));
        FOR_RANGE(b, place, v_add(first, 1), end, 1) {
            Val x = v_load(sorted_update_at(b, s, sorted, batch, place, column), sorted->lanes);
            var_set(total, combine(s, var_get(total), x));
        }
        Val folded = v_buffer(b, sorted->folded, s->node->dtype, ACCESS_WRITE);
        v_store(v_at(folded, v_mul(w.index, sorted->lanes)), var_get(total));
    }
    workers_end(p, w, (Launch){"scatter", "folds long runs of updates to one row"});
}

/* Joins into `total` the updates to a row, from a place in the order on. */
static void fold_run(const Scatter *s, const Sorted *sorted, Var total, Val batch, Val first, Val row,
                     Val column) {
    Builder *b = first.builder;
    Var next = var_new(first);
    FOR_RANGE(b, i, 0, update_count(s), 1) {
        Val place = var_get(next);
        Var from = var_new(sorted_update_at(b, s, sorted, batch, place, column));
        var_set(next, v_add(place, 1));
        if (sorted->bundles) {
            Val bundle = place, starts_bundle = v_eq(take_coordinate(&bundle, sorted->bundle), 0);
            IF(b, v_and(starts_bundle, goes_to(b, s, sorted, batch, v_add(place, sorted->bundle - 1), row))) {
                Val folded = v_buffer(b, sorted->folded, s->node->dtype, ACCESS_READ);
                var_set(from, v_at(folded, v_fma(v_fma(batch, sorted->bundles, bundle), s->columns, column)));
                var_set(next, v_add(place, sorted->bundle));
            }
        }
        var_set(total, combine(s, var_get(total), v_load(var_get(from), sorted->lanes)));
        break_if(v_not(goes_to(b, s, sorted, batch, var_get(next), row)));
    }
}

static void plan_runs(Planner *p, const Scatter *s, const Sorted *sorted) {
    int64_t spans = s->columns / sorted->lanes;
    Workers w = workers_begin(p, s->batches * update_count(s) * spans);
    Builder *b = w.b;
    Val batch = w.index, column = v_mul(take_coordinate(&batch, spans), sorted->lanes);
    Val place = take_coordinate(&batch, update_count(s));
    Val row = target_row(b, s, batch, update_in_order(b, s, sorted, batch, place));
    IF(b, v_and(v_lt(row, s->rows), v_not(goes_to(b, s, sorted, batch, v_sub(place, 1), row)))) {
        Val to = result_at(b, s, batch, row, column);
        Var total = var_new(v_load(to, sorted->lanes));
        fold_run(s, sorted, total, batch, place, row, column);
        v_store(to, var_get(total));
    }
    workers_end(p, w, launch_for(s, "in place, a thread for each row's sorted updates"));
}

static void plan_sorted(Planner *p, const Scatter *s, int lanes) {
    int64_t count = update_count(s);
    Sorted sorted = {
        .row_type = s->rows <= UINT32_MAX ? XJ_U32 : XJ_U64, .bundle = MIN_BUNDLE, .lanes = lanes};
    while (16 * sorted.bundle * sorted.bundle < count) sorted.bundle *= 2;
    sorted.bundles = count > 4 * sorted.bundle ? count / sorted.bundle : 0;
    sorted.rows = plan_temporary(p, s->batches * count * dtype_bytes(sorted.row_type));
    sorted.order = plan_temporary(p, s->batches * count * dtype_bytes(XJ_I32));
    plan_rows(p, s, &sorted);
    plan_sort(p, &(Sort){sorted.rows, sorted.order, sorted.row_type, s->batches, count, count});
    if (sorted.bundles) {
        sorted.folded =
            plan_temporary(p, s->batches * sorted.bundles * s->columns * dtype_bytes(s->node->dtype));
        plan_bundles(p, s, &sorted);
    }
    plan_runs(p, s, &sorted);
}

void plan_scatter(Planner *p, const Stored *node) {
    plan_copy(p, node->results[0], node->operands[0]);
    Scatter s = describe(node);
    if (update_count(&s) == 0) return;

    const Target *target = planner_target(p);
    DType dtype = s.node->dtype;
    int lanes = vectors_for(target, dtype, s.columns, s.columns).lanes;
    if (s.windows == 1) {
        int64_t adjacent = s.row_axes ? s.window.dims[s.row_axes - 1] : 1;
        s.width *= adjacent;
        s.window_rows /= adjacent;
        plan_direct(p, &s, APART);
    } else if (!target->gpu || update_count(&s) <= FEW_UPDATES || update_count(&s) > INT32_MAX ||
               s.batches * s.columns / lanes >= ENOUGH_THREADS) {
        plan_direct(p, &s, IN_ORDER);
    } else if (is_integer(dtype) && dtype_bytes(dtype) >= 4 && s.op != OP_NONE && s.op != OP_MUL) {
        plan_direct(p, &s, ATOMIC);
    } else {
        plan_sorted(p, &s, lanes);
    }
}
