/* Scopes, and the elements that are computed in them. */
#include "codegen/kernel/scope.h"
#include "codegen/math/elementwise.h"

/* A choice between arms cheaper than this computes both. One dearer than that does too, since each arm has
 * its own copy of what the two share. */
enum { MIN_BRANCH = 12, MAX_BRANCH = 400 };

/* Leaves room for positions past the end of an axis. */
#define NARROW_LIMIT (INT32_MAX - (1 << 24))

static bool indices_are_narrow(const Kernel *k) {
    FOR_EACH(v, k->values)
        if (v->max > NARROW_LIMIT || v->min < -NARROW_LIMIT ||
            (v->kind == VALUE_LOAD && v->number > NARROW_LIMIT))
            return false;
    return true;
}

static Scope *allocate(Scope scope) {
    Arena *arena = builder_arena(scope.b);
    scope.axis = -1;
    scope.known = NEW(arena, Val, scope.kernel->values.count);
    return arena_copy(arena, &scope, sizeof scope);
}

Scope *scope_new(Builder *b, const Kernel *k) {
    DType narrow = indices_are_narrow(k) ? XJ_I32 : XJ_I64;
    return allocate((Scope){b, k, NULL, builder_target(b)->gpu ? narrow : XJ_I64, narrow, .lanes = 1});
}

Scope *scope_inside(const Scope *s) {
    return allocate((Scope){s->b, s->kernel, s, s->wide, s->narrow, s->bound, s->lanes});
}

Scope *scope_at(const Scope *outer, int axis, Val first, int lanes, Edge edge) {
    Scope *s = scope_inside(outer);
    int64_t extent = s->kernel->extents[axis];
    first = v_convert(first, s->wide);
    if (edge != EDGE_NEVER && extent % lanes == 0) {
        s->inside = v_lt(first, extent);
    } else if (edge != EDGE_NEVER) {
        s->inside = v_lt(v_steps(s->b, s->narrow, lanes, 1), v_convert(v_sub(extent, first), s->narrow));
        if (edge == EDGE_MAYBE) s->whole = v_le(first, extent - lanes);
    }
    if (edge == EDGE_MAYBE)
        first = v_min(first, (extent - 1) / lanes * lanes); /* so lane 0 can always load */
    s->axis = axis;
    s->position = (Offsets){first, NO_VAL, lanes > 1, lanes};
    s->bound |= axis_bit(axis);
    s->lanes = MAX(s->lanes, lanes);
    return s;
}

static Val lookup(const Scope *s, Ref ref) {
    for (; s; s = s->outer)
        if (val_exists(s->known[ref])) return s->known[ref];
    return NO_VAL;
}

const Scope *lane_scope(const Scope *s) {
    while (s && !s->position.stride) s = s->outer;
    return s;
}

static int lanes_of(const Scope *s, const Value *v) {
    return s->lanes > 1 && v->axes & axis_bit(lane_scope(s)->axis) ? s->lanes : 1;
}

void scope_define(Scope *s, Ref ref, Val value) {
    s->known[ref] = lanes_of(s, value_at(s->kernel, ref)) > 1 ? value : v_lane(value, 0);
}

static Val emit_within(Scope *s, const Value *v) {
    Offsets at = scope_offsets(s, v->args[0]);
    int64_t span = at.stride * s->lanes;
    if (!val_exists(at.rest) && span > 0 && at.multiple % span == 0 && v->number % span == 0) at.stride = 0;
    return v_lt(v_unsigned_bits(offsets_value(s, at)), v->number);
}

/* Whether a choice is between a load and a constant. */
static bool only_pads(const Kernel *k, const Value *choice) {
    const Value *yes = value_at(k, choice->args[1]);
    if (yes->op == OP_CONVERT) yes = value_at(k, yes->args[0]);
    return yes->kind == VALUE_LOAD && value_at(k, choice->args[2])->kind == VALUE_CONSTANT;
}

static bool branches(const Kernel *k, const Value *v) {
    return v->kind == VALUE_CHOICE && v->cost >= MIN_BRANCH && v->cost <= MAX_BRANCH && !only_pads(k, v);
}

/* Whether a GPU could choose the address instead, as under concatenates and pads of zeros. */
static bool chooses_a_load(const Scope *s, const Value *v) {
    if (v->kind != VALUE_CHOICE || !builder_target(s->b)->gpu || v->cost > MAX_BRANCH) return false;
    for (int arm = 1; arm <= 2; arm++) {
        const Value *x = value_at(s->kernel, v->args[arm]);
        bool in_memory = x->kind == VALUE_LOAD && !val_exists(lookup(s, v->args[arm]));
        if (!in_memory && (x->kind != VALUE_CONSTANT || x->number) && !chooses_a_load(s, x)) return false;
    }
    return true;
}

static Val emit_choice(Scope *s, const Value *v) {
    Val test = scope_value(s, v->args[0]);
    Val loaded = chooses_a_load(s, v) ? scope_load_chosen(s, v) : NO_VAL;
    if (val_exists(loaded)) return loaded;
    if (!branches(s->kernel, v)) {
        Val yes = scope_value(s, v->args[1]), no = scope_value(s, v->args[2]);
        return v_select(test, yes, no);
    }
    Var result = var_new(v_splat(v_bits(s->b, v->dtype, 0), lanes_of(s, v)));
    for (int arm = 1; arm <= 2; arm++) {
        Val taken = arm == 1 ? test : v_not(test);
        IF(s->b, v_any(taken)) {
            Val x = v_splat(scope_value(scope_inside(s), v->args[arm]), result.lanes);
            var_set(result, test.lanes > 1 && arm == 2 ? v_select(taken, x, var_get(result)) : x);
        }
    }
    return var_get(result);
}

static Val emit_op(Scope *s, const Value *v) {
    Val args[4];
    for (int i = 0; i < v->count; i++) args[i] = scope_value(s, v->args[i]);
    return emit_elementwise(v->op, args, v->dtype, v->math);
}

static Val emit(Scope *s, const Value *v) {
    switch (v->kind) {
    case VALUE_CONSTANT: return v_bits(s->b, v->dtype, (Bits)v->number);
    case VALUE_NUMBER: return v_convert(offsets_value(s, scope_offsets(s, v->args[0])), v->dtype);
    case VALUE_WITHIN: return emit_within(s, v);
    case VALUE_LOAD: return scope_load(s, v);
    case VALUE_OP: return emit_op(s, v);
    case VALUE_CHOICE: return emit_choice(s, v);
    default: UNREACHABLE();
    }
}

Val scope_value(Scope *s, Ref ref) {
    Val value = lookup(s, ref);
    if (!val_exists(value)) value = s->known[ref] = emit(s, value_at(s->kernel, ref));
    return value;
}

static void emit_early(Scope *s, Ref ref, bool only_loads, bool *seen) {
    const Value *v = value_at(s->kernel, ref);
    if (seen[ref] || val_exists(lookup(s, ref)) || (only_loads && branches(s->kernel, v))) return;
    seen[ref] = true;
    if (only_loads ? v->kind != VALUE_LOAD && !chooses_a_load(s, v) : (v->axes & ~s->bound) != 0) {
        for (int i = 0; i < v->count; i++) emit_early(s, v->args[i], only_loads, seen);
    } else if (is_element(v)) {
        scope_value(s, ref);
    } else {
        scope_offsets(s, ref); /* later copies of this are merged with it */
    }
}

void scope_hoist(Scope *s, Ref ref) {
    emit_early(s, ref, false, NEW(builder_arena(s->b), bool, s->kernel->values.count));
}
void scope_preload(Scope *s, Ref ref) {
    emit_early(s, ref, true, NEW(builder_arena(s->b), bool, s->kernel->values.count));
}
