/* A program from inside: loading a plan, and what the lab measures. */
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
    const Graph *graph; /* for the interpreter, which only the whole library has */
    __typeof__(interpret) *interpret;
    void *weights; /* of HOME_WEIGHTS, which outlast it */
    CompileTimes times;
    void **kernels, *code, *constants;
    StepIndex *index; /* with an entry past the last step */
    int64_t worker_scratch_bytes;
    struct Frame *idle; /* under runtime_lock */
};

/* A program with an arena and nothing else, for xj_program_free even if loading fails. */
xj_status program_new(xj_device *device, xj_program **program);

/* Code and constants go to the device, and the plan forgets them. It must outlast the program. */
void program_load(xj_program *program, Plan *plan);

/* Shares the kernels among at most so many of the device's threads. Each has an arena under `arena`. */
typedef xj_status (*KernelWork)(void *context, Arena *arena, PlanKernel *kernel, int index);
void for_each_kernel(Arena *arena, xj_device *device, Plan *plan, int threads, KernelWork work,
                     void *context);
xj_status link_kernel(void *device, Arena *arena, PlanKernel *kernel, int index);

/* Whether an array may be given to a program on this device; `role` is "input" or "output". */
xj_status array_check_device(const xj_array *array, const xj_device *device, const char *role,
                             const char *name);
xj_status array_check_output(const xj_array *array, const xj_device *device, const PlanPort *port);

/* As plan_unpack gives it; for cuts and nodes, call plan_make. The interpreter's has only ports. */
const Plan *program_plan(const xj_program *program);

typedef struct {
    double ms;
    int64_t runs;
} StepTime;

/* Runs as xj_run does, but waits for each launch, copy, zero and call, and adds to its entry in `times`. */
xj_status program_time_steps(xj_program *program, xj_array *const *inputs, xj_array **outputs,
                             StepTime *times);
