/* Which values of a graph depend on some of its inputs: those that a transform has work to do on. */
#pragma once

#include "ir/graph.h"

typedef struct {
    bool *nodes; /* for a node with several results, whether any operand does */
    /* For each such node. A loop's carry is marked, as both, if it depends on them at any iteration. */
    bool **operands, **results;
} Dependence;

typedef enum {
    THROUGH_ANYTHING,
    THROUGH_DERIVATIVES, /* not through integers, bools, stop_gradient, or an op such as floor */
} Path;

Dependence find_dependence(Arena *arena, const Graph *g, const bool *inputs, Path path);

/* Remembers, for a sub-graph and marks on the ports at one end, the marks that follow at the other. A loop is
 * analysed until nothing changes, so without this a nest of loops would take exponential time. */
typedef struct {
    Arena *arena;
    Map known;
} Memo;

/* Where the answer is kept; NULL is there at first. */
bool **memo_slot(Memo *memo, Subgraph sub, const bool *marks, int count);
