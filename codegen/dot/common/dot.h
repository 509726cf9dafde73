/* A fused matrix product, as a GEMM generator sees it: [batch, m, k] by [batch, k, n]. The views and
 * prologues of its operands and its epilogue are behind dot_read and dot_write. */
#pragma once

#include "codegen/plan/launch.h"

typedef enum { LHS, RHS } Side;

/* An operand's `outer` coordinate is m or n. */
typedef struct {
    bool along_k;         /* whether reading along k is cheaper than along the outer coordinate */
    bool batched;         /* whether it differs from batch to batch */
    int cost;             /* of computing one element, in simple instructions; 0 for a load */
    int axis;             /* the kernel's, for the outer coordinate */
    Ref value, unrounded; /* in the kernel; they differ if the value is rounded to tf32 */

    /* If `strided`, an element is buffer[dot_matrix(batch) + outer * outer_stride + k * k_stride], of the
     * dot's operand type; and if `rounded`, it has yet to be rounded to tf32. A matrix starts at `offset`
     * plus one of `matrices` multiples of `batch_stride`. */
    bool strided, rounded;
    BufferId buffer;
    uint64_t batch_order; /* equal for operands of one kernel only if they take their matrices alike */
    int64_t offset, matrices, batch_stride, outer_stride, k_stride;
} DotOperand;

typedef struct {
    int64_t batch, m, n, k; /* none is 0. The sides are ordered so that results are best written along n */
    DType operand, accumulator;
    xj_precision precision;
    DotOperand sides[2];
    int epilogue_cost; /* for one element, in simple instructions */

    const Kernel *kernel;
    Ref sums;
    int k_axis;
    Planner *planner; /* NULL if no output may take the place of an input */
} Dot;

static inline int64_t outer_extent(const Dot *dot, Side side) { return side == LHS ? dot->m : dot->n; }
static inline int64_t side_batches(const Dot *dot, Side side) {
    return dot->sides[side].batched ? dot->batch : 1;
}

/* Where a vector starts. Its lanes run along `column` of a result, or either coordinate of an operand, from
 * a multiple of their number, a power of two. Coordinates are scalar i32 or i64, and not negative. */
typedef struct {
    Val batch, row, column; /* of an operand: batch, outer, k */
    bool inside;            /* promises that no lane is past an edge, which saves the checks */
} Place;

/* Emits `lanes` elements of an operand; those past an edge are 0. It may branch. */
Val dot_read(Builder *b, const Dot *dot, Side side, Place at, bool along_k, int lanes);

/* Where a batch's matrix of a `strided` operand starts. */
Val dot_matrix(Builder *b, const Dot *dot, Side side, Val batch);

/* As dot_read, with no use of what it loads: none is rounded to tf32, and those past an edge are garbage. */
Val dot_fetch(Builder *b, const Dot *dot, Side side, Place at, bool along_k, int lanes);

/* Emits the epilogue and the stores for a vector of sums, of the accumulator's type; lanes past an edge are
 * dropped. Call it once for each element, and never read the kernel's outputs: they may share memory. */
void dot_write(Builder *b, const Dot *dot, Place at, Val sums);

/* An operand alone, as a kernel of the axes (batch, outer, k), or (batch, k, outer) unless `along_k`. Equal
 * operands of different products give equal kernels. */
Kernel *dot_operand(const Dot *dot, Side side, bool along_k);

/* The product `sums` in a fused kernel, whose sides run along these two of its axes. `p` may be NULL. */
Dot describe_dot(Planner *p, const Kernel *k, Ref sums, int m_axis, int n_axis);
