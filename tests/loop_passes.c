/* What leaves a loop's body, or never enters it, when the loop stays as steps. */
#include <string.h>

#include "codegen/pipeline/pipeline.h"
#include "ir/traced.h"
#include "tests/harness/programs.h"

#define AS_STEPS .fusion = XJ_FUSION_REDUCE

/* Checks the values too. */
static const Plan *plan_for(xj_device *device, const char *source, const xj_compile_options *options) {
    assert_matches_reference(device, source, options, options->precision ? 1e-2 : 1e-4);
    Target target;
    assert_ok(target_named("sm_90", &target));
    const Graph *g = plan_optimize(test_arena(), builder_graph(load_xir(source)), options, &target);
    return plan_make(test_arena(), g, options->fusion, &target);
}

typedef struct {
    int outside, inside;
    int64_t most_work_inside;
} Count;

/* Of the steps with that skeleton or routine, or of all. */
static Count count(const Plan *plan, const char *skeleton) {
    Count c = {0};
    for (int at = 0, end = 0; at < plan->steps.count; at++) {
        const Step *step = &plan->steps.at[at];
        if (holds_steps(step)) end = MAX(end, step->end);
        const char *name = step->kind == STEP_CALL ? step->launch.method : step->launch.skeleton;
        if (holds_steps(step) || (skeleton && strcmp(name, skeleton) != 0)) continue;
        *(at < end ? &c.inside : &c.outside) += 1;
        if (at < end) c.most_work_inside = MAX(c.most_work_inside, step->launch.work);
    }
    return c;
}

TEST_ON_COMPILED(invariant_products_and_factorisations_leave_the_loop) {
    const Plan *plan = plan_for(device,
                                "def main(a: f32[40, 40], x: f32[40]):\n"
                                "    m = lambda: a @ a.T + 40 * eye(40)\n"
                                "    return fori_loop(0, 3, lambda i, x: linalg.solve(m(), x) + 1, x)\n",
                                OPTIONS(AS_STEPS));
    assert_int_equal(count(plan, "dot").inside, 0);
    assert_int_equal(count(plan, "getrf").outside, 1);
    assert_int_equal(count(plan, "getrf").inside + count(plan, "gesv").inside, 0);
}

TEST_ON_COMPILED(only_the_recurrent_products_stay_and_their_weights_are_packed_once) {
    const Plan *plan = plan_for(
        device,
        "def main(xs: f32[5, 8, 70], w: f32[70, 70], u: f32[70, 70]):\n"
        "    run = lambda w, u: scan(lambda h, x: (tanh((h @ w + x @ u) / 16), None), xs[0], xs)[0]\n"
        "    return grad(lambda w, u: sum(run(w, u)), argnums=(0, 1))(w, u)\n",
        OPTIONS(AS_STEPS, .precision = XJ_PRECISION_BF16X6));
    assert_int_equal(count(plan, "dot").inside, 2);
    assert_true(count(plan, "pack").outside > 0);
    FOR_EACH(loop, plan->steps)
        for (const Step *step = loop + 1; step < plan->steps.at + loop->end; step++)
            assert_true(strcmp(step->launch.skeleton, "pack") != 0 || step->launch.bytes < 70 * 70 * 4);
}

TEST_ON_COMPILED(an_index_that_never_changes_is_sorted_once) {
    const Plan *plan =
        plan_for(device,
                 "def main(x: f32[900, 3], j: i32[900]):\n"
                 "    step = lambda i, x: x.at[j].add(sin(x)) / 99 - x.at[j].add(cos(x)) / 99\n"
                 "    return fori_loop(0, 3, step, x)\n",
                 OPTIONS(AS_STEPS));
    assert_int_equal(count(plan, "sort").inside, 0);
    assert_true(count(plan, "sort").outside > 0 && count(plan, "scatter").inside > 0);
}

TEST_ON_COMPILED(a_lookups_gradient_adds_into_its_total_in_place) {
    const Plan *plan =
        plan_for(device,
                 "def main(table: f32[3000, 8], ids: i32[50]):\n"
                 "    run = lambda t: scan(lambda h, i: (tanh(h + t[i]), None), zeros(8), ids)[0]\n"
                 "    return grad(lambda t: sum(run(t)))(table)\n",
                 OPTIONS(AS_STEPS));
    assert_true(count(plan, NULL).most_work_inside < 3000);
    assert_true(plan->scratch_bytes < 3 * 3000 * 8 * 8);
}

TEST_ON_COMPILED(so_does_one_from_a_branch_or_an_inner_loop) {
    static const char *const steps[] = {"cond(i[0] > 2, lambda: tanh(h + t[i[0]]), lambda: h * t[i[1]])",
                                        "scan(lambda h, j: (tanh(h + t[j]), None), h, i)[0]"};
    for (int i = 0; i < 2 * COUNT_OF(steps); i++) {
        const char *source =
            arena_printf(test_arena(),
                         "def main(table: %s[3000, 8], ids: i32[20, 3]):\n"
                         "    run = lambda t: scan(lambda h, i: (%s, None), t[0] * 0, ids)[0]\n"
                         "    return grad(lambda t: sum(run(t)))(table)\n",
                         i % 2 ? "f32" : "f64", steps[i / 2]);
        assert_true(count(plan_for(device, source, OPTIONS(AS_STEPS)), NULL).most_work_inside < 3000);
        assert_matches_reference(device, source, NULL, i % 2 ? 1e-5 : 1e-12);
    }
}

TEST_ON_COMPILED(a_gradient_does_not_stack_a_carry_that_never_changes) {
    const Plan *plan =
        plan_for(device,
                 "def main(w: f32[3000]):\n"
                 "    step = lambda c, _: ((c[0], sin(c[1] + mean(c[0] * c[0] * c[1]))), None)\n"
                 "    return grad(lambda w: scan(step, (w, 1.0), None, length=60)[0][1])(w)\n",
                 OPTIONS(AS_STEPS));
    assert_true(plan->scratch_bytes < 8 * 3000 * 4);
}

TEST_ON_COMPILED(a_carry_that_is_set_row_by_row_is_not_filled_first) {
    const Plan *plan =
        plan_for(device,
                 "def main(x: f32[30, 500]):\n"
                 "    return fori_loop(0, 30, lambda i, y: y.at[i].set(sin(x[i])), ones_like(x))\n",
                 OPTIONS(AS_STEPS));
    assert_int_equal(count(plan, "map").outside, 0);
}
