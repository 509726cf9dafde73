/* Functions that make arrays from lists, and of one value. */
#include "frontend/library.h"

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

const Function make_functions[] = {
    {"array", "object, dtype: dtype=None", array, 0},
    {"array.astype", "x: array, dtype: dtype", astype, 0},
    {"zeros", "shape: shape, dtype: dtype=None", constant, 0},
    {"ones", "shape: shape, dtype: dtype=None", constant, 1},
    {"full", "shape: shape, fill_value: array, dtype: dtype=None", full, 0},
    {"zeros_like", "a: array, dtype: dtype=None, shape: shape=None", constant_like, 0},
    {"ones_like", "a: array, dtype: dtype=None, shape: shape=None", constant_like, 1},
    {"full_like", "a: array, fill_value: array, dtype: dtype=None, shape: shape=None", full_like, 0},
    {0},
};
