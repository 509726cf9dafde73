/* Loops as one kernel: which become one, among which teams, and that they give what the reference does. */
#include <string.h>

#include "runtime/program.h"
#include "tests/harness/programs.h"

static const char *plan_text(const char *source, const char *target) {
    char *text;
    assert_ok(xj_dump_for_target(load_xir(source), target, NULL, XJ_STAGE_PLAN, &text));
    const char *copy = arena_printf(test_arena(), "%s", text);
    xj_text_free(text);
    return copy;
}

/* The methods are those on a CPU and on a GPU; NULL where the loop must stay as steps. */
static void check(xj_device *device, const char *source, const char *on_cpu, const char *on_gpu) {
    bool gpu = device->target.gpu;
    const char *plan = plan_text(source, gpu ? "sm_90" : "x86-64-v3"), *method = gpu ? on_gpu : on_cpu;
    bool has_steps = strstr(plan, "\nrepeat") || strstr(plan, "\nwhile");
    if (has_steps == (method != NULL)) fail_msg("%s\n%s", source, plan);
    if (method) assert_contains(plan, method);
    assert_matches_reference(device, source, NULL, 2e-5);
}

#define LANES "one in each lane"
#define THREADS "one in each thread"
#define BLOCKS "one in each block"
#define REGISTERS "in registers"

TEST_ON_COMPILED(a_batch_of_whiles_ends_lane_by_lane) {
    for (int n = 5; n < 1000; n = 7 * n + 3)
        check(device,
              arena_printf(test_arena(),
                           "def count(x, k):\n"
                           "    step = lambda s: (where(s[0] & 1 == 1, 3 * s[0] + 1, s[0] // 2), s[1] + x)\n"
                           "    return while_loop(lambda s: s[0] > 1, step, (k + 11, 0.0))\n"
                           "def main(x: f32[%d], k: i32[%d]):\n    return vmap(count)(x, k)\n",
                           n, n),
              LANES, THREADS);
}

TEST_ON_COMPILED(a_while_on_any_without_selects_goes_on_for_all) {
    check(device,
          "def main(x: i32[5000]):\n    return while_loop(lambda x: any(x < 20), lambda x: x + 1, x)\n", NULL,
          "in one block");
    check(device,
          "def main(x: i32[40]):\n"
          "    step = lambda s: (where(s[0] < 20, s[0] + 1, s[0]), s[1] + 1)\n"
          "    return while_loop(lambda s: any(s[0] < 20), step, (x, 0))\n",
          "loop", "loop");
    check(device,
          "def main(x: i32[6, 6]):\n"
          "    going = lambda x: x[:, 0] < 20\n"
          "    return while_loop(lambda x: any(going(x)), lambda x: where(going(x)[None, :], x + 1, x) + 0 * "
          "x.T, minimum(x, 0) * 0)\n",
          "loop", "loop");
}

TEST_ON_COMPILED(the_batch_may_be_any_axes) {
    check(device,
          "def main(x: f32[30, 41]):\n    return scan(lambda s, _: (sin(s) + x, s), x, None, length=4)\n",
          LANES, THREADS);
    check(device,
          "def main(s: f32[3, 50], t: f32[6]):\n"
          "    return scan(lambda s, t: (stack([s[1], s[2] * t, s[0] - t]), (sum(s, axis=0), t * 2)), s, t, "
          "reverse=True)\n",
          LANES, THREADS);
    check(device,
          "def main(s: f32[5000, 2, 3], w: f32[3, 3]):\n"
          "    return fori_loop(0, 3, lambda i, s: tanh(s @ w) + flip(s, 1) * argmax(s, axis=2)[..., None], "
          "s)\n",
          LANES, THREADS);
}

TEST_ON_COMPILED(neighbours_that_read_each_other_stay_together) {
    check(device, "def main(x: f32[100]):\n    return fori_loop(0, 9, lambda i, x: roll(x, 1) - x / 2, x)\n",
          "in scratch", "in one block");
    check(device,
          "def main(x: f32[90000]):\n    return fori_loop(0, 3, lambda i, x: roll(x, 1) - x / 2, x)\n", NULL,
          NULL);
    check(device, "def main(x: f32[40, 40]):\n    return fori_loop(0, 3, lambda i, x: x.T - x / 2, x)\n",
          NULL, "in one block");
    check(device, "def main(x: f32[99], j: i32[99]):\n    return fori_loop(0, 3, lambda i, x: x[j] - x, x)\n",
          "in scratch", "in one block");
}

TEST_ON_COMPILED(large_carries_are_updated_in_memory) {
    check(device,
          "def main(x: f32[3000]):\n"
          "    return fori_loop(0, 3000, lambda i, a: cond(a[i] > 0.5, lambda a: a.at[i - 1].set(a[i - 2]), "
          "lambda a: a, a), x)\n",
          REGISTERS, REGISTERS);
    check(device,
          "def main(x: f32[500]):\n    return grad(lambda x: fori_loop(0, 500, lambda i, s: s + sin(x[i]), "
          "0.0))(x)\n",
          REGISTERS, REGISTERS);
    check(device,
          "def walk(a, j):\n    return fori_loop(0, 12, lambda i, a: a.at[(j + i) % 9].add(a[i % 9]), a)\n"
          "def main(a: f32[37, 9], j: i32[37]):\n    return vmap(walk)(a, j)\n",
          LANES, THREADS);
}

TEST_ON_COMPILED(loops_and_branches_nest) {
    check(device,
          "def halve(x):\n    return while_loop(lambda s: abs(s[0]) > 0.01, lambda s: (s[0] / 2, s[1] + 1), "
          "(x, 0))[1]\n"
          "def row(xs):\n    return scan(lambda n, x: (n + halve(x + n % 2), n), 0, xs)\n"
          "def main(x: f32[21, 7]):\n    return vmap(row)(x), row(x[0])\n",
          LANES, THREADS);
    check(device,
          "def main(x: f32[70], key: u32[2]):\n"
          "    def step(i, s):\n"
          "        key, use = random.split(s[1])\n"
          "        return cond(i % 3 == 0, lambda x: x + random.normal(use, (70,)), lambda x: x / 2, s[0]), "
          "key\n"
          "    return fori_loop(0, 7, step, (x, key))\n",
          LANES, "loop");
}

TEST_ON_COMPILED(a_recurrent_network_takes_a_block_for_each_sequence) {
    const char *source = "def run(w, xs):\n"
                         "    step = lambda h, x: (softmax(h @ w) + tanh(x), h)\n"
                         "    return scan(step, zeros(xs.shape[1:]), xs)[1]\n"
                         "def main(xs: f32[6, %d, %d], w: f32[%d, %d]):\n    return run(w, xs), grad(lambda "
                         "w: sum(sin(run(w, xs))))(w)\n";
    check(device, arena_printf(test_arena(), source, 5, 64, 64, 64), NULL, BLOCKS);
    check(device, arena_printf(test_arena(), source, 33, 45, 45, 45), NULL, BLOCKS);
}

TEST_ON_COMPILED(small_linear_algebra_stays_in_the_loop) {
    const char *source =
        "def step(s, a):\n"
        "    p = a @ a.T + eye(N)\n"
        "    l = linalg.cholesky(p)\n"
        "    x = linalg.solve(a / 8 + roll(eye(N), 1, 0), s) + linalg.solve_triangular(l, s, lower=True)\n"
        "    return x / 2, (linalg.det(a), l, linalg.solve_triangular(a, s, unit_diagonal=True))\n"
        "def main(a: f32[%d, 4, N, N], s: f32[N, 2]):\n    return vmap(lambda a: scan(step, s, a))(a)\n";
    for (int n = 1; n <= 5; n += 2)
        check(
            device,
            arena_printf(test_arena(), arena_printf(test_arena(), "N = %d\n%s", n, source), n == 3 ? 1 : 19),
            "loop", "loop");
    const char *failing =
        "def main(s: f32[2]):\n"
        "    m = array([[[1.0, 2], [2, 4]], [[inf, 0], [0, 1]], [[1, 0], [0, -1]], [[0, 1], [1, 0]]])\n"
        "    factor = lambda a: (linalg.solve(a, s), linalg.cholesky(a), linalg.slogdet(a))\n"
        "    return scan(lambda n, a: (2 * n, factor(a * n)), 1.0, m)\n";
    assert_contains(plan_text(failing, "sm_90"), "\nloop");
    assert_outputs_match(run_xir(device, failing, NULL),
                         run_xir(device, failing, OPTIONS(.fusion = XJ_FUSION_REDUCE)), 1e-6);
}

TEST_ON_COMPILED(values_in_registers_may_be_joined) {
    check(device,
          "def step(c, x):\n"
          "    first = barrier(sum(c * x))\n"
          "    second = barrier(sum(c * first))\n"
          "    return c + tanh(second), stack([first, second])\n"
          "def main(c: f32[4], xs: f32[3, 4]):\n    return scan(step, c, xs)\n",
          LANES, THREADS);
}

TEST_ON_COMPILED(a_flag_may_only_be_copied) {
    check(
        device,
        "def main(x: f32, flag: bool):\n"
        "    inner = lambda x: while_loop(lambda s: s[0], lambda s: (flag & False, s[1] * 2), (flag, x))[1]\n"
        "    once = lambda x: while_loop(lambda s: s[0], lambda s: (False, s[1] + 1), (True, x))[1]\n"
        "    return fori_loop(0, 3, lambda i, x: once(inner(x)), x)\n",
        REGISTERS, REGISTERS);
}
