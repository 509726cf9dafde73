/* Streaming attention (FlashAttention): weights @ values in one kernel, where the weights are any elementwise
 * function of one or two other products, and are never stored. With a softmax, each row keeps its greatest
 * score so far, and rescales its sums when that grows. A gradient is several such kernels without one; in
 * some, the rows are the keys and the "keys" are the queries. */
#pragma once

#include "codegen/dot/common/dot.h"
#include "codegen/kernel/scope.h"

enum { MAX_SCORES = 2 };

typedef struct {
    Dot scores[MAX_SCORES]; /* [batch, rows, keys] */
    int count;
    Dot values; /* whose left side is never read */

    const Kernel *kernel;
    Ref sums[MAX_SCORES];
    Ref weights;               /* with a softmax, its operand */
    Ref factor;                /* with one: what each weight is multiplied by afterwards */
    Ref all_saw_keys;          /* without one: see visible_keys */
    BufferId greatest, totals; /* with one: for each row */
} Attention;

Attention describe_attention(Kernel *k, bool has_softmax);

/* A scope with all that one row decides. */
Scope *attention_row(Builder *b, const Attention *a, Val batch, Val row, bool inside);

/* The scope of some keys in it, given each product's sums for them. */
Scope *attention_keys(const Attention *a, const Scope *row, Val key, const Val *sums, bool inside);

/* Their `weights`, not yet rounded; past the last key, -inf for a softmax and otherwise 0. */
Val attention_weights(const Attention *a, Scope *keys);
Val attention_times_factor(const Attention *a, Scope *keys, Val x);

/* exp(x - greatest), which is 0 while every score has been -inf. A GPU takes its own exponential, whose error
 * is no more than that of rounding the difference. */
Val attention_power(Val x, Val greatest);

/* A power of two that brings a row's total weight to under a half. Weights that are scaled by it keep every
 * partial sum below the largest value, where the total times that might overflow. */
Val attention_damping(Val total);

/* `only` may be NO_VAL. */
void attention_store_row(const Attention *a, Val batch, Val row, Val greatest, Val total, Val only);

/* Ends the kernel, filling in the rest of its launch. */
void attention_end(Planner *p, Builder *b, const Attention *a, Launch launch, BufferId ranges);

/* ---- masks.c ---- */

/* A mask hides a key with -inf or a huge negative number. That leaves it no weight, so long as the row has
 * some score above this. */
#define LEAST_SEEN_SCORE (-1e4)

/* For each tile of rows, a pair of i32: the keys outside that range, whose ends are multiples of `step` or
 * the last, are hidden by their positions alone. 0 if none is. */
BufferId visible_keys(Planner *p, const Attention *a, int64_t rows, int64_t step);

/* The range of a tile, or all the keys. A softmax tries the range first, and goes again without `may_skip` if
 * some row saw no score; other kernels are told how that went. */
void visible_range(Builder *b, const Attention *a, BufferId ranges, Val tile, Val may_skip, Val range[2]);
