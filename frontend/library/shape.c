/* Functions that rearrange an array. All are views. */
#include "frontend/library.h"

static Object reshaped(GraphBuilder *b, Object x, Shape wanted) {
    Shape shape = wanted;
    int64_t size = shape_size(array_shape(x));
    int unknown = shape_find(&shape, -1);
    if (unknown >= 0) shape.dims[unknown] = 1;
    if (shape_find(&shape, -1) >= 0)
        FAIL("only one extent of the shape %s may be -1", shape_text(&wanted).at);
    checked_type(XJ_BOOL, shape);
    int64_t known = shape_size(&shape);
    if (unknown >= 0 ? !known || size % known : size != known)
        FAIL("cannot reshape %s to %s: %" PRId64 " elements %s %" PRId64, object_text(x).at,
             shape_text(&wanted).at, size, unknown >= 0 ? "do not divide into parts of" : "are not", known);
    if (unknown >= 0) shape.dims[unknown] = size / known;
    return array_reshape(b, x, shape);
}

static Object transposed(GraphBuilder *b, Object x, Shape order) {
    return array_view(b, x, ir_transpose(b->ir, array_id(b, x), order));
}

static BODY(reshape) { return reshaped(b, args[0], as_shape(args[1], "the shape")); }
static BODY(ravel) { return reshaped(b, args[0], XJ_SHAPE(shape_size(array_shape(args[0])))); }

static BODY(transpose) {
    int rank = array_rank(args[0]);
    Shape order = axes_in(args[1], rank);
    if (order.rank != rank)
        FAIL("the axes %s do not name all %d of %s", shape_text(&order).at, rank, object_text(args[0]).at);
    for (int i = 0; i < rank && is_none(args[1]); i++) order.dims[i] = rank - 1 - i;
    return transposed(b, args[0], order);
}

/* A method takes its extents or axes either spread out or as one tuple. */
static Object spread_method(GraphBuilder *b, const Object *args, int transposes) {
    const Items *rest = args[1].items;
    Object list = rest->count == 1 ? rest->at[0] : transposes && !rest->count ? NONE : args[1];
    return (transposes ? transpose : reshape)(b, (Object[]){args[0], list}, 0);
}

static BODY(broadcast_to) {
    return array_view(
        b, args[0],
        array_id_in(b, args[0], checked_type(array_dtype(args[0]), as_shape(args[1], "the shape"))));
}

/* ---- Joining ---- */

enum { MAX_PIECES = 1 << 20 }; /* that an array is cut into, so that tracing stays quick */

static Items pieces_of(GraphBuilder *b, Object arrays) {
    Items pieces = {0};
    int64_t rows = is_array(arrays) && array_rank(arrays) ? array_shape(arrays)->dims[0] : 0;
    if (rows > MAX_PIECES)
        FAIL("%s has over %d rows to join: use reshape", object_text(arrays).at, MAX_PIECES);
    for (int64_t i = 0; i < rows; i++) PUSH(b->arena, pieces, array_index(b, arrays, object_int(i)));
    if (is_sequence(arrays))
        FOR_EACH(item, *arrays.items)
            PUSH(b->arena, pieces, is_sequence(*item) ? array_from(b, *item, XJ_DTYPE_DEFAULT) : *item);
    if (!pieces.count) fail_argument(arrays, "what is joined", "a list of one or more arrays");
    return pieces;
}

/* `axis` is the one along which the pieces may differ, or -1. */
static void check_alike(Object first, Object piece, int axis) {
    const Shape *wanted = array_shape(first), *shape = array_shape(piece);
    if (shape->rank != wanted->rank)
        FAIL("cannot join %s and %s: their ranks differ", object_text(first).at, object_text(piece).at);
    for (int i = 0; i < shape->rank; i++)
        if (i != axis && shape->dims[i] != wanted->dims[i])
            FAIL("cannot join %s and %s: along axis %d, %" PRId64 " is not %" PRId64, object_text(first).at,
                 object_text(piece).at, i, wanted->dims[i], shape->dims[i]);
}

static Object join(GraphBuilder *b, const Object *args, int stacks) {
    Items pieces = pieces_of(b, args[0]);
    if (is_none(args[1]) && !stacks)
        FOR_EACH(piece, pieces) *piece = ravel(b, piece, 0);
    int axis = is_none(args[1]) ? 0 : axis_in(as_int(args[1], "the axis"), array_rank(pieces.at[0]) + stacks);
    Promoted type = promote(pieces.at, pieces.count);
    Ids ids = {0};
    FOR_EACH(piece, pieces) {
        check_alike(pieces.at[0], *piece, stacks ? -1 : axis);
        Id id = array_id_as(b, *piece, dtype_or(args[2], type.dtype));
        PUSH(b->arena, ids, stacks ? ir_reshape(b->ir, id, with_axis(array_shape(*piece), axis, 1)) : id);
    }
    return array_typed(b, ir_concatenate(b->ir, ids.at, ids.count, axis), type.weak && is_none(args[2]));
}

static BODY(flip) {
    Shape axes = axes_in(args[1], array_rank(args[0]));
    return array_view(b, args[0], ir_flip(b->ir, array_id(b, args[0]), axes));
}

const Function shape_functions[] = {
    {"reshape", "a: array, shape: shape", reshape, 0},
    {"transpose", "a: array, axes: shape=None", transpose, 0},
    {"array.reshape", "a: array, *shape", spread_method, false},
    {"array.transpose", "a: array, *axes", spread_method, true},
    {"array.ravel", "a: array", ravel, 0},
    {"array.flatten", "a: array", ravel, 0},
    {"broadcast_to", "array: array, shape: shape", broadcast_to, 0},
    {"concatenate", "arrays, axis=0, dtype: dtype=None", join, false},
    {"stack", "arrays, axis: int=0, *, dtype: dtype=None", join, true},
    {"flip", "m: array, axis=None", flip, 0},
    {0},
};
