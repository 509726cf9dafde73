/* The compare report: time and error for each combination of policies and devices. */
#include "base/sized.h"
#include "lab/outline.h"
#include "lab/study.h"

#include <math.h>
#include <string.h>

static const double default_seconds = 0.1;
enum { MAX_ROWS = 4096 };

/* The columns that say what a row is. */
enum { CHOICE_DEVICE, CHOICE_PRECISION, CHOICE_MATH, CHOICE_COMPUTE, CHOICE_FUSION, CHOICE_COUNT };
static const char *const choice_keys[CHOICE_COUNT] = {"device", "precision", "math", "compute", "fusion"};

static const Policy usual_policies[] = {{0},
                                        {XJ_PRECISION_BF16X3},
                                        {XJ_PRECISION_TF32},
                                        {XJ_PRECISION_BF16},
                                        {.math = XJ_MATH_FAST},
                                        {.compute = XJ_F16},
                                        {.compute = XJ_BF16}};

/* ---- Choosing the rows ---- */

static void add_row(const Study *study, Rows *rows, xj_device *device, Policy policy, xj_fusion fusion) {
    if (rows->count == MAX_ROWS) fail(XJ_LIMIT_EXCEEDED, "a comparison may have %d rows at most", MAX_ROWS);
    policy = (Policy){policy.precision ?: XJ_PRECISION_FULL, policy.math ?: XJ_MATH_STRICT,
                      policy.compute ?: XJ_F32};
    PUSH(study->arena, *rows, (Row){device, policy, fusion ?: XJ_FUSION_FULL});
}

/* Takes the next digit of `*combination`, as a choice from a list of enums. */
static unsigned choose(const unsigned *list, int count, int64_t *combination) {
    if (count <= 0) return 0;
    if (!list) fail(XJ_INVALID_ARGUMENT, "xj_compare: a list of %d policies is NULL", count);
    unsigned choice = list[*combination % count];
    *combination /= count;
    return choice;
}

static void add_rows(const Study *study, Rows *rows, xj_device *device) {
    const xj_compare_options *o = &study->options;
    REQUIRE_ARGUMENT(device);
    if (!o->precision_count && !o->math_count && !o->compute_count && !o->fusion_count && !o->blame &&
        o->budget <= 0) {
        bool has_dots = find_sites(study->arena, study->traced, SITES_PRODUCTS).count > 0;
        for (int i = 0; i < COUNT_OF(usual_policies); i++)
            if (has_dots || !usual_policies[i].precision) add_row(study, rows, device, usual_policies[i], 0);
        return;
    }
    for (int64_t next = 0;; next++) {
        int64_t combination = next;
        Policy policy = {choose(o->precisions, o->precision_count, &combination)};
        policy.math = choose(o->maths, o->math_count, &combination);
        policy.compute = choose(o->computes, o->compute_count, &combination);
        xj_fusion fusion = choose(o->fusions, o->fusion_count, &combination);
        if (combination > 0) return;
        add_row(study, rows, device, policy, fusion);
    }
}

static const char *choice_name(const Row *row, int choice) {
    const char *names[CHOICE_COUNT] = {row->device->info.name, xj_precision_name(row->policy.precision),
                                       xj_math_name(row->policy.math), xj_compute_name(row->policy.compute),
                                       xj_fusion_name(row->fusion)};
    return names[choice];
}

/* A label names the device if there are several, and each policy that is not the default. */
static const char *label_of(const Study *study, const Row *row, bool name_device) {
    static const char *const defaults[CHOICE_COUNT] = {"", "full", "strict", "f32", "full"};
    Text label = {.arena = study->arena};
    for (int choice = name_device ? CHOICE_DEVICE : CHOICE_PRECISION; choice < CHOICE_COUNT; choice++) {
        const char *name = choice_name(row, choice);
        if (strcmp(name, defaults[choice]) == 0) continue;
        text_printf(&label, "%s%s%s", label.length ? ", " : "",
                    choice > CHOICE_PRECISION ? phrase_printf("%s ", choice_keys[choice]).at : "", name);
    }
    return label.at ?: "default";
}

/* ---- Measuring them ---- */

static void measure(const Study *study, Row *row) {
    Arena *scratch = arena_new(study->arena);
    Trial trial = study_run(study, scratch, study->graph, row, row->policy);
    row->error = study_error(study, &trial);
    row->median_ms = trial_time(&trial, study->options.seconds).median_ms;
    row->kernels = outline_of(scratch, program_plan(trial.program), study->traced).kernels;
    row->emulated = policy_is_emulated(&row->device->target, row->policy);
    arena_free(scratch);
}

/* A row is among the best unless another is as fast and as accurate, and better in one of the two. The
 * time of an emulated one says nothing. */
static bool is_best(Rows rows, const Row *row) {
    FOR_EACH(other, rows) {
        bool as_good = !other->emulated && other->median_ms <= row->median_ms &&
                       other->error.relative <= row->error.relative;
        if (as_good && (other->median_ms < row->median_ms || other->error.relative < row->error.relative))
            return false;
    }
    return isfinite(row->error.relative) && !row->emulated;
}

static void report_row(xj_report *report, Table *table, const Row *row, const Row *first, bool names_output) {
    Text choices = {.arena = table->arena};
    json_begin_object(report, NULL);
    for (int choice = 0; choice < CHOICE_COUNT; choice++) {
        json_string(report, choice_keys[choice], choice_name(row, choice));
        text_printf(&choices, "%s\t", choice_name(row, choice));
    }
    json_number(report, "kernels", row->kernels);
    json_number(report, "median_ms", row->median_ms);
    json_number(report, "rel_error", row->error.relative);
    json_number(report, "max_abs_error", row->error.absolute);
    json_string(report, "worst_output", row->error.output);
    json_bool(report, "best", row->best);
    json_bool(report, "emulated", row->emulated);
    json_end(report);
    table_row(table, "%s\t%s%d\t%s\t%s\t%s\t%s", row->best ? "*" : "", choices.at, row->kernels,
              row->emulated ? "emulated" : time_text(row->median_ms).at,
              row->emulated || !first ? "" : phrase_printf("%.2fx", first->median_ms / row->median_ms).at,
              error_text(row->error.relative).at, names_output ? row->error.output : "");
}

static void report_rows(xj_report *report, const Study *study, Rows rows) {
    Table table = {study->arena, "llllllrrrrl"};
    bool any_emulated = false;
    bool names_output = study->graph->outputs.count > 1;
    const Row *first = NULL;
    table_row(&table, "\tdevice\tprecision\tmath\tcompute\tfusion\tkernels\ttime\tspeed\terror\t%s",
              names_output ? "worst output" : "");
    json_begin_list(report, "rows");
    FOR_EACH(row, rows) {
        row->best = is_best(rows, row);
        any_emulated |= row->emulated;
        if (!first && !row->emulated) first = row;
        report_row(report, &table, row, first, names_output);
    }
    json_end(report);
    text_printf(&report->text, "%s: relative error of the worst output, against f64\n\n",
                study->listing.name);
    table_print(&table, &report->text);
    report_note(report, "* No other row is both as fast and as accurate.");
    if (any_emulated) report_note(report, emulated_note);
}

static void write_comparison(xj_report *report, Arena *arena, const Experiment *asked) {
    if (!asked->devices || asked->device_count < 1) fail(XJ_INVALID_ARGUMENT, "xj_compare needs a device");
    Study study = {arena, .traced = asked->graph, .graph = builder_graph(asked->graph)};
    study.listing = listing_of(arena, asked->graph);
    fail_unless_ok(SIZED_READ(xj_compare_options, &study.options, asked->options));
    if (!(study.options.seconds > 0)) study.options.seconds = default_seconds;

    Rows rows = {0};
    for (int i = 0; i < asked->device_count; i++) add_rows(&study, &rows, asked->devices[i]);
    study_begin(&study, asked->devices[0]);
    FOR_EACH(row, rows) {
        row->label = label_of(&study, row, asked->device_count > 1);
        study_progress(&study, "timing %ld of %d: %s", row - rows.at + 1, rows.count, row->label);
        measure(&study, row);
    }
    report_rows(report, &study, rows);
    report_reference(report, &study);
    draw_trade_offs(&study, rows, &report->svg);

    if (study.options.blame) {
        json_begin_list(report, "blame");
        FOR_EACH(row, rows)
            if (row->device == rows.at->device && row->fusion == rows.at->fusion)
                report_blame(report, &study, row, (int)(row - rows.at));
        json_end(report);
    }
    if (study.options.budget > 0) report_budget(report, &study, rows.at);
    report_inputs(report, &study.reference, study.options.inputs);
}

xj_status xj_compare(xj_graph *graph, xj_device *const *devices, int device_count,
                     const xj_compare_options *options, xj_report **report) {
    return report_make(report, write_comparison, (Experiment){graph, options, devices, device_count});
}
