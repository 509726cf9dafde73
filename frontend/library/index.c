/* Indexing: `x[...]` and `x.at[...]`. */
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

/* ---- For builtin/index.xir and at.xir ---- */

static BODY(at_parts) { return object_items(b, KIND_TUPLE, args[0].items->at, 2); }

static BODY(type_of_index) {
    Shape shape = as_shape(args[0], "the shape");
    return object_dtype(index_dtype(&shape, args[1].items->at, args[1].items->count));
}

static BODY(index_of) {
    return is_none(args[2]) ? as_index(b, args[0], args[1].dtype)
                            : from_end(b, args[0], (int64_t)args[2].integer, args[1].dtype);
}

/* The two flags are promises to JAX's compiler, and change no result. */
#define UPDATE "self, values: array, *, mode: str='drop', indices_are_sorted=False, unique_indices=False"

const Function index_functions[] = {
    {"at.set", UPDATE, update, COMBINE_SET},
    {"at.add", UPDATE, update, COMBINE_SUM},
    {"at.multiply", UPDATE, update, COMBINE_PROD},
    {"at.mul", UPDATE, update, COMBINE_PROD},
    {"at.min", UPDATE, update, COMBINE_MIN},
    {"at.max", UPDATE, update, COMBINE_MAX},
    {"_at_parts", "self", at_parts, 0},
    {"_index_type", "shape, *indices", type_of_index, 0},
    {"_as_index", "index, dtype, extent=None", index_of, 0},
    {0},
};
