/* Which operand of a product is its weights. */
#pragma once

#include "ir/graph.h"

/* The input or constant of which x is a view, perhaps converted or scaled; or 0. */
Id weight_source(const Graph *g, Id x);

/* 0 or 1; -1 if both operands are computed. Of two inputs it is the right one; but in a loop's body, where
 * carries come first, the later one. */
int weight_side(const Graph *g, Id product);
