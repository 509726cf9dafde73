/* Walks a plan's steps, on any back end. */
#include "base/clock.h"
#include "runtime/calls.h"
#include "runtime/overlap.h"

enum {
    MIN_RECORDED_STEPS = 3,    /* fewer start as soon when launched one by one */
    RECORDED_LOOP_STEPS = 128, /* a short body is recorded for several iterations, up to this many steps */
};

/* The steps [from, to), `trip_count` times over. The device can record them all. */
typedef struct Stretch {
    const Run *run;
    int from, to;
    int64_t trip_count;
    const struct Stretch *next; /* follows it, if not NULL */
} Stretch;

static bool is_interrupted(void *context) {
    const Run *run = context;
    return atomic_load_explicit(&run->program->device->interrupts, memory_order_relaxed) != run->interrupts;
}

static xj_status check_interrupts(const Run *run) {
    return is_interrupted((void *)run) ? set_error(XJ_INTERRUPTED, "the run was interrupted") : XJ_OK;
}

static xj_status issue_step(const Run *run, Queue queue, int at) {
    const xj_program *program = run->program;
    const Step *step = &program->plan->steps.at[at];
    void **buffers = run_arguments(run, at);
    if (step->kind == STEP_LAUNCH) {
        Dispatch dispatch = {.kernel = program->kernels[step->kernel],
                             .buffers = buffers,
                             .buffer_count = step->buffers.count,
                             .map_count = step->maps.count,
                             .maps = step->maps.at,
                             .tasks = step->launch.tasks,
                             .work = step->launch.work,
                             .threads = step->launch.threads,
                             .scratch_bytes = program->plan->kernels.at[step->kernel].scratch_bytes,
                             .scratch = run->frame->worker_scratch,
                             .scratch_stride = program->worker_scratch_bytes};
        return queue.device->backend->launch(queue, &dispatch);
    }
    if (step->kind == STEP_CALL)
        return call_on_device(queue, &step->call, (const void *const *)buffers,
                              buffers + step->call.operand_count);

    int64_t bytes = program->plan->buffers.at[step->buffers.at[0].buffer].bytes;
    if (step->kind == STEP_ZERO) return queue.device->backend->zero(queue, buffers[0], bytes);
    return queue_copy(queue, buffers[0], buffers[1], bytes, ON_DEVICE);
}

/* Waits for work that ends early if the run is interrupted, and whose results then mean nothing. */
static xj_status watch(const Run *run) {
    Queue queue = device_queue(run->program->device);
    const Backend *backend = queue.device->backend;
    if (!backend->watch) return check_interrupts(run);
    return backend->watch(queue, is_interrupted, (void *)run, run->frame->interrupts[0])
               ?: check_interrupts(run);
}

static xj_status issue_stretch(Queue queue, void *context);
static xj_status run_control(const Run *run, int at);
static xj_status run_steps(const Run *run, int from, int to);

static xj_status record_control(const Run *run, Queue queue, int at) {
    const Step *step = &run->program->plan->steps.at[at];
    if (step->kind == STEP_REPEAT)
        return issue_stretch(queue, &(Stretch){run, at + 1, step->end, step->trip_count});
    Stretch first = {run, at + 1, step->middle, 1}, second = {run, step->middle, step->end, 1};
    Conditional conditional = {run_arguments(run, at)[0], NULL, issue_stretch, {&first, &second}};
    if (step->kind == STEP_BRANCH) return queue.device->backend->record_conditional(queue, &conditional);
    second.next = &first;
    conditional.stop = run->frame->interrupts[0];
    conditional.parts[0] = &second;
    return issue_stretch(queue, &first) ?: queue.device->backend->record_conditional(queue, &conditional);
}

/* A recording is made on a stream of its own. */
static xj_status issue_stretch(Queue queue, void *context) {
    const Stretch *stretch = context;
    const Run *run = stretch->run;
    const Step *steps = run->program->plan->steps.at;
    bool records = queue.stream != queue.device->stream;
    Overlap overlap = {run, queue};
    bool overlaps = records && queue.device->records_control;
    for (int64_t i = 0; i < stretch->trip_count; i++) {
        for (int at = stretch->from; at < stretch->to; at = steps[at].end) {
            xj_status status = check_interrupts(run);
            if (status) return status;
            if (holds_steps(&steps[at]))
                status =
                    records ? overlap_join(&overlap) ?: record_control(run, queue, at) : run_control(run, at);
            else if (steps[at].kind == STEP_COPY && run_arguments(run, at)[0] == run_arguments(run, at)[1])
                continue;
            else if (overlaps)
                status = overlap_begin(&overlap, at) ?: issue_step(run, queue, at) ?: overlap_end(&overlap);
            else
                status = issue_step(run, queue, at);
            if (!status && !records && steps[at].launch.polls) status = watch(run);
            if (status) return status;
        }
    }
    return overlap_join(&overlap) ?: stretch->next ? issue_stretch(queue, (void *)stretch->next) : XJ_OK;
}

static xj_status time_step(const Run *run, int at) {
    Queue queue = device_queue(run->program->device);
    Stretch step = {run, at, at + 1, 1};
    const Backend *backend = queue.device->backend;
    double start = now_ms();
    double ms = 0;
    xj_status status =
        backend->time ? backend->time(queue, issue_stretch, &step, &ms) : issue_stretch(queue, &step);
    run->times[at].ms += backend->time ? ms : now_ms() - start;
    run->times[at].runs++;
    return status;
}

/* Records the stretch under `key` when it comes a second time. Where that fails, it is issued as before. */
static xj_status run_stretch(Stretch stretch, int key) {
    Queue queue = device_queue(stretch.run->program->device);
    Recording *recordings = stretch.run->binding->recordings;
    const StepIndex *from = &stretch.run->program->index[stretch.from],
                    *to = from + (stretch.to - stretch.from);
    if (!recordings || (stretch.to - stretch.from) * stretch.trip_count < MIN_RECORDED_STEPS)
        return issue_stretch(queue, &stretch);

    const Backend *backend = queue.device->backend;
    Recording *recording = &recordings[key];
    if (recording->uses < 2 && ++recording->uses == 2)
        recording->handle = backend->record(queue.device, issue_stretch, &stretch);
    if (!recording->handle) return issue_stretch(queue, &stretch);
    xj_status status = backend->replay(queue, recording->handle);
    return !status && from->endless_before != to->endless_before ? watch(stretch.run) : status;
}

static xj_status read_flag(const Run *run, int at, unsigned char *flag) {
    return queue_copy(device_queue(run->program->device), flag, run_arguments(run, at)[0], 1, TO_HOST);
}

static xj_status run_repeat(const Run *run, int at, const Step *loop) {
    int64_t length = run->program->index[at].body_length;
    if (!length) return XJ_OK;
    bool straight = !run->times && run->program->index[at + 1].straight_end >= loop->end;
    Stretch batch = {run, at + 1, loop->end, RECORDED_LOOP_STEPS / length};
    xj_status status = XJ_OK;
    for (int64_t left = loop->trip_count; left > 0 && !status;) {
        bool batched = straight && batch.trip_count > 1 && left >= batch.trip_count;
        status = check_interrupts(run);
        if (!status)
            status = batched ? run_stretch(batch, run->program->plan->steps.count + at)
                             : run_steps(run, at + 1, loop->end);
        left -= batched ? batch.trip_count : 1;
    }
    return status;
}

static xj_status run_while(const Run *run, int at, const Step *loop) {
    for (;;) {
        unsigned char go_on = 0;
        xj_status status = check_interrupts(run) ?: run_steps(run, at + 1, loop->middle);
        if (!status) status = read_flag(run, at, &go_on);
        if (!status && go_on) status = run_steps(run, loop->middle, loop->end);
        if (status || !go_on) return status;
    }
}

static xj_status run_control(const Run *run, int at) {
    const Step *step = &run->program->plan->steps.at[at];
    if (step->kind == STEP_REPEAT) return run_repeat(run, at, step);
    if (step->kind == STEP_WHILE) return run_while(run, at, step);
    unsigned char taken = 0;
    xj_status status = read_flag(run, at, &taken);
    if (status) return status;
    return taken ? run_steps(run, at + 1, step->middle) : run_steps(run, step->middle, step->end);
}

static xj_status run_steps(const Run *run, int from, int to) {
    xj_status status = XJ_OK;
    for (int at = from, next; at < to && !status; at = next) {
        const Step *step = &run->program->plan->steps.at[at];
        int straight_end = run->times ? at : MIN(to, run->program->index[at].straight_end);
        next = MAX(straight_end, step->end);
        if (straight_end == at && holds_steps(step))
            status = run_control(run, at);
        else
            status = run->times ? time_step(run, at) : run_stretch((Stretch){run, at, next, 1}, at);
    }
    return status;
}

static xj_status call_from_interpreter(void *context, const Call *call, const void *const *operands,
                                       void *const *results) {
    const Run *run = context;
    return call_on_host(call, operands, results, run->program->device->pool);
}

xj_status execute(const Run *run) {
    const xj_program *program = run->program;
    run->frame->interrupts_at_start = run->interrupts;
    if (!program->graph) return run_steps(run, 0, program->plan->steps.count);
    void **ports = run->binding->ports;
    return program->interpret(program->graph, (const void *const *)ports, ports + program->plan->inputs.count,
                              &(Outside){call_from_interpreter, is_interrupted, (void *)run});
}
