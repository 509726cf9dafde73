/* Translates reductions and windows. A body that is one of the IR's own ways of combining becomes
 * that; any other reducer is applied to whole arrays, in a tree. */
#include "frontend/stablehlo/reader.h"
#include "ir/interpret.h"
#include "ir/linalg.h"
#include "ir/transform.h"

/* ---- Bodies ---- */

static Id spread_node(Graph *to, const Graph *from, Id id, const Id *args, void *shape) {
    const Node *node = node_at(from, id);
    if (node->shape->rank || (!is_elementwise(node->op) && node->op != OP_CONSTANT))
        fail(XJ_UNSUPPORTED, "a reducer or comparator may hold only elementwise operations, not %s",
             op_info[node->op].name);
    return ir_broadcast_to(to, copy_node(to, from, id, args), *(const Shape *)shape);
}

void apply_to_elements(Graph *g, const Graph *body, const Id *inputs, Id *outputs) {
    replay(g, body, inputs, outputs, spread_node, (void *)shape_of(g, inputs[0]));
}

bool node_joins(const Node *node, Op op, Id x, Id y) {
    return node->op == op &&
           ((node->args[0] == x && node->args[1] == y) || (node->args[0] == y && node->args[1] == x));
}

static Combine joins_by(const Graph *body, Id result, int first_input, int second_input) {
    Id x = body->inputs.at[first_input].id, y = body->inputs.at[second_input].id;
    for (Combine combine = 0; combine < COMBINE_COUNT; combine++)
        if (!is_arg_reduce(combine) && node_joins(node_at(body, result), combine_op(combine), x, y))
            return combine;
    return COMBINE_NONE;
}

Combine body_combine(const Graph *body, int output) {
    int new = output + body->outputs.count;
    Id result = body->outputs.at[output].id;
    return result == body->inputs.at[new].id ? COMBINE_SET : joins_by(body, result, output, new);
}

static bool all_reduce_plainly(const Graph *body) {
    for (int i = 0; i < body->outputs.count; i++)
        if (body_combine(body, i) == COMBINE_NONE || body_combine(body, i) == COMBINE_SET) return false;
    return true;
}

static bool is_identity(const Graph *g, Id x, Combine combine) {
    Bits bits;
    return ir_is_splat(g, x, &bits) && bits == combine_identity(combine, dtype_of(g, x));
}

/* Whether the body is JAX's for argmax or argmin. Equal nodes are shared, so building that again finds it. */
static bool finds_extreme(Graph *body, Combine combine) {
    Id x = body->inputs.at[0].id, i = body->inputs.at[1].id, y = body->inputs.at[2].id;
    Id j = body->inputs.at[3].id;
    Id beats = combine == COMBINE_ARGMIN ? ir_op(body, OP_LT, x, y) : ir_op(body, OP_LT, y, x);
    Id wins = ir_op(body, OP_OR, beats, ir_op(body, OP_NE, x, x));
    Id is_earlier = ir_op(body, OP_AND, ir_op(body, OP_EQ, x, y), ir_op(body, OP_LT, i, j));
    return body->outputs.at[0].id == ir_op(body, OP_SELECT, wins, x, y) &&
           body->outputs.at[1].id == ir_op(body, OP_SELECT, ir_op(body, OP_OR, wins, is_earlier), i, j);
}

/* ---- Reductions ---- */

/* Halves the last axis of each `x` by joining neighbours, which keeps their order. */
static void join_neighbours(Site *s, const Graph *body, Id *x) {
    Graph *g = s->g;
    int n = body->outputs.count, last = shape_of(g, x[0])->rank - 1;
    int64_t length = shape_of(g, x[0])->dims[last];
    Id *halves = NEW(s->arena, Id, 3 * n), *joined = halves + n + n;
    for (int i = 0; i < 2 * n; i++) halves[i] = ir_slice_every(g, x[i % n], last, i / n, length / 2, 2);
    apply_to_elements(g, body, halves, joined);
    for (int i = 0; i < n; i++) {
        Id pieces[] = {joined[i], length % 2 ? ir_slice_axis(g, x[i], last, length - 1, 1) : 0};
        x[i] = ir_concatenate(g, pieces, pieces[1] ? 2 : 1, last);
    }
}

/* The initial values are joined last, on the left. */
static void reduce_in_tree(Site *s, const Graph *body, const Id *init, Shape axes, Id *x) {
    Graph *g = s->g;
    int n = body->outputs.count;
    const Shape *shape = shape_of(g, x[0]);
    Shape order = shape_join(axes_other_than(&axes, shape->rank), axes), kept = without_axes(shape, axes);
    int64_t length = shape_size_along(shape, &axes);
    for (int i = 0; i < n; i++)
        x[i] = ir_reshape(g, ir_transpose(g, x[i], order), shape_join(kept, XJ_SHAPE(length)));
    while (shape_of(g, x[0])->dims[kept.rank] > 1) join_neighbours(s, body, x);
    Id *pair = NEW(s->arena, Id, 2 * n);
    for (int i = 0; i < n; i++) {
        if (length) pair[n + i] = ir_reshape(g, x[i], kept);
        x[i] = pair[i] = ir_broadcast_to(g, init[i], kept);
    }
    if (length) apply_to_elements(g, body, pair, x);
}

/* Replaces each `x` by its reduction. */
static void reduce_by(Site *s, const Graph *body, const Id *init, Shape axes, Id *x) {
    Graph *g = s->g;
    int rank = shape_of(g, x[0])->rank;
    Shape kept = axes_other_than(&axes, rank);
    axes = axes_other_than(&kept, rank);
    if (!all_reduce_plainly(body) || !shape_size(shape_of(g, x[0]))) {
        reduce_in_tree(s, body, init, axes, x);
        return;
    }
    for (int i = 0; i < body->outputs.count; i++) {
        Combine combine = body_combine(body, i);
        x[i] = ir_reduce(g, x[i], combine, axes);
        if (!is_identity(g, init[i], combine))
            x[i] = ir_op(g, combine_op(combine), ir_broadcast_to(g, init[i], *shape_of(g, x[i])), x[i]);
    }
}

/* Takes the body of an operation on n arrays and n initial values, and converts them to its types. */
static Graph *start_reduction(Site *s) {
    int n = s->out_count;
    site_expect(s, 2 * n, n);
    Graph *body = site_scalar_body(s, 0, 2 * n, n);
    for (int i = 0; i < 2 * n; i++)
        s->in[i] = ir_convert(s->g, s->in[i], dtype_of(body, body->inputs.at[i % n].id));
    for (int i = 0; i < n; i++) s->out[i] = s->in[i];
    return body;
}

static Id reduce(Site *s) {
    Graph *g = s->g, *body = start_reduction(s);
    Shape axes = site_axes(s, "dimensions", site_rank(s, 0));
    const Node *positions = node_at(g, s->in[1]);
    bool has_positions = s->out_count == 2 && axes.rank == 1 && shape_size(positions->shape) &&
                         positions->op == OP_IOTA && positions->attrs->axis == axes.dims[0] &&
                         is_identity(g, s->in[3], COMBINE_SUM);
    for (int least = 0; has_positions && least < 2; least++) {
        Combine combine = least ? COMBINE_ARGMIN : COMBINE_ARGMAX;
        if (!is_identity(g, s->in[2], combine) || !finds_extreme(body, combine)) continue;
        s->out[1] = ir_convert(g, ir_reduce(g, s->in[0], combine, axes), positions->dtype);
        return ir_reduce(g, s->in[0], least ? COMBINE_MIN : COMBINE_MAX, axes);
    }
    reduce_by(s, body, s->in + s->out_count, axes, s->out);
    return s->out[0];
}

/* ---- Windows ---- */

/* JAX writes cumsum and its like as a window as long as one axis, padded at one end. Returns it, or -1. */
static int cumulative_axis(const Window *w, const Shape *shape) {
    int found = -1;
    for (int i = 0; i < shape->rank; i++) {
        int64_t size = w->sizes.dims[i], low = w->low.dims[i], high = w->high.dims[i];
        bool dense = w->strides.dims[i] == 1 && w->base_dilations.dims[i] == 1 && w->dilations.dims[i] == 1;
        if (!dense || low + high != size - 1 || (low && high)) return -1;
        if (size == 1) continue;
        if (size != shape->dims[i] || found >= 0) return -1;
        found = i;
    }
    return found;
}

/* body(earlier, later), where `reverse` says that the arrays have been flipped. */
static Id join_in_order(Graph *g, const Graph *body, Id earlier, Id later, bool reverse) {
    Id joined;
    apply_to_elements(g, body, reverse ? (Id[]){later, earlier} : (Id[]){earlier, later}, &joined);
    return joined;
}

/* Each step joins what lies twice as far back as the step before. */
static Id accumulate_by_doubling(Graph *g, const Graph *body, Id x, int axis, bool reverse) {
    int64_t length = shape_of(g, x)->dims[axis];
    for (int64_t far = 1; far < length; far *= 2) {
        if (far > 1) x = ir_op(g, OP_BARRIER, x);
        Id joined = join_in_order(g, body, ir_slice_axis(g, x, axis, 0, length - far),
                                  ir_slice_axis(g, x, axis, far, length - far), reverse);
        x = ir_concatenate(g, (Id[]){ir_slice_axis(g, x, axis, 0, far), joined}, 2, axis);
    }
    return x;
}

static Id accumulate(Graph *g, const Graph *body, Id x, int axis, bool reverse) {
    if (all_reduce_plainly(body)) return ir_cumulative(g, x, body_combine(body, 0), axis, reverse);
    Shape flipped = reverse ? XJ_SHAPE(axis) : XJ_SCALAR_SHAPE;
    return ir_flip(g, accumulate_by_doubling(g, body, ir_flip(g, x, flipped), axis, reverse), flipped);
}

/* Whether `init` is a constant that the body gives back from two of itself. */
static bool is_idempotent(const Site *s, const Graph *body, Id init) {
    Bits given, *values = NEW(s->arena, Bits, body->nodes.count);
    if (!ir_is_splat(s->g, init, &given)) return false;
    FOR_NODES(id, body) {
        const Node *node = node_at(body, id);
        Bits args[4] = {0};
        values[id] = given;
        if (node->op == OP_INPUT || ir_is_splat(body, id, &values[id])) continue;
        if (!is_elementwise(node->op) || involves_complex(body, node)) return false;
        for (int i = 0; i < node->arg_count; i++) args[i] = values[node->args[i]];
        values[id] = evaluate(node->op, dtype_of(body, node->args[0]), node->dtype, args);
    }
    return values[body->outputs.at[0].id] == given;
}

/* Each result joins the running total with the initial value: once, and once more for each padded place. */
static Id cumulative_window(Site *s, const Graph *body, int axis, bool reverse) {
    Graph *g = s->g;
    Id init = s->in[1], totals = accumulate(g, body, s->in[0], axis, reverse);
    if (all_reduce_plainly(body) && is_identity(g, init, body_combine(body, 0))) return totals;
    Shape shape = *shape_of(g, totals);
    Id padding = ir_stretch(g, init, shape.dims[axis]);
    if (!is_idempotent(s, body, init)) padding = accumulate(g, body, padding, 0, !reverse);
    return join_in_order(g, body, ir_broadcast(g, padding, shape, XJ_SHAPE(axis)), totals, reverse);
}

/* The gradient of an average pool sums windows over spaced elements. It need not visit the zeros between. */
static Id windows_of(Graph *g, const Graph *body, Id x, Id init, Window w) {
    w = window_in_full(w);
    Shape places = {0};
    bool spreads =
        body->outputs.count == 1 && body_combine(body, 0) == COMBINE_SUM && is_identity(g, init, COMBINE_SUM);
    Window pool = {w.sizes, w.base_dilations, w.low};
    for (int i = 0; i < w.sizes.rank; i++) {
        spreads &= w.strides.dims[i] == 1 && w.dilations.dims[i] == 1 &&
                   w.sizes.dims[i] % w.base_dilations.dims[i] == 0;
        shape_push(&places, window_places(&w, i, shape_of(g, x)->dims[i]));
        pool.low.dims[i] = w.sizes.dims[i] - 1 - w.low.dims[i];
    }
    return spreads && shape_size(&places) && shape_size(&w.sizes)
               ? covering_windows(g, x, init, &pool, &places)
               : window_view(g, x, init, w);
}

static Id reduce_window(Site *s) {
    Graph *g = s->g, *body = start_reduction(s);
    int n = s->out_count, rank = site_rank(s, 0);
    Window window = attribute_window(s->op, rank);
    int axis = n == 1 ? cumulative_axis(&window, shape_of(g, s->in[0])) : -1;
    if (axis >= 0) return cumulative_window(s, body, axis, window.high.dims[axis]);
    for (int i = 0; i < n; i++) s->out[i] = windows_of(g, body, s->in[i], s->in[n + i], window);
    reduce_by(s, body, s->in + n, axes_between(rank, 2 * rank), s->out);
    return s->out[0];
}

/* JAX's cumsum on a GPU. The body joins a slice and the carry, and gives that as both output and carry. */
static Id running_total(Site *s) {
    Graph *g = s->g;
    site_expect(s, 2, 2);
    const Graph *body = site_scalar_body(s, 0, 2, 2);
    Id joined = body->outputs.at[0].id;
    int axis = axis_in(attribute_int(s->op, "dimension", 0), site_rank(s, 0));
    Shape shape = *shape_of(g, s->in[0]), others = axes_other_than(&XJ_SHAPE(axis), shape.rank);
    bool reverse = attribute_int(s->op, "is_reverse", 0);
    Combine combine = joined == body->outputs.at[1].id ? joins_by(body, joined, 0, 1) : COMBINE_NONE;
    if (!combine || !shape.dims[axis])
        fail(XJ_UNSUPPORTED,
             "chlo.scan must be a running sum, product, minimum or maximum, of some elements");
    Id totals = ir_cumulative(g, s->in[0], combine, axis, reverse);
    if (!is_identity(g, s->in[1], combine))
        totals = ir_op(g, combine_op(combine), ir_broadcast(g, s->in[1], shape, others), totals);
    s->out[1] = ir_reshape(g, ir_slice_axis(g, totals, axis, reverse ? 0 : shape.dims[axis] - 1, 1),
                           shape_pick(&shape, &others));
    return totals;
}

/* A reducer of (value, position) that keeps what `select` prefers. Padding has a negative position. */
static Graph *selecting_body(Site *s, DType dtype, DType position) {
    Graph *body = graph_new_inside(s->g);
    Id in[4], prefers_first;
    for (int i = 0; i < 4; i++) in[i] = graph_input(body, NULL, (Type){.dtype = i % 2 ? position : dtype});
    apply_to_elements(body, site_scalar_body(s, 0, 2, 1), (Id[]){in[0], in[2]}, &prefers_first);
    Id zero = ir_full_like(body, in[1], 0);
    Id keep = ir_op(body, OP_OR, ir_op(body, OP_LT, in[3], zero),
                    ir_op(body, OP_AND, ir_op(body, OP_LE, zero, in[1]), prefers_first));
    for (int i = 0; i < 2; i++) graph_output(body, NULL, ir_op(body, OP_SELECT, keep, in[i], in[i + 2]));
    return body;
}

/* Sets `x` to the reductions of its last axes, from `first` on, one element after another. */
static void reduce_in_chain(Graph *g, const Graph *body, int first, Id x[2]) {
    const Shape *shape = shape_of(g, x[0]);
    Shape kept = shape_range(shape, 0, first), taps = shape_range(shape, first, shape->rank);
    Id in[4];
    for (int64_t tap = 0; tap < shape_size(&taps); tap++) {
        for (int i = 0; i < 2; i++) {
            Id flat = ir_reshape(g, x[i], shape_join(kept, XJ_SHAPE(shape_size(&taps))));
            in[tap ? 2 + i : i] = ir_reshape(g, ir_slice_axis(g, flat, first, tap, 1), kept);
        }
        if (tap) apply_to_elements(g, body, in, in);
    }
    for (int i = 0; i < 2; i++) x[i] = in[i];
}

/* A pool's gradient. Each window notes the position that it selects, and each position then gathers from the
 * windows that may have selected it. */
static Id select_and_scatter(Site *s) {
    enum { MAX_CHAIN = 25 };
    Graph *g = s->g;
    Type type = type_of(g, s->in[0]);
    int rank = type.shape.rank;
    Window window = attribute_window(s->op, rank);
    Combine combine = body_combine(site_scalar_body(s, 1, 2, 1), 0);
    if (!combine || combine == COMBINE_SET)
        fail(XJ_UNSUPPORTED, "select_and_scatter must add, multiply, or take a minimum or maximum");
    Id result = ir_broadcast_to(g, s->in[2], type.shape);
    if (!shape_size(&type.shape) || !shape_size(shape_of(g, s->in[1])) || !shape_size(&window.sizes))
        return result;

    Shape flat = XJ_SHAPE(shape_size(&type.shape)), taps = axes_between(rank, 2 * rank);
    DType position = flat.dims[0] > INT32_MAX ? XJ_I64 : XJ_I32;
    Id positions = ir_reshape(g, ir_iota(g, (Type){position, flat}, 0), type.shape);
    Id init[] = {s->in[2], ir_full(g, (Type){.dtype = position}, -1)}, x[] = {s->in[0], positions};
    for (int i = 0; i < 2; i++) x[i] = window_view(g, x[i], init[i], window);
    const Graph *body = selecting_body(s, type.dtype, position);
    if (shape_size(&window.sizes) <= MAX_CHAIN)
        reduce_in_chain(g, body, rank, x);
    else
        reduce_by(s, body, init, taps, x);

    Id selected = covering_windows(g, ir_op(g, OP_BARRIER, x[1]), init[1], &window, &type.shape);
    Id nothing = ir_scalar(g, type.dtype, combine_identity(combine, type.dtype));
    Id here = ir_op(g, OP_EQ, selected, spread_over(g, positions, selected));
    Id offered = covering_windows(g, s->in[1], nothing, &window, &type.shape);
    Id updates = ir_op(g, OP_SELECT, here, offered, spread_over(g, nothing, selected));
    return ir_op(g, combine_op(combine), result, ir_reduce(g, updates, combine, taps));
}

const Translation stablehlo_reductions[] = {
    {"reduce", 2, reduce, 0},
    {"reduce_window", 2, reduce_window, 0},
    {"chlo.scan", 2, running_total, 0},
    {"select_and_scatter", 3, select_and_scatter, 0},
    {0},
};
