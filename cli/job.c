/* What the subcommands that take a program share: its inputs, tracing it, and its device. */
#include "cli/cli.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

static const char rank_mark[] = "{rank}";

static int own_rank(void) {
    int rank = 0;
    if (xj_world(&rank, NULL)) exit_failure("%s", xj_last_error());
    return rank;
}

bool is_first_rank(void) { return own_rank() == 0; }

char *path_for_rank(const char *path) {
    char *result = allocate(2, strlen(path)), *end = result; /* a rank's digits take under twice the mark */
    for (const char *mark; (mark = strstr(path, rank_mark)); path = mark + strlen(rank_mark))
        end += sprintf(end, "%.*s%d", (int)(mark - path), path, own_rank());
    sprintf(end, "%s", path);
    return result;
}

bool will_write(const char *path) {
    if (!path || (!strstr(path, rank_mark) && !is_first_rank())) return false;
    char *own = path_for_rank(path);
    if (access(own, W_OK) && (errno != ENOENT || access(dirname(own), W_OK)))
        exit_failure("cannot write %s: %s", path, strerror(errno));
    free(own);
    return true;
}

bool has_suffix(const char *path, const char *suffix) {
    return strcasecmp(strrchr(path, '.') ?: "", suffix) == 0;
}

bool is_array_file_name(const char *path) {
    return has_suffix(path, ".npy") || has_suffix(path, ".npz") || has_suffix(path, ".safetensors");
}

static bool is_number(const char *text) {
    char *end;
    (void)strtod(text, &end);
    return (end > text && !*end) || strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0;
}

/* Takes FILE, NAME=FILE or NAME=NUMBER. A file's own name may hold "=". */
static xj_status add_input(xj_inputs *inputs, const char *given) {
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
    xj_status status = (is_file ? xj_inputs_add_file : xj_inputs_add_number)(inputs, name, value);
    free(word);
    return status;
}

static bool is_saved_program(const char *path) {
    char start[sizeof XJ_SAVED_MAGIC] = "";
    struct stat about;
    FILE *file = !stat(path, &about) && S_ISREG(about.st_mode) ? fopen(path, "rbe") : NULL;
    if (file) (void)!fread(start, 1, sizeof start - 1, file), fclose(file);
    return has_suffix(path, ".xjit") || !strcmp(start, XJ_SAVED_MAGIC);
}

xj_status trace_again(Job *job) {
    const Options *options = job->options;
    xj_load_options load = XJ_INIT(xj_load_options);
    load.settings = options->settings.at;
    load.setting_count = options->settings.count;
    char *path = path_for_rank(options->operand);
    double start = clock_ms();
    xj_status status = xj_inputs_offer(job->inputs, &load) ?: xj_graph_load(path, &load, &job->graph);
    job->trace_ms = clock_ms() - start;
    free(path);
    return status || !job->policy ? status : xj_policy_apply(job->policy, job->graph);
}

static xj_status trace(Job *job) {
    const Options *options = job->options;
    xj_status status = xj_inputs_new(&options->binding, &job->inputs);
    for (int i = 0; !status && i < options->inputs.count; i++)
        status = add_input(job->inputs, options->inputs.at[i]);
    if (status) return status;

    show_progress("tracing", NULL);
    char *path = path_for_rank(options->operand);
    note_source(path, false);
    if (options->policy) note_source(options->policy, false);
    check_destinations(options);
    job->is_saved = options->command == RUN && is_saved_program(path);
    free(path);
    if (options->policy) status = xj_policy_load(options->policy, &job->policy);
    return status || job->is_saved || options->command == COMPILE ? status : trace_again(job);
}

xj_status open_device(const Options *options, const char *name, xj_device **device) {
    xj_device_options wanted = XJ_INIT(xj_device_options);
    wanted.threads = options->threads;
    show_progress("opening the device", NULL);
    xj_status status = xj_device_open_with(name, &wanted, device);
    if (status == XJ_INVALID_ARGUMENT) exit_usage("%s", xj_last_error());
    return status;
}

static bool is_automatic_gpu(xj_device *device) {
    xj_device_info info = XJ_INIT(xj_device_info);
    return xj_device_get_info(device, &info) == XJ_OK && info.automatic && strcmp(info.platform, "cuda") == 0;
}

static xj_status work_on(const Job *job, const char *name, xj_status (*work)(const Job *, xj_device *)) {
    xj_device *device = NULL;
    xj_status status = open_device(job->options, name, &device);
    if (status) return status;
    bool may_fall_back = is_automatic_gpu(device);
    status = work(job, device);
    xj_device_close(device);
    if (may_fall_back && job->is_saved && status == XJ_UNSUPPORTED)
        return work_on(job, "cpu", work); /* it has no code for it */
    if (status != XJ_OUT_OF_MEMORY || !may_fall_back) return status;

    char message[1024];
    snprintf(message, sizeof message, "running on the CPU, as the GPU is too full: %s", xj_last_error());
    print_warning(message, NULL);
    return work_on(job, "cpu", work);
}

xj_status do_job(const Options *options, bool on_device, xj_status (*work)(const Job *, xj_device *)) {
    Job job = {options};
    own_rank(); /* joins the other ranks before anything can fail, or they might wait for ever */
    xj_status status = trace(&job);
    if (!status && job.graph && job.policy && xj_policy_check(job.policy))
        print_warning(xj_last_error(), NULL);
    if (!status && on_device) {
        status = work_on(&job, options->devices[0], work);
    } else if (!status) {
        status = work(&job, NULL);
        if (status == XJ_INVALID_ARGUMENT) exit_usage("%s", xj_last_error()); /* an unknown --target */
    }
    if (!status && !job.graph && job.policy && xj_policy_check(job.policy))
        print_warning(xj_last_error(), NULL);
    if (!status) warn_of_changed_inputs();
    xj_policy_free(job.policy);
    xj_graph_free(job.graph);
    xj_inputs_free(job.inputs);
    return status;
}
