/* What streaming attention does alike on every machine. */
#include "codegen/dot/common/attention.h"
#include "codegen/math/elementwise.h"
#include "codegen/math/floats.h"

#include <math.h>

Attention describe_attention(Kernel *k, bool has_softmax) {
    Attention a = {.kernel = k};
    *(has_softmax ? &a.factor : &a.all_saw_keys) = k->stores.at[--k->stores.count].value;
    FOR_VALUES(ref, k) {
        const Value *v = value_at(k, ref);
        if (v->kind != VALUE_DOT) continue;
        if (v->over == axis_bit(DOT_K)) {
            a.values = describe_dot(NULL, k, ref, DOT_M, DOT_N);
            a.weights = v->args[LHS];
        } else {
            a.sums[a.count] = ref;
            a.scores[a.count++] = describe_dot(NULL, k, ref, DOT_M, DOT_K);
        }
    }
    const Value *last = value_at(k, a.weights);
    bool rounds =
        last->op == OP_ROUND_TF32 ||
        (last->op == OP_CONVERT && value_at(k, last->args[0])->dtype == XJ_F32 && is_half(last->dtype));
    if (rounds && !has_softmax) a.weights = last->args[0];
    if (has_softmax) a.greatest = k->stores.at->buffer + 1, a.totals = a.greatest + 1;
    return a;
}

Scope *attention_row(Builder *b, const Attention *a, Val batch, Val row, bool inside) {
    Scope *s = scope_at(scope_new(b, a->kernel), DOT_BATCH, batch, 1, EDGE_NEVER);
    s = scope_at(s, DOT_M, row, 1, inside ? EDGE_NEVER : EDGE_MAYBE);
    scope_hoist(s, a->weights);
    return s;
}

Scope *attention_keys(const Attention *a, const Scope *row, Val key, const Val *sums, bool inside) {
    Scope *s = scope_at(row, DOT_K, key, sums->lanes, inside ? EDGE_NEVER : EDGE_MAYBE);
    for (int i = 0; i < a->count; i++) scope_define(s, a->sums[i], sums[i]);
    return s;
}

Val attention_weights(const Attention *a, Scope *keys) {
    Val x = v_splat(v_convert(scope_value(keys, a->weights), a->values.accumulator), keys->lanes);
    return val_exists(keys->inside) ? v_select(keys->inside, x, a->totals ? -INFINITY : 0.0) : x;
}

Val attention_times_factor(const Attention *a, Scope *keys, Val x) {
    const Value *factor = value_at(a->kernel, a->factor);
    if (factor->kind == VALUE_CONSTANT && bits_as_real(x.type, factor->number) == 1) return x;
    return v_mul(x, scope_value(keys, a->factor));
}

Val attention_power(Val x, Val greatest) {
    Val below = v_sub(x, v_select(v_eq(greatest, -INFINITY), 0.0, greatest));
    return emit_elementwise(OP_EXP, &below, x.type,
                            target_is_ptx(builder_target(x.builder)) ? XJ_MATH_FAST : XJ_MATH_STRICT);
}

Val attention_damping(Val total) {
    Val exponent = v_and(bits_of(v_max(total, 1.0)), bits_of(number_like(total, INFINITY)));
    return float_of(
        v_add(v_sub(bits_of(number_like(total, 1)), exponent), bits_of(number_like(total, 0.25))));
}

void attention_store_row(const Attention *a, Val batch, Val row, Val greatest, Val total, Val only) {
    Val at = v_add(v_mul(v_convert(batch, XJ_I64), a->values.m), row);
    v_store_masked(v_at(v_buffer(at.builder, a->greatest, total.type, ACCESS_WRITE), at), greatest, 1, only);
    v_store_masked(v_at(v_buffer(at.builder, a->totals, total.type, ACCESS_WRITE), at), total, 1, only);
}

void attention_end(Planner *p, Builder *b, const Attention *a, Launch launch, BufferId ranges) {
    int64_t width = a->values.n;
    for (int i = 0; i < a->count; i++) width += a->scores[i].k;
    launch.skeleton = "attention";
    launch.work = a->values.batch * a->values.m * a->values.k * width;
    launch.flops = 2 * launch.work;
    launch.method =
        arena_printf(planner_arena(p), "streams dot, %s, dot: %s%s", a->totals ? "softmax" : "map",
                     launch.method, ranges ? ", skipping masked keys" : "");
    plan_end_kernel(p, b, launch);
}
