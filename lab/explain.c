/* The explain report: each kernel, and the reason for each edge that fusion cut. */
#include "base/sized.h"
#include "codegen/pipeline/pipeline.h"
#include "lab/outline.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LINES_SHOWN = 12, LINES_IN_BRIEF = 2, DEFAULT_TOP = 5, MAX_OPS_LETTERS = 100 };

/* ---- Kernels ---- */

/* Copies, or zeros, that follow each other for the same lines are told of as one. */
static bool continues(const Stage *stage, const Stage *next) {
    const Step *a = stage->step, *b = next->step;
    return (a->kind == STEP_COPY || a->kind == STEP_ZERO) && a->kind == b->kind &&
           strcmp(stage->repeats, next->repeats) == 0 && strcmp(stage->lines, next->lines) == 0;
}

static bool shares_ops(const Stage *stage, const Stage *next) {
    return stage->kernel && next->kernel && stage->step->origin.nodes.at == next->step->origin.nodes.at;
}

/* One fused group may take several kernels, such as a product and its packing. */
static void print_ops(Text *text, const Outline *o, const Stage *stage) {
    if (o->is_folded)
        return text_printf(text, "  ops: %.*s%s\n", MAX_OPS_LETTERS, stage->ops,
                           strlen(stage->ops) > MAX_OPS_LETTERS ? "..." : "");
    const Stage *first = stage, *last = stage;
    while (first > o->stages.at && shares_ops(first - 1, first)) first--;
    while (last + 1 < o->stages.at + o->stages.count && shares_ops(last, last + 1)) last++;
    text_printf(text, "  ops%s: %s\n",
                first < last ? phrase_printf(" of kernels %d to %d", first->kernel, last->kernel).at : "",
                stage->ops);
}

/* Returns how many stages that took. */
static int print_stage(Text *text, const Outline *o, const Listing *listing, const Stage *stage) {
    const Step *step = stage->step;
    int count = 1;
    int64_t bytes = step->launch.bytes;
    for (; stage + count < o->stages.at + o->stages.count && continues(stage, stage + count); count++)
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
    if (*stage->ops) print_ops(text, o, stage);
    if (*stage->scope) text_printf(text, "  scope: %s\n", stage->scope);
    const Lines *lines = &step->origin.lines;
    int shown = o->is_folded ? LINES_IN_BRIEF : MAX_LINES_SHOWN;
    for (int i = 0; i < MIN(lines->count, shown); i++)
        text_printf(text, "  %4d | %s\n", lines->at[i], listing_line(listing, lines->at[i]));
    if (lines->count > shown && !o->is_folded)
        text_printf(text, "       | and %d more lines\n", lines->count - shown);
    return count;
}

/* Keeps the first `top` of the folded stages, and gives each its share. Returns what it says of the rest. */
static Phrase abridge(Outline *o, int top) {
    double total = 0, rest = 0;
    int hidden = 0;
    FOR_EACH(stage, o->stages) total += stage->cost;
    FOR_EACH(stage, o->stages) {
        stage->repeats = arena_printf(
            o->arena, "%s%s%s%.0f%% of the work", stage->repeats, *stage->repeats ? ", " : "",
            stage->alike ? phrase_printf("and %d alike: ", stage->alike).at : "", 100 * stage->cost / total);
        if (stage - o->stages.at < top) continue;
        rest += stage->cost;
        hidden += 1 + stage->alike;
    }
    if (!hidden) return (Phrase){""};
    o->stages.count = top;
    return phrase_printf("\nand %d more, with %.0f%% of the work; --top all lists each in order\n", hidden,
                         100 * rest / total);
}

static void list_stages(xj_report *report, const Outline *o, const char *key, StepKind kind) {
    json_begin_list(report, key);
    FOR_EACH(stage, o->stages) {
        const Step *step = stage->step;
        if (step->kind != kind) continue;
        json_begin_object(report, NULL);
        if (stage->kernel) json_number(report, "kernel", stage->kernel);
        json_string(report, "kind", step->launch.skeleton);
        json_string(report, "method", step->launch.method ?: "");
        json_string(report, "ops", stage->ops);
        json_string(report, "scope", stage->scope);
        json_lines(report, step->origin.lines);
        json_number(report, "bytes", (double)step->launch.bytes);
        json_number(report, "flops", (double)step->launch.flops);
        json_end(report);
    }
    json_end(report);
}

/* ---- Cuts ---- */

/* From a node's address to that of the last stage that computes it. */
static Map stages_by_node(const Outline *o) {
    Map stages = {0};
    FOR_EACH(stage, o->stages) {
        FOR_EACH(id, stage->step->origin.nodes) {
            const Node *node = node_at(stage->step->origin.graph, *id);
            *map_slot(o->arena, &stages, &node, sizeof(Node *)) = (intptr_t)stage;
        }
    }
    return stages;
}

static Stage *stage_of(const Map *stages, const Node *node) {
    return (Stage *)map_get(stages, &node, sizeof(Node *));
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

static CutGroup list_cut(xj_report *report, Outline *o, const Map *stages, const PlanCut *cut) {
    const Node *ends[] = {node_at(cut->graph, cut->cut.node), node_at(cut->graph, cut->cut.user)};
    Stage *producer = stage_of(stages, ends[0]), *consumer = stage_of(stages, ends[1]);
    /* A view that is only another name for an array is made by no kernel. */
    for (const Node *x = ends[0]; !producer && op_class(x->op) == CLASS_VIEW; producer = stage_of(stages, x))
        x = node_at(cut->graph, x->args[0]);
    Phrase type = type_text(ends[0]->dtype, ends[0]->shape);
    int64_t bytes = type_bytes(ends[0]->dtype, ends[0]->shape);
    if (producer) producer->stores = arena_printf(o->arena, "stores %s: %s", type.at, cut->cut.reason);

    json_begin_object(report, NULL);
    json_string(report, "reason", cut->cut.reason);
    json_string(report, "why", cut->cut.why);
    json_string(report, "type", type.at);
    json_number(report, "bytes", (double)bytes);
    Phrase stored = describe_end(report, "from", ends[0], producer),
           user = describe_end(report, "to", ends[1], consumer);
    json_end(report);
    return (CutGroup){arena_printf(o->arena, "%s stores %s for %s", stored.at, type.at, user.at),
                      arena_printf(o->arena, "%s: %s", cut->cut.reason, cut->cut.why),
                      producer ? producer->kernel : 0,
                      consumer ? consumer->kernel : 0,
                      1,
                      bytes};
}

static CutGroups list_cuts(xj_report *report, Outline *o) {
    Map stages = stages_by_node(o), places = {0};
    CutGroups groups = {0};
    json_begin_list(report, "cuts");
    FOR_EACH(cut, o->plan->cuts) {
        CutGroup one = list_cut(report, o, &stages, cut);
        const char *key = arena_printf(o->arena, "%s %s", one.words, one.why);
        int64_t *place = map_slot(o->arena, &places, key, strlen(key));
        if (*place)
            groups.at[*place - 1].count++, groups.at[*place - 1].bytes += one.bytes;
        else
            PUSH(o->arena, groups, one);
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

static void write_explanation(xj_report *report, Arena *arena, const Experiment *asked) {
    const xj_device *device = *asked->devices;
    xj_explain_options wanted;
    fail_unless_ok(SIZED_READ(xj_explain_options, &wanted, asked->options));
    Target target = {0};
    if (wanted.target)
        fail_unless_ok(target_named(wanted.target, &target));
    else if (!device)
        fail(XJ_INVALID_ARGUMENT, "there is nothing to explain for: the device or target is NULL");
    else if (device->backend->interprets)
        fail(XJ_UNSUPPORTED, "the interpreter has no kernels to explain: choose cpu or cuda");
    else
        target = device->target;
    xj_compile_options options;
    fail_unless_ok(compile_options_read(wanted.compile, &options));
    const Graph *graph = plan_optimize(arena, builder_graph(asked->graph), &options, &target);
    Outline o = outline_of(arena, plan_make(arena, graph, options.fusion, &target), asked->graph);
    Listing listing = listing_of(arena, asked->graph);

    const char *where = wanted.target ?: device->info.name;
    const char *heading = arena_printf(
        arena, "%s on %s: %d kernel%s%s, %s moved, %s, %s of scratch", listing.name, where, o.kernels,
        plural(o.kernels), o.calls ? phrase_printf(", %d call%s", o.calls, plural(o.calls)).at : "",
        amount_text(o.bytes, "B").at, amount_text(o.flops, "FLOP").at,
        amount_text((double)o.plan->scratch_bytes, "B").at);
    text_printf(&report->text, "%s\n", heading);
    json_string(report, "device", where);
    json_number(report, "bytes", o.bytes);
    json_number(report, "flops", o.flops);
    json_number(report, "scratch_bytes", (double)o.plan->scratch_bytes);
    list_stages(report, &o, "kernels", STEP_LAUNCH);
    list_stages(report, &o, "calls", STEP_CALL);
    CutGroups cuts = list_cuts(report, &o);

    int top = outline_fold(&o, wanted.top, DEFAULT_TOP);
    Phrase rest = o.is_folded ? abridge(&o, top) : (Phrase){""};
    for (int i = 0; i < o.stages.count;) i += print_stage(&report->text, &o, &listing, &o.stages.at[i]);
    text_printf(&report->text, "%s", rest.at);
    print_cuts(&report->text, cuts, o.is_folded ? top : 0);
    note_caveats(report, &o, &target, options);
    draw_plan(&report->svg, &o, &listing, heading);
}

xj_status xj_explain_with(xj_graph *graph, xj_device *device, const xj_explain_options *options,
                          xj_report **report) {
    return report_make(report, write_explanation, (Experiment){graph, options, &device, 1});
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
