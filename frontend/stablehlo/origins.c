/* Finds, in a module's locations, the names and lines of the program that was traced to make it. */
#include "frontend/stablehlo/bytecode.h"

#include <stdlib.h>
#include <string.h>

enum { CALL_SITE = 10, FILE_POINT, FUSED, FUSED_WITH_NOTE, NAMED, FILE_RANGE = 22 };
enum { MAX_PARTS = 500, MAX_LINE = 1 << 20, MAX_NAME = 1000 };

/* A walk over one location, which lists its frames from the innermost. */
typedef struct {
    const Load *load;
    Provenance origin;
    int parts;
} Walk;

static void note_name(Walk *w, const char *name) { w->origin.stack = w->origin.stack ?: name; }

static void note_frame(Walk *w, const char *file, uint64_t line, uint64_t column) {
    const Load *load = w->load;
    Provenance *o = &w->origin;
    bool is_library =
        (strstr(file, "-packages/") || strstr(file, "/lib/python3")) && strcmp(file, load->source.name) != 0;
    if (is_library || !line || line > MAX_LINE || column > MAX_LINE || o->frame_count == MAX_ORIGIN_FRAMES)
        return;
    if (!o->file && load->options.quote) {
        char quote[256] = "";
        load->options.quote(file, (int)line, quote, sizeof quote - 1, load->options.user);
        if (!*quote) return;
        o->quote = arena_printf(load->scratch, "%.*s", (int)strcspn(quote, "\r\n"), quote);
    }
    o->frames[o->frame_count++] = arena_printf(load->scratch, o->file ? "%s:%d" : "%s:%d:%d", basename(file),
                                               (int)line, (int)column + 1);
    if (o->file) return;
    o->file = file;
    o->at = (Location){(int)line, (int)column + 1};
}

static void walk_bytecode(Walk *w, const Bytecode *b, Encoded e) {
    Cursor *c = &e.fields;
    if (e.dialect != DIALECT_BUILTIN || ++w->parts > MAX_PARTS) return;
    if (e.code == FILE_POINT || e.code == FILE_RANGE) {
        const char *file = bytecode_string(b, take_attribute(b, c), false);
        int numbers = e.code == FILE_RANGE ? take_count(c) : 2;
        uint64_t line = numbers > 0 ? take_varint(c) : 0;
        note_frame(w, file, line, numbers > 1 ? take_varint(c) : 0);
    }
    int inner = e.code == CALL_SITE ? 2 : e.code == NAMED;
    if (e.code == NAMED) note_name(w, bytecode_string(b, take_attribute(b, c), false));
    if (e.code == FUSED || e.code == FUSED_WITH_NOTE) inner = take_count(c);
    while (inner-- && w->parts < MAX_PARTS) walk_bytecode(w, b, take_attribute(b, c));
}

Provenance origin_in_bytecode(const Load *load, const Bytecode *b, Encoded location) {
    Walk w = {load};
    walk_bytecode(&w, b, location);
    return w.origin;
}

/* Only strings and aliases count: a file is a string before ":line:column". */
static void walk_text(Walk *w, const Module *module, const char *at) {
    for (int depth = 0; at && *at && ++w->parts < MAX_PARTS;) {
        size_t length = strcspn(at + 1, *at == '"' ? "\"\n" : "\"#()\n, ]");
        const char *next = at + 1 + length;
        // NOLINTNEXTLINE(performance-no-int-to-ptr)
        if (*at == '#') walk_text(w, module, (const char *)map_get(&module->aliases, at + 1, length));
        if (*at == '"' && *next++ != '"') return;
        if (*at == '"') {
            const char *string = arena_printf(w->load->scratch, "%.*s", (int)MIN(length, MAX_NAME), at + 1);
            char *end = NULL;
            uint64_t line = *next == ':' ? strtoull(next + 1, &end, 10) : 0;
            if (end)
                note_frame(w, string, line, *end == ':' ? strtoull(end + 1, NULL, 10) : 0);
            else
                note_name(w, string);
        }
        depth += (*at == '(') - (*at == ')');
        at = depth > 0 ? next : NULL;
    }
}

Provenance origin_in_text(const Load *load, const Module *module, const char *location) {
    Walk w = {load};
    walk_text(&w, module, location);
    return w.origin;
}

/* The stack ends with the primitive. A derivative's "transpose(jvp(layer3))" is in layer3, and "jit(f)" is no
 * scope. */
void enter_origin(GraphBuilder *b, const Provenance *origin) {
    for (const char *part = origin->stack ?: "", *end; (end = strchr(part, '/')); part = end + 1) {
        const char *open = memrchr(part, '(', end - part), *name = open ? open + 1 : part;
        int length = (int)strcspn(name, ")/");
        if (length && !(name - part >= 4 && !strncmp(name - 4, "jit(", 4)))
            builder_enter_scope(b, SCOPE_NAMED, phrase_printf("%.*s", length, name).at);
    }
    for (int i = origin->frame_count; i--;) builder_enter_scope(b, SCOPE_TRACED, origin->frames[i]);
}

/* A graph has one listing. The lines of the file that the module is named after keep their numbers in it, and
 * those of other files follow. */
void list_origins(Load *load, Provenance *origins, int count) {
    Arena *arena = load->scratch;
    VEC(const char *) lines = {0};
    Map others = {0};
    for (Provenance *o = origins; o < origins + count; o++) {
        if (!o->file || strcmp(o->file, load->source.name) != 0) continue;
        while (lines.count < o->at.line) PUSH(arena, lines, "");
        lines.at[o->at.line - 1] = o->quote;
        o->listed = o->at.line;
    }
    for (Provenance *o = origins; o < origins + count; o++) {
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
