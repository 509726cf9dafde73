/* Tracing a product's operands back to inputs. */
#include "ir/weights.h"

#include "ir/build.h"

Id weight_source(const Graph *g, Id x) {
    for (Bits bits;; x = node_at(g, x)->args[0]) {
        const Node *node = node_at(g, x);
        if (node->op == OP_INPUT || (node->op == OP_CONSTANT && shape_size(node->shape) > 1)) return x;
        bool is_view =
            op_class(node->op) == CLASS_VIEW || node->op == OP_BARRIER || node->op == OP_STOP_GRADIENT;
        bool is_adjusted = node->op == OP_CONVERT || (is_elementwise(node->op) && node->arg_count == 2 &&
                                                      ir_is_splat(g, node->args[1], &bits));
        if (!is_view && !is_adjusted) return 0;
    }
}

int weight_side(const Graph *g, Id product) {
    const Id *args = node_at(g, product)->args;
    Id left = weight_source(g, args[0]), right = weight_source(g, args[1]);
    if (!left || !right) return right ? 1 : left ? 0 : -1;
    const Node *first = node_at(g, left), *second = node_at(g, right);
    if (first->op != second->op) return second->op == OP_CONSTANT;
    return first->op == OP_CONSTANT || g->inputs.at[0].name || second->attrs->index >= first->attrs->index;
}
