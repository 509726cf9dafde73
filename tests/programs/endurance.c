/* endurance DEVICE COMPILES CACHED_COMPILES RUNS
 *
 * Makes that many compile-run-free rounds, without and with the cache, and then that many runs. Fails if the
 * process or the device grew after the first tenth of any of them. */
#include <stdio.h>
#include <stdlib.h>
#include <xjit.h>

enum { ALLOWED_GROWTH_KIB = 256 };

static xj_device *device;
static xj_program *kept;
static xj_array *input;

static void must(xj_status status) {
    if (!status) return;
    fprintf(stderr, "%s\n", xj_last_error());
    exit(1);
}

static xj_program *compile(double factor, bool no_cache) {
    xj_graph *g = xj_graph_new();
    xj_output(g, "y", xj_mul(xj_input(g, "x", XJ_F32, XJ_SCALAR_SHAPE), xj_scalar(g, factor)));
    xj_program *program;
    must(xj_compile(g, device, &(xj_compile_options){sizeof(xj_compile_options), .no_cache = no_cache},
                    &program));
    xj_graph_free(g);
    return program;
}

static void run(xj_program *program) {
    xj_array *output = NULL;
    must(xj_run(program, &input, 1, &output, 1));
    xj_array_free(output);
}

static void round_of(int phase, long number) {
    xj_program *program = phase == 2 ? kept : compile(phase ? 2 : (double)number, phase == 0);
    run(program);
    if (program != kept) xj_program_free(program);
}

/* A thread's heap grows when it first compiles, and a lone kernel seldom falls to a worker. So give them
 * many. */
static void warm_workers(void) {
    xj_graph *g = xj_graph_new();
    for (int n = 1; n <= 32; n++) {
        char name[8];
        snprintf(name, sizeof name, "x%d", n);
        xj_output(g, name, xj_exp(xj_input(g, name, XJ_F32, XJ_SHAPE(n))));
    }
    xj_program *program;
    must(
        xj_compile(g, device, &(xj_compile_options){sizeof(xj_compile_options), .no_cache = true}, &program));
    xj_program_free(program);
    xj_graph_free(g);
}

static long used_kib(void) {
    char line[256] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file)) exit(1);
    fclose(file);
    char *next = line;
    long pages[3]; /* mapped, resident, and resident from files */
    for (int i = 0; i < 3; i++) pages[i] = strtol(next, &next, 10);
    xj_device_info info = XJ_INIT(xj_device_info);
    must(xj_device_get_info(device, &info));
    return 4 * (pages[1] - pages[2]) + (info.allocated_bytes + info.cached_bytes) / 1024;
}

int main(int argc, char **argv) {
    static const char *const phases[] = {"compiles", "cached compiles", "runs"};
    if (argc != 5) return 2;
    must(xj_device_open(argv[1], &device));
    must(xj_array_new(device, XJ_F32, XJ_SCALAR_SHAPE, &input));
    warm_workers();
    kept = compile(3, true);
    bool flat = true;
    for (int phase = 0; phase < 3; phase++) {
        long count = strtol(argv[2 + phase], NULL, 10), early = used_kib();
        for (long i = 0; i < count; i++) {
            if (i == count / 10) early = used_kib();
            round_of(phase, i);
        }
        long late = used_kib();
        printf("%ld %s: from %ld KiB to %ld KiB\n", count, phases[phase], early, late);
        flat &= late - early <= ALLOWED_GROWTH_KIB;
    }
    xj_program_free(kept);
    xj_array_free(input);
    xj_device_close(device);
    puts(flat ? "flat" : "it grew");
    return !flat;
}
