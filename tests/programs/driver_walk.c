/* driver_walk SCENARIO
 *
 * Uses the CUDA back end on the stand-in driver, and checks what the driver saw. It prints only failures. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/cuda/driver.h"
#include "runtime/program.h"
#include "tests/standin/driver.h"
#include "tests/support/failing_heap.h"

static Standin *gpu;
static xj_device *device;
static xj_program *program;
static xj_array *array;
static xj_device_options device_options = {sizeof device_options};

static void check(bool truth, const char *text, int line) {
    if (truth) return;
    fprintf(stderr, "line %d: %s (last error: %s)\n", line, text, xj_last_error());
    _exit(1);
}
#define CHECK(truth) check(truth, #truth, __LINE__)

static const char ONE_STEP[] = "def main(x: f32[64]):\n    return x + 1\n";
static const char EVERY_STEP[] =
    "def main(x: f32[64]):\n"
    "    y = fori_loop(0, 2, lambda i, y: barrier(flip(y) + 1), x + array(range(64)))\n"
    "    return cond(y[0] > 0, lambda: y * 2, lambda: barrier(flip(barrier(flip(y) + 1)) + 1) + y)\n";

static xj_status start_with(xj_graph *graph) {
    xj_status status = xj_device_open_with("cuda", &device_options, &device);
    if (!status) status = xj_compile(graph, device, NULL, &program);
    return status ? status : xj_array_new(device, XJ_F32, XJ_SHAPE(64), &array);
}

static xj_graph *load(const char *source) {
    xj_graph *graph;
    CHECK(!xj_graph_load_text(source, strlen(source), NULL, &graph));
    return graph;
}

static void start(const char *source) {
    xj_graph *graph = load(source);
    CHECK(!start_with(graph));
    xj_graph_free(graph);
}

static xj_status run(void) { return xj_run(program, &array, 1, &array, 1); }

static void free_all(void) {
    xj_device_close(device);
    xj_program_free(program);
    xj_array_free(array);
    device = NULL, program = NULL, array = NULL;
}

static void finish(void) {
    free_all();
    CHECK(gpu->objects == 0);
}

static void walk_wsl(char **arguments) {
    (void)arguments;
    Driver driver;
    unsetenv("XJIT_LIBCUDA");
    CHECK(strcmp(driver_files[0], "/usr/lib/wsl/lib/libcuda.so.1") == 0);
    CHECK(system("cp lib/libcuda.so.1 lib/other.so") == 0);
    gpu->gpus = 0;
    CHECK(!driver_open(&driver, (const char *[]){"libcuda.absent.1", "libcuda.so.1", "lib/other.so", NULL}));
    CHECK(driver.device_count == 1);
    CHECK(!driver_open(&driver, (const char *[]){"libcuda.so.1", "libm.so.6", NULL}));
    CHECK(driver.device_count == 0 && strstr(xj_last_error(), "sees no GPU"));
}

static void walk_target(char **arguments) {
    start("def main(x: f32[64]):\n"
          "    a = barrier(outer(tile(x, 16), tile(x, 16)))\n"
          "    return sum(softmax(a @ a.T) + (a.astype(bf16) @ a.astype(bf16)), axis=0)[:64]\n");
    CHECK(gpu->ptx_sm == strtol(arguments[0], NULL, 10) && gpu->ptx == strtol(arguments[1], NULL, 10));
    CHECK(device->sm == gpu->sm);
    for (int i = 0; i < 3; i++) CHECK(!run());
    CHECK(gpu->launches > 0 && (gpu->replays > 0) == (gpu->version >= 11040));
}

static void walk_replay(char **arguments) {
    (void)arguments;
    start("def main(x: f32[64]):\n    return fori_loop(0, 1000, lambda i, y: cumsum(y), x)\n");
    long waits = gpu->waits;
    CHECK(!run());
    CHECK(gpu->launches == 1000 && gpu->replays > 0 && gpu->waits == waits);
    finish();

    start("def main(x: f32[64]):\n    return barrier(flip(barrier(x + 1)) * 2) - x\n");
    xj_array *other;
    CHECK(!xj_array_new(device, XJ_F32, XJ_SHAPE(64), &other));
    gpu->launches = gpu->replays = 0;
    for (int i = 0; i < 5; i++)
        CHECK(!xj_run(program, &array, 1, &other, 1) && !xj_run(program, &other, 1, &array, 1));
    CHECK(gpu->launches == 30 && gpu->replays == 8);
    xj_array_free(other);
}

static void walk_no_graphs(char **arguments) {
    (void)arguments;
    device_options.no_cuda_graphs = true;
    start("def main(x: f32[64]):\n    return fori_loop(0, 1000, lambda i, y: cumsum(y), x)\n");
    CHECK(!run() && !run());
    CHECK(gpu->launches == 2000 && gpu->replays == 0);
}

static void walk_cache(char **arguments) {
    (void)arguments;
    start(EVERY_STEP);
    long links = gpu->links;
    xj_graph *graph = load(EVERY_STEP);
    xj_program_free(program);
    CHECK(!xj_compile(graph, device, NULL, &program) && !run());
    CHECK(gpu->links == links && program->times.cached);
    xj_graph_free(graph);
}

static void walk_memory(char **arguments) {
    (void)arguments;
    start(ONE_STEP);
    xj_array *large;
    long allocations = gpu->allocations;
    for (int i = 0; i < 5; i++) {
        CHECK(!xj_array_new(device, XJ_U8, XJ_SHAPE(15 << 20), &large));
        xj_array_free(large);
    }
    CHECK(gpu->allocations == allocations + 1);
    CHECK(!xj_array_new(device, XJ_U8, XJ_SHAPE(90 << 20), &large));
    CHECK(xj_array_new(device, XJ_U8, XJ_SHAPE(20 << 20), &(xj_array *){NULL}) == XJ_OUT_OF_MEMORY);
    CHECK(strstr(xj_last_error(), "needs 20.0 MiB, with 10.0 MiB free"));
    CHECK(!run());
    xj_array_free(large), xj_array_free(array), xj_program_free(program);
    array = NULL, program = NULL;
    CHECK(gpu->bytes == 0 && gpu->objects == 2); /* the context and a stream */
    CHECK(xj_array_wrap(device, XJ_F32, XJ_SHAPE(1), &(float){0}, NULL, &array) == XJ_INVALID_ARGUMENT);
}

static void walk_stream(char **arguments) {
    (void)arguments;
    start(ONE_STEP);
    CHECK(!xj_run_with(program, &array, 1, &array, 1,
                       &(xj_run_options){sizeof(xj_run_options), .stream = &gpu}));
    CHECK(strcmp(gpu->order, "RwlrW") == 0);
}

static void walk_lost(char **arguments) {
    start(ONE_STEP);
    CHECK(!run());
    gpu->every_result = strtol(arguments[0], NULL, 10);
    CHECK(xj_device_wait(device) == XJ_DEVICE_LOST && strstr(xj_last_error(), "until this process ends"));
    gpu->every_result = 0;
    CHECK(run() == XJ_DEVICE_LOST);
    CHECK(xj_array_to_host(array, (float[64]){0}, 256) == XJ_DEVICE_LOST);
}

static void walk_fork(char **arguments) {
    (void)arguments;
    setenv("XJIT_THREADS", "1", 1);
    start(ONE_STEP);
    CHECK(!run());
    pid_t child = fork();
    if (!child) {
        CHECK(run() == XJ_DEVICE_LOST && strstr(xj_last_error(), "forked"));
        free_all();
        CHECK(xj_device_open("cuda", &device) == XJ_UNAVAILABLE && strstr(xj_last_error(), "forked"));
        CHECK(!xj_device_open("auto", &device) && strcmp(device->info.name, "cpu") == 0);
        _exit(0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0 && !run());
}

/* Reaches every function of the driver that can fail. */
static xj_status use_everything(xj_graph *graph) {
    xj_run_options options = {sizeof options, .stream = &gpu, .wait = true};
    StepTime times[64] = {0};
    xj_device_info info = XJ_INIT(xj_device_info);
    xj_array *wrapped = NULL;
    xj_status status = start_with(graph);
    for (int i = 0; i < 3 && !status; i++) status = run();
    if (!status) status = xj_array_wrap(device, XJ_F32, XJ_SHAPE(64), xj_array_data(array), NULL, &wrapped);
    if (!status) status = xj_run_with(program, &array, 1, &wrapped, 1, &options);
    if (!status) status = program_time_steps(program, &array, &array, times);
    if (!status) status = xj_array_to_host(array, (float[64]){0}, 256);
    if (!status) status = xj_device_get_info(device, &info);
    xj_array_free(wrapped);
    return status;
}

static void fail_in_iteration(bool driver) {
    xj_graph *graph = load(EVERY_STEP);
    long successes = 0;
    for (bool failed = true; failed; successes++) {
        if (driver)
            gpu->fail_after = successes;
        else
            heap_fail_after(successes);
        xj_status status = use_everything(graph);
        failed = driver ? gpu->fail_after < 0 : heap_stop_failing();
        gpu->fail_after = -1;
        CHECK(!status || (failed && status == (driver ? XJ_DEVICE_ERROR : XJ_OUT_OF_MEMORY)));
        finish();
    }
    CHECK(successes > 10 && gpu->replays > 0);
    xj_graph_free(graph);
}

static void walk_calls(char **arguments) { (void)arguments, fail_in_iteration(true); }
static void walk_allocations(char **arguments) { (void)arguments, fail_in_iteration(false); }

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*walk)(char **arguments);
    } scenarios[] = {{"wsl", walk_wsl},
                     {"target", walk_target},
                     {"replay", walk_replay},
                     {"cache", walk_cache},
                     {"memory", walk_memory},
                     {"stream", walk_stream},
                     {"lost", walk_lost},
                     {"fork", walk_fork},
                     {"calls", walk_calls},
                     {"allocations", walk_allocations},
                     {"no_graphs", walk_no_graphs}};
    void *library = dlopen("libcuda.so.1", RTLD_LAZY);
    gpu = library ? dlsym(library, "standin") : NULL;
    CHECK(gpu && argc > 1);
    for (int i = 0; i < COUNT_OF(scenarios); i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0) continue;
        scenarios[i].walk(argv + 2);
        finish();
        return 0;
    }
    return 2;
}
