/* Indices, loads and stores. How an index is spaced across the lanes decides how memory is touched. */
#include "codegen/kernel/scope.h"

#include <stdlib.h>

enum {
    MAX_SHUFFLED_STRIDE = 4, /* up to this, a CPU loads the whole span and picks from it */
    FAR_STRAYING = 64,       /* an index strays far if over this part of its buffer's length lies outside */
    SHORT_RUN = 4,           /* lanes that are worth moving together, when a whole vector cannot be */
};

/* Some of a scope's lanes. */
typedef struct {
    Scope *scope;
    int first, count;
} Lanes;

static Val spread(Lanes l, Offsets o) {
    const Scope *s = l.scope;
    if (!o.stride && !val_exists(o.rest)) return o.base;
    Val all = v_convert(o.base, s->narrow);
    if (o.stride) all = v_add(all, v_steps(s->b, s->narrow, l.count, o.stride));
    return val_exists(o.rest) ? v_add(all, o.rest) : all;
}

static Offsets offsets_from(const Scope *s, Val value) {
    if (value.lanes == 1) return (Offsets){v_convert(value, s->wide), .multiple = 1};
    return (Offsets){v_int(s->b, s->wide, 0), v_convert(value, s->narrow), .multiple = 1};
}

static Offsets offsets_of(Lanes l, Ref ref);

static Offsets offsets_of_axis(Lanes l, int axis) {
    const Scope *s = l.scope;
    while (s->axis != axis) s = s->outer;
    Offsets o = s->position;
    if (!o.stride) return o;
    o.base = v_add(o.base, l.first);
    o.multiple = common_divisor(o.multiple, l.first);
    return o;
}

/* Terms that the innermost axis does not change come first, so that their sum leaves the loop. */
static Offsets offsets_of_sum(Lanes l, const Value *sum) {
    const Scope *s = l.scope;
    Offsets total = {v_int(s->b, s->wide, 0), .multiple = llabs(sum->number)};
    for (int inner = 0; inner < 2; inner++)
        for (int i = 0; i < sum->count; i++) {
            if (inner != (s->axis >= 0 && axes_of(s->kernel, sum->args[i]) & axis_bit(s->axis))) continue;
            Offsets term = offsets_of(l, sum->args[i]);
            int64_t factor = sum->factors[i];
            total.base = v_add(total.base, v_mul(term.base, factor));
            total.stride += term.stride * factor;
            total.multiple = common_divisor(total.multiple, term.multiple * factor);
            if (!val_exists(term.rest)) continue;
            Val rest = v_mul(term.rest, factor);
            total.rest = val_exists(total.rest) ? v_add(total.rest, rest) : rest;
        }
    total.base = v_add(total.base, sum->number);
    return total;
}

static Val divide(Op op, Val x, int64_t divisor) {
    return v_bitcast(v_binary(op, v_unsigned_bits(x), VAL(divisor)), x.type);
}

/* If the lanes cannot straddle a multiple of the divisor, they share one quotient. */
static Offsets offsets_of_division(Lanes l, const Value *v) {
    Offsets x = offsets_of(l, v->args[0]);
    Op op = v->kind == VALUE_QUOTIENT ? OP_DIV : OP_REM;
    int64_t aligned = common_divisor(x.multiple, v->number);
    if (val_exists(x.rest) || x.stride < 0 || x.stride * (l.count - 1) >= aligned)
        return offsets_from(l.scope, divide(op, spread(l, x), v->number));
    if (op == OP_DIV) return offsets_from(l.scope, divide(op, x.base, v->number));
    Val rest = aligned == v->number ? v_int(l.scope->b, x.base.type, 0) : divide(op, x.base, v->number);
    return (Offsets){rest, NO_VAL, x.stride, aligned};
}

static Offsets offsets_of_clamp(Lanes l, const Value *v) {
    Val x = scope_value(l.scope, v->args[0]);
    if (dtype_bytes(x.type) < dtype_bytes(l.scope->narrow)) x = v_convert(x, l.scope->narrow);
    return offsets_from(l.scope, v_min(is_signed(x.type) ? v_max(x, 0) : x, v->number));
}

static Offsets offsets_of(Lanes l, Ref ref) {
    const Value *v = value_at(l.scope->kernel, ref);
    switch (v->kind) {
    case VALUE_SUM: return offsets_of_sum(l, v);
    case VALUE_AXIS: return offsets_of_axis(l, (int)v->number);
    case VALUE_CLAMP: return offsets_of_clamp(l, v);
    default: return offsets_of_division(l, v);
    }
}

Offsets scope_offsets(Scope *s, Ref index) { return offsets_of((Lanes){s, 0, s->lanes}, index); }
Val offsets_value(Scope *s, Offsets offsets) { return spread((Lanes){s, 0, s->lanes}, offsets); }

static bool is_contiguous(Offsets o) { return o.stride == 1 && !val_exists(o.rest); }
static int alignment(Offsets o, int lanes) { return (int)common_divisor(o.multiple, lanes); }

/* Which lanes are inside their axis; NO_VAL if all or none are. */
static Val lane_mask(const Scope *s) {
    s = lane_scope(s);
    return s && s->inside.lanes > 1 ? s->inside : NO_VAL;
}

static bool is_contiguous_in_runs(Scope *s, Index index) {
    return s->lanes > SHORT_RUN && !val_exists(lane_mask(s)) &&
           index_stride(s->kernel, index, lane_scope(s)->axis) == 1 &&
           is_contiguous(offsets_of((Lanes){s, 0, SHORT_RUN}, index));
}

static Val load_in_runs(Scope *s, Val array, Index index) {
    Val runs[MAX_LANES / SHORT_RUN];
    for (int i = 0; i < s->lanes / SHORT_RUN; i++) {
        Offsets at = offsets_of((Lanes){s, i * SHORT_RUN, SHORT_RUN}, index);
        runs[i] = v_load_masked(v_at(array, at.base), SHORT_RUN, alignment(at, SHORT_RUN), NO_VAL);
    }
    return v_join(runs, s->lanes / SHORT_RUN);
}

/* Where it can, it loads whole groups of `stride` elements, as will the loads of its neighbours. */
static Val load_and_shuffle(Val array, Offsets at, int lanes, const Value *index, int64_t size) {
    int picks[MAX_LANES], stride = (int)at.stride, reach = stride * (lanes - 1);
    int low = MIN(reach, 0), count = abs(reach) + 1;
    if (stride > 0 && index->min >= 0 && index->max - index->min % stride + stride <= size) {
        low = -(int)(index->min % stride);
        count = stride * lanes;
    }
    Val span = v_load_masked(v_at(array, v_add(at.base, low)), count, 1, NO_VAL);
    for (int i = 0; i < lanes; i++) picks[i] = i * stride - low;
    return v_shuffle(span, span, picks, lanes);
}

/* Offsets that wrap at the end of a row are mostly consecutive, and a CPU gathers slowly enough to check. */
static Val gather(const Scope *s, Val array, Index index, Val offsets) {
    if (builder_target(s->b)->gpu || s->lanes < SHORT_RUN ||
        index_stride(s->kernel, index, lane_scope(s)->axis) != 1)
        return v_gather(array, offsets);
    Var result = var_new(v_splat(v_bits(s->b, array.type, 0), s->lanes));
    Val first = v_lane(offsets, 0);
    IF(s->b, v_any(v_ne(offsets, v_add(first, v_steps(s->b, offsets.type, s->lanes, 1))))) {
        var_set(result, v_gather(array, offsets));
        if_else(s->b);
        var_set(result, v_load_masked(v_at(array, first), s->lanes, 1, NO_VAL));
    }
    return var_get(result);
}

static Val clamp(Val x, int64_t max) { return v_bitcast(v_min(v_unsigned_bits(x), max), x.type); }

/* Each lane that is inside the buffer gets its element. */
static Val load_lanes_inside(Scope *s, Val array, const Value *load, Offsets at) {
    Val offsets = offsets_value(s, at);
    if (offsets.lanes == 1) return v_load(v_at(array, clamp(offsets, load->number - 1)), 1);
    if (is_contiguous(at) && !builder_target(s->b)->gpu && dtype_bytes(array.type) >= 4)
        return v_load_masked(v_at(array, at.base), s->lanes, 1, v_lt(v_unsigned_bits(offsets), load->number));
    return gather(s, array, load->args[0], clamp(offsets, load->number - 1));
}

/* Under a pad or a concatenate, an index may lie outside its buffer. A CPU is slow to find that a masked load
 * from an unmapped page needs nothing there, so a vector that is wholly outside is loaded from the nearest
 * end. */
static Val load_straying(Scope *s, Val array, const Value *load, Offsets at) {
    const Value *index = value_at(s->kernel, load->args[0]);
    int64_t size = load->number, reach = at.stride * (s->lanes - 1);
    int64_t low = MIN(reach, 0), high = MAX(reach, 0);
    if (is_contiguous(at) && at.multiple % s->lanes == 0 && size % s->lanes == 0)
        return v_load(v_at(array, clamp(at.base, size - s->lanes)), s->lanes);
    bool strays_far = MAX(-index->min, index->max - size) > size / FAR_STRAYING;
    if (builder_target(s->b)->gpu || val_exists(at.rest) || !reach ||
        llabs(at.stride) > MAX_SHUFFLED_STRIDE || high - low >= size || (is_contiguous(at) && !strays_far))
        return load_lanes_inside(s, array, load, at);

    Offsets near = {v_min(v_max(at.base, -low), size - 1 - high), NO_VAL, at.stride, 1};
    Var x = var_new(is_contiguous(at) ? v_load_masked(v_at(array, near.base), s->lanes, 1, NO_VAL)
                                      : load_and_shuffle(array, near, s->lanes, index, size));
    Val moved = v_abs(v_sub(at.base, near.base));
    IF_RARE(s->b, v_lt(v_unsigned_bits(v_sub(moved, 1)), high - low))
        var_set(x, load_lanes_inside(s, array, load, at));
    return var_get(x);
}

Val scope_load(Scope *s, const Value *load) {
    const Value *index = value_at(s->kernel, load->args[0]);
    Val array = v_buffer(s->b, load->buffer, load->dtype, ACCESS_READ), mask = lane_mask(s);
    Offsets at = scope_offsets(s, load->args[0]);
    if (index->min < 0 || index->max >= load->number) return load_straying(s, array, load, at);
    if (!at.stride && !val_exists(at.rest)) return v_load(v_at(array, at.base), 1);
    if (is_contiguous(at))
        return v_load_masked(v_at(array, at.base), s->lanes, alignment(at, s->lanes), mask);
    if (val_exists(mask)) return v_gather(array, v_select(mask, offsets_value(s, at), 0));
    if (is_contiguous_in_runs(s, load->args[0])) return load_in_runs(s, array, load->args[0]);
    if (!val_exists(at.rest) && llabs(at.stride) <= MAX_SHUFFLED_STRIDE && !builder_target(s->b)->gpu)
        return load_and_shuffle(array, at, s->lanes, index, load->number);
    return gather(s, array, load->args[0], offsets_value(s, at));
}

/* Where a choice among loads and zeros comes from: `pointer` if it is `wanted`, and else zeros. */
typedef struct {
    Val pointer, wanted; /* either may be NO_VAL */
    int lanes;           /* 0 for zeros, and -1 if it cannot be had */
} Source;

static Source source_of(Scope *s, const Value *v) {
    if (v->kind == VALUE_CONSTANT) return (Source){.wanted = v_int(s->b, XJ_BOOL, false)};
    if (v->kind == VALUE_LOAD) {
        Offsets at = scope_offsets(s, v->args[0]);
        int lanes = at.stride ? s->lanes : 1;
        if (val_exists(at.rest) || at.stride > 1 || at.stride < 0 || at.multiple % lanes || v->number % lanes)
            return (Source){.lanes = -1};
        Val first = clamp(at.base, v->number - lanes);
        return (Source){v_at(v_buffer(s->b, v->buffer, v->dtype, ACCESS_READ), first), .lanes = lanes};
    }
    Val test = scope_value(s, v->args[0]), wanted = NO_VAL;
    Source yes = source_of(s, value_at(s->kernel, v->args[1])),
           no = source_of(s, value_at(s->kernel, v->args[2]));
    if (test.lanes > 1 || MIN(yes.lanes, no.lanes) < 0 || (yes.lanes && no.lanes && yes.lanes != no.lanes))
        return (Source){.lanes = -1};
    if (val_exists(yes.wanted) || val_exists(no.wanted))
        wanted = v_or(v_both(test, yes.wanted), v_both(v_not(test), no.wanted));
    if (!no.lanes) return (Source){yes.pointer, wanted, yes.lanes};
    return (Source){yes.lanes ? v_select(test, yes.pointer, no.pointer) : no.pointer, wanted, no.lanes};
}

Val scope_load_chosen(Scope *s, const Value *choice) {
    Source from = source_of(s, choice);
    return from.lanes > 0 ? v_load_masked(from.pointer, from.lanes, from.lanes, from.wanted) : NO_VAL;
}

/* Before AVX-512 a masked store is slow, so the usual whole vector goes round it. */
static void store_contiguous(const Scope *s, Val pointer, Val x, int aligned, Val only) {
    const Scope *lanes = lane_scope(s);
    Val mask = v_both(only, lane_mask(s));
    if (builder_target(s->b)->gpu || mask.lanes < 2 || !val_exists(lanes->whole)) {
        v_store_masked(pointer, x, aligned, mask);
        return;
    }
    IF(s->b, v_both(only, lanes->whole)) {
        v_store_masked(pointer, x, aligned, NO_VAL);
        if_else(s->b);
        v_store_masked(pointer, x, aligned, mask);
    }
}

void scope_store(Scope *s, const Store *store, Val only) {
    Val x = v_splat(scope_value(s, store->value), s->lanes);
    Val array = v_buffer(s->b, store->buffer, x.type, ACCESS_WRITE);
    for (const Scope *outer = s; outer; outer = outer->outer)
        if (outer->inside.lanes == 1) only = v_both(only, outer->inside);
    Offsets at = scope_offsets(s, store->index);
    if (s->lanes == 1 || is_contiguous(at)) {
        store_contiguous(s, v_at(array, at.base), x, alignment(at, s->lanes), only);
    } else if (is_contiguous_in_runs(s, store->index)) {
        for (int first = 0; first < s->lanes; first += SHORT_RUN) {
            at = offsets_of((Lanes){s, first, SHORT_RUN}, store->index);
            v_store_masked(v_at(array, at.base), v_lanes(x, first, SHORT_RUN), alignment(at, SHORT_RUN),
                           only);
        }
    } else {
        v_scatter(array, v_splat(offsets_value(s, at), s->lanes), x, v_both(only, lane_mask(s)));
    }
}

/* If later stores fill the gaps between the lanes of `first`, does them all as one, and marks them `done`. */
static void store_interleaved(Scope *s, const Store *first, const Store *end, Offsets at, bool *done) {
    if (at.stride <= 1 || at.stride > MAX_SHUFFLED_STRIDE || val_exists(at.rest)) return;
    const Store *members[MAX_SHUFFLED_STRIDE];
    int stride = (int)at.stride, found = 0;
    for (const Store *store = first; store < end && found < stride; store++)
        if (store->buffer == first->buffer && index_follows(s->kernel, store->index, first->index, found))
            members[found++] = store;
    if (found < stride) return;

    Val parts[MAX_SHUFFLED_STRIDE];
    int picks[MAX_SHUFFLED_STRIDE * MAX_LANES];
    for (int i = 0; i < MAX_SHUFFLED_STRIDE; i++) {
        parts[i] = v_splat(scope_value(s, members[i % stride]->value), s->lanes);
        done[members[i % stride] - first] = true;
    }
    for (int i = 0; i < stride * s->lanes; i++) picks[i] = i % stride * s->lanes + i / stride;
    Val all = v_shuffle(v_join(parts, 2), v_join(parts + 2, 2), picks, stride * s->lanes);
    v_store_masked(v_at(v_buffer(s->b, first->buffer, all.type, ACCESS_WRITE), at.base), all, 1, NO_VAL);
}

void scope_store_all(Scope *s, const Store *stores, int count, Val only) {
    bool *done = NEW(builder_arena(s->b), bool, count);
    bool may_interleave = !builder_target(s->b)->gpu && !val_exists(lane_mask(s)) && !val_exists(only);
    for (int i = 0; i < count; i++) scope_value(s, stores[i].value);
    for (int i = 0; i < count; i++) {
        if (done[i]) continue;
        Offsets at = scope_offsets(s, stores[i].index);
        if (may_interleave) store_interleaved(s, &stores[i], stores + count, at, &done[i]);
        if (!done[i]) scope_store(s, &stores[i], only);
    }
}
