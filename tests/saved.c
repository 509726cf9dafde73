/* Saved programs, and the runtime that opens them. */
#include "tests/harness/programs.h"

#include "runtime/pack.h"
#include "runtime/program.h"

#include <string.h>

static const char model[] =
    "def main(x: f32[40, 64], w: f32[64, 48], steps: i32):\n"
    "    y = softmax(x @ w) + array([1.0, 2, 3, 4]).repeat(12)\n"
    "    y = while_loop(lambda s: s[0] < steps, lambda s: (s[0] + 1, sort(sin(s[1]))), (0, y))[1]\n"
    "    return {'y': y, 'r': linalg.qr(x)[1], 'total': cumsum(x.ravel())}\n";

static void free_program(void *program) { xj_program_free(program); }

static xj_program *open_saved(xj_device *device, const char *path) {
    xj_program *program;
    assert_ok(xj_program_open(path, device, NULL, &program));
    arena_defer(test_arena(), free_program, program);
    return program;
}

static const char *saved_for(const char *source, xj_device *device, const char *target) {
    xj_save_options options = {sizeof options, .targets = &target, .target_count = target != NULL,
                               .device = device};
    assert_ok(xj_graph_save(load_xir(source), &options, temp_path("m.xjit")));
    return temp_path("m.xjit");
}

static void check_same_bits(xj_device *device) {
    const char *path = saved_for(model, device, NULL);
    Outputs fresh = run_xir(device, model, NULL);
    assert_outputs_match(run_program(device, open_saved(device, path)), fresh, 0);
    size_t bytes;
    char *data = read_whole_file(path, &bytes), *odd = NEW(test_arena(), char, bytes + 1) + 1;
    xj_program *program;
    assert_ok(xj_program_open_memory(memcpy(odd, data, bytes), bytes, device, NULL, &program));
    arena_defer(test_arena(), free_program, program);
    memset(odd, 0, bytes);
    assert_outputs_match(run_program(device, program), fresh, 0);
    assert_int_equal(xj_program_input_index(program, "w"), 1);
    assert_int_equal(xj_program_output_index(program, "total"), 2);
    assert_int_equal(xj_program_output_index(program, "w"), -1);
}

TEST(a_saved_program_gives_the_bits_of_a_fresh_one) { check_same_bits(test_device("cpu")); }
TEST(a_saved_program_gives_the_bits_of_a_fresh_one_on_cuda) { check_same_bits(test_device("cuda")); }

TEST(the_threads_that_run_it_change_no_bit) {
    const char *source =
        "def main(a: f32[300, 2100], b: f32[2100, 70]):\n    return a @ b, sum(a), sum(a, axis=0)\n";
    const char *path = saved_for(source, NULL, "host");
    for (int threads = 1; threads < 9; threads += 3) {
        xj_device *device;
        assert_ok(
            xj_device_open_with("cpu", &(xj_device_options){sizeof(xj_device_options), threads}, &device));
        assert_outputs_match(run_program(device, open_saved(device, path)),
                             run_xir(test_device("cpu"), source, NULL), 0);
        xj_device_close(device);
    }
}

TEST(code_for_an_older_machine_runs_here) {
    device = test_device("cpu");
    assert_outputs_match(run_program(device, open_saved(device, saved_for(model, NULL, "x86-64"))),
                         run_xir(device, model, NULL), 1e-5);
}

TEST(code_for_an_older_card_runs_on_cuda) {
    device = test_device("cuda");
    assert_outputs_match(run_program(device, open_saved(device, saved_for(model, NULL, "sm_61"))),
                         run_xir(device, model, NULL), 1e-5);
}

TEST(code_that_newer_cards_cannot_run_has_a_fallback) {
    size_t bytes;
    const char *path = saved_for("def main(a: bf16[1024, 1024]):\n    return a @ a\n", NULL, "sm_90");
    const char *data = read_whole_file(path, &bytes);
    const Bundle *bundle = bundle_unpack(test_arena(), (Bytes){data, bytes}, path);
    assert_int_equal(bundle->variants.count, 2);
    assert_contains(bundle->variants.at[0].plan->kernels.at->code.at, ".version 8.0\n.target sm_90a\n");
    assert_contains(bundle->variants.at[1].plan->kernels.at->code.at, ".target sm_90\n");
    assert_true(plan_shared_bytes(bundle->variants.at[1].plan) <= 99 << 10);
}

static void check_refused(const char *data, size_t bytes, xj_status status, const char *message) {
    xj_program *program;
    assert_error(xj_program_open(temp_file("bad.xjit", data, bytes), test_device("cpu"), NULL, &program),
                 status, message);
    assert_null(program);
}

TEST(a_file_that_is_damaged_too_new_or_for_another_machine_is_refused) {
    size_t bytes;
    char *data = read_whole_file(saved_for(model, NULL, "sm_80"), &bytes);
    check_refused(data, bytes, XJ_UNSUPPORTED, "is compiled for sm_80 with PTX 7.0, and cpu is x86-64");
    check_refused(data, bytes - 1, XJ_INVALID_FILE, "bad.xjit is cut short");
    check_refused(data, 20, XJ_INVALID_FILE, "damaged");
    check_refused(data, 0, XJ_INVALID_FILE, "is not a saved program");
    check_refused(model, sizeof model, XJ_INVALID_FILE, "is not a saved program");
    data[bytes / 2] ^= 1;
    check_refused(data, bytes, XJ_INVALID_FILE, "bad.xjit is damaged");
    data[8] = 2;
    check_refused(data, bytes, XJ_VERSION_MISMATCH, "format version 2");
    data[5] = '\n';
    check_refused(data, bytes, XJ_INVALID_FILE, "as if it were text");
}

static const char *add_one(const xj_host_call *call, void *user) {
    *(float *)call->results->data = *(const float *)call->operands->data + *(float *)user;
    return NULL;
}

static int nothing(const void *const *operands, void *const *results, void *user) {
    return operands == user && !results;
}

TEST(calls_by_name_are_bound_on_opening_and_calls_by_address_cannot_be_saved) {
    const char *path = saved_for(
        "func.func @main() -> tensor<f32> {\n%0 = stablehlo.constant dense<2.0> : tensor<f32>\n"
        "%1 = stablehlo.custom_call @add(%0) : (tensor<f32>) -> tensor<f32>\nreturn %1 : tensor<f32>\n}\n",
        NULL, NULL);
    xj_load_options options = {sizeof options, .bindings = &(xj_binding){"add", add_one, &(float){5}},
                               .binding_count = 1};
    xj_program *program;
    assert_ok(xj_program_open(path, test_device("cpu"), &options, &program));
    arena_defer(test_arena(), free_program, program);
    assert_true(output_at(run_program(test_device("cpu"), program).at, 0) == 7);
    xj_graph *g = xj_graph_new();
    xj_custom_call(g, "nothing", nothing, NULL, XJ_NO_VALUES, NULL, NULL, NULL, 0);
    assert_error(xj_graph_save(g, NULL, path), XJ_UNSUPPORTED, "xj_custom_call cannot be saved");
    xj_graph_free(g);
}

static void check_sample(const char *device, const char *path) {
    run_python("np.save('x.npy', np.float32([1.5, 2, 3, 4, 5.5]))");
    CommandResult done = run_command("xjit run '%s' -d %s -i x.npy", path, device);
    assert_string_equal(done.err, "");
    assert_string_equal(done.out, "y: f32[5] = [14.5 26.  39.  52.  66.5]\nmean: f32 = 12.0\n");
}

TEST(the_sample_of_format_1_runs) { check_sample("cpu", project_path("tests/release/0.2/saved.xjit")); }
TEST(the_sample_of_format_1_runs_on_cuda) {
    test_device("cuda");
    check_sample("cuda", project_path("tests/release/0.2/saved.xjit"));
}

TEST(the_command_compiles_with_buckets_and_baked_inputs) {
    const char *compile = arena_printf(test_arena(), "xjit compile '%s' -i scale=3",
                                       project_path("tests/release/0.2/saved.xir"));
    assert_string_equal(run_command("%s -d cpu --bake scale --buckets n=8,4 -o m.bin", compile).err, "");
    check_sample("auto", "m.bin");
    const char *cases[][2] = {{"--buckets n=4", "needs a file to write"},
                              {"--buckets n=4,x -o m.xjit", "as in length=32,64,128"},
                              {"--buckets m=4 -o m.xjit", "no input has the dimension 'm'"},
                              {"--buckets n=4 --bake w -o m.xjit", "no input 'w' to bake in"},
                              {"--buckets n=4 --bake x -o m.xjit", "'x' is to be baked in, but is not given"},
                              {"--buckets n=4 --target sm_1 -o m.xjit", "unknown target 'sm_1'"}};
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_contains(run_command("%s %s", compile, cases[i][0]).err, cases[i][1]);
    run_python("np.save('x.npy', np.ones(9, 'f4'))");
    assert_contains(run_command("xjit run m.bin -i x.npy").err,
                    "the dimension 'n' is 9, and its largest bucket is 8");
    assert_contains(run_command("xjit run m.bin --precision bf16").err, "is compiled already");
    assert_contains(run_command("xjit explain m.bin").err, "is a saved program, which can only be run");
}

TEST(perf_is_told_the_names_of_kernels) {
    temp_file("m.xir", model, strlen(model));
    CommandResult done = run_command("XJIT_PERF_MAP=1 xjit run m.xir -d cpu --random-inputs >/dev/null & "
                                     "wait $!; cat /tmp/perf-$!.map; rm /tmp/perf-$!.map");
    assert_contains(done.out, ": dot, line 2\n");
}
