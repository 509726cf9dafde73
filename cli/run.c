/* xjit run: compiles and runs a program, then saves and prints its outputs. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

static xj_status save_outputs(const char *path, const xj_program *program, xj_array *const *outputs) {
    int count = xj_program_output_count(program);
    const char **names = allocate((size_t)count, sizeof *names);
    for (int i = 0; i < count; i++) names[i] = xj_program_output_name(program, i);
    char *own = path_for_rank(path);
    show_progress("saving", NULL);
    hold_interrupts_for(own);
    xj_status status = xj_file_save(own, names, outputs, count);
    hold_interrupts_for(NULL);
    free(own);
    free(names);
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

static xj_status print_outputs(const xj_program *program, xj_array *const *outputs, bool json) {
    show_progress(NULL, NULL);
    if (json) printf("{\"outputs\": {");
    for (int i = 0; i < xj_program_output_count(program); i++) {
        char *values = NULL;
        xj_status status = xj_array_format(outputs[i], json ? XJ_FORMAT_JSON : XJ_FORMAT_TEXT, &values);
        if (status) return status;
        if (json && i > 0) printf(", ");
        (json ? print_json : print_text)(xj_program_output_name(program, i), outputs[i], values);
        xj_text_free(values);
    }
    if (json) printf("}}\n");
    return XJ_OK;
}

static xj_status run_program(const Job *job, xj_device *device, xj_program *program) {
    const Options *options = job->options;
    int input_count = xj_program_input_count(program), output_count = xj_program_output_count(program);
    if (options->output && has_suffix(options->output, ".npy") && output_count != 1)
        exit_failure("%s can hold one array, and the program has %d outputs: use .npz or .safetensors",
                     options->output, output_count);
    xj_array **inputs = allocate((size_t)input_count + (size_t)output_count, sizeof(xj_array *));
    xj_array **outputs = inputs + input_count;

    show_progress("reading inputs", NULL);
    xj_status status = xj_inputs_bind(job->inputs, program, inputs, input_count);
    show_progress("running", NULL);
    if (!status) status = xj_run(program, inputs, input_count, outputs, output_count);
    if (!status) status = xj_device_wait(device);
    if (!status && will_write(options->output)) status = save_outputs(options->output, program, outputs);
    if (!status && is_first_rank()) status = print_outputs(program, outputs, options->json);

    for (int i = 0; i < input_count + output_count; i++) xj_array_free(inputs[i]);
    free(inputs);
    return status;
}

static xj_status compile_and_run(const Job *job, xj_device *device) {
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
