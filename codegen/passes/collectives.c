/* Merges collectives, and widens those that would accumulate in a half type. A graph is rebuilt in rounds:
 * first all that waits for no message, then the all_reduce nodes that this makes ready, as one; then what
 * waited only for those; and so on. */
#include "codegen/passes/passes.h"

typedef struct {
    Ids nodes, all_reduces;
} Round;

typedef VEC(Round) Rounds;

typedef struct {
    Graph *to;
    const Graph *from;
    Id *made;
    int *first_result; /* of each all_reduce, among those of the merged node */
} Merger;

static Rounds find_rounds(Arena *arena, const Graph *g) {
    Rounds rounds = {0};
    int *ready = NEW(arena, int, g->nodes.count), last_effect = 0;
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        if (node->op == OP_INPUT) continue;
        int round = 0;
        for (int i = 0; i < node->arg_count; i++) round = MAX(round, ready[node->args[i]]);
        if (has_effects(g, id)) round = last_effect = MAX(round, last_effect);
        if (round == rounds.count) PUSH(arena, rounds, (Round){0});
        Ids *list = node->op == OP_ALL_REDUCE ? &rounds.at[round].all_reduces : &rounds.at[round].nodes;
        PUSH(arena, *list, id);
        ready[id] = round + (node->op == OP_ALL_REDUCE);
    }
    return rounds;
}

static bool accumulates(const Node *node) {
    return node->op == OP_ALL_REDUCE &&
           (node->attrs->combine == COMBINE_SUM || node->attrs->combine == COMBINE_PROD);
}

static void push_operands(const Merger *m, const Node *node, Ids *args) {
    adopt_origin(m->to, node);
    for (int i = 0; i < node->arg_count; i++) {
        Id x = m->made[node->args[i]];
        if (accumulates(node)) x = ir_convert(m->to, x, accumulator_dtype(dtype_of(m->to, x)));
        PUSH(m->to->arena, *args, x);
    }
}

static Id copy_other(const Merger *m, Id id) {
    const Node *node = node_at(m->from, id);
    Attrs attrs = *node->attrs;
    Ids args = {0};
    push_operands(m, node, &args);
    if (node->op == OP_RESULT) attrs.index += m->first_result[node->args[0]];
    attrs.body = merge_collectives(m->to->arena, attrs.body);
    attrs.test = merge_collectives(m->to->arena, attrs.test);
    attrs.otherwise = merge_collectives(m->to->arena, attrs.otherwise);
    Id made = graph_add(m->to, node->op, args.at, args.count, &attrs);
    return node->op == OP_RESULT ? ir_convert(m->to, made, node->dtype) : made;
}

/* Makes one node for each way of combining. */
static void merge_all_reduces(const Merger *m, Ids nodes) {
    FOR_EACH(first, nodes) {
        if (m->made[*first]) continue;
        const Node *node = node_at(m->from, *first);
        Ids args = {0};
        FOR_EACH(other, nodes) {
            if (node_at(m->from, *other)->attrs != node->attrs) continue;
            m->first_result[*other] = args.count;
            push_operands(m, node_at(m->from, *other), &args);
        }
        adopt_origin(m->to, node);
        Id merged = graph_add(m->to, OP_ALL_REDUCE, args.at, args.count, node->attrs);
        FOR_EACH(other, nodes)
            if (node_at(m->from, *other)->attrs == node->attrs) m->made[*other] = merged;
    }
}

static bool is_all_reduce(const Node *node) { return node->op == OP_ALL_REDUCE; }

const Graph *merge_collectives(Arena *arena, const Graph *g) {
    if (!graph_has(g, is_all_reduce)) return g;
    Merger m = {graph_new(arena), g, NEW(arena, Id, g->nodes.count), NEW(arena, int, g->nodes.count)};
    const Id *inputs = copy_inputs(m.to, g);
    for (int i = 0; i < g->inputs.count; i++) m.made[g->inputs.at[i].id] = inputs[i];
    Rounds rounds = find_rounds(arena, g);
    FOR_EACH(round, rounds) {
        FOR_EACH(id, round->nodes) m.made[*id] = copy_other(&m, *id);
        merge_all_reduces(&m, round->all_reduces);
    }
    FOR_EACH(output, g->outputs) graph_output(m.to, output->name, m.made[output->id]);
    return m.to;
}
