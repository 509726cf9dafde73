/* ---- The lab: reports on speed, fusion and precision ---- */
#pragma once

#include "xjit/files.h"
#include "xjit/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* -- Looking inside the compiler -- */

typedef enum xj_stage {
    XJ_STAGE_GRAPH,     /* as traced, in .xir */
    XJ_STAGE_OPTIMIZED, /* with policies applied and simplified, in .xir */
    XJ_STAGE_PLAN,      /* buffers and steps */
    XJ_STAGE_LLVM,
    XJ_STAGE_ASM, /* x86 assembly, or PTX for a GPU */
    XJ_STAGE_PTX  /* one module; for sm_90 if the target is no GPU */
} xj_stage;

/* Takes "graph", "optimized", "plan", "llvm", "asm" or "ptx". */
xj_status xj_stage_parse(const char *name, xj_stage *stage);

/* A stage of compiling for `device`, as text to free with xj_text_free. */
xj_status xj_dump(xj_graph *graph, xj_device *device, const xj_compile_options *options, xj_stage stage,
                  char **text);

/* The same for a machine that need not be present: "host", "x86-64", "x86-64-v2" to "x86-64-v4", or "sm_61"
 * and up. */
xj_status xj_dump_for_target(xj_graph *graph, const char *target, const xj_compile_options *options,
                             xj_stage stage, char **text);

/* -- Reports -- */

typedef enum xj_format { XJ_FORMAT_TEXT, XJ_FORMAT_JSON, XJ_FORMAT_SVG } xj_format;

/* An array's values, to free with xj_text_free: as text, abridged as NumPy does; or all of them, as JSON
 * lists in which "nan", "inf" and "-inf" are strings. */
xj_status xj_array_format(const xj_array *array, xj_format format, char **text);

/* What an experiment found. Its JSON keys are those of the command's --json. */
typedef struct xj_report xj_report;

/* The whole report, which lasts as long as it does. NULL for a picture that it does not have. */
const char *xj_report_text(const xj_report *report, xj_format format);

/* Writes that to a file. One that is already there is replaced only by a complete one. */
xj_status xj_report_save(const xj_report *report, xj_format format, const char *path);

/* A number or a bool by its place in the JSON, such as "rows.2.rel_error"; for a list, its length. NaN if
 * there is none. */
double xj_report_number(const xj_report *report, const char *path);

/* A string, likewise; NULL if there is none. */
const char *xj_report_string(const xj_report *report, const char *path);

/* Takes NULL. */
void xj_report_free(xj_report *report);

/* Lists the kernels, with their source lines, bytes and flops, and says why they are not fewer. It compiles
 * no machine code and runs nothing. */
xj_status xj_explain(xj_graph *graph, xj_device *device, const xj_compile_options *options,
                     xj_report **report);

/* The same for a machine that need not be present, named as for xj_dump_for_target. */
xj_status xj_explain_for_target(xj_graph *graph, const char *target, const xj_compile_options *options,
                                xj_report **report);

typedef struct xj_bench_options {
    size_t size;
    const xj_compile_options *compile;
    const xj_inputs *inputs; /* NULL for random ones */
    double trace_ms;         /* what making the graph took, to be counted in the first call */
    double seconds;          /* to spend on steady calls; by default 0.5 */
    bool kernels;            /* also time each kernel, beside the device's measured limits */
} xj_bench_options;

/* Times compiling, the first call and steady calls. */
xj_status xj_bench(xj_graph *graph, xj_device *device, const xj_bench_options *options, xj_report **report);

typedef struct xj_compare_options {
    size_t size;
    const xj_inputs *inputs; /* NULL for random ones */

    /* Each combination is a row, and an empty list stands for the default. If all are empty, and neither
     * `blame` nor `budget` is set, the rows are a few policies that are often worth trying. */
    const xj_precision *precisions;
    const xj_math *maths;
    const xj_dtype *computes;
    const xj_fusion *fusions;
    int precision_count, math_count, compute_count, fusion_count;

    /* For each policy, on the first device, rank source lines by the error that it causes there, and find
     * the first line that makes a NaN or an infinity. */
    bool blame;

    /* If positive, search dot by dot, on the first device, for the fastest of `precisions` (by default, of
     * all) that keep the relative error within this. */
    double budget;

    double seconds; /* to spend timing each row; by default 0.1 */
    bool no_cache;
    void (*progress)(const char *activity, void *user); /* told as each part of the work begins */
    void *user;
} xj_compare_options;

/* Runs the graph under each combination of policies on each device, and measures time, and error against
 * the same graph computed in f64 on the first device. */
xj_status xj_compare(xj_graph *graph, xj_device *const *devices, int device_count,
                     const xj_compare_options *options, xj_report **report);

#ifdef __cplusplus
}
#endif
