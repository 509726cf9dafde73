/* The files that a job reads and writes. The command must not replace a source by mistake; and since inputs
 * are mapped, it must say so if something else changes one. */
#include "cli/cli.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char rank_mark[] = "{rank}";

int own_rank(void) {
    int rank = 0;
    exit_unless_ok(xj_world(&rank, NULL));
    return rank;
}

char *path_for_rank(const char *path) {
    char *result = allocate(2, strlen(path)), *end = result; /* a rank's digits take under twice the mark */
    for (const char *mark; (mark = strstr(path, rank_mark)); path = mark + strlen(rank_mark))
        end += sprintf(end, "%.*s%d", (int)(mark - path), path, own_rank());
    sprintf(end, "%s", path);
    return result;
}

bool has_suffix(const char *path, const char *suffix) {
    return strcasecmp(strrchr(path, '.') ?: "", suffix) == 0;
}

bool is_array_file_name(const char *path) {
    return has_suffix(path, ".npy") || has_suffix(path, ".npz") || has_suffix(path, ".safetensors");
}

/* ---- Sources ---- */

typedef struct Source {
    struct Source *next;
    struct stat about;
    bool is_input; /* or it is the program */
    char path[];
} Source;

static Source *sources;

static bool is_at(const Source *source, const char *path, struct stat *now) {
    return !stat(path, now) && now->st_dev == source->about.st_dev && now->st_ino == source->about.st_ino;
}

/* One that was replaced or removed has not changed. */
static bool has_changed(const Source *source) {
    struct stat now;
    return source->is_input && is_at(source, source->path, &now) &&
           (now.st_size != source->about.st_size ||
            memcmp(&now.st_mtim, &source->about.st_mtim, sizeof now.st_mtim) != 0);
}

static void say(const char *text) { (void)!write(STDERR_FILENO, text, strlen(text)); }

/* Several threads may fault at once; the first speaks for them all. */
static void on_bus_error(int signal_number) {
    static atomic_flag spoken = ATOMIC_FLAG_INIT;
    (void)signal_number;
    while (atomic_flag_test_and_set(&spoken)) pause();
    const Source *source = sources;
    while (source && !has_changed(source)) source = source->next;
    say("xjit: error: ");
    say(source ? source->path : "a mapped file");
    say(source ? " was cut short" : " was cut short, or its disk failed,");
    say(" while it was in use: write a new file and rename it, instead of writing over an input\n");
    _exit(EXIT_FAILURE);
}

void note_source(const char *path, bool is_input) {
    struct stat about;
    if (stat(path, &about) || !S_ISREG(about.st_mode)) return;
    Source *source = allocate(1, sizeof *source + strlen(path) + 1);
    *source = (Source){sources, about, is_input};
    memcpy(source->path, path, strlen(path) + 1);
    sources = source;
    (void)signal(SIGBUS, on_bus_error);
}

void warn_of_changed_inputs(void) {
    for (const Source *source = sources; source; source = source->next) {
        if (!has_changed(source)) continue;
        char message[1024];
        snprintf(
            message, sizeof message,
            "%s was written to while it was in use, so the results may mix its old and new values: run again",
            source->path);
        print_warning(message, NULL);
    }
}

/* ---- Destinations ---- */

/* Outputs may replace inputs, as a step of training does. A report may not, even those of another job. */
static void check_destination(const char *flag, Destination *to, bool is_report) {
    if (!to->path) return;
    to->is_ours = strstr(to->path, rank_mark) || own_rank() == 0;
    const char *path = to->path = path_for_rank(to->path);
    if (to->is_ours && access(path, W_OK) && (errno != ENOENT || access(dirname(strdupa(path)), W_OK)))
        exit_failure("cannot write %s: %s", path, strerror(errno));
    for (const Source *source = sources; source; source = source->next)
        if ((is_report || !source->is_input) && is_at(source, path, &(struct stat){0}))
            exit_usage("%s %s would replace the %s %s: name another file", flag, path,
                       source->is_input ? "input" : "program", source->path);
    bool named_as_source = is_array_file_name(path) || has_suffix(path, ".xir") ||
                           has_suffix(path, ".mlir") || has_suffix(path, ".py");
    if (is_report && named_as_source && !access(path, F_OK))
        exit_usage("%s %s would replace a program or an array file: name another file", flag, path);
}

void check_destinations(Options *options) {
    check_destination("--output", &options->output, options->command->bit == COMPILE);
    check_destination("--svg", &options->svg, true);
    check_destination("--html", &options->html, true);
    check_destination("--trace", &options->trace, true);
    check_destination("--save-policy", &options->saved_policy, true);
}
