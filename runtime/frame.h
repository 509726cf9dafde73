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
    char *scratch, *counters, *worker_scratch;
    void **copies;       /* by port: where it is staged, once it has had to be */
    void *interrupts[2]; /* of HOME_INTERRUPTS: the device's count and the next; or on a GPU, in `counters` */
    unsigned interrupts_at_start;
    Binding bindings[BINDINGS_PER_FRAME];
    int oldest;

    /* Working space, so that a run allocates none. */
    void **given;    /* by port; NULL for a strided array */
    bool *made;      /* by output: whether this run allocated it */
    Extent *extents; /* by output */
} Frame;

xj_status frame_take(xj_program *program, Frame **frame);
void frame_return(xj_program *program, Frame *frame);

/* Finds or makes the binding for the addresses in frame->given. */
xj_status frame_bind(const xj_program *program, Frame *frame, Binding **binding);

void frames_free(Frame *first);
void frames_free_idle(xj_device *device);

/* One run of a program. */
typedef struct {
    xj_program *program;
    xj_array *const *inputs;
    xj_array **outputs;
    xj_run_options options;
    StepTime *times;     /* may be NULL */
    unsigned interrupts; /* the device's count when the run began */
    Frame *frame;
    Binding *binding;
} Run;

/* The addresses of a step's buffers. */
static inline void **run_arguments(const Run *run, int step) {
    return run->binding->arguments + run->program->index[step].first_argument;
}

/* Runs the steps, or the interpreter, on the device's queue. */
xj_status execute(const Run *run);
