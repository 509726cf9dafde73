/* Functions that make arrays. Patterns come from iota, which the fuser turns into indices. */
#include "frontend/library.h"

#include <math.h>

/* ---- From lists ---- */

/* The shape that the first item at each level implies. */
static Shape literal_shape(Object x) {
    Shape shape = {0};
    for (; is_sequence(x); x = x.items->at[0]) {
        shape_push(&shape, x.items->count);
        if (!x.items->count) return shape;
    }
    return shape_join(shape, *array_shape(x));
}

static void check_literal(Object x, const Shape *shape, int axis) {
    Shape wanted = shape_range(shape, axis, shape->rank);
    bool fits = is_sequence(x) ? wanted.rank && x.items->count == wanted.dims[0]
                               : shape_equal(array_shape(x), &wanted);
    if (!fits)
        FAIL("an array's rows must be alike, but %s stands where the shape %s is expected", object_text(x).at,
             shape_text(&wanted).at);
    if (is_sequence(x))
        FOR_EACH(item, *x.items) check_literal(*item, shape, axis + 1);
}

/* Joins the flattened leaves, with one constant for each run of numbers. */
static Id join_leaves(GraphBuilder *b, Items leaves, DType dtype) {
    Ids pieces = {0};
    for (int i = 0, run; i < leaves.count; i += MAX(run, 1)) {
        for (run = 0; i + run < leaves.count && is_number(leaves.at[i + run]);) run++;
        void *data = arena_alloc(b->arena, run, dtype_bytes(dtype));
        for (int k = 0; k < run; k++) number_store(leaves.at[i + k], dtype, data, k);
        Id piece = run ? ir_constant(b->ir, (Type){dtype, XJ_SHAPE(run)}, data)
                       : array_id_as(b, leaves.at[i], dtype);
        PUSH(b->arena, pieces, ir_reshape(b->ir, piece, XJ_SHAPE(shape_size(shape_of(b->ir, piece)))));
    }
    return ir_concatenate(b->ir, pieces.at, pieces.count, 0);
}

static void check_fits(Object x, DType dtype) {
    if (x.kind == KIND_INT && is_integer(dtype) &&
        (x.integer < integer_min(dtype) || x.integer > integer_max(dtype)))
        FAIL("%s does not fit %s: name a wider type", object_text(x).at, xj_dtype_name(dtype));
}

Object array_from(GraphBuilder *b, Object x, DType dtype) {
    if (!is_sequence(x)) {
        DType own = array_dtype(x);
        check_fits(x, dtype);
        return array_typed(b, array_id_as(b, x, dtype ? dtype : own), !dtype && array_is_weak(x));
    }
    Items leaves = tree_leaves(b, x);
    Shape shape = literal_shape(x);
    check_literal(x, &shape, 0);
    if (!dtype) dtype = leaves.count ? promote(leaves.at, leaves.count).dtype : default_dtype(XJ_F32);
    FOR_EACH(leaf, leaves) check_fits(*leaf, dtype);
    if (!leaves.count) return array_of(b, ir_full(b->ir, (Type){dtype, shape}, 0));
    return array_of(b, ir_reshape(b->ir, join_leaves(b, leaves, dtype), shape));
}

static BODY(array) { return array_from(b, args[0], dtype_or(args[1], XJ_DTYPE_DEFAULT)); }
static BODY(astype) { return array_astype(b, args[0], args[1].dtype); }

/* ---- Of one value ---- */

static Object filled(GraphBuilder *b, Object value, Object shape, DType dtype, bool weak) {
    return array_typed(b, array_id_in(b, value, checked_type(dtype, as_shape(shape, "the shape"))), weak);
}

static Object constant(GraphBuilder *b, const Object *args, int value) {
    return filled(b, object_int(value), args[0], dtype_or(args[1], default_dtype(XJ_F32)), false);
}

static BODY(full) {
    Object value = args[1], dtype = args[2];
    return filled(b, value, args[0], dtype_or(dtype, array_dtype(value)),
                  is_none(dtype) && array_is_weak(value));
}

static BODY(full_like) {
    Object like = args[0], dtype = args[2],
           shape = is_none(args[3]) ? object_shape(b, *array_shape(like)) : args[3];
    return filled(b, args[1], shape, dtype_or(dtype, array_dtype(like)),
                  is_none(dtype) && array_is_weak(like));
}

static Object constant_like(GraphBuilder *b, const Object *args, int value) {
    return full_like(b, (Object[]){args[0], object_int(value), args[1], args[2]}, 0);
}

/* ---- Ranges ---- */

static Object positions(GraphBuilder *b, DType dtype, Shape shape, int axis) {
    return array_of(b, ir_iota(b->ir, checked_type(dtype, shape), axis));
}

static Object whole_range(GraphBuilder *b, Integer start, Integer stop, Integer step, DType dtype) {
    Integer count = MAX(0, (stop - start + step - (step > 0 ? 1 : -1)) / step),
            last = start + (count - 1) * step;
    bool is_narrow = MIN(start, last) >= INT32_MIN && MAX(start, last) <= INT32_MAX;
    if (count && !is_narrow)
        check_fits(object_int(MAX(start, last) > INT32_MAX ? MAX(start, last) : MIN(start, last)), dtype);
    DType exact = dtype_bytes(dtype) == 8 && is_integer(dtype) ? dtype : is_narrow ? XJ_I32 : XJ_I64;
    Object range = positions(b, exact, XJ_SHAPE((int64_t)MIN(count, INT64_MAX)), 0);
    if (step != 1 && count > 1)
        range = array_mul(b, range, array_astype(b, array_from(b, object_int(step), XJ_I64), exact));
    return start && count ? array_add(b, range, object_int(start)) : range;
}

static BODY(arange) {
    Object start = is_none(args[1]) ? object_int(0) : args[0], stop = is_none(args[1]) ? args[0] : args[1];
    Object step = is_none(args[2]) ? object_int(1) : args[2];
    double from = as_real(start, "arange's start"), to = as_real(stop, "arange's stop"),
           by = as_real(step, "arange's step");
    double count = ceil((to - from) / by);
    if (!isfinite(count)) FAIL("arange cannot go from %g to %g in steps of %g", from, to, by);
    bool whole = is_whole(start) && is_whole(stop) && is_whole(step);
    DType dtype = dtype_or(args[3], default_dtype(whole ? XJ_I32 : XJ_F32));
    if (whole) {
        Object range = whole_range(b, as_int(start, "arange's start"), as_int(stop, "arange's stop"),
                                   as_int(step, "arange's step"), dtype);
        return array_astype(b, range, dtype);
    }
    Object steps =
        positions(b, dtype == XJ_F64 ? XJ_F64 : XJ_F32, XJ_SHAPE((int64_t)fmin(fmax(count, 0), 0x1p62)), 0);
    return array_astype(b, array_fma(b, steps, step, start), dtype);
}

/* Gives both ends exactly, and does not overflow between them. */
static Object interpolated(GraphBuilder *b, Object start, Object stop, Object steps, Object intervals) {
    Object fraction = array_divide(b, steps, intervals);
    return array_fma(b, stop, fraction, array_mul(b, start, array_sub(b, object_int(1), fraction)));
}

/* Divides last, so that a point that is whole does not fall just below itself. */
static Object interpolated_whole(GraphBuilder *b, Object start, Object stop, Object steps, Object intervals) {
    Object offset = array_divide(b, array_mul(b, array_sub(b, stop, start), steps), intervals);
    return array_unary(b, OP_FLOOR, array_add(b, start, offset));
}

static BODY(linspace) {
    int64_t count = (int64_t)args[2].integer;
    bool endpoint = args[3].integer;
    DType dtype = dtype_or(args[4], promote_inexact(args, 2).dtype);
    DType wide = is_inexact(dtype) ? accumulator_dtype(dtype) : XJ_F64;
    Shape shape = broadcast_shapes(array_shape(args[0]), array_shape(args[1]));
    Object start = array_astype(b, args[0], wide), stop = array_astype(b, args[1], wide);
    Object steps = positions(b, wide, with_axis(&shape, 0, count), 0);
    Object intervals = object_int(MAX(count - endpoint, 1));
    Object points = (is_inexact(dtype) ? interpolated : interpolated_whole)(b, start, stop, steps, intervals);
    return CALL(b, "moveaxis", array_astype(b, points, dtype), object_int(0), args[5]);
}

/* ---- Diagonals and triangles ---- */

/* Compares each element's row + k with its column. */
static Object diagonal_mask(GraphBuilder *b, int64_t rows, int64_t columns, Object k, Operator comparison) {
    Shape shape = XJ_SHAPE(rows, columns);
    DType dtype = rows > INT32_MAX / 2 || columns > INT32_MAX / 2 ? XJ_I64 : XJ_I32;
    Object row = positions(b, dtype, shape, 0), column = positions(b, dtype, shape, 1);
    if (is_whole(k)) k = object_int(MAX(-rows, MIN(k.integer, columns)));
    if (!is_whole(k) || k.integer) row = array_add(b, row, k);
    return array_operator(b, comparison, row, column);
}

static BODY(eye) {
    int64_t rows = (int64_t)args[0].integer, columns = is_none(args[1]) ? rows : (int64_t)args[1].integer;
    return array_astype(b, diagonal_mask(b, rows, columns, args[2], OPERATOR_EQ),
                        dtype_or(args[3], default_dtype(XJ_F32)));
}

static Object triangle(GraphBuilder *b, const Object *args, int comparison) {
    Object x = args[0];
    int rank = array_rank(x);
    if (rank < 2) FAIL("a triangle needs at least two axes, but this is %s", object_text(x).at);
    const int64_t *extents = array_shape(x)->dims + rank - 2;
    return array_where(b, diagonal_mask(b, extents[0], extents[1], args[1], comparison), x,
                       object_bool(false));
}

static BODY(diag) {
    Object x = args[0], k = args[1];
    if (array_rank(x) == 2) return CALL(b, "diagonal", x, k);
    if (array_rank(x) != 1) FAIL("diag takes a vector or a matrix, not %s", object_text(x).at);
    Object row = CALL(b, "pad", x, TUPLE(b, object_int(MAX(k.integer, 0)), object_int(MAX(-k.integer, 0))));
    int64_t n = array_shape(row)->dims[0];
    return array_where(b, diagonal_mask(b, n, n, k, OPERATOR_EQ), row, object_bool(false));
}

const Function make_functions[] = {
    {"array", "object, dtype: dtype=None", array, 0},
    {"array.astype", "x: array, dtype: dtype", astype, 0},
    {"zeros", "shape: shape, dtype: dtype=None", constant, 0},
    {"ones", "shape: shape, dtype: dtype=None", constant, 1},
    {"full", "shape: shape, fill_value: array, dtype: dtype=None", full, 0},
    {"zeros_like", "a: array, dtype: dtype=None, shape: shape=None", constant_like, 0},
    {"ones_like", "a: array, dtype: dtype=None, shape: shape=None", constant_like, 1},
    {"full_like", "a: array, fill_value: array, dtype: dtype=None, shape: shape=None", full_like, 0},
    {"arange", "start, stop=None, step=None, dtype: dtype=None", arange, 0},
    {"linspace",
     "start: array, stop: array, num: int=50, endpoint: bool=True, *, dtype: dtype=None, axis: int=0",
     linspace, 0},
    {"eye", "N: int, M: int=None, k: array=0, dtype: dtype=None", eye, 0},
    {"tril", "m: array, k: array=0", triangle, OPERATOR_GE},
    {"triu", "m: array, k: array=0", triangle, OPERATOR_LE},
    {"diag", "v: array, k: int=0", diag, 0},
    {0},
};
