/* Accumulators, and the fixed trees that fold them. */
#include "codegen/loops/partial.h"

#include "codegen/llvm/gpu.h"
#include "codegen/math/elementwise.h"

/* `position` exists only for argmin and argmax. */
typedef struct {
    Val value, position;
} Partial;

/* Whether `x` is strictly nearer than `y` to what an argmin or argmax seeks. NaN is nearest of all. */
static Val beats(const Value *reduce, Val x, Val y) {
    Val no_better = reduce->combine == COMBINE_ARGMAX ? v_le(x, y) : v_ge(x, y);
    return is_float(x.type) ? v_and(v_not(no_better), v_eq(y, y)) : v_not(no_better);
}

static Partial choose(Val test, Partial yes, Partial no) {
    if (!val_exists(test)) return yes;
    return (Partial){v_select(test, yes.value, no.value),
                     val_exists(yes.position) ? v_select(test, yes.position, no.position) : NO_VAL};
}

static Partial partial_merge(const Value *reduce, Partial x, Partial y) {
    Val both[] = {x.value, y.value};
    if (!is_arg_reduce(reduce->combine))
        return (Partial){emit_elementwise(combine_op(reduce->combine), both, reduce->dtype, XJ_MATH_STRICT)};
    Val ties_and_is_first = v_and(v_not(beats(reduce, y.value, x.value)), v_lt(x.position, y.position));
    return choose(v_or(beats(reduce, x.value, y.value), ties_and_is_first), x, y);
}

/* Position 0 is right if nothing beats the identity, since all the elements then equal it. */
Accumulator accumulator_new(const Scope *s, Ref ref, int lanes) {
    const Value *reduce = value_at(s->kernel, ref);
    DType dtype = value_at(s->kernel, reduce->args[0])->dtype;
    Val identity = v_bits(s->b, dtype, combine_identity(reduce->combine, dtype));
    Accumulator a = {ref, reduce, var_new(v_splat(identity, lanes))};
    if (is_arg_reduce(reduce->combine)) a.position = var_new(v_splat(v_int(s->b, XJ_I32, 0), lanes));
    return a;
}

static Partial accumulator_get(const Accumulator *a) {
    return (Partial){var_get(a->value), is_arg_reduce(a->reduce->combine) ? var_get(a->position) : NO_VAL};
}

static Partial some_lanes(Partial p, int first, int count) {
    if (count == p.value.lanes) return p;
    return (Partial){v_lanes(p.value, first, count),
                     val_exists(p.position) ? v_lanes(p.position, first, count) : NO_VAL};
}

static void set_first_lanes(Var var, Val x) {
    Val parts[MAX_LANES] = {x};
    for (int i = 1; i < var.lanes / x.lanes; i++) parts[i] = v_lanes(var_get(var), i * x.lanes, x.lanes);
    var_set(var, v_join(parts, var.lanes / x.lanes));
}

static void accumulator_set(const Accumulator *a, Partial p) {
    set_first_lanes(a->value, p.value);
    if (val_exists(p.position)) set_first_lanes(a->position, p.position);
}

void accumulate(const Accumulator *a, Scope *s) {
    const Value *reduce = a->reduce;
    Val x = v_splat(scope_value(s, reduce->args[0]), s->lanes);
    Val second = reduce->count > 1 ? v_splat(scope_value(s, reduce->args[1]), s->lanes) : NO_VAL;
    Partial old = some_lanes(accumulator_get(a), 0, s->lanes), next = {x, NO_VAL};
    if (is_arg_reduce(reduce->combine))
        next = choose(beats(reduce, x, old.value), (Partial){x, second}, old);
    else if (val_exists(second))
        next.value = v_fma(x, second, old.value);
    else
        next = partial_merge(reduce, old, next);
    accumulator_set(a, choose(s->inside, next, old));
}

void accumulator_merge(const Accumulator *a, const Accumulator *more) {
    Partial later = accumulator_get(more);
    accumulator_set(a, partial_merge(a->reduce, accumulator_get(a), later));
}

static Partial fold_lanes(const Value *reduce, Partial p) {
    for (int half = p.value.lanes / 2; half; half /= 2)
        p = partial_merge(reduce, some_lanes(p, 0, half), some_lanes(p, half, half));
    return p;
}

static Partial fold_warp(const Value *reduce, Team team, Partial p) {
    for (int distance = team.stride; distance < MIN(WARP, team.stride * team.count); distance *= 2) {
        Val position = val_exists(p.position) ? gpu_shuffle_xor(p.position, distance) : NO_VAL;
        p = partial_merge(reduce, p, (Partial){gpu_shuffle_xor(p.value, distance), position});
    }
    return p;
}

static Val publish(Val x, int slots, Val slot, Val only) {
    if (!val_exists(x)) return NO_VAL;
    Val shared = v_scratch(x.builder, x.type, (int64_t)slots * x.lanes, 64);
    v_store_masked(v_at(shared, v_mul(slot, x.lanes)), x, x.lanes, only);
    return shared;
}

static Partial published(Partial shared, Val slot, int lanes) {
    Val at = v_mul(slot, lanes);
    return (Partial){v_load(v_at(shared.value, at), lanes),
                     val_exists(shared.position) ? v_load(v_at(shared.position, at), lanes) : NO_VAL};
}

/* Past a warp, each group of neighbours publishes its results, and every thread joins its team's in order. */
static void fold_threads(Builder *b, Team team, const Accumulator *all, Partial *partials, int count) {
    for (int i = 0; i < count; i++) partials[i] = fold_warp(all[i].reduce, team, partials[i]);
    int width = team.stride * team.count, group = MAX(WARP, team.stride), groups = width / group;
    if (groups < 2 || !count) return;

    Val thread = gpu_thread(b), column = v_and(thread, team.stride - 1);
    Val own = v_add(v_mul(v_shr(thread, __builtin_ctz(group)), team.stride), column);
    Val first = v_add(v_mul(v_shr(thread, __builtin_ctz(width)), groups * team.stride), column);
    Val leads = v_lt(v_and(thread, group - 1), team.stride);
    int slots = team.block / group * team.stride;
    Partial *shared = NEW(builder_arena(b), Partial, count);
    for (int i = 0; i < count; i++)
        shared[i] = (Partial){publish(partials[i].value, slots, own, leads),
                              publish(partials[i].position, slots, own, leads)};
    gpu_barrier(b);

    for (int i = 0; i < count; i++) {
        const Value *reduce = all[i].reduce;
        int lanes = partials[i].value.lanes;
        if (team.stride == 1) { /* a warp's threads each fetch one, and fold again */
            Partial one = published(shared[i], v_add(first, v_and(thread, groups - 1)), lanes);
            partials[i] = fold_warp(reduce, (Team){groups, 1, team.block}, one);
            continue;
        }
        partials[i] = published(shared[i], first, lanes);
        for (int g = 1; g < groups; g++)
            partials[i] = partial_merge(reduce, partials[i],
                                        published(shared[i], v_add(first, g * team.stride), lanes));
    }
}

void accumulators_finish(const Accumulator *accumulators, int count, Scope *row, Team team) {
    Partial *partials = NEW(builder_arena(row->b), Partial, count);
    for (int i = 0; i < count; i++) {
        partials[i] = accumulator_get(&accumulators[i]);
        if (row->lanes == 1) partials[i] = fold_lanes(accumulators[i].reduce, partials[i]);
    }
    fold_threads(row->b, team, accumulators, partials, count);
    for (int i = 0; i < count; i++)
        scope_define(row, accumulators[i].ref,
                     val_exists(partials[i].position) ? partials[i].position : partials[i].value);
}
