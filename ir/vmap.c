/* Runs a graph on a batch. A value that differs across the batch has the batch as its first axis; any other
 * is computed once. */
#include "ir/custom.h"
#include "ir/dependence.h"

typedef struct {
    Arena *scratch;
    Graph *g;
    int64_t size;
    Dependence mapped;
    Id **results; /* of the mapped nodes that have several */
} Batcher;

/* A node of the old graph, with its operands in the new. */
typedef struct {
    const Node *node;
    Id *args;
    const bool *mapped;
} Batched;

static Shape behind(int64_t first, Shape rest) { return shape_join(XJ_SHAPE(first), rest); }

static Shape shifted(Shape axes) {
    for (int i = 0; i < axes.rank; i++) axes.dims[i]++;
    return axes;
}

static Id as_mapped(Graph *g, Id x, bool mapped, int64_t size) { return mapped ? x : ir_stretch(g, x, size); }

/* `choice` has one bool for each of the batch. */
static Id select_rows(Graph *g, Id choice, Id yes, Id no) {
    return ir_op(g, OP_SELECT, ir_broadcast(g, choice, *shape_of(g, yes), XJ_SHAPE(0)), yes, no);
}

/* ---- Ops with no sub-graph ---- */

/* Joins the batch to an axis of each mapped operand, and takes it out of one of the result's. Where it meets
 * a shared matrix, that gives one large product or solve, not many small ones. */
static Id batch_within(Batcher *b, Batched n, int operand_axis, int result_axis) {
    Graph *g = b->g;
    for (int i = 0; i < 2; i++) {
        if (!n.mapped[i]) continue;
        Shape merged = row_of(type_of(g, n.args[i])).shape;
        merged.dims[operand_axis] *= b->size;
        n.args[i] = ir_reshape(g, ir_move_axis(g, n.args[i], 0, operand_axis), merged);
    }
    Id result = graph_add(g, n.node->op, n.args, 2, n.node->attrs);
    result = ir_reshape(g, result, with_axis(n.node->shape, result_axis, b->size));
    return ir_move_axis(g, result, result_axis, 0);
}

/* A pad whose fill differs across the batch. */
static Id batch_fill(Graph *g, const Id *args, const Attrs *attrs) {
    Id inside = ir_full(g, (Type){XJ_BOOL, *shape_of(g, args[0])}, 1);
    inside = graph_add(g, OP_PAD, (Id[]){inside, ir_scalar(g, XJ_BOOL, 0)}, 2, attrs);
    Id padded = graph_add(g, OP_PAD, (Id[]){args[0], ir_scalar(g, dtype_of(g, args[0]), 0)}, 2, attrs);
    return ir_op(g, OP_SELECT, inside, padded, ir_broadcast(g, args[1], attrs->shape, XJ_SHAPE(0)));
}

/* A user's function is called on each of the batch in turn. */
static Id batch_by_loop(Batcher *b, Batched n) {
    Graph *g = b->g, *body = graph_new_inside(g);
    int count = n.node->arg_count;
    Id *inputs = NEW(b->scratch, Id, count);
    Attrs attrs = {.length = b->size, .body = body};
    Ids args = {0};

    for (int scanned = 1; scanned >= 0; scanned--)
        for (int i = 0; i < count; i++) {
            if (n.mapped[i] != scanned) continue;
            Type type = type_of(g, n.args[i]);
            inputs[i] = graph_input(body, NULL, scanned ? row_of(type) : type);
            PUSH(b->scratch, args, n.args[i]);
            attrs.scanned += scanned;
        }
    Id call = graph_add(body, n.node->op, inputs, count, n.node->attrs);
    for (int i = 0; i < result_count(body, call); i++) graph_output(body, NULL, ir_result(body, call, i));
    return graph_add(g, OP_SCAN, args.at, args.count, &attrs);
}

static bool stays_unmapped(Batched n, int operand) {
    Op op = n.node->op;
    return op == OP_ALL_REDUCE || (op == OP_PAD && operand == 1) ||
           (op == OP_GATHER && operand == 0 && n.node->attrs->batch == 0);
}

static Id batch_plain(Batcher *b, Batched n) {
    Graph *g = b->g;
    Op op = n.node->op;
    if (op == OP_CUSTOM_CALL) return batch_by_loop(b, n);
    int last = n.node->shape->rank - 1;
    if ((op == OP_DOT || op == OP_SOLVE || op == OP_TRIANGULAR_SOLVE) && !n.mapped[0])
        return batch_within(b, n, last, last);
    if (op == OP_DOT && !n.mapped[1]) return batch_within(b, n, last - 1, last - 1);
    if (op == OP_CONVOLUTION)
        return n.mapped[0] && n.mapped[1] ? batch_within(b, n, 0, 0) : batch_within(b, n, 1, 1 + n.mapped[1]);
    for (int i = 0; i < n.node->arg_count; i++)
        if (!stays_unmapped(n, i)) n.args[i] = as_mapped(g, n.args[i], n.mapped[i], b->size);

    Attrs attrs = *n.node->attrs; /* graph_add ignores those that the op does not take */
    attrs.shape = behind(b->size, attrs.shape);
    attrs.starts = behind(0, attrs.starts);
    attrs.steps = behind(1, attrs.steps);
    attrs.axes = op == OP_REDUCE ? shifted(attrs.axes) : behind(0, shifted(attrs.axes));
    attrs.axis++;
    attrs.batch += n.mapped[0] || !stays_unmapped(n, 0);
    if (op == OP_PAD && n.mapped[1]) return batch_fill(g, n.args, &attrs);
    Id result = graph_add(g, op, n.args, n.node->arg_count, &attrs);
    return op == OP_ALL_GATHER ? ir_move_axis(g, result, 1, 0) : result;
}

/* ---- Control ops ---- */

/* Applies `f`, and gives the batch to each output that is marked (NULL: all) whether it needs it or not. */
static Id *apply_batched(Batcher *b, Graph *g, Subgraph f, const Id *inputs, const bool *mapped,
                         const bool *marked) {
    Id *outputs = NEW(b->scratch, Id, f->outputs.count);
    bool *outputs_mapped = NEW(b->scratch, bool, f->outputs.count);
    ir_vmap(g, f, b->size, inputs, mapped, outputs, outputs_mapped);
    for (int i = 0; i < f->outputs.count; i++)
        if (!marked || marked[i]) outputs[i] = as_mapped(g, outputs[i], outputs_mapped[i], b->size);
    return outputs;
}

/* With a `test`, those of the batch that fail it keep their carries. */
static Graph *batched_graph(Batcher *b, Subgraph f, const bool *mapped, const bool *marked, Subgraph test) {
    Graph *sub = graph_new_inside(b->g);
    Id *inputs = NEW(b->scratch, Id, f->inputs.count);
    for (int i = 0; i < f->inputs.count; i++) {
        Type type = type_of(f, f->inputs.at[i].id);
        if (mapped[i]) type.shape = behind(b->size, type.shape);
        inputs[i] = graph_input(sub, NULL, type);
    }
    Id *outputs = apply_batched(b, sub, f, inputs, mapped, marked);
    Id going = test ? apply_batched(b, sub, test, inputs, mapped, NULL)[0] : 0;
    for (int i = 0; i < f->outputs.count; i++)
        graph_output(sub, NULL, going ? select_rows(sub, going, outputs[i], inputs[i]) : outputs[i]);
    return sub;
}

/* Goes on while any of the batch does. */
static Graph *batched_test(Batcher *b, Subgraph test, const bool *mapped, bool *differs) {
    Graph *sub = batched_graph(b, test, mapped, &(bool){false}, NULL);
    Id *going = &sub->outputs.at[0].id;
    *differs = shape_of(sub, *going)->rank > 0;
    if (*differs) *going = ir_reduce(sub, *going, COMBINE_OR, XJ_SHAPE(0));
    return sub;
}

/* Both branches run. The one that is not chosen must pass back no gradient, not even a NaN. */
static void batch_condition(Batcher *b, Batched n, Id *results) {
    Graph *g = b->g;
    int count = n.node->arg_count - 1;
    Id *inputs = NEW(b->scratch, Id, count), *outputs[2];
    for (int side = 0; side < 2; side++) {
        for (int i = 0; i < count; i++) {
            Id x = inputs[i] = n.args[i + 1];
            if (!n.mapped[i + 1] || !is_inexact(dtype_of(g, x))) continue;
            Id still = ir_op(g, OP_STOP_GRADIENT, x);
            inputs[i] = select_rows(g, n.args[0], side ? still : x, side ? x : still);
        }
        Subgraph branch = side ? n.node->attrs->otherwise : n.node->attrs->body;
        outputs[side] = apply_batched(b, g, branch, inputs, n.mapped + 1, NULL);
    }
    for (int i = 0; i < n.node->attrs->body->outputs.count; i++)
        results[i] = select_rows(g, n.args[0], outputs[0][i], outputs[1][i]);
}

/* Every value is mapped, and so is its change. An operand that the batch shares gets the sum of its
 * cotangents. */
static Derivative batched_derivative(Batcher *b, const Node *call, const bool *operands,
                                     const bool *results) {
    struct CustomDerivative d = *call->attrs->derivative;
    VEC(bool) mapped = {0};
    for (int i = 0; i < call->attrs->body->outputs.count; i++) PUSH(b->scratch, mapped, results[i]);
    for (int i = 0; i < (d.reverse ? d.values : d.varied); i++)
        PUSH(b->scratch, mapped, d.reverse || operands[i]);
    for (int i = 0; i < call->arg_count - 1; i++) PUSH(b->scratch, mapped, operands[i]);
    Graph *rule = batched_graph(b, d.rule, mapped.at, NULL, NULL);
    for (int i = 0; d.reverse && i < d.varied; i++) {
        Id *cotangent = &rule->outputs.at[i].id;
        if (!operands[i] && is_inexact(dtype_of(rule, *cotangent)))
            *cotangent = ir_reduce(rule, *cotangent, COMBINE_SUM, XJ_SHAPE(0));
    }
    d.rule = rule;
    return arena_copy(b->g->arena, &d, sizeof d);
}

static void batch_control(Batcher *b, Batched n, const bool *operands, const bool *marked, Id *results) {
    Graph *g = b->g;
    Attrs attrs = *n.node->attrs;
    for (int i = 0; i < attrs.carries + attrs.scanned; i++) {
        if (!operands[i]) continue;
        n.args[i] = i < attrs.carries ? as_mapped(g, n.args[i], n.mapped[i], b->size)
                                      : ir_move_axis(g, n.args[i], 0, 1);
    }
    const bool *inputs = operands + (n.node->op == OP_COND);
    bool differs = false;
    if (attrs.test) attrs.test = batched_test(b, attrs.test, inputs, &differs);
    attrs.body = batched_graph(b, attrs.body, inputs, marked, differs ? n.node->attrs->test : NULL);
    if (attrs.otherwise) attrs.otherwise = batched_graph(b, attrs.otherwise, inputs, marked, NULL);
    if (custom_rule_of(n.node)) attrs.derivative = batched_derivative(b, n.node, inputs, marked);
    Id control = graph_add(g, n.node->op, n.args, n.node->arg_count, &attrs);
    for (int i = 0; i < attrs.body->outputs.count; i++) {
        results[i] = ir_result(g, control, i);
        if (n.node->op == OP_SCAN && i >= attrs.carries && marked[i])
            results[i] = ir_move_axis(g, results[i], 1, 0);
    }
}

static Id batch_node(Graph *g, const Graph *f, Id id, const Id *args, void *context) {
    Batcher *b = context;
    const Node *node = node_at(f, id);
    if (node->op == OP_RESULT && b->results[node->args[0]])
        return b->results[node->args[0]][node->attrs->index];
    if (node->op == OP_RESULT || !b->mapped.nodes[id]) return copy_node(g, f, id, args);
    bool *mapped = NEW(b->scratch, bool, node->arg_count);
    for (int i = 0; i < node->arg_count; i++) mapped[i] = b->mapped.nodes[node->args[i]];
    Batched n = {node, arena_copy(b->scratch, args, node->arg_count * sizeof(Id)), mapped};
    if (op_class(node->op) != CLASS_CONTROL) return batch_plain(b, n);
    b->results[id] = NEW(b->scratch, Id, result_count(f, id));
    if (node->op == OP_COND && mapped[0])
        batch_condition(b, n, b->results[id]);
    else
        batch_control(b, n, b->mapped.operands[id], b->mapped.results[id], b->results[id]);
    return 0;
}

void ir_vmap(Graph *g, const Graph *f, int64_t size, const Id *inputs, const bool *mapped, Id *outputs,
             bool *outputs_mapped) {
    Arena *scratch = arena_new(g->arena);
    Batcher b = {scratch, g, size, find_dependence(scratch, f, mapped, THROUGH_ANYTHING),
                 NEW(scratch, Id *, f->nodes.count)};
    replay(g, f, inputs, outputs, batch_node, &b);
    for (int i = 0; i < f->outputs.count; i++) outputs_mapped[i] = b.mapped.nodes[f->outputs.at[i].id];
    arena_free(scratch);
}
