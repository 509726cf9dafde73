/* The `linalg.` functions. */
#include "ir/linalg.h"
#include "frontend/library.h"
#include "frontend/load.h"

#include <math.h>
#include <string.h>

/* Whether a string argument is `name`. */
static bool is_named(Object x, const char *name) { return x.kind == KIND_STRING && !strcmp(x.string, name); }

static Id float_operand(GraphBuilder *b, Object x) { return array_id_as(b, x, promote_inexact(&x, 1).dtype); }
static Object result_of(GraphBuilder *b, Id node, int index) {
    return array_of(b, ir_result(b->ir, node, index));
}

static Object named(Object tuple, const char *const *fields) {
    tuple.items->fields = fields;
    return tuple;
}

/* The operand of `op`, checked before any view of it is taken, so that a message names it as the user wrote
 * it. */
static Id checked_operand(GraphBuilder *b, Op op, Object x) {
    Id a = float_operand(b, x);
    Type type = type_of(b->ir, a), results[MAX_LINALG_RESULTS];
    linalg_result_types(op, (Type[]){type, type}, &(Attrs){0}, results);
    return a;
}

/* A matrix whose lower triangle is that of x's symmetric part, or else holds x's lower or upper triangle. */
static Id symmetric_operand(GraphBuilder *b, Op op, Object x, bool symmetrize, bool upper) {
    Graph *g = b->ir;
    Id a = checked_operand(b, op, x);
    if (!symmetrize) return upper ? matrix_adjoint(g, a) : a;
    /* a + a.T could overflow, and halving each could lose a subnormal's last bit. */
    return ir_op(g, OP_FMA, ir_op(g, OP_SUB, a, matrix_adjoint(g, a)), ir_full_like(g, a, -0.5), a);
}

static BODY(det) { return array_of(b, ir_op(b->ir, OP_DET, float_operand(b, args[0]))); }

static BODY(slogdet) {
    static const char *const fields[] = {"sign", "logabsdet"};
    if (!is_none(args[1]) && !is_named(args[1], "lu"))
        fail(XJ_UNSUPPORTED, "slogdet's only method is \"lu\"");
    Id node = ir_op(b->ir, OP_SLOGDET, float_operand(b, args[0]));
    return named(TUPLE(b, result_of(b, node, 0), result_of(b, node, 1)), fields);
}

/* ---- Solves ---- */

/* Solves with one matrix for a whole batch of right-hand sides, as further columns: it is factored once. */
static Id solve_shared(Graph *g, Op op, Id a, Id sides, const Attrs *attrs) {
    int rows_axis = shape_of(g, sides)->rank - 2;
    int64_t n = row_count(shape_of(g, a));
    Id moved = ir_move_axis(g, sides, rows_axis, 0);
    Shape shape = *shape_of(g, moved), rest = shape_range(&shape, 1, shape.rank);
    Id args[] = {ir_reshape(g, a, XJ_SHAPE(n, n)), ir_reshape(g, moved, XJ_SHAPE(n, shape_size(&rest)))};
    return ir_move_axis(g, ir_reshape(g, graph_add(g, op, args, 2, attrs), shape), 0, rows_axis);
}

static Object solve_with(GraphBuilder *b, Op op, Object left, Object right, bool vectors,
                         const Attrs *attrs) {
    Graph *g = b->ir;
    DType dtype = promote_inexact(OBJECTS(left, right)).dtype;
    Id a = checked_operand(b, op, array_from(b, left, dtype)), sides = array_id_as(b, right, dtype);
    Shape shape = *shape_of(g, sides);
    if (vectors) shape_push(&shape, 1);
    int64_t n = row_count(shape_of(g, a));
    if (shape.rank < 2 || row_count(&shape) != n)
        FAIL("cannot solve %s for %s: the right-hand side needs %lld rows", object_text(left).at,
             object_text(right).at, (long long)n);

    Shape own = batch_shape(shape_of(g, a)), other = batch_shape(&shape),
          batch = broadcast_shapes(&own, &other);
    sides =
        ir_broadcast_to(g, ir_reshape(g, sides, shape), shape_join(batch, XJ_SHAPE(n, column_count(&shape))));
    Id x;
    if (shape_size(&own) == 1)
        x = solve_shared(g, op, a, sides, attrs);
    else
        x = graph_add(g, op, (Id[]){ir_broadcast_to(g, a, shape_join(batch, XJ_SHAPE(n, n))), sides}, 2,
                      attrs);
    return array_of(b, vectors ? ir_reshape(g, x, shape_join(batch, XJ_SHAPE(n))) : x);
}

static BODY(solve) { return solve_with(b, OP_SOLVE, args[0], args[1], array_rank(args[1]) == 1, NULL); }

static BODY(inv) {
    Id a = checked_operand(b, OP_SOLVE, args[0]);
    return array_of(b, ir_op(b->ir, OP_SOLVE, a, matrix_eye(b->ir, type_of(b->ir, a))));
}

static BODY(solve_triangular) {
    Object a = args[0], trans = args[2];
    bool numbered = is_whole(trans) && trans.integer >= 0 && trans.integer <= 2;
    bool transposed = numbered ? trans.integer != 0 : is_named(trans, "T") || is_named(trans, "C");
    if (!numbered && !transposed && !is_named(trans, "N"))
        FAIL("trans must be 0, 1, 2, \"N\", \"T\" or \"C\", not %s", object_text(trans).at);
    if (transposed) a = array_of(b, ir_swap_last(b->ir, checked_operand(b, OP_TRIANGULAR_SOLVE, a)));
    if (numbered ? trans.integer == 2 : is_named(trans, "C")) a = CALL(b, "conj", a);
    Attrs attrs = {.lower = (args[3].integer != 0) != transposed, .unit_diagonal = args[4].integer};
    bool vectors = array_rank(args[1]) == 1 || array_rank(args[1]) == array_rank(a) - 1;
    return solve_with(b, OP_TRIANGULAR_SOLVE, a, args[1], vectors, &attrs);
}

/* Gaussian elimination, which takes the larger of two rows as its pivot. Rows are along the first axis. */
static const char tridiagonal_recipe[] =
    "def eliminate(row, below):\n"
    "    row, swap = (row[0], row[1], 0, row[2]), abs(below[0]) > abs(row[0])\n"
    "    top = [where(swap, p, q) for p, q in zip(below, row)]\n"
    "    rest = [where(swap, q, p) for p, q in zip(below, row)]\n"
    "    return [p - rest[0] / top[0] * q for p, q in zip(rest[1:], top[1:])], top\n"
    "def substitute(later, row):\n"
    "    x = (row[3] - row[1] * later[0] - row[2] * later[1]) / row[0]\n"
    "    return (x, later[0]), x\n"
    "dl, d, du, b = [moveaxis(x, -2, 0) for x in (dl[..., None], d[..., None], du[..., None], b)]\n"
    "ended = lambda x, value: concatenate([x, full_like(x, value, shape=(1, *x.shape[1:]))])\n"
    "du = ended(du[:-1], 0)\n"
    "below = [ended(x[1:], value) for x, value in zip((dl, d, du, b), (0, 1, 0, 0))]\n"
    "upper = scan(eliminate, [d[0], du[0], b[0]], below)[1]\n"
    "x = scan(substitute, (zeros_like(b[0]),) * 2, upper, reverse=True)[1]\n"
    "result = moveaxis(where(any(upper[0] == 0, axis=0), nan, x), 0, -2)\n";

static BODY(tridiagonal_solve) {
    static const char *const names[] = {"dl", "d", "du", "b"};
    DType dtype = promote_inexact(args, 4).dtype;
    const Shape *sides = array_shape(args[3]);
    Shape band = shape_range(sides, 0, sides->rank - 1);
    Object given[4];
    for (int i = 0; i < 4; i++) {
        if (i < 3 && (!band.rank || !shape_equal(array_shape(args[i]), &band)))
            FAIL("tridiagonal_solve needs diagonals [.., n] and right-hand sides [.., n, k], not %s and %s",
                 object_text(args[i]).at, object_text(args[3]).at);
        given[i] = array_astype(b, args[i], dtype);
    }
    return shape_size(sides) ? xir_compute(b, tridiagonal_recipe, (Arguments){given, 0, 4, names}) : given[3];
}

/* ---- Factorisations ---- */

static BODY(cholesky) {
    bool upper = args[1].integer;
    Id l = ir_op(b->ir, OP_CHOLESKY, symmetric_operand(b, OP_CHOLESKY, args[0], args[2].integer, false));
    return array_of(b, upper ? matrix_adjoint(b->ir, l) : l);
}

/* The order in which pivoting takes the columns. It has no derivative, and a plain qr of them has. */
static Id pivot_order(Graph *g, Id a) {
    Type order = {XJ_I32, without_axes(shape_of(g, a), XJ_SHAPE(shape_of(g, a)->rank - 2))};
    if (!shape_size(shape_of(g, a))) return ir_iota(g, order, order.shape.rank - 1);
    Id node = ir_op(g, OP_GEQP3, ir_swap_last(g, ir_op(g, OP_STOP_GRADIENT, a)), ir_full(g, order, 0));
    return ir_op(g, OP_SUB, ir_result(g, node, 1), ir_full(g, order, 1));
}

static BODY(qr) {
    static const char *const fields[] = {"Q", "R"};
    Object mode = args[1];
    Attrs attrs = {.complete = is_named(mode, "complete")};
    if (!attrs.complete && !is_named(mode, "reduced") && !is_named(mode, "r"))
        FAIL("qr's mode must be \"reduced\", \"complete\" or \"r\", not \"%s\"", mode.string);
    Id a = checked_operand(b, OP_QR, args[0]), order = args[2].integer ? pivot_order(b->ir, a) : 0;
    if (order) a = gather_along(b->ir, a, spread_as_rows(b->ir, order, a), array_rank(args[0]) - 1);
    Id node = graph_add(b->ir, OP_QR, &a, 1, &attrs);
    if (order && is_named(mode, "r")) return TUPLE(b, result_of(b, node, 1), array_of(b, order));
    if (order) return TUPLE(b, result_of(b, node, 0), result_of(b, node, 1), array_of(b, order));
    return is_named(mode, "r") ? result_of(b, node, 1)
                               : named(TUPLE(b, result_of(b, node, 0), result_of(b, node, 1)), fields);
}

static Object eigh(GraphBuilder *b, const Object *args, int vectors) {
    static const char *const fields[] = {"eigenvalues", "eigenvectors"};
    bool upper = is_named(args[1], "U");
    if (!upper && !is_none(args[1]) && !is_named(args[1], "L"))
        FAIL("UPLO must be \"L\" or \"U\", not %s", object_text(args[1]).at);
    Id a = symmetric_operand(b, OP_EIGH, args[0], args[2].integer, upper);
    Id node = graph_add(b->ir, OP_EIGH, &a, 1, &(Attrs){.vectors = vectors});
    return vectors ? named(TUPLE(b, result_of(b, node, 0), result_of(b, node, 1)), fields)
                   : result_of(b, node, 0);
}

static Object eig(GraphBuilder *b, const Object *args, int vectors) {
    static const char *const fields[] = {"eigenvalues", "eigenvectors"};
    Id a = float_operand(b, args[0]), node = graph_add(b->ir, OP_EIG, &a, 1, &(Attrs){.vectors = vectors});
    return vectors ? named(TUPLE(b, result_of(b, node, 0), result_of(b, node, 1)), fields)
                   : result_of(b, node, 0);
}

static Object singular_values(GraphBuilder *b, Id a) { return result_of(b, ir_op(b->ir, OP_SVD, a), 0); }

static BODY(svd) {
    static const char *const fields[] = {"U", "S", "Vh"};
    Id a = args[3].integer ? symmetric_operand(b, OP_EIGH, args[0], true, false) : float_operand(b, args[0]);
    if (!args[2].integer) return singular_values(b, a);
    Id node = graph_add(b->ir, OP_SVD, &a, 1, &(Attrs){.vectors = true, .complete = args[1].integer});
    return named(TUPLE(b, result_of(b, node, 1), result_of(b, node, 0), result_of(b, node, 2)), fields);
}

/* ---- Norms, which keep the axes that they reduce ---- */

static Object sum_over(GraphBuilder *b, Object x, Shape axes) {
    return array_reduce(b, x, COMBINE_SUM, axes, true);
}

/* The largest or least of numbers that are not negative; of none, 0. */
static Object extreme_over(GraphBuilder *b, Object x, Shape axes, bool largest) {
    if (shape_size(array_shape(x)) == 0) return sum_over(b, x, axes);
    return array_reduce(b, x, largest ? COMBINE_MAX : COMBINE_MIN, axes, true);
}

static Object sum_of_squares(GraphBuilder *b, Object x, Shape axes) {
    return sum_over(b, array_abs_squared(b, x), axes);
}

/* These take x, the axes, and the sum of x's squares. */
static Object plain_norm(GraphBuilder *b, const Object *args) { return array_unary(b, OP_SQRT, args[2]); }

static Object rescaled_norm(GraphBuilder *b, const Object *args) {
    Shape axes = as_shape(args[1], "the axes");
    Object scale = array_rescaling(b, args[0], axes);
    return array_divide(b, array_unary(b, OP_SQRT, sum_of_squares(b, array_mul(b, args[0], scale), axes)),
                        scale);
}

/* f64 holds the square of any f32. Its own numbers take a pass to find their scale: always if they stay in
 * cache, and otherwise only if their squares have left the range. */
static Object euclidean_norm(GraphBuilder *b, Object x, Shape axes) {
    enum { MAX_CACHED_LENGTH = 1 << 18 };
    Object parts[] = {
        x, object_shape(b, axes),
        sum_of_squares(b, array_astype(b, x, is_complex(array_dtype(x)) ? XJ_C128 : XJ_F64), axes)};
    if (real_dtype(array_dtype(x)) != XJ_F64) return plain_norm(b, parts);
    if (shape_size_along(array_shape(x), &axes) <= MAX_CACHED_LENGTH) return rescaled_norm(b, parts);
    Object lost = array_binary(b, OP_OR, array_binary(b, OP_LT, parts[2], object_float(0x1p-900)),
                               CALL(b, "isinf", parts[2]));
    return array_if_any(b, lost, rescaled_norm, plain_norm, parts);
}

/* Where the powers could leave the range, they are those of ratios to the element that weighs most. */
static Object power_norm(GraphBuilder *b, Object sizes, double order, Shape axis) {
    Object unit = object_int(1);
    if (order > 1 || order < -0.5) {
        unit = array_unary(b, OP_STOP_GRADIENT, extreme_over(b, sizes, axis, order > 0));
        Object usable =
            array_binary(b, OP_AND, CALL(b, "isfinite", unit), array_binary(b, OP_NE, unit, object_int(0)));
        unit = array_where(b, usable, unit, object_int(1));
    }
    Object ratios = order < -0.5 ? array_divide(b, unit, sizes) : array_divide(b, sizes, unit);
    Object total = sum_over(b, CALL(b, "power", ratios, object_float(order < -0.5 ? -order : order)), axis);
    return array_mul(b, CALL(b, "power", total, object_float(1 / order)), unit);
}

static Object vector_norm(GraphBuilder *b, Object x, double order, Shape axis) {
    Object sizes = array_unary(b, OP_ABS, x);
    if (order == 2) return euclidean_norm(b, x, axis);
    if (order == 1) return sum_over(b, sizes, axis);
    if (order == 0)
        return sum_over(b, array_from(b, array_binary(b, OP_NE, x, object_int(0)), array_dtype(sizes)), axis);
    if (isinf(order)) return extreme_over(b, sizes, axis, order > 0);
    return power_norm(b, sizes, order, axis);
}

static Object matrix_norm(GraphBuilder *b, Object x, Object ord, Shape axes) {
    double order = is_number(ord) ? as_real(ord, "ord") : 0;
    if (fabs(order) == 1 || isinf(order)) {
        int summed = isinf(order) != 0;
        Object sums = sum_over(b, array_unary(b, OP_ABS, x), XJ_SHAPE(axes.dims[summed]));
        return extreme_over(b, sums, XJ_SHAPE(axes.dims[!summed]), order > 0);
    }
    if (fabs(order) != 2 && !is_named(ord, "nuc"))
        FAIL("a matrix norm's ord is \"fro\", \"nuc\", 1, 2, inf or the negative of one, not %s",
             object_text(ord).at);
    Shape kept = *array_shape(x), last = XJ_SHAPE(kept.rank - 2);
    kept.dims[axes.dims[0]] = kept.dims[axes.dims[1]] = 1;
    Object moved = CALL(b, "moveaxis", x, object_shape(b, axes), object_shape(b, XJ_SHAPE(-2, -1)));
    Object values = singular_values(b, array_id(b, moved));
    Object total = order == 0 ? sum_over(b, values, last) : extreme_over(b, values, last, order > 0);
    return array_of(b, ir_reshape(b->ir, array_id(b, total), kept));
}

static BODY(norm) {
    DType dtype = promote_inexact(args, 1).dtype;
    Object x = array_from(b, args[0], accumulator_dtype(dtype)), ord = args[1], result;
    Shape axes = axes_in(args[2], array_rank(x));
    if ((axes.rank < 1 || axes.rank > 2) && !(is_none(ord) && is_none(args[2])))
        FAIL("a norm is over one axis or two, not %d: choose them with axis=", axes.rank);
    if (is_none(ord) || (axes.rank == 2 && (is_named(ord, "fro") || is_named(ord, "f"))))
        result = euclidean_norm(b, x, axes);
    else if (axes.rank == 1)
        result = vector_norm(b, x, as_real(ord, "a vector norm's ord"), axes);
    else
        result = matrix_norm(b, x, ord, axes);
    result = array_from(b, result, real_dtype(dtype));
    return args[3].integer ? result : CALL(b, "squeeze", result, object_shape(b, axes));
}

const Function linalg_functions[] = {
    {"linalg.det", "a: array", det, 0},
    {"linalg.slogdet", "a: array, *, method: str=None", slogdet, 0},
    {"linalg.solve", "a: array, b: array", solve, 0},
    {"linalg.inv", "a: array", inv, 0},
    {"linalg.solve_triangular", "a: array, b: array, trans=0, lower: bool=False, unit_diagonal: bool=False",
     solve_triangular, 0},
    {"linalg.tridiagonal_solve", "dl: array, d: array, du: array, b: array", tridiagonal_solve, 0},
    {"linalg.cholesky", "a: array, *, upper: bool=False, symmetrize_input: bool=True", cholesky, 0},
    {"linalg.qr", "a: array, mode: str='reduced', *, pivoting: bool=False", qr, 0},
    {"linalg.eig", "a: array", eig, true},
    {"linalg.eigvals", "a: array", eig, false},
    {"linalg.eigh", "a: array, UPLO: str=None, symmetrize_input: bool=True", eigh, true},
    {"linalg.eigvalsh", "a: array, UPLO: str=None, *, symmetrize_input: bool=True", eigh, false},
    {"linalg.svd", "a: array, full_matrices: bool=True, compute_uv: bool=True, hermitian: bool=False", svd,
     0},
    {"linalg.norm", "x: array, ord=None, axis=None, keepdims: bool=False", norm, 0},
    {0},
};
