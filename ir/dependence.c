/* Which values of a graph depend on some of its inputs. */
#include "ir/dependence.h"

#include "ir/custom.h"

static bool stops_derivatives(Op op) {
    return op == OP_STOP_GRADIENT || op == OP_BITCAST || op == OP_SIGN || op == OP_FLOOR || op == OP_CEIL ||
           op == OP_ROUND || op == OP_TRUNC || op == OP_ROUND_TF32;
}

bool **memo_slot(Memo *memo, Subgraph sub, const bool *marks, int count) {
    Text key = {.arena = memo->arena};
    text_append(&key, &sub, sizeof(Subgraph));
    if (count) text_append(&key, marks, count);
    bool ***slot = (bool ***)map_slot(memo->arena, &memo->known, key.at, key.length);
    if (!*slot) *slot = NEW(memo->arena, bool *, 1);
    return *slot;
}

static Dependence analyse(Memo *memo, const Graph *g, const bool *inputs, Path path);

static void mark_outputs(Memo *memo, Subgraph sub, const bool *inputs, Path path, bool *outputs) {
    bool **nodes = memo_slot(memo, sub, inputs, sub->inputs.count);
    if (!*nodes) *nodes = analyse(memo, sub, inputs, path).nodes;
    for (int i = 0; i < sub->outputs.count; i++) outputs[i] |= (*nodes)[sub->outputs.at[i].id];
}

static void mark_loop(Memo *memo, const Attrs *attrs, Path path, bool *operands, bool *results) {
    for (bool grew = true; grew;) {
        bool decided_by_inputs = false;
        if (attrs->test) mark_outputs(memo, attrs->test, operands, path, &decided_by_inputs);
        mark_outputs(memo, attrs->body, operands, path, results);
        grew = false;
        for (int i = 0; i < attrs->carries; i++) {
            results[i] |= operands[i] || decided_by_inputs;
            grew |= results[i] && !operands[i];
            operands[i] = results[i];
        }
    }
}

static void mark_results(Memo *memo, const Graph *g, Id id, Path path, bool *operands, bool *results) {
    const Node *node = node_at(g, id);
    if (node->op == OP_SCAN || node->op == OP_WHILE) {
        mark_loop(memo, node->attrs, path, operands, results);
    } else if (node->op == OP_COND && !operands[0]) {
        mark_outputs(memo, node->attrs->body, operands + 1, path, results);
        mark_outputs(memo, node->attrs->otherwise, operands + 1, path, results);
        for (int i = 0; custom_rule_of(node) && i < node->attrs->derivative->values; i++) results[i] = true;
    } else {
        for (int i = 0; i < result_count(g, id); i++) results[i] = node->op != OP_ALL_REDUCE || operands[i];
    }
}

static Dependence analyse(Memo *memo, const Graph *g, const bool *inputs, Path path) {
    Arena *arena = memo->arena;
    int count = g->nodes.count;
    Dependence d = {NEW(arena, bool, count), NEW(arena, bool *, count), NEW(arena, bool *, count)};
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        bool depends = node->op == OP_INPUT && inputs[node->attrs->index];
        for (int i = 0; i < node->arg_count; i++) depends |= d.nodes[node->args[i]];
        if (depends && node->op == OP_RESULT) depends = d.results[node->args[0]][node->attrs->index];
        if (depends && has_several_results(node->op)) {
            d.operands[id] = NEW(arena, bool, node->arg_count);
            d.results[id] = NEW(arena, bool, result_count(g, id));
            for (int i = 0; i < node->arg_count; i++) d.operands[id][i] = d.nodes[node->args[i]];
            mark_results(memo, g, id, path, d.operands[id], d.results[id]);
        } else if (path == THROUGH_DERIVATIVES) {
            depends &= is_inexact(node->dtype) && !stops_derivatives(node->op);
        }
        d.nodes[id] = depends;
    }
    return d;
}

Dependence find_dependence(Arena *arena, const Graph *g, const bool *inputs, Path path) {
    return analyse(&(Memo){.arena = arena}, g, inputs, path);
}
