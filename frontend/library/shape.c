/* Functions that rearrange an array. All are views. */
#include "frontend/library.h"

/* Saturates, so that the check of the result's type catches an overflow. */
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

static BODY(swapaxes) {
    int rank = array_rank(args[0]);
    int first = axis_in((int64_t)args[1].integer, rank), second = axis_in((int64_t)args[2].integer, rank);
    Shape order = axes_between(0, rank);
    order.dims[first] = second;
    order.dims[second] = first;
    return transposed(b, args[0], order);
}

static BODY(moveaxis) {
    int rank = array_rank(args[0]);
    Shape from = axes_in(args[1], rank), to = axes_in(args[2], rank);
    if (from.rank != to.rank) FAIL("cannot move %d axes to %d places", from.rank, to.rank);
    Shape others = axes_other_than(&from, rank), order = {0};
    for (int axis = 0, next = 0; axis < rank; axis++) {
        int moved = shape_find(&to, axis);
        shape_push(&order, moved >= 0 ? from.dims[moved] : others.dims[next++]);
    }
    return transposed(b, args[0], order);
}

static BODY(expand_dims) {
    const Shape *old = array_shape(args[0]);
    int rank = old->rank + args[1].items->count;
    Shape added = axes_in(args[1], rank), shape = {0};
    for (int axis = 0, next = 0; axis < rank; axis++)
        shape_push(&shape, shape_find(&added, axis) >= 0 ? 1 : old->dims[next++]);
    return array_reshape(b, args[0], shape);
}

static BODY(squeeze) {
    const Shape *old = array_shape(args[0]);
    Shape axes = axes_in(args[1], old->rank), shape = {0};
    for (int axis = 0; axis < old->rank; axis++) {
        bool named = shape_find(&axes, axis) >= 0;
        if (named && old->dims[axis] == 1) continue;
        if (named && !is_none(args[1]))
            FAIL("cannot squeeze axis %d of %s: its extent is not 1", axis, object_text(args[0]).at);
        shape_push(&shape, old->dims[axis]);
    }
    return array_reshape(b, args[0], shape);
}

static BODY(broadcast_to) {
    return array_view(
        b, args[0],
        array_id_in(b, args[0], checked_type(array_dtype(args[0]), as_shape(args[1], "the shape"))));
}

/* ---- Joining and splitting ---- */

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

static BODY(split) {
    Object x = args[0], cuts = static_if_known(args[1]);
    int axis = axis_in((int64_t)args[2].integer, array_rank(x));
    int64_t extent = array_shape(x)->dims[axis];
    int64_t count = is_sequence(cuts) ? cuts.items->count + 1 : as_int(cuts, "split's number of sections");
    if (count > MAX_PIECES) fail(XJ_LIMIT_EXCEEDED, "split passes the limit of %d parts", MAX_PIECES);
    if (count < 1 || (!is_sequence(cuts) && extent % count))
        FAIL("cannot split axis %d of %s into %" PRId64 " equal parts", axis, object_text(x).at, count);
    Object parts = object_items(b, KIND_LIST, NULL, (int)count);
    for (int64_t i = 0, start = 0, stop; i < count; i++, start = stop) {
        stop = i == count - 1      ? extent
               : is_sequence(cuts) ? as_int(cuts.items->at[i], "a place to split at")
                                   : start + extent / count;
        if (stop < start || stop > extent)
            FAIL("cannot split axis %d of %s at %" PRId64 ": places must rise from 0 to %" PRId64, axis,
                 object_text(x).at, stop, extent);
        parts.items->at[i] =
            array_view(b, x, ir_slice_axis(b->ir, array_id(b, x), axis, start, stop - start));
    }
    return parts;
}

/* ---- Reordering and repeating ---- */

static BODY(flip) {
    Shape axes = axes_in(args[1], array_rank(args[0]));
    return array_view(b, args[0], ir_flip(b->ir, array_id(b, args[0]), axes));
}

static Object rolled(GraphBuilder *b, Object x, Object shift, int axis) {
    int64_t extent = array_shape(x)->dims[axis];
    if (!extent) return x;
    if (is_array(shift)) {
        if (array_rank(shift) || !is_integer(array_dtype(shift)))
            fail_argument(shift, "a shift", "an integer scalar");
        shift = array_operator(b, OPERATOR_MOD, array_astype(b, shift, XJ_I64), object_int(extent));
        Object places = array_sub(b, CALL(b, "arange", object_int(extent)),
                                  extent > INT32_MAX ? shift : array_astype(b, shift, XJ_I32));
        return CALL(b, "take", x, places, object_int(axis));
    }
    int64_t moved = (as_int(shift, "a shift") % extent + extent) % extent;
    Id id = array_id(b, x);
    Id pieces[] = {ir_slice_axis(b->ir, id, axis, extent - moved, moved),
                   ir_slice_axis(b->ir, id, axis, 0, extent - moved)};
    return moved ? array_view(b, x, ir_concatenate(b->ir, pieces, 2, axis)) : x;
}

static BODY(roll) {
    Object x = is_none(args[2]) ? ravel(b, args, 0) : args[0];
    Shape axes = is_none(args[2]) ? XJ_SHAPE(0) : as_shape(args[2], "the axis");
    Items shifts = *(is_sequence(args[1]) ? args[1] : TUPLE(b, args[1])).items;
    if (shifts.count != axes.rank && MIN(shifts.count, axes.rank) != 1)
        FAIL("roll has %d shifts for %d axes", shifts.count, axes.rank);
    for (int i = 0; i < MAX(shifts.count, axes.rank); i++)
        x = rolled(b, x, shifts.at[i % shifts.count], axis_in(axes.dims[i % axes.rank], array_rank(x)));
    return array_reshape(b, x, *array_shape(args[0]));
}

static BODY(tile) {
    Shape counts = as_shape(args[1], "reps"), shape = *array_shape(args[0]);
    while (shape.rank < counts.rank) shape = with_axis(&shape, 0, 1);
    Id x = ir_reshape(b->ir, array_id(b, args[0]), shape);
    for (int i = 0; i < counts.rank; i++)
        x = repeat_along(b->ir, x, shape.rank - counts.rank + i, counts.dims[i], false);
    return array_view(b, args[0], x);
}

/* For each of `total` places, which element fills it: the last whose copies begin there or before. */
static Object repeated_places(GraphBuilder *b, Object counts, int64_t extent, Object total) {
    if (!is_integer(array_dtype(counts))) fail_argument(counts, "repeat's repeats", "integers");
    counts = array_of(b, array_id_in(b, counts, (Type){XJ_I32, XJ_SHAPE(extent)}));
    Object starts = array_sub(b, CALL(b, "cumsum", counts), counts);
    Object zeros = CALL(b, "zeros", total, object_dtype(XJ_I32));
    Object begun = CALL(b, "at.add", object_items(b, KIND_AT, OBJECTS(zeros, starts)), object_int(1));
    return array_sub(b, CALL(b, "cumsum", begun), object_int(1));
}

static BODY(repeat) {
    int axis;
    Object x = array_along(b, args[0], args[2], &axis), counts = args[1], total = args[3];
    if (!is_none(total))
        return CALL(b, "take", x, repeated_places(b, counts, array_shape(x)->dims[axis], total),
                    object_int(axis));
    int64_t count = as_int(counts, "without total_repeat_length, repeat's repeats");
    return array_view(b, x, repeat_along(b->ir, array_id(b, x), axis, count, true));
}

static BODY(diagonal) {
    if (array_rank(args[0]) < 2)
        FAIL("a diagonal needs at least two axes, but this is %s", object_text(args[0]).at);
    Object x =
        CALL(b, "moveaxis", args[0], TUPLE(b, args[2], args[3]), TUPLE(b, object_int(-2), object_int(-1)));
    int last = array_rank(x) - 2;
    int64_t rows = array_shape(x)->dims[last], columns = array_shape(x)->dims[last + 1];
    int64_t offset = (int64_t)MAX(-rows, MIN(args[1].integer, columns)), row = MAX(-offset, 0),
            column = MAX(offset, 0);
    Id flat = ir_reshape(b->ir, array_id(b, x),
                         shape_join(shape_range(array_shape(x), 0, last), XJ_SHAPE(rows * columns)));
    return array_view(b, x,
                      ir_slice_every(b->ir, flat, last, row * columns + column,
                                     MIN(rows - row, columns - column), columns + 1));
}

const Function shape_functions[] = {
    {"reshape", "a: array, shape: shape", reshape, 0},
    {"transpose", "a: array, axes: shape=None", transpose, 0},
    {"array.reshape", "a: array, *shape", spread_method, false},
    {"array.transpose", "a: array, *axes", spread_method, true},
    {"array.ravel", "a: array", ravel, 0},
    {"array.flatten", "a: array", ravel, 0},
    {"swapaxes", "a: array, axis1: int, axis2: int", swapaxes, 0},
    {"moveaxis", "a: array, source: shape, destination: shape", moveaxis, 0},
    {"expand_dims", "a: array, axis: shape", expand_dims, 0},
    {"squeeze", "a: array, axis=None", squeeze, 0},
    {"broadcast_to", "array: array, shape: shape", broadcast_to, 0},
    {"concatenate", "arrays, axis=0, dtype: dtype=None", join, false},
    {"stack", "arrays, axis: int=0, *, dtype: dtype=None", join, true},
    {"split", "ary: array, indices_or_sections, axis: int=0", split, 0},
    {"flip", "m: array, axis=None", flip, 0},
    {"roll", "a: array, shift, axis=None", roll, 0},
    {"tile", "A: array, reps: shape", tile, 0},
    {"repeat", "a: array, repeats: array, axis: int=None, *, total_repeat_length: int=None", repeat, 0},
    {"diagonal", "a: array, offset: int=0, axis1: int=0, axis2: int=1", diagonal, 0},
    {0},
};
