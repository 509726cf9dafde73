/* Partial results of a reduction, and how they are joined across lanes and threads. */
#pragma once

#include "codegen/kernel/scope.h"

typedef struct {
    Ref ref;
    const Value *reduce;
    Var value, position; /* only argmin and argmax have a position */
} Accumulator;

Accumulator accumulator_new(const Scope *s, Ref reduce, int lanes);

/* Takes in the elements at a scope. Each lane must meet its elements in order. */
void accumulate(const Accumulator *a, Scope *s);
void accumulator_merge(const Accumulator *a, const Accumulator *more);

/* The `count` threads of a block that work on one row, `stride` apart. All three are powers of two. */
typedef struct {
    int count, stride, block;
} Team;

/* Folds each over the team, and over its lanes unless those are rows; then defines its reduction in `row`. */
void accumulators_finish(const Accumulator *accumulators, int count, Scope *row, Team team);
