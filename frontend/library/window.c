/* Padding and convolution. */
#include "frontend/library.h"

#include <string.h>

static int64_t extent_of(const Graph *g, Id x, int axis) { return shape_of(g, x)->dims[axis]; }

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
    window = window_in_full(window);

    x = batch_groups != 1 ? split_axis(g, x, 0, batch_groups)
                          : ir_move_axis(g, split_axis(g, x, 1, feature_groups), 1, 0);
    if (extent_of(g, x, 2) != weights->dims[1])
        FAIL("cannot convolve the shape %s with %s: %" PRId64 " channels are not %" PRId64,
             shape_text(image).at, shape_text(weights).at, extent_of(g, x, 2), weights->dims[1]);
    DType own = dtype_of(g, x), result = dtype ? dtype : own, operand = operand_dtype(own, result);
    Attrs attrs = {.dtype = result == operand ? result : accumulator_dtype(operand),
                   .starts = window.low,
                   .steps = window.strides,
                   .dilations = window.dilations,
                   .spacings = window.base_dilations};
    for (int i = 0; i < rank; i++) shape_push(&attrs.shape, window_places(&window, i, image->dims[2 + i]));
    Id args[] = {ir_convert(g, x, operand),
                 ir_convert(g, split_axis(g, kernel, 0, feature_groups * batch_groups), operand)};
    Id y = ir_move_axis(g, graph_add(g, OP_CONVOLUTION, args, 2, &attrs), 0, 1);
    Shape shape = shape_join(XJ_SHAPE(extent_of(g, x, 1), weights->dims[0]), attrs.shape);
    return ir_convert(g, ir_reshape(g, y, shape), result);
}

/* SAME pads so that there is a place for each stride, with the odd element after; SAME_LOWER, before. */
static void read_padding(Window *window, Object padding, const Shape *image, const Shape *kernel) {
    const char *name = padding.kind == KIND_STRING ? padding.string : "";
    bool lower = !strcasecmp(name, "SAME_LOWER"), same = lower || !strcasecmp(name, "SAME");
    if (!strcasecmp(name, "VALID")) return;
    if (!same && !is_sequence(padding))
        fail_argument(padding, "the padding", "\"VALID\", \"SAME\" or a pair for each axis");
    Shape strides = window_in_full((Window){shape_range(kernel, 2, kernel->rank), window->strides}).strides;
    for (int i = 0, rank = image->rank - 2; i < rank; i++) {
        int64_t stride = strides.dims[i], extent = image->dims[2 + i];
        int64_t total = MAX((ceil_div(extent, stride) - 1) * stride + kernel->dims[2 + i] - extent, 0),
                low = (total + lower) / 2;
        shape_push(&window->low,
                   same ? low : as_int(side_entry(padding, i, 0, rank, "the padding"), "the padding"));
        shape_push(&window->high,
                   same ? total - low
                        : as_int(side_entry(padding, i, 1, rank, "the padding"), "the padding"));
    }
}

/* Of the first two arguments. `options` are the precision and the result's type. */
static Object convolve(GraphBuilder *b, const Object *args, Window window, int64_t feature_groups,
                       int64_t batch_groups, const Object *options) {
    DType dtype = promote(args, 2).dtype;
    Id x = array_id_as(b, args[0], dtype), kernel = array_id_as(b, args[1], dtype);
    Policy outer = enter_precision(b, options[0]);
    Id result =
        conv_general(b->ir, x, kernel, window, feature_groups, batch_groups, dtype_or(options[1], dtype));
    b->ir->policy = outer;
    return array_of(b, result);
}

static BODY(conv) {
    check_conv_ranks(array_shape(args[0]), array_shape(args[1]));
    Window window = {.strides = as_shape(args[2], "the strides")};
    read_padding(&window, args[3], array_shape(args[0]), array_shape(args[1]));
    return convolve(b, args, window, 1, 1, args + 4);
}

/* ---- For jax.lax's module, which spells a window out ---- */

static Window window_of(Shape sizes, const Object *args) {
    return (Window){sizes,
                    as_shape(args[0], "the strides"),
                    as_shape(args[1], "the padding"),
                    as_shape(args[2], "the padding"),
                    as_shape(args[3], "a dilation"),
                    as_shape(args[4], "a dilation")};
}

static BODY(general_conv) {
    return convolve(b, args, window_of((Shape){0}, args + 2), (int64_t)args[7].integer,
                    (int64_t)args[8].integer, args + 9);
}

static BODY(windows) {
    Id fill = array_id_in(b, args[1], (Type){array_dtype(args[0]), {0}});
    Window window = window_of(as_shape(args[2], "the window"), args + 3);
    return array_of(b, window_view(b->ir, array_id(b, args[0]), fill, window));
}

const Function window_functions[] = {
    {"pad", "array: array, pad_width, mode: str='constant', *, constant_values=None", pad, 0},
    {"conv",
     "lhs: array, rhs: array, window_strides: shape, padding, precision: str=None, preferred_element_type: "
     "dtype=None",
     conv, 0},
    {"_conv",
     "lhs: array, rhs: array, strides, low, high, spacing, dilation, feature_group_count: int, "
     "batch_group_count: int, "
     "precision: str=None, preferred_element_type: dtype=None",
     general_conv, 0},
    {"_windows", "operand: array, fill, sizes, strides, low, high, spacing, dilation", windows, 0},
    {0},
};
