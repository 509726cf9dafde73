/* A whole loop as one kernel. Its arrays are shared out among teams that never wait for each other: a team is
 * a lane of a CPU's vector, a GPU's thread or block, or the one worker that does everything. */
#pragma once

#include "codegen/plan/draft.h"

/* `inner` has collected the kernels of one loop, between copies from its operands and to its results. Those
 * are of HOME_INPUT, at their ids in `p`. Adds the launch, or returns false if the loop is better left as
 * steps. */
bool plan_persistent(Planner *p, Planner *inner);
