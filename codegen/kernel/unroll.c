/* Writes some axes of a kernel out in full: each store at each position, and each reduction term by term. */
#include "codegen/kernel/axes.h"

/* A copier like `c`, with `axes` fixed at their `position`-th combination. */
static Copier fix_axes(const Copier *c, AxisSet axes, int64_t position) {
    Copier fixed = *c;
    fixed.copies = arena_copy(c->to->arena, c->copies, c->from->values.count * sizeof *c->copies);
    for (; axes; axes &= ~axis_bit(last_axis(axes))) {
        int64_t extent = c->from->extents[last_axis(axes)];
        fixed.axes[last_axis(axes)] = index_constant(c->to, position % extent);
        position /= extent;
    }
    return fixed;
}

Kernel *unroll_axis(const Kernel *k, int axis) {
    Copier top = copier_new(k, kernel_new(k->arena));
    copier_keep_axes(&top);
    for (int64_t position = 0; position < k->extents[axis]; position++) {
        Copier c = fix_axes(&top, axis_bit(axis), position);
        copy_kernel(&c);
    }
    return top.to;
}

#define OP(k, op, dtype, ...) value_op(k, op, dtype, XJ_MATH_DEFAULT, (Ref[]){__VA_ARGS__})

/* Whether an argmin or an argmax takes `x` in place of an earlier `best`. The first NaN wins. */
static Ref displaces(Kernel *k, Combine combine, Ref x, Ref best) {
    Ref holds = combine == COMBINE_ARGMIN ? OP(k, OP_LE, XJ_BOOL, best, x) : OP(k, OP_LE, XJ_BOOL, x, best);
    return OP(k, OP_AND, XJ_BOOL, OP(k, OP_NOT, XJ_BOOL, holds), OP(k, OP_EQ, XJ_BOOL, best, best));
}

static Ref unroll_reduce(const Copier *row, const Value *v) {
    Kernel *k = row->to;
    DType dtype = value_at(row->from, v->args[0])->dtype;
    bool finds = is_arg_reduce(v->combine);
    Ref total = finds ? 0 : value_constant(k, dtype, combine_identity(v->combine, dtype)), where = 0;
    for (int64_t i = 0; i < kernel_size(row->from, v->over); i++) {
        Copier c = fix_axes(row, v->over, i);
        Ref x = copy_value(&c, v->args[0]), y = v->count > 1 ? copy_value(&c, v->args[1]) : 0;
        if (finds) {
            Ref wins = i ? displaces(k, v->combine, x, total) : 0;
            total = i ? OP(k, OP_SELECT, dtype, wins, x, total) : x;
            where = i ? OP(k, OP_SELECT, XJ_I32, wins, y, where) : y;
        } else if (y && is_float(dtype)) {
            total = OP(k, OP_FMA, dtype, x, y, total);
        } else {
            total = OP(k, combine_op(v->combine), dtype, total, y ? OP(k, OP_MUL, dtype, x, y) : x);
        }
    }
    return finds ? where : total;
}

Kernel *unroll_all_but(const Kernel *k, AxisSet kept) {
    Copier top = copier_new(k, kernel_new(k->arena));
    FOR_AXES(axis, kept) top.axes[axis] = index_axis(top.to, kernel_add_axis(top.to, k->extents[axis]));
    AxisSet rows = k->rows & ~kept;
    for (int64_t position = 0; position < kernel_size(k, rows); position++) {
        Copier row = fix_axes(&top, rows, position);
        FOR_VALUES(ref, k)
            if (value_at(k, ref)->kind == VALUE_REDUCE)
                row.copies[ref] = unroll_reduce(&row, value_at(k, ref));
        FOR_EACH(store, k->stores) {
            AxisSet loop = axes_of(k, store->index) & ~rows & ~kept;
            for (int64_t i = 0; i < kernel_size(k, loop); i++) {
                Copier c = fix_axes(&row, loop, i);
                copy_store(&c, store);
            }
        }
    }
    /* Copying once more leaves out the arms of choices that the positions have decided. */
    return kernel_with_buffers(k->arena, top.to, NULL);
}
