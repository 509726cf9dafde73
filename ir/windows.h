/* Padding, repetition and sliding windows, as views. */
#pragma once

#include "ir/build.h"

/* A window's numbers are checked against this, so that sums of a few cannot overflow. */
#define MAX_SPACING (INT64_C(1) << 40)

/* Spaces x's elements along an axis, and adds `low` and `high` more around them, or removes so many. */
Id pad_along(Graph *g, Id x, Id fill, int axis, int64_t low, int64_t high, int64_t spacing);

/* `count` copies along an axis: of each element, or of all. */
Id repeat_along(Graph *g, Id x, int axis, int64_t count, bool each);

/* Each list has an entry for each axis that the window slides over; an empty one means the default: 1, or 0
 * for padding, which may be negative. */
typedef struct {
    Shape sizes, strides, low, high;
    Shape base_dilations, dilations; /* the spacing of the operand's elements, and of the window's */
} Window;

/* Checks it, and writes out the defaults. */
Window window_in_full(Window window);

/* For a window in full, over an axis `i` of that extent: how many places it has; and setting its high
 * padding so that it has these. */
int64_t window_places(const Window *window, int i, int64_t extent);
void window_fit(Window *window, int i, int64_t extent, int64_t places);

/* Every place of a window over the last axes of x[B.., D..], as a view [B.., places.., sizes..] that is
 * padded with the scalar `fill`. A windowed reduction is a reduce over its last axes. */
Id window_view(Graph *g, Id x, Id fill, Window window);

/* The reverse, for a window without dilations over all of `shape`, and a `y` with an element for each place:
 * [shape.., candidates..], those of the places that cover each element. If a size is not a multiple of its
 * stride, the first candidate may fall short of it. */
Id covering_windows(Graph *g, Id y, Id fill, const Window *window, const Shape *shape);
