/* Streaming attention and its gradient: which spellings stream, and that they give what the reference does.
 */
#include <string.h>

#include "tests/harness/machines.h"

static const char *attention_source(const char *type, int queries, int keys, int head, int width,
                                    const char *body) {
    return arena_printf(test_arena(),
                        "def main(q: %s[2, %d, %d], k: %s[2, %d, %d], v: %s[2, %d, %d]):\n"
                        "    s = q @ k.mT / 8\n"
                        "    return %s\n",
                        type, queries, head, type, keys, head, type, keys, width, body);
}

TEST_ON_MACHINES(attention_matches_the_three_kernels) {
    const struct {
        const char *source;
        double tolerance;
    } cases[] = {
        {attention_source("f32", 64, 64, 64, 64, "softmax(s * 4) @ v"), 4e-6},
        {attention_source("f32", 70, 70, 9, 5,
                          "softmax(where(tril(ones((70, 70), bool), -1), s, -inf)) @ v + 1"),
         2e-6},
        {attention_source("f16", 33, 530, 8, 5,
                          "(softmax(s + arange(530).astype(f16) / 64) @ v).transpose(1, 0, 2)"),
         2e-3},
        {attention_source("f32", 32, 40, 8, 8, "softmax(s) @ v.at[0, 3, 2].set(inf).at[1, 0, 0].set(1e-40)"),
         2e-6},
        {attention_source("bf16", 40, 70, 72, 70, "softmax(s) @ v"), 1e-2},
        {attention_source("f64", 35, 45, 6, 7, "softmax(s) @ v"), 1e-14},
        /* The sums of these values overflow, though their means do not. */
        {attention_source("f32", 32, 530, 5, 5, "softmax(s + arange(530) / 200) @ barrier(abs(v) * 1.5e38)"),
         4e-6},
        {attention_source("bf16", 32, 70, 8, 8, "softmax(s) @ barrier(abs(v) * 1e38)"), 1e-2},
        {attention_source("f64", 32, 40, 6, 7, "softmax(s) @ barrier(abs(v) * 8e307)"), 1e-14},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_matches_reference(device, cases[i].source, NULL, cases[i].tolerance);
}

/* A true division branches, which once cost the queries their registers after the first tile of keys. */
TEST_ON_MACHINES(scores_may_be_divided_by_any_number) {
    const char *body = "softmax(s / 0.3) @ v";
    assert_matches_reference(device, attention_source("f16", 64, 192, 32, 32, body), NULL, 4e-3);
    assert_matches_reference(device, attention_source("bf16", 70, 1024, 128, 128, body), NULL, 6e-2);
    assert_matches_reference(device, attention_source("f32", 64, 192, 32, 32, body), NULL, 1e-5);
}

TEST(attention_streams_unless_its_scores_are_wanted) {
    const struct {
        const char *body;
        bool streams;
    } cases[] = {
        {"softmax(s / 8) @ v", true},
        {"(exp(s - max(s, -1)[..., None]) / sum(exp(s - max(s, -1)[..., None]), -1, keepdims=True)) @ v",
         true},
        {"softmax(s, where=tril(ones((32, 32), bool), -1)) @ v", true},
        {"exp(s - max(s, -1, keepdims=True)) @ v / sum(exp(s - max(s, -1, keepdims=True)), -1)[..., None]",
         true},
        {"v.mT @ softmax(30 * tanh(s.mT) + q[:, :, :1], axis=1)", true},
        {"(softmax(s) * random.bernoulli(random.key(0), 0.9, s.shape) / 0.9) @ v", true},
        {"softmax(s.reshape(2, 4, 8, 32).transpose(0, 2, 1, 3)).reshape(2, 32, 32) @ v", true},
        {"softmax(s.reshape(2, 16, 64)).reshape(2, 32, 32) @ v", false},
        {"softmax(s) @ (v * max(s, -1)[..., None])", false},
        {"softmax(s, axis=1) @ v", false},
        {"(exp(s - max(s, -1)[:, None]) / sum(exp(s - max(s, -1)[:, None]), -1, keepdims=True)) @ v", false},
        {"softmax(s) @ v, softmax(s)", false},
        {"softmax(s) @ v, s", false},
    };
    xj_device *machines[] = {test_device("cpu"), test_device("emulated")};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *source = attention_source("f32", 32, 32, 8, 8, cases[i].body);
        for (int m = 0; m < COUNT_OF(machines); m++) {
            assert_int_equal(strstr(methods(machines[m], source, NULL), "attention") != NULL,
                             cases[i].streams);
            assert_matches_reference(machines[m], source, NULL, 4e-6);
        }
    }
}

static int count_of(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++) count++;
    return count;
}

static const char *gradient_source(const char *type, int queries, int keys, int head, const char *weights) {
    return arena_printf(test_arena(),
                        "def main(q: %s[1, %d, %d], k: %s[1, %d, %d], v: %s[1, %d, %d]):\n"
                        "    i, j = arange(q.shape[1])[:, None], arange(k.shape[1])\n"
                        "    def attend(q, k, v):\n"
                        "        s = q @ k.mT / 8\n"
                        "        return (%s) @ v\n"
                        "    y, back = vjp(attend, q, k, v)\n"
                        "    return y, back(cos(q))\n",
                        type, queries, head, type, keys, head, type, keys, head, weights);
}

TEST_ON_MACHINES(gradients_stream_too) {
    const struct {
        const char *source;
        xj_precision precision;
        double tolerance;
    } cases[] = {
        {gradient_source("f32", 70, 2050, 6, "softmax(s)"), XJ_PRECISION_FULL, 1e-5},
        {gradient_source("f32", 33, 2048, 8, "softmax(where(40 * i >= j, s, -inf))"), XJ_PRECISION_TF32,
         3e-3},
        {gradient_source("bf16", 130, 2048, 8, "softmax(s, where=(i + j) % 3 > 0)"), XJ_PRECISION_FULL, 4e-2},
        {gradient_source("f32", 32, 2048, 4, "where(j % 5 > 0, softmax(s + j % 2) / 0.8, 0)"),
         XJ_PRECISION_BF16, 2e-2},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const xj_compile_options *options = OPTIONS(.precision = cases[i].precision);
        if (device->target.sm != 61)
            assert_int_equal(count_of(methods(device, cases[i].source, options), "attention"), 4);
        assert_matches_reference(device, cases[i].source, options, cases[i].tolerance);
    }
}

TEST_ON_MACHINES(wide_heads_stream_as_well) {
    assert_matches_reference(device, gradient_source("f32", 40, 70, 128, "softmax(s)"), NULL, 1e-5);
    assert_matches_reference(device, gradient_source("f16", 40, 70, 200, "softmax(s)"), NULL, 1e-2);
}

/* Where every key is masked by a finite number, all of them count alike. */
TEST_ON_MACHINES(keys_that_a_mask_of_positions_hides_are_skipped) {
    static const struct {
        const char *weights;
        int skips; /* kernels */
    } cases[] = {
        {"softmax(where(i >= j, s, -inf))", 4},
        {"softmax(where(i > j, s, -1e30))", 4},
        {"softmax(s + (1 - (abs(i - j) < 9)) * -1e9)", 4},
        {"softmax(s, where=(i > j) & (k[0, :, 0] > 0))", 4},
        {"softmax(where(i >= j, s, -5))", 2},
        {"softmax(tanh(where(i >= j, s, -1e30)))", 2},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *source = gradient_source("f32", 140, 140, 8, cases[i].weights);
        if (device->target.sm >= 80)
            assert_int_equal(count_of(methods(device, source, NULL), "skipping"), cases[i].skips);
        assert_matches_reference(device, source, NULL, 1e-5);
        const char *forward = arena_printf(
            test_arena(), "i, j = arange(140)[:, None], arange(140)\n%s",
            attention_source("f32", 140, 140, 8, 8, arena_printf(test_arena(), "%s @ v", cases[i].weights)));
        if (!device->target.gpu)
            assert_int_equal(count_of(methods(device, forward, NULL), "skipping"), cases[i].skips / 4);
        if (!device->target.gpu) assert_matches_reference(device, forward, NULL, 1e-5);
    }
}
