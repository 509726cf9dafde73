/* The fuser: one pass from the last node to the first. On reaching a node, all its users have made their
 * requests. It is computed inside the kernels that asked for it, unless a rule says to store it. */
#include "codegen/fusion/attention.h"

enum {
    MAX_REQUESTS = 8,        /* keeps the pass linear */
    MAX_LIGHT_REQUESTS = 32, /* for a node no dearer than LIGHT, such as a padded input under a stencil */
    MAX_VIEW_RUN = 8,        /* plain views pass on any number of requests, this many in a row */
    LIGHT = 4,               /* simple instructions: about what storing and loading it would take */
    COSTLY = 16,
    COST_CEILING = 1 << 16,
    LAUNCH_WORK = 1 << 18, /* simple operations that take as long as one more kernel */
    SMALL_ARRAY = 1 << 12,
    MAX_WEIGHT = 1200, /* LLVM's time grows faster than a kernel's size */
    MAX_PENDING = 160,
    MAX_INDEX_COST = 64, /* divisions, each counted as often as it is used */
};

typedef struct {
    const char *name, *why;
} CutRule;

// clang-format off
static const CutRule
    OUTPUT = {"boundary", "it is an output, so it is stored"},
    BARRIER = {"barrier", "the program asks for it to be stored"},
    BOUNDARY = {"boundary", "loops, sorts, scatters and calls take their operands from memory"},
    POLICY = {"policy", "the fusion level keeps these two apart"},
    FAN_OUT = {"fan-out", "it is read in too many places to compute it in each"},
    REPEATED = {"repeated work", "fusing it would compute each of its elements several times"},
    PACKED = {"packed", "a dot reads each element of its operands many times, so it is computed once, beforehand"},
    REDUCE_SHAPE = {"reduce shape", "the reduction is not one for each row of its user's kernel, or must be split among workers before it is used"},
    ONE_ANCHOR = {"one anchor", "its user's kernel has another dot or a reduction, or does not take each element of this dot once"},
    KERNEL_SIZE = {"kernel size", "its user's kernel is already as large as compiles quickly"};
// clang-format on

static int64_t size_of(const Fuser *f, Id id) { return shape_size(shape_of(f->graph, id)); }

static bool is_plain_view(Op op) {
    return op == OP_BROADCAST || op == OP_RESHAPE || op == OP_TRANSPOSE || op == OP_SLICE;
}

/* Whether a kernel can compute the node at all. */
static bool is_fusible(const Fuser *f, Id id) {
    Op op = node_at(f->graph, id)->op;
    if (op == OP_CONSTANT) return size_of(f, id) == 1;
    return op != OP_INPUT && is_fusible_op(op);
}

static bool computes(Op op) { return op_class(op) != CLASS_LEAF && op_class(op) != CLASS_VIEW; }

/* Whether the node needs loops of its own. Short reductions can do without. */
static bool is_anchor(const Fuser *f, Id id) {
    if (!is_reduction(f, id)) return is_tiled_dot(f, id);
    return reduction_length(f->graph, id) >
           (is_arg_reduce(node_at(f->graph, id)->attrs->combine) ? 1 : SHORT_AXIS);
}

/* Whether the fusion level gives the node a kernel to itself. */
static bool is_isolated(const Fuser *f, Id id) {
    Op op = node_at(f->graph, id)->op;
    switch (f->level) {
    case XJ_FUSION_NONE: return computes(op);
    case XJ_FUSION_ELEMENTWISE: return op == OP_REDUCE || op == OP_DOT;
    case XJ_FUSION_REDUCE: return op == OP_DOT;
    default: return false;
    }
}

static void learn_from_operands(Fuser *f, Id id) {
    const Node *n = node_at(f->graph, id);
    Facts *facts = &f->facts[id];
    if (!is_fusible(f, id)) {
        *facts = (Facts){.cost = 1, .source = id};
        return;
    }
    int cost = op_info[n->op].cost;
    for (int i = 0; i < n->arg_count; i++) {
        const Facts *arg = &f->facts[n->args[i]];
        bool same_size = size_of(f, n->args[i]) == size_of(f, id);
        if (!i || n->args[i] != n->args[i - 1])
            cost += same_size || n->op != OP_BROADCAST ? arg->cost : MIN(arg->cost, 1);
        if (same_size) facts->anchor = MAX(facts->anchor, arg->anchor);
        if (arg->source && (!facts->source || size_of(f, arg->source) > size_of(f, facts->source)))
            facts->source = arg->source;
        facts->anchored |= arg->anchored;
    }
    if (is_plain_view(n->op)) facts->view_run = f->facts[n->args[0]].view_run + 1;
    if (is_anchor(f, id)) {
        *facts = (Facts){.cost = 1, .anchor = id, .source = facts->source, .anchored = true};
        return;
    }
    if (is_reduction(f, id)) cost *= (int)reduction_length(f->graph, id);
    facts->cost = MIN(cost, COST_CEILING);
}

/* How many elements a request has computed. What depends only on the row is computed once in each. */
static double evaluations(const Request *r) {
    const Kernel *k = r->draft->kernel;
    bool hoisted = r->draft->has_rows && !(request_axes(r) & ~k->rows);
    return (double)kernel_size(k, hoisted ? k->rows : r->context);
}

/* The rule, if any, against computing a node that is used under a broadcast. */
static const CutRule *rule_on_repeating(const Fuser *f, const Request *r, Id id) {
    const Facts *facts = &f->facts[id];
    const Draft *d = r->draft;
    double distinct = (double)MIN(size_of(f, id), kernel_size(d->kernel, request_axes(r)));
    /* A few repeats cost less than a trip through memory. */
    if (evaluations(r) <= SHORT_AXIS * distinct) return NULL;
    const CutRule *rule = d->dot_axes && !(r->context & d->outer) ? &PACKED : &REPEATED;
    /* What follows a reduction is computed once in each row, if the kernel can take that reduction's rows. */
    if (facts->anchor && is_reduction(f, facts->anchor) && rule != &PACKED)
        return rows_allow(f, r, facts->anchor) ? NULL : &REDUCE_SHAPE;
    /* A reduction or dot further back is stored anyway, and this is free as its epilogue. */
    if (facts->anchored) return rule;
    /* A CPU computes a scalar before its loops, where each thread of a GPU would repeat it. */
    if (!f->target->gpu && !request_axes(r)) return NULL;
    /* Otherwise the repeats must outweigh a load, and in all a launch. */
    return facts->cost > LIGHT && facts->cost * evaluations(r) > LAUNCH_WORK ? rule : NULL;
}

/* The rule, if any, against computing a node for this one request. */
static const CutRule *rule_on_request(const Fuser *f, const Request *r, Id id) {
    const Draft *d = r->draft;
    Op op = node_at(f->graph, id)->op;
    /* Reshapes between transposes nest divisions, which only a stored array starts afresh. */
    if (value_at(d->kernel, r->value)->cost > MAX_INDEX_COST) return &KERNEL_SIZE;
    if (is_plain_view(op)) return NULL;            /* it adds no instruction and no buffer */
    int room = f->facts[id].cost <= LIGHT ? 2 : 1; /* to finish what it has begun */
    if (d->weight > room * MAX_WEIGHT || d->pending > room * MAX_PENDING) return &KERNEL_SIZE;
    if (!computes(op)) return NULL; /* a pad or a gather only chooses what to load */
    if (is_isolated(f, id) || is_isolated(f, d->group.node)) return &POLICY;
    if (is_tiled_dot(f, id)) return dot_allows(f, r, id) ? NULL : &ONE_ANCHOR;
    if (is_anchor(f, id)) return rows_allow(f, r, id) ? NULL : &REDUCE_SHAPE;
    return rule_on_repeating(f, r, id);
}

/* The rule, if any, against computing a node for each of several requests. */
static const CutRule *rule_on_sharing(const Fuser *f, Id id) {
    const Facts *facts = &f->facts[id];
    Op op = node_at(f->graph, id)->op;
    /* A view passes its requests on, for its operand to be judged by; but not along an endless chain. */
    if (facts->request_count < 2 || (is_plain_view(op) && facts->view_run <= MAX_VIEW_RUN)) return NULL;
    if (facts->request_count > (facts->cost <= LIGHT ? MAX_LIGHT_REQUESTS : MAX_REQUESTS)) return &FAN_OUT;
    if (is_anchor(f, id)) return &REPEATED; /* each request would run the whole loop */
    /* Requests for separate slices repeat nothing, and cheap work is quicker redone than stored. */
    double elements = 0;
    for (const Request *r = facts->requests; r; r = r->next)
        elements += (double)kernel_size(r->draft->kernel, request_axes(r));
    return facts->cost > COSTLY && computes(op) && elements > (double)size_of(f, id) ? &REPEATED : NULL;
}

/* The rule that has a node stored, or NULL. */
static const CutRule *rule_on_node(const Fuser *f, Id id) {
    const Facts *facts = &f->facts[id];
    if (facts->needed && !facts->needed_by) return &OUTPUT;
    if (facts->needed) return node_at(f->graph, facts->needed_by)->op == OP_BARRIER ? &BARRIER : &BOUNDARY;
    for (const Request *r = facts->requests; r; r = r->next) {
        const CutRule *rule = rule_on_request(f, r, id);
        if (rule) return rule;
    }
    return rule_on_sharing(f, id);
}

/* Computes a node in a kernel. The epilogue of a reduction settles that kernel's rows ahead of it. */
static void compute(Fuser *f, const Request *r, Id id) {
    Id anchor = f->facts[id].anchor;
    bool under_broadcast = r->context != request_axes(r) && computes(node_at(f->graph, id)->op);
    if (under_broadcast && anchor && is_reduction(f, anchor) && rows_allow(f, r, anchor))
        rows_claim(f, r, anchor);
    answer_inline(f, r, id);
}

static void compute_and_store(Fuser *f, const Request *r, Id id) {
    Draft *d = r->draft;
    compute(f, r, id);
    Index position = index_flatten(d->kernel, coordinates_of(r).at, shape_of(f->graph, id));
    PUSH(f->arena, d->kernel->stores, (Store){(BufferId)id, position, r->value});
    PUSH(f->arena, d->group.writes, id);
    d->pending++;
}

/* Whether a request takes each element of a node exactly once, in a loop where the kernel can store. */
static bool can_store(const Fuser *f, const Request *r, Id id) {
    const Draft *d = r->draft;
    const Shape *shape = shape_of(f->graph, id);
    Coordinates at = coordinates_of(r);
    AxisSet axes = request_axes(r);
    /* Under a pad or a concatenate the coordinates stray, and a store cannot be clamped as a load is. */
    for (int i = 0; i < at.rank; i++)
        if (value_at(d->kernel, at.at[i])->min < 0 || value_at(d->kernel, at.at[i])->max >= shape->dims[i])
            return false;
    /* A slice would leave elements unwritten, and overlapping windows would write some twice. */
    if (kernel_size(d->kernel, axes) != shape_size(shape)) return false;
    Index position = index_flatten(d->kernel, at.at, shape);
    if (!index_enumerates(d->kernel, position, shape_size(shape))) return false;
    /* A large transposed store would scatter every vector. */
    if (axes && index_factor(d->kernel, position, last_axis(axes)) != 1 && shape_size(shape) > SMALL_ARRAY)
        return false;

    /* A nest stores at each position, in each row, or along one of its loops; or in the rows that this node's
     * own reduction is about to give it. */
    Id anchor = f->facts[id].anchor;
    if (axes == d->outer || (d->has_rows && axes == d->kernel->rows)) return true;
    for (int i = 0; i < d->loop_count; i++)
        if (axes == (d->kernel->rows | d->loops[i])) return true;
    return anchor && is_reduction(f, anchor) && computes(node_at(f->graph, id)->op) &&
           rows_allow(f, r, anchor);
}

/* The request of the first kernel to read a node, if that kernel could compute it and store it as well. */
static const Request *hosting_request(const Fuser *f, Id id) {
    const Facts *facts = &f->facts[id];
    const Request *first = NULL;
    int in_first = 0;
    for (const Request *r = facts->requests; r; r = r->next) {
        if (first && r->draft->priority < first->draft->priority) continue;
        in_first = first && r->draft == first->draft ? in_first + 1 : 1;
        first = r;
    }
    /* A kernel cannot load what it stores, so it may ask only once; and no other reader may run before it. */
    if (in_first != 1 || first->draft->priority < facts->reader_priority || rule_on_request(f, first, id))
        return NULL;
    bool is_epilogue = facts->anchor && is_tiled_dot(f, facts->anchor);
    if (is_epilogue && (first->draft->has_rows || first->draft->dot_axes))
        return NULL; /* better off with its dot */
    return can_store(f, first, id) ? first : NULL;
}

static Draft *open_group(Fuser *f, GroupKind kind, Id id) {
    Draft *d = NEW(f->arena, Draft, 1);
    d->group = (Group){.kind = kind, .node = id};
    d->priority = f->drafts.count + 1;
    PUSH(f->arena, f->drafts, d);
    return d;
}

/* A request for all of a node, whose shape is that of the kernel's outer axes. */
static Request whole_request(const Fuser *f, Draft *d, Id id) {
    const Node *n = node_at(f->graph, id);
    Coordinates at = {n->shape->rank, {0}};
    for (int i = 0; i < at.rank; i++) at.at[i] = index_axis(d->kernel, i);
    Ref value = kernel_add(d->kernel,
                           (Value){VALUE_REQUEST, n->dtype, .number = id, .count = at.rank, .args = at.at});
    return (Request){.draft = d, .value = value, .context = d->outer};
}

/* Whether an unrelated node is worth storing from the kernel that is next to run: the two share a pass over
 * one array, or are so small that they share a launch. */
static bool suits_as_sibling(const Fuser *f, const Draft *d, Id id) {
    /* It takes the kernel's own axes. */
    if (d->group.kind != GROUP_KERNEL ||
        !shape_equal(shape_of(f->graph, id), shape_of(f->graph, d->group.node)))
        return false;
    const Facts *own = &f->facts[id], *other = &f->facts[d->group.node];
    /* A kernel cannot load what it stores. */
    for (const Request *r = own->requests; r; r = r->next)
        if (r->draft == d) return false;
    /* A map and a reduction want different nests, and a dot wants its registers. */
    if (d->dot_axes || f->level == XJ_FUSION_NONE || !own->anchor != !other->anchor) return false;
    if (own->anchor)
        return own->source == other->source && is_reduction(f, own->anchor) && is_reduction(f, other->anchor);
    /* What follows a reduction or a dot is better kept for that kernel. */
    return size_of(f, id) <= SMALL_ARRAY ||
           (own->source == other->source && !own->anchored && !other->anchored);
}

static void store_apart(Fuser *f, Id id) {
    Draft *next = f->drafts.count ? f->drafts.at[f->drafts.count - 1] : NULL;
    if (next && suits_as_sibling(f, next, id)) {
        Request r = whole_request(f, next, id);
        Id anchor = f->facts[id].anchor;
        if (!rule_on_request(f, &r, id) && (!anchor || rows_allow(f, &r, anchor))) {
            next->pending++;
            compute_and_store(f, &r, id);
            return;
        }
    }
    Draft *d = open_group(f, GROUP_KERNEL, id);
    const Shape *shape = shape_of(f->graph, id);
    d->kernel = kernel_new(f->arena);
    for (int i = 0; i < shape->rank; i++)
        d->outer |= axes_of(d->kernel, index_axis(d->kernel, kernel_add_axis(d->kernel, shape->dims[i])));
    if (!d->outer) kernel_add_axis(d->kernel, 1);
    d->kernel->rows = d->outer;
    d->pending = 1;
    Request r = whole_request(f, d, id);
    compute_and_store(f, &r, id);
}

/* Opens a group that takes the node's operands whole, from memory. */
static void read_whole(Fuser *f, GroupKind kind, Id id) {
    const Node *n = node_at(f->graph, id);
    Draft *d = open_group(f, kind, id);
    PUSH(f->arena, d->group.nodes, id);
    if (kind == GROUP_NODE) PUSH(f->arena, d->group.writes, id);
    for (int i = 0; i < n->arg_count; i++) {
        Facts *arg = &f->facts[n->args[i]];
        PUSH(f->arena, d->group.reads, n->args[i]);
        arg->needed_by = n->op == OP_RESHAPE && f->facts[id].needed ? f->facts[id].needed_by : id;
        arg->needed = true;
        arg->reader_priority = d->priority;
    }
}

static void place_unfusible(Fuser *f, Id id) {
    const Node *n = node_at(f->graph, id);
    if (n->op == OP_RESULT)
        f->facts[n->args[0]].needed = true;
    else if (op_class(n->op) == CLASS_MARK)
        read_whole(f, GROUP_ALIAS, id);
    else if (op_class(n->op) != CLASS_LEAF)
        read_whole(f, GROUP_NODE, id);
    for (const Request *r = f->facts[id].requests; r; r = r->next) answer_by_loading(f, r, id);
}

static void record_cut(Fuser *f, Id id, Id user, const CutRule *rule) {
    const Cut *last = f->fusion.cuts.count ? &f->fusion.cuts.at[f->fusion.cuts.count - 1] : NULL;
    if (!user || (last && last->node == id && last->user == user)) return;
    PUSH(f->arena, f->fusion.cuts, (Cut){id, user, rule->name, rule->why});
}

static void place_fusible(Fuser *f, Id id) {
    const Facts *facts = &f->facts[id];
    Op op = node_at(f->graph, id)->op;
    const CutRule *rule = op_class(op) == CLASS_LEAF ? NULL : rule_on_node(f, id);
    const Request *host = rule && op != OP_RESHAPE ? hosting_request(f, id) : NULL;

    if (host)
        compute_and_store(f, host, id);
    else if (op == OP_RESHAPE && (rule || facts->needed))
        read_whole(f, GROUP_ALIAS, id);
    else if (rule || (facts->needed && op != OP_CONSTANT))
        store_apart(f, id);

    if (rule && facts->needed) record_cut(f, id, facts->needed_by, rule);
    for (const Request *r = facts->requests; r; r = r->next) {
        if (!rule) {
            compute(f, r, id);
        } else if (r != host) {
            answer_by_loading(f, r, id);
            record_cut(f, id, r->user, rule);
        }
    }
}

static Group finish_group(const Fuser *f, Arena *arena, const Draft *d) {
    Group group = {.kind = d->group.kind, .node = d->group.node};
    FOR_EACH(id, d->group.reads) PUSH(arena, group.reads, *id);
    FOR_EACH(id, d->group.writes) PUSH(arena, group.writes, *id);
    for (int i = d->group.nodes.count; i--;) PUSH(arena, group.nodes, d->group.nodes.at[i]);
    if (group.kind != GROUP_KERNEL) return group;

    group.kernel = draft_finish(d, arena);
    Map seen = {0};
    FOR_EACH(v, group.kernel->values)
        if (v->kind == VALUE_LOAD && !(*map_slot(f->arena, &seen, &v->buffer, sizeof v->buffer))++)
            PUSH(arena, group.reads, (Id)v->buffer);
    return group;
}

Fusion fuse(Arena *arena, const Graph *g, xj_fusion level, const Target *target) {
    Fuser f = {.arena = arena_new(arena), .graph = g, .target = target, .level = level};
    f.facts = NEW(f.arena, Facts, g->nodes.count);
    FOR_NODES(id, g) learn_from_operands(&f, id);
    FOR_EACH(output, g->outputs) f.facts[output->id].needed = true;
    Attentions attentions = attention_mark(&f);

    for (Id id = (Id)g->nodes.count - 1; id; id--) {
        Op op = node_at(g, id)->op;
        bool used =
            (f.facts[id].needed || f.facts[id].requests) && (has_several_results(op) || size_of(&f, id));
        if (used && is_fusible(&f, id))
            place_fusible(&f, id);
        else if (used || op_class(op) == CLASS_CALL)
            place_unfusible(&f, id);
    }

    Fusion fusion = {0};
    for (int i = f.drafts.count; i--;) PUSH(arena, fusion.groups, finish_group(&f, arena, f.drafts.at[i]));
    for (int i = f.fusion.cuts.count; i--;) PUSH(arena, fusion.cuts, f.fusion.cuts.at[i]);
    attention_merge(&f, arena, attentions, &fusion);
    arena_free(f.arena);
    return fusion;
}
