/* Functions of trees, traced into closed graphs for the transforms to take. */
#pragma once

#include "frontend/library.h"

/* A traced function. Its graph's inputs are the leaves of `primals`, then what it captured. */
typedef struct {
    const Graph *graph;
    Items inputs;
    int varied;     /* how many leaves `primals` has */
    Object primals; /* the arguments that vary */
    Object result;  /* a tree of the graph's own nodes: the value, or (value, aux) */
    Object value;
    int value_count; /* its leaves, which are the graph's first outputs */
} Trace;

/* Closes the open sub-graph, whose parameters stand for the leaves of `primals`, around `result`. */
Trace finish_trace(GraphBuilder *b, Object primals, Object result, bool has_aux);

/* Traces a call in which the arguments at `argnums` vary: one, a tuple of them, or for None all. */
Trace trace_call(GraphBuilder *b, Object function, Arguments arguments, Object argnums, bool has_aux);

/* A tree like `like`, of these nodes. Where one is 0, the leaf is zeros. */
Object tree_of(GraphBuilder *b, Object like, const Id *ids);

/* `count` nodes: first the leaves of `tree`, each of the type of its leaf in `like`; then zeros. None stands
 * for a leaf of zeros. */
Id *directions(GraphBuilder *b, Object like, Object tree, int count, const char *what);
