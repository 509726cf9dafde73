/* xjit explain: lists a program's kernels, and why they are not fewer. */
#include "cli/cli.h"

static xj_status explain(const Job *job, xj_device *device) {
    xj_compile_options options = compile_options(job->options);
    xj_report *report = NULL;
    show_progress("planning", NULL);
    xj_status status = device ? xj_explain(job->graph, device, &options, &report)
                              : xj_explain_for_target(job->graph, job->options->target, &options, &report);
    if (!status) present(job->options, report);
    return status;
}

xj_status command_explain(const Options *options) { return do_job(options, !options->target, explain); }
