/* Settles which kind of device a graph is compiled for. Simplifying then drops the other's branches. */
#include "codegen/passes/passes.h"

static bool asks_for_platform(const Node *node) { return node->op == OP_ON_GPU; }

static Id bind_node(Graph *to, const Graph *from, Id id, const Id *args, void *on_gpu) {
    if (!asks_for_platform(node_at(from, id))) return copy_node(to, from, id, args);
    return ir_scalar(to, XJ_BOOL, *(bool *)on_gpu);
}

const Graph *bind_platform(Arena *arena, const Graph *g, const Target *target) {
    return graph_has(g, asks_for_platform) ? rewrite(arena, g, bind_node, &(bool){target && target->gpu}) : g;
}
