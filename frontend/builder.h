/* The graph under construction, and the sub-graphs that are open in it. */
#pragma once

#include "frontend/object.h"
#include "ir/traced.h"

struct xj_graph {
    Traced traced;
    Arena *arena;
    Graph *ir;                 /* the innermost open graph: set its `at` and `policy` as tracing goes */
    struct OpenClosure *frame; /* NULL where no sub-graph is open */
    struct Tracer *composer;   /* runs the built-in functions that are written in .xir */
    int order;                 /* how many derivatives are being traced */
    Items values;              /* what each xj_value stands for */
    Map known_scopes;
    VEC(Policy) policies; /* the policies that xj_pop_policy goes back to */
    Map port_names;
    Map defaults;  /* the parameters of a loaded main that took theirs */
    Map constants; /* the latest mark on each constant that the C API made */
    Text scratch;
};

/* Remembers the thread's latest failure, if it is the graph's first. Returns the graph's status. */
xj_status builder_remember(GraphBuilder *b, xj_status status);

/* Drops all that has been built, even if a failure left sub-graphs open. */
void builder_restart(GraphBuilder *b);

/* These copy the name, and fail if it is taken. An output may be a number. */
Object builder_input(GraphBuilder *b, const char *name, Type type);
void builder_output(GraphBuilder *b, const char *name, Object value);

/* Enters a scope in which the nonzero fields of `inner` hold. Leave it by setting b->ir->policy to the
 * result. */
Policy builder_enter_policy(GraphBuilder *b, Policy inner);

/* Enters a call or a named scope. Leave it by setting b->ir->at.scope to the result. */
int builder_enter_scope(GraphBuilder *b, ScopeKind kind, const char *name);

int builder_world_size(GraphBuilder *b);

/* ---- Arrays and nodes ---- */

Object array_of(const GraphBuilder *b, Id id); /* of a node in b->ir; not weak */

/* The node of b->ir that holds `x`. A value from an enclosing graph is captured, one from a closed graph
 * is an error, and a number or a list is converted as `array` would. */
Id array_id(GraphBuilder *b, Object x);
Ids array_ids(GraphBuilder *b, Items arrays);

/* ---- Sub-graphs ---- */

/* A closed sub-graph. After its own parameters it has one input for each captured node of b->ir. */
typedef struct {
    Graph *graph;
    Ids captured;
} Closure;

/* Opens a sub-graph as b->ir. Add all its parameters with graph_input before using any outer value, and
 * its results with graph_output before closing it. */
void builder_open(GraphBuilder *b);
Closure builder_close(GraphBuilder *b);

/* Adds a parameter with the type and weakness of each of `like`. */
Items builder_parameters(GraphBuilder *b, Items like);
Object array_like_row(GraphBuilder *b, Object x); /* stands for a row of `x` there */

/* Control nodes, whose results are read with ir_result. The branches have no parameters of their own;
 * `test` and `body` have one for each carry. */
Id builder_cond(GraphBuilder *b, Id predicate, Closure body, Closure otherwise);
Id builder_while(GraphBuilder *b, const Id *carries, int count, Closure test, Closure body);
