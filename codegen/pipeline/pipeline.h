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
