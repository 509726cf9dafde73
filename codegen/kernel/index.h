/* Index arithmetic. It simplifies as it goes, since a loop's shape depends on which accesses
 * are contiguous. */
#pragma once

#include "codegen/kernel/kernel.h"

enum { MAX_TERMS = 128 };

/* An index for each axis of an array. */
typedef struct {
    int rank;
    Index at[XJ_MAX_RANK];
} Coordinates;

Index index_constant(Kernel *k, int64_t number);
Index index_axis(Kernel *k, int axis);
Index index_sum(Kernel *k, int64_t constant, const Index *terms, const int64_t *factors, int count);
Index index_affine(Kernel *k, Index x, int64_t factor, int64_t constant);
Index index_add(Kernel *k, Index x, Index y);

/* These floor. The divisor is positive. */
Index index_div(Kernel *k, Index x, int64_t divisor);
Index index_mod(Kernel *k, Index x, int64_t divisor);

/* An integer element, brought into [0, max]. */
Index index_clamp(Kernel *k, Ref element, int64_t max);

/* Between coordinates and row-major positions. */
Index index_flatten(Kernel *k, const Index *coordinates, const Shape *shape);
Coordinates index_unflatten(Kernel *k, Index position, const Shape *shape);
Index index_over(Kernel *k, AxisSet axes); /* the position among these axes, the last moving fastest */

/* Whether `x` is a sum of plain axes that takes each value of [0, size) once. */
bool index_enumerates(const Kernel *k, Index x, int64_t size);

/* Whether `x` is always `y` plus `distance`. */
bool index_follows(const Kernel *k, Index x, Index y, int64_t distance);

/* The factor of a plain axis in `x`. */
int64_t index_factor(const Kernel *k, Index x, int axis);

/* What `x` most often moves by when `axis` moves by one; IRREGULAR if that depends on data. */
#define IRREGULAR INT64_MAX
int64_t index_stride(const Kernel *k, Index x, int axis);

int64_t common_divisor(int64_t a, int64_t b);
