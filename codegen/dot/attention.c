/* What streaming attention does alike on every machine. */
#include "codegen/dot/attention.h"

#include <math.h>

enum {
    LEAST_LENGTH = 32,  /* of the queries and the keys: fewer scores stay in cache anyway */
    WIDEST_HEAD = 256,  /* past this the products dwarf the scores' traffic */
    DEAREST_SCORE = 64, /* in simple instructions; a GPU unrolls it */
};

bool attention_streams(const Target *target, const Dot *scores, const Dot *values) {
    if (MIN(scores->m, scores->n) < LEAST_LENGTH || MAX(scores->k, values->n) > WIDEST_HEAD) return false;
    if (scores->accumulator != values->accumulator || scores->epilogue_cost > DEAREST_SCORE) return false;
    return !target->gpu || gpu_attention_streams(target, scores, values);
}

void plan_attention(Planner *p, const Dot *scores, const Dot *values) {
    if (planner_target(p)->gpu)
        plan_gpu_attention(p, scores, values);
    else
        plan_cpu_attention(p, scores, values);
}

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

void attention_end(Planner *p, Builder *b, const Dot *scores, const Dot *values, Launch launch) {
    launch.skeleton = "attention";
    launch.work = scores->batch * scores->m * scores->n * (scores->k + values->n);
    launch.flops = 2 * launch.work;
    launch.method = arena_printf(planner_arena(p), "streams dot, softmax, dot: %s", launch.method);
    plan_end_kernel(p, b, launch);
}
