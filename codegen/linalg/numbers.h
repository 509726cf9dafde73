/* Arithmetic for kernels that serve real and complex matrices alike. `t` is the elements' type. A complex
 * number is a Val of twice the lanes, with all the real parts and then all the imaginary ones; so it is
 * chosen, shuffled and kept as a real one is. */
#pragma once

#include "codegen/llvm/builder.h"

/* x - y * z of real numbers, rounded once where the target can. */
Val minus_product(Val x, Val y, Val z);

/* Between that order and memory's, which has the parts of each number side by side. */
Val split_parts(Val interleaved);
Val interleave_parts(Val split);

/* An array of numbers is an array of their parts. */
#define number_at(t, array, index) v_at(array, v_mul(index, dtype_parts(t)))
#define number_load(t, array, index) v_load(number_at(t, array, index), dtype_parts(t))

Val number_part(DType t, Val x, int imaginary);
Val number_of(DType t, Val real);
Val for_both_parts(DType t, Val x); /* a mask or a factor for each number, as one for each part */
Val sum_of_parts(DType t, Val x);
Val number_size(DType t, Val x); /* |re| + |im|, by which LAPACK too chooses pivots */
Val number_conj(DType t, Val x);
Val number_times(DType t, Val x, Val y);
Val number_minus_product(DType t, Val x, Val y, Val z);

/* Dividing by a number is multiplying by `turn`, if there is one, and dividing by a real `size`. That
 * overflows only where the number nearly does. */
typedef struct {
    Val turn, size;
} Divisor;

Divisor divisor_of(DType t, Val x);
Val number_divide(DType t, Val x, Divisor divisor);

/* Adds to a sum that stays 0 until it meets a real `x` that is not finite, and is then NaN. */
void note_if_not_finite(Var poison, Val x);
Val unless_poisoned(DType t, Val poison, Val x);
