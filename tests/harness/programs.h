/* Running .xir programs in tests. Everything returned lasts until the test ends. */
#pragma once

#include "ir/type.h"
#include "tests/harness/harness.h"

/* Options may be NULL. OPTIONS(.fusion = XJ_FUSION_NONE) makes some. */
#define OPTIONS(...) (&(xj_compile_options){.size = sizeof(xj_compile_options), __VA_ARGS__})

xj_graph *load_xir(const char *source);
xj_program *compile_graph(xj_device *device, xj_graph *graph, const xj_compile_options *options);

typedef struct {
    const char *name;
    Type type;
    int64_t count; /* of real numbers: two for each complex one */
    void *data;    /* on the host */
} Output;

typedef VEC(Output) Outputs;

/* Runs with random inputs, the same on every device: floats in [0, 1) and integers in [0, 10). */
Outputs run_program(xj_device *device, xj_program *program);
Outputs run_xir(xj_device *device, const char *source, const xj_compile_options *options);

/* `inputs` are on the host; without them, xjit draws its own. */
Outputs run_with(xj_device *device, xj_program *program, const void *const *inputs);

/* The graph as it was traced, with no pass of the compiler's. Inputs are on the host. */
Outputs run_reference(xj_graph *graph, const void *const *inputs, const xj_compile_options *options);

static inline double output_at(const Output *output, int64_t index) {
    return bits_as_real(output->type.dtype, bits_load(real_dtype(output->type.dtype), output->data, index));
}

/* An element may differ by `tolerance` times the largest finite magnitude in its output. A tolerance of 0
 * tells -0 from 0. NaN matches NaN. */
#define assert_outputs_match(got, expected, tolerance) \
    check_outputs_match(got, expected, tolerance, __FILE__, __LINE__)

/* Runs on the device and on the reference, with the same inputs of both signs: floats in (-2, 2), a few of
 * them 0 or tiny, and integers from -9 (or 0) to 9. */
#define assert_matches_reference(device, source, options, tolerance) \
    check_against_reference(device, source, options, tolerance, __FILE__, __LINE__)

/* The values are those of all the outputs, one after another; each is rounded to its output's type. */
#define assert_xir_gives(device, source, tolerance, ...)                 \
    check_values(run_xir(device, source, NULL), (double[]){__VA_ARGS__}, \
                 COUNT_OF(((double[]){__VA_ARGS__})), tolerance, __FILE__, __LINE__)

void check_outputs_match(Outputs got, Outputs expected, double tolerance, const char *file, int line);
void check_against_reference(xj_device *device, const char *source, const xj_compile_options *options,
                             double tolerance, const char *file, int line);
void check_values(Outputs got, const double *values, int count, double tolerance, const char *file, int line);
