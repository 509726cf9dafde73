/* The expression emitter: a kernel's values as LLVM IR, at one position along the axes bound so far. It
 * serves every skeleton, on both targets. */
#pragma once

#include "codegen/kernel/index.h"

enum { MAX_LANES = 64 };

/* An index in each lane: base + stride * lane + rest[lane]. */
typedef struct {
    Val base, rest; /* `rest` is NO_VAL if the lanes are evenly spaced */
    int64_t stride;
    int64_t multiple; /* a known divisor of `base` */
} Offsets;

/* Each scope binds one more axis than the one that it is in. One axis at most has several lanes. */
typedef struct Scope {
    Builder *b;
    const Kernel *kernel;
    const struct Scope *outer;
    DType wide, narrow; /* of scalar and of vector indices */
    AxisSet bound;
    int lanes;

    int axis; /* that this scope binds, or -1 */
    Offsets position;
    Val inside; /* a scalar or a vector: false past the axis's end. NO_VAL where that cannot happen */
    Val whole;  /* if it exists, a scalar: whether every lane is inside */
    Val *known; /* by Ref */
} Scope;

typedef enum {
    EDGE_NEVER, /* every lane is inside the axis */
    EDGE_MAYBE,
    EDGE_HERE /* a constant position, whose last lanes are outside */
} Edge;

Scope *scope_new(Builder *b, const Kernel *k);
Scope *scope_inside(const Scope *outer); /* binds nothing more */

/* Binds `axis` to `lanes` positions from `first`, which is a multiple of `lanes`. Past the axis's end values
 * are garbage, and nothing is stored. */
Scope *scope_at(const Scope *outer, int axis, Val first, int lanes, Edge edge);

/* The scope that binds the axis with lanes, or NULL. */
const Scope *lane_scope(const Scope *s);

/* A scalar if it is the same in every lane. Reductions and dots must have been defined. */
Val scope_value(Scope *s, Ref ref);
void scope_define(Scope *s, Ref ref, Val value);

/* Emits now those parts of a value that this scope's axes decide, so that inner loops do not repeat them. */
void scope_hoist(Scope *s, Ref ref);

/* Emits now just the loads that a value needs, so that many are in flight together. */
void scope_preload(Scope *s, Ref ref);

/* ---- access.c ---- */

Offsets scope_offsets(Scope *s, Ref index);
Val offsets_value(Scope *s, Offsets offsets); /* a scalar if it can be */
Val scope_load(Scope *s, const Value *load);

/* A choice among loads and zeros, as one load that nothing waits for; or NO_VAL if the lanes disagree. */
Val scope_load_chosen(Scope *s, const Value *choice);

/* `only` is a scalar condition, or NO_VAL. */
void scope_store(Scope *s, const Store *store, Val only);

/* Computes every value before it stores any, since a store may overwrite an input. */
void scope_store_all(Scope *s, const Store *stores, int count, Val only);
