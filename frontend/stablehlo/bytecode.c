/* Opens MLIR's container: its numbers, sections and tables. */
#include "frontend/stablehlo/bytecode.h"

#include <string.h>

static const char magic[] = "ML\xEFR";
enum { MAGIC_BYTES = 4, CONTAINER_VERSION = 6 };
enum { STRINGS, DIALECTS, ENCODINGS, ENCODING_SIZES, CODE, PROPERTIES = 8, SECTION_KINDS };

void bytecode_damaged(void) {
    fail(XJ_INVALID_PROGRAM,
         "this bytecode is damaged or cut short: export it again, and write it as binary");
}

Cursor take_bytes(Cursor *c, uint64_t count) {
    if (!c->at || count > (uint64_t)bytes_left(*c)) bytecode_damaged();
    c->at += count;
    return (Cursor){c->at - count, c->at};
}

uint64_t take_fixed(Cursor *c, int bytes) {
    uint64_t value = 0;
    memcpy(&value, take_bytes(c, bytes).at, bytes);
    return value;
}

/* The first byte has a trailing zero for each byte that follows. */
uint64_t take_varint(Cursor *c) {
    uint64_t first = take_fixed(c, 1);
    if (!first) return take_fixed(c, 8);
    int more = __builtin_ctzll(first);
    return (first | take_fixed(c, more) << 8) >> (more + 1);
}

int64_t take_signed(Cursor *c) {
    uint64_t zigzag = take_varint(c);
    return (int64_t)(zigzag >> 1 ^ -(zigzag & 1));
}

static int below(uint64_t value, int count) {
    if (value >= (uint64_t)count) bytecode_damaged();
    return (int)value;
}

int take_index(Cursor *c, int count) { return below(take_varint(c), count); }

int take_flagged_index(Cursor *c, int count, bool *flag) {
    uint64_t both = take_varint(c);
    *flag = both & 1;
    return below(both >> 1, count);
}

int take_count(Cursor *c) {
    uint64_t count = take_varint(c);
    return below(count, bytes_left(*c) + 1);
}

Cursor take_section(const Bytecode *b, Cursor *c, int *kind) {
    enum { ALIGNED = 0x80 };
    uint64_t head = take_fixed(c, 1), length = take_varint(c);
    uint64_t alignment = head & ALIGNED ? take_varint(c) : 1;
    take_bytes(c, -(uint64_t)(c->at - b->start) & (alignment - 1));
    *kind = below(head & ~(uint64_t)ALIGNED, SECTION_KINDS);
    return take_bytes(c, length);
}

Encoded take_attribute(const Bytecode *b, Cursor *c) {
    return b->attributes.at[take_index(c, b->attributes.count)];
}

Encoded take_type(const Bytecode *b, Cursor *c) { return b->types.at[take_index(c, b->types.count)]; }

static const char *string_at(const Bytecode *b, int index, bool escaped) {
    Cursor bytes = b->strings.at[index];
    Text text = {.arena = b->arena};
    for (const unsigned char *c = bytes.at; c < bytes.end - 1; c++) /* it ends in a NUL */
        if (*c < ' ' || (escaped && (*c > '~' || *c == '"' || *c == '\\')))
            text_printf(&text, "\\%02X", *c);
        else
            text_append(&text, c, 1);
    return text.at ?: "";
}

const char *bytecode_string(const Bytecode *b, Encoded a, bool escaped) {
    bool is_string =
        (a.dialect == DIALECT_BUILTIN && a.code == 2) || (a.dialect == DIALECT_VHLO && a.code == 14);
    return is_string ? string_at(b, take_index(&a.fields, b->strings.count), escaped) : "";
}

/* ---- Tables ---- */

/* The lengths come first, last to first. */
static void read_strings(Bytecode *b, Cursor c) {
    b->strings.count = take_count(&c);
    b->strings.at = NEW(b->arena, Cursor, b->strings.count);
    for (int i = b->strings.count - 1; i >= 0; i--) {
        int length = take_count(&c);
        b->strings.at[i] = (Cursor){c.end - length, c.end};
        c.end -= length;
    }
}

typedef VEC(const char *) Dialects;

static Dialects read_dialects(Bytecode *b, Cursor c) {
    Dialects dialects = {0};
    bool flag;
    for (int count = take_count(&c); count--;) {
        PUSH(b->arena, dialects, string_at(b, take_flagged_index(&c, b->strings.count, &flag), true));
        if (flag) take_section(b, &c, &(int){0}); /* its version */
    }
    for (take_varint(&c); bytes_left(c);) {
        const char *dialect = dialects.at[take_index(&c, dialects.count)];
        for (int count = take_count(&c); count--;) {
            const char *name = string_at(b, take_flagged_index(&c, b->strings.count, &flag), true);
            PUSH(b->arena, b->operations, arena_printf(b->arena, "%.40s.%.80s", dialect, name));
        }
    }
    return dialects;
}

/* The attributes, then the types, in runs of one dialect. */
static void read_encodings(Bytecode *b, Dialects dialects, Cursor sizes, Cursor data) {
    int attributes = take_count(&sizes);
    for (take_varint(&sizes); bytes_left(sizes);) {
        const char *name = dialects.at[take_index(&sizes, dialects.count)];
        for (int count = take_count(&sizes); count--;) {
            bool is_coded; /* else it is text, which nothing that we need is */
            Encoded e = {.fields = take_bytes(&data, take_flagged_index(&sizes, INT32_MAX, &is_coded))};
            if (is_coded && !strcmp(name, "vhlo")) e.dialect = DIALECT_VHLO;
            if (is_coded && !strcmp(name, "builtin")) e.dialect = DIALECT_BUILTIN;
            if (e.dialect) e.code = take_varint(&e.fields);
            if (b->attributes.count < attributes)
                PUSH(b->arena, b->attributes, e);
            else
                PUSH(b->arena, b->types, e);
        }
    }
}

/* ---- jax.export's envelope, a FlatBuffer ---- */

static Cursor at_offset(Cursor whole, int64_t offset) {
    take_bytes(&whole, offset);
    return whole;
}

/* A vector or a string: an offset to its count, which its items follow. */
static Cursor follow(Cursor c, int item_bytes) {
    c = at_offset(c, (int64_t)take_fixed(&(Cursor){c.at, c.end}, 4));
    return take_bytes(&c, take_fixed(&c, 4) * item_bytes);
}

static Cursor root_field(Cursor whole, int field) {
    int64_t table = (int64_t)take_fixed(&(Cursor){whole.at, whole.end}, 4);
    Cursor c = at_offset(whole, table);
    c = at_offset(whole, table - (int32_t)take_fixed(&c, 4) + 4 + INT64_C(2) * field);
    return at_offset(whole, table + (int64_t)take_fixed(&c, 2));
}

static Cursor open_export(Load *load, Cursor whole) {
    enum { PLATFORMS = 9, MODULE = 13, MAX_PLATFORMS = 8 };
    Cursor platforms = follow(root_field(whole, PLATFORMS), 4);
    if (bytes_left(platforms) > 4 && bytes_left(platforms) <= 4 * MAX_PLATFORMS &&
        !load->options.setting_count) {
        const char **setting = NEW(load->scratch, const char *, 1);
        for (*setting = "platforms="; bytes_left(platforms); platforms.at += 4) {
            Cursor name = follow((Cursor){platforms.at, whole.end}, 1);
            *setting = arena_printf(load->scratch, "%s%.*s,", *setting, MIN(bytes_left(name), 40), name.at);
        }
        load->options.settings = setting;
        load->options.setting_count = 1;
    }
    return follow(root_field(whole, MODULE), 1);
}

/* An export has no mark. It begins with the offset of its table, just after that of its fields. */
bool is_bytecode(const char *start, size_t length) {
    uint32_t table;
    uint16_t back;
    if (length < MAGIC_BYTES) return false;
    memcpy(&table, start, sizeof table);
    if (table > INT8_MAX || table + sizeof back > length) return !memcmp(start, magic, MAGIC_BYTES);
    memcpy(&back, start + table, sizeof back);
    return back > 32 && back < table && start[table - back] == back;
}

Bytecode bytecode_open(Load *load) {
    const unsigned char *start = (const unsigned char *)load->bytecode.at;
    Cursor c = {start, start + load->bytecode.length}, sections[SECTION_KINDS] = {0};
    if (memcmp(start, magic, MAGIC_BYTES) != 0) c = open_export(load, c);
    Bytecode b = {load->scratch, c.at};
    if (memcmp(take_bytes(&c, MAGIC_BYTES).at, magic, MAGIC_BYTES) != 0) bytecode_damaged();
    uint64_t version = take_varint(&c);
    if (version != CONTAINER_VERSION)
        fail(XJ_UNSUPPORTED, "this is version %llu of MLIR's bytecode, and xjit reads %d: save it as text",
             (unsigned long long)version, CONTAINER_VERSION);
    b.producer = (const char *)take_bytes(&c, strnlen((const char *)c.at, bytes_left(c)) + 1).at;
    for (int kind; bytes_left(c);) {
        Cursor section = take_section(&b, &c, &kind);
        sections[kind] = section;
    }
    read_strings(&b, sections[STRINGS]);
    read_encodings(&b, read_dialects(&b, sections[DIALECTS]), sections[ENCODING_SIZES], sections[ENCODINGS]);
    c = sections[PROPERTIES];
    for (int count = take_count(&c); count--;) PUSH(b.arena, b.properties, take_bytes(&c, take_varint(&c)));
    b.code = sections[CODE];
    return b;
}
