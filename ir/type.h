/* Element types, shapes, and single elements. */
#pragma once

#include "base/dtypes.h"
#include "base/text.h"

typedef xj_shape Shape;

typedef struct {
    DType dtype;
    Shape shape;
} Type;

#define MAX_ARRAY_BYTES (INT64_C(1) << 47)

int64_t shape_size(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
void shape_push(Shape *shape, int64_t dim);              /* fails past XJ_MAX_RANK */
Shape shape_range(const Shape *shape, int from, int to); /* dims [from, to) */
Shape shape_join(Shape a, Shape b);
Shape with_axis(const Shape *shape, int axis, int64_t extent); /* inserts it */
Shape without_axes(const Shape *shape, Shape axes);
int64_t shape_size_along(const Shape *shape, const Shape *axes);
Shape shape_strides(const Shape *shape);         /* row-major, in elements */
int shape_find(const Shape *list, int64_t item); /* its position, or -1 */
Shape shape_filled(int rank, int64_t item);
Shape shape_pick(const Shape *shape, const Shape *axes); /* the extents of those axes */
Shape axes_between(int from, int to);                    /* from, from + 1, .., to - 1 */
Shape axes_other_than(const Shape *axes, int rank);      /* ascending */
Shape axes_inverse(Shape order);                         /* the transpose that undoes this one */
Phrase shape_text(const Shape *shape);                   /* "[4, 8]" */
Phrase tuple_text(const Shape *list);                    /* "(4, 8)" */

/* Returns an error for an unknown dtype, a negative extent, or a rank or size past the limits. */
xj_status type_check(DType dtype, const Shape *shape);
Type checked_type(DType dtype, Shape shape); /* fails for the same, as a fault of the program */
int64_t type_bytes(DType dtype, const Shape *shape);
Type row_of(Type type); /* without its first axis */
bool type_equal(Type a, Type b);
Phrase type_text(DType dtype, const Shape *shape); /* "f32[4, 8]" */

/* One element, as its bytes in memory, zero-extended. For a complex type they stand for a real number, and
 * are those of its real_dtype; so such elements are loaded and stored a part at a time. */
typedef uint64_t Bits;

Bits bits_load(DType dtype, const void *array, int64_t index);
void bits_store(DType dtype, void *array, int64_t index, Bits bits);
Bits bits_convert(Bits bits, DType from, DType to); /* as OP_CONVERT */
Bits bits_of_real(DType dtype, double value);
Bits bits_of_int(DType dtype, int64_t value);
double bits_as_real(DType dtype, Bits bits);
int64_t bits_as_int(DType dtype, Bits bits);
