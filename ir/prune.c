/* Copies what is needed of a graph, down to single carries of its loops. */
#include "ir/dependence.h"
#include "ir/transform.h"

/* What of a graph is needed. */
typedef struct {
    bool *live;
    bool **results, **operands; /* for each control or all_reduce node, which of these; else NULL */
} Needs;

static bool is_divisible(Op op) { return op_class(op) == CLASS_CONTROL || op == OP_ALL_REDUCE; }

static Needs find_needs(Memo *memo, const Graph *g, const bool *outputs);

/* Marks the inputs that a sub-graph needs for those outputs. */
static void mark_inputs(Memo *memo, Subgraph sub, const bool *outputs, bool *inputs) {
    bool **live = memo_slot(memo, sub, outputs, outputs ? sub->outputs.count : 0);
    if (!*live) *live = find_needs(memo, sub, outputs).live;
    for (int i = 0; i < sub->inputs.count; i++) inputs[i] |= (*live)[sub->inputs.at[i].id];
}

/* A carry that is read must be made, so `results` may grow. */
static void mark_operands(Memo *memo, const Node *node, bool *results, bool *operands) {
    const Attrs *attrs = node->attrs;
    if (node->op == OP_ALL_REDUCE) {
        for (int i = 0; i < node->arg_count; i++) operands[i] = results[i];
    } else if (node->op == OP_COND) {
        operands[0] = true;
        mark_inputs(memo, attrs->body, results, operands + 1);
        mark_inputs(memo, attrs->otherwise, results, operands + 1);
    } else {
        if (attrs->test) mark_inputs(memo, attrs->test, NULL, operands);
        for (bool grew = true; grew;) {
            for (int i = 0; i < attrs->carries; i++) results[i] = operands[i] |= results[i];
            mark_inputs(memo, attrs->body, results, operands);
            grew = false;
            for (int i = 0; i < attrs->carries; i++) grew |= operands[i] && !results[i];
        }
    }
}

/* NULL stands for every output. */
static Needs find_needs(Memo *memo, const Graph *g, const bool *outputs) {
    Arena *arena = memo->arena;
    int count = g->nodes.count;
    Needs needs = {NEW(arena, bool, count), NEW(arena, bool *, count), NEW(arena, bool *, count)};
    FOR_NODES(id, g)
        if (is_divisible(node_at(g, id)->op)) needs.results[id] = NEW(arena, bool, result_count(g, id));
    for (int i = 0; i < g->outputs.count; i++) needs.live[g->outputs.at[i].id] |= !outputs || outputs[i];
    for (Id id = count - 1; id > 0; id--) {
        const Node *node = node_at(g, id);
        needs.live[id] |= g->has_effects && has_effects(g, id);
        if (!needs.live[id]) continue;
        if (node->op == OP_RESULT && needs.results[node->args[0]])
            needs.results[node->args[0]][node->attrs->index] = true;
        if (is_divisible(node->op)) {
            needs.operands[id] = NEW(arena, bool, node->arg_count);
            mark_operands(memo, node, needs.results[id], needs.operands[id]);
        }
        for (int i = 0; i < node->arg_count; i++)
            needs.live[node->args[i]] |= !needs.operands[id] || needs.operands[id][i];
    }
    return needs;
}

typedef struct {
    Arena *scratch;
    Needs needs;
    int **result_index; /* for each divisible node, where each of its results has gone */
} Pruner;

static Graph *prune_ports(Arena *arena, const Graph *g, const bool *inputs, const bool *outputs);

static int count_marked(const bool *marks, int from, int to) {
    int count = 0;
    for (int i = from; i < to; i++) count += marks[i];
    return count;
}

/* Keeps only the needed operands and results. */
static Id prune_divisible(Pruner *p, Graph *to, const Graph *from, Id id, const Id *args) {
    const Node *node = node_at(from, id);
    const bool *operands = p->needs.operands[id], *results = p->needs.results[id];
    p->result_index[id] = NEW(p->scratch, int, result_count(from, id));
    for (int i = 0, next = 0; i < result_count(from, id); i++)
        if (results[i]) p->result_index[id][i] = next++;
    Ids kept = {0};
    for (int i = 0; i < node->arg_count; i++)
        if (operands[i]) PUSH(p->scratch, kept, args[i]);

    const bool *inputs = operands + (node->op == OP_COND);
    Attrs attrs = *node->attrs;
    attrs.scanned = count_marked(inputs, attrs.carries, attrs.carries + attrs.scanned);
    attrs.carries = count_marked(inputs, 0, attrs.carries);
    if (attrs.body) attrs.body = prune_ports(to->arena, attrs.body, inputs, results);
    if (attrs.test) attrs.test = prune_ports(to->arena, attrs.test, inputs, NULL);
    if (attrs.otherwise) attrs.otherwise = prune_ports(to->arena, attrs.otherwise, inputs, results);
    return graph_add(to, node->op, kept.at, kept.count, &attrs);
}

static Id prune_node(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    Pruner *p = context;
    const Node *node = node_at(from, id);
    if (!p->needs.live[id]) return 0;
    if (node->op == OP_RESULT && p->result_index[node->args[0]])
        return ir_result(to, args[0], p->result_index[node->args[0]][node->attrs->index]);
    return is_divisible(node->op) ? prune_divisible(p, to, from, id, args) : copy_node(to, from, id, args);
}

/* Keeps the marked ports; NULL marks all. */
static Graph *prune_ports(Arena *arena, const Graph *g, const bool *inputs, const bool *outputs) {
    Arena *scratch = arena_new(arena);
    Pruner p = {scratch, find_needs(&(Memo){.arena = scratch}, g, outputs),
                NEW(scratch, int *, g->nodes.count)};
    Graph *to = graph_new(arena);
    Id *given = NEW(scratch, Id, g->inputs.count), *made = NEW(scratch, Id, g->outputs.count);
    for (int i = 0; i < g->inputs.count; i++) {
        Port port = g->inputs.at[i];
        adopt_origin(to, node_at(g, port.id));
        if (!inputs || inputs[i]) given[i] = graph_input(to, port.name, type_of(g, port.id));
    }
    replay(to, g, given, made, prune_node, &p);
    for (int i = 0; i < g->outputs.count; i++)
        if (!outputs || outputs[i]) graph_output(to, g->outputs.at[i].name, made[i]);
    arena_free(scratch);
    return to;
}

Graph *prune(Arena *arena, const Graph *g) { return prune_ports(arena, g, NULL, NULL); }
