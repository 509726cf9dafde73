/* The fuser: one pass from the last node to the first. On reaching a node, all its users have made their
 * requests. It is computed inside the kernels that asked for it, unless a rule says to store it. */
#include "codegen/fusion/draft.h"
#include "codegen/ordered/ordered.h"

enum {
    MAX_REQUESTS = 8,        /* keeps the pass linear */
    MAX_LIGHT_REQUESTS = 32, /* for a node no dearer than LIGHT, such as a padded input under a stencil */
    MAX_VIEW_RUN = 8,        /* plain views pass on any number of requests, this many in a row */
    LIGHT = 4,               /* simple instructions: about what storing and loading it would take */
    COSTLY = 16,
    COST_CEILING = 1 << 16,
    LAUNCH_WORK = 1 << 18, /* simple operations that take as long as one more kernel */
    SMALL_ARRAY = 1 << 12,
    LARGE_ARRAY = 1 << 21, /* does not stay in cache */
    PAIRWISE = 4,
    MAX_WEIGHT = 1200, /* LLVM's time grows faster than a kernel's size */
    MAX_PENDING = 160,
    MAX_SIBLING_SEARCH = 8, /* kernels */
    MIN_FUSED_ROW = 32,     /* bytes: a scatter takes narrower rows in parts of vectors or cache lines */
    MAX_INDEX_COST = 64,    /* divisions, each counted as often as it is used */
};

typedef struct {
    const char *name, *why;
} CutRule;

// clang-format off
static const CutRule
    OUTPUT = {"boundary", "it is an output, so it is stored"},
    BARRIER = {"barrier", "the program, or a convolution of it, asks for it to be stored"},
    BOUNDARY = {"boundary", "its user takes this operand from memory"},
    IN_PLACE = {"in place", "the array that it reads is about to be updated in place, and would otherwise have to be copied"},
    POLICY = {"policy", "the fusion level keeps these two apart"},
    FAN_OUT = {"fan-out", "it is read in too many places to compute it in each"},
    REPEATED = {"repeated work", "fusing it would compute each of its elements several times"},
    PACKED = {"packed", "a dot reads each element of its operands many times, so it is computed once, beforehand"},
    REDUCE_SHAPE = {"reduce shape", "the reduction is not one for each row of its user's kernel, or must be split among workers before it is used"},
    ONE_ANCHOR = {"one anchor", "its user's kernel has another dot or a reduction, or does not take each element of this dot once"},
    KERNEL_SIZE = {"kernel size", "its user's kernel is already as large as compiles quickly"};
// clang-format on

static int64_t size_of(const Fuser *f, Id id) { return shape_size(shape_of(f->graph, id)); }

static Id under_reshapes(const Graph *g, Id id) {
    while (node_at(g, id)->op == OP_RESHAPE) id = node_at(g, id)->args[0];
    return id;
}

/* A product's rounding counts as one: it is free where the product reads its operand. */
static bool is_plain_view(Op op) {
    return op == OP_BROADCAST || op == OP_RESHAPE || op == OP_TRANSPOSE || op == OP_SLICE ||
           op == OP_ROUND_TF32;
}

/* Whether it is the gather that puts an argsort's operand in order, and that argsort's only user. */
static bool is_sorted_values(const Fuser *f, Id id) {
    const Node *n = node_at(f->graph, id);
    if (n->op != OP_GATHER) return false;
    const Node *order = node_at(f->graph, n->args[1]);
    return order->op == OP_ARGSORT && order->args[0] == n->args[0] && f->uses[n->args[1]] == 1 &&
           n->attrs->batch == order->shape->rank - 1 && n->attrs->sizes.dims[0] == 1;
}

/* Whether a kernel can compute the node at all. */
static bool is_fusible(const Fuser *f, Id id) {
    Op op = node_at(f->graph, id)->op;
    if (op == OP_CONSTANT) return size_of(f, id) == 1;
    return op != OP_INPUT && is_fusible_op(op) && !is_sorted_values(f, id);
}

static bool computes(Op op) { return op_class(op) != CLASS_LEAF && op_class(op) != CLASS_VIEW; }

/* Whether a node is far larger than what it is computed from, as the distances between points are. */
static bool is_pairwise(const Fuser *f, Id id) {
    Id source = f->facts[id].source;
    return source && size_of(f, id) > MAX(SMALL_ARRAY, PAIRWISE * size_of(f, source));
}

static int short_axis(const Fuser *f, Id id) { return is_pairwise(f, id) ? MAX_COORDINATES : SHORT_AXIS; }

/* Whether the node needs loops of its own. Short reductions can do without. */
static bool is_anchor(const Fuser *f, Id id) {
    if (!is_reduction(f, id)) return is_tiled_dot(f, id);
    return reduction_length(f->graph, id) >
           (is_arg_reduce(node_at(f->graph, id)->attrs->combine) ? 1 : short_axis(f, id));
}

static xj_fusion level_of(const Fuser *f, Id id) { return node_at(f->graph, id)->policy.fusion ?: f->level; }

/* Whether the fusion level gives the node a kernel to itself. */
static bool is_isolated(const Fuser *f, Id id) {
    Op op = node_at(f->graph, id)->op;
    switch (level_of(f, id)) {
    case XJ_FUSION_NONE: return computes(op);
    case XJ_FUSION_ELEMENTWISE: return op == OP_REDUCE || op == OP_DOT;
    case XJ_FUSION_REDUCE: return op == OP_DOT;
    default: return false;
    }
}

/* Whether computing a node once more takes longer than storing it and loading it. A GPU's memory is slow
 * beside its arithmetic. */
static bool is_costly(const Fuser *f, Id id) {
    const Facts *facts = &f->facts[id];
    if (facts->arrays[MAX_ARRAYS - 1]) return true;
    bool is_cheap_to_feed = f->target->gpu && !facts->arrays[1] && size_of(f, id) >= LARGE_ARRAY;
    return facts->own_cost > COSTLY * (is_cheap_to_feed ? MIN(dtype_bytes(dtype_of(f->graph, id)), 4) : 1);
}

/* Whether it is a little arithmetic on iotas, as masks and counters are. */
static bool is_of_positions(const Fuser *f, Id id) {
    return !f->facts[id].source && !f->facts[id].anchored && f->facts[id].cost <= COSTLY;
}

static void note_array(const Fuser *f, Facts *facts, Id array) {
    int i = 0;
    while (i < MAX_ARRAYS && facts->arrays[i] && facts->arrays[i] != array) i++;
    if (i < MAX_ARRAYS && size_of(f, array) >= LARGE_ARRAY) facts->arrays[i] = array;
}

static void learn_from_operands(Fuser *f, Id id) {
    const Node *n = node_at(f->graph, id);
    Facts *facts = &f->facts[id];
    if (!is_fusible(f, id)) {
        facts->cost = facts->own_cost = 1;
        facts->source = id;
        note_array(f, facts, id);
        for (int i = 0; f->in_loop && i < updated_operands(n); i++)
            f->facts[under_reshapes(f->graph, n->args[i])].updated = true;
        return;
    }
    int cost = op_info[n->op].cost, own_cost = cost;
    for (int i = 0; i < n->arg_count; i++) {
        const Facts *arg = &f->facts[n->args[i]];
        bool same_size = size_of(f, n->args[i]) == size_of(f, id);
        bool is_spread = !same_size && n->op == OP_BROADCAST;
        bool is_shared = f->uses[n->args[i]] > 1 && is_costly(f, n->args[i]);
        if (!i || n->args[i] != n->args[i - 1]) {
            cost += is_spread ? MIN(arg->cost, 1) : arg->cost;
            own_cost += is_spread || is_shared ? MIN(arg->cost, 1) : arg->own_cost;
        }
        for (int j = 0; j < MAX_ARRAYS && same_size; j++)
            note_array(f, facts, is_shared ? n->args[i] : arg->arrays[j]);
        if (same_size) facts->anchor = MAX(facts->anchor, arg->anchor);
        if (arg->source && (!facts->source || size_of(f, arg->source) > size_of(f, facts->source)))
            facts->source = arg->source;
        facts->anchored |= arg->anchored;
        facts->transposed |= arg->transposed;
        facts->streamed |= arg->streamed;
    }
    facts->streamed |= n->op == OP_SCORES;
    if (n->op == OP_TRANSPOSE)
        facts->transposed |= n->attrs->axes.dims[n->shape->rank - 1] != n->shape->rank - 1;
    if (is_plain_view(n->op)) facts->view_run = f->facts[n->args[0]].view_run + 1;
    if (is_anchor(f, id)) {
        *facts = (Facts){.cost = 1, .own_cost = 1, .anchor = id, .source = facts->source, .anchored = true};
        note_array(f, facts, id);
        return;
    }
    int terms = is_reduction(f, id) ? (int)reduction_length(f->graph, id) : 1;
    facts->cost = MIN(cost * terms, COST_CEILING);
    facts->own_cost = MIN(own_cost * terms, COST_CEILING);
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
    /* A few repeats cost less than a trip through memory, and short rows in one loop share its values. */
    bool along_rows = d->has_rows && !(r->context & ~request_axes(r) & ~d->kernel->rows) &&
                      request_axes(r) & ~d->kernel->rows;
    if (evaluations(r) <= (along_rows ? short_axis(f, id) : SHORT_AXIS) * distinct) return NULL;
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
    return level_of(f, id) == XJ_FUSION_FORCED ? NULL : rule_on_repeating(f, r, id);
}

/* The rule, if any, against computing a node for each of several requests. */
static const CutRule *rule_on_sharing(const Fuser *f, Id id) {
    const Facts *facts = &f->facts[id];
    Op op = node_at(f->graph, id)->op;
    /* A view passes its requests on, for its operand to be judged by; but not along an endless chain. */
    if (facts->request_count < 2 || (is_plain_view(op) && facts->view_run <= MAX_VIEW_RUN)) return NULL;
    if (is_of_positions(f, id) && computes(op)) return NULL;
    bool is_forced = level_of(f, id) == XJ_FUSION_FORCED;
    if (facts->request_count > (facts->cost <= LIGHT || is_forced ? MAX_LIGHT_REQUESTS : MAX_REQUESTS))
        return &FAN_OUT;
    if (is_anchor(f, id)) return &REPEATED; /* each request would run the whole loop */
    /* Requests for separate slices repeat nothing, and cheap work is quicker redone than stored. */
    double elements = 0;
    int kernels = 0;
    for (const Request *r = facts->requests; r; r = r->next) {
        elements += (double)kernel_size(r->draft->kernel, request_axes(r));
        kernels += !r->next || r->next->draft != r->draft;
    }
    double times = elements / (double)size_of(f, id);
    bool is_dear =
        is_costly(f, id) || (times > 2 && (facts->own_cost > COSTLY || (facts->arrays[1] && kernels > 2)));
    return is_dear && !is_forced && computes(op) && times > 1 ? &REPEATED : NULL;
}

/* Whether the node is a small part of an array that is updated in place. */
static bool must_be_saved(const Fuser *f, Id id) {
    const Node *n = node_at(f->graph, id);
    return (n->op == OP_GATHER || n->op == OP_SLICE) &&
           f->facts[under_reshapes(f->graph, n->args[0])].updated &&
           size_of(f, n->args[0]) > MAX(SMALL_ARRAY, 4 * size_of(f, id));
}

/* The rule that has a node stored, or NULL. */
static const CutRule *rule_on_node(const Fuser *f, Id id) {
    const Facts *facts = &f->facts[id];
    if (facts->streamed) return NULL;
    if (must_be_saved(f, id)) return &IN_PLACE;
    if (facts->needed && !facts->needed_by) return &OUTPUT;
    if (facts->needed) return node_at(f->graph, facts->needed_by)->op == OP_BARRIER ? &BARRIER : &BOUNDARY;
    /* Attention must see a mask that is made of positions, to skip what it hides. */
    bool is_mask = is_of_positions(f, id);
    for (const Request *r = facts->requests; r; r = r->next)
        is_mask &= streams_scores(node_at(f->graph, r->draft->group.node)->op);
    if (is_mask) return NULL;
    for (const Request *r = facts->requests; r; r = r->next) {
        const CutRule *rule = rule_on_request(f, r, id);
        if (rule) return rule;
    }
    return rule_on_sharing(f, id);
}

/* Whether the node is the epilogue of a reduction that could take the request's axes as its rows. */
static bool could_settle_rows(const Fuser *f, const Request *r, Id id) {
    Id anchor = f->facts[id].anchor;
    return anchor && is_reduction(f, anchor) && computes(node_at(f->graph, id)->op) &&
           rows_allow(f, r, anchor);
}

/* Under a broadcast, the epilogue of a reduction settles the kernel's rows ahead of it. */
static void compute(Fuser *f, const Request *r, Id id) {
    if (r->context != request_axes(r) && could_settle_rows(f, r, id)) rows_claim(f, r, f->facts[id].anchor);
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
    if (d->only_maps) return false;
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
    if (axes == d->outer || (d->has_rows && axes == d->kernel->rows)) return true;
    for (int i = 0; i < d->loop_count; i++)
        if (axes == (d->kernel->rows | d->loops[i])) return true;
    return could_settle_rows(f, r, id);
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
    if (in_first != 1 || first->draft->priority <= facts->reader_priority || rule_on_request(f, first, id))
        return NULL;
    bool is_epilogue = facts->anchor && is_tiled_dot(f, facts->anchor);
    if (is_epilogue && (first->draft->has_rows || first->draft->dot_axes))
        return NULL; /* better off with its dot */
    return can_store(f, first, id) ? first : NULL;
}

/* Notes that a group makes the node, which no request has asked it for. */
static void take_on(Fuser *f, Draft *d, Id id) {
    PUSH(f->arena, d->group.nodes, id);
    if (d->group.kind != GROUP_ALIAS) PUSH(f->arena, d->group.writes, id);
}

static Draft *open_group(Fuser *f, GroupKind kind, Id id) {
    Draft *d = NEW(f->arena, Draft, 1);
    d->group = (Group){.kind = kind, .node = id};
    d->priority = f->drafts.count + 1;
    PUSH(f->arena, f->drafts, d);
    if (kind != GROUP_KERNEL) take_on(f, d, id);
    return d;
}

/* Opens a group whose kernel has an axis for each of `shape`'s. */
static Draft *open_kernel(Fuser *f, GroupKind kind, Id id, const Shape *shape) {
    Draft *d = open_group(f, kind, id);
    d->kernel = kernel_new(f->arena);
    for (int i = 0; i < shape->rank; i++)
        d->outer |= axes_of(d->kernel, index_axis(d->kernel, kernel_add_axis(d->kernel, shape->dims[i])));
    if (!d->outer) kernel_add_axis(d->kernel, 1);
    d->kernel->rows = d->outer;
    d->only_maps = kind == GROUP_ORDERED;
    return d;
}

/* A request for all of a node, whose axes are the kernel's outer ones but for those of extent 1. */
static Request whole_request(const Fuser *f, Draft *d, Id id) {
    const Node *n = node_at(f->graph, id);
    Coordinates at = index_unflatten(d->kernel, index_over(d->kernel, d->outer), n->shape);
    Ref value = kernel_add(d->kernel,
                           (Value){VALUE_REQUEST, n->dtype, .number = id, .count = at.rank, .args = at.at});
    return (Request){.draft = d, .value = value, .context = d->outer};
}

/* The node whose elements a kernel computes in order to store this one. */
static Id stored_part(const Fuser *f, Id id) {
    return node_at(f->graph, id)->op == OP_SCATTER ? node_at(f->graph, id)->args[1] : id;
}

static bool has_outer_shape(const Draft *d, const Shape *shape) {
    AxisSet left = d->outer;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] == 1) continue;
        if (!left || d->kernel->extents[__builtin_ctzll(left)] != shape->dims[i]) return false;
        left &= left - 1;
    }
    return !left;
}

/* Whether an unrelated node is worth storing from a kernel, to share a pass over one array or a launch. */
static bool suits_as_sibling(const Fuser *f, const Draft *d, Id id) {
    Id part = stored_part(f, id);
    /* It takes the kernel's own axes. */
    if (d->group.kind != GROUP_KERNEL || !has_outer_shape(d, shape_of(f->graph, part))) return false;
    const Facts *own = &f->facts[part], *other = &f->facts[stored_part(f, d->group.node)];
    /* What is saved must not wait for the update, as anything else might. */
    if (d->saves || must_be_saved(f, id))
        return d->saves && must_be_saved(f, id) && own->source == other->source;
    /* A map and a reduction want different nests, and a dot wants its registers. */
    if (d->dot_axes || level_of(f, id) == XJ_FUSION_NONE || level_of(f, d->group.node) == XJ_FUSION_NONE ||
        !own->anchor != !other->anchor)
        return false;
    if (own->anchor)
        return own->source == other->source && is_reduction(f, own->anchor) && is_reduction(f, other->anchor);
    /* In a loop every launch counts. Elsewhere, what follows a reduction or a dot is better kept for that
     * kernel. */
    return f->in_loop || size_of(f, part) <= SMALL_ARRAY ||
           (own->source == other->source && !own->anchored && !other->anchored);
}

/* A kernel to store the node from. It runs before all the readers, since none can load what it stores. */
static Draft *find_kernel(Fuser *f, Id id) {
    Id part = stored_part(f, id), anchor = f->facts[part].anchor;
    int readers = f->facts[id].reader_priority;
    for (const Request *r = f->facts[id].requests; r; r = r->next) readers = MAX(readers, r->draft->priority);
    for (int i = f->drafts.count - 1;
         i >= MAX(readers, f->drafts.count - (f->in_loop ? MAX_SIBLING_SEARCH : 1)); i--) {
        Draft *d = f->drafts.at[i];
        if (!suits_as_sibling(f, d, id)) continue;
        Request r = whole_request(f, d, part);
        if (!rule_on_request(f, &r, part) && (!anchor || rows_allow(f, &r, anchor))) return d;
    }
    Draft *d = open_kernel(f, GROUP_KERNEL, id, shape_of(f->graph, part));
    d->saves = must_be_saved(f, id);
    return d;
}

static void store_apart(Fuser *f, Id id) {
    Request r = whole_request(f, find_kernel(f, id), id);
    r.draft->pending++;
    compute_and_store(f, &r, id);
}

/* Has a group take an operand of node `id` whole, from memory. */
static void read_whole(Fuser *f, Draft *d, Id id, Id operand) {
    Facts *facts = &f->facts[operand];
    PUSH(f->arena, d->group.reads, operand);
    facts->needed_by =
        node_at(f->graph, id)->op == OP_RESHAPE && f->facts[id].needed ? f->facts[id].needed_by : id;
    facts->needed = true;
    facts->reader_priority = MAX(facts->reader_priority, d->priority);
}

/* Opens a group that takes the node's first `count` operands whole. */
static void place_alone(Fuser *f, GroupKind kind, Id id, int count) {
    Draft *d = open_group(f, kind, id);
    for (int i = 0; i < count; i++) read_whole(f, d, id, node_at(f->graph, id)->args[i]);
}

/* Whether another operand of a scatter may come from the array that it updates. A kernel that read that array
 * as well could not update it in place. */
static bool reads_operand(const Fuser *f, Id scatter, Id other) {
    Id source = f->facts[node_at(f->graph, scatter)->args[0]].source;
    return source && f->facts[other].source == source;
}

static void place_update(Fuser *f, Id id) {
    Draft *d = find_kernel(f, id);
    Request r = whole_request(f, d, stored_part(f, id));
    r.user = id;
    take_on(f, d, id);
    const Node *n = node_at(f->graph, id);
    for (int i = 0; i < n->arg_count; i++)
        if (!i || reads_operand(f, id, n->args[i])) read_whole(f, d, id, n->args[i]);
    PUSH(f->arena, d->kernel->stores, expand_update(f, &r, id));
    d->pending += 2;
}

/* Has an ordered op's kernel compute an operand, which spans its first `axes` axes; or load it, if not
 * `fused`. */
static void take_operand(Fuser *f, Draft *d, Id operand, int axes, bool fused) {
    Id id = d->group.node;
    Index position = index_over(d->kernel, axis_bit(axes) - 1);
    Coordinates at = index_unflatten(d->kernel, position, shape_of(f->graph, operand));
    Request by = {.draft = d, .context = axes_of(d->kernel, position), .user = id};
    if (!fused) read_whole(f, d, id, operand);
    PUSH(f->arena, d->kernel->stores, (Store){(BufferId)id, position, request(f, &by, operand, &at)});
}

static void place_scatter(Fuser *f, Id id) {
    const Node *n = node_at(f->graph, id);
    const Shape *updates = shape_of(f->graph, n->args[1]);
    Draft *d = open_kernel(f, GROUP_ORDERED, id, updates);
    read_whole(f, d, id, n->args[0]);
    bool sorts = scatter_sorts(f->target, f->graph, id), in_vectors = f->target->gpu && !sorts;
    bool is_wide = updates->dims[SCATTER_COLUMN] * dtype_bytes(n->dtype) >= MIN_FUSED_ROW;
    take_operand(f, d, n->args[1], updates->rank,
                 (in_vectors || is_wide || f->facts[n->args[1]].cost <= LIGHT) &&
                     !reads_operand(f, id, n->args[1]));
    take_operand(f, d, n->args[3], SCATTER_UPDATE + 1, !sorts);
}

/* Its operand may be computed twice, and is read along the axis. */
static void place_cumulative(Fuser *f, Id id) {
    const Node *n = node_at(f->graph, id);
    int64_t length = n->shape->dims[n->attrs->axis], inner = shape_strides(n->shape).dims[n->attrs->axis];
    Draft *d = open_kernel(f, GROUP_ORDERED, id,
                           (Shape[]){XJ_SHAPE(size_of(f, id) / length / inner, length, inner)});
    const Facts *operand = &f->facts[n->args[0]];
    take_operand(f, d, n->args[0], 3, operand->cost <= COSTLY && !operand->transposed);
}

/* The kernel is a dot's. One more store carries the op's last operand. */
static void place_attention(Fuser *f, Id id) {
    const Node *n = node_at(f->graph, id);
    const Shape *x = shape_of(f->graph, n->args[0]);
    Type result = result_type(f->graph, id, 0);
    Draft *d = open_kernel(f, GROUP_ORDERED, id, (Shape[]){shape_join(result.shape, XJ_SHAPE(x->dims[2]))});
    Kernel *k = d->kernel;
    Ref args[3];
    for (int i = 0; i < COUNT_OF(args); i++) {
        int row = i == 1 ? DOT_K : DOT_M, column = i == 1 ? DOT_N : DOT_K;
        Coordinates at = {shape_of(f->graph, n->args[i])->rank,
                          {index_axis(k, DOT_BATCH), index_axis(k, row), index_axis(k, column)}};
        Request by = {.draft = d, .context = i == 1 ? d->outer : d->outer & ~axis_bit(DOT_N), .user = id};
        args[i] = request(f, &by, n->args[i], &at);
    }
    Index position = index_over(k, axis_bit(DOT_K) - 1);
    PUSH(f->arena, k->stores,
         (Store){(BufferId)id, position, value_convert(k, value_dot(k, n, DOT_K, args), result.dtype)});
    PUSH(f->arena, k->stores, (Store){(BufferId)id, position, args[2]});
}

static void place_unfusible(Fuser *f, Id id) {
    const Node *n = node_at(f->graph, id);
    if (n->op == OP_RESULT)
        f->facts[n->args[0]].needed = true;
    else if (n->op == OP_SCATTER)
        (is_window_update(f->graph, id) ? place_update : place_scatter)(f, id);
    else if (streams_scores(n->op))
        place_attention(f, id);
    else if (n->op == OP_CUMULATIVE)
        place_cumulative(f, id);
    else if (n->op == OP_ARGSORT || n->op == OP_GATHER)
        place_alone(f, GROUP_ORDERED, id, 1);
    else if (op_class(n->op) != CLASS_LEAF)
        place_alone(f, op_class(n->op) == CLASS_MARK ? GROUP_ALIAS : GROUP_NODE, id, n->arg_count);
    for (const Request *r = f->facts[id].requests; r; r = r->next) answer_by_loading(f, r, id);
}

static void record_cut(Fuser *f, Id id, Id user, const CutRule *rule) {
    const Cut *last = f->cuts.count ? &f->cuts.at[f->cuts.count - 1] : NULL;
    if (!user || (last && last->node == id && last->user == user)) return;
    PUSH(f->arena, f->cuts, (Cut){id, user, rule->name, rule->why});
}

static void place_fusible(Fuser *f, Id id) {
    const Facts *facts = &f->facts[id];
    Op op = node_at(f->graph, id)->op;
    const CutRule *rule = op_class(op) == CLASS_LEAF ? NULL : rule_on_node(f, id);
    const Request *host = rule && rule != &IN_PLACE && op != OP_RESHAPE ? hosting_request(f, id) : NULL;

    if (host)
        compute_and_store(f, host, id);
    else if (op == OP_RESHAPE && (rule || facts->needed))
        place_alone(f, GROUP_ALIAS, id, 1);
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
    if (!d->kernel) return group;

    group.kernel = draft_finish(d, arena);
    Map seen = {0};
    FOR_EACH(id, group.writes) *map_slot(f->arena, &seen, &(BufferId){*id}, sizeof(BufferId)) = true;
    FOR_EACH(v, group.kernel->values)
        if (v->kind == VALUE_LOAD && !(*map_slot(f->arena, &seen, &v->buffer, sizeof v->buffer))++)
            PUSH(arena, group.reads, (Id)v->buffer);
    return group;
}

Fusion fuse(Arena *arena, const Graph *g, xj_fusion level, const Target *target, bool in_loop) {
    Fuser f = {.arena = arena_new(arena), .graph = g, .target = target, .level = level, .in_loop = in_loop};
    f.facts = NEW(f.arena, Facts, g->nodes.count);
    f.uses = count_uses(f.arena, g);
    FOR_NODES(id, g) learn_from_operands(&f, id);
    FOR_EACH(output, g->outputs) f.facts[output->id].needed = true;

    for (Id id = (Id)g->nodes.count - 1; id; id--) {
        Op op = node_at(g, id)->op;
        bool used =
            (f.facts[id].needed || f.facts[id].requests) && (has_several_results(op) || size_of(&f, id));
        if (used && is_fusible(&f, id))
            place_fusible(&f, id);
        else if (used || op_class(op) == CLASS_CALL || has_effects(g, id))
            place_unfusible(&f, id);
    }

    Fusion fusion = {0};
    for (int i = f.drafts.count; i--;) PUSH(arena, fusion.groups, finish_group(&f, arena, f.drafts.at[i]));
    for (int i = f.cuts.count; i--;) PUSH(arena, fusion.cuts, f.cuts.at[i]);
    arena_free(f.arena);
    return fusion;
}
