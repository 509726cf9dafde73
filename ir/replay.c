/* Rebuilding a graph node by node, which every pass and transform comes down to. */
#include "ir/transform.h"

Id copy_node(Graph *to, const Graph *from, Id id, const Id *args) {
    const Node *node = node_at(from, id);
    return graph_add(to, node->op, args, node->arg_count, node->attrs);
}

void adopt_origin(Graph *to, const Node *node) {
    to->policy = node->policy;
    if (node->at.line || node->at.scope) to->at = node->at;
}

Id *copy_inputs(Graph *to, const Graph *like) {
    Id *inputs = NEW(to->arena, Id, like->inputs.count);
    for (int i = 0; i < like->inputs.count; i++) {
        Port port = like->inputs.at[i];
        to->at = node_at(like, port.id)->at;
        inputs[i] = graph_input(to, port.name, type_of(like, port.id));
    }
    return inputs;
}

void replay(Graph *to, const Graph *from, const Id *inputs, Id *outputs, Rule rule, void *context) {
    Arena *scratch = arena_new(to->arena);
    Policy policy = to->policy;
    Location at = to->at;
    Id end = from->nodes.count, *made = NEW(scratch, Id, end);
    const bool *live = graph_live(scratch, from);
    Ids args = {0};
    for (Id id = 1; id < end; id++) {
        const Node *node = node_at(from, id);
        if (node->op == OP_INPUT) made[id] = inputs[node->attrs->index];
        if (node->op == OP_INPUT || !live[id]) continue;
        args.count = 0;
        for (int i = 0; i < node->arg_count; i++) PUSH(scratch, args, made[node->args[i]]);
        adopt_origin(to, node);
        made[id] = rule ? rule(to, from, id, args.at, context) : copy_node(to, from, id, args.at);
    }
    for (int i = 0; i < from->outputs.count; i++) outputs[i] = made[from->outputs.at[i].id];
    to->policy = policy;
    to->at = at;
    arena_free(scratch);
}

/* A stand-in for `g`, in `scratch`, whose control nodes hold rewritten sub-graphs. */
static const Graph *with_new_subgraphs(Arena *arena, Arena *scratch, const Graph *g, Rule rule,
                                       void *context) {
    Graph *copy = NULL;
    const bool *live = NULL;
    FOR_NODES(id, g) {
        if (op_class(node_at(g, id)->op) != CLASS_CONTROL) continue;
        if (!copy) {
            live = graph_live(scratch, g);
            copy = arena_copy(scratch, g, sizeof *g);
            copy->nodes.at = arena_copy(scratch, g->nodes.at, g->nodes.count * sizeof(Node));
        }
        if (!live[id]) continue;
        Attrs *attrs = arena_copy(scratch, node_at(g, id)->attrs, sizeof *attrs);
        attrs->body = rewrite(arena, attrs->body, rule, context);
        if (attrs->test) attrs->test = rewrite(arena, attrs->test, rule, context);
        if (attrs->otherwise) attrs->otherwise = rewrite(arena, attrs->otherwise, rule, context);
        copy->nodes.at[id].attrs = attrs;
    }
    return copy ? copy : g;
}

Graph *rewrite(Arena *arena, const Graph *g, Rule rule, void *context) {
    Arena *scratch = arena_new(arena);
    Graph *to = graph_new(arena);
    Id *outputs = NEW(scratch, Id, g->outputs.count);
    replay(to, with_new_subgraphs(arena, scratch, g, rule, context), copy_inputs(to, g), outputs, rule,
           context);
    for (int i = 0; i < g->outputs.count; i++) graph_output(to, g->outputs.at[i].name, outputs[i]);
    arena_free(scratch);
    return to;
}
