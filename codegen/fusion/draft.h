/* The fuser's state: kernels in the making, and what they have asked for. */
#pragma once

#include "codegen/fusion/fuse.h"
#include "codegen/kernel/index.h"

typedef struct {
    Group group;
    int priority; /* the higher, the sooner it runs */

    /* Of a GROUP_KERNEL. Until it is planned, its buffers are the ids of nodes. */
    Kernel *kernel;
    AxisSet outer; /* the axes of the node that opened it */
    int weight;    /* the simple instructions that it has taken on */
    int pending;   /* its stores, and the requests that may yet become loads */

    bool has_rows, along_last_axis; /* once it has a reduction: which way its operand is read */
    AxisSet loops[MAX_LOOPS];
    int loop_count;

    int dot_axes;   /* once it has a dot: the first of its DOT_AXES; else 0 */
    bool only_maps; /* it computes the operands of an ordered op, whose generator has room for nothing else */
    bool saves;     /* it keeps a little of an array that is about to be updated in place */
    Index dot_coordinates[3]; /* its batch, m and n, in terms of the outer axes */
} Draft;

/* A kernel's need for the elements of a node. */
typedef struct Request {
    struct Request *next;
    Draft *draft;
    Ref value;       /* a VALUE_REQUEST */
    AxisSet context; /* the axes of the loops in which it is used */
    Id user;
} Request;

enum { MAX_ARRAYS = 3 };

typedef struct {
    /* Known from its operands. */
    int cost;              /* of one element, since the last reduction, dot or stored node */
    int own_cost;          /* the same, but not past a costly node that has other users */
    Id arrays[MAX_ARRAYS]; /* the first few large ones that it then reads */
    int view_run;          /* how many plain views end here */
    Id anchor;             /* a reduction or dot of its own size, of which it could be the epilogue */
    Id source;             /* the largest stored node that it is computed from */
    bool anchored;         /* some reduction or dot leads to it */

    bool streamed;   /* it comes from OP_SCORES, and is never stored */
    bool transposed; /* its last axis is not that of some array that it reads */

    /* Known from its users. */
    bool updated; /* in place, by a scatter or a control node in a loop */
    Request *requests;
    int request_count;
    bool needed;         /* it must be stored, or if it is a node of its own, run */
    Id needed_by;        /* 0 for an output */
    int reader_priority; /* the highest priority of a group that reads it whole */
} Facts;

typedef struct {
    Arena *arena;
    const Graph *graph;
    const Target *target;
    xj_fusion level;
    bool in_loop;
    Facts *facts;    /* by node */
    const int *uses; /* by node */
    Map requests;    /* by priority and value */
    VEC(Draft *) drafts;
    VEC(Cut) cuts; /* the last first */
} Fuser;

static inline Coordinates coordinates_of(const Request *r) {
    const Value *v = value_at(r->draft->kernel, r->value);
    Coordinates c = {v->count, {0}};
    for (int i = 0; i < v->count; i++) c.at[i] = v->args[i];
    return c;
}

static inline AxisSet request_axes(const Request *r) { return axes_of(r->draft->kernel, r->value); }

/* How many of a node's operands, from the first, it would like to update in place. */
static inline int updated_operands(const Node *n) {
    return n->op == OP_SCATTER ? 1 : n->op == OP_COND ? n->arg_count : n->attrs->carries;
}

/* ---- expand.c: nodes as values ---- */

/* The value of node `id` at `at`, which `by` needs. */
Ref request(Fuser *f, const Request *by, Id id, const Coordinates *at);

/* The sums of a product node, along an axis. */
Ref value_dot(Kernel *k, const Node *product, int axis, const Ref *terms);

/* The store of a window update, for a request that has the coordinates of its updates. */
Store expand_update(Fuser *f, const Request *r, Id id);

/* Answers a request with a load, or by computing the node from requests for its operands. */
void answer_by_loading(Fuser *f, const Request *r, Id id);
void answer_inline(Fuser *f, const Request *r, Id id);

/* ---- anchors.c: the one dot, or the reductions, that give a kernel its loops ---- */

/* A reduce, or a dot too thin for tiles. */
bool is_reduction(const Fuser *f, Id id);
bool is_tiled_dot(const Fuser *f, Id id);
Shape reduced_shape(const Graph *g, Id id); /* the extents that a reduce or a product folds */
int64_t reduction_length(const Graph *g, Id id);

/* Whether the kernel can compute `reduction` once in each row, with the axes of `r` as its rows. */
bool rows_allow(const Fuser *f, const Request *r, Id reduction);
void rows_claim(const Fuser *f, const Request *r, Id reduction);

/* A loop over `shape`'s elements, for a kernel that has rows: one that it has already, if possible. */
AxisSet rows_loop(Draft *d, const Shape *shape);

/* Whether the kernel's axes are just those of the dot, so that it can be the dot's epilogue. */
bool dot_allows(const Fuser *f, const Request *r, Id dot);
void dot_claim(const Fuser *f, const Request *r, Id dot);

/* The finished kernel: with no requests left, and a dot's axes in their fixed places. */
Kernel *draft_finish(const Draft *d, Arena *arena);
