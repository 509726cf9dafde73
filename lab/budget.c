/* The fastest dot policies that keep a program's error within a budget.
 *
 * The search is greedy, from the dot with the most work to that with the least. Where the policies run on
 * tensor cores it goes by the clock. Where they are emulated, their time says nothing, and it goes by how
 * many products each would take there. */
#include "lab/study.h"

#include <stdlib.h>

/* Cheapest first. Those that take six products are tried only if they are named. */
static const xj_precision by_cost[] = {XJ_PRECISION_BF16,   XJ_PRECISION_F16,   XJ_PRECISION_TF32,
                                       XJ_PRECISION_BF16X3, XJ_PRECISION_F16X3, XJ_PRECISION_BF16X6,
                                       XJ_PRECISION_TF32X3};
enum { USUAL_CANDIDATES = 5 };

/* A change must gain more than timings vary. */
static const double least_gain = 1.02;

typedef struct {
    double error, ms;
} Outcome;

typedef struct {
    const Study *study;
    const Row *base;
    Sites dots;
    bool timed;
    Outcome best;
} Search;

/* Runs the graph with the dots' present policies. It is timed only if asked, and within the budget. */
static Outcome try_policies(const Search *search, bool timed) {
    const Study *study = search->study;
    Arena *scratch = arena_new(study->arena);
    Policy policy = {.math = search->base->policy.math, .compute = search->base->policy.compute};
    const Graph *graph = sites_apply(study, scratch, search->dots.at, search->dots.count, false);
    Trial trial = study_run(study, scratch, graph, search->base->device, policy, search->base->fusion);
    Outcome outcome = {study_error(study, &trial).relative};
    if (timed && outcome.error <= study->options.budget)
        outcome.ms = trial_time(&trial, study->options.seconds).median_ms;
    arena_free(scratch);
    return outcome;
}

static bool is_candidate(const xj_compare_options *options, int rank) {
    for (int i = 0; i < options->precision_count; i++)
        if (options->precisions[i] == by_cost[rank]) return true;
    return options->precision_count <= 0 && rank < USUAL_CANDIDATES;
}

static void settle(Search *search, Site *dot) {
    const xj_compare_options *options = &search->study->options;
    xj_precision chosen = XJ_PRECISION_DEFAULT;
    for (int rank = 0; rank < COUNT_OF(by_cost) && (search->timed || !chosen); rank++) {
        if (!is_candidate(options, rank)) continue;
        dot->policy.precision = by_cost[rank];
        Outcome outcome = try_policies(search, search->timed);
        if (outcome.error > options->budget || (search->timed && outcome.ms * least_gain > search->best.ms))
            continue;
        chosen = by_cost[rank];
        search->best = outcome;
    }
    dot->policy.precision = chosen;
}

static int in_source_order(const void *a, const void *b) {
    const Site *first = a, *second = b;
    return first->at.line - second->at.line ?: first->at.column - second->at.column ?: (int)first->id - (int)second->id;
}

static int most_work_first(const void *a, const void *b) {
    double first = ((const Site *)a)->flops, second = ((const Site *)b)->flops;
    return (first < second) - (first > second) ?: in_source_order(a, b);
}

/* Returns how many dots are to be changed. */
static int report_dots(xj_report *report, const Search *search) {
    const Study *study = search->study;
    Table table = {study->arena, "llll"};
    int edits = 0;
    json_begin_list(report, "dots");
    FOR_EACH(dot, search->dots) {
        const char *name = xj_precision_name(dot->policy.precision ?: XJ_PRECISION_FULL);
        json_begin_object(report, NULL);
        const char *source = site_describe(study, report, dot);
        json_string(report, "precision", name);
        json_end(report);
        edits += dot->policy.precision != XJ_PRECISION_DEFAULT;
        table_row(&table, " \t%s\t%s\t%s",
                  dot->at.line
                      ? phrase_printf("%s:%d:%d:", study->listing.name, dot->at.line, dot->at.column).at
                      : "",
                  dot->policy.precision ? phrase_printf("precision=\"%s\"", name).at : "leave it", source);
    }
    json_end(report);
    table_print(&table, &report->text);
    return edits;
}

void report_budget(xj_report *report, Study *study, const Row *base) {
    double budget = study->options.budget;
    Search search = {study, base, study_sites(study, true),
                     !policy_is_emulated(&base->device->target, (Policy){by_cost[0]})};
    Outcome before = search.best = try_policies(&search, true);
    Sites dots = search.dots;
    bool met = before.error <= budget;
    if (met && dots.count) {
        qsort(dots.at, (size_t)dots.count, sizeof(Site), most_work_first);
        FOR_EACH(dot, dots) {
            study_progress(study, "searching: dot %ld of %d", dot - dots.at + 1, dots.count);
            settle(&search, dot);
        }
        qsort(dots.at, (size_t)dots.count, sizeof(Site), in_source_order);
        search.best = try_policies(&search, true);
    }

    json_begin_object(report, "budget");
    json_number(report, "limit", budget);
    json_bool(report, "met", met);
    json_number(report, "rel_error", search.best.error);
    if (met) json_number(report, "median_ms", search.best.ms);
    text_printf(&report->text, "\nwithin an error of %s: ", error_text(budget).at);
    if (met)
        text_printf(&report->text, "%s in %s, where `full` gives %s in %s\n",
                    error_text(search.best.error).at, time_text(search.best.ms).at,
                    error_text(before.error).at, time_text(before.ms).at);
    else
        text_printf(&report->text, "nothing, as even `full` gives %s; --blame says where\n",
                    error_text(before.error).at);
    int edits = report_dots(report, &search);
    json_end(report);

    if (!dots.count) PUSH(study->arena, study->notes, "The program has no f32 dot whose precision is open.");
    if (edits)
        PUSH(study->arena, study->notes,
             "Give each precision= to that einsum or matmul, or put its line under `with precision(...):`.");
    if (edits && !search.timed)
        PUSH(study->arena, study->notes,
             "These policies are emulated here, and were chosen by their cost on tensor cores.");
}
