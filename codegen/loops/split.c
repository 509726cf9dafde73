/* Splitting a reduction in two kernels: the first stores partial results, and the second folds them and runs
 * the epilogue. On a GPU they are one launch, unless one block would take too long over the second. */
#include "codegen/loops/nest.h"

enum { MAX_FOLDING_STEPS = 16, FOLDING_COPIES = 4 };

typedef struct {
    Copier copier;
    AxisSet over;  /* what its reductions fold */
    Index partial; /* where it stores or loads a partial result */
} Half;

typedef struct {
    Planner *planner;
    Half first, second;
} Halves;

bool is_one_pass(const Kernel *k) {
    FOR_EACH(store, k->stores) {
        bool in_loop = axes_of(k, store->index) & ~k->rows;
        if (value_at(k, store->value)->level > (in_loop ? 0 : 1)) return false;
    }
    AxisSet loops[MAX_LOOPS];
    return kernel_loops(k, loops) == 1 && kernel_find(k, VALUE_REDUCE);
}

/* Has the first kernel store a reduction, and gives the second's load of it. */
static Ref through_buffer(const Halves *h, Combine combine, Ref x, Ref second) {
    Kernel *first = h->first.copier.to;
    Ref partial = value_reduce(first, combine, h->first.over, x, second);
    DType dtype = value_at(first, partial)->dtype;
    int64_t size = value_at(first, h->first.partial)->max + 1;
    BufferId buffer = plan_temporary(h->planner, size * dtype_bytes(dtype));
    PUSH(first->arena, first->stores, (Store){buffer, h->first.partial, partial});
    return value_load(h->second.copier.to, dtype, buffer, size, h->second.partial);
}

static Ref split_reduce(Halves *h, const Value *v) {
    Ref x = copy_value(&h->first.copier, v->args[0]);
    Ref partials =
        through_buffer(h, v->combine, x, v->count > 1 ? copy_value(&h->first.copier, v->args[1]) : 0);
    if (!is_arg_reduce(v->combine))
        return value_reduce(h->second.copier.to, v->combine, h->second.over, partials, 0);
    Ref extreme = through_buffer(h, v->combine == COMBINE_ARGMAX ? COMBINE_MAX : COMBINE_MIN, x, 0);
    return value_reduce(h->second.copier.to, v->combine, h->second.over, extreme, partials);
}

/* The same axes, but for the extent of one. */
static Half half_new(const Kernel *k, AxisSet rows, AxisSet over, int changed, int64_t extent) {
    Half half = {copier_new(k, kernel_new(k->arena)), over};
    Kernel *to = half.copier.to;
    for (int axis = 0; axis < k->axis_count; axis++)
        half.copier.axes[axis] =
            index_axis(to, kernel_add_axis(to, axis == changed ? extent : k->extents[axis]));
    to->rows = rows;
    return half;
}

static void share_out(Halves *h, const Kernel *k) {
    FOR_VALUES(ref, k)
        if (value_at(k, ref)->kind == VALUE_REDUCE)
            h->second.copier.copies[ref] = split_reduce(h, value_at(k, ref));
    FOR_EACH(store, k->stores)
        copy_store(axes_of(k, store->index) & ~k->rows ? &h->first.copier : &h->second.copier, store);
}

static void lay_out_by_part(Half *half, AxisSet rows, int part_axis) {
    Kernel *k = half->copier.to;
    half->partial =
        index_add(k, index_over(k, rows), index_affine(k, index_axis(k, part_axis), kernel_size(k, rows), 0));
}

void plan_in_parts(Planner *p, Nest n) {
    const Kernel *k = n.kernel;
    int64_t parts = ceil_div(k->extents[AXIS_LOOP], n.part_length);
    Halves h = {p, half_new(k, k->rows | axis_bit(AXIS_PART), axis_bit(AXIS_LOOP), AXIS_PART, parts),
                half_new(k, k->rows, axis_bit(AXIS_LOOP), AXIS_LOOP, parts)};
    lay_out_by_part(&h.first, k->rows, AXIS_PART);
    lay_out_by_part(&h.second, k->rows, AXIS_LOOP);
    share_out(&h, k);
    n.kernel = h.first.copier.to;
    Nest folding = n;
    AxisTiling *loop = &folding.loops[0];
    int64_t steps = ceil_div(parts, loop->threads);
    if (planner_target(p)->gpu && steps <= MAX_FOLDING_STEPS) {
        folding.kernel = h.second.copier.to;
        folding.part_length = 0;
        *loop = (AxisTiling){AXIS_LOOP, 1, (int)MIN(steps, FOLDING_COPIES), loop->threads};
        n.folding = &folding;
        n.counters = plan_counters(p, nest_tasks(&folding));
    }
    launch_nest(p, &n);
    if (!n.folding) plan_reduce(p, h.second.copier.to);
}

void plan_in_stages(Planner *p, const Kernel *k, AxisSet later) {
    AxisSet loop = value_at(k, kernel_find(k, VALUE_REDUCE))->over;
    Halves h = {p, half_new(k, k->rows | later, loop & ~later, -1, 0), half_new(k, k->rows, later, -1, 0)};
    h.first.partial = index_over(h.first.copier.to, k->rows | later);
    h.second.partial = index_over(h.second.copier.to, k->rows | later);
    share_out(&h, k);
    plan_reduce(p, h.first.copier.to);
    plan_reduce(p, h.second.copier.to);
}
