/* Callables from a source or a building callback: tracing for a signature, and finding what to trim. */
#include "jit/source.h"

#include "frontend/load.h"
#include "jit/compile.h"
#include "runtime/files/file.h"

#include <stdlib.h>
#include <string.h>

/* ---- Tracing ---- */

typedef VEC(xj_offer) Offers;

static void free_graph(void *graph) { xj_graph_free(graph); }

/* The call's arrays, and those of the shared ones that they do not replace. */
static Offers list_offers(Arena *arena, const xj_callable *f, const Signature *signature,
                          const int64_t *sizes) {
    xj_load_options shared = {sizeof shared};
    Offers offers = {0};
    if (f->options.inputs) xj_inputs_offer(f->options.inputs, &shared);
    FOR_EACH(argument, signature->arguments)
        PUSH(arena, offers, (xj_offer){argument->name, argument->type.dtype, argument->type.shape});
    for (int i = 0; i < shared.offer_count; i++) {
        bool is_replaced = false;
        FOR_EACH(argument, signature->arguments)
            is_replaced |= !strcmp(argument->name, shared.offers[i].name);
        if (!is_replaced) PUSH(arena, offers, shared.offers[i]);
    }
    FOR_EACH(offer, offers)
        offer->shape = padded_type(f, offer->name, (Type){offer->dtype, offer->shape}, sizes).shape;
    return offers;
}

static xj_graph *load_graph(Arena *arena, const xj_callable *f, Offers offers, const int64_t *sizes) {
    const Recipe *recipe = f->maker;
    xj_load_options options = recipe->load;
    VEC(const char *) settings = {0};
    for (int i = 0; i < options.setting_count; i++) PUSH(arena, settings, options.settings[i]);
    for (int i = 0; i < f->dimensions.count; i++) {
        if (!f->options.buckets[i].axes)
            PUSH(arena, settings, arena_printf(arena, "%s=%ld", f->dimensions.at[i].name, sizes[i]));
        PUSH(arena, offers,
             (xj_offer){arena_printf(arena, "%s", true_size_name(&f->dimensions.at[i]).at), XJ_I32,
                        .loose = true, .archive = NO_ARCHIVE});
    }
    options.settings = settings.at, options.setting_count = settings.count;
    options.offers = offers.at, options.offer_count = offers.count;
    xj_graph *graph = NULL;
    fail_unless_ok(xj_graph_load_text(recipe->text, recipe->length, &options, &graph));
    return graph;
}

static const Graph *trace_at(Arena *arena, const xj_callable *f, const Signature *signature,
                             const int64_t *sizes) {
    const Recipe *recipe = f->maker;
    Offers offers = list_offers(arena, f, signature, sizes);
    xj_graph *graph = recipe->build ? xj_graph_new() : load_graph(arena, f, offers, sizes);
    if (!graph) fail_again(XJ_OUT_OF_MEMORY);
    arena_defer(arena, free_graph, graph);
    if (recipe->build) recipe->build(graph, offers.at, offers.count, recipe->user);
    if (f->options.policy) fail_unless_ok(xj_policy_apply(f->options.policy, graph));
    return builder_graph(graph);
}

/* Traces with another size for one dimension, which it returns in `other`. */
static const Graph *trace_beside(Arena *arena, const xj_callable *f, const Signature *signature,
                                 int dimension, int64_t *other) {
    int64_t *sizes = arena_copy(arena, signature->sizes, f->dimensions.count * sizeof *sizes),
            own = sizes[dimension];
    const Dimension *d = &f->dimensions.at[dimension];
    const int64_t tried[] = {d->sizes.at[0], d->sizes.at[d->sizes.count - 1], own / 2, 2 * own};
    xj_status status = XJ_OK;
    for (int i = 0; i < COUNT_OF(tried); i++) {
        const Graph *volatile g = NULL;
        *other = sizes[dimension] = tried[i];
        if (!*other || *other == own) continue;
        TRY(status) g = trace_at(arena, f, signature, sizes);
        if (!status) return g;
    }
    fail(status,
         "to see which outputs have the dimension '%s', the program is traced at a second size, which "
         "failed: %s",
         d->name, xj_last_error());
}

/* An axis is trimmed if it is the dimension at two sizes of it. */
static void find_trims(Arena *arena, const xj_callable *f, const Signature *signature, const Graph *g,
                       int dimension, Trims *trims) {
    Arena *scratch = arena_new(arena);
    int64_t size;
    const Graph *other = trace_beside(scratch, f, signature, dimension, &size);
    const char *name = f->dimensions.at[dimension].name;
    if (other->outputs.count != g->outputs.count)
        fail(XJ_UNSUPPORTED, "the number of outputs depends on '%s', so it cannot have buckets", name);
    for (int i = 0; i < g->outputs.count; i++) {
        const Shape *own = shape_of(g, g->outputs.at[i].id),
                    *beside = shape_of(other, other->outputs.at[i].id);
        for (int axis = 0; axis < MIN(own->rank, beside->rank); axis++) {
            if (own->dims[axis] == beside->dims[axis]) continue;
            if (own->dims[axis] != signature->sizes[dimension] || beside->dims[axis] != size)
                fail(XJ_UNSUPPORTED,
                     "axis %d of the output '%s' depends on '%s' but is not it, so its padding cannot be "
                     "trimmed: give it an axis of just that length",
                     axis, g->outputs.at[i].name, name);
            PUSH(arena, *trims, (Trim){i, axis, dimension});
        }
    }
    arena_free(scratch);
}

const Graph *callable_trace(Arena *arena, const xj_callable *f, const Signature *signature, Trims *trims) {
    const Graph *g = trace_at(arena, f, signature, signature->sizes);
    for (int i = 0; i < f->dimensions.count; i++) find_trims(arena, f, signature, g, i, trims);
    FOR_EACH(argument, signature->arguments)
        if (argument->is_view) return with_views(arena, g, signature);
    return g;
}

static void compile_for(xj_callable *f, const Signature *signature, Entry *entry) {
    Arena *scratch = arena_new(entry->arena);
    Trims trims = {0};
    const Graph *g = callable_trace(scratch, f, signature, &trims);
    FOR_EACH(trim, trims) PUSH(entry->arena, entry->trims, *trim);
    fail_unless_ok(program_compile(g, f->device, &((const Recipe *)f->maker)->compile, &entry->program));
    arena_free(scratch);
}

/* ---- Making a handle ---- */

static int ascending(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static Dimension read_buckets(Arena *arena, const Recipe *recipe, const xj_buckets *given) {
    if (!given->dimension || !given->sizes || given->count < 1)
        fail(XJ_INVALID_ARGUMENT, "buckets need a dimension's name, and at least one size");
    Dimension d = {arena_printf(arena, "%s", given->dimension)};
    for (int i = 0; i < given->count; i++) PUSH(arena, d.sizes, given->sizes[i]);
    qsort(d.sizes.at, d.sizes.count, sizeof *d.sizes.at, ascending);
    if (d.sizes.at[0] < 1 || d.sizes.at[d.sizes.count - 1] > INT32_MAX)
        fail(XJ_INVALID_ARGUMENT, "the buckets of '%s' must be from 1 to 2^31 - 1", d.name);

    const char *at = given->axes
                         ?: recipe->text
                            ? xir_declared_axes(arena, recipe->text, recipe->length, &recipe->load, d.name)
                            : "";
    for (char *end; *(at += strspn(at, ", ")); at = end + 1) {
        int length = (int)strcspn(at, "[");
        long axis = at[length] ? strtol(at + length + 1, &end, 10) : -1;
        if (axis < 0 || axis >= XJ_MAX_RANK || *end != ']')
            fail(XJ_INVALID_ARGUMENT, "the axes of '%s' must be listed like \"ids[1], mask[1]\", not \"%s\"",
                 d.name, at);
        PUSH(arena, d.axes, (PaddedAxis){arena_printf(arena, "%.*s", length, at), (int)axis});
    }
    if (!d.axes.count)
        fail(XJ_INVALID_ARGUMENT,
             "no input has the dimension '%s': name it in main's annotations, as in `x: f32[%s, 4]`, or list "
             "its `axes`",
             d.name, d.name);
    return d;
}

/* The callable outlasts its options. */
static void keep_lists(Arena *arena, xj_load_options *load) {
    if (load->setting_count < 0 || (load->setting_count && !load->settings) || load->binding_count < 0 ||
        (load->binding_count && !load->bindings))
        fail(XJ_INVALID_ARGUMENT, "the load options have a negative count or a NULL list");
    const char **settings = NEW(arena, const char *, load->setting_count);
    xj_binding *bindings = NEW(arena, xj_binding, load->binding_count);
    for (int i = 0; i < load->setting_count; i++)
        settings[i] = arena_printf(arena, "%s", load->settings[i] ?: "");
    for (int i = 0; i < load->binding_count; i++) {
        bindings[i] = load->bindings[i];
        if (bindings[i].name) bindings[i].name = arena_printf(arena, "%s", bindings[i].name);
    }
    load->settings = settings, load->bindings = bindings;
    if (load->name) load->name = arena_printf(arena, "%s", load->name);
}

static xj_status make_callable(const char *path, Recipe given, xj_device *device,
                               const xj_callable_options *options, xj_callable **callable) {
    if (callable) *callable = NULL;
    xj_status status;
    TRY_IN_KEPT_ARENA(status, arena) {
        if (!callable || (!path && !given.text && !given.build))
            fail(XJ_INVALID_ARGUMENT, "a callable needs a source or a callback, and a place, not NULL");
        xj_callable *f = callable_new(arena, device, options);
        Recipe *recipe = f->maker = arena_copy(arena, &given, sizeof given);
        f->make = compile_for, f->can_view = can_view;
        fail_unless_ok(SIZED_READ(xj_load_options, &recipe->load, f->options.load));
        fail_unless_ok(compile_options_read(f->options.compile, &recipe->compile));
        recipe->load.name = recipe->load.name ?: path;
        keep_lists(arena, &recipe->load);
        Arena *scratch = arena_new(arena);
        const char *text = path ? file_contents(scratch, path, &recipe->length) : given.text;
        if (!given.build) recipe->text = NEW(arena, char, recipe->length + 1);
        if (recipe->length) memcpy((char *)recipe->text, text, recipe->length);
        arena_free(scratch);

        int count = MAX(f->options.bucket_count, 0);
        if (count) REQUIRE_ARGUMENT(f->options.buckets);
        for (int i = 0; i < count; i++)
            PUSH(arena, f->dimensions, read_buckets(arena, recipe, &f->options.buckets[i]));
        if (count) f->options.buckets = arena_copy(arena, f->options.buckets, count * sizeof(xj_buckets));
        *callable = f;
    }
    return status;
}

xj_status xj_callable_load(const char *path, xj_device *device, const xj_callable_options *options,
                           xj_callable **callable) {
    return make_callable(path, (Recipe){0}, device, options, callable);
}

xj_status xj_callable_load_text(const char *text, size_t length, xj_device *device,
                                const xj_callable_options *options, xj_callable **callable) {
    return make_callable(NULL, (Recipe){text, length}, device, options, callable);
}

xj_status xj_callable_build(xj_builder build, void *user, xj_device *device,
                            const xj_callable_options *options, xj_callable **callable) {
    return make_callable(NULL, (Recipe){.build = build, .user = user}, device, options, callable);
}
