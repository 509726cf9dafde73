/* Rebuilding loops with other ports. */
#include "codegen/passes/loop_draft.h"

Id draft_input(LoopDraft *l, PortKind kind, Id outside) {
    Type type = type_of(l->g, outside);
    Id inside = graph_input(l->body, NULL, kind == PORT_ROW ? row_of(type) : type);
    PUSH(l->scratch, l->ports[kind], (LoopPort){outside, inside});
    return inside;
}

int draft_stack(LoopDraft *l, Id inside) {
    PUSH(l->scratch, l->stacked, inside);
    return l->stacked.count - 1;
}

/* The part of the body that gives `outputs`, with its inputs in a loop's order. */
static Graph *extract(const LoopDraft *l, Ids outputs) {
    Graph *sub = graph_new_inside(l->g), part = *l->body;
    Id *inputs = NEW(l->scratch, Id, part.inputs.count), *made = NEW(l->scratch, Id, outputs.count);
    for (PortKind kind = 0; kind < PORT_KINDS; kind++)
        FOR_EACH(port, l->ports[kind])
            inputs[node_at(&part, port->inside)->attrs->index] =
                graph_input(sub, NULL, type_of(&part, port->inside));
    FOR_EACH(output, outputs) PUSH(l->scratch, part.outputs, (Port){*output});
    replay(sub, &part, inputs, made, NULL, NULL);
    for (int i = 0; i < outputs.count; i++) graph_output(sub, NULL, made[i]);
    return sub;
}

void draft_close(LoopDraft *l) {
    int carries = l->loop->attrs->carries, first_row = l->stacked.count;
    const Port *old = l->old->outputs.at;
    for (int i = 0; i < carries; i++) l->ports[PORT_CARRY].at[i].next = l->made[old[i].id];
    for (int i = carries; i < l->old->outputs.count; i++) draft_stack(l, l->made[old[i].id]);

    Ids args = {0}, outputs = {0};
    for (PortKind kind = 0; kind < PORT_KINDS; kind++)
        FOR_EACH(port, l->ports[kind]) PUSH(l->scratch, args, port->outside);
    FOR_EACH(port, l->ports[PORT_CARRY]) PUSH(l->scratch, outputs, port->next);
    FOR_EACH(row, l->stacked) PUSH(l->scratch, outputs, *row);
    adopt_origin(l->g, l->loop);
    Attrs attrs = {.carries = l->ports[PORT_CARRY].count,
                   .scanned = l->ports[PORT_ROW].count,
                   .length = l->loop->attrs->length,
                   .reverse = l->reverse,
                   .body = extract(l, outputs),
                   .test = l->test ? extract(l, (Ids){&l->test, 1}) : NULL};
    l->node = graph_add(l->g, l->loop->op, args.at, args.count, &attrs);
    for (int i = 0; i < l->old->outputs.count; i++)
        l->results[i] = i < carries ? draft_carried(l, i) : draft_stacked(l, first_row + i - carries);
}

Id copy_through(Graph *to, const Graph *from, Id id, const Id *made) {
    const Node *node = node_at(from, id);
    Id *args = NEW(to->arena, Id, node->arg_count);
    for (int i = 0; i < node->arg_count; i++) args[i] = made[node->args[i]];
    adopt_origin(to, node);
    return copy_node(to, from, id, args);
}

typedef struct {
    Arena *arena;
    void (*rebuild)(LoopDraft *);
    const Graph *to; /* that these two are for */
    Id *replaced, **results;
} Rebuilder;

static Id rebuild_node(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    Rebuilder *r = context;
    if (r->to != to)
        *r = (Rebuilder){r->arena, r->rebuild, to, NEW(r->arena, Id, from->nodes.count),
                         NEW(r->arena, Id *, from->nodes.count)};
    const Node *node = node_at(from, id);
    if (r->replaced[id]) return r->replaced[id];
    if (node->op == OP_RESULT && r->results[node->args[0]])
        return r->results[node->args[0]][node->attrs->index];
    if (!is_loop(node) || has_effects(from, id)) return copy_node(to, from, id, args);

    const Graph *old = node->attrs->body;
    LoopDraft l = {r->arena, from, node, old, count_uses(r->arena, old), args, .replaced = r->replaced};
    l.made = NEW(r->arena, Id, old->nodes.count);
    l.results = NEW(r->arena, Id, old->outputs.count);
    l.g = to;
    l.body = graph_new_inside(to);
    l.reverse = node->attrs->reverse;
    for (int i = 0; i < node->arg_count; i++)
        l.made[old->inputs.at[i].id] = draft_input(&l, port_kind(node->attrs, i), args[i]);
    r->rebuild(&l);
    if (l.node) r->results[id] = l.results;
    return l.node ?: copy_node(to, from, id, args);
}

const Graph *rebuild_loops(Arena *arena, const Graph *g, void (*rebuild)(LoopDraft *)) {
    Arena *scratch = arena_new(arena);
    g = simplify(arena, rewrite(scratch, g, rebuild_node, &(Rebuilder){scratch, rebuild}));
    arena_free(scratch);
    return g;
}
