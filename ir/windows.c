/* Padding and sliding windows, from a few views for each axis whatever the window's size. */
#include "ir/windows.h"

#include <inttypes.h>

/* From the first of some elements to the last. */
static __int128 reach(int64_t count, int64_t spacing) {
    return count ? (__int128)(count - 1) * spacing + 1 : 0;
}

Id pad_along(Graph *g, Id x, Id fill, int axis, int64_t low, int64_t high, int64_t spacing) {
    Shape shape = *shape_of(g, x), starts = {.rank = shape.rank}, steps = shape_filled(shape.rank, 1);
    __int128 spaced = reach(shape.dims[axis], spacing);
    shape.dims[axis] = (int64_t)MIN(MAX(low, 0) + spaced + MAX(high, 0), INT64_MAX);
    starts.dims[axis] = MAX(low, 0);
    steps.dims[axis] = spacing;
    x = ir_pad(g, x, fill, shape, starts, steps);
    return ir_slice_every(g, x, axis, MAX(-low, 0), MAX(low + (int64_t)spaced + high, 0), 1);
}

Id repeat_along(Graph *g, Id x, int axis, int64_t count, bool each) {
    if (count < 0) fail(XJ_INVALID_PROGRAM, "cannot repeat %" PRId64 " times", count);
    if (count == 1) return x;
    Shape shape = *shape_of(g, x), wide = with_axis(&shape, axis + each, count);
    Id copies = ir_broadcast(g, x, wide, axes_other_than(&XJ_SHAPE(axis + each), wide.rank));
    shape.dims[axis] = (int64_t)MIN((__int128)shape.dims[axis] * count, INT64_MAX);
    return ir_reshape(g, copies, shape);
}

static Shape list_in_full(Shape list, int rank, int64_t fallback, int64_t least, const char *what) {
    if (list.rank && list.rank != rank)
        fail(XJ_INVALID_PROGRAM, "a window over %d axes cannot have the %s %s", rank, what,
             shape_text(&list).at);
    for (int i = 0; i < list.rank; i++)
        if (list.dims[i] < least || list.dims[i] > MAX_SPACING)
            fail(XJ_INVALID_PROGRAM, "a window cannot have the %s %s", what, shape_text(&list).at);
    return list.rank ? list : shape_filled(rank, fallback);
}

Window window_in_full(Window w) {
    int rank = w.sizes.rank;
    return (Window){list_in_full(w.sizes, rank, 1, 0, "sizes"),
                    list_in_full(w.strides, rank, 1, 1, "strides"),
                    list_in_full(w.low, rank, 0, -MAX_SPACING, "padding"),
                    list_in_full(w.high, rank, 0, -MAX_SPACING, "padding"),
                    list_in_full(w.base_dilations, rank, 1, 1, "dilations"),
                    list_in_full(w.dilations, rank, 1, 1, "dilations")};
}

static int64_t count_places(__int128 extent, int64_t taps, int64_t stride, int64_t dilation) {
    __int128 room = extent - reach(taps, dilation);
    return extent > 0 && room >= 0 ? (int64_t)MIN(room / stride + 1, INT64_MAX) : 0;
}

int64_t window_places(const Window *w, int i, int64_t extent) {
    return count_places(w->low.dims[i] + reach(extent, w->base_dilations.dims[i]) + w->high.dims[i],
                        w->sizes.dims[i], w->strides.dims[i], w->dilations.dims[i]);
}

void window_fit(Window *w, int i, int64_t extent, int64_t places) {
    __int128 high = reach(places, w->strides.dims[i]) - 1 + reach(w->sizes.dims[i], w->dilations.dims[i]) -
                    w->low.dims[i] - reach(extent, w->base_dilations.dims[i]);
    w->high.dims[i] = (int64_t)MAX(MIN(high, INT64_MAX), INT64_MIN);
}

/* Replaces an axis by two, [taps, places]. The axis is repeated end to end and cut into rows that are
 * `dilation` longer than it, so that each row starts one tap further on. For three taps, abcde becomes
 * abcdea, bcdeab and cdeabc, of which the first three places are kept: im2col, from views alone. */
static Id slide_along(Graph *g, Id x, int axis, int64_t taps, int64_t stride, int64_t dilation) {
    Shape shape = *shape_of(g, x);
    int64_t extent = shape.dims[axis];
    int64_t places = count_places(extent, taps, stride, dilation);
    int64_t row = taps > 1 ? extent + dilation : extent;
    shape.dims[axis] = places && taps ? row : places;
    shape = checked_type(dtype_of(g, x), with_axis(&shape, axis, taps)).shape;
    if (!places || !taps) return ir_full(g, (Type){dtype_of(g, x), shape}, 0);
    Id repeated =
        ir_slice_axis(g, repeat_along(g, x, axis, ceil_div(taps * row, extent), false), axis, 0, taps * row);
    return ir_slice_every(g, ir_reshape(g, repeated, shape), axis + 1, 0, places, stride);
}

Id window_view(Graph *g, Id x, Id fill, Window w) {
    w = window_in_full(w);
    int rank = w.sizes.rank, first = shape_of(g, x)->rank - rank;
    if (first < 0)
        fail(XJ_INVALID_PROGRAM, "a window of %s has more axes than the shape %s", shape_text(&w.sizes).at,
             shape_text(shape_of(g, x)).at);
    for (int i = 0; i < rank; i++)
        x = pad_along(g, x, fill, first + i, w.low.dims[i], w.high.dims[i], w.base_dilations.dims[i]);
    for (int i = 0; i < rank; i++) {
        x = slide_along(g, x, first + i, w.sizes.dims[i], w.strides.dims[i], w.dilations.dims[i]);
        x = ir_move_axis(g, x, first + i, shape_of(g, x)->rank - 1);
    }
    return x;
}

/* With each of y's elements repeated for a stride, those windows lie a stride apart. */
Id covering_windows(Graph *g, Id y, Id fill, const Window *w, const Shape *shape) {
    Window back = window_in_full((Window){w->sizes, .low = w->low, .dilations = w->strides});
    for (int i = 0; i < shape->rank; i++) {
        int64_t stride = back.dilations.dims[i];
        y = repeat_along(g, y, i, stride, true);
        back.sizes.dims[i] = ceil_div(back.sizes.dims[i], stride);
        back.low.dims[i] = (back.sizes.dims[i] - 1) * stride - back.low.dims[i];
        window_fit(&back, i, shape_of(g, y)->dims[i], shape->dims[i]);
    }
    return window_view(g, y, fill, back);
}
