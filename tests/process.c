/* The runtime in a real process: threads, fork, signals, floating-point modes and failing allocations. */
#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "runtime/cpu/machine.h"
#include "runtime/device.h"
#include "tests/harness/programs.h"
#include "tests/support/failing_heap.h"

#ifdef __SANITIZE_THREAD__
/* LLVM is not instrumented, so the atomics that guard its lazily made objects look like races. */
const char *__tsan_default_suppressions(void) { return "race:libLLVM"; }
#endif

/* Large enough for the pool, with a loop, scratch and a constant. Gives 3 * (x + 6) * 2**17. */
static const char SUMS[] = "def main(x: i32):\n"
                           "    add = lambda c, k: (c + barrier(full(2**17, x + 3 * k)), None)\n"
                           "    return sum(scan(add, zeros(2**17, i32), array([3, 1, 2]))[0])\n";

static xj_status run_sums(xj_device *device, xj_program *program, int32_t x) {
    xj_array *input = NULL, *output = NULL;
    int32_t got = 0;
    xj_status status = xj_array_from_host(device, XJ_I32, XJ_SCALAR_SHAPE, &x, &input);
    if (!status) status = xj_run(program, &input, 1, &output, 1);
    if (!status) status = xj_array_to_host(output, &got, sizeof got);
    xj_array_free(input);
    xj_array_free(output);
    return status || got == 3 * (x + 6) * (1 << 17) ? status : set_error(XJ_INTERNAL, "%d gave %d", x, got);
}

static void close_device(void *device) { xj_device_close(device); }

static xj_device *cpu_with(int threads) {
    xj_device *device;
    assert_ok(xj_device_open_with("cpu", &(xj_device_options){sizeof(xj_device_options), threads}, &device));
    arena_defer(test_arena(), close_device, device);
    return device;
}

typedef struct {
    pthread_t thread;
    xj_device *device;
    xj_program *program;
    int first;
    xj_status status;
} Caller;

static void *call_repeatedly(void *argument) {
    Caller *caller = argument;
    xj_graph *graph = NULL;
    xj_program *own = NULL;
    caller->status = xj_graph_load_text(SUMS, strlen(SUMS), NULL, &graph);
    if (!caller->status) caller->status = xj_compile(graph, caller->device, NULL, &own);
    for (int i = 0; i < 40 && !caller->status; i++) {
        caller->status = run_sums(caller->device, i % 8 ? caller->program : own, caller->first + i);
        if (i == 20) xj_device_release_cached(caller->device);
    }
    xj_program_free(own);
    xj_graph_free(graph);
    return NULL;
}

static void call_from_threads(xj_device *device) {
    xj_program *program = compile_graph(device, load_xir(SUMS), NULL);
    Caller callers[6];
    for (int i = 0; i < COUNT_OF(callers); i++) {
        callers[i] = (Caller){.device = device, .program = program, .first = 100 * i};
        assert_int_equal(pthread_create(&callers[i].thread, NULL, call_repeatedly, &callers[i]), 0);
    }
    for (int i = 0; i < COUNT_OF(callers); i++) pthread_join(callers[i].thread, NULL);
    for (int i = 0; i < COUNT_OF(callers); i++) assert_int_equal(callers[i].status, XJ_OK);
}

TEST(many_threads_run_one_program_on_the_cpu) { call_from_threads(cpu_with(4)); }
TEST(many_threads_run_one_program_on_a_gpu) { call_from_threads(test_device("cuda")); }

static void mark_tasks(void *counts, int64_t begin, int64_t end, int worker) {
    for (int64_t i = begin; i < end; i++) ((int *)counts)[i] += worker >= 0 && worker < 5;
}

TEST(the_pool_does_each_task_once_and_then_sleeps) {
    Pool *pool = cpu_with(5)->pool;
    int counts[700] = {0};
    for (int count = 0; count <= COUNT_OF(counts); count++) pool_run(pool, count, mark_tasks, counts);
    for (int i = 0; i < COUNT_OF(counts); i++) assert_int_equal(counts[i], COUNT_OF(counts) - i);

    /* A thread that spins is always ready to run. */
    const char *awake = "grep -ls '(xjit worker) R' /proc/%d/task/*/stat";
    int tries = 0;
    while (run_command(awake, getpid()).out[0] && tries < 100) tries++;
    assert_true(tries < 100);
}

TEST(cgroup_quotas_limit_the_threads) {
    run_command(
        "mkdir -p v2/a/b v1/cpu/job && echo 'max 100000' > v2/a/b/cpu.max && echo '250000 100000' > "
        "v2/a/cpu.max"
        " && echo 400000 > v1/cpu/job/cpu.cfs_quota_us && echo 100000 > v1/cpu/job/cpu.cfs_period_us");
    assert_int_equal(cgroup_processors(temp_path("v2"), "0::/a/b\n"), 3);
    assert_int_equal(cgroup_processors(temp_path("v2"), "0::/\n"), INT_MAX);
    assert_int_equal(cgroup_processors(temp_path("v1"), "5:cpuset:/other\n3:cpu,cpuacct:/job\n0::/\n"), 4);
}

TEST(a_cgroups_memory_use_takes_in_the_groups_below_it) {
    run_command("mkdir -p v1/memory/job/step v2/job && echo 1000 | tee v1/memory/job/memory.limit_in_bytes > "
                "v2/job/memory.max\n"
                "printf 'rss 0\\ninactive_anon 1\\nactive_anon 2\\n' | tee v2/job/memory.stat > "
                "v1/memory/job/memory.stat\n"
                "printf 'total_inactive_anon 100\\ntotal_active_anon 200\\n' >> v1/memory/job/memory.stat");
    assert_int_equal(cgroup_memory_left(temp_path("v1"), "4:memory:/job/step\n0::/\n"), 700);
    assert_int_equal(cgroup_memory_left(temp_path("v2"), "0::/job\n"), 997);
}

TEST(affinity_limits_the_threads) {
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    int usable = usable_processors();
    sched_setaffinity(0, sizeof all, &all);
    assert_int_equal(usable, 1);
}

TEST(a_forked_child_runs_and_compiles_on_the_cpu) {
#ifdef __SANITIZE_THREAD__
    skip_because("ThreadSanitizer cannot start threads after a fork");
#endif
    xj_device *cpu = cpu_with(3);
    xj_graph *graph = load_xir(SUMS);
    xj_program *program = compile_graph(cpu, graph, NULL);
    assert_ok(run_sums(cpu, program, 1));
    pid_t child = fork();
    if (!child) {
        alarm(20);
        xj_program *again = NULL;
        bool failed = run_sums(cpu, program, 2) ||
                      xj_compile(graph, cpu, OPTIONS(.no_cache = true), &again) || run_sums(cpu, again, 3);
        xj_program_free(again), xj_program_free(program), xj_device_close(cpu);
        _exit(failed);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    assert_ok(run_sums(cpu, program, 4));
}

static xj_device *volatile to_interrupt;
static void interrupt_it(int signal) { (void)signal, xj_device_interrupt(to_interrupt); }

TEST_ON_DEVICES(a_signal_ends_an_endless_loop_and_later_runs_work) {
    static const char *const loops[] = {
        "def main():\n    return while_loop(lambda x: x > 0, lambda x: x * x, 1.0)\n",
        "def main():\n    return vmap(lambda x: while_loop(lambda x: x > 0, lambda x: x * x, "
        "x))(ones(300))\n",
        "def main():\n    return while_loop(lambda x: x[0] > 0, lambda x: x / max(x), ones(700))\n",
        "def main():\n    return while_loop(lambda x: x[0] > 0, sort, ones(50))\n",
        "def main():\n    return fori_loop(0, 2**30, lambda i, x: while_loop(lambda x: x > i, lambda x: x * "
        "x, x), 1.0)\n",
        "def main():\n    return fori_loop(0, 2**31 - 1, lambda i, x: sin(x), 1.0)\n",
    };
    to_interrupt = device;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt_it}, NULL);
    for (int i = 0; i < COUNT_OF(loops); i++) {
        xj_program *program = compile_graph(device, load_xir(loops[i]), NULL);
        for (int run = 0; run < 3; run++) { /* the later ones may be replays */
            xj_array *output = NULL;
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
            xj_status status = xj_run(program, NULL, 0, &output, 1);
            setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
            assert_error(status, XJ_INTERRUPTED, "interrupted");
            assert_null(output);
        }
    }
    signal(SIGALRM, SIG_DFL);
    assert_xir_gives(device, "def main():\n    return fori_loop(0, 3, lambda i, x: x * 2, 1.0)\n", 0, 8);
}

TEST(the_callers_floating_point_mode_neither_matters_nor_changes) {
    static const char source[] =
        "def main(x: f32[300000]):\n    return x / 3 + 1 / array(7.0), x * 1e-40, 1 / (x * 0)\n";
    Outputs expected = run_xir(test_device("interp"), source, NULL);
    xj_graph *graph = load_xir(source);
    xj_device *devices[] = {cpu_with(3), test_device("interp")};
    for (int i = 0; i < COUNT_OF(devices); i++) {
        xj_array *input, *outputs[3] = {NULL};
        xj_program *program = compile_graph(devices[i], graph, NULL);
        assert_ok(xj_inputs_bind(NULL, program, &input, 1));

        fesetround(FE_UPWARD);
        feclearexcept(FE_ALL_EXCEPT);
        feenableexcept(FE_DIVBYZERO);
        _mm_setcsr(_mm_getcsr() | 0x8040); /* flushes subnormals */
        FloatMode odd = float_mode();
        bool failed = xj_compile(graph, devices[i], OPTIONS(.no_cache = true), &program) ||
                      xj_run(program, &input, 1, outputs, 3);
        FloatMode after = float_mode();
        fesetenv(FE_DFL_ENV);

        assert_false(failed);
        assert_true(after.sse == odd.sse && after.x87 == odd.x87);
        for (int k = 0; k < 3; k++) {
            assert_int_equal(
                memcmp(xj_array_data(outputs[k]), expected.at[k].data, xj_array_bytes(outputs[k])), 0);
            xj_array_free(outputs[k]);
        }
        xj_array_free(input);
        xj_program_free(program);
    }
}

/* What building a graph, printing it, and reading and printing a number give. */
static const char *numbers_as_text(xj_device *device) {
    xj_graph *g = xj_graph_new();
    xj_value x = xj_input(g, "x", XJ_F32, XJ_SCALAR_SHAPE);
    xj_output(g, "y", xj_add(xj_mul(x, xj_scalar(g, 0.7)), xj_scalar(g, 1e-40)));
    xj_inputs *inputs = NULL;
    xj_program *program = NULL;
    xj_array *input = NULL;
    char *graph = NULL, *json = NULL;
    bool failed = xj_dump(g, device, NULL, XJ_STAGE_GRAPH, &graph) || xj_compile(g, device, NULL, &program) ||
                  xj_inputs_new(NULL, &inputs) || xj_inputs_add_number(inputs, "x", "0.7") ||
                  xj_inputs_bind(inputs, program, &input, 1) || xj_array_format(input, XJ_FORMAT_JSON, &json);
    const char *text =
        arena_printf(test_arena(), "%s%s", failed ? "" : graph, failed ? xj_last_error() : json);
    xj_text_free(graph), xj_text_free(json);
    xj_array_free(input), xj_inputs_free(inputs), xj_program_free(program), xj_graph_free(g);
    return text;
}

TEST(the_callers_rounding_and_locale_do_not_change_numbers) {
    xj_device *interp = test_device("interp");
    const char *expected = numbers_as_text(interp);
    assert_contains(expected, "0.699999988");
    fesetround(FE_UPWARD);
    const char *rounded = numbers_as_text(interp);
    fesetenv(FE_DFL_ENV);
    assert_string_equal(rounded, expected);

    static const char definition[] =
        "LC_NUMERIC\ndecimal_point \",\"\nthousands_sep \"\"\ngrouping -1\nEND LC_NUMERIC\n";
    run_command("localedef -c -i %s ./comma", temp_file("definition", definition, strlen(definition)));
    setenv("LOCPATH", temp_path(""), 1);
    bool found = setlocale(LC_NUMERIC, "comma");
    unsetenv("LOCPATH");
    if (!found) skip_because("localedef cannot make a locale here");
    locale_t own = uselocale(LC_GLOBAL_LOCALE);
    const char *localised = numbers_as_text(interp);
    Phrase half = phrase_printf("%g", 0.5);
    uselocale(own);
    (void)setlocale(LC_NUMERIC, "C");
    assert_string_equal(half.at, "0,5");
    assert_string_equal(localised, expected);
}

TEST_ON_DEVICES(a_warm_run_allocates_nothing) {
    if (device->backend->interprets || device->target.emulated) skip_because("it allocates as it goes");
    xj_program *program = compile_graph(
        device, load_xir("def main(x: f32[64, 64]):\n    return cumsum(x.T @ x, axis=0)\n"), NULL);
    xj_array *array;
    assert_ok(xj_array_new(device, XJ_F32, XJ_SHAPE(64, 64), &array));
    assert_ok(xj_run(program, &array, 1, &array, 1));
    int64_t allocated = device->info.allocated_bytes;
    heap_fail_after(0);
    xj_status status = xj_run(program, &array, 1, &array, 1);
    assert_false(heap_stop_failing());
    assert_ok(status);
    assert_int_equal(device->info.allocated_bytes, allocated);
    xj_array_free(array);
}

TEST(each_allocation_may_fail_in_turn) {
    xj_graph *graph = load_xir(SUMS);
    for (int round = 0; round < 3; round++) {
        long successes = 0;
        for (bool failed = true; failed; successes++) {
            xj_device *own = NULL;
            xj_program *program = NULL;
            heap_fail_after(successes);
            xj_status status = xj_device_open(round ? "cpu" : "interp", &own);
            if (!status) status = xj_compile(graph, own, OPTIONS(.no_cache = round == 1), &program);
            if (!status) status = run_sums(own, program, 5);
            failed = heap_stop_failing();
            if (status) assert_error(status, XJ_OUT_OF_MEMORY, "memory");
            assert_true(failed || !status);
            xj_program_free(program);
            if (own) assert_int_equal(own->info.allocated_bytes + own->info.cached_bytes, 0);
            xj_device_close(own);
        }
        assert_true(successes > 5);
    }
}

TEST(memory_stays_flat_over_many_rounds) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip_because("a sanitizer holds on to freed memory");
#endif
    CommandResult result = run_command("%s cpu 100 1000 1000000", built_path("programs/endurance"));
    assert_contains(result.out, "flat");
    assert_int_equal(result.status, 0);
}
