/* The StableHLO reader. Each file in stablehlo/ lists what it `gives`, and what its graph `holds`. */
#include "ir/traced.h"
#include "tests/harness/programs.h"

#include <stdlib.h>
#include <string.h>

static char *read_sample(const char *name) {
    return read_whole_file(project_path(arena_printf(test_arena(), "tests/stablehlo/%s.mlir", name)), NULL);
}

static char *dump(const char *source) {
    Text text = {.arena = test_arena()};
    graph_print(builder_graph(load_xir(source)), &text);
    return text.at;
}

static void check_sample(xj_device *device, const char *name, double tolerance) {
    char *source = read_sample(name);
    VEC(double) values = {0};
    for (char *c = source + strlen("// gives:"); *(c += strspn(c, " |")) != '\n';)
        PUSH(test_arena(), values, strtod(c, &c));
    check_values(run_xir(device, source, NULL), values.at, values.count, tolerance, name, 1);
    for (const char *c = strstr(source, "// holds:"); c && *(c += strcspn(c, ":;\n")) != '\n'; c++)
        assert_contains(dump(source), arena_printf(test_arena(), "%.*s", (int)strcspn(c + 2, ";\n"), c + 2));
}

TEST_ON_DEVICES(constants_and_views_give_their_values) { check_sample(device, "views", 0); }
TEST_ON_DEVICES(the_generic_form_locations_and_composites_are_read) { check_sample(device, "generic", 0); }
TEST_ON_DEVICES(composed_elementwise_ops_give_their_values) { check_sample(device, "elementwise", 2e-7); }
TEST_ON_DEVICES(reducers_are_recognised_or_applied) { check_sample(device, "reductions", 0); }
TEST_ON_DEVICES(sorts_gathers_and_scatters_follow_their_numbers) { check_sample(device, "indexed", 0); }
TEST_ON_DEVICES(loops_run_and_counted_ones_become_scans) { check_sample(device, "control", 0); }
TEST_ON_DEVICES(convolutions_and_solver_calls_become_ours) { check_sample(device, "linalg", 1e-6); }
TEST_ON_DEVICES(top_k_has_the_total_order_and_windows_their_initial_values) {
    check_sample(device, "orders", 0);
}
TEST_ON_DEVICES(resources_are_read_and_foreign_attributes_are_not) { check_sample(device, "attributes", 0); }
TEST_ON_DEVICES(jaxs_generator_becomes_the_primitive) { check_sample(device, "threefry", 0); }
TEST_ON_DEVICES(tuples_are_their_leaves) { check_sample(device, "tuples", 0); }
TEST_ON_DEVICES(random_bits_and_collectives_are_those_of_one_device) {
    check_sample(device, "one_device", 0);
}

static char *replaced(const char *text, const char *old, const char *new) {
    Text result = {.arena = test_arena()};
    assert_contains(text, old);
    for (const char *found; (found = strstr(text, old)); text = found + strlen(old))
        text_printf(&result, "%.*s%s", (int)(found - text), text, new);
    text_printf(&result, "%s", text);
    return result.at;
}

TEST(a_function_that_only_resembles_the_generator_is_run_as_written) {
    static const char *const changes[][2] = {
        {"26, 6]", "26, 7]"},
        {"dense<5>", "dense<4>"},
        {"%high, dims = [1]", "%high, dims = [0]"},
        {"%end#1, %end#2", "%end#2, %end#1"},
        {"stablehlo.add %b, %k1", "stablehlo.transpose %k0, dims = [1, 0]"},
        {"stablehlo.or", "stablehlo.maximum"},
    };
    xj_device *interp = test_device("interp");
    const char *sample = replaced(read_sample("threefry"), "dense<[0, 0]>", "dense<[1, 2]>");
    assert_outputs_match(run_xir(interp, sample, NULL),
                         run_xir(interp, replaced(sample, "@threefry", "@own"), NULL), 0);
    for (int i = 0; i < COUNT_OF(changes); i++) {
        const char *source = replaced(sample, changes[i][0], changes[i][1]);
        assert_outputs_match(run_xir(interp, source, NULL),
                             run_xir(interp, replaced(source, "@threefry", "@own"), NULL), 0);
    }
}

TEST_ON_DEVICES(jaxs_argsort_is_a_plain_argsort) {
    check_sample(device, "argsort", 0);
    const char *source = read_sample("argsort");
    temp_file("a.mlir", source, strlen(source));
    const char *graph = run_command("xjit dump a.mlir --stage optimized").out;
    assert_contains(graph, "prim.argsort(v1, length=7, reverse=True)");
    assert_contains(graph, "return {\"out0\": v2, \"out1\": v3}");
    assert_xir_gives(device, replaced(source, "dense<0x7FC00000>", "dense<0xFFC00000>"), 0, /* NaN first */
                     0, 5, 6, 1, 2, 4, 3, 3, 1, 2, 4, 6, 0, 5);
}

TEST_ON_DEVICES(any_comparator_sorts_stably) {
    static const char source[] =
        "func.func @main(%x: tensor<LENGTHx3xi32>, %y: tensor<LENGTHx3xf32>) {\n"
        "  %r:2 = \"stablehlo.sort\"(%x, %y) <{dimension = 0 : i64}> ({\n"
        "  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<f32>, %d: tensor<f32>):\n"
        "    %zero = stablehlo.constant dense<0> : tensor<i32>\n"
        "    %gap = stablehlo.subtract %a, %b : tensor<i32>\n"
        "    %less = stablehlo.compare GT, %gap, %zero : tensor<i1>\n"
        "    stablehlo.return %less }) : (tensor<LENGTHx3xi32>, tensor<LENGTHx3xf32>)\n"
        "  return %r#0, %r#1 }";
    static const char *const lengths[] = {"1", "2", "7", "64", "333"};
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        const char *any = replaced(source, "LENGTH", lengths[i]),
                   *by_key = replaced(any, "%gap, %zero", "%a, %b");
        assert_null(strstr(dump(any), "argsort"));
        assert_contains(dump(by_key), "argsort");
        assert_outputs_match(run_xir(device, any, NULL), run_xir(test_device("interp"), by_key, NULL), 0);
    }
}

TEST(threefry_bits_depend_on_the_whole_state) {
    const char *source = replaced(read_sample("one_device"), "= DEFAULT", "= THREE_FRY");
    const char *const others[] = {read_sample("one_device"), replaced(source, "[5, ", "[6, "),
                                  replaced(source, "615]", "614]"),
                                  replaced(source, "18446744073709551615", "4294967295")};
    double first = output_at(run_xir(test_device("interp"), source, NULL).at, 0);
    for (int i = 0; i < COUNT_OF(others); i++)
        assert_true(output_at(run_xir(test_device("interp"), others[i], NULL).at, 0) != first);
}

static char *with_body(const char *body) {
    return arena_printf(test_arena(), "func.func @main(%%x: tensor<2x2xf32>) {\n  %%y = %s\n  return %%y\n}",
                        body);
}

static char *dump_of_dot(const char *attributes) {
    return dump(with_body(arena_printf(
        test_arena(), "stablehlo.dot_general %%x, %%x, contracting_dims = [1] x [0]%s : tensor<2x2xf32>",
        attributes)));
}

TEST(a_dot_keeps_its_precision_and_the_default_follows_the_program) {
    assert_null(strstr(dump_of_dot(", precision = [DEFAULT, DEFAULT]"), "precision"));
    assert_contains(dump_of_dot(", precision = [HIGHEST, HIGHEST]"), "precision=\"full\"");
    assert_contains(dump_of_dot(", algorithm = <lhs_precision_type = bf16, num_primitive_operations = 3>"),
                    "precision=\"bf16x3\"");
    assert_contains(dump_of_dot(""), "def main(arg0: f32[2, 2])");
    assert_contains(dump_of_dot(""), "\"out0\"");
}

TEST(the_platform_index_of_an_export_is_no_input) {
    const char *mark = "{jax.global_constant = \"_platform_index\"}";
    const char *plain = "func.func @main(%p: tensor<i32> MARK, %x: tensor<3xf32>) { return %x }";
    const char *generic = "// generic\n\"func.func\"() <{arg_attrs = [MARK, {}], sym_name = \"main\"}> ({\n"
                          "^bb0(%p: tensor<i32>, %x: tensor<3xf32>): return %x }) : () -> ()";
    assert_contains(dump(replaced(plain, "MARK", mark)), "def main(arg0: f32[3])");
    assert_contains(dump(replaced(generic, "MARK", mark)), "def main(arg0: f32[3])");
    const char *nested = replaced("{a = MARK} loc(\"_platform_index\")", "MARK", mark);
    assert_contains(dump(replaced(plain, "MARK", nested)), "def main(arg0: i32");
}

TEST_ON_DEVICES(an_export_for_several_platforms_takes_the_devices) {
    bool gpu = !strcmp(test_device_name(), "cuda") || !strcmp(test_device_name(), "emulated");
    assert_xir_gives(device, read_sample("platforms"), 0, gpu ? 2 : 3);
}

TEST(platforms_that_nothing_tells_apart_are_set_or_warned_of) {
    const char *source =
        replaced(replaced(read_sample("platforms"), "cusolver_potrf", "potrf"), "lapack_spotrf", "potrf");
    temp_file("p.mlir", source, strlen(source));
    CommandResult guessed = run_command("xjit run p.mlir -d interp");
    assert_contains(guessed.err, "--set platforms=");
    assert_contains(guessed.out, "2\n");
    CommandResult told = run_command("xjit run p.mlir -d interp --set platforms=tpu,cuda,cpu");
    assert_string_equal(told.err, "");
    assert_contains(told.out, "3\n");
    assert_contains(run_command("xjit run p.mlir --set platforms=cpu,cuda,tpu").err,
                    "@Cholesky is not supported");
    assert_contains(run_command("xjit run p.mlir --set platforms=gpu").err,
                    "cpu, cuda, rocm or tpu, not 'gpu'");
    assert_contains(run_command("xjit run p.mlir --set platforms=cpu").err, "for 3 platforms, not 1");
    assert_contains(run_command("xjit run p.mlir --set N=1").err, "nothing to set but");
}

static xj_status try_load(const char *source, size_t length) {
    xj_graph *graph;
    xj_load_options options = {.size = sizeof options, .language = XJ_LANGUAGE_STABLEHLO};
    xj_status status = xj_graph_load_text(source, length, &options, &graph);
    xj_graph_free(graph);
    return status;
}

TEST(what_cannot_be_taken_is_refused_by_name_and_line) {
    static const struct {
        const char *body;
        xj_status status;
        const char *message;
    } cases[] = {
        {"stablehlo.convert %x : tensor<2x2xcomplex<f16>>", XJ_UNSUPPORTED, "complex"},
        {"stablehlo.fft %x, type = RFFT, length = [2] : tensor<2x2xcomplex<f32>>", XJ_UNSUPPORTED, "FFTs"},
        {"stablehlo.uniform_quantize %x : tensor<2x2x!quant.uniform<i8:f32, 0.5>>", XJ_UNSUPPORTED,
         "quantised"},
        {"stablehlo.abs %x : tensor<?x2xf32>", XJ_UNSUPPORTED, "dynamic shapes"},
        {"stablehlo.convert %x : tensor<2x2xf8E5M2>", XJ_UNSUPPORTED, "f8E5M2"},
        {"stablehlo.custom_call @lapack_sgeev_ffi(%x) : tensor<2xf32>", XJ_UNSUPPORTED, "@lapack_sgeev_ffi"},
        {"stablehlo.abs %x : tensor<2x2xf32> func.func @inner() { return }", XJ_INVALID_PROGRAM,
         "inside another"},
        {"stablehlo.rng %x : tensor<2x2xf32>", XJ_UNSUPPORTED, "stablehlo.rng"},
        {"stablehlo.constant dense_resource<__elided__> : tensor<2xf32>", XJ_UNSUPPORTED, "elided"},
        {"tosa.add %x, %x : tensor<2x2xf32>", XJ_UNSUPPORTED, "the dialect tosa, of tosa.add"},
        {"scf.for %i = %x to %x step %x {}", XJ_UNSUPPORTED, "the dialect scf"},
        {"\"arith.addf\"(%x, %x) : tensor<2x2xf32>", XJ_UNSUPPORTED, "the dialect arith"},
        {"stablehlo.reduce(%x init: %x) applies my.add across dimensions = [0] : tensor<2xf32>",
         XJ_UNSUPPORTED, "the dialect my"},
        {"stablehlo.abs %x : !torch.vtensor<[2,2],f32>", XJ_UNSUPPORTED, "the type !torch.vtensor"},
        {"arith.constant 1 : index", XJ_UNSUPPORTED, "must be tensors"},
        {"stablehlo.abs %z : tensor<2x2xf32>", XJ_INVALID_PROGRAM, "%z is not defined"},
        {"stablehlo.abs %x : tensor<3xf32>", XJ_INVALID_PROGRAM, "declared as f32[3], but is f32[2, 2]"},
        {"stablehlo.constant dense<[1, 2]> : tensor<3xi8>", XJ_INVALID_PROGRAM, "needs 3 elements"},
        {"stablehlo.constant dense<300> : tensor<i8>", XJ_INVALID_PROGRAM, "i8 cannot hold"},
        {"stablehlo.transpose %x, dims = [0, 5] : tensor<2x2xf32>", XJ_INVALID_PROGRAM, "axis 5"},
        {"stablehlo.get_tuple_element %x[1] : (tuple<tensor<2x2xf32>>) -> tensor<2x2xf32>",
         XJ_INVALID_PROGRAM, "index of one of its elements"},
        {"stablehlo.abs %x : tuple<>", XJ_INVALID_PROGRAM, "abs needs a result"},
        {"call @main(%x) : tensor<2x2xf32>", XJ_LIMIT_EXCEEDED, "call depth"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *source = with_body(cases[i].body);
        assert_error(try_load(source, strlen(source)), cases[i].status, cases[i].message);
        assert_contains(xj_last_error(), "<text>:2:");
    }
}

TEST(collectives_over_several_devices_are_refused) {
    static const char *const changes[][2] = {
        {"partitions = 1", "partitions = 2"},
        {"dense<0> : tensor<1x1xi64>", "dense<[[0, 1]]> : tensor<1x2xi64>"}};
    for (int i = 0; i < COUNT_OF(changes); i++) {
        const char *source = replaced(read_sample("one_device"), changes[i][0], changes[i][1]);
        assert_error(try_load(source, strlen(source)), XJ_UNSUPPORTED, "all_reduce over several devices");
    }
}

TEST(a_resource_must_have_the_size_of_its_constant) {
    const char *source = replaced(read_sample("attributes"), "0x02000000C03F00C0", "0x02000000C03F");
    assert_error(try_load(source, strlen(source)), XJ_INVALID_PROGRAM, "the 4 bytes of bf16[2]");
}

TEST(damaged_text_is_an_error_of_the_program) {
    static const char *const names[] = {"views",     "generic",    "reductions", "indexed",   "control",
                                        "linalg",    "attributes", "orders",     "platforms", "threefry",
                                        "callbacks", "tuples",     "argsort",    "one_device"};
    static const char damage[] = "09-%(),:<>[]{}\"x \n";
    for (int i = 0; i < COUNT_OF(names); i++) {
        char *source = read_sample(names[i]);
        size_t length = strlen(source);
        for (size_t at = 0; at < length; at += 11) {
            assert_int_not_equal(try_load(source, at), XJ_INTERNAL);
            char intact = source[at];
            source[at] = damage[at % strlen(damage)];
            if (try_load(source, length) == XJ_INTERNAL) fail_msg("%s", xj_last_error());
            source[at] = intact;
        }
    }
}
