/* Shorthands for graph_add. */
#include "ir/build.h"

#include <math.h>

Id ir_constant(Graph *g, Type type, const void *data) {
    return graph_add(g, OP_CONSTANT, NULL, 0,
                     &(Attrs){.dtype = type.dtype, .shape = type.shape, .data = data});
}

Id ir_scalar(Graph *g, DType dtype, Bits bits) {
    return ir_constant(g, (Type){.dtype = dtype}, (Bits[]){bits, 0}); /* the zeros are an imaginary part */
}

Id ir_splat(Graph *g, Type type, Bits bits) {
    return ir_broadcast(g, ir_scalar(g, type.dtype, bits), type.shape, XJ_SCALAR_SHAPE);
}

Id ir_full(Graph *g, Type type, double value) { return ir_splat(g, type, bits_of_real(type.dtype, value)); }
Id ir_full_like(Graph *g, Id x, double value) { return ir_full(g, type_of(g, x), value); }

Id ir_iota(Graph *g, Type type, int axis) {
    return graph_add(g, OP_IOTA, NULL, 0, &(Attrs){.dtype = type.dtype, .shape = type.shape, .axis = axis});
}

Id ir_convert(Graph *g, Id x, DType dtype) {
    return dtype_of(g, x) == dtype ? x : graph_add(g, OP_CONVERT, &x, 1, &(Attrs){.dtype = dtype});
}

Id ir_bitcast(Graph *g, Id x, DType dtype) {
    return graph_add(g, OP_BITCAST, &x, 1, &(Attrs){.dtype = dtype});
}

Id ir_reinterpret(Graph *g, Id x, Type type) {
    if (node_at(g, x)->op == OP_REINTERPRET) x = node_at(g, x)->args[0];
    if (dtype_of(g, x) == type.dtype && !is_complex(type.dtype)) return ir_reshape(g, x, type.shape);
    return graph_add(g, OP_REINTERPRET, &x, 1, &(Attrs){.dtype = type.dtype, .shape = type.shape});
}

Id ir_real(Graph *g, Id x) { return is_complex(dtype_of(g, x)) ? ir_op(g, OP_REAL, x) : x; }
Id ir_imag(Graph *g, Id x) {
    return is_complex(dtype_of(g, x)) ? ir_op(g, OP_IMAG, x) : ir_full_like(g, x, 0);
}

Id ir_conj(Graph *g, Id x) {
    if (!is_complex(dtype_of(g, x))) return x;
    return ir_op(g, OP_COMPLEX, ir_real(g, x), ir_op(g, OP_NEG, ir_imag(g, x)));
}

Id ir_scale(Graph *g, Id x, Op op, Id real) {
    if (!is_complex(dtype_of(g, x))) return ir_op(g, op, x, real);
    return ir_op(g, OP_COMPLEX, ir_op(g, op, ir_real(g, x), real), ir_op(g, op, ir_imag(g, x), real));
}

Id ir_fft(Graph *g, Id x, int axis, bool inverse) {
    return graph_add(g, OP_FFT, &x, 1, &(Attrs){.axis = axis, .reverse = inverse});
}

/* The angle is taken from the nearest quarter turn. */
double _Complex unit_root(int64_t k, int64_t n) {
    k = (k % n + n) % n;
    int64_t quarters = (4 * k + n / 2) / n;
    long double angle = M_PI_2l * (long double)(4 * k - quarters * n) / (long double)n;
    double c = (double)cosl(angle), s = (double)sinl(angle), turning[] = {c, -s, -c, s};
    return __builtin_complex(turning[quarters % 4], turning[(quarters + 1) % 4]);
}

Id ir_complex_constant(Graph *g, Type type, const double _Complex *values) {
    return ir_convert(g, ir_constant(g, (Type){XJ_C128, type.shape}, values), type.dtype);
}

Id ir_rescaling(Graph *g, Id size) {
    DType dtype = dtype_of(g, size);
    Type word = {signed_like(dtype), *shape_of(g, size)};
    Bits one = bits_of_real(dtype, 1), reach = (Bits)unscaled_exponent(dtype) << fraction_bits(dtype);
    Id exponent =
        ir_op(g, OP_AND, ir_bitcast(g, size, word.dtype), ir_splat(g, word, bits_of_real(dtype, INFINITY)));
    Id wanted = ir_op(g, OP_MIN, ir_op(g, OP_MAX, exponent, ir_splat(g, word, one - reach)),
                      ir_splat(g, word, one + reach));
    return ir_bitcast(g, ir_op(g, OP_ADD, ir_op(g, OP_SUB, wanted, exponent), ir_splat(g, word, one)), dtype);
}

Id ir_broadcast(Graph *g, Id x, Shape shape, Shape axes) {
    return graph_add(g, OP_BROADCAST, &x, 1, &(Attrs){.shape = shape, .axes = axes});
}

Id ir_broadcast_to(Graph *g, Id x, Shape shape) {
    const Shape *from = shape_of(g, x);
    Shape kept = {0}, axes = {0};
    for (int i = 0; i < from->rank; i++) {
        int axis = i + shape.rank - from->rank;
        if (axis < 0 || (from->dims[i] != 1 && from->dims[i] != shape.dims[axis]))
            fail(XJ_INVALID_PROGRAM, "cannot broadcast %s to shape %s", type_text(dtype_of(g, x), from).at,
                 tuple_text(&shape).at);
        if (from->dims[i] != shape.dims[axis]) continue;
        shape_push(&kept, from->dims[i]);
        shape_push(&axes, axis);
    }
    return ir_broadcast(g, ir_reshape(g, x, kept), shape, axes);
}

Id ir_stretch(Graph *g, Id x, int64_t count) {
    const Shape *shape = shape_of(g, x);
    return ir_broadcast(g, x, shape_join(XJ_SHAPE(count), *shape), axes_between(1, shape->rank + 1));
}

Id ir_reshape(Graph *g, Id x, Shape shape) {
    return graph_add(g, OP_RESHAPE, &x, 1, &(Attrs){.shape = shape});
}
Id ir_transpose(Graph *g, Id x, Shape axes) {
    return graph_add(g, OP_TRANSPOSE, &x, 1, &(Attrs){.axes = axes});
}

Id ir_move_axis(Graph *g, Id x, int from, int to) {
    Shape others = axes_other_than(&XJ_SHAPE(from), shape_of(g, x)->rank);
    return ir_transpose(g, x, with_axis(&others, to, from));
}

Id ir_swap_last(Graph *g, Id x) {
    int rank = shape_of(g, x)->rank;
    REQUIRE(rank >= 2);
    return ir_move_axis(g, x, rank - 1, rank - 2);
}

Id ir_slice(Graph *g, Id x, Shape shape, Shape starts, Shape steps) {
    return graph_add(g, OP_SLICE, &x, 1, &(Attrs){.shape = shape, .starts = starts, .steps = steps});
}

Id ir_slice_every(Graph *g, Id x, int axis, int64_t start, int64_t count, int64_t step) {
    Shape shape = *shape_of(g, x), starts = shape_filled(shape.rank, 0), steps = shape_filled(shape.rank, 1);
    REQUIRE(axis >= 0 && axis < shape.rank);
    shape.dims[axis] = count;
    starts.dims[axis] = start;
    steps.dims[axis] = step;
    return ir_slice(g, x, shape, starts, steps);
}

Id ir_slice_axis(Graph *g, Id x, int axis, int64_t start, int64_t count) {
    return ir_slice_every(g, x, axis, start, count, 1);
}

Id ir_flip(Graph *g, Id x, Shape axes) {
    for (int i = 0; i < axes.rank; i++) {
        int64_t extent = shape_of(g, x)->dims[axes.dims[i]];
        x = ir_slice_every(g, x, (int)axes.dims[i], extent - 1, extent, -1);
    }
    return x;
}

Id ir_unslice(Graph *g, Id x, Shape shape, Shape starts, Shape steps) {
    for (int axis = 0; axis < shape.rank; axis++) {
        if (steps.dims[axis] > 0) continue;
        x = ir_flip(g, x, XJ_SHAPE(axis));
        starts.dims[axis] += (shape_of(g, x)->dims[axis] - 1) * steps.dims[axis];
        steps.dims[axis] *= -1;
    }
    return ir_pad(g, x, ir_scalar(g, dtype_of(g, x), 0), shape, starts, steps);
}

Id ir_pad(Graph *g, Id x, Id scalar, Shape shape, Shape starts, Shape steps) {
    return graph_add(g, OP_PAD, (Id[]){x, scalar}, 2,
                     &(Attrs){.shape = shape, .starts = starts, .steps = steps});
}

Id ir_concatenate(Graph *g, const Id *pieces, int count, int axis) {
    return graph_add(g, OP_CONCATENATE, pieces, count, &(Attrs){.axis = axis});
}

/* Adds a node whose operands are `arrays` (one or two), then the indices. */
static Id add_indexed(Graph *g, Op op, const Id *arrays, const Id *indices, int count, const Attrs *attrs) {
    if (count > XJ_MAX_RANK) fail(XJ_INVALID_PROGRAM, "%d indices are more than any array has axes", count);
    Id args[2 + XJ_MAX_RANK] = {arrays[0], arrays[1]};
    int first = arrays[1] ? 2 : 1;
    for (int i = 0; i < count; i++) args[first + i] = indices[i];
    return graph_add(g, op, args, first + count, attrs);
}

Id ir_gather(Graph *g, Id x, const Id *indices, int count, int batch, Shape sizes) {
    return add_indexed(g, OP_GATHER, (Id[]){x, 0}, indices, count, &(Attrs){.batch = batch, .sizes = sizes});
}

Id ir_clamp_index(Graph *g, Id index, int64_t last) {
    Id limit = ir_full_like(g, index, (double)last); /* saturates, which suits a narrow index */
    return ir_op(g, OP_MIN, ir_op(g, OP_MAX, index, ir_full_like(g, index, 0)), limit);
}

Id ir_scatter(Graph *g, Id x, Id updates, const Id *indices, int count, int batch, Combine combine) {
    Attrs attrs = {.batch = batch, .combine = combine};
    return add_indexed(g, OP_SCATTER, (Id[]){x, updates}, indices, count, &attrs);
}

Id ir_reduce(Graph *g, Id x, Combine combine, Shape axes) {
    return graph_add(g, OP_REDUCE, &x, 1, &(Attrs){.combine = combine, .axes = axes});
}

Id ir_cumulative(Graph *g, Id x, Combine combine, int axis, bool reverse) {
    return graph_add(g, OP_CUMULATIVE, &x, 1, &(Attrs){.combine = combine, .axis = axis, .reverse = reverse});
}

Id ir_product_by_halves(Graph *g, Id x, const Shape *axes) {
    Shape result = without_axes(shape_of(g, x), *axes);
    for (int i = 0; i < axes->rank; i++) {
        int axis = (int)axes->dims[i];
        for (int64_t length = shape_of(g, x)->dims[axis]; length != 1; length = shape_of(g, x)->dims[axis]) {
            int64_t half = MAX(1, ceil_div(length, 2));
            Shape even = *shape_of(g, x);
            even.dims[axis] = 2 * half;
            Id one = ir_full(g, (Type){.dtype = dtype_of(g, x)}, 1);
            x = ir_pad(g, x, one, even, shape_filled(even.rank, 0), shape_filled(even.rank, 1));
            Id low = ir_slice_axis(g, x, axis, 0, half);
            x = ir_op(g, OP_MUL, low, ir_slice_axis(g, x, axis, half, half));
        }
    }
    return ir_reshape(g, x, result);
}

Id ir_cumulative_by_doubling(Graph *g, Id x, const Attrs *attrs) {
    Type type = type_of(g, x);
    int64_t length = type.shape.dims[attrs->axis];
    Id identity = ir_scalar(g, type.dtype, combine_identity(attrs->combine, type.dtype));
    for (int64_t reach = 1; reach < length; reach *= 2) {
        Shape starts = shape_filled(type.shape.rank, 0);
        starts.dims[attrs->axis] = attrs->reverse ? 0 : reach;
        Id earlier = ir_slice_axis(g, x, attrs->axis, attrs->reverse ? reach : 0, length - reach);
        earlier = ir_pad(g, earlier, identity, type.shape, starts, shape_filled(starts.rank, 1));
        x = ir_op(g, combine_op(attrs->combine), x, earlier);
    }
    return x;
}

Id ir_argsort(Graph *g, Id x, int64_t length, bool descending) {
    return graph_add(g, OP_ARGSORT, &x, 1, &(Attrs){.length = length, .reverse = descending});
}

Id ir_dot(Graph *g, Id a, Id b) {
    return graph_add(g, OP_DOT, (Id[]){a, b}, 2, &(Attrs){.dtype = dtype_of(g, a)});
}

Id ir_result(Graph *g, Id node, int index) {
    if (!has_several_results(node_at(g, node)->op)) return node;
    return graph_add(g, OP_RESULT, &node, 1, &(Attrs){.index = index});
}

bool ir_is_splat(const Graph *g, Id x, Bits *bits) {
    /* Bounded, so that asking of each link in a long chain of views stays linear. */
    enum { MAX_VIEWS = 8 };
    const Node *node = node_at(g, x);
    for (int i = 0; i < MAX_VIEWS && op_class(node->op) == CLASS_VIEW && node->arg_count == 1; i++)
        node = node_at(g, node->args[0]);
    if (node->op != OP_CONSTANT || shape_size(node->shape) != 1) return false;
    *bits = bits_load(real_dtype(node->dtype), node->attrs->data, 0);
    return !is_complex(node->dtype) || !bits_load(real_dtype(node->dtype), node->attrs->data, 1);
}
