/* A program from inside: compiling an internal graph, and what the lab measures. */
#pragma once

#include "runtime/device.h"

/* Wall-clock milliseconds, by phase. */
typedef struct {
    double optimize, plan; /* the passes; fusing, emitting and laying out memory */
    double llvm;           /* machine code or PTX, and the driver's JIT, on all threads */
    double load;           /* the cache, and loading code and constants */
    bool cached;           /* then only `load` took any */
} CompileTimes;

/* What a run needs to know of a step, besides the plan. */
typedef struct {
    int first_argument;
    int straight_end;    /* of the steps from here that can be recorded as one */
    int endless_before;  /* how many earlier steps may never end: whiles, and kernels that poll */
    int64_t body_length; /* of the steps that it holds, with their counted loops written out */
} StepIndex;

struct xj_program {
    Link link;
    Arena *arena;
    xj_device *device;
    const Plan *plan;
    const Graph *graph; /* for the interpreter */
    CompileTimes times;
    void **kernels, *code;
    Allocation constants;
    StepIndex *index; /* with an entry past the last step */
    int64_t worker_scratch_bytes;
    struct Frame *idle; /* under runtime_lock */
};

xj_status program_compile(const Graph *g, xj_device *device, const xj_compile_options *options,
                          xj_program **program);

/* As plan_unpack gives it; for cuts and nodes, call plan_make. The interpreter's has only ports. */
const Plan *program_plan(const xj_program *program);

/* Copies a caller's options, which may be NULL or of another version's size, and checks their values. */
xj_status compile_options_read(const xj_compile_options *given, xj_compile_options *options);

typedef struct {
    double ms;
    int64_t runs;
} StepTime;

/* Runs as xj_run does, but waits for each launch, copy, zero and call, and adds to its entry in `times`. */
xj_status program_time_steps(xj_program *program, xj_array *const *inputs, xj_array **outputs,
                             StepTime *times);
