/* Opening an array file, and listing its members. */
#include "runtime/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void file_damaged(const xj_file *file, const char *format, ...) {
    Phrase reason;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason.at, sizeof reason.at, format, arguments);
    va_end(arguments);
    fail(XJ_INVALID_FILE, "%s is damaged: %s; save or download it again", file->path, reason.at);
}

const void *file_bytes(const xj_file *file, uint64_t offset, uint64_t count) {
    if (offset > file->size || file->size - offset < count) file_damaged(file, "it is cut short");
    return file->bytes + offset;
}

uint64_t file_integer(const xj_file *file, uint64_t offset, int bytes) {
    uint64_t value = 0;
    memcpy(&value, file_bytes(file, offset, bytes), (size_t)bytes);
    return value;
}

void file_check_size(const xj_file *file) {
    struct stat info;
    if (file->mapped && !fstat(file->descriptor, &info) && (size_t)info.st_size < file->size)
        fail(XJ_INVALID_FILE, "%s was cut short after it was opened: open it once it is complete",
             file->path);
}

void file_done_with(const xj_file *file, const uint8_t *at, size_t bytes) {
    size_t before = (uintptr_t)at % (size_t)getpagesize();
    if (file->mapped) madvise((void *)(at - before), before + bytes, MADV_DONTNEED);
}

void file_copy(const xj_file *file, void *to, const uint8_t *from, size_t bytes) {
    for (size_t done = 0; done < bytes; done += FILE_PIECE_BYTES) {
        size_t count = MIN(bytes - done, FILE_PIECE_BYTES);
        memcpy((char *)to + done, from + done, count);
        file_done_with(file, from + done, count);
    }
}

void member_add_extent(Member *member, int64_t extent) {
    if (member->type.shape.rank < XJ_MAX_RANK)
        shape_push(&member->type.shape, extent);
    else
        member->refusal = "has more axes than the limit of 16";
}

void file_add(xj_file *file, Member member, uint64_t data_bytes) {
    const Type *type = &member.type;
    if (member.refusal) {
        member.type = (Type){0};
    } else {
        xj_status status = type_check(type->dtype, &type->shape);
        if (status) fail(status, "%s: %s", file->path, xj_last_error());
        int64_t needed = type_bytes(type->dtype, &type->shape);
        Phrase what = phrase_printf("%s%s%s", member.name, *member.name ? ": " : "",
                                    type_text(type->dtype, &type->shape).at);
        if (member.header_bytes ? (uint64_t)needed > data_bytes : (uint64_t)needed != data_bytes)
            file_damaged(file, "%s needs %ld bytes and has %lu", what.at, needed, data_bytes);
        member.trailing_bytes = data_bytes - needed;
        if (member.trailing_bytes)
            warn_user("%s has %zu bytes after its first array (%s), which alone is read: save several with "
                      "numpy.savez",
                      file->path, member.trailing_bytes, what.at);
    }
    int64_t *slot = map_slot(file->arena, &file->by_name, member.name, strlen(member.name));
    if (*slot && !member.zipped) file_damaged(file, "it has two arrays named '%s'", member.name);
    if (*slot) {
        warn_user("%s has two arrays named '%s': the later one is read", file->path, member.name);
        file->members.at[*slot - 1] = member;
        return;
    }
    *slot = file->members.count + 1;
    PUSH(file->arena, file->members, member);
}

static _Noreturn void cannot_read(const xj_file *file) {
    fail(errno == ENOMEM ? XJ_OUT_OF_MEMORY : XJ_IO_ERROR, "cannot read %s: %s", file->path, strerror(errno));
}

/* For a pipe, which cannot be mapped. */
static void read_stream(xj_file *file) {
    Text text = {.arena = file->arena};
    enum { CHUNK_BYTES = 1 << 16 };
    char *chunk = NEW(file->arena, char, CHUNK_BYTES);
    for (ssize_t count; (count = read(file->descriptor, chunk, CHUNK_BYTES)) != 0;) {
        if (count < 0 && errno != EINTR) cannot_read(file);
        text_append(&text, chunk, (size_t)MAX(count, 0));
    }
    file->bytes = (const uint8_t *)text.at;
    file->size = text.length;
}

static void release_contents(void *object) {
    xj_file *file = object;
    if (file->mapped) munmap((void *)file->bytes, file->size);
    close(file->descriptor);
}

static void load_contents(xj_file *file) {
    file->descriptor = open(file->path, O_RDONLY | O_CLOEXEC);
    if (file->descriptor < 0) cannot_read(file);
    arena_defer(file->arena, release_contents, file);
    struct stat info;
    if (fstat(file->descriptor, &info)) cannot_read(file);
    if (S_ISFIFO(info.st_mode) || S_ISDIR(info.st_mode)) read_stream(file);
    if (!S_ISREG(info.st_mode) || info.st_size == 0) return;
    file->size = (size_t)info.st_size;
    file->bytes = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (file->bytes == MAP_FAILED) cannot_read(file);
    file->mapped = true;
}

const void *file_contents(Arena *arena, const char *path, size_t *bytes) {
    xj_file *file = arena_copy(arena, &(xj_file){.arena = arena, .path = path}, sizeof *file);
    load_contents(file);
    *bytes = file->size;
    return file->bytes;
}

static bool has_at(const xj_file *file, size_t offset, const char *text) {
    return file->size >= offset + strlen(text) && memcmp(file->bytes + offset, text, strlen(text)) == 0;
}

/* A length below 2^32, and then a JSON object. */
static bool is_safetensors(const xj_file *file) {
    const char *text = (const char *)file->bytes;
    return file->size > 8 && file_integer(file, 4, 4) == 0 &&
           scan_accept((Scanner[]){header_scanner(file, text + 8, text + file->size)}, "{");
}

static void read_index(xj_file *file) {
    file->is_archive = !has_at(file, 0, "\x93NUMPY");
    if (!file->is_archive) {
        Member member = {.name = "", .stored = file->bytes, .stored_bytes = file->size};
        npy_read_header(file, file->bytes, file->size, &member);
        if (member.refusal) fail(XJ_UNSUPPORTED, "the array in %s %s", file->path, member.refusal);
        file_add(file, member, file->size - member.header_bytes);
    } else if (is_safetensors(file)) {
        safetensors_read_index(file);
    } else if (has_at(file, 0, "PK")) {
        npz_read_index(file);
    } else if (has_at(file, 0, "version https://git-lfs")) {
        fail(XJ_INVALID_FILE, "%s is a Git LFS pointer, not the data: run `git lfs pull`", file->path);
    } else {
        fail(XJ_INVALID_FILE, "%s is %snot a .npy, .npz or .safetensors file", file->path,
             file->size ? "" : "empty, so ");
    }
}

xj_status xj_file_open(const char *path, xj_file **file) {
    if (file) *file = NULL;
    if (!path || !file) return NULL_ARGUMENT("the path or the place for the file");
    xj_status status;
    TRY_IN_KEPT_ARENA(status, arena) {
        xj_file *opened = NEW(arena, xj_file, 1);
        *opened = (xj_file){.arena = arena, .path = arena_printf(arena, "%s", path)};
        load_contents(opened);
        read_index(opened);
        *file = opened;
    }
    return status;
}

void xj_file_close(xj_file *file) {
    if (file) arena_free(file->arena);
}

static const Member *member_at(const xj_file *file, int index) {
    static const Member none;
    return index >= 0 && index < xj_file_count(file) ? &file->members.at[index] : &none;
}

int xj_file_count(const xj_file *file) { return file ? file->members.count : 0; }
const char *xj_file_name(const xj_file *file, int index) { return member_at(file, index)->name; }
xj_dtype xj_file_dtype(const xj_file *file, int index) { return member_at(file, index)->type.dtype; }
xj_shape xj_file_shape(const xj_file *file, int index) { return member_at(file, index)->type.shape; }

static void refuse_header(const Scanner *scanner, const char *expected) {
    file_damaged(scanner->context, "a header has no %s where one belongs", expected);
}

Scanner header_scanner(const xj_file *file, const char *at, const char *end) {
    return (Scanner){file->arena, file->path, at, end, refuse_header, file};
}
