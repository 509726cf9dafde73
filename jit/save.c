/* Compiling ahead of time: for each target and each choice of buckets, with some inputs baked in. */
#include "base/stack.h"
#include "ir/traced.h"
#include "jit/compile.h"
#include "jit/source.h"
#include "runtime/files/file.h"

#include <string.h>

enum { WEIGHT_ALIGNMENT = 64, MAX_VARIANTS = 4096, MIN_THREADS = 16 };

typedef struct {
    const xj_graph *graph; /* or: */
    const xj_callable *callable;
    const xj_save_options *given;
    const char *path;

    Arena *arena;
    xj_save_options options;
    xj_compile_options compile;
    xj_device *host;
    VEC(Target) targets;
    Bundle bundle;
    Text weights;
    Map places;     /* of each baked input in the weights, plus one */
    bool *is_baked; /* by name in the options */
} Saver;

/* ---- Baking ---- */

static bool is_to_bake(const Saver *s, const char *input) {
    bool found = false;
    for (int i = 0; i < s->options.baked_count; i++) {
        REQUIRE_ARGUMENT(s->options.baked), REQUIRE_ARGUMENT(s->options.baked[i]);
        size_t length = strlen(s->options.baked[i]);
        if (!strncmp(input, s->options.baked[i], length) && (!input[length] || input[length] == '.'))
            found = s->is_baked[i] = true;
    }
    return found;
}

static int64_t place_in_weights(Saver *s, const PlanPort *port) {
    static const char padding[WEIGHT_ALIGNMENT];
    int64_t *place = map_slot(s->arena, &s->places, port->name, strlen(port->name));
    if (*place) return *place - 1;
    if (!inputs_shape(s->options.inputs, port->name))
        fail(XJ_INVALID_ARGUMENT, "the input '%s' is to be baked in, but is not given", port->name);
    Arena *scratch = arena_new(s->arena);
    xj_array **array = array_slots(scratch, 1);
    *array = inputs_read(s->options.inputs, s->host, port->name, port->type);
    text_append(&s->weights, padding, -s->weights.length % WEIGHT_ALIGNMENT);
    *place = (int64_t)s->weights.length + 1;
    if (xj_array_bytes(*array)) text_append(&s->weights, xj_array_data(*array), xj_array_bytes(*array));
    arena_free(scratch);
    return *place - 1;
}

/* Their buffers move to the weights, and the other inputs close up. */
static void bake(Saver *s, Plan *plan) {
    Buffer *homes = NEW(s->arena, Buffer, plan->inputs.count);
    int inputs = 0, overwrites = 0;
    for (int i = 0; i < plan->inputs.count; i++) {
        PlanPort port = plan->inputs.at[i];
        homes[i] = is_to_bake(s, port.name) ? (Buffer){HOME_WEIGHTS, place_in_weights(s, &port)}
                                            : (Buffer){HOME_INPUT, inputs};
        if (homes[i].home == HOME_INPUT) plan->inputs.at[inputs++] = port;
    }
    FOR_EACH(buffer, plan->buffers)
        if (buffer->home == HOME_INPUT)
            *buffer = (Buffer){homes[buffer->at].home, homes[buffer->at].at, buffer->bytes};
    FOR_EACH(pair, plan->overwrites)
        if (homes[pair->input].home == HOME_INPUT)
            plan->overwrites.at[overwrites++] = (Overwrite){pair->output, (int)homes[pair->input].at};
    plan->inputs.count = inputs, plan->overwrites.count = overwrites;
}

/* ---- Variants ---- */

/* The most capable first, since a device takes the first that it can run. */
static void add_target(Saver *s, Target target) {
    if (target.emulated || (!target.gpu && !target.level))
        fail(XJ_UNSUPPORTED, "only code for a cpu or a cuda device can be saved");
    if (target.gpu)
        target.ptx = target_least_ptx(&target);
    else
        target.multiprocessors = MAX(target.multiprocessors, MIN_THREADS);
    PUSH(s->arena, s->targets, target);
    for (Target *t = &s->targets.at[s->targets.count - 1]; t > s->targets.at; t--) {
        if (t[-1].sm + t[-1].level + t[-1].bf16_pairs >= target.sm + target.level + target.bf16_pairs) break;
        t[0] = t[-1], t[-1] = target;
    }
}

static const Plan *add_variant(Saver *s, const Graph *g, Variant variant) {
    if (s->bundle.variants.count == MAX_VARIANTS)
        fail(XJ_LIMIT_EXCEEDED, "a saved program may have %d combinations of targets and buckets at most",
             MAX_VARIANTS);
    Arena *scratch = arena_new(s->arena);
    Plan *plan = compile_plan(scratch, g, &s->compile, &variant.target, s->host, &(CompileTimes){0});
    bake(s, plan);
    variant.plan = plan_unpack(s->arena, plan_pack(s->arena, plan));
    arena_free(scratch);
    PUSH(s->arena, s->bundle.variants, variant);
    return variant.plan;
}

/* Code that some newer card could not run is followed by code that all can. */
static void add_variants(Saver *s, const Graph *g, Variant variant) {
    if (graph_has(g, calls_by_address))
        fail(XJ_UNSUPPORTED, "a graph with an xj_custom_call cannot be saved, since the function's address "
                             "means nothing to another process");
    bool serves_newer = true;
    FOR_EACH(target, s->targets) {
        variant.target = *target;
        const Plan *plan = add_variant(s, g, variant);
        if (target->gpu)
            serves_newer =
                !target->sm_90a && plan_shared_bytes(plan) <= target_for_newer_cards(target).shared_bytes;
        if (serves_newer || (target + 1 < s->targets.at + s->targets.count && target[1].gpu)) continue;
        variant.target = target_for_newer_cards(target);
        add_variant(s, g, variant);
        serves_newer = true;
    }
}

static void add_buckets(Saver *s, int64_t *sizes, int dimension) {
    const xj_callable *f = s->callable;
    if (dimension < f->dimensions.count) {
        FOR_EACH(size, f->dimensions.at[dimension].sizes)
            sizes[dimension] = *size, add_buckets(s, sizes, dimension + 1);
        return;
    }
    Signature signature = {.sizes = sizes};
    xj_callable with_examples = {.options = f->options, .dimensions = f->dimensions, .maker = f->maker};
    with_examples.options.inputs = s->options.inputs;
    Variant variant = {.sizes = {arena_copy(s->arena, sizes, dimension * sizeof *sizes), dimension}};
    add_variants(s, callable_trace(s->arena, &with_examples, &signature, &variant.trims), variant);
}

static void close_device(void *device) { xj_device_close(device); }

static void save(void *saver) {
    Saver *s = saver;
    xj_save_options *options = &s->options;
    REQUIRE_ARGUMENT(s->path);
    fail_unless_ok(SIZED_READ(xj_save_options, options, s->given));
    if (s->callable) {
        options->inputs = options->inputs ?: s->callable->options.inputs;
        options->compile = options->compile ?: &((const Recipe *)s->callable->maker)->compile;
        if (options->target_count <= 0) options->device = options->device ?: s->callable->device;
    }
    fail_unless_ok(compile_options_read(options->compile, &s->compile));
    fail_unless_ok(xj_device_open("cpu", &s->host));
    arena_defer(s->arena, close_device, s->host);
    s->is_baked = NEW(s->arena, bool, MAX(options->baked_count, 0));

    for (int i = 0; i < options->target_count; i++) {
        Target target;
        REQUIRE_ARGUMENT(options->targets), REQUIRE_ARGUMENT(options->targets[i]);
        fail_unless_ok(target_named(options->targets[i], &target));
        add_target(s, strcmp(options->targets[i], "host") ? target : s->host->target);
    }
    if (options->device || !s->targets.count) add_target(s, (options->device ?: s->host)->target);

    if (s->callable) {
        s->bundle.dimensions = s->callable->dimensions;
        add_buckets(s, NEW(s->arena, int64_t, s->bundle.dimensions.count), 0);
    } else {
        add_variants(s, builder_graph(s->graph), (Variant){0});
    }
    for (int i = 0; i < options->baked_count; i++)
        if (!s->is_baked[i])
            fail(XJ_INVALID_ARGUMENT, "the program has no input '%s' to bake in", options->baked[i]);
    s->bundle.weights = (Bytes){s->weights.at, s->weights.length};
    Bytes packed = bundle_pack(s->arena, &s->bundle);
    save_file(s->arena, s->path, packed.at, packed.count);
}

static xj_status save_on_own_stack(Saver saver) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        saver.arena = saver.weights.arena = arena;
        fail_unless_ok(call_on_new_stack(ROOMY_STACK_BYTES, save, &saver));
    }
    return status;
}

xj_status xj_graph_save(const xj_graph *graph, const xj_save_options *options, const char *path) {
    return save_on_own_stack((Saver){graph, NULL, options, path});
}

xj_status xj_callable_save(const xj_callable *callable, const xj_save_options *options, const char *path) {
    if (!callable || !callable->can_view)
        return set_error(XJ_INVALID_ARGUMENT, "only a callable from a source or a callback can be saved");
    return save_on_own_stack((Saver){NULL, callable, options, path});
}
