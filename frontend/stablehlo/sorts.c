/* Translates sorts and top k, by finding the keys that a comparator compares, or else by applying it. */
#include "frontend/stablehlo/reader.h"
#include "ir/transform.h"

#include <math.h>

typedef struct {
    Id key;
    bool descending;
} SortKey;

/* The node `id` of a comparator, applied with `left` and `right` for the two sides. */
static Id apply_part(Site *s, Graph *g, const Graph *comparator, Id id, const Id *left, const Id *right) {
    Graph part = *comparator;
    part.outputs.at = &(Port){id, NULL};
    Id *inputs = NEW(s->arena, Id, part.inputs.count), result;
    for (int i = 0; i < part.inputs.count; i++) inputs[i] = (i % 2 ? right : left)[i / 2];
    apply_to_elements(g, &part, inputs, &result);
    return result;
}

/* JAX sorts floats by the total order, once it has made all zeros 0 and all NaNs one NaN. That is argsort's
 * own order of x, which this finds in `key`; or else it gives `key`. Equal nodes are shared, so building the
 * key again checks it. */
static Id without_total_order(Graph *g, Id key) {
    const Node *ordered = node_at(g, key);
    if (ordered->op != OP_SELECT || node_at(g, ordered->args[2])->op != OP_BITCAST) return key;
    Id tidy = node_at(g, ordered->args[2])->args[0];
    if (node_at(g, tidy)->op != OP_SELECT || !is_float(dtype_of(g, tidy))) return key;
    Id nan = node_at(g, tidy)->args[1], zeroed = node_at(g, tidy)->args[2];
    Bits bits;
    if (node_at(g, zeroed)->op != OP_SELECT || !ir_is_splat(g, nan, &bits)) return key;
    double value = bits_as_real(dtype_of(g, nan), bits);
    Id x = node_at(g, zeroed)->args[2], zero = ir_full_like(g, x, 0);
    Id again = ir_op(g, OP_SELECT, ir_op(g, OP_NE, x, x), nan,
                     ir_op(g, OP_SELECT, ir_op(g, OP_EQ, x, zero), zero, x));
    bool is_last = isnan(value) && !(bits >> (8 * dtype_bytes(dtype_of(g, x)) - 1));
    return is_last && total_order_key(g, again) == key ? x : key;
}

/* If `less` is f(left) < f(right), or the reverse, gives f of the arrays; else no key. */
static SortKey sort_key(Site *s, Graph *comparator, Node less, const Id *arrays) {
    if (less.op != OP_LT && less.op != OP_LE) return (SortKey){0};
    int n = comparator->inputs.count / 2;
    Graph *trial = graph_new(s->arena);
    Id *left = NEW(s->arena, Id, 2 * n), *right = left + n;
    for (int i = 0; i < 2 * n; i++)
        left[i] = graph_input(trial, NULL, (Type){.dtype = dtype_of(s->g, arrays[i % n])});
    Id of_left = apply_part(s, trial, comparator, less.args[0], left, left);
    Id of_right = apply_part(s, trial, comparator, less.args[0], right, right);
    Id lesser = apply_part(s, trial, comparator, less.args[0], left, right);
    Id greater = apply_part(s, trial, comparator, less.args[1], left, right);
    bool descending = lesser == of_right && greater == of_left;
    if (!descending && (lesser != of_left || greater != of_right)) return (SortKey){0};
    Id key = without_total_order(comparator, less.args[0]);
    return (SortKey){apply_part(s, s->g, comparator, key, arrays, arrays), descending};
}

/* The positions of the first `kept` elements along the last axis, or 0 if the comparator does not compare
 * keys in turn. Each key but the last reads: p < q | (p == q & the rest). */
static Id order_by_keys(Site *s, Graph *comparator, const Id *arrays, int64_t kept) {
    Graph *g = s->g;
    int last = shape_of(g, arrays[0])->rank - 1;
    VEC(SortKey) keys = {0};
    Node node = *node_at(comparator, comparator->outputs.at[0].id);
    while (node.op == OP_OR) {
        Node less = *node_at(comparator, node.args[0]), tie = *node_at(comparator, node.args[1]);
        if (less.op != OP_LT || tie.op != OP_AND ||
            !node_joins(node_at(comparator, tie.args[0]), OP_EQ, less.args[0], less.args[1]))
            return 0;
        PUSH(s->arena, keys, sort_key(s, comparator, less, arrays));
        node = *node_at(comparator, tie.args[1]);
    }
    PUSH(s->arena, keys, sort_key(s, comparator, node, arrays));
    Id order = 0;
    for (int i = keys.count - 1; i >= 0; i--) {
        if (!keys.at[i].key) return 0;
        Id key = order ? gather_along(g, keys.at[i].key, order, last) : keys.at[i].key;
        Id step = ir_argsort(g, key, i ? shape_of(g, key)->dims[last] : kept, keys.at[i].descending);
        order = order ? gather_along(g, order, step, last) : step;
    }
    return order;
}

/* For any comparator: a loop over the stages of a bitonic network. Each stage pairs place i with i ^ mask,
 * and always puts the lesser first, so a partner past the end is simply left out. Ties keep their order. */
static Id order_by_network(Site *s, const Graph *comparator, const Id *arrays) {
    Graph *g = s->g, *stage = graph_new_inside(g);
    Type type = {XJ_I32, *shape_of(g, arrays[0])};
    int n = comparator->inputs.count / 2, last = type.shape.rank - 1;
    int64_t length = type.shape.dims[last];
    if (length > INT32_MAX) fail(XJ_LIMIT_EXCEEDED, "cannot sort more than %d elements in a row", INT32_MAX);
    VEC(int32_t) masks = {0};
    for (int64_t run = 1; run == 1 || run < length; run *= 2)
        for (int64_t far = run; far; far /= 2)
            PUSH(s->arena, masks, (int32_t)(far == run ? 2 * run - 1 : far));

    Id order = graph_input(stage, NULL, type), mask = graph_input(stage, NULL, (Type){.dtype = XJ_I32});
    Id place = ir_iota(stage, type, last),
       partner = ir_op(stage, OP_XOR, place, ir_broadcast_to(stage, mask, type.shape));
    partner = ir_op(stage, OP_SELECT, ir_op(stage, OP_LT, partner, ir_full(stage, type, (double)length)),
                    partner, place);
    Id first = gather_along(stage, order, ir_op(stage, OP_MIN, place, partner), last);
    Id second = gather_along(stage, order, ir_op(stage, OP_MAX, place, partner), last);
    Id *args = NEW(s->arena, Id, 3 * n + 2), *left = args + n + 2, *right = left + n;
    for (int i = 0; i < n; i++) {
        Id x = graph_input(stage, NULL, type_of(g, args[2 + i] = arrays[i]));
        left[i] = gather_along(stage, x, first, last);
        right[i] = gather_along(stage, x, second, last);
    }
    Id less = apply_part(s, stage, comparator, comparator->outputs.at[0].id, left, right);
    Id greater = apply_part(s, stage, comparator, comparator->outputs.at[0].id, right, left);
    Id stays =
        ir_op(stage, OP_SELECT, ir_op(stage, OP_EQ, less, greater), ir_op(stage, OP_LT, first, second), less);
    graph_output(stage, NULL,
                 ir_op(stage, OP_SELECT, stays, order, gather_along(stage, order, partner, last)));

    args[0] = ir_iota(g, type, last);
    args[1] = ir_constant(g, (Type){XJ_I32, XJ_SHAPE(masks.count)}, masks.at);
    Attrs scan = {.carries = 1, .scanned = 1, .length = masks.count, .body = stage};
    return ir_result(g, graph_add(g, OP_SCAN, args, n + 2, &scan), 0);
}

static Graph *with_sides_swapped(Site *s, const Graph *comparator) {
    Graph *swapped = graph_new_inside(s->g);
    Id *inputs = NEW(s->arena, Id, comparator->inputs.count), *own = copy_inputs(swapped, comparator), result;
    for (int i = 0; i < comparator->inputs.count; i++) inputs[i] = own[i ^ 1];
    apply_to_elements(swapped, comparator, inputs, &result);
    graph_output(swapped, NULL, result);
    return swapped;
}

/* What `x` is the reverse of, along that axis alone; or 0. */
static Id unflipped(Graph *g, Id x, int axis) {
    Id operand = node_at(g, x)->op == OP_SLICE ? node_at(g, x)->args[0] : 0;
    return operand && ir_flip(g, operand, XJ_SHAPE(axis)) == x ? operand : 0;
}

/* Sorts the first `out_count` operands, keeping as many as the result's type has: the exact top k is a fair
 * answer to an approximate one. JAX's argsort sorts an iota beside the keys; to descend, it reverses both
 * before and after. */
static Id sort(Site *s) {
    Graph *g = s->g;
    bool approximate_top = s->row->variant;
    int n = s->out_count, last = site_rank(s, 0) - 1;
    site_expect(s, approximate_top ? 2 * n : n, n);
    int axis = axis_in(attribute_int(s->op, "dimension|reduction_dim", -1), last + 1);
    Graph *comparator = site_scalar_body(s, 0, 2 * n, 1);
    if (site_result(s).shape.rank != last + 1) FAIL("a sort keeps its operands' rank");
    int64_t kept = site_result(s).shape.dims[axis];
    bool flipped = kept == shape_of(g, s->in[0])->dims[axis];
    for (int i = 0; i < n; i++) {
        if (!shape_equal(shape_of(g, s->in[i]), shape_of(g, s->in[0])))
            FAIL("a sort's operands must have one shape");
        flipped &= unflipped(g, s->out[i] = s->in[i], axis) != 0;
    }
    if (!shape_size(shape_of(g, s->in[0]))) return s->out[0];
    for (int i = 0; i < n; i++) {
        if (flipped) s->in[i] = unflipped(g, s->in[i], axis);
        s->out[i] = ir_move_axis(g, s->in[i], axis, last);
    }
    if (flipped) comparator = with_sides_swapped(s, comparator);
    Id order = order_by_keys(s, comparator, s->out, kept)
                   ?: ir_slice_axis(g, order_by_network(s, comparator, s->out), last, 0, kept);
    for (int i = 0; i < n; i++) {
        const Node *x = node_at(g, s->in[i]);
        Id sorted = x->op == OP_IOTA && x->attrs->axis == axis ? ir_convert(g, order, x->dtype)
                                                               : gather_along(g, s->out[i], order, last);
        s->out[i] =
            ir_flip(g, ir_move_axis(g, sorted, last, axis), flipped ? XJ_SHAPE(axis) : XJ_SCALAR_SHAPE);
    }
    return s->out[0];
}

static Id top_k(Site *s) {
    site_expect(s, 1, 2);
    Shape result = site_result(s).shape;
    int last = axis_in(-1, site_rank(s, 0));
    Id key = total_order_key(s->g, s->in[0]);
    s->out[1] =
        ir_argsort(s->g, key, result.dims[axis_in(-1, result.rank)], attribute_int(s->op, "largest", 1));
    return gather_along(s->g, s->in[0], s->out[1], last);
}

const Translation stablehlo_sorts[] = {
    {"sort", 1, sort, false},
    {"@ApproxTopK", 2, sort, true},
    {"chlo.top_k|@mhlo.topk", 1, top_k, 0},
    {0},
};
