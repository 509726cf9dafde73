/* Making, sharing and copying the values of a kernel. */
#include "codegen/kernel/kernel.h"

#include "codegen/kernel/index.h"

#include <string.h>

enum { COST_CEILING = 1 << 20 };

Kernel *kernel_new(Arena *arena) {
    Kernel *k = NEW(arena, Kernel, 1);
    k->arena = arena;
    PUSH(arena, k->values, (Value){0});
    return k;
}

int kernel_add_axis(Kernel *k, int64_t extent) {
    REQUIRE(k->axis_count < MAX_AXES);
    k->extents[k->axis_count] = extent;
    return k->axis_count++;
}

int64_t kernel_size(const Kernel *k, AxisSet axes) {
    int64_t size = 1;
    for (; axes; axes &= axes - 1)
        if (__builtin_mul_overflow(size, k->extents[__builtin_ctzll(axes)], &size)) return INT64_MAX;
    return size;
}

Ref kernel_find(const Kernel *k, ValueKind kind) {
    FOR_VALUES(ref, k)
        if (value_at(k, ref)->kind == kind) return ref;
    return 0;
}

static int own_cost(const Value *v) {
    switch (v->kind) {
    case VALUE_OP: return op_info[v->op].cost;
    case VALUE_QUOTIENT:
    case VALUE_REMAINDER:
    case VALUE_CLAMP:
    case VALUE_LOAD:
    case VALUE_CHOICE:
    case VALUE_REDUCE: return 1;
    default: return 0;
    }
}

int kernel_cost(const Kernel *k, AxisSet axes) {
    int cost = 1;
    FOR_EACH(v, k->values)
        if ((v->axes | v->over) & axes) cost += own_cost(v);
    return cost;
}

static void derive_range(const Kernel *k, Value *v) {
    switch (v->kind) {
    case VALUE_AXIS: v->max = k->extents[v->number] - 1; break;
    case VALUE_QUOTIENT: v->max = value_at(k, v->args[0])->max / v->number; break;
    case VALUE_REMAINDER: v->max = v->number - 1; break;
    case VALUE_CLAMP: v->max = v->number; break;
    case VALUE_SUM:
        v->min = v->max = v->number;
        for (int i = 0; i < v->count; i++)
            *(v->factors[i] < 0 ? &v->min : &v->max) += v->factors[i] * value_at(k, v->args[i])->max;
        break;
    default: break;
    }
}

static void derive(const Kernel *k, Value *v) {
    v->axes = v->kind == VALUE_AXIS ? axis_bit((int)v->number) : 0;
    v->cost = own_cost(v);
    v->level = 0;
    for (int i = 0; i < v->count; i++) {
        const Value *arg = value_at(k, v->args[i]);
        v->axes |= arg->axes & ~v->over;
        v->cost = MIN(v->cost + arg->cost, COST_CEILING);
        v->level = MAX(v->level, arg->level);
    }
    if (v->kind == VALUE_REDUCE || v->kind == VALUE_DOT) {
        v->cost = 0;
        v->level++;
    }
    v->min = v->max = 0;
    derive_range(k, v);
}

enum { MAX_KEY = 16 + 2 * MAX_TERMS };

/* What tells values apart. Returns its bytes. */
static size_t value_key(const Value *v, int64_t key[MAX_KEY]) {
    int64_t head[] = {v->kind,   v->dtype,         v->op,   v->math, v->combine, v->buffer,
                      v->number, (int64_t)v->over, v->count};
    memcpy(key, head, sizeof head);
    int length = COUNT_OF(head);
    for (int i = 0; i < v->count; i++) {
        key[length++] = v->args[i];
        if (v->factors) key[length++] = v->factors[i];
    }
    return length * sizeof *key;
}

Ref kernel_add(Kernel *k, Value v) {
    int64_t key[MAX_KEY], *slot = map_slot(k->arena, &k->known, key, value_key(&v, key));
    if (*slot) return (Ref)*slot;

    if (v.count) v.args = arena_copy(k->arena, v.args, v.count * sizeof *v.args);
    if (v.factors) v.factors = arena_copy(k->arena, v.factors, v.count * sizeof *v.factors);
    derive(k, &v);
    *slot = k->values.count;
    PUSH(k->arena, k->values, v);
    return k->values.count - 1;
}

Ref value_constant(Kernel *k, DType dtype, Bits bits) {
    return kernel_add(k, (Value){VALUE_CONSTANT, dtype, .number = (int64_t)bits});
}

Ref value_number(Kernel *k, DType dtype, Index index) {
    const Value *sum = value_at(k, index);
    if (!sum->count) return value_constant(k, dtype, bits_of_int(dtype, sum->number));
    return kernel_add(k, (Value){VALUE_NUMBER, dtype, .count = 1, .args = &index});
}

Ref value_within(Kernel *k, Index index, int64_t count) {
    const Value *sum = value_at(k, index);
    if (sum->min >= 0 && sum->max < count) return value_constant(k, XJ_BOOL, true);
    if (sum->max < 0 || sum->min >= count) return value_constant(k, XJ_BOOL, false);
    return kernel_add(k, (Value){VALUE_WITHIN, XJ_BOOL, .number = count, .count = 1, .args = &index});
}

Ref value_load(Kernel *k, DType dtype, BufferId buffer, int64_t size, Index index) {
    return kernel_add(
        k, (Value){VALUE_LOAD, dtype, .buffer = buffer, .number = size, .count = 1, .args = &index});
}

Ref value_op(Kernel *k, Op op, DType dtype, xj_math math, const Ref *args) {
    if (op == OP_AND && dtype == XJ_BOOL)
        for (int i = 0; i < 2; i++)
            if (value_at(k, args[i])->kind == VALUE_CONSTANT)
                return args[value_at(k, args[i])->number ? !i : i];
    return kernel_add(k, (Value){VALUE_OP, dtype, op, math, .count = op_info[op].arity, .args = args});
}

Ref value_convert(Kernel *k, Ref x, DType dtype) {
    return value_at(k, x)->dtype == dtype ? x : value_op(k, OP_CONVERT, dtype, XJ_MATH_DEFAULT, &x);
}

Ref value_choice(Kernel *k, Ref test, Ref yes, Ref no) {
    const Value *known = value_at(k, test);
    if (known->kind == VALUE_CONSTANT) return known->number ? yes : no;
    if (yes == no) return yes;
    const Value *inner = value_at(k, yes);
    if (inner->kind == VALUE_CHOICE && inner->args[2] == no)
        return value_choice(k, value_op(k, OP_AND, XJ_BOOL, XJ_MATH_DEFAULT, (Ref[]){inner->args[0], test}),
                            inner->args[1], no);
    return kernel_add(
        k, (Value){VALUE_CHOICE, value_at(k, yes)->dtype, .count = 3, .args = (Ref[]){test, yes, no}});
}

Ref value_reduce(Kernel *k, Combine combine, AxisSet over, Ref x, Ref second) {
    DType dtype = is_arg_reduce(combine) ? XJ_I32 : value_at(k, x)->dtype;
    return kernel_add(k, (Value){VALUE_REDUCE, dtype, .combine = combine, .over = over,
                                 .count = second ? 2 : 1, .args = (Ref[]){x, second}});
}

Copier copier_new(const Kernel *from, Kernel *to) {
    return (Copier){from, to, .copies = NEW(to->arena, Ref, from->values.count)};
}

void copier_keep_axes(Copier *c) {
    for (int axis = 0; axis < c->from->axis_count; axis++)
        c->axes[axis] = index_axis(c->to, kernel_add_axis(c->to, c->from->extents[axis]));
}

static AxisSet copy_axes(const Copier *c, AxisSet axes) {
    AxisSet copied = 0;
    FOR_AXES(axis, axes) copied |= axes_of(c->to, c->axes[axis]);
    return copied;
}

/* An atom's copy is a whole index. */
static Ref rebuild(Copier *c, const Value *v, const Ref *args) {
    Kernel *k = c->to;
    switch (v->kind) {
    case VALUE_SUM: return index_sum(k, v->number, args, v->factors, v->count);
    case VALUE_AXIS: return c->axes[v->number];
    case VALUE_QUOTIENT: return index_div(k, args[0], v->number);
    case VALUE_REMAINDER: return index_mod(k, args[0], v->number);
    case VALUE_CLAMP: return index_clamp(k, args[0], v->number);
    case VALUE_NUMBER: return value_number(k, v->dtype, args[0]);
    case VALUE_WITHIN: return value_within(k, args[0], v->number);
    case VALUE_LOAD:
        return value_load(k, v->dtype, c->buffers ? c->buffers[v->buffer] : v->buffer, v->number, args[0]);
    case VALUE_OP: return value_op(k, v->op, v->dtype, v->math, args);
    case VALUE_CHOICE: return value_choice(k, args[0], args[1], args[2]);
    default: {
        Value copy = *v;
        copy.args = args;
        copy.over = copy_axes(c, v->over);
        return kernel_add(k, copy);
    }
    }
}

/* The fuser bounds a kernel's size, and so this recursion. */
Ref copy_value(Copier *c, Ref ref) {
    while (value_at(c->from, ref)->kind == VALUE_REQUEST) ref = value_at(c->from, ref)->answer;
    if (c->copies[ref]) return c->copies[ref];
    const Value *v = value_at(c->from, ref);
    Ref *args = NEW(c->to->arena, Ref, v->count);
    for (int i = 0; i < v->count; i++) args[i] = copy_value(c, v->args[i]);
    return c->copies[ref] = rebuild(c, v, args);
}

void copy_store(Copier *c, const Store *store) {
    Store copy = {c->buffers ? c->buffers[store->buffer] : store->buffer, 0, copy_value(c, store->value)};
    copy.index = copy_value(c, store->index);
    PUSH(c->to->arena, c->to->stores, copy);
}

Kernel *copy_kernel(Copier *c) {
    FOR_EACH(store, c->from->stores) copy_store(c, store);
    c->to->rows |= copy_axes(c, c->from->rows);
    return c->to;
}

Kernel *kernel_with_buffers(Arena *arena, const Kernel *k, const BufferId *buffers) {
    Copier c = copier_new(k, kernel_new(arena));
    c.buffers = buffers;
    copier_keep_axes(&c);
    return copy_kernel(&c);
}

Digest kernel_digest(const Kernel *k) {
    Text all = {.arena = k->arena};
    text_append(&all, k->extents, k->axis_count * sizeof *k->extents);
    FOR_EACH(v, k->values) {
        int64_t key[MAX_KEY];
        text_append(&all, key, value_key(v, key));
    }
    return digest(all.at, all.length);
}
