/* The reference of a comparison, and errors against it. */
#include "lab/study.h"

#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

static const bool *choose_judged(const Study *study) {
    const xj_compare_options *options = &study->options;
    const Graph *g = study->graph;
    bool *judged = NEW(study->arena, bool, g->outputs.count);
    for (int i = 0; i < g->outputs.count; i++) judged[i] = options->judged_count <= 0;
    for (int p = 0; p < options->judged_count; p++) {
        REQUIRE_ARGUMENT(options->judged), REQUIRE_ARGUMENT(options->judged[p]);
        const char *pattern = options->judged[p], *parts = arena_printf(study->arena, "%s.*", pattern);
        Phrase names = {""};
        bool found = false;
        for (int i = 0; i < g->outputs.count; i++) {
            const char *name = g->outputs.at[i].name;
            if (!strcmp(pattern, name) || !fnmatch(pattern, name, 0) || !fnmatch(parts, name, 0))
                found = judged[i] = true;
            names = phrase_printf("%s%s%s", names.at, i ? ", " : "", name);
        }
        if (!found)
            fail(XJ_INVALID_ARGUMENT, "there is no output '%s' to judge: the program has %s", pattern,
                 names.at);
    }
    return judged;
}

void study_begin(Study *study, xj_device *device) {
    study->judged = choose_judged(study);
    study_progress(study, "computing the reference in f64");
    const Graph *exact = sites_apply(study, study->arena, NULL, true);
    Trial *reference = &study->reference;
    *reference = study_run(study, study->arena, exact, &(Row){device}, (Policy){.compute = XJ_F64});
    study->expected = NEW(study->arena, const void *, reference->output_count);
    for (int i = 0; i < reference->output_count; i++)
        study->expected[i] = array_on_host(study->arena, reference->outputs[i]);
}

void study_progress(const Study *study, const char *format, ...) {
    Phrase activity;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(activity.at, sizeof activity.at, format, arguments);
    va_end(arguments);
    if (study->options.progress) study->options.progress(activity.at, study->options.user);
}

Trial study_run(const Study *study, Arena *arena, const Graph *graph, const Row *row, Policy policy) {
    xj_compile_options options = {sizeof options, policy.precision, policy.math, policy.compute, row->fusion};
    options.no_cache = study->options.no_cache;
    options.rounding_seed = study->options.rounding_seed;
    Trial trial = trial_compile(arena, graph, row->device, &options);
    if (row->device == study->reference.device)
        trial.inputs = study->reference.inputs;
    else
        trial_bind(&trial, study->options.inputs);
    trial_run(&trial);
    return trial;
}

/* ---- Errors ---- */

static Error output_error(Type type, const void *got, const void *expected) {
    long double squared_error = 0, squared_size = 0; /* the square of a double may not fit in one */
    double largest = 0;
    bool has_finite = !real_count(type);
    for (int64_t i = 0, count = real_count(type); i < count; i++) {
        double value = real_at(type.dtype, got, i), wanted = real_at(type.dtype, expected, i);
        if (isfinite(value) && isfinite(wanted)) {
            squared_error += (long double)(value - wanted) * (value - wanted);
            squared_size += (long double)wanted * wanted;
            has_finite = true;
            largest = MAX(largest, fabs(value - wanted));
        } else if (value != wanted && !(isnan(value) && isnan(wanted))) {
            return (Error){INFINITY, INFINITY};
        }
    }
    if (!has_finite) return (Error){NAN, NAN};
    return (Error){squared_error > 0 ? (double)sqrtl(squared_error / squared_size) : 0, largest};
}

Error study_error(const Study *study, const Trial *trial) {
    Error worst = {.output = ""};
    for (int i = 0; i < trial->output_count; i++) {
        const Port *port = &study->graph->outputs.at[i];
        if (!study->judged[i]) continue;
        Arena *scratch = arena_new(trial->arena);
        Error error = output_error(type_of(study->graph, port->id), array_on_host(scratch, trial->outputs[i]),
                                   study->expected[i]);
        arena_free(scratch);
        error = (Error){trial_agree(trial, error.relative), trial_agree(trial, error.absolute), port->name};
        if (!*worst.output || isnan(worst.relative) || error.relative > worst.relative) worst = error;
    }
    return worst;
}

Phrase error_text(double error) {
    return isnan(error) ? (Phrase){"unknown"} : phrase_printf(error == 0 ? "%.0f" : "%.1e", error);
}

void report_reference(xj_report *report, const Study *study) {
    for (int i = 0; i < study->graph->outputs.count; i++) {
        Port port = study->graph->outputs.at[i];
        Type type = type_of(study->graph, port.id);
        int64_t count = 0;
        for (int64_t j = study->judged[i] ? real_count(type) : 0; j--;)
            count += !isfinite(real_at(type.dtype, study->expected[i], j));
        if (trial_agree(&study->reference, (double)count) == 0) continue;
        const char *warning = arena_printf(study->arena,
                                           "WARNING: the reference itself is NaN or infinite in %ld of the "
                                           "%ld numbers of '%s'. Errors leave those out.",
                                           count, real_count(type), port.name);
        json_string(report, "reference_warning", warning);
        text_printf(&report->text, "\n%s\n", warning);
        Row exact = {study->reference.device, {.compute = XJ_F64}, .label = "f64"};
        if (!report_first_not_finite(report, study, sites_apply(study, study->arena, NULL, true), &exact,
                                     "reference_not_finite"))
            text_printf(&report->text, "No op makes them: they are in an input or a constant.\n");
        return;
    }
}
