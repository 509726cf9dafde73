/* Running .xir programs in tests, and comparing their outputs. */
#include "tests/harness/programs.h"

#include "base/map.h"

#include <math.h>
#include <string.h>

static void free_graph(void *graph) { xj_graph_free(graph); }
static void free_program(void *program) { xj_program_free(program); }
static void free_array(void *array) { xj_array_free(array); }

xj_graph *load_xir(const char *source) {
    xj_graph *graph = NULL;
    assert_ok(xj_graph_load_text(source, strlen(source), NULL, &graph));
    arena_defer(test_arena(), free_graph, graph);
    return graph;
}

xj_program *compile_graph(xj_device *device, xj_graph *graph, const xj_compile_options *options) {
    xj_program *program = NULL;
    assert_ok(xj_compile(graph, device, options, &program));
    arena_defer(test_arena(), free_program, program);
    return program;
}

Outputs run_with(xj_device *device, xj_program *program, const void *const *inputs) {
    Arena *arena = test_arena();
    int input_count = xj_program_input_count(program), output_count = xj_program_output_count(program);
    xj_array **arrays = NEW(arena, xj_array *, input_count + output_count), **results = arrays + input_count;
    for (int i = 0; inputs && i < input_count; i++)
        assert_ok(xj_array_from_host(device, xj_program_input_dtype(program, i),
                                     xj_program_input_shape(program, i), inputs[i], &arrays[i]));
    if (!inputs) assert_ok(xj_inputs_bind(NULL, program, arrays, input_count));
    assert_ok(xj_device_wait(device));
    xj_status status = xj_run(program, arrays, input_count, results, output_count);
    for (int i = 0; i < input_count + output_count; i++) arena_defer(arena, free_array, arrays[i]);
    assert_ok(status);

    Outputs outputs = {0};
    for (int i = 0; i < output_count; i++) {
        Type type = {xj_array_dtype(results[i]), xj_array_shape(results[i])};
        void *data = NEW(arena, char, xj_array_bytes(results[i]));
        assert_ok(xj_array_to_host(results[i], data, xj_array_bytes(results[i])));
        PUSH(arena, outputs,
             (Output){xj_program_output_name(program, i), type,
                      shape_size(&type.shape) * dtype_parts(type.dtype), data});
    }
    return outputs;
}

Outputs run_program(xj_device *device, xj_program *program) { return run_with(device, program, NULL); }

Outputs run_xir(xj_device *device, const char *source, const xj_compile_options *options) {
    return run_program(device, compile_graph(device, load_xir(source), options));
}

static void check_output(const Output *got, const Output *expected, double tolerance, const char *file,
                         int line) {
    DType dtype = got->type.dtype;
    if (!type_equal(got->type, expected->type))
        test_fail_at(file, line, "%s is %s, not %s", got->name, type_text(dtype, &got->type.shape).at,
                     type_text(expected->type.dtype, &expected->type.shape).at);
    double largest = 0;
    dtype = real_dtype(dtype);
    for (int64_t i = 0; i < got->count; i++)
        if (isfinite(output_at(expected, i))) largest = fmax(largest, fabs(output_at(expected, i)));
    for (int64_t i = 0; i < got->count; i++) {
        double value = output_at(got, i), wanted = output_at(expected, i);
        bool same = bits_load(dtype, got->data, i) == bits_load(dtype, expected->data, i);
        bool close = tolerance > 0 && is_float(dtype) && fabs(value - wanted) <= tolerance * largest;
        if (!same && !close && !(isnan(value) && isnan(wanted)))
            test_fail_at(file, line, "element %ld of %s is %.17g, not %.17g", i, got->name, value, wanted);
    }
}

void check_outputs_match(Outputs got, Outputs expected, double tolerance, const char *file, int line) {
    if (got.count != expected.count)
        test_fail_at(file, line, "%d outputs, not %d", got.count, expected.count);
    for (int i = 0; i < got.count; i++) check_output(&got.at[i], &expected.at[i], tolerance, file, line);
}

static const void *signed_input(DType dtype, Shape shape, uint64_t seed) {
    void *data = NEW(test_arena(), char, type_bytes(dtype, &shape));
    int64_t count = shape_size(&shape) * dtype_parts(dtype);
    dtype = real_dtype(dtype);
    for (int64_t i = 0; i < count; i++) {
        Digest bits = digest((uint64_t[]){seed, i}, 2 * sizeof(uint64_t));
        double x = ldexp((double)(int64_t)bits.low, -62);
        if (bits.high % 64 < 2) x *= bits.high % 64 ? 1e-3 : 0;
        if (!is_float(dtype)) x = is_signed(dtype) ? 5 * x : dtype == XJ_BOOL ? x > 0 : 5 * fabs(x);
        bits_store(dtype, data, i, bits_of_real(dtype, x));
    }
    return data;
}

void check_against_reference(xj_device *device, const char *source, const xj_compile_options *options,
                             double tolerance, const char *file, int line) {
    xj_graph *graph = load_xir(source);
    xj_program *program = compile_graph(device, graph, options);
    const void **inputs = NEW(test_arena(), const void *, xj_program_input_count(program));
    for (int i = 0; i < xj_program_input_count(program); i++)
        inputs[i] = signed_input(xj_program_input_dtype(program, i), xj_program_input_shape(program, i), i);
    check_outputs_match(run_with(device, program, inputs), run_reference(graph, inputs, options), tolerance,
                        file, line);
}

void check_values(Outputs got, const double *values, int count, double tolerance, const char *file,
                  int line) {
    int64_t total = 0;
    FOR_EACH(output, got) total += output->count;
    if (total != count) test_fail_at(file, line, "the outputs have %ld elements, not %d", total, count);
    FOR_EACH(output, got) {
        Output expected = *output;
        DType dtype = real_dtype(expected.type.dtype);
        expected.data = NEW(test_arena(), Bits, expected.count);
        for (int64_t i = 0; i < expected.count; i++)
            bits_store(dtype, expected.data, i, bits_of_real(dtype, *values++));
        check_output(output, &expected, tolerance, file, line);
    }
}
