/* The passes that turn policies into plain arithmetic. They run in this order, before `simplify`. */
#pragma once

#include "ir/graph.h"

/* Gives the program's policies to each node that inherits them, and retypes the f32 ops under a `compute`
 * type. Ports keep their types. */
Graph *apply_policies(Arena *arena, const Graph *g, Policy program);

/* Rounds the operands of each dot as its precision says, in ordinary nodes. What is left of the policy on a
 * dot only tells the GEMM generator which methods it may take: plain multiply-adds in the accumulator's type
 * are always right. */
Graph *lower_precision(Arena *arena, const Graph *g);
