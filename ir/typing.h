/* The type rules of the primitives, for graph.c. */
#pragma once

#include "ir/graph.h"

/* Fails unless the operands are nodes of `g` that the op takes, in number and in kind. */
void check_operands(const Graph *g, Op op, const Id *args, int count);

/* The element type of an elementwise op, whose shape is its operands'. */
DType elementwise_dtype(const Graph *g, Op op, const Id *args, int count, const Attrs *attrs);

/* The type of any other op: zero if it has several results. */
Type node_type(const Graph *g, Op op, const Id *args, int count, const Attrs *attrs);
