/* Padding, sliding windows and convolution, from a few views for each axis whatever the window's size. */
#include "frontend/library.h"

#include <string.h>

/* Each is checked against this, so that sums and products of a few cannot overflow. */
#define MAX_SPACING (INT64_C(1) << 40)

static int64_t extent_of(const Graph *g, Id x, int axis) { return shape_of(g, x)->dims[axis]; }

Id pad_along(Graph *g, Id x, Id fill, int axis, int64_t low, int64_t high, int64_t spacing) {
    Shape shape = *shape_of(g, x), starts = {.rank = shape.rank}, steps = shape_filled(shape.rank, 1);
    Integer spaced = shape.dims[axis] ? (Integer)(shape.dims[axis] - 1) * spacing + 1 : 0;
    shape.dims[axis] = (int64_t)MIN(MAX(low, 0) + spaced + MAX(high, 0), INT64_MAX);
    starts.dims[axis] = MAX(low, 0);
    steps.dims[axis] = spacing;
    x = ir_pad(g, x, fill, shape, starts, steps);
    return ir_slice_every(g, x, axis, MAX(-low, 0), MAX(low + (int64_t)spaced + high, 0), 1);
}

/* ---- pad ---- */

typedef enum { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_SYMMETRIC, PAD_WRAP, PAD_COUNT } PadMode;

/* The `width` elements that follow x along an axis. */
static Id continuation(Graph *g, Id x, int axis, int64_t width, PadMode mode) {
    int64_t extent = extent_of(g, x, axis);
    if (!extent) FAIL("only a constant can pad the empty axis %d", axis);
    if (mode == PAD_EDGE || extent == 1)
        return repeat_along(g, ir_slice_axis(g, x, axis, extent - 1, 1), axis, width, true);
    int skipped = mode == PAD_REFLECT;
    Id period = mode == PAD_WRAP
                    ? x
                    : ir_slice_axis(g, ir_flip(g, x, XJ_SHAPE(axis)), axis, skipped, extent - skipped);
    if (mode != PAD_WRAP && width > extent - skipped)
        period =
            ir_concatenate(g, (Id[]){period, ir_slice_axis(g, x, axis, skipped, extent - skipped)}, 2, axis);
    return ir_slice_axis(g, repeat_along(g, period, axis, ceil_div(width, extent_of(g, period, axis)), false),
                         axis, 0, width);
}

/* A side's entry in a number, a (before, after) pair, or a pair for each axis. */
static Object side_entry(Object given, int axis, int side, int rank, const char *what) {
    if (is_sequence(given) && given.items->count && is_sequence(given.items->at[0])) {
        if (given.items->count != 1 && given.items->count != rank)
            fail_argument(given, what, phrase_printf("a pair for each of %d axes", rank).at);
        given = given.items->at[axis % given.items->count];
    }
    if (!is_sequence(given)) return given;
    if (given.items->count != 1 && given.items->count != 2)
        fail_argument(given, what, "one value, a pair, or a pair for each axis");
    return given.items->at[side % given.items->count];
}

static BODY(pad) {
    static const char *const modes[PAD_COUNT] = {"constant", "edge", "reflect", "symmetric", "wrap"};
    PadMode mode = PAD_CONSTANT;
    while (mode < PAD_COUNT && strcmp(args[2].string, modes[mode]) != 0) mode++;
    if (mode == PAD_COUNT) fail_argument(args[2], "pad's mode", "constant, edge, reflect, symmetric or wrap");
    if (mode != PAD_CONSTANT && !is_none(args[3]))
        FAIL("pad takes constant_values only in the mode constant");

    Graph *g = b->ir;
    Id x = array_id(b, args[0]);
    for (int axis = 0, rank = array_rank(args[0]); axis < rank; axis++) {
        int64_t widths[2];
        Id fills[2];
        for (int side = 0; side < 2; side++) {
            Object width = side_entry(args[1], axis, side, rank, "pad_width");
            Object fill =
                is_none(args[3]) ? object_int(0) : side_entry(args[3], axis, side, rank, "constant_values");
            widths[side] = as_int(width, "pad_width");
            if (widths[side] < 0 || widths[side] > MAX_SPACING)
                fail_argument(width, "pad_width", "from 0 to 2 ** 40");
            fills[side] = array_id_in(b, fill, (Type){dtype_of(g, x), {0}});
        }
        if (mode == PAD_CONSTANT && fills[0] == fills[1]) {
            x = pad_along(g, x, fills[0], axis, widths[0], widths[1], 1);
        } else if (mode == PAD_CONSTANT) {
            x = pad_along(g, pad_along(g, x, fills[0], axis, widths[0], 0, 1), fills[1], axis, 0, widths[1],
                          1);
        } else if (widths[0] || widths[1]) {
            Id flipped = continuation(g, ir_flip(g, x, XJ_SHAPE(axis)), axis, widths[0], mode);
            Id before = ir_flip(g, flipped, XJ_SHAPE(axis));
            x = ir_concatenate(g, (Id[]){before, x, continuation(g, x, axis, widths[1], mode)}, 3, axis);
        }
    }
    return array_view(b, args[0], x);
}

/* ---- Windows ---- */

/* Replaces an axis by two, [taps, places]. The axis is repeated end to end and cut into rows that are
 * `dilation` longer than it, so that each row starts one tap further on. For three taps, abcde becomes
 * abcdea, bcdeab and cdeabc, of which the first three places are kept: im2col, from views alone. */
static Id slide_along(Graph *g, Id x, int axis, int64_t taps, int64_t stride, int64_t dilation) {
    Shape shape = *shape_of(g, x);
    int64_t extent = shape.dims[axis];
    Integer reach = taps ? (Integer)(taps - 1) * dilation + 1 : 0;
    int64_t places = extent && extent >= reach ? (extent - (int64_t)reach) / stride + 1 : 0;
    int64_t row = taps > 1 ? extent + dilation : extent;
    shape.dims[axis] = places && taps ? row : places;
    shape = checked_type(dtype_of(g, x), with_axis(&shape, axis, taps)).shape;
    if (!places || !taps) return ir_full(g, (Type){dtype_of(g, x), shape}, 0);
    Id repeated =
        ir_slice_axis(g, repeat_along(g, x, axis, ceil_div(taps * row, extent), false), axis, 0, taps * row);
    return ir_slice_every(g, ir_reshape(g, repeated, shape), axis + 1, 0, places, stride);
}

static int64_t window_entry(const Shape *list, int i, int rank, int64_t fallback, int64_t least,
                            const char *what) {
    if (list->rank && list->rank != rank)
        FAIL("a window over %d axes cannot have the %s %s", rank, what, shape_text(list).at);
    int64_t entry = list->rank ? list->dims[i] : fallback;
    if (entry < least || entry > MAX_SPACING)
        FAIL("a window cannot have the %s %s", what, shape_text(list).at);
    return entry;
}

Id window_view(Graph *g, Id x, Id fill, const Window *w) {
    int rank = w->sizes.rank, first = shape_of(g, x)->rank - rank;
    if (first < 0)
        FAIL("a window of %s has more axes than the shape %s", shape_text(&w->sizes).at,
             shape_text(shape_of(g, x)).at);
    for (int i = 0; i < rank; i++) {
        int64_t low = window_entry(&w->low, i, rank, 0, -MAX_SPACING, "padding");
        int64_t high = window_entry(&w->high, i, rank, 0, -MAX_SPACING, "padding");
        x = pad_along(g, x, fill, first + i, low, high,
                      window_entry(&w->base_dilations, i, rank, 1, 1, "dilations"));
    }
    for (int i = 0; i < rank; i++) {
        int64_t taps = window_entry(&w->sizes, i, rank, 1, 0, "sizes"),
                stride = window_entry(&w->strides, i, rank, 1, 1, "strides");
        x = slide_along(g, x, first + i, taps, stride,
                        window_entry(&w->dilations, i, rank, 1, 1, "dilations"));
        x = ir_move_axis(g, x, first + i, shape_of(g, x)->rank - 1);
    }
    return x;
}

/* ---- Convolution ---- */

static Id split_axis(Graph *g, Id x, int axis, int64_t groups) {
    Shape shape = *shape_of(g, x);
    if (groups < 1 || shape.dims[axis] % groups)
        FAIL("axis %d of the shape %s does not divide into %" PRId64 " groups", axis, shape_text(&shape).at,
             groups);
    shape.dims[axis] /= groups;
    return ir_reshape(g, x, with_axis(&shape, axis, groups));
}

static void check_conv_ranks(const Shape *image, const Shape *kernel) {
    if (image->rank < 2 || image->rank != kernel->rank)
        FAIL("cannot convolve the shape %s with %s: they must be [N, C, ...] and [O, C, ...]",
             shape_text(image).at, shape_text(kernel).at);
}

Id conv_general(Graph *g, Id x, Id kernel, Window window, int64_t feature_groups, int64_t batch_groups,
                DType dtype) {
    const Shape *image = shape_of(g, x), *weights = shape_of(g, kernel);
    check_conv_ranks(image, weights);
    if (feature_groups != 1 && batch_groups != 1)
        FAIL("a convolution cannot group both its features and its batch");
    int rank = image->rank - 2;
    window.sizes = shape_range(weights, 2, weights->rank);

    /* The kernel is [G, O, C, sizes..], and the patches [G, N, C, places.., sizes..]. */
    x = batch_groups != 1 ? split_axis(g, x, 0, batch_groups)
                          : ir_move_axis(g, split_axis(g, x, 1, feature_groups), 1, 0);
    if (extent_of(g, x, 2) != weights->dims[1])
        FAIL("cannot convolve the shape %s with %s: %" PRId64 " channels are not %" PRId64,
             shape_text(image).at, shape_text(weights).at, extent_of(g, x, 2), weights->dims[1]);
    Id patches = window_view(g, x, ir_scalar(g, dtype_of(g, x), 0), &window);
    DotAxes axes = {{XJ_SHAPE(0), XJ_SHAPE(0)}, {XJ_SHAPE(2), XJ_SHAPE(2)}, dtype};
    for (int i = 0; i < rank; i++) {
        shape_push(&axes.contracted[0], 3 + i);
        shape_push(&axes.contracted[1], 3 + rank + i);
    }
    Id product = dot_general(g, split_axis(g, kernel, 0, feature_groups * batch_groups), patches, &axes);
    Shape shape = shape_join(XJ_SHAPE(extent_of(g, x, 1), weights->dims[0]),
                             shape_range(shape_of(g, product), 3, 3 + rank));
    return ir_reshape(g, ir_move_axis(g, product, 2, 0), shape);
}

/* SAME pads so that there is a place for each stride, with the odd element after; SAME_LOWER, before. */
static void read_padding(Window *window, Object padding, const Shape *image, const Shape *kernel) {
    const char *name = padding.kind == KIND_STRING ? padding.string : "";
    bool lower = !strcasecmp(name, "SAME_LOWER"), same = lower || !strcasecmp(name, "SAME");
    if (!strcasecmp(name, "VALID")) return;
    if (!same && !is_sequence(padding))
        fail_argument(padding, "the padding", "\"VALID\", \"SAME\" or a pair for each axis");
    for (int i = 0, rank = image->rank - 2; i < rank; i++) {
        int64_t stride = window_entry(&window->strides, i, rank, 1, 1, "strides"),
                extent = image->dims[2 + i];
        int64_t total = MAX((ceil_div(extent, stride) - 1) * stride + kernel->dims[2 + i] - extent, 0),
                low = (total + lower) / 2;
        shape_push(&window->low,
                   same ? low : as_int(side_entry(padding, i, 0, rank, "the padding"), "the padding"));
        shape_push(&window->high,
                   same ? total - low
                        : as_int(side_entry(padding, i, 1, rank, "the padding"), "the padding"));
    }
}

static BODY(conv) {
    check_conv_ranks(array_shape(args[0]), array_shape(args[1]));
    Window window = {.strides = as_shape(args[2], "the strides")};
    read_padding(&window, args[3], array_shape(args[0]), array_shape(args[1]));
    DType dtype = promote(args, 2).dtype;
    Id x = array_id_as(b, args[0], dtype), kernel = array_id_as(b, args[1], dtype);
    Policy outer = enter_precision(b, args[4]);
    Id result = conv_general(b->ir, x, kernel, window, 1, 1, dtype_or(args[5], dtype));
    b->ir->policy = outer;
    return array_of(b, result);
}

const Function window_functions[] = {
    {"pad", "array: array, pad_width, mode: str='constant', *, constant_values=None", pad, 0},
    {"conv",
     "lhs: array, rhs: array, window_strides: shape, padding, precision: str=None, preferred_element_type: "
     "dtype=None",
     conv, 0},
    {0},
};
