/* Matrix products on a CPU, and the two steps that they are made of: packing, and the microkernel. */
#pragma once

#include "codegen/dot/tiling.h"

/* The block of sums that the microkernel keeps in registers. */
typedef struct {
    DType type;
    int lanes, rows, columns;
    int unroll; /* of k, which every depth must be a multiple of */
    bool fused; /* whether multiply-adds round once */
} Microkernel;

Microkernel microkernel_for(const Target *target, const Dot *dot);

/* Rows in memory, `stride` elements apart. */
typedef struct {
    Val at;
    int64_t stride;
} Rows;

/* Panels of `width` columns, one after another. Each holds `height` rows with no gaps. */
typedef struct {
    Val at;
    int64_t width, height;
} Panels;

/* Copies part of an operand, as a matrix of the product ([m, k] or [k, n]), converting it to the
 * accumulator's type. The corner `from` and the panels' sizes are multiples of `lanes`, and the counts are
 * rounded up to such. */
void pack_panels(Builder *b, const Dot *dot, Side side, Place from, Val rows, Val columns, Panels to,
                 int lanes);

/* A strip of the product: sums[rows, columns] = lhs[rows, depth] @ rhs[depth, columns]. */
typedef struct {
    Rows lhs, sums;
    Panels rhs;
    Val rows;      /* the microkernel's, or else `last_rows` */
    int last_rows; /* 0 where every strip is whole */
    Val depth, columns;
    Val adds; /* whether to add to the sums that are there; NO_VAL for never */
} Strip;

void multiply_strip(Builder *b, const Microkernel *micro, const Strip *strip);

void plan_cpu_product(Planner *p, const Dot *dot);
