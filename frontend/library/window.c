/* Convolution and other sliding windows. */
#include "frontend/library.h"

static int64_t extent_of(const Graph *g, Id x, int axis) { return shape_of(g, x)->dims[axis]; }

static Id split_axis(Graph *g, Id x, int axis, int64_t groups) {
    Shape shape = *shape_of(g, x);
    if (groups < 1 || shape.dims[axis] % groups)
        FAIL("axis %d of the shape %s does not divide into %" PRId64 " groups", axis, shape_text(&shape).at,
             groups);
    shape.dims[axis] /= groups;
    return ir_reshape(g, x, with_axis(&shape, axis, groups));
}

Id conv_general(Graph *g, Id x, Id kernel, Window window, int64_t feature_groups, int64_t batch_groups,
                DType dtype) {
    const Shape *image = shape_of(g, x), *weights = shape_of(g, kernel);
    if (image->rank < 2 || image->rank != weights->rank)
        FAIL("cannot convolve the shape %s with %s: they must be [N, C, ...] and [O, C, ...]",
             shape_text(image).at, shape_text(weights).at);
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

static Window window_of(Shape sizes, const Object *args) {
    return (Window){sizes,
                    as_shape(args[0], "the strides"),
                    as_shape(args[1], "the padding"),
                    as_shape(args[2], "the padding"),
                    as_shape(args[3], "a dilation"),
                    as_shape(args[4], "a dilation")};
}

static BODY(conv) {
    DType dtype = promote(args, 2).dtype;
    Id x = array_id_as(b, args[0], dtype), kernel = array_id_as(b, args[1], dtype);
    Policy outer = enter_precision(b, args[9]);
    Id result = conv_general(b->ir, x, kernel, window_of((Shape){0}, args + 2), (int64_t)args[7].integer,
                             (int64_t)args[8].integer, dtype_or(args[10], dtype));
    b->ir->policy = outer;
    return array_of(b, result);
}

static BODY(windows) {
    Id fill = array_id_in(b, args[1], (Type){array_dtype(args[0]), {0}});
    Window window = window_of(as_shape(args[2], "the window"), args + 3);
    return array_of(b, window_view(b->ir, array_id(b, args[0]), fill, window));
}

const Function window_functions[] = {
    {"_conv",
     "lhs: array, rhs: array, strides, low, high, spacing, dilation, feature_group_count: int, "
     "batch_group_count: int, "
     "precision: str=None, preferred_element_type: dtype=None",
     conv, 0},
    {"_windows", "operand: array, fill, sizes, strides, low, high, spacing, dilation", windows, 0},
    {0},
};
