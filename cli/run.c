/* xjit run: compiles and runs a program, then saves and prints its outputs. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char **names;
    xj_array **arrays;
    int count;
} Outputs;

static Outputs outputs_new(const Options *options, int count) {
    if (options->output && has_suffix(options->output, ".npy") && count != 1)
        exit_failure("%s can hold one array, and the program has %d outputs: use .npz or .safetensors",
                     options->output, count);
    return (Outputs){allocate((size_t)count, sizeof(char *)), allocate((size_t)count, sizeof(xj_array *)),
                     count};
}

static void outputs_free(Outputs outputs) {
    for (int i = 0; i < outputs.count; i++) xj_array_free(outputs.arrays[i]);
    free((void *)outputs.names);
    free((void *)outputs.arrays);
}

static xj_status save_outputs(const char *path, Outputs outputs) {
    if (!will_write(path)) return XJ_OK;
    char *own = path_for_rank(path);
    show_progress("saving", NULL);
    hold_interrupts_for(own);
    xj_status status = xj_file_save(own, outputs.names, outputs.arrays, outputs.count);
    hold_interrupts_for(NULL);
    free(own);
    return status;
}

static void print_extents(xj_shape shape) {
    for (int axis = 0; axis < shape.rank; axis++) printf("%s%ld", axis ? ", " : "", shape.dims[axis]);
}

static void print_text(const char *name, const xj_array *array, const char *values) {
    xj_shape shape = xj_array_shape(array);
    printf("%s: %s%s", name, xj_dtype_name(xj_array_dtype(array)), shape.rank ? "[" : "");
    print_extents(shape);
    printf("%s =%c%s\n", shape.rank ? "]" : "", strchr(values, '\n') ? '\n' : ' ', values);
}

static void print_json(const char *name, const xj_array *array, const char *values) {
    print_json_string(name);
    printf(": {\"dtype\": \"%s\", \"shape\": [", xj_dtype_name(xj_array_dtype(array)));
    print_extents(xj_array_shape(array));
    printf("], \"values\": %s}", values);
}

static xj_status print_outputs(Outputs outputs, bool json) {
    show_progress(NULL, NULL);
    if (json) printf("{\"outputs\": {");
    for (int i = 0; i < outputs.count; i++) {
        char *values = NULL;
        xj_status status =
            xj_array_format(outputs.arrays[i], json ? XJ_FORMAT_JSON : XJ_FORMAT_TEXT, &values);
        if (status) return status;
        if (json && i > 0) printf(", ");
        (json ? print_json : print_text)(outputs.names[i], outputs.arrays[i], values);
        xj_text_free(values);
    }
    if (json) printf("}}\n");
    return XJ_OK;
}

static xj_status deliver(const Options *options, xj_device *device, Outputs outputs) {
    return xj_device_wait(device) ?: save_outputs(options->output, outputs) ?: is_first_rank() ? print_outputs(outputs, options->json) : XJ_OK;
}

static xj_status run_program(const Job *job, xj_device *device, xj_program *program) {
    int input_count = xj_program_input_count(program);
    Outputs outputs = outputs_new(job->options, xj_program_output_count(program));
    for (int i = 0; i < outputs.count; i++) outputs.names[i] = xj_program_output_name(program, i);
    xj_array **inputs = allocate((size_t)input_count, sizeof(xj_array *));

    show_progress("reading inputs", NULL);
    xj_status status = xj_inputs_bind(job->inputs, program, inputs, input_count);
    show_progress("running", NULL);
    if (!status) status = xj_run(program, inputs, input_count, outputs.arrays, outputs.count);
    if (!status) status = deliver(job->options, device, outputs);

    for (int i = 0; i < input_count; i++) xj_array_free(inputs[i]);
    free((void *)inputs);
    outputs_free(outputs);
    return status;
}

static xj_status run_saved(const Job *job, xj_device *device) {
    const Options *given = job->options;
    if (given->precision_count || given->math_count || given->compute_count || given->fusion_count ||
        given->policy || given->settings.count)
        exit_usage("%s is compiled already: give policies and --set to `xjit compile`", given->operand);
    xj_callable *callable = NULL;
    xj_callable_info info = XJ_INIT(xj_callable_info);
    show_progress("loading", NULL);
    xj_status status =
        xj_callable_open(given->operand, device,
                         &(xj_callable_options){sizeof(xj_callable_options), job->inputs}, &callable)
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

static xj_status compile_and_run(const Job *job, xj_device *device) {
    if (job->is_saved) return run_saved(job, device);
    xj_compile_options options = compile_options(job->options);
    xj_program *program = NULL;
    show_progress("compiling", NULL);
    xj_status status = xj_compile(job->graph, device, &options, &program);
    if (!status) status = run_program(job, device, program);
    xj_program_free(program);
    return status;
}

xj_status command_run(const Options *options) {
    const char *path = options->output;
    if (path && !is_array_file_name(path))
        exit_usage("--output takes a file that ends in .npy, .npz or .safetensors, not '%s'", path);
    return do_job(options, true, compile_and_run);
}
