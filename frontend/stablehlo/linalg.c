/* Translates linear maps, and the factorisations that JAX calls in LAPACK and cuSOLVER. */
#include "ir/linalg.h"
#include "frontend/stablehlo/reader.h"

#include <ctype.h>
#include <string.h>

/* ---- Products, convolutions and Fourier transforms ---- */

/* Anything that asks for more than DEFAULT, and names no arithmetic that we have, gets full precision. */
static xj_precision read_precision(const Site *s) {
    if (!find_word(s->op, "algorithm"))
        return has_keyword(s->op, "HIGH|HIGHEST") ? XJ_PRECISION_FULL : XJ_PRECISION_DEFAULT;
    const char *name = attribute_name(s->arena, s->op, "lhs_precision_type");
    int64_t products = attribute_int(s->op, "num_primitive_operations", 1);
    if (products > 1) name = arena_printf(s->arena, "%sx%lld", name, (long long)products);
    xj_precision precision;
    return xj_precision_parse(name, &precision) ? XJ_PRECISION_FULL : precision;
}

/* Brings both operands to one type, and returns the type to multiply them to. */
static DType prepare_product(Site *s) {
    Graph *g = s->g;
    DType result = site_result(s).dtype;
    DType common = promote(OBJECTS(array_of(s->b, s->in[0]), array_of(s->b, s->in[1]))).dtype;
    bool narrows = is_inexact(common) &&
                   (dtype_set(result) < dtype_set(common) || dtype_bytes(result) < dtype_bytes(common));
    if (!narrows && result != accumulator_dtype(common)) common = result == XJ_BOOL ? XJ_I32 : result;
    for (int i = 0; i < 2; i++) s->in[i] = ir_convert(g, s->in[i], common);
    return result == accumulator_dtype(common) ? result : common;
}

/* "name = [0] x [1]" in the short form; an attribute for each side in the generic one. */
static void read_axis_pair(const Site *s, const char *kind, Shape pair[2]) {
    Phrase name = phrase_printf("%s_dims", kind);
    const char *text = find_word(s->op, name.at) ? attribute_text(s->op, name.at) : NULL;
    for (int side = 0; side < 2; side++) {
        pair[side] = attribute_list(s->op, phrase_printf("%s_%s_dimensions", side ? "rhs" : "lhs", kind).at);
        if (text) pair[side].rank = read_numbers(&text, pair[side].dims, XJ_MAX_RANK);
    }
    if (pair[0].rank != pair[1].rank) FAIL("the two lists of %s axes differ in length", kind);
}

/* Gives a ragged dot's left operand a last axis of groups, in each of which the others' elements are zero.
 * The groups' sizes may differ along the batch axes, and along those before the ragged one that share its
 * role. */
static void spread_over_groups(Site *s, const DotAxes *axes, int ragged) {
    Graph *g = s->g;
    Shape own = *shape_of(g, s->in[0]), paired = shape_join(axes->batch[0], axes->contracted[0]);
    Shape order = shape_find(&paired, ragged) >= 0
                      ? paired
                      : shape_join(axes->batch[0], axes_other_than(&paired, own.rank));
    int last = axis_in(-1, site_rank(s, 2));
    Shape shape = shape_join(own, XJ_SHAPE(shape_of(g, s->in[2])->dims[last]));
    Shape along = checked_axes(
        shape_join(shape_range(&order, 0, last ? shape_find(&order, ragged) : 0), XJ_SHAPE(own.rank)),
        shape.rank);
    Id place = ir_iota(g, (Type){XJ_I64, shape}, ragged), sizes = ir_convert(g, s->in[2], XJ_I64);
    Id ends = broadcast_along(g, ir_cumulative(g, sizes, COMBINE_SUM, last, false), shape, along);
    Id starts = ir_op(g, OP_SUB, ends, broadcast_along(g, sizes, shape, along));
    Id inside = ir_op(g, OP_AND, ir_op(g, OP_LE, starts, place), ir_op(g, OP_LT, place, ends));
    Id x = spread_over(g, s->in[0], inside);
    s->in[0] = ir_op(g, OP_SELECT, inside, x, ir_full_like(g, x, 0));
}

/* Each group takes a whole product, as in JAX on a CPU. Groups of a batch axis change nothing. */
static Id ragged_dot(Site *s, DotAxes axes) {
    int rank = site_rank(s, 0), ragged = (int)site_axes(s, "lhs_ragged_dimensions", rank).dims[0];
    if (shape_find(&axes.batch[0], ragged) >= 0) return dot_general(s->g, s->in[0], s->in[1], &axes);
    spread_over_groups(s, &axes, axis_in(ragged, rank));
    if (shape_find(&axes.contracted[0], ragged) >= 0)
        return ir_move_axis(s->g, dot_general(s->g, s->in[0], s->in[1], &axes),
                            rank - axes.contracted[0].rank, 0);
    shape_push(&axes.contracted[0], rank);
    shape_push(&axes.contracted[1], site_axes(s, "rhs_group_dimensions", site_rank(s, 1)).dims[0]);
    checked_axes(shape_join(axes.batch[1], axes.contracted[1]), site_rank(s, 1));
    return dot_general(s->g, s->in[0], s->in[1], &axes);
}

enum { PLAIN_DOT, GENERAL_DOT, RAGGED_DOT };

static Id dot(Site *s) {
    DotAxes axes = {.contracted = {XJ_SHAPE(site_rank(s, 0) - 1), XJ_SHAPE(0)}, .dtype = prepare_product(s)};
    if (s->row->variant != PLAIN_DOT) {
        read_axis_pair(s, "batching", axes.batch);
        read_axis_pair(s, "contracting", axes.contracted);
    }
    for (int side = 0; side < 2; side++)
        checked_axes(shape_join(axes.batch[side], axes.contracted[side]), site_rank(s, side));
    Policy outer = builder_enter_policy(s->b, (Policy){.precision = read_precision(s)});
    Id product =
        s->row->variant == RAGGED_DOT ? ragged_dot(s, axes) : dot_general(s->g, s->in[0], s->in[1], &axes);
    s->g->policy = outer;
    return ir_convert(s->g, product, site_result(s).dtype);
}

/* Reads such as "[b, 0, 1, f]", and gives the axes of the two `letters`, then those of 0, 1, ... */
static Shape read_layout(const char **text, const char *letters, int rank) {
    Shape roles = {0};
    const char *c = *text + strcspn(*text, "[");
    for (; *c && *c != ']'; c++) {
        if (isdigit((unsigned char)*c)) shape_push(&roles, 2 + *c - '0');
        if (isalpha((unsigned char)*c)) shape_push(&roles, *c == letters[0] ? 0 : *c == letters[1] ? 1 : -1);
    }
    if (roles.rank != rank || rank < 2) FAIL("the dimension numbers of convolution do not fit its operands");
    *text = c;
    return axes_inverse(checked_axes(roles, rank));
}

static Id convolution(Site *s) {
    Graph *g = s->g;
    const Operation *op = s->op;
    int rank = site_rank(s, 0), spatial = rank - 2;
    DType dtype = prepare_product(s);
    const char *text = attribute_text(op, "dim_numbers|dimension_numbers");
    Id x = ir_transpose(g, s->in[0], read_layout(&text, "bf", rank));
    Id kernel = ir_transpose(g, s->in[1], read_layout(&text, "oi", rank));
    Shape result_order = read_layout(&text, "bf", rank);
    Shape reversal = attribute_each(op, "reverse|window_reversal", spatial, 0);
    for (int i = 0; i < spatial; i++)
        if (reversal.dims[i]) kernel = ir_flip(g, kernel, XJ_SHAPE(2 + i));
    Window window = attribute_window(op, spatial);
    Policy outer = builder_enter_policy(s->b, (Policy){.precision = read_precision(s)});
    Id y = conv_general(g, x, kernel, window, attribute_int(op, "feature_group_count", 1),
                        attribute_int(op, "batch_group_count", 1), dtype);
    g->policy = outer;
    return ir_convert(g, ir_transpose(g, y, axes_inverse(result_order)), site_result(s).dtype);
}

/* Over the last axes, one for each length. */
static Id fourier(Site *s) {
    Graph *g = s->g;
    const char *type = attribute_text(s->op, "type|fft_type");
    if (*type == '#') type += strcspn(type, "FIR"); /* #stablehlo<fft_type RFFT> */
    bool inverse = *type == 'I', reals = type[inverse] == 'R';
    if (strncmp(type + inverse + reals, "FFT", 3) != 0) FAIL("fft's type must be FFT, IFFT, RFFT or IRFFT");
    Shape lengths = attribute_list(s->op, "length|fft_length");
    int rank = site_rank(s, 0);
    Id x = s->in[0];
    if (!lengths.rank || lengths.rank > rank) FAIL("fft needs from 1 to %d lengths", rank);
    if (!shape_size(shape_of(g, x))) return ir_full(g, site_result(s), 0);
    if (reals && !inverse) x = real_fft(g, ir_convert(g, x, accumulator_dtype(dtype_of(g, x))), rank - 1);
    for (int axis = rank - lengths.rank; axis < rank - reals; axis++) x = ir_fft(g, x, axis, inverse);
    return reals && inverse ? inverse_real_fft(g, x, rank - 1, lengths.dims[lengths.rank - 1]) : x;
}

/* ---- Factorisations. Ours give NaN where they fail, so every status that JAX checks is 0. ---- */

static Id matrix(const Site *s, int operand) {
    if (site_rank(s, operand) < 2) FAIL("%s needs matrices", s->op->name);
    return ir_convert(s->g, s->in[operand], accumulator_dtype(dtype_of(s->g, s->in[operand])));
}

static Id swapped_if(Graph *g, bool swap, Id x) { return swap ? ir_swap_last(g, x) : x; }

/* LAPACK's options are letters. */
static bool has_letter(const Site *s, const char *name, char letter) {
    return attribute_int(s->op, name, 0) == letter;
}
static bool is_lower(const Site *s) { return attribute_int(s->op, "lower", 0) || has_letter(s, "uplo", 'L'); }

/* Zeroes the results that are not set: statuses, and vectors that were not asked for. */
static Id finish(Site *s, Id first) {
    s->out[0] = first;
    for (int i = 0; i < s->out_count; i++)
        s->out[i] = s->out[i] ? ir_convert(s->g, s->out[i], s->op->types.at[i].dtype)
                              : ir_full(s->g, s->op->types.at[i], 0);
    return s->out[0];
}

static Id triangular_solve(Site *s) {
    Graph *g = s->g;
    bool on_right = !attribute_int(s->op, "left_side", 0) && !has_letter(s, "side", 'L');
    bool adjoint = has_keyword(s->op, "ADJOINT") || has_letter(s, "trans_x", 'C');
    bool transposed = adjoint || has_keyword(s->op, "TRANSPOSE") || has_letter(s, "trans_x", 'T');
    bool unit_diagonal = attribute_int(s->op, "unit_diagonal", 0) || has_letter(s, "diag", 'U');
    bool swap = transposed != on_right;
    Id a = adjoint ? ir_conj(g, matrix(s, 0)) : matrix(s, 0);
    Id x = matrix_solve_triangular(g, swapped_if(g, swap, a), swapped_if(g, on_right, matrix(s, 1)),
                                   is_lower(s) != swap, unit_diagonal);
    return finish(s, swapped_if(g, on_right, x));
}

static Id cholesky(Site *s) {
    bool upper = !is_lower(s);
    Id factor = ir_op(s->g, OP_CHOLESKY, swapped_if(s->g, upper, matrix(s, 0)));
    return finish(s, swapped_if(s->g, upper, factor));
}

static Id lu(Site *s) {
    Graph *g = s->g;
    site_expect(s, 1, 3);
    Id node = ir_op(g, OP_LU, matrix(s, 0)), swaps = ir_result(g, node, 1);
    s->out[1] = ir_op(g, OP_ADD, swaps, ir_full_like(g, swaps, 1));
    return finish(s, ir_result(g, node, 0));
}

static Id permutation(Site *s) {
    Shape result = site_result(s).shape;
    return lu_permutation(s->g, s->in[0], result.dims[axis_in(-1, MIN(result.rank, site_rank(s, 0)))]);
}

/* With pivoting, the order of the columns is a second operand and a second result. */
static Id reflections(Site *s) {
    Graph *g = s->g;
    Op op = s->row->variant;
    site_expect(s, op_info[op].arity, op_info[op].arity + 1);
    if (!shape_size(shape_of(g, matrix(s, 0)))) return finish(s, 0);
    s->in[0] = ir_swap_last(g, matrix(s, 0));
    Id node = graph_add(g, op, s->in, s->in_count, NULL);
    for (int i = 1; i < s->out_count; i++) s->out[i] = ir_result(g, node, i);
    return finish(s, ir_swap_last(g, ir_result(g, node, 0)));
}

static Id reflections_product(Site *s) {
    Id packed = matrix(s, 0);
    if (site_rank(s, 1) != site_rank(s, 0) - 1) FAIL("orgqr needs a vector of scales for each matrix");
    return finish(s, householder_product(s->g, packed, s->in[1], column_count(shape_of(s->g, packed))));
}

static Id apply_reflections(Site *s) {
    Graph *g = s->g;
    bool left = attribute_int(s->op, "left", 1), adjoint = attribute_int(s->op, "transpose", 0);
    if (site_rank(s, 1) != site_rank(s, 0) - 1) FAIL("ormqr needs a vector of scales for each matrix");
    Id x = left ? matrix(s, 2) : matrix_adjoint(g, matrix(s, 2));
    x = householder_apply(g, matrix(s, 0), s->in[1], x, adjoint == left);
    return finish(s, left ? x : matrix_adjoint(g, x));
}

/* LAPACK's gives its three diagonals back before the solution. */
static Id tridiagonal_solve(Site *s) {
    Object operands[4];
    for (int i = 0; i < 4; i++) operands[i] = array_of(s->b, s->in[i]);
    s->out[s->out_count > 3 ? 3 : 0] =
        array_id(s->b, library_call(s->b, "linalg.tridiagonal_solve", operands, 4));
    return finish(s, s->out[0]);
}

/* The last results are the values, the left and the right vectors, and a status. For a real matrix, LAPACK's
 * values are two arrays of parts; and cuSOLVER's vectors are real, with a conjugate pair as two parts. */
static Id eig(Site *s) {
    Graph *g = s->g;
    if (s->out_count < 4) FAIL("geev needs at least 4 results, not %d", s->out_count);
    bool left = has_letter(s, "compute_left", 'V') || attribute_int(s->op, "left", 0);
    bool vectors = left || has_letter(s, "compute_right", 'V') || attribute_int(s->op, "right", 0);
    Id a = matrix(s, 0), node = graph_add(g, OP_EIG, &a, 1, &(Attrs){.vectors = vectors, .complete = left});
    int at = s->out_count - 4;
    Id values = s->out[at] = ir_result(g, node, 0);
    if (at && !is_complex(s->op->types.at[at].dtype)) {
        s->out[0] = ir_real(g, values);
        s->out[at] = ir_imag(g, values);
    }
    for (int i = 1; i < result_count(g, node); i++) {
        Id v = ir_result(g, node, i), height = spread_as_rows(g, ir_imag(g, values), v);
        if (!is_complex(s->op->types.at[at + 3 - i].dtype))
            v = ir_op(g, OP_SELECT, ir_op(g, OP_LT, height, ir_full_like(g, height, 0)),
                      ir_op(g, OP_NEG, ir_imag(g, v)), ir_real(g, v));
        s->out[at + 3 - i] = v;
    }
    return finish(s, s->out[0]);
}

static Id eigh(Site *s) {
    Graph *g = s->g;
    site_expect(s, 1, 3);
    Id a = is_lower(s) ? matrix(s, 0) : matrix_adjoint(g, matrix(s, 0));
    bool vectors = !has_letter(s, "mode", 'N');
    Id node = graph_add(g, OP_EIGH, &a, 1, &(Attrs){.vectors = vectors});
    s->out[1] = ir_result(g, node, 0);
    return finish(s, vectors ? ir_result(g, node, 1) : 0);
}

/* Gives (workspace, s, u, vt, status); the Jacobi routine gives v, and a transposed call swaps u and vt. */
static Id svd(Site *s) {
    bool jacobi = s->row->variant;
    Graph *g = s->g;
    site_expect(s, 1, 5);
    Id a = matrix(s, 0);
    Attrs attrs = {.vectors = attribute_int(s->op, "compute_uv", !has_letter(s, "mode", 'N'))};
    attrs.complete = attrs.vectors && attribute_int(s->op, "full_matrices", has_letter(s, "mode", 'A'));
    Id node = graph_add(g, OP_SVD, &a, 1, &attrs);
    bool transposed = attribute_int(s->op, "transposed", 0);
    s->out[1] = ir_result(g, node, 0);
    if (attrs.vectors) {
        s->out[2 + transposed] = ir_result(g, node, 1);
        s->out[3 - transposed] = jacobi ? matrix_adjoint(g, ir_result(g, node, 2)) : ir_result(g, node, 2);
    }
    return finish(s, 0);
}

const Translation stablehlo_linalg[] = {
    {"dot_general", 2, dot, GENERAL_DOT},
    {"dot", 2, dot, PLAIN_DOT},
    {"chlo.ragged_dot", 3, dot, RAGGED_DOT},
    {"convolution", 2, convolution, 0},
    {"fft", 1, fourier, 0},
    {"triangular_solve|@trsm", 2, triangular_solve, 0},
    {"cholesky|@potrf", 1, cholesky, 0},
    {"@getrf", 1, lu, 0},
    {"@cu_lu_pivots_to_permutation", 1, permutation, 0},
    {"@geqrf", 1, reflections, OP_GEQRF},
    {"@geqp3|@cuhybrid_geqp3", 2, reflections, OP_GEQP3},
    {"@orgqr|@ungqr", 2, reflections_product, 0},
    {"@ormqr|@unmqr", 3, apply_reflections, 0},
    {"@gtsv|@cusparse_gtsv2", 4, tridiagonal_solve, 0},
    {"@geev|@cuhybrid_eig_real|@cuhybrid_eig_comp", 1, eig, 0},
    {"@syevd|@heevd", 1, eigh, 0},
    {"@gesdd|@gesvd", 1, svd, false},
    {"@gesvdj|@gesvdp", 1, svd, true},
    {0},
};
