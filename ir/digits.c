/* Mixed-radix positions. */
#include "ir/digits.h"

static void push(Digits *d, int64_t extent, int64_t stride) {
    int last = d->extents.rank - 1;
    if (extent == 1) return;
    if (last >= 0 && d->strides.dims[last] == extent * stride) {
        d->extents.dims[last] *= extent;
        d->strides.dims[last] = stride;
    } else if (!(d->lost |= last + 1 == XJ_MAX_RANK)) {
        shape_push(&d->extents, extent);
        shape_push(&d->strides, stride);
    }
}

Digits digits_of(int64_t extent, int64_t stride) {
    Digits d = {0};
    push(&d, extent, stride);
    return d;
}

Digits digits_join(Digits a, Digits b) {
    for (int i = 0; i < b.extents.rank; i++) push(&a, b.extents.dims[i], b.strides.dims[i]);
    a.lost |= b.lost;
    return a;
}

bool digits_equal(const Digits *a, const Digits *b) {
    return !a->lost && !b->lost && shape_equal(&a->extents, &b->extents) &&
           shape_equal(&a->strides, &b->strides);
}

Digits digits_pick(const Digits *d, const Shape *shape, Shape axes) {
    Digits picked = {.lost = d->lost};
    Shape axis_steps = shape_strides(shape), digit_steps = shape_strides(&d->extents);
    for (const int64_t *axis = axes.dims; axis < axes.dims + axes.rank; axis++) {
        for (int i = 0; i < d->extents.rank; i++) { /* the steps that both the axis and the digit span */
            int64_t step = digit_steps.dims[i], end = step * d->extents.dims[i];
            int64_t low = MAX(step, axis_steps.dims[*axis]),
                    high = MIN(end, axis_steps.dims[*axis] * shape->dims[*axis]);
            if (low >= high) continue;
            picked.lost |= low % step || high % low || end % high;
            push(&picked, high / low, d->strides.dims[i] * (low / step));
        }
    }
    return picked;
}

Digits digits_of_operand(const Node *node, const Digits *d) {
    if (node->op == OP_TRANSPOSE) return digits_pick(d, node->shape, axes_inverse(node->attrs->axes));
    return node->op == OP_BROADCAST ? digits_pick(d, node->shape, node->attrs->axes) : *d;
}

int64_t digits_size(const Digits *d, int64_t from, int64_t to) {
    int64_t size = 1;
    for (int i = 0; i < d->extents.rank; i++)
        if (d->strides.dims[i] >= from && d->strides.dims[i] < to) size *= d->extents.dims[i];
    return size;
}

/* Where each digit comes among them, the slowest first. */
static Shape places_of(const Digits *d) {
    Shape places = shape_filled(d->strides.rank, 0);
    for (int i = 0; i < places.rank; i++)
        for (int j = 0; j < places.rank; j++) places.dims[i] += d->strides.dims[j] > d->strides.dims[i];
    return places;
}

Id digits_sort(Graph *g, Id x, const Digits *d, Shape shape) {
    return ir_reshape(g, ir_transpose(g, ir_reshape(g, x, d->extents), axes_inverse(places_of(d))), shape);
}

Id digits_unsort(Graph *g, Id x, const Digits *d, Shape shape) {
    Shape places = places_of(d), order = axes_inverse(places);
    return ir_reshape(g, ir_transpose(g, ir_reshape(g, x, shape_pick(&d->extents, &order)), places), shape);
}
