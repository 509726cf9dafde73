/* The explain report: each kernel, and the reason for each edge that fusion cut. */
#include "lab/explain.h"
#include "codegen/pipeline/pipeline.h"

#include <string.h>

enum { MAX_LINES_SHOWN = 12 };

typedef struct {
    xj_graph *graph;
    xj_device *device;
    const char *target;
    const xj_compile_options *options;
} ExplainArgs;

/* ---- From steps to stages ---- */

static const char *ops_text(Arena *arena, const Step *step) {
    Strings names = {0};
    Map counts = {0};
    FOR_EACH(id, step->origin.nodes) {
        const Node *node = node_at(step->origin.graph, *id);
        if (!op_computes(node->op) || op_class(node->op) == CLASS_CONTROL) continue;
        const char *name = arena_printf(arena, "%s", op_text(node).at);
        if ((*map_slot(arena, &counts, name, strlen(name)))++ == 0) PUSH(arena, names, name);
    }
    Text text = {.arena = arena};
    FOR_EACH(name, names) {
        int64_t count = map_get(&counts, *name, strlen(*name));
        text_printf(&text, "%s%s%s", text.length ? ", " : "", *name,
                    count > 1 ? phrase_printf(" x%ld", count).at : "");
    }
    return text.at ?: "";
}

static const char **repeats_of_steps(Arena *arena, const Plan *plan) {
    const char **repeats = NEW(arena, const char *, plan->steps.count);
    const double *runs = plan_trip_counts(arena, plan);
    for (int i = 0; i < plan->steps.count; i++) {
        const Step *step = &plan->steps.at[i];
        for (int inner = i + 1; inner < step->end && step->kind != STEP_REPEAT; inner++)
            repeats[inner] = repeats[inner] ?: step->kind == STEP_WHILE ? "in a loop" : "in a branch";
        if (!repeats[i]) repeats[i] = runs[i] == 1 ? "" : arena_printf(arena, "%.0f times", runs[i]);
    }
    return repeats;
}

static void collect_stages(Explanation *e) {
    const char **repeats = repeats_of_steps(e->arena, e->plan);
    Map first_kernels = {0};
    for (int i = 0, kernels = 0; i < e->plan->steps.count; i++) {
        const Step *step = &e->plan->steps.at[i];
        if (!step_does_work(step)) continue;
        Stage stage = {step, .title = step->launch.skeleton, .repeats = repeats[i],
                       .ops = ops_text(e->arena, step)};
        if (step->kind == STEP_LAUNCH) {
            stage.kernel = ++kernels;
            stage.title = arena_printf(e->arena, "kernel %d: %s", stage.kernel, step->launch.skeleton);
            Phrase key = phrase_printf("%d %s", step->kernel,
                                       lines_text(step->origin.lines.at, step->origin.lines.count).at);
            int64_t *first = map_slot(e->arena, &first_kernels, key.at, strlen(key.at));
            stage.same_as = (int)*first;
            *first = *first ?: stage.kernel;
        }
        PUSH(e->arena, e->stages, stage);
    }
}

/* ---- Kernels ---- */

/* Copies, or zeros, that follow each other for the same lines are told of as one. */
static bool continues(const Stage *stage, const Stage *next) {
    const Step *a = stage->step, *b = next->step;
    return (a->kind == STEP_COPY || a->kind == STEP_ZERO) && a->kind == b->kind &&
           strcmp(stage->repeats, next->repeats) == 0 &&
           strcmp(lines_text(a->origin.lines.at, a->origin.lines.count).at,
                  lines_text(b->origin.lines.at, b->origin.lines.count).at) == 0;
}

static bool shares_ops(const Stage *stage, const Stage *next) {
    return stage->kernel && next->kernel && stage->step->origin.nodes.at == next->step->origin.nodes.at;
}

/* One fused group may take several kernels, such as a product and its packing. */
static void print_ops(Text *text, const Explanation *e, const Stage *stage) {
    const Stage *first = stage, *last = stage;
    while (first > e->stages.at && shares_ops(first - 1, first)) first--;
    while (last + 1 < e->stages.at + e->stages.count && shares_ops(last, last + 1)) last++;
    text_printf(text, "  ops%s: %s\n",
                first < last ? phrase_printf(" of kernels %d to %d", first->kernel, last->kernel).at : "",
                stage->ops);
}

/* Returns how many stages that took. */
static int print_stage(Text *text, const Explanation *e, const Stage *stage) {
    const Step *step = stage->step;
    int count = 1;
    int64_t bytes = step->launch.bytes;
    for (; stage + count < e->stages.at + e->stages.count && continues(stage, stage + count); count++)
        bytes += stage[count].step->launch.bytes;
    text_printf(text, "\n%s%s, %s", stage->title, count > 1 ? phrase_printf(" x%d", count).at : "",
                amount_text((double)bytes, "B").at);
    if (step->launch.flops) text_printf(text, ", %s", amount_text((double)step->launch.flops, "FLOP").at);
    if (*stage->repeats) text_printf(text, ", %s", stage->repeats);
    text_printf(text, "\n");
    if (stage->same_as) {
        text_printf(text, "  the same code as kernel %d\n", stage->same_as);
        return count;
    }
    if (step->launch.method) text_printf(text, "  method: %s\n", step->launch.method);
    if (*stage->ops) print_ops(text, e, stage);
    for (int i = 0; i < MIN(step->origin.lines.count, MAX_LINES_SHOWN); i++)
        text_printf(text, "  %4d | %s\n", step->origin.lines.at[i],
                    listing_line(&e->listing, step->origin.lines.at[i]));
    if (step->origin.lines.count > MAX_LINES_SHOWN)
        text_printf(text, "       | and %d more lines\n", step->origin.lines.count - MAX_LINES_SHOWN);
    return count;
}

static void list_stages(xj_report *report, const Explanation *e, const char *key, StepKind kind) {
    json_begin_list(report, key);
    FOR_EACH(stage, e->stages) {
        const Step *step = stage->step;
        if (step->kind != kind) continue;
        json_begin_object(report, NULL);
        if (stage->kernel) json_number(report, "kernel", stage->kernel);
        json_string(report, "kind", step->launch.skeleton);
        json_string(report, "method", step->launch.method ?: "");
        json_string(report, "ops", stage->ops);
        json_integers(report, "lines", step->origin.lines.at, step->origin.lines.count);
        json_number(report, "bytes", (double)step->launch.bytes);
        json_number(report, "flops", (double)step->launch.flops);
        json_end(report);
    }
    json_end(report);
}

/* ---- Cuts ---- */

/* From a node's address to the last stage that computes it, plus one. */
static Map stages_by_node(const Explanation *e) {
    Map stages = {0};
    FOR_EACH(stage, e->stages) {
        FOR_EACH(id, stage->step->origin.nodes) {
            const Node *node = node_at(stage->step->origin.graph, *id);
            *map_slot(e->arena, &stages, &node, sizeof(Node *)) = stage - e->stages.at + 1;
        }
    }
    return stages;
}

/* Writes one end of a cut to the JSON, and returns it in words. */
static Phrase describe_end(xj_report *report, const char *key, const Node *node, const Stage *stage) {
    json_begin_object(report, key);
    json_string(report, "op", op_text(node).at);
    json_number(report, "line", node->at.line);
    if (stage && stage->kernel) json_number(report, "kernel", stage->kernel);
    json_end(report);
    return phrase_printf("%s%s", op_text(node).at,
                         node->at.line ? phrase_printf(" (line %d)", node->at.line).at : "");
}

static const char *report_cut(xj_report *report, Explanation *e, const Map *stages, const PlanCut *cut) {
    const Node *ends[] = {node_at(cut->graph, cut->cut.node), node_at(cut->graph, cut->cut.user)};
    int64_t from = map_get(stages, &ends[0], sizeof(Node *)), to = map_get(stages, &ends[1], sizeof(Node *));
    Stage *producer = from ? &e->stages.at[from - 1] : NULL;
    Phrase type = type_text(ends[0]->dtype, ends[0]->shape);
    if (producer) producer->stores = arena_printf(e->arena, "stores %s: %s", type.at, cut->cut.reason);

    json_begin_object(report, NULL);
    json_string(report, "reason", cut->cut.reason);
    json_string(report, "why", cut->cut.why);
    json_string(report, "type", type.at);
    Phrase stored = describe_end(report, "from", ends[0], producer);
    Phrase user = describe_end(report, "to", ends[1], to ? &e->stages.at[to - 1] : NULL);
    json_end(report);
    return arena_printf(e->arena, "%s stores %s for %s\n    %s: %s", stored.at, type.at, user.at,
                        cut->cut.reason, cut->cut.why);
}

static void report_cuts(xj_report *report, Explanation *e) {
    Map stages = stages_by_node(e), counts = {0};
    Strings distinct = {0};
    json_begin_list(report, "cuts");
    FOR_EACH(cut, e->plan->cuts) {
        const char *words = report_cut(report, e, &stages, cut);
        if ((*map_slot(e->arena, &counts, words, strlen(words)))++ == 0) PUSH(e->arena, distinct, words);
    }
    json_end(report);
    if (distinct.count) text_printf(&report->text, "\nnot fused:\n");
    FOR_EACH(words, distinct) {
        int64_t count = map_get(&counts, *words, strlen(*words));
        text_printf(&report->text, "  %s%s\n", *words,
                    count > 1 ? phrase_printf(" (%ld times)", count).at : "");
    }
}

static void write_explanation(xj_report *report, Arena *arena, const void *asked) {
    const ExplainArgs *request = asked;
    Target target = {0};
    if (request->target)
        fail_unless_ok(target_named(request->target, &target));
    else if (!request->device)
        fail(XJ_INVALID_ARGUMENT, "there is nothing to explain for: the device or target is NULL");
    else if (request->device->backend->interprets)
        fail(XJ_UNSUPPORTED, "the interpreter has no kernels to explain: choose cpu or cuda");
    else
        target = request->device->target;
    xj_compile_options options;
    fail_unless_ok(compile_options_read(request->options, &options));
    const Graph *graph = plan_optimize(arena, builder_graph(request->graph), &options, &target);
    Explanation e = {arena, plan_make(arena, graph, options.fusion, &target),
                     listing_of(arena, request->graph)};
    collect_stages(&e);

    PlanTotals totals = plan_totals(arena, e.plan);
    const char *where = request->target ?: arena_printf(arena, "%s", device_info(request->device).name);
    e.heading =
        arena_printf(arena, "%s on %s: %d kernel%s%s, %s moved, %s, %s of scratch", e.listing.name, where,
                     totals.kernels, plural(totals.kernels),
                     totals.calls ? phrase_printf(", %d call%s", totals.calls, plural(totals.calls)).at : "",
                     amount_text(totals.bytes, "B").at, amount_text(totals.flops, "FLOP").at,
                     amount_text((double)e.plan->scratch_bytes, "B").at);
    text_printf(&report->text, "%s\n", e.heading);
    for (int i = 0; i < e.stages.count;) i += print_stage(&report->text, &e, &e.stages.at[i]);
    json_string(report, "device", where);
    json_number(report, "bytes", totals.bytes);
    json_number(report, "flops", totals.flops);
    json_number(report, "scratch_bytes", (double)e.plan->scratch_bytes);
    list_stages(report, &e, "kernels", STEP_LAUNCH);
    list_stages(report, &e, "calls", STEP_CALL);
    report_cuts(report, &e);

    Strings notes = {0};
    if (policy_is_emulated(&target, (Policy){options.precision, options.math, options.compute}))
        PUSH(arena, notes, emulated_note);
    if (totals.estimated) PUSH(arena, notes, estimated_note);
    report_notes(report, notes);
    draw_plan(&e, &report->svg);
}

xj_status xj_explain(xj_graph *graph, xj_device *device, const xj_compile_options *options,
                     xj_report **report) {
    return report_make(report, write_explanation, &(ExplainArgs){graph, device, NULL, options});
}

xj_status xj_explain_for_target(xj_graph *graph, const char *target, const xj_compile_options *options,
                                xj_report **report) {
    return report_make(report, write_explanation, &(ExplainArgs){graph, NULL, target, options});
}
