/* Reverse derivatives of a graph: its nodes are replayed, then visited from last to first. A control node
 * keeps nothing from inside its sub-graphs, which the backward one replays. */
#include "ir/custom.h"
#include "ir/dependence.h"
#include "ir/derivative.h"

/* A control node, with its operands in `g`, and what its derivative is asked for. */
typedef struct {
    Arena *scratch;
    Graph *g;
    const Node *node;
    const bool *wanted; /* of its operands; every carry that passes a derivative on is among them */
    const Id *result_cotangents;
} Control;

static Id copy_unless_print(Graph *g, const Graph *f, Id id, const Id *args, void *unused) {
    (void)unused;
    return is_print(node_at(f, id)->attrs) ? 0 : copy_node(g, f, id, args);
}

/* What is computed again on the way back prints nothing again. */
static Subgraph silenced(const Control *c, Subgraph f) {
    return f->has_effects ? rewrite(c->g->arena, f, copy_unless_print, NULL) : f;
}

/* (the branch's operands.., the cotangents that are not zero..) -> the wanted cotangents.. */
static Graph *backward_branch(const Control *c, Subgraph branch) {
    Graph *sub = graph_new_inside(c->g);
    const Id *inputs = copy_inputs(sub, branch);
    Id *given = NEW(c->scratch, Id, branch->outputs.count),
       *found = NEW(c->scratch, Id, branch->inputs.count);
    for (int i = 0; i < branch->outputs.count; i++)
        if (c->result_cotangents[i])
            given[i] = graph_input(sub, NULL, type_of(c->g, c->result_cotangents[i]));
    ir_vjp(sub, silenced(c, branch), inputs, c->wanted + 1, given, found);
    for (int i = 0; i < branch->inputs.count; i++)
        if (c->wanted[i + 1]) graph_output(sub, NULL, or_zeros(sub, found[i], type_of(sub, inputs[i])));
    return sub;
}

/* Once a checkpoint is inlined, only barriers keep its second computation apart from its first. */
static void cond_vjp(const Control *c, Id *cotangents) {
    const Node *node = c->node;
    Ids args = {0};
    for (int i = 0; i < node->arg_count; i++)
        PUSH(c->scratch, args,
             i && node->attrs->derivative ? ir_op(c->g, OP_BARRIER, node->args[i]) : node->args[i]);
    for (int i = 0; i < node->attrs->body->outputs.count; i++)
        if (c->result_cotangents[i]) PUSH(c->scratch, args, c->result_cotangents[i]);
    Attrs attrs = {.body = backward_branch(c, node->attrs->body)};
    attrs.otherwise = backward_branch(c, node->attrs->otherwise);
    Id backward = graph_add(c->g, OP_COND, args.at, args.count, &attrs);
    for (int i = 0, next = 0; i < node->arg_count; i++)
        if (c->wanted[i]) cotangents[i] = ir_result(c->g, backward, next++);
}

/* The same scan, which after its own results stacks the carries that each iteration began with. */
static Id recording_scan(const Control *c) {
    Attrs attrs = *c->node->attrs;
    Graph *body = graph_new_inside(c->g);
    Id *inputs = copy_inputs(body, attrs.body), *outputs = NEW(c->scratch, Id, attrs.body->outputs.count);
    ir_primal(body, attrs.body, inputs, c->wanted, outputs);
    for (int i = 0; i < attrs.body->outputs.count; i++) graph_output(body, NULL, outputs[i]);
    for (int i = 0; i < attrs.carries; i++) graph_output(body, NULL, inputs[i]);
    body->extends = attrs.body;
    attrs.body = body;
    return graph_add(c->g, OP_SCAN, c->node->args, c->node->arg_count, &attrs);
}

/* The backward scan, as it is put together. */
typedef struct {
    const Control *c;
    Graph *body;
    Ids args;
} BackwardScan;

/* Adds an operand, and returns what the body sees of it. */
static Id pass_in(BackwardScan *loop, Id operand, bool by_rows) {
    Type type = type_of(loop->c->g, operand);
    if (by_rows) type = row_of(type);
    PUSH(loop->c->scratch, loop->args, operand);
    return graph_input(loop->body, NULL, type);
}

/* Scans the other way. It carries the cotangents of the carries. Those of a constant are stacked and summed,
 * which says how accurate the sum must be; the compiler makes a running total of it. */
static void scan_vjp(const Control *c, Id *cotangents) {
    Graph *g = c->g;
    const Node *node = c->node;
    const Attrs *attrs = node->attrs;
    int count = node->arg_count, results = attrs->body->outputs.count;
    int first_row = attrs->carries, first_constant = first_row + attrs->scanned;
    Id *inputs = NEW(c->scratch, Id, count);
    Id *given = NEW(c->scratch, Id, results), *found = NEW(c->scratch, Id, count);
    Id recorded = recording_scan(c);
    BackwardScan loop = {.c = c, .body = graph_new_inside(g)};
    Attrs backward = {.body = loop.body, .length = attrs->length, .reverse = !attrs->reverse};

    for (int i = 0; i < first_row; i++)
        if (c->wanted[i])
            given[i] = pass_in(&loop, or_zeros(g, c->result_cotangents[i], type_of(g, node->args[i])), false);
    backward.carries = loop.args.count;
    for (int i = first_row; i < results; i++)
        if (c->result_cotangents[i]) given[i] = pass_in(&loop, c->result_cotangents[i], true);
    for (int i = 0; i < first_constant; i++)
        inputs[i] = pass_in(&loop, i < first_row ? ir_result(g, recorded, results + i) : node->args[i], true);
    backward.scanned = loop.args.count - backward.carries;
    for (int i = first_constant; i < count; i++) inputs[i] = pass_in(&loop, node->args[i], false);

    ir_vjp(loop.body, silenced(c, attrs->body), inputs, c->wanted, given, found);
    for (int i = 0; i < count; i++)
        if (c->wanted[i])
            graph_output(loop.body, NULL, or_zeros(loop.body, found[i], type_of(loop.body, inputs[i])));
    Id scan = graph_add(g, OP_SCAN, loop.args.at, loop.args.count, &backward);
    for (int i = 0, next = 0; i < count; i++) {
        if (c->wanted[i]) cotangents[i] = ir_result(g, scan, next++);
        if (c->wanted[i] && i >= first_constant)
            cotangents[i] = ir_reduce(g, cotangents[i], COMBINE_SUM, XJ_SHAPE(0));
    }
}

typedef struct {
    Arena *scratch;
    Graph *g;
    const Graph *f;
    Dependence active;
    Id *made, *cotangents;  /* for each node of `f` */
    Id **result_cotangents; /* for one with several results, once any is not zero */
    Id **args, **results;   /* of a call with a custom derivative, which is not made */
} Backward;

static Id remember_node(Graph *g, const Graph *f, Id id, const Id *args, void *context) {
    Backward *b = context;
    const Node *node = node_at(f, id);
    if (node->op == OP_RESULT && b->results[node->args[0]])
        return b->results[node->args[0]][node->attrs->index];
    if (!custom_rule_of(node) || !b->active.nodes[id]) return b->made[id] = copy_node(g, f, id, args);
    b->args[id] = arena_copy(b->scratch, args, node->arg_count * sizeof(Id));
    b->results[id] = custom_results(g, node, args, b->active.operands[id]);
    return 0;
}

static Backward go_forward(Graph *g, const Graph *f, const Id *inputs, const bool *wanted, Id *outputs) {
    Arena *scratch = arena_new(g->arena);
    int count = f->nodes.count;
    Backward b = {scratch, g, f, find_dependence(scratch, f, wanted, THROUGH_DERIVATIVES)};
    b.made = NEW(scratch, Id, count);
    b.cotangents = NEW(scratch, Id, count);
    b.result_cotangents = NEW(scratch, Id *, count);
    b.args = NEW(scratch, Id *, count);
    b.results = NEW(scratch, Id *, count);
    replay(g, f, inputs, outputs ?: NEW(scratch, Id, f->outputs.count), remember_node, &b);
    return b;
}

void ir_primal(Graph *g, const Graph *f, const Id *inputs, const bool *wanted, Id *outputs) {
    arena_free(go_forward(g, f, inputs, wanted, outputs).scratch);
}

static void add_cotangent(Backward *b, Id id, Id cotangent) {
    if (b->active.nodes[id]) b->cotangents[id] = add_changes(b->g, b->cotangents[id], cotangent);
}

static void backward_node(Backward *b, Id id) {
    const Node *node = node_at(b->f, id);
    if (node->op == OP_RESULT) {
        Id **results = &b->result_cotangents[node->args[0]];
        if (!*results) *results = NEW(b->scratch, Id, result_count(b->f, node->args[0]));
        (*results)[node->attrs->index] = b->cotangents[id];
        return;
    }
    if (node->op == OP_WHILE)
        fail(XJ_INVALID_PROGRAM,
             "a gradient cannot pass through while_loop, whose number of iterations is not known: "
             "use scan, or fori_loop with static bounds; or use jvp or jacfwd");
    const Id *given = b->result_cotangents[id] ? b->result_cotangents[id] : &b->cotangents[id];
    Id *found = NEW(b->scratch, Id, node->arg_count);
    bool *wanted = b->active.operands[id];
    if (!wanted) {
        wanted = NEW(b->scratch, bool, node->arg_count);
        for (int i = 0; i < node->arg_count; i++) wanted[i] = b->active.nodes[node->args[i]];
    }
    adopt_origin(b->g, node);
    Node moved = *node;
    moved.args = node_at(b->g, b->made[id])->args;
    Control control = {b->scratch, b->g, &moved, wanted, given};
    if (b->results[id])
        custom_vjp(b->g, node, b->args[id], b->results[id], given, found);
    else if (op_class(node->op) == CLASS_CONTROL)
        (node->op == OP_SCAN ? scan_vjp : cond_vjp)(&control, found);
    else
        node_vjp(b->g, b->made[id], given, wanted, found);
    for (int i = 0; i < node->arg_count; i++) add_cotangent(b, node->args[i], found[i]);
}

void ir_vjp(Graph *g, const Graph *f, const Id *inputs, const bool *wanted, const Id *output_cotangents,
            Id *cotangents) {
    Backward b = go_forward(g, f, inputs, wanted, NULL);
    Policy policy = g->policy;
    Location at = g->at;
    for (int i = 0; i < f->outputs.count; i++) add_cotangent(&b, f->outputs.at[i].id, output_cotangents[i]);
    for (Id id = f->nodes.count - 1; id > 0; id--)
        if ((b.cotangents[id] || b.result_cotangents[id]) && node_at(f, id)->op != OP_INPUT)
            backward_node(&b, id);
    for (int i = 0; i < f->inputs.count; i++) cotangents[i] = b.cotangents[f->inputs.at[i].id];
    g->policy = policy;
    g->at = at;
    arena_free(b.scratch);
}
