/* A compiled program, apart from any device: steps over buffers, and the kernels that they launch. */
#pragma once

#include "codegen/llvm/module.h"
#include "codegen/plan/planner.h"
#include "ir/interpret.h"

typedef enum { HOME_SCRATCH, HOME_CONSTANT, HOME_INPUT, HOME_OUTPUT, HOME_COUNTERS, HOME_INTERRUPTS } Home;

/* A value, or several that follow each other in one memory. */
typedef struct {
    Home home;
    int64_t at; /* its offset in the scratch, the constants or the counters, or its port's index */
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
    int parameter_count;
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

/* The plan as bytes, and back. Unpacked code and constants point into the bytes. A user's function keeps its
 * address, so a plan that has one means nothing to another process. */
Bytes plan_pack(Arena *arena, Plan *plan);
Plan *plan_unpack(Arena *arena, Bytes packed);

void plan_print(const Plan *plan, Text *text);
