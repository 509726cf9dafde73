/* Reports as one HTML page: their JSON and the source, for the script in page.html to draw. */
#include "base/embed.h"
#include "lab/report.h"
#include "runtime/files/file.h"

#include <string.h>

EMBED_TEXT(page_template, "lab/page.html");

static void write_data(Text *data, const xj_graph *graph, xj_report *const *reports, int count) {
    enum { MAX_LINE = 300 };
    const Traced *traced = traced_of(graph);
    text_printf(data, "{\"name\": ");
    text_append_json(data, traced->source_name ?: "graph");
    text_printf(data, ", \"source\": [\"\"");
    for (const char *at = traced->source_text ?: ""; *at; at += *at == '\r', at += *at == '\n') {
        size_t length = strcspn(at, "\r\n");
        text_printf(data, ", ");
        text_append_json(data, phrase_printf("%.*s", (int)MIN(length, MAX_LINE), at).at);
        at += length;
    }
    text_printf(data, "], \"reports\": [");
    for (int i = 0; i < count; i++) {
        REQUIRE_ARGUMENT(reports[i]);
        text_printf(data, "%s{\"data\": %s, \"svg\": ", i ? ", " : "", reports[i]->json.at);
        text_append_json(data, reports[i]->svg.at ?: "");
        text_printf(data, "}");
    }
    text_printf(data, "]}");
}

xj_status xj_report_save_page(const xj_graph *graph, xj_report *const *reports, int count, const char *path) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        builder_graph(graph), REQUIRE_ARGUMENT(reports), REQUIRE_ARGUMENT(path);
        Text data = {.arena = arena}, page = {.arena = arena};
        write_data(&data, graph, reports, count);
        const char *hole = strstr(page_template, "{}</script>");
        text_append(&page, page_template, hole - page_template);
        for (const char *c = data.at; *c; c++)
            text_append(&page, *c == '<' ? "\\u003c" : c, *c == '<' ? 6 : 1);
        text_printf(&page, "%s", hole + 2);
        save_file(arena, path, page.at, page.length);
    }
    return status;
}
