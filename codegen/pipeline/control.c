/* Loops and branches as steps. Values pass in and out by copies, most of which the layout then removes. */
#include <string.h>

#include "codegen/persistent/persistent.h"
#include "codegen/pipeline/pipeline.h"
#include "ir/transform.h"

typedef struct {
    const Graph *body;
    const Graph *test; /* NULL for a counted loop */
    int64_t trip_count;
    int carries;              /* the first of the body's inputs, and all its outputs */
    const BufferId *operands; /* a carry's is 0 if it starts unwritten */
    const BufferId *results;
} Loop;

static BufferId alias_of(Planner *p, BufferId buffer) {
    BufferId alias = plan_temporary(p, bytes_of(p, buffer));
    PUSH(p->arena, p->must_aliases, (MustAlias){alias, buffer});
    return alias;
}

/* Gives the buffers of the body's inputs. */
static BufferId *enter_loop(Planner *p, const Loop *loop) {
    BufferId *inputs = arena_copy(p->arena, loop->operands, loop->body->inputs.count * sizeof *inputs);
    for (int i = 0; i < loop->carries; i++) {
        inputs[i] = alias_of(p, loop->results[i]);
        p->values.at[inputs[i]].depth++;
        p->values.at[inputs[i]].is_carry = true;
        if (loop->operands[i]) plan_copy(p, inputs[i], loop->operands[i]);
    }
    return inputs;
}

/* Copies each of `next` to its result, which shares memory with its `present` value, if it has one. */
static void hand_on(Planner *p, const BufferId *present, BufferId *next, const BufferId *results, int count) {
    Map places = {0};
    for (int i = 0; i < count; i++) *map_slot(p->arena, &places, &present[i], sizeof *present) = true;
    /* A value that moves to another's place is saved before any is replaced. */
    for (int i = 0; i < count; i++) {
        if (next[i] == present[i] || !map_get(&places, &next[i], sizeof *next)) continue;
        BufferId saved = plan_temporary(p, bytes_of(p, next[i]));
        plan_copy(p, saved, next[i]);
        next[i] = saved;
    }
    for (int i = 0; i < count; i++) plan_copy(p, results[i], next[i]);
}

static void plan_iterations(Planner *p, const Loop *loop) {
    BufferId *inputs = enter_loop(p, loop), *next = NEW(p->arena, BufferId, loop->carries);
    Parameter go_on = {.access = ACCESS_READ};
    Sequence *test = NULL;
    if (loop->test) {
        plan_open(p, true);
        plan_graph(p, loop->test, 0, inputs, &go_on.buffer);
        plan_mark(p, inputs, loop->carries); /* the loop ends here, with these as its results */
        plan_mark(p, &go_on.buffer, 1);
        test = plan_close(p);
    }
    plan_open(p, true);
    plan_mark(p, inputs, loop->carries);
    plan_graph(p, loop->body, loop->carries, inputs, next);
    hand_on(p, inputs, next, loop->results, loop->carries);
    Sequence *body = plan_close(p);
    DraftStep *step =
        test ? plan_step(p, STEP_WHILE, "while", &go_on, 1) : plan_step(p, STEP_REPEAT, "repeat", NULL, 0);
    step->step.trip_count = loop->trip_count;
    step->parts[0] = test;
    step->parts[1] = body;
}

static Id under_views(const Graph *g, Id id) {
    while (node_at(g, id)->op == OP_RESHAPE || node_at(g, id)->op == OP_BROADCAST)
        id = node_at(g, id)->args[0];
    return id;
}

/* vmap leaves a batch of whiles as one that goes on while any of them does, and selects what the others had.
 * If the loop is such, this gives a test that has a flag for each; else NULL. */
static const Graph *test_of_each(Arena *arena, const Loop *loop) {
    Graph each = *loop->test;
    const Node *any = node_at(&each, under_views(&each, each.outputs.at[0].id));
    if (any->op != OP_REDUCE || (any->attrs->combine != COMBINE_OR && any->attrs->combine != COMBINE_MAX))
        return NULL;
    each.outputs.at = &(Port){any->args[0]};

    Graph *both = graph_new(arena);
    Id *inputs = copy_inputs(both, loop->body), *next = NEW(arena, Id, loop->carries), going;
    replay(both, &each, inputs, &going, NULL, NULL);
    replay(both, loop->body, inputs, next, NULL, NULL);
    for (int i = 0; i < loop->carries; i++) {
        const Node *n = node_at(both, next[i]);
        bool waits = n->op == OP_SELECT && n->args[2] == inputs[i] &&
                     under_views(both, n->args[0]) == under_views(both, going);
        if (!waits && next[i] != inputs[i]) return NULL;
    }
    graph_output(both, NULL, going);
    return prune(arena, both);
}

static BufferId outer_port(Planner *inner, const Planner *p, BufferId buffer) {
    return buffer ? plan_buffer(inner, (Buffer){HOME_INPUT, buffer, bytes_of(p, buffer)}) : 0;
}

static void plan_loop(Planner *p, const Loop *loop);

/* Plans the loop apart, to see whether it can be one kernel. The loops inside it may be batches of whiles
 * too. */
static bool plan_as_one_kernel(Planner *p, const Loop *loop, bool splits_batches) {
    Arena *arena = arena_new(p->arena);
    Planner *inner = planner_new(arena, NEW(arena, Plan, 1), p->target, p->fusion);
    inner->collects = true;
    inner->splits_batches = splits_batches;
    BufferId *operands = NEW(arena, BufferId, loop->body->inputs.count),
             *results = NEW(arena, BufferId, loop->carries);
    for (int i = 0; i < loop->body->inputs.count; i++) operands[i] = outer_port(inner, p, loop->operands[i]);
    for (int i = 0; i < loop->carries; i++) results[i] = plan_temporary(inner, bytes_of(p, loop->results[i]));
    plan_loop(inner, &(Loop){loop->body, loop->test, loop->trip_count, loop->carries, operands, results});
    for (int i = 0; i < loop->carries; i++)
        plan_copy(inner, outer_port(inner, p, loop->results[i]), results[i]);

    bool planned = !inner->met_other_work && plan_persistent(p, inner), split = inner->has_split;
    arena_free(arena);
    return planned || (split && plan_as_one_kernel(p, loop, false));
}

/* The body computes the next test, which can then share its kernels; and the flag is the first carry. */
static Loop rotate(Planner *p, const Loop *loop) {
    int count = loop->body->inputs.count;
    Graph *body = graph_new(p->arena), *test = graph_new(p->arena);
    graph_output(test, NULL, graph_input(test, NULL, (Type){.dtype = XJ_BOOL}));
    graph_input(body, NULL, (Type){.dtype = XJ_BOOL});
    copy_inputs(test, loop->body);
    Id *inputs = copy_inputs(body, loop->body), going;
    Id *next = arena_copy(p->arena, inputs, count * sizeof *inputs); /* the constants stay as they are */
    replay(body, loop->body, inputs, next, NULL, NULL);
    replay(body, loop->test, next, &going, NULL, NULL);
    graph_output(body, NULL, going);
    for (int i = 0; i < loop->carries; i++) graph_output(body, NULL, next[i]);

    BufferId *operands = NEW(p->arena, BufferId, count + 1),
             *results = NEW(p->arena, BufferId, loop->carries + 1);
    plan_graph(p, loop->test, 0, loop->operands, operands);
    results[0] = plan_temporary(p, 1);
    memcpy(operands + 1, loop->operands, count * sizeof *operands);
    memcpy(results + 1, loop->results, loop->carries * sizeof *results);
    return (Loop){simplify(p->arena, body), test, 0, loop->carries + 1, operands, results};
}

static void plan_loop(Planner *p, const Loop *loop) {
    Loop own = *loop;
    if (p->collects) {
        const Graph *each = p->splits_batches && loop->test ? test_of_each(p->arena, loop) : NULL;
        if (each) own.test = each;
        p->has_split |= each != NULL;
    } else if (p->fusion >= XJ_FUSION_FULL && !graph_has(loop->body, limits_fusion)) {
        if (plan_as_one_kernel(p, loop, true)) return;
        if (loop->test && !loop->test->has_effects) own = rotate(p, loop);
    }
    plan_iterations(p, &own);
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
    row = ir_clamp_index(g, row, shape_of(g, stack)->dims[0] - 1); /* so that it is plainly never dropped */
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

/* The input that a value is, but for updates in place; or -1. */
static int updated_input(const Graph *g, Id id) {
    for (const Node *node = node_at(g, id);; node = node_at(g, id)) {
        if (node->op == OP_INPUT) return node->attrs->index;
        if (node->op == OP_SCATTER || node->op == OP_RESHAPE) {
            id = node->args[0];
            continue;
        }
        const Node *control = node->op == OP_RESULT ? node_at(g, node->args[0]) : NULL;
        if (!control) return -1;
        int index = node->attrs->index;
        if (control->op == OP_COND)
            index = updated_input(control->attrs->body, control->attrs->body->outputs.at[index].id);
        if (index < 0 || (control->op != OP_COND && index >= control->attrs->carries)) return -1;
        id = control->args[index + (control->op == OP_COND)];
    }
}

/* For each result of a cond, the operand that some arm updates to make it; or -1. No operand has two. */
static int *find_updated(Arena *arena, const Attrs *attrs) {
    int *updated = NEW(arena, int, attrs->body->outputs.count);
    bool *taken = NEW(arena, bool, attrs->body->inputs.count);
    for (int i = 0; i < attrs->body->outputs.count; i++) {
        int input = updated_input(attrs->body, attrs->body->outputs.at[i].id);
        if (input < 0) input = updated_input(attrs->otherwise, attrs->otherwise->outputs.at[i].id);
        updated[i] = input >= 0 && !taken[input] ? input : -1;
        if (input >= 0) taken[input] = true;
    }
    return updated;
}

/* `entries` are the values under which the arm finds the updated operands, already in its results' memory. */
static Sequence *plan_arm(Planner *p, const Graph *arm, const BufferId *operands, const int *updated,
                          const BufferId *entries, const BufferId *results) {
    int count = arm->outputs.count;
    BufferId *inputs = arena_copy(p->arena, operands, arm->inputs.count * sizeof *operands);
    BufferId *outputs = NEW(p->arena, BufferId, count);
    plan_open(p, false);
    for (int i = 0; i < count; i++) {
        if (updated[i] < 0) continue;
        inputs[updated[i]] = entries[i];
        plan_mark(p, &entries[i], 1);
    }
    plan_graph(p, arm, 0, inputs, outputs);
    hand_on(p, entries, outputs, results, count);
    plan_mark(p, results, count);
    return plan_close(p);
}

/* An operand that becomes a result is moved to the result's memory beforehand, as a loop's carry is.
 * Otherwise the first arm could not update it in place, since the second arm, which comes later in the plan,
 * reads it. */
static void plan_cond(Planner *p, const Stored *node) {
    const Attrs *attrs = node_at(node->graph, node->id)->attrs;
    int count = attrs->body->outputs.count;
    const int *updated = find_updated(p->arena, attrs);
    BufferId *entries = NEW(p->arena, BufferId, 2 * count), *if_true = NEW(p->arena, BufferId, count);
    for (int i = 0; i < count; i++) {
        if_true[i] = alias_of(p, node->results[i]);
        if (updated[i] < 0) continue;
        entries[i] = alias_of(p, node->results[i]);
        entries[count + i] = alias_of(p, node->results[i]);
        plan_copy(p, entries[i], node->operands[1 + updated[i]]);
    }
    Sequence *yes = plan_arm(p, attrs->body, node->operands + 1, updated, entries, if_true);
    Sequence *no = plan_arm(p, attrs->otherwise, node->operands + 1, updated, entries + count, node->results);
    DraftStep *step = plan_step(p, STEP_BRANCH, "branch", &(Parameter){node->operands[0], ACCESS_READ}, 1);
    step->parts[0] = yes;
    step->parts[1] = no;
}

void plan_control(Planner *p, const Stored *stored) {
    const Node *node = node_at(stored->graph, stored->id);
    const Attrs *attrs = node->attrs;
    if (node->op == OP_SCAN) plan_scan(p, stored);
    if (node->op == OP_COND) plan_cond(p, stored);
    if (node->op == OP_WHILE)
        plan_loop(p, &(Loop){attrs->body, attrs->test, 0, attrs->carries, stored->operands, stored->results});
}
