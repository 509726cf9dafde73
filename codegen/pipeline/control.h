/* Planning a graph and planning its loops and branches, which call each other. */
#pragma once

#include "codegen/plan/draft.h"

/* Adds the steps of a graph whose inputs are in `inputs`, and tells where its outputs are. Its first
 * `carries` outputs are to replace its first inputs. */
void plan_graph(Planner *p, const Graph *g, int carries, const BufferId *inputs, BufferId *outputs);

/* Adds a node of CLASS_CONTROL. */
void plan_control(Planner *p, const Stored *node);
