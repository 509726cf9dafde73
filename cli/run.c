/* xjit run: compiles and runs a program, once or many times. */
#include "cli/cli.h"

#include <stdlib.h>

static xj_status compile_and_run(const Job *job, xj_device *device, Outputs earlier);

/* The first run gave values to parameters that had taken their defaults, so the others need another program.
 * The job's inputs then no longer fit its graph, so it cannot start again on another device. */
static void go_on_with_inputs(Job job, xj_device *device, Outputs outputs) {
    offer_to_defaults(&job, outputs);
    trace_job(&job);
    exit_unless_ok(compile_and_run(&job, device, outputs));
    xj_graph_free(job.graph);
}

static xj_status run_program(const Job *job, xj_device *device, xj_program *program, Outputs earlier) {
    const Options *options = job->options;
    int input_count = xj_program_input_count(program);
    Outputs outputs = outputs_new(options, xj_program_output_count(program));
    for (int i = 0; i < outputs.count; i++) outputs.names[i] = xj_program_output_name(program, i);
    xj_array **inputs = allocate((size_t)input_count, sizeof(xj_array *));

    show_progress("reading inputs", NULL);
    xj_status status = xj_inputs_bind(job->inputs, program, inputs, input_count);
    if (!status) take_over(program, earlier, inputs);
    show_progress("running", NULL);
    bool starts = options->repeat > 1 && !earlier.count && feeds_a_default(job, outputs);
    if (!status && (starts || options->repeat < 2))
        status = xj_run(program, inputs, input_count, outputs.arrays, outputs.count);
    else if (!status)
        status = repeat_runs(options, program, inputs, outputs, earlier.count > 0);
    for (int i = 0; i < input_count; i++) xj_array_free(inputs[i]);
    free((void *)inputs);

    if (!status && starts) go_on_with_inputs(*job, device, outputs);
    if (!status && !starts) status = deliver(options, device, outputs);
    outputs_free(outputs);
    return status;
}

static xj_status compile_and_run(const Job *job, xj_device *device, Outputs earlier) {
    xj_program *program = NULL;
    show_progress("compiling", NULL);
    xj_status status = job->is_saved ? xj_program_open(job->options->operand, device, NULL, &program)
                                     : xj_compile(job->graph, device, &job->options->compile, &program);
    if (!status) status = run_program(job, device, program, earlier);
    xj_program_free(program);
    return status;
}

/* As a callable, since it may have buckets. */
static xj_status run_saved(const Job *job, xj_device *device) {
    const Options *given = job->options;
    xj_callable_options options = {sizeof options, job->inputs};
    xj_callable *callable = NULL;
    xj_callable_info info = XJ_INIT(xj_callable_info);
    show_progress("loading", NULL);
    xj_status status = xj_callable_open(given->operand, device, &options, &callable)
                           ?: xj_callable_get_info(callable, &info);
    if (status) return status;
    Outputs outputs = outputs_new(given, info.output_count);
    for (int i = 0; i < outputs.count; i++) outputs.names[i] = xj_callable_output_name(callable, i);
    status = xj_callable_call(callable, NULL, NULL, 0, NULL, outputs.arrays, outputs.count)
                 ?: deliver(given, device, outputs);
    outputs_free(outputs);
    xj_callable_free(callable);
    return status;
}

xj_status command_run(const Job *job, xj_device *device) {
    const Options *given = job->options;
    if (job->is_saved && (given->precision_count || given->math_count || given->compute_count ||
                          given->fusion_count || given->policy || given->settings.count))
        exit_usage("%s is compiled already: give policies and --set to `xjit compile`", given->operand);
    return job->is_saved && given->repeat < 2 ? run_saved(job, device)
                                              : compile_and_run(job, device, (Outputs){0});
}
