/* The compiler, from a traced graph to a plan. */
#pragma once

#include "codegen/llvm/module.h"
#include "codegen/plan/planner.h"

/* The passes from a traced graph to the one that is run. `target` is NULL for the interpreter. */
const Graph *plan_optimize(Arena *arena, const Graph *g, const xj_compile_options *options,
                           const Target *target);

/* Fuses an optimised graph, emits its kernels, and lays out its memory. */
Plan *plan_make(Arena *arena, const Graph *g, xj_fusion fusion, const Target *target);

/* A plan that has only the graph's ports. */
Plan *plan_of_ports(Arena *arena, const Graph *g);

/* ---- Planning a graph, and planning its loops and branches, which call each other ---- */

/* Adds the steps of a graph whose inputs are in `inputs`, and tells where its outputs are. Its first
 * `carries` outputs are to replace its first inputs. */
void plan_graph(Planner *p, const Graph *g, int carries, const BufferId *inputs, BufferId *outputs);

/* Adds a node of CLASS_CONTROL. */
void plan_control(Planner *p, const Stored *node);
