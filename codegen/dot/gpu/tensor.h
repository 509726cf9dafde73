/* Tensor cores: sums in registers, and the one product that wgmma (sm_90a) and mma.sync (sm_80) both give. */
#pragma once

#include "codegen/dot/common/attention.h"
#include "codegen/dot/gpu/ring.h"

enum { MAX_SUMS = 128, MAX_FRAGMENTS = 64, MULTIPROCESSOR_REGISTERS = 1 << 16, THREAD_REGISTERS = 255 };

/* Of k: truncation then costs about 2e-5, far under a half's rounding. */
enum { MAX_TRUNCATED = 8192 };

/* Whether each step is summed from zero, and added by ordinary instructions, which round. Sums of f8 keep
 * only about 14 bits. */
static inline bool must_flush(Pieces pieces, int64_t k) {
    return pieces.count > 1 || is_f8(pieces.type) ||
           (is_float(pieces.type) && pieces.type != XJ_F64 && k > MAX_TRUNCATED);
}

/* ---- sums.c ---- */

/* A warp's share of a block's sums: bands of 16 rows. Each thread holds pairs of neighbouring columns. */
typedef struct {
    DType type;
    Val row, column; /* the warp's corner */
    int bands, columns, count;
    bool pairs_rows; /* a thread's two rows are neighbours, where they would be eight apart */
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

void sums_flush(Sums *total, int first, const Sums *step, Pieces pieces);

/* Whether one of this thread's sums is inf or NaN. */
Val sums_not_finite(const Sums *sums);

/* The sums that a warp has in shared memory at a time, from a corner in the block. */
enum { PATCH_ROWS = 16, PATCH_COLUMNS = 32 };
typedef struct {
    Val memory, row, column;
    bool down;
} Patch;

Val patch_at(const Patch *patch, Val row, Val column);

/* How sums leave a block. Rows and columns are the block's. */
typedef struct {
    int threads, cost;
    bool down; /* vectors run down a column */
    void (*write)(const void *context, Val row, Val column, Val vector);

    /* Pieces cannot stand for inf, NaN or the very largest numbers. If a thread has `doubts`, its warp has
     * each patch computed again, in which each thread takes a column. */
    Val doubts;
    void (*redo)(const void *context, const Patch *patch);
    const void *context;
} Epilogue;

/* Each warp passes its own through shared memory, so none waits for another. */
void sums_write(const Sums *sums, Epilogue epilogue);
int epilogue_bytes(DType sums, int threads);

/* ---- fragments.c: a left side in registers ---- */

/* Four registers for each instruction's worth of k. */
typedef struct {
    Val at[MAX_PIECES][MAX_FRAGMENTS];
} Fragments;

/* Sets one row's registers, from its `first` on, to the pieces of `x`. */
void fragments_set(Fragments *f, Pieces pieces, int row, int first, Val x);

/* An operand that each thread reads for itself, through its prologue. `run` is the thread's own here. */
typedef struct {
    Operand of;
    const Sums *sums;
    Val batch, first_row;
    bool whole_tiles; /* no row or k that is read lies past an edge */
} FragmentReader;

/* It reads a group at a time: the least k that makes whole runs and whole instructions. */
enum { GROUP_LOADS = 4 };
int group_depth(Operand x);
int group_fetch(const FragmentReader *r, Val k, Val loads[GROUP_LOADS]); /* returns how many */
void group_split(const FragmentReader *r, Val k, const Val *loads, Fragments *f, int group);

/* ---- tensor.c ---- */

/* Starts sums += lhs @ rhs, for some of the instructions along a tile. With `registers`, `lhs` is unused. */
void tensor_multiply(Sums *sums, Tile lhs, const Val *registers, Tile rhs, int first, int count);

/* The same for every pair of pieces that is worth it, the smallest first. With `f`, `lhs` is unused. */
void tensor_multiply_pieces(Sums *sums, Pieces pieces, Tile lhs, const Fragments *f, Tile rhs, int count);

/* Waits until at most `pending` calls of tensor_multiply are unfinished. */
void tensor_wait(Sums *sums, int pending);

/* ---- product.c, fma.c, attention.c ---- */

/* Adds the product's kernels and returns true, unless ordinary multiply-adds would serve it better. */
bool plan_tensor_product(Planner *p, const Dot *dot);
void plan_fma_product(Planner *p, const Dot *dot);

bool gpu_attention_streams(const Target *target, const Attention *a);
void plan_gpu_attention(Planner *p, const Attention *a);
