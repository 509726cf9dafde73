/* What a finished xj_graph offers to the layers that compile it or report on it. */
#pragma once

#include "ir/graph.h"

/* The first member of every xj_graph. */
typedef struct {
    Graph *graph;
    xj_status status;                      /* of the first builder call that failed */
    char *error;                           /* its message, on the heap; NULL if there was no room for it */
    const char *source_name, *source_text; /* NULL unless the graph was read from a program */
    int world_size;                        /* that the graph was built for; 0 if it never asked */
} Traced;

static inline const Traced *traced_of(const xj_graph *g) { return (const Traced *)g; }

/* The graph that was built. Fails with the error that the builder remembered, if there is one. */
static inline const Graph *builder_graph(const xj_graph *g) {
    if (!g) fail(XJ_INVALID_ARGUMENT, "the graph is NULL: check that making or loading it succeeded");
    const Traced *traced = traced_of(g);
    if (traced->status)
        fail(traced->status, "%s", traced->error ? traced->error : xj_status_name(traced->status));
    return traced->graph;
}
