/* What the two methods of a cumulative op share. Its operand is seen as [outer, length, inner]. */
#pragma once

#include "codegen/kernel/scope.h"
#include "codegen/llvm/gpu.h"
#include "codegen/ordered/ordered.h"

typedef struct {
    Kernel *kernel;
    Ref operand;
    Store store; /* its value is a stand-in, to be defined in each scope */
    Combine combine;
    bool reverse;
    DType dtype; /* in which it accumulates */
    int64_t outer, length, inner;
} Cumulative;

Val cumulative_join(const Cumulative *c, Val x, Val y);
Val cumulative_identity(Builder *b, const Cumulative *c);

/* The operand's lanes at a scope; past the end of the axis, the identity. */
Val cumulative_load(const Cumulative *c, Scope *s);
void cumulative_store(const Cumulative *c, Scope *s, Val x);

/* Accumulates the lanes of a vector, or of each of a team's threads in turn, and gives their total. */
Val accumulate_along(const Cumulative *c, Val x, int team, Val *total);

/* Long rows on a GPU. */
void plan_single_pass(Planner *p, const Cumulative *c);
