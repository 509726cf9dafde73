/* Functions along axes: reductions, running totals and sorts. */
#include "frontend/library.h"

#include <math.h>

static Shape kept_shape(const Shape *shape, const Shape *axes) {
    Shape kept = *shape;
    for (int i = 0; i < axes->rank; i++) kept.dims[axes->dims[i]] = 1;
    return kept;
}

Object array_reduce(GraphBuilder *b, Object x, Combine combine, Shape axes, bool keepdims) {
    Shape others = axes_other_than(&axes, array_rank(x));
    if (array_dtype(x) == XJ_BOOL && (combine == COMBINE_SUM || combine == COMBINE_PROD))
        combine = combine == COMBINE_SUM ? COMBINE_OR : COMBINE_AND;
    Id result = array_id(b, x);
    if (axes.rank) result = ir_reduce(b->ir, result, combine, axes_other_than(&others, array_rank(x)));
    return array_of(b, keepdims ? ir_reshape(b->ir, result, kept_shape(array_shape(x), &axes)) : result);
}

static DType total_dtype(DType t) {
    return is_inexact(t) || dtype_bytes(t) == 8 ? t : default_dtype(is_unsigned(t) ? XJ_U32 : XJ_I32);
}

/* Reduces the elements that `mask` keeps, starting from `initial`; either may be None. */
static Object reduce_where(GraphBuilder *b, Object x, Combine combine, Shape axes, bool keepdims,
                           Object initial, Object mask) {
    DType dtype = array_dtype(x);
    if (!is_none(mask))
        x = array_where(b, mask, x, array_of(b, ir_scalar(b->ir, dtype, combine_identity(combine, dtype))));
    Object result = array_reduce(b, x, combine, axes, keepdims);
    return is_none(initial) ? result
                            : array_binary(b, combine_op(combine), array_astype(b, initial, dtype), result);
}

static Object total(GraphBuilder *b, const Object *args, int combine) {
    Object x = array_astype(b, args[0], dtype_or(args[2], total_dtype(array_dtype(args[0]))));
    return reduce_where(b, x, combine, axes_in(args[1], array_rank(x)), args[3].integer, args[4], args[5]);
}

static void check_not_empty(Object x, Combine combine, const Shape *axes) {
    if (!shape_size_along(array_shape(x), axes))
        FAIL("%s has no %s along the axes %s: there are no elements", object_text(x).at,
             combine_name(combine), shape_text(axes).at);
}

static Object extreme(GraphBuilder *b, const Object *args, int combine) {
    Object x = args[0], initial = args[3], mask = args[4];
    Shape axes = axes_in(args[1], array_rank(x));
    if (is_none(initial) && !is_none(mask)) FAIL("%s needs initial= beside where=", combine_name(combine));
    if (is_none(initial)) check_not_empty(x, combine, &axes);
    return reduce_where(b, x, combine, axes, args[2].integer, initial, mask);
}

static Object truth(GraphBuilder *b, const Object *args, int combine) {
    Object x = array_astype(b, args[0], XJ_BOOL);
    return reduce_where(b, x, combine, axes_in(args[1], array_rank(x)), args[2].integer, NONE, args[3]);
}

static Object position(GraphBuilder *b, const Object *args, int combine) {
    int axis;
    Object x = array_along(b, args[0], args[1], &axis);
    check_not_empty(x, combine, &XJ_SHAPE(axis));
    if (array_shape(x)->dims[axis] > (int64_t)INT32_MAX + 1)
        FAIL("%s gives i32, which cannot hold every position of %s", combine_name(combine),
             object_text(x).at);
    Object result =
        array_astype(b, array_reduce(b, x, combine, XJ_SHAPE(axis), false), default_dtype(XJ_I32));
    Shape axes = axes_in(args[1], array_rank(args[0]));
    return args[2].integer ? array_reshape(b, result, kept_shape(array_shape(args[0]), &axes)) : result;
}

/* ---- Moments ---- */

/* The sum over `axes`, divided by `ddof` fewer than its number of terms. */
static Object average(GraphBuilder *b, Object x, Shape axes, bool keepdims, double ddof, Object mask) {
    Object sum = reduce_where(b, x, COMBINE_SUM, axes, keepdims, NONE, mask);
    double terms = (double)shape_size_along(array_shape(x), &axes);
    if (is_none(mask)) return array_divide(b, sum, object_float(terms > ddof ? terms - ddof : NAN));
    Object kept = array_of(b, array_id_in(b, array_astype(b, mask, XJ_BOOL),
                                          (Type){real_dtype(array_dtype(x)), *array_shape(x)}));
    Object count = array_sub(b, array_reduce(b, kept, COMBINE_SUM, axes, keepdims), object_float(ddof));
    if (ddof > 0)
        count = array_where(b, array_binary(b, OP_LE, count, object_int(0)), object_float(NAN), count);
    return array_divide(b, sum, count);
}

static Object moment_operand(GraphBuilder *b, Object x, Object dtype) {
    if (real_dtype(dtype_or(dtype, XJ_F32)) != XJ_F64) return array_widen(b, x);
    return array_astype(b, x, is_complex(array_dtype(x)) ? XJ_C128 : XJ_F64);
}

static BODY(mean) {
    Object x = moment_operand(b, args[0], args[2]);
    Object result = average(b, x, axes_in(args[1], array_rank(x)), args[3].integer, 0, args[4]);
    return array_astype(b, result, dtype_or(args[2], promote_inexact(args, 1).dtype));
}

/* The comparisons leave it 1 under a compute type of f16, which could not hold the others. */
Object array_rescaling(GraphBuilder *b, Object x, Shape axes) {
    Object size = array_reduce(b, array_unary(b, OP_ABS, x), COMBINE_SUM, axes, true);
    double reach = ldexp(1, unscaled_exponent(array_dtype(size)));
    Object extreme = array_binary(b, OP_OR, array_binary(b, OP_LT, size, object_float(1 / reach)),
                                  array_binary(b, OP_LT, object_float(reach), size));
    return array_where(b, extreme, array_of(b, ir_rescaling(b->ir, size.id)), object_int(1));
}

static Object spread(GraphBuilder *b, const Object *args, int takes_root) {
    Object x = moment_operand(b, args[0], args[2]), mask = args[5];
    Shape axes = axes_in(args[1], array_rank(x));
    Object centred = array_sub(b, x, average(b, x, axes, true, 0, mask)), scale = NONE;
    if (!is_none(mask)) centred = array_where(b, mask, centred, object_int(0));
    /* A root fits where its square does not; but f32 holds the square of any f16 or integer. */
    if (takes_root && is_inexact(array_dtype(args[0])) && array_dtype(args[0]) != XJ_F16) {
        scale = array_rescaling(b, is_none(mask) ? x : centred, axes);
        centred = array_mul(b, centred, scale);
    }
    Object result = average(b, array_abs_squared(b, centred), axes, args[4].integer, args[3].real, mask);
    if (takes_root) result = array_unary(b, OP_SQRT, result);
    if (!is_none(scale)) result = array_divide(b, result, array_reshape(b, scale, *array_shape(result)));
    return array_astype(b, result, dtype_or(args[2], real_dtype(promote_inexact(args, 1).dtype)));
}

static BODY(trace) { return CALL(b, "sum", library_call(b, "diagonal", args, 4), object_int(-1), args[4]); }

/* ---- Order ---- */

static Object cumulative(GraphBuilder *b, const Object *args, int combine) {
    int axis;
    Object x = array_along(b, args[0], args[1], &axis);
    DType dtype = dtype_or(args[2], array_dtype(x));
    Id id = ir_convert(b->ir, array_id_as(b, x, dtype), dtype == XJ_BOOL ? default_dtype(XJ_I32) : dtype);
    Object result = array_of(b, ir_cumulative(b->ir, id, combine, axis, false));
    return is_none(args[2]) ? result : array_astype(b, result, dtype);
}

static BODY(any_cumulative) {
    int axis = axis_in((int64_t)args[2].integer, array_rank(args[0]));
    return array_of(
        b, ir_cumulative(b->ir, array_id(b, args[0]), combine_named(args[1].string), axis, args[3].integer));
}

/* The positions of the first `count` elements in order along `axis`. */
static Id order_along(Graph *g, Id x, int axis, int64_t count, bool descending) {
    int last = shape_of(g, x)->rank - 1;
    return ir_move_axis(g, ir_argsort(g, ir_move_axis(g, x, axis, last), count, descending), last, axis);
}

static Object sort(GraphBuilder *b, const Object *args, int gives_order) {
    int axis;
    Object x = array_along(b, args[0], args[1], &axis);
    Id id = array_id(b, x), order = order_along(b->ir, id, axis, array_shape(x)->dims[axis], args[3].integer);
    return gives_order ? array_astype(b, array_of(b, order), default_dtype(XJ_I32))
                       : array_view(b, x, gather_along(b->ir, id, order, axis));
}

static BODY(top_k) {
    int axis;
    Object x = array_along(b, args[0], args[2], &axis);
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
    {"_cumulative", "operand: array, combine: str, axis: int, reverse: bool", any_cumulative, 0},
    {"sort", SORT, sort, false},
    {"argsort", SORT, sort, true},
    {"top_k", "operand: array, k: int, *, axis: int=-1", top_k, 0},
    {0},
};
