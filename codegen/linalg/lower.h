/* The pass that leaves only such linear algebra as a generated kernel or a library routine does. */
#pragma once

#include "codegen/target.h"
#include "ir/graph.h"

/* Runs after `apply_policies`, and before `lower_precision` and `simplify`. `target` is NULL for the
 * interpreter, which takes library routines at every size. */
const Graph *lower_linalg(Arena *arena, const Graph *g, const Target *target);
