/* Frames, and binding a plan's buffers to a caller's arrays. Kernels take their buffers to be dense, aligned
 * and distinct, so any other array goes through a copy, unless the plan allows an update in place. */
#include "runtime/frame.h"

#include <stdlib.h>
#include <string.h>

static void allocate_scratch(const xj_program *program, Frame *frame) {
    xj_device *device = program->device;
    frame->scratch =
        device_memory(frame->arena, device, program->plan->scratch_bytes, "the program's scratch");
    if (!program->worker_scratch_bytes) return;
    int64_t bytes = program->worker_scratch_bytes * pool_threads(device->pool) + WORKER_SCRATCH_ALIGNMENT;
    char *memory = device_memory(frame->arena, device, bytes, "the threads' scratch");
    frame->worker_scratch = memory + -(uintptr_t)memory % WORKER_SCRATCH_ALIGNMENT;
}

/* A GPU's two words for interrupts follow the plan's counters. */
static void allocate_counters(const xj_program *program, Frame *frame) {
    xj_device *device = program->device;
    int64_t own = program->plan->counter_bytes, bytes = own + 2 * BUFFER_ALIGNMENT;
    bool watched = device->backend->watch && program->index[program->plan->steps.count].endless_before;
    frame->interrupts[0] = &device->interrupts;
    frame->interrupts[1] = &frame->interrupts_at_start;
    if (!own && !watched) return;
    frame->counters = device_memory(frame->arena, device, bytes, "the program's scratch");
    for (int i = 0; watched && i < 2; i++)
        frame->interrupts[i] = frame->counters + own + i * BUFFER_ALIGNMENT;
    fail_unless_ok(device->backend->zero(device_queue(device), frame->counters, bytes));
}

static Frame *frame_new(Arena *arena, const xj_program *program) {
    const Plan *plan = program->plan;
    Frame *frame = NEW(arena, Frame, 1);
    frame->arena = arena;
    frame->device = program->device;
    frame->port_count = plan->inputs.count + plan->outputs.count;
    frame->recording_count = 2 * plan->steps.count;
    frame->copies = NEW(arena, void *, frame->port_count);
    frame->given = NEW(arena, void *, frame->port_count);
    frame->made = NEW(arena, bool, plan->outputs.count);
    frame->extents = NEW(arena, Extent, plan->outputs.count);
    for (Binding *binding = frame->bindings; binding < frame->bindings + BINDINGS_PER_FRAME; binding++) {
        binding->given = NEW(arena, void *, frame->port_count);
        binding->ports = NEW(arena, void *, frame->port_count);
        binding->arguments = NEW(arena, void *, program->index[plan->steps.count].first_argument);
        if (frame->device->backend->record && !frame->device->no_recording)
            binding->recordings = NEW(arena, Recording, frame->recording_count);
    }
    allocate_scratch(program, frame);
    allocate_counters(program, frame);
    return frame;
}

xj_status frame_take(xj_program *program, Frame **frame) {
    runtime_lock();
    *frame = program->idle;
    if (*frame) program->idle = (*frame)->next;
    runtime_unlock();
    if (*frame) return XJ_OK;

    xj_status status;
    TRY_IN_KEPT_ARENA(status, arena) { *frame = frame_new(arena, program); }
    return status;
}

void frame_return(xj_program *program, Frame *frame) {
    runtime_lock();
    frame->next = program->idle;
    program->idle = frame;
    runtime_unlock();
}

static void unbind(const Frame *frame, Binding *binding) {
    for (int i = 0; binding->valid && binding->recordings && i < frame->recording_count; i++) {
        if (binding->recordings[i].handle)
            frame->device->backend->forget(frame->device, binding->recordings[i].handle);
        binding->recordings[i] = (Recording){0};
    }
    binding->valid = false;
}

void frames_free(Frame *first) {
    for (Frame *frame = first, *next; frame; frame = next) {
        next = frame->next;
        for (int i = 0; i < BINDINGS_PER_FRAME; i++) unbind(frame, &frame->bindings[i]);
        arena_free(frame->arena);
    }
}

void frames_free_idle(xj_device *device) {
    Frame *all = NULL;
    runtime_lock();
    for (Link *link = device->programs.next; link != &device->programs; link = link->next) {
        xj_program *program = (xj_program *)link;
        while (program->idle) {
            Frame *frame = program->idle;
            program->idle = frame->next;
            frame->next = all;
            all = frame;
        }
    }
    runtime_unlock();
    frames_free(all);
}

static int64_t port_bytes(const Plan *plan, int port) {
    int inputs = plan->inputs.count;
    const Type *type = port < inputs ? &plan->inputs.at[port].type : &plan->outputs.at[port - inputs].type;
    return type_bytes(type->dtype, &type->shape);
}

static int compare_extents(const void *a, const void *b) {
    uintptr_t left = ((const Extent *)a)->begin;
    uintptr_t right = ((const Extent *)b)->begin;
    return (left > right) - (left < right);
}

/* Lists the outputs that are dense and not empty, by address. */
static xj_status sort_outputs(const Plan *plan, Frame *frame, int *count) {
    Extent *extents = frame->extents;
    *count = 0;
    for (int port = plan->inputs.count; port < frame->port_count; port++) {
        uintptr_t begin = (uintptr_t)frame->given[port];
        int64_t bytes = port_bytes(plan, port);
        if (begin && bytes) extents[(*count)++] = (Extent){begin, begin + bytes, port - plan->inputs.count};
    }
    qsort(extents, *count, sizeof *extents, compare_extents);
    for (int i = 1; i < *count; i++)
        if (extents[i].begin < extents[i - 1].end)
            return set_error(
                XJ_INVALID_ARGUMENT, "the outputs '%s' and '%s' share memory: give each its own array",
                plan->outputs.at[extents[i - 1].output].name, plan->outputs.at[extents[i].output].name);
    return XJ_OK;
}

static bool is_overwritten_too_soon(const Plan *plan, const Frame *frame, int input, int extent_count) {
    uintptr_t begin = (uintptr_t)frame->given[input];
    uintptr_t end = begin + port_bytes(plan, input);
    int low = 0;
    for (int high = extent_count; low < high;) {
        int middle = (low + high) / 2;
        if (frame->extents[middle].end <= begin)
            low = middle + 1;
        else
            high = middle;
    }
    const Extent *output = &frame->extents[low];
    if (low == extent_count || output->begin >= end) return false;
    return output->begin != begin || output->end != end || !plan_allows_in_place(plan, output->output, input);
}

static xj_status allocate_copy(Frame *frame, int port, int64_t bytes) {
    xj_status status;
    TRY(status) frame->copies[port] = device_memory(frame->arena, frame->device, bytes, "a copy of an array");
    return status;
}

static xj_status bind_ports(const Plan *plan, Frame *frame, Binding *binding) {
    int extent_count;
    xj_status status = sort_outputs(plan, frame, &extent_count);
    binding->staged = false;
    for (int port = 0; port < frame->port_count && !status; port++) {
        binding->ports[port] = binding->given[port] = frame->given[port];
        int64_t bytes = port_bytes(plan, port);
        bool fit = frame->given[port] && (uintptr_t)frame->given[port] % BUFFER_ALIGNMENT == 0;
        bool at_risk = port < plan->inputs.count && is_overwritten_too_soon(plan, frame, port, extent_count);
        if (!bytes || (fit && !at_risk)) continue;
        if (!frame->copies[port]) status = allocate_copy(frame, port, bytes);
        binding->ports[port] = frame->copies[port];
        binding->staged = true;
    }
    return status;
}

static void *address_of(const xj_program *program, const Frame *frame, const Binding *binding,
                        Buffer buffer) {
    if (!buffer.bytes) return NULL;
    switch (buffer.home) {
    case HOME_SCRATCH: return frame->scratch + buffer.at;
    case HOME_CONSTANT: return (char *)program->constants + buffer.at;
    case HOME_WEIGHTS: return (char *)program->weights + buffer.at;
    case HOME_COUNTERS: return frame->counters + buffer.at;
    case HOME_INTERRUPTS: return frame->interrupts[buffer.at];
    case HOME_INPUT: return binding->ports[buffer.at];
    default: return binding->ports[program->plan->inputs.count + buffer.at];
    }
}

xj_status frame_bind(const xj_program *program, Frame *frame, Binding **result) {
    for (*result = frame->bindings; *result < frame->bindings + BINDINGS_PER_FRAME; (*result)++)
        if ((*result)->valid &&
            memcmp((*result)->given, frame->given, frame->port_count * sizeof(void *)) == 0)
            return XJ_OK;

    const Plan *plan = program->plan;
    Binding *binding = *result = &frame->bindings[frame->oldest];
    frame->oldest = (frame->oldest + 1) % BINDINGS_PER_FRAME;
    unbind(frame, binding);
    xj_status status = bind_ports(plan, frame, binding);
    if (status) return status;
    void **argument = binding->arguments;
    FOR_EACH(step, plan->steps) {
        FOR_EACH(use, step->buffers)
            *argument++ = address_of(program, frame, binding, plan->buffers.at[use->buffer]);
    }
    binding->valid = true;
    return XJ_OK;
}
