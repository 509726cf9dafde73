/* What the formats of array files share. Readers and writers report errors through `fail`. */
#pragma once

#include "base/map.h"
#include "base/scanner.h"
#include "runtime/files/host.h"

#include <stdio.h>

/* One array of a file. */
typedef struct {
    const char *name;
    Type type;
    const char *refusal; /* why xjit cannot read it, if its dtype is XJ_DTYPE_DEFAULT */
    bool fortran_order, big_endian;

    const uint8_t *stored; /* in the file */
    size_t stored_bytes;
    size_t header_bytes, trailing_bytes; /* before and after the elements, once inflated */
    bool zipped, deflated;
    uint32_t checksum; /* of a zipped one, inflated */
} Member;

struct xj_file {
    Arena *arena;
    const char *path;
    int descriptor;
    const uint8_t *bytes;
    size_t size;
    bool mapped, is_archive;
    VEC(Member) members;
    Map by_name; /* a member's index, plus one */
};

_Noreturn void file_damaged(const xj_file *file, const char *format, ...) PRINTF(2);

/* Some of its bytes, and a little-endian integer. These fail if it lies outside the file. */
const void *file_bytes(const xj_file *file, uint64_t offset, uint64_t count);
uint64_t file_integer(const xj_file *file, uint64_t offset, int bytes);

/* A mapped file is read in pieces, each then dropped, so that it is never in memory beside its arrays. */
enum { FILE_PIECE_BYTES = 1 << 20 };
void file_done_with(const xj_file *file, const uint8_t *at, size_t bytes);
void file_copy(const xj_file *file, void *to, const uint8_t *from, size_t bytes);

/* Fails if the file has shrunk since it was mapped, as reading its lost pages would raise SIGBUS. */
void file_check_size(const xj_file *file);

/* Adds a member whose elements are to be in `data_bytes`. Fails if they are not. As in NumPy, a .npy may go
 * on after them, and a zip's later member hides an earlier one of its name; each gives a warning. */
void file_add(xj_file *file, Member member, uint64_t data_bytes);

/* Appends an extent to a member's shape; too many make it one that is refused. */
void member_add_extent(Member *member, int64_t extent);

/* The member's elements, row-major and little-endian. */
void member_decode(Arena *arena, const xj_file *file, const Member *member, void *elements);
void member_read(Arena *arena, const xj_file *file, const Member *member, xj_device *device, xj_array **slot);

/* Over a part of a header. Its context is the file. */
Scanner header_scanner(const xj_file *file, const char *at, const char *end);

enum { MAX_NPY_HEADER_BYTES = 1 << 16, NPY_PREFIX_BYTES = 12 };

/* Sets a member's type, order and header_bytes from the first `count` bytes of a .npy file. */
void npy_read_header(const xj_file *file, const uint8_t *bytes, size_t count, Member *member);
void npz_read_index(xj_file *file);
void npz_unpack(Arena *arena, const xj_file *file, const Member *member, void *elements, size_t bytes);
void safetensors_read_index(xj_file *file);

/* Arrays on their way to a file. */
typedef struct {
    Arena *arena;
    const char *path;
    FILE *stream;
    uint64_t written;
    const char *const *names;
    xj_array *const *arrays;
    int count;
    const void *data; /* or these instead */
    size_t bytes;
} Saving;

/* Replaces the file only when all is written. */
void save_file(Arena *arena, const char *path, const void *data, size_t bytes);

/* Of any file or pipe. They last as long as the arena, and may be mapped. */
const void *file_contents(Arena *arena, const char *path, size_t *bytes);

void save_bytes(Saving *saving, const void *bytes, size_t count);

/* An array as the two parts of a .npy file. */
typedef struct {
    Text header;
    const void *elements;
    size_t element_bytes;
} NpyImage;

NpyImage npy_image(Arena *arena, const xj_array *array);

void npy_save(Saving *saving);
void npz_save(Saving *saving);
void safetensors_save(Saving *saving);
