/* Scatters, cumulative ops and sorts. Their results never depend on how threads are scheduled. */
#pragma once

#include "codegen/llvm/gpu.h"
#include "codegen/math/elementwise.h"
#include "codegen/plan/workers.h"

/* Adds a node of CLASS_ORDERED that is not empty. */
void plan_ordered(Planner *p, const Stored *node);

void plan_scatter(Planner *p, const Stored *node);
void plan_cumulative(Planner *p, const Stored *node);

/* As OP_ARGSORT: `positions` gets `keep` i32 for each row. */
typedef struct {
    BufferId source, positions;
    DType dtype;
    int64_t rows, length, keep;
    bool reverse;
} Sort;

void plan_sort(Planner *p, const Sort *sort);

/* ---- vectors.c ---- */

/* How to move along runs of consecutive elements. */
typedef struct {
    int lanes, alignment;
    bool ragged; /* a vector may pass a run's end */
} Vectors;

/* The widest that suit runs of `length`, which start at multiples of `spacing`. */
Vectors vectors_for(const Target *target, DType dtype, int64_t length, int64_t spacing);

/* `left` is how many elements the run has from `pointer` on. Lanes past them load as 0. */
Val load_vector(Vectors v, Val pointer, Val left);
void store_vector(Vectors v, Val pointer, Val x, Val left);
Val lanes_inside(Vectors v, Val left);
