/* Saving arrays: a draft is written beside the file, and takes its place only when it is complete. */
#include "runtime/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

typedef void (*Writer)(Saving *saving);

typedef struct {
    const char *path; /* NULL once it is no longer ours to remove */
    FILE *stream;
} DraftFile;

static _Noreturn void cannot_write(const Saving *saving) {
    fail(XJ_IO_ERROR, "cannot write %s: %s", saving->path, strerror(errno));
}

void save_bytes(Saving *saving, const void *bytes, size_t count) {
    if (count && fwrite(bytes, 1, count, saving->stream) != count) cannot_write(saving);
    saving->written += count;
}

static void discard(void *object) {
    DraftFile *draft = object;
    if (draft->stream) (void)fclose(draft->stream);
    if (draft->path) unlink(draft->path);
}

static const char *draft_path(Arena *arena, const char *target) {
    uint64_t noise;
    if (getrandom(&noise, sizeof noise, GRND_NONBLOCK) < 0) noise = (uint64_t)gettid();
    return arena_printf(arena, "%.*s.xjit-%lx", (int)(basename(target) - target), target, noise);
}

/* Where a link leads, even if no file is there yet. */
static const char *final_target(Arena *arena, const char *path) {
    char text[PATH_MAX];
    if (realpath(path, text)) return arena_printf(arena, "%s", text);
    ssize_t length = access(path, F_OK) && errno == ENOENT ? readlink(path, text, sizeof text) : -1;
    if (length <= 0) return path;
    const char *slash = strrchr(path, '/');
    int folder = slash && text[0] != '/' ? (int)(slash + 1 - path) : 0;
    return final_target(arena, arena_printf(arena, "%.*s%.*s", folder, path, (int)length, text));
}

/* A link is followed. A pipe or a device cannot be replaced, so it is written to. */
static void save_through_draft(Saving *saving, Writer format) {
    const char *target = final_target(saving->arena, saving->path);
    struct stat old;
    bool exists = stat(target, &old) == 0, direct = exists && !S_ISREG(old.st_mode);
    if (exists && access(target, W_OK)) cannot_write(saving);

    DraftFile *draft = NEW(saving->arena, DraftFile, 1);
    arena_defer(saving->arena, discard, draft);
    const char *path = direct ? target : draft_path(saving->arena, target);
    saving->stream = draft->stream = fopen(path, direct ? "we" : "wxe");
    if (!draft->stream) cannot_write(saving);
    draft->path = direct ? NULL : path;
    bool replaces = exists && !direct;
    if (replaces) fchmod(fileno(draft->stream), old.st_mode & ACCESSPERMS);

    format(saving);
    if (fflush(draft->stream) || (replaces && fsync(fileno(draft->stream)))) cannot_write(saving);
    draft->stream = NULL;
    if (fclose(saving->stream) || (!direct && rename(path, target))) cannot_write(saving);
    draft->path = NULL;
}

static void write_data(Saving *saving) { save_bytes(saving, saving->data, saving->bytes); }

void save_file(Arena *arena, const char *path, const void *data, size_t bytes) {
    save_through_draft(&(Saving){.arena = arena, .path = path, .data = data, .bytes = bytes}, write_data);
}

static Writer format_of(const char *path) {
    const char *suffix = strrchr(path, '.') ?: "";
    if (strcasecmp(suffix, ".npy") == 0) return npy_save;
    if (strcasecmp(suffix, ".npz") == 0) return npz_save;
    if (strcasecmp(suffix, ".safetensors") == 0) return safetensors_save;
    fail(XJ_INVALID_ARGUMENT, "cannot tell a format from '%s': end it with .npy, .npz or .safetensors", path);
}

static void check_arrays(const Saving *saving, bool named) {
    Map seen = {0};
    for (int i = 0; i < saving->count; i++) {
        if (!saving->arrays || !saving->arrays[i] || (named && (!saving->names || !saving->names[i])))
            fail(XJ_INVALID_ARGUMENT, "xj_file_save: array %d or its name is NULL", i);
        if (named && (*map_slot(saving->arena, &seen, saving->names[i], strlen(saving->names[i])))++)
            fail(XJ_INVALID_ARGUMENT, "%s cannot hold two arrays named '%s'", saving->path, saving->names[i]);
    }
}

xj_status xj_file_save(const char *path, const char *const *names, xj_array *const *arrays, int count) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        REQUIRE_ARGUMENT(path);
        if (count < 0) fail(XJ_INVALID_ARGUMENT, "xj_file_save: the count is %d", count);
        Saving saving = {.arena = arena, .path = path, .names = names, .arrays = arrays, .count = count};
        Writer format = format_of(path);
        check_arrays(&saving, format != npy_save);
        save_through_draft(&saving, format);
    }
    return status;
}
