/* Reaching an array's elements from the host, on any device. */
#pragma once

#include "ir/type.h"

/* The elements themselves if they are on the host, else a copy in the arena. */
const void *array_on_host(Arena *arena, const xj_array *array);

/* Places for arrays. Those that they still hold when the arena is freed are freed with it. */
xj_array **array_slots(Arena *arena, int count);

/* Makes an array in `slot`, and returns where to write its elements before calling array_end_filling. */
void *array_begin_filling(Arena *arena, xj_device *device, Type type, xj_array **slot);
void array_end_filling(xj_array *array, const void *elements);

void convert_elements(void *to, DType to_dtype, const void *from, DType from_dtype, int64_t count);

/* A list of the program's inputs that xj_inputs_bind draws at random, for a message; or NULL. */
const char *inputs_drawn(Arena *arena, const xj_inputs *inputs, const xj_program *program);

/* These take NULL for the set. The shape of what is given under a name, or NULL; and that as an array to
 * free. */
const Shape *inputs_shape(const xj_inputs *inputs, const char *name);
xj_array *inputs_read(const xj_inputs *inputs, xj_device *device, const char *name, Type type);
bool inputs_are_random(const xj_inputs *inputs);

/* An element's real part, or its imaginary one (1), which may be a real number's 0. */
static inline Bits element_part(DType dtype, const void *elements, int64_t index, int part) {
    int parts = dtype_parts(dtype);
    return part < parts ? bits_load(real_dtype(dtype), elements, index * parts + part) : 0;
}
