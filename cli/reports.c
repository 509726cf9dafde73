/* xjit explain and xjit bench; and printing and saving any report. */
#include "cli/cli.h"

#include <stdlib.h>
#include <unistd.h>

/* Outputs may replace inputs, as a step of training does. A report may not, even those of another job. */
static void check_destination(const char *flag, const char *given, bool is_report) {
    if (!given) return;
    will_write(given);
    char *path = path_for_rank(given);
    refuse_to_replace_source(flag, path, is_report);
    bool named_as_source = is_array_file_name(path) || has_suffix(path, ".xir") ||
                           has_suffix(path, ".mlir") || has_suffix(path, ".py");
    if (is_report && named_as_source && !access(path, F_OK))
        exit_usage("%s %s would replace a program or an array file: name another file", flag, path);
    free(path);
}

void check_destinations(const Options *options) {
    check_destination("--output", options->output, options->command == COMPILE);
    check_destination("--svg", options->svg, true);
    check_destination("--html", options->html, true);
    check_destination("--trace", options->trace, true);
    check_destination("--save-policy", options->saved_policy, true);
}

static xj_status explain_job(const Job *job, xj_device *device, xj_report **report) {
    xj_compile_options compile = compile_options(job->options);
    xj_explain_options options = {sizeof options, &compile, job->options->target, job->options->top};
    show_progress("planning", NULL);
    return xj_explain_with(job->graph, device, &options, report);
}

static xj_status bench_job(const Job *job, xj_device *device, xj_report **report) {
    const Options *given = job->options;
    xj_compile_options compile = compile_options(given);
    xj_bench_options options = {sizeof options, &compile,
                                job->inputs,    job->trace_ms,
                                given->seconds, given->kernels || given->html || given->trace || given->top,
                                given->top};
    show_progress("timing", NULL);
    return xj_bench(job->graph, device, &options, report);
}

/* One report in a format, or if `count` is given, several as a page. */
static xj_status save(const Job *job, const char *given, xj_report *const *reports, xj_format format,
                      int count) {
    if (!will_write(given)) return XJ_OK;
    char *path = path_for_rank(given);
    hold_interrupts_for(path);
    xj_status status = count ? xj_report_save_page(job->graph, reports, count, path)
                             : xj_report_save(*reports, format, path);
    hold_interrupts_for(NULL);
    free(path);
    return status;
}

xj_status present(const Job *job, xj_device *device, int command, xj_report *report) {
    const Options *options = job->options;
    show_progress(NULL, NULL);
    if (is_first_rank())
        fputs(xj_report_text(report, options->json ? XJ_FORMAT_JSON : XJ_FORMAT_TEXT), stdout);
    xj_report *all[3] = {report};
    int count = 1;
    xj_status status = save(job, options->svg, all, XJ_FORMAT_SVG, 0) ?: save(job, options->trace, all, XJ_FORMAT_TRACE, 0) ?: save(job, options->saved_policy, all, XJ_FORMAT_POLICY, 0);
    /* A page holds the plan and the times too, unless the device has no kernels. */
    if (!status && options->html && command != EXPLAIN && !explain_job(job, device, &all[count])) count++;
    if (!status && count > 1 && command == COMPARE) status = bench_job(job, device, &all[count++]);
    show_progress(NULL, NULL);
    if (!status) status = save(job, options->html, all, 0, count);
    while (count--) xj_report_free(all[count]);
    if (status) exit_failure("%s", xj_last_error());
    return XJ_OK;
}

static xj_status explain(const Job *job, xj_device *device) {
    xj_report *report = NULL;
    return explain_job(job, device, &report) ?: present(job, device, EXPLAIN, report);
}

static xj_status bench(const Job *job, xj_device *device) {
    xj_report *report = NULL;
    return bench_job(job, device, &report) ?: present(job, device, BENCH, report);
}

xj_status command_explain(const Options *options) { return do_job(options, !options->target, explain); }
xj_status command_bench(const Options *options) { return do_job(options, true, bench); }
