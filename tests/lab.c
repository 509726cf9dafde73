/* The lab's reports: explain, bench, compare, blame and budget. */
#include "tests/harness/programs.h"
#include "tests/harness/ranks.h"
#include "tests/support/failing_heap.h"

#include <math.h>
#include <string.h>

static const double briefly = 1e-4;

static void free_report(void *report) { xj_report_free(report); }

static xj_report *explain(const char *source, const char *target, const xj_compile_options *options) {
    xj_report *report = NULL;
    assert_ok(xj_explain_for_target(load_xir(source), target, options, &report));
    arena_defer(test_arena(), free_report, report);
    return report;
}

static xj_report *compare_graph(xj_graph *graph, xj_device *device, xj_compare_options options) {
    xj_report *report = NULL;
    options.size = sizeof options;
    options.seconds = briefly;
    assert_ok(xj_compare(graph, &device, 1, &options, &report));
    arena_defer(test_arena(), free_report, report);
    return report;
}

#define COMPARE(source, device, ...) \
    compare_graph(load_xir(source), device, (xj_compare_options){__VA_ARGS__})
#define NUMBER(report, ...) xj_report_number(report, phrase_printf(__VA_ARGS__).at)
#define STRING(report, ...) (xj_report_string(report, phrase_printf(__VA_ARGS__).at) ?: "(none)")

static const char two_steps[] = "def main(x: f32[64, 32]):\n"
                                "    y = barrier(exp(x))\n"
                                "    return tanh(y) + 1\n";

/* The dot on line 5 takes small differences of large numbers. */
static const char five_dots[] = "def main(x: f32[16, 16], a: f32[16, 16], b: f32[16, 16]):\n"
                                "    signs = 1 - 2 * (arange(16.0) % 2)\n"
                                "    first = x @ a\n"
                                "    second = a @ b\n"
                                "    third = (x + 200) @ (signs[:, None] * (1 + b / 4096))\n"
                                "    fourth = b @ x\n"
                                "    fifth = first @ b\n"
                                "    return first, second, third, fourth, fifth\n";

TEST(explain_gives_each_kernel_its_lines_and_each_cut_its_reason) {
    const char *targets[] = {"host", "sm_90"};
    for (int i = 0; i < COUNT_OF(targets); i++) {
        xj_report *report = explain(two_steps, targets[i], NULL);
        assert_int_equal(NUMBER(report, "kernels"), 2);
        assert_int_equal(NUMBER(report, "kernels.0.lines.0"), 2);
        assert_int_equal(NUMBER(report, "kernels.0.bytes"), 2 * 64 * 32 * sizeof(float));
        assert_int_equal(NUMBER(report, "cuts"), 1);
        assert_string_equal(STRING(report, "cuts.0.reason"), "barrier");
        assert_int_equal(NUMBER(report, "cuts.0.from.line"), 2);
        assert_contains(xj_report_text(report, XJ_FORMAT_TEXT), "3 | return tanh(y) + 1");
    }
}

TEST(explain_says_which_kernels_share_their_ops) {
    xj_report *report = explain("def main(x: f32[1000000]):\n    return sum(x * x)\n", "host", NULL);
    assert_contains(xj_report_text(report, XJ_FORMAT_TEXT), "ops of kernels 1 to 2: ");
}

TEST(explain_follows_the_fusion_level) {
    const char *source = "def main(x: f32[64]):\n    return exp(x) * sin(x) + x\n";
    assert_int_equal(NUMBER(explain(source, "host", NULL), "kernels"), 1);
    assert_int_equal(NUMBER(explain(source, "host", OPTIONS(.fusion = XJ_FUSION_NONE)), "kernels"), 4);
}

TEST(explain_names_a_dots_method_and_counts_a_loops_iterations) {
    xj_report *report =
        explain("def main(w: f32[256, 256]):\n    return fori_loop(0, 50, lambda i, x: x @ w, w)\n", "sm_80",
                OPTIONS(.precision = XJ_PRECISION_TF32));
    assert_contains(xj_report_text(report, XJ_FORMAT_TEXT), "tensor");
    assert_contains(xj_report_text(report, XJ_FORMAT_TEXT), "50 times");
    assert_in_range(NUMBER(report, "flops") / (2 * 256 * 256 * 256), 50, 51);
}

TEST(names_from_a_program_stay_text_in_svg_and_json) {
    const char *source = "def main(x: f32[4]):\n"
                         "    return {'</text><script>&\"\\\\\\x01': x + (x < 1)}  # ]]> caf\u00e9 \uFFFF\n";
    xj_report *report = explain(source, "host", NULL);
    assert_ok(xj_report_save(report, XJ_FORMAT_SVG, temp_path("plan.svg")));
    report = COMPARE(source, test_device("interp"), .blame = true);
    assert_ok(xj_report_save(report, XJ_FORMAT_SVG, temp_path("plot.svg")));
    assert_ok(xj_report_save(report, XJ_FORMAT_JSON, temp_path("plot.json")));
    run_python("import json, xml.etree.ElementTree as xml\n"
               "plan = xml.parse('plan.svg').getroot()\n"
               "assert not [node for node in plan.iter() if 'script' in node.tag]\n"
               "assert '</text><script>&\"' in ''.join(plan.itertext())\n"
               "assert 'default' in ''.join(xml.parse('plot.svg').getroot().itertext())\n"
               "report = json.load(open('plot.json', encoding='utf-8'))\n"
               "assert report['rows'][0]['worst_output'] == '</text><script>&\"\\\\\\x01'\n"
               "assert 'caf\\u00e9' in report['blame'][0]['lines'][0]['source']\n");
}

TEST(slow_bench_times_each_kernel_beside_the_limits) {
    xj_bench_options options = {
        .size = sizeof options, .seconds = briefly, .kernels = true, .trace_ms = 1000};
    xj_report *report = NULL;
    assert_ok(xj_bench(load_xir(two_steps), test_device("cpu"), &options, &report));
    arena_defer(test_arena(), free_report, report);
    assert_int_equal(NUMBER(report, "steps"), 2);
    assert_int_equal(NUMBER(report, "steps.1.lines.0"), 3);
    assert_true(NUMBER(report, "steps.1.ms") > 0 && NUMBER(report, "steps.1.share_of_limit") > 0);
    assert_true(NUMBER(report, "first_ms") > options.trace_ms);
    assert_null(xj_report_text(report, XJ_FORMAT_SVG));
}

TEST_ON_DEVICES(each_policy_has_the_error_of_its_format) {
    const xj_precision precisions[] = {XJ_PRECISION_FULL, XJ_PRECISION_TF32, XJ_PRECISION_BF16,
                                       XJ_PRECISION_BF16X3};
    const char *source = "def main(a: f32[48, 64], b: f32[64, 40]):\n    return a @ b\n";
    xj_report *report = COMPARE(source, device, .precisions = precisions, .precision_count = 4);
    xj_report *reference =
        COMPARE(source, test_device("interp"), .precisions = precisions, .precision_count = 4);
    assert_true(NUMBER(report, "rows.0.rel_error") < 3e-7 && NUMBER(report, "rows.0.best"));
    for (int i = 1; i < COUNT_OF(precisions); i++) {
        assert_string_equal(STRING(report, "rows.%d.precision", i), xj_precision_name(precisions[i]));
        double ratio = NUMBER(report, "rows.%d.rel_error", i) / NUMBER(reference, "rows.%d.rel_error", i);
        assert_true(ratio > 0.5 && ratio < 2);
    }
    /* tf32 keeps three more bits than bf16. */
    assert_in_range(NUMBER(report, "rows.2.rel_error") / NUMBER(report, "rows.1.rel_error"), 4, 16);
}

TEST(the_reference_has_the_same_draws_and_none_of_the_programs_policies) {
    xj_device *interp = test_device("interp");
    const xj_math strict = XJ_MATH_STRICT;
    xj_report *report = COMPARE("def main():\n    return random.normal(random.key(0), (99,))\n", interp,
                                .maths = &strict, .math_count = 1);
    assert_true(NUMBER(report, "rows.0.rel_error") < 1e-6);
    report = COMPARE("def main(x: f32[99]):\n    with compute(bf16):\n        return exp(x)\n", interp,
                     .maths = &strict, .math_count = 1);
    assert_true(NUMBER(report, "rows.0.rel_error") > 1e-4);
}

TEST_ON_DEVICES(blame_names_the_ill_conditioned_dot_among_five) {
    const xj_precision bf16 = XJ_PRECISION_BF16;
    xj_report *report = COMPARE(five_dots, device, .precisions = &bf16, .precision_count = 1, .blame = true);
    assert_int_equal(NUMBER(report, "blame.0.lines.0.line"), 5);
    assert_true(NUMBER(report, "blame.0.lines.0.rel_error") >
                50 * NUMBER(report, "blame.0.lines.1.rel_error"));
    assert_null(xj_report_string(report, "blame.0.first_not_finite.op"));
}

TEST_ON_DEVICES(blame_names_the_line_that_overflows_in_f16) {
    const xj_dtype f16 = XJ_F16;
    xj_report *report = COMPARE("def main(x: f32[8, 8]):\n"
                                "    masked = exp(where(x > 0.5, x, -inf))\n"
                                "    scores = x * 20\n"
                                "    weights = exp(scores)\n"
                                "    return masked + weights / sum(weights)\n",
                                device, .computes = &f16, .compute_count = 1, .blame = true);
    assert_true(isinf(NUMBER(report, "rows.0.rel_error")) && !NUMBER(report, "rows.0.best"));
    assert_int_equal(NUMBER(report, "blame.0.first_not_finite.line"), 4);
    assert_string_equal(STRING(report, "blame.0.first_not_finite.op"), "exp");
    assert_string_equal(STRING(report, "blame.0.first_not_finite.value"), "inf");
}

TEST(blame_looks_inside_loops) {
    const xj_dtype f16 = XJ_F16;
    xj_report *report = COMPARE("def step(i, x):\n"
                                "    large = x * 1000\n"
                                "    square = large * large\n"
                                "    return sqrt(square) / 1000\n"
                                "def main(x: f32[8]):\n"
                                "    return fori_loop(0, 30, step, x)\n",
                                test_device("cpu"), .computes = &f16, .compute_count = 1, .blame = true);
    assert_int_equal(NUMBER(report, "blame.0.lines.0.line"), 3);
    assert_int_equal(NUMBER(report, "blame.0.first_not_finite.line"), 3);
}

TEST(the_budget_leaves_the_ill_conditioned_dot_alone) {
    const xj_precision choices[] = {XJ_PRECISION_TF32, XJ_PRECISION_BF16};
    xj_report *report =
        COMPARE(five_dots, test_device("cpu"), .precisions = choices, .precision_count = 2, .budget = 5e-4);
    assert_true(NUMBER(report, "budget.met") && NUMBER(report, "budget.rel_error") <= 5e-4);
    assert_int_equal(NUMBER(report, "budget.dots"), 5);
    for (int i = 0; i < 5; i++)
        assert_string_equal(STRING(report, "budget.dots.%d.precision", i), i == 2 ? "full" : "tf32");
    assert_contains(xj_report_text(report, XJ_FORMAT_TEXT), "precision=\"tf32\"  first = x @ a");

    report = COMPARE(five_dots, test_device("interp"), .budget = 1e-12);
    assert_false(NUMBER(report, "budget.met"));
}

static void free_graph(void *graph) { xj_graph_free(graph); }

TEST(a_graph_built_in_c_is_blamed_node_by_node) {
    xj_graph *g = xj_graph_new();
    arena_defer(test_arena(), free_graph, g);
    xj_value x = xj_input(g, "x", XJ_F32, XJ_SHAPE(8, 8));
    assert_ok(xj_output(g, "y", xj_sqrt(xj_matmul(x, x))));
    const xj_precision bf16 = XJ_PRECISION_BF16;
    xj_compare_options options = {.precisions = &bf16, .precision_count = 1, .blame = true};
    xj_report *report = compare_graph(g, test_device("interp"), options);
    assert_int_equal(NUMBER(report, "blame.0.lines"), 2);
    assert_contains(STRING(report, "blame.0.lines.0.source"), "dot");
}

TEST(each_failed_allocation_in_a_report_is_a_status) {
    xj_graph *graph = load_xir("def main(x: f32[2, 2]):\n    return x @ x\n");
    xj_device *interp = test_device("interp");
    xj_compare_options options = {.size = sizeof options, .seconds = 1e-9, .blame = true, .budget = 0.1};
    for (long successes = 0, failed = true; failed; successes += 1 + successes / 100) {
        xj_report *report = NULL;
        heap_fail_after(successes);
        xj_status status = xj_compare(graph, &interp, 1, &options, &report);
        failed = heap_stop_failing();
        assert_true(status ? !report : report != NULL);
        xj_report_free(report);
        if (status || !failed) assert_error(status, failed ? XJ_OUT_OF_MEMORY : XJ_OK, "memory");
    }
}

TEST(ranks_make_the_same_calls_and_report_the_worst_of_them) {
    const char source[] = "def main(x: f32[4, 4]):\n"
                          "    y = x @ x * (rank() * 1e4)\n"
                          "    return fori_loop(0, 2, lambda i, c: c + all_reduce(x), y)\n";
    temp_file("p.xir", source, strlen(source));
    const char *launch = arena_printf(test_arena(), "%s -n 2 xjit", mpirun_command());
    CommandResult result =
        run_command("%s bench p.xir -d cpu --seconds 0.01 &&"
                    "%s compare p.xir -d cpu --precision bf16 --budget 1e-4 --seconds 0.005",
                    launch, launch);
    if (result.status) fail_msg("%s", result.err);
    assert_contains(result.out, "leave it"); /* rank 0 alone would take bf16 */
}
