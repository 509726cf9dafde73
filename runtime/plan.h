/* A compiled program, apart from any device: steps over buffers, and the kernels that they launch. */
#pragma once

#include "ir/interpret.h"

/* A buffer of the plan. It starts on a multiple of BUFFER_ALIGNMENT, and has no slack after its end. */
typedef int32_t BufferId;
enum { BUFFER_ALIGNMENT = 16, MAX_KERNEL_BUFFERS = 500 };

typedef enum { ACCESS_READ = 1, ACCESS_WRITE = 2, ACCESS_UPDATE = ACCESS_READ | ACCESS_WRITE } AccessMode;

/* A CPU kernel, which runs the tasks [begin, end). An emulated GPU kernel has this form too, and is called
 * for each thread, with its block as `begin` and that block's shared memory as `scratch`. A real one takes
 * its buffers as parameters, and its scratch as dynamic shared memory. */
typedef void (*CpuKernel)(void *const *buffers, int64_t begin, int64_t end, void *scratch);

typedef struct {
    const void *at;
    size_t count;
} Bytes;

typedef struct {
    BufferId buffer;
    AccessMode access;
} Parameter;

/* How Hopper's bulk copy engine sees a buffer: four axes, the first contiguous, of which it copies boxes of
 * `box_lines` lines of 128 bytes, swizzled. Elements of four bytes are rounded to tf32 on the way. */
typedef struct {
    int64_t parameter, element_bytes, box_lines;
    uint64_t offset, extents[4], strides[3]; /* the offset and the strides in bytes */
} TensorMap;

enum { MAX_TENSOR_MAPS = 6 };

typedef struct {
    const char *skeleton; /* one word: "map", "reduce", "dot", "pack", ... */
    const char *method;   /* for `explain`: how it works, in a phrase; may be NULL */
    int64_t tasks;        /* a GPU's blocks; a CPU's pool deals them out in runs */
    int threads;          /* in a GPU's block */
    int resident_blocks;  /* see builder_finish */
    int64_t work;         /* simple operations on single elements, roughly: little work stays on one thread */
    int64_t flops, bytes; /* for reports; bytes left 0 are those of its buffers */
    bool polls;           /* it ends early if the run is interrupted: see plan_interrupts */
    double tensor_passes; /* for reports: how many bf16 flops take tensor cores as long as one of these */
} Launch;

typedef VEC(int) Lines;

/* What a step computes, for reports. Only the lines outlast plan_pack. */
typedef struct {
    const Graph *graph;
    Id node;
    Ids nodes;
    Lines lines; /* of the source, ascending */
    int scope;   /* of its product, or else of its node */
} Origin;

typedef enum {
    HOME_SCRATCH,
    HOME_CONSTANT,
    HOME_INPUT,
    HOME_OUTPUT,
    HOME_COUNTERS,
    HOME_INTERRUPTS,
    HOME_WEIGHTS
} Home;

/* A value, or several that follow each other in one memory. */
typedef struct {
    Home home;
    int64_t at; /* its offset in that home, or its port's index */
    int64_t bytes;
} Buffer;

typedef enum {
    STEP_LAUNCH, /* its buffers are the kernel's parameters */
    STEP_COPY,   /* to, from */
    STEP_ZERO,
    STEP_CALL,   /* operands, results */
    STEP_REPEAT, /* runs the steps up to `end`, `trip_count` times */
    STEP_WHILE, /* runs those up to `middle`; if its bool buffer is then true, those up to `end`, and again */
    STEP_BRANCH, /* runs those up to `middle` if its bool buffer is true, else those from there to `end` */
} StepKind;

typedef struct {
    StepKind kind;
    VEC(Parameter) buffers; /* a value that it reads comes from the latest step that wrote that buffer */
    int middle, end;        /* a step that holds no others ends at the next */
    int64_t trip_count;
    int kernel;
    Launch launch; /* its `skeleton` names a step of any kind; `bytes` is always filled in */
    VEC(TensorMap) maps;
    Call call;
    Origin origin;
} Step;

static inline bool holds_steps(const Step *step) {
    return step->kind == STEP_REPEAT || step->kind == STEP_WHILE || step->kind == STEP_BRANCH;
}

typedef struct {
    Bytes bitcode; /* does not outlast plan_pack */
    Bytes code;    /* an object file or PTX; a device may link it into something that loads sooner */
    int64_t scratch_bytes;
    bool bounds_registers; /* it was launched with `resident_blocks`, as a GPU's products are */
} PlanKernel;

typedef struct {
    const char *name;
    Type type;
    int time; /* when an input is last read, or an output first written */
} PlanPort;

/* The step that first writes this output, and last reads this input, stays right if they are one. */
typedef struct {
    int output, input;
} Overwrite;

/* A node that is stored for another kernel to load. */
typedef struct {
    Id node, user;
    const char *reason; /* the rule's name: "fan-out" */
    const char *why;    /* a plain sentence */
} Cut;

typedef struct {
    const Graph *graph;
    Cut cut;
} PlanCut;

typedef struct {
    VEC(PlanPort) inputs, outputs;
    VEC(Overwrite) overwrites; /* sorted */
    VEC(Buffer) buffers;
    VEC(Step) steps;
    VEC(PlanKernel) kernels;
    int64_t scratch_bytes, counter_bytes;
    Bytes constants;
    VEC(PlanCut) cuts; /* these do not outlast plan_pack */
} Plan;

/* A kernel's symbol. */
Phrase plan_kernel_name(int kernel);

/* Whether an output may be the very memory of an input. */
bool plan_allows_in_place(const Plan *plan, int output, int input);

int compare_overwrites(const void *a, const void *b);
int64_t plan_shared_bytes(const Plan *plan); /* that its neediest kernel takes on a GPU */

/* Gives the function to the plan's calls of that name. */
void plan_bind(Plan *plan, xj_binding binding);
