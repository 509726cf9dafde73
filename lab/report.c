/* A report's life, its JSON, and its tables. */
#include "lab/report.h"

#include "runtime/files/file.h"

#include <math.h>
#include <string.h>

enum { COLUMN_GAP = 2, MAX_COLUMNS = 16 };

xj_status report_make(xj_report **report, void (*write)(xj_report *, Arena *, const void *request),
                      const void *request) {
    if (!report) return set_error(XJ_INVALID_ARGUMENT, "the place for a report is NULL");
    *report = NULL;
    xj_status status;
    TRY_IN_KEPT_ARENA(status, arena) {
        xj_report *made = NEW(arena, xj_report, 1);
        *made = (xj_report){arena, .text = {arena}, .json = {arena}, .svg = {arena}};
        PUSH(arena, made->open, (JsonScope){""});
        text_printf(&made->json, "{");
        Arena *scratch = arena_new(arena);
        write(made, scratch, request);
        arena_free(scratch);
        text_printf(&made->json, "}\n");
        *report = made;
    }
    return status;
}

void xj_report_free(xj_report *report) {
    if (report) arena_free(report->arena);
}

const char *xj_report_text(const xj_report *report, xj_format format) {
    if (!report) return NULL;
    return format == XJ_FORMAT_SVG    ? report->svg.at
           : format == XJ_FORMAT_JSON ? report->json.at
                                      : report->text.at;
}

xj_status xj_report_save(const xj_report *report, xj_format format, const char *path) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        REQUIRE_ARGUMENT(report), REQUIRE_ARGUMENT(path);
        const char *text = xj_report_text(report, format);
        if (!text) fail(XJ_UNSUPPORTED, "this report has no picture: those of explain and compare do");
        save_text(arena, path, text);
    }
    return status;
}

static Fact find_fact(const xj_report *report, const char *path) {
    int64_t found = report && path ? map_get(&report->fact_at, path, strlen(path)) : 0;
    return found ? report->facts.at[found - 1] : (Fact){NAN};
}

double xj_report_number(const xj_report *report, const char *path) { return find_fact(report, path).number; }
const char *xj_report_string(const xj_report *report, const char *path) {
    return find_fact(report, path).string;
}

/* ---- JSON ---- */

static void record(xj_report *report, const char *path, Fact fact) {
    PUSH(report->arena, report->facts, fact);
    *map_slot(report->arena, &report->fact_at, path, strlen(path)) = report->facts.count;
}

/* Writes what comes before a value, and returns its path. */
static const char *begin_value(xj_report *report, const char *key) {
    JsonScope *scope = &report->open.at[report->open.count - 1];
    int index = scope->count++;
    if (index) text_printf(&report->json, ", ");
    if (scope->is_list) return arena_printf(report->arena, "%s.%d", scope->path, index);
    text_printf(&report->json, "\"%s\": ", key);
    return arena_printf(report->arena, "%s%s%s", scope->path, *scope->path ? "." : "", key);
}

static void begin_scope(xj_report *report, const char *key, bool is_list) {
    PUSH(report->arena, report->open, (JsonScope){begin_value(report, key), is_list});
    text_printf(&report->json, is_list ? "[" : "{");
}

void json_begin_object(xj_report *report, const char *key) { begin_scope(report, key, false); }
void json_begin_list(xj_report *report, const char *key) { begin_scope(report, key, true); }

void json_end(xj_report *report) {
    JsonScope scope = report->open.at[--report->open.count];
    if (scope.is_list) record(report, scope.path, (Fact){scope.count});
    text_printf(&report->json, scope.is_list ? "]" : "}");
}

void json_number(xj_report *report, const char *key, double value) {
    record(report, begin_value(report, key), (Fact){value});
    Phrase digits = phrase_printf(value == floor(value) ? "%.17g" : "%.6g", value);
    text_printf(&report->json, "%s", isfinite(value) ? digits.at : "null");
}

void json_bool(xj_report *report, const char *key, bool value) {
    record(report, begin_value(report, key), (Fact){value});
    text_printf(&report->json, value ? "true" : "false");
}

void json_string(xj_report *report, const char *key, const char *value) {
    record(report, begin_value(report, key), (Fact){NAN, arena_printf(report->arena, "%s", value)});
    text_append_json(&report->json, value);
}

void json_integers(xj_report *report, const char *key, const int *values, int count) {
    json_begin_list(report, key);
    for (int i = 0; i < count; i++) json_number(report, NULL, values[i]);
    json_end(report);
}

void report_notes(xj_report *report, Strings notes) {
    if (notes.count) text_printf(&report->text, "\n");
    json_begin_list(report, "notes");
    FOR_EACH(note, notes) {
        text_printf(&report->text, "%s\n", *note);
        json_string(report, NULL, *note);
    }
    json_end(report);
}

/* ---- Text ---- */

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

Phrase lines_text(const int *lines, int count) {
    Phrase text = {""};
    for (int first = 0, last = 0; first < count; first = ++last) {
        while (last + 1 < count && lines[last + 1] == lines[last] + 1) last++;
        text = phrase_printf("%s%s%d", text.at, first ? ", " : "", lines[first]);
        if (last > first) text = phrase_printf("%s-%d", text.at, lines[last]);
    }
    return text;
}

Phrase op_text(const Node *node) {
    Combine combine = node->attrs->combine;
    return phrase_printf("%s%s%s", op_info[node->op].name, combine ? " " : "",
                         combine ? combine_name(combine) : "");
}

Listing listing_of(Arena *arena, const xj_graph *graph) {
    enum { LONGEST_LINE = 100 };
    const Traced *traced = traced_of(graph);
    Listing listing = {.name = traced->source_name ?: "graph"};
    for (const char *at = traced->source_text ?: ""; *at;) {
        at += strspn(at, " \t");
        int length = (int)strcspn(at, "\r\n");
        char *line =
            arena_printf(arena, "%.*s%s", MIN(length, LONGEST_LINE), at, length > LONGEST_LINE ? "..." : "");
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
