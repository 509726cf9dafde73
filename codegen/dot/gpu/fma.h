/* Matrix products on a GPU's ordinary multiply-adds: every type, on every card. */
#pragma once

#include "codegen/dot/common/tiling.h"

/* Multiplies and writes a task's tile, in little code rather than at full speed: the way out for a kernel
 * that meets operands which its own method cannot take. The tile's sides are multiples of 64, the block has
 * 128 or 256 threads, and `shared` holds FMA_FALLBACK_BYTES that nothing else is using. */
enum { FMA_FALLBACK_BYTES = 20 << 10 };
void emit_fma_fallback(Builder *b, const Tiling *tiling, const Task *task, int threads, Val shared);

void plan_fma_product(Planner *p, const Dot *dot);
