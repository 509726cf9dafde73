/* Translates sorts and top k, by finding the keys that a comparator compares. */
#include "frontend/stablehlo/reader.h"

typedef struct {
    Id key;
    bool descending;
} SortKey;

static _Noreturn void refuse_comparator(void) {
    fail(XJ_UNSUPPORTED,
         "this comparator is not supported: it must compare keys in turn, as those of JAX do");
}

/* The node `id` of a comparator, applied with `left` and `right` for the two sides. */
static Id apply_part(Site *s, Graph *g, const Graph *comparator, Id id, const Id *left, const Id *right) {
    Graph part = *comparator;
    part.outputs.at = &(Port){id, NULL};
    Id *inputs = NEW(s->arena, Id, part.inputs.count), result;
    for (int i = 0; i < part.inputs.count; i++) inputs[i] = (i % 2 ? right : left)[i / 2];
    apply_to_elements(g, &part, inputs, &result);
    return result;
}

/* `less` must be f(left) < f(right), or the reverse. Gives f of the arrays. */
static SortKey sort_key(Site *s, const Graph *comparator, const Node *less, const Id *arrays) {
    if (less->op != OP_LT && less->op != OP_LE) refuse_comparator();
    int n = comparator->inputs.count / 2;
    Graph *trial = graph_new(s->arena);
    Id *left = NEW(s->arena, Id, 2 * n), *right = left + n;
    for (int i = 0; i < 2 * n; i++)
        left[i] = graph_input(trial, NULL, (Type){.dtype = dtype_of(s->g, arrays[i % n])});
    Id of_left = apply_part(s, trial, comparator, less->args[0], left, left);
    Id of_right = apply_part(s, trial, comparator, less->args[0], right, right);
    Id lesser = apply_part(s, trial, comparator, less->args[0], left, right);
    Id greater = apply_part(s, trial, comparator, less->args[1], left, right);
    bool descending = lesser == of_right && greater == of_left;
    if (!descending && (lesser != of_left || greater != of_right)) refuse_comparator();
    return (SortKey){apply_part(s, s->g, comparator, less->args[0], arrays, arrays), descending};
}

/* Sorts the first `out_count` operands along `axis`, keeping as many as the result's type has. */
static Id sort_along(Site *s, int axis) {
    Graph *g = s->g;
    int n = s->out_count, last = site_rank(s, 0) - 1;
    const Graph *comparator = site_scalar_body(s, 0, 2 * n, 1);
    if (site_result(s).shape.rank != last + 1) FAIL("a sort keeps its operands' rank");
    int64_t length = shape_of(g, s->in[0])->dims[axis], kept = site_result(s).shape.dims[axis];
    for (int i = 0; i < n; i++) s->out[i] = s->in[i];
    if (!shape_size(shape_of(g, s->in[0]))) return s->out[0];
    for (int i = 0; i < n; i++) {
        if (site_rank(s, i) != last + 1) FAIL("a sort's operands must have one shape");
        s->out[i] = ir_move_axis(g, s->in[i], axis, last);
    }

    /* Each key but the last reads: p < q | (p == q & the rest). */
    VEC(SortKey) keys = {0};
    const Node *node = node_at(comparator, comparator->outputs.at[0].id);
    while (node->op == OP_OR) {
        const Node *less = node_at(comparator, node->args[0]), *tie = node_at(comparator, node->args[1]);
        if (less->op != OP_LT || tie->op != OP_AND ||
            !node_joins(node_at(comparator, tie->args[0]), OP_EQ, less->args[0], less->args[1]))
            refuse_comparator();
        PUSH(s->arena, keys, sort_key(s, comparator, less, s->out));
        node = node_at(comparator, tie->args[1]);
    }
    SortKey least = sort_key(s, comparator, node, s->out);
    Id order = ir_argsort(g, least.key, keys.count ? length : kept, least.descending);
    for (int i = keys.count - 1; i >= 0; i--) {
        Id key = gather_along(g, keys.at[i].key, order, last);
        order = gather_along(g, order, ir_argsort(g, key, i ? length : kept, keys.at[i].descending), last);
    }
    for (int i = 0; i < n; i++)
        s->out[i] = ir_move_axis(g, gather_along(g, s->out[i], order, last), last, axis);
    return s->out[0];
}

/* The exact top k is a fair answer to an approximate one. */
static Id sort(Site *s) {
    bool approximate_top = s->row->variant;
    site_expect(s, s->out_count * (approximate_top ? 2 : 1), s->out_count);
    return sort_along(s, axis_in(attribute_int(s->op, "dimension|reduction_dim", -1), site_rank(s, 0)));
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
    {"chlo.top_k", 1, top_k, 0},
    {"@mhlo.topk", 1, top_k, 0},
    {0},
};
