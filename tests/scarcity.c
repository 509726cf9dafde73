/* Too little memory or stack ends in a result or an error, and never in a crash. */
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "base/stack.h"
#include "runtime/pool.h"
#include "tests/harness/programs.h"

static void skip_if_sanitized(void) {
#ifdef XJIT_SANITIZED
    skip_because("a sanitizer takes memory and stack of its own");
#endif
}

/* The compiler recurses along the chain, and LAPACK shares the matrix among its threads. */
static const char source[] = "def main(x: f32[99]):\n"
                             "    for i in range(400): x = x * x + i\n"
                             "    return x, linalg.det(eye(400))\n";

static void *use_every_part(void *status) {
    xj_graph *graph = NULL;
    xj_device *device = NULL;
    xj_program *program = NULL;
    xj_report *report = NULL;
    xj_array *input = NULL, *outputs[2] = {NULL};
    char *text = NULL;
    *(bool *)status =
        !xj_graph_load_text(source, strlen(source), NULL, &graph) && !xj_device_open("cpu", &device) &&
        !xj_compile(graph, device, OPTIONS(.no_cache = true), &program) &&
        !xj_inputs_bind(NULL, program, &input, 1) && !xj_run(program, &input, 1, outputs, 2) &&
        !xj_dump(graph, device, NULL, XJ_STAGE_PTX, &text) && !xj_explain(graph, device, NULL, &report);
    xj_text_free(text), xj_report_free(report), xj_array_free(input), xj_array_free(outputs[0]),
        xj_array_free(outputs[1]);
    xj_program_free(program), xj_device_close(device), xj_graph_free(graph);
    return NULL;
}

TEST(a_thread_with_a_small_stack_can_compile_and_run) {
    skip_if_sanitized();
    pthread_t thread;
    pthread_attr_t attributes;
    bool worked = false;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    assert_int_equal(pthread_create(&thread, &attributes, use_every_part, &worked), 0);
    pthread_join(thread, NULL);
    assert_true(worked);
}

typedef struct {
    sigset_t blocked;
    size_t stack_bytes;
    atomic_bool known;
} WorkerFacts;

/* The caller waits, so that the worker takes a task. */
static void examine_worker(void *context, int64_t begin, int64_t end, int worker) {
    (void)begin, (void)end;
    WorkerFacts *facts = context;
    pthread_attr_t attributes;
    if (worker && !pthread_getattr_np(pthread_self(), &attributes)) {
        pthread_attr_getstacksize(&attributes, &facts->stack_bytes);
        pthread_attr_destroy(&attributes);
        pthread_sigmask(SIG_BLOCK, NULL, &facts->blocked);
        facts->known = true;
    }
    for (int tries = 0; !facts->known && tries < 10000; tries++) usleep(1000);
}

TEST(workers_have_roomy_stacks_whatever_the_default_and_let_their_faults_be_handled) {
    pthread_attr_t usual, small;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    pthread_setattr_default_np(&small);
    WorkerFacts facts = {0};
    Pool *pool = pool_new(2);
    pool_run(pool, 2, examine_worker, &facts);
    pool_free(pool);
    pthread_setattr_default_np(&usual);
    assert_true(facts.stack_bytes >= ROOMY_STACK_BYTES);
    assert_true(sigismember(&facts.blocked, SIGTERM) && !sigismember(&facts.blocked, SIGBUS));
}

TEST(under_any_cap_on_memory_compiling_works_or_says_why_not) {
    skip_if_sanitized();
    CommandResult result = run_command("%s", built_path("programs/capped"));
    assert_string_equal(result.err, "");
    assert_int_equal(result.status, 0);
}

TEST(slow_nested_derivatives_stop_at_the_limit_on_tracing) {
    skip_if_sanitized();
    static const char nested[] =
        "def main(x: f32):\n    f = tanh\n    for i in range(60): f = grad(f)\n    return f(x)\n";
    temp_file("p.xir", nested, strlen(nested));
    CommandResult result = run_command("ulimit -v 2500000; xjit dump p.xir");
    assert_contains(result.err, "pass the limit of 1.5 GiB of memory");
    assert_int_equal(result.status, 1);
}
