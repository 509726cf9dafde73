/* Finds, in the locations of bytecode, the lines of the program that was traced to make it. */
#include "frontend/stablehlo/bytecode.h"

#include <string.h>

enum { CALL_SITE = 10, FILE_POINT, FUSED, FUSED_WITH_NOTE, NAMED, FILE_RANGE = 22 };
enum { MAX_FRAMES = 1000, MAX_LINE = 1 << 20 };

static Origin read_frame(const Load *load, const Bytecode *b, Encoded frame) {
    Cursor *c = &frame.fields;
    Origin origin = {bytecode_string(b, take_attribute(b, c), false)};
    int numbers = frame.code == FILE_RANGE ? take_count(c) : 2;
    uint64_t line = numbers > 0 ? take_varint(c) : 0, column = numbers > 1 ? take_varint(c) : 0;
    if (!line || line > MAX_LINE || column > MAX_LINE) return (Origin){0};
    origin.at = (Location){(int)line, (int)column + 1};
    if (!load->options.quote) return origin;
    char quote[256] = "";
    load->options.quote(origin.file, origin.at.line, quote, sizeof quote - 1, load->options.user);
    if (!*quote) return (Origin){0};
    origin.quote = arena_printf(b->arena, "%.*s", (int)strcspn(quote, "\r\n"), quote);
    return origin;
}

Origin find_origin(const Load *load, const Bytecode *b, int location, const Origin **known, int depth) {
    Encoded e = b->attributes.at[location];
    if (known[location]) return *known[location];
    Origin *found = NEW(b->arena, Origin, 1);
    known[location] = found;
    if (e.dialect != DIALECT_BUILTIN || depth == MAX_FRAMES) return *found;
    if (e.code == FILE_POINT || e.code == FILE_RANGE) return *found = read_frame(load, b, e);
    int inner = e.code == CALL_SITE ? 2 : e.code == NAMED;
    if (e.code == NAMED) take_varint(&e.fields);
    if (e.code == FUSED || e.code == FUSED_WITH_NOTE) inner = take_count(&e.fields);
    while (inner-- && !found->file)
        *found = find_origin(load, b, take_index(&e.fields, b->attributes.count), known, depth + 1);
    return *found;
}

/* A graph has one listing. The lines of the file that the module is named after keep their numbers in it, and
 * those of other files follow. */
void list_origins(Load *load, Origin *origins, int count) {
    Arena *arena = load->scratch;
    VEC(const char *) lines = {0};
    Map others = {0};
    for (Origin *o = origins; o < origins + count; o++) {
        if (!o->file || strcmp(o->file, load->source.name) != 0) continue;
        while (lines.count < o->at.line) PUSH(arena, lines, "");
        lines.at[o->at.line - 1] = o->quote;
        o->listed = o->at.line;
    }
    for (Origin *o = origins; o < origins + count; o++) {
        if (!o->file || o->listed) continue;
        const char *line = arena_printf(arena, "%s:%d: %s", basename(o->file), o->at.line,
                                        o->quote + strspn(o->quote, " \t"));
        int64_t *place = map_slot(arena, &others, line, strlen(line));
        if (!*place) PUSH(arena, lines, line);
        o->listed = (int)(*place = *place ?: lines.count);
    }
    Text listing = {.arena = load->builder->arena};
    FOR_EACH(line, lines) text_printf(&listing, "%s\n", *line);
    load->builder->traced.source_text = listing.at;
}
