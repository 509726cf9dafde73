/* Instructions that only the elementwise functions and tensor cores need. */
#pragma once

#include "codegen/llvm/builder.h"

bool v_is_constant(Val x);

/* The same 32-bit value, which LLVM will neither rearrange sums across nor search for known bits. */
Val v_opaque(Val x);

/* An intrinsic such as "llvm.fshl", whose operands and result all have one type. */
Val v_intrinsic(const char *name, const Val *args, int count);

/* A PTX instruction from one float to another of its type, such as "ex2.approx.ftz.f32", on each lane. Not
 * when emulated. */
Val v_ptx_instruction(const char *name, Val x);

/* Whether the float products and sums that follow may become fused multiply-adds. */
void v_allow_contraction(Builder *b, bool allowed);

/* Exactly rounded for x between 2^-100 and 2^100, and with no branch. */
Val v_tame_reciprocal(Val x);
Val v_tame_sqrt(Val x);
