/* Plans and saved programs as bytes, in the format of docs/saved-programs.md. */
#pragma once

#include "runtime/plan.h"
#include "runtime/target.h"

/* Unpacked code and constants point into the bytes, which must be aligned to 16. No user's function is kept.
 */
Bytes plan_pack(Arena *arena, Plan *plan);
Plan *plan_unpack(Arena *arena, Bytes packed);

typedef struct {
    const char *input;
    int axis;
} PaddedAxis;

/* One that has buckets. */
typedef struct {
    const char *name;
    VEC(int64_t) sizes; /* ascending */
    VEC(PaddedAxis) axes;
} Dimension;

typedef VEC(Dimension) Dimensions;

/* An axis of an output that is as long as a dimension. */
typedef struct {
    int output, axis, dimension;
} Trim;

typedef VEC(Trim) Trims;

/* The program for one target, and one bucket of each dimension. */
typedef struct {
    Target target;
    VEC(int64_t) sizes;
    Trims trims;
    Plan *plan;
} Variant;

/* What a saved program's file holds. */
typedef struct {
    Dimensions dimensions;
    VEC(Variant) variants; /* the preferred first */
    Bytes weights;
} Bundle;

Bytes bundle_pack(Arena *arena, Bundle *bundle);
Bundle *bundle_unpack(Arena *arena, Bytes packed, const char *name);
