/* One checksummed file for each entry, written under another name and renamed into place. Its time is that of
 * its last use. The files hold machine code, so a folder that others could write to is refused. */
#include "jit/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    LIMIT_BYTES = 1 << 30,
    TRIMMED_BYTES = LIMIT_BYTES / 8 * 7,
    MAX_ENTRY_BYTES = LIMIT_BYTES / 4,

    /* A folder whose own size is past this (about 300 entries) is slow to list. It is then trimmed once for
     * every TRIM_INTERVAL_BYTES written, on average. */
    SMALL_FOLDER_BYTES = 16 << 10,
    TRIM_INTERVAL_BYTES = LIMIT_BYTES / 128,

    KEY_DIGITS = 32,
    BLOCK_BYTES = 4096,
};

static const char SUFFIX[] = ".plan";
static const char REMEDY[] = "Mend that, or set XJIT_CACHE_DIR to another folder";

typedef struct {
    Digest key, checksum;
} Header;

typedef struct {
    char at[PATH_MAX + 64];
} Path;

static xj_status folder_error(const char *folder, const char *problem) {
    return set_error(XJ_IO_ERROR, "the cache folder %s cannot be used: %s. %s", folder, problem, REMEDY);
}

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static xj_status name_folder(char folder[PATH_MAX]) {
    const char *base = variable("XJIT_CACHE_DIR");
    const char *rest = "";
    if (!base) base = variable("XDG_CACHE_HOME"), rest = "/xjit";
    if (!base) base = variable("HOME"), rest = "/.cache/xjit";
    if (!base) return set_error(XJ_IO_ERROR, "there is no cache folder: set XJIT_CACHE_DIR or HOME");
    return snprintf(folder, PATH_MAX, "%s%s", base, rest) < PATH_MAX
               ? XJ_OK
               : folder_error(base, "its name is too long");
}

/* Returns the errno of the first folder that could not be made, or 0. */
static int make_folders(char *path) {
    for (char *end = path + 1;; end++) {
        char ending = *end;
        if (ending && ending != '/') continue;
        *end = 0;
        int error = mkdir(path, S_IRWXU) && errno != EEXIST && access(path, F_OK) ? errno : 0;
        *end = ending;
        if (error || !ending) return error;
    }
}

static xj_status find_folder(char folder[PATH_MAX]) {
    xj_status status = name_folder(folder);
    if (status) return status;
    struct stat about;
    int error = stat(folder, &about) ? make_folders(folder) : 0;
    if (error || stat(folder, &about)) return folder_error(folder, strerror(error ? error : errno));
    if (!S_ISDIR(about.st_mode)) return folder_error(folder, "it is not a folder");
    if (about.st_uid != geteuid()) return folder_error(folder, "it belongs to another user");
    if (about.st_mode & S_IWOTH) return folder_error(folder, "anyone may write to it");
    if (!(about.st_mode & S_IWUSR)) return folder_error(folder, "it is read-only");
    return XJ_OK;
}

static void warn_once(xj_device *device) {
    if (!atomic_exchange(&device->warned_of_cache, true))
        warn_user("not caching compiled code: %s", xj_last_error());
}

/* ---- Keys ---- */

/* Digests the notes, among them the linker's build id, of the file that holds this code. */
static int digest_own_notes(struct dl_phdr_info *file, size_t size, void *result) {
    (void)size;
    bool ours = false;
    Digest notes = {0};
    for (const ElfW(Phdr) *part = file->dlpi_phdr; part < file->dlpi_phdr + file->dlpi_phnum; part++) {
        uintptr_t start = file->dlpi_addr + part->p_vaddr;
        ours |= part->p_type == PT_LOAD && (uintptr_t)SUFFIX - start < part->p_memsz;
        if (part->p_type != PT_NOTE) continue;
        Digest both[] = {notes, digest((const void *)start, part->p_memsz)};
        notes = digest(both, sizeof both);
    }
    if (ours) *(Digest *)result = notes;
    return ours;
}

bool cache_locate(CacheEntry *entry, xj_device *device, const Graph *g, const xj_compile_options *options) {
    if (find_folder(entry->folder)) {
        warn_once(device);
        return false;
    }
    Digest build = {0};
    dl_iterate_phdr(digest_own_notes, &build);
    Phrase setting = phrase_printf("%s %s %d: %d %d %d %d %" PRIu64, device->info.platform, device->info.kind,
                                   device->driver_version, options->precision, options->math,
                                   options->compute, options->fusion, options->rounding_seed);
    Digest parts[] = {build, graph_digest(g), digest(&device->target, sizeof device->target),
                      digest(setting.at, strlen(setting.at))};
    entry->key = digest(parts, sizeof parts);
    return true;
}

static Path entry_path(const CacheEntry *entry, const char *ending) {
    Path path;
    snprintf(path.at, sizeof path.at, "%s/%016" PRIx64 "%016" PRIx64 "%s%s", entry->folder, entry->key.high,
             entry->key.low, SUFFIX, ending);
    return path;
}

/* ---- Listing and trimming ---- */

typedef struct {
    const char *path;
    int64_t bytes;
    double used;
} Listed;

typedef VEC(Listed) Entries;

static void close_folder(void *folder) { closedir(folder); }

/* Entries, and what writers that were killed have left. */
static Entries list_entries(Arena *arena, const char *path) {
    DIR *folder = opendir(path);
    if (!folder) fail_again(folder_error(path, strerror(errno)));
    arena_defer(arena, close_folder, folder);
    Entries entries = {0};
    for (struct dirent *file = readdir(folder); file; file = readdir(folder)) {
        const char *name = file->d_name;
        struct stat about;
        if (strspn(name, "0123456789abcdef") != KEY_DIGITS ||
            strncmp(name + KEY_DIGITS, SUFFIX, strlen(SUFFIX)) != 0 ||
            fstatat(dirfd(folder), name, &about, AT_SYMLINK_NOFOLLOW))
            continue;
        double used = (double)about.st_mtim.tv_sec + 1e-9 * (double)about.st_mtim.tv_nsec;
        PUSH(arena, entries,
             (Listed){arena_printf(arena, "%s/%s", path, name), round_up(about.st_size, BLOCK_BYTES), used});
    }
    return entries;
}

static int compare_ages(const void *a, const void *b) {
    double left = ((const Listed *)a)->used;
    double right = ((const Listed *)b)->used;
    return (left > right) - (left < right);
}

/* Counts the entries. If they take more than `limit`, removes the oldest until they take at most `keep`. */
static xj_status survey(xj_cache_info *info, int64_t limit, int64_t keep) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        Entries entries = list_entries(arena, info->directory);
        info->entries = entries.count;
        FOR_EACH(file, entries) info->bytes += file->bytes;
        if (info->bytes > limit && entries.count) {
            qsort(entries.at, entries.count, sizeof(Listed), compare_ages);
            for (int i = 0; i < entries.count && info->bytes > keep; i++) {
                if (unlink(entries.at[i].path) && errno != ENOENT)
                    fail(XJ_IO_ERROR, "cannot remove %s: %s", entries.at[i].path, strerror(errno));
                info->bytes -= entries.at[i].bytes;
            }
        }
    }
    return status;
}

xj_status xj_cache_get_info(xj_cache_info *given) {
    if (!given) return NULL_ARGUMENT("the info");
    xj_cache_info info = {.limit_bytes = LIMIT_BYTES};
    xj_status status = find_folder(info.directory) ?: survey(&info, INT64_MAX, INT64_MAX);
    return status ?: SIZED_WRITE(xj_cache_info, given, &info);
}

xj_status xj_cache_clear(void) {
    xj_cache_info info = {0};
    return find_folder(info.directory) ?: survey(&info, -1, -1);
}

static void trim_now_and_then(const CacheEntry *entry, int64_t written) {
    struct stat about;
    bool due = (int64_t)(entry->key.low % TRIM_INTERVAL_BYTES) < round_up(written, BLOCK_BYTES);
    if (!due && (stat(entry->folder, &about) || about.st_size > SMALL_FOLDER_BYTES)) return;
    xj_cache_info info = {0};
    memcpy(info.directory, entry->folder, sizeof info.directory);
    survey(&info, LIMIT_BYTES, TRIMMED_BYTES);
}

/* ---- Entries ---- */

static void close_file(void *file) { close((int)(intptr_t)file); }

Bytes cache_read(Arena *arena, const CacheEntry *entry) {
    int file = open(entry_path(entry, "").at, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (file < 0) return (Bytes){0};
    arena_defer(arena, close_file, (void *)(intptr_t)file);
    struct stat about;
    if (fstat(file, &about) || about.st_uid != geteuid() || about.st_size > MAX_ENTRY_BYTES ||
        about.st_size <= (off_t)sizeof(Header))
        return (Bytes){0};

    Header *header = arena_alloc(arena, about.st_size, 1);
    if (read(file, header, about.st_size) != about.st_size) return (Bytes){0};
    Bytes packed = {header + 1, about.st_size - sizeof *header};
    Header expected = {entry->key, digest(packed.at, packed.count)};
    if (memcmp(header, &expected, sizeof expected) != 0) return (Bytes){0};
    futimens(file, NULL);
    return packed;
}

static xj_status write_entry(const CacheEntry *entry, Bytes packed) {
    Header header = {entry->key, digest(packed.at, packed.count)};
    struct rlimit allowed; /* passing it would end the process */
    if (!getrlimit(RLIMIT_FSIZE, &allowed) && sizeof header + packed.count > allowed.rlim_cur)
        return folder_error(entry->folder, strerror(EFBIG));

    Path partial = entry_path(entry, ".XXXXXX");
    int file = mkostemp(partial.at, O_CLOEXEC);
    if (file < 0) return folder_error(entry->folder, strerror(errno));
    ssize_t written =
        writev(file, (struct iovec[]){{&header, sizeof header}, {(void *)packed.at, packed.count}}, 2);
    int error = written < 0 ? errno : (size_t)written < sizeof header + packed.count ? ENOSPC : 0;
    if (close(file) && !error) error = errno;
    /* ENOENT: another process has just cleared the cache. */
    if (!error && rename(partial.at, entry_path(entry, "").at) && errno != ENOENT) error = errno;
    if (!error) return XJ_OK;
    unlink(partial.at);
    return folder_error(entry->folder, strerror(error));
}

void cache_write(const CacheEntry *entry, xj_device *device, Bytes packed) {
    if (packed.count + sizeof(Header) > MAX_ENTRY_BYTES) return;
    if (write_entry(entry, packed))
        warn_once(device);
    else
        trim_now_and_then(entry, (int64_t)packed.count);
}

xj_status cache_try(Arena *arena) {
    CacheEntry entry = {.key = {getpid(), gettid()}};
    xj_status status = find_folder(entry.folder) ?: write_entry(&entry, (Bytes){SUFFIX, sizeof SUFFIX});
    if (status) return status;
    bool same = cache_read(arena, &entry).count == sizeof SUFFIX;
    unlink(entry_path(&entry, "").at);
    return same ? XJ_OK : folder_error(entry.folder, "what is written there does not read back");
}
