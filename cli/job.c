/* What the subcommands that take a program share: its inputs, tracing it, and its device. */
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_number(const char *text) {
    char *end;
    (void)strtod(text, &end);
    return (end > text && !*end) || strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0;
}

/* Takes FILE, NAME=FILE or NAME=NUMBER. A file's own name may hold "=". */
static void add_input(xj_inputs *inputs, const char *given) {
    char *word = path_for_rank(given), *equals = strchr(word, '=');
    const char *name = NULL, *value = word;
    if (equals && access(word, F_OK)) {
        *equals = '\0';
        name = word;
        value = equals + 1;
        if (!*name || !*value) exit_usage("--input takes FILE, NAME=FILE or NAME=NUMBER, not '%s'", given);
    }
    bool is_file = !name || !is_number(value);
    if (is_file) note_source(value, true);
    exit_unless_ok((is_file ? xj_inputs_add_file : xj_inputs_add_number)(inputs, name, value));
    free(word);
}

static bool is_saved_program(const char *path) {
    char start[sizeof XJ_SAVED_MAGIC] = "";
    struct stat about;
    FILE *file = !stat(path, &about) && S_ISREG(about.st_mode) ? fopen(path, "rbe") : NULL;
    if (file) (void)!fread(start, 1, sizeof start - 1, file), fclose(file);
    return has_suffix(path, ".xjit") || !strcmp(start, XJ_SAVED_MAGIC);
}

void trace_job(Job *job) {
    const Options *options = job->options;
    xj_load_options load = {sizeof load, .settings = options->settings.at,
                            .setting_count = options->settings.count};
    double start = clock_ms();
    exit_unless_ok(xj_inputs_offer(job->inputs, &load)
                       ?: xj_graph_load(options->operand, &load, &job->graph));
    job->trace_ms = clock_ms() - start;
    if (job->policy) exit_unless_ok(xj_policy_apply(job->policy, job->graph));
}

static Job begin_job(Options *options) {
    Job job = {options};
    exit_unless_ok(xj_inputs_new(&options->binding, &job.inputs));
    for (int i = 0; i < options->inputs.count; i++) add_input(job.inputs, options->inputs.at[i]);

    show_progress("tracing", NULL);
    note_source(options->operand = path_for_rank(options->operand), false);
    if (options->policy) note_source(options->policy = path_for_rank(options->policy), false);
    check_destinations(options);
    job.is_saved = options->command->bit == RUN && is_saved_program(options->operand);
    if (options->policy) exit_unless_ok(xj_policy_load(options->policy, &job.policy));
    if (!job.is_saved && options->command->bit != COMPILE) trace_job(&job);
    return job;
}

xj_status open_device(const Options *options, const char *name, xj_device **device) {
    xj_device_options wanted = {sizeof wanted, .threads = options->threads};
    show_progress("opening the device", NULL);
    xj_status status = xj_device_open_with(name, &wanted, device);
    if (status == XJ_INVALID_ARGUMENT) exit_usage("%s", xj_last_error());
    return status;
}

static bool is_automatic_gpu(xj_device *device) {
    xj_device_info info = XJ_INIT(xj_device_info);
    return xj_device_get_info(device, &info) == XJ_OK && info.automatic && strcmp(info.platform, "cuda") == 0;
}

static xj_status work_on(const Job *job, const char *name) {
    xj_device *device = NULL;
    xj_status status = open_device(job->options, name, &device);
    if (status) return status;
    bool may_fall_back = is_automatic_gpu(device);
    status = job->options->command->work(job, device);
    xj_device_close(device);
    if (may_fall_back && job->is_saved && status == XJ_UNSUPPORTED)
        return work_on(job, "cpu"); /* it has no code for it */
    if (status != XJ_OUT_OF_MEMORY || !may_fall_back) return status;

    char message[1024];
    snprintf(message, sizeof message, "running on the CPU, as the GPU is too full: %s", xj_last_error());
    print_warning(message, NULL);
    return work_on(job, "cpu");
}

static bool needs_device(const Options *options) {
    if (options->command->bit == DUMP && options->stage == XJ_STAGE_GRAPH) return false;
    return options->device_count || !options->target;
}

static void warn_of_idle_rules(const Job *job) {
    if (job->policy && xj_policy_check(job->policy)) print_warning(xj_last_error(), NULL);
}

void do_job(Options *options) {
    own_rank(); /* joins the other ranks before anything can fail, or they might wait for ever */
    if (options->quiet) console_be_quiet();
    Job job = begin_job(options);
    if (job.graph) warn_of_idle_rules(&job);
    bool on_device = needs_device(options);
    xj_status status = on_device ? work_on(&job, options->devices[0]) : options->command->work(&job, NULL);
    if (!on_device && status == XJ_INVALID_ARGUMENT)
        exit_usage("%s", xj_last_error()); /* an unknown --target */
    exit_unless_ok(status);
    show_progress(NULL, NULL);
    if (!job.graph) warn_of_idle_rules(&job);
    warn_of_changed_inputs();
    xj_policy_free(job.policy);
    xj_graph_free(job.graph);
    xj_inputs_free(job.inputs);
}
