/* Matrix products on a CPU, and the two steps that they are made of: packing, and the microkernel. */
#pragma once

#include "codegen/dot/common/attention.h"
#include "codegen/dot/common/tiling.h"

enum { MAX_MICRO_LANES = 16 };

typedef enum {
    UNFUSED, /* a product and a sum */
    FUSED,
    /* For the rest, a packed element is a word of neighbours along k, and depths count those. */
    PAIRS_APART, /* of bf16, by two multiply-adds, which keep subnormals */
    PAIRS,       /* of bf16, or of i8 widened to i16 */
    IN_AMX,      /* two bf16, or four i8 */
} Arithmetic;

/* The block of sums that the microkernel keeps in registers. */
typedef struct {
    DType type;
    int lanes, rows, columns;
    int unroll; /* of k, which every depth must be a multiple of */
    Arithmetic arithmetic;
} Microkernel;

Microkernel microkernel_for(const Target *target, const Dot *dot);
Microkernel microkernel_of_words(const Target *target, const Dot *dot); /* or that, where they do not serve */

/* A packed element holds two to this power of an operand's. */
static inline int word_shift(const Microkernel *micro) {
    return micro->arithmetic < PAIRS_APART ? 0 : micro->arithmetic == IN_AMX && micro->type == XJ_I32 ? 2 : 1;
}

static inline Val v_ceil_div(Val n, int64_t d) { return v_div(v_add(n, d - 1), d); }

static inline Val fold_vector(Op op, Val x) {
    while (x.lanes > 1) x = v_binary(op, v_lanes(x, 0, x.lanes / 2), v_lanes(x, x.lanes / 2, x.lanes / 2));
    return x;
}

/* Rows in memory, `stride` elements apart. */
typedef struct {
    Val at;
    int64_t stride;
} Rows;

static inline Val row_at(Rows rows, Val row) { return v_at(rows.at, v_mul(row, rows.stride)); }
static inline Rows rows_from(Rows rows, Val row) { return (Rows){row_at(rows, row), rows.stride}; }

/* Panels of `width` columns, one after another. Each holds `height` rows with no gaps. */
typedef struct {
    Val at;
    int64_t width, height;
} Panels;

/* Scratch for this much of a right side: `columns` is a multiple of the microkernel's. */
Panels panels_new(Builder *b, const Microkernel *micro, int64_t depth, int64_t columns);

/* The size of the fewest near-equal pieces of `extent` that are at most about `most`. */
static inline int64_t even_piece(int64_t extent, int64_t most, int64_t multiple) {
    return round_up(ceil_div(extent, ceil_div(extent, most)), multiple);
}

/* Enough tasks to balance threads of uneven speed. Tiles may follow this, since they change no bits. */
static inline int wanted_tasks(const Target *target) { return MAX(4 * target->multiprocessors, 8); }

/* A stride for rows this long: an odd number of cache lines, so a strip's rows fall in different sets. */
static inline int64_t padded_stride(int64_t length) { return round_up(length, 32) + 16; }

/* What a tile's rows must be a multiple of. */
int64_t row_multiple(const Dot *dot, const Microkernel *micro);

/* These copy part of an operand from `corner` (batch, outer, k) on, in the accumulator's type. They move
 * whole vectors, or squares of them where they transpose, so the corner must start one and the room must end
 * one. */
void pack_lhs(Builder *b, const Dot *dot, const Microkernel *micro, Place corner, Val rows, Val depth,
              Rows to);
void pack_rhs(Builder *b, const Dot *dot, const Microkernel *micro, Place corner, Val depth, Val columns,
              Panels to);

/* Whether the instructions for pairs might meet a subnormal in these, or make one. */
Val has_tiny_pairs(Builder *b, Rows lhs, Val rows, Panels rhs, Val columns, Val depth);

/* The address of an element of an operand that is `strided`. */
Val operand_at(Builder *b, const Dot *dot, Side side, Place at);

/* A strip of the product: sums[rows, columns] = lhs[rows, depth] @ rhs[depth, columns]. */
typedef struct {
    Rows lhs, sums;
    Panels rhs;
    Val rows;      /* the microkernel's, or else `last_rows` */
    int last_rows; /* 0 where every strip is whole */
    Val depth, columns;
    Val adds; /* whether to add to the sums that are there; NO_VAL for never */

    /* If not NULL, each iteration prefetches a line of this operand: that far from `ahead` along k and the
     * columns. */
    const DotOperand *prefetched;
    Val ahead;
} Strip;

void multiply_strip(Builder *b, const Microkernel *micro, const Strip *strip);

/* A few rows would not repay transposing a right side that, as the left one, could be read in place. */
bool cpu_prefers_transpose(const Dot *dot);
void plan_cpu_product(Planner *p, const Dot *dot);
void plan_cpu_attention(Planner *p, const Attention *a);
