/* Lowers linear algebra. Determinants come from pivots. An op that has no generated kernel becomes a library
 * routine, with ordinary nodes around it that scale, transpose, keep what is not finite away, and turn
 * failure to NaN. */
#include "codegen/passes/passes.h"

#include <math.h>

#include "codegen/linalg/small.h"
#include "ir/linalg.h"

/* While the sum of |log x| is below this, no product of some of the x leaves f64's normal range. */
#define SAFE_LOG_RANGE 700.0
enum { SAFE_F32_FACTORS = 6 }; /* and so few f32s never do */

enum { MAX_BATCHED_SVD_SIZE = 32 }; /* in cuSOLVER */

static Id constant_where(Graph *g, Id test, double value, Id x) {
    Id part = ir_full_like(g, ir_real(g, x), value);
    return ir_op(g, OP_SELECT, spread_over(g, test, x),
                 is_complex(dtype_of(g, x)) ? ir_op(g, OP_COMPLEX, part, part) : part, x);
}

static Id nan_where(Graph *g, Id test, Id x) { return constant_where(g, test, NAN, x); }

/* ---- Scaling. Libraries multiply by the inverses of pivots, which overflow for subnormals; and they make no
 * room for sums to grow. Powers of two mend both, and change no other bit. ---- */

/* The largest magnitude in each matrix, and the least but for zeros, as the integers that hold their bits. */
typedef struct {
    Id largest, least;
} Extremes;

static Extremes extremes_of(Graph *g, Id x) {
    Id size = ir_op(g, OP_ABS, ir_real(g, x));
    if (is_complex(dtype_of(g, x))) size = ir_op(g, OP_MAX, size, ir_op(g, OP_ABS, ir_imag(g, x)));
    Id bits = ir_bitcast(g, size, unsigned_like(dtype_of(g, size)));
    Id zeros_last = ir_op(g, OP_SUB, bits, ir_full_like(g, bits, 1));
    return (Extremes){reduce_last_axes(g, bits, COMBINE_MAX, 2),
                      reduce_last_axes(g, zeros_last, COMBINE_MIN, 2)};
}

/* level - the exponent field */
static Id exponent_below(Graph *g, int level, Id bits, DType dtype) {
    Id field = ir_convert(g, ir_op(g, OP_SHR, bits, ir_full_like(g, bits, fraction_bits(dtype))), XJ_I32);
    return ir_op(g, OP_SUB, ir_full_like(g, field, level), field);
}

/* The i32 exponent nearest to `wanted` that keeps the elements a mantissa's width from both ends of the
 * normal range; or if none does, one that brings them no nearer to either. */
static Id safe_shift(Graph *g, Extremes e, DType dtype, Id wanted) {
    int margin = fraction_bits(dtype) + 1;
    Id least = exponent_below(g, 2 * margin, e.least, dtype), zero = ir_full_like(g, least, 0);
    Id most = exponent_below(g, 2 * exponent_bias(dtype) - margin, e.largest, dtype);
    Id shift = ir_op(g, OP_MIN, ir_op(g, OP_MAX, wanted ? wanted : zero, least), most);
    return ir_op(g, OP_MAX, shift, ir_op(g, OP_MIN, least, zero));
}

/* x * 2^shift, with a shift for each matrix. */
static Id shifted(Graph *g, Id x, Id shift) {
    DType dtype = real_dtype(dtype_of(g, x));
    Id field = ir_convert(g, ir_op(g, OP_ADD, shift, ir_full_like(g, shift, exponent_bias(dtype))),
                          signed_like(dtype));
    Id power = ir_bitcast(g, ir_op(g, OP_SHL, field, ir_full_like(g, field, fraction_bits(dtype))), dtype);
    return ir_scale(g, x, OP_MUL, spread_over(g, power, x));
}

/* The shift of a routine's matrix. */
static Id shift_for(Graph *g, Op op, Extremes e, DType dtype) {
    /* These are accurate only beside the largest element, so the others do not matter. */
    if (op == OP_SYEVD || op == OP_GESVD) e.least = e.largest;
    /* Pivots may be far smaller than any element. A solve cannot spare the room: its products grow. */
    Type type = {XJ_I32, *shape_of(g, e.largest)};
    Id shift = safe_shift(g, e, dtype, op == OP_GETRF ? ir_full(g, type, fraction_bits(dtype) + 1) : 0);
    return op == OP_POTRF ? ir_op(g, OP_AND, shift, ir_full(g, type, -2)) : shift;
}

/* ---- Routines ---- */

typedef struct {
    Graph *g;
    Id call;
    Id not_finite, failed; /* for each matrix; `failed` includes the first */
    Id unshift;            /* undoes the scaling of the results */
} RoutineNode;

/* `b` is 0 for a routine of one operand. The identity stands in for a matrix that is not finite. */
static RoutineNode call_routine(Graph *g, Op op, Id a, Id b, Attrs attrs) {
    DType dtype = real_dtype(dtype_of(g, a));
    Extremes extremes = extremes_of(g, a);
    Id infinity = ir_splat(g, type_of(g, extremes.largest), bits_of_real(dtype, INFINITY));
    Id shift = shift_for(g, op, extremes, dtype),
       b_shift = b ? safe_shift(g, extremes_of(g, b), dtype, shift) : 0;
    RoutineNode r = {.g = g, .not_finite = ir_op(g, OP_LE, infinity, extremes.largest)};
    r.unshift = b ? ir_op(g, OP_SUB, shift, b_shift) : ir_op(g, OP_NEG, shift);
    Id screened = ir_op(g, OP_SELECT, spread_over(g, r.not_finite, a), matrix_eye(g, type_of(g, a)),
                        shifted(g, a, shift));
    Id args[] = {ir_swap_last(g, screened), b ? ir_swap_last(g, shifted(g, b, b_shift)) : 0};
    r.call = graph_add(g, op, args, b ? 2 : 1, &attrs);
    Id info = ir_result(g, r.call, result_count(g, r.call) - 1);
    r.failed = ir_op(g, OP_OR, r.not_finite, ir_op(g, OP_NE, info, ir_full_like(g, info, 0)));
    return r;
}

static Id plain_result(RoutineNode r, int index) {
    return nan_where(r.g, r.failed, ir_result(r.g, r.call, index));
}
static Id scaled_result(RoutineNode r, int index) { return shifted(r.g, plain_result(r, index), r.unshift); }

static Id zero_based_swaps(RoutineNode r) {
    Id swaps = ir_result(r.g, r.call, 1);
    return ir_op(r.g, OP_SUB, swaps, ir_full_like(r.g, swaps, 1));
}

static void lower_lu(Graph *g, Id a, Id *results) {
    RoutineNode r = call_routine(g, OP_GETRF, a, 0, (Attrs){0});
    Id factors = ir_swap_last(g, ir_result(g, r.call, 0));
    results[0] = nan_where(g, r.not_finite, matrix_select(g, UPPER, shifted(g, factors, r.unshift), factors));
    results[1] = zero_based_swaps(r);
}

static Id lower_solve(Graph *g, Id a, Id b) {
    return ir_swap_last(g, scaled_result(call_routine(g, OP_GESV, a, b, (Attrs){0}), 1));
}

static Id lower_triangular_solve(Graph *g, Id a, Id b, const Attrs *attrs) {
    Id triangle = matrix_keep(g, attrs->lower ? LOWER : UPPER, a);
    if (attrs->unit_diagonal) triangle = matrix_select(g, DIAGONAL, ir_full_like(g, a, 1), triangle);
    RoutineNode r = call_routine(g, OP_TRSM, triangle, b, (Attrs){.lower = attrs->lower});
    Id diagonal = matrix_diagonal(g, triangle);
    Id singular = reduce_last_axes(g, ir_op(g, OP_EQ, diagonal, ir_full_like(g, diagonal, 0)), COMBINE_OR, 1);
    return nan_where(g, singular, ir_swap_last(g, scaled_result(r, 1)));
}

static Id lower_cholesky(Graph *g, Id a) {
    RoutineNode r = call_routine(g, OP_POTRF, matrix_keep(g, LOWER, a), 0, (Attrs){0});
    r.unshift = ir_op(g, OP_SHR, r.unshift, ir_full_like(g, r.unshift, 1));
    return matrix_keep(g, LOWER, ir_swap_last(g, scaled_result(r, 0)));
}

static void lower_qr(Graph *g, Id qr, Id a, Id *results) {
    RoutineNode r = call_routine(g, OP_GEQRF, a, 0, (Attrs){0});
    Id packed = ir_swap_last(g, ir_result(g, r.call, 0));
    Shape upper = result_type(g, qr, 1).shape;
    results[0] =
        nan_where(g, r.failed, householder_product(g, packed, ir_result(g, r.call, 1), row_count(&upper)));
    Id corner =
        matrix_corner(g, ir_swap_last(g, scaled_result(r, 0)), row_count(&upper), column_count(&upper));
    results[1] = matrix_keep(g, UPPER, corner);
}

static void lower_eigh(Graph *g, Id a, Attrs attrs, Id *results) {
    RoutineNode r = call_routine(g, OP_SYEVD, matrix_mirror(g, a), 0, attrs);
    results[0] = scaled_result(r, 1);
    results[1] = ir_swap_last(g, plain_result(r, 0));
}

/* A real matrix's vectors come as rows of reals. A conjugate pair is two neighbours: the real part, and the
 * imaginary part of the first. */
static Id unpack_conjugates(Graph *g, Id rows, Id heights) {
    int axis = shape_of(g, rows)->rank - 2;
    int64_t n = row_count(shape_of(g, rows));
    Id around = ir_concatenate(
        g, (Id[]){ir_slice_axis(g, rows, axis, 0, 1), rows, ir_slice_axis(g, rows, axis, 0, 1)}, 3, axis);
    Id zeros = ir_full_like(g, rows, 0), height = spread_over(g, heights, rows),
       second = ir_op(g, OP_LT, height, zeros);
    Id im = ir_op(g, OP_SELECT, ir_op(g, OP_EQ, height, zeros), zeros, ir_slice_axis(g, around, axis, 2, n));
    return ir_op(g, OP_COMPLEX, ir_op(g, OP_SELECT, second, ir_slice_axis(g, around, axis, 0, n), rows),
                 ir_op(g, OP_SELECT, second, ir_op(g, OP_NEG, rows), im));
}

static void lower_eig(Graph *g, Id eig, Id a, Id *results) {
    RoutineNode r = call_routine(g, OP_GEEV, a, 0, *node_at(g, eig)->attrs);
    Id parts[2] = {0};
    results[0] = scaled_result(r, 1);
    if (!is_complex(dtype_of(g, a))) {
        Shape shape = result_type(g, eig, 0).shape;
        for (int i = 0; i < 2; i++)
            parts[i] = ir_reshape(g, ir_slice_axis(g, plain_result(r, 1), shape.rank - 1, i, 1), shape);
        results[0] = shifted(g, ir_op(g, OP_COMPLEX, parts[0], parts[1]), r.unshift);
    }
    for (int i = 1; i < result_count(g, eig); i++) {
        Id rows = plain_result(r, i + 1);
        results[i] = ir_swap_last(g, parts[1] ? unpack_conjugates(g, rows, parts[1]) : rows);
    }
}

/* ---- Determinants ---- */

/* Pivots, each of which is `values` * 2^`shift`, and so may lie outside its type. No shift is 0. */
typedef struct {
    Id values, shift;
} Pivots;

static Pivots pivots_of(Graph *g, Id a, const Target *target) {
    if (!shape_size(shape_of(g, a)) || is_generated(target, OP_PIVOTS, type_of(g, a)))
        return (Pivots){ir_op(g, OP_PIVOTS, a), 0};
    RoutineNode r = call_routine(g, OP_GETRF, a, 0, (Attrs){0});
    Id factors = ir_swap_last(g, ir_result(g, r.call, 0));
    Id pivots = constant_where(g, r.failed, 0, lu_signed_pivots(g, factors, zero_based_swaps(r)));
    Id sizes = ir_op(g, OP_ABS, pivots),
       overflowed = ir_op(g, OP_EQ, sizes, ir_full_like(g, sizes, INFINITY));
    return (Pivots){nan_where(g, ir_op(g, OP_OR, overflowed, spread_over(g, r.not_finite, pivots)), pivots),
                    r.unshift};
}

static Id pivot_values(Graph *g, Pivots p) { return p.shift ? shifted(g, p.values, p.shift) : p.values; }

/* The shift is added to the logarithm only where it cannot be applied exactly, since that sum may cancel. */
static Id pivot_logs(Graph *g, Pivots p) {
    Id sizes = ir_op(g, OP_ABS, p.values);
    if (!p.shift) return ir_op(g, OP_LOG, sizes);
    Id whole = shifted(g, sizes, p.shift);
    Id exact = ir_op(g, OP_EQ, shifted(g, whole, ir_op(g, OP_NEG, p.shift)), sizes);
    Id offset = spread_over(g, ir_convert(g, p.shift, dtype_of(g, sizes)), sizes);
    offset = ir_op(g, OP_SELECT, exact, ir_full_like(g, sizes, 0),
                   ir_op(g, OP_MUL, offset, ir_full_like(g, sizes, M_LN2)));
    return ir_op(g, OP_ADD, ir_op(g, OP_LOG, ir_op(g, OP_SELECT, exact, whole, sizes)), offset);
}

static Id without_negative_zero(Graph *g, Id x) { return ir_op(g, OP_ADD, x, ir_full_like(g, x, 0)); }

static Id sign_of_product(Graph *g, Id x) {
    return without_negative_zero(g, reduce_last_axes(g, ir_op(g, OP_SIGN, x), COMBINE_PROD, 1));
}

/* The product of the pivots; or, where a part of it might overflow or underflow, the same by logarithms. */
static Id determinant(Graph *g, Pivots pivots) {
    Type type = type_of(g, pivots.values);
    Pivots wide = {ir_convert(g, pivots.values, is_complex(type.dtype) ? XJ_C128 : XJ_F64), pivots.shift};
    Id product = reduce_last_axes(g, pivot_values(g, wide), COMBINE_PROD, 1);
    if (real_dtype(type.dtype) == XJ_F64 || type.shape.dims[type.shape.rank - 1] > SAFE_F32_FACTORS) {
        Id logs = pivot_logs(g, wide), range = reduce_last_axes(g, ir_op(g, OP_ABS, logs), COMBINE_SUM, 1);
        Id size = ir_op(g, OP_EXP, reduce_last_axes(g, logs, COMBINE_SUM, 1));
        Id safe = ir_op(g, OP_LT, range, ir_full_like(g, range, SAFE_LOG_RANGE));
        product =
            ir_op(g, OP_SELECT, safe, product, ir_scale(g, sign_of_product(g, wide.values), OP_MUL, size));
    }
    return ir_convert(g, without_negative_zero(g, product), type.dtype);
}

/* ---- The SVD. Each method takes a matrix that is not wide, and sets s and perhaps u and v ---- */

static void svd_by_routine(Graph *g, Id a, Attrs attrs, Id *results) {
    RoutineNode r = call_routine(g, OP_GESVD, a, 0, attrs);
    results[0] = scaled_result(r, 1);
    if (!attrs.vectors) return;
    results[1] = ir_swap_last(g, plain_result(r, 2));
    results[2] = ir_swap_last(g, plain_result(r, 3));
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
    results[2] = matrix_adjoint(g, ir_result(g, svd, 2));
}

/* The last `count` elements along the last axis, from the end. */
static Id last_reversed(Graph *g, Id x, int64_t count) {
    return ir_slice_every(g, x, shape_of(g, x)->rank - 1, column_count(shape_of(g, x)) - 1, count, -1);
}

/* Makes each column orthogonal to those before it, and of length 1. */
static Id orthonormalize(Graph *g, Id x) {
    Id qr = ir_op(g, OP_QR, x), q = ir_result(g, qr, 0);
    Id lengths = spread_as_rows(g, ir_real(g, matrix_diagonal(g, ir_result(g, qr, 1))), q);
    return ir_op(g, OP_SELECT, ir_op(g, OP_LT, lengths, ir_full_like(g, lengths, 0)), ir_op(g, OP_NEG, q), q);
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
    Id tall = wide ? matrix_adjoint(g, a) : a, found[3] = {0};
    int64_t m = row_count(shape_of(g, tall)), n = column_count(shape_of(g, tall));
    if (!target || !target->gpu || (m == n && n <= MAX_BATCHED_SVD_SIZE))
        svd_by_routine(g, tall, attrs, found);
    else
        (m > n ? svd_by_qr : svd_by_eigh)(g, tall, attrs, found);
    results[0] = found[0];
    if (!attrs.vectors) return;
    results[1] = found[wide ? 2 : 1];
    results[2] = matrix_adjoint(g, found[wide ? 1 : 2]);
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
        results[0] = determinant(g, pivots_of(g, a, target));
    } else if (node->op == OP_SLOGDET) {
        Pivots pivots = pivots_of(g, a, target);
        results[0] = sign_of_product(g, pivots.values);
        results[1] = reduce_last_axes(g, pivot_logs(g, pivots), COMBINE_SUM, 1);
    } else if (shape_size(shape_of(g, b ? b : a)) == 0) {
        lower_empty(g, id, results);
    } else if (!is_generated(target, node->op, type_of(g, a))) {
        switch (node->op) {
        case OP_PIVOTS: results[0] = pivot_values(g, pivots_of(g, a, target)); break;
        case OP_LU: lower_lu(g, a, results); break;
        case OP_SOLVE: results[0] = lower_solve(g, a, b); break;
        case OP_TRIANGULAR_SOLVE: results[0] = lower_triangular_solve(g, a, b, node->attrs); break;
        case OP_CHOLESKY: results[0] = lower_cholesky(g, a); break;
        case OP_QR: lower_qr(g, id, a, results); break;
        case OP_EIGH: lower_eigh(g, a, *node->attrs, results); break;
        case OP_EIG: lower_eig(g, id, a, results); break;
        case OP_SVD: lower_svd(g, a, *node->attrs, target, results); break;
        default: break; /* it is a routine already */
        }
    }
}

typedef struct {
    const Target *target;
    bool changed;
} Lowering;

static bool is_linalg(const Node *node) { return op_class(node->op) == CLASS_LINALG; }

/* Each result of a node is lowered apart; what they have in common is shared as it is made. */
static Id lower_node(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    Lowering *lowering = context;
    const Node *node = node_at(from, id),
               *producer = node->op == OP_RESULT ? node_at(from, node->args[0]) : node;
    Id copy = copy_node(to, from, id, args);
    if (!is_linalg(producer) || has_several_results(node->op)) return copy;

    Id results[MAX_LINALG_RESULTS] = {0};
    to->policy = (Policy){XJ_PRECISION_FULL, XJ_MATH_STRICT, XJ_DTYPE_DEFAULT};
    lower(to, node->op == OP_RESULT ? args[0] : copy, lowering->target, results);
    lowering->changed |= results[0] != 0;
    return results[0] ? results[node->attrs->index] : copy;
}

const Graph *lower_linalg(Arena *arena, const Graph *g, const Target *target) {
    Lowering lowering = {target, graph_has(g, is_linalg)};
    while (lowering.changed) {
        lowering.changed = false;
        g = rewrite(arena, g, lower_node, &lowering);
    }
    return g;
}
