/* What the planner learns from a fused kernel, whichever skeleton emits it. */
#pragma once

#include "codegen/kernel/axes.h"
#include "codegen/plan/planner.h"

/* Counts the work, flops and bytes. Where a loop is split, `parts` is the extent of the axis that numbers its
 * parts; else 1. */
Launch launch_of(const Kernel *k, int64_t parts, const char *skeleton, const char *method);

/* Tells the planner which of a kernel's inputs its stores may overwrite, where each position is visited once.
 */
void offer_overwrites(Planner *p, const Kernel *k);

/* Adds the kernel as it is, for a planner that collects. */
void plan_collect(Planner *p, Kernel *k);
