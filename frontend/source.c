/* Messages that point into a program's text. */
#include "frontend/source.h"

#include <string.h>

/* How much of a long line is shown on each side of the caret, in bytes. */
enum { CONTEXT = 100 };

static bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

static const char *line_end(const char *c, const char *end) {
    while (c < end && *c != '\n' && *c != '\r') c++;
    return c;
}

static const char *find_line(const Source *source, int line) {
    const char *c = source->text, *end = c + source->length;
    for (int i = 1; i < line && c < end; i++) {
        c = line_end(c, end);
        if (c < end) c += c[0] == '\r' && c[1] == '\n' ? 2 : 1;
    }
    return c;
}

/* Control characters would move the caret, or worse, the terminal. */
static void append_visible(Text *report, const char *from, const char *to) {
    for (const char *c = from; c < to; c++) text_append(report, (unsigned char)*c < ' ' ? " " : c, 1);
}

static int count_characters(const char *from, const char *to) {
    int count = 0;
    for (const char *c = from; c < to; c++) count += starts_character(*c);
    return count;
}

void source_report(Text *report, const Source *source, Location at, const char *message) {
    if (!at.line) {
        text_printf(report, "%s: error: %s", source->name, message);
        return;
    }
    const char *start = find_line(source, at.line), *end = line_end(start, source->text + source->length);
    const char *caret = start + MIN(MAX(at.column - 1, 0), end - start);
    int column = count_characters(start, caret) + 1;
    text_printf(report, "%s:%d:%d: error: %s", source->name, at.line, column, message);

    const char *from = caret - start > CONTEXT ? caret - CONTEXT : start;
    const char *to = end - caret > CONTEXT ? caret + CONTEXT : end;
    while (from < caret && (!starts_character(*from) || *from == ' ' || *from == '\t')) from++;
    while (to < end && !starts_character(*to)) to++;
    if (from == to) return;
    const char *lead = caret - start > CONTEXT ? "    ... " : "    ";
    text_printf(report, "\n%s", lead);
    append_visible(report, from, to);
    text_printf(report, "%s\n%*s^", to < end ? " ..." : "", (int)strlen(lead) + count_characters(from, caret),
                "");
}

bool source_parse_hex(const char *digits, int64_t bytes, unsigned char *data) {
    for (int64_t i = 0; i < 2 * bytes; i++) {
        int digit = digit_value(digits[i]);
        if (digit == 16) return false;
        data[i / 2] = (unsigned char)(i % 2 ? data[i / 2] | digit : digit << 4);
    }
    return true;
}
