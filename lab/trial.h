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

/* Makes its inputs, which last as long as its arena. */
void trial_bind(Trial *trial, const xj_inputs *inputs);

/* Says whether some of them are random, and which. */
void report_inputs(xj_report *report, const Trial *trial, const xj_inputs *inputs);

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

xj_device_info device_info(xj_device *device);

/* Whether the target runs a policy by rounding and then doing ordinary arithmetic, so gaining no speed. */
bool policy_is_emulated(const Target *target, Policy policy);
extern const char emulated_note[];

/* roofline.c: the most that a device was seen to do in a second, to judge kernels by. */
typedef struct {
    double bytes;        /* read and written, by a kernel that only streams */
    double flops;        /* in f32 multiply-adds that touch no memory, or in a CPU's large product */
    double tensor_flops; /* in a large bf16 product; 0 without tensor cores */
} Limits;

Limits measure_limits(Arena *arena, xj_device *device);
