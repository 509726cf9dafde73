/* Operands as tensor cores take them: each element one narrow piece, or the exact sum of two or three. */
#pragma once

#include "codegen/dot/common/tiling.h"
#include "codegen/llvm/gpu.h"

enum { MAX_PIECES = 3 };

/* A tf32 has no type of its own: it is an f32 whose low bits tensor cores ignore. */
#define PIECE_TF32 XJ_F32

typedef struct {
    DType type;
    int count; /* 0 where tensor cores cannot do what the policy says, or would be slower */
} Pieces;

Pieces pieces_for(const Target *target, DType operand, xj_precision precision);
const char *pieces_name(Arena *arena, Pieces pieces); /* "bf16x6" */
double pieces_passes(Pieces pieces);                  /* see Launch.tensor_passes */

/* Whether products go on after they are issued, and operands come by bulk copies. */
static inline bool tensor_is_asynchronous(const Target *target, DType type) {
    return target->sm_90a && type != XJ_F64;
}

/* How many pairs of pieces are worth multiplying. */
static inline int pieces_products(Pieces pieces) { return pieces.count * (pieces.count + 1) / 2; }

/* How many of a piece fit a register, and how much of k an instruction multiplies. */
static inline int register_lanes(DType type) { return MAX(4 / dtype_bytes(type), 1); }
static inline int instruction_depth(DType type) { return 8 * register_lanes(type); }

/* Takes `x`, which has an even number of lanes, apart: the largest piece first. Three pieces are scaled up,
 * so that they reach down to f32's least bit: tiny numbers are common, after exp or gelu, and the huge ones
 * that overflow instead are not. */
void pieces_split(Pieces pieces, Val x, Val *parts);

/* What undoes that, for a sum of products. */
double pieces_unscale(Pieces pieces);

/* An operand's pieces in global memory, as lines that start on 16 bytes and hold whole multiples of 16. */
typedef struct {
    BufferId buffer;
    Pieces pieces;
    int64_t batches, lines, length;
    int64_t offset, batch_stride, piece_stride, line_stride;
    const Dot *in_place; /* if not NULL, it is this side of that product, whose batches lie in any order */
    Side side;
} Packed;

static inline bool packed_equal(const Packed *x, const Packed *y) {
    return x->buffer == y->buffer && x->offset == y->offset && x->lines == y->lines &&
           x->length == y->length && x->line_stride == y->line_stride && x->batch_stride == y->batch_stride &&
           (!x->in_place || (y->in_place && x->in_place->sides[x->side].batch_order ==
                                                y->in_place->sides[y->side].batch_order));
}

/* One side of a product, as it is wanted. */
typedef struct {
    const Dot *dot;
    Side side;
    Pieces pieces;
    bool along_k;

    /* If not 0, the other side is in registers, where each thread holds runs of this many along k. The order
     * of a sum is free, so this side's is changed to match. */
    int run;
} Operand;

/* In its own direction, if tensor cores can take that: they transpose 16-bit types only. */
Operand operand_as_it_lies(const Dot *dot, Side side, Pieces pieces);

bool operand_is_in_place(const Target *target, Operand x); /* it needs no packing */
bool operand_is_free(const Planner *p, Operand x);         /* or it is packed already, or before a loop */

/* Finds each operand's packed pieces where they lie already, and adds one kernel that packs the others. An
 * element that several pieces cannot hold makes every sum that needed it inf or NaN, so that it can be done
 * again. */
void plan_packing(Planner *p, const Operand *operands, int count, Packed *packed);
