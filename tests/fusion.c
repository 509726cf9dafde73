/* What shares a kernel, and why the rest does not. */
#include "codegen/pipeline/pipeline.h"
#include "ir/traced.h"
#include "runtime/plan.h"
#include "tests/harness/programs.h"

#include <string.h>

static const char *const TARGETS[] = {"x86-64-v3", "sm_90"};

static Plan *plan_for(const char *target_name, const char *source, xj_fusion fusion) {
    Target target;
    assert_ok(target_named(target_name, &target));
    const Graph *g =
        plan_optimize(test_arena(), builder_graph(load_xir(source)), OPTIONS(.fusion = fusion), &target);
    return plan_make(test_arena(), g, fusion, &target);
}

static int count_launches(const Plan *plan, const char *skeleton) {
    int count = 0;
    FOR_EACH(step, plan->steps)
        count += step->kind == STEP_LAUNCH && (!skeleton || !strcmp(step->launch.skeleton, skeleton));
    return count;
}

static void expect_kernels(const char *source, xj_fusion fusion, int expected) {
    for (int i = 0; i < COUNT_OF(TARGETS); i++) {
        int count = count_launches(plan_for(TARGETS[i], source, fusion), NULL);
        if (count != expected)
            fail_msg("%d kernels on %s, not %d, for\n%s", count, TARGETS[i], expected, source);
    }
}

static void expect_cut(const char *source, xj_fusion fusion, const char *reason) {
    const Plan *plan = plan_for(TARGETS[0], source, fusion);
    FOR_EACH(cut, plan->cuts)
        if (!strcmp(cut->cut.reason, reason)) return;
    fail_msg("no cut for \"%s\" in\n%s", reason, source);
}

static const char *workload(const char *name) {
    return read_whole_file(project_path(arena_printf(test_arena(), "bench/workloads/%s.xir", name)), NULL);
}

TEST(maps_and_row_reductions_are_one_kernel) {
    const char *names[] = {"gelu",    "black_scholes", "softmax", "layernorm",
                           "stencil", "nbody",         "normal",  "transpose_add"};
    for (int i = 0; i < COUNT_OF(names); i++) expect_kernels(workload(names[i]), XJ_FUSION_FULL, 1);
}

TEST(a_dot_takes_its_epilogue) {
    for (int i = 0; i < COUNT_OF(TARGETS); i++) {
        const Plan *plan = plan_for(TARGETS[i], workload("dense_gelu"), XJ_FUSION_FULL);
        assert_int_equal(count_launches(plan, "dot"), 1);
        assert_int_equal(count_launches(plan, "map"), 0);
    }
}

TEST(each_fusion_level_joins_more) {
    const char *source = "def main(x: f32[64, 64]):\n"
                         "    e = exp(x.T * 3)\n"
                         "    return (e / sum(e, axis=1, keepdims=True) - 1)\n";
    expect_kernels(source, XJ_FUSION_NONE, 5);
    expect_kernels(source, XJ_FUSION_ELEMENTWISE, 3);
    expect_kernels(source, XJ_FUSION_REDUCE, 1);
    expect_cut(source, XJ_FUSION_NONE, "policy");
}

TEST(siblings_and_intermediate_outputs_share_a_kernel) {
    expect_kernels("def main(x: f32[512, 300]): return sum(x, 1), max(x, 1), mean(x * x, 1)", XJ_FUSION_FULL,
                   1);
    expect_kernels("def main(x: f32[99999], m: f32[99999]):\n"
                   "    m = 0.9 * m + x\n"
                   "    return x - 0.1 * m, m\n",
                   XJ_FUSION_FULL, 1);
    expect_kernels("def main(x: f32[512, 300]):\n"
                   "    centre = mean(x, axis=1)\n"
                   "    return x - centre[:, None], centre\n",
                   XJ_FUSION_FULL, 1);
}

TEST(a_split_sum_is_one_launch_on_a_gpu) {
    const Plan *plan =
        plan_for("sm_90", "def main(x: f32[4000000]):\n    return sum(x) / 3\n", XJ_FUSION_FULL);
    assert_int_equal(count_launches(plan, NULL), 1);
}

TEST(distances_between_points_are_never_stored) {
    for (int dimensions = 3; dimensions <= 16; dimensions++)
        expect_kernels(arena_printf(test_arena(),
                                    "def main(x: f32[2000, %d]):\n    d = x[:, None] - x\n"
                                    "    return sum(rsqrt(sum(d * d, axis=2) + 1), axis=1)\n",
                                    dimensions),
                       XJ_FUSION_FULL, 1);
}

TEST(a_stored_reshape_is_no_kernel) {
    expect_kernels("def main(x: f32[6, 8]): return barrier(exp(x).reshape(3, 16)).ravel()", XJ_FUSION_FULL,
                   1);
}

TEST(each_rule_names_its_cut) {
    expect_cut("def main(x: f32[9]): return barrier(x + 1) * 2", XJ_FUSION_FULL, "barrier");
    expect_cut("def main(x: f32[9]): return argsort(x + 1)", XJ_FUSION_FULL, "boundary");
    expect_cut("def main(x: f32[900], y: f32[900, 900]): return tanh(x) * y", XJ_FUSION_FULL,
               "repeated work");
    expect_cut("def main(x: f32[900, 900]): return x / max(x)", XJ_FUSION_FULL, "reduce shape");
    expect_cut("def main(x: f32[90, 90]): return x @ x + x.T @ x", XJ_FUSION_FULL, "one anchor");
    expect_cut("def main(x: f32[90, 90]): return tanh(x) @ x", XJ_FUSION_FULL, "packed");
    expect_cut("def main(x: f32[99]):\n"
               "    y = x / 3\n"
               "    return sum([y[i:i + 9] for i in range(12)])\n",
               XJ_FUSION_FULL, "fan-out");
}

TEST(a_long_chain_is_cut_into_kernels_that_repeat) {
    const char *source = "def main(x: f32[1000]):\n"
                         "    for _ in range(5000):\n"
                         "        x = x * x + 0.1\n"
                         "    return x\n";
    const Plan *plan = plan_for(TARGETS[0], source, XJ_FUSION_FULL);
    assert_true(count_launches(plan, NULL) > 5);
    assert_true(plan->kernels.count <= 4);
    expect_cut(source, XJ_FUSION_FULL, "kernel size");
}
