/* Shorthands for graph_add. Nothing here promotes or broadcasts unasked. */
#pragma once

#include "ir/graph.h"

/* ir_op(g, OP_ADD, x, y): any op that has no attributes. */
#define ir_op(g, op, ...) graph_add(g, op, (Id[]){__VA_ARGS__}, COUNT_OF(((Id[]){__VA_ARGS__})), NULL)

Id ir_constant(Graph *g, Type type, const void *data); /* copies the data */
Id ir_scalar(Graph *g, DType dtype, Bits bits);
Id ir_splat(Graph *g, Type type, Bits bits);
Id ir_full(Graph *g, Type type, double value);
Id ir_full_like(Graph *g, Id x, double value);
Id ir_iota(Graph *g, Type type, int axis);
Id ir_convert(Graph *g, Id x, DType dtype);
Id ir_bitcast(Graph *g, Id x, DType dtype);
Id ir_reinterpret(Graph *g, Id x, Type type);

/* These take real numbers too. */
Id ir_real(Graph *g, Id x);
Id ir_imag(Graph *g, Id x);
Id ir_conj(Graph *g, Id x);
Id ir_scale(Graph *g, Id x, Op op, Id real); /* multiplies or divides each part */

Id ir_fft(Graph *g, Id x, int axis, bool inverse);

static inline int64_t least_factor(int64_t n) {
    for (int64_t factor = 2; factor * factor <= n; factor++)
        if (n % factor == 0) return factor;
    return n;
}

/* exp(-2 pi i k / n), exact where it can be. */
double _Complex unit_root(int64_t k, int64_t n);
Id ir_complex_constant(Graph *g, Type type, const double _Complex *values);

/* For floats that are not negative: a power of two that brings each to where sums of squares neither overflow
 * nor underflow. It is 1 for most, and has no derivative. */
Id ir_rescaling(Graph *g, Id size);
static inline int unscaled_exponent(DType t) { return (exponent_bias(t) + 1) / 5; } /* the largest for 1 */

Id ir_broadcast(Graph *g, Id x, Shape shape, Shape axes);
Id ir_broadcast_to(Graph *g, Id x, Shape shape); /* by NumPy's rule */
Id ir_stretch(Graph *g, Id x, int64_t count);    /* along a new first axis */
Id ir_reshape(Graph *g, Id x, Shape shape);
Id ir_transpose(Graph *g, Id x, Shape axes);
Id ir_move_axis(Graph *g, Id x, int from, int to);
Id ir_swap_last(Graph *g, Id x); /* x.mT */
Id ir_slice(Graph *g, Id x, Shape shape, Shape starts, Shape steps);
Id ir_slice_axis(Graph *g, Id x, int axis, int64_t start, int64_t count);
Id ir_slice_every(Graph *g, Id x, int axis, int64_t start, int64_t count, int64_t step);
Id ir_flip(Graph *g, Id x, Shape axes);
Id ir_unslice(Graph *g, Id x, Shape shape, Shape starts, Shape steps); /* zeros, but for that slice */
Id ir_pad(Graph *g, Id x, Id scalar, Shape shape, Shape starts, Shape steps);
Id ir_concatenate(Graph *g, const Id *pieces, int count, int axis);
Id ir_gather(Graph *g, Id x, const Id *indices, int count, int batch, Shape sizes);
Id ir_clamp_index(Graph *g, Id index, int64_t last); /* to [0, last] */
Id ir_scatter(Graph *g, Id x, Id updates, const Id *indices, int count, int batch, Combine combine);

Id ir_reduce(Graph *g, Id x, Combine combine, Shape axes);
Id ir_cumulative(Graph *g, Id x, Combine combine, int axis, bool reverse);

/* The same two as trees of elementwise ops: a product by halves, and steps that each double how far back an
 * element has seen. */
Id ir_product_by_halves(Graph *g, Id x, const Shape *axes);
Id ir_cumulative_by_doubling(Graph *g, Id x, const Attrs *attrs);

Id ir_argsort(Graph *g, Id x, int64_t length, bool descending);
Id ir_dot(Graph *g, Id a, Id b);            /* to the operands' type */
Id ir_result(Graph *g, Id node, int index); /* `node` itself, if its op has one result */

/* Whether every element of `x` is one real constant, seen through views; if so, which. */
bool ir_is_splat(const Graph *g, Id x, Bits *bits);
