/* Seeded random graphs, and a check of a device against the interpreter.
 *
 * Every graph has one right answer, to the bit: floats that are summed are small whole numbers, so no order
 * of summing rounds them, and the result of a math function is rounded coarsely at once. */
#pragma once

#include "ir/graph.h"

/* A graph, and an array for each input. */
typedef struct {
    const Graph *graph;
    const void **inputs;
} Sample;

/* No array in it has more than `max_elements`. */
Sample random_sample(Arena *arena, uint64_t seed, int64_t max_elements);

/* One for derivatives: its floats are f64, and nothing is rounded to keep it exact. */
Sample smooth_sample(Arena *arena, uint64_t seed, int64_t max_elements);

/* An array for each output, from the interpreter. */
void **interpret_sample(Arena *arena, Sample sample);

/* Likewise from a device. */
void **run_sample(Arena *arena, Sample sample, xj_device *device, xj_fusion fusion);

/* Where two arrays first differ, or NULL. NaN matches NaN. */
const char *first_difference(Arena *arena, Type type, const void *got, const void *expected);

/* Compiles and runs the sample, and says what went wrong; or returns NULL. */
const char *sample_fault(Arena *arena, Sample sample, xj_device *device, xj_fusion fusion);

/* A smaller sample for which `fails` still holds. */
Sample shrink_sample(Arena *arena, Sample sample, bool (*fails)(Sample, void *), void *context);
