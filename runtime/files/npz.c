/* NumPy's .npz: a zip of .npy files, stored or deflated. The layouts are those of PKWARE's APPNOTE. */
#include "runtime/files/file.h"

#include <limits.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum {
    LOCAL_SIGNATURE = 0x04034b50,
    ENTRY_SIGNATURE = 0x02014b50,
    END_SIGNATURE = 0x06054b50,
    END64_SIGNATURE = 0x06064b50,
    LOCATOR_SIGNATURE = 0x07064b50,
};

#define PACKED __attribute__((packed))

/* What a member's local header and its entry in the directory both say. */
typedef struct PACKED {
    uint16_t version, flags, method, time, date;
    uint32_t checksum, stored_bytes, bytes;
    uint16_t name_bytes, extra_bytes;
} Description;

typedef struct PACKED {
    uint32_t signature;
    Description member;
} LocalHeader;

typedef struct PACKED {
    uint32_t signature;
    uint16_t made_by;
    Description member;
    uint16_t comment_bytes, disk, internal_attributes;
    uint32_t external_attributes, offset;
} Entry;

/* An extra field that holds, in this order, those of an entry's numbers that are UINT32_MAX there. */
typedef struct PACKED {
    uint16_t tag, length;
    uint64_t bytes, stored_bytes, offset;
} Zip64Extra;

typedef struct PACKED {
    uint32_t signature;
    uint16_t disk, directory_disk, count_here, count;
    uint32_t directory_bytes, directory_offset;
    uint16_t comment_bytes;
} End;

typedef struct PACKED {
    uint32_t signature;
    uint64_t rest_bytes;
    uint16_t made_by, version;
    uint32_t disk, directory_disk;
    uint64_t count_here, count, directory_bytes, directory_offset;
} End64;

typedef struct PACKED {
    uint32_t signature, disk;
    uint64_t end64_offset;
    uint32_t disks;
} Locator;

enum { ZIP64_TAG = 1, ZIP64_VERSION = 45, FIELD_HEADER_BYTES = 4, FIRST_OF_1980 = 0x21 };
enum { FLAG_ENCRYPTED = 1, FLAG_UTF8 = 1 << 11, METHOD_STORED = 0, METHOD_DEFLATED = 8 };
enum { BEST_DEFLATE_RATIO = 1032 };

/* ---- Inflating ---- */

typedef struct {
    const xj_file *file;
    z_stream stream;
    size_t stored_left;
} Inflater;

/* zlib's memory is the arena's, so a stream needs no ending. */
static void *inflate_alloc(void *arena, unsigned count, unsigned size) {
    return arena_alloc(arena, count, size);
}
static void inflate_free(void *arena, void *memory) { (void)arena, (void)memory; }

static Inflater *inflater_new(Arena *arena, const xj_file *file, const Member *member) {
    Inflater *inflater = NEW(arena, Inflater, 1);
    z_stream stream = {
        .next_in = member->stored, .zalloc = inflate_alloc, .zfree = inflate_free, .opaque = arena};
    *inflater = (Inflater){file, stream, member->stored_bytes};
    REQUIRE(inflateInit2(&inflater->stream, -MAX_WBITS) == Z_OK);
    return inflater;
}

/* zlib counts in 32 bits, so larger members go in pieces. */
static void inflate_next(Inflater *inflater, void *to, size_t bytes) {
    z_stream *stream = &inflater->stream;
    stream->next_out = to;
    while (bytes > 0) {
        unsigned offered = stream->avail_in = (unsigned)MIN(inflater->stored_left, FILE_PIECE_BYTES);
        unsigned room = stream->avail_out = (unsigned)MIN(bytes, UINT_MAX);
        int result = inflate(stream, Z_NO_FLUSH);
        size_t taken = offered - stream->avail_in;
        file_done_with(inflater->file, stream->next_in - taken, taken);
        inflater->stored_left -= taken;
        bytes -= room - stream->avail_out;
        if (result != Z_OK && bytes > 0) file_damaged(inflater->file, "a compressed array does not inflate");
    }
}

void npz_unpack(Arena *arena, const xj_file *file, const Member *member, void *elements, size_t bytes) {
    uint8_t *header = NEW(arena, uint8_t, member->header_bytes);
    uint8_t *trailer = NEW(arena, uint8_t, member->trailing_bytes);
    if (member->deflated) {
        Inflater *inflater = inflater_new(arena, file, member);
        inflate_next(inflater, header, member->header_bytes);
        inflate_next(inflater, elements, bytes);
        inflate_next(inflater, trailer, member->trailing_bytes);
    } else {
        memcpy(header, member->stored, member->header_bytes);
        file_copy(file, elements, member->stored + member->header_bytes, bytes);
        file_copy(file, trailer, member->stored + member->header_bytes + bytes, member->trailing_bytes);
    }
    uLong checksum = crc32_z(crc32_z(0, header, member->header_bytes), elements, bytes);
    if (crc32_z(checksum, trailer, member->trailing_bytes) != member->checksum)
        file_damaged(file, "'%s' does not match its checksum", member->name);
}

/* ---- Reading the directory ---- */

static const void *record_at(const xj_file *file, uint64_t offset, size_t bytes, uint32_t signature) {
    if (file_integer(file, offset, sizeof signature) != signature)
        file_damaged(file, "its zip directory is wrong");
    return file_bytes(file, offset, bytes);
}

static End64 find_directory(const xj_file *file) {
    for (size_t back = sizeof(End); back <= MIN(file->size, sizeof(End) + UINT16_MAX); back++) {
        size_t at = file->size - back;
        const End *end = file_bytes(file, at, sizeof *end);
        if (end->signature != END_SIGNATURE) continue;
        const Locator *locator = at >= sizeof(Locator) ? (const Locator *)end - 1 : NULL;
        if (!locator || locator->signature != LOCATOR_SIGNATURE)
            return (End64){.count = end->count, .directory_offset = end->directory_offset};
        return *(const End64 *)record_at(file, locator->end64_offset, sizeof(End64), END64_SIGNATURE);
    }
    file_damaged(file, "it is cut short, before its zip directory");
}

static Zip64Extra entry_numbers(const xj_file *file, const Entry *entry, uint64_t extra_at) {
    uint64_t numbers[] = {entry->member.bytes, entry->member.stored_bytes, entry->offset};
    for (uint64_t at = extra_at; at + FIELD_HEADER_BYTES <= extra_at + entry->member.extra_bytes;) {
        uint64_t tag = file_integer(file, at, 2), length = file_integer(file, at + 2, 2), taken = 0;
        at += FIELD_HEADER_BYTES;
        for (int i = 0; tag == ZIP64_TAG && i < COUNT_OF(numbers); i++)
            if (numbers[i] == UINT32_MAX) numbers[i] = file_integer(file, at + 8 * taken++, 8);
        at += length;
    }
    return (Zip64Extra){.bytes = numbers[0], .stored_bytes = numbers[1], .offset = numbers[2]};
}

static void read_member_header(const xj_file *file, Member *member, uint64_t bytes) {
    if (member->deflated ? bytes / BEST_DEFLATE_RATIO > member->stored_bytes : bytes != member->stored_bytes)
        file_damaged(file, "'%s' cannot hold the %lu bytes that it claims", member->name, bytes);
    if (!member->deflated) {
        npy_read_header(file, member->stored, bytes, member);
        return;
    }
    Arena *scratch = arena_new(file->arena);
    size_t count = MIN(bytes, NPY_PREFIX_BYTES + MAX_NPY_HEADER_BYTES);
    uint8_t *start = NEW(scratch, uint8_t, count);
    inflate_next(inflater_new(scratch, file, member), start, count);
    npy_read_header(file, start, count, member);
    arena_free(scratch);
}

static void read_entry(xj_file *file, const Entry *entry, uint64_t name_at) {
    const Description *about = &entry->member;
    char *name = arena_printf(file->arena, "%.*s", about->name_bytes,
                              (const char *)file_bytes(file, name_at, about->name_bytes));
    char *suffix = strrchr(name, '.');
    if (suffix && strcmp(suffix, ".pkl") == 0)
        fail(XJ_UNSUPPORTED,
             "%s is pickled, as torch.save does, and xjit never loads that: save .safetensors", file->path);
    if (!suffix || strcmp(suffix, ".npy") != 0 || strstr(name, "__MACOSX/") == name) return;
    *suffix = '\0';

    Zip64Extra numbers = entry_numbers(file, entry, name_at + about->name_bytes);
    const LocalHeader *local = record_at(file, numbers.offset, sizeof *local, LOCAL_SIGNATURE);
    uint64_t stored_at =
        numbers.offset + sizeof *local + local->member.name_bytes + local->member.extra_bytes;
    Member member = {.name = name,
                     .stored = file_bytes(file, stored_at, numbers.stored_bytes),
                     .stored_bytes = numbers.stored_bytes,
                     .zipped = true,
                     .deflated = about->method == METHOD_DEFLATED,
                     .checksum = about->checksum};
    if ((about->flags & FLAG_ENCRYPTED) || (!member.deflated && about->method != METHOD_STORED))
        member.refusal = "is encrypted, or compressed otherwise than by deflate: save it with numpy.savez";
    else
        read_member_header(file, &member, numbers.bytes);
    file_add(file, member, numbers.bytes - member.header_bytes);
}

void npz_read_index(xj_file *file) {
    End64 end = find_directory(file);
    uint64_t at = end.directory_offset;
    for (uint64_t i = 0; i < end.count; i++) {
        const Entry *entry = record_at(file, at, sizeof *entry, ENTRY_SIGNATURE);
        read_entry(file, entry, at + sizeof *entry);
        at += sizeof *entry + entry->member.name_bytes + entry->member.extra_bytes + entry->comment_bytes;
    }
}

/* ---- Writing: stored, and Zip64 throughout ---- */

static void save_member(Saving *saving, int index, Text *directory) {
    Arena *scratch = arena_new(saving->arena);
    const char *name = arena_printf(scratch, "%s.npy", saving->names[index]);
    if (strlen(name) > UINT16_MAX)
        fail(XJ_LIMIT_EXCEEDED, "a name in %s is longer than 64 KiB", saving->path);
    NpyImage image = npy_image(scratch, saving->arrays[index]);
    uLong checksum = crc32_z(0, (const Bytef *)image.header.at, image.header.length);
    if (image.element_bytes) checksum = crc32_z(checksum, image.elements, image.element_bytes);

    uint64_t bytes = image.header.length + image.element_bytes;
    Zip64Extra extra = {ZIP64_TAG, sizeof extra - FIELD_HEADER_BYTES, bytes, bytes, saving->written};
    Description about = {.version = ZIP64_VERSION,
                         .flags = FLAG_UTF8,
                         .date = FIRST_OF_1980,
                         .checksum = (uint32_t)checksum,
                         .stored_bytes = UINT32_MAX,
                         .bytes = UINT32_MAX,
                         .name_bytes = (uint16_t)strlen(name),
                         .extra_bytes = sizeof extra};
    Entry entry = {ENTRY_SIGNATURE, ZIP64_VERSION, about, .offset = UINT32_MAX};
    text_append(directory, &entry, sizeof entry);
    text_append(directory, name, about.name_bytes);
    text_append(directory, &extra, sizeof extra);

    extra.length -= sizeof extra.offset; /* which a local header lacks */
    about.extra_bytes -= sizeof extra.offset;
    save_bytes(saving, &(LocalHeader){LOCAL_SIGNATURE, about}, sizeof(LocalHeader));
    save_bytes(saving, name, about.name_bytes);
    save_bytes(saving, &extra, about.extra_bytes);
    save_bytes(saving, image.header.at, image.header.length);
    save_bytes(saving, image.elements, image.element_bytes);
    arena_free(scratch);
}

void npz_save(Saving *saving) {
    Text directory = {.arena = saving->arena};
    for (int i = 0; i < saving->count; i++) save_member(saving, i, &directory);
    End64 end64 = {.signature = END64_SIGNATURE,
                   .rest_bytes = sizeof end64 - offsetof(End64, made_by),
                   .made_by = ZIP64_VERSION,
                   .version = ZIP64_VERSION,
                   .count_here = (uint64_t)saving->count,
                   .count = (uint64_t)saving->count,
                   .directory_bytes = directory.length,
                   .directory_offset = saving->written};
    save_bytes(saving, directory.at, directory.length);

    End end = {END_SIGNATURE}; /* NumPy knows an empty archive by this record coming first */
    if (saving->count > 0) {
        Locator locator = {LOCATOR_SIGNATURE, .end64_offset = saving->written, .disks = 1};
        save_bytes(saving, &end64, sizeof end64);
        save_bytes(saving, &locator, sizeof locator);
        end = (End){END_SIGNATURE, 0, 0, UINT16_MAX, UINT16_MAX, UINT32_MAX, UINT32_MAX};
    }
    save_bytes(saving, &end, sizeof end);
}
