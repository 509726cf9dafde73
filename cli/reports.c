/* The subcommands that report on a program: explain, bench, compare and dump. */
#include "cli/cli.h"

static xj_status explain(const Job *job, xj_device *device, xj_report **report) {
    const Options *given = job->options;
    xj_explain_options options = {sizeof options, &given->compile, given->target, given->top};
    show_progress("planning", NULL);
    return xj_explain_with(job->graph, device, &options, report);
}

static xj_status bench(const Job *job, xj_device *device, xj_report **report) {
    const Options *given = job->options;
    xj_bench_options options = {sizeof options, &given->compile, job->inputs, job->trace_ms, given->seconds};
    options.kernels = given->kernels || given->html.path || given->trace.path || given->top;
    options.top = given->top;
    show_progress("timing", NULL);
    return xj_bench(job->graph, device, &options, report);
}

static void save(Destination to, const xj_report *report, xj_format format) {
    if (!to.is_ours) return;
    hold_interrupts_for(to.path);
    exit_unless_ok(xj_report_save(report, format, to.path));
    hold_interrupts_for(NULL);
}

/* A page holds the plan and the times too, unless the device has no kernels. Every rank takes part in timing.
 */
static void save_page(Destination to, const Job *job, xj_device *device, xj_report *report) {
    int command = job->options->command->bit, count = 1;
    xj_report *all[3] = {report};
    if (command != EXPLAIN && !explain(job, device, &all[count])) count++;
    if (command == COMPARE && count > 1) exit_unless_ok(bench(job, device, &all[count++]));
    if (to.is_ours) {
        hold_interrupts_for(to.path);
        exit_unless_ok(xj_report_save_page(job->graph, all, count, to.path));
        hold_interrupts_for(NULL);
    }
    for (int i = 1; i < count; i++) xj_report_free(all[i]);
}

/* Prints a report, saves the files that are asked for, and frees it. */
static void present(const Job *job, xj_device *device, xj_report *report) {
    const Options *options = job->options;
    show_progress(NULL, NULL);
    if (own_rank() == 0)
        fputs(xj_report_text(report, options->json ? XJ_FORMAT_JSON : XJ_FORMAT_TEXT), stdout);
    save(options->svg, report, XJ_FORMAT_SVG);
    save(options->trace, report, XJ_FORMAT_TRACE);
    save(options->saved_policy, report, XJ_FORMAT_POLICY);
    if (options->html.path) save_page(options->html, job, device, report);
    xj_report_free(report);
}

xj_status command_explain(const Job *job, xj_device *device) {
    xj_report *report = NULL;
    xj_status status = explain(job, device, &report);
    if (!status) present(job, device, report);
    return status;
}

xj_status command_bench(const Job *job, xj_device *device) {
    xj_report *report = NULL;
    xj_status status = bench(job, device, &report);
    if (!status) present(job, device, report);
    return status;
}

xj_status command_compare(const Job *job, xj_device *first) {
    const Options *given = job->options;
    xj_device *devices[MAX_CHOICES] = {first};
    xj_status status = XJ_OK;
    int count = 1;
    for (; !status && count < given->device_count; count++)
        status = open_device(given, given->devices[count], &devices[count]);

    xj_compare_options options = {.size = sizeof options,
                                  .inputs = job->inputs,
                                  .precisions = given->precisions,
                                  .maths = given->maths,
                                  .computes = given->computes,
                                  .fusions = given->fusions,
                                  .precision_count = given->precision_count,
                                  .math_count = given->math_count,
                                  .compute_count = given->compute_count,
                                  .fusion_count = given->fusion_count,
                                  .blame = given->blame,
                                  .budget = given->budget,
                                  .seconds = given->seconds,
                                  .no_cache = given->compile.no_cache,
                                  .progress = show_progress,
                                  .judged = given->judged.at,
                                  .judged_count = given->judged.count,
                                  .rounding_seed = given->compile.rounding_seed};
    xj_report *report = NULL;
    if (!status) status = xj_compare(job->graph, devices, count, &options, &report);
    if (!status) present(job, first, report);
    for (int i = 1; i < count; i++) xj_device_close(devices[i]);
    return status;
}

xj_status command_dump(const Job *job, xj_device *device) {
    const Options *given = job->options;
    char *text = NULL;
    show_progress("compiling", NULL);
    xj_status status = device ? xj_dump(job->graph, device, &given->compile, given->stage, &text)
                              : xj_dump_for_target(job->graph, given->target ?: "host", &given->compile,
                                                   given->stage, &text);
    show_progress(NULL, NULL);
    if (!status && own_rank() == 0) fputs(text, stdout);
    xj_text_free(text);
    return status;
}
