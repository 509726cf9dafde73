/* Listing the steps of a plan that do work, totalling them, and folding those that are alike. */
#include "lab/outline.h"

#include <stdlib.h>
#include <string.h>

enum { LAUNCH_BYTES = 1 << 14, FLOPS_FOR_A_BYTE = 16 }; /* that take about as long */
enum { MAX_LISTED_KERNELS = 16 };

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

static void add_stage(Outline *o, int place, double runs, const char *within) {
    const Step *step = &o->plan->steps.at[place];
    double bytes = (double)step->launch.bytes, flops = (double)step->launch.flops;
    Stage stage = {step, place, .title = step->launch.skeleton, .ops = ops_text(o->arena, step),
                   .runs = runs};
    stage.repeats = within ?: runs == 1 ? "" : arena_printf(o->arena, "%.0f times", runs);
    stage.lines = arena_printf(o->arena, "%s", lines_text(step->origin.lines).at);
    stage.scope = scope_path(o->arena, o->traced, step->origin.scope, true);
    stage.cost = runs * (LAUNCH_BYTES + bytes + flops / FLOPS_FOR_A_BYTE);
    if (step->kind == STEP_LAUNCH) {
        stage.kernel = ++o->kernels;
        stage.title = arena_printf(o->arena, "kernel %d: %s", stage.kernel, step->launch.skeleton);
        Phrase key = phrase_printf("%d %s", step->kernel, stage.lines);
        int64_t *first = map_slot(o->arena, &o->first_kernels, key.at, strlen(key.at));
        stage.same_as = (int)*first;
        *first = *first ?: stage.kernel;
    }
    PUSH(o->arena, o->stages, stage);
    o->calls += step->kind == STEP_CALL;
    o->bytes += runs * bytes;
    o->flops += runs * flops;
}

/* `within` tells of the outermost while loop or branch around these steps, if there is one. */
static void add_stages(Outline *o, int begin, int end, double runs, const char *within) {
    for (int i = begin; i < end; i = o->plan->steps.at[i].end) {
        const Step *step = &o->plan->steps.at[i];
        if (!holds_steps(step)) {
            add_stage(o, i, runs, within);
        } else if (step->kind == STEP_REPEAT) {
            add_stages(o, i + 1, step->end, runs * (double)step->trip_count, within);
        } else {
            o->estimated = true;
            add_stages(o, i + 1, step->end, runs,
                       within
                           ?: step->kind == STEP_WHILE ? "in a loop"
                                                       : "in a branch");
        }
    }
}

Outline outline_of(Arena *arena, const Plan *plan, const xj_graph *graph) {
    Outline outline = {arena, plan, traced_of(graph)};
    add_stages(&outline, 0, plan->steps.count, 1, NULL);
    return outline;
}

static int costliest_first(const void *a, const void *b) {
    const Stage *first = a, *second = b;
    return (first->cost < second->cost) - (first->cost > second->cost) ?: first->place - second->place;
}

int outline_fold(Outline *o, int top, int default_top) {
    o->is_folded = o->stages.count && (top ? top > 0 : o->kernels > MAX_LISTED_KERNELS);
    if (!o->is_folded) return o->stages.count;
    Map folds = {0}; /* by code: the stage that is kept, counting from 1 */
    int kept = 0;
    FOR_EACH(stage, o->stages) {
        int key[] = {stage->step->kind, stage->kernel ? stage->step->kernel : (int)stage->step->call.op};
        int64_t *fold = map_slot(o->arena, &folds, key, sizeof key);
        if (*fold) {
            o->stages.at[*fold - 1].alike++;
            o->stages.at[*fold - 1].runs += stage->runs;
            o->stages.at[*fold - 1].cost += stage->cost;
        } else {
            o->stages.at[kept++] = *stage;
            *fold = kept;
        }
    }
    o->stages.count = kept;
    qsort(o->stages.at, (size_t)kept, sizeof(Stage), costliest_first);
    return top ?: default_top;
}

bool note_caveats(xj_report *report, const Outline *o, const Target *target, xj_compile_options options) {
    bool emulated = policy_is_emulated(target, (Policy){options.precision, options.math, options.compute});
    if (emulated) report_note(report, emulated_note);
    if (o->estimated) report_note(report, "The totals count a while loop's body, and each branch, once.");
    return emulated;
}
