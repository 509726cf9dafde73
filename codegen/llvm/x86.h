/* x86's instructions for narrow products. They take neighbours along k, in words of the sums' type: an f32
 * holds bf16s, whose subnormals are flushed; an i32 holds i16s, or in AMX i8s. */
#pragma once

#include "codegen/llvm/builder.h"

/* sums + x.first * y.first + x.second * y.second, in each lane of a register. */
Val x86_dot_pairs(Val sums, Val x, Val y);

/* AMX has eight tiles, here of 16 rows of 16 words. Strides are in words. */
enum { AMX_SIDE = 16 };
void amx_begin(Builder *b);
void amx_end(Builder *b);
void amx_zero(Builder *b, int tile);
void amx_load(int tile, Val from, int64_t stride);
void amx_store(int tile, Val to, int64_t stride);
void amx_multiply(Builder *b, DType type, int sums, int lhs, int rhs);
