/* Tensor cores: tiles in shared memory, sums in registers, and the one product of the two that wgmma
 * (sm_90a) and mma.sync (sm_80) both give. */
#pragma once

#include "codegen/dot/gpu/pieces.h"

enum { TILE_ALIGNMENT = 1024, TILE_LINE_BYTES = 128, MAX_SUMS = 128 };

/* One piece of part of an operand. Its lines are cut into panels of 128 bytes, and in each line of a panel
 * the 16-byte chunk c lies at c ^ (line % 8), which spares every reader bank conflicts. */
typedef struct {
    Val at; /* bytes of shared memory */
    DType type;
    bool along_k;
    int outer, depth;
} Tile;

static inline int tile_bytes(Tile tile) { return tile.outer * tile.depth * dtype_bytes(tile.type); }

/* The tile of the piece after `first` by `index`. */
static inline Tile tile_of_piece(Tile first, Val index) {
    first.at = v_at(first.at, v_mul(index, tile_bytes(first)));
    return first;
}

/* Starts a block's copy of one piece from `corner` (batch, outer, k). Elements past an edge are 0. */
void tile_copy(Builder *b, Tile first, Val piece, const Packed *from, Place corner, int threads);
void tile_copies_commit(Builder *b); /* closes a group of copies */

/* Waits until at most `pending` groups of this type are unfinished, and then for the rest of the block. */
void tile_copies_wait(Builder *b, DType type, int pending);

/* A warp's share of a block's sums: bands of 16 rows. Each thread holds pairs of neighbouring columns. */
typedef struct {
    DType type;
    Val row, column; /* the warp's corner */
    int bands, columns, count;
    Var at[MAX_SUMS];
} Sums;

/* Zeros, for a block with a warp for each 16 rows. With `whole_rows`, that warp holds just those rows. */
Sums *sums_new(Builder *b, DType type, int columns, bool whole_rows);

/* Zeros at the same corner, with this many columns for the warp. */
Sums *sums_like(const Sums *other, int columns);

/* Where at[index] and at[index + 1] lie in the block, for an even index. */
Val sums_row(const Sums *sums, int index);
Val sums_column(const Sums *sums, int index);
Val sums_pair(const Sums *sums, int index);

/* Whether one of this thread's sums is inf or NaN. */
Val sums_not_finite(const Sums *sums);

/* Stores them in shared memory, in rows of `columns` + SUMS_PADDING. */
enum { SUMS_PADDING = 8 };
void sums_store(const Sums *sums, Val shared, int columns);

/* Starts sums += lhs @ rhs. With `registers`, the left side is no tile, but the pairs of an earlier Sums of
 * whole rows, as 16-bit pieces in u32s. */
void tensor_multiply(Builder *b, Sums *sums, Tile lhs, const Val *registers, Tile rhs);

/* Whether products go on after tensor_multiply has returned. */
bool tensor_is_asynchronous(const Target *target, DType type);

/* Waits until at most `pending` products are unfinished. */
void tensor_wait(Builder *b, Sums *sums, int pending);

/* Adds the product's kernels and returns true, unless ordinary multiply-adds would serve it better. */
bool plan_tensor_product(Planner *p, const Dot *dot);

bool gpu_attention_streams(const Target *target, const Dot *scores, const Dot *values);
void plan_gpu_attention(Planner *p, const Dot *scores, const Dot *values);
