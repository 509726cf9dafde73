/* What a finished xj_graph offers to the layers that compile it or report on it. */
#pragma once

#include "ir/graph.h"

typedef enum {
    SCOPE_NAMED,
    SCOPE_CALL,   /* its name is the caller's line */
    SCOPE_TRACED, /* a line of the program that StableHLO was traced from: "model.py:12" */
} ScopeKind;

typedef struct {
    ScopeKind kind;
    int outer;
    const char *name;
} NamedScope;

/* The first member of every xj_graph. */
typedef struct {
    Graph *graph;
    xj_status status;                      /* of the first builder call that failed */
    char *error;                           /* its message, on the heap; NULL if there was no room for it */
    const char *source_name, *source_text; /* NULL unless the graph was read from a program */
    int world_size;                        /* that the graph was built for; 0 if it never asked */
    VEC(NamedScope) scopes;                /* Location.scope counts them from 1 */
    VEC(const char *) labels;              /* what StableHLO's locations call each input, or NULL */
} Traced;

/* The names around a place, as "layer3/attention"; or else its calls, as "24 > 13". */
const char *scope_path(Arena *arena, const Traced *traced, int scope, bool named);

static inline const Traced *traced_of(const xj_graph *g) { return (const Traced *)g; }

/* The graph that was built. Fails with the error that the builder remembered, if there is one. */
static inline const Graph *builder_graph(const xj_graph *g) {
    if (!g) fail(XJ_INVALID_ARGUMENT, "the graph is NULL: check that making or loading it succeeded");
    const Traced *traced = traced_of(g);
    if (traced->status)
        fail(traced->status, "%s", traced->error ? traced->error : xj_status_name(traced->status));
    return traced->graph;
}
