/* The graph: nodes in a flat array, in dependency order, checked and shared as they are made. */
#pragma once

#include "base/formats.h"
#include "base/map.h"
#include "ir/ops.h"

/* A node's place in its graph; 0 is no node. */
typedef uint32_t Id;
typedef VEC(Id) Ids;

#define MAX_NODES (1 << 24)

/* Zero inherits from the program's options. A node keeps only the fields that affect its op. */
typedef struct {
    xj_precision precision;
    xj_math math;
    DType compute;
    xj_fusion fusion;
} Policy;

static inline Policy policy_inherit(Policy own, Policy outer) {
    return (Policy){own.precision ? own.precision : outer.precision, own.math ? own.math : outer.math,
                    own.compute ? own.compute : outer.compute, own.fusion ? own.fusion : outer.fusion};
}

/* Whether a dot's policy names a narrower format for its f32 operands. */
static inline bool rounds_operands(xj_precision p) {
    return p && p != XJ_PRECISION_FULL && p != XJ_PRECISION_IEEE && p != XJ_PRECISION_F64;
}

/* In the user's source; line 0 where there is none. */
typedef struct {
    int line, column;
    int scope; /* the calls and named scopes around it, among those of its xj_graph; 0 for none */
} Location;

typedef struct {
    Op op;
    DType dtype;        /* XJ_DTYPE_DEFAULT for an op whose results are read through OP_RESULT */
    const Shape *shape; /* this and `attrs` are never NULL, and last as long as the graph's arena */
    const Attrs *attrs;
    const Id *args;
    int arg_count;
    Policy policy;
    Location at; /* no part of its identity: the first wins */
} Node;

/* An input or an output. Those of a sub-graph have no names. */
typedef struct {
    Id id;
    const char *name;
} Port;

typedef struct Graph {
    Arena *arena;
    VEC(Node) nodes; /* the first stands for no node */
    VEC(Port) inputs, outputs;
    Policy policy; /* this and `at` are stamped on each new node */
    Location at;
    bool has_effects; /* it holds a custom call, however deep */

    /* A scan's body may be another's with more outputs. The two scans are then one node, which has the longer
     * body: so a gradient can ask a loop for more without running it again. */
    const struct Graph *extends;

    /* For hash-consing: equal nodes are one node. */
    Map known; /* shapes and attributes, by value */
    Id *table; /* a hash table of the nodes */
    uint32_t table_slots;
} Graph;

#define FOR_NODES(id, g) for (Id id = 1; id < (Id)(g)->nodes.count; id++)

/* The pointer stays readable as the graph grows. */
static inline const Node *node_at(const Graph *g, Id id) { return &g->nodes.at[id]; }
static inline const Shape *shape_of(const Graph *g, Id id) { return node_at(g, id)->shape; }
static inline DType dtype_of(const Graph *g, Id id) { return node_at(g, id)->dtype; }
static inline Type type_of(const Graph *g, Id id) { return (Type){dtype_of(g, id), *shape_of(g, id)}; }

static inline bool involves_complex(const Graph *g, const Node *node) {
    return is_complex(node->dtype) || (node->arg_count && is_complex(dtype_of(g, node->args[0])));
}

/* The graph lives in `arena`. A sub-graph must last as long as the nodes that hold it. */
Graph *graph_new(Arena *arena);
Graph *graph_new_inside(const Graph *g); /* a sub-graph, that starts with g's policy and place */
Id graph_input(Graph *g, const char *name, Type type);
void graph_output(Graph *g, const char *name, Id id);

/* Adds a node, or finds an equal one. Fails if the operands or attributes (NULL for none) break the op's
 * rule. An op that changes nothing, such as a reshape to the same shape, gives its operand. The attributes
 * are copied, all but the sub-graphs. */
Id graph_add(Graph *g, Op op, const Id *args, int count, const Attrs *attrs);

/* The type that such a node would have: zero if it has several results. Fails as graph_add does. */
Type node_type(const Graph *g, Op op, const Id *args, int count, const Attrs *attrs);

/* Fills in the policies that a node leaves open. Later nodes will not be shared with it. */
void graph_inherit_policy(Graph *g, Id id, Policy policy);

/* Control ops, custom_call, all_reduce, attention and most factorisations are read through OP_RESULT. */
bool has_several_results(Op op);
int result_count(const Graph *g, Id id);            /* 1 for any other op */
Type result_type(const Graph *g, Id id, int index); /* the node's own, for any other op */

/* Whether the node is kept even if nothing uses it: a custom call, or a control node that holds one. */
bool has_effects(const Graph *g, Id id);

static inline bool limits_fusion(const Node *node) {
    return node->policy.fusion && node->policy.fusion < XJ_FUSION_FULL;
}

/* Whether `test` holds of some node, however deep. `g` may be NULL. */
bool graph_has(const Graph *g, bool (*test)(const Node *));
bool node_has(const Node *node, bool (*test)(const Node *)); /* of it, or of one inside it */

/* For each node, whether an output or an effect needs it. */
bool *graph_live(Arena *arena, const Graph *g);

/* For each node, how many operands and outputs are it. */
int *count_uses(Arena *arena, const Graph *g);

/* Checks every node again, sub-graphs included. */
void graph_verify(const Graph *g);

/* Appends the graph as a .xir program that reads back to the same graph. */
void graph_print(const Graph *g, Text *text);

/* Stands for the graph in a cache: its nodes, ports, policies, source lines and sub-graphs. A custom call
 * counts by its name, configuration and types, not by its function. */
Digest graph_digest(const Graph *g);
