/* Forward derivatives of a graph: each node is followed by its tangent. */
#include "ir/custom.h"
#include "ir/dependence.h"
#include "ir/derivative.h"

typedef struct {
    Arena *scratch;
    Dependence active;
    bool *useful; /* whether a node's tangent could reach an output */
    Id *tangents;
    Id **results, **result_tangents; /* of the nodes that have several */
} Forward;

/* `f` with a tangent after each marked port. With `outputs` NULL, it ignores the tangents. */
static Graph *with_tangents(Graph *g, Subgraph f, const bool *inputs, const bool *outputs) {
    Graph *both = graph_new_inside(g);
    Id *values = NEW(g->arena, Id, f->inputs.count), *tangents = NEW(g->arena, Id, f->inputs.count);
    Id *results = NEW(g->arena, Id, f->outputs.count), *result_tangents = NEW(g->arena, Id, f->outputs.count);
    for (int i = 0; i < f->inputs.count; i++) {
        values[i] = graph_input(both, NULL, type_of(f, f->inputs.at[i].id));
        Id tangent = inputs[i] ? graph_input(both, NULL, type_of(both, values[i])) : 0;
        if (outputs) tangents[i] = tangent;
    }
    ir_jvp(both, f, values, tangents, results, result_tangents);
    for (int i = 0; i < f->outputs.count; i++) {
        graph_output(both, NULL, results[i]);
        if (outputs && outputs[i])
            graph_output(both, NULL, or_zeros(both, result_tangents[i], type_of(both, results[i])));
    }
    return both;
}

/* One control node computes the values and the tangents. */
static Id control_jvp(Forward *forward, Graph *g, const Graph *f, Id id, const Id *args, const Id *tangents) {
    const Node *node = node_at(f, id);
    const bool *operands = forward->active.operands[id], *results = forward->active.results[id];
    Attrs attrs = *node->attrs;
    Ids both = {0};
    for (int i = 0; i < node->arg_count; i++) {
        PUSH(forward->scratch, both, args[i]);
        if (!operands[i]) continue;
        PUSH(forward->scratch, both, or_zeros(g, tangents[i], type_of(g, args[i])));
        if (i < node->attrs->carries)
            attrs.carries++;
        else if (i < node->attrs->carries + node->attrs->scanned)
            attrs.scanned++;
    }
    const bool *inputs = operands + (node->op == OP_COND);
    attrs.body = with_tangents(g, attrs.body, inputs, results);
    if (attrs.test) attrs.test = with_tangents(g, attrs.test, inputs, NULL);
    if (attrs.otherwise) attrs.otherwise = with_tangents(g, attrs.otherwise, inputs, results);
    Id joint = graph_add(g, node->op, both.at, both.count, &attrs);
    forward->results[id] = NEW(forward->scratch, Id, result_count(f, id));
    for (int i = 0, next = 0; i < result_count(f, id); i++) {
        forward->results[id][i] = ir_result(g, joint, next++);
        if (results[i]) forward->result_tangents[id][i] = ir_result(g, joint, next++);
    }
    return joint;
}

static Id forward_node(Graph *g, const Graph *f, Id id, const Id *args, void *context) {
    Forward *forward = context;
    const Node *node = node_at(f, id);
    if (node->op == OP_RESULT) {
        Id source = node->args[0];
        if (forward->result_tangents[source] && forward->active.nodes[id])
            forward->tangents[id] = forward->result_tangents[source][node->attrs->index];
        return forward->results[source] ? forward->results[source][node->attrs->index]
                                        : copy_node(g, f, id, args);
    }
    if (!forward->active.nodes[id] || !forward->useful[id]) return copy_node(g, f, id, args);
    Id *tangents = NEW(forward->scratch, Id, node->arg_count), any = 0;
    for (int i = 0; i < node->arg_count; i++) any |= tangents[i] = forward->tangents[node->args[i]];
    if (!any) return copy_node(g, f, id, args);

    Id *result_tangents = &forward->tangents[id];
    if (has_several_results(node->op))
        result_tangents = forward->result_tangents[id] = NEW(forward->scratch, Id, result_count(f, id));
    if (custom_rule_of(node)) {
        forward->results[id] = custom_results(g, node, args, forward->active.operands[id]);
        custom_jvp(g, node, args, forward->results[id], tangents, result_tangents);
        return 0;
    }
    if (op_class(node->op) == CLASS_CONTROL) return control_jvp(forward, g, f, id, args, tangents);
    Id made = copy_node(g, f, id, args);
    node_jvp(g, made, tangents, result_tangents);
    return made;
}

void ir_jvp(Graph *g, const Graph *f, const Id *inputs, const Id *tangents, Id *outputs,
            Id *output_tangents) {
    Arena *scratch = arena_new(g->arena);
    int count = f->nodes.count;
    Forward forward = {.scratch = scratch,
                       .useful = NEW(scratch, bool, count),
                       .tangents = NEW(scratch, Id, count),
                       .results = NEW(scratch, Id *, count),
                       .result_tangents = NEW(scratch, Id *, count)};
    bool *moving = NEW(scratch, bool, f->inputs.count);
    for (int i = 0; i < f->inputs.count; i++) {
        moving[i] = tangents[i] && is_inexact(dtype_of(g, inputs[i]));
        if (moving[i]) forward.tangents[f->inputs.at[i].id] = tangents[i];
    }
    forward.active = find_dependence(scratch, f, moving, THROUGH_DERIVATIVES);
    FOR_EACH(output, f->outputs) forward.useful[output->id] = true;
    for (Id id = count - 1; id > 0; id--)
        for (int i = 0; i < node_at(f, id)->arg_count; i++)
            forward.useful[node_at(f, id)->args[i]] |= forward.useful[id] && forward.active.nodes[id];
    replay(g, f, inputs, outputs, forward_node, &forward);
    for (int i = 0; i < f->outputs.count; i++) output_tangents[i] = forward.tangents[f->outputs.at[i].id];
    arena_free(scratch);
}
