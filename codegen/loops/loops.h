/* The skeletons of maps and reductions. */
#pragma once

#include "codegen/plan/launch.h"

/* Adds the launches of a fused kernel that has no dot. */
void plan_loops(Planner *p, Kernel *k);

/* Emits all of such a kernel here, for one CPU task, or for one block of `threads`. */
void emit_in_one_task(Builder *b, Kernel *k, int threads);
