/* Opening a saved program: choosing the code that suits the device, and loading it. */
#include "runtime/callable.h"
#include "runtime/files/file.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    Bundle *bundle; /* with only the variants for the device */
    void *weights;
} Saved;

static bool can_run(const xj_device *device, const Variant *variant) {
    const Target *has = &device->target, *needs = &variant->target;
    if (device->backend->interprets || has->emulated || has->gpu != needs->gpu) return false;
    if (!has->gpu)
        return needs->level <= has->level && needs->fma <= has->fma && needs->bf16_pairs <= has->bf16_pairs &&
               needs->amx <= has->amx;
    return needs->sm <= device->sm && needs->ptx <= has->ptx && needs->sm_90a <= has->sm_90a &&
           plan_shared_bytes(variant->plan) <= has->shared_bytes;
}

static bool has_sizes(const Variant *variant, const int64_t *sizes) {
    return !variant->sizes.count || !memcmp(variant->sizes.at, sizes, variant->sizes.count * sizeof *sizes);
}

/* Keeps the first that can run, for each choice of buckets. */
static void choose_variants(Arena *arena, Saved *saved, const xj_device *device) {
    __typeof__(saved->bundle->variants) kept = {0};
    Phrase targets = {""};
    FOR_EACH(variant, saved->bundle->variants) {
        bool is_new = can_run(device, variant);
        FOR_EACH(other, kept) is_new &= !has_sizes(other, variant->sizes.at);
        if (is_new) PUSH(arena, kept, *variant);
        Phrase name = phrase_printf("%s, ", target_text(&variant->target).at);
        if (!strstr(targets.at, name.at)) targets = phrase_printf("%s%s", targets.at, name.at);
    }
    if (!kept.count)
        fail(XJ_UNSUPPORTED, "%s is compiled for %sand %s is %s: compile it for that too, with --target",
             saved->name, targets.at, device->info.name,
             device->backend->interprets ? "the interpreter" : target_text(&device->target).at);
    saved->bundle->variants = kept;
}

static Bytes copy_aligned(Arena *arena, Bytes data) {
    void *copy = heap_alloc_aligned(data.count + 1);
    if (!copy) fail_again(XJ_OUT_OF_MEMORY);
    arena_defer(arena, free, copy);
    return (Bytes){data.count ? memcpy(copy, data.at, data.count) : copy, data.count};
}

/* From the file at `path`, or else from `data`. */
static Saved *open_saved(Arena *arena, const char *path, Bytes data, xj_device *device,
                         const xj_load_options *given) {
    REQUIRE_ARGUMENT(device);
    if (!path && !data.at) fail(XJ_INVALID_ARGUMENT, "the path or the data of a saved program is NULL");
    xj_load_options options;
    fail_unless_ok(SIZED_READ(xj_load_options, &options, given));
    Saved *saved = NEW(arena, Saved, 1);
    saved->name = arena_printf(arena, "%s", options.name ?: path ?: "the saved program");
    if (path)
        data.at = file_contents(arena, path, &data.count);
    else
        data = copy_aligned(arena, data);
    saved->bundle = bundle_unpack(arena, data, saved->name);
    choose_variants(arena, saved, device);
    FOR_EACH(variant, saved->bundle->variants)
        for (int i = 0; options.bindings && i < options.binding_count; i++)
            plan_bind(variant->plan, options.bindings[i]);

    Bytes weights = saved->bundle->weights;
    saved->weights = (void *)weights.at;
    if (device->backend->host_memory || !weights.count) return saved;
    xj_array **array = array_slots(arena, 1);
    fail_unless_ok(xj_array_from_host(device, XJ_U8, XJ_SHAPE((int64_t)weights.count), weights.at, array));
    saved->weights = (*array)->data;
    return saved;
}

static void load_variant(xj_program *program, const Saved *saved, const Variant *variant) {
    Arena *scratch = arena_new(program->arena);
    Plan *plan = arena_copy(program->arena, variant->plan, sizeof *plan);
    plan->kernels.at = arena_copy(program->arena, plan->kernels.at, plan->kernels.count * sizeof(PlanKernel));
    program->weights = saved->weights;
    if (program->device->backend->link)
        for_each_kernel(scratch, program->device, plan, MAX_POOL_THREADS, link_kernel, program->device);
    program_load(program, plan);
    arena_free(scratch);
}

static xj_status open_program(const char *path, Bytes data, xj_device *device, const xj_load_options *options,
                              xj_program **result) {
    if (result) *result = NULL;
    if (!device || !result) return NULL_ARGUMENT("the device or the place for the program");
    xj_program *program = NULL;
    xj_status status = program_new(device, &program);
    if (!status) {
        TRY(status) {
            const Saved *saved = open_saved(program->arena, path, data, device, options);
            if (saved->bundle->dimensions.count)
                fail(XJ_INVALID_ARGUMENT, "%s has buckets: open it with xj_callable_open", saved->name);
            load_variant(program, saved, saved->bundle->variants.at);
        }
    }
    if (status)
        xj_program_free(program);
    else
        *result = program;
    return status;
}

xj_status xj_program_open(const char *path, xj_device *device, const xj_load_options *options,
                          xj_program **program) {
    return open_program(path, (Bytes){0}, device, options, program);
}

xj_status xj_program_open_memory(const void *data, size_t bytes, xj_device *device,
                                 const xj_load_options *options, xj_program **program) {
    return open_program(NULL, (Bytes){data, bytes}, device, options, program);
}

static void load_for(xj_callable *f, const Signature *signature, Entry *entry) {
    const Saved *saved = f->maker;
    FOR_EACH(variant, saved->bundle->variants) {
        if (!has_sizes(variant, signature->sizes)) continue;
        fail_unless_ok(program_new(f->device, &entry->program));
        entry->trims = variant->trims;
        return load_variant(entry->program, saved, variant);
    }
    fail(XJ_UNSUPPORTED, "%s has no code of this size for %s: compile it for %s too", saved->name,
         f->device->info.name, target_text(&f->device->target).at);
}

static xj_status open_callable(const char *path, Bytes data, xj_device *device,
                               const xj_callable_options *options, xj_callable **callable) {
    if (callable) *callable = NULL;
    xj_status status;
    TRY_IN_KEPT_ARENA(status, arena) {
        REQUIRE_ARGUMENT(callable);
        xj_callable *f = callable_new(arena, device, options);
        if (f->options.compile || f->options.policy || f->options.bucket_count)
            fail(XJ_INVALID_ARGUMENT,
                 "a saved program's policies and buckets were settled when it was compiled: give them then");
        Saved *saved = f->maker = open_saved(arena, path, data, device, f->options.load);
        f->make = load_for;
        f->dimensions = saved->bundle->dimensions;
        callable_name_outputs(f, saved->bundle->variants.at->plan);
        *callable = f;
    }
    return status;
}

xj_status xj_callable_open(const char *path, xj_device *device, const xj_callable_options *options,
                           xj_callable **callable) {
    return open_callable(path, (Bytes){0}, device, options, callable);
}

xj_status xj_callable_open_memory(const void *data, size_t bytes, xj_device *device,
                                  const xj_callable_options *options, xj_callable **callable) {
    return open_callable(NULL, (Bytes){data, bytes}, device, options, callable);
}
