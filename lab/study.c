/* The reference of a comparison, errors against it, and giving policies to parts of a graph. */
#include "lab/study.h"

#include "ir/transform.h"

#include <math.h>
#include <stdio.h>

static Trial compile_variant(const Study *study, Arena *arena, const Graph *graph, xj_device *device,
                             Policy policy, xj_fusion fusion) {
    xj_compile_options options = {sizeof options, policy.precision, policy.math,
                                  policy.compute, fusion,           study->options.no_cache};
    return trial_compile(arena, graph, device, &options);
}

void study_begin(Study *study, xj_device *device) {
    study_progress(study, "computing the reference in f64");
    const Graph *exact = sites_apply(study, study->arena, NULL, 0, true);
    Trial *reference = &study->reference;
    *reference =
        compile_variant(study, study->arena, exact, device, (Policy){.compute = XJ_F64}, XJ_FUSION_DEFAULT);
    trial_bind(reference, study->arena, study->options.inputs);
    trial_run(reference);
    study->expected = NEW(study->arena, const void *, reference->output_count);
    for (int i = 0; i < reference->output_count; i++)
        study->expected[i] = array_on_host(study->arena, reference->outputs[i]);
}

void study_progress(const Study *study, const char *format, ...) {
    Phrase activity;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(activity.at, sizeof activity.at, format, arguments);
    va_end(arguments);
    if (study->options.progress) study->options.progress(activity.at, study->options.user);
}

Trial study_run(const Study *study, Arena *arena, const Graph *graph, xj_device *device, Policy policy,
                xj_fusion fusion) {
    Trial trial = compile_variant(study, arena, graph, device, policy, fusion);
    if (device == study->reference.device)
        trial.inputs = study->reference.inputs;
    else
        trial_bind(&trial, arena, study->options.inputs);
    trial_run(&trial);
    return trial;
}

/* ---- Errors ---- */

static Error output_error(Type type, const void *got, const void *expected) {
    long double squared_error = 0, squared_size = 0; /* the square of a double may not fit in one */
    double largest = 0;
    for (int64_t i = 0, count = shape_size(&type.shape); i < count; i++) {
        double value = real_at(type.dtype, got, i), wanted = real_at(type.dtype, expected, i);
        if (isfinite(value) && isfinite(wanted)) {
            squared_error += (long double)(value - wanted) * (value - wanted);
            squared_size += (long double)wanted * wanted;
            largest = MAX(largest, fabs(value - wanted));
        } else if (value != wanted && !(isnan(value) && isnan(wanted))) {
            return (Error){INFINITY, INFINITY};
        }
    }
    return (Error){squared_error > 0 ? (double)sqrtl(squared_error / squared_size) : 0, largest};
}

Error study_error(const Study *study, const Trial *trial) {
    Error worst = {.output = ""};
    for (int i = 0; i < trial->output_count; i++) {
        const Port *port = &study->graph->outputs.at[i];
        Arena *scratch = arena_new(trial->arena);
        Error error = output_error(type_of(study->graph, port->id), array_on_host(scratch, trial->outputs[i]),
                                   study->expected[i]);
        arena_free(scratch);
        error = (Error){trial_agree(trial, error.relative), trial_agree(trial, error.absolute), port->name};
        if (i == 0 || error.relative > worst.relative) worst = error;
    }
    return worst;
}

Phrase error_text(double error) { return phrase_printf(error == 0 ? "%.0f" : "%.1e", error); }

/* ---- Sites ---- */

static bool is_at(const Site *site, const Node *node) {
    if (!site->at.line) return node == site->node;
    return node->at.line == site->at.line && (!site->at.column || node->at.column == site->at.column);
}

static bool computes_in_f32(const Graph *g, const Node *node) {
    if (!op_computes(node->op) || op_class(node->op) == CLASS_CONTROL || !node->arg_count) return false;
    return node->dtype == XJ_F32 || dtype_of(g, node->args[0]) == XJ_F32;
}

static bool is_open_dot(const Graph *g, const Node *node) {
    return node->op == OP_DOT && dtype_of(g, node->args[0]) == XJ_F32 && !node->policy.precision;
}

static void find_sites(Arena *arena, const Graph *g, bool dots, Sites *sites) {
    const bool *live = graph_live(arena, g);
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        const Graph *inner[] = {node->attrs->body, node->attrs->test, node->attrs->otherwise};
        for (int i = 0; live[id] && i < COUNT_OF(inner); i++)
            if (inner[i]) find_sites(arena, inner[i], dots, sites);
        if (!live[id] || !(dots ? is_open_dot(g, node) : computes_in_f32(g, node))) continue;

        int at = 0;
        while (at < sites->count && !is_at(&sites->at[at], node)) at++;
        if (at == sites->count)
            PUSH(arena, *sites, (Site){{node->at.line, dots ? node->at.column : 0}, node, id});
        if (!dots) continue;
        const Shape *left = shape_of(g, node->args[0]);
        sites->at[at].flops += 2.0 * (double)shape_size(node->shape) * (double)left->dims[left->rank - 1];
    }
}

Sites study_sites(const Study *study, bool dots) {
    Sites sites = {0};
    find_sites(study->arena, study->graph, dots, &sites);
    return sites;
}

typedef struct {
    const Site *sites;
    int count;
    bool exact_elsewhere;
} Assignment;

static Id assign_policy(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    const Assignment *assignment = context;
    const Node *node = node_at(from, id);
    Policy own = node->policy;
    /* A node that insists on f32, as a random draw does, keeps it. */
    if (assignment->exact_elsewhere) to->policy = (Policy){.compute = is_half(own.compute) ? 0 : own.compute};
    for (int i = 0; i < assignment->count && op_class(node->op) != CLASS_CONTROL; i++) {
        Policy given = assignment->sites[i].policy;
        if (is_at(&assignment->sites[i], node))
            to->policy = (Policy){own.precision ?: given.precision, own.math ?: given.math,
                                  own.compute ?: given.compute};
    }
    return copy_node(to, from, id, args);
}

const Graph *sites_apply(const Study *study, Arena *arena, const Site *sites, int count,
                         bool exact_elsewhere) {
    return rewrite(arena, study->graph, assign_policy, &(Assignment){sites, count, exact_elsewhere});
}

const char *site_describe(const Study *study, xj_report *report, const Site *site) {
    const Node *node = site->node;
    const char *source = site->at.line
                             ? listing_line(&study->listing, site->at.line)
                             : arena_printf(study->arena, "node %u: %s to %s", site->id, op_text(node).at,
                                            type_text(node->dtype, node->shape).at);
    json_number(report, "line", site->at.line);
    if (site->at.column) json_number(report, "column", site->at.column);
    json_string(report, "source", source);
    return source;
}
