/* Saves and prints what a run gives. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

Outputs outputs_new(const Options *options, int count) {
    if (options->output.path && has_suffix(options->output.path, ".npy") && count != 1)
        exit_failure("%s can hold one array, and the program has %d outputs: use .npz or .safetensors",
                     options->output.path, count);
    return (Outputs){allocate((size_t)count, sizeof(char *)), allocate((size_t)count, sizeof(xj_array *)),
                     count};
}

void outputs_free(Outputs outputs) {
    for (int i = 0; i < outputs.count; i++) xj_array_free(outputs.arrays[i]);
    free((void *)outputs.names);
    free((void *)outputs.arrays);
}

void save_outputs(Destination to, Outputs outputs) {
    if (!to.is_ours) return;
    show_progress("saving", NULL);
    hold_interrupts_for(to.path);
    exit_unless_ok(xj_file_save(to.path, outputs.names, outputs.arrays, outputs.count));
    hold_interrupts_for(NULL);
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

static void print_outputs(Outputs outputs, bool json) {
    show_progress(NULL, NULL);
    if (json) printf("{\"outputs\": {");
    for (int i = 0; i < outputs.count; i++) {
        char *values = NULL;
        exit_unless_ok(xj_array_format(outputs.arrays[i], json ? XJ_FORMAT_JSON : XJ_FORMAT_TEXT, &values));
        if (json && i > 0) printf(", ");
        (json ? print_json : print_text)(outputs.names[i], outputs.arrays[i], values);
        xj_text_free(values);
    }
    if (json) printf("}}\n");
}

xj_status deliver(const Options *options, xj_device *device, Outputs outputs) {
    xj_status status = xj_device_wait(device);
    if (status) return status;
    save_outputs(options->output, outputs);
    if (!options->quiet && own_rank() == 0) print_outputs(outputs, options->json);
    return XJ_OK;
}
