/* The lab on whole models: true errors, sites, policy files, fusion by hand, and long reports. */
#include "tests/harness/programs.h"

#include <string.h>

static const char model[] = "def dense(x, w):\n"
                            "    return tanh(x @ (w - 0.5))\n"
                            "def main(x: f32[32, 64], a: f32[64, 64], b: f32[64, 64], c: f32[64, 64]):\n"
                            "    with named_scope('body'):\n"
                            "        for i, w in enumerate([a, b]):\n"
                            "            with named_scope(f'layer{i}'):\n"
                            "                x = dense(x / 4, w)\n"
                            "    return {'y': dense(x, c), 'gram': x @ x.T}\n";

static void save(const char *name, const char *text) { temp_file(name, text, strlen(text)); }

static CommandResult succeeding(const char *command) {
    CommandResult done = run_command("export XJIT_DEVICE=cpu; %s", command);
    if (done.status) fail_msg("%s\n%s", command, done.err);
    return done;
}

/* `check` is Python, in which `r` is the command's JSON. */
static void assert_json(const char *command, const char *check) {
    save("r.json", succeeding(arena_printf(test_arena(), "%s --json", command)).out);
    run_python(arena_printf(test_arena(), "import json\nr = json.load(open('r.json'))\n%s", check));
}

#define COMPARE "xjit compare m.xir --seconds 0.0001 "

TEST(the_reference_widens_every_float_type) {
    save("m.xir",
         "def main(x: bf16[2048]):\n"
         "    total = scan(lambda s, x: (s + (x * 0 + 1), 0), bf16(0), x)[0]\n"
         "    return {'fine': x * 2, 'total': total, 'cast': (x * 0 + 1.07).astype(f8e4m3fn).astype(f32)}\n");
    assert_json(COMPARE "--math strict --blame",
                "row = r['rows'][0]\nassert (row['rel_error'], row['worst_output']) == (0.875, 'total')\n"
                "assert r['blame'][0]['lines'][0]['line'] == 2");
    assert_json(COMPARE "--math strict --judge fine", "assert r['rows'][0]['rel_error'] == 0");
    assert_json(COMPARE "--math strict --judge fine --judge 'c*'",
                "assert 0.05 < r['rows'][0]['rel_error'] < 0.06");
    assert_contains(succeeding(COMPARE "--math strict").out, "8.8e-01  total");
    assert_contains(run_command(COMPARE "--judge loss").err,
                    "there is no output 'loss' to judge: the program has fine, total, cast");
}

TEST(a_reference_that_is_not_finite_is_said_with_its_cause) {
    save("m.xir",
         "def main(x: f32[8]):\n    with named_scope('head'):\n        y = log(x - 2)\n    return y + 1\n");
    const char *text = succeeding(COMPARE "--math strict").out;
    assert_contains(text, "unknown");
    assert_contains(text, "WARNING: the reference itself is NaN or infinite in 8 of the 8 numbers of 'out'");
    assert_contains(text, "the first NaN comes from log in f64, in head:\n      3 | y = log(x - 2)");
}

TEST(emulated_rows_are_not_ranked) {
    save("m.xir", model);
    assert_json(COMPARE "--precision mxfp4,full,tf32",
                "assert [(row['emulated'], row['best']) for row in r['rows']] == [(True, False), (False, "
                "True), (True, False)]");
}

TEST(a_site_is_a_line_with_its_calls_scope_and_weights) {
    save("m.xir", model);
    assert_json(
        COMPARE "--precision e4m3 --blame --judge y",
        "sites = {(s['scope'], s['calls'], s['weight']): s['rel_error'] > 1e-3 for s in "
        "r['blame'][0]['sites']}\n"
        "assert sites == {('body/layer0', '7 > 2:19', 'a'): True, ('body/layer1', '7 > 2:19', 'b'): True,\n"
        "                 ('', '8 > 2:19', 'c'): True, ('', '8:41', ''): False}, sites");
}

TEST(errors_name_their_scope) {
    save("m.xir",
         "def main(x: f32[3]):\n    with named_scope('a'), named_scope('b'):\n        return x + ones(2)\n");
    assert_contains(run_command("xjit explain m.xir").err, "in the scope a/b");
    xj_graph *g = xj_graph_new();
    xj_value x = xj_input(g, "x", XJ_F32, XJ_SHAPE(3));
    xj_push_scope(g, "gone"), xj_pop_scope(g), xj_push_scope(g, "layer3"), xj_push_scope(g, "mlp");
    xj_add(x, xj_ones(g, XJ_F32, XJ_SHAPE(2)));
    assert_error(xj_graph_status(g), XJ_INVALID_PROGRAM, "layer3/mlp: add(f32[3], f32[2]): ");
    xj_graph_free(g);
}

TEST(stablehlo_gives_its_names_and_python_lines) {
    save("m.mlir",
         "#loc1 = loc(\"/home/m.py\":12:3 to :9)\n"
         "func.func @main(%a: tensor<8x8xf32> loc(\"x\"), %b: tensor<8x8xf32> loc(\"p['w']\")) -> "
         "tensor<8x8xf32> {\n"
         "  %0 = stablehlo.dot %a, %b : (tensor<8x8xf32>, tensor<8x8xf32>) -> tensor<8x8xf32> loc(#loc4)\n"
         "  return %0 : tensor<8x8xf32> loc(#loop)\n}\n"
         "#loc2 = loc(\"/venv/site-packages/flax/linear.py\":7:1)\n#loc3 = loc(callsite(#loc2 at #loc1))\n"
         "#loc4 = loc(\"jit(f)/transpose(jvp(Net))/Dense_0/dot_general\"(#loc3))\n#loop = loc(#loop)\n");
    assert_json("xjit compare m.mlir --seconds 0.0001 --precision bf16 --blame",
                "s = r['blame'][0]['sites'][0]\nassert (s['scope'], s['calls'], s['weight']) == "
                "('Net/Dense_0', 'm.py:12:4', \"p['w']\"), s");
}

static const char *precisions_under(const char *policy) {
    save("p.json", policy);
    return succeeding("xjit dump m.xir --policy p.json | grep prim.dot | sed -E "
                      "'s/.*precision=.([a-z0-9]*).*/\\1/; s/.*prim.*/-/' | xargs")
        .out;
}

TEST(rules_match_by_pattern_and_the_last_one_wins) {
    save("m.xir", model);
    assert_string_equal(precisions_under("{\"rules\": [{\"scope\": \"layer?\", \"precision\": \"f16\"}]}"),
                        "f16 f16 - -\n");
    assert_string_equal(
        precisions_under(
            "{\"rules\": [{\"precision\": \"tf32\"}, {\"scope\": \"body\", \"precision\": \"f16\"},"
            "{\"weight\": \"b\", \"precision\": \"int8\"}, {\"line\": \"8 > 2\", \"precision\": \"bf16\"}]}"),
        "f16 int8 bf16 tf32\n");
    assert_string_equal(
        precisions_under(
            "\xEF\xBB\xBF{\r\n\"rules\": [{\"line\": 8, \"note\": \"x\", \"precision\": \"f16\"}]\r\n}\r\n"),
        "- - - f16\n");
    save("p.json", "{\"rules\": [\n{\"scope\": \"layer0\", \"math\": \"fast\"},\n{\"scope\": \"layer\", "
                   "\"math\": \"fast\"}]}");
    assert_contains(succeeding("xjit run m.xir --random-inputs --policy p.json").err,
                    "p.json: nothing matches the rule on line 3;");
}

TEST(a_bad_policy_is_refused_by_line) {
    const char *cases[][2] = {
        {"{\"rules\": [\n{\"precison\": \"f16\"}]}", "p.json:2: a rule has no \"precison\""},
        {"{\"rules\": [{\"precision\": \"fp8\"}]}", "p.json:1: unknown precision 'fp8'"},
        {"{\"rules\": [{\"scope\": \"a\"}]}", "sets nothing"},
        {"{\"rules\": [{\"math\": \"fast\"},\n]}", "p.json:2: expected `{`"},
        {"{\"version\": 2}", "use a newer one"},
        {"{} {}", "expected the end"},
        {"", "a policy is JSON in UTF-8"}};
    for (int i = 0; i < COUNT_OF(cases); i++) {
        xj_policy *policy;
        assert_error(xj_policy_load(temp_file("p.json", cases[i][0], strlen(cases[i][0])), &policy),
                     XJ_INVALID_FILE, cases[i][1]);
    }
}

TEST(a_saved_policy_gives_the_error_that_was_found) {
    save("m.xir", model);
    assert_json(COMPARE "--precision full,e4m3,f16 --budget 0.04 --save-policy p.json",
                "assert {d['precision'] for d in r['budget']['dots']} == {'e4m3', 'f16'} and "
                "r['budget']['rel_error'] < 0.04\n"
                "open('found', 'w').write(str(r['budget']['rel_error']))");
    assert_json(COMPARE "--math strict --policy p.json",
                "assert r['rows'][0]['rel_error'] == float(open('found').read())");
    assert_contains(run_command(COMPARE "--budget 1 --save-policy m.xir").err, "would replace");
    assert_contains(run_command(COMPARE "--budget 1e-20 --save-policy p.json").err,
                    "this report has no policy");
}

/* The file of release 0.2, which must always load. */
TEST(a_policy_of_the_first_version_still_applies) {
    save("m.xir", model);
    assert_string_equal(
        precisions_under(read_whole_file(project_path("tests/release/0.2/policy.json"), NULL)),
        "e4m3 f16 bf16 -\n");
}

static const char *kernel_count(const char *scope, const char *body) {
    save("m.xir", arena_printf(test_arena(),
                               "def main(x: f32[512, 512]):\n    with fusion('%s'):\n        y = %s\n    "
                               "return (y * 2 + 1) @ x\n",
                               scope, body));
    return succeeding("xjit explain m.xir --target x86-64-v3 | grep -c '^kernel.*: [mdr]'").out;
}

TEST(a_scope_may_have_its_own_fusion_level) {
    assert_string_equal(kernel_count("full", "exp(x) + sin(x)"), "2\n");
    assert_string_equal(kernel_count("none", "exp(x) + sin(x)"), "5\n");
    save("m.xir", "def main(x: f32[512, 512]):\n    with fusion('forced'):\n        y = exp(x) + sin(x)\n    "
                  "return y @ x\n");
    assert_json("xjit explain m.xir --target x86-64-v3", "assert not r['cuts']");
    assert_matches_reference(test_device("cpu"),
                             "def main(x: f32[40, 40]):\n    y = exp(x) / sum(exp(x), 1, keepdims=True)\n    "
                             "return y @ y.T, y + y[::-1]\n",
                             OPTIONS(.fusion = XJ_FUSION_FORCED), 1e-5);
}

static const char deep[] = "# </script><script>document.title='markup'</script> <img src=x>\n"
                           "def main(x: f32[64, 96], w: f32[96, 384], v: f32[384, 96]):\n"
                           "    for i in range(30):\n"
                           "        with named_scope(f'<b>layer{i}'):\n"
                           "            h = gelu(x @ w / 96)\n"
                           "            x = softmax(x + h @ v / 384)\n"
                           "    return x\n";

TEST(a_long_program_is_folded_with_the_costliest_first) {
    save("m.xir", deep);
    const char *text = succeeding("xjit explain m.xir --svg m.svg").out;
    assert_contains(text, "alike: ");
    assert_contains(
        text, "stores f32[64, 384] for dot (line 6): 2.95 MB in 30 cuts, first from kernel 1 to kernel 2");
    succeeding("test $(xjit explain m.xir | wc -l) -le 48 && test $(wc -c <m.svg) -le 9000");
    assert_string_equal(succeeding("xjit explain m.xir --top 1 | grep ^kernel | cut -d, -f1").out,
                        "kernel 1: dot\n");
    assert_string_equal(succeeding("xjit explain m.xir --top all | grep -c '^kernel.*dot'").out, "60\n");
}

TEST(slow_a_trace_nests_kernels_in_their_scopes) {
    save("m.xir", deep);
    assert_contains(succeeding("xjit bench m.xir --seconds 0.001 --trace t.json --top 1").out,
                    "more; see --top");
    run_python("import json\nopen_now, seen, ts = [], set(), 0\n"
               "for e in json.load(open('t.json'))['traceEvents'][1:]:\n"
               "    assert e['ts'] >= ts\n    ts = e['ts']\n"
               "    open_now.append(e['name']) if e['ph'] == 'B' else open_now.pop()\n    "
               "seen.add(tuple(open_now))\n"
               "assert not open_now and ('<b>layer29', 'dot') in seen");
}

TEST(slow_a_browser_draws_the_page_and_text_stays_text) {
    if (run_command("command -v chromium").status) skip_because("there is no chromium");
    save("m.xir", deep);
    succeeding(COMPARE "--precision full,bf16 --budget 0.1 --html m.html && " COMPARE
                       "--precision bf16 --blame --html n.html");
    const char *browse = "timeout 120 chromium --headless --no-sandbox --disable-gpu "
                         "--disable-background-networking --user-data-dir=profile --dump-dom file://$PWD/%s";
    const char *page = succeeding(arena_printf(test_arena(), browse, "n.html")).out;
    const char *parts[] = {"<title>xjit: m.xir</title>",
                           "<h2>Error against time</h2>",
                           "<h2>Time by scope</h2>",
                           "<code>&lt;b&gt;layer29</code>",
                           "<code>&lt;b&gt;layer7, w</code>",
                           "&lt;img src=x&gt;</code>",
                           " kernels, from "};
    for (int i = 0; i < COUNT_OF(parts); i++) assert_contains(page, parts[i]);
    assert_contains(succeeding(arena_printf(test_arena(), browse, "m.html")).out,
                    "<h2>Within an error of 1.0e-1</h2>");
}
