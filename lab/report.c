/* A report's life, and its JSON. */
#include "lab/report.h"

#include "base/stack.h"
#include "runtime/files/file.h"

#include <math.h>
#include <string.h>

typedef struct {
    ReportWriter *write;
    Experiment asked;
    xj_report *report;
} Writing;

static void write_report(void *argument) {
    const Writing *writing = argument;
    xj_report *report = writing->report;
    PUSH(report->arena, report->open, (JsonScope){""});
    text_printf(&report->json, "{");
    Arena *scratch = arena_new(report->arena);
    writing->write(report, scratch, &writing->asked);
    arena_free(scratch);

    json_begin_list(report, "notes");
    FOR_EACH(note, report->notes) {
        text_printf(&report->text, "%s%s\n", note == report->notes.at ? "\n" : "", *note);
        json_string(report, NULL, *note);
    }
    json_end(report);
    text_printf(&report->json, "}\n");
}

void report_note(xj_report *report, const char *note) {
    PUSH(report->arena, report->notes, arena_printf(report->arena, "%s", note));
}

xj_status report_make(xj_report **report, ReportWriter *write, Experiment asked) {
    if (!report) return set_error(XJ_INVALID_ARGUMENT, "the place for a report is NULL");
    *report = NULL;
    xj_status status;
    TRY_IN_KEPT_ARENA(status, arena) {
        xj_report *made = NEW(arena, xj_report, 1);
        *made = (xj_report){arena,          .text = {arena},   .json = {arena},
                            .svg = {arena}, .policy = {arena}, .trace = {arena}};
        fail_unless_ok(call_on_new_stack(ROOMY_STACK_BYTES, write_report, &(Writing){write, asked, made}));
        *report = made;
    }
    return status;
}

void xj_report_free(xj_report *report) {
    if (report) arena_free(report->arena);
}

const char *xj_report_text(const xj_report *report, xj_format format) {
    if (!report) return NULL;
    const Text *texts[] = {&report->text, &report->json, &report->svg, &report->policy, &report->trace};
    return texts[(unsigned)format < COUNT_OF(texts) ? format : 0]->at;
}

xj_status xj_report_save(const xj_report *report, xj_format format, const char *path) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        REQUIRE_ARGUMENT(report), REQUIRE_ARGUMENT(path);
        const char *text = xj_report_text(report, format);
        if (!text)
            fail(XJ_UNSUPPORTED, "this report has no %s",
                 format == XJ_FORMAT_SVG     ? "picture: those of explain and compare do"
                 : format == XJ_FORMAT_TRACE ? "trace: that of bench does, with kernels"
                                             : "policy: that of compare does, with a budget that is met");
        save_file(arena, path, text, strlen(text));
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

void json_lines(xj_report *report, Lines lines) {
    json_begin_list(report, "lines");
    FOR_EACH(line, lines) json_number(report, NULL, *line);
    json_end(report);
}
