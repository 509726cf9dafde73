/* xjit compare: measures a program's time and error under several policies, on several devices. */
#include "cli/cli.h"

static xj_status compare(const Job *job, xj_device *first) {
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
                                  .no_cache = given->no_cache,
                                  .progress = show_progress,
                                  .judged = given->judged.at,
                                  .judged_count = given->judged.count,
                                  .rounding_seed = given->rounding_seed};
    xj_report *report = NULL;
    if (!status) status = xj_compare(job->graph, devices, count, &options, &report);
    if (!status) status = present(job, first, COMPARE, report);
    for (int i = 1; i < count; i++) xj_device_close(devices[i]);
    return status;
}

xj_status command_compare(const Options *options) { return do_job(options, true, compare); }
