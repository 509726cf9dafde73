/* A client of release 0.1, built on that release's header. Never change it: the library must keep serving it. */
#include "xjit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(xj_status status) {
    if (!status) return;
    (void)fprintf(stderr, "%s\n", xj_last_error());
    exit(1);
}

int main(void) {
    xj_device *device = NULL;
    xj_device_options threads = XJ_INIT(xj_device_options);
    threads.threads = 1;
    check(xj_device_open_with("cpu", &threads, &device));
    struct {
        xj_device_info info;
        char after[64];
    } guarded = {XJ_INIT(xj_device_info), "intact"};
    check(xj_device_get_info(device, &guarded.info));
    printf("%s %d %s\n", guarded.info.platform, guarded.info.threads, guarded.after);

    xj_graph *g = xj_graph_new();
    xj_value x = xj_input(g, "x", XJ_F32, XJ_SHAPE(2, 2));
    xj_output(g, "y", xj_add(xj_matmul(x, x), xj_scalar(g, 1)));
    xj_compile_options options = XJ_INIT(xj_compile_options);
    options.precision = XJ_PRECISION_BF16;
    options.no_cache = true;
    xj_program *program = NULL;
    check(xj_compile(g, device, &options, &program));

    float given[] = {1, 2, 3, 257}, got[4];
    xj_array *in = NULL, *out = NULL;
    xj_wrap_options wrap = XJ_INIT(xj_wrap_options);
    wrap.read_only = true;
    check(xj_array_wrap(device, XJ_F32, XJ_SHAPE(2, 2), given, &wrap, &in));
    xj_run_options waited = XJ_INIT(xj_run_options);
    waited.wait = true;
    check(xj_run_with(program, &in, 1, &out, 1, &waited));
    check(xj_array_to_host(out, got, sizeof got));
    printf("%g %g %g %g\n", got[0], got[1], got[2], got[3]);

    xj_report *report = NULL;
    xj_compare_options compare = XJ_INIT(xj_compare_options);
    compare.precisions = (xj_precision[]){XJ_PRECISION_FULL, XJ_PRECISION_TF32};
    compare.precision_count = 2;
    compare.seconds = 0.001;
    check(xj_compare(g, &device, 1, &compare, &report));
    printf("%g %s\n", xj_report_number(report, "rows"), xj_report_string(report, "rows.1.precision"));

    xj_graph *bad = NULL;
    const char *text = "def main(x: f32[3]): return y";
    printf("%d\n", xj_graph_load_text(text, strlen(text), NULL, &bad) == XJ_INVALID_PROGRAM);
    xj_report_free(report);
    xj_array_free(in);
    xj_array_free(out);
    xj_program_free(program);
    xj_graph_free(g);
    xj_device_close(device);
    return 0;
}
