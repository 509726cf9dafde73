/* xjit run --repeat: outputs become the inputs of their names, in place and on the device. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

enum { SAVE_EVERY_MS = 60000, SHOW_EVERY_MS = 250, NAME_BYTES = 1024 };

static bool is_for_a_default(const Job *job, const char *output) {
    char parameter[NAME_BYTES];
    snprintf(parameter, sizeof parameter, "%.*s", (int)strcspn(output, "."), output);
    return xj_graph_took_default(job->graph, parameter);
}

bool feeds_a_default(const Job *job, Outputs outputs) {
    for (int i = 0; i < outputs.count; i++)
        if (is_for_a_default(job, outputs.names[i])) return true;
    return false;
}

void offer_to_defaults(const Job *job, Outputs outputs) {
    for (int i = 0; i < outputs.count; i++)
        if (is_for_a_default(job, outputs.names[i]))
            exit_unless_ok(xj_inputs_add_array(job->inputs, outputs.names[i], outputs.arrays[i]));
}

/* The input that an output feeds, or -1. After -i state=FILE, where FILE holds state.w, that is
 * state.state.w. */
static int fed_input(const xj_program *program, const char *output) {
    char twice[NAME_BYTES];
    snprintf(twice, sizeof twice, "%.*s.%s", (int)strcspn(output, "."), output, output);
    int input = xj_program_input_index(program, output);
    bool may_be_twice = input < 0 && strchr(output, '.') && xj_program_output_index(program, twice) < 0;
    return may_be_twice ? xj_program_input_index(program, twice) : input;
}

void take_over(const xj_program *program, Outputs earlier, xj_array **inputs) {
    for (int i = 0; i < earlier.count; i++) {
        int input = fed_input(program, earlier.names[i]);
        if (input < 0) continue;
        xj_array_free(inputs[input]);
        inputs[input] = earlier.arrays[i], earlier.arrays[i] = NULL;
    }
}

/* Gives each output that feeds an input that input's array. */
static void connect(const xj_program *program, xj_array **inputs, Outputs outputs) {
    bool feeds = false;
    for (int i = 0; i < outputs.count; i++) {
        int input = fed_input(program, outputs.names[i]);
        if (input < 0) continue;
        xj_dtype given = xj_program_output_dtype(program, i), taken = xj_program_input_dtype(program, input);
        xj_shape made = xj_program_output_shape(program, i), wanted = xj_program_input_shape(program, input);
        if (given != taken)
            exit_failure("--repeat cannot feed '%s' back: the output is %s and the input is %s; convert one "
                         "with astype",
                         outputs.names[i], xj_dtype_name(given), xj_dtype_name(taken));
        if (made.rank != wanted.rank ||
            memcmp(made.dims, wanted.dims, (size_t)made.rank * sizeof *made.dims) != 0)
            exit_failure("--repeat cannot feed '%s' back: the output must have the input's shape",
                         outputs.names[i]);
        outputs.arrays[i] = inputs[input], feeds = true;
    }
    if (!feeds)
        exit_failure("--repeat feeds outputs to the inputs of their names, and no input is named '%s' or as "
                     "any other output: return a dict whose keys are main's parameters",
                     outputs.count ? outputs.names[0] : "");
}

/* Shows the scalars at the top of the result before those that are nested. */
static void show_scalars(Outputs outputs, int64_t done, int64_t all) {
    char line[256];
    size_t length = (size_t)snprintf(line, sizeof line, "run %ld of %ld", done, all);
    for (int i = 0; i < 2 * outputs.count && length < sizeof line; i++) {
        const char *name = outputs.names[i % outputs.count];
        const xj_array *array = outputs.arrays[i % outputs.count];
        if (xj_array_shape(array).rank || !strchr(name, '.') != (i < outputs.count)) continue;
        char *value = NULL;
        exit_unless_ok(xj_array_format(array, XJ_FORMAT_TEXT, &value));
        length += (size_t)snprintf(line + length, sizeof line - length, ", %s %s", name, value);
        xj_text_free(value);
    }
    log_progress(line);
}

static _Noreturn void stop_early(const Options *options, int64_t done) {
    show_progress(NULL, NULL);
    fprintf(stderr, "xjit: saved after %ld of %ld runs; to go on, give -i %s --repeat %ld\n", done,
            options->repeat, options->output.path, options->repeat - done);
    exit_interrupted();
}

/* Each run is waited for, so that a signal is noticed after one. Ranks would not all notice it after the same
 * one. */
xj_status repeat_runs(const Options *options, xj_program *program, xj_array **inputs, Outputs outputs,
                      int64_t done) {
    int input_count = xj_program_input_count(program), ranks = 1;
    xj_status status = xj_world(NULL, &ranks);
    connect(program, inputs, outputs);
    if (options->output.path && ranks == 1) defer_interrupts();
    double saved_at = clock_ms(), shown_at = 0;
    while (!status && done < options->repeat) {
        status = xj_run_with(program, inputs, input_count, outputs.arrays, outputs.count,
                             &(xj_run_options){sizeof(xj_run_options), .wait = true});
        if (status || ++done == options->repeat) break;
        bool stops = was_interrupted();
        bool due =
            options->save_every ? done % options->save_every == 0 : clock_ms() > saved_at + SAVE_EVERY_MS;
        if (stops || due) {
            save_outputs(options->output, outputs);
            saved_at = clock_ms();
        }
        if (stops) stop_early(options, done);
        if (clock_ms() < shown_at + SHOW_EVERY_MS || own_rank() != 0) continue;
        show_scalars(outputs, done, options->repeat);
        shown_at = clock_ms();
    }
    for (int i = 0; i < outputs.count; i++) {
        int input = fed_input(program, outputs.names[i]);
        if (input >= 0) inputs[input] = NULL;
    }
    return status;
}
