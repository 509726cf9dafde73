/* The derivative of each op but the control ops, for jvp.c and vjp.c. A rule adds ordinary nodes to the graph
 * that holds the node, so derivatives compose to any order. A tangent or cotangent of 0 is zero. */
#pragma once

#include "ir/transform.h"

/* From a tangent for each operand, sets one for each result. Those arrive zeroed. */
void node_jvp(Graph *g, Id id, const Id *tangents, Id *result_tangents);

/* From a cotangent for each result, sets those of the wanted operands. Those arrive zeroed. */
void node_vjp(Graph *g, Id id, const Id *result_cotangents, const bool *wanted, Id *cotangents);

/* `change` times the partial derivative of an elementwise node by one operand, for either direction. */
Id times_partial(Graph *g, Id id, int operand, Id change);

static inline Id add_changes(Graph *g, Id a, Id b) { return a && b ? ir_op(g, OP_ADD, a, b) : a ? a : b; }
static inline Id or_zeros(Graph *g, Id change, Type type) { return change ? change : ir_full(g, type, 0); }
static inline Id only_where(Graph *g, Id mask, Id x) {
    return ir_op(g, OP_SELECT, mask, x, ir_full_like(g, x, 0));
}
