/* Tables, amounts, ops and source lines, as people read them. */
#include "lab/wording.h"

#include <string.h>

enum { COLUMN_GAP = 2, MAX_COLUMNS = 16 };

void table_row(Table *table, const char *format, ...) {
    Text row = {.arena = table->arena};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&row, format, arguments);
    va_end(arguments);
    PUSH(table->arena, table->rows, row.at);
}

/* Moves `*at` past a cell. */
static int next_cell(const char **at) {
    int length = (int)strcspn(*at, "\t");
    *at += length + ((*at)[length] == '\t');
    return length;
}

void table_print(const Table *table, Text *text) {
    int widths[MAX_COLUMNS] = {0}, columns = (int)strlen(table->alignment);
    FOR_EACH(row, table->rows) {
        const char *at = *row;
        for (int column = 0; column < columns; column++) {
            int length = next_cell(&at);
            widths[column] = MAX(widths[column], length);
        }
    }
    FOR_EACH(row, table->rows) {
        const char *at = *row;
        for (int column = 0; column < columns; column++) {
            const char *cell = at;
            int width = table->alignment[column] == 'l' ? -widths[column] : widths[column];
            int length = next_cell(&at);
            if (width) text_printf(text, "%*.*s%*s", width, length, cell, COLUMN_GAP, "");
        }
        while (text->length && text->at[text->length - 1] == ' ') text->length--;
        text_printf(text, "\n");
    }
}

static Phrase three_digits(double value, const char *prefix, const char *unit) {
    int decimals = value >= 99.95 || value == 0 ? 0 : value >= 9.995 ? 1 : 2;
    return phrase_printf("%.*f %s%s", decimals, value, prefix, unit);
}

Phrase time_text(double ms) {
    if (ms >= 1000) return three_digits(ms / 1000, "", "s");
    return ms >= 1 ? three_digits(ms, "m", "s") : three_digits(ms * 1000, "u", "s");
}

Phrase amount_text(double amount, const char *unit) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    if (amount < 1000) return phrase_printf("%.0f %s", amount, unit);
    int power = 0;
    for (; amount >= 1000 && power + 1 < COUNT_OF(prefixes); power++) amount /= 1000;
    return three_digits(amount, prefixes[power], unit);
}

Phrase lines_text(Lines lines) {
    Phrase text = {""};
    for (int first = 0, last = 0; first < lines.count; first = ++last) {
        while (last + 1 < lines.count && lines.at[last + 1] == lines.at[last] + 1) last++;
        text = phrase_printf("%s%s%d", text.at, first ? ", " : "", lines.at[first]);
        if (last > first) text = phrase_printf("%s-%d", text.at, lines.at[last]);
    }
    return text;
}

Phrase op_text(const Node *node) {
    Combine combine = node->attrs->combine;
    return phrase_printf("%s%s%s", op_info[node->op].name, combine ? " " : "",
                         combine ? combine_name(combine) : "");
}

Listing listing_of(Arena *arena, const xj_graph *graph) {
    enum { MAX_LINE = 100 };
    const Traced *traced = traced_of(graph);
    Listing listing = {.name = traced->source_name ?: "graph"};
    for (const char *at = traced->source_text ?: ""; *at;) {
        at += strspn(at, " \t");
        int length = (int)strcspn(at, "\r\n");
        char *line = arena_printf(arena, "%.*s%s", MIN(length, MAX_LINE), at, length > MAX_LINE ? "..." : "");
        for (char *letter = line; *letter; letter++)
            if ((uint8_t)*letter < ' ') *letter = ' ';
        PUSH(arena, listing.lines, line);
        at += length;
        at += *at == '\r';
        at += *at == '\n';
    }
    return listing;
}

const char *listing_line(const Listing *listing, int line) {
    return line >= 1 && line <= listing->lines.count ? listing->lines.at[line - 1] : "";
}
