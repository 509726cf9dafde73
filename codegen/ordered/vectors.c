/* Moving along runs of consecutive elements, whose last vector may be a part of one. */
#include "codegen/ordered/ordered.h"

Vectors vectors_for(const Target *target, DType dtype, int64_t length, int64_t spacing) {
    int widest = target->vector_bytes / dtype_bytes(dtype);
    int64_t multiples = widest | length | spacing;
    int aligned = (int)(multiples & -multiples);
    int lanes = target->gpu ? aligned : (int)MIN(widest, power_of_two_at_least(length));
    return (Vectors){lanes, aligned, length % lanes != 0};
}

Val lanes_inside(Vectors v, Val left) {
    if (v.alignment >= v.lanes) return v_gt(left, 0);
    return v_lt(v_steps(left.builder, XJ_I32, v.lanes, 1), v_convert(v_min(left, v.lanes), XJ_I32));
}

/* Masked moves are slow on some processors, so whole vectors avoid them. */
Val load_vector(Vectors v, Val pointer, Val left) {
    Builder *b = pointer.builder;
    if (!v.ragged) return v_load_masked(pointer, v.lanes, v.alignment, NO_VAL);
    if (builder_target(b)->gpu) return v_load_masked(pointer, v.lanes, v.alignment, lanes_inside(v, left));
    Var x = var_new(v_splat(v_bits(b, pointer.type, 0), v.lanes));
    IF(b, v_ge(left, v.lanes)) {
        var_set(x, v_load_masked(pointer, v.lanes, 1, NO_VAL));
        if_else(b);
        var_set(x, v_load_masked(pointer, v.lanes, 1, lanes_inside(v, left)));
    }
    return var_get(x);
}

void store_vector(Vectors v, Val pointer, Val x, Val left) {
    Builder *b = pointer.builder;
    if (!v.ragged || builder_target(b)->gpu) {
        v_store_masked(pointer, x, v.alignment, v.ragged ? lanes_inside(v, left) : NO_VAL);
        return;
    }
    IF(b, v_ge(left, v.lanes)) {
        v_store_masked(pointer, x, 1, NO_VAL);
        if_else(b);
        v_store_masked(pointer, x, 1, lanes_inside(v, left));
    }
}
