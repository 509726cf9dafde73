/* The function library against JAX. Each line of the files in library/ is an expression and, after "=>", the
 * type and elements of each array that JAX 0.10 gives for it; in special.txt, that mpmath gives. */
#include "tests/harness/programs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const char *program_of(const char *expression) {
    return arena_printf(test_arena(),
                        "def main():\n"
                        "    x = ((arange(60, dtype=f32) * 7) %% 11 - 4.5).reshape(3, 4, 5) / 4\n"
                        "    n = ((arange(60) * 7) %% 13 - 6).reshape(3, 4, 5)\n"
                        "    m, v, s, k = x[0], x[0, 1], x[0, 1, 2], n[0, 0]\n"
                        "    i, j, e = array([2, 0, -1]), array([[1], [-2]]), zeros((0, 3))\n"
                        "    bo, h, u, key = k > 0, v.astype(f16), abs(k).astype(u8), random.key(5)\n"
                        "    z = complex(x, x[::-1, ::-1] * 0.5 + 0.25)\n"
                        "    c, w, q = z[0], z[0, 1], z[:2, 1:, :3] + eye(3)\n"
                        "    return tree_leaves((%s))\n",
                        expression);
}

static bool is_close(DType dtype, double got, double wanted) {
    double tolerance = dtype == XJ_F16 ? 4e-3 : dtype == XJ_F32 ? 3e-5 : dtype == XJ_F64 ? 1e-10 : 0;
    if (!isfinite(wanted)) return isnan(wanted) ? isnan(got) : got == wanted;
    return fabs(got - wanted) <= tolerance * (1 + fabs(wanted));
}

static void check_answer(const char *expression, char *answer) {
    Outputs outputs = run_xir(test_device("interp"), program_of(expression), NULL);
    FOR_EACH(output, outputs) {
        Phrase type = type_text(output->type.dtype, &output->type.shape);
        answer += strspn(answer, " |");
        if (strncmp(answer, type.at, strlen(type.at)) != 0)
            fail_msg("%s gives %s, not %s", expression, type.at, answer);
        answer += strlen(type.at);
        for (int64_t at = 0; at < output->count; at++) {
            double wanted = strtod(answer, &answer), got = output_at(output, at);
            if (!is_close(real_dtype(output->type.dtype), got, wanted))
                fail_msg("%s has %g at %d, not %g", expression, got, (int)at, wanted);
        }
    }
    assert_string_equal(answer, "");
}

static void check_answers(const char *group) {
    char *rest = read_whole_file(project_path(phrase_printf("tests/library/%s.txt", group).at), NULL);
    assert_contains(rest, " => ");
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        char *arrow = strstr(line, " => ");
        *arrow = '\0';
        check_answer(line, arrow + strlen(" => "));
    }
}

TEST(arrays_are_made_as_in_jax) { check_answers("make"); }
TEST(operators_promote_and_round_as_in_jax) { check_answers("elementwise"); }
TEST(special_functions_and_their_derivatives_match_mpmath) { check_answers("special"); }
TEST(activations_match_jax) { check_answers("neural"); }
TEST(reductions_and_sorts_match_jax) { check_answers("reduce"); }
TEST(views_and_padding_match_jax) { check_answers("shape"); }
TEST(every_form_of_index_matches_jax) { check_answers("index"); }
TEST(products_and_convolutions_match_jax) { check_answers("contract"); }
TEST(complex_numbers_match_jax) { check_answers("complex"); }
TEST(draws_match_jax) { check_answers("random"); }
TEST(transforms_of_trees_match_jax) { check_answers("transform"); }
TEST(loops_promote_their_carries_as_in_jax) { check_answers("control"); }

TEST(a_mistake_is_named_with_the_things_that_disagree) {
    static const char *const mistakes[][2] = {
        {"v + m.T", "shapes [5] and [5, 4] together: 5 is not 4"},
        {"array([[1, 2], [3]])", "a list of 1 stands where the shape [2] is expected"},
        {"array(300, u8)", "300 does not fit u8"},
        {"k + 2**40", "does not fit i32"},
        {"bo - bo", "cannot subtract or negate bools"},
        {"v & 1", "takes integers, not f32[5]"},
        {"floor(w)", "takes real numbers, not c64[5]"},
        {"argmax(w)", "use their abs"},
        {"complex(w, v)", "takes real parts"},
        {"n.at[0].add(1j)", "astype"},
        {"arange(2j)", "must be real"},
        {"grad(sin)(w[0])", "holomorphic=True"},
        {"jacfwd(abs)(w)", "use jacrev"},
        {"k ** -1", "negative power"},
        {"sum(x, (0, -3))", "axis 0 is named twice"},
        {"sum(x, dim=0)", "no keyword dim"},
        {"sum(x, 0, axis=1)", "its axis twice"},
        {"sin()", "missing its argument x"},
        {"max(e)", "no elements"},
        {"x.reshape(7, -1)", "60 elements do not divide into parts of 7"},
        {"zeros((2**40, 2**40))", "limit"},
        {"tile(v, 2**62)", "limit"},
        {"stack([v, v[1:]])", "along axis 0, 5 is not 4"},
        {"repeat(v, k)", "total_repeat_length"},
        {"split(v, 2)", "2 equal parts"},
        {"x[bo]", "use where"},
        {"x[k[0]:]", "use dynamic_slice"},
        {"x.at[7].set(1)", "index 7 is out of range"},
        {"e[i]", "it is empty"},
        {"n.at[0].multiply(0.5)", "astype"},
        {"x @ x", "f32[3, 4, 5] by f32[3, 4, 5]: 5 is not 4"},
        {"einsum('ii', m)", "label i is both 4 and 5"},
        {"conv(x, x[:, :2], (1,), 'SAME')", "4 channels are not 2"},
        {"random.normal(k)", "a key is a u32[2], not i32[5]"},
        {"random.nromal(key)", "did you mean 'normal'?"},
        {"grad(sin)(1)", "must be a float"},
        {"jvp(sin, (v,), (s,))", "f32[] where f32[5] is expected"},
        {"vmap(maximum)(m, v)", "has 5, not 4"},
        {"vmap(sin, axis_size=-4)(v)", "at least 0"},
        {"cond(s > 0, lambda: k, lambda: v)", "one gives i32[5] and the other f32[5]"},
        {"fori_loop(0, 3, lambda t, a: a + v, 0.0)", "turns f32[] into f32[5]"},
        {"scan(lambda c, r: (c, r), 0, (v, m))", "length 5 cannot walk f32[4, 5]"},
        {"(lambda kept: (vmap(lambda r: kept.append(r))(v), kept[0] + 1))([])", "that has ended"},
        {"(lambda own: (own.append(own), own))([])", "limit of 200"},
        {"(lambda fs: [fs.append(grad(fs[-1])) for _ in range(9999)] and fs[-1](s))([sin])", "limit of 200"},
    };
    for (int at = 0; at < COUNT_OF(mistakes); at++) {
        const char *source = program_of(mistakes[at][0]);
        xj_graph *graph;
        if (!xj_graph_load_text(source, strlen(source), NULL, &graph))
            fail_msg("%s is taken", mistakes[at][0]);
        assert_contains(xj_last_error(), mistakes[at][1]);
    }
}

TEST(activations_have_finite_derivatives_at_the_extremes) {
    const char *all_finite =
        "all(array([isfinite(vmap(d)(array([-1e30, -1e20, -99, 0, 99, 1e20, 1e30])))"
        " for f in (relu, gelu, silu, sigmoid, softplus) for d in (grad(f), grad(grad(f)))]))";
    assert_xir_gives(test_device("interp"), program_of(all_finite), 0, 1);
}

TEST(an_unsigned_index_past_the_end_is_clamped_not_wrapped) {
    assert_xir_gives(test_device("interp"), program_of("arange(3)[array([2**32 - 1, 1], u32)]"), 0, 2, 1);
}

TEST_ON_DEVICES(a_product_that_sums_no_axis_follows_the_programs_precision) {
    const char *source = "def main():\n"
                         "    v = full(1, 1 + 2**-10)\n"
                         "    return outer(v, v), einsum('i,i->i', v, v), dot(v[0], v[0])\n";
    Outputs outputs = run_xir(device, source, OPTIONS(.precision = XJ_PRECISION_BF16));
    assert_int_equal(outputs.count, 3);
    FOR_EACH(output, outputs) assert_true(output_at(output, 0) == 1);
}

TEST_ON_DEVICES(a_mean_under_a_narrow_compute_type_divides_before_it_narrows) {
    assert_xir_gives(device,
                     "def main():\n"
                     "    x = arange(2**17) % 2 * 4.0\n"
                     "    with compute(f16):\n"
                     "        return (mean(x), mean(x.astype(f16)), var(x, ddof=1), grad(mean)(x)[0],\n"
                     "                sum(x) / 0.5)\n",
                     0, 2, 2, 4, 0x1p-17, INFINITY);
}

TEST(einsum_multiplies_the_cheap_pair_first) {
    char *text;
    const char *source = "def main(a: f32[900, 2], b: f32[2, 900], v: f32[900]):\n"
                         "    return einsum('ij,jk,k->i', a, b, v)\n";
    assert_ok(xj_dump_for_target(load_xir(source), "host", NULL, XJ_STAGE_GRAPH, &text));
    bool is_wasteful = strstr(text, "[900, 900]");
    xj_text_free(text);
    assert_false(is_wasteful);
}

TEST_ON_COMPILED(windows_and_strided_updates_agree_with_the_reference) {
    assert_matches_reference(device,
                             "def main(x: f32[2, 3, 9, 8], w: f32[4, 3, 3, 2], y: f32[70, 80], i: i32[3]):\n"
                             "    loss = lambda x, w: sum(conv(x, w, (2, 1), 'SAME') ** 2)\n"
                             "    return (grad(loss, (0, 1))(x, w), pad(x[0, 0], 11, 'reflect'),\n"
                             "            y.at[::-9, i].add(y[:8, :3]), y.at[1:-1, 1:-1].set(y[2:, 2:]))\n",
                             NULL, 1e-5);
}
