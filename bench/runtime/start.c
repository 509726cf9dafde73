/* How soon a saved program gives its first result, with only the runtime: start model.xjit [FILE of
 * inputs...] Inputs that are not given are random. If SAVE names an array file, the first output goes there.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <xjit.h>

static double ms_of(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

static void check(xj_status status) {
    if (status) fprintf(stderr, "%s\n", xj_last_error()), exit(1);
}

int main(int argc, char **argv) {
    enum { MAX_PORTS = 1024, CALLS = 9 };
    static xj_array *in[MAX_PORTS], *out[MAX_PORTS];
    double before_main = ms_of(CLOCK_PROCESS_CPUTIME_ID), times[4 + CALLS] = {ms_of(CLOCK_MONOTONIC)},
           least = 1e9;
    xj_device *device;
    xj_program *program;
    xj_inputs *inputs;
    check(xj_device_open(NULL, &device));
    times[1] = ms_of(CLOCK_MONOTONIC);
    check(xj_program_open(argc > 1 ? argv[1] : NULL, device, NULL, &program));
    times[2] = ms_of(CLOCK_MONOTONIC);
    int input_count = xj_program_input_count(program), output_count = xj_program_output_count(program);
    if (input_count > MAX_PORTS || output_count > MAX_PORTS) return fputs("too many ports\n", stderr), 1;
    check(xj_inputs_new(&(xj_inputs_options){sizeof(xj_inputs_options), .random = true}, &inputs));
    for (int i = 2; i < argc; i++) check(xj_inputs_add_file(inputs, NULL, argv[i]));
    check(xj_inputs_bind(inputs, program, in, input_count));
    times[3] = ms_of(CLOCK_MONOTONIC);
    for (int i = 4; i < 4 + CALLS; i++) {
        check(xj_run(program, in, input_count, out, output_count) ?: xj_device_wait(device));
        times[i] = ms_of(CLOCK_MONOTONIC);
        if (times[i] - times[i - 1] < least) least = times[i] - times[i - 1];
    }
    printf(
        "ms: before main %.2f, device %.2f, program %.2f, inputs %.2f, first call %.2f, steady call %.2f\n",
        before_main, times[1] - times[0], times[2] - times[1], times[3] - times[2], times[4] - times[3],
        least);
    if (getenv("SAVE")) check(xj_file_save(getenv("SAVE"), (const char *[]){"out"}, out, 1));
    for (int i = 0; i < MAX_PORTS; i++) xj_array_free(in[i]), xj_array_free(out[i]);
    xj_inputs_free(inputs);
    xj_program_free(program);
    xj_device_close(device);
}
