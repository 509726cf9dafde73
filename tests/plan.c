/* The plan: loops and branches, the copies that it saves, its memory, and updates in place. */
#include <string.h>

#include "runtime/program.h"
#include "tests/harness/programs.h"

static const Plan *plan_of(const char *source, const xj_compile_options *options) {
    return program_plan(compile_graph(test_device("cpu"), load_xir(source), options));
}

static int count_steps(const Plan *plan, int from, int to, StepKind kind) {
    int count = 0;
    for (int i = from; i < to; i++) count += plan->steps.at[i].kind == kind;
    return count;
}

static int count_copies(const Plan *plan) { return count_steps(plan, 0, plan->steps.count, STEP_COPY); }

static int copies_in_loops(const Plan *plan) {
    int count = 0;
    for (int at = 0; at < plan->steps.count; at = plan->steps.at[at].end)
        count += count_steps(plan, at + 1, plan->steps.at[at].end, STEP_COPY);
    return count;
}

static void free_array(void *array) { xj_array_free(array); }

/* Runs with output i in the array of input `onto[i]`, and expects what separate arrays give. */
static void check_in_place_with(xj_device *device, const char *source, const int *onto,
                                const xj_compile_options *options) {
    xj_program *program = compile_graph(device, load_xir(source), options);
    Outputs expected = run_xir(test_device("interp"), source, NULL);
    assert_outputs_match(run_program(device, program), expected, 0);

    xj_array *inputs[8], *outputs[8];
    int input_count = xj_program_input_count(program);
    assert_ok(xj_inputs_bind(NULL, program, inputs, input_count));
    for (int i = 0; i < input_count; i++) arena_defer(test_arena(), free_array, inputs[i]);
    for (int i = 0; i < expected.count; i++) outputs[i] = inputs[onto[i]];
    assert_ok(xj_run(program, inputs, input_count, outputs, expected.count));
    for (int i = 0; i < expected.count; i++) {
        size_t bytes = xj_array_bytes(outputs[i]);
        void *got = NEW(test_arena(), char, bytes);
        assert_ok(xj_array_to_host(outputs[i], got, bytes));
        if (memcmp(got, expected.at[i].data, bytes) != 0)
            fail_msg("output %d is wrong in place:\n%s", i, source);
    }
}

static void check_in_place(xj_device *device, const char *source, const int *onto) {
    check_in_place_with(device, source, onto, NULL);
}

TEST_ON_COMPILED(outputs_may_be_inputs_constants_duplicates_or_empty) {
    assert_matches_reference(device,
                             "def main(x: f32[5], e: f32[0, 3]):\n"
                             "    y = x + 1\n"
                             "    return x, array([1, 2]), y, y, y.reshape(1, 5), e, e * 2, sum(e), x\n",
                             NULL, 0);
}

TEST_ON_DEVICES(carries_may_trade_places) {
    assert_xir_gives(
        device,
        "def main():\n"
        "    return fori_loop(0, 10, lambda i, c: (c[1], c[0] + c[1], c[3], c[2]), (0, 1, 7, 8))\n",
        0, 55, 89, 7, 8);
}

TEST_ON_DEVICES(scans_run_in_either_direction_and_for_no_iterations) {
    assert_xir_gives(device,
                     "def main():\n"
                     "    step = lambda c, x: (c + x, c)\n"
                     "    return (scan(step, 0, arange(1, 4)), scan(step, 0, arange(1, 4), reverse=True),\n"
                     "            scan(step, 9, arange(0)))\n",
                     0, 6, 0, 1, 3, 6, 5, 3, 0, 9);
}

TEST_ON_DEVICES(a_long_loop_makes_every_iteration) {
    assert_xir_gives(device, "def main():\n    return scan(lambda c, x: (c + x, c), 0, arange(301))[0]\n", 0,
                     45150);
}

TEST(a_loop_copies_nothing_as_it_goes) {
    const xj_compile_options *as_steps = OPTIONS(.fusion = XJ_FUSION_REDUCE);
    const Plan *plan = plan_of("def main(x: f32[100, 64], h: f32[64]):\n"
                               "    return scan(lambda h, x: (h * 0.5 + x, h), h, x)\n",
                               as_steps);
    assert_int_equal(copies_in_loops(plan), 0);
    assert_int_equal(count_steps(plan, 0, plan->steps.count, STEP_WHILE), 0);
    assert_true(plan->scratch_bytes < 4096);

    plan = plan_of("def main(x: f32[1000]):\n"
                   "    step = lambda c: (c[0] + 1, c[1].at[c[0]].set(7.0))\n"
                   "    return while_loop(lambda c: c[0] < 9, step, (0, x))[1]\n",
                   as_steps);
    assert_int_equal(copies_in_loops(plan), 0);
    assert_true(plan->scratch_bytes < 4000);
}

TEST(a_chain_of_scatters_works_in_its_output) {
    const Plan *plan = plan_of("def main(cache: f32[64, 256], at: i32, row: f32[256]):\n"
                               "    for i in range(6):\n"
                               "        cache = cache.at[at + i].set(row + sum(cache, axis=0))\n"
                               "    return cache\n",
                               NULL);
    assert_int_equal(count_copies(plan), 1);
    assert_true(plan->scratch_bytes < 64 * 256 * 4);
    assert_true(plan_allows_in_place(plan, 0, 0));
}

TEST(weights_are_updated_in_place_but_a_transpose_is_not) {
    const Plan *plan = plan_of("def main(w: f32[64, 64], v: f32[64, 64], x: f32[32, 64]):\n"
                               "    dw, dv = grad(lambda w, v: sum(tanh(x @ w) @ v), argnums=(0, 1))(w, v)\n"
                               "    return w - 0.1 * dw, v - 0.1 * dv\n",
                               NULL);
    assert_int_equal(count_copies(plan), 0);
    assert_true(plan_allows_in_place(plan, 0, 0) && plan_allows_in_place(plan, 1, 1));
    assert_false(
        plan_allows_in_place(plan_of("def main(x: f32[64, 64]):\n    return x.T + 1\n", NULL), 0, 0));
}

TEST(scratch_is_reused_once_a_value_is_dead) {
    const Plan *plan = plan_of("def main(x: f32[1024]):\n"
                               "    for i in range(200):\n"
                               "        x = barrier(flip(x) + 1)\n"
                               "    return x\n",
                               NULL);
    assert_int_equal(plan->kernels.count, 1);
    assert_int_equal(plan->scratch_bytes, 2 * 4096);
}

TEST_ON_COMPILED(kernels_that_differ_only_in_a_size_stay_apart) {
    const char *source = "def main(x: f32[64]):\n"
                         "    return [barrier(exp(x[:n])) for n in range(20, 60)]\n";
    assert_int_equal(plan_of(source, NULL)->kernels.count, 40);
    assert_matches_reference(device, source, NULL, 1e-6);
}

TEST_ON_COMPILED(small_independent_kernels_share_a_launch) {
    const char *source = "def main(p: f32[9, 700]):\n"
                         "    parts = [barrier(p[i, :700 - 9 * i]) for i in range(9)]\n"
                         "    scale = sum([sum(x * x) for x in parts])\n"
                         "    return [x / scale for x in parts]\n";
    const Plan *plan = program_plan(compile_graph(device, load_xir(source), NULL));
    if (device->target.gpu) assert_true(count_steps(plan, 0, plan->steps.count, STEP_LAUNCH) < 9); /* of 27 */
    assert_matches_reference(device, source, NULL, 1e-6);
}

TEST_ON_DEVICES(an_output_may_be_any_input) {
    check_in_place(device, "def main(x: f32[70, 70]):\n    return x.T + x\n", (int[]){0});
    check_in_place(device, "def main(x: i32[999], y: i32[999]):\n    return y, x\n", (int[]){0, 1});
    check_in_place(device, "def main(x: i32[999], y: i32[999]):\n    return x + y, flip(x) - y\n",
                   (int[]){0, 1});
    check_in_place(device, "def main(x: i32[40, 40]):\n    return x @ x\n", (int[]){0});
}

/* ---- Random programs over three arrays, whose loops, branches and updates leave many ways to share ---- */

typedef struct {
    Text text;
    uint64_t state;
    int functions;
} Writer;

static int roll_die(Writer *w, int sides) {
    w->state = w->state * 6364136223846793005U + 1442695040888963407U;
    return (int)((w->state >> 33) % sides);
}

static char any_array(Writer *w) { return (char)('a' + roll_die(w, 3)); }

static void write_block(Writer *w, int depth);

static int write_function(Writer *w, int depth) {
    int number = w->functions++;
    char taken = any_array(w); /* the other two may be the enclosing function's */
    text_printf(&w->text, "%*sdef f%d(s, a=a, b=b, c=c):\n", 4 * depth, "", number);
    if (roll_die(w, 3))
        text_printf(&w->text, "%*sa, b, c = s\n", 4 * depth + 4, "");
    else
        text_printf(&w->text, "%*s%c = s[0]\n", 4 * depth + 4, "", taken);
    write_block(w, depth + 1);
    return number;
}

static void write_statement(Writer *w, int depth) {
    int kind = roll_die(w, depth < 3 ? 9 : 5);
    int f = kind >= 5 ? write_function(w, depth) : 0;
    int g = kind == 8 ? write_function(w, depth) : 0;
    char to = any_array(w), x = any_array(w), y = any_array(w);
    int turns = roll_die(w, 4);
    Text *text = &w->text;
    text_printf(text, "%*s", 4 * depth, "");
    switch (kind) {
    case 0: text_printf(text, "%c = barrier(%c * 3 + %c)\n", to, x, y); break;
    case 1: text_printf(text, "%c = flip(%c) - %c\n", to, x, y); break;
    case 2: text_printf(text, "%c = %c.at[%c[0] & 31].add(sum(%c))\n", to, to, x, y); break;
    case 3: text_printf(text, "%c = %c.at[%c[1] & 31].set(5)\n", to, x, y); break;
    case 4: text_printf(text, "%c, %c = %c, %c\n", x, y, y, x); break;
    case 5:
        text_printf(text, "a, b, c = fori_loop(0, %d, lambda i, s: f%d(s), (a, %c, c))\n", turns, f, x);
        break;
    case 6:
        text_printf(
            text,
            "a, b, c = while_loop(lambda t: t[0] < %d, lambda t: (t[0] + 1, f%d(t[1])), (0, (a, b, c)))[1]\n",
            turns, f);
        break;
    case 7:
        text_printf(text, "(a, b, c), %c = scan(lambda s, x: (f%d(s), x + s[1][2]), (a, b, c), %c)\n", to, f,
                    x);
        break;
    default: text_printf(text, "a, b, c = cond(%c[2] & 1 == 0, f%d, f%d, (a, b, c))\n", x, f, g);
    }
}

static void write_block(Writer *w, int depth) {
    for (int count = 1 + roll_die(w, 3); count > 0; count--) write_statement(w, depth);
    char order[] = "abc";
    if (!roll_die(w, 3)) order[roll_die(w, 3)] = any_array(w);
    text_printf(&w->text, "%*sreturn %c, %c, %c\n", 4 * depth, "", order[0], order[1], order[2]);
}

/* Each program runs as steps, as one kernel, and as a batch. */
TEST_ON_COMPILED(random_loops_and_branches_match_the_interpreter_in_place) {
    for (int seed = 0; seed < 60; seed++) {
        Writer w = {{.arena = test_arena()}, seed};
        text_printf(&w.text, "def f(a, b, c):\n");
        write_block(&w, 1);
        int shift = seed % 4 == 3;
        const char *main =
            seed % 3
                ? "def main(a: i32[32], b: i32[32], c: i32[32]):\n    return f(a, b, c)\n"
                : "def main(a: i32[11, 32], b: i32[11, 32], c: i32[11, 32]):\n    return vmap(f)(a, b, c)\n";
        text_printf(&w.text, "%s", main);
        check_in_place_with(device, w.text.at, (int[]){shift, 1 - shift, 2},
                            seed % 3 == 1 ? OPTIONS(.fusion = XJ_FUSION_REDUCE) : NULL);
    }
}

TEST(the_plan_prints_its_loops_and_buffers) {
    char *text;
    xj_graph *graph =
        load_xir("def main(x: f32[8]):\n    return fori_loop(0, 5, lambda i, x: sort(-x), x)\n");
    assert_ok(xj_dump_for_target(graph, "sm_61", NULL, XJ_STAGE_PLAN, &text));
    assert_contains(text, "repeat 5 times");
    assert_contains(text, "32 B, input x");
    xj_text_free(text);
}
