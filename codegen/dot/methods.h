/* The skeletons of matrix products and attention. A method follows from the shape, the policy and the target
 * alone. */
#pragma once

#include "codegen/dot/common/dot.h"

/* Whether a product is too thin for tiles, and is fused as a reduction instead, with fma. */
bool dot_is_thin(const Target *target, int64_t m, int64_t n, int64_t k);

/* Adds the launches of a fused kernel that has a dot. */
void plan_dot(Planner *p, const Kernel *k);

/* Whether softmax(scores) @ v can be one kernel. Only the two products' extents, types, policies and epilogue
 * costs are read. */
bool attention_streams(const Target *target, const Dot *scores, const Dot *values);
void plan_attention(Planner *p, const Kernel *scores, const Kernel *values);
