/* The product generators, as the fuser and the planner see them. */
#pragma once

#include "codegen/dot/common/attention.h"

/* Whether a product is better made as a reduction than in tiles. */
bool dot_is_thin(const Target *target, int64_t m, int64_t n, int64_t k);

/* Each adds a fused kernel's steps. Attention's results are in the buffer of its store and the next two. */
void plan_dot(Planner *p, const Kernel *k);
void plan_attention(Planner *p, Kernel *k, bool has_softmax);

/* Whether a product of these sizes is worth trying as attention's first. */
bool could_be_scores(int64_t m, int64_t n, int64_t k);

/* Whether the target can stream products of these sizes and types, and gains by it. */
bool attention_streams(const Target *target, const Attention *outline, bool recomputes);
