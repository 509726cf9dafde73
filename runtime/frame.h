/* The memory that one run of a program needs. A frame is kept for later runs. */
#pragma once

#include "runtime/program.h"

/* A stretch of steps that the device can replay. */
typedef struct {
    void *handle;
    int uses; /* counted until it is recorded */
} Recording;

/* The plan's buffers, for one choice of the caller's arrays. Ports are the inputs, then the outputs. */
typedef struct {
    bool valid;
    bool staged;           /* whether any port's address is not the given one */
    void **given, **ports; /* by port */
    void **arguments;      /* each step's buffers, in turn */
    Recording *recordings; /* by first step, then by counted loop; NULL if the device cannot record */
} Binding;

/* Enough for a loop that alternates between sets of arrays. */
enum { BINDINGS_PER_FRAME = 4 };

typedef struct {
    uintptr_t begin, end;
    int output;
} Extent;

typedef struct Frame {
    struct Frame *next;
    Arena *arena;
    xj_device *device;
    int port_count, recording_count;
    Allocation scratch, worker_memory;
    char *worker_scratch; /* aligned, within worker_memory */
    Allocation
        *copies; /* by port: where it is staged if it is misaligned, or would be overwritten too soon */
    void *
        interrupts[2]; /* of HOME_INTERRUPTS: the device's count and the next; or on a GPU, in `stop_words` */
    unsigned interrupts_at_start;
    Allocation stop_words;
    Binding bindings[BINDINGS_PER_FRAME];
    int oldest;

    /* Working space, so that a run allocates none. */
    void **given;    /* by port */
    bool *made;      /* by output: whether this run allocated it */
    Extent *extents; /* by output */
} Frame;

xj_status frame_take(xj_program *program, Frame **frame);
void frame_return(xj_program *program, Frame *frame);

/* Finds or makes the binding for the addresses in frame->given. */
xj_status frame_bind(const xj_program *program, Frame *frame, Binding **binding);

void frames_free(Frame *first);
void frames_free_idle(xj_device *device);

static inline const PlanPort *port_at(const Plan *plan, int port) {
    return port < plan->inputs.count ? &plan->inputs.at[port] : &plan->outputs.at[port - plan->inputs.count];
}

static inline int64_t port_bytes(const Plan *plan, int port) {
    return type_bytes(port_at(plan, port)->type.dtype, &port_at(plan, port)->type.shape);
}

/* Runs the steps, or the interpreter, on the device's queue. `times` may be NULL. */
xj_status execute(const xj_program *program, Frame *frame, Binding *binding, unsigned interrupts,
                  StepTime *times);
