/* What streaming attention does alike on every machine. */
#include "codegen/dot/common/attention.h"
#include "codegen/math/elementwise.h"
#include "codegen/math/floats.h"

#include <math.h>

Val attention_scores(Builder *b, const Dot *scores, Place at, Val sums) {
    Val x = v_splat(v_convert(dot_epilogue(b, scores, at, sums), sums.type), sums.lanes);
    if (at.inside) return x;
    Val keys = v_add(at.column, v_steps(b, at.column.type, sums.lanes, 1));
    return v_select(v_lt(keys, scores->n), x, -INFINITY);
}

Val attention_weight(Val x, Val greatest) {
    Val below = v_sub(x, v_select(v_eq(greatest, -INFINITY), 0.0, greatest));
    return emit_elementwise(OP_EXP, &below, x.type, XJ_MATH_STRICT);
}

Val attention_damping(Val total) {
    Val exponent = v_and(bits_of(v_max(total, 1.0)), bits_of(number_like(total, INFINITY)));
    return float_of(
        v_add(v_sub(bits_of(number_like(total, 1)), exponent), bits_of(number_like(total, 0.25))));
}

void attention_end(Planner *p, Builder *b, const Dot *scores, const Dot *values, Launch launch) {
    launch.skeleton = "attention";
    launch.work = scores->batch * scores->m * scores->n * (scores->k + values->n);
    launch.flops = 2 * launch.work;
    launch.method = arena_printf(planner_arena(p), "streams dot, softmax, dot: %s", launch.method);
    plan_end_kernel(p, b, launch);
}
