/* Takes products out of a scan where the recurrence does not pass through them, so that many thin ones become
 * one large one, as cuDNN does for recurrent networks: x @ w for a row x of xs; a row of ys that is h @ w;
 * and a sum of products over the iterations, which is a weight's gradient. Each saves moving the weight in
 * every iteration. */
#include "codegen/passes/loop_draft.h"

enum {
    MIN_WEIGHT = 1 << 10,      /* elements: a smaller one stays in registers or the nearest cache */
    MAX_STACK_BYTES = 1 << 28, /* of each array that this adds */
    MAX_DEPTH = 8,             /* of views and sums between a product and its use */
};

typedef enum { ON_CONSTANTS = 1, ON_ROWS = 2, ON_CARRIES = 4 } Dependency;

typedef struct {
    LoopDraft *l;
    const Graph *old;
    /* By node of `old`. */
    Dependency *on;
    Id *whole;  /* its values in all iterations, outside the loop; or its one value, if it is invariant */
    int *stack; /* among the new loop's ys, from 1 */
} ProductMover;

static bool varies(const ProductMover *m, Id x) { return m->on[x] > ON_CONSTANTS; }
static int64_t size_of(const ProductMover *m, Id x) { return shape_size(shape_of(m->old, x)); }
static bool is_plain_view(const Node *node) {
    return node->op == OP_RESHAPE || node->op == OP_TRANSPOSE || node->op == OP_SLICE;
}

static bool can_stack(const ProductMover *m, Id x) {
    const Node *node = node_at(m->old, x);
    return !has_several_results(node->op) && node->shape->rank < XJ_MAX_RANK - 1 &&
           type_bytes(node->dtype, node->shape) <= MAX_STACK_BYTES / m->l->loop->attrs->length;
}

/* Whether a product's largest matrix is `weight`: an operand that never changes, or its result. */
static bool is_thin(const ProductMover *m, Id dot, Id weight) {
    const Node *node = node_at(m->old, dot);
    if (node->op != OP_DOT || size_of(m, weight) < MIN_WEIGHT) return false;
    for (int i = 0; i < 3; i++) {
        Id other = i < 2 ? node->args[i] : dot;
        if (other != weight &&
            (!varies(m, other) || !can_stack(m, other) || size_of(m, other) >= size_of(m, weight)))
            return false;
    }
    return true;
}

static bool has_weight(const ProductMover *m, Id x) {
    const Node *node = node_at(m->old, x);
    for (int side = 0; node->op == OP_DOT && side < 2; side++)
        if (!varies(m, node->args[side]) && is_thin(m, x, node->args[side])) return true;
    return false;
}

/* Whether `x` is such a product, or a view of one, that nothing else needs. */
static bool ends_in_product(const ProductMover *m, Id x) {
    while (m->l->uses[x] == 1 && is_plain_view(node_at(m->old, x))) x = node_at(m->old, x)->args[0];
    return m->l->uses[x] == 1 && has_weight(m, x);
}

/* Computes it outside, by vmap, unless the loop has to: then the loop must be closed. */
static Id whole(const ProductMover *m, Id x) {
    if (m->whole[x]) return m->whole[x];
    const Node *node = node_at(m->old, x);
    bool is_view = is_plain_view(node) && (m->stack[node->args[0]] || !m->stack[x]);
    if (m->stack[x] && !is_view && !ends_in_product(m, x)) return draft_stacked(m->l, m->stack[x] - 1);
    Graph *g = m->l->g, *one = graph_new_inside(g);
    Id *args = NEW(m->l->scratch, Id, 2 * node->arg_count), *inputs = args + node->arg_count;
    bool *mapped = NEW(m->l->scratch, bool, node->arg_count);
    for (int i = 0; i < node->arg_count; i++) {
        args[i] = whole(m, node->args[i]);
        mapped[i] = varies(m, node->args[i]);
        inputs[i] = graph_input(one, NULL, type_of(m->old, node->args[i]));
    }
    adopt_origin(one, node);
    graph_output(one, NULL, copy_node(one, m->old, x, inputs));
    ir_vmap(g, one, m->l->loop->attrs->length, args, mapped, &m->whole[x], &(bool){0});
    return m->whole[x];
}

/* Whether the sum of `x` over the iterations is best taken afterwards. A bias's gradient goes with its
 * weight's. */
static bool sums_products(const ProductMover *m, Id x, bool reduces_too, int depth) {
    const Node *node = node_at(m->old, x);
    if (!x || !depth || !varies(m, x)) return false;
    if (node->op == OP_REDUCE)
        return reduces_too && node->attrs->combine == COMBINE_SUM && can_stack(m, node->args[0]);
    if (node->op != OP_ADD && !is_plain_view(node)) return is_thin(m, x, x);
    for (int i = 0; i < node->arg_count; i++)
        if (!sums_products(m, node->args[i], reduces_too, depth - 1)) return false;
    return true;
}

/* [T, .., K, ..] as [.., T K, ..] */
static Id join_iterations(Graph *g, Id x, int axis) {
    Shape joined = row_of(type_of(g, x)).shape;
    joined.dims[axis] *= shape_of(g, x)->dims[0];
    return ir_reshape(g, ir_move_axis(g, x, 0, axis), joined);
}

/* In the accumulator's type. */
static Id summed(const ProductMover *m, Id x) {
    Graph *g = m->l->g;
    const Node *node = node_at(m->old, x);
    Attrs attrs = *node->attrs;
    Id args[2];
    for (int i = 0; i < node->arg_count; i++)
        args[i] = node->op == OP_DOT ? join_iterations(g, whole(m, node->args[i]), node->shape->rank - 1 - i)
                  : node->op == OP_REDUCE ? whole(m, node->args[i])
                                          : summed(m, node->args[i]);
    adopt_origin(g, node);
    attrs.dtype = accumulator_dtype(node->dtype);
    if (node->op == OP_REDUCE) {
        for (int i = 0; i < attrs.axes.rank; i++) attrs.axes.dims[i]++;
        return ir_reduce(g, ir_convert(g, args[0], attrs.dtype), COMBINE_SUM,
                         shape_join(XJ_SHAPE(0), attrs.axes));
    }
    return graph_add(g, node->op, args, node->arg_count, &attrs);
}

/* Finds what each node depends on. What is not worth computing outside counts as depending on the carries. */
static bool find_dependencies(const ProductMover *m) {
    bool any = false;
    int *depth = NEW(m->l->scratch, int, m->old->nodes.count);
    FOR_NODES(id, m->old) {
        const Node *node = node_at(m->old, id);
        PortKind kind = port_kind(m->l->loop->attrs, node->attrs->index);
        m->on[id] = node->op != OP_INPUT || kind == PORT_CONSTANT ? ON_CONSTANTS
                    : kind == PORT_ROW                            ? ON_ROWS
                                                                  : ON_CARRIES;
        for (int i = 0; i < node->arg_count; i++) {
            m->on[id] |= m->on[node->args[i]];
            depth[id] = MAX(depth[id], depth[node->args[i]] + 1);
        }
        if (node->op == OP_INPUT && kind != PORT_CARRY) m->whole[id] = m->l->args[node->attrs->index];
        if (!is_fusible_op(node->op) || depth[id] > MAX_DEPTH ||
            (varies(m, id) && !can_stack(m, id) && node->op != OP_INPUT))
            m->on[id] |= ON_CARRIES;
        any |= has_weight(m, id) || is_thin(m, id, id);
    }
    return any;
}

/* Any value that may be wanted afterwards is stacked; `prune` drops those that are not. */
static void copy_body(const ProductMover *m) {
    LoopDraft *l = m->l;
    FOR_NODES(id, l->old) {
        if (!(m->on[id] & ON_CARRIES) && has_weight(m, id))
            l->made[id] = draft_input(l, PORT_ROW, whole(m, id));
        l->made[id] = l->made[id] ?: copy_through(l->body, l->old, id, l->made);
        if (m->on[id] & ON_CARRIES && can_stack(m, id)) m->stack[id] = 1 + draft_stack(l, l->made[id]);
    }
}

/* What each iteration adds to the loop's result `i`, if that is a total, or a stack that is only summed. Else
 * 0. */
static Id term_of(const LoopDraft *l, int i, StackSum sum) {
    Id output = l->old->outputs.at[i].id;
    DType dtype = dtype_of(l->old, output);
    if (i < l->loop->attrs->carries) return is_narrow(dtype) ? 0 : term_of_total(l, i);
    return sum.reduce && sum.rounding == dtype && dtype_of(l->from, sum.reduce) == dtype ? output : 0;
}

static void rebuild(LoopDraft *l) {
    int count = l->old->nodes.count, carries = l->loop->attrs->carries;
    ProductMover m = {l, l->old, NEW(l->scratch, Dependency, count), NEW(l->scratch, Id, count),
                      NEW(l->scratch, int, count)};
    if (l->loop->attrs->length < 2 || !find_dependencies(&m)) return;
    copy_body(&m);
    draft_close(l);
    const StackSum *sums = find_stack_sums(l);
    bool has_product = false;
    for (int i = 0; i < l->old->outputs.count; i++)
        has_product |= sums_products(&m, term_of(l, i, sums[i]), false, MAX_DEPTH);
    for (int i = 0; i < l->old->outputs.count; i++) {
        Id output = l->old->outputs.at[i].id, term = term_of(l, i, sums[i]);
        Id total = sums_products(&m, term, has_product, MAX_DEPTH) ? summed(&m, term) : 0;
        if (i >= carries && ends_in_product(&m, output)) l->results[i] = whole(&m, output);
        if (total && i < carries) l->results[i] = total;
        if (total && i >= carries) replace_stack_sum(l, sums[i], total);
    }
}

const Graph *batch_products(Arena *arena, const Graph *g) { return rebuild_loops(arena, g, rebuild); }
