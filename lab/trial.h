/* A compiled graph with its arrays, to be run and timed. Errors are reported through `fail`. */
#pragma once

#include "jit/compile.h"
#include "lab/report.h"

/* Its program and outputs last as long as its arena. */
typedef struct {
    Arena *arena;
    xj_device *device;
    xj_program *program;
    xj_array **inputs, **outputs;
    int input_count, output_count;
    bool collective; /* whether it meets other ranks */
} Trial;

Trial trial_compile(Arena *arena, const Graph *graph, xj_device *device, const xj_compile_options *options);

/* Makes its inputs, which last as long as `arena`. */
void trial_bind(Trial *trial, Arena *arena, const xj_inputs *inputs);

/* A call that is waited for, into the same outputs each time. */
void trial_run(const Trial *trial);

/* The largest of the ranks' values. Whatever decides on another call goes through this, so that they all make
 * the same calls. */
double trial_agree(const Trial *trial, double value);

typedef struct {
    double median_ms, least_ms, low_ms, high_ms; /* low and high are the 10th and 90th percentiles */
    int64_t calls;
} Timing;

Timing trial_time(const Trial *trial, double seconds);

/* The time of one call among many that are waited for together. `waited` is that of a call alone. */
double trial_time_queued(const Trial *trial, Timing waited);

/* "cuda:0 (NVIDIA H200)" */
Phrase device_text(xj_device *device);
xj_device_info device_info(xj_device *device);

/* Whether the target runs a policy by rounding and then doing ordinary arithmetic, so gaining no speed. */
bool policy_is_emulated(const Target *target, Policy policy);

/* How many times each step runs in a call, taking a while loop to run once and both branches to be taken. */
double *plan_trip_counts(Arena *arena, const Plan *plan);

typedef struct {
    int kernels, calls;
    double bytes, flops;
    bool estimated; /* they depend on a loop or a branch */
} PlanTotals;

PlanTotals plan_totals(Arena *arena, const Plan *plan);
static inline bool step_does_work(const Step *step) {
    return step->kind != STEP_REPEAT && step->kind != STEP_WHILE && step->kind != STEP_BRANCH;
}

/* Steps of the same code, as one. */
typedef struct {
    int first, count; /* the first's place in the plan */
    double cost;
} Fold;

typedef VEC(Fold) Folds;

/* The costliest first; or none if a report that is asked for `top` lists each step in order. */
Folds fold_steps(Arena *arena, const Plan *plan, const double *costs, int top);

void print_timeline(Text *trace, const Traced *traced, const Plan *plan, const StepTime *times);

#define RANDOM_INPUTS_NOTE "These inputs were not given, and are random: %s."
extern const char emulated_note[], estimated_note[];
