/* What the math functions are made of: a float's fields, polynomials, and sums of two floats. Everything
 * here serves f32 and f64 alike, and uses only operations that IEEE 754 defines to the last bit. */
#pragma once

#include "codegen/llvm/native.h"

#include <math.h>

/* ---- Fields ---- */

static inline double by_type(Val x, double for_f32, double for_f64) {
    return x.type == XJ_F32 ? for_f32 : for_f64;
}

static inline double least_normal(Val x) { return ldexp(1, 1 - exponent_bias(x.type)); }

static inline Val bits_of(Val x) { return v_bitcast(x, signed_like(x.type)); }
static inline Val float_of(Val bits) {
    return v_bitcast(bits, dtype_bytes(bits.type) == 4 ? XJ_F32 : XJ_F64);
}
static inline Val number_like(Val x, double value) {
    return v_splat(v_real(x.builder, x.type, value), x.lanes);
}

Val flip_sign(Val x, Val by); /* negated where the sign bit of `by` is set */

/* x * factor, rounded to an integer that is far below 2^fraction_bits. */
typedef struct {
    Val real;
    Val low_bits; /* an integer that is equal to it plus the offset, in those */
} Rounded;

Rounded round_product(Val x, double factor, int offset);

/* ---- Polynomials ---- */

typedef struct {
    const double *at;
    int count;
} Terms;

typedef struct {
    Terms f32, f64;
} Series;

#define TERMS(...) {(const double[]){__VA_ARGS__}, COUNT_OF(((const double[]){__VA_ARGS__}))}

static inline Terms terms_for(Val x, Series series) { return x.type == XJ_F32 ? series.f32 : series.f64; }

Val polynomial(Val x, Series series);     /* lowest power first */
Val odd_polynomial(Val x, Series series); /* x + x^3 P(x^2) */

/* ---- Pairs, for about twice the precision ---- */

typedef struct {
    Val high, low;
} Pair;

Pair pair_constant(Val like, Series parts);
Pair exact_sum(Val x, Val y);
Pair exact_product(Val x, Val y);
Pair pair_add(Pair x, Val y);
Pair pair_multiply(Pair x, Pair y);
Pair pair_divide(Pair x, Pair y);
Pair pair_sqrt(Pair x);
