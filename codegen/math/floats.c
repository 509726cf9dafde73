/* Signs, rounding, polynomials and pairs. */
#include "codegen/math/floats.h"

Val flip_sign(Val x, Val by) {
    return float_of(v_xor(bits_of(x), v_and(bits_of(by), bits_of(number_like(by, -0.0)))));
}

/* A sum with so large a number has no room for a fraction. */
Rounded round_product(Val x, double factor, int offset) {
    double shifter = ldexp(1.5, fraction_bits(x.type)) + offset;
    Val shifted = factor == 1 ? v_add(x, shifter) : v_fma(x, factor, shifter);
    return (Rounded){v_sub(shifted, shifter), bits_of(shifted)};
}

Val polynomial(Val x, Series series) {
    Terms terms = terms_for(x, series);
    Val sum = number_like(x, terms.at[terms.count - 1]);
    for (int i = terms.count - 2; i >= 0; i--) sum = v_fma(sum, x, terms.at[i]);
    return sum;
}

Val odd_polynomial(Val x, Series series) {
    Val square = v_mul(x, x);
    /* For -0 to give -0, the cube's product with the first term must be -0 too. */
    Val cube = terms_for(x, series).at[0] < 0 ? v_fma(square, x, 0.0) : v_mul(square, x);
    return v_fma(cube, polynomial(square, series), x);
}

Pair pair_constant(Val like, Series parts) {
    Terms terms = terms_for(like, parts);
    return (Pair){number_like(like, terms.at[0]), number_like(like, terms.at[1])};
}

Pair exact_sum(Val x, Val y) {
    Val sum = v_add(x, y), of_y = v_sub(sum, x), of_x = v_sub(sum, of_y);
    return (Pair){sum, v_add(v_sub(x, of_x), v_sub(y, of_y))};
}

Pair exact_product(Val x, Val y) {
    Val product = v_mul(x, y);
    return (Pair){product, v_fma(x, y, v_neg(product))};
}

Pair pair_add(Pair x, Val y) {
    Pair sum = exact_sum(x.high, y);
    return (Pair){sum.high, v_add(sum.low, x.low)};
}

Pair pair_multiply(Pair x, Pair y) {
    Pair product = exact_product(x.high, y.high);
    return (Pair){product.high, v_fma(x.high, y.low, v_fma(x.low, y.high, product.low))};
}

Pair pair_divide(Pair x, Pair y) {
    Val reciprocal = v_div(1, y.high), quotient = v_mul(x.high, reciprocal), minus = v_neg(quotient);
    Val remainder = v_fma(minus, y.low, v_add(v_fma(minus, y.high, x.high), x.low));
    return (Pair){quotient, v_mul(remainder, reciprocal)};
}

Pair pair_sqrt(Pair x) {
    Val root = v_sqrt(v_add(x.high, x.low));
    Val remainder = v_add(v_fma(v_neg(root), root, x.high), x.low);
    return (Pair){root, v_div(remainder, v_max(v_add(root, root), least_normal(root)))};
}
