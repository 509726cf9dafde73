/* StableHLO's custom calls, bound to C functions. */
#include "runtime/program.h"
#include "tests/harness/programs.h"

/* Writes down each call, and gives twice its last operand. */
static const char *note(const xj_host_call *call, void *user) {
    float x = *(const float *)call->operands[call->operand_count - 1].data;
    if (x < 0) return "a negative number";
    text_printf(user, "%s(", call->config);
    for (int i = 0; i < call->operand_count; i++)
        text_printf(user, "%s ", type_text(call->operands[i].dtype, &call->operands[i].shape).at);
    text_printf(user, "%g) ", x);
    for (int i = 0; i < call->result_count; i++)
        if (call->results[i].dtype == XJ_F32) *(float *)call->results[i].data = 2 * x;
    return NULL;
}

static xj_status load_bound(xj_binding binding, xj_graph **graph) {
    xj_load_options options = {sizeof options, .bindings = &binding, .binding_count = 1};
    return xj_graph_load(project_path("tests/stablehlo/callbacks.mlir"), &options, graph);
}

static xj_program *compile_bound(xj_device *device, const char *name, Text *log) {
    xj_graph *graph;
    assert_ok(load_bound((xj_binding){name, note, log}, &graph));
    xj_program *program = compile_graph(device, graph, NULL);
    xj_graph_free(graph);
    return program;
}

static xj_status run_on(xj_device *device, xj_program *program, float *x) {
    xj_array *in[2], *out[2] = {0};
    assert_ok(xj_array_new(device, XJ_BOOL, XJ_SHAPE(0), &in[0]));
    assert_ok(xj_array_from_host(device, XJ_F32, XJ_SCALAR_SHAPE, x, &in[1]));
    xj_status status = xj_run(program, in, 2, out, 2);
    if (!status) assert_ok(xj_array_to_host(out[1], x, sizeof *x));
    for (int i = 0; i < 2; i++) xj_array_free(in[i]), xj_array_free(out[i]);
    return status;
}

TEST_ON_DEVICES(bound_calls_are_made_in_order_and_a_cached_program_has_its_own) {
    Text logs[2] = {{.arena = test_arena()}, {.arena = test_arena()}};
    xj_program *programs[2];
    for (int i = 0; i < 2; i++) programs[i] = compile_bound(device, "note", &logs[i]);
    assert_true(programs[1]->times.cached || device->backend->interprets);
    for (int i = 0; i < 2; i++) {
        float x = 3;
        assert_ok(run_on(device, programs[i], &x));
        assert_true(x == 12);
        assert_string_equal(logs[i].at, "{index = 0 : ui64}(bool[0] f32[] 3) "
                                        "test(f32[] 3) a\"\\b(bool[0] f32[] 3) "
                                        "test(f32[] 6) a\"\\b(bool[0] f32[] 6) "
                                        "test(f32[] 12) (f32[] 3) ");
    }
    assert_error(run_on(device, compile_bound(device, "other", logs), &(float){3}), XJ_UNSUPPORTED, "@note");
}

TEST_ON_DEVICES(a_call_that_fails_or_is_not_bound_ends_only_the_run_that_reaches_it) {
    xj_program *program = compile_bound(device, "note", &(Text){.arena = test_arena()});
    assert_error(run_on(device, program, &(float){-1}), XJ_DEVICE_ERROR, "@note failed: a negative number");
    assert_error(run_on(device, program, &(float){50}), XJ_UNSUPPORTED, "@xla_ffi_python_cpu_callback");
    assert_ok(run_on(device, program, &(float){1}));
}

TEST(a_binding_needs_a_name_and_a_function) {
    assert_error(load_bound((xj_binding){"note"}, &(xj_graph *){NULL}), XJ_INVALID_ARGUMENT, "binding 0");
}
