/* Finding the op that first makes a NaN or an infinity. The graph runs with a custom call after each op, in
 * loops too, that looks at its result and its operands. */
#include "codegen/passes/passes.h"
#include "ir/transform.h"
#include "lab/study.h"

#include <math.h>

typedef enum { ALL_FINITE, HAS_INFINITY, HAS_NAN } State;

typedef struct {
    Arena *arena;
    Map taps;   /* their addresses, by that of their node */
    int makers; /* so far */
} Watch;

typedef struct {
    Watch *watch;
    const Node *node;
    Id id;
    Phrase op;
    VEC(Type) types; /* of the result, then of the operands that are floats */
    State worst;
    State made; /* when its result was first worse than its operands */
    int order;  /* among the taps that made one */
} Tap;

static State state_of(Type type, const void *elements) {
    State state = ALL_FINITE;
    for (int64_t i = 0, count = real_count(type); i < count; i++) {
        double value = real_at(type.dtype, elements, i);
        if (isnan(value)) return HAS_NAN;
        if (isinf(value)) state = HAS_INFINITY;
    }
    return state;
}

static int inspect(const void *const *values, void *const *no_results, void *user) {
    (void)no_results;
    Tap *tap = user;
    State state = state_of(tap->types.at[0], values[0]);
    tap->worst = MAX(tap->worst, state);
    if (state == ALL_FINITE || tap->made) return 0;
    for (int i = 1; i < tap->types.count; i++)
        if (state_of(tap->types.at[i], values[i]) >= state) return 0;
    tap->made = state;
    tap->order = tap->watch->makers++;
    return 0;
}

static Id add_tap(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    Watch *watch = context;
    const Node *node = node_at(from, id);
    Id copy = copy_node(to, from, id, args);
    const Node *maker = node_at(to, node->op == OP_RESULT ? args[0] : copy);
    if (!is_inexact(node->dtype) || !op_computes(maker->op) || op_class(maker->op) == CLASS_CONTROL)
        return copy;

    Tap *tap = NEW(watch->arena, Tap, 1);
    *tap = (Tap){watch, node, id, op_text(maker)};
    Ids values = {0};
    PUSH(watch->arena, values, copy);
    for (int i = 0; i < maker->arg_count; i++)
        if (is_inexact(dtype_of(to, maker->args[i]))) PUSH(watch->arena, values, maker->args[i]);
    FOR_EACH(value, values) PUSH(watch->arena, tap->types, type_of(to, *value));
    graph_add(to, OP_CUSTOM_CALL, values.at, values.count,
              &(Attrs){.custom = &(struct CustomCall){"blame", inspect, tap}});
    *map_slot(watch->arena, &watch->taps, &node, sizeof(Node *)) = (intptr_t)tap;
    return copy;
}

/* Sets first[true] to the earliest maker whose value reaches an output, and first[false] to the earliest of
 * the others, which may be harmless: that of a branch that `where` does not take. */
static void find_first(const Watch *watch, const Graph *g, bool outputs_count, const Tap *first[2]) {
    bool *reaches = NEW(watch->arena, bool, g->nodes.count);
    FOR_EACH(output, g->outputs) reaches[output->id] = outputs_count;
    for (Id id = (Id)g->nodes.count - 1; id > 0; id--) {
        const Node *node = node_at(g, id);
        const Tap *tap = (const Tap *)map_get(&watch->taps, &node, sizeof(Node *));
        const Tap **earliest = &first[reaches[id]];
        if (tap ? tap->worst == ALL_FINITE : node->dtype && !is_inexact(node->dtype)) continue;
        if (tap && tap->made && (!*earliest || tap->order < (*earliest)->order)) *earliest = tap;
        for (int i = 0; i < node->arg_count; i++) reaches[node->args[i]] |= reaches[id];
        const Graph *inner[] = {node->attrs->body, node->attrs->test, node->attrs->otherwise};
        for (int i = 0; i < COUNT_OF(inner); i++)
            if (inner[i]) find_first(watch, inner[i], reaches[id], first);
    }
}

static void report_tap(xj_report *report, const Study *study, const Tap *tap, bool reaches_output,
                       const char *key) {
    const char *value = tap->made == HAS_NAN ? "NaN" : "inf";
    Site site = site_at(study->arena, study->traced, tap->node, tap->id, "");
    json_begin_object(report, key);
    const char *source = site_describe(report, &study->listing, &site);
    json_string(report, "op", tap->op.at);
    json_string(report, "value", value);
    json_bool(report, "reaches_output", reaches_output);
    json_end(report);
    text_printf(&report->text, "\nthe first %s comes from %s in %s%s%s%s:\n   %4d | %s\n", value, tap->op.at,
                xj_dtype_name(tap->node->dtype), *site.scope ? ", in " : "", site.scope,
                reaches_output ? "" : ", and later ops hide it", tap->node->at.line, source);
}

bool report_first_not_finite(xj_report *report, const Study *study, const Graph *graph, const Row *row,
                             const char *key) {
    study_progress(study, "looking for NaN and inf under %s", row->label);
    Watch watch = {arena_new(study->arena)};
    const Graph *g = apply_policies(
        watch.arena, lower_complex(watch.arena, lower_convolutions(watch.arena, graph)), row->policy);
    study_run(study, watch.arena, rewrite(watch.arena, g, add_tap, &watch), row, (Policy){0});
    const Tap *first[2] = {NULL};
    find_first(&watch, g, true, first);
    if (first[true] || first[false])
        report_tap(report, study, first[true] ?: first[false], first[true] != NULL, key);
    arena_free(watch.arena);
    return first[true] || first[false];
}
