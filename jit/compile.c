/* Compiling a graph for a device, or finding it in the cache. */
#include "jit/compile.h"

#include <string.h>

#include "base/clock.h"
#include "base/stack.h"
#include "codegen/pipeline/pipeline.h"
#include "ir/traced.h"
#include "jit/cache.h"
#include "runtime/pack.h"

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

/* ---- Machine code ---- */

typedef struct {
    const Target *target;
    xj_device *linker; /* or NULL */
} Destination;

static xj_status compile_kernel(void *destination, Arena *arena, PlanKernel *kernel, int index) {
    const Destination *to = destination;
    xj_status status;
    TRY(status) {
        kernel->code =
            module_compile(arena, to->target, kernel->bitcode, plan_kernel_name(index).at, FORM_CODE);
    }
    if (status) return status;
    kernel->code.count += target_is_ptx(to->target); /* its NUL */
    return to->linker ? link_kernel(to->linker, arena, kernel, index) : XJ_OK;
}

/* How many threads have room to compile at once. For each, glibc maps twice 64 MiB to make a heap. */
static int compiling_threads(const Pool *pool, const Plan *plan) {
    size_t longest = 0;
    FOR_EACH(kernel, plan->kernels) longest = MAX(longest, kernel->bitcode.count);
    int threads = pool_threads(pool);
    int64_t stacks = (int64_t)threads * ROOMY_STACK_BYTES, each = (128 << 20) + llvm_working_bytes(longest);
    while (threads > 1 && !heap_has_room(stacks + threads * each)) threads /= 2;
    return threads;
}

Plan *compile_plan(Arena *arena, const Graph *g, const xj_compile_options *options, const Target *target,
                   xj_device *device, CompileTimes *times) {
    Destination to = {target ?: &device->target, !target && device->backend->link ? device : NULL};
    double mark = now_ms();
    const Graph *optimized = plan_optimize(arena, g, options, to.target);
    times->optimize = lap(&mark);
    Plan *plan = plan_make(arena, optimized, options->fusion, to.target);
    times->plan = lap(&mark);
    for_each_kernel(arena, device, plan, compiling_threads(device->pool, plan), compile_kernel, &to);
    times->llvm = lap(&mark);
    return plan;
}

/* ---- Programs ---- */

/* Gives the plan's calls by name the functions that `g` has for them. */
static void bind_calls(Arena *arena, Plan *plan, const Graph *g, Map *bound) {
    if (!g || !g->has_effects) return;
    FOR_NODES(id, g) {
        const Attrs *attrs = node_at(g, id)->attrs;
        bind_calls(arena, plan, attrs->body, bound);
        bind_calls(arena, plan, attrs->test, bound);
        bind_calls(arena, plan, attrs->otherwise, bound);
        Custom known = attrs->custom;
        if (known && known->config && !(*map_slot(arena, bound, known->name, strlen(known->name)))++)
            plan_bind(plan, (xj_binding){known->name, known->bound, known->user});
    }
}

/* The plan is in the program's arena, and its code in `arena`. */
static Plan *find_or_compile(Arena *arena, xj_program *program, const Graph *g,
                             const xj_compile_options *options) {
    xj_device *device = program->device;
    /* The address of a user's function means nothing to another process. */
    CacheEntry entry;
    bool caches = !options->no_cache && !(g->has_effects && graph_has(g, calls_by_address)) &&
                  cache_locate(&entry, device, g, options);
    Bytes packed = caches ? cache_read(arena, &entry) : (Bytes){0};
    program->times.cached = packed.at != NULL;
    if (packed.at) return plan_unpack(program->arena, packed);

    Plan *made = compile_plan(arena, g, options, NULL, device, &program->times);
    packed = plan_pack(arena, made);
    if (caches) cache_write(&entry, device, packed);
    Plan *plan = plan_unpack(program->arena, packed);
    for (int i = 0; i < plan->steps.count; i++) {
        if (plan->steps.at[i].call.op != OP_CUSTOM_CALL) continue;
        struct CustomCall *call = (void *)plan->steps.at[i].call.attrs->custom;
        call->function = made->steps.at[i].call.attrs->custom->function;
        call->user = made->steps.at[i].call.attrs->custom->user;
    }
    return plan;
}

/* The line that made the most nodes is in the loop, if there is one. */
static void warn_of_unrolling(Arena *arena, const Graph *g, const Plan *plan) {
    enum { MANY_KERNELS = 2000 };
    if (plan->steps.count < MANY_KERNELS) return;
    Map nodes = {0};
    int64_t most = 0;
    int line = 0;
    FOR_NODES(id, g) {
        int64_t count = ++*map_slot(arena, &nodes, &node_at(g, id)->at.line, sizeof line);
        if (count > most) most = count, line = node_at(g, id)->at.line;
    }
    warn_user(
        "the program has %d kernels%s. If a Python loop unrolled into them, write it with scan or fori_loop, "
        "whose body is compiled once",
        plan->steps.count, line ? phrase_printf(", many from line %d", line).at : "");
}

typedef struct {
    xj_program *program;
    const Graph *graph;
    xj_compile_options options;
} BuildArgs;

static void build(void *argument) {
    const BuildArgs *args = argument;
    xj_program *program = args->program;
    CompileTimes *times = &program->times;
    double mark = now_ms();
    if (program->device->backend->interprets) {
        program->graph = plan_optimize(program->arena, args->graph, &args->options, NULL);
        program->interpret = interpret;
        program_load(program, plan_of_ports(program->arena, program->graph));
        times->optimize = lap(&mark);
        return;
    }
    Arena *scratch = arena_new(program->arena);
    Plan *plan = find_or_compile(scratch, program, args->graph, &args->options);
    bind_calls(scratch, plan, args->graph, &(Map){0});
    warn_of_unrolling(scratch, args->graph, plan);
    program_load(program, plan);
    arena_free(scratch);
    times->load = lap(&mark) - times->optimize - times->plan - times->llvm;
}

xj_status program_compile(const Graph *g, xj_device *device, const xj_compile_options *given,
                          xj_program **result) {
    *result = NULL;
    BuildArgs args = {.graph = g};
    xj_status status = compile_options_read(given, &args.options) ?: program_new(device, &args.program);
    if (!status) status = call_on_new_stack(ROOMY_STACK_BYTES, build, &args);
    if (status)
        xj_program_free(args.program);
    else
        *result = args.program;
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
