/* What the parts of `compare` share: one graph, its inputs, and its results in f64. */
#pragma once

#include "lab/sites.h"
#include "lab/trial.h"

typedef struct {
    Arena *arena;
    xj_compare_options options;
    const xj_graph *traced;
    const Graph *graph;
    Listing listing;
    Trial reference; /* on the first device; other trials there take its inputs */
    const void **expected;
    const bool *judged; /* by output */
} Study;

/* Computes the reference. */
void study_begin(Study *study, xj_device *device);
void study_progress(const Study *study, const char *format, ...) PRINTF(2);

typedef struct {
    double relative; /* the 2-norm of the difference over that of the reference; infinite for a stray NaN, and
                        NaN if the reference has nothing finite */
    double absolute; /* the largest difference */
    const char *output;
} Error;

/* A combination of policies on a device, and how it did. */
typedef struct {
    xj_device *device;
    Policy policy;
    xj_fusion fusion;
    const char *label; /* what sets it apart from the other rows */
    double median_ms;
    Error error;
    int kernels;
    bool emulated, best;
} Row;

typedef VEC(Row) Rows;

/* Compiles and runs a variant of the graph, with the same inputs, and the row's device and fusion. */
Trial study_run(const Study *study, Arena *arena, const Graph *graph, const Row *row, Policy policy);

/* An array as real numbers, two for each complex one. */
static inline int64_t real_count(Type type) { return shape_size(&type.shape) * dtype_parts(type.dtype); }
static inline double real_at(DType dtype, const void *elements, int64_t index) {
    dtype = real_dtype(dtype);
    return dtype == XJ_F32 ? ((const float *)elements)[index]
                           : bits_as_real(dtype, bits_load(dtype, elements, index));
}

/* That of the worst output. */
Error study_error(const Study *study, const Trial *trial);
Phrase error_text(double error);

/* The graph with each site's policy given to the nodes there. With `exact_elsewhere`, all other nodes lose
 * their narrow types and the policies that the program gave them, so that they can run in f64. `sites` may be
 * NULL. */
const Graph *sites_apply(const Study *study, Arena *arena, const Sites *sites, bool exact_elsewhere);

void report_blame(xj_report *report, const Study *study, const Row *row, int index);
bool report_first_not_finite(xj_report *report, const Study *study, const Graph *graph, const Row *row,
                             const char *key);
void report_reference(xj_report *report, const Study *study); /* if it is not finite */
void report_budget(xj_report *report, const Study *study, const Row *base);
void draw_trade_offs(const Study *study, Rows rows, Text *svg);
