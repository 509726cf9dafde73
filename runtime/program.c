/* Loading a plan on a device, and what the program then tells. */
#include "runtime/frame.h"

#include <stdlib.h>
#include <string.h>

/* ---- Work on all kernels at once ---- */

typedef struct {
    Plan *plan;
    KernelWork work;
    void *context;
    Arena **arenas;     /* by kernel */
    PlanKernel **order; /* the longest first, so that none of those is left to the end */
    atomic_int taken;
    _Atomic xj_status status;
    char message[4096]; /* of the first failure: each thread has its own last error */
} Batch;

static void work_on_some(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    Batch *batch = context;
    for (int64_t left = end - begin; left && !batch->status; left--) {
        PlanKernel *kernel = batch->order[batch->taken++];
        int index = (int)(kernel - batch->plan->kernels.at);
        xj_status status = batch->work(batch->context, batch->arenas[index], kernel, index);
        if (status && atomic_compare_exchange_strong(&batch->status, &(xj_status){XJ_OK}, status))
            strncpy(batch->message, xj_last_error(), sizeof batch->message - 1);
    }
}

static int compare_lengths(const void *left, const void *right) {
    const PlanKernel *first = *(PlanKernel *const *)left, *second = *(PlanKernel *const *)right;
    size_t a = first->bitcode.count + first->code.count, b = second->bitcode.count + second->code.count;
    return (a < b) - (a > b);
}

void for_each_kernel(Arena *arena, xj_device *device, Plan *plan, int threads, KernelWork work,
                     void *context) {
    int count = plan->kernels.count;
    if (!count) return;
    Batch batch = {plan, work, context, NEW(arena, Arena *, count), NEW(arena, PlanKernel *, count)};
    for (int i = 0; i < count; i++) {
        batch.arenas[i] = arena_new(arena);
        batch.order[i] = &plan->kernels.at[i];
    }
    qsort(batch.order, count, sizeof *batch.order, compare_lengths);
    pool_run_on(device->pool, threads, count, work_on_some, &batch);
    if (batch.status) fail(batch.status, "%s", batch.message);
}

xj_status link_kernel(void *linker, Arena *arena, PlanKernel *kernel, int index) {
    (void)index;
    xj_device *device = linker;
    return device_enter(device) ?: device_leave_with(device, device->backend->link(device, arena, kernel));
}

/* ---- Loading ---- */

/* Of the steps that one loop or branch brings into a recording. */
enum { MAX_RECORDED_LENGTH = 1 << 11 };

static int64_t written_out_length(const Step *step, const StepIndex *index) {
    int64_t times = step->kind == STEP_REPEAT ? MIN(step->trip_count, MAX_RECORDED_LENGTH) : 1;
    return MIN(1 + times * index->body_length, MAX_RECORDED_LENGTH);
}

static bool can_record(const xj_program *program, int at) {
    const Step *step = &program->plan->steps.at[at];
    if (!holds_steps(step)) return step->kind != STEP_CALL;
    return program->device->records_control && program->index[at + 1].straight_end >= step->end &&
           written_out_length(step, &program->index[at]) < MAX_RECORDED_LENGTH;
}

static void index_steps(xj_program *program) {
    const Plan *plan = program->plan;
    int count = plan->steps.count;
    StepIndex *index = program->index = NEW(program->arena, StepIndex, count + 1);
    for (int i = 0; i < count; i++) {
        const Step *step = &plan->steps.at[i];
        index[i + 1].first_argument = index[i].first_argument + step->buffers.count;
        index[i + 1].endless_before =
            index[i].endless_before + (step->kind == STEP_WHILE || step->launch.polls);
    }
    index[count].straight_end = count;
    for (int i = count - 1; i >= 0; i--) {
        const Step *step = &plan->steps.at[i];
        for (int inner = i + 1; inner < step->end; inner = plan->steps.at[inner].end)
            index[i].body_length += written_out_length(&plan->steps.at[inner], &index[inner]);
        index[i].straight_end = can_record(program, i) ? index[step->end].straight_end : i;
    }
}

void program_load(xj_program *program, Plan *plan) {
    xj_device *device = program->device;
    program->kernels = NEW(program->arena, void *, plan->kernels.count);
    int64_t constant_bytes = (int64_t)plan->constants.count;
    fail_unless_ok(device_enter(device));
    xj_status status;
    TRY(status) {
        if (plan->kernels.count)
            fail_unless_ok(device->backend->load(device, plan, program->kernels, &program->code));
        program->constants = device_memory(program->arena, device, constant_bytes, "the program's constants");
        fail_unless_ok(queue_copy(device_queue(device), program->constants, plan->constants.at,
                                  constant_bytes, TO_DEVICE));
    }
    fail_unless_ok(device_leave_with(device, status));

    plan->constants.at = NULL;
    FOR_EACH(kernel, plan->kernels) {
        kernel->code.at = NULL;
        int64_t bytes = round_up(kernel->scratch_bytes, WORKER_SCRATCH_ALIGNMENT);
        if (device->backend->host_memory)
            program->worker_scratch_bytes = MAX(program->worker_scratch_bytes, bytes);
    }
    program->plan = plan;
    index_steps(program);
}

xj_status program_new(xj_device *device, xj_program **result) {
    xj_status status;
    TRY_IN_KEPT_ARENA(status, arena) {
        xj_program *program = *result = NEW(arena, xj_program, 1);
        *program = (xj_program){.arena = arena, .device = device};
        device->references++;
        list_add(&device->programs, &program->link);
    }
    return status;
}

void xj_program_free(xj_program *program) {
    if (!program) return;
    xj_device *device = program->device;
    list_remove(&program->link);
    frames_free(program->idle);
    if (program->code) device->backend->unload(device, program->code);
    arena_free(program->arena);
    xj_device_close(device);
}

/* ---- What a program tells ---- */

const Plan *program_plan(const xj_program *program) { return program->plan; }

int xj_program_input_count(const xj_program *program) { return program ? program->plan->inputs.count : 0; }
int xj_program_output_count(const xj_program *program) { return program ? program->plan->outputs.count : 0; }

static PlanPort input_at(const xj_program *program, int index) {
    return index >= 0 && index < xj_program_input_count(program) ? program->plan->inputs.at[index]
                                                                 : (PlanPort){0};
}

static PlanPort output_at(const xj_program *program, int index) {
    return index >= 0 && index < xj_program_output_count(program) ? program->plan->outputs.at[index]
                                                                  : (PlanPort){0};
}

const char *xj_program_input_name(const xj_program *program, int index) {
    return input_at(program, index).name;
}
xj_dtype xj_program_input_dtype(const xj_program *program, int index) {
    return input_at(program, index).type.dtype;
}
xj_shape xj_program_input_shape(const xj_program *program, int index) {
    return input_at(program, index).type.shape;
}
const char *xj_program_output_name(const xj_program *program, int index) {
    return output_at(program, index).name;
}
xj_dtype xj_program_output_dtype(const xj_program *program, int index) {
    return output_at(program, index).type.dtype;
}
xj_shape xj_program_output_shape(const xj_program *program, int index) {
    return output_at(program, index).type.shape;
}

static int find_port(const PlanPort *ports, int count, const char *name) {
    while (count-- && (!name || strcmp(ports[count].name, name) != 0)) continue;
    return count;
}

int xj_program_input_index(const xj_program *program, const char *name) {
    return program ? find_port(program->plan->inputs.at, program->plan->inputs.count, name) : -1;
}
int xj_program_output_index(const xj_program *program, const char *name) {
    return program ? find_port(program->plan->outputs.at, program->plan->outputs.count, name) : -1;
}
