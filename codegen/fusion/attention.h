/* Attention, found by its meaning. A region is all that is computed pointwise from one or two products: the
 * scores, and their cotangent. It streams if it holds a softmax, and only products and certain sums leave it.
 * Its arrays then never exist: as in FlashAttention, each product that leaves recomputes them by tiles. */
#pragma once

#include "ir/digits.h"
#include "runtime/target.h"

/* The axes of reference, slowest first. A product's operands have a width in place of queries or keys. */
enum { BATCHES, QUERIES, KEYS, WIDTH, AXES };
enum { MAX_FACTORS = 8 };

typedef struct {
    Id id;
    Digits digits;
} Placed;

/* A product of the softmax's exponential, perhaps a region's dot, and factors from outside the region. */
typedef struct {
    int powers;
    Id dot;
    bool negated;
    bool normalized; /* it is divided by the softmax's sum */
    bool guarded;    /* it is 0 in a row that the mask hides whole */
    struct Factor {
        Placed x;
        bool divides, by_row; /* it is the same for each key */
    } factors[MAX_FACTORS];
    int count;
} Monomial;

/* A node that leaves the region. */
typedef struct {
    Placed result;
    Id inside;
    Placed beside[2]; /* a product's other operand; or those of a sum's dot, with queries and with keys */
    bool over_keys;
    bool is_weighted; /* it sums `term` over the keys, so the softmax's own product gives it */
    Monomial term;
} Exit;

typedef struct {
    Ids nodes;
    VEC(Exit) exits;
    int64_t extents[AXES], strides[AXES];
    Id scores, greatest, power, total; /* x, max(x), exp(x - max(x)), and the sum of that, if there is one */
    const Exit *first;                 /* whose values and factors the softmax's product takes */
    Ids needs;                         /* what that product takes, but comes after `greatest` */
} Region;

typedef struct {
    Arena *arena;
    const Graph *g;
    const Target *target;
    Id *roots;        /* by node: a forest, with a tree for each region, streaming or not; 0 outside them */
    Region **regions; /* by node: the one that it is in, if that streams */
    Region **leaves;  /* by node: the one that it is an exit of */
    Digits **digits;  /* by node, in a region */
} Attentions;

/* NULL if no region streams. */
const Attentions *find_attention(Arena *arena, const Graph *g, const Target *target);

/* The operands of a dot in a region: that with the queries, and that with the keys. */
bool dot_sides(const Attentions *a, const Region *r, Id dot, Placed sides[2]);

/* Whether `x` repeats this reduction of the region, each row in its place. */
bool repeats_exit(const Attentions *a, const Region *r, Placed x, Id exit);

/* The graph with each such region in the order [batch, query, key], between OP_SCORES and the ops that
 * stream. */
const Graph *stream_attention(Arena *arena, const Graph *g, const Target *target);
