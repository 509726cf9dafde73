/* .safetensors: a header's length, a JSON object that describes each tensor, then their elements. */
#include "runtime/files/file.h"

#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = 8, MAX_HEADER_BYTES = 100 * 1000 * 1000, DATA_ALIGNMENT = 64 };

static void scan_dtype(Scanner *scanner, Member *member) {
    const char *name = scan_string(scanner);
    member->type.dtype = dtype_spelt(SPELT_SAFETENSORS, name);
    if (!member->type.dtype)
        member->refusal = arena_printf(scanner->arena, "has the type %.40s, which xjit lacks", name);
}

static void scan_offsets(Scanner *scanner, Member *member) {
    const xj_file *file = scanner->context;
    const uint8_t *data = (const uint8_t *)scanner->end;
    scan_expect(scanner, "[");
    int64_t begin = scan_natural(scanner);
    scan_expect(scanner, ",");
    int64_t end = scan_natural(scanner);
    scan_expect(scanner, "]");
    if (begin > end || end > file->bytes + file->size - data)
        file_damaged(file, "it is cut short, or the offsets of '%s' are wrong", member->name);
    member->stored = data + begin;
    member->stored_bytes = (size_t)(end - begin);
}

/* tensor = {"dtype": name, "shape": [extent, ..], "data_offsets": [begin, end]}; other keys are passed over
 */
static Member scan_tensor(Scanner *scanner, const char *name) {
    Member member = {.name = name};
    bool has_shape = false;
    for (bool more = scan_first(scanner, "{", "}"); more; more = scan_next(scanner, "}")) {
        const char *key = scan_key(scanner);
        if (strcmp(key, "dtype") == 0) {
            scan_dtype(scanner, &member);
        } else if (strcmp(key, "data_offsets") == 0) {
            scan_offsets(scanner, &member);
        } else if (strcmp(key, "shape") == 0) {
            has_shape = true;
            member.type.shape.rank = 0;
            for (bool extent = scan_first(scanner, "[", "]"); extent; extent = scan_next(scanner, "]"))
                member_add_extent(&member, scan_natural(scanner));
        } else {
            scan_value(scanner, 0);
        }
    }
    if (!has_shape || !member.stored || (!member.type.dtype && !member.refusal))
        file_damaged(scanner->context, "'%s' lacks one of dtype, shape and data_offsets", name);
    return member;
}

static int by_offset(const void *a, const void *b) {
    const uint8_t *first = (*(const Member *const *)a)->stored, *second = (*(const Member *const *)b)->stored;
    return (first > second) - (first < second);
}

static void check_overlaps(const xj_file *file) {
    VEC(const Member *) filled = {0};
    FOR_EACH(member, file->members) {
        if (member->stored_bytes) PUSH(file->arena, filled, member);
    }
    if (filled.count) qsort(filled.at, (size_t)filled.count, sizeof(Member *), by_offset);
    for (int i = 1; i < filled.count; i++)
        if (filled.at[i - 1]->stored + filled.at[i - 1]->stored_bytes > filled.at[i]->stored)
            file_damaged(file, "'%s' and '%s' overlap", filled.at[i - 1]->name, filled.at[i]->name);
}

void safetensors_read_index(xj_file *file) {
    uint64_t length = file_integer(file, 0, LENGTH_BYTES);
    if (length > MAX_HEADER_BYTES)
        fail(XJ_LIMIT_EXCEEDED, "%s has a header of %lu bytes; the limit is 100 MB", file->path, length);
    const char *header = file_bytes(file, LENGTH_BYTES, length);
    Scanner scanner = header_scanner(file, header, header + length);
    for (bool more = scan_first(&scanner, "{", "}"); more; more = scan_next(&scanner, "}")) {
        const char *name = scan_key(&scanner);
        if (strcmp(name, "__metadata__") == 0) {
            scan_value(&scanner, 0);
        } else {
            Member member = scan_tensor(&scanner, name);
            file_add(file, member, member.stored_bytes);
        }
    }
    check_overlaps(file);
}

/* The format allows no gaps. So the tensors go in order of the greatest power of two that divides their
 * sizes, and each then starts at a multiple of its own. Returns the order, and sets `offsets`. */
static const int *order_by_alignment(const Saving *saving, size_t *offsets) {
    int *order = NEW(saving->arena, int, saving->count), placed = 0;
    for (size_t alignment = DATA_ALIGNMENT, offset = 0; alignment; alignment /= 2) {
        for (int i = 0; i < saving->count; i++) {
            size_t bytes = xj_array_bytes(saving->arrays[i]);
            if ((bytes | DATA_ALIGNMENT) % (2 * alignment) != alignment) continue;
            order[placed++] = i;
            offsets[i] = offset;
            offset += bytes;
        }
    }
    return order;
}

void safetensors_save(Saving *saving) {
    Text header = {.arena = saving->arena};
    size_t *offsets = NEW(saving->arena, size_t, saving->count);
    const int *order = order_by_alignment(saving, offsets);
    text_printf(&header, "{");
    for (int i = 0; i < saving->count; i++) {
        const xj_array *array = saving->arrays[i];
        Shape shape = xj_array_shape(array);
        if (strcmp(saving->names[i], "__metadata__") == 0)
            fail(XJ_INVALID_ARGUMENT, "%s cannot hold an array named __metadata__: rename it", saving->path);
        if (xj_array_dtype(array) == XJ_C128)
            fail(XJ_UNSUPPORTED,
                 "%s cannot hold '%s', as safetensors has no c128: use .npz, or convert it to c64",
                 saving->path, saving->names[i]);
        if (i) text_printf(&header, ",");
        text_append_json(&header, saving->names[i]);
        text_printf(&header, ":{\"dtype\":\"%s\",\"shape\":[",
                    dtype_info[xj_array_dtype(array)].names[SPELT_SAFETENSORS]);
        for (int axis = 0; axis < shape.rank; axis++)
            text_printf(&header, "%s%ld", axis ? "," : "", shape.dims[axis]);
        text_printf(&header, "],\"data_offsets\":[%zu,%zu]}", offsets[i], offsets[i] + xj_array_bytes(array));
    }
    text_printf(&header, "}");
    while ((LENGTH_BYTES + header.length) % DATA_ALIGNMENT) text_printf(&header, " ");

    save_bytes(saving, &(uint64_t){header.length}, LENGTH_BYTES);
    save_bytes(saving, header.at, header.length);
    for (int i = 0; i < saving->count; i++) {
        Arena *scratch = arena_new(saving->arena);
        const xj_array *array = saving->arrays[order[i]];
        save_bytes(saving, array_on_host(scratch, array), xj_array_bytes(array));
        arena_free(scratch);
    }
}
