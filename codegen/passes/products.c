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
    int64_t length;
    /* By node of `old`. */
    const int *uses;
    Dependency *on;
    Id *whole;  /* its values in all iterations, outside the loop; or its one value, if it is invariant */
    int *stack; /* among the new loop's ys, from 1 */
} ProductMover;

static bool varies(const ProductMover *b, Id x) { return b->on[x] > ON_CONSTANTS; }
static int64_t size_of(const ProductMover *b, Id x) { return shape_size(shape_of(b->old, x)); }
static bool is_plain_view(const Node *node) {
    return node->op == OP_RESHAPE || node->op == OP_TRANSPOSE || node->op == OP_SLICE;
}

static bool can_stack(const ProductMover *b, Id x) {
    const Node *node = node_at(b->old, x);
    return !has_several_results(node->op) && node->shape->rank < XJ_MAX_RANK - 1 &&
           type_bytes(node->dtype, node->shape) <= MAX_STACK_BYTES / b->length;
}

/* Whether a product's largest matrix is `weight`: an operand that never changes, or its result. */
static bool is_thin(const ProductMover *b, Id dot, Id weight) {
    const Node *node = node_at(b->old, dot);
    if (node->op != OP_DOT || size_of(b, weight) < MIN_WEIGHT) return false;
    for (int i = 0; i < 3; i++) {
        Id other = i < 2 ? node->args[i] : dot;
        if (other != weight &&
            (!varies(b, other) || !can_stack(b, other) || size_of(b, other) >= size_of(b, weight)))
            return false;
    }
    return true;
}

static bool has_weight(const ProductMover *b, Id x) {
    const Node *node = node_at(b->old, x);
    for (int side = 0; node->op == OP_DOT && side < 2; side++)
        if (!varies(b, node->args[side]) && is_thin(b, x, node->args[side])) return true;
    return false;
}

/* Whether `x` is such a product, or a view of one, that nothing else needs. */
static bool ends_in_product(const ProductMover *b, Id x) {
    while (b->uses[x] == 1 && is_plain_view(node_at(b->old, x))) x = node_at(b->old, x)->args[0];
    return b->uses[x] == 1 && has_weight(b, x);
}

/* Computes it outside, by vmap, unless the loop has to: then the loop must be closed. */
static Id whole(const ProductMover *b, Id x) {
    if (b->whole[x]) return b->whole[x];
    const Node *node = node_at(b->old, x);
    bool is_view = is_plain_view(node) && (b->stack[node->args[0]] || !b->stack[x]);
    if (b->stack[x] && !is_view && !ends_in_product(b, x)) return draft_stacked(b->l, b->stack[x] - 1);
    Graph *g = b->l->g, *one = graph_new_inside(g);
    Id *args = NEW(b->l->scratch, Id, 2 * node->arg_count), *inputs = args + node->arg_count;
    bool *mapped = NEW(b->l->scratch, bool, node->arg_count);
    for (int i = 0; i < node->arg_count; i++) {
        args[i] = whole(b, node->args[i]);
        mapped[i] = varies(b, node->args[i]);
        inputs[i] = graph_input(one, NULL, type_of(b->old, node->args[i]));
    }
    adopt_origin(one, node);
    graph_output(one, NULL, copy_node(one, b->old, x, inputs));
    ir_vmap(g, one, b->length, args, mapped, &b->whole[x], &(bool){0});
    return b->whole[x];
}

/* Whether the sum of `x` over the iterations is best taken afterwards. A bias's gradient goes with its
 * weight's. */
static bool sums_products(const ProductMover *b, Id x, bool reduces_too, int depth) {
    const Node *node = node_at(b->old, x);
    if (!depth || !varies(b, x)) return false;
    if (node->op == OP_REDUCE)
        return reduces_too && node->attrs->combine == COMBINE_SUM && can_stack(b, node->args[0]);
    if (node->op != OP_ADD && !is_plain_view(node)) return is_thin(b, x, x);
    for (int i = 0; i < node->arg_count; i++)
        if (!sums_products(b, node->args[i], reduces_too, depth - 1)) return false;
    return true;
}

/* [T, .., K, ..] as [.., T K, ..] */
static Id join_iterations(Graph *g, Id x, int axis) {
    Shape joined = row_of(type_of(g, x)).shape;
    joined.dims[axis] *= shape_of(g, x)->dims[0];
    return ir_reshape(g, ir_move_axis(g, x, 0, axis), joined);
}

/* In the accumulator's type. */
static Id summed(const ProductMover *b, Id x) {
    Graph *g = b->l->g;
    const Node *node = node_at(b->old, x);
    Attrs attrs = *node->attrs;
    Id args[2];
    for (int i = 0; i < node->arg_count; i++)
        args[i] = node->op == OP_DOT ? join_iterations(g, whole(b, node->args[i]), node->shape->rank - 1 - i)
                  : node->op == OP_REDUCE ? whole(b, node->args[i])
                                          : summed(b, node->args[i]);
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
static bool find_dependencies(const ProductMover *b) {
    bool any = false;
    int *depth = NEW(b->l->scratch, int, b->old->nodes.count);
    FOR_NODES(id, b->old) {
        const Node *node = node_at(b->old, id);
        PortKind kind = port_kind(b->l->old->attrs, node->attrs->index);
        b->on[id] = node->op != OP_INPUT || kind == PORT_CONSTANT ? ON_CONSTANTS
                    : kind == PORT_ROW                            ? ON_ROWS
                                                                  : ON_CARRIES;
        for (int i = 0; i < node->arg_count; i++) {
            b->on[id] |= b->on[node->args[i]];
            depth[id] = MAX(depth[id], depth[node->args[i]] + 1);
        }
        if (node->op == OP_INPUT && kind != PORT_CARRY) b->whole[id] = b->l->args[node->attrs->index];
        if (!is_fusible_op(node->op) || depth[id] > MAX_DEPTH ||
            (varies(b, id) && !can_stack(b, id) && node->op != OP_INPUT))
            b->on[id] |= ON_CARRIES;
        any |= has_weight(b, id) || is_thin(b, id, id);
    }
    return any;
}

/* Any value that may be wanted afterwards is stacked; `prune` drops those that are not. */
static void copy_body(const ProductMover *b, Id *made) {
    LoopDraft *l = b->l;
    const Graph *old = b->old;
    for (int i = 0; i < old->inputs.count; i++)
        made[old->inputs.at[i].id] = draft_input(l, port_kind(l->old->attrs, i), l->args[i]);
    FOR_NODES(id, old) {
        if (!(b->on[id] & ON_CARRIES) && has_weight(b, id)) made[id] = draft_input(l, PORT_ROW, whole(b, id));
        made[id] = made[id] ?: copy_through(l->body, old, id, made);
        if (b->on[id] & ON_CARRIES && can_stack(b, id)) b->stack[id] = 1 + draft_stack(l, made[id]);
    }
}

static void rebuild(LoopDraft *l) {
    const Attrs *attrs = l->old->attrs;
    const Graph *old = attrs->body;
    int count = old->nodes.count, outputs = old->outputs.count;
    ProductMover b = {l,
                      old,
                      attrs->length,
                      count_uses(l->scratch, old),
                      NEW(l->scratch, Dependency, count),
                      NEW(l->scratch, Id, count),
                      NEW(l->scratch, int, count)};
    if (attrs->length < 2 || !find_dependencies(&b)) return;
    Id *made = NEW(l->scratch, Id, count), *terms = NEW(l->scratch, Id, outputs);
    copy_body(&b, made);
    const StackSum *sums = find_stack_sums(l);
    int first_stack = l->stacked.count;
    bool has_product = false;
    for (int i = 0; i < outputs; i++) {
        Id output = old->outputs.at[i].id;
        if (i < attrs->carries)
            l->ports[PORT_CARRY].at[i].next = made[output];
        else
            draft_stack(l, made[output]);
        if (i < attrs->carries && !is_narrow(dtype_of(old, output))) terms[i] = term_of_total(l, b.uses, i);
        if (sums[i].reduce && sums[i].rounding == dtype_of(old, output) &&
            dtype_of(l->from, sums[i].reduce) == sums[i].rounding)
            terms[i] = output;
        has_product |= terms[i] && sums_products(&b, terms[i], false, MAX_DEPTH);
    }
    draft_close(l);
    for (int i = 0; i < outputs; i++) {
        Id output = old->outputs.at[i].id;
        Id total = terms[i] && sums_products(&b, terms[i], has_product, MAX_DEPTH) ? summed(&b, terms[i]) : 0;
        if (i < attrs->carries)
            l->results[i] = total ?: draft_carried(l, i);
        else
            l->results[i] = ends_in_product(&b, output) ? whole(&b, output)
                                                        : draft_stacked(l, first_stack + i - attrs->carries);
        if (total && i >= attrs->carries) replace_stack_sum(l, sums[i], total);
    }
}

const Graph *batch_products(Arena *arena, const Graph *g) { return rebuild_loops(arena, g, rebuild); }
