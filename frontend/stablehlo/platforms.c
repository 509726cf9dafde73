/* Chooses among the platforms of a JAX export for several. Its main function takes a platform's number, and
 * the text does not say which is which. So it is read once for each, and a platform is known by the libraries
 * that it calls, or by the setting `platforms`. */
#include "frontend/stablehlo/reader.h"
#include "ir/transform.h"

#include <string.h>

typedef struct {
    Platform platform;
    Closure closure; /* has no graph if this platform needs what xjit lacks */
} Reading;

void platform_note_call(Platform *platform, const char *target) {
    Word library = {target, (int)strcspn(target, "_")};
    platform->cpu |= word_is(library, "lapack|blas");
    platform->gpu |= word_is(library, "cusolver|cublas|cusparse|cu");
}

/* The platform at `index` in a setting such as platforms=tpu,cpu, which may have brackets and quotes. */
static Platform platform_as_set(const xj_load_options *options, int index) {
    static const char key[] = "platforms=", between[] = "()[]'\", ";
    const char *c = options->settings[0];
    if (options->setting_count > 1 || !c || strncmp(c, key, strlen(key)) != 0)
        fail(XJ_INVALID_ARGUMENT,
             "StableHLO has nothing to set but an export's platforms, as in platforms=cpu,cuda");
    Platform platform = {0};
    for (c += strlen(key); *(c += strspn(c, between)); platform.count++) {
        Word name = {c, (int)strcspn(c, between)};
        if (!word_is(name, "cpu|cuda|rocm|tpu"))
            fail(XJ_INVALID_ARGUMENT, "a platform is cpu, cuda, rocm or tpu, not '%.*s'", name.length, c);
        platform.cpu |= platform.count == index && word_is(name, "cpu");
        platform.gpu |= platform.count == index && word_is(name, "cuda");
        c += name.length;
    }
    return platform;
}

static Closure read_platform(Run run, const Func *main, const Id *arguments, int index) {
    GraphBuilder *b = run.load->builder;
    const Graph *outer = b->ir;
    int count = main->body.types.count, result_count = main->body.returned.count;
    Id *inputs = NEW(run.load->scratch, Id, count + result_count), *results = inputs + count;
    builder_open(b);
    inputs[0] = ir_full(b->ir, main->body.types.at[0], index);
    for (int i = 1; i < count; i++)
        inputs[i] = array_id(b, (Object){.kind = KIND_ARRAY, .graph = outer, .id = arguments[i]});
    run_routine(run, main, inputs, count, results);
    for (int i = 0; i < result_count; i++) graph_output(b->ir, NULL, results[i]);
    return builder_close(b);
}

/* The CPU's platform has to be readable. Any other may call what xjit lacks, and is then passed over. */
static void try_platform(Run run, const Func *main, const Id *arguments, int index, Reading *reading) {
    Load *load = run.load;
    Platform set = load->options.setting_count ? platform_as_set(&load->options, index) : (Platform){0};
    run.platform = &reading->platform;
    *run.steps = 0;
    xj_status status;
    TRY(status) {
        reading->closure = read_platform(run, main, arguments, index);
    }
    if (set.count && set.count < reading->platform.count)
        fail(XJ_INVALID_ARGUMENT, "this export branches for %d platforms, not %d", reading->platform.count,
             set.count);
    if (set.count) reading->platform = set;
    if (status && (status != XJ_UNSUPPORTED || reading->platform.cpu)) fail_again(status);
    while (load->builder->frame) builder_close(load->builder);
    load->depth = 0;
}

void run_for_each_device(Run run, const Func *main, const Id *arguments, Id *results) {
    enum { MAX_PLATFORMS = 8 }; /* JAX has four of its own */
    Reading readings[MAX_PLATFORMS] = {0}, *cpu = NULL, *gpu = NULL, *first = NULL;
    int platforms = 1;
    for (Reading *r = readings; r < readings + platforms; r++) {
        try_platform(run, main, arguments, (int)(r - readings), r);
        platforms = MIN(MAX(platforms, r->platform.count), MAX_PLATFORMS);
        if (!r->closure.graph) continue;
        first = first ?: r;
        if (r->platform.cpu && !cpu) cpu = r;
        if (r->platform.gpu && !gpu) gpu = r;
    }
    if (!cpu && !gpu && first && platforms > 1)
        warn_user("%s branches on a platform that it does not name, and is read for number %d; set its "
                  "platforms in the export's order, as in --set platforms=cpu,cuda",
                  run.load->source.name, (int)(first - readings));

    GraphBuilder *b = run.load->builder;
    load_point(run.load, main->at);
    if (cpu && gpu && cpu != gpu) {
        Id node = builder_cond(b, graph_add(b->ir, OP_ON_GPU, NULL, 0, NULL), gpu->closure, cpu->closure);
        for (int i = 0; i < main->body.returned.count; i++) results[i] = ir_result(b->ir, node, i);
        return;
    }
    run.platform = &(Platform){0}; /* if none can be read, the first says why */
    Closure only = first ? (cpu ?: gpu ?: first)->closure : read_platform(run, main, arguments, 0);
    replay(b->ir, only.graph, only.captured.at, results, NULL, NULL);
}
