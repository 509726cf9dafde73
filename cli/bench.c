/* xjit bench: times a program. */
#include "cli/cli.h"

static xj_status bench(const Job *job, xj_device *device) {
    xj_compile_options compile = compile_options(job->options);
    xj_bench_options options = {.size = sizeof options,
                                .compile = &compile,
                                .inputs = job->inputs,
                                .trace_ms = job->trace_ms,
                                .seconds = job->options->seconds,
                                .kernels = job->options->kernels};
    xj_report *report = NULL;
    show_progress("timing", NULL);
    xj_status status = xj_bench(job->graph, device, &options, &report);
    if (!status) present(job->options, report);
    return status;
}

xj_status command_bench(const Options *options) { return do_job(options, true, bench); }
