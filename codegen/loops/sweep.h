/* A loop along one axis, shared out among lanes, unrolled copies and a GPU's threads. */
#pragma once

#include "codegen/kernel/scope.h"

enum { MAX_COPIES = 32 };

/* In each step, neighbouring threads take neighbouring vectors, and then the next copy follows. */
typedef struct {
    int axis, lanes, copies, threads;
} AxisTiling;

static inline int64_t tiling_step(AxisTiling t) { return (int64_t)t.lanes * t.copies * t.threads; }

typedef struct {
    Scope *outer;
    AxisTiling tiling;
    Val thread;   /* among the tiling's threads; NO_VAL if there is one */
    Val from;     /* a multiple of `span`; NO_VAL for the whole axis */
    int64_t span; /* a multiple of the step */

    Scope *scopes[MAX_COPIES]; /* for the body: one for each copy */
    int count;
    enum { SWEEP_NEW, SWEEP_ONCE, SWEEP_LOOP, SWEEP_TAIL } state;
} Sweep;

bool sweep_next(Sweep *s);

/* The body is emitted for the loop, and on a CPU once more if the axis ends in a part of a vector. A GPU
 * that covers the whole axis in one step needs no loop, and its scopes stay good afterwards. */
#define SWEEP(s, ...) for (Sweep s = {__VA_ARGS__}; sweep_next(&(s));)
