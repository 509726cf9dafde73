/* Indexing: `x[...]`, `x.at[...]`, take and dynamic slices. */
#include "frontend/library.h"

#include <string.h>

/* A static update of at least this share of an array, or of an array this small, is a select, which fuses.
 * Any other is a scatter, which touches only what changes. */
enum { SELECTED_SHARE = 4, SELECTED_ELEMENTS = 4096 };

/* What an index picks. The result's shape is `plain`, with `places` inserted before axis `places_at`. */
typedef struct {
    Shape starts, counts, steps; /* for each axis of the array; all of it, where an array indexes it */
    Shape indexed;               /* the axes that arrays index */
    Object arrays[XJ_MAX_RANK];  /* one for each of those */
    Shape places;                /* the arrays' common shape */
    Shape plain;
    int places_at;
} Selection;

/* ---- Index arrays ---- */

static DType index_dtype(const Shape *shape, const Object *indices, int count) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] >= INT32_MAX) return XJ_I64;
    for (int i = 0; i < count; i++)
        if (dtype_bytes(array_dtype(indices[i])) == 8) return XJ_I64;
    return XJ_I32;
}

/* Converts an index to `dtype`. One that is out of range stays so. */
static Object as_index(GraphBuilder *b, Object index, DType dtype) {
    DType own = array_dtype(index);
    if (own == XJ_BOOL)
        FAIL("a mask (%s) cannot index, since shapes are static: use where", object_text(index).at);
    if (is_inexact(own)) FAIL("an index must be an integer, not %s", object_text(index).at);
    if (!is_array(index))
        index.integer = MAX(integer_min(dtype), MIN(index.integer, integer_max(dtype)));
    else if (integer_max(own) > integer_max(dtype))
        index = array_binary(b, OP_MIN, index, object_int(integer_max(dtype)));
    return array_astype(b, index, dtype);
}

/* Likewise, and counts a negative one from the end. */
static Object from_end(GraphBuilder *b, Object index, int64_t extent, DType dtype) {
    Object place = as_index(b, index, dtype);
    if (array_is_natural(index)) return place;
    return array_where(b, array_binary(b, OP_LT, place, object_int(0)),
                       array_add(b, place, object_int(extent)), place);
}

static void check_readable(const Shape *shape, int axis, const Shape *places) {
    if (!shape->dims[axis] && shape_size(places))
        FAIL("cannot index axis %d of the shape %s: it is empty", axis, shape_text(shape).at);
}

Id gather_along(Graph *g, Id x, Id indices, int axis) {
    int last = shape_of(g, x)->rank - 1;
    Id rows = ir_move_axis(g, x, axis, last), places = ir_move_axis(g, indices, axis, last);
    if (!shape_size(shape_of(g, indices)))
        return ir_full(g, (Type){dtype_of(g, x), *shape_of(g, indices)}, 0);
    Id picked = ir_reshape(g, ir_gather(g, rows, &places, 1, last, XJ_SHAPE(1)), *shape_of(g, places));
    return ir_move_axis(g, picked, last, axis);
}

/* ---- Reading an index ---- */

static void pick(Selection *s, int64_t start, int64_t count, int64_t step) {
    shape_push(&s->starts, count ? start : 0);
    shape_push(&s->counts, count);
    shape_push(&s->steps, count > 1 ? step : 1);
}

static void pick_slice(Selection *s, const Object *bounds, int64_t extent) {
    for (int i = 0; i < 2; i++)
        if (is_array(bounds[i]))
            FAIL("a slice's bounds must be static, not the traced array %s: use dynamic_slice",
                 object_text(bounds[i]).at);
    Span span = slice_span(bounds, extent);
    pick(s, span.start, span.count, span.step);
    shape_push(&s->plain, span.count);
}

/* An int or an array, on the next axis of `x`. */
static void pick_places(GraphBuilder *b, Selection *s, Object x, Object item) {
    int axis = s->counts.rank;
    int64_t extent = array_shape(x)->dims[axis];
    if (item.kind == KIND_INT) {
        int64_t place = as_int(item, "an index");
        if (place < -extent || place >= extent)
            FAIL("index %" PRId64 " is out of range for axis %d of %s, whose extent is %" PRId64, place, axis,
                 object_text(x).at, extent);
        pick(s, place < 0 ? place + extent : place, 1, 1);
        return;
    }
    if (is_sequence(item)) item = array_from(b, item, item.items->count ? XJ_DTYPE_DEFAULT : XJ_I32);
    if (!is_array(item)) fail_argument(item, "an index", "an int, a slice, None, ... or an integer array");
    s->arrays[s->indexed.rank] = item;
    shape_push(&s->indexed, axis);
    s->places = broadcast_shapes(&s->places, array_shape(item));
    pick(s, 0, extent, 1);
}

static void pick_whole(Selection *s, const Shape *shape, int count) {
    for (int i = 0; i < count; i++) pick_slice(s, (Object[3]){0}, shape->dims[s->counts.rank]);
}

static Selection selection_of(GraphBuilder *b, Object x, Object index) {
    const Shape *shape = array_shape(x);
    Items items = index.kind == KIND_TUPLE ? *index.items : (Items){&index, 1};
    int named = 0, ellipses = 0;
    FOR_EACH(item, items) {
        ellipses += item->kind == KIND_ELLIPSIS;
        named += item->kind != KIND_ELLIPSIS && !is_none(*item);
    }
    if (ellipses > 1) FAIL("an index can have only one ellipsis");
    if (named > shape->rank) FAIL("%d indices are too many for %s", named, object_text(x).at);

    /* As in NumPy, the arrays' axes stand where they do; or first, if ints and arrays are not
     * all adjacent. */
    Selection s = {0};
    const Object *previous = NULL;
    FOR_EACH(item, items) {
        if (is_none(*item))
            shape_push(&s.plain, 1);
        else if (item->kind == KIND_ELLIPSIS)
            pick_whole(&s, shape, shape->rank - named);
        else if (item->kind == KIND_SLICE)
            pick_slice(&s, item->items->at, shape->dims[s.counts.rank]);
        else {
            if (!previous || previous + 1 != item) s.places_at = previous ? 0 : s.plain.rank;
            previous = item;
            pick_places(b, &s, x, *item);
        }
    }
    pick_whole(&s, shape, shape->rank - s.counts.rank);
    return s;
}

/* Exchanges the first `first` axes of x with the `second` after them. */
static Id swap_groups(Graph *g, Id x, int first, int second) {
    Shape swapped = shape_join(axes_between(first, first + second), axes_between(0, first));
    return ir_transpose(g, x, shape_join(swapped, axes_between(first + second, shape_of(g, x)->rank)));
}

static Shape selected_shape(const Selection *s) {
    Shape front = shape_join(shape_range(&s->plain, 0, s->places_at), s->places);
    return shape_join(front, shape_range(&s->plain, s->places_at, s->plain.rank));
}

/* ---- Reading ---- */

static Id gather_selection(GraphBuilder *b, Id sliced, const Selection *s) {
    Graph *g = b->ir;
    const Shape *shape = shape_of(g, sliced);
    DType dtype = index_dtype(shape, s->arrays, s->indexed.rank);
    Id indices[XJ_MAX_RANK];
    for (int i = 0; i < s->indexed.rank; i++) {
        int axis = (int)s->indexed.dims[i];
        check_readable(shape, axis, &s->places);
        indices[i] =
            array_id_in(b, from_end(b, s->arrays[i], shape->dims[axis], dtype), (Type){dtype, s->places});
    }
    if (!shape_size(&s->places)) return ir_full(g, (Type){dtype_of(g, sliced), selected_shape(s)}, 0);
    Shape others = axes_other_than(&s->indexed, shape->rank);
    Shape sizes = shape_join(shape_filled(s->indexed.rank, 1), shape_pick(shape, &others));
    Id picked = ir_gather(g, ir_transpose(g, sliced, shape_join(s->indexed, others)), indices,
                          s->indexed.rank, 0, sizes);
    return swap_groups(g, ir_reshape(g, picked, shape_join(s->places, s->plain)), s->places.rank,
                       s->places_at);
}

Object array_index(GraphBuilder *b, Object x, Object index) {
    if (x.kind == KIND_AT && x.items->count == 1)
        return object_items(b, KIND_AT, OBJECTS(x.items->at[0], index));
    if (!is_array(x)) FAIL("cannot index %s", object_text(x).at);
    Selection s = selection_of(b, x, index);
    Id sliced = ir_slice(b->ir, array_id(b, x), s.counts, s.starts, s.steps);
    return array_view(b, x,
                      s.indexed.rank ? gather_selection(b, sliced, &s) : ir_reshape(b->ir, sliced, s.plain));
}

/* ---- Updating ---- */

static Id combined(Graph *g, Combine combine, Id old, Id update) {
    return combine == COMBINE_SET ? update : ir_op(g, combine_op(combine), old, update);
}

static Id select_update(Graph *g, Id x, Id updates, const Selection *s, Combine combine) {
    Shape shape = *shape_of(g, x);
    Id spread = ir_unslice(g, ir_reshape(g, updates, s->counts), shape, s->starts, s->steps);
    if (shape_equal(&s->counts, &shape)) return combined(g, combine, x, spread);
    Id inside = ir_unslice(g, ir_full(g, (Type){XJ_BOOL, s->counts}, 1), shape, s->starts, s->steps);
    return ir_op(g, OP_SELECT, inside, combined(g, combine, x, spread), x);
}

/* Leaves x as it lies, so that the update may be in place. A slice with a step of 1 is part of the window;
 * any other gets an index array, along an axis of its own. */
static Id scatter_update(GraphBuilder *b, Id x, Id updates, const Selection *s, Combine combine) {
    Graph *g = b->ir;
    const Shape *shape = shape_of(g, x);
    Shape strided = {0}, window = s->counts;
    for (int i = 0; i < s->indexed.rank; i++) window.dims[s->indexed.dims[i]] = 1;
    updates =
        ir_reshape(g, swap_groups(g, updates, s->places_at, s->places.rank), shape_join(s->places, window));
    int count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (s->steps.dims[axis] != 1) {
            updates = ir_move_axis(g, updates, s->places.rank + axis, s->places.rank + strided.rank);
            shape_push(&strided, axis);
            window.dims[axis] = 1;
        }
        if (window.dims[axis] != shape->dims[axis] || shape_find(&s->indexed, axis) >= 0) count = axis + 1;
    }
    Type type = {index_dtype(shape, s->arrays, s->indexed.rank),
                 shape_join(s->places, shape_pick(&s->counts, &strided))};
    Id indices[XJ_MAX_RANK];
    for (int axis = 0; axis < count; axis++) {
        int array = shape_find(&s->indexed, axis), stride = shape_find(&strided, axis);
        Object place = object_int(s->starts.dims[axis]);
        if (array >= 0) {
            place = from_end(b, s->arrays[array], shape->dims[axis], type.dtype);
            place = array_reshape(b, place, shape_join(*array_shape(place), shape_filled(strided.rank, 1)));
        } else if (stride >= 0) {
            Object steps = array_of(b, ir_iota(g, type, s->places.rank + stride));
            place = array_add(b, array_mul(b, steps, object_int(s->steps.dims[axis])), place);
        }
        indices[axis] = array_id_in(b, place, type);
    }
    return ir_scatter(g, x, ir_reshape(g, updates, shape_join(type.shape, window)), indices, count, 0,
                      combine);
}

static Object update(GraphBuilder *b, const Object *args, int combine) {
    Object x = args[0].items->at[0], values = args[1];
    if (strcmp(args[2].string, "drop") != 0) fail_argument(args[2], "an update's mode", "\"drop\"");
    Selection s = selection_of(b, x, args[0].items->at[1]);
    Type type = {array_dtype(x), selected_shape(&s)};
    if (combine != COMBINE_SET && dtype_set(array_dtype(values)) > MAX(dtype_set(type.dtype), INTS))
        FAIL("cannot update %s by %s: convert one with astype", object_text(x).at, object_text(values).at);
    if (type.dtype == XJ_BOOL && combine_op(combine) == OP_ADD) combine = COMBINE_OR;
    if (type.dtype == XJ_BOOL && combine_op(combine) == OP_MUL) combine = COMBINE_AND;

    Shape given = *array_shape(values);
    while (given.rank > type.shape.rank && given.dims[0] == 1) given = shape_range(&given, 1, given.rank);
    Id updates = array_id_in(b, is_array(values) ? array_reshape(b, values, given) : values, type);
    int64_t changed = shape_size(&type.shape), size = shape_size(array_shape(x));
    if (!changed || !size) return x;
    bool selects = !s.indexed.rank && (size <= SELECTED_ELEMENTS || changed >= size / SELECTED_SHARE);
    Id id = array_id(b, x);
    return array_view(b, x,
                      selects ? select_update(b->ir, id, updates, &s, combine)
                              : scatter_update(b, id, updates, &s, combine));
}

static BODY(get) { return array_index(b, args[0].items->at[0], args[0].items->at[1]); }

/* ---- Functions ---- */

/* The index of a `take` whose mode is None (from the end, then clamped), "clip" or "wrap". */
static Object index_in_mode(GraphBuilder *b, Object index, int64_t extent, Object mode) {
    if (is_none(mode)) return index;
    index = as_index(b, index, index_dtype(&XJ_SHAPE(extent), &index, 1));
    if (!strcmp(mode.string, "clip")) return array_binary(b, OP_MAX, index, object_int(0));
    if (!strcmp(mode.string, "wrap")) return array_operator(b, OPERATOR_MOD, index, object_int(extent));
    fail_argument(mode, "the mode", "\"clip\" or \"wrap\"");
}

static BODY(take) {
    int axis;
    Object x = array_along(b, args[0], args[2], &axis);
    Object index = object_items(b, KIND_TUPLE, NULL, axis + 1);
    for (int i = 0; i < axis; i++) index.items->at[i] = object_items(b, KIND_SLICE, NULL, 3);
    index.items->at[axis] = index_in_mode(b, args[1], array_shape(x)->dims[axis], args[3]);
    return array_index(b, x, index);
}

static BODY(take_along_axis) {
    int axis;
    Object x = array_along(b, args[0], args[2], &axis), index = args[1];
    if (array_rank(index) != array_rank(x))
        FAIL("the indices %s must have the rank of %s", object_text(index).at, object_text(x).at);
    Shape source = *array_shape(x), places = *array_shape(index);
    int64_t extent = source.dims[axis];
    check_readable(&source, axis, &places);
    source.dims[axis] = 1;
    places = source = broadcast_shapes(&source, &places);
    source.dims[axis] = extent;
    DType dtype = index_dtype(&source, &index, 1);
    Id indices = array_id_in(b, from_end(b, index_in_mode(b, index, extent, args[3]), extent, dtype),
                             (Type){dtype, places});
    return array_view(b, x,
                      gather_along(b->ir, array_id_in(b, x, (Type){array_dtype(x), source}), indices, axis));
}

/* Sets the starts of a window of x, moved inside it, and returns how many leading axes need one. */
static int window_starts(GraphBuilder *b, Object x, Object given, const Shape *sizes, Id *starts) {
    const Shape *shape = array_shape(x);
    int count = is_sequence(given)       ? given.items->count
                : array_rank(given) == 1 ? (int)array_shape(given)->dims[0]
                                         : -1;
    if (count != shape->rank)
        fail_argument(given, "the start",
                      phrase_printf("an integer for each axis of %s", object_text(x).at).at);
    bool fits = sizes->rank == shape->rank;
    for (int axis = 0; fits && axis < count; axis++)
        fits = sizes->dims[axis] >= 0 && sizes->dims[axis] <= shape->dims[axis];
    if (!fits) FAIL("a window of the shape %s does not fit in %s", shape_text(sizes).at, object_text(x).at);

    Object items[XJ_MAX_RANK] = {0};
    for (int axis = 0; axis < count; axis++)
        items[axis] = is_array(given) ? array_index(b, given, object_int(axis)) : given.items->at[axis];
    DType dtype = index_dtype(shape, items, count);
    int needed = 0;
    for (int axis = 0; axis < count; axis++) {
        if (array_rank(items[axis])) fail_argument(items[axis], "each start", "a scalar");
        int64_t room = shape->dims[axis] - sizes->dims[axis];
        Object start =
            array_binary(b, OP_MAX, from_end(b, items[axis], shape->dims[axis], dtype), object_int(0));
        starts[axis] =
            array_id_as(b, room ? array_binary(b, OP_MIN, start, object_int(room)) : object_int(0), dtype);
        if (room) needed = axis + 1;
    }
    return needed;
}

static BODY(dynamic_slice) {
    Object x = args[0];
    Shape sizes = as_shape(args[2], "the sizes");
    Id starts[XJ_MAX_RANK];
    int count = window_starts(b, x, args[1], &sizes, starts);
    return count ? array_view(b, x, ir_gather(b->ir, array_id(b, x), starts, count, 0, sizes)) : x;
}

static BODY(dynamic_update_slice) {
    Object x = args[0], values = args[1];
    if (promote(args, 2).dtype != array_dtype(x))
        FAIL("cannot write %s into %s: convert it with astype", object_text(values).at, object_text(x).at);
    Id starts[XJ_MAX_RANK], updates = array_id_as(b, values, array_dtype(x));
    int count = window_starts(b, x, args[2], array_shape(values), starts);
    return array_of(b, count ? ir_scatter(b->ir, array_id(b, x), updates, starts, count, 0, COMBINE_SET)
                             : updates);
}

/* The two flags are promises to JAX's compiler, and change no result. */
#define UPDATE "self, values: array, *, mode: str='drop', indices_are_sorted=False, unique_indices=False"

const Function index_functions[] = {
    {"at.get", "self", get, 0},
    {"at.set", UPDATE, update, COMBINE_SET},
    {"at.add", UPDATE, update, COMBINE_SUM},
    {"at.multiply", UPDATE, update, COMBINE_PROD},
    {"at.mul", UPDATE, update, COMBINE_PROD},
    {"at.min", UPDATE, update, COMBINE_MIN},
    {"at.max", UPDATE, update, COMBINE_MAX},
    {"take", "a: array, indices: array, axis: int=None, *, mode: str=None", take, 0},
    {"take_along_axis", "arr: array, indices: array, axis=-1, mode: str=None", take_along_axis, 0},
    {"dynamic_slice", "operand: array, start_indices, slice_sizes: shape", dynamic_slice, 0},
    {"dynamic_update_slice", "operand: array, update: array, start_indices", dynamic_update_slice, 0},
    {0},
};
