/* The passes from graph to graph, in the order in which plan_optimize runs them. */
#pragma once

#include "codegen/llvm/target.h"
#include "ir/graph.h"

/* Makes a constant of each OP_ON_GPU. `target` is NULL for the interpreter. */
const Graph *bind_platform(Arena *arena, const Graph *g, const Target *target);

/* Gives the program's policies to each node that inherits them, and retypes the f32 ops under a `compute`
 * type. Ports keep their types. */
Graph *apply_policies(Arena *arena, const Graph *g, Policy program);

/* Leaves only such linear algebra as a generated kernel or a library routine does. `target` is NULL for the
 * interpreter, which takes library routines at every size. */
const Graph *lower_linalg(Arena *arena, const Graph *g, const Target *target);

/* Rounds the operands of each dot as its precision says, in ordinary nodes. What is left of the policy on a
 * dot only tells the GEMM generator which methods it may take: plain multiply-adds in the accumulator's type
 * are always right. */
Graph *lower_precision(Arena *arena, const Graph *g);

/* Makes one node, and so one message, of all_reduce nodes that combine alike and do not depend on each other.
 */
const Graph *merge_collectives(Arena *arena, const Graph *g);
