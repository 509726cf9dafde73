/* The reference of a comparison, and errors against it. */
#include "lab/study.h"

#include <math.h>
#include <stdio.h>

static Trial compile_variant(const Study *study, Arena *arena, const Graph *graph, xj_device *device,
                             Policy policy, xj_fusion fusion) {
    xj_compile_options options = {sizeof options, policy.precision, policy.math,
                                  policy.compute, fusion,           study->options.no_cache};
    return trial_compile(arena, graph, device, &options);
}

void study_begin(Study *study, xj_device *device) {
    study_progress(study, "computing the reference in f64");
    const Graph *exact = sites_apply(study, study->arena, NULL, 0, true);
    Trial *reference = &study->reference;
    *reference =
        compile_variant(study, study->arena, exact, device, (Policy){.compute = XJ_F64}, XJ_FUSION_DEFAULT);
    trial_bind(reference, study->arena, study->options.inputs);
    trial_run(reference);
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

Trial study_run(const Study *study, Arena *arena, const Graph *graph, xj_device *device, Policy policy,
                xj_fusion fusion) {
    Trial trial = compile_variant(study, arena, graph, device, policy, fusion);
    if (device == study->reference.device)
        trial.inputs = study->reference.inputs;
    else
        trial_bind(&trial, arena, study->options.inputs);
    trial_run(&trial);
    return trial;
}

/* ---- Errors ---- */

static Error output_error(Type type, const void *got, const void *expected) {
    long double squared_error = 0, squared_size = 0; /* the square of a double may not fit in one */
    double largest = 0;
    for (int64_t i = 0, count = real_count(type); i < count; i++) {
        double value = real_at(type.dtype, got, i), wanted = real_at(type.dtype, expected, i);
        if (isfinite(value) && isfinite(wanted)) {
            squared_error += (long double)(value - wanted) * (value - wanted);
            squared_size += (long double)wanted * wanted;
            largest = MAX(largest, fabs(value - wanted));
        } else if (value != wanted && !(isnan(value) && isnan(wanted))) {
            return (Error){INFINITY, INFINITY};
        }
    }
    return (Error){squared_error > 0 ? (double)sqrtl(squared_error / squared_size) : 0, largest};
}

Error study_error(const Study *study, const Trial *trial) {
    Error worst = {.output = ""};
    for (int i = 0; i < trial->output_count; i++) {
        const Port *port = &study->graph->outputs.at[i];
        Arena *scratch = arena_new(trial->arena);
        Error error = output_error(type_of(study->graph, port->id), array_on_host(scratch, trial->outputs[i]),
                                   study->expected[i]);
        arena_free(scratch);
        error = (Error){trial_agree(trial, error.relative), trial_agree(trial, error.absolute), port->name};
        if (i == 0 || error.relative > worst.relative) worst = error;
    }
    return worst;
}

Phrase error_text(double error) { return phrase_printf(error == 0 ? "%.0f" : "%.1e", error); }
