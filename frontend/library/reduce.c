/* Functions along axes: reductions, running totals and sorts. */
#include "frontend/library.h"

#include <math.h>

static Shape kept_shape(const Shape *shape, const Shape *axes) {
    Shape kept = *shape;
    for (int i = 0; i < axes->rank; i++) kept.dims[axes->dims[i]] = 1;
    return kept;
}

static int64_t count_along(Object x, const Shape *axes) {
    Shape extents = shape_pick(array_shape(x), axes);
    return shape_size(&extents);
}

Object array_reduce(Builder *b, Object x, Combine combine, Shape axes, bool keepdims) {
    Shape others = axes_other_than(&axes, array_rank(x));
    if (array_dtype(x) == XJ_BOOL && (combine == COMBINE_SUM || combine == COMBINE_PROD))
        combine = combine == COMBINE_SUM ? COMBINE_OR : COMBINE_AND;
    Id result = array_id(b, x);
    if (axes.rank) result = ir_reduce(b->ir, result, combine, axes_other_than(&others, array_rank(x)));
    return array_of(b, keepdims ? ir_reshape(b->ir, result, kept_shape(array_shape(x), &axes)) : result);
}

/* With no axis, these functions work along the flattened array. */
static Object flat_unless(Builder *b, Object x, Object axis, int *found) {
    if (is_none(axis)) x = array_reshape(b, x, XJ_SHAPE(shape_size(array_shape(x))));
    *found = is_none(axis) ? 0 : axis_in(as_int(axis, "the axis"), array_rank(x));
    return x;
}

static DType total_dtype(DType t) {
    if (is_float(t) || dtype_bytes(t) >= 4) return t;
    return is_unsigned(t) ? XJ_U32 : XJ_I32;
}

/* Reduces the elements that `mask` keeps, starting from `initial`; either may be None. */
static Object reduce_where(Builder *b, Object x, Combine combine, Shape axes, bool keepdims, Object initial,
                           Object mask) {
    DType dtype = array_dtype(x);
    if (!is_none(mask))
        x = array_where(b, mask, x, array_of(b, ir_scalar(b->ir, dtype, combine_identity(combine, dtype))));
    Object result = array_reduce(b, x, combine, axes, keepdims);
    return is_none(initial) ? result
                            : array_binary(b, combine_op(combine), array_astype(b, initial, dtype), result);
}

static Object total(Builder *b, const Object *args, int combine) {
    Object x = array_astype(b, args[0], dtype_or(args[2], total_dtype(array_dtype(args[0]))));
    return reduce_where(b, x, combine, axes_in(args[1], array_rank(x)), args[3].integer, args[4], args[5]);
}

static void check_not_empty(Object x, Combine combine, const Shape *axes) {
    if (!count_along(x, axes))
        FAIL("%s has no %s along the axes %s: there are no elements", object_text(x).at,
             combine_name(combine), shape_text(axes).at);
}

static Object extreme(Builder *b, const Object *args, int combine) {
    Object x = args[0], initial = args[3], mask = args[4];
    Shape axes = axes_in(args[1], array_rank(x));
    if (is_none(initial) && !is_none(mask)) FAIL("%s needs initial= beside where=", combine_name(combine));
    if (is_none(initial)) check_not_empty(x, combine, &axes);
    return reduce_where(b, x, combine, axes, args[2].integer, initial, mask);
}

static Object truth(Builder *b, const Object *args, int combine) {
    Object x = array_astype(b, args[0], XJ_BOOL);
    return reduce_where(b, x, combine, axes_in(args[1], array_rank(x)), args[2].integer, NONE, args[3]);
}

static Object position(Builder *b, const Object *args, int combine) {
    int axis;
    Object x = flat_unless(b, args[0], args[1], &axis);
    check_not_empty(x, combine, &XJ_SHAPE(axis));
    if (array_shape(x)->dims[axis] > (int64_t)INT32_MAX + 1)
        FAIL("%s gives i32, which cannot hold every position of %s", combine_name(combine),
             object_text(x).at);
    Object result = array_reduce(b, x, combine, XJ_SHAPE(axis), false);
    Shape axes = axes_in(args[1], array_rank(args[0]));
    return args[2].integer ? array_reshape(b, result, kept_shape(array_shape(args[0]), &axes)) : result;
}

/* ---- Moments ---- */

/* The sum over `axes`, divided by `ddof` fewer than its number of terms. */
static Object average(Builder *b, Object x, Shape axes, bool keepdims, double ddof, Object mask) {
    Object count = object_float((double)count_along(x, &axes) - ddof);
    if (!is_none(mask)) {
        Object kept = array_of(
            b, array_id_in(b, array_astype(b, mask, XJ_BOOL), (Type){array_dtype(x), *array_shape(x)}));
        count = array_sub(b, array_reduce(b, kept, COMBINE_SUM, axes, keepdims), object_float(ddof));
    }
    if (ddof > 0)
        count = array_where(b, array_binary(b, OP_LE, count, object_int(0)), object_float(NAN),
                            array_astype(b, count, array_dtype(x)));
    return array_divide(b, reduce_where(b, x, COMBINE_SUM, axes, keepdims, NONE, mask), count);
}

static Object moment_operand(Builder *b, Object x, Object dtype) {
    return array_widen(b, dtype_or(dtype, XJ_F32) == XJ_F64 ? array_astype(b, x, XJ_F64) : x);
}

static BODY(mean) {
    Object x = moment_operand(b, args[0], args[2]);
    Object result = average(b, x, axes_in(args[1], array_rank(x)), args[3].integer, 0, args[4]);
    return array_astype(b, result, dtype_or(args[2], promote_inexact(args, 1).dtype));
}

static Object spread(Builder *b, const Object *args, int takes_root) {
    Object x = moment_operand(b, args[0], args[2]), mask = args[5];
    Shape axes = axes_in(args[1], array_rank(x));
    Object centred = array_sub(b, x, average(b, x, axes, true, 0, mask));
    Object result = average(b, array_mul(b, centred, centred), axes, args[4].integer, args[3].real, mask);
    if (takes_root) result = array_unary(b, OP_SQRT, result);
    return array_astype(b, result, dtype_or(args[2], promote_inexact(args, 1).dtype));
}

static BODY(trace) { return CALL(b, "sum", library_call(b, "diagonal", args, 4), object_int(-1), args[4]); }

/* ---- Order ---- */

static Object cumulative(Builder *b, const Object *args, int combine) {
    int axis;
    Object x = flat_unless(b, args[0], args[1], &axis);
    DType dtype = dtype_or(args[2], array_dtype(x));
    Id id = ir_convert(b->ir, array_id_as(b, x, dtype), dtype == XJ_BOOL ? XJ_I32 : dtype);
    Object result = array_of(b, ir_cumulative(b->ir, id, combine, axis, false));
    return is_none(args[2]) ? result : array_astype(b, result, dtype);
}

/* The positions of the first `count` elements in order along `axis`. */
static Id order_along(Graph *g, Id x, int axis, int64_t count, bool descending) {
    int last = shape_of(g, x)->rank - 1;
    Id rows = ir_move_axis(g, x, axis, last);
    return ir_move_axis(
        g, graph_add(g, OP_ARGSORT, &rows, 1, &(Attrs){.length = count, .reverse = descending}), last, axis);
}

static Object sort(Builder *b, const Object *args, int gives_order) {
    int axis;
    Object x = flat_unless(b, args[0], args[1], &axis);
    Id id = array_id(b, x), order = order_along(b->ir, id, axis, array_shape(x)->dims[axis], args[3].integer);
    return gives_order ? array_of(b, order) : array_view(b, x, gather_along(b->ir, id, order, axis));
}

static BODY(top_k) {
    int axis;
    Object x = flat_unless(b, args[0], args[2], &axis);
    int64_t k = (int64_t)args[1].integer;
    if (k < 0 || k > array_shape(x)->dims[axis])
        FAIL("cannot take the top %" PRId64 " along axis %d of %s", k, axis, object_text(x).at);
    Id id = array_id(b, x), order = order_along(b->ir, id, axis, k, true);
    return TUPLE(b, array_view(b, x, gather_along(b->ir, id, order, axis)), array_of(b, order));
}

#define TOTAL                                                                                       \
    "a: array, axis=None, dtype: dtype=None, *, keepdims: bool=False, initial: array=None, where: " \
    "array=None"
#define EXTREME "a: array, axis=None, *, keepdims: bool=False, initial: array=None, where: array=None"
#define TRUTH "a: array, axis=None, *, keepdims: bool=False, where: array=None"
#define POSITION "a: array, axis: int=None, *, keepdims: bool=False"
#define SPREAD                                                                                           \
    "a: array, axis=None, dtype: dtype=None, *, ddof|correction: float=0, keepdims: bool=False, where: " \
    "array=None"
#define CUMULATIVE "a: array, axis: int=None, dtype: dtype=None"
#define SORT "a: array, axis=-1, *, stable: bool=True, descending: bool=False"

const Function reduce_functions[] = {
    {"sum", TOTAL, total, COMBINE_SUM},
    {"prod", TOTAL, total, COMBINE_PROD},
    {"max", EXTREME, extreme, COMBINE_MAX},
    {"min", EXTREME, extreme, COMBINE_MIN},
    {"any", TRUTH, truth, COMBINE_OR},
    {"all", TRUTH, truth, COMBINE_AND},
    {"argmax", POSITION, position, COMBINE_ARGMAX},
    {"argmin", POSITION, position, COMBINE_ARGMIN},
    {"mean", "a: array, axis=None, dtype: dtype=None, *, keepdims: bool=False, where: array=None", mean, 0},
    {"var", SPREAD, spread, false},
    {"std", SPREAD, spread, true},
    {"trace", "a: array, offset: int=0, axis1: int=0, axis2: int=1, dtype: dtype=None", trace, 0},
    {"cumsum", CUMULATIVE, cumulative, COMBINE_SUM},
    {"cumprod", CUMULATIVE, cumulative, COMBINE_PROD},
    {"sort", SORT, sort, false},
    {"argsort", SORT, sort, true},
    {"top_k", "operand: array, k: int, *, axis: int=-1", top_k, 0},
    {0},
};
