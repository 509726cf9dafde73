/* Rewrites the regions that can stream. */
#include "codegen/dot/common/attention.h"
#include "codegen/fusion/attention.h"
#include "ir/linalg.h"
#include "ir/transform.h"

typedef struct {
    const Attentions *found;
    const Graph *from;
    Graph *g;
    Id *made;       /* by old node; in a region, as [batch, query, key] */
    Id *attentions; /* by a region's `greatest` */
    Ids args;
} Streamer;

enum { OUTPUT, GREATEST, TOTAL };

static Shape shape_along(const Region *r, int axis, int64_t last) {
    return XJ_SHAPE(r->extents[BATCHES], r->extents[axis], last);
}

static Id square(const Streamer *s, const Region *r, Placed x) {
    if (s->found->regions[x.id]) return s->made[x.id];
    return digits_sort(s->g, s->made[x.id], &x.digits, shape_along(r, QUERIES, r->extents[KEYS]));
}

/* As [batch, `axis`, width]. */
static Id beside(const Streamer *s, const Region *r, Placed x, int axis) {
    return digits_sort(s->g, s->made[x.id], &x.digits,
                       shape_along(r, axis, digits_size(&x.digits, 1, r->strides[KEYS])));
}

static Id result_of(const Streamer *s, const Region *r, int index) {
    return ir_result(s->g, s->attentions[r->greatest], index);
}

static Id apply_factor(Graph *g, Id x, Id factor, bool divides) {
    if (dtype_of(g, factor) == XJ_BOOL) return ir_op(g, OP_SELECT, factor, x, ir_full_like(g, x, 0));
    return ir_op(g, divides ? OP_DIV : OP_MUL, x, ir_convert(g, factor, dtype_of(g, x)));
}

static Id make_inside(const Streamer *s, const Region *r, Id id) {
    Graph *g = s->g;
    const Node *n = node_at(s->from, id);
    Placed args[4];
    Id made[4] = {0};
    if (n->op == OP_DOT) {
        dot_sides(s->found, r, id, args);
        Id sides[] = {beside(s, r, args[0], QUERIES), ir_swap_last(g, beside(s, r, args[1], KEYS))};
        return graph_add(g, OP_SCORES, sides, 2, n->attrs);
    }
    if (!is_elementwise(n->op)) return s->made[n->args[0]];
    for (int i = 0; i < n->arg_count; i++)
        made[i] = square(s, r, args[i] = (Placed){n->args[i], *s->found->digits[id]});
    if (id == r->power && target_is_ptx(s->found->target))
        g->policy.math = XJ_MATH_FAST; /* as attention_power */
    if (n->op != OP_DIV || !repeats_exit(s->found, r, args[1], r->total))
        return copy_node(g, s->from, id, made);
    Id total = result_of(s, r, TOTAL);
    Id reciprocal = ir_op(g, OP_BARRIER, ir_op(g, OP_DIV, ir_full_like(g, total, 1), total));
    Id factor = spread_over(g, reciprocal, made[0]);
    return ir_convert(g, ir_op(g, OP_MUL, ir_convert(g, made[0], dtype_of(g, total)), factor), n->dtype);
}

static void make(Streamer *s, Id id);

static Id make_attention(Streamer *s, const Region *r) {
    Graph *g = s->g;
    FOR_EACH(id, r->needs) make(s, *id);
    const Monomial *m = &r->first->term;
    const Node *product = node_at(s->from, m->dot ?: r->first->result.id);
    adopt_origin(g, product);
    Id scores = s->made[r->scores],
       factor = ir_full(g, (Type){accumulator_dtype(product->dtype), *shape_of(g, scores)}, 1);
    for (const struct Factor *x = m->factors; x < m->factors + m->count; x++)
        if (!x->by_row) factor = apply_factor(g, factor, square(s, r, x->x), false);
    return graph_add(g, OP_ATTENTION, (Id[]){scores, beside(s, r, r->first->beside[1], KEYS), factor}, 3,
                     product->attrs);
}

/* The softmax's product is exp(x - max(x)) / total, times the factors that change along a row. */
static Id make_weighted(const Streamer *s, const Region *r, const Exit *e) {
    Graph *g = s->g;
    const Monomial *m = &e->term;
    Id total = result_of(s, r, TOTAL);
    DType wide = dtype_of(g, total);
    Id x = e->beside[1].id ? ir_convert(g, result_of(s, r, OUTPUT), wide) : ir_full_like(g, total, 1);
    if (m->dot)
        x = ir_reduce(g, apply_factor(g, x, beside(s, r, e->beside[0], QUERIES), false), COMBINE_SUM,
                      XJ_SHAPE(2));
    if (!m->normalized) x = ir_op(g, OP_MUL, x, spread_over(g, total, x));
    for (const struct Factor *factor = m->factors; factor < m->factors + m->count; factor++) {
        if (!factor->by_row) continue;
        Id row = ir_reshape(g, ir_slice_axis(g, square(s, r, factor->x), 2, 0, 1), *shape_of(g, total));
        x = apply_factor(g, x, spread_over(g, row, x), factor->divides);
    }
    if (m->guarded)
        x = apply_factor(g, x, spread_over(g, ir_op(g, OP_NE, total, ir_full_like(g, total, 0)), x), false);
    return m->negated ? ir_op(g, OP_NEG, x) : x;
}

static Id make_streamed(const Streamer *s, const Region *r, const Exit *e) {
    Graph *g = s->g;
    Id least = ir_reduce(g, result_of(s, r, GREATEST), COMBINE_MIN, XJ_SHAPE(0, 1)), x = s->made[e->inside];
    Id args[] = {e->over_keys ? x : ir_swap_last(g, x),
                 beside(s, r, e->beside[1], e->over_keys ? KEYS : QUERIES),
                 ir_op(g, OP_BARRIER, ir_op(g, OP_LT, ir_full_like(g, least, LEAST_SEEN_SCORE), least))};
    return graph_add(g, OP_STREAMED_DOT, args, 3, node_at(s->from, e->result.id)->attrs);
}

static Id make_exit(Streamer *s, const Region *r, Id id) {
    const Exit *e = r->exits.at;
    while (e->result.id != id) e++;
    if (id == r->greatest) s->attentions[id] = make_attention(s, r);
    Id x = id == r->greatest ? result_of(s, r, GREATEST)
           : e->is_weighted  ? make_weighted(s, r, e)
                             : make_streamed(s, r, e);
    return digits_unsort(s->g, ir_convert(s->g, x, dtype_of(s->from, id)), &e->result.digits,
                         *shape_of(s->from, id));
}

static void make(Streamer *s, Id id) {
    const Node *n = node_at(s->from, id);
    if (s->made[id]) return;
    const Region *left = s->found->leaves[id];
    adopt_origin(s->g, n);
    s->args.count = 0;
    for (int i = 0; i < n->arg_count; i++) PUSH(s->g->arena, s->args, s->made[n->args[i]]);
    s->made[id] = s->found->regions[id] ? make_inside(s, s->found->regions[id], id)
                  : left                ? make_exit(s, left, id)
                                        : copy_node(s->g, s->from, id, s->args.at);
}

const Graph *stream_attention(Arena *arena, const Graph *g, const Target *target) {
    Arena *scratch = arena_new(arena);
    Streamer s = {find_attention(scratch, g, target), g};
    if (s.found) {
        s.g = graph_new(scratch);
        s.made = NEW(scratch, Id, g->nodes.count);
        s.attentions = NEW(scratch, Id, g->nodes.count);
        const Id *inputs = copy_inputs(s.g, g);
        for (int i = 0; i < g->inputs.count; i++) s.made[g->inputs.at[i].id] = inputs[i];
        FOR_NODES(id, g) make(&s, id);
        FOR_EACH(output, g->outputs) graph_output(s.g, output->name, s.made[output->id]);
        g = simplify(arena, s.g);
    }
    arena_free(scratch);
    return g;
}
