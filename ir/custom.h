/* Calls whose derivatives the user defines. Such a call is a cond that is always true, and that has a
 * `derivative`. Only the transforms read that: simplifying inlines the body, and a dump leaves it out. */
#pragma once

#include "ir/transform.h"

struct CustomDerivative {
    /* (results.., changes.., operands..) -> changes..
     * Going forward, it takes a tangent for each varied operand, and gives one for each value. In reverse, it
     * takes a cotangent for each value, and gives one for each varied operand. NULL for a checkpoint. */
    Subgraph rule;
    bool reverse;
    int varied; /* operands; the function and the rule closed over the others */
    int values; /* results; the others are residuals, for the rule */

    /* Whether the rule also serves for derivatives of derivatives. Otherwise, as in JAX, the first leaves the
     * body in the call's place, and the body may hold the call again. */
    bool lasting;
};

static inline Derivative custom_rule_of(const Node *node) {
    return node->attrs->derivative && node->attrs->derivative->rule ? node->attrs->derivative : NULL;
}

/* Adds a call of `body`, which has an input for each operand. The derivative must last as long as `g`. */
Id ir_custom(Graph *g, Subgraph body, const Id *operands, Derivative derivative);

/* These take a node of another graph, whose `args` are in `g`. `active` marks the args that vary.
 * custom_results adds the results of a call that is being differentiated, and the others take those. */
Id *custom_results(Graph *g, const Node *call, const Id *args, const bool *active);
void custom_jvp(Graph *g, const Node *call, const Id *args, const Id *results, const Id *tangents,
                Id *result_tangents);
void custom_vjp(Graph *g, const Node *call, const Id *args, const Id *results, const Id *result_cotangents,
                Id *cotangents);
