/* A graph's life, its ports, and the stack of sub-graphs that capture outer values. */
#include "base/version.h"
#include "frontend/library.h"
#include "ir/transform.h"

#include <stdlib.h>
#include <string.h>

typedef struct OpenClosure {
    struct OpenClosure *outer;
    int depth;
    Closure closure;
    Map inputs; /* by the node that each captures */
} OpenClosure;

static void start(GraphBuilder *b) {
    b->arena = b->scratch.arena = arena_new(NULL);
    b->ir = b->traced.graph = graph_new(b->arena);
    PUSH(b->arena, b->values, NONE); /* the value of a failed call */
}

xj_graph *xj_graph_new_versioned(int header_version) {
    GraphBuilder *b = heap_alloc(sizeof *b);
    if (!b) return NULL;
    xj_status status = version_check(header_version);
    if (!status) {
        TRY(status) start(b);
    }
    builder_remember(b, status);
    return b;
}

void builder_restart(GraphBuilder *b) {
    b->ir = b->traced.graph = graph_new(b->arena);
    b->frame = NULL, b->order = 0, b->port_names = b->defaults = (Map){0};
}

bool xj_graph_took_default(const xj_graph *g, const char *parameter) {
    return g && parameter && map_get(&g->defaults, parameter, strlen(parameter));
}

void xj_graph_free(xj_graph *g) {
    if (!g) return;
    arena_free(g->arena);
    free(g->traced.error);
    free(g);
}

xj_status xj_graph_status(const xj_graph *g) {
    if (g && !g->traced.status) return XJ_OK;
    xj_status status;
    TRY(status) builder_graph(g);
    return status;
}

xj_status builder_remember(GraphBuilder *b, xj_status status) {
    if (status && !b->traced.status) {
        size_t bytes = strlen(xj_last_error()) + 1;
        b->traced.error = heap_alloc(bytes);
        b->traced.status = b->traced.error ? status : XJ_OUT_OF_MEMORY;
        if (b->traced.error) memcpy(b->traced.error, xj_last_error(), bytes);
    }
    return xj_graph_status(b);
}

static const char *claim_name(GraphBuilder *b, const char *port, const char *name) {
    if (!name || !*name) fail(XJ_INVALID_ARGUMENT, "an %s needs a name", port);
    const char *key = arena_printf(b->arena, "%s %s", port, name);
    if ((*map_slot(b->arena, &b->port_names, key, strlen(key)))++) FAIL("two %ss are named %s", port, name);
    return key + strlen(port) + 1;
}

Object builder_input(GraphBuilder *b, const char *name, Type type) {
    Graph *root = b->traced.graph;
    return (Object){
        .kind = KIND_ARRAY, .graph = root, .id = graph_input(root, claim_name(b, "input", name), type)};
}

void builder_output(GraphBuilder *b, const char *name, Object value) {
    if (b->frame)
        FAIL("an output cannot be declared inside a loop, a branch or a transform: return it instead");
    graph_output(b->ir, claim_name(b, "output", name), array_id(b, value));
}

Policy builder_enter_policy(GraphBuilder *b, Policy inner) {
    Policy outer = b->ir->policy;
    b->ir->policy = policy_inherit(inner, outer);
    return outer;
}

int builder_enter_scope(GraphBuilder *b, ScopeKind kind, const char *name) {
    int outer = b->ir->at.scope;
    Digest key = digest(name, strlen(name));
    int64_t *number = map_slot(b->arena, &b->known_scopes, (uint64_t[]){key.low, key.high, outer, kind},
                               4 * sizeof(uint64_t));
    if (!*number) {
        PUSH(b->arena, b->traced.scopes, (NamedScope){kind, outer, arena_printf(b->arena, "%s", name)});
        *number = b->traced.scopes.count;
    }
    b->ir->at.scope = (int)*number;
    return outer;
}

int builder_world_size(GraphBuilder *b) {
    if (!b->traced.world_size) fail_unless_ok(xj_world(NULL, &b->traced.world_size));
    return b->traced.world_size;
}

/* ---- Sub-graphs ---- */

static Graph *graph_of(const GraphBuilder *b, const OpenClosure *frame) {
    return frame ? frame->closure.graph : b->traced.graph;
}

static Id capture(GraphBuilder *b, OpenClosure *frame, Object x) {
    Graph *here = graph_of(b, frame);
    if (x.graph == here) return x.id;
    Bits bits; /* a constant that is made again can be folded into the kernels that use it */
    if (ir_is_splat(x.graph, x.id, &bits)) return ir_splat(here, type_of(x.graph, x.id), bits);
    if (!frame)
        FAIL("this %s was made inside a loop, a branch or a transform that has ended: return it from there",
             object_text(x).at);
    Id outer = capture(b, frame->outer, x);
    int64_t *input = map_slot(b->arena, &frame->inputs, &outer, sizeof outer);
    if (!*input) {
        *input = graph_input(here, NULL, type_of(x.graph, x.id));
        PUSH(b->arena, frame->closure.captured, outer);
    }
    return (Id)*input;
}

Object array_of(const GraphBuilder *b, Id id) { return array_typed(b, id, false); }

Object array_typed(const GraphBuilder *b, Id id, bool weak) {
    return (Object){
        .kind = KIND_ARRAY, .weak = weak && dtype_of(b->ir, id) != XJ_BOOL, .graph = b->ir, .id = id};
}

Id array_id(GraphBuilder *b, Object x) {
    return is_array(x) ? capture(b, b->frame, x) : array_from(b, x, XJ_DTYPE_DEFAULT).id;
}

Ids array_ids(GraphBuilder *b, Items arrays) {
    Ids ids = {0};
    FOR_EACH(x, arrays) PUSH(b->arena, ids, array_id(b, *x));
    return ids;
}

Object array_like_row(GraphBuilder *b, Object x) {
    return array_view(b, x, ir_full(b->ir, row_of(array_type(x)), 0));
}

Items builder_parameters(GraphBuilder *b, Items like) {
    Items parameters = {0};
    FOR_EACH(x, like) PUSH(b->arena, parameters, array_view(b, *x, graph_input(b->ir, NULL, array_type(*x))));
    return parameters;
}

void builder_open(GraphBuilder *b) {
    int depth = b->frame ? b->frame->depth + 1 : 1;
    if (depth > MAX_NESTING)
        fail(XJ_LIMIT_EXCEEDED, "loops, branches and transforms pass the limit of %d levels of nesting",
             MAX_NESTING);
    OpenClosure *frame = NEW(b->arena, OpenClosure, 1);
    Graph *graph = graph_new_inside(b->ir);
    *frame = (OpenClosure){.outer = b->frame, .depth = depth, .closure.graph = graph};
    b->frame = frame;
    b->ir = graph;
}

Closure builder_close(GraphBuilder *b) {
    Closure closure = b->frame->closure;
    b->frame = b->frame->outer;
    b->ir = graph_of(b, b->frame);
    return closure;
}

/* The operands of a control node: the carries, then each node that either sub-graph captured. */
typedef struct {
    Ids ids;
    int carries;
    Map places; /* one more than each captured node's position */
} Operands;

static Operands join_operands(GraphBuilder *b, const Id *carries, int count, Closure first, Closure second) {
    Operands operands = {.carries = count};
    for (int i = 0; i < count; i++) PUSH(b->arena, operands.ids, carries[i]);
    const Ids captured[] = {first.captured, second.captured};
    for (int side = 0; side < 2; side++)
        FOR_EACH(id, captured[side]) {
            int64_t *place = map_slot(b->arena, &operands.places, id, sizeof *id);
            if (*place) continue;
            PUSH(b->arena, operands.ids, *id);
            *place = operands.ids.count;
        }
    return operands;
}

/* A copy of the closure's graph that has an input for each operand. */
static const Graph *take_operands(GraphBuilder *b, Closure closure, const Operands *operands) {
    Graph *graph = graph_new(b->arena);
    FOR_EACH(id, operands->ids) graph_input(graph, NULL, type_of(b->ir, *id));
    Ids inputs = {0};
    for (int i = 0; i < operands->carries; i++) PUSH(b->arena, inputs, graph->inputs.at[i].id);
    FOR_EACH(id, closure.captured)
        PUSH(b->arena, inputs, graph->inputs.at[map_get(&operands->places, id, sizeof *id) - 1].id);
    Id *outputs = NEW(b->arena, Id, closure.graph->outputs.count);
    replay(graph, closure.graph, inputs.at, outputs, NULL, NULL);
    for (int i = 0; i < closure.graph->outputs.count; i++) graph_output(graph, NULL, outputs[i]);
    return graph;
}

Id builder_cond(GraphBuilder *b, Id predicate, Closure body, Closure otherwise) {
    Operands operands = join_operands(b, NULL, 0, body, otherwise);
    Attrs attrs = {.body = take_operands(b, body, &operands),
                   .otherwise = take_operands(b, otherwise, &operands)};
    Ids args = {0};
    PUSH(b->arena, args, predicate);
    FOR_EACH(id, operands.ids) PUSH(b->arena, args, *id);
    return graph_add(b->ir, OP_COND, args.at, args.count, &attrs);
}

Id builder_while(GraphBuilder *b, const Id *carries, int count, Closure test, Closure body) {
    Operands operands = join_operands(b, carries, count, test, body);
    Attrs attrs = {.carries = count,
                   .test = take_operands(b, test, &operands),
                   .body = take_operands(b, body, &operands)};
    return graph_add(b->ir, OP_WHILE, operands.ids.at, operands.ids.count, &attrs);
}
