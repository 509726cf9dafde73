/* What a faulty .xir program, or a faulty request to load one, is told. */
#include "tests/harness/programs.h"

#include <pthread.h>
#include <string.h>

static xj_status try_load(const char *source, const xj_load_options *options) {
    xj_graph *graph;
    xj_status status = xj_graph_load_text(source, strlen(source), options, &graph);
    xj_graph_free(graph);
    return status;
}

/* Pairs of a line in main(x: f32[3]) and a part of its message. */
static void check_lines(const char *const (*cases)[2], int count, xj_status status) {
    for (int i = 0; i < count; i++) {
        const char *source = arena_printf(test_arena(), "def main(x: f32[3]):\n    %s\n", cases[i][0]);
        assert_error(try_load(source, NULL), status, cases[i][1]);
        assert_contains(xj_last_error(), "<text>:");
    }
}

static char *repeated(const char *piece, int count) {
    Text text = {.arena = test_arena()};
    while (count--) text_printf(&text, "%s", piece);
    return text.at;
}

TEST(a_message_has_the_place_the_line_a_caret_and_the_callers) {
    xj_load_options options = {.size = sizeof options, .name = "model.xir"};
    assert_int_equal(try_load("def layer(x):\r\n"
                              "\tname = '\xC3\xA9'; return x + wieghts\r\n"
                              "def main(x: f32[3]):\r\n"
                              "\treturn vmap(layer)(x)\r\n"
                              "weights = 1",
                              &options),
                     XJ_INVALID_PROGRAM);
    assert_string_equal(xj_last_error(),
                        "model.xir:2:25: error: the name 'wieghts' is not defined; did you mean 'weights'?\n"
                        "    name = '\xC3\xA9'; return x + wieghts\n"
                        "                           ^\n"
                        "  called from main, model.xir:4");
}

TEST(a_long_line_is_quoted_in_part) {
    assert_error(try_load(arena_printf(test_arena(), "x = [%s oops, %s]", repeated("1, ", 9000),
                                       repeated("2, ", 9000)),
                          NULL),
                 XJ_INVALID_PROGRAM, "1,  oops, 2,");
    assert_true(strlen(xj_last_error()) < 500);
}

TEST(syntax_errors_say_what_was_expected) {
    static const char *const cases[][2] = {
        {"if x.ndim\n", ":2:14: error: expected ':'"},
        {"return (x +\n", ":2:12: error: this '(' is never closed"},
        {"return [x)", "')' does not match the '[' on line 2"},
        {"return f(x x)", "expected ',' or ')', but found 'x'"},
        {"return 'abc", "never closed"},
        {"return f'{x:.2f}'", "use jax.debug.print"},
        {"return f'{1:{x}}'", "a format with no field in it"},
        {"return 1x", "malformed"},
        {"return 0x2j", "malformed"},
        {"return x \xE2\x88\x92 1", "0xE2"},
        {"pass\n      pass", "no block begins"},
        {"pass\n  pass", "matches no enclosing block"},
        {"pass\n\tpass", "tabs and spaces"},
        {"x + 1 = 2", "can be assigned to"},
        {"return f(a=1, 2)", "may not follow a keyword"},
        {"break", "outside a loop"},
        {"return {1, 2}", "no sets"},
    };
    check_lines(cases, COUNT_OF(cases), XJ_INVALID_PROGRAM);
}

TEST(python_that_is_left_out_names_the_remedy) {
    static const char *const cases[][2] = {
        {"import flax", "JAX_PLATFORMS=xjit"},
        {"while x[0] > 0: pass", "while_loop"},
        {"class A: pass", "no 'class'"},
        {"open(x)", "no I/O"},
        {"return jnp.tanh(x)", "write tanh"},
        {"return jax.nn.softmax(x)", "write softmax"},
        {"return jnp.linalg.det(x)", "write linalg.det"},
        {"return math.pi", "write pi"},
        {"x[0] = 1", ".at["},
        {"if x[0] > 0: pass", "where, cond or while_loop"},
        {"return x > 0 and x < 1", "& or |"},
        {"return 0 < x < 1", "do not chain"},
        {"return range(x[0])", "fori_loop"},
        {"return max(0, x)", "maximum"},
        {"return float(x[0])", "astype"},
    };
    check_lines(cases, COUNT_OF(cases), XJ_INVALID_PROGRAM);
}

TEST(static_faults_name_what_disagrees) {
    static const char *const cases[][2] = {
        {"y: f32[4] = x", "says f32[4], but the value is f32[3]"},
        {"n: int = 0.5", "says int"},
        {"a, b = x", "3 values into 2"},
        {"return {'weight': x}['wieght']", "did you mean 'weight'"},
        {"return lgamma(x)", "write gammaln"},
        {"return jnp.cummax(x)", "'jnp' is not imported"},
        {"return cholesky(x)", "did you mean 'linalg.cholesky'"},
        {"return x.at[0].subtract(2)", "write add(-x)"},
        {"return grad(lambda a: (sum(a), a))(x)", "has_aux=True"},
        {"return (1, 2)[2]", "index 2 is out of range"},
        {"return 1 // 0", "by zero"},
        {"return (1,) + [2]", "cannot apply +"},
        {"y = y + 1", "before it is assigned"},
        {"return (lambda scale: 0)(scael=1)", "did you mean 'scale'"},
        {"return (lambda a, b: 0)(1)", "needs its argument 'b'"},
        {"return (lambda a: 0)(1, a=2)", "'a' twice"},
        {"assert x.ndim == 2, f'rank {x.ndim}'", "rank 1"},
        {"with x: pass", "precision("},
        {"pass", "must return arrays"},
        {"return {'f': sin}", "'f' is"},
        {"return prim.ad(x, x)", "did you mean 'add'"},
        {"return prim.neg(x, axis=0)", "no keyword 'axis'"},
        {"return prim.constant(dtype=f32, shape=(3,), data='00')", "24 hex digits"},
        {"return prim.constant(dtype=u8, shape=(), data=(256,))", "u8 cannot hold"},
    };
    check_lines(cases, COUNT_OF(cases), XJ_INVALID_PROGRAM);
}

TEST(tracing_always_ends) {
    static const char *const cases[][2] = {
        {"return main(x)", "call depth passes the limit of 200"},
        {"return [0] * 10**12", "trace steps"},
        {"return 'ab' * 10**12", "trace steps"},
        {"for i in range(10**15): pass", "trace steps"},
        {"for row in zeros(2**40): pass", "trace steps"},
        {"a = [0] * 10**5\n    for i in a: sum(a[:0], [] == [a[0]] * 10**5)", "trace steps"},
        {"return 10 ** 10 ** 10", "128 bits"},
        {"a = []\n    a.append(a)\n    return a", "nesting"},
        {"a = []\n    a.append(a)\n    return f'{a}'", "too deep"},
    };
    check_lines(cases, COUNT_OF(cases), XJ_LIMIT_EXCEEDED);
}

TEST(nesting_is_limited_to_200) {
    const char *const pieces[][2] = {{"(", ")"},    {"[", "]"},       {"-", ""},           {"not ", ""},
                                     {"1 ** ", ""}, {"lambda: ", ""}, {"0 if 0 else ", ""}};
    for (int i = 0; i < COUNT_OF(pieces); i++)
        for (int depth = 200; depth <= 201; depth++) {
            const char *source = arena_printf(test_arena(), "a = %s1%s\ndef main(): return 0",
                                              repeated(pieces[i][0], depth), repeated(pieces[i][1], depth));
            assert_error(try_load(source, NULL), depth == 200 ? XJ_OK : XJ_LIMIT_EXCEEDED,
                         depth == 200 ? "" : "limit of 200");
        }
}

static void *load_deeply(void *source) { return try_load(source, NULL) == XJ_OK ? source : NULL; }

TEST(deep_programs_load_on_a_small_stack) {
    char *source =
        arena_printf(test_arena(), "def f(n): return %sf(n - 1) if n else 0%s\ndef main(): return f(190)",
                     repeated("abs(", 20), repeated(")", 20));
    pthread_attr_t attributes;
    pthread_t thread;
    void *result = NULL;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    assert_int_equal(pthread_create(&thread, &attributes, load_deeply, source), 0);
    pthread_join(thread, &result);
    pthread_attr_destroy(&attributes);
    assert_non_null(result);
}

TEST(offers_and_settings_that_do_not_fit_are_named) {
    const struct {
        const char *parameters, *setting;
        xj_offer offer;
        const char *message;
    } cases[] = {
        {"x: f32[137]",
         NULL,
         {"x", XJ_F32, XJ_SHAPE(211)},
         "'x' must be f32[137], but the array given is f32[211]"},
        {"x: f32[n, n]", NULL, {"x", XJ_F32, XJ_SHAPE(2, 3)}, "must be f32[2, 2]"},
        {"x: f32[n, 3]", NULL, {"x", XJ_F32, XJ_SHAPE(3)}, "must have 2 axes"},
        {"x: f32[n]", "n=4", {"x", XJ_F32, XJ_SHAPE(3)}, "must be f32[4]"},
        {"x: f32[n]", NULL, {0}, "--set n="},
        {"x", NULL, {0}, "'x' is not given"},
        {"x: dict", NULL, {0}, "-i x=FILE"},
        {"x: f32", NULL, {"y", XJ_F32}, "no input 'y'; it takes x"},
        {"x: f32", "SIZ=1", {0}, "did you mean 'SIZE'"},
        {"x: f32", "x=1", {0}, "give it as -i x=VALUE"},
        {"x: f32", "SIZE=many", {0}, "cannot set SIZE to 'many'"},
        {"x: f32", "SIZE", {0}, "NAME=VALUE"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        xj_load_options options = {sizeof options, .settings = &cases[i].setting,
                                   .setting_count = cases[i].setting != NULL, .offers = &cases[i].offer,
                                   .offer_count = cases[i].offer.name != NULL};
        const char *source =
            arena_printf(test_arena(), "SIZE = 2\ndef main(%s): return x", cases[i].parameters);
        assert_error(try_load(source, &options), XJ_INVALID_ARGUMENT, cases[i].message);
    }
}

TEST(files_that_are_no_source_are_refused) {
    xj_graph *graph;
    assert_error(xj_graph_load(temp_path("absent.xir"), NULL, &graph), XJ_IO_ERROR, "absent.xir");
    assert_null(graph);
    assert_error(xj_graph_load(temp_path(""), NULL, &graph), XJ_IO_ERROR, "directory");
    assert_error(xj_graph_load(temp_file("empty.xir", "", 0), NULL, &graph), XJ_INVALID_PROGRAM, "def main");
    assert_error(xj_graph_load(temp_file("wide.xir", "\xFF\xFE#\0", 4), NULL, &graph), XJ_INVALID_PROGRAM,
                 "UTF-16");
    assert_error(xj_graph_load(temp_file("array.xir", "\x93NUMPY\1\0", 8), NULL, &graph), XJ_INVALID_PROGRAM,
                 "NUL");
    assert_error(xj_graph_load(temp_file("packed.mlir", "ML\xEFR\0", 5), NULL, &graph), XJ_INVALID_PROGRAM,
                 "bytecode");
    assert_error(xj_graph_load(NULL, NULL, &graph), XJ_INVALID_ARGUMENT, "NULL");
}
