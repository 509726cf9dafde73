/* The derivatives of linear algebra. The two solves have a rule for each mode. The other ops have a forward
 * rule, which is linear in the tangent and built from solves and products, and so is transposed
 * by node_vjp. */
#include "ir/derivative.h"
#include "ir/linalg.h"

/* Up to this size, cofactors are the determinants of minors: costly, but smooth to any order where the matrix
 * is singular. */
enum { MAX_SIZE_FOR_MINORS = 4 };

static Id add(Graph *g, Id x, Id y) { return ir_op(g, OP_ADD, x, y); }
static Id subtract(Graph *g, Id x, Id y) { return ir_op(g, OP_SUB, x, y); }
static Id multiply(Graph *g, Id x, Id y) { return ir_op(g, OP_MUL, x, y); }
static Id divide(Graph *g, Id x, Id y) { return ir_op(g, OP_DIV, x, y); }
static Id minus_adjoint(Graph *g, Id x) { return subtract(g, x, matrix_adjoint(g, x)); }
static Id plus_adjoint(Graph *g, Id x) { return add(g, x, matrix_adjoint(g, x)); }
static Id adjoint_times(Graph *g, Id a, Id b) { return matrix_product(g, matrix_adjoint(g, a), b); }

/* x without its real part. */
static Id imaginary(Graph *g, Id x) {
    return ir_op(g, OP_COMPLEX, ir_full_like(g, ir_real(g, x), 0), ir_imag(g, x));
}

/* x / u, for an upper triangular u. */
static Id divide_by_upper(Graph *g, Id x, Id u) {
    return ir_swap_last(g, matrix_solve_triangular(g, ir_swap_last(g, u), ir_swap_last(g, x), true, false));
}

/* A region of `x`, in an identity matrix that is as large as x's longer side. */
static Id extend_with_eye(Graph *g, MatrixPart region, Id x) {
    const Shape *shape = shape_of(g, x);
    int axis = shape->rank - (row_count(shape) < column_count(shape) ? 2 : 1);
    int64_t size = MAX(row_count(shape), column_count(shape)), given = shape->dims[axis];
    Id eye = matrix_eye(g, matrix_type(type_of(g, x), size, size));
    Id pieces[] = {x, ir_slice_axis(g, eye, axis, given, size - given)};
    return matrix_select(g, region, ir_concatenate(g, pieces, 2, axis), eye);
}

/* The matrix P for which P a = L U. */
static Id permutation_matrix(Graph *g, Id lu) {
    Type type = result_type(g, lu, 0);
    int64_t m = row_count(&type.shape);
    Id columns = ir_iota(g, (Type){XJ_I32, matrix_type(type, m, m).shape}, type.shape.rank - 1);
    Id sources = spread_over(g, lu_permutation(g, ir_result(g, lu, 1), m), columns);
    return ir_convert(g, ir_op(g, OP_EQ, sources, columns), type.dtype);
}

/* ---- Determinants ---- */

static Id cofactors_from_minors(Graph *g, Id a) {
    Type type = type_of(g, a);
    int64_t n = row_count(&type.shape);
    int32_t places[MAX_SIZE_FOR_MINORS * MAX_SIZE_FOR_MINORS * MAX_SIZE_FOR_MINORS * MAX_SIZE_FOR_MINORS];
    double signs[MAX_SIZE_FOR_MINORS * MAX_SIZE_FOR_MINORS];
    int count = 0;
    for (int64_t left_out = 0; left_out < n * n; left_out++) {
        signs[left_out] = (left_out / n + left_out % n) % 2 ? -1 : 1;
        for (int32_t place = 0; place < n * n; place++)
            if (place / n != left_out / n && place % n != left_out % n) places[count++] = place;
    }
    Shape flat = XJ_SHAPE(shape_size(&type.shape) / (n * n), n * n),
          minors = XJ_SHAPE(flat.dims[0], n * n, n - 1, n - 1);
    Id index = ir_broadcast_to(g, ir_constant(g, (Type){XJ_I32, shape_range(&minors, 1, 4)}, places), minors);
    Id gathered = ir_gather(g, ir_reshape(g, a, flat), &index, 1, 1, XJ_SHAPE(1));
    Id sign = ir_convert(g, ir_constant(g, (Type){XJ_F64, XJ_SHAPE(n * n)}, signs), type.dtype);
    Id determinants = ir_op(g, OP_DET, ir_reshape(g, gathered, minors));
    return ir_reshape(g, multiply(g, determinants, ir_broadcast_to(g, sign, flat)), type.shape);
}

/* For each element, the product of those before it in its row; or of those after it. */
static Id exclusive_product(Graph *g, Id x, bool after) {
    Type one = type_of(g, x);
    int last = one.shape.rank - 1;
    int64_t n = one.shape.dims[last];
    one.shape.dims[last] = 1;
    Id pieces[2];
    pieces[after] = ir_full(g, one, 1);
    pieces[!after] = ir_slice_axis(g, x, last, after, n - 1);
    return ir_cumulative(g, ir_concatenate(g, pieces, 2, last), COMBINE_PROD, last, after);
}

/* adj(a) = adj(U) adj(L) adj(P), without dividing by U's diagonal d, which may hold zeros:
 * adj(U)[i, j] = prod(d[:i]) W[i, j] prod(d[j + 1:]), where W is the inverse of the unit triangular matrix
 * that holds U[i, j] prod(d[i + 1:j]). It is done in f64 or c128, for the range of these products. */
static Id cofactors_from_lu(Graph *g, Id a) {
    DType wide = is_complex(dtype_of(g, a)) ? XJ_C128 : XJ_F64;
    Id lu = ir_op(g, OP_LU, a), factors = ir_convert(g, ir_result(g, lu, 0), wide);
    Id d = matrix_diagonal(g, factors), ones = ir_full_like(g, factors, 1);
    Id between =
        exclusive_product(g, matrix_select(g, STRICTLY_UPPER, spread_as_rows(g, d, factors), ones), false);

    Id x = matrix_solve_triangular(g, factors, ir_convert(g, permutation_matrix(g, lu), wide), true, true);
    x = multiply(g, spread_over(g, exclusive_product(g, d, true), x), x);
    x = matrix_solve_triangular(g, multiply(g, factors, between), x, false, true);
    x = multiply(g, spread_over(g, exclusive_product(g, d, false), x), x);
    Id parity = reduce_last_axes(g, lu_signed_pivots(g, ones, ir_result(g, lu, 1)), COMBINE_PROD, 1);
    return ir_convert(g, ir_swap_last(g, multiply(g, spread_over(g, parity, x), x)), dtype_of(g, a));
}

static Id det_tangent(Graph *g, Id a, Id da) {
    bool small = row_count(shape_of(g, a)) <= MAX_SIZE_FOR_MINORS;
    Id cofactors = small ? cofactors_from_minors(g, a) : cofactors_from_lu(g, a);
    return reduce_last_axes(g, multiply(g, cofactors, da), COMBINE_SUM, 2);
}

/* The logarithm of a complex determinant turns its sign by its imaginary part. */
static void slogdet_tangents(Graph *g, Id slogdet, Id da, Id *tangents) {
    Id inverse = ir_op(g, OP_SOLVE, node_at(g, slogdet)->args[0], matrix_eye(g, type_of(g, da)));
    Id change = reduce_last_axes(g, multiply(g, ir_swap_last(g, inverse), da), COMBINE_SUM, 2);
    if (is_complex(dtype_of(g, da)))
        tangents[0] = multiply(g, ir_result(g, slogdet, 0), imaginary(g, change));
    tangents[1] = ir_real(g, change);
}

/* ---- Factorisations ---- */

/* With L and U made square, L \ (P da) / U is (L \ dL) + (dU / U), which lie in different triangles. */
static Id lu_tangent(Graph *g, Id lu, Id da) {
    Id factors = ir_result(g, lu, 0);
    int64_t m = row_count(shape_of(g, da)), n = column_count(shape_of(g, da)), k = MIN(m, n);
    Id l = extend_with_eye(g, STRICTLY_LOWER, matrix_corner(g, factors, m, k));
    Id u = extend_with_eye(g, UPPER, matrix_corner(g, factors, k, n));
    Id permuted = matrix_product(g, permutation_matrix(g, lu), da);
    Id both = divide_by_upper(g, matrix_solve_triangular(g, l, permuted, true, true), u);
    return add(g, matrix_product(g, l, matrix_keep(g, STRICTLY_LOWER, both)),
               matrix_product(g, matrix_keep(g, UPPER, both), u));
}

/* L \ da / L' is X + X' for the lower triangular X = L \ dL. */
static Id cholesky_tangent(Graph *g, Id l, Id da) {
    Id both = divide_by_upper(g, matrix_solve_triangular(g, l, matrix_mirror(g, da), true, false),
                              matrix_adjoint(g, l));
    Id x = matrix_select(g, DIAGONAL, multiply(g, both, ir_full_like(g, both, 0.5)),
                         matrix_keep(g, LOWER, both));
    return matrix_product(g, l, x);
}

/* Q' da / R is Q' dQ + dR / R: the first is skew-symmetric, and the second upper triangular. */
static void qr_tangents(Graph *g, Id qr, Id da, Id *tangents) {
    Id q = ir_result(g, qr, 0), r = ir_result(g, qr, 1);
    int64_t m = row_count(shape_of(g, q)), k = column_count(shape_of(g, q));
    Id divided = divide_by_upper(g, matrix_corner(g, da, m, k), matrix_corner(g, r, k, k));
    Id both = adjoint_times(g, q, divided);
    Id skew = minus_adjoint(g, matrix_keep(g, STRICTLY_LOWER, both));
    if (is_complex(dtype_of(g, da))) skew = matrix_select(g, DIAGONAL, imaginary(g, both), skew);
    tangents[0] = add(g, divided, matrix_product(g, q, subtract(g, skew, both)));
    tangents[1] = matrix_keep(g, UPPER, subtract(g, adjoint_times(g, q, da), matrix_product(g, skew, r)));
}

/* x[i, j] / (values[j] - values[i]), and 0 on the diagonal. */
static Id divide_by_gaps(Graph *g, Id x, Id values) {
    Id gaps = subtract(g, spread_as_rows(g, values, x), spread_over(g, values, x));
    gaps = matrix_select(g, DIAGONAL, ir_full_like(g, gaps, 1), gaps);
    Id quotient = divide(g, x, ir_convert(g, gaps, dtype_of(g, x)));
    return matrix_select(g, DIAGONAL, ir_full_like(g, x, 0), quotient);
}

/* The real part of the diagonal of left' right. */
static Id column_products(Graph *g, Id left, Id right) {
    return ir_reduce(g, ir_real(g, multiply(g, ir_conj(g, left), right)), COMBINE_SUM,
                     XJ_SHAPE(shape_of(g, left)->rank - 2));
}

static void eigh_tangents(Graph *g, Id a, Id da, bool vectors, Id *tangents) {
    Id eigh = graph_add(g, OP_EIGH, &a, 1, &(Attrs){.vectors = true}), v = ir_result(g, eigh, 1);
    Id moved = matrix_product(g, matrix_mirror(g, da), v);
    tangents[0] = column_products(g, v, moved);
    if (vectors)
        tangents[1] =
            matrix_product(g, v, divide_by_gaps(g, adjoint_times(g, v, moved), ir_result(g, eigh, 0)));
}

/* Each vector keeps a length of 1, and its largest element stays real, as LAPACK has them. */
static void eig_tangents(Graph *g, Id eig, Id da, Id *tangents) {
    const Node *node = node_at(g, eig);
    if (node->attrs->complete)
        fail(XJ_UNSUPPORTED, "left eigenvectors have no derivative here: use those of a.T");
    if (!node->attrs->vectors) eig = graph_add(g, OP_EIG, node->args, 1, &(Attrs){.vectors = true});
    Id v = ir_result(g, eig, 1);
    Id inner = ir_op(g, OP_SOLVE, v, matrix_product(g, ir_convert(g, da, dtype_of(g, v)), v));
    tangents[0] = matrix_diagonal(g, inner);
    if (!node->attrs->vectors) return;
    Id dv = matrix_product(g, v, divide_by_gaps(g, inner, ir_result(g, eig, 0)));
    int axis = shape_of(g, v)->rank - 2;
    Id row = spread_as_rows(g, ir_reduce(g, ir_op(g, OP_ABS, v), COMBINE_ARGMAX, XJ_SHAPE(axis)), v);
    Id peak = ir_op(g, OP_EQ, row, ir_iota(g, type_of(g, row), axis));
    Id turns = divide(g, only_where(g, peak, ir_imag(g, dv)),
                      ir_op(g, OP_SELECT, peak, ir_real(g, v), ir_full_like(g, ir_real(g, v), 1)));
    Id drift =
        ir_op(g, OP_COMPLEX, column_products(g, v, dv), ir_reduce(g, turns, COMBINE_SUM, XJ_SHAPE(axis)));
    tangents[1] = subtract(g, dv, multiply(g, v, spread_as_rows(g, drift, v)));
}

/* The tangent of the left singular vectors `u`, given `moved` = da v. A complex pair of vectors has a phase
 * to keep in step, which one of them `turns` for. */
static Id singular_vectors_tangent(Graph *g, Id u, Id s, Id moved, bool turns) {
    Id inner = adjoint_times(g, u, moved);
    Id sums = plus_adjoint(g, spread_as_rows(g, s, inner));
    /* Dividing by the sums first keeps every step to the size of s or its inverse. */
    Id shares =
        divide(g, spread_as_rows(g, s, inner), matrix_select(g, DIAGONAL, ir_full_like(g, sums, 1), sums));
    Id rotation = divide_by_gaps(g, plus_adjoint(g, ir_scale(g, inner, OP_MUL, shares)), s);
    if (turns)
        rotation = matrix_select(
            g, DIAGONAL, ir_scale(g, imaginary(g, inner), OP_DIV, spread_as_rows(g, s, inner)), rotation);
    Id within = matrix_product(g, u, rotation);
    if (row_count(shape_of(g, u)) == column_count(shape_of(g, u))) return within;
    return add(g, within,
               ir_scale(g, subtract(g, moved, matrix_product(g, u, inner)), OP_DIV, spread_as_rows(g, s, u)));
}

static void svd_tangents(Graph *g, Id svd, Id da, Id *tangents) {
    const Node *node = node_at(g, svd);
    if (!node->attrs->vectors) svd = graph_add(g, OP_SVD, node->args, 1, &(Attrs){.vectors = true});
    Id s = ir_result(g, svd, 0), u = ir_result(g, svd, 1), v = matrix_adjoint(g, ir_result(g, svd, 2));
    Id moved = matrix_product(g, da, v);
    tangents[0] = column_products(g, u, moved);
    if (!node->attrs->vectors) return;
    tangents[1] = singular_vectors_tangent(g, u, s, moved, is_complex(dtype_of(g, u)));
    tangents[2] = matrix_adjoint(g, singular_vectors_tangent(g, v, s, adjoint_times(g, da, u), false));
}

static void check_unique_vectors(const Node *node, const Shape *a) {
    bool extra = node->op == OP_QR ? row_count(a) > column_count(a)
                                   : node->attrs->vectors && row_count(a) != column_count(a);
    if (node->attrs->complete && extra)
        fail(XJ_INVALID_PROGRAM,
             "the extra vectors of a complete %s are not unique, and have no derivative: pass %s",
             op_info[node->op].name, node->op == OP_QR ? "mode=\"reduced\"" : "full_matrices=False");
}

/* ---- Solves ---- */

/* The part of a matrix that a solve reads. */
static Id part_read(Graph *g, const Node *solve, Id x) {
    if (solve->op == OP_SOLVE) return x;
    if (solve->attrs->lower) return matrix_keep(g, solve->attrs->unit_diagonal ? STRICTLY_LOWER : LOWER, x);
    return matrix_keep(g, solve->attrs->unit_diagonal ? STRICTLY_UPPER : UPPER, x);
}

static Id solve_tangent(Graph *g, Id x, Id da, Id db) {
    const Node *node = node_at(g, x);
    if (da) {
        Id pushed = matrix_product(g, part_read(g, node, da), x);
        db = db ? subtract(g, db, pushed) : ir_op(g, OP_NEG, pushed);
    }
    return graph_add(g, node->op, (Id[]){node->args[0], db}, 2, node->attrs);
}

void linalg_solve_vjp(Graph *g, Id x, Id cotangent, const bool *wanted, Id *cotangents) {
    const Node *node = node_at(g, x);
    Attrs transposed = *node->attrs;
    transposed.lower = node->op == OP_TRIANGULAR_SOLVE && !transposed.lower;
    Id pulled = graph_add(g, node->op, (Id[]){ir_swap_last(g, node->args[0]), cotangent}, 2, &transposed);
    cotangents[1] = wanted[1] ? pulled : 0;
    if (wanted[0])
        cotangents[0] = part_read(g, node, matrix_product(g, ir_op(g, OP_NEG, pulled), ir_swap_last(g, x)));
}

/* ---- The rules ---- */

void linalg_jvp(Graph *g, Id id, const Id *tangents, Id *result_tangents) {
    const Node *node = node_at(g, id);
    Id a = node->args[0], da = tangents[0];

    if (shape_size(shape_of(g, a)) == 0) return;
    check_unique_vectors(node, shape_of(g, a));
    switch (node->op) {
    case OP_LU: result_tangents[0] = lu_tangent(g, id, da); break;
    case OP_DET: result_tangents[0] = det_tangent(g, a, da); break;
    case OP_SLOGDET: slogdet_tangents(g, id, da, result_tangents); break;
    case OP_SOLVE:
    case OP_TRIANGULAR_SOLVE: result_tangents[0] = solve_tangent(g, id, da, tangents[1]); break;
    case OP_CHOLESKY: result_tangents[0] = cholesky_tangent(g, id, da); break;
    case OP_QR: qr_tangents(g, id, da, result_tangents); break;
    case OP_EIGH: eigh_tangents(g, a, da, node->attrs->vectors, result_tangents); break;
    case OP_EIG: eig_tangents(g, id, da, result_tangents); break;
    case OP_SVD: svd_tangents(g, id, da, result_tangents); break;
    default:
        fail(XJ_UNSUPPORTED, "%s has no derivative: differentiate the linalg function that it came from",
             op_info[node->op].name);
    }
}
