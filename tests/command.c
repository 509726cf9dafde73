/* The xjit command, as a user at a shell meets it. */
#include "tests/harness/harness.h"

#include <string.h>

static void write_program(const char *source) { temp_file("p.xir", source, strlen(source)); }

static const char *output_of(const char *arguments) {
    CommandResult result = run_command("XJIT_DEVICE=interp xjit %s", arguments);
    if (result.status || *result.err)
        fail_msg("xjit %s: status %d\n%s", arguments, result.status, result.err);
    return result.out;
}

static void assert_refused(const char *arguments, int status, const char *message_part) {
    CommandResult result = run_command("XJIT_DEVICE=interp xjit %s", arguments);
    assert_contains(result.err, message_part);
    assert_int_equal(result.status, status);
    assert_string_equal(result.out, "");
}

static const char scaled[] = "def main(x: f32[n], scale: f32):\n    return {'y': x * scale}\n";

TEST(outputs_are_printed_with_their_names_and_types) {
    write_program("def main():\n"
                  "    return {'a': arange(4).reshape(2, 2), 'b': array(0.1), 'c': array([True]), 'd': "
                  "zeros((0, 2))}\n");
    assert_string_equal(
        output_of("run p.xir"),
        "a: i32[2, 2] =\n[[0 1]\n [2 3]]\nb: f32 = 0.1\nc: bool[1] = [True]\nd: f32[0, 2] = []\n");
}

TEST(values_are_laid_out_as_numpy_prints_them) {
    write_program("def main(x):\n    return x\n");
    run_python(
        "import subprocess\n"
        "r = np.random.default_rng(0)\n"
        "for x in (r.random((40, 50), 'f4'), r.standard_normal(30), r.standard_normal((7, 8, 30)) * 1e9,\n"
        "          np.arange(-5, 2000), np.array([1, 2.5, np.nan, -np.inf], 'f4'), r.random(20) > 0.5,\n"
        "          np.array([1e-5, 1.0]), np.array([0, 2**64 - 1], 'u8'), np.array([0.1, 10], 'f2')):\n"
        "    np.save('x.npy', x)\n"
        "    out = subprocess.check_output('xjit run p.xir -d interp -i x.npy'.split(), text=True)\n"
        "    assert out.split('=', 1)[1].strip() == str(x), f'\\n{out}\\n{x}'\n");
}

TEST(inputs_come_from_files_archives_and_numbers) {
    write_program(scaled);
    run_python("np.save('x.npy', np.array([1, 2], 'f4'))\n"
               "np.save('a=b.npy', np.array([3], 'f4'))\n"
               "np.savez('all.npz', x=np.array([5], 'f4'), scale=np.float32(2), junk=np.array([{}]))\n");
    assert_string_equal(output_of("run p.xir -i x=x.npy -i scale=0.5"), "y: f32[2] = [0.5 1. ]\n");
    assert_string_equal(output_of("run p.xir -i x.npy --input=scale=-1"), "y: f32[2] = [-1. -2.]\n");
    assert_string_equal(output_of("run p.xir -i x=a=b.npy -i scale=1"), "y: f32[1] = [3.]\n");
    assert_string_equal(output_of("run p.xir -i all.npz"), "y: f32[1] = [10.]\n");
    assert_string_equal(output_of("run p.xir -i all.npz -i scale=3"), "y: f32[1] = [15.]\n");
    assert_string_equal(run_command("cat all.npz | xjit run p.xir -d interp -i /dev/stdin").out,
                        "y: f32[1] = [10.]\n");
    assert_refused("run p.xir -i x.npy", 1, "'scale' (f32");
    assert_refused("run p.xir -i x=x.npy -i x=x.npy", 1, "given twice");
    assert_refused("run p.xir -i x=absent.npy", 1, "cannot read absent.npy");
    assert_refused("run p.xir -i x=p.xir", 1, "not a .npy");
    assert_refused("run p.xir -i all.npz -i scael=3", 1, "scael");
}

TEST(a_member_that_cannot_be_read_says_why_when_it_is_needed) {
    run_python("np.savez('all.npz', x=np.array([{}]), scale=np.float32(2))");
    write_program(scaled);
    assert_refused("run p.xir -i all.npz", 1, "pickled");
}

TEST(a_name_in_two_archives_matters_only_if_the_program_needs_it) {
    run_python("np.savez('a.npz', x=np.ones(1, 'f4'), step=1); np.savez('b.npz', scale=2, step=2)\n"
               "np.savez('c.npz', scale=3)");
    write_program(scaled);
    assert_string_equal(output_of("run p.xir -i a.npz -i b.npz"), "y: f32[1] = [2.]\n");
    assert_refused("run p.xir -i a.npz -i b.npz -i c.npz", 1, "both b.npz and c.npz");
    assert_string_equal(output_of("run p.xir -i a.npz -i b.npz -i c.npz -i scale=4"), "y: f32[1] = [4.]\n");
}

TEST(a_number_is_rounded_to_its_parameter_but_may_not_overflow) {
    write_program("def main(x: f16):\n    return x\n");
    assert_string_equal(output_of("run p.xir -i x=0.1"), "out: f16 = 0.1\n");
    assert_string_equal(output_of("run p.xir -i x=-inf"), "out: f16 = -inf\n");
    assert_refused("run p.xir -i x=1e9", 1, "to inf");
}

TEST(a_file_is_not_kept_in_memory_beside_its_array) {
#ifdef XJIT_SANITIZED
    skip_because("a sanitizer takes memory of its own");
#endif
    write_program("def main(x):\n    return x[-1]\n");
    run_python("import subprocess\n"
               "def peak(count):\n"
               "    np.savez('x.npz', x=np.ones(count, 'u1'))\n"
               "    script = 'xjit run p.xir -d cpu -i x.npz >/dev/null; exec python3 -Sc \"$0\"'\n"
               "    ask = 'import resource as r; print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss << 10)'\n"
               "    return int(subprocess.check_output(['sh', '-c', script, ask]))\n"
               "assert peak(2**27) - peak(2) < 1.1 * 2**27\n");
}

TEST(an_input_is_converted_unasked_only_if_no_value_changes) {
    write_program("def main(labels: u8[2]):\n    return labels\n");
    run_python("np.save('fits.npy', [0, 255]); np.save('below.npy', np.array([1, -1], 'i1'))");
    assert_string_equal(output_of("run p.xir -i labels=fits.npy"), "out: u8[2] = [  0 255]\n");
    assert_refused("run p.xir -i labels=below.npy", 1, "declared u8 but given as i8");
    assert_refused("run p.xir -i labels=below.npy", 1, "--cast-inputs");
    assert_string_equal(output_of("run p.xir -i labels=below.npy --cast-inputs"), "out: u8[2] = [  1 255]\n");
}

TEST(what_one_run_saves_is_a_dict_for_the_next) {
    write_program("def main():\n    return {'w': arange(3.0).astype(bf16), 'b': array(10.0)}\n");
    output_of("run p.xir -o weights.safetensors");
    write_program("def main(weights: dict):\n    return weights['w'] + weights['b']\n");
    assert_contains(output_of("run p.xir -i weights.safetensors"), "[10. 11. 12.]");
    assert_contains(output_of("run p.xir -i weights=weights.safetensors"), "[10. 11. 12.]");
}

TEST(random_inputs_follow_their_seed) {
    write_program(scaled);
    const char *first = output_of("run p.xir --set n=4 --random-inputs=7");
    assert_string_equal(output_of("run p.xir --set n=4 --random-inputs=7"), first);
    assert_string_not_equal(output_of("run p.xir --set n=4 --random-inputs"), first);
}

TEST(wrong_usage_exits_with_2_and_names_the_fault) {
    static const char *const cases[][2] = {{"", "usage:"},
                                           {"p.xir", "xjit run p.xir"},
                                           {"run", "needs a program"},
                                           {"run p.xir q.xir", "'q.xir'"},
                                           {"run p.xir --frobnicate", "--frobnicate"},
                                           {"run p.xir --blame", "does not take --blame"},
                                           {"run p.xir -o", "needs a value"},
                                           {"run p.xir -o y.txt", ".safetensors"},
                                           {"run p.xir -d tpu", "tpu"},
                                           {"run p.xir --precision fp8", "bf16x3"},
                                           {"run p.xir --precision tf32,bf16", "xjit compare"},
                                           {"run p.xir --compute i32", "f16, bf16"},
                                           {"run p.xir --threads 0", "from 1"},
                                           {"run p.xir --set N", "NAME=VALUE"},
                                           {"run p.xir --json=yes", "takes no value"},
                                           {"compare p.xir --budget -1", "positive"},
                                           {"dump p.xir --stage bytecode", "optimized"},
                                           {"dump p.xir --target sm_10", "sm_61"},
                                           {"explain p.xir --target arm", "x86-64"},
                                           {"cache wipe", "show or clear"}};
    write_program("def main():\n    return zeros(1)\n");
    for (int i = 0; i < COUNT_OF(cases); i++) assert_refused(cases[i][0], 2, cases[i][1]);
}

TEST(a_failed_write_exits_with_1_and_leaves_the_old_file) {
    write_program("def main():\n    return zeros(100000), ones(2)\n");
    assert_refused("run p.xir -o absent/y.npz", 1, "cannot write absent/y.npz");
    assert_refused("run p.xir -o y.npy", 1, "2 outputs");
    assert_refused("run p.xir >/dev/full", 1, "No space left");
    CommandResult result = run_command("echo old >y.npz; (ulimit -f 8; xjit run p.xir -d interp -o y.npz)");
    assert_int_equal(result.status, 1);
    assert_contains(result.err, "cannot write y.npz");
    assert_string_equal(run_command("cat y.npz; ls -A | grep xjit").out, "old\n");
}

TEST(ctrl_c_ends_an_endless_loop_with_130) {
    write_program("def main():\n    return while_loop(lambda x: x > 0, lambda x: x + 1, array(1.0))\n");
    CommandResult result =
        run_command("timeout --preserve-status -k 20 -s INT 1 xjit run p.xir -d cpu -o y.npy");
    assert_int_equal(result.status, 130);
    assert_string_equal(run_command("ls").out, "p.xir\n");
}

TEST(a_request_to_end_during_a_save_leaves_no_draft) {
    write_program("def main():\n    return zeros(2**24)\n");
    run_python(
        "import glob, os, signal as s, subprocess\n"
        "for number, prefix in [(n, 'env --default-signal') for n in (s.SIGTERM, s.SIGHUP, s.SIGUSR1, "
        "s.SIGRTMIN)] + [(s.SIGHUP, 'nohup')]:\n"
        "    run = subprocess.Popen(f'{prefix} xjit run p.xir -d cpu -o y.npz'.split())\n"
        "    while not glob.glob('.xjit-*') and run.poll() is None: pass\n"
        "    run.send_signal(number)\n"
        "    assert run.wait() in (0, -number * (prefix != 'nohup')) and not glob.glob('.xjit-*'), number\n"
        "    os.remove('y.npz')\n");
}

TEST(no_report_replaces_a_program_or_an_input) {
    write_program(scaled);
    run_python("np.save('x.npy', np.ones(2, 'f4'))");
    run_command(
        "cp p.xir program; cp x.npy data; ln -s data soft.svg; ln program hard.svg; ln -s program link.npy");
    const char *before = run_command("cat * | cksum").out;
    assert_refused("explain p.xir --set n=2 -d cpu --svg p.xir", 2, "would replace the program p.xir");
    assert_refused("explain program --set n=2 -d cpu --svg hard.svg", 2, "would replace the program");
    assert_refused("compare program -i x=data --svg soft.svg", 2, "would replace the input data");
    assert_refused("compare program -i x=data --svg x.npy", 2, "would replace a program or an array file");
    assert_refused("run program -i x=data -i scale=1 -o link.npy", 2, "would replace the program");
    assert_string_equal(run_command("cat * | cksum").out, before);
    output_of("run p.xir -i x.npy -i scale=2 -o x.npy");
    assert_contains(output_of("run p.xir -i x.npy -i scale=2"), "[4. 4.]");
}

/* The loop goes on, in several threads, while the last element of x is 1. */
static CommandResult change_input_during_run(const char *change) {
    write_program("def main(x):\n"
                  "    return while_loop(lambda y: y[-1] > 0, lambda y: x * (y > -1), x)[-1]\n");
    run_python("np.save('x.npy', np.ones(2**22, 'f4'))");
    return run_command(
        "timeout 60 sh -c 'echo $$ >pid; exec xjit run p.xir -d cpu --threads 4 -i x.npy' &\n"
        "until [ \"$(grep -c x.npy /proc/$(cat pid)/maps)\" = 2 ]; do kill -0 $! || exit; done 2>/dev/null\n"
        "sleep 0.1; %s; wait $!",
        change);
}

TEST(an_input_that_changes_while_it_is_in_use_is_named) {
    CommandResult result = change_input_during_run("truncate -s 4M x.npy");
    assert_contains(result.err, "error: x.npy was cut short while it was in use");
    assert_int_equal(result.status, 1);
    result = change_input_during_run(
        "dd if=/dev/zero of=x.npy bs=4 count=1 seek=$((31 + (1 << 22))) conv=notrunc status=none");
    assert_contains(result.err, "warning: x.npy was written to while it was in use");
}

TEST(json_is_valid_whatever_the_bytes_of_a_path) {
    run_python("import json, os, subprocess\n"
               "name = b'\\xff\\xc3(\\xc0\\xaf\\xed\\xa0\\x80\\xf4\\x90\\x80\\x80\\xe2\\x82 "
               "caf\\xc3\\xa9\\xe2\\x82\\xac\\xf0\\x9f\\x98\\x80'\n"
               "os.environb[b'XJIT_CACHE_DIR'] = os.getcwdb() + b'/' + name\n"
               "open(name + b'.xir', 'w').write('def main(x: f32[2]): return x + 1')\n"
               "for words in ['cache'], ['doctor'], ['explain', name + b'.xir', '-d', 'cpu']:\n"
               "    text = str(json.loads(subprocess.run(['xjit', *words, '--json'], "
               "stdout=subprocess.PIPE).stdout.decode()))\n"
               "    assert len(words) > 1 or '\\ufffd caf\\u00e9\\u20ac\\U0001f600' in text, text\n");
}

TEST(ctrl_c_ends_a_save_that_waits_on_a_pipe) {
    write_program("def main():\n    return zeros(2**20)\n");
    CommandResult result = run_command(
        "mkfifo unopened.npy unread.npy; exec 3<>unread.npy\n"
        "for pipe in *.npy; do\n"
        "  (timeout --preserve-status -k 20 -s INT 1 xjit run p.xir -d interp -o $pipe; echo $?) &\n"
        "done; wait");
    assert_string_equal(result.out, "130\n130\n");
}

TEST(a_rank_may_name_a_policy_and_a_saved_program) {
    write_program("def main(x):\n    return {'x': x + 1}\n");
    CommandResult result = run_command(
        "mv p.xir p0.xir; echo {} >0.json\n"
        "xjit compile 'p{rank}.xir' -d cpu -i x=1 --policy '{rank}.json' -o 'p{rank}.xjit' && ls *.xjit\n"
        "for runs in 1 2; do xjit run 'p{rank}.xjit' -d cpu -i x=1 --repeat $runs; done");
    assert_string_equal(result.out, "p0.xjit\nx: i32 = 2\nx: i32 = 3\n");
}

TEST(a_compile_leaves_no_progress_on_the_terminal) {
    run_python("import os, pty, subprocess\n"
               "screen, terminal = pty.openpty()\n"
               "job = subprocess.Popen('xjit compile /dev/stdin -d cpu -o p.xjit'.split(),\n"
               "    stdin=subprocess.PIPE, stderr=terminal, env={**os.environ, 'TERM': 'xterm'})\n"
               "while b'compiling' not in os.read(screen, 4096): pass\n"
               "job.communicate(b'def main():\\n    return zeros(1)')\n"
               "os.write(terminal, b'$')\n"
               "shown = b''\n"
               "while not shown.endswith(b'$'): shown += os.read(screen, 4096)\n"
               "assert job.returncode == 0 and shown.endswith(b'\\r\\x1b[K$'), shown\n");
}

TEST(slow_kernels_that_are_folded_add_up_their_runs) {
    write_program("def main(x: f32[64]):\n    return exp(fori_loop(0, 5, lambda i, c: exp(c), x))\n");
    CommandResult result = run_command("xjit bench p.xir -d cpu --fusion none --top 9 --seconds 0.001 |"
                                       "awk '$2 == \"map\" { print $4 }'");
    assert_contains(result.out, "6\n");
}

TEST(every_json_report_is_one_object_with_its_fixed_keys) {
    write_program("def main(x: f32[8, 8]):\n    return {'a\"\\\\b': sum(x @ x) / 0, 'n': arange(2)}\n");
    run_python("import json, subprocess\n"
               "def ask(words): return json.loads(subprocess.run(['xjit', *words.split(), '--json'],\n"
               "    stdout=subprocess.PIPE).stdout, parse_constant=lambda name: 1 / 0)\n"
               "outputs = ask('run p.xir -d cpu --random-inputs')['outputs']\n"
               "assert outputs['a\"\\\\b'] == {'dtype': 'f32', 'shape': [], 'values': 'inf'}\n"
               "assert outputs['n']['values'] == [0, 1]\n"
               "bench = ask('bench p.xir -d cpu --seconds 0.001')\n"
               "assert 0 < bench['compile_ms'] < bench['first_ms'] and bench['median_ms'] > 0\n"
               "assert bench['device'] == 'cpu' and bench['peak_bytes'] >= 256 and bench['random_inputs']\n"
               "explain = ask('explain p.xir -d cpu')\n"
               "assert len(explain['kernels']) == bench['kernels'] and explain['cuts'][0]['reason']\n"
               "rows = ask('compare p.xir -d cpu,interp --math strict,fast --seconds 0.001')['rows']\n"
               "assert [(r['device'], r['math'], r['rel_error']) for r in rows[1:3]] == \\\n"
               "    [('cpu', 'fast', 0), ('interp', 'strict', 0)]\n"
               "assert 'cpu' in [device['name'] for device in ask('devices')['devices']]\n"
               "assert ask('doctor')['checks'][0]['health'] == 'ok' and ask('cache')['limit_bytes'] > 0\n");
}

TEST(the_cache_fills_unless_told_not_to_and_can_be_cleared) {
    write_program("def main():\n    return sin(arange(3.0))\n");
    CommandResult result = run_command("export XJIT_CACHE_DIR=$PWD/cache XJIT_DEVICE=cpu\n"
                                       "for step in 'run p.xir --no-cache' 'run p.xir' 'cache clear'; do\n"
                                       "  xjit $step >/dev/null && xjit cache | grep -o '[0-9]* program'\n"
                                       "done");
    assert_string_equal(result.out, "0 program\n1 program\n0 program\n");
}

TEST(ptx_is_dumped_without_a_gpu) {
    write_program(scaled);
    assert_contains(output_of("dump p.xir --set n=9 --stage ptx --target sm_61"), ".target sm_61");
}

TEST(the_manuals_and_the_completion_know_every_flag) {
    CommandResult result = run_command(
        "cd '%s' && manual=$(MANWIDTH=200 man --warnings -E ascii -l packaging/xjit.1) || exit 77\n"
        "for command in run compile bench explain compare dump; do xjit $command --help; done | grep -oE -- "
        "'--[a-z-]+' |\n"
        "sort -u | while read flag; do\n"
        "  echo \"$manual\" | grep -q -- $flag && grep -q -- $flag docs/command.md || echo $flag\n"
        "done\n"
        "bash -c '. packaging/completion.bash; for word in --bl \"--math strict,f\"; do\n"
        "  COMP_WORDS=(xjit compare $word); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _xjit; echo $COMPREPLY; "
        "done'",
        project_path(""));
    if (result.status == 77) skip_because("man, or the manual page, is not here");
    assert_string_equal(result.err, "");
    assert_string_equal(result.out, "--blame\nstrict,fast\n");
}
