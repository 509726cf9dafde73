/* Making nodes, and sharing equal ones. Shapes and attributes are kept once for each graph, so that a node
 * is a few words, and nodes compare by pointer. */
#include "ir/graph.h"

#include <stdatomic.h>
#include <string.h>

static const Attrs no_attrs;

/* ---- Shapes and attributes ---- */

/* Attributes as bytes. A shape alone begins with its rank, and attributes with a negative number. */
typedef struct {
    size_t length;
    char at[sizeof(int) + sizeof(Attrs) + sizeof(Digest)];
} Key;

/* Attributes as a graph keeps them. */
typedef struct {
    Attrs attrs;
    Digest digest; /* of all but the sub-graphs and the custom call */
} KeptAttrs;

static void key_append(Key *key, const void *bytes, size_t count) {
    memcpy(key->at + key->length, bytes, count);
    key->length += count;
}

static void key_append_shape(Key *key, const Shape *shape) {
    key_append(key, &shape->rank, sizeof shape->rank);
    key_append(key, shape->dims, shape->rank * sizeof *shape->dims);
}

/* Where the graph keeps its pointer to the thing with this key. */
static void **kept_slot(Graph *g, const Key *key) {
    return (void **)map_slot(g->arena, &g->known, key->at, key->length);
}

static const Shape *keep_shape(Graph *g, const Shape *shape) {
    Key key;
    key.length = 0;
    key_append_shape(&key, shape);
    void **slot = kept_slot(g, &key);
    if (!*slot) {
        Shape clean = shape_range(shape, 0, shape->rank);
        *slot = arena_copy(g->arena, &clean, sizeof clean);
    }
    return *slot;
}

static Custom copy_custom(Arena *arena, Custom custom) {
    struct CustomCall *copy = arena_copy(arena, custom, sizeof *custom);
    copy->name = arena_printf(arena, "%s", custom->name);
    if (custom->config) copy->config = arena_copy(arena, custom->config, custom->config_bytes);
    if (custom->result_count)
        copy->results = arena_copy(arena, custom->results, custom->result_count * sizeof(Type));
    return copy;
}

/* Whether the field tells nodes apart by its bytes; else it is a pointer. */
static bool is_plain(AttrKind kind) {
    return kind != HOLDS_Subgraph && kind != HOLDS_Data && kind != HOLDS_Custom && kind != HOLDS_Derivative;
}

static const Attrs *keep_attrs(Graph *g, Op op, const Attrs *attrs) {
    if (!op_info[op].attrs) return &no_attrs;
    size_t data_bytes = op == OP_CONSTANT ? type_bytes(attrs->dtype, &attrs->shape) : 0;
    Key key;
    key.length = 0;
    key_append(&key, &(int){-(int)op}, sizeof(int));
    for (Attr attr = 0; attr < ATTR_COUNT; attr++) {
        if (!op_takes_attr(op, attr) || !is_plain(attr_info[attr].kind)) continue;
        if (attr_info[attr].kind == HOLDS_Shape)
            key_append_shape(&key, attr_field(attrs, attr));
        else
            key_append(&key, attr_field(attrs, attr), attr_info[attr].size);
    }
    if (data_bytes) key_append(&key, (Digest[]){digest(attrs->data, data_bytes)}, sizeof(Digest));
    size_t portable_length = key.length;
    Subgraph body = attrs->body;
    while (body && body->extends) body = body->extends;
    if (body) key_append(&key, (Subgraph[]){body, attrs->test, attrs->otherwise}, 3 * sizeof(void *));
    if (attrs->derivative) key_append(&key, &attrs->derivative, sizeof(Derivative));
    if (attrs->custom) key_append(&key, &attrs->custom->site, sizeof attrs->custom->site);

    void **slot = kept_slot(g, &key);
    Attrs *known = *slot;
    if (known && body && attrs->body->outputs.count > known->body->outputs.count) known->body = attrs->body;
    if (known) return known;
    KeptAttrs kept = {*attrs, digest(key.at, portable_length)};
    if (op == OP_CONSTANT) kept.attrs.data = data_bytes ? arena_copy(g->arena, attrs->data, data_bytes) : "";
    if (attrs->custom) kept.attrs.custom = copy_custom(g->arena, attrs->custom);
    return *slot = arena_copy(g->arena, &kept, sizeof kept);
}

/* Copies the attributes that the op takes. */
static void take_attrs(Attrs *to, Op op, const Attrs *from) {
    *to = no_attrs;
    for (Attr attr = 0; from && attr < ATTR_COUNT; attr++) {
        if (!op_takes_attr(op, attr)) continue;
        const Shape *shape = attr_field(from, attr);
        if (attr_info[attr].kind == HOLDS_Shape && (shape->rank < 0 || shape->rank > XJ_MAX_RANK))
            fail(XJ_LIMIT_EXCEEDED, "a rank of %d is not within the limit of %d axes", shape->rank,
                 XJ_MAX_RANK);
        memcpy((char *)to + attr_info[attr].offset, attr_field(from, attr), attr_info[attr].size);
    }
}

/* An axis of a slice or pad that holds under two elements has no use for its step, nor an empty one for
 * its start; those who read them should meet no wild values. */
static void tidy_grid(Attrs *attrs, const Shape *part) {
    for (int i = 0; i < part->rank; i++) {
        if (part->dims[i] < 2) attrs->steps.dims[i] = 1;
        if (part->dims[i] < 1) attrs->starts.dims[i] = 0;
    }
}

/* ---- Nodes ---- */

static uint32_t node_hash(const Node *node) {
    const uint64_t odd = 0x9e3779b97f4a7c15;
    const Policy *policy = &node->policy;
    uint64_t hash = node->op | policy->precision << 8 | policy->math << 24 | (uint64_t)policy->compute << 32;
    hash = (hash * odd + (uintptr_t)node->attrs) * odd;
    for (int i = 0; i < node->arg_count; i++) hash = ((hash ^ hash >> 32) + node->args[i]) * odd;
    return (uint32_t)(hash >> 32);
}

static bool same_node(const Node *a, const Node *b) {
    return a->op == b->op && a->attrs == b->attrs && a->arg_count == b->arg_count &&
           memcmp(&a->policy, &b->policy, sizeof a->policy) == 0 &&
           (!a->arg_count || memcmp(a->args, b->args, a->arg_count * sizeof(Id)) == 0);
}

/* The slot that holds an equal node, or the empty one where it belongs. */
static Id *table_slot(const Graph *g, const Node *node) {
    for (uint32_t at = node_hash(node);; at++) {
        Id *slot = &g->table[at & (g->table_slots - 1)];
        if (!*slot || same_node(node_at(g, *slot), node)) return slot;
    }
}

static void grow_table(Graph *g) {
    uint32_t slots = MAX(32, 4 * g->table_slots);
    g->table = NEW(g->arena, Id, slots);
    g->table_slots = slots;
    FOR_NODES(id, g) *table_slot(g, node_at(g, id)) = id;
}

static Id hash_cons(Graph *g, Node node) {
    if (2 * (uint32_t)g->nodes.count > g->table_slots) grow_table(g);
    Id *slot = table_slot(g, &node);
    if (*slot) return *slot;
    if (g->nodes.count > MAX_NODES)
        fail(XJ_LIMIT_EXCEEDED, "the program passes the limit of %d nodes; write long loops with scan",
             MAX_NODES);
    node.args = node.arg_count ? arena_copy(g->arena, node.args, node.arg_count * sizeof(Id)) : NULL;
    PUSH(g->arena, g->nodes, node);
    *slot = g->nodes.count - 1;
    g->has_effects |= has_effects(g, *slot);
    return *slot;
}

/* A view keeps `compute` and a factorisation keeps `precision` for the sake of their derivatives. */
static Policy policy_of(const Graph *g, const Node *node) {
    OpClass class = op_class(node->op);
    if (class == CLASS_CONTROL || class == CLASS_LINALG) return g->policy;
    if (class == CLASS_LEAF || class == CLASS_CALL || class == CLASS_MARK) return (Policy){0};
    DType operand = real_dtype(dtype_of(g, node->args[node->op == OP_SELECT]));
    DType result = real_dtype(node->dtype);
    Policy policy = {.fusion = class == CLASS_VIEW ? 0 : g->policy.fusion};
    if (class == CLASS_DOT && is_float(operand)) policy.precision = g->policy.precision;
    if (class != CLASS_VIEW && is_float(result)) policy.math = g->policy.math;
    if (result == XJ_F32 || operand == XJ_F32) policy.compute = g->policy.compute;
    return policy;
}

void graph_inherit_policy(Graph *g, Id id, Policy policy) {
    Policy outer = g->policy;
    g->policy = policy_inherit(node_at(g, id)->policy, policy);
    g->nodes.at[id].policy = policy_of(g, node_at(g, id));
    g->policy = outer;
}

static bool changes_nothing(const Graph *g, const Node *node) {
    if (node->arg_count == 0) return false;
    const Node *x = node_at(g, node->args[0]);
    if (node->shape != x->shape || node->dtype != x->dtype) return false;
    switch (node->op) {
    case OP_CONVERT:
    case OP_BITCAST:
    case OP_REINTERPRET:
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_PAD:
    case OP_CONCATENATE:
    case OP_REDUCE: return true;
    case OP_FFT: return node->shape->dims[node->attrs->axis] == 1;
    case OP_TRANSPOSE: return shape_equal(&node->attrs->axes, (Shape[]){axes_between(0, x->shape->rank)});
    case OP_SLICE: return shape_equal(&node->attrs->steps, (Shape[]){shape_filled(x->shape->rank, 1)});
    default: return false;
    }
}

Id graph_add(Graph *g, Op op, const Id *args, int count, const Attrs *attrs) {
    static atomic_uint_least64_t call_sites;
    REQUIRE(op > OP_NONE && op < OP_COUNT);
    Node node = {.op = op, .args = args, .arg_count = count, .attrs = &no_attrs, .at = g->at};
    Attrs taken;
    if (op_info[op].attrs) {
        take_attrs(&taken, op, attrs);
        node.attrs = &taken;
    }
    Type type = node_type(g, op, args, count, node.attrs);
    node.dtype = type.dtype;
    node.shape = is_elementwise(op) ? shape_of(g, args[0]) : keep_shape(g, &type.shape);
    if (op == OP_SLICE || op == OP_PAD) tidy_grid(&taken, op == OP_SLICE ? node.shape : shape_of(g, args[0]));
    if (changes_nothing(g, &node)) return args[0];

    struct CustomCall call;
    if (op == OP_CUSTOM_CALL && !taken.custom->site) {
        call = *taken.custom;
        call.site = ++call_sites;
        taken.custom = &call;
    }
    node.attrs = keep_attrs(g, op, node.attrs);
    node.policy = policy_of(g, &node);
    return hash_cons(g, node);
}

/* ---- Graphs ---- */

Graph *graph_new(Arena *arena) {
    Graph *g = NEW(arena, Graph, 1);
    g->arena = arena;
    PUSH(arena, g->nodes, (Node){.shape = &no_attrs.shape, .attrs = &no_attrs});
    return g;
}

Graph *graph_new_inside(const Graph *g) {
    Graph *sub = graph_new(g->arena);
    sub->policy = g->policy;
    sub->at = g->at;
    return sub;
}

static Port make_port(Graph *g, const char *name, Id id) {
    return (Port){id, name ? arena_copy(g->arena, name, strlen(name) + 1) : NULL};
}

Id graph_input(Graph *g, const char *name, Type type) {
    Attrs attrs = {.dtype = type.dtype, .shape = type.shape, .index = g->inputs.count};
    Id id = graph_add(g, OP_INPUT, NULL, 0, &attrs);
    PUSH(g->arena, g->inputs, make_port(g, name, id));
    return id;
}

void graph_output(Graph *g, const char *name, Id id) {
    REQUIRE(id > 0 && id < (Id)g->nodes.count);
    if (has_several_results(node_at(g, id)->op))
        fail(XJ_INVALID_PROGRAM,
             "an output must be an array, but %s has several results: pick one with result",
             op_info[node_at(g, id)->op].name);
    PUSH(g->arena, g->outputs, make_port(g, name, id));
}

bool has_effects(const Graph *g, Id id) {
    const Attrs *attrs = node_at(g, id)->attrs;
    return attrs->custom || (attrs->body && attrs->body->has_effects) ||
           (attrs->test && attrs->test->has_effects) || (attrs->otherwise && attrs->otherwise->has_effects);
}

bool node_has(const Node *node, bool (*test)(const Node *)) {
    const Attrs *attrs = node->attrs;
    return test(node) || graph_has(attrs->body, test) || graph_has(attrs->test, test) ||
           graph_has(attrs->otherwise, test);
}

bool graph_has(const Graph *g, bool (*test)(const Node *)) {
    if (!g) return false;
    FOR_NODES(id, g)
        if (node_has(node_at(g, id), test)) return true;
    return false;
}

bool *graph_live(Arena *arena, const Graph *g) {
    bool *live = NEW(arena, bool, g->nodes.count);
    FOR_EACH(output, g->outputs) live[output->id] = true;
    for (Id id = g->nodes.count - 1; id > 0; id--) {
        const Node *node = node_at(g, id);
        live[id] |= g->has_effects && has_effects(g, id);
        for (int i = 0; live[id] && i < node->arg_count; i++) live[node->args[i]] = true;
    }
    return live;
}

void graph_verify(const Graph *g) {
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        const Attrs *attrs = node->attrs;
        for (int i = 0; i < node->arg_count; i++) REQUIRE(node->args[i] < id);
        if (node->op == OP_INPUT)
            REQUIRE(attrs->index < g->inputs.count && g->inputs.at[attrs->index].id == id);
        else
            REQUIRE(type_equal(type_of(g, id), node_type(g, node->op, node->args, node->arg_count, attrs)));
        if (attrs->body) graph_verify(attrs->body);
        if (attrs->test) graph_verify(attrs->test);
        if (attrs->otherwise) graph_verify(attrs->otherwise);
    }
    FOR_EACH(output, g->outputs) REQUIRE(output->id < (Id)g->nodes.count && dtype_of(g, output->id));
}

static void append_digest(Text *bytes, Digest value) { text_append(bytes, &value, sizeof value); }

static void append_node(Text *bytes, const Node *node) {
    const Attrs *attrs = node->attrs;
    text_append(bytes, (int[]){node->op, node->arg_count}, 2 * sizeof(int));
    text_append(bytes, &node->policy, sizeof node->policy);
    text_append(bytes, &node->at, sizeof node->at);
    if (node->arg_count) text_append(bytes, node->args, node->arg_count * sizeof(Id));
    if (attrs != &no_attrs) append_digest(bytes, ((const KeptAttrs *)attrs)->digest);
    if (attrs->body) append_digest(bytes, graph_digest(attrs->body));
    if (attrs->test) append_digest(bytes, graph_digest(attrs->test));
    if (attrs->otherwise) append_digest(bytes, graph_digest(attrs->otherwise));
    Custom custom = attrs->custom;
    if (!custom) return;
    text_printf(bytes, "%zu %s", strlen(custom->name), custom->name);
    if (custom->config) append_digest(bytes, digest(custom->config, custom->config_bytes));
    for (int i = 0; i < custom->result_count; i++)
        text_printf(bytes, "%s", type_text(custom->results[i].dtype, &custom->results[i].shape).at);
}

static void append_port(Text *bytes, const Port *port) {
    const char *name = port->name ? port->name : "";
    text_append(bytes, &port->id, sizeof port->id);
    text_append(bytes, name, strlen(name) + 1);
}

Digest graph_digest(const Graph *g) {
    Text bytes = {.arena = arena_new(g->arena)};
    text_append(&bytes, (int[]){g->nodes.count, g->inputs.count, g->outputs.count}, 3 * sizeof(int));
    FOR_NODES(id, g) append_node(&bytes, node_at(g, id));
    FOR_EACH(input, g->inputs) append_port(&bytes, input);
    FOR_EACH(output, g->outputs) append_port(&bytes, output);
    Digest result = digest(bytes.at, bytes.length);
    arena_free(bytes.arena);
    return result;
}

int *count_uses(Arena *arena, const Graph *g) {
    int *uses = NEW(arena, int, g->nodes.count);
    FOR_NODES(id, g)
        for (int i = 0; i < node_at(g, id)->arg_count; i++) uses[node_at(g, id)->args[i]]++;
    FOR_EACH(output, g->outputs) uses[output->id]++;
    return uses;
}
