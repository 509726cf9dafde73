/* Activations and normalisations.
 *
 * Each formula picks its branch by a select, and is smooth within it. So the ordinary rules give the right
 * derivative of any order, at zero too, and no branch overflows. */
#include "frontend/library.h"

#include <math.h>

static Object stopped(GraphBuilder *b, Object x) { return array_unary(b, OP_STOP_GRADIENT, x); }

static Object logistic(GraphBuilder *b, Object x) {
    Object negative = array_binary(b, OP_LT, x, object_int(0));
    Object small = array_unary(b, OP_EXP, array_where(b, negative, x, array_unary(b, OP_NEG, x)));
    Object numerator = array_where(b, negative, small, object_int(1));
    return array_divide(b, numerator, array_add(b, small, object_int(1)));
}

static BODY(relu) {
    return array_where(b, array_binary(b, OP_LE, args[0], object_int(0)), object_int(0), args[0]);
}

static BODY(sigmoid) { return array_narrow(b, logistic(b, array_widen(b, args[0])), args[0]); }

/* The distribution functions that gate an activation, for z that is not positive. */
static Object logistic_tail(GraphBuilder *b, Object z) {
    Object small = array_unary(b, OP_EXP, z);
    return array_divide(b, small, array_add(b, small, object_int(1)));
}

/* (1 + tanh(u)) / 2 is logistic(2u), which costs one exp and keeps its accuracy. */
static Object tanh_normal_tail(GraphBuilder *b, Object z) {
    const double linear = M_2_SQRTPI * M_SQRT2, cubic = 0.044715 * linear;
    Object factor = array_fma(b, array_mul(b, z, z), object_float(cubic), object_float(linear));
    return logistic_tail(b, array_mul(b, z, factor));
}

static Object normal_tail(GraphBuilder *b, Object z) {
    return array_mul(b, array_unary(b, OP_ERFC, array_mul(b, z, object_float(-M_SQRT1_2))),
                     object_float(0.5));
}

static Object at_least(GraphBuilder *b, Object x, double least) {
    return array_where(b, array_binary(b, OP_LT, x, object_float(least)), object_float(least), x);
}

/* x cdf(x) is relu(x) + z cdf(z), for z = -|x|. Past `reach` the second term is 0 in every type, so z stops
 * there, and infinity never meets 0. */
static Object gated(GraphBuilder *b, Object given, Object (*tail)(GraphBuilder *, Object), int reach) {
    Object x = array_widen(b, given);
    Object z = at_least(b, array_unary(b, OP_NEG, array_unary(b, OP_ABS, x)), -reach);
    return array_narrow(b, array_fma(b, z, tail(b, z), at_least(b, x, -0.0)), given);
}

static BODY(silu) { return gated(b, args[0], logistic_tail, 1024); }
static BODY(gelu) { return gated(b, args[0], args[1].integer ? tanh_normal_tail : normal_tail, 64); }

static BODY(logaddexp) {
    Promoted type = promote_inexact(args, 2);
    Object like = array_typed(b, array_id_as(b, args[0], type.dtype), type.weak);
    Object x = array_widen(b, like), y = array_widen(b, array_astype(b, args[1], type.dtype));
    Object ascending = array_binary(b, OP_LT, x, y);
    Object high = array_where(b, ascending, y, x), low = array_where(b, ascending, x, y);
    Object gap = array_sub(b, low, high);
    if (!is_whole(args[1])) { /* equal infinities have no difference */
        Object equal = array_binary(b, OP_EQ, x, y);
        gap = array_where(b, array_binary(b, OP_AND, equal, CALL(b, "isinf", x)), object_int(0), gap);
    }
    return array_narrow(b, array_add(b, high, array_unary(b, OP_LOG1P, array_unary(b, OP_EXP, gap))), like);
}

static BODY(softplus) { return CALL(b, "logaddexp", args[0], object_int(0)); }

static Object sum_kept(GraphBuilder *b, Object x, Shape axes) {
    return array_reduce(b, x, COMBINE_SUM, axes, true);
}

static Object softmax(GraphBuilder *b, const Object *args, int takes_log) {
    Object x = array_widen(b, args[0]), mask = args[2], left_out = object_float(-INFINITY);
    if (!is_none(mask)) x = array_where(b, mask, x, left_out);
    Shape axes = axes_in(args[1], array_rank(x));
    Object shifted = array_sub(b, x, stopped(b, array_reduce(b, x, COMBINE_MAX, axes, true)));
    Object weights = array_unary(b, OP_EXP, shifted), total = sum_kept(b, weights, axes);
    Object result =
        takes_log ? array_sub(b, shifted, array_unary(b, OP_LOG, total)) : array_divide(b, weights, total);
    if (!is_none(mask)) result = array_where(b, mask, result, takes_log ? left_out : object_int(0));
    return array_narrow(b, result, args[0]);
}

static BODY(logsumexp) {
    Object x = array_widen(b, args[0]), mask = args[3];
    if (!is_none(mask)) x = array_where(b, mask, x, object_float(-INFINITY));
    Shape axes = axes_in(args[1], array_rank(x));
    Object largest = stopped(b, array_reduce(b, x, COMBINE_MAX, axes, true));
    Object shift = array_where(b, CALL(b, "isfinite", largest), largest, object_int(0));
    Object total = sum_kept(b, array_unary(b, OP_EXP, array_sub(b, x, shift)), axes);
    Object empty = array_binary(b, OP_EQ, total, object_int(0)); /* log's derivative would divide by 0 */
    Object logarithm = array_unary(b, OP_LOG, array_where(b, empty, object_int(1), total));
    Object result = array_narrow(b, array_add(b, logarithm, array_where(b, empty, largest, shift)), args[0]);
    bool keepdims = args[2].integer;
    return keepdims ? result : array_reshape(b, result, without_axes(array_shape(x), axes));
}

static BODY(one_hot) {
    Object labels = args[0];
    int axis = axis_in((int64_t)args[3].integer, array_rank(labels) + 1);
    Type type = checked_type(XJ_I32, with_axis(array_shape(labels), axis, (int64_t)args[1].integer));
    Object classes = array_of(b, ir_iota(b->ir, type, axis));
    labels = array_reshape(b, is_narrow(array_dtype(labels)) ? array_widen(b, labels) : labels,
                           with_axis(array_shape(labels), axis, 1));
    return array_astype(b, array_binary(b, OP_EQ, labels, classes), dtype_or(args[2], default_dtype(XJ_F32)));
}

const Function neural_functions[] = {
    {"relu", "x: array", relu, 0},
    {"gelu", "x: array, approximate: bool=True", gelu, 0},
    {"silu", "x: array", silu, 0},
    {"sigmoid", "x: array", sigmoid, 0},
    {"softplus", "x: array", softplus, 0},
    {"logaddexp", "x1: array, x2: array", logaddexp, 0},
    {"softmax", "x: array, axis=-1, where: array=None", softmax, false},
    {"log_softmax", "x: array, axis=-1, where: array=None", softmax, true},
    {"logsumexp", "a: array, axis=None, *, keepdims: bool=False, where: array=None", logsumexp, 0},
    {"one_hot", "x: array, num_classes: int, *, dtype: dtype=None, axis: int=-1", one_hot, 0},
    {0},
};
