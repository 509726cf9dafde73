/* Splitting and joining axes: each is a copy of the kernel with other indices for its axes. */
#include "codegen/kernel/axes.h"

AxisList axis_list(AxisSet axes) {
    AxisList list = {0};
    FOR_AXES(axis, axes) list.at[list.count++] = axis;
    return list;
}

AxisSet axis_set(const AxisList *list) {
    AxisSet axes = 0;
    for (int i = 0; i < list->count; i++) axes |= axis_bit(list->at[i]);
    return axes;
}

AxisList axis_list_with(AxisSet axes, const AxisList *last) {
    AxisList list = axis_list(axes & ~axis_set(last));
    for (int i = 0; i < last->count; i++) list.at[list.count++] = last->at[i];
    return list;
}

Accesses kernel_accesses(const Kernel *k) {
    Accesses accesses = {0};
    FOR_VALUES(ref, k) {
        const Value *v = value_at(k, ref);
        if (v->kind == VALUE_LOAD) PUSH(k->arena, accesses, (Access){v->buffer, v->args[0], v->dtype, ref});
    }
    FOR_EACH(store, k->stores)
        PUSH(k->arena, accesses, (Access){store->buffer, store->index, value_at(k, store->value)->dtype, 0});
    return accesses;
}

bool has_arg_reduce(const Kernel *k) {
    FOR_EACH(v, k->values)
        if (is_arg_reduce(v->combine)) return true;
    return false;
}

static void note_loop(AxisSet loop, AxisSet *loops, int *count) {
    for (int i = 0; i < *count; i++)
        if (loops[i] == loop) return;
    REQUIRE(!loop || *count < MAX_LOOPS);
    if (loop) loops[(*count)++] = loop;
}

int kernel_loops(const Kernel *k, AxisSet loops[MAX_LOOPS]) {
    int count = 0;
    FOR_EACH(v, k->values) note_loop(v->over, loops, &count);
    FOR_EACH(store, k->stores) note_loop(axes_of(k, store->index) & ~k->rows, loops, &count);
    return count;
}

Kernel *split_axis(const Kernel *k, int split, int64_t inner) {
    Copier c = copier_new(k, kernel_new(k->arena));
    for (int axis = 0; axis < k->axis_count; axis++) {
        AxisSet parts =
            axis_bit(kernel_add_axis(c.to, axis == split ? k->extents[axis] / inner : k->extents[axis]));
        if (axis == split) parts |= axis_bit(kernel_add_axis(c.to, inner));
        c.axes[axis] = index_over(c.to, parts);
    }
    return copy_kernel(&c);
}

/* Which values the stores need. The simplifier leaves others behind. */
static bool *live_values(const Kernel *k) {
    bool *live = NEW(k->arena, bool, k->values.count);
    FOR_EACH(store, k->stores) live[store->index] = live[store->value] = true;
    for (Ref ref = k->values.count - 1; ref; ref--)
        for (int i = 0; live[ref] && i < value_at(k, ref)->count; i++) live[value_at(k, ref)->args[i]] = true;
    return live;
}

static Kernel *split_one_axis(const Kernel *k) {
    const bool *live = live_values(k);
    FOR_VALUES(ref, k) {
        const Value *v = value_at(k, ref);
        if (!live[ref] || (v->kind != VALUE_QUOTIENT && v->kind != VALUE_REMAINDER)) continue;
        FOR_AXES(axis, v->axes) {
            int64_t factor = index_factor(k, v->args[0], axis);
            int64_t inner = factor > 0 && v->number % factor == 0 ? v->number / factor : 1;
            if (inner > 1 && inner < k->extents[axis] && k->extents[axis] % inner == 0)
                return split_axis(k, axis, inner);
        }
    }
    return NULL;
}

Kernel *split_axes(Kernel *k) {
    for (Kernel *next; k->axis_count < MAX_AXES && (next = split_one_axis(k));) k = next;
    return k;
}

static bool used_together(const Kernel *k, const bool *live, int outer, int inner) {
    FOR_VALUES(ref, k)
        if (live[ref] && value_at(k, ref)->kind == VALUE_SUM &&
            index_factor(k, ref, outer) != index_factor(k, ref, inner) * k->extents[inner])
            return false;
    return true;
}

AxisList run_ending_at(const Kernel *k, int axis, AxisSet among) {
    const bool *live = live_values(k);
    AxisList run = {1, {axis}};
    among &= ~axis_bit(axis);
    for (AxisSet untried = among; untried;) {
        int outer = last_axis(untried);
        untried &= ~axis_bit(outer);
        if (!used_together(k, live, outer, run.at[0])) continue;
        run = axis_list_with(axis_bit(outer), &run);
        untried = among &= ~axis_bit(outer);
    }
    return run;
}

Kernel *join_axes(const Kernel *k, const AxisList *lists, int count) {
    Copier c = copier_new(k, kernel_new(k->arena));
    for (int axis = 0; axis < k->axis_count; axis++) c.axes[axis] = index_constant(c.to, 0);
    for (const AxisList *list = lists; list < lists + count; list++) {
        Index position = index_axis(c.to, kernel_add_axis(c.to, kernel_size(k, axis_set(list))));
        for (int i = list->count; i--;) {
            c.axes[list->at[i]] = index_mod(c.to, position, k->extents[list->at[i]]);
            position = index_div(c.to, position, k->extents[list->at[i]]);
        }
    }
    return copy_kernel(&c);
}
