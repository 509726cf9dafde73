/* The explain report: each kernel, and the reason for each edge that fusion cut. */
#include "lab/explain.h"
#include "base/sized.h"
#include "codegen/pipeline/pipeline.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LINES_SHOWN = 12, LINES_IN_BRIEF = 2, DEFAULT_TOP = 5, MAX_OPS_LETTERS = 100 };
enum { LAUNCH_BYTES = 1 << 14, FLOPS_FOR_A_BYTE = 16 }; /* that take about as long */

typedef struct {
    xj_graph *graph;
    xj_device *device;
    const xj_explain_options *options;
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

/* Leaves the first stage of each of the costliest folds. Returns what it says of the rest. */
static const char *abridge(Explanation *e, Folds folds, int top) {
    double total = 0, rest = 0;
    int hidden = 0;
    __typeof__(e->stages) kept = {0};
    FOR_EACH(fold, folds) total += fold->cost;
    FOR_EACH(fold, folds) {
        if (kept.count == top) {
            rest += fold->cost;
            hidden += fold->count;
            continue;
        }
        Stage *stage = e->stages.at;
        while (stage->step != &e->plan->steps.at[fold->first]) stage++;
        stage->repeats =
            arena_printf(e->arena, "%s%s%s%.0f%% of the work", stage->repeats, *stage->repeats ? ", " : "",
                         fold->count > 1 ? phrase_printf("and %d alike: ", fold->count - 1).at : "",
                         100 * fold->cost / total);
        PUSH(e->arena, kept, *stage);
    }
    e->stages = kept;
    return hidden ? arena_printf(e->arena,
                                 "\nand %d more, with %.0f%% of the work; --top all lists each in order\n",
                                 hidden, 100 * rest / total)
                  : "";
}

static double *estimate_costs(const Explanation *e) {
    double *costs = plan_trip_counts(e->arena, e->plan);
    for (int i = 0; i < e->plan->steps.count; i++) {
        const Launch *launch = &e->plan->steps.at[i].launch;
        costs[i] *= LAUNCH_BYTES + (double)launch->bytes + (double)launch->flops / FLOPS_FOR_A_BYTE;
    }
    return costs;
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
    if (e->is_abridged)
        return text_printf(text, "  ops: %.*s%s\n", MAX_OPS_LETTERS, stage->ops,
                           strlen(stage->ops) > MAX_OPS_LETTERS ? "..." : "");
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
    const char *scope = scope_path(e->arena, e->traced, step->origin.scope, true);
    if (*scope) text_printf(text, "  scope: %s\n", scope);
    const Lines *lines = &step->origin.lines;
    int most = e->is_abridged ? LINES_IN_BRIEF : MAX_LINES_SHOWN;
    for (int i = 0; i < MIN(lines->count, most); i++)
        text_printf(text, "  %4d | %s\n", lines->at[i], listing_line(&e->listing, lines->at[i]));
    if (lines->count > most && !e->is_abridged)
        text_printf(text, "       | and %d more lines\n", lines->count - most);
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
        json_string(report, "scope", scope_path(e->arena, e->traced, step->origin.scope, true));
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

/* Cuts that read the same, as one. */
typedef struct {
    const char *words, *why;
    int from, to; /* the first's kernels, or 0 */
    int count;
    int64_t bytes;
} CutGroup;

typedef VEC(CutGroup) CutGroups;

static CutGroup list_cut(xj_report *report, Explanation *e, const Map *stages, const PlanCut *cut) {
    const Node *ends[] = {node_at(cut->graph, cut->cut.node), node_at(cut->graph, cut->cut.user)};
    int64_t from = map_get(stages, &ends[0], sizeof(Node *)), to = map_get(stages, &ends[1], sizeof(Node *));
    Stage *producer = from ? &e->stages.at[from - 1] : NULL, *consumer = to ? &e->stages.at[to - 1] : NULL;
    /* A view that is only another name for an array is made by no kernel. */
    for (const Node *x = ends[0]; !producer && op_class(x->op) == CLASS_VIEW;) {
        x = node_at(cut->graph, x->args[0]);
        if ((from = map_get(stages, &x, sizeof(Node *)))) producer = &e->stages.at[from - 1];
    }
    Phrase type = type_text(ends[0]->dtype, ends[0]->shape);
    int64_t bytes = type_bytes(ends[0]->dtype, ends[0]->shape);
    if (producer) producer->stores = arena_printf(e->arena, "stores %s: %s", type.at, cut->cut.reason);

    json_begin_object(report, NULL);
    json_string(report, "reason", cut->cut.reason);
    json_string(report, "why", cut->cut.why);
    json_string(report, "type", type.at);
    json_number(report, "bytes", (double)bytes);
    Phrase stored = describe_end(report, "from", ends[0], producer),
           user = describe_end(report, "to", ends[1], consumer);
    json_end(report);
    return (CutGroup){arena_printf(e->arena, "%s stores %s for %s", stored.at, type.at, user.at),
                      arena_printf(e->arena, "%s: %s", cut->cut.reason, cut->cut.why),
                      producer ? producer->kernel : 0,
                      consumer ? consumer->kernel : 0,
                      1,
                      bytes};
}

static CutGroups list_cuts(xj_report *report, Explanation *e) {
    Map stages = stages_by_node(e), places = {0};
    CutGroups groups = {0};
    json_begin_list(report, "cuts");
    FOR_EACH(cut, e->plan->cuts) {
        CutGroup one = list_cut(report, e, &stages, cut);
        const char *key = arena_printf(e->arena, "%s %s", one.words, one.why);
        int64_t *place = map_slot(e->arena, &places, key, strlen(key));
        if (*place)
            groups.at[*place - 1].count++, groups.at[*place - 1].bytes += one.bytes;
        else
            PUSH(e->arena, groups, one);
        *place = *place ?: groups.count;
    }
    json_end(report);
    return groups;
}

static int largest_first(const void *a, const void *b) {
    const CutGroup *first = a, *second = b;
    return (first->bytes < second->bytes) - (first->bytes > second->bytes) ?: first->from - second->from;
}

/* With a `top`, only so many of the largest. */
static void print_cuts(Text *text, CutGroups cuts, int top) {
    if (!cuts.count) return;
    if (top) qsort(cuts.at, (size_t)cuts.count, sizeof(CutGroup), largest_first);
    text_printf(text, "\nnot fused%s:\n",
                top && top < cuts.count ? phrase_printf(", the largest %d of %d", top, cuts.count).at : "");
    if (top) cuts.count = MIN(cuts.count, top);
    FOR_EACH(cut, cuts) {
        text_printf(text, "  %s: %s%s", cut->words, amount_text((double)cut->bytes, "B").at,
                    cut->count > 1 ? phrase_printf(" in %d cuts", cut->count).at : "");
        if (cut->from) text_printf(text, ", %sfrom kernel %d", cut->count > 1 ? "first " : "", cut->from);
        if (cut->to) text_printf(text, "%s to kernel %d", cut->from ? "" : ",", cut->to);
        text_printf(text, "\n    %s\n", cut->why);
    }
}

static void write_explanation(xj_report *report, Arena *arena, const void *asked) {
    const ExplainArgs *request = asked;
    xj_explain_options wanted;
    fail_unless_ok(SIZED_READ(xj_explain_options, &wanted, request->options));
    Target target = {0};
    if (wanted.target)
        fail_unless_ok(target_named(wanted.target, &target));
    else if (!request->device)
        fail(XJ_INVALID_ARGUMENT, "there is nothing to explain for: the device or target is NULL");
    else if (request->device->backend->interprets)
        fail(XJ_UNSUPPORTED, "the interpreter has no kernels to explain: choose cpu or cuda");
    else
        target = request->device->target;
    xj_compile_options options;
    fail_unless_ok(compile_options_read(wanted.compile, &options));
    const Graph *graph = plan_optimize(arena, builder_graph(request->graph), &options, &target);
    Explanation e = {arena, plan_make(arena, graph, options.fusion, &target),
                     listing_of(arena, request->graph), .traced = traced_of(request->graph)};
    collect_stages(&e);

    PlanTotals totals = plan_totals(arena, e.plan);
    const char *where = wanted.target ?: arena_printf(arena, "%s", device_info(request->device).name);
    e.heading =
        arena_printf(arena, "%s on %s: %d kernel%s%s, %s moved, %s, %s of scratch", e.listing.name, where,
                     totals.kernels, plural(totals.kernels),
                     totals.calls ? phrase_printf(", %d call%s", totals.calls, plural(totals.calls)).at : "",
                     amount_text(totals.bytes, "B").at, amount_text(totals.flops, "FLOP").at,
                     amount_text((double)e.plan->scratch_bytes, "B").at);
    text_printf(&report->text, "%s\n", e.heading);
    json_string(report, "device", where);
    json_number(report, "bytes", totals.bytes);
    json_number(report, "flops", totals.flops);
    json_number(report, "scratch_bytes", (double)e.plan->scratch_bytes);
    list_stages(report, &e, "kernels", STEP_LAUNCH);
    list_stages(report, &e, "calls", STEP_CALL);
    CutGroups cuts = list_cuts(report, &e);

    Folds folds = fold_steps(arena, e.plan, estimate_costs(&e), wanted.top);
    int top = folds.count ? wanted.top ?: DEFAULT_TOP : 0;
    e.is_abridged = top;
    const char *rest = top ? abridge(&e, folds, top) : "";
    for (int i = 0; i < e.stages.count;) i += print_stage(&report->text, &e, &e.stages.at[i]);
    text_printf(&report->text, "%s", rest);
    print_cuts(&report->text, cuts, top);

    Strings notes = {0};
    if (policy_is_emulated(&target, (Policy){options.precision, options.math, options.compute}))
        PUSH(arena, notes, emulated_note);
    if (totals.estimated) PUSH(arena, notes, estimated_note);
    report_notes(report, notes);
    draw_plan(&e, &report->svg);
}

xj_status xj_explain_with(xj_graph *graph, xj_device *device, const xj_explain_options *options,
                          xj_report **report) {
    return report_make(report, write_explanation, &(ExplainArgs){graph, device, options});
}

xj_status xj_explain(xj_graph *graph, xj_device *device, const xj_compile_options *options,
                     xj_report **report) {
    return xj_explain_with(graph, device, &(xj_explain_options){sizeof(xj_explain_options), options}, report);
}

xj_status xj_explain_for_target(xj_graph *graph, const char *target, const xj_compile_options *options,
                                xj_report **report) {
    return xj_explain_with(graph, NULL, &(xj_explain_options){sizeof(xj_explain_options), options, target},
                           report);
}
