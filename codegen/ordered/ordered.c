/* Sends each ordered op to its emitter. */
#include "codegen/ordered/ordered.h"

static void plan_argsort(Planner *p, const Stored *stored) {
    const Node *node = node_at(stored->graph, stored->id), *x = node_at(stored->graph, node->args[0]);
    int64_t length = x->shape->dims[x->shape->rank - 1];
    plan_sort(p, &(Sort){.source = stored->operands[0],
                         .positions = stored->results[0],
                         .dtype = x->dtype,
                         .rows = shape_size(x->shape) / length,
                         .length = length,
                         .keep = node->attrs->length,
                         .reverse = node->attrs->reverse});
}

void plan_ordered(Planner *p, const Stored *node) {
    Op op = node_at(node->graph, node->id)->op;
    if (op == OP_SCATTER)
        plan_scatter(p, node);
    else if (op == OP_CUMULATIVE)
        plan_cumulative(p, node);
    else
        plan_argsort(p, node);
}
