/* From a file's member to an array: mapped where its bytes are already right, else decoded. */
#include "runtime/device.h"
#include "runtime/files/file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A smaller array is copied, as a process may hold only some 65,000 mappings. */
enum { MIN_MAPPED_BYTES = 1 << 16, MAPPED_ALIGNMENT = 16 };

static void reverse_each(uint8_t *elements, size_t count, size_t size) {
    for (uint8_t *element = elements; element < elements + count * size; element += size) {
        uint64_t value = 0;
        memcpy(&value, element, size);
        value = __builtin_bswap64(value) >> (64 - 8 * size);
        memcpy(element, &value, size);
    }
}

static void to_row_major(uint8_t *to, const uint8_t *from, const Shape *shape, size_t size) {
    Shape strides = shape_strides(shape);
    int64_t index[XJ_MAX_RANK] = {0}, offset = 0, count = shape_size(shape);
    for (int64_t i = 0; i < count; i++) {
        memcpy(to + offset * size, from + i * size, size);
        for (int axis = 0; axis < shape->rank; axis++) {
            offset += strides.dims[axis];
            if (++index[axis] < shape->dims[axis]) break;
            offset -= strides.dims[axis] * shape->dims[axis];
            index[axis] = 0;
        }
    }
}

void member_decode(Arena *arena, const xj_file *file, const Member *member, void *elements) {
    size_t size = xj_dtype_bytes(member->type.dtype), count = (size_t)shape_size(&member->type.shape);
    if (count == 0) return;
    file_check_size(file);
    uint8_t *bytes = member->fortran_order ? arena_alloc(arena, count, size) : elements;
    if (member->zipped)
        npz_unpack(arena, file, member, bytes, count * size);
    else
        file_copy(file, bytes, member->stored + member->header_bytes, count * size);

    size_t parts = dtype_parts(member->type.dtype);
    if (member->big_endian) reverse_each(bytes, count * parts, size / parts);
    if (member->type.dtype == XJ_BOOL)
        for (size_t i = 0; i < count; i++) bytes[i] = bytes[i] != 0;
    if (member->fortran_order) to_row_major(elements, bytes, &member->type.shape, size);
}

typedef struct {
    void *start;
    size_t bytes;
} Mapping;

static void unmap(void *object) {
    Mapping *mapping = object;
    munmap(mapping->start, mapping->bytes);
    free(mapping);
}

/* Each array gets a private mapping of its own, so it may be written to and may outlast the file. */
static void map_member(const xj_file *file, const Member *member, xj_device *device, xj_array **slot) {
    size_t offset = (size_t)(member->stored - file->bytes) + member->header_bytes;
    size_t before = offset % (size_t)getpagesize();
    Mapping *mapping = heap_alloc(sizeof *mapping);
    if (!mapping) fail_again(XJ_OUT_OF_MEMORY);
    mapping->bytes = before + member->stored_bytes - member->header_bytes;
    mapping->start = mmap(NULL, mapping->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file->descriptor,
                          (off_t)(offset - before));
    if (mapping->start == MAP_FAILED) {
        free(mapping);
        fail(XJ_OUT_OF_MEMORY, "out of host memory: could not map %s of %s",
             bytes_text((int64_t)member->stored_bytes).at, file->path);
    }
    xj_wrap_options options = {.size = sizeof options, .release = unmap, .user = mapping};
    xj_status status = xj_array_wrap(device, member->type.dtype, member->type.shape,
                                     (char *)mapping->start + before, &options, slot);
    if (status) unmap(mapping);
    fail_unless_ok(status);
}

void member_read(Arena *arena, const xj_file *file, const Member *member, xj_device *device,
                 xj_array **slot) {
    if (member->refusal) fail(XJ_UNSUPPORTED, "'%s' in %s %s", member->name, file->path, member->refusal);
    file_check_size(file);
    Type type = member->type;
    const uint8_t *stored = member->stored + member->header_bytes;
    bool verbatim = !member->zipped && !member->fortran_order && !member->big_endian && type.dtype != XJ_BOOL;
    bool mappable =
        file->mapped && (uintptr_t)stored % MAPPED_ALIGNMENT == 0 && member->stored_bytes >= MIN_MAPPED_BYTES;
    if (verbatim && !device->backend->host_memory) {
        fail_unless_ok(xj_array_from_host(device, type.dtype, type.shape, stored, slot));
        file_done_with(file, member->stored, member->stored_bytes);
    } else if (verbatim && mappable) {
        map_member(file, member, device, slot);
    } else {
        void *elements = array_begin_filling(arena, device, type, slot);
        member_decode(arena, file, member, elements);
        array_end_filling(*slot, elements);
    }
}

static const Member *find_member(Arena *arena, const xj_file *file, const char *name) {
    int count = file->members.count;
    if (!name && count != 1) fail(XJ_INVALID_ARGUMENT, "%s holds %d arrays: name one", file->path, count);
    int64_t found = name ? map_get(&file->by_name, name, strlen(name)) : 1;
    if (found) return &file->members.at[found - 1];

    const char **names = NEW(arena, const char *, count);
    for (int i = 0; i < count; i++) names[i] = file->members.at[i].name;
    const char *nearest = nearest_name(name, names, count);
    fail(XJ_INVALID_ARGUMENT, "%s has no array named '%s'%s", file->path, name,
         nearest ? phrase_printf("; did you mean '%s'?", nearest).at : "");
}

xj_status xj_file_read(const xj_file *file, const char *name, xj_device *device, xj_array **array) {
    if (array) *array = NULL;
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        REQUIRE_ARGUMENT(file), REQUIRE_ARGUMENT(device), REQUIRE_ARGUMENT(array);
        xj_array **slot = array_slots(arena, 1);
        member_read(arena, file, find_member(arena, file, name), device, slot);
        *array = array_hold(*slot);
    }
    return status;
}
