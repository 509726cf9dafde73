/* The math functions, of f32 or f64 values with equal lanes. Each has the same bits on every target. */
#pragma once

#include "codegen/math/floats.h"

/* remainder.c */
Val math_remainder(Val x, Val y);

/* exponential.c */
Val math_exp(Val x);
Val math_exp2(Val x);
Val math_expm1(Val x);
Val math_sinh(Val x);
Val math_cosh(Val x);
Val math_tanh(Val x);
Val scaled_exp(Pair x, Val factor);   /* factor * exp(x), for a factor between 2^-8 and 1 */
Val rough_exp2(Val x, double factor); /* 2^(x * factor), which must be normal, to about 3 ulp */

/* logarithm.c */
Val math_log(Val x);
Val math_log2(Val x);
Val math_log10(Val x);
Val math_log1p(Val x);
Val math_asinh(Val x);
Val math_acosh(Val x);
Val math_atanh(Val x);
Val math_pow(Val x, Val y);
Val math_cbrt(Val x);
Val rough_log2(Val x, double addend); /* log2(x) + addend, for a normal x, to a small absolute error */

/* trigonometric.c */
Val math_sin(Val x);
Val math_cos(Val x);
Val math_tan(Val x);
Val math_asin(Val x);
Val math_acos(Val x);
Val math_atan(Val x);
Val math_atan2(Val y, Val x);

/* error_function.c */
Val math_erf(Val x);
Val math_erfc(Val x);
Val math_erfinv(Val x);

/* fast.c: a quicker and rougher form of an f32 op, or NO_VAL if the target has none. */
Val math_fast(Op op, const Val *args);
