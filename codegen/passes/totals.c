/* Sums over a scan's iterations. The gradient of what a scan closes over is a sum of its ys, and that of a
 * program lowered by JAX is a carry that starts at 0 and is only added to. Both become a total that is
 * updated in place, and only where an iteration's term is not zero: the gradient of a[i] costs one element,
 * not all of `a`. */
#include "codegen/passes/loop_draft.h"

enum {
    MAX_SUMMED_STACK = 1 << 14, /* elements: a smaller stack is kept, and summed afterwards */
    MAX_F32_TERMS = 256,        /* added one by one; a longer sum is kept in f64 */
    MAX_DEPTH = 32,             /* of the search for sparse terms */
};

/* Whether output `carry` is input `carry` with windows added to it, and neither has another use. */
static bool only_scatters_into(Arena *arena, const Graph *body, int carry) {
    const int *uses = count_uses(arena, body);
    Id x = body->outputs.at[carry].id;
    while (uses[x] == 1 && node_at(body, x)->op == OP_SCATTER &&
           node_at(body, x)->attrs->combine == COMBINE_SUM)
        x = node_at(body, x)->args[0];
    return uses[x] == 1 && x == body->inputs.at[carry].id;
}

/* Whether most of `x` is plainly zero. `budget` bounds the search. */
static bool is_sparse(const Graph *g, Id x, int *budget) {
    const Node *node = node_at(g, x), *source = node->arg_count ? node_at(g, node->args[0]) : NULL;
    if (is_all_zeros(g, x)) return true;
    if (!source || --*budget < 0) return false;
    const Attrs *control = source->attrs;
    int index = node->attrs->index;
    switch (node->op) {
    case OP_ADD: return is_sparse(g, node->args[1], budget) || is_sparse(g, node->args[0], budget);
    case OP_CONVERT: return is_float(source->dtype) && is_sparse(g, node->args[0], budget);
    case OP_RESHAPE: return is_sparse(g, node->args[0], budget);
    case OP_PAD:
        return is_all_zeros(g, node->args[1]) && shape_size(&node->attrs->steps) == 1 &&
               4 * shape_size(source->shape) < shape_size(node->shape);
    case OP_SCATTER:
        if (node->attrs->combine == COMBINE_SUM) return is_sparse(g, node->args[0], budget);
        return node->attrs->combine == COMBINE_SET && is_all_zeros(g, node->args[0]) &&
               shape_size(shape_of(g, node->args[2])) ==
                   shape_size_along(node->shape, (Shape[]){axes_between(0, node->attrs->batch)});
    case OP_RESULT:
        if (source->op == OP_COND && !has_effects(g, node->args[0]))
            return is_sparse(control->body, control->body->outputs.at[index].id, budget) &&
                   is_sparse(control->otherwise, control->otherwise->outputs.at[index].id, budget);
        return source->op == OP_SCAN && !has_effects(g, node->args[0]) && index < control->carries &&
               is_all_zeros(g, source->args[index]) && only_scatters_into(g->arena, control->body, index);
    default: return false;
    }
}

static Id add_into(Graph *g, Id total, Id x, DType rounding, int depth);

/* The arm, with one more input, a total, and that total plus its output `index` as its only output. */
static Graph *arm_adding(Graph *g, Subgraph arm, int index, Id total, DType rounding, int depth) {
    Graph *sub = graph_new_inside(g);
    Id *outputs = NEW(g->arena, Id, arm->outputs.count);
    replay(sub, arm, copy_inputs(sub, arm), outputs, NULL, NULL);
    graph_output(sub, NULL,
                 add_into(sub, graph_input(sub, NULL, type_of(g, total)), outputs[index], rounding, depth));
    return sub;
}

/* A second cond or scan, which takes the total in. `prune` leaves each only the work for its own results. */
static Id add_inside(Graph *g, Id total, const Node *result, DType rounding, int depth) {
    const Node *control = node_at(g, result->args[0]);
    Attrs attrs = *control->attrs;
    int index = result->attrs->index;
    Ids args = {0};
    for (int i = 0; i < control->arg_count; i++) PUSH(g->arena, args, control->args[i]);
    if (control->op == OP_SCAN) {
        args.at[index] = total;
        return ir_result(g, graph_add(g, OP_SCAN, args.at, args.count, &attrs), index);
    }
    PUSH(g->arena, args, total);
    attrs.body = arm_adding(g, attrs.body, index, total, rounding, depth);
    attrs.otherwise = arm_adding(g, attrs.otherwise, index, total, rounding, depth);
    return ir_result(g, graph_add(g, OP_COND, args.at, args.count, &attrs), 0);
}

/* total + x, with each term of `x` first rounded to `rounding`. */
static Id add_into(Graph *g, Id total, Id x, DType rounding, int depth) {
    const Node *node = node_at(g, x);
    DType dtype = dtype_of(g, total);
    if (dtype_bytes(node->dtype) < dtype_bytes(rounding)) rounding = node->dtype;
    if (is_all_zeros(g, x)) return total;
    bool is_scan = node->op == OP_RESULT && node_at(g, node->args[0])->op == OP_SCAN;
    if (!depth-- || !is_sparse(g, x, &(int){MAX_DEPTH}) || (is_scan && node->dtype != dtype))
        return ir_op(g, OP_ADD, total, ir_convert(g, ir_convert(g, x, rounding), dtype));
    Id first = node->args[0], starts[XJ_MAX_RANK];
    switch (node->op) {
    case OP_ADD:
        return add_into(g, add_into(g, total, first, rounding, depth), node->args[1], rounding, depth);
    case OP_CONVERT: return add_into(g, total, first, rounding, depth);
    case OP_RESHAPE:
        return ir_reshape(g, add_into(g, ir_reshape(g, total, *shape_of(g, first)), first, rounding, depth),
                          *node->shape);
    case OP_PAD:
        for (int i = 0; i < node->shape->rank; i++)
            starts[i] = ir_scalar(g, XJ_I64, node->attrs->starts.dims[i]);
        return ir_scatter(g, total, ir_convert(g, ir_convert(g, first, rounding), dtype), starts,
                          node->shape->rank, 0, COMBINE_SUM);
    case OP_SCATTER:
        return ir_scatter(g, add_into(g, total, first, rounding, depth),
                          ir_convert(g, ir_convert(g, node->args[1], rounding), dtype), node->args + 2,
                          node->arg_count - 2, node->attrs->batch, COMBINE_SUM);
    default: return add_inside(g, total, node, rounding, depth);
    }
}

Id term_of_total(const LoopDraft *l, int carry) {
    Id input = l->old->inputs.at[carry].id, output = l->old->outputs.at[carry].id;
    const Node *sum = node_at(l->old, output);
    if (sum->op != OP_ADD || !is_float(sum->dtype) || !is_all_zeros(l->g, l->args[carry]) ||
        l->uses[input] != 1 || l->uses[output] != 1)
        return 0;
    return sum->args[0] == input ? sum->args[1] : sum->args[1] == input ? sum->args[0] : 0;
}

StackSum *find_stack_sums(const LoopDraft *l) {
    const Graph *g = l->from;
    StackSum *sums = NEW(l->scratch, StackSum, l->old->outputs.count);
    if (l->old->outputs.count == l->loop->attrs->carries) return sums;
    const int *uses = count_uses(l->scratch, g);
    FOR_NODES(id, g) {
        const Node *reduce = node_at(g, id), *node = reduce;
        if (reduce->op != OP_REDUCE || reduce->attrs->combine != COMBINE_SUM || !is_float(reduce->dtype))
            continue;
        StackSum sum = {id, axes_between(0, shape_of(g, reduce->args[0])->rank), reduce->dtype};
        while (uses[node->args[0]] == 1 && is_float(dtype_of(g, node->args[0]))) {
            node = node_at(g, node->args[0]);
            if (dtype_bytes(node->dtype) < dtype_bytes(sum.rounding)) sum.rounding = node->dtype;
            if (node->op == OP_TRANSPOSE)
                sum.order = shape_pick(&node->attrs->axes, &sum.order);
            else if (node->op != OP_CONVERT)
                break;
        }
        if (node->op == OP_RESULT && node_at(g, node->args[0]) == l->loop &&
            node->attrs->index >= l->loop->attrs->carries &&
            shape_find(&reduce->attrs->axes, shape_find(&sum.order, 0)) >= 0)
            sums[node->attrs->index] = sum;
    }
    return sums;
}

void replace_stack_sum(const LoopDraft *l, StackSum sum, Id total) {
    const Node *reduce = node_at(l->from, sum.reduce);
    total = ir_transpose(l->g, ir_reshape(l->g, total, with_axis(shape_of(l->g, total), 0, 1)), sum.order);
    bool only_rows = reduce->attrs->axes.rank == 1;
    total = only_rows ? ir_reshape(l->g, total, *reduce->shape)
                      : ir_reduce(l->g, total, COMBINE_SUM, reduce->attrs->axes);
    l->replaced[sum.reduce] = ir_convert(l->g, total, reduce->dtype);
}

/* Returns the new carry's number. A sparse total is always wide, so that nested loops agree on its type. */
static int carry_total(LoopDraft *l, StackSum sum, Id term) {
    DType dtype = accumulator_dtype(dtype_of(l->from, sum.reduce));
    bool is_long = l->loop->attrs->length > (is_half(sum.rounding) ? MAX_F32_TERMS << 8 : MAX_F32_TERMS);
    if (is_long || is_sparse(l->body, term, &(int){MAX_DEPTH})) dtype = XJ_F64;
    Id total = draft_input(l, PORT_CARRY, ir_full(l->g, (Type){dtype, *shape_of(l->body, term)}, 0));
    int carry = l->ports[PORT_CARRY].count - 1;
    l->ports[PORT_CARRY].at[carry].next = add_into(l->body, total, term, sum.rounding, MAX_DEPTH);
    return carry;
}

static void rebuild(LoopDraft *l) {
    const Attrs *attrs = l->loop->attrs;
    const Graph *old = l->old;
    if (attrs->test) return;
    FOR_NODES(id, old) l->made[id] = l->made[id] ?: copy_through(l->body, old, id, l->made);
    for (int i = 0; i < attrs->carries; i++) {
        Id total = l->made[old->inputs.at[i].id], term = l->made[term_of_total(l, i)];
        if (term && is_sparse(l->body, term, &(int){MAX_DEPTH}))
            l->made[old->outputs.at[i].id] =
                add_into(l->body, total, term, dtype_of(l->body, term), MAX_DEPTH);
    }
    const StackSum *sums = find_stack_sums(l);
    int *totals = NEW(l->scratch, int, old->outputs.count);
    for (int i = attrs->carries; i < old->outputs.count; i++) {
        Id row = l->made[old->outputs.at[i].id];
        bool is_large = attrs->length * shape_size(shape_of(l->body, row)) > MAX_SUMMED_STACK;
        totals[i] = sums[i].reduce && is_large ? carry_total(l, sums[i], row) : -1;
    }
    draft_close(l);
    for (int i = attrs->carries; i < old->outputs.count; i++)
        if (totals[i] >= 0) replace_stack_sum(l, sums[i], draft_carried(l, totals[i]));
}

const Graph *carry_totals(Arena *arena, const Graph *g) { return rebuild_loops(arena, g, rebuild); }
