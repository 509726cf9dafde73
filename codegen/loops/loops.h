/* The skeletons of maps and reductions. */
#pragma once

#include "codegen/plan/launch.h"

/* Adds the launches of a fused kernel that has no dot. */
void plan_loops(Planner *p, Kernel *k);
