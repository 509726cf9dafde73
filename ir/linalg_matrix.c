/* Shorthands for batches of matrices, and what follows from a packed factorisation. */
#include "ir/linalg.h"

/* Up to this many row swaps are unrolled, and so fuse into one kernel; more become a loop. */
enum { MAX_UNROLLED_SWAPS = 32 };

Id spread_over(Graph *g, Id x, Id like) {
    return ir_broadcast(g, x, *shape_of(g, like), axes_between(0, shape_of(g, x)->rank));
}

Id spread_as_rows(Graph *g, Id x, Id like) {
    const Shape *shape = shape_of(g, like);
    return ir_broadcast(g, x, *shape, axes_other_than(&XJ_SHAPE(shape->rank - 2), shape->rank));
}

Id reduce_last_axes(Graph *g, Id x, Combine combine, int count) {
    int rank = shape_of(g, x)->rank;
    return ir_reduce(g, x, combine, axes_between(rank - count, rank));
}

Id matrix_select(Graph *g, MatrixPart region, Id inside, Id outside) {
    Type positions = {XJ_I32, *shape_of(g, inside)};
    Id row = ir_iota(g, positions, positions.shape.rank - 2);
    Id column = ir_iota(g, positions, positions.shape.rank - 1);
    Op test = region == DIAGONAL ? OP_EQ : region == LOWER || region == UPPER ? OP_LE : OP_LT;
    bool below = region == LOWER || region == STRICTLY_LOWER;
    return ir_op(g, OP_SELECT, below ? ir_op(g, test, column, row) : ir_op(g, test, row, column), inside,
                 outside);
}

Id matrix_keep(Graph *g, MatrixPart region, Id x) {
    return matrix_select(g, region, x, ir_full_like(g, x, 0));
}
Id matrix_eye(Graph *g, Type type) { return matrix_keep(g, DIAGONAL, ir_full(g, type, 1)); }
Id matrix_adjoint(Graph *g, Id x) { return ir_conj(g, ir_swap_last(g, x)); }

Id matrix_mirror(Graph *g, Id x) {
    Id mirrored = matrix_select(g, LOWER, x, matrix_adjoint(g, x));
    if (!is_complex(dtype_of(g, x))) return mirrored;
    return matrix_select(g, DIAGONAL, ir_convert(g, ir_real(g, x), dtype_of(g, x)), mirrored);
}

Id matrix_diagonal(Graph *g, Id x) {
    const Shape *shape = shape_of(g, x);
    int64_t rows = row_count(shape), columns = column_count(shape);
    Id flat = ir_reshape(g, x, shape_join(batch_shape(shape), XJ_SHAPE(rows * columns)));
    return ir_slice_every(g, flat, shape->rank - 2, 0, MIN(rows, columns), columns + 1);
}

Id matrix_corner(Graph *g, Id x, int64_t rows, int64_t columns) {
    int rank = shape_of(g, x)->rank;
    return ir_slice_axis(g, ir_slice_axis(g, x, rank - 2, 0, rows), rank - 1, 0, columns);
}

Id matrix_product(Graph *g, Id a, Id b) {
    Policy outer = g->policy;
    g->policy.precision = XJ_PRECISION_FULL;
    Id product = ir_dot(g, a, b);
    g->policy = outer;
    return product;
}

Id matrix_solve_triangular(Graph *g, Id a, Id b, bool lower, bool unit_diagonal) {
    Attrs attrs = {.lower = lower, .unit_diagonal = unit_diagonal};
    return graph_add(g, OP_TRIANGULAR_SOLVE, (Id[]){a, b}, 2, &attrs);
}

/* Where the rows at `places` go when row `k` (a scalar) is swapped with row `other` (one for each matrix). */
static Id apply_swap(Graph *g, Id places, Id k, Id other) {
    k = spread_over(g, k, places);
    other = spread_over(g, other, places);
    Id rest = ir_op(g, OP_SELECT, ir_op(g, OP_EQ, places, other), k, places);
    return ir_op(g, OP_SELECT, ir_op(g, OP_EQ, places, k), other, rest);
}

/* Follows each row of the factors back through the swaps, from the last. */
Id lu_permutation(Graph *g, Id swaps, int64_t rows) {
    int last = shape_of(g, swaps)->rank - 1;
    int64_t count = shape_of(g, swaps)->dims[last];
    Type batch = {XJ_I32, shape_range(shape_of(g, swaps), 0, last)}, type = batch;
    shape_push(&type.shape, rows);
    Id places = ir_iota(g, type, last);
    if (count <= MAX_UNROLLED_SWAPS) {
        for (int64_t k = count - 1; k >= 0; k--) {
            Id other = ir_reshape(g, ir_slice_axis(g, swaps, last, k, 1), batch.shape);
            places = apply_swap(g, places, ir_scalar(g, XJ_I32, (Bits)k), other);
        }
        return places;
    }
    Graph *body = graph_new(g->arena);
    Id carried = graph_input(body, NULL, type);
    Id k = graph_input(body, NULL, (Type){.dtype = XJ_I32});
    graph_output(body, NULL, apply_swap(body, carried, k, graph_input(body, NULL, batch)));
    Id args[] = {places, ir_iota(g, (Type){XJ_I32, XJ_SHAPE(count)}, 0), ir_move_axis(g, swaps, last, 0)};
    Attrs loop = {.carries = 1, .scanned = 2, .length = count, .reverse = true, .body = body};
    return ir_result(g, graph_add(g, OP_SCAN, args, COUNT_OF(args), &loop), 0);
}

Id lu_signed_pivots(Graph *g, Id factors, Id swaps) {
    Id diagonal = matrix_diagonal(g, factors);
    Id stayed = ir_op(g, OP_EQ, swaps, ir_iota(g, type_of(g, swaps), shape_of(g, swaps)->rank - 1));
    return ir_op(g, OP_SELECT, stayed, diagonal, ir_op(g, OP_NEG, diagonal));
}

static Id householder_vectors(Graph *g, Id packed, Id scales) {
    Type type = type_of(g, packed);
    int64_t m = row_count(&type.shape), k = shape_of(g, scales)->dims[type.shape.rank - 2];
    return matrix_select(g, STRICTLY_LOWER, matrix_corner(g, packed, m, k),
                         matrix_eye(g, matrix_type(type, m, k)));
}

/* The product is I - V T V', where T is upper triangular and (I + diag(scales) triu(V'V, 1)) T =
 * diag(scales). So it is products and a triangular solve, which are batched on every device. `shadow` is V'
 * x. */
static Id reflect(Graph *g, Id v, Id scales, Id x, Id shadow, bool adjoint) {
    Id gram = matrix_product(g, matrix_adjoint(g, v), v);
    if (adjoint) scales = ir_conj(g, scales);
    Id weights =
        matrix_solve_triangular(g, ir_op(g, OP_MUL, spread_over(g, scales, gram), gram),
                                ir_op(g, OP_MUL, spread_over(g, scales, shadow), shadow), adjoint, true);
    return ir_op(g, OP_SUB, x, matrix_product(g, v, weights));
}

Id householder_product(Graph *g, Id packed, Id scales, int64_t columns) {
    Id v = householder_vectors(g, packed, scales);
    Id eye = matrix_eye(g, matrix_type(type_of(g, v), row_count(shape_of(g, v)), columns));
    return reflect(g, v, scales, eye,
                   matrix_adjoint(g, matrix_corner(g, v, columns, column_count(shape_of(g, v)))), false);
}

Id householder_apply(Graph *g, Id packed, Id scales, Id x, bool adjoint) {
    Id v = householder_vectors(g, packed, scales);
    return reflect(g, v, scales, x, matrix_product(g, matrix_adjoint(g, v), x), adjoint);
}
