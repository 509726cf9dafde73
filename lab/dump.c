/* The stages of compiling, as text. */
#include <string.h>

#include "base/stack.h"
#include "codegen/pipeline/pipeline.h"
#include "ir/traced.h"
#include "jit/compile.h"

/* Adds a kernel to one PTX module, whose header and external names may stand only once. */
static void append_ptx(Text *text, Map *seen, const char *ptx) {
    static const char *const once[] = {".version", ".target", ".address_size", ".extern"};
    for (const char *line = ptx, *end; *line; line = end) {
        end = strchrnul(line, '\n');
        end += *end != 0;
        bool repeated = false;
        for (int i = 0; i < COUNT_OF(once); i++)
            repeated |= !strncmp(line, once[i], strlen(once[i])) &&
                        (*map_slot(text->arena, seen, line, end - line))++ > 0;
        if (!repeated) text_append(text, line, end - line);
    }
}

static void print_kernels(const Plan *plan, const Target *target, Form form, Text *text) {
    Map seen = {0};
    bool ptx = form == FORM_ASSEMBLY && target_is_ptx(target);
    for (int i = 0; i < plan->kernels.count; i++) {
        Bytes code =
            module_compile(text->arena, target, plan->kernels.at[i].bitcode, plan_kernel_name(i).at, form);
        if (ptx)
            append_ptx(text, &seen, code.at);
        else
            text_printf(text, "%.*s\n", (int)code.count, (const char *)code.at);
    }
    if (ptx && !plan->kernels.count)
        text_printf(text, ".version %d.%d\n.target sm_%d\n.address_size 64\n", target->ptx / 10,
                    target->ptx % 10, target->sm);
}

typedef struct {
    const xj_graph *graph;
    const Target *target; /* NULL for the interpreter */
    const xj_compile_options *options;
    xj_stage stage;
    Text text;
} DumpArgs;

static void print_stage(void *argument) {
    DumpArgs *args = argument;
    const Target *target = args->target;
    xj_stage stage = args->stage;
    Text *text = &args->text;
    if ((unsigned)stage > XJ_STAGE_PTX) fail(XJ_INVALID_ARGUMENT, "%d is not an xj_stage", stage);
    xj_compile_options options;
    fail_unless_ok(compile_options_read(args->options, &options));
    Target gpu;
    if (stage == XJ_STAGE_PTX && !(target && target_is_ptx(target))) {
        fail_unless_ok(target_named("sm_90", &gpu));
        target = &gpu;
    }
    const Graph *g = builder_graph(args->graph);
    if (stage != XJ_STAGE_GRAPH) g = plan_optimize(text->arena, g, &options, target);
    if (stage == XJ_STAGE_GRAPH || stage == XJ_STAGE_OPTIMIZED) return graph_print(g, text);
    if (!target) fail(XJ_UNSUPPORTED, "the interpreter has no plan or kernels: choose another device");
    Plan *plan = plan_make(text->arena, g, options.fusion, target);
    if (stage == XJ_STAGE_PLAN)
        plan_print(plan, text);
    else
        print_kernels(plan, target, stage == XJ_STAGE_LLVM ? FORM_LLVM : FORM_ASSEMBLY, text);
}

static xj_status dump(DumpArgs args, char **result) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        args.text.arena = arena;
        fail_unless_ok(call_on_new_stack(ROOMY_STACK_BYTES, print_stage, &args));
        *result = text_export(&args.text);
    }
    return status;
}

xj_status xj_dump(xj_graph *graph, xj_device *device, const xj_compile_options *options, xj_stage stage,
                  char **text) {
    if (text) *text = NULL;
    if (!device || !text) return NULL_ARGUMENT("the device or the place for the text");
    return dump((DumpArgs){graph, device->backend->interprets ? NULL : &device->target, options, stage},
                text);
}

xj_status xj_dump_for_target(xj_graph *graph, const char *name, const xj_compile_options *options,
                             xj_stage stage, char **text) {
    if (text) *text = NULL;
    if (!name || !text) return NULL_ARGUMENT("the target or the place for the text");
    Target target;
    return target_named(name, &target) ?: dump((DumpArgs){graph, &target, options, stage}, text);
}
