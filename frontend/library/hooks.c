/* What the functions that are written in .xir need of C. Their names begin with _, so no program can use
 * them. */
#include "frontend/library.h"
#include "ir/linalg.h"

/* ---- Static values ---- */

enum { PROMOTED, INEXACT_TYPE, WEAKNESS };

static Object promotion(UNUSED GraphBuilder *b, const Object *args, int which) {
    Promoted type =
        (which == INEXACT_TYPE ? promote_inexact : promote)(args[0].items->at, args[0].items->count);
    return which == WEAKNESS ? object_bool(type.weak) : object_dtype(type.dtype);
}

static BODY(shape) { return object_shape(b, *array_shape(args[0])); }
static BODY(axes) { return object_shape(b, axes_in(args[0], (int)args[1].integer)); }
static BODY(axis) { return object_int(axis_in(as_int(args[0], "the axis"), (int)args[1].integer)); }
static BODY(integer) { return object_int(as_int(args[0], args[1].string)); }
static BODY(text) { return object_string(arena_printf(b->arena, "%s", object_text(args[0]).at)); }
static BODY(refuse) { fail_argument(args[0], args[1].string, args[2].string); }
static BODY(checked) {
    return object_dtype(checked_type(args[0].dtype, as_shape(args[1], "the shape")).dtype);
}
static BODY(is_natural) { return object_bool(array_is_natural(args[0])); }

static BODY(broadcast) {
    Shape left = as_shape(args[0], "a shape"), right = as_shape(args[1], "a shape");
    return object_shape(b, broadcast_shapes(&left, &right));
}

/* The number that every element is, or None. */
static BODY(splat) {
    Bits bits;
    Id x = array_id(b, args[0]);
    return ir_is_splat(b->ir, x, &bits) ? object_float(bits_as_real(dtype_of(b->ir, x), bits)) : NONE;
}

static BODY(check_operand) {
    Type type = array_type(args[1]), results[MAX_LINALG_RESULTS];
    linalg_result_types(op_named(args[0].string), (Type[]){type, type}, &(Attrs){0}, results);
    return args[1];
}

static BODY(x64) {
    enable_x64(args[0].integer);
    return NONE;
}

/* ---- Nodes ---- */

static BODY(typed) { return array_typed(b, array_id_as(b, args[0], args[1].dtype), args[2].integer); }
static BODY(widen) { return array_widen(b, args[0]); }
static BODY(narrow) { return array_narrow(b, args[0], args[1]); }
static BODY(apply) {
    return array_apply(b, op_named(args[0].string), args[1].items->at, args[1].items->count);
}
static BODY(rescaling) { return array_of(b, ir_rescaling(b->ir, array_id(b, args[0]))); }

static BODY(iota) {
    Type type = checked_type(args[0].dtype, as_shape(args[1], "the shape"));
    return array_of(b, ir_iota(b->ir, type, (int)args[2].integer));
}

Object array_reduce(GraphBuilder *b, Object x, Combine combine, Shape axes, bool keepdims) {
    Shape others = axes_other_than(&axes, array_rank(x)), kept = *array_shape(x);
    if (array_dtype(x) == XJ_BOOL && (combine == COMBINE_SUM || combine == COMBINE_PROD))
        combine = combine == COMBINE_SUM ? COMBINE_OR : COMBINE_AND;
    Id result = array_id(b, x);
    if (axes.rank) result = ir_reduce(b->ir, result, combine, axes_other_than(&others, array_rank(x)));
    for (int i = 0; i < axes.rank; i++) kept.dims[axes.dims[i]] = 1;
    return array_of(b, keepdims ? ir_reshape(b->ir, result, kept) : result);
}

/* In x's own type, of the elements that `where` keeps, starting from `initial`. */
static BODY(reduce) {
    Object x = args[0], initial = args[4], mask = args[5];
    Combine combine = combine_named(args[1].string);
    DType dtype = array_dtype(x);
    Shape over = axes_in(args[2], array_rank(x));
    if (!is_none(mask))
        x = array_where(b, mask, x, array_of(b, ir_scalar(b->ir, dtype, combine_identity(combine, dtype))));
    Object result = array_reduce(b, x, combine, over, args[3].integer);
    return is_none(initial) ? result
                            : array_binary(b, combine_op(combine), array_astype(b, initial, dtype), result);
}

/* The positions of the first `count` elements in order. */
static BODY(argsort) {
    int along = (int)args[1].integer, last = array_rank(args[0]) - 1;
    Id rows = ir_move_axis(b->ir, array_id(b, args[0]), along, last);
    return array_of(b, ir_move_axis(b->ir, ir_argsort(b->ir, rows, (int64_t)args[2].integer, args[3].integer),
                                    last, along));
}

static BODY(gather) {
    return array_of(b, gather_along(b->ir, array_id(b, args[0]), array_id(b, args[1]), (int)args[2].integer));
}

static BODY(repeat) {
    Id x = array_id(b, args[0]);
    return array_view(
        b, args[0], repeat_along(b->ir, x, (int)args[1].integer, (int64_t)args[2].integer, args[3].integer));
}

static BODY(pad) {
    Id x = array_id(b, args[0]), fill = array_id_in(b, args[1], (Type){array_dtype(args[0]), {0}});
    return array_view(b, args[0],
                      pad_along(b->ir, x, fill, (int)args[2].integer, (int64_t)args[3].integer,
                                (int64_t)args[4].integer, 1));
}

static Object fft_of_reals(GraphBuilder *b, const Object *args, int inverse) {
    Id x = array_id(b, args[0]);
    int along = (int)args[1].integer;
    return array_of(b, inverse ? inverse_real_fft(b->ir, x, along, (int64_t)args[2].integer)
                               : real_fft(b->ir, x, along));
}

const Function hook_functions[] = {
    {"_promoted", "*operands", promotion, PROMOTED},
    {"_inexact", "*operands", promotion, INEXACT_TYPE},
    {"_weak", "*operands", promotion, WEAKNESS},
    {"_shape", "x", shape},
    {"_axes", "axes, rank", axes},
    {"_axis", "axis, rank", axis},
    {"_int", "x, what", integer},
    {"_text", "x", text},
    {"_refuse", "x, what, wanted", refuse},
    {"_checked", "dtype, shape", checked},
    {"_check_operand", "op, x", check_operand},
    {"_is_natural", "x", is_natural},
    {"_broadcast", "left, right", broadcast},
    {"_splat", "x", splat},
    {"_enable_x64", "value: bool", x64},
    {"_typed", "x, dtype: dtype, weak=False", typed},
    {"_widen", "x", widen},
    {"_narrow", "x, like", narrow},
    {"_apply", "op, *operands", apply},
    {"_rescaling", "size", rescaling},
    {"_iota", "dtype, shape, axis", iota},
    {"_reduce", "x, combine, axes, keepdims=False, initial=None, where=None", reduce},
    {"_argsort", "x, axis, count, descending", argsort},
    {"_gather_along", "x, indices, axis", gather},
    {"_repeat", "x, axis, count, each", repeat},
    {"_pad", "x, fill, axis, low: int, high: int", pad},
    {"_real_fft", "x, axis", fft_of_reals, false},
    {"_inverse_real_fft", "x, axis, n", fft_of_reals, true},
    {0},
};
