/* Streaming attention (FlashAttention, with an online softmax): softmax(scores) @ v in one kernel that never
 * stores the scores. `scores` is a product [batch, queries, keys] with any elementwise epilogue; `values` is
 * the second product, whose left side is never read. Each row keeps its greatest score so far, and rescales
 * its sums when that grows. */
#pragma once

#include "codegen/dot/common/dot.h"

/* The scores for a vector of the first product's sums; -inf past the last key. */
Val attention_scores(Builder *b, const Dot *scores, Place at, Val sums);

/* exp(x - greatest), which is 0 while every score has been -inf. */
Val attention_weight(Val x, Val greatest);

/* A power of two that brings a row's total weight to under a half. Weights that are scaled by it keep every
 * partial sum below the largest value, where the total times that might overflow. */
Val attention_damping(Val total);

/* Ends the kernel, filling in the rest of its launch. */
void attention_end(Planner *p, Builder *b, const Dot *scores, const Dot *values, Launch launch);
