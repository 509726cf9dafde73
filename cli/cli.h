/* What the subcommands of xjit share. The command uses nothing but the public API. */
#pragma once

#include <stdio.h>
#include <xjit.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum { EXIT_USAGE = 2, EXIT_INTERRUPTED = 130 };

/* ---- options.c ---- */

typedef struct Options Options;
typedef struct Job Job;

/* A bit for each subcommand. */
enum {
    RUN = 1,
    BENCH = 2,
    EXPLAIN = 4,
    COMPARE = 8,
    DUMP = 16,
    DEVICES = 32,
    DOCTOR = 64,
    CACHE = 128,
    COMPILE = 256
};

enum { MAX_CHOICES = 16 };

typedef struct {
    const char **at;
    int count;
} Words;

/* A file to be written. */
typedef struct {
    const char *path; /* NULL if none is asked for */
    bool is_ours;     /* once check_destinations has seen it: whether this rank writes it */
} Destination;

/* A subcommand that takes a program has `work`, for do_job; any other has `run`. Each exits on failure, but
 * `work` returns one that another device might not have. */
typedef struct {
    const char *name, *operand, *summary;
    int bit;
    xj_status (*work)(const Job *job, xj_device *device);
    void (*run)(const Options *options);
} Command;

/* Only `compare` may have more than one in each list of choices. The first is 0 if there are none. */
struct Options {
    const Command *command;
    const char *operand; /* the program's file, or what `cache` is to do */
    Words inputs, settings, judged, targets, baked, buckets;
    const char *devices[MAX_CHOICES];
    xj_precision precisions[MAX_CHOICES];
    xj_math maths[MAX_CHOICES];
    xj_dtype computes[MAX_CHOICES];
    xj_fusion fusions[MAX_CHOICES];
    int device_count, precision_count, math_count, compute_count, fusion_count;
    xj_compile_options compile; /* with the first of each choice */
    xj_inputs_options binding;
    Destination output, svg, html, trace, saved_policy;
    const char *policy, *target;
    xj_stage stage;
    int threads, top;
    int64_t repeat, save_every;
    double budget, seconds;
    bool json, kernels, blame, quiet;
};

/* Exits after --help or wrong usage. `arguments` begins with the subcommand's name. */
Options parse_options(const Command *command, int count, char **arguments);

/* ---- console.c ---- */

void console_start(void);
void console_be_quiet(void);
double clock_ms(void);
_Noreturn void exit_usage(const char *format, ...) PRINTF(1);
_Noreturn void exit_failure(const char *format, ...) PRINTF(1);
void exit_unless_ok(xj_status status);
void print_warning(const char *message, void *unused);

void *allocate(size_t count, size_t size); /* zeroed; exits without memory */

/* Says what is being done, on a terminal and once it has taken a while. NULL takes the line away. */
void show_progress(const char *activity, void *unused);
void log_progress(const char *activity); /* the same; but with no terminal, a line now and then */

/* Signals that end the process wait, until a call with NULL, while this file is put in place; but not for a
 * pipe. */
void hold_interrupts_for(const char *path);

/* From now on, such a signal waits to be noticed, unless another follows a second later. */
void defer_interrupts(void);
bool was_interrupted(void);
_Noreturn void exit_interrupted(void);

void print_json_string(const char *string); /* bytes that are not UTF-8 become U+FFFD */

/* ---- files.c ---- */

int own_rank(void); /* 0 for a process that is alone. Only rank 0 prints results */

/* The path with this process's rank for "{rank}", on the heap. */
char *path_for_rank(const char *path);

bool has_suffix(const char *path, const char *suffix);
bool is_array_file_name(const char *path);

/* Call it before the program or an input is opened. */
void note_source(const char *path, bool is_input);
void warn_of_changed_inputs(void);

/* Gives each destination this rank's path. Exits if one cannot be written, or would replace a source. */
void check_destinations(Options *options);

/* ---- job.c ---- */

/* A program, traced with the inputs of the command line. */
struct Job {
    const Options *options;
    xj_inputs *inputs;
    xj_policy *policy;
    xj_graph *graph; /* NULL for `compile`, and for a saved program */
    bool is_saved;
    double trace_ms;
};

void trace_job(Job *job); /* with the inputs that it has now */
xj_status open_device(const Options *options, const char *name, xj_device **device);

/* Traces the program and does the subcommand's work, on the chosen device if it needs one. If "auto" chose a
 * GPU that proves too full, it does the work again on the CPU. */
void do_job(Options *options);

/* ---- outputs.c ---- */

typedef struct {
    const char **names;
    xj_array **arrays;
    int count;
} Outputs;

Outputs outputs_new(const Options *options, int count);
void outputs_free(Outputs outputs);
void save_outputs(Destination to, Outputs outputs);
xj_status deliver(const Options *options, xj_device *device, Outputs outputs); /* saves and prints */

/* ---- repeat.c ---- */

/* Whether some output is for a parameter that took its default; and the job's inputs, with such outputs. */
bool feeds_a_default(const Job *job, Outputs outputs);
void offer_to_defaults(const Job *job, Outputs outputs);

/* Moves the outputs of an earlier program to the inputs that they feed. */
void take_over(const xj_program *program, Outputs earlier, xj_array **inputs);

/* Makes the runs of --repeat that follow the first `done`. An input that is fed hands its array to the
 * output. */
xj_status repeat_runs(const Options *options, xj_program *program, xj_array **inputs, Outputs outputs,
                      int64_t done);

/* ---- The subcommands ---- */

xj_status command_run(const Job *job, xj_device *device);
xj_status command_compile(const Job *job, xj_device *device);
xj_status command_bench(const Job *job, xj_device *device);
xj_status command_explain(const Job *job, xj_device *device);
xj_status command_compare(const Job *job, xj_device *device);
xj_status command_dump(const Job *job, xj_device *device);
void command_devices(const Options *options);
void command_doctor(const Options *options);
void command_cache(const Options *options);
