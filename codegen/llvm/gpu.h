/* What only a GPU's threads can do. For an emulated target these become calls that tests implement. */
#pragma once

#include "codegen/llvm/builder.h"

enum { WARP = 32 };

Val gpu_thread(Builder *b); /* its i32 index in the block, which has one dimension */
static inline Val gpu_lane(Builder *b) { return v_and(gpu_thread(b), WARP - 1); }
void gpu_barrier(Builder *b);
void gpu_sync_warp(Builder *b);

/* Another thread's `x`, of any type and lanes. Every thread of the warp must take part. */
Val gpu_shuffle(Val x, Val thread);       /* by its index in the warp */
Val gpu_shuffle_xor(Val x, int distance); /* the thread whose index differs in these bits */

/* Its warp's index in the block. The shuffle shows ptxas that this is uniform. */
static inline Val gpu_warp(Builder *b) { return gpu_shuffle(v_shr(gpu_thread(b), 5), v_int(b, XJ_I32, 0)); }

/* `x` joined by v_binary over each group of neighbouring `threads`, a power of two up to a warp. */
Val gpu_fold(Op op, Val x, int threads);

/* A u32 with the bits of the warp's threads for which `test` holds. Every one must take part. */
Val gpu_ballot(Val test);

/* Joins a 32- or 64-bit integer into memory by add, min, max, and or or. Returns what was there. */
Val gpu_atomic(Op op, Val pointer, Val x);

/* Whether this block is the last of `count` to get here with this u32 counter, which starts and ends at 0. It
 * then sees what the others have stored. */
Val gpu_arrives_last(Val counter, int64_t count);

/* Inline PTX with side effects, in LLVM's syntax ("$0", "=f,r"). Pointers are passed as addresses: 32 bits
 * for shared memory, 64 for global. Give `results` their types beforehand. When emulated, it calls
 * `void emulate_<name>(const uint64_t *args, uint64_t *results)`, with host addresses for pointers. */
void gpu_asm(Builder *b, const char *name, const char *text, const char *constraints, const Val *args,
             int arg_count, Val *results, int result_count);
