/* The index simplifier. Every atom's least value is 0. */
#include "codegen/kernel/index.h"

#include <stdlib.h>
#include <string.h>

/* A sum in the making, its atoms ascending. */
typedef struct {
    int64_t constant;
    int count;
    Ref atoms[MAX_TERMS];
    int64_t factors[MAX_TERMS];
} Terms;

int64_t common_divisor(int64_t a, int64_t b) { return b ? common_divisor(b, a % b) : llabs(a); }

static int64_t floor_div(int64_t n, int64_t d) { return n / d - (n % d < 0); }

static void add_atom(Terms *t, Ref atom, int64_t factor) {
    int at = 0;
    while (at < t->count && t->atoms[at] < atom) at++;
    if (at == t->count || t->atoms[at] != atom) {
        REQUIRE(t->count < MAX_TERMS);
        size_t after = (size_t)(t->count++ - at);
        memmove(&t->atoms[at + 1], &t->atoms[at], after * sizeof *t->atoms);
        memmove(&t->factors[at + 1], &t->factors[at], after * sizeof *t->factors);
        t->atoms[at] = atom;
        t->factors[at] = 0;
    }
    t->factors[at] += factor;
}

static void add_index(const Kernel *k, Terms *t, Index x, int64_t factor) {
    const Value *sum = value_at(k, x);
    t->constant += factor * sum->number;
    for (int i = 0; i < sum->count; i++) add_atom(t, sum->args[i], factor * sum->factors[i]);
}

static Index intern(Kernel *k, Terms *t) {
    int kept = 0;
    for (int i = 0; i < t->count; i++) {
        t->atoms[kept] = t->atoms[i];
        t->factors[kept] = t->factors[i];
        kept += t->factors[i] != 0;
    }
    t->count = kept;
    return kernel_add(k, (Value){VALUE_SUM, .number = t->constant, .count = kept, .args = t->atoms,
                                 .factors = kept ? t->factors : NULL});
}

static Index index_of_atom(Kernel *k, ValueKind kind, Ref arg, int64_t number) {
    Ref atom = kernel_add(k, (Value){kind, .number = number, .count = arg != 0, .args = &arg});
    return kernel_add(k, (Value){VALUE_SUM, .count = 1, .args = &atom, .factors = (int64_t[]){1}});
}

/* Joins one pair: c * (x / c) + x % c is x, and c * (x / c % d) + x % c is x % (c * d). */
static bool rejoin(Kernel *k, Terms *t) {
    for (int low = 0; low < t->count; low++) {
        const Value *remainder = value_at(k, t->atoms[low]);
        int64_t factor = t->factors[low], c = remainder->number;
        if (remainder->kind != VALUE_REMAINDER || !factor) continue;
        Index x = remainder->args[0];
        for (int high = 0; high < t->count; high++) {
            const Value *atom = value_at(k, t->atoms[high]);
            if (t->factors[high] != factor * c ||
                (atom->kind != VALUE_QUOTIENT && atom->kind != VALUE_REMAINDER))
                continue;
            Index quotient = index_div(k, x, c), joined = x;
            if (atom->kind == VALUE_REMAINDER) quotient = index_mod(k, quotient, atom->number);
            if (quotient != index_of_atom(k, atom->kind, atom->args[0], atom->number)) continue;
            if (atom->kind == VALUE_REMAINDER) joined = index_mod(k, x, c * atom->number);
            const Value *sum = value_at(k, joined);
            bool again = false; /* index_mod may split it just as it was */
            for (int i = 0; i < sum->count; i++) again |= sum->args[i] == t->atoms[low];
            if (again) continue;
            t->factors[low] = t->factors[high] = 0;
            add_index(k, t, joined, factor);
            return true;
        }
    }
    return false;
}

Index index_sum(Kernel *k, int64_t constant, const Index *terms, const int64_t *factors, int count) {
    Terms t; /* not zeroed, since it is large */
    t.constant = constant;
    t.count = 0;
    for (int i = 0; i < count; i++) add_index(k, &t, terms[i], factors[i]);
    while (rejoin(k, &t)) continue;
    return intern(k, &t);
}

Index index_constant(Kernel *k, int64_t number) { return index_sum(k, number, NULL, NULL, 0); }

Index index_axis(Kernel *k, int axis) {
    return k->extents[axis] == 1 ? index_constant(k, 0) : index_of_atom(k, VALUE_AXIS, 0, axis);
}

Index index_affine(Kernel *k, Index x, int64_t factor, int64_t constant) {
    return index_sum(k, constant, &x, &factor, 1);
}

static Index scale_and_add(Kernel *k, Index x, int64_t factor, Index y) {
    return index_sum(k, 0, (Index[]){x, y}, (int64_t[]){factor, 1}, 2);
}

Index index_add(Kernel *k, Index x, Index y) { return scale_and_add(k, x, 1, y); }

/* x = divisor * whole + rest, where the least value of `rest` is in [0, divisor). */
typedef struct {
    Index whole, rest;
} Split;

/* `whole` takes the terms that are multiples of the divisor; or, `in_part`, what it can of every term. */
static Split split_terms(Kernel *k, Index x, int64_t divisor, bool in_part) {
    const Value *sum = value_at(k, x);
    Terms t = {0};
    int64_t least = sum->number;
    for (int i = 0; i < sum->count; i++) {
        int64_t factor = sum->factors[i], taken = in_part || factor % divisor == 0 ? factor / divisor : 0;
        add_atom(&t, sum->args[i], taken);
        least += MIN(factor - taken * divisor, 0) * value_at(k, sum->args[i])->max;
    }
    t.constant = floor_div(least, divisor);
    Index whole = intern(k, &t);
    t.constant = t.count = 0;
    add_index(k, &t, x, 1);
    add_index(k, &t, whole, -divisor);
    return (Split){whole, intern(k, &t)};
}

/* Terms are broken up only if no division is then left, as with the windows of a convolution. */
static Split split_multiples(Kernel *k, Index x, int64_t divisor) {
    Split split = split_terms(k, x, divisor, true);
    return value_at(k, split.rest)->max < divisor ? split : split_terms(k, x, divisor, false);
}

/* The largest part of `divisor` below which the low terms of `x` never carry; or 1. */
static int64_t carry_free_part(Kernel *k, Index x, int64_t divisor) {
    const Value *sum = value_at(k, x);
    int64_t best = 1;
    for (int i = 0; i < sum->count; i++) {
        int64_t part = common_divisor(sum->factors[i], divisor);
        if (part > best && value_at(k, split_multiples(k, x, part).rest)->max < part) best = part;
    }
    return best;
}

/* The atom of `kind` that `x` is, but for a constant; or NULL. */
static const Value *lone_atom(const Kernel *k, Index x, ValueKind kind) {
    const Value *sum = value_at(k, x);
    if (sum->count != 1 || sum->factors[0] != 1) return NULL;
    return value_at(k, sum->args[0])->kind == kind ? value_at(k, sum->args[0]) : NULL;
}

/* `x` has no multiples of the divisor left. */
static Index divide_rest(Kernel *k, Index x, int64_t divisor) {
    int64_t constant = value_at(k, x)->number, part;
    const Value *inner;
    if (value_at(k, x)->max < divisor) return index_constant(k, 0);
    if ((part = carry_free_part(k, x, divisor)) > 1)
        return index_div(k, split_multiples(k, x, part).whole, divisor / part);
    if ((inner = lone_atom(k, x, VALUE_QUOTIENT)))
        return index_div(k, index_affine(k, inner->args[0], 1, constant * inner->number),
                         inner->number * divisor);
    if ((inner = lone_atom(k, x, VALUE_REMAINDER)) && !constant && inner->number % divisor == 0)
        return index_mod(k, index_div(k, inner->args[0], divisor), inner->number / divisor);
    return index_of_atom(k, VALUE_QUOTIENT, x, divisor);
}

Index index_div(Kernel *k, Index x, int64_t divisor) {
    Split split = split_multiples(k, x, divisor);
    return index_add(k, split.whole, divide_rest(k, split.rest, divisor));
}

Index index_mod(Kernel *k, Index x, int64_t divisor) {
    x = split_multiples(k, x, divisor).rest;
    if (value_at(k, x)->max < divisor) return x;
    int64_t part = carry_free_part(k, x, divisor);
    if (part > 1) {
        Split split = split_multiples(k, x, part);
        return scale_and_add(k, index_mod(k, split.whole, divisor / part), part, split.rest);
    }
    const Value *inner = lone_atom(k, x, VALUE_REMAINDER);
    if (inner && inner->number % divisor == 0)
        return index_mod(k, index_affine(k, inner->args[0], 1, value_at(k, x)->number), divisor);
    return index_of_atom(k, VALUE_REMAINDER, x, divisor);
}

Index index_clamp(Kernel *k, Ref element, int64_t max) {
    const Value *v = value_at(k, element);
    if (max == 0) return index_constant(k, 0);
    if (v->kind != VALUE_CONSTANT) return index_of_atom(k, VALUE_CLAMP, element, max);
    int64_t number = bits_as_int(v->dtype, (Bits)v->number);
    if (number < 0) number = is_signed(v->dtype) ? 0 : max;
    return index_constant(k, MIN(number, max));
}

Index index_flatten(Kernel *k, const Index *coordinates, const Shape *shape) {
    return index_sum(k, 0, coordinates, shape_strides(shape).dims, shape->rank);
}

/* The first coordinate that can move is not wrapped, so a position outside the array stays outside. */
Coordinates index_unflatten(Kernel *k, Index position, const Shape *shape) {
    Coordinates c = {shape->rank, {0}};
    Shape strides = shape_strides(shape);
    bool first = true;
    for (int i = 0; i < shape->rank; i++) {
        c.at[i] = index_div(k, position, strides.dims[i]);
        if (!first || shape->dims[i] == 1) c.at[i] = index_mod(k, c.at[i], shape->dims[i]);
        first &= shape->dims[i] == 1;
    }
    return c;
}

Index index_over(Kernel *k, AxisSet axes) {
    Index position = index_constant(k, 0);
    FOR_AXES(axis, axes) position = scale_and_add(k, position, k->extents[axis], index_axis(k, axis));
    return position;
}

bool index_enumerates(const Kernel *k, Index x, int64_t size) {
    const Value *sum = value_at(k, x);
    if (sum->min != 0 || sum->max != size - 1) return false;
    for (int64_t reached = 1; reached < size;) {
        int i = 0;
        while (i < sum->count && llabs(sum->factors[i]) != reached) i++;
        if (i == sum->count || value_at(k, sum->args[i])->kind != VALUE_AXIS) return false;
        reached *= value_at(k, sum->args[i])->max + 1;
    }
    return true;
}

bool index_follows(const Kernel *k, Index x, Index y, int64_t distance) {
    const Value *a = value_at(k, x), *b = value_at(k, y);
    if (a->count != b->count || a->number != b->number + distance) return false;
    for (int i = 0; i < a->count; i++)
        if (a->args[i] != b->args[i] || a->factors[i] != b->factors[i]) return false;
    return true;
}

int64_t index_factor(const Kernel *k, Index x, int axis) {
    const Value *sum = value_at(k, x);
    for (int i = 0; i < sum->count; i++) {
        const Value *atom = value_at(k, sum->args[i]);
        if (atom->kind == VALUE_AXIS && atom->number == axis) return sum->factors[i];
    }
    return 0;
}

int64_t index_stride(const Kernel *k, Index x, int axis) {
    const Value *sum = value_at(k, x);
    int64_t stride = 0;
    for (int i = 0; i < sum->count; i++) {
        const Value *atom = value_at(k, sum->args[i]);
        if (!(atom->axes & axis_bit(axis))) continue;
        if (atom->kind == VALUE_CLAMP) return IRREGULAR;
        int64_t step = atom->kind == VALUE_AXIS ? 1 : index_stride(k, atom->args[0], axis);
        if (step == IRREGULAR) return IRREGULAR;
        if (atom->kind == VALUE_QUOTIENT) step /= atom->number;
        if (atom->kind == VALUE_REMAINDER) step %= atom->number;
        stride += sum->factors[i] * step;
    }
    return stride;
}
