/* Loops and branches as steps. Values pass in and out by copies, most of which the layout then removes. */
#include <string.h>

#include "codegen/pipeline/control.h"
#include "ir/transform.h"

typedef struct {
    const Graph *body;
    const Graph *test; /* NULL for a counted loop */
    int64_t trip_count;
    int carries;              /* the first of the body's inputs, and all its outputs */
    const BufferId *operands; /* a carry's is 0 if it starts unwritten */
    const BufferId *results;
} Loop;

static BufferId temporary_like(Planner *p, BufferId model) {
    return plan_temporary(p, p->values.at[model].buffer.bytes);
}

static void use_all(Planner *p, const BufferId *buffers, int count) {
    p->time++;
    for (int i = 0; i < count; i++) plan_use(p, buffers[i]);
}

/* Gives the buffers of the body's inputs. Those of the carries are consecutive. */
static BufferId *enter_loop(Planner *p, const Loop *loop) {
    BufferId *inputs = NEW(p->arena, BufferId, loop->body->inputs.count);
    for (int i = 0; i < loop->body->inputs.count; i++) inputs[i] = loop->operands[i];
    for (int i = 0; i < loop->carries; i++) {
        inputs[i] = temporary_like(p, loop->results[i]);
        p->values.at[inputs[i]].depth++;
        PUSH(p->arena, p->must_aliases, (MustAlias){inputs[i], loop->results[i]});
        if (loop->operands[i]) plan_copy(p, inputs[i], loop->operands[i]);
    }
    return inputs;
}

static void carry_over(Planner *p, const Loop *loop, const BufferId *inputs, BufferId *next) {
    /* A carry that moves to another's place is saved before any is replaced. */
    for (int i = 0; i < loop->carries; i++) {
        if (next[i] == inputs[i] || next[i] < inputs[0] || next[i] >= inputs[0] + loop->carries) continue;
        BufferId saved = temporary_like(p, next[i]);
        plan_copy(p, saved, next[i]);
        next[i] = saved;
    }
    for (int i = 0; i < loop->carries; i++) plan_copy(p, loop->results[i], next[i]);
}

static void plan_loop(Planner *p, const Loop *loop) {
    BufferId *inputs = enter_loop(p, loop);
    int step = loop->test ? plan_step(p, STEP_WHILE, "while", NULL, 0)
                          : plan_step(p, STEP_REPEAT, "repeat", NULL, 0);
    p->plan->steps.at[step].trip_count = loop->trip_count;
    PUSH(p->arena, p->loops, (OpenLoop){.step = step});
    use_all(p, inputs, loop->carries);

    if (loop->test) {
        BufferId go_on;
        plan_graph(p, loop->test, 0, inputs, &go_on);
        use_all(p, inputs, loop->carries); /* the loop ends here, with these as its results */
        plan_use(p, go_on);
        PUSH(p->arena, p->plan->steps.at[step].buffers, (Parameter){go_on, ACCESS_READ});
        p->plan->steps.at[step].middle = p->plan->steps.count;
    }
    BufferId *next = NEW(p->arena, BufferId, loop->carries);
    plan_graph(p, loop->body, loop->carries, inputs, next);
    carry_over(p, loop, inputs, next);

    p->plan->steps.at[step].end = p->plan->steps.count;
    OpenLoop closed = p->loops.at[--p->loops.count];
    use_all(p, closed.held.at, closed.held.count);
}

static Shape one_row(const Shape *stack) {
    Shape row = *stack;
    row.dims[0] = 1;
    return row;
}

static Id read_row(Graph *g, Id stack, Id row) {
    const Shape *shape = shape_of(g, stack);
    return ir_reshape(g, ir_gather(g, stack, &row, 1, 0, one_row(shape)), shape_range(shape, 1, shape->rank));
}

static Id write_row(Graph *g, Id stack, Id row, Id x) {
    return ir_scatter(g, stack, ir_reshape(g, x, one_row(shape_of(g, stack))), &row, 1, 0, COMBINE_SET);
}

/* One iteration of a scan: (carries.., stacked ys.., row, xs.., constants..) -> (carries.., stacked ys..,
 * row). It has no row if `counter` is XJ_DTYPE_DEFAULT. */
static Graph *scan_iteration(Arena *arena, const Graph *g, Id id, DType counter) {
    const Node *scan = node_at(g, id);
    const Attrs *attrs = scan->attrs;
    int results = result_count(g, id);
    Graph *body = graph_new(arena);
    body->at = scan->at;

    Id *carried = NEW(arena, Id, results);
    for (int i = 0; i < results; i++) carried[i] = graph_input(body, NULL, result_type(g, id, i));
    Id row = counter ? graph_input(body, NULL, (Type){.dtype = counter}) : 0;
    Id *inputs = NEW(arena, Id, scan->arg_count);
    for (int i = 0; i < scan->arg_count; i++) {
        inputs[i] = i < attrs->carries ? carried[i] : graph_input(body, NULL, type_of(g, scan->args[i]));
        if (i >= attrs->carries && i < attrs->carries + attrs->scanned)
            inputs[i] = read_row(body, inputs[i], row);
    }

    Id *outputs = NEW(arena, Id, results);
    replay(body, attrs->body, inputs, outputs, NULL, NULL);
    body->at = scan->at;
    for (int i = 0; i < results; i++)
        graph_output(body, NULL,
                     i < attrs->carries ? outputs[i] : write_row(body, carried[i], row, outputs[i]));
    if (row)
        graph_output(body, NULL, ir_op(body, OP_ADD, row, ir_full_like(body, row, attrs->reverse ? -1 : 1)));
    return simplify(arena, body);
}

static void plan_scan(Planner *p, const Stored *node) {
    const Node *scan = node_at(node->graph, node->id);
    const Attrs *attrs = scan->attrs;
    if (!attrs->length) {
        for (int i = 0; i < attrs->carries; i++) plan_copy(p, node->results[i], node->operands[i]);
        return;
    }
    int carries = result_count(node->graph, node->id);
    BufferId *operands = NEW(p->arena, BufferId, carries + 1 + scan->arg_count);
    BufferId *results = NEW(p->arena, BufferId, carries + 1);
    memcpy(operands, node->operands, attrs->carries * sizeof *operands);
    memcpy(results, node->results, carries * sizeof *results);

    DType counter = XJ_DTYPE_DEFAULT;
    if (attrs->scanned || carries > attrs->carries) {
        counter = attrs->length > INT32_MAX ? XJ_I64 : XJ_I32;
        Bits first_row = bits_of_int(counter, attrs->reverse ? attrs->length - 1 : 0);
        operands[carries] = plan_constant(p, &first_row, dtype_bytes(counter));
        results[carries++] = plan_temporary(p, dtype_bytes(counter));
    }
    memcpy(operands + carries, node->operands + attrs->carries,
           (scan->arg_count - attrs->carries) * sizeof *operands);
    Graph *body = scan_iteration(p->arena, node->graph, node->id, counter);
    plan_loop(p, &(Loop){body, NULL, attrs->length, carries, operands, results});
}

static void plan_arm(Planner *p, const Graph *arm, const BufferId *operands, const BufferId *results) {
    BufferId *outputs = NEW(p->arena, BufferId, arm->outputs.count);
    plan_graph(p, arm, 0, operands, outputs);
    for (int i = 0; i < arm->outputs.count; i++) plan_copy(p, results[i], outputs[i]);
    use_all(p, results, arm->outputs.count);
}

static void plan_cond(Planner *p, const Stored *node) {
    const Attrs *attrs = node_at(node->graph, node->id)->attrs;
    BufferId *if_true = NEW(p->arena, BufferId, attrs->body->outputs.count);
    for (int i = 0; i < attrs->body->outputs.count; i++) {
        if_true[i] = temporary_like(p, node->results[i]);
        PUSH(p->arena, p->must_aliases, (MustAlias){if_true[i], node->results[i]});
    }
    int step = plan_step(p, STEP_BRANCH, "branch", &(Parameter){node->operands[0], ACCESS_READ}, 1);
    plan_arm(p, attrs->body, node->operands + 1, if_true);
    p->plan->steps.at[step].middle = p->plan->steps.count;
    plan_arm(p, attrs->otherwise, node->operands + 1, node->results);
    p->plan->steps.at[step].end = p->plan->steps.count;
}

void plan_control(Planner *p, const Stored *stored) {
    const Node *node = node_at(stored->graph, stored->id);
    const Attrs *attrs = node->attrs;
    if (node->op == OP_SCAN) plan_scan(p, stored);
    if (node->op == OP_COND) plan_cond(p, stored);
    if (node->op == OP_WHILE)
        plan_loop(p, &(Loop){attrs->body, attrs->test, 0, attrs->carries, stored->operands, stored->results});
}
