/* Which lines are to blame for a policy's error, and which first makes a NaN or an infinity. */
#include "codegen/policy.h"
#include "ir/build.h"
#include "lab/study.h"

#include <math.h>
#include <stdlib.h>

enum { MOST_LINES_SHOWN = 10 };

/* ---- Error by line: the policy is given to one line at a time, and all others run in f64 ---- */

typedef struct {
    const Site *site;
    double error;
} Charge;

static int worst_first(const void *a, const void *b) {
    const Charge *first = a, *second = b;
    if (first->error != second->error) return first->error < second->error ? 1 : -1;
    return (first->site > second->site) - (first->site < second->site);
}

static Charge charge(const Study *study, const Row *row, Site *site) {
    Arena *scratch = arena_new(study->arena);
    site->policy = row->policy;
    const Graph *graph = sites_apply(study, scratch, site, 1, true);
    Trial trial = study_run(study, scratch, graph, row->device, (Policy){.compute = XJ_F64}, row->fusion);
    double error = study_error(study, &trial).relative;
    arena_free(scratch);
    return (Charge){site, error};
}

static void report_lines(xj_report *report, const Study *study, const Row *row) {
    Sites sites = study_sites(study, false);
    Charge *charges = NEW(study->arena, Charge, sites.count);
    for (int i = 0; i < sites.count; i++) {
        study_progress(study, "blaming %s: %d of %d", row->label, i + 1, sites.count);
        charges[i] = charge(study, row, &sites.at[i]);
    }
    qsort(charges, (size_t)sites.count, sizeof *charges, worst_first);

    Table table = {study->arena, "lrrl"};
    table_row(&table, " \terror\tline\tsource");
    json_begin_list(report, "lines");
    for (int i = 0; i < sites.count; i++) {
        json_begin_object(report, NULL);
        const char *source = site_describe(study, report, charges[i].site);
        json_number(report, "rel_error", charges[i].error);
        json_end(report);
        if (i < MOST_LINES_SHOWN)
            table_row(&table, "\t%s\t%d\t%s", error_text(charges[i].error).at, charges[i].site->at.line,
                      source);
    }
    json_end(report);
    text_printf(&report->text, "\nerror under %s, given to one line at a time:\n", row->label);
    table_print(&table, &report->text);
    if (sites.count > MOST_LINES_SHOWN)
        text_printf(&report->text, "   and %d lines with less\n", sites.count - MOST_LINES_SHOWN);
}

/* ---- The first value that is not finite: the graph is given an output for each node's worst element ---- */

enum { ALL_FINITE, HAS_INFINITY, HAS_NAN };

static bool needs_probe(const Node *node) {
    bool only_moves =
        op_class(node->op) == CLASS_VIEW || (op_class(node->op) == CLASS_MARK && node->op != OP_RESULT);
    return is_float(node->dtype) && shape_size(node->shape) > 0 && !only_moves;
}

static Id probe(Graph *g, Id x) {
    Id unbounded = ir_op(g, OP_NOT, ir_op(g, OP_LT, ir_op(g, OP_ABS, x), ir_full_like(g, x, INFINITY)));
    Id state =
        ir_op(g, OP_ADD, ir_convert(g, unbounded, XJ_I32), ir_convert(g, ir_op(g, OP_NE, x, x), XJ_I32));
    return ir_reduce(g, state, COMBINE_MAX, axes_between(0, shape_of(g, x)->rank));
}

static int worst_operand(const Node *node, const int *states) {
    int worst = ALL_FINITE;
    for (int i = 0; i < node->arg_count; i++) worst = MAX(worst, states[node->args[i]]);
    return worst;
}

/* The state of each node of a graph whose policies have been applied. */
static int *find_states(const Study *study, const Graph *g, Graph *probed, const Row *row) {
    const bool *live = graph_live(g->arena, g);
    probed->outputs.count = 0;
    FOR_NODES(id, g) {
        if (live[id] && needs_probe(node_at(g, id)))
            graph_output(probed, phrase_printf("%u", id).at, probe(probed, id));
    }
    int *states = NEW(g->arena, int, g->nodes.count);
    if (probed->outputs.count == 0) return states;
    xj_array **results = study_run(study, g->arena, probed, row->device, (Policy){0}, row->fusion).outputs;
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        if (live[id] && needs_probe(node))
            fail_unless_ok(xj_array_to_host(*results++, &states[id], sizeof *states));
        else if (live[id] && (is_float(node->dtype) || has_several_results(node->op)))
            states[id] = worst_operand(node, states);
    }
    return states;
}

/* The first node that is worse than its operands, of those whose state reaches an output if any does. */
static Id first_maker(const Graph *g, const int *states, bool *reaches_output) {
    bool *reaches = NEW(g->arena, bool, g->nodes.count);
    Id first[2] = {0};
    FOR_EACH(output, g->outputs) reaches[output->id] = true;
    for (Id id = (Id)g->nodes.count - 1; id > 0; id--) {
        const Node *node = node_at(g, id);
        if (states[id] == ALL_FINITE) continue;
        for (int i = 0; i < node->arg_count; i++) reaches[node->args[i]] |= reaches[id];
        if (node->op != OP_CONSTANT && states[id] > worst_operand(node, states)) first[reaches[id]] = id;
    }
    *reaches_output = first[true] != 0;
    return first[*reaches_output];
}

static void report_first_not_finite(xj_report *report, const Study *study, const Row *row) {
    study_progress(study, "looking for NaN and inf under %s", row->label);
    Arena *scratch = arena_new(study->arena);
    const Graph *g = apply_policies(scratch, study->graph, row->policy);
    const int *states = find_states(study, g, apply_policies(scratch, study->graph, row->policy), row);
    bool reaches_output;
    Id id = first_maker(g, states, &reaches_output);
    if (id) {
        const Node *node = node_at(g, id);
        const char *value = states[id] == HAS_NAN ? "NaN" : "inf";
        Phrase maker = op_text(node->op == OP_RESULT ? node_at(g, node->args[0]) : node);
        json_begin_object(report, "first_not_finite");
        const char *source = site_describe(study, report, &(Site){node->at, node, id});
        json_string(report, "op", maker.at);
        json_string(report, "value", value);
        json_bool(report, "reaches_output", reaches_output);
        json_end(report);
        text_printf(&report->text, "\nthe first %s comes from %s in %s%s:\n   %4d | %s\n", value, maker.at,
                    xj_dtype_name(node->dtype), reaches_output ? "" : ", and later ops hide it",
                    node->at.line, source);
    }
    arena_free(scratch);
}

void report_blame(xj_report *report, const Study *study, const Row *row, int index) {
    json_begin_object(report, NULL);
    json_number(report, "row", index);
    report_lines(report, study, row);
    report_first_not_finite(report, study, row);
    json_end(report);
}
