/* The error function, its complement and its inverse. coefficients.h states each approximation. */
#include "codegen/math/coefficients.h"
#include "codegen/math/functions.h"

/* The tail's fourth root is smooth enough for one polynomial, which saves an exponential. */
Val math_erf(Val x) {
    Val size = v_abs(x), small = v_fma(polynomial(v_mul(x, x), erf_series), x, x);
    Val root = polynomial(v_sub(v_min(size, by_type(x, 4.125, 6.125)), 1), erf_tail_series);
    Val square = v_mul(root, root);
    return v_select(v_gt(size, 1), flip_sign(v_fma(v_neg(square), square, 1), x), small);
}

Val math_erfc(Val x) {
    Val size = v_min(by_type(x, 10.1, 27.3), v_abs(x)); /* the result is 0 from there */
    Val w = v_mul(size, v_tame_reciprocal(v_add(size, 2)));
    Val excess = v_mul(w, polynomial(v_sub(w, 0.5), erfc_series));

    /* (1 + excess) / (1 + 2 size), with neither sum rounded. */
    Val reciprocal = v_tame_reciprocal(v_fma(size, 2, 1)), rough = v_fma(excess, reciprocal, reciprocal);
    Val remainder = v_add(v_sub(v_fma(v_mul(size, -2), rough, 1), rough), excess);
    Val tail = scaled_exp(exact_product(v_neg(size), size), v_fma(remainder, reciprocal, rough));
    return v_select(v_lt(x, 0), v_sub(2, tail), tail);
}

Val math_erfinv(Val x) {
    enum { CENTRE = 3, TAIL_START = 9 }; /* of -log2(1 - x^2); one uniform draw in 1000 is in the tail */
    Val gap = v_fma(v_neg(x), x, 1), w = v_neg(rough_log2(gap, CENTRE));
    Var ratio = var_new(polynomial(w, erfinv_series));
    Val in_tail = v_lt(gap, ldexp(1, -TAIL_START));
    IF_RARE(x.builder, in_tail) {
        Val root = v_tame_sqrt(v_add(w, CENTRE));
        Val tail = polynomial(v_sub(root, by_type(x, 4, 5)), erfinv_tail_series);
        Val at_end = v_select(v_eq(gap, 0), number_like(x, INFINITY), NAN);
        var_set(ratio, v_select(in_tail, v_select(v_gt(gap, 0), tail, at_end), var_get(ratio)));
    }
    return v_mul(var_get(ratio), x);
}
