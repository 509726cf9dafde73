/* Lowers linear algebra. Determinants come from pivots. An op that has no generated kernel becomes a library
 * routine, with ordinary nodes around it that transpose, keep what is not finite away, and turn failure to
 * NaN. */
#include "codegen/passes/passes.h"

#include <math.h>

#include "codegen/linalg/small.h"
#include "ir/linalg.h"
#include "ir/transform.h"

/* While the sum of |log x| is below this, no product of some of the x leaves f64's normal range. */
#define SAFE_LOG_RANGE 700.0
enum { SAFE_F32_FACTORS = 6 }; /* and so few f32s never do */

enum { MAX_BATCHED_SVD_SIZE = 32 }; /* in cuSOLVER */

static Id constant_where(Graph *g, Id test, double value, Id x) {
    return ir_op(g, OP_SELECT, spread_over(g, test, x), ir_full_like(g, x, value), x);
}

static Id nan_where(Graph *g, Id test, Id x) { return constant_where(g, test, NAN, x); }

/* ---- Determinants ---- */

static Id logs_of(Graph *g, Id x) { return ir_op(g, OP_LOG, ir_op(g, OP_ABS, x)); }
static Id without_negative_zero(Graph *g, Id x) { return ir_op(g, OP_ADD, x, ir_full_like(g, x, 0)); }

static Id sign_of_product(Graph *g, Id x) {
    return without_negative_zero(g, reduce_last_axes(g, ir_op(g, OP_SIGN, x), COMBINE_PROD, 1));
}

/* The product of the pivots; or, where a part of it might overflow or underflow, the same by logarithms. */
static Id determinant(Graph *g, Id pivots) {
    const Shape *shape = shape_of(g, pivots);
    Id wide = ir_convert(g, pivots, XJ_F64), product = reduce_last_axes(g, wide, COMBINE_PROD, 1);
    if (dtype_of(g, pivots) == XJ_F64 || shape->dims[shape->rank - 1] > SAFE_F32_FACTORS) {
        Id logs = logs_of(g, wide), range = reduce_last_axes(g, ir_op(g, OP_ABS, logs), COMBINE_SUM, 1);
        Id size = ir_op(g, OP_EXP, reduce_last_axes(g, logs, COMBINE_SUM, 1));
        Id safe = ir_op(g, OP_LT, range, ir_full_like(g, range, SAFE_LOG_RANGE));
        product = ir_op(g, OP_SELECT, safe, product, ir_op(g, OP_MUL, sign_of_product(g, wide), size));
    }
    return ir_convert(g, without_negative_zero(g, product), dtype_of(g, pivots));
}

/* ---- Routines ---- */

typedef struct {
    Graph *g;
    Id call;
    Id not_finite, failed; /* for each matrix; `failed` includes the first */
} RoutineNode;

static Id any_in_matrix(Graph *g, Id test) { return reduce_last_axes(g, test, COMBINE_OR, 2); }

/* `b` is 0 for a routine of one operand. The identity stands in for a matrix that is not finite. */
static RoutineNode call_routine(Graph *g, Op op, Id a, Id b, Attrs attrs) {
    Id finite = ir_op(g, OP_LT, ir_op(g, OP_ABS, a), ir_full_like(g, a, INFINITY));
    RoutineNode r = {.g = g, .not_finite = any_in_matrix(g, ir_op(g, OP_NOT, finite))};
    Id screened = ir_op(g, OP_SELECT, spread_over(g, r.not_finite, a), matrix_eye(g, type_of(g, a)), a);
    Id args[] = {ir_swap_last(g, screened), b ? ir_swap_last(g, b) : 0};
    r.call = graph_add(g, op, args, b ? 2 : 1, &attrs);
    Id info = ir_result(g, r.call, result_count(g, r.call) - 1);
    r.failed = ir_op(g, OP_OR, r.not_finite, ir_op(g, OP_NE, info, ir_full_like(g, info, 0)));
    return r;
}

static Id vector_result(RoutineNode r, int index) {
    return nan_where(r.g, r.failed, ir_result(r.g, r.call, index));
}
static Id matrix_result(RoutineNode r, int index) { return ir_swap_last(r.g, vector_result(r, index)); }

static void lower_lu(Graph *g, Op op, Id a, Id *results) {
    RoutineNode r = call_routine(g, OP_GETRF, a, 0, (Attrs){0});
    Id factors = ir_swap_last(g, ir_result(g, r.call, 0)), swaps = ir_result(g, r.call, 1);
    results[1] = ir_op(g, OP_SUB, swaps, ir_full_like(g, swaps, 1));
    if (op == OP_LU) {
        results[0] = nan_where(g, r.not_finite, factors);
        return;
    }
    Id pivots = constant_where(g, r.failed, 0, lu_signed_pivots(g, factors, results[1]));
    Id overflowed = ir_op(g, OP_EQ, ir_op(g, OP_ABS, pivots), ir_full_like(g, pivots, INFINITY));
    results[0] = nan_where(g, ir_op(g, OP_OR, overflowed, spread_over(g, r.not_finite, pivots)), pivots);
}

static Id lower_triangular_solve(Graph *g, Id a, Id b, const Attrs *attrs) {
    Id triangle = matrix_keep(g, attrs->lower ? LOWER : UPPER, a);
    if (attrs->unit_diagonal) triangle = matrix_select(g, DIAGONAL, ir_full_like(g, a, 1), triangle);
    RoutineNode r = call_routine(g, OP_TRSM, triangle, b, (Attrs){.lower = attrs->lower});
    Id diagonal = matrix_diagonal(g, triangle);
    Id singular = reduce_last_axes(g, ir_op(g, OP_EQ, diagonal, ir_full_like(g, diagonal, 0)), COMBINE_OR, 1);
    return nan_where(g, singular, matrix_result(r, 1));
}

static void lower_qr(Graph *g, Id qr, Id a, Id *results) {
    RoutineNode r = call_routine(g, OP_GEQRF, a, 0, (Attrs){0});
    Id packed = ir_swap_last(g, ir_result(g, r.call, 0));
    Shape upper = result_type(g, qr, 1).shape;
    results[0] =
        nan_where(g, r.failed, householder_product(g, packed, ir_result(g, r.call, 1), row_count(&upper)));
    results[1] = matrix_keep(
        g, UPPER, nan_where(g, r.failed, matrix_corner(g, packed, row_count(&upper), column_count(&upper))));
}

/* ---- The SVD. Each method takes a matrix that is not wide, and sets s and perhaps u and v ---- */

static void svd_by_routine(Graph *g, Id a, Attrs attrs, Id *results) {
    RoutineNode r = call_routine(g, OP_GESVD, a, 0, attrs);
    results[0] = vector_result(r, 1);
    if (!attrs.vectors) return;
    results[1] = matrix_result(r, 2);
    results[2] = matrix_result(r, 3);
}

/* A tall matrix Q R has the singular values of the square R. */
static void svd_by_qr(Graph *g, Id a, Attrs attrs, Id *results) {
    int last = shape_of(g, a)->rank - 1;
    int64_t n = column_count(shape_of(g, a));
    Id qr = graph_add(g, OP_QR, &a, 1, &(Attrs){.complete = attrs.complete});
    Id q = ir_result(g, qr, 0), r = matrix_corner(g, ir_result(g, qr, 1), n, n);
    Id svd = graph_add(g, OP_SVD, &r, 1, &(Attrs){.vectors = attrs.vectors});
    results[0] = ir_result(g, svd, 0);
    if (!attrs.vectors) return;
    Id columns[] = {matrix_product(g, ir_slice_axis(g, q, last, 0, n), ir_result(g, svd, 1)),
                    ir_slice_axis(g, q, last, n, column_count(shape_of(g, q)) - n)};
    results[1] = ir_concatenate(g, columns, 2, last);
    results[2] = ir_swap_last(g, ir_result(g, svd, 2));
}

/* The last `count` elements along the last axis, from the end. */
static Id last_reversed(Graph *g, Id x, int64_t count) {
    Shape shape = *shape_of(g, x), starts = {.rank = shape.rank}, steps = shape_filled(shape.rank, 1);
    int last = shape.rank - 1;
    starts.dims[last] = shape.dims[last] - 1;
    steps.dims[last] = -1;
    shape.dims[last] = count;
    return ir_slice(g, x, shape, starts, steps);
}

/* Makes each column orthogonal to those before it, and of length 1. */
static Id orthonormalize(Graph *g, Id x) {
    Id qr = ir_op(g, OP_QR, x), q = ir_result(g, qr, 0);
    Id lengths = spread_as_rows(g, matrix_diagonal(g, ir_result(g, qr, 1)), q);
    return ir_op(g, OP_SELECT, ir_op(g, OP_LT, lengths, ir_full_like(g, q, 0)), ir_op(g, OP_NEG, q), q);
}

/* The symmetric [[0, a'], [a, 0]] has the eigenvalues s and -s, and for s the eigenvector [v, u]. Rounding
 * mixes the two where s is small; making u and v orthogonal again changes their product by no more than
 * rounding. */
static void svd_by_eigh(Graph *g, Id a, Attrs attrs, Id *results) {
    int last = shape_of(g, a)->rank - 1;
    int64_t n = column_count(shape_of(g, a));
    Id bottom = ir_concatenate(g, (Id[]){a, ir_full_like(g, a, 0)}, 2, last);
    Id lower_half = ir_concatenate(g, (Id[]){ir_full_like(g, bottom, 0), bottom}, 2, last - 1);
    Id eigh = graph_add(g, OP_EIGH, &lower_half, 1, &(Attrs){.vectors = attrs.vectors});
    Id values = last_reversed(g, ir_result(g, eigh, 0), n);
    results[0] = ir_op(g, OP_MAX, values, ir_full_like(g, values, 0));
    if (!attrs.vectors) return;
    Id vectors = last_reversed(g, ir_result(g, eigh, 1), n);
    results[1] = orthonormalize(g, ir_slice_axis(g, vectors, last - 1, n, n));
    results[2] = orthonormalize(g, ir_slice_axis(g, vectors, last - 1, 0, n));
}

/* cuSOLVER's SVD of larger matrices is slow, and not batched. A GPU builds its own from QR and eigh, which
 * are. */
static void lower_svd(Graph *g, Id a, Attrs attrs, const Target *target, Id *results) {
    bool wide = row_count(shape_of(g, a)) < column_count(shape_of(g, a));
    Id tall = wide ? ir_swap_last(g, a) : a, found[3] = {0};
    int64_t m = row_count(shape_of(g, tall)), n = column_count(shape_of(g, tall));
    if (!target || !target->gpu || (m == n && n <= MAX_BATCHED_SVD_SIZE))
        svd_by_routine(g, tall, attrs, found);
    else
        (m > n ? svd_by_qr : svd_by_eigh)(g, tall, attrs, found);
    results[0] = found[0];
    if (!attrs.vectors) return;
    results[1] = found[wide ? 2 : 1];
    results[2] = ir_swap_last(g, found[wide ? 1 : 2]);
}

/* ---- The pass ---- */

/* The factors of an empty matrix are empty, or else any orthogonal matrix. */
static void lower_empty(Graph *g, Id id, Id *results) {
    for (int i = 0; i < result_count(g, id); i++) {
        Type type = result_type(g, id, i);
        results[i] = shape_size(&type.shape) ? matrix_eye(g, type) : ir_full(g, type, 0);
    }
}

/* Sets `results` to what stands for those of node `id`, unless it is to stay. They may need lowering
 * in turn. */
static void lower(Graph *g, Id id, const Target *target, Id *results) {
    const Node *node = node_at(g, id);
    Id a = node->args[0], b = node->arg_count > 1 ? node->args[1] : 0;
    if (node->op == OP_DET) {
        results[0] = determinant(g, ir_op(g, OP_PIVOTS, a));
    } else if (node->op == OP_SLOGDET) {
        Id pivots = ir_op(g, OP_PIVOTS, a);
        results[0] = sign_of_product(g, pivots);
        results[1] = reduce_last_axes(g, logs_of(g, pivots), COMBINE_SUM, 1);
    } else if (shape_size(shape_of(g, b ? b : a)) == 0) {
        lower_empty(g, id, results);
    } else if (is_generated(target, node->op, shape_of(g, a))) {
        return;
    } else if (node->op == OP_LU || node->op == OP_PIVOTS) {
        lower_lu(g, node->op, a, results);
    } else if (node->op == OP_SOLVE) {
        results[0] = matrix_result(call_routine(g, OP_GESV, a, b, (Attrs){0}), 1);
    } else if (node->op == OP_TRIANGULAR_SOLVE) {
        results[0] = lower_triangular_solve(g, a, b, node->attrs);
    } else if (node->op == OP_CHOLESKY) {
        RoutineNode r = call_routine(g, OP_POTRF, matrix_keep(g, LOWER, a), 0, (Attrs){0});
        results[0] = matrix_keep(g, LOWER, matrix_result(r, 0));
    } else if (node->op == OP_QR) {
        lower_qr(g, id, a, results);
    } else if (node->op == OP_EIGH) {
        RoutineNode r = call_routine(g, OP_SYEVD, matrix_mirror(g, a), 0, *node->attrs);
        results[0] = vector_result(r, 1);
        results[1] = matrix_result(r, 0);
    } else if (node->op == OP_SVD) {
        lower_svd(g, a, *node->attrs, target, results);
    }
}

typedef struct {
    const Target *target;
    bool changed;
} Lowering;

/* Each result of a node is lowered apart; what they have in common is shared as it is made. */
static Id lower_node(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    Lowering *lowering = context;
    const Node *node = node_at(from, id);
    Id copy = copy_node(to, from, id, args), producer = node->op == OP_RESULT ? args[0] : copy;
    if (op_class(node_at(to, producer)->op) != CLASS_LINALG || has_several_results(node->op)) return copy;
    if (node->op != OP_RESULT && op_class(node->op) != CLASS_LINALG) return copy;

    Id results[MAX_LINALG_RESULTS] = {0};
    to->policy = (Policy){XJ_PRECISION_FULL, XJ_MATH_STRICT, XJ_DTYPE_DEFAULT};
    lower(to, producer, lowering->target, results);
    lowering->changed |= results[0] != 0;
    return results[0] ? results[node->attrs->index] : copy;
}

static bool is_linalg(const Node *node) { return op_class(node->op) == CLASS_LINALG; }

const Graph *lower_linalg(Arena *arena, const Graph *g, const Target *target) {
    Lowering lowering = {target, graph_has(g, is_linalg)};
    while (lowering.changed) {
        lowering.changed = false;
        g = rewrite(arena, g, lower_node, &lowering);
    }
    return g;
}
