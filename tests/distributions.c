/* Random draws have the distributions that they name, where JAX's formulas lose them. */
#include "tests/harness/programs.h"

#include <math.h>
#include <string.h>

static const char *with_count(const char *source) {
    bool quick = !strcmp(test_device_name(), "cpu") || !strcmp(test_device_name(), "cuda");
    return arena_printf(test_arena(), "N, KEY = %d, 7\n%s", quick ? 1 << 18 : 1 << 14, source);
}

/* Each output is a share's distance from its probability, in standard errors. */
static void assert_likely(xj_device *device, const char *source) {
    const char *score = "score = lambda hits, p: (mean(hits) - p) / (p * (1 - p) / hits.size) ** 0.5\n";
    Outputs scores = run_xir(device, with_count(arena_printf(test_arena(), "%s%s", score, source)), NULL);
    FOR_EACH(output, scores)
        if (!(fabs(output_at(output, 0)) < 4.5))
            fail_msg("%s is off by %g", output->name, output_at(output, 0));
}

TEST_ON_DEVICES(categorical_draws_follow_half_and_large_logits) {
    assert_likely(
        device, "def first(logits):\n"
                "    return random.categorical(random.key(KEY), barrier(logits), shape=(N // 8,)) == 0\n"
                "def main():\n"
                "    peak = zeros(33).at[0].set(6)\n"
                "    return ([score(first(peak.astype(t)), 1 / (1 + 32 * exp(-6.0))) for t in (f16, bf16)],\n"
                "            [score(first(array([x, x, x, -inf])), 1 / 3) for x in (-1e9, 3e38)])\n");
}

TEST_ON_DEVICES(bernoulli_draws_follow_small_half_probabilities) {
    assert_likely(device, "def main():\n"
                          "    return [score(random.bernoulli(random.key(KEY), array(p, t), (N,)), p)\n"
                          "            for t, p in [(bf16, 2 ** -10), (f16, 2 ** -13), (bf16, 3 / 256)]]\n");
}

TEST_ON_DEVICES(a_uniform_may_span_more_than_its_type_holds) {
    const char *source =
        "def quarter(t, x):\n"
        "    return random.uniform(random.key(KEY), (N,), t, -x, barrier(array(x, t))) < -x / 2\n"
        "def main():\n"
        "    return [score(quarter(t, x), 0.25) for t, x in [(f16, 49152), (f32, 3e38), (f64, 1.5e308)]]\n";
    assert_likely(device, source);
}

/* Were x exact, erfc would give back the uniform that it came from. */
TEST_ON_DEVICES(truncated_normals_invert_the_distribution_function_in_any_tail) {
    const char *source =
        "def worst(t, n, *bounds):\n"
        "    low, high = barrier(array(bounds, t)).T\n"
        "    key, shape = random.key(KEY), (n, len(bounds))\n"
        "    side = where(high < 0, -1, 1)\n"
        "    tail = lambda x: erfc(side * x.astype(f64) / 2 ** 0.5)\n"
        "    near, far = maximum(tail(low), tail(high)), minimum(tail(low), tail(high))\n"
        "    u = (near - tail(random.truncated_normal(key, low, high, shape, t))) / (near - far)\n"
        "    return max(abs(u - random.uniform(key, shape, t)))\n"
        "def main():\n"
        "    tails = [(7, inf), (-inf, -8), (9, 9.25), (-30, -20)]\n"
        "    return [worst(f32, 256, (-1, 2), (3.4, 9), (3.6, inf), (5, 50), *tails) < 3e-4,\n"
        "            worst(f64, N // 4, (0, inf), (6.4, 7), (6.6, 7), *tails) < 2e-5,\n"
        "            worst(f16, 256, (-2, 2), (1.9, 9), (2.1, 3), (4, inf), (-6, -5)) < 0.025,\n"
        "            worst(bf16, 256, (-2, 2), (0.9, 9), (1.1, 3), (3, inf), (-4, -2.5)) < 0.06]\n";
    assert_xir_gives(device, with_count(source), 0, 1, 1, 1, 1);
}

TEST_ON_DEVICES(truncated_normals_never_jump_to_a_far_bound) {
    const char *source =
        "def main():\n"
        "    draw = lambda t, low, high: random.truncated_normal(random.key(KEY), low, high, (N,), t)\n"
        "    bounds = [(-inf, 0.5), (0.9, inf), (3.4, 50)]\n"
        "    fits = [max(abs(draw(t, *both))) < 7 for t in (bf16, f16, f32) for both in bounds]\n"
        "    slope = grad(lambda low: mean(draw(f32, low, inf)))\n"
        "    return all(stack(fits)), draw(f32, 1e30, inf)[0] < 1.1e30, abs(slope(10.0) - 0.99) < 0.005\n";
    assert_xir_gives(device, with_count(source), 0, 1, 1, 1);
}
