/* JAX's promotion and NumPy's broadcasting, and the conversions that carry them out. */
#include "frontend/library.h"

/* A number's type is asked for where no builder is at hand, so this belongs to the thread that is tracing. */
static _Thread_local bool x64;

void enable_x64(bool enabled) { x64 = enabled; }

DType default_dtype(DType t) {
    return !x64 ? t : t == XJ_C64 ? XJ_C128 : t == XJ_F32 ? XJ_F64 : t == XJ_I32 ? XJ_I64 : XJ_U64;
}

DType array_dtype(Object x) {
    if (is_array(x)) return dtype_of(x.graph, x.id);
    if (!is_number(x)) FAIL("expected an array or a number, not %s", object_text(x).at);
    if (x.kind == KIND_COMPLEX) return default_dtype(XJ_C64);
    return x.kind == KIND_BOOL ? XJ_BOOL : default_dtype(x.kind == KIND_INT ? XJ_I32 : XJ_F32);
}

const Shape *array_shape(Object x) {
    static const Shape scalar = {0};
    if (!is_array(x) && !is_number(x)) FAIL("expected an array or a number, not %s", object_text(x).at);
    return is_array(x) ? shape_of(x.graph, x.id) : &scalar;
}

static int category(DType t) { return is_float(t) ? 2 : is_integer(t); }

static DType wider(DType a, DType b) { return dtype_bytes(a) < dtype_bytes(b) ? b : a; }

/* A 64-bit type comes only of another, so u32 and i32 meet in i32, as they do in JAX by default. */
static DType join_signs(DType signed_type, DType unsigned_type) {
    if (unsigned_type == XJ_U64) return XJ_F64;
    DType holder = unsigned_type == XJ_U8 ? XJ_I16 : unsigned_type == XJ_U16 ? XJ_I32 : default_dtype(XJ_I32);
    return wider(signed_type, holder);
}

static Promoted join(Promoted x, Promoted y) {
    if (is_complex(x.dtype) || is_complex(y.dtype)) {
        Promoted part =
            join((Promoted){real_dtype(x.dtype), x.weak}, (Promoted){real_dtype(y.dtype), y.weak});
        return (Promoted){complex_dtype(part.dtype), part.weak};
    }
    if (category(x.dtype) != category(y.dtype)) return category(x.dtype) > category(y.dtype) ? x : y;
    if (x.weak != y.weak) return x.weak ? y : x;
    DType a = x.dtype, b = y.dtype;
    if (a != b && is_narrow(a) && dtype_bytes(a) == dtype_bytes(b)) return (Promoted){XJ_F32, x.weak};
    if (is_signed(a) == is_signed(b)) return (Promoted){wider(a, b), x.weak};
    return (Promoted){is_signed(a) ? join_signs(a, b) : join_signs(b, a),
                      x.weak || a == XJ_U64 || b == XJ_U64};
}

Promoted promote(const Object *operands, int count) {
    Promoted result = {XJ_BOOL, false};
    for (int i = 0; i < count; i++)
        result = join(result, (Promoted){array_dtype(operands[i]), array_is_weak(operands[i])});
    return result;
}

Promoted promote_inexact(const Object *operands, int count) {
    Promoted result = promote(operands, count);
    if (!is_inexact(result.dtype)) result.dtype = dtype_bytes(result.dtype) == 8 ? XJ_F64 : XJ_F32;
    return result;
}

Shape broadcast_shapes(const Shape *a, const Shape *b) {
    Shape shape = a->rank > b->rank ? *a : *b;
    for (int back = 1; back <= MIN(a->rank, b->rank); back++) {
        int64_t m = a->dims[a->rank - back], n = b->dims[b->rank - back];
        if (m != n && m != 1 && n != 1)
            FAIL("cannot broadcast shapes %s and %s together: %" PRId64 " is not %" PRId64, shape_text(a).at,
                 shape_text(b).at, m, n);
        shape.dims[shape.rank - back] = m == 1 ? n : m;
    }
    return shape;
}

Integer integer_max(DType t) { return ((Integer)1 << (8 * dtype_bytes(t) - is_signed(t))) - 1; }
Integer integer_min(DType t) { return is_signed(t) ? -integer_max(t) - 1 : 0; }

/* As in JAX, an int that is an i32 wraps to a narrower type, so that `x & ~1` suits unsigned x. */
Bits number_bits(Object x, DType dtype) {
    if (x.kind == KIND_COMPLEX && dtype == XJ_BOOL) return x.complex_number != 0;
    if (!is_whole(x)) return bits_of_real(dtype, x.real);
    Integer n = x.integer;
    bool is_i32 = n >= INT32_MIN && n <= INT32_MAX;
    if (is_integer(dtype) && !is_i32 && (n < integer_min(dtype) || n > integer_max(dtype)))
        FAIL("%s does not fit %s: name a wider type", object_text(x).at, xj_dtype_name(dtype));
    if (n < INT64_MIN || n > UINT64_MAX) return bits_of_real(dtype, (double)n);
    return bits_convert((Bits)n, n < 0 ? XJ_I64 : XJ_U64, dtype);
}

void number_store(Object x, DType dtype, void *array, int64_t index) {
    DType part = real_dtype(dtype);
    bits_store(part, array, index * dtype_parts(dtype), number_bits(x, part));
    if (is_complex(dtype))
        bits_store(part, array, 2 * index + 1, bits_of_real(part, __imag__ as_complex(x, "")));
}

Id number_id(Graph *g, Object x, DType dtype) {
    Bits element[2];
    number_store(x, dtype, element, 0);
    return ir_constant(g, (Type){.dtype = dtype}, element);
}

Id array_id_as(GraphBuilder *b, Object x, DType dtype) {
    if (is_number(x)) return number_id(b->ir, x, dtype);
    return ir_convert(b->ir, is_array(x) ? array_id(b, x) : array_from(b, x, dtype).id, dtype);
}

Id array_id_in(GraphBuilder *b, Object x, Type type) {
    Id id = array_id_as(b, x, type.dtype);
    const Shape *from = shape_of(b->ir, id);
    bool fits = from->rank <= type.shape.rank;
    for (int back = 1; fits && back <= from->rank; back++) {
        int64_t extent = from->dims[from->rank - back];
        fits = extent == 1 || extent == type.shape.dims[type.shape.rank - back];
    }
    if (!fits) FAIL("cannot broadcast %s to the shape %s", object_text(x).at, shape_text(&type.shape).at);
    return ir_broadcast_to(b->ir, id, type.shape);
}

Object array_astype(GraphBuilder *b, Object x, DType dtype) { return array_of(b, array_id_as(b, x, dtype)); }

Object array_widen(GraphBuilder *b, Object x) {
    return array_astype(b, x, accumulator_dtype(promote_inexact(&x, 1).dtype));
}

Object array_narrow(GraphBuilder *b, Object x, Object like) {
    return array_view(b, like, array_id_as(b, x, promote_inexact(&like, 1).dtype));
}

Object array_view(const GraphBuilder *b, Object x, Id view) { return array_typed(b, view, array_is_weak(x)); }

Object array_reshape(GraphBuilder *b, Object x, Shape shape) {
    return array_view(b, x, ir_reshape(b->ir, array_id(b, x), shape));
}

int axis_in(int64_t axis, int rank) {
    if (axis < -rank || axis >= rank)
        FAIL("axis %" PRId64 " is out of range for an array of rank %d", axis, rank);
    return (int)(axis < 0 ? axis + rank : axis);
}

Shape axes_in(Object axes, int rank) {
    if (is_none(axes)) return axes_between(0, rank);
    Shape given = as_shape(axes, "the axis"), found = {0};
    for (int i = 0; i < given.rank; i++) {
        int axis = axis_in(given.dims[i], rank);
        if (shape_find(&found, axis) >= 0) FAIL("axis %d is named twice in %s", axis, shape_text(&given).at);
        shape_push(&found, axis);
    }
    return found;
}
