/* Finding a graph's sites, and naming them. */
#include "lab/sites.h"

#include "ir/weights.h"

#include <string.h>

typedef struct {
    Arena *arena;
    const xj_graph *graph;
    SiteKind kind;
    Sites sites;
    Map by_location, by_name;
} Finder;

static bool is_narrower_than_f64(DType dtype) { return is_inexact(dtype) && real_dtype(dtype) != XJ_F64; }

static bool is_wanted(const Finder *f, const Graph *g, const Node *node) {
    if (!node->arg_count || op_class(node->op) == CLASS_CONTROL) return false;
    DType operand = dtype_of(g, node->args[0]);
    if (f->kind == SITES_PRODUCTS)
        return op_class(node->op) == CLASS_DOT && real_dtype(operand) == XJ_F32 && !node->policy.precision;
    return op_computes(node->op) &&
           (f->kind == SITES_ALL || is_narrower_than_f64(node->dtype) || is_narrower_than_f64(operand));
}

Site site_at(Arena *arena, const xj_graph *graph, const Node *node, Id id, const char *weight) {
    const Traced *traced = traced_of(graph);
    Location at = node->at;
    const char *calls = scope_path(arena, traced, at.scope, false);
    bool is_traced = strchr(calls, ':');
    Text place = {.arena = arena};
    text_printf(&place, "%s", calls);
    if (!is_traced && at.line) text_printf(&place, "%s%d:%d", *calls ? " > " : "", at.line, at.column);
    if (place.length && op_class(node->op) != CLASS_DOT) *strrchr(place.at, ':') = '\0';
    return (Site){scope_path(arena, traced, at.scope, true), place.at, weight, node, id};
}

static int64_t add_site(Finder *f, const Node *node, Id id, const char *weight) {
    Site site = site_at(f->arena, f->graph, node, id, weight);
    if (f->kind == SITES_LINES)
        site = (Site){"", node->at.line ? arena_printf(f->arena, "%d", node->at.line) : "", "", node, id};
    const char *name = arena_printf(f->arena, "%s\n%s\n%s", site.scope, site.place, site.weight);
    int64_t *place = map_slot(f->arena, &f->by_name, name, strlen(name));
    if (*place && strlen(name) > 2) return *place;
    PUSH(f->arena, f->sites, site);
    return *place = f->sites.count;
}

static double product_flops(const Graph *g, const Node *node) {
    const Shape *right = shape_of(g, node->args[1]);
    Shape terms =
        node->op == OP_DOT ? XJ_SHAPE(right->dims[right->rank - 2]) : shape_range(right, 2, right->rank);
    return 2.0 * (double)shape_size(node->shape) * (double)shape_size(&terms);
}

/* `names` are those of the graph's inputs. */
static const char *source_name(const Graph *g, Id x, const char *const *names) {
    const Node *source = node_at(g, weight_source(g, x));
    return source->op == OP_INPUT ? names[source->attrs->index] : "";
}

static void find_in(Finder *f, const Graph *g, const char *const *names, double runs) {
    const bool *live = graph_live(f->arena, g);
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        if (live[id] && op_class(node->op) == CLASS_CONTROL) {
            const char **inner_names = NEW(f->arena, const char *, node->arg_count);
            for (int i = 0; i < node->arg_count; i++)
                inner_names[i] = i < node->attrs->carries ? "" : source_name(g, node->args[i], names);
            const Graph *inner[] = {node->attrs->body, node->attrs->test, node->attrs->otherwise};
            for (int i = 0; i < COUNT_OF(inner); i++)
                if (inner[i])
                    find_in(f, inner[i], inner_names + (node->op == OP_COND),
                            runs * (double)MAX(node->attrs->length, 1));
        }
        if (!live[id] || !is_wanted(f, g, node)) continue;
        bool is_product = op_class(node->op) == CLASS_DOT;
        int side = is_product ? weight_side(g, id) : -1;
        const char *weight = side < 0 ? "" : source_name(g, node->args[side], names);
        uint64_t key[] = {node->at.scope, node->at.line, is_product ? node->at.column : -1,
                          node->at.line ? (uintptr_t)weight : (uintptr_t)node};
        int64_t place = map_get(&f->by_location, key, sizeof key) ?: add_site(f, node, id, weight);
        *map_slot(f->arena, &f->by_location, key, sizeof key) = place;
        *map_slot(f->arena, &f->sites.members, &node->args, sizeof node->args) = place;
        if (is_product) f->sites.at[place - 1].flops += runs * product_flops(g, node);
    }
}

Sites find_sites(Arena *arena, const xj_graph *graph, SiteKind kind) {
    const Graph *g = builder_graph(graph);
    const Traced *traced = traced_of(graph);
    const char **names = NEW(arena, const char *, g->inputs.count);
    for (int i = 0; i < g->inputs.count; i++)
        names[i] = (i < traced->labels.count ? traced->labels.at[i] : NULL) ?: g->inputs.at[i].name;
    Finder f = {arena, graph, kind};
    find_in(&f, g, names, 1);
    return f.sites;
}

Site *site_of(const Sites *sites, const Node *node) {
    int64_t place = map_get(&sites->members, &node->args, sizeof node->args);
    return place ? &sites->at[place - 1] : NULL;
}

const char *site_label(Arena *arena, const Site *site) {
    Text label = {.arena = arena};
    const char *parts[] = {site->scope, site->weight, *site->weight ? "" : site->place};
    for (int i = 0; i < COUNT_OF(parts); i++)
        if (*parts[i])
            text_printf(&label, "%s%s%s", label.length ? ", " : "", i == 2 ? "line " : "", parts[i]);
    return label.at ?: arena_printf(arena, "node %u", site->id);
}

const char *site_describe(xj_report *report, const Listing *listing, const Site *site) {
    const Node *node = site->node;
    const char *source = node->at.line
                             ? listing_line(listing, node->at.line)
                             : arena_printf(report->arena, "node %u: %s to %s", site->id, op_text(node).at,
                                            type_text(node->dtype, node->shape).at);
    json_number(report, "line", node->at.line);
    if (node->at.line) json_number(report, "column", node->at.column);
    json_string(report, "source", source);
    json_string(report, "site", site_label(report->arena, site));
    json_string(report, "scope", site->scope);
    json_string(report, "calls", site->place);
    json_string(report, "weight", site->weight);
    return source;
}
