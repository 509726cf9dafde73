/* Runs many random graphs on a device, and prints each that fails, shrunk, as a .xir program.
 *
 *     random_graphs DEVICE FIRST_SEED COUNT [MAX_ELEMENTS]
 *
 * The seed picks the fusion level. Graphs run in child processes, so that a crash or a hang is shrunk like
 * any other fault. A COUNT of 0 runs the one seed in this process, for a debugger. */
#include "tests/support/random_graph.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SECONDS_ALLOWED = 60 };

/* Shared with the children. */
typedef struct {
    const char *device;
    int64_t max_elements;
    uint64_t seed, end;
    char fault[600];
} Trial;

static xj_fusion fusion_of(uint64_t seed) {
    return seed % 8 < 3 ? XJ_FUSION_NONE + seed % 8 : XJ_FUSION_FULL;
}

/* Runs the given sample, or else one for each seed up to the first that fails. Returns whether any did. */
static bool run_here(Trial *trial, const Sample *given) {
    xj_device *device = NULL;
    const char *fault = xj_device_open(trial->device, &device) ? xj_last_error() : NULL;
    for (; !fault && trial->seed < trial->end; trial->seed++) {
        Arena *arena = arena_new(NULL);
        alarm(SECONDS_ALLOWED);
        Sample sample = given ? *given : random_sample(arena, trial->seed, trial->max_elements);
        fault = sample_fault(arena, sample, device, fusion_of(trial->seed));
        if (fault || given) break;
        arena_free(arena);
    }
    snprintf(trial->fault, sizeof trial->fault, "%s", fault ? fault : "");
    return fault;
}

static bool run_in_child(Trial *trial, const Sample *given) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGINT, SIG_DFL);
        _exit(run_here(trial, given));
    }
    int status = 0;
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status) && WTERMSIG(status) == SIGINT) {
        trial->end = trial->seed;
        return false;
    }
    if (WIFSIGNALED(status)) snprintf(trial->fault, sizeof trial->fault, "%s", strsignal(WTERMSIG(status)));
    return status != 0;
}

static bool fails(Sample sample, void *trial) { return run_in_child(trial, &sample); }

static void report(Trial *trial) {
    Arena *arena = arena_new(NULL);
    Sample sample =
        shrink_sample(arena, random_sample(arena, trial->seed, trial->max_elements), fails, trial);
    Text text = {.arena = arena};
    graph_print(sample.graph, &text);
    bool again = fails(sample, trial);
    printf("# seed %" PRIu64 ", -d %s --fusion %s: %s\n%s\n", trial->seed, trial->device,
           xj_fusion_name(fusion_of(trial->seed)), again ? trial->fault : "failed only once", text.at);
    arena_free(arena);
}

int main(int argc, char **argv) {
    enum { MAX_REPORTS = 6 };
    if (argc < 4) {
        fprintf(stderr, "usage: random_graphs DEVICE FIRST_SEED COUNT [MAX_ELEMENTS]\n");
        return 2;
    }
    Trial *trial = mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t first = strtoull(argv[2], NULL, 10), count = strtoull(argv[3], NULL, 10);
    *trial = (Trial){argv[1], argc > 4 ? strtoll(argv[4], NULL, 10) : 5000, first, first + MAX(count, 1), ""};
    if (count == 0) return run_here(trial, NULL) && puts(trial->fault);
    signal(SIGINT, SIG_IGN); /* Ctrl-C ends the child, and the tally is still printed */
    int failures = 0;
    for (; failures < MAX_REPORTS && run_in_child(trial, NULL); failures++, trial->seed++) report(trial);
    printf("%d of %" PRIu64 " graphs failed\n", failures, trial->seed - first);
    return failures > 0;
}
