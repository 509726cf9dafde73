/* Operands as tensor cores take them: each element one narrow piece, or the exact sum of two or three. */
#pragma once

#include "codegen/dot/common/tiling.h"

enum { MAX_PIECES = 3 };

typedef struct {
    DType type; /* XJ_F32 stands for tf32 */
    int count;  /* 0 where tensor cores cannot do what the policy says, or would be slower */
} Pieces;

Pieces pieces_for(const Target *target, DType operand, xj_precision precision);
const char *pieces_name(Arena *arena, Pieces pieces); /* "bf16x6" */
int pieces_passes(Pieces pieces);                     /* see Launch.tensor_passes */

/* How many pairs of pieces are worth multiplying, and which pieces each has. The smallest come first: tensor
 * cores truncate as they add, which does least harm while the sum is small. */
static inline int pieces_products(Pieces pieces) { return pieces.count * (pieces.count + 1) / 2; }
void pieces_of_product(Pieces pieces, Val pair, Val *left, Val *right);

/* Packing scales an operand up, so that three bf16 pieces reach down to f32's least bit: tiny numbers are
 * common, after exp or gelu, and the huge ones that overflow instead are not. This undoes it for that many
 * `operands`. */
Val pieces_unscale(Pieces pieces, Val sums, int operands);

/* Takes `x`, which has an even number of lanes, apart: the largest piece first. */
void pieces_split(Pieces pieces, Val x, Val *parts);

/* An operand's pieces in global memory, as lines that start on 16 bytes and hold whole multiples of 16. */
typedef struct {
    BufferId buffer;
    DType type;
    bool along_k; /* the direction of a line */
    int64_t lines, length;
    int64_t offset, batch_stride, piece_stride, line_stride;
} Packed;

typedef struct {
    const Dot *dot;
    Side side;
} Operand;

/* Finds each operand's packed pieces where they lie already, and adds one kernel that packs the others. An
 * element that several pieces cannot hold makes every sum that needed it inf or NaN, so that it can be done
 * again. */
void plan_packing(Planner *p, Pieces pieces, const Operand *operands, int count, Packed *packed);
