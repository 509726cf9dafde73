/* The math functions, for f32 and f64. */
#pragma once

#include "codegen/llvm/native.h"

/* An op of CLASS_MATH or a float remainder, with the same bits on every target. */
Val math_strict(Op op, const Val *args);

/* A quicker and rougher form of an f32 op, or NO_VAL if the target has none. */
Val math_fast(Op op, const Val *args);
