/* Finds the regions that can stream. Each is grown from its products; its nodes are given an order of
 * batches, queries and keys; and then each exit must be the softmax's maximum, a sum that it weights, or a
 * product. */
#include "codegen/fusion/attention.h"

#include <math.h>

#include "codegen/dot/methods.h"

enum { MAX_DOTS = 2, MAX_WIDTH = 1 << 9, MAX_SWEEPS = 8 };

static bool is_pointwise(Op op) { return is_elementwise(op) || op == OP_RESHAPE || op == OP_TRANSPOSE; }
static int64_t extent_back(const Graph *g, Id x, int back) {
    return shape_of(g, x)->dims[shape_of(g, x)->rank - back];
}

static Id root_of(const Attentions *a, Id id) {
    while (a->roots[id] != id && a->roots[id]) id = a->roots[id] = a->roots[a->roots[id]];
    return a->roots[id];
}

static bool is_splat_of(const Graph *g, Id x, double value) {
    Bits bits;
    return ir_is_splat(g, x, &bits) && bits_as_real(dtype_of(g, x), bits) == value;
}

/* The node under views, roundings, and a maximum with -inf. */
static Placed beneath(const Graph *g, Placed x) {
    for (;;) {
        const Node *n = node_at(g, x.id);
        int arg = n->op == OP_MAX && is_splat_of(g, n->args[0], -INFINITY);
        if (n->op != OP_RESHAPE && n->op != OP_TRANSPOSE && n->op != OP_BROADCAST && n->op != OP_ROUND_TF32 &&
            !(n->op == OP_CONVERT && is_float(n->dtype) && is_float(dtype_of(g, n->args[0]))) &&
            !(n->op == OP_MAX && is_splat_of(g, n->args[!arg], -INFINITY)))
            return x;
        x = (Placed){n->args[arg], digits_of_operand(n, &x.digits)};
    }
}

static bool are_same(const Graph *g, Placed x, Placed y) {
    x = beneath(g, x);
    y = beneath(g, y);
    return x.id == y.id && digits_equal(&x.digits, &y.digits);
}

static Placed operand_of(const Attentions *a, Id id, int arg) {
    const Node *n = node_at(a->g, id);
    return (Placed){n->args[arg], digits_of_operand(n, a->digits[id])};
}

static Id inner(const Attentions *a, Id id) { return beneath(a->g, (Placed){id, *a->digits[id]}).id; }

bool repeats_exit(const Attentions *a, const Region *r, Placed x, Id exit) {
    FOR_EACH(e, r->exits)
        if (e->result.id == exit) return are_same(a->g, x, e->result);
    return false;
}

/* ---- Where each element is ---- */

static int64_t size_along(const Region *r, const Digits *d, int axis) {
    return digits_size(d, r->strides[axis], axis ? r->strides[axis - 1] : INT64_MAX);
}

static bool is_axis(const Region *r, const Digits *d, int axis) {
    return !d->lost && shape_size(&d->extents) == r->extents[axis] &&
           size_along(r, d, axis) == r->extents[axis];
}

/* Strides leave gaps between the axes, so that no digit spans two. */
static bool place_nodes(const Attentions *a, Region *r, Id scores, bool keys_first) {
    r->extents[QUERIES + keys_first] = extent_back(a->g, scores, 2);
    r->extents[KEYS - keys_first] = extent_back(a->g, scores, 1);
    r->extents[BATCHES] = shape_size(shape_of(a->g, scores)) / (r->extents[QUERIES] * r->extents[KEYS]);
    r->extents[WIDTH] = MAX_WIDTH;
    for (int axis = WIDTH; axis >= 0; axis--)
        r->strides[axis] = axis == WIDTH ? 1 : 2 * r->strides[axis + 1] * r->extents[axis + 1];
    FOR_EACH(id, r->nodes) *a->digits[*id] = (Digits){.lost = *id != scores};
    for (int i = 0, axes[] = {BATCHES, QUERIES + keys_first, KEYS - keys_first}; i < COUNT_OF(axes); i++)
        *a->digits[scores] =
            digits_join(*a->digits[scores], digits_of(r->extents[axes[i]], r->strides[axes[i]]));

    bool agree = false;
    for (int sweep = 0; sweep < MAX_SWEEPS && !agree; sweep++) {
        agree = true;
        for (int at = 0; at < r->nodes.count; at++) {
            Id id = r->nodes.at[sweep % 2 ? r->nodes.count - 1 - at : at];
            const Node *n = node_at(a->g, id);
            for (int i = 0; i < n->arg_count && n->op != OP_DOT; i++) {
                if (!a->roots[n->args[i]]) continue;
                Digits *own = a->digits[id], *arg = a->digits[n->args[i]];
                if (own->lost)
                    *own = n->op == OP_TRANSPOSE
                               ? digits_pick(arg, shape_of(a->g, n->args[i]), n->attrs->axes)
                               : *arg;
                Digits expected = digits_of_operand(n, own);
                if (arg->lost) *arg = expected;
                agree &= digits_equal(arg, &expected);
            }
        }
    }
    return agree;
}

/* Of a node in the region, as a batch of matrices. */
typedef struct {
    Digits batch, sides[2];
    bool is_sound, keys_first;
} Matrices;

static Matrices matrices_of(const Attentions *a, const Region *r, Id id) {
    const Shape *shape = shape_of(a->g, id);
    Matrices m = {digits_pick(a->digits[id], shape, axes_between(0, shape->rank - 2))};
    for (int i = 0; i < 2; i++) m.sides[i] = digits_pick(a->digits[id], shape, XJ_SHAPE(shape->rank - 2 + i));
    m.keys_first = is_axis(r, m.sides, KEYS);
    m.is_sound = is_axis(r, &m.batch, BATCHES) && is_axis(r, &m.sides[m.keys_first], QUERIES) &&
                 is_axis(r, &m.sides[!m.keys_first], KEYS);
    return m;
}

/* A batch of matrices with one of those sides, and a width as the first or the last axis. */
static Placed with_width(const Graph *g, Id id, const Matrices *m, int side, bool width_first) {
    Digits width = digits_of(extent_back(g, id, 1 + width_first), 1), own = m->sides[side];
    return (Placed){id,
                    digits_join(m->batch, width_first ? digits_join(width, own) : digits_join(own, width))};
}

bool dot_sides(const Attentions *a, const Region *r, Id dot, Placed sides[2]) {
    Matrices m = matrices_of(a, r, dot);
    for (int i = 0; i < 2; i++)
        sides[i != m.keys_first] = with_width(a->g, node_at(a->g, dot)->args[i], &m, i, i);
    return m.is_sound && !sides[0].digits.lost && !sides[1].digits.lost;
}

static bool place_exit(const Attentions *a, const Region *r, Exit *e) {
    const Node *n = node_at(a->g, e->result.id);
    const Shape *shape = shape_of(a->g, e->inside);
    if (n->op == OP_REDUCE) {
        Digits reduced = digits_pick(a->digits[e->inside], shape, n->attrs->axes);
        e->result.digits =
            digits_pick(a->digits[e->inside], shape, axes_other_than(&n->attrs->axes, shape->rank));
        return (e->over_keys = is_axis(r, &reduced, KEYS)) && !e->result.digits.lost;
    }
    int side = n->args[1] == e->inside;
    Matrices m = matrices_of(a, r, e->inside);
    e->over_keys = side == m.keys_first;
    e->beside[1] = with_width(a->g, n->args[!side], &m, !side, side);
    e->result = with_width(a->g, e->result.id, &m, side, side);
    return m.is_sound && root_of(a, n->args[!side]) != root_of(a, e->inside) &&
           extent_back(a->g, e->result.id, 1 + side) <= MAX_WIDTH && !e->result.digits.lost &&
           !e->beside[1].digits.lost;
}

/* ---- What leaves ---- */

static bool find_softmax(const Attentions *a, Region *r) {
    FOR_EACH(id, r->nodes) {
        if (node_at(a->g, *id)->op != OP_EXP) continue;
        Id difference = inner(a, node_at(a->g, *id)->args[0]);
        if (node_at(a->g, difference)->op != OP_SUB ||
            !repeats_exit(a, r, operand_of(a, difference, 1), r->greatest))
            continue;
        r->scores = node_at(a->g, difference)->args[0];
        if (a->roots[r->scores] && inner(a, r->scores) == inner(a, node_at(a->g, r->greatest)->args[0]))
            r->power = *id;
    }
    return r->power;
}

static bool is_by_row(const Graph *g, const Region *r, Placed x, int depth) {
    x = beneath(g, x);
    const Node *n = node_at(g, x.id);
    if (x.digits.lost || size_along(r, &x.digits, KEYS) == 1) return !x.digits.lost;
    bool all = depth && is_elementwise(n->op);
    for (int i = 0; all && i < n->arg_count; i++)
        all = is_by_row(g, r, (Placed){n->args[i], x.digits}, depth - 1);
    return all;
}

static bool add_factor(const Attentions *a, const Region *r, Monomial *m, Placed x, bool divides) {
    Id scores = inner(a, r->scores);
    if (a->roots[x.id] && root_of(a, x.id) == root_of(a, scores)) return false;
    if (divides && !m->normalized && repeats_exit(a, r, x, r->total)) return m->normalized = true;
    if (node_at(a->g, scores)->op == OP_SELECT &&
        is_splat_of(a->g, node_at(a->g, scores)->args[2], -INFINITY) &&
        are_same(a->g, x, operand_of(a, scores, 0))) {
        m->guarded |= !m->normalized;
        return true;
    }
    bool by_row = is_by_row(a->g, r, x, 3);
    if (m->count == MAX_FACTORS || (divides && !by_row)) return false;
    m->factors[m->count++] = (struct Factor){x, divides, by_row};
    return true;
}

static bool factorize(const Attentions *a, const Region *r, Monomial *m, Placed x, int depth) {
    if (!a->roots[x.id]) return add_factor(a, r, m, x, false);
    Id id = inner(a, x.id);
    const Node *n = node_at(a->g, id);
    if (id == r->power) return !m->powers++;
    if (n->op == OP_DOT) return !m->dot && (m->dot = id);
    if (!depth--) return false;
    m->negated ^= n->op == OP_NEG;
    switch (n->op) {
    case OP_NEG: return factorize(a, r, m, operand_of(a, id, 0), depth);
    case OP_MUL:
        return factorize(a, r, m, operand_of(a, id, 0), depth) &&
               factorize(a, r, m, operand_of(a, id, 1), depth);
    case OP_DIV:
        return add_factor(a, r, m, operand_of(a, id, 1), true) &&
               factorize(a, r, m, operand_of(a, id, 0), depth);
    case OP_SELECT:
        return is_splat_of(a->g, n->args[2], 0) && add_factor(a, r, m, operand_of(a, id, 0), false) &&
               factorize(a, r, m, operand_of(a, id, 1), depth);
    default: return false;
    }
}

/* Whether each factor of `x` that changes along a row is one of y's as often. */
static bool has_factors_of(const Graph *g, const Monomial *y, const Monomial *x) {
    for (int i = 0; i < x->count; i++) {
        int more = 0;
        for (int j = 0; j < x->count; j++) more += are_same(g, x->factors[i].x, x->factors[j].x);
        for (int j = 0; j < y->count; j++) more -= are_same(g, x->factors[i].x, y->factors[j].x);
        if (more && !x->factors[i].by_row) return false;
    }
    return true;
}

/* The sum over the keys of w (a @ v.T) is that over the width of a (w @ v), from the softmax's product. */
static bool weigh_exit(const Attentions *a, Region *r, Exit *e) {
    const Node *n = node_at(a->g, e->result.id);
    Monomial *m = &e->term;
    *m = (Monomial){0};
    if (!e->over_keys || !factorize(a, r, m, (Placed){e->inside}, 2 * MAX_FACTORS) || !m->powers)
        return false;
    if (n->op == OP_DOT ? m->dot : n->attrs->combine != COMBINE_SUM) return false;
    if (n->op == OP_REDUCE && !m->dot && !m->count && !m->normalized && !m->negated && !r->total)
        r->total = e->result.id;
    if (n->op == OP_REDUCE && !m->dot) return has_factors_of(a->g, &(Monomial){0}, m);
    if (m->dot) dot_sides(a, r, m->dot, e->beside);
    r->first = r->first ?: e;
    return are_same(a->g, e->beside[1], r->first->beside[1]) && has_factors_of(a->g, m, &r->first->term) &&
           has_factors_of(a->g, &r->first->term, m);
}

/* The softmax's product stands for `greatest`, so its operands must be made by then. */
static bool find_needs(const Attentions *a, Region *r) {
    Id first = r->greatest, last = r->first->result.id;
    bool *needed = NEW(a->arena, bool, last + 1 - first);
    Ids wanted = {0};
    PUSH(a->arena, wanted, r->first->beside[1].id);
    PUSH(a->arena, wanted, r->scores);
    for (int i = 0; i < r->first->term.count; i++)
        if (!r->first->term.factors[i].by_row) PUSH(a->arena, wanted, r->first->term.factors[i].x.id);
    while (wanted.count) {
        Id id = wanted.at[--wanted.count];
        if (id < first || needed[id - first]) continue;
        if (id == first || has_effects(a->g, id)) return false;
        needed[id - first] = true;
        for (int i = 0; i < node_at(a->g, id)->arg_count; i++)
            PUSH(a->arena, wanted, node_at(a->g, id)->args[i]);
    }
    for (Id id = first; id <= last; id++)
        if (needed[id - first]) PUSH(a->arena, r->needs, id);
    return true;
}

static Dot outline(const Graph *g, Id dot, int64_t m, int64_t n, int64_t k) {
    const Node *node = node_at(g, dot);
    return (Dot){
        1, m, n, k, dtype_of(g, node->args[0]), accumulator_dtype(node->dtype), node->policy.precision};
}

static bool target_streams(const Attentions *a, const Region *r) {
    Attention all = {0};
    FOR_EACH(id, r->nodes) {
        if (node_at(a->g, *id)->op != OP_DOT) continue;
        if (!dot_sides(a, r, *id, (Placed[2]){0})) return false;
        all.scores[all.count++] = outline(a->g, *id, r->extents[QUERIES], r->extents[KEYS],
                                          extent_back(a->g, node_at(a->g, *id)->args[0], 1));
    }
    FOR_EACH(e, r->exits) {
        if (!e->beside[1].id) continue;
        Id dot = e->is_weighted && e->term.dot ? e->term.dot : e->result.id;
        all.values = outline(a->g, dot, r->extents[QUERIES], size_along(r, &e->beside[1].digits, WIDTH),
                             r->extents[KEYS]);
        if (!attention_streams(a->target, &all, !e->is_weighted)) return false;
    }
    return true;
}

static bool streams_as(const Attentions *a, Region *r, Id scores, bool keys_first) {
    *r = (Region){r->nodes, r->exits, .greatest = r->greatest}; /* forgets an attempt the other way round */
    if (!place_nodes(a, r, scores, keys_first)) return false;
    FOR_EACH(e, r->exits)
        if (!place_exit(a, r, e)) return false;
    if (!find_softmax(a, r)) return false;
    FOR_EACH(e, r->exits) {
        e->is_weighted = e->result.id != r->greatest && weigh_exit(a, r, e);
        if (!e->is_weighted && e->result.id != r->greatest && node_at(a->g, e->result.id)->op != OP_DOT)
            return false;
    }
    return r->first && target_streams(a, r) && find_needs(a, r);
}

static bool streams(const Attentions *a, Region *r) {
    Ids dots = {0};
    FOR_EACH(id, r->nodes) {
        if (node_at(a->g, *id)->op == OP_DOT) PUSH(a->arena, dots, *id);
        if (a->leaves[*id] || dots.count > MAX_DOTS) return false;
    }
    FOR_EACH(e, r->exits) {
        Op op = node_at(a->g, e->result.id)->op;
        bool is_taken = a->regions[e->result.id] || a->leaves[e->result.id];
        if (is_taken || (op != OP_DOT && op != OP_REDUCE)) return false;
    }
    r->greatest = r->exits.count ? r->exits.at->result.id : 0;
    if (node_at(a->g, r->greatest)->attrs->combine != COMBINE_MAX) return false;
    FOR_EACH(id, r->nodes) a->digits[*id] = NEW(a->arena, Digits, 1);
    return streams_as(a, r, dots.at[0], false) || streams_as(a, r, dots.at[0], true);
}

/* ---- Regions ---- */

static bool grow_regions(const Attentions *a) {
    const Graph *g = a->g;
    bool has_maximum = false;
    FOR_NODES(id, g) {
        const Node *n = node_at(g, id);
        if (n->op == OP_DOT && is_float(n->dtype) && !limits_fusion(n) &&
            could_be_scores(extent_back(g, id, 2), extent_back(g, id, 1), extent_back(g, n->args[0], 1)))
            a->roots[id] = id;
        for (int i = 0; i < n->arg_count && is_pointwise(n->op); i++) {
            Id root = root_of(a, n->args[i]), own = root_of(a, id);
            if (root) a->roots[id] = a->roots[own ?: id] = root;
        }
        has_maximum |= n->op == OP_REDUCE && n->attrs->combine == COMBINE_MAX && a->roots[n->args[0]];
    }
    return has_maximum;
}

const Attentions *find_attention(Arena *arena, const Graph *g, const Target *target) {
    int count = g->nodes.count;
    Attentions *a = arena_copy(arena, &(Attentions){arena, g, target, NEW(arena, Id, count)}, sizeof *a);
    if (!grow_regions(a)) return NULL;
    a->regions = NEW(arena, Region *, count);
    a->leaves = NEW(arena, Region *, count);
    a->digits = NEW(arena, Digits *, count);
    Region **all = NEW(arena, Region *, count);
    FOR_NODES(id, g) {
        const Node *n = node_at(g, id);
        Id root = root_of(a, id);
        if (root && !all[root]) all[root] = NEW(arena, Region, 1);
        if (root) PUSH(arena, all[root]->nodes, id);
        for (int i = 0; i < n->arg_count && !is_pointwise(n->op); i++)
            if (a->roots[n->args[i]])
                PUSH(arena, all[root_of(a, n->args[i])]->exits, (Exit){{id}, n->args[i]});
    }
    FOR_EACH(output, g->outputs) all[root_of(a, output->id)] = NULL;

    bool any = false;
    FOR_NODES(id, g) {
        Region *r = all[id];
        if (!r || !streams(a, r)) continue;
        FOR_EACH(node, r->nodes) a->regions[*node] = r;
        FOR_EACH(e, r->exits) a->leaves[e->result.id] = r;
        any = true;
    }
    return any ? a : NULL;
}
