/* Real or complex arithmetic, as the type says. */
#include "codegen/linalg/numbers.h"

Val minus_product(Val x, Val y, Val z) {
    const Target *target = builder_target(x.builder);
    return target->fma || target->gpu ? v_fma(v_neg(y), z, x) : v_sub(x, v_mul(y, z));
}

/* Transposes a matrix that a vector holds row by row. */
static Val transposed(Val x, int rows) {
    int *picks = NEW(builder_arena(x.builder), int, x.lanes);
    for (int i = 0; i < x.lanes; i++) picks[i] = i % rows * (x.lanes / rows) + i / rows;
    return x.lanes == 2 ? x : v_shuffle(x, x, picks, x.lanes);
}

Val split_parts(Val interleaved) { return transposed(interleaved, interleaved.lanes / 2); }
Val interleave_parts(Val split) { return transposed(split, 2); }

#define RE(x) number_part(t, x, false)
#define IM(x) number_part(t, x, true)

static Val joined(Val re, Val im) { return v_join((Val[]){re, im}, 2); }

Val number_part(DType t, Val x, int imaginary) {
    if (is_complex(t)) return v_lanes(x, imaginary * x.lanes / 2, x.lanes / 2);
    return imaginary ? v_splat(v_real(x.builder, x.type, 0), x.lanes) : x;
}

Val number_of(DType t, Val real) {
    return is_complex(t) ? joined(real, number_part(real.type, real, true)) : real;
}
Val for_both_parts(DType t, Val x) { return is_complex(t) && x.lanes > 1 ? joined(x, x) : x; }
Val sum_of_parts(DType t, Val x) { return is_complex(t) ? v_add(RE(x), IM(x)) : x; }
Val number_size(DType t, Val x) { return sum_of_parts(t, v_abs(x)); }
Val number_conj(DType t, Val x) { return is_complex(t) ? joined(RE(x), v_neg(IM(x))) : x; }

Val number_times(DType t, Val x, Val y) {
    if (!is_complex(t)) return v_mul(x, y);
    return joined(minus_product(v_mul(RE(x), RE(y)), IM(x), IM(y)),
                  minus_product(v_mul(IM(x), RE(y)), v_neg(RE(x)), IM(y)));
}

Val number_minus_product(DType t, Val x, Val y, Val z) {
    if (!is_complex(t)) return minus_product(x, y, z);
    return joined(minus_product(minus_product(RE(x), RE(y), RE(z)), v_neg(IM(y)), IM(z)),
                  minus_product(minus_product(IM(x), RE(y), IM(z)), IM(y), RE(z)));
}

Divisor divisor_of(DType t, Val x) {
    if (!is_complex(t)) return (Divisor){NO_VAL, x};
    Val turn = v_div(number_conj(t, x), for_both_parts(t, v_max(v_abs(RE(x)), v_abs(IM(x)))));
    return (Divisor){turn, RE(number_times(t, x, turn))};
}

Val number_divide(DType t, Val x, Divisor divisor) {
    return v_div(val_exists(divisor.turn) ? number_times(t, x, divisor.turn) : x,
                 for_both_parts(t, divisor.size));
}

void note_if_not_finite(Var poison, Val x) { var_set(poison, v_add(var_get(poison), v_sub(x, x))); }

Val unless_poisoned(DType t, Val poison, Val x) {
    poison = for_both_parts(t, poison);
    return v_select(v_eq(poison, 0.0), x, poison);
}
