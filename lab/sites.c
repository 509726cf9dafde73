/* Finding the lines and dots of a graph, and giving each a policy of its own. */
#include "ir/transform.h"
#include "lab/study.h"

static bool is_at(const Site *site, const Node *node) {
    if (!site->at.line) return node == site->node;
    return node->at.line == site->at.line && (!site->at.column || node->at.column == site->at.column);
}

static bool computes_in_f32(const Graph *g, const Node *node) {
    if (!op_computes(node->op) || op_class(node->op) == CLASS_CONTROL || !node->arg_count) return false;
    return node->dtype == XJ_F32 || dtype_of(g, node->args[0]) == XJ_F32;
}

static bool is_open_dot(const Graph *g, const Node *node) {
    return op_class(node->op) == CLASS_DOT && dtype_of(g, node->args[0]) == XJ_F32 && !node->policy.precision;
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
        const Shape *right = shape_of(g, node->args[1]);
        Shape terms =
            node->op == OP_DOT ? XJ_SHAPE(right->dims[right->rank - 2]) : shape_range(right, 2, right->rank);
        sites->at[at].flops += 2.0 * (double)shape_size(node->shape) * (double)shape_size(&terms);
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
