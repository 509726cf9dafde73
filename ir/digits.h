/* Following an array's elements through reshapes and transposes. */
#pragma once

#include "ir/build.h"

/* A row-major position, as digits in a mixed radix, each with its stride in some array of reference. Digits
 * that could be one are one, so equal orders are equal. */
typedef struct {
    Shape extents, strides;
    bool lost; /* a view cut across the digits */
} Digits;

Digits digits_of(int64_t extent, int64_t stride);
Digits digits_join(Digits a, Digits b);
bool digits_equal(const Digits *a, const Digits *b);

/* Those of some axes of an array, in that order. */
Digits digits_pick(const Digits *digits, const Shape *shape, Shape axes);

/* Those of the operand of a reshape, a transpose or a broadcast; of any other node's, the same. */
Digits digits_of_operand(const Node *node, const Digits *digits);

/* The product of the extents whose strides are in [from, to). */
int64_t digits_size(const Digits *digits, int64_t from, int64_t to);

/* Views `x`, which has these digits, in the order of the reference, with that shape; and back. */
Id digits_sort(Graph *g, Id x, const Digits *digits, Shape shape);
Id digits_unsort(Graph *g, Id x, const Digits *digits, Shape shape);
