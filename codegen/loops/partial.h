/* Partial results of a reduction, and how they are joined across lanes and threads. */
#pragma once

#include "codegen/kernel/scope.h"

/* `position` exists only for argmin and argmax. */
typedef struct {
    Val value, position;
} Partial;

typedef struct {
    const Value *reduce;
    Var value, position;
} Accumulator;

Accumulator accumulator_new(const Scope *s, const Value *reduce, int lanes);
Partial accumulator_get(const Accumulator *a);

/* Takes in the elements at a scope. Each lane must meet its elements in order. */
void accumulate(const Accumulator *a, Scope *s);
void accumulator_merge(const Accumulator *a, Partial more);

Partial partial_merge(const Value *reduce, Partial x, Partial y);
Partial fold_lanes(const Value *reduce, Partial p);

/* The `count` threads of a block that work on one row, `stride` apart. All three are powers of two. */
typedef struct {
    int count, stride, block;
} Team;

/* Gives each thread its team's result, for several reductions at once. */
void fold_threads(Builder *b, Team team, const Accumulator *accumulators, Partial *partials, int count);
