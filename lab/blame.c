/* Which lines and sites are to blame for a policy's error: it is given to one at a time, and all others run
 * in f64. */
#include "lab/study.h"

#include <stdlib.h>

enum { MAX_SHOWN = 10 };

typedef struct {
    const Site *site;
    double error;
} Charge;

static int worst_first(const void *a, const void *b) {
    const Charge *first = a, *second = b;
    return (first->error < second->error) - (first->error > second->error)
               ?: (int)(first->site - second->site);
}

static Charge *charge_each(const Study *study, const Row *row, Sites sites, const char *noun) {
    Charge *charges = NEW(study->arena, Charge, sites.count);
    FOR_EACH(site, sites) site->is_exact = true;
    FOR_EACH(site, sites) {
        study_progress(study, "blaming %s: %s %ld of %d", row->label, noun, site - sites.at + 1, sites.count);
        Arena *scratch = arena_new(study->arena);
        site->policy = row->policy;
        site->is_exact = false;
        Trial trial = study_run(study, scratch, sites_apply(study, scratch, &sites, true), row,
                                (Policy){.compute = XJ_F64});
        charges[site - sites.at] = (Charge){site, study_error(study, &trial).relative};
        site->is_exact = true;
        arena_free(scratch);
    }
    qsort(charges, (size_t)sites.count, sizeof *charges, worst_first);
    return charges;
}

static void report_charges(xj_report *report, const Study *study, const Row *row, Sites sites, bool by_line,
                           bool shown) {
    const char *noun = by_line ? "line" : "site";
    const Charge *charges = charge_each(study, row, sites, noun);
    Table table = {study->arena, by_line ? "lrrl" : "lrll"};
    table_row(&table, " \terror\t%s\tsource", noun);
    json_begin_list(report, by_line ? "lines" : "sites");
    for (int i = 0; i < sites.count; i++) {
        const Site *site = charges[i].site;
        json_begin_object(report, NULL);
        const char *source = site_describe(report, &study->listing, site);
        json_number(report, "rel_error", charges[i].error);
        json_end(report);
        if (i < MAX_SHOWN)
            table_row(&table, "\t%s\t%s\t%s", error_text(charges[i].error).at,
                      by_line ? site->place : site_label(study->arena, site), source);
    }
    json_end(report);
    if (!shown) return;
    text_printf(&report->text, "\nerror under %s, given to one %s at a time:\n", row->label, noun);
    table_print(&table, &report->text);
    if (sites.count > MAX_SHOWN)
        text_printf(&report->text, "   and %d %ss with less\n", sites.count - MAX_SHOWN, noun);
}

void report_blame(xj_report *report, const Study *study, const Row *row, int index) {
    Policy policy = row->policy;
    bool only_products =
        policy.precision != XJ_PRECISION_FULL && policy.math == XJ_MATH_STRICT && policy.compute == XJ_F32;
    Sites lines = find_sites(study->arena, study->traced, SITES_LINES);
    Sites sites = find_sites(study->arena, study->traced, only_products ? SITES_PRODUCTS : SITES_NARROW);
    bool tell_more = false;
    FOR_EACH(site, sites)
        tell_more |= *site->scope || site->node->at.scope || (*site->weight && sites.count > lines.count);
    json_begin_object(report, NULL);
    json_number(report, "row", index);
    report_charges(report, study, row, lines, true, true);
    report_charges(report, study, row, sites, false, tell_more);
    report_first_not_finite(report, study, study->graph, row, "first_not_finite");
    json_end(report);
}
