/* Which lines are to blame for a policy's error: it is given to one line at a time, and all others run
 * in f64. */
#include "lab/study.h"

#include <stdlib.h>

enum { MAX_LINES_SHOWN = 10 };

typedef struct {
    const Site *site;
    double error;
} Charge;

static int worst_first(const void *a, const void *b) {
    const Charge *first = a, *second = b;
    if (first->error != second->error) return first->error < second->error ? 1 : -1;
    return (first->site > second->site) - (first->site < second->site);
}

static Charge charge(const Study *study, const Row *row, Site *site) {
    Arena *scratch = arena_new(study->arena);
    site->policy = row->policy;
    const Graph *graph = sites_apply(study, scratch, site, 1, true);
    Trial trial = study_run(study, scratch, graph, row->device, (Policy){.compute = XJ_F64}, row->fusion);
    double error = study_error(study, &trial).relative;
    arena_free(scratch);
    return (Charge){site, error};
}

static void report_lines(xj_report *report, const Study *study, const Row *row) {
    Sites sites = study_sites(study, false);
    Charge *charges = NEW(study->arena, Charge, sites.count);
    for (int i = 0; i < sites.count; i++) {
        study_progress(study, "blaming %s: %d of %d", row->label, i + 1, sites.count);
        charges[i] = charge(study, row, &sites.at[i]);
    }
    qsort(charges, (size_t)sites.count, sizeof *charges, worst_first);

    Table table = {study->arena, "lrrl"};
    table_row(&table, " \terror\tline\tsource");
    json_begin_list(report, "lines");
    for (int i = 0; i < sites.count; i++) {
        json_begin_object(report, NULL);
        const char *source = site_describe(study, report, charges[i].site);
        json_number(report, "rel_error", charges[i].error);
        json_end(report);
        if (i < MAX_LINES_SHOWN)
            table_row(&table, "\t%s\t%d\t%s", error_text(charges[i].error).at, charges[i].site->at.line,
                      source);
    }
    json_end(report);
    text_printf(&report->text, "\nerror under %s, given to one line at a time:\n", row->label);
    table_print(&table, &report->text);
    if (sites.count > MAX_LINES_SHOWN)
        text_printf(&report->text, "   and %d lines with less\n", sites.count - MAX_LINES_SHOWN);
}

void report_blame(xj_report *report, const Study *study, const Row *row, int index) {
    json_begin_object(report, NULL);
    json_number(report, "row", index);
    report_lines(report, study, row);
    report_first_not_finite(report, study, row);
    json_end(report);
}
