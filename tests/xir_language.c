/* What .xir programs mean: Python's static semantics, inputs, outputs, settings and dumps. */
#include "ir/traced.h"
#include "tests/harness/programs.h"

#include <string.h>

#define assert_gives(source, ...) assert_xir_gives(test_device("interp"), source, 0, __VA_ARGS__)

/* Python holds each of these true. */
static void check_truths(const char *const *truths, int count) {
    for (int i = 0; i < count; i++)
        load_xir(arena_printf(test_arena(), "assert %s\ndef main(): return 0", truths[i]));
}
#define assert_truths(...) \
    check_truths((const char *[]){__VA_ARGS__}, COUNT_OF(((const char *[]){__VA_ARGS__})))

static char *dump(xj_graph *graph) {
    Text text = {.arena = test_arena()};
    graph_print(builder_graph(graph), &text);
    return text.at;
}

/* "name:type" for each input, then "->", then for each output. */
static char *ports_of(const char *source, xj_load_options options) {
    xj_graph *graph;
    options.size = sizeof options;
    assert_ok(xj_graph_load_text(source, strlen(source), &options, &graph));
    const Graph *g = builder_graph(graph);
    Text text = {.arena = test_arena()};
    FOR_EACH(port, g->inputs)
        text_printf(&text, "%s:%s ", port->name, type_text(dtype_of(g, port->id), shape_of(g, port->id)).at);
    text_printf(&text, "->");
    FOR_EACH(port, g->outputs)
        text_printf(&text, " %s:%s", port->name, type_text(dtype_of(g, port->id), shape_of(g, port->id)).at);
    xj_graph_free(graph);
    return text.at;
}

#define OFFERS(...) .offers = (xj_offer[]){__VA_ARGS__}, .offer_count = COUNT_OF(((xj_offer[]){__VA_ARGS__}))
#define SETTINGS(...) \
    .settings = (const char *[]){__VA_ARGS__}, .setting_count = COUNT_OF(((const char *[]){__VA_ARGS__}))
#define assert_ports(source, expected, ...) \
    assert_string_equal(ports_of(source, (xj_load_options){__VA_ARGS__}), expected)

TEST(composed_functions_need_no_import) {
    assert_gives("def main(): return median(array([5., 1., 3.])), leaky_relu(-100.), sorted([2, 1])[0]", 3,
                 -1, 1);
    assert_gives("def main(): return sum(ones((2, 1)) * 2).ndim", 0);
    assert_gives("import jax\ndef main(): return sum(ones((2, 1)) * 2).ndim", 1);
}

TEST(static_numbers_follow_python) {
    assert_truths(
        "-7 // 2 == -4 and -7 % 3 == 2 and 7 % -3 == -2", "-7.5 // 2 == -4 and -7.5 % 2 == 0.5",
        "1 // 0.1 == 9", "-2 ** 2 == -4 and 2 ** 3 ** 2 == 512 and 2 ** -2 == 0.25",
        "1 + 2 << 3 == 24 and 6 & 3 | 8 ^ 1 == 11", "0xFFFF_FFFF_FFFF_FFFF == 2 ** 64 - 1 and 0b101 == 0o5",
        "2 ** 100 >> 99 == 2 and -1 >> 500 == -1", "2 ** 53 + 1 > 2.0 ** 53",
        "1_0.5e-1 == 1.05 and .5 == 5.e-1", "int(-2.7) == -2 and float('inf') == inf",
        "True + True == 2 and (True & False) is False", "nan != nan and not nan < 1", "bool([]) is False");
}

TEST(all_any_and_prod_of_static_numbers_are_static) {
    assert_truths("all(n > 0 for n in (1, 2)) and not all([1, 0]) and all(())",
                  "any((0, 0.5)) and not any([])", "prod(ones((2, 3, 4)).shape[1:]) == 12 and prod(()) == 1",
                  "prod(ones((2, 3)), axis=0).ndim == 1", "all(ones(2) > 0).dtype == bool");
}

TEST(comparisons_chain_and_logic_stops_early) {
    assert_truths("1 < 2 < 3 and not 1 < 3 < 2", "(0 or 5) == 5 and (2 and 7) == 7", "1 or undefined",
                  "not (2 < 1 < undefined)", "not 1 == 2", "(1, 2) < (1, 3) and [1] < [1, 0] and (1,) != [1]",
                  "'b' in 'abc' and 3 not in (1, 2) and 1.0 in {1: 0}",
                  "f32 == float32 and f32 == 'float32' and ones(1).dtype != f16", "ones(2) is not None");
}

TEST(containers_and_helpers_follow_python) {
    assert_truths("[0, 1, 2, 3][::-2] == [3, 1] and (0, 1, 2)[-9:9] == (0, 1, 2) and 'héllo'[1:3] == 'él'",
                  "[*range(5, 0, -2), *'a'] == [5, 3, 1, 'a'] and len(range(3, 3)) == 0",
                  "{**{'a': 1}, 'b': 2} == dict(a=1) | dict([('b', 2)])",
                  "list(enumerate('ab', start=1)) == [(1, 'a'), (2, 'b')]",
                  "list(zip([1, 2, 3], (4, 5))) == [(1, 4), (2, 5)]",
                  "min(3, 1, 2) == 1 and max([1, -4], key=abs) == -4 and sum([[1], [2]], []) == [1, 2]",
                  "[(i, j) for i in range(3) if i for j in range(i)] == [(1, 0), (2, 0), (2, 1)]",
                  "{k: v for v, k in {1: 'a'}.items()}.get('a') == 1", "2 * [1] + [3] == [1, 1, 3]");
}

TEST(strings_format_as_python_does) {
    assert_truths("f'{1 + 1}.{\"a\"}{{}}' == '2.a{}'",
                  "f'{0.1} {1e16} {100.0} {1e-5} {-0.0}' == '0.1 1e+16 100.0 1e-05 -0.0'",
                  "f'{(1,)} {[None, True, \"s\"]} {bf16}' == \"(1,) [None, True, 's'] bfloat16\"",
                  "'a' \"b\" '''c''' == 'abc' and len('\\n\\x41\\u00e9') == 3 and len(r'\\n') == 2");
}

TEST(closures_see_latest_values_and_defaults_do_not) {
    assert_gives("def main():\n"
                 "    late = [lambda: i for i in range(3)]\n"
                 "    early = [lambda i=i: i for i in range(3)]\n"
                 "    makers = [adder(n) for n in (10, 20)]\n"
                 "    return [f() for f in late + early + makers]\n"
                 "def adder(n): return lambda: n + 1\n",
                 2, 2, 2, 0, 1, 2, 11, 21);
}

TEST(arguments_bind_by_position_keyword_and_star) {
    assert_gives("def f(a, b=2, *rest, c=3, **more): return [a, b, len(rest), c, len(more)]\n"
                 "def g(a, *, b): return a - b\n"
                 "def main(): return f(1), f(*range(9), c=7), f(b=5, **{'a': 4, 'z': 0}), g(1, b=3)\n",
                 1, 2, 0, 3, 0, 0, 1, 7, 7, 0, 4, 5, 0, 3, 1, -2);
}

TEST(statements_run_while_tracing) {
    assert_gives("def main():\n"
                 "    seen = alias = []\n"
                 "    for i in range(9):\n"
                 "        if i == 1: continue\n"
                 "        elif i == 4: break\n"
                 "        else: seen += [i]\n"
                 "    first, *middle, last = alias\n"
                 "    seen[0], seen[2] = seen[2], seen[0]; seen[1] *= 5\n"
                 "    x = kept = arange(2)\n"
                 "    x += 1\n"
                 "    low, high = x\n"
                 "    return first, middle, last, seen, kept, high\n",
                 0, 2, 3, 3, 10, 0, 0, 1, 2);
}

TEST(a_policy_ends_with_its_block_even_on_return) {
    const char *text = dump(load_xir("def rough(x):\n"
                                     "    with precision('tf32'), math('fast'): return x @ x\n"
                                     "def main(x: f32[2, 2]): return rough(x) @ x\n"));
    const char *first = strstr(text, "tf32");
    assert_non_null(first);
    assert_contains(first, "prim.dot");
    assert_null(strstr(first + 1, "tf32"));
}

TEST(line_ends_marks_tabs_and_accents_change_nothing) {
    const char *const sources[] = {
        "def main():\n    x = (1 +\n  2)\n\n      # note\n    return x * \\\n 2\n",
        ("\xEF\xBB\xBF"
         "def main():\r\n\tx = (1 +\r\n2)\r\n\t\r\n\treturn x * \\\r\n 2"),
        "'''caf\xC3\xA9'''\rdef main():\r  \xCE\xB8 = 3  # \xE2\x80\x94 \xFF\r  return \xCE\xB8 * 2  # last",
    };
    for (int i = 0; i < COUNT_OF(sources); i++) assert_gives(sources[i], 6);
}

TEST(results_are_flattened_and_named) {
    assert_ports("def main(): return ones(2)", "-> out:f32[2]", 0);
    assert_ports("def main(): return ones(2), [arange(3), None, {'k': ones(1)}]",
                 "-> out0:f32[2] out1.0:i32[3] out1.2.k:f32[1]", 0);
    assert_ports("def main(): return {'z': [{'w': ones(1)}], 'a': ones(2)}", "-> z.0.w:f32[1] a:f32[2]", 0);
}

TEST(offers_bind_free_dimensions_and_bare_parameters) {
    assert_ports("def main(a: f32[2 * rank], b: f16[rank, 3], c, times=2): return zeros((rank, times))",
                 "a:f32[10] b:f16[5, 3] c:u8[7] -> out:f32[5, 2]",
                 OFFERS({"b", XJ_F32, XJ_SHAPE(5, 3)}, {"c", XJ_U8, XJ_SHAPE(7)}));
    assert_ports("def main(x): return x", "x.arr_0:i8[2] -> out:i8[2]",
                 OFFERS({"x.arr_0", XJ_I8, XJ_SHAPE(2)}));
}

TEST(only_the_members_that_are_read_become_inputs) {
    const char *source = "def main(w: dict, x): return w['a.b'] + x + len(w['shape_only'])";
    assert_ports(source, "x:f32[2] w.a.b:f32[2] -> out:f32[2]",
                 OFFERS({"w.unused", XJ_F32, XJ_SHAPE(9)}, {"w.a.b", XJ_F32, XJ_SHAPE(2)},
                        {"w.shape_only", XJ_F32, XJ_SHAPE(4)}, {"w.complex", XJ_DTYPE_DEFAULT},
                        {"x", XJ_F32, XJ_SHAPE(2)}));
    assert_ports(source, "x:f32[2] a.b:f32[2] -> out:f32[2]",
                 OFFERS({"a.b", XJ_F32, XJ_SHAPE(2), true}, {"shape_only", XJ_F32, XJ_SHAPE(4), true},
                        {"x", XJ_F32, XJ_SHAPE(2), true}));
}

TEST(an_archive_of_data_is_no_part_of_the_dict) {
    const char *source = "def main(w: dict, x): return tree_map(lambda a: a * x, w)";
    assert_ports(source, "x:f32[2] a:f32[2] -> a:f32[2]",
                 OFFERS({"x", XJ_F32, XJ_SHAPE(2), true, "data"}, {"y", XJ_F32, XJ_SHAPE(2), true, "data"},
                        {"a", XJ_F32, XJ_SHAPE(2), true, "weights"}));
}

TEST(a_dict_parameter_is_a_tree) {
    assert_ports("def main(w: dict): return grad(lambda w: sum(w['a'] * w['b']))(w)",
                 "w.a:f32[2] w.b:f32[2] -> a:f32[2] b:f32[2]",
                 OFFERS({"w.a", XJ_F32, XJ_SHAPE(2)}, {"w.b", XJ_F32, XJ_SHAPE(2)}));
}

TEST(settings_override_constants_and_bind_dimensions) {
    assert_ports("N, T = 3, f32\nM = N + 1\nNAME = 'y'\nSHAPE = ()\n"
                 "def main(x: T[M, batch]):\n    N = 1\n    return {NAME: zeros(SHAPE + (N,))}",
                 "x:bf16[9, 5] -> full:f32[2, 4, 1]",
                 SETTINGS("N=2**3", "T=bf16", "batch=5", "NAME=full", "SHAPE=2,4"));
}

TEST(a_dump_reads_back_to_the_same_text_and_values) {
    xj_graph *graph =
        load_xir("def main(x: f32[4, 3], prim_: i32):\n"
                 "    with precision('bf16x3'), compute(f16): y = x @ x.T + 0.1\n"
                 "    total, steps = scan(lambda c, r: (c + r.sum(), cond(c > 1, sin, cos, r)), 0.0, y)\n"
                 "    n = while_loop(lambda n: n < 20, lambda n: n + 3, prim_)\n"
                 "    odd = array([nan, -0.0, -inf, 1e-45]), array(2**64 - 1, u64), array([True, False])\n"
                 "    return {'a\"b': total, 'rest': [steps, n, odd, argsort(x), x.at[n].max(1)[::-1]]}\n");
    char *text = dump(graph);
    assert_string_equal(dump(load_xir(text)), text);
    xj_device *interpreter = test_device("interp");
    assert_outputs_match(run_xir(interpreter, text, NULL),
                         run_program(interpreter, compile_graph(interpreter, graph, NULL)), 0);
}

TEST(inputs_of_any_name_survive_a_dump) {
    assert_ports("def main(v1: prim.port('h.0.w', f32[3])): return prim.neg(v1)",
                 "h.0.w:f32[3] -> out:f32[3]", OFFERS({"h.0.w", XJ_F32, XJ_SHAPE(3)}));
}

TEST(long_programs_sums_and_elif_chains_are_not_deep) {
    enum { LINES = 30000 };
    Text text = {.arena = test_arena()};
    text_printf(&text, "def main(v0: i32):\n");
    for (int i = 1; i <= LINES; i++) text_printf(&text, "    v%d: i32 = prim.add(v%d, v0)\n", i, i - 1);
    text_printf(&text, "    if False: pass\n");
    for (int i = 0; i < LINES; i++) text_printf(&text, "    elif False: pass\n");
    text_printf(&text, "    return v%d - %d * v0", LINES, LINES + 1);
    for (int i = 0; i < LINES; i++) text_printf(&text, i ? " + 1" : ", 1");
    assert_gives(text.at, 0, LINES);
}
