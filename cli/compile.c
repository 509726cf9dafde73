/* xjit compile: saves a program, to be run later with no compiler. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

/* "length=32,64" */
static xj_buckets parse_buckets(char *text) {
    xj_buckets buckets = {strsep(&text, "=")};
    int64_t *sizes = allocate(text ? strlen(text) + 1 : 1, sizeof *sizes);
    buckets.sizes = sizes;
    for (char *end = NULL; !end || *end; text = end + 1) {
        if (text) sizes[buckets.count++] = strtoll(text, &end, 10);
        if (!text || end == text || (*end && *end != ','))
            exit_usage("--buckets takes a dimension and its sizes, as in length=32,64,128");
    }
    return buckets;
}

xj_status command_compile(const Job *job, xj_device *device) {
    const Options *given = job->options;
    xj_buckets *buckets = allocate((size_t)given->buckets.count, sizeof *buckets);
    for (int i = 0; i < given->buckets.count; i++) buckets[i] = parse_buckets((char *)given->buckets.at[i]);
    xj_load_options load = {sizeof load, .settings = given->settings.at,
                            .setting_count = given->settings.count};
    xj_callable_options options = {sizeof options, job->inputs,         &load, &given->compile, job->policy,
                                   buckets,        given->buckets.count};
    xj_save_options saving = {sizeof saving,
                              .device = device,
                              .targets = given->targets.at,
                              .target_count = given->targets.count,
                              .baked = given->baked.at,
                              .baked_count = given->baked.count};
    xj_callable *callable = NULL;
    show_progress("compiling", NULL);
    exit_unless_ok(xj_callable_load(given->operand, NULL, &options, &callable));
    exit_unless_ok(xj_callable_save(callable, &saving, given->output.path));
    xj_callable_free(callable);
    for (int i = 0; i < given->buckets.count; i++) free((void *)buckets[i].sizes);
    free(buckets);
    return XJ_OK;
}
