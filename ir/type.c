/* Element types, shapes, and single elements. */
#include "ir/type.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* ---- Shapes ---- */

int64_t shape_size(const Shape *shape) {
    uint64_t size = 1;
    for (int i = 0; i < shape->rank; i++) size *= (uint64_t)shape->dims[i];
    return (int64_t)size;
}

bool shape_equal(const Shape *a, const Shape *b) {
    return a->rank == b->rank && memcmp(a->dims, b->dims, a->rank * sizeof *a->dims) == 0;
}

void shape_push(Shape *shape, int64_t dim) {
    if (shape->rank == XJ_MAX_RANK)
        fail(XJ_LIMIT_EXCEEDED, "an array's rank would pass the limit of %d axes", XJ_MAX_RANK);
    shape->dims[shape->rank++] = dim;
}

Shape shape_range(const Shape *shape, int from, int to) {
    Shape range = {0};
    for (int i = from; i < to; i++) shape_push(&range, shape->dims[i]);
    return range;
}

Shape shape_join(Shape a, Shape b) {
    for (int i = 0; i < b.rank; i++) shape_push(&a, b.dims[i]);
    return a;
}

Shape with_axis(const Shape *shape, int axis, int64_t extent) {
    return shape_join(shape_join(shape_range(shape, 0, axis), XJ_SHAPE(extent)),
                      shape_range(shape, axis, shape->rank));
}

Shape without_axes(const Shape *shape, Shape axes) {
    Shape kept = axes_other_than(&axes, shape->rank);
    return shape_pick(shape, &kept);
}

Shape axes_inverse(Shape order) {
    Shape inverse = {0};
    for (int i = 0; i < order.rank; i++) shape_push(&inverse, shape_find(&order, i));
    return inverse;
}

int64_t shape_size_along(const Shape *shape, const Shape *axes) {
    Shape extents = shape_pick(shape, axes);
    return shape_size(&extents);
}

Shape shape_strides(const Shape *shape) {
    Shape strides = {.rank = shape->rank};
    int64_t stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        strides.dims[i] = stride;
        stride *= shape->dims[i];
    }
    return strides;
}

int shape_find(const Shape *list, int64_t item) {
    for (int i = 0; i < list->rank; i++)
        if (list->dims[i] == item) return i;
    return -1;
}

Shape shape_filled(int rank, int64_t item) {
    Shape list = {0};
    for (int i = 0; i < rank; i++) shape_push(&list, item);
    return list;
}

Shape axes_between(int from, int to) {
    Shape axes = {0};
    for (int i = from; i < to; i++) shape_push(&axes, i);
    return axes;
}

Shape axes_other_than(const Shape *axes, int rank) {
    Shape others = {0};
    for (int i = 0; i < rank; i++)
        if (shape_find(axes, i) < 0) shape_push(&others, i);
    return others;
}

Shape shape_pick(const Shape *shape, const Shape *axes) {
    Shape picked = {0};
    for (int i = 0; i < axes->rank; i++) shape_push(&picked, shape->dims[axes->dims[i]]);
    return picked;
}

/* ---- Types ---- */

xj_status type_check(DType dtype, const Shape *shape) {
    if (!is_dtype(dtype)) return set_error(XJ_INVALID_ARGUMENT, "%d is not an element type", (int)dtype);
    if (shape->rank < 0) return set_error(XJ_INVALID_ARGUMENT, "a rank of %d is negative", shape->rank);
    if (shape->rank > XJ_MAX_RANK)
        return set_error(XJ_LIMIT_EXCEEDED, "a rank of %d passes the limit of %d axes", shape->rank,
                         XJ_MAX_RANK);
    /* An empty array's other extents are bounded too, so that no stride overflows. */
    int64_t bytes = dtype_bytes(dtype);
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] < 0)
            return set_error(XJ_INVALID_ARGUMENT, "%s has a negative extent", type_text(dtype, shape).at);
        if (__builtin_mul_overflow(bytes, MAX(shape->dims[i], 1), &bytes) || bytes > MAX_ARRAY_BYTES)
            return set_error(XJ_LIMIT_EXCEEDED, "%s passes the limit of 2^47 bytes for an array",
                             type_text(dtype, shape).at);
    }
    return XJ_OK;
}

Type checked_type(DType dtype, Shape shape) {
    xj_status status = type_check(dtype, &shape);
    if (status) fail_again(status == XJ_INVALID_ARGUMENT ? XJ_INVALID_PROGRAM : status);
    return (Type){dtype, shape};
}

int64_t type_bytes(DType dtype, const Shape *shape) { return shape_size(shape) * dtype_bytes(dtype); }

Type row_of(Type type) { return (Type){type.dtype, shape_range(&type.shape, 1, type.shape.rank)}; }

bool type_equal(Type a, Type b) { return a.dtype == b.dtype && shape_equal(&a.shape, &b.shape); }

static Phrase list_text(const char *prefix, const char *open, const Shape *list, const char *close) {
    Phrase text;
    size_t length = snprintf(text.at, sizeof text.at, "%s%s", prefix, open);
    for (int i = 0; i < MIN(list->rank, XJ_MAX_RANK); i++)
        length +=
            snprintf(text.at + length, sizeof text.at - length, "%s%" PRId64, i ? ", " : "", list->dims[i]);
    snprintf(text.at + length, sizeof text.at - length, "%s", close);
    return text;
}

Phrase type_text(DType dtype, const Shape *shape) { return list_text(xj_dtype_name(dtype), "[", shape, "]"); }
Phrase shape_text(const Shape *shape) { return list_text("", "[", shape, "]"); }
Phrase tuple_text(const Shape *list) { return list_text("", "(", list, list->rank == 1 ? ",)" : ")"); }

/* ---- Elements ---- */

typedef uint16_t Aliased16 __attribute__((may_alias, aligned(1)));
typedef uint32_t Aliased32 __attribute__((may_alias, aligned(1)));
typedef uint64_t Aliased64 __attribute__((may_alias, aligned(1)));

Bits bits_load(DType dtype, const void *array, int64_t index) {
    switch (dtype_bytes(dtype)) {
    case 1: return ((const uint8_t *)array)[index];
    case 2: return ((const Aliased16 *)array)[index];
    case 4: return ((const Aliased32 *)array)[index];
    default: return ((const Aliased64 *)array)[index];
    }
}

void bits_store(DType dtype, void *array, int64_t index, Bits bits) {
    switch (dtype_bytes(dtype)) {
    case 1: ((uint8_t *)array)[index] = bits; break;
    case 2: ((Aliased16 *)array)[index] = bits; break;
    case 4: ((Aliased32 *)array)[index] = bits; break;
    default: ((Aliased64 *)array)[index] = bits;
    }
}

typedef union {
    float real;
    uint32_t bits;
} Single;

typedef union {
    double real;
    uint64_t bits;
} Double;

static Bits sign_bit(DType dtype) { return (Bits)1 << (8 * dtype_bytes(dtype) - 1); }

/* The least magnitude that is not finite. */
static Bits overflow_bits(DType dtype) {
    return dtype == XJ_F8E4M3FN ? sign_bit(dtype) - 1 : sign_bit(dtype) - ((Bits)1 << fraction_bits(dtype));
}

static Bits narrow_of_real(DType dtype, double value) {
    Bits sign = signbit(value) ? sign_bit(dtype) : 0, overflow = overflow_bits(dtype);
    if (isnan(value)) return sign | overflow | (Bits)1 << (fraction_bits(dtype) - 1);
    int exponent = MAX(ilogb(value), 1 - exponent_bias(dtype));
    if (exponent > exponent_bias(dtype) + 1) return sign | overflow;
    /* The significand's leading one, and any carry from its rounding, add into the exponent's field. */
    Bits significand = (Bits)roundeven(ldexp(fabs(value), fraction_bits(dtype) - exponent));
    return sign |
           MIN(((Bits)(exponent + exponent_bias(dtype) - 1) << fraction_bits(dtype)) + significand, overflow);
}

static double narrow_as_real(DType dtype, Bits bits) {
    Bits magnitude = bits & (sign_bit(dtype) - 1);
    int field = (int)magnitude >> fraction_bits(dtype), one = 1 << fraction_bits(dtype);
    int fraction = (int)bits & (one - 1);
    double size =
        ldexp(field ? one + fraction : fraction, MAX(field, 1) - exponent_bias(dtype) - fraction_bits(dtype));
    if (magnitude >= overflow_bits(dtype)) size = fraction ? NAN : INFINITY;
    return bits & sign_bit(dtype) ? -size : size;
}

static Bits wrap(DType dtype, uint64_t value) { return value & UINT64_MAX >> (64 - 8 * dtype_bytes(dtype)); }

static Bits saturate(DType dtype, double value) {
    int magnitude_bits = 8 * dtype_bytes(dtype) - is_signed(dtype);
    Bits largest = UINT64_MAX >> (64 - magnitude_bits);
    double limit = ldexp(1, magnitude_bits);
    if (value >= limit) return largest;
    if (value >= 0) return (Bits)value;
    if (isnan(value) || is_unsigned(dtype)) return 0;
    return wrap(dtype, value <= -limit ? ~largest : (uint64_t)(int64_t)value);
}

Bits bits_of_real(DType dtype, double value) {
    if (real_dtype(dtype) == XJ_F64) return (Double){.real = value}.bits;
    if (real_dtype(dtype) == XJ_F32) return (Single){.real = (float)value}.bits;
    if (is_narrow(dtype)) return narrow_of_real(dtype, value);
    return dtype == XJ_BOOL ? value != 0 : saturate(dtype, value);
}

/* Rounding to odd on the way keeps a second rounding, to a narrower type, from changing the answer. */
static Bits float_of_integer(DType dtype, uint64_t magnitude, bool negative) {
    if (real_dtype(dtype) != XJ_F64 && magnitude >> 53)
        magnitude = (magnitude & ~0x7ffULL) | (magnitude & 0x7ff ? 0x800 : 0);
    return bits_of_real(dtype, negative ? -(double)magnitude : (double)magnitude);
}

Bits bits_of_int(DType dtype, int64_t value) {
    if (is_inexact(dtype))
        return float_of_integer(dtype, value < 0 ? -(uint64_t)value : (uint64_t)value, value < 0);
    return dtype == XJ_BOOL ? value != 0 : wrap(dtype, value);
}

double bits_as_real(DType dtype, Bits bits) {
    if (real_dtype(dtype) == XJ_F64) return (Double){.bits = bits}.real;
    if (real_dtype(dtype) == XJ_F32) return (Single){.bits = (uint32_t)bits}.real;
    if (is_narrow(dtype)) return narrow_as_real(dtype, bits);
    return is_signed(dtype) ? (double)bits_as_int(dtype, bits) : (double)bits;
}

int64_t bits_as_int(DType dtype, Bits bits) {
    if (is_inexact(dtype)) return (int64_t)bits_convert(bits, dtype, XJ_I64);
    int spare = is_signed(dtype) ? 64 - 8 * dtype_bytes(dtype) : 0;
    return (int64_t)(bits << spare) >> spare;
}

Bits bits_convert(Bits bits, DType from, DType to) {
    if (from == to) return bits;
    if (is_inexact(from)) return bits_of_real(to, bits_as_real(from, bits));
    if (from == XJ_U64 && is_inexact(to)) return float_of_integer(to, bits, false);
    return bits_of_int(to, bits_as_int(from, bits));
}
