/* Running and timing a graph. */
#include "lab/trial.h"

#include "base/clock.h"
#include "runtime/calls.h"

#include <stdlib.h>

/* Calls are timed in batches that last long enough for reading the clock not to count. */
static const double min_batch_ms = 0.02;
enum { MIN_SAMPLES = 3, MAX_SAMPLES = 1 << 16, FIRST_SM_WITH_ALL_POLICIES = 80 };

enum { QUEUED_ROUNDS = 5, MAX_QUEUED_CALLS = 30 }; /* as bench/timing.py has them for the peers */

const char emulated_note[] =
    "An emulated policy has its true error here, but not its speed: this device has no instructions for it.";

static void free_program(void *program) { xj_program_free(program); }

static bool is_collective(const Node *node) { return node->op == OP_ALL_REDUCE || node->op == OP_ALL_GATHER; }

double trial_agree(const Trial *trial, double value) {
    if (!trial->collective) return value;
    Type scalar = {.dtype = XJ_F64};
    Call call = {OP_ALL_REDUCE, &(Attrs){.combine = COMBINE_MAX}, 1, 1, &scalar, &scalar};
    double largest;
    fail_unless_ok(ranks_on_host(&call, (const void *[]){&value}, (void *[]){&largest}));
    return largest;
}

Trial trial_compile(Arena *arena, const Graph *graph, xj_device *device, const xj_compile_options *options) {
    Trial trial = {arena, device, .input_count = graph->inputs.count, .output_count = graph->outputs.count};
    trial.collective = graph_has(graph, is_collective);
    fail_unless_ok(program_compile(graph, device, options, &trial.program));
    arena_defer(arena, free_program, trial.program);
    trial.outputs = array_slots(arena, trial.output_count);
    return trial;
}

void trial_bind(Trial *trial, const xj_inputs *inputs) {
    trial->inputs = array_slots(trial->arena, trial->input_count);
    fail_unless_ok(xj_inputs_bind(inputs, trial->program, trial->inputs, trial->input_count));
    fail_unless_ok(xj_device_wait(trial->device));
}

void report_inputs(xj_report *report, const Trial *trial, const xj_inputs *inputs) {
    const char *drawn = inputs_drawn(trial->arena, inputs, trial->program);
    json_bool(report, "random_inputs", drawn);
    if (drawn)
        report_note(report,
                    arena_printf(trial->arena, "These inputs were not given, and are random: %s.", drawn));
}

void trial_run(const Trial *trial) {
    static const xj_run_options waited = {.size = sizeof waited, .wait = true};
    fail_unless_ok(xj_run_with(trial->program, trial->inputs, trial->input_count, trial->outputs,
                               trial->output_count, &waited));
}

static double time_batch(const Trial *trial, int calls) {
    double start = now_ms();
    for (int i = 0; i < calls; i++) trial_run(trial);
    return trial_agree(trial, now_ms() - start);
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

Timing trial_time(const Trial *trial, double seconds) {
    int batch = 1;
    trial_run(trial); /* a device may record the work on an early call, to replay it later */
    while (time_batch(trial, batch) < min_batch_ms) batch *= 2;

    VEC(double) samples = {0};
    for (double left = 1000 * seconds;
         samples.count < MIN_SAMPLES || (left > 0 && samples.count < MAX_SAMPLES);) {
        double ms = time_batch(trial, batch);
        PUSH(trial->arena, samples, ms / batch);
        left -= ms;
    }
    int count = samples.count;
    qsort(samples.at, (size_t)count, sizeof(double), ascending);
    return (Timing){samples.at[count / 2], samples.at[0], samples.at[count / 10],
                    samples.at[count - 1 - count / 10], (int64_t)count * batch};
}

double trial_time_queued(const Trial *trial, Timing waited) {
    if (trial->device->backend->host_memory)
        return waited.median_ms; /* a call there ends before it returns */
    int64_t calls = MIN(MAX(waited.calls / QUEUED_ROUNDS, 2), MAX_QUEUED_CALLS);
    double samples[QUEUED_ROUNDS];
    for (int round = 0; round < QUEUED_ROUNDS; round++) {
        double start = now_ms();
        for (int64_t i = 1; i < calls; i++)
            fail_unless_ok(xj_run(trial->program, trial->inputs, trial->input_count, trial->outputs,
                                  trial->output_count));
        trial_run(trial);
        samples[round] = trial_agree(trial, now_ms() - start) / (double)calls;
    }
    qsort(samples, QUEUED_ROUNDS, sizeof *samples, ascending);
    return samples[QUEUED_ROUNDS / 2];
}

xj_device_info device_info(xj_device *device) {
    xj_device_info info = XJ_INIT(xj_device_info);
    fail_unless_ok(xj_device_get_info(device, &info));
    return info;
}

bool policy_is_emulated(const Target *target, Policy policy) {
    xj_precision precision = policy.precision;
    bool has_tensor_cores = target->gpu && !target->emulated && target->sm >= FIRST_SM_WITH_ALL_POLICIES;
    if (is_coded(precision) || is_coded(policy.compute) || format_of_precision(precision).block) return true;
    if (is_f8(format_of_precision(precision).stored)) return !has_tensor_cores || !target->sm_90a;
    if (has_tensor_cores) return false;
    bool is_native = precision == XJ_PRECISION_INT8 ? !target->gpu && target->level
                                                    : precision == XJ_PRECISION_BF16 && target->bf16_pairs;
    return (rounds_operands(precision) && !is_native) ||
           (is_half(policy.compute) && !(policy.compute == XJ_BF16 && target->bf16_pairs));
}
