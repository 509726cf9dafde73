/* Linear algebra written out in full as a kernel's values, so that a loop can hold it in registers. It
 * rounds, pivots and fails as the kernels of small.h do. */
#pragma once

#include "codegen/plan/planner.h"

bool is_tiny_linalg(const Graph *g, Id id);
void collect_tiny_linalg(Planner *p, const Stored *node);
