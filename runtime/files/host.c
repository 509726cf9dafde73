/* Reaching an array's elements from the host. */
#include "runtime/files/host.h"
#include "runtime/device.h"

#include <string.h>

const void *array_on_host(Arena *arena, const xj_array *array) {
    if (xj_array_device(array)->backend->host_memory && !array->strided) return xj_array_data(array);
    void *copy = NEW(arena, char, xj_array_bytes(array));
    fail_unless_ok(xj_array_to_host(array, copy, xj_array_bytes(array)));
    return copy;
}

typedef struct {
    int count;
    xj_array *at[];
} Slots;

static void free_slots(void *object) {
    Slots *slots = object;
    for (int i = 0; i < slots->count; i++) xj_array_free(slots->at[i]);
}

xj_array **array_slots(Arena *arena, int count) {
    Slots *slots = arena_alloc(arena, 1, sizeof *slots + (size_t)count * sizeof(xj_array *));
    slots->count = count;
    arena_defer(arena, free_slots, slots);
    return slots->at;
}

void *array_begin_filling(Arena *arena, xj_device *device, Type type, xj_array **slot) {
    fail_unless_ok(xj_array_new(device, type.dtype, type.shape, slot));
    return device->backend->host_memory ? xj_array_data(*slot) : NEW(arena, char, xj_array_bytes(*slot));
}

void array_end_filling(xj_array *array, const void *elements) {
    if (elements != xj_array_data(array))
        fail_unless_ok(xj_array_write(array, elements, xj_array_bytes(array)));
}

void convert_elements(void *to, DType to_dtype, const void *from, DType from_dtype, int64_t count) {
    if (to_dtype == from_dtype && count > 0) {
        memcpy(to, from, (size_t)count * xj_dtype_bytes(to_dtype));
        return;
    }
    int parts = dtype_parts(to_dtype);
    for (int64_t i = 0; i < count; i++)
        for (int part = 0; part < parts; part++)
            bits_store(real_dtype(to_dtype), to, i * parts + part,
                       bits_convert(element_part(from_dtype, from, i, part), from_dtype, to_dtype));
}
