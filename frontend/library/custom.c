/* Functions with derivatives of their own, and checkpoints. frontend/modules/jax.xir gives them JAX's forms.
 *
 * A rule usually calls its own function, so it cannot be traced to the end. It need not be: the builder knows
 * how many derivatives will be taken of what it is tracing, and one fewer will be taken of the rule. */
#include "ir/custom.h"
#include "frontend/library/trace.h"

enum { FORWARD = 0, REVERSE = 1, LASTING = 2 };

/* The trace's graph, with more inputs: of the types of `others`, inserted before the input at `place`. */
static Subgraph with_inputs(GraphBuilder *b, const Trace *t, int place, const Object *others, int count) {
    Graph *g = graph_new_inside(b->ir);
    Id *inputs = NEW(b->arena, Id, t->inputs.count), *outputs = NEW(b->arena, Id, t->graph->outputs.count);
    for (int i = 0; i <= t->inputs.count; i++) {
        for (int k = 0; i == place && k < count; k++) graph_input(g, NULL, array_type(others[k]));
        if (i < t->inputs.count) inputs[i] = graph_input(g, NULL, array_type(t->inputs.at[i]));
    }
    replay(g, t->graph, inputs, outputs, NULL, NULL);
    for (int i = 0; i < t->graph->outputs.count; i++) graph_output(g, NULL, outputs[i]);
    return g;
}

static Object results_of(GraphBuilder *b, const Trace *t, Id call) {
    Id *results = NEW(b->arena, Id, t->value_count);
    for (int i = 0; i < t->value_count; i++) results[i] = ir_result(b->ir, call, i);
    return tree_of(b, t->value, results);
}

/* rule(what the body gives, changes, primals) gives changes. */
static Trace trace_rule(GraphBuilder *b, Object rule, const Trace *body, bool reverse) {
    Object primals = body->primals, like = reverse ? primals : body->value;
    Object all = TUPLE(b, body->result, reverse ? body->value : primals, primals);
    builder_open(b);
    Object parameters = tree_rebuild(b, all, builder_parameters(b, tree_leaves(b, all)).at);
    Object changes = object_call(b, rule, (Arguments){parameters.items->at, 3});
    const Id *ids = directions(b, like, changes, tree_leaves(b, like).count,
                               reverse ? "what the custom_vjp rule gives" : "the custom_jvp rule's tangent");
    return finish_trace(b, all, tree_of(b, like, ids), false);
}

/* The function gives (value, residuals); but with a lasting rule, only the value. */
static Object custom(GraphBuilder *b, const Object *args, int variant) {
    Arguments primals = {args[2].items->at, args[2].items->count};
    b->order--;
    Trace body = trace_call(b, args[0], primals, NONE, !(variant & LASTING));
    Trace rule = trace_rule(b, args[1], &body, variant & REVERSE);
    b->order++;

    Items operands = {0};
    FOR_EACH(x, body.inputs) PUSH(b->arena, operands, *x);
    for (int i = rule.varied; i < rule.inputs.count; i++) PUSH(b->arena, operands, rule.inputs.at[i]);
    struct CustomDerivative d = {
        .reverse = variant & REVERSE, body.varied, body.value_count, variant & LASTING};
    d.rule = with_inputs(b, &rule, rule.varied, operands.at + body.varied, body.inputs.count - body.varied);
    Subgraph f = with_inputs(b, &body, body.inputs.count, operands.at + body.inputs.count,
                             rule.inputs.count - rule.varied);
    return results_of(b, &body,
                      ir_custom(b->ir, f, array_ids(b, operands).at, arena_copy(b->arena, &d, sizeof d)));
}

static Object call_staged(GraphBuilder *b, const Callable *self, Arguments arguments) {
    const Trace *t = self->data;
    Items inputs = tree_leaves(b, object_items(b, KIND_TUPLE, arguments.at, arguments.count));
    for (int i = t->varied; i < t->inputs.count; i++) PUSH(b->arena, inputs, t->inputs.at[i]);
    Id *outputs = NEW(b->arena, Id, t->graph->outputs.count);
    replay(b->ir, t->graph, array_ids(b, inputs).at, outputs, NULL, NULL);
    return tree_of(b, t->result, outputs);
}

/* A rule that is traced once, for arguments like these. Its calls then share their loops. */
static BODY(staged) {
    b->order--;
    Trace t = trace_call(b, args[0], (Arguments){args[1].items->at, args[1].items->count}, NONE, false);
    b->order++;
    Callable f = {"rule", call_staged, arena_copy(b->arena, &t, sizeof t)};
    return object_function(arena_copy(b->arena, &f, sizeof f));
}

static BODY(checkpoint) {
    static const struct CustomDerivative no_rule;
    Trace t = trace_call(b, args[0], (Arguments){0}, NONE, false);
    return results_of(b, &t, ir_custom(b->ir, t.graph, array_ids(b, t.inputs).at, &no_rule));
}

static BODY(order) { return object_int(b->order); }

#define CUSTOM "f: function, rule: function, primals"

const Function custom_functions[] = {
    {"_custom_jvp", CUSTOM, custom, FORWARD},
    {"_custom_vjp", CUSTOM, custom, REVERSE},
    {"api.custom_jvp", CUSTOM, custom, FORWARD | LASTING},
    {"api.custom_vjp", CUSTOM, custom, REVERSE | LASTING},
    {"_staged", "f: function, *like", staged, 0},
    {"_checkpoint", "f: function", checkpoint, 0},
    {"_order", "", order, 0},
    {0},
};
