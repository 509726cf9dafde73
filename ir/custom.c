/* Making and differentiating calls that have derivatives of their own. */
#include "ir/custom.h"

#include "ir/derivative.h"

#include <string.h>

Id ir_custom(Graph *g, Subgraph body, const Id *operands, Derivative derivative) {
    Graph *never = graph_new_inside(g);
    copy_inputs(never, body);
    FOR_EACH(output, body->outputs) graph_output(never, NULL, ir_full(never, type_of(body, output->id), 0));
    Ids args = {0};
    PUSH(g->arena, args, ir_scalar(g, XJ_BOOL, 1));
    for (int i = 0; i < body->inputs.count; i++) PUSH(g->arena, args, operands[i]);
    return graph_add(g, OP_COND, args.at, args.count,
                     &(Attrs){.body = body, .otherwise = never, .derivative = derivative});
}

Id *custom_results(Graph *g, const Node *call, const Id *args, const bool *active) {
    Derivative d = call->attrs->derivative;
    Subgraph body = call->attrs->body;
    Id *results = NEW(g->arena, Id, body->outputs.count);
    if (d->lasting) {
        Id again = graph_add(g, OP_COND, args, call->arg_count, call->attrs);
        for (int i = 0; i < body->outputs.count; i++) results[i] = ir_result(g, again, i);
        return results;
    }
    for (int i = 1 + d->varied; i < call->arg_count; i++)
        if (active[i])
            fail(XJ_INVALID_PROGRAM,
                 "a function with a custom derivative closes over a %s that is being differentiated: "
                 "pass that as an argument, or through stop_gradient",
                 type_text(dtype_of(g, args[i]), shape_of(g, args[i])).at);
    replay(g, body, args + 1, results, NULL, NULL);
    return results;
}

/* The rule's inputs. `changes` may be NULL, for zeros. */
static Id *rule_inputs(Graph *g, const Node *call, const Id *args, const Id *results, const Id *changes) {
    Subgraph rule = call->attrs->derivative->rule;
    int first_change = call->attrs->body->outputs.count, operands = call->arg_count - 1;
    int first_operand = rule->inputs.count - operands;
    Id *inputs = NEW(g->arena, Id, rule->inputs.count);
    memcpy(inputs, results, first_change * sizeof(Id));
    for (int i = first_change; i < first_operand; i++)
        inputs[i] =
            or_zeros(g, changes ? changes[i - first_change] : 0, type_of(rule, rule->inputs.at[i].id));
    memcpy(inputs + first_operand, args + 1, operands * sizeof(Id));
    return inputs;
}

void custom_jvp(Graph *g, const Node *call, const Id *args, const Id *results, const Id *tangents,
                Id *result_tangents) {
    Derivative d = call->attrs->derivative;
    if (d->reverse)
        fail(XJ_INVALID_PROGRAM, "a custom_vjp function has no forward derivative: use grad, vjp or jacrev, "
                                 "or define it with custom_jvp");
    replay(g, d->rule, rule_inputs(g, call, args, results, tangents + 1), result_tangents, NULL, NULL);
}

/* A forward rule is linear in its tangents, so its own vjp, taken anywhere, is its transpose. */
void custom_vjp(Graph *g, const Node *call, const Id *args, const Id *results, const Id *result_cotangents,
                Id *cotangents) {
    Derivative d = call->attrs->derivative;
    const Id *inputs = rule_inputs(g, call, args, results, d->reverse ? result_cotangents : NULL);
    if (d->reverse) {
        replay(g, d->rule, inputs, cotangents + 1, NULL, NULL);
        return;
    }
    int first = call->attrs->body->outputs.count;
    bool *is_tangent = NEW(g->arena, bool, d->rule->inputs.count);
    Id *found = NEW(g->arena, Id, d->rule->inputs.count);
    memset(is_tangent + first, true, d->varied);
    ir_vjp(g, d->rule, inputs, is_tangent, result_cotangents, found);
    memcpy(cotangents + 1, found + first, d->varied * sizeof(Id));
}
