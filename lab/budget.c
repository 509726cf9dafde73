/* The fastest dot precisions that keep a program's error within a budget.
 *
 * The squares of separate sites' errors roughly add. So each site is probed alone, and all changes of
 * precision are put in order of the time that they save for the error that they add. Real runs then find how
 * many of them fit. */
#include "lab/study.h"

#include <math.h>

static const xj_precision usual[] = {XJ_PRECISION_BF16, XJ_PRECISION_F16, XJ_PRECISION_TF32,
                                     XJ_PRECISION_BF16X3, XJ_PRECISION_F16X3};

static const double min_gain = 1.02; /* timings vary by as much */
enum { MAX_RETRIES = 24 };           /* of changes that come after the first that does not fit */

typedef struct {
    double error, ms;
} Outcome;

/* A precision, and how it does when every site has it. The first is the default. */
typedef struct {
    xj_precision precision;
    Outcome everywhere;
    double cost;
    double *squares; /* of the error that it adds, at each site */
} Candidate;

typedef struct {
    int site;
    const Candidate *to;
    double square; /* that it adds */
} Change;

typedef struct {
    const Study *study;
    const Row *base;
    Sites dots;
    VEC(Candidate) candidates;
    bool timed; /* no candidate is emulated, so costs are times */
} Search;

/* Runs the graph with the sites' present precisions. */
static Outcome try_policies(const Search *search, bool timed) {
    const Study *study = search->study;
    Arena *scratch = arena_new(study->arena);
    Policy policy = {.math = search->base->policy.math, .compute = search->base->policy.compute};
    Trial trial =
        study_run(study, scratch, sites_apply(study, scratch, &search->dots, false), search->base, policy);
    Outcome outcome = {study_error(study, &trial).relative};
    if (timed) outcome.ms = trial_time(&trial, study->options.seconds).median_ms;
    arena_free(scratch);
    return outcome;
}

static bool fits(const Search *search, Outcome outcome) {
    return outcome.error <= search->study->options.budget;
}

static const char *name_of(xj_precision precision) {
    return xj_precision_name(precision ?: XJ_PRECISION_FULL);
}

static void give_all(const Search *search, xj_precision precision) {
    FOR_EACH(dot, search->dots) dot->policy.precision = precision;
}

/* How long tensor cores take, as a multiple of bf16's time. */
static double tensor_cost(xj_precision precision) {
    Format f = format_of_precision(precision);
    if (f.exponent || f.fraction)
        return (double)power_of_two_at_least(1 + f.exponent + f.fraction) / 16 + f.weights_only;
    return precision == XJ_PRECISION_BF16X3 || precision == XJ_PRECISION_F16X3 ? 3 : 6;
}

static void try_candidates(Search *search) {
    const Study *study = search->study;
    const xj_compare_options *options = &study->options;
    const xj_precision *list = options->precision_count > 0 ? options->precisions : usual;
    PUSH(study->arena, search->candidates, (Candidate){0});
    for (int i = 0; i < (list == usual ? COUNT_OF(usual) : options->precision_count); i++) {
        if (!rounds_operands(list[i])) continue;
        PUSH(study->arena, search->candidates, (Candidate){list[i]});
        search->timed &= !policy_is_emulated(&search->base->device->target, (Policy){list[i]});
    }
    FOR_EACH(c, search->candidates) {
        study_progress(study, "searching: %s everywhere", name_of(c->precision));
        give_all(search, c->precision);
        c->everywhere = try_policies(search, search->timed || !c->precision);
        c->cost = search->timed ? c->everywhere.ms : tensor_cost(c->precision);
        c->squares = NEW(study->arena, double, search->dots.count);
    }
}

static double added_square(const Search *search, Outcome outcome) {
    return fmax(pow(outcome.error, 2) - pow(search->candidates.at->everywhere.error, 2), 1e-30);
}

static void probe(const Search *search, Candidate *c) {
    for (int i = 0; i < search->dots.count; i++) {
        study_progress(search->study, "searching: %s at site %d of %d", xj_precision_name(c->precision),
                       i + 1, search->dots.count);
        give_all(search, XJ_PRECISION_DEFAULT);
        search->dots.at[i].policy.precision = c->precision;
        c->squares[i] = added_square(search, try_policies(search, false));
    }
}

/* The coarsest precision stands for the others, but for one that overflows somewhere. */
static void estimate_errors(const Search *search) {
    Candidate *coarsest = NULL;
    FOR_EACH(c, search->candidates)
        if (c->precision && isfinite(c->everywhere.error) &&
            (!coarsest || c->everywhere.error > coarsest->everywhere.error))
            coarsest = c;
    FOR_EACH(c, search->candidates)
        if (c == coarsest || !isfinite(c->everywhere.error)) probe(search, c);
    FOR_EACH(c, search->candidates) {
        if (!c->precision || !isfinite(c->everywhere.error) || !coarsest) continue;
        for (int i = 0; i < search->dots.count; i++)
            c->squares[i] = coarsest->squares[i] * added_square(search, c->everywhere) /
                            added_square(search, coarsest->everywhere);
    }
}

static const Candidate *candidate_at(const Search *search, int site) {
    const Candidate *c = search->candidates.at;
    while (c->precision != search->dots.at[site].policy.precision) c++;
    return c;
}

/* Makes the change that saves the most for its error. Its `to` is NULL if none saves anything. */
static Change make_best_change(const Search *search) {
    Change best = {0};
    double best_rate = 0;
    for (int i = 0; i < search->dots.count; i++) {
        const Candidate *from = candidate_at(search, i);
        FOR_EACH(to, search->candidates) {
            double square = fmax(to->squares[i] - from->squares[i], 1e-30);
            double rate = (from->cost - to->cost * min_gain) * search->dots.at[i].flops / square;
            if (rate > best_rate) best = (Change){i, to, square}, best_rate = rate;
        }
    }
    if (best.to) search->dots.at[best.site].policy.precision = best.to->precision;
    return best;
}

static void make_changes(const Search *search, const Change *changes, int count) {
    give_all(search, XJ_PRECISION_DEFAULT);
    for (int i = 0; i < count; i++)
        search->dots.at[changes[i].site].policy.precision = changes[i].to->precision;
}

static void mix(const Search *search) {
    const Study *study = search->study;
    VEC(Change) changes = {0};
    estimate_errors(search);
    give_all(search, XJ_PRECISION_DEFAULT);
    for (Change change; (change = make_best_change(search)).to;) PUSH(study->arena, changes, change);

    int low = 0;
    double error = search->candidates.at->everywhere.error;
    study_progress(study, "searching: mixtures");
    for (int high = changes.count; low < high;) {
        int middle = (low + high + 1) / 2;
        make_changes(search, changes.at, middle);
        Outcome outcome = try_policies(search, false);
        if (fits(search, outcome))
            low = middle, error = outcome.error;
        else
            high = middle - 1;
    }
    make_changes(search, changes.at, low);
    for (int i = low + 1, retries = 0; i < changes.count && retries < MAX_RETRIES; i++) {
        if (!fits(search, (Outcome){sqrt(error * error + changes.at[i].square / 2)})) continue;
        xj_precision *precision = &search->dots.at[changes.at[i].site].policy.precision, before = *precision;
        *precision = changes.at[i].to->precision;
        Outcome outcome = try_policies(search, false);
        retries++;
        if (fits(search, outcome))
            error = outcome.error;
        else
            *precision = before;
    }
}

static double estimated_cost(const Search *search) {
    double cost = 0, flops = 0;
    for (int i = 0; i < search->dots.count; i++) {
        cost += search->dots.at[i].flops * candidate_at(search, i)->cost;
        flops += search->dots.at[i].flops;
    }
    return cost / flops;
}

/* Takes a mixture only if it beats the best single precision, which it returns. */
static const Candidate *search_within_budget(const Search *search) {
    const Candidate *single = search->candidates.at;
    bool is_cheapest = true;
    FOR_EACH(c, search->candidates)
        if (fits(search, c->everywhere) && c->cost * min_gain < single->cost) single = c;
    FOR_EACH(c, search->candidates) is_cheapest &= c->cost * min_gain >= single->cost;
    if (!is_cheapest) mix(search);
    if (is_cheapest ||
        (search->timed ? try_policies(search, true).ms * min_gain : estimated_cost(search)) >= single->cost)
        give_all(search, single->precision);
    return single;
}

/* Returns how many sites are to be changed. */
static int report_dots(xj_report *report, const Search *search) {
    const Study *study = search->study;
    Table table = {study->arena, "llll"};
    int edits = 0;
    json_begin_list(report, "dots");
    FOR_EACH(dot, search->dots) {
        const char *name = name_of(dot->policy.precision);
        json_begin_object(report, NULL);
        const char *source = site_describe(report, &study->listing, dot);
        json_string(report, "precision", name);
        json_end(report);
        edits += dot->policy.precision != XJ_PRECISION_DEFAULT;
        Location at = dot->node->at;
        bool is_plain = at.line && !at.scope &&
                        (dot == search->dots.at || dot[-1].node->at.line != at.line ||
                         dot[-1].node->at.column != at.column);
        table_row(&table, " \t%s\t%s\t%s",
                  is_plain ? phrase_printf("%s:%d:%d:", study->listing.name, at.line, at.column).at
                           : site_label(study->arena, dot),
                  dot->policy.precision ? phrase_printf("precision=\"%s\"", name).at : "leave it",
                  at.scope ? "" : source);
    }
    json_end(report);
    table_print(&table, &report->text);
    return edits;
}

static Policy unusual_policies(Policy policy) {
    return (Policy){0, policy.math == XJ_MATH_STRICT ? 0 : policy.math,
                    policy.compute == XJ_F32 ? 0 : policy.compute};
}

void report_budget(xj_report *report, const Study *study, const Row *base) {
    double budget = study->options.budget;
    Search search = {study, base, find_sites(study->arena, study->traced, SITES_PRODUCTS), .timed = true};
    try_candidates(&search);
    give_all(&search, XJ_PRECISION_DEFAULT);
    Outcome before = search.candidates.at->everywhere, after = before;
    bool met = fits(&search, before);
    const Candidate *single = met && search.dots.count ? search_within_budget(&search) : NULL;
    if (single) after = try_policies(&search, true);

    json_begin_object(report, "budget");
    json_number(report, "limit", budget);
    json_bool(report, "met", met);
    json_number(report, "rel_error", after.error);
    if (met) json_number(report, "median_ms", after.ms);
    if (single) json_string(report, "best_single", name_of(single->precision));
    text_printf(&report->text, "\nwithin an error of %s: ", error_text(budget).at);
    if (!met)
        text_printf(&report->text, "nothing, as even `full` gives %s; --blame says where",
                    error_text(before.error).at);
    else if (!search.timed)
        text_printf(&report->text, "%s, where `full` gives %s", error_text(after.error).at,
                    error_text(before.error).at);
    else
        text_printf(&report->text, "%s in %s, where `full` gives %s in %s", error_text(after.error).at,
                    time_text(after.ms).at, error_text(before.error).at, time_text(before.ms).at);
    if (search.timed && single && single->precision) {
        json_number(report, "best_single_ms", single->everywhere.ms);
        text_printf(&report->text, ", and `%s` everywhere takes %s", xj_precision_name(single->precision),
                    time_text(single->everywhere.ms).at);
    }
    text_printf(&report->text, "\n");
    int edits = report_dots(report, &search);
    json_end(report);
    if (met) print_policy(&report->policy, search.dots, unusual_policies(base->policy));

    if (!search.dots.count) report_note(report, "The program has no f32 dot whose precision is open.");
    if (edits)
        report_note(report,
                    "Keep these with --save-policy FILE; or give each precision= to that einsum or matmul.");
    if (edits && !search.timed)
        report_note(report,
                    "These policies are emulated here, and were chosen by their cost on tensor cores.");
}
