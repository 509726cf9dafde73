/* call [DEVICE]
 *
 * The cost of one small call from C, waited for. On a GPU it is set beside an empty kernel, launched and
 * waited for through the bare driver. The two take turns, and each figure is the median of its batches. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xjit.h>

enum { BATCHES = 101, CALLS = 200 };

static xj_device *device;
static xj_program *program;
static xj_array *input, *output;

static int (*launch)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void *,
                     void **, void **);
static int (*synchronize)(void *);
static void *kernel, *stream;

static void must(int status) {
    if (!status) return;
    fprintf(stderr, "call: error %d: %s\n", status, xj_last_error());
    exit(1);
}

static void call_xjit(void) { must(xj_run(program, &input, 1, &output, 1) || xj_device_wait(device)); }
static void call_driver(void) {
    must(launch(kernel, 1, 1, 1, 32, 1, 1, 0, stream, NULL, NULL) || synchronize(stream));
}

static void prepare_driver(int id) {
    static const char ptx[] =
        ".version 7.0\n.target sm_61\n.address_size 64\n.visible .entry empty() { ret; }\n";
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY), *context, *module;
    must(((int (*)(void **, int))dlsym(driver, "cuDevicePrimaryCtxRetain"))(&context, id));
    must(((int (*)(void *))dlsym(driver, "cuCtxSetCurrent"))(context));
    must(((int (*)(void **, unsigned))dlsym(driver, "cuStreamCreate"))(&stream, 1));
    must(((int (*)(void **, const char *))dlsym(driver, "cuModuleLoadData"))(&module, ptx));
    must(((int (*)(void **, void *, const char *))dlsym(driver, "cuModuleGetFunction"))(&kernel, module,
                                                                                        "empty"));
    launch = dlsym(driver, "cuLaunchKernel");
    synchronize = dlsym(driver, "cuStreamSynchronize");
}

static double microseconds_per_call(void (*call)(void)) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < CALLS; i++) call();
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (1e6 * (double)(end.tv_sec - start.tv_sec) + 1e-3 * (double)(end.tv_nsec - start.tv_nsec)) / CALLS;
}

static int compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times) {
    qsort(times, BATCHES, sizeof *times, compare);
    return times[BATCHES / 2];
}

int main(int argc, char **argv) {
    xj_graph *g = xj_graph_new();
    xj_value x = xj_input(g, "x", XJ_F32, XJ_SHAPE(1024));
    xj_output(g, "y", xj_add(xj_mul(x, xj_scalar(g, 2)), xj_scalar(g, 1)));
    xj_device_info info = XJ_INIT(xj_device_info);
    must(xj_device_open(argc > 1 ? argv[1] : NULL, &device) || xj_device_get_info(device, &info) ||
         xj_compile(g, device, NULL, &program) || xj_array_new(device, XJ_F32, XJ_SHAPE(1024), &input));
    bool gpu = strcmp(info.platform, "cuda") == 0;
    if (gpu) prepare_driver(info.id);

    double ours[BATCHES], bare[BATCHES];
    for (int i = 0; i < BATCHES; i++) {
        ours[i] = microseconds_per_call(call_xjit);
        bare[i] = gpu ? microseconds_per_call(call_driver) : 0;
    }
    printf("%s: %.3f us a call\n", info.kind, median(ours));
    if (gpu) printf("a bare launch: %.3f us; ratio %.2f\n", median(bare), median(ours) / median(bare));

    xj_array_free(input);
    xj_array_free(output);
    xj_program_free(program);
    xj_device_close(device);
    xj_graph_free(g);
    return 0;
}
