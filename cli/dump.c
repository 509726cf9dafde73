/* xjit dump: prints a stage of the compiler. */
#include "cli/cli.h"

static xj_status dump(const Job *job, xj_device *device) {
    xj_compile_options options = compile_options(job->options);
    xj_stage stage = job->options->stage;
    char *text = NULL;
    show_progress("compiling", NULL);
    xj_status status =
        device ? xj_dump(job->graph, device, &options, stage, &text)
               : xj_dump_for_target(job->graph, job->options->target ?: "host", &options, stage, &text);
    show_progress(NULL, NULL);
    if (!status && is_first_rank()) fputs(text, stdout);
    xj_text_free(text);
    return status;
}

xj_status command_dump(const Options *options) {
    return do_job(options, !options->target && options->stage != XJ_STAGE_GRAPH, dump);
}
