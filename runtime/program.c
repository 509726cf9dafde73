/* Compiling a graph for a device, or finding it in the cache, and loading the result. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/stack.h"
#include "codegen/pipeline/pipeline.h"
#include "ir/traced.h"
#include "runtime/cache.h"
#include "runtime/frame.h"

xj_status compile_options_read(const xj_compile_options *given, xj_compile_options *options) {
    xj_status status = SIZED_READ(xj_compile_options, options, given);
    if (status) return status;
    const char *wrong = NULL;
    if (!is_precision(options->precision)) wrong = "precision must be an xj_precision";
    if ((unsigned)options->math > XJ_MATH_FAST) wrong = "math must be an xj_math";
    if ((unsigned)options->fusion > XJ_FUSION_FORCED) wrong = "fusion must be an xj_fusion";
    if (!is_compute(options->compute))
        wrong = "compute must be f16, bf16, f32 or f64, or from xj_compute_parse";
    return wrong ? set_error(XJ_INVALID_ARGUMENT, "the compile option %s", wrong) : XJ_OK;
}

/* Milliseconds since *mark, which moves to now. */
static double lap(double *mark) {
    double start = *mark;
    *mark = now_ms();
    return *mark - start;
}

/* ---- Machine code, for all kernels at once ---- */

typedef struct {
    xj_program *program;
    Plan *plan;
    Arena **arenas;     /* by kernel */
    PlanKernel **order; /* the longest first, so that none of those is left to the end */
    atomic_int taken;
    _Atomic xj_status status;
    char message[4096]; /* of the first failure: each thread has its own last error */
} CompileBatch;

static xj_status compile_kernel(const CompileBatch *batch, PlanKernel *kernel) {
    xj_device *device = batch->program->device;
    int index = (int)(kernel - batch->plan->kernels.at);
    xj_status status;
    TRY(status) {
        kernel->code = module_compile(batch->arenas[index], &device->target, kernel->bitcode,
                                      plan_kernel_name(index).at, FORM_CODE);
    }
    if (status || !device->backend->link) return status;
    status = device_enter(device);
    if (status) return status;
    status = device->backend->link(device, batch->arenas[index], kernel);
    device_leave(device);
    return status;
}

/* A task past the last kernel prepares the back end. */
static void compile_some(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    CompileBatch *batch = context;
    xj_program *program = batch->program;
    for (int64_t left = end - begin; left && !batch->status; left--) {
        int task = batch->taken++;
        xj_status status = XJ_OK;
        if (task < batch->plan->kernels.count)
            status = compile_kernel(batch, batch->order[task]);
        else
            program->device->backend->prepare(program->device, &program->code);
        if (status && atomic_compare_exchange_strong(&batch->status, &(xj_status){XJ_OK}, status))
            strncpy(batch->message, xj_last_error(), sizeof batch->message - 1);
    }
}

static int compare_lengths(const void *left, const void *right) {
    size_t a = (*(PlanKernel *const *)left)->bitcode.count, b = (*(PlanKernel *const *)right)->bitcode.count;
    return (a < b) - (a > b);
}

/* How many threads have room to compile at once. For each, glibc maps twice 64 MiB to make a heap. */
static int compiling_threads(const Pool *pool, const PlanKernel *longest) {
    int threads = pool_threads(pool);
    int64_t stacks = (int64_t)threads * ROOMY_STACK_BYTES;
    int64_t each = (128 << 20) + llvm_working_bytes(longest->bitcode.count);
    while (threads > 1 && !heap_has_room(stacks + threads * each)) threads /= 2;
    return threads;
}

static void compile_kernels(Arena *arena, xj_program *program, Plan *plan) {
    xj_device *device = program->device;
    int count = plan->kernels.count;
    if (!count) return;
    CompileBatch batch = {program, plan, NEW(arena, Arena *, count), NEW(arena, PlanKernel *, count)};
    for (int i = 0; i < count; i++) {
        batch.arenas[i] = arena_new(arena);
        batch.order[i] = &plan->kernels.at[i];
    }
    qsort(batch.order, count, sizeof *batch.order, compare_lengths);
    int threads = compiling_threads(device->pool, batch.order[0]);
    bool prepares = device->backend->prepare && count < threads;
    pool_run_on(device->pool, threads, count + prepares, compile_some, &batch);
    if (batch.status) fail(batch.status, "%s", batch.message);
}

/* ---- Plans ---- */

static Bytes compile_packed(Arena *arena, xj_program *program, const Graph *g,
                            const xj_compile_options *options) {
    xj_device *device = program->device;
    double mark = now_ms();
    const Graph *optimized = plan_optimize(arena, g, options, &device->target);
    program->times.optimize = lap(&mark);
    Plan *plan = plan_make(arena, optimized, options->fusion, &device->target);
    program->times.plan = lap(&mark);
    compile_kernels(arena, program, plan);
    program->times.llvm = lap(&mark);
    return plan_pack(arena, plan);
}

static bool calls_by_address(const Node *node) {
    return node->attrs->custom && node->attrs->custom->function;
}

static Bytes find_or_compile(Arena *arena, xj_program *program, const Graph *g,
                             const xj_compile_options *options) {
    /* The address of a user's function means nothing to another process. */
    CacheEntry entry;
    if (options->no_cache || (g->has_effects && graph_has(g, calls_by_address)) ||
        !cache_locate(&entry, program->device, g, options))
        return compile_packed(arena, program, g, options);

    Bytes packed = cache_read(arena, &entry);
    program->times.cached = packed.at != NULL;
    if (packed.at) return packed;
    packed = compile_packed(arena, program, g, options);
    cache_write(&entry, program->device, packed);
    return packed;
}

/* Gives the plan's calls by name the functions that `g` has for them, since it may come from the cache. */
static void bind_calls(Arena *arena, const Plan *plan, const Graph *g, Map *bound) {
    if (!g || !g->has_effects) return;
    FOR_NODES(id, g) {
        const Attrs *attrs = node_at(g, id)->attrs;
        bind_calls(arena, plan, attrs->body, bound);
        bind_calls(arena, plan, attrs->test, bound);
        bind_calls(arena, plan, attrs->otherwise, bound);
        Custom known = attrs->custom;
        if (!known || !known->config || (*map_slot(arena, bound, known->name, strlen(known->name)))++)
            continue;
        FOR_EACH(step, plan->steps) {
            struct CustomCall *call = step->kind == STEP_CALL ? (void *)step->call.attrs->custom : NULL;
            if (!call || !call->config || strcmp(call->name, known->name) != 0) continue;
            call->bound = known->bound;
            call->user = known->user;
        }
    }
}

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

/* Code and constants go to the device, and the plan forgets them. */
static void load_plan(xj_program *program, Plan *plan) {
    xj_device *device = program->device;
    program->kernels = NEW(program->arena, void *, plan->kernels.count);
    program->constants.bytes = (int64_t)plan->constants.count;
    fail_unless_ok(device_enter(device));
    xj_status status =
        plan->kernels.count ? device->backend->load(device, plan, program->kernels, &program->code) : XJ_OK;
    if (!status)
        status = device_allocate(device, program->constants.bytes, "the program's constants",
                                 &program->constants.memory);
    if (!status)
        status = queue_copy(device_queue(device), program->constants.memory, plan->constants.at,
                            program->constants.bytes, TO_DEVICE);
    device_leave(device);
    fail_unless_ok(status);

    plan->constants.at = NULL;
    FOR_EACH(kernel, plan->kernels) {
        kernel->code.at = NULL;
        int64_t bytes = round_up(kernel->scratch_bytes, WORKER_SCRATCH_ALIGNMENT);
        if (device->backend->host_memory)
            program->worker_scratch_bytes = MAX(program->worker_scratch_bytes, bytes);
    }
}

typedef struct {
    xj_program *program;
    const Graph *graph;
    xj_compile_options options;
} BuildArgs;

static void build(void *argument) {
    const BuildArgs *args = argument;
    xj_program *program = args->program;
    program->arena = arena_new(NULL);
    CompileTimes *times = &program->times;
    double mark = now_ms();
    if (program->device->backend->interprets) {
        program->graph = plan_optimize(program->arena, args->graph, &args->options, NULL);
        program->plan = plan_of_ports(program->arena, program->graph);
        times->optimize = lap(&mark);
    } else {
        Arena *scratch = arena_new(program->arena);
        Plan *plan =
            plan_unpack(program->arena, find_or_compile(scratch, program, args->graph, &args->options));
        bind_calls(scratch, plan, args->graph, &(Map){0});
        load_plan(program, plan);
        program->plan = plan;
        arena_free(scratch);
        times->load = lap(&mark) - times->optimize - times->plan - times->llvm;
    }
    index_steps(program);
}

xj_status program_compile(const Graph *g, xj_device *device, const xj_compile_options *given,
                          xj_program **result) {
    *result = NULL;
    xj_compile_options options;
    xj_status status = compile_options_read(given, &options);
    if (status) return status;
    xj_program *program = heap_alloc(sizeof *program);
    if (!program) return XJ_OUT_OF_MEMORY;
    program->device = device;
    device->references++;
    runtime_lock();
    list_add(&device->programs, &program->link);
    runtime_unlock();

    status = call_on_new_stack(ROOMY_STACK_BYTES, build, &(BuildArgs){program, g, options});
    if (status)
        xj_program_free(program);
    else
        *result = program;
    return status;
}

xj_status xj_compile(xj_graph *graph, xj_device *device, const xj_compile_options *options,
                     xj_program **program) {
    if (program) *program = NULL;
    if (!device || !program) return NULL_ARGUMENT("the device or the place for the program");
    xj_status status;
    TRY(status) {
        fail_unless_ok(program_compile(builder_graph(graph), device, options, program));
    }
    return status;
}

void xj_program_free(xj_program *program) {
    if (!program) return;
    xj_device *device = program->device;
    runtime_lock();
    list_remove(&program->link);
    runtime_unlock();
    frames_free(program->idle);
    if (program->code) device->backend->unload(device, program->code);
    device_release(device, program->constants.memory, program->constants.bytes);
    arena_free(program->arena);
    free(program);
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
