/* Derivatives of single nodes. An op that is linear is its own jvp, and has a transpose for its vjp. Any
 * other has a jvp made of linear ops, and its vjp is the vjp of that. As in JAX, a transpose does not
 * conjugate: a cotangent c stands for the function that takes a tangent t to real(c t). */
#include "ir/derivative.h"

#include "ir/linalg.h"

static Id add_like(Graph *g, const Node *node, const Id *args) {
    return graph_add(g, node->op, args, node->arg_count, node->attrs);
}

/* A reduce's result, spread back over its operand's shape. */
static Id unreduce(Graph *g, const Node *reduce, Id x) {
    const Shape *shape = shape_of(g, reduce->args[0]);
    return ir_broadcast(g, x, *shape, axes_other_than(&reduce->attrs->axes, shape->rank));
}

/* With the indices of a scatter node. */
static Id scatter_like(Graph *g, const Node *scatter, Id x, Id updates, Combine combine) {
    return ir_scatter(g, x, updates, scatter->args + 2, scatter->arg_count - 2, scatter->attrs->batch,
                      combine);
}

/* The windows of `x` that a scatter node writes; those that it drops hold anything. */
static Id gather_like(Graph *g, const Node *scatter, Id x) {
    const Shape *updates = shape_of(g, scatter->args[1]);
    Shape sizes = shape_range(updates, shape_of(g, scatter->args[2])->rank, updates->rank);
    return ir_gather(g, x, scatter->args + 2, scatter->arg_count - 2, scatter->attrs->batch, sizes);
}

static Id all_reduce_sum(Graph *g, Id x) {
    return ir_result(g, graph_add(g, OP_ALL_REDUCE, &x, 1, &(Attrs){.combine = COMBINE_SUM}), 0);
}

static bool is_linear(const Node *node) {
    Combine combine = node->attrs->combine;
    Op op = node->op;
    return op_class(op) == CLASS_VIEW || combine == COMBINE_SUM || combine == COMBINE_SET ||
           op == OP_CONVERT || op == OP_BARRIER || op == OP_ALL_GATHER || op == OP_COMPLEX || op == OP_REAL ||
           op == OP_IMAG || op == OP_REINTERPRET || op == OP_FFT;
}

/* ---- Forward ---- */

/* For an op that is linear in its float operands together. */
static Id linear_jvp(Graph *g, const Node *node, const Id *tangents) {
    Id *args = NEW(g->arena, Id, node->arg_count);
    for (int i = 0; i < node->arg_count; i++) {
        Type type = type_of(g, node->args[i]);
        args[i] = is_inexact(type.dtype) ? or_zeros(g, tangents[i], type) : node->args[i];
    }
    return add_like(g, node, args);
}

/* The elements that tie for a min or max share its derivative equally. A count is kept in f32 at least. */
static Id count_of(Graph *g, Id mask, DType dtype) { return ir_convert(g, mask, accumulator_dtype(dtype)); }

static Id share(Graph *g, Id total, Id count) {
    return ir_convert(g, ir_op(g, OP_DIV, ir_convert(g, total, dtype_of(g, count)), count),
                      dtype_of(g, total));
}

static Id reduce_extreme_jvp(Graph *g, Id id, Id tangent) {
    const Node *node = node_at(g, id);
    Id wins = ir_op(g, OP_EQ, node->args[0], unreduce(g, node, id));
    Id count = ir_reduce(g, count_of(g, wins, node->dtype), COMBINE_SUM, node->attrs->axes);
    return share(g, ir_reduce(g, only_where(g, wins, tangent), COMBINE_SUM, node->attrs->axes), count);
}

static Id scatter_extreme_jvp(Graph *g, Id id, const Id *tangents) {
    const Node *node = node_at(g, id);
    Id wins[2] = {ir_op(g, OP_EQ, node->args[0], id),
                  ir_op(g, OP_EQ, node->args[1], gather_like(g, node, id))};
    Id counts[2], parts[2];
    for (int i = 0; i < 2; i++) {
        counts[i] = count_of(g, wins[i], node->dtype);
        parts[i] = only_where(g, wins[i], or_zeros(g, tangents[i], type_of(g, node->args[i])));
    }
    Id count = scatter_like(g, node, counts[0], counts[1], COMBINE_SUM);
    return share(g, scatter_like(g, node, parts[0], parts[1], COMBINE_SUM), count);
}

/* A factor's derivative is the product of the others. So a place with no zero among its factors takes the
 * sum of their relative changes, one with a single zero that zero's change, and one with more, none. */
static Id scatter_product_jvp(Graph *g, Id id, const Id *tangents) {
    const Node *node = node_at(g, id);
    Id x = node->args[0], factors = node->args[1], by_x = 0;
    Id zeros = ir_full_like(g, x, 0), ones = ir_full_like(g, x, 1);
    if (tangents[0]) by_x = ir_op(g, OP_MUL, tangents[0], scatter_like(g, node, ones, factors, COMBINE_PROD));
    if (!tangents[1]) return by_x;
    Id is_zero = ir_op(g, OP_EQ, factors, ir_full_like(g, factors, 0));
    Id nonzero = ir_op(g, OP_SELECT, is_zero, ir_full_like(g, factors, 1), factors);
    Id zero_count = scatter_like(g, node, zeros, ir_convert(g, is_zero, node->dtype), COMBINE_SUM);
    Id zeros_met = gather_like(g, node, zero_count);
    Id counts = ir_op(g, OP_EQ, zeros_met, ir_convert(g, is_zero, node->dtype));
    Id changes = only_where(g, counts, ir_op(g, OP_DIV, tangents[1], nonzero));
    Id product = scatter_like(g, node, x, nonzero, COMBINE_PROD);
    return add_changes(g, by_x,
                       ir_op(g, OP_MUL, product, scatter_like(g, node, zeros, changes, COMBINE_SUM)));
}

/* The jvp of a product or cumulative node, through its expansion, which is right at zeros too. */
static Id expansion_jvp(Graph *g, const Node *node, Id tangent) {
    Arena *scratch = arena_new(g->arena);
    Graph *f = graph_new(scratch);
    adopt_origin(f, node);
    Id x = graph_input(f, NULL, type_of(g, node->args[0])), output, output_tangent;
    x = ir_convert(f, x, accumulator_dtype(node->dtype));
    x = node->op == OP_REDUCE ? ir_product_by_halves(f, x, &node->attrs->axes)
                              : ir_cumulative_by_doubling(f, x, node->attrs);
    graph_output(f, NULL, ir_convert(f, x, node->dtype));
    ir_jvp(g, f, node->args, &tangent, &output, &output_tangent);
    arena_free(scratch);
    return output_tangent;
}

static Id all_reduce_jvp(Graph *g, Id id, int index, Id tangent) {
    const Node *node = node_at(g, id);
    Id x = node->args[index], y = ir_result(g, id, index);
    if (node->attrs->combine == COMBINE_SUM) return all_reduce_sum(g, tangent);
    if (node->attrs->combine == COMBINE_PROD)
        return ir_op(g, OP_MUL, y, all_reduce_sum(g, ir_op(g, OP_DIV, tangent, x)));
    Id wins = ir_op(g, OP_EQ, x, y), count = all_reduce_sum(g, count_of(g, wins, dtype_of(g, x)));
    return share(g, all_reduce_sum(g, only_where(g, wins, tangent)), count);
}

static Id single_jvp(Graph *g, Id id, const Id *tangents) {
    const Node *node = node_at(g, id);
    bool product = node->attrs->combine == COMBINE_PROD;
    if (is_linear(node) || node->op == OP_SELECT) return linear_jvp(g, node, tangents);
    if (node->op == OP_SCATTER) return (product ? scatter_product_jvp : scatter_extreme_jvp)(g, id, tangents);
    if (node->op == OP_CUMULATIVE || product) return expansion_jvp(g, node, tangents[0]);
    if (node->op == OP_REDUCE) return reduce_extreme_jvp(g, id, tangents[0]);
    Id sum = 0;
    for (int i = 0; i < node->arg_count; i++) {
        if (!tangents[i]) continue;
        Id term =
            op_class(node->op) == CLASS_DOT
                ? add_like(g, node, (Id[]){i ? node->args[0] : tangents[0], i ? tangents[1] : node->args[1]})
                : times_partial(g, id, i, tangents[i]);
        sum = add_changes(g, sum, ir_convert(g, term, node->dtype));
    }
    return sum;
}

void node_jvp(Graph *g, Id id, const Id *tangents, Id *result_tangents) {
    const Node *node = node_at(g, id);
    if (node->op == OP_CUSTOM_CALL)
        fail(XJ_INVALID_PROGRAM,
             "the custom call '%s' has no derivative; pass its operands through stop_gradient",
             node->attrs->custom->name);
    if (op_class(node->op) == CLASS_LINALG) {
        linalg_jvp(g, id, tangents, result_tangents);
    } else if (node->op == OP_ALL_REDUCE) {
        for (int i = 0; i < node->arg_count; i++)
            if (tangents[i]) result_tangents[i] = all_reduce_jvp(g, id, i, tangents[i]);
    } else {
        result_tangents[0] = single_jvp(g, id, tangents);
    }
}

/* ---- Backward ---- */

static Id pad_transpose(Graph *g, const Node *node, int operand, Id change) {
    const Shape *part = shape_of(g, node->args[0]);
    if (operand == 0) return ir_slice(g, change, *part, node->attrs->starts, node->attrs->steps);
    Id filled = add_like(g, node, (Id[]){ir_full(g, (Type){XJ_BOOL, *part}, 0), ir_scalar(g, XJ_BOOL, 1)});
    return ir_reduce(g, only_where(g, filled, change), COMBINE_SUM, axes_between(0, part->rank));
}

/* Each window is moved inside x, as the gather did. */
static Id gather_transpose(Graph *g, const Node *node, Id change) {
    Id x = node->args[0], indices[XJ_MAX_RANK];
    int count = node->arg_count - 1, batch = node->attrs->batch;
    for (int i = 0; i < count; i++)
        indices[i] = ir_clamp_index(g, node->args[1 + i],
                                    shape_of(g, x)->dims[batch + i] - node->attrs->sizes.dims[i]);
    return ir_scatter(g, ir_full_like(g, x, 0), change, indices, count, batch, COMBINE_SUM);
}

/* Which elements of a scatter's updates reach its result: those of windows that are inside the array, and
 * that no later window sets again. */
static Id surviving_updates(Graph *g, const Node *node) {
    const Shape *updates = shape_of(g, node->args[1]), *index = shape_of(g, node->args[2]);
    Shape each = shape_range(index, node->attrs->batch, index->rank), leading = axes_between(0, index->rank);
    if (node->attrs->combine == COMBINE_SET && shape_size(&each) > 1) {
        DType dtype = shape_size(index) > INT32_MAX ? XJ_I64 : XJ_I32;
        Id numbers = ir_reshape(g, ir_iota(g, (Type){dtype, XJ_SHAPE(shape_size(index))}, 0), *index);
        numbers = ir_broadcast(g, numbers, *updates, leading);
        Id writers = scatter_like(g, node, ir_full(g, (Type){dtype, *node->shape}, -1), numbers, COMBINE_SET);
        return ir_op(g, OP_EQ, gather_like(g, node, writers), numbers);
    }
    Id inside = ir_full(g, (Type){XJ_BOOL, *index}, 1);
    for (int i = 0; i < node->arg_count - 2; i++) {
        Id start = node->args[2 + i];
        int64_t last = node->shape->dims[node->attrs->batch + i] - updates->dims[index->rank + i];
        inside = ir_op(g, OP_AND, inside, ir_op(g, OP_EQ, start, ir_clamp_index(g, start, last)));
    }
    return ir_broadcast(g, inside, *updates, leading);
}

static Id scatter_transpose(Graph *g, const Node *node, int operand, Id change) {
    if (operand == 1) {
        Id survives = surviving_updates(g, node);
        return only_where(g, survives, gather_like(g, node, change));
    }
    if (node->attrs->combine == COMBINE_SUM) return change;
    return scatter_like(g, node, change, ir_full_like(g, node->args[1], 0), COMBINE_SET);
}

static Id dot_transpose(Graph *g, const Node *node, int operand, Id change) {
    Id other = ir_swap_last(g, ir_convert(g, node->args[1 - operand], node->dtype));
    Id product = operand == 0 ? ir_dot(g, change, other) : ir_dot(g, other, change);
    return ir_convert(g, product, dtype_of(g, node->args[0]));
}

/* Solves start + spacing d = step p + dilation k for the operand's own coordinate. */
static Id convolution_transpose(Graph *g, const Node *node, int operand, Id change) {
    const Attrs *given = node->attrs;
    Type own = type_of(g, node->args[operand]);
    Attrs attrs = *given;
    attrs.shape = shape_range(&own.shape, 3, own.shape.rank);
    Id other = ir_move_axis(g, ir_convert(g, node->args[1 - operand], node->dtype), 1, 2);
    if (operand == 1) {
        attrs.steps = given->dilations;
        attrs.dilations = given->steps;
        Id product = graph_add(g, OP_CONVOLUTION, (Id[]){other, ir_move_axis(g, change, 1, 2)}, 2, &attrs);
        return ir_convert(g, ir_move_axis(g, product, 1, 2), own.dtype);
    }
    attrs.steps = given->spacings;
    attrs.spacings = given->steps;
    for (int i = 0; i < attrs.shape.rank; i++)
        attrs.starts.dims[i] =
            (shape_of(g, other)->dims[3 + i] - 1) * given->dilations.dims[i] - given->starts.dims[i];
    Id args[] = {change, ir_flip(g, other, axes_between(3, own.shape.rank))};
    return ir_convert(g, graph_add(g, OP_CONVOLUTION, args, 2, &attrs), own.dtype);
}

/* Every rank's result holds this rank's row, so that row collects from them all. */
static Id all_gather_transpose(Graph *g, const Node *node, Id change) {
    Id rank = graph_add(g, OP_RANK, NULL, 0, NULL);
    Shape row = *node->shape;
    row.dims[0] = 1;
    return ir_reshape(g, ir_gather(g, all_reduce_sum(g, change), &rank, 1, 0, row),
                      *shape_of(g, node->args[0]));
}

static Id transpose_of(Graph *g, Id id, int operand, Id change) {
    const Node *node = node_at(g, id);
    const Attrs *attrs = node->attrs;

    switch (node->op) {
    case OP_CONVERT:
    case OP_REAL: return ir_convert(g, change, dtype_of(g, node->args[0]));
    case OP_IMAG: return ir_op(g, OP_COMPLEX, ir_full_like(g, change, 0), ir_op(g, OP_NEG, change));
    case OP_COMPLEX: return operand ? ir_op(g, OP_NEG, ir_imag(g, change)) : ir_real(g, change);
    case OP_REINTERPRET: return ir_conj(g, ir_reinterpret(g, ir_conj(g, change), type_of(g, node->args[0])));
    case OP_FFT: return add_like(g, node, &change); /* its matrix is symmetric */
    case OP_BROADCAST:
        return ir_reduce(g, change, COMBINE_SUM, axes_other_than(&attrs->axes, node->shape->rank));
    case OP_RESHAPE: return ir_reshape(g, change, *shape_of(g, node->args[0]));
    case OP_TRANSPOSE: return ir_transpose(g, change, axes_inverse(attrs->axes));
    case OP_SLICE: return ir_unslice(g, change, *shape_of(g, node->args[0]), attrs->starts, attrs->steps);
    case OP_PAD: return pad_transpose(g, node, operand, change);
    case OP_GATHER: return gather_transpose(g, node, change);
    case OP_SCATTER: return scatter_transpose(g, node, operand, change);
    case OP_REDUCE: return unreduce(g, node, change);
    case OP_CUMULATIVE: return ir_cumulative(g, change, COMBINE_SUM, attrs->axis, !attrs->reverse);
    case OP_DOT: return dot_transpose(g, node, operand, change);
    case OP_CONVOLUTION: return convolution_transpose(g, node, operand, change);
    case OP_ALL_GATHER: return all_gather_transpose(g, node, change);
    case OP_BARRIER: return ir_op(g, OP_BARRIER, change);
    default: return times_partial(g, id, operand, change);
    }
}

/* Runs the node's jvp backwards, as a function of the tangents alone. */
static void vjp_through_jvp(Graph *g, Id id, const Id *result_cotangents, const bool *wanted,
                            Id *cotangents) {
    const Node *node = node_at(g, id);
    int count = node->arg_count, results = result_count(g, id);
    Arena *scratch = arena_new(g->arena);
    Graph *f = graph_new(g->arena); /* g may come to hold its sub-graphs */
    adopt_origin(f, node);
    Id *inner = NEW(scratch, Id, 2 * count), *outer = NEW(scratch, Id, 2 * count);
    Id *inner_results = NEW(scratch, Id, results), *found = NEW(scratch, Id, 2 * count);
    bool *is_tangent = NEW(scratch, bool, 2 * count);
    for (int i = 0; i < 2 * count; i++) {
        outer[i] = node->args[i % count]; /* a linear function's slope is the same anywhere */
        is_tangent[i] = i >= count && wanted[i - count];
        Id input = graph_input(f, NULL, type_of(g, outer[i]));
        inner[i] = i < count || is_tangent[i] ? input : 0;
    }
    node_jvp(f, add_like(f, node, inner), inner + count, inner_results);
    for (int i = 0; i < results; i++)
        graph_output(f, NULL, or_zeros(f, inner_results[i], result_type(g, id, i)));
    ir_vjp(g, f, outer, is_tangent, result_cotangents, found);
    for (int i = 0; i < count; i++) cotangents[i] = found[count + i];
    arena_free(scratch);
}

void node_vjp(Graph *g, Id id, const Id *result_cotangents, const bool *wanted, Id *cotangents) {
    const Node *node = node_at(g, id);
    if (node->op == OP_SOLVE || node->op == OP_TRIANGULAR_SOLVE) {
        linalg_solve_vjp(g, id, result_cotangents[0], wanted, cotangents);
        return;
    }
    if (!is_linear(node) && !is_elementwise(node->op) && op_class(node->op) != CLASS_DOT) {
        vjp_through_jvp(g, id, result_cotangents, wanted, cotangents);
        return;
    }
    int64_t start = 0;
    for (int i = 0; i < node->arg_count; i++) {
        if (node->op == OP_CONCATENATE) {
            int64_t length = shape_of(g, node->args[i])->dims[node->attrs->axis];
            if (wanted[i])
                cotangents[i] = ir_slice_axis(g, result_cotangents[0], node->attrs->axis, start, length);
            start += length;
        } else if (node->op == OP_ALL_REDUCE) {
            if (wanted[i] && result_cotangents[i]) cotangents[i] = all_reduce_sum(g, result_cotangents[i]);
        } else if (wanted[i]) {
            cotangents[i] = transpose_of(g, id, i, result_cotangents[0]);
        }
    }
}
