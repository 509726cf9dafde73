/* Floats of eight bits are only stored: an op that computes with them does so in f32, and rounds once. */
#include "codegen/passes/passes.h"

static bool only_moves(const Node *node) {
    OpClass class = op_class(node->op);
    if (class == CLASS_LEAF || class == CLASS_CALL) return node->op != OP_IOTA && node->op != OP_ALL_REDUCE;
    return class == CLASS_VIEW || class == CLASS_CONTROL || class == CLASS_MARK || node->op == OP_SELECT ||
           node->op == OP_CONVERT || node->op == OP_BITCAST || node->attrs->combine == COMBINE_SET;
}

/* bf16 holds them exactly too, and has faster products. */
static Id widen(Graph *to, const Graph *from, Id id, const Id *args, void *has_tensor_cores) {
    const Node *node = node_at(from, id);
    /* They add with fewer bits than an f32 has. */
    if (node->op == OP_DOT && *(bool *)has_tensor_cores &&
        format_of_precision(node->policy.precision).stored == dtype_of(to, args[0]))
        return copy_node(to, from, id, args);
    Attrs attrs = *node->attrs;
    Id *wide = NEW(to->arena, Id, node->arg_count);
    for (int i = 0; i < node->arg_count; i++)
        wide[i] = is_f8(dtype_of(to, args[i])) && !only_moves(node)
                      ? ir_convert(to, args[i], node->op == OP_DOT ? XJ_BF16 : XJ_F32)
                      : args[i];
    if (is_f8(attrs.dtype) && !only_moves(node)) attrs.dtype = XJ_F32;
    Id made = graph_add(to, node->op, wide, node->arg_count, &attrs);
    return is_f8(node->dtype) ? ir_convert(to, made, node->dtype) : made;
}

static bool gives_f8(const Node *node) { return is_f8(node->dtype); }

const Graph *lower_f8(Arena *arena, const Graph *g, const Target *target) {
    return graph_has(g, gives_f8) ? rewrite(arena, g, widen, &(bool){target && target->sm_90a}) : g;
}
