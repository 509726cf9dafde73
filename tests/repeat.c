/* Long runs from the command line: --repeat, resuming, nested results, and printing as they go. */
#include "tests/harness/programs.h"

#include <string.h>

static CommandResult run(const char *source, const char *flags) {
    temp_file("p.xir", source, strlen(source));
    return run_command("xjit run p.xir -d cpu %s", flags);
}

static const char counter[] = "def main(x, rate, n=0):\n    return {'x': x * rate, 'n': n + 1, 'old': x}\n";

TEST(outputs_feed_the_inputs_of_their_names_and_parameters_with_defaults) {
    CommandResult result = run(counter, "-i x=1.0 -i rate=2.0 --repeat 5");
    assert_string_equal(result.out, "x: f32 = 32.0\nn: i32 = 5\nold: f32 = 16.0\n");
    assert_contains(result.err, "run 2 of 5, x 4.0, n 2, old 2.0");
    result = run(counter, "-i x=1.0 -i rate=2.0 -i n=10 --repeat 3 --quiet -o out.npz");
    assert_string_equal(result.out, ""), assert_string_equal(result.err, "");
    assert_contains(run(counter, "-i out.npz -i rate=3.0 --repeat 2").out, "x: f32 = 72.0\nn: i32 = 15\n");
    assert_contains(run("def main(a, b):\n    return {'a': b, 'b': a + b}", "-i a=0 -i b=1 --repeat 10").out,
                    "a: i32 = 55\nb: i32 = 89\n");
    result = run_command("xjit compile p.xir -d cpu -i a=0 -i b=1 -o p.xjit >&2 &&"
                         "xjit run p.xjit -d cpu -i a=0 -i b=1 --repeat 10");
    assert_contains(result.out, "a: i32 = 55\n");
}

TEST(what_cannot_be_fed_back_is_refused) {
    assert_contains(run("def main(x):\n    return x + 1", "-i x=1 --repeat 2").err,
                    "no input is named 'out'");
    assert_contains(run("def main(x):\n    return {'x': x / 2}", "-i x=1 --repeat 2").err,
                    "the output is f32 and the input is i32");
    assert_contains(run("def main(x):\n    return {'x': x[None]}", "-i x=1 --repeat 2").err,
                    "the input's shape");
    assert_contains(run(counter, "--save-every 2").err, "needs --repeat and --output");
}

TEST(a_nested_result_loads_back_nested_and_whole_names_still_work) {
    run("def main():\n    return {'p': {'layers': [{'w': 1.0}, {'w': 2.0}], 'by': {3: 5.0}}, 'q': (7, 8)}",
        "-o all.npz");
    static const char *const heads[] = {"p: dict, q: dict", "p: dict, q", "p, q: tuple",
                                        "p: dict[str, list], q=None"};
    for (int i = 0; i < COUNT_OF(heads); i++) {
        const char *source = arena_printf(
            test_arena(),
            "def main(%s):\n"
            "    print(list(p))\n"
            "    p = tree_map(lambda a, b: a * b, p, {'layers': [{'w': 1}, {'w': 10}], 'by': {3: 1}})\n"
            "    return sum([layer['w'] for layer in p['layers']]) + p['by'][3] + p['layers.0.w'] + q[1]",
            heads[i]);
        CommandResult result = run(source, "-i all.npz");
        assert_string_equal(result.err, "['layers', 'by']\n");
        assert_string_equal(result.out, "out: f32 = 35.0\n");
    }
    CommandResult whole =
        run("def main(p: dict):\n    print(list(p))\n    return p['p.layers.1.w']", "-i all.npz");
    assert_string_equal(whole.err, "['p.layers.0.w', 'p.layers.1.w', 'p.by.3', 'q.0', 'q.1']\n");
    assert_contains(run("def main(p: dict):\n    return p['layers'][0]['b']", "-i all.npz").err,
                    "no key 'b'");

    const char *doubles = "def main(p: dict):\n    return {'p': {'a': [p['a'][0] * 2]}}";
    run("def main():\n    return {'p': {'a': [1]}}", "-o one.npz");
    assert_string_equal(run(doubles, "-i p=one.npz --repeat 3").out, "p.a.0: i32 = 8\n");
    assert_string_equal(run(doubles, "-i one.npz --repeat 3").out, "p.a.0: i32 = 8\n");
}

TEST(an_interrupted_run_resumes_to_the_bits_of_an_unbroken_one) {
    run_python(arena_printf(test_arena(),
                            "import os, re, signal, subprocess, time\n"
                            "vmc = ['xjit', 'run', '%s', '-d', 'cpu', '--set', 'WALKERS=16', '--quiet']\n"
                            "job = subprocess.Popen(vmc + '--repeat 1000000 --save-every 3 -o "
                            "part.npz'.split(), stderr=subprocess.PIPE, text=True)\n"
                            "while not os.path.exists('part.npz') and job.poll() is None: time.sleep(0.005)\n"
                            "job.send_signal(signal.SIGINT)\n"
                            "done = int(re.search(r'saved after (\\d+) of', job.communicate()[1])[1])\n"
                            "assert job.returncode == 130 and np.load('part.npz')['step'] == done\n"
                            "subprocess.check_call(vmc + '--repeat 5 -i part.npz -o part.npz'.split())\n"
                            "subprocess.check_call(vmc + f'--repeat {done + 5} -o whole.npz'.split())\n"
                            "part, whole = np.load('part.npz'), np.load('whole.npz')\n"
                            "assert len(whole) > 30 and 13 < whole['energy'] < 30\n"
                            "assert all(part[name].tobytes() == whole[name].tobytes() for name in whole)\n",
                            project_path("examples/vmc.xir")));
}

TEST(debug_print_shows_each_value_once_and_in_order_under_any_transform) {
    const char *source = "def step(c, x):\n"
                         "    debug.print('{} {x:6.2f} {{}} {}', c, {'k': [c, 'a']}, x=x)\n"
                         "    return c * x, None\n"
                         "def main():\n"
                         "    vmap(lambda row: debug.print('row {}', row))(arange(4).reshape(2, 2))\n"
                         "    return grad(lambda xs: scan(step, 1.0, xs)[0])(array([2.0, 3.0]))\n";
    const char *wanted =
        "row [0 1]\nrow [2 3]\n1.0   2.00 {} {'k': [1.0, 'a']}\n2.0   3.00 {} {'k': [2.0, 'a']}\n";
    assert_string_equal(run(source, "").err, wanted);
    assert_string_equal(run_command("xjit run p.xir -d cpu").err, wanted); /* from the cache */
    assert_string_equal(run_command("xjit dump p.xir > q.xir && xjit run q.xir -d interp").err, wanted);
    assert_string_equal(
        run_command("xjit compile p.xir -d cpu -o p.xjit > /dev/null && xjit run p.xjit -d cpu").err, wanted);
}

TEST(a_loop_that_unrolls_into_thousands_of_kernels_is_told_of_scan) {
    const char *source =
        "N = 1\ndef main(x: f32[8, 8]):\n    for _ in range(N):\n        x = barrier(x + 1)\n    return x";
    assert_string_equal(run(source, "--random-inputs --set N=1000").err, "");
    assert_contains(run(source, "--random-inputs --set N=2500").err,
                    "many from line 4. If a Python loop unrolled into them, write it with scan");
}
