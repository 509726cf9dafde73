/* A convolution as a product of its patches (im2col), with the channels last. The patches are views, and are
 * never stored: it is an implicit GEMM. */
#include "codegen/passes/passes.h"
#include "ir/windows.h"

enum { GROUP, BATCH, CHANNEL, SPACE }; /* the operands' axes; the kernel's batch is its features */
enum { MAX_DEPTHWISE_FEATURES = 2 };

static int64_t extent_of(const Graph *g, Id x, int axis) { return shape_of(g, x)->dims[axis]; }
static Id zero_like(Graph *g, Id x) { return ir_scalar(g, dtype_of(g, x), 0); }

static Shape joined(Shape a, Shape b, Shape c) { return shape_join(shape_join(a, b), c); }

/* The image is stored, so that each tap finds it in cache. Taps read it along the axis `fastest`. */
static Id patches_of(Graph *g, Id x, const Window *window, int fastest) {
    int rank = shape_of(g, x)->rank;
    Shape order =
        joined(XJ_SHAPE(BATCH + CHANNEL - fastest), axes_between(SPACE, rank), XJ_SHAPE(GROUP, fastest));
    if (shape_size(&window->sizes) > 1 && extent_of(g, x, fastest) * extent_of(g, x, GROUP) > 1) {
        Shape apart = shape_pick(shape_of(g, x), &order), together = shape_range(&apart, 0, rank - 1);
        together.dims[rank - 2] *= apart.dims[rank - 1];
        x = ir_op(g, OP_BARRIER, ir_reshape(g, ir_transpose(g, x, order), together));
        x = ir_transpose(g, ir_reshape(g, x, apart), axes_inverse(order));
    }
    return window_view(g, x, zero_like(g, x), *window);
}

/* A weight's gradient has few places and many taps, and its batch is the image's channels. */
static Id convolve_directly(Graph *g, Id x, Id w, const Attrs *attrs) {
    int rank = shape_of(g, x)->rank, space = rank - SPACE;
    Window window = {shape_range(shape_of(g, w), SPACE, rank),
                     attrs->steps,
                     attrs->starts,
                     attrs->starts,
                     attrs->spacings,
                     attrs->dilations};
    for (int i = 0; i < space; i++) window_fit(&window, i, extent_of(g, x, SPACE + i), attrs->shape.dims[i]);
    bool for_weights = shape_size(&window.sizes) > shape_size(&attrs->shape) &&
                       extent_of(g, x, BATCH) * extent_of(g, x, GROUP) > 1;
    Id patches = patches_of(g, x, &window, for_weights ? BATCH : CHANNEL);

    Shape places = axes_between(SPACE, rank), taps = axes_between(rank, rank + space);
    Shape rows = with_axis(&places, for_weights ? space : 0, BATCH);
    Shape terms = with_axis(&taps, for_weights ? 0 : space, CHANNEL);
    Shape row_sizes = shape_pick(shape_of(g, patches), &rows);
    int64_t groups = extent_of(g, x, GROUP), m = shape_size(&row_sizes), n = extent_of(g, w, BATCH),
            k = shape_size_along(shape_of(g, patches), &terms);
    w = ir_transpose(
        g, w, joined(XJ_SHAPE(GROUP), with_axis(&places, for_weights ? 0 : space, CHANNEL), XJ_SHAPE(BATCH)));
    w = ir_reshape(g, w, XJ_SHAPE(groups, k, n));

    /* A depthwise layer is a product for each place and group, which leaves the groups last. */
    bool depthwise = groups > 1 && n <= MAX_DEPTHWISE_FEATURES;
    Shape order = depthwise ? shape_join(rows, XJ_SHAPE(GROUP)) : shape_join(XJ_SHAPE(GROUP), rows);
    Shape shape = shape_join(shape_pick(shape_of(g, patches), &order), XJ_SHAPE(n));
    Id args[] = {ir_reshape(g, ir_transpose(g, patches, shape_join(order, terms)),
                            depthwise ? XJ_SHAPE(m, groups, 1, k) : XJ_SHAPE(groups, m, k)),
                 depthwise ? ir_stretch(g, w, m) : w};
    Id y = ir_reshape(g, graph_add(g, OP_DOT, args, 2, attrs), shape);
    return ir_transpose(g, y, axes_inverse(shape_join(order, XJ_SHAPE(CHANNEL))));
}

static Id split_in_two(Graph *g, Id x, int axis, int64_t outer) {
    Shape shape = *shape_of(g, x);
    shape.dims[axis] /= outer;
    return ir_reshape(g, x, with_axis(&shape, axis, outer));
}

static Id join_with_next(Graph *g, Id x, int axis) {
    Shape shape = *shape_of(g, x);
    shape.dims[axis + 1] *= shape.dims[axis];
    return ir_reshape(g, x, without_axes(&shape, XJ_SHAPE(axis)));
}

static Id convolve(Graph *g, Id x, Id w, const Attrs *attrs);

/* With zeros between the image's elements, a place meets only every `spacing`-th tap. So each such phase is a
 * smaller convolution without zeros, and their results interleave. Phases with as many taps are done
 * together, as features. */
static Id convolve_by_phases(Graph *g, Id x, Id w, const Attrs *attrs, int i) {
    int axis = SPACE + i;
    int64_t spacing = attrs->spacings.dims[i], size = extent_of(g, w, axis), most = ceil_div(size, spacing);
    int64_t first = spacing - 1 - attrs->starts.dims[i], skipped = (first % spacing + spacing) % spacing;
    Attrs dense = *attrs;
    dense.spacings.dims[i] = 1;
    dense.starts.dims[i] = (skipped - first) / spacing;
    dense.shape.dims[i] = ceil_div(skipped + attrs->shape.dims[i], spacing);
    w = split_in_two(g, pad_along(g, w, zero_like(g, w), axis, 0, most * spacing - size, 1), axis, most);
    w = ir_move_axis(g, ir_flip(g, w, XJ_SHAPE(axis + 1)), axis + 1, BATCH);

    Id parts[2];
    int64_t short_phases = most * spacing - size;
    int count = 0;
    for (int is_long = !short_phases; is_long < 2; is_long++) {
        int64_t phases = is_long ? spacing - short_phases : short_phases;
        Id some = join_with_next(g, ir_slice_axis(g, w, BATCH, is_long * short_phases, phases), BATCH);
        Id y = convolve(g, x, ir_slice_axis(g, some, axis, 0, most - !is_long), &dense);
        parts[count++] = ir_move_axis(g, split_in_two(g, y, CHANNEL, phases), CHANNEL, axis + 1);
    }
    Id all = join_with_next(g, ir_concatenate(g, parts, count, axis + 1), axis);
    return ir_slice_axis(g, all, axis, skipped, attrs->shape.dims[i]);
}

static Id convolve(Graph *g, Id x, Id w, const Attrs *attrs) {
    Shape shape = shape_join(XJ_SHAPE(extent_of(g, x, GROUP), extent_of(g, x, BATCH), extent_of(g, w, BATCH)),
                             attrs->shape);
    if (!shape_size(&shape) || !shape_size(shape_of(g, x)) || !shape_size(shape_of(g, w)))
        return ir_full(g, (Type){attrs->dtype, shape}, 0);
    for (int i = 0; i < attrs->shape.rank; i++)
        if (attrs->spacings.dims[i] > 1 && attrs->steps.dims[i] == 1 && attrs->dilations.dims[i] == 1)
            return convolve_by_phases(g, x, w, attrs, i);
    return convolve_directly(g, x, w, attrs);
}

static bool is_convolution(const Node *node) { return node->op == OP_CONVOLUTION; }

static Id lower_node(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    (void)context;
    const Node *node = node_at(from, id);
    return is_convolution(node) ? convolve(to, args[0], args[1], node->attrs) : copy_node(to, from, id, args);
}

const Graph *lower_convolutions(Arena *arena, const Graph *g) {
    return graph_has(g, is_convolution) ? rewrite(arena, g, lower_node, NULL) : g;
}
