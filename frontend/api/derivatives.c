/* Derivatives of values that are already built. The nodes between them and what varies are lifted out as a
 * function, which the library's transforms then take. */
#include "frontend/api/api.h"
#include "ir/transform.h"

typedef struct {
    Callable callable;
    const Graph *graph;
    Ids inputs, outputs;
} Lifted;

/* Builds the outputs again, in the open sub-graph, with `arguments` in the place of the inputs. */
static Object call_lifted(GraphBuilder *b, const Callable *self, Arguments arguments) {
    const Lifted *f = (const Lifted *)self;
    const Graph *g = f->graph;
    Arena *scratch = arena_new(b->arena);
    Id *copies = NEW(scratch, Id, g->nodes.count);
    bool *needed = NEW(scratch, bool, g->nodes.count);
    for (int i = 0; i < f->inputs.count; i++) {
        if (copies[f->inputs.at[i]]) fail(XJ_INVALID_ARGUMENT, "value %d is the same as an earlier one", i);
        copies[f->inputs.at[i]] = array_id(b, arguments.at[i]);
    }
    FOR_EACH(id, f->outputs) needed[*id] = true;
    for (Id id = g->nodes.count - 1; id; id--)
        for (int i = 0; needed[id] && !copies[id] && i < node_at(g, id)->arg_count; i++)
            needed[node_at(g, id)->args[i]] = true;

    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        bool varies = false;
        for (int i = 0; i < node->arg_count; i++) varies |= copies[node->args[i]] != 0;
        if (!needed[id] || copies[id] || !varies) continue;
        Id *args = NEW(scratch, Id, node->arg_count);
        for (int i = 0; i < node->arg_count; i++)
            args[i] = copies[node->args[i]]
                          ? copies[node->args[i]]
                          : array_id(b, (Object){KIND_ARRAY, .graph = g, .id = node->args[i]});
        b->ir->policy = node->policy;
        copies[id] = copy_node(b->ir, g, id, args);
    }
    Object results = object_items(b, KIND_TUPLE, NULL, f->outputs.count);
    for (int i = 0; i < f->outputs.count; i++) {
        Id id = f->outputs.at[i];
        results.items->at[i] =
            copies[id] ? array_of(b, copies[id]) : (Object){KIND_ARRAY, .graph = g, .id = id};
    }
    arena_free(scratch);
    return results;
}

typedef struct {
    xj_values outputs, values, directions;
    enum { GRADIENT, BACKWARD, FORWARD } mode;
} DerivativeArgs;

static Object differentiate(GraphBuilder *b, const void *context) {
    const DerivativeArgs *request = context;
    Object outputs = api_tuple(b, request->outputs), values = api_tuple(b, request->values);
    FOR_EACH(x, *values.items)
        if (!is_array(*x) || !is_inexact(array_dtype(*x)))
            FAIL("cannot differentiate with respect to %s: it must be an array of floats",
                 object_text(*x).at);
    Object loss = request->mode == GRADIENT ? outputs.items->at[0] : object_float(0);
    if (array_rank(loss) || !is_float(array_dtype(loss)))
        FAIL("a gradient needs a float scalar, not %s: sum it", object_text(loss).at);

    Lifted lifted = {
        {"the outputs", call_lifted}, b->ir, array_ids(b, *values.items), array_ids(b, *outputs.items)};
    Object directions =
        request->mode == GRADIENT ? TUPLE(b, object_int(1)) : api_tuple(b, request->directions);
    if (request->mode == FORWARD)
        return CALL(b, "jvp", object_function(&lifted.callable), values, directions).items->at[1];
    Items args = {0};
    PUSH(b->arena, args, object_function(&lifted.callable));
    FOR_EACH(x, *values.items) PUSH(b->arena, args, *x);
    return object_call(b, library_call(b, "vjp", args.at, args.count).items->at[1],
                       (Arguments){&directions, 1});
}

xj_status xj_grad(xj_value loss, xj_values values, xj_value *gradients) {
    DerivativeArgs request = {{&loss, 1}, values, XJ_NO_VALUES, GRADIENT};
    return api_run(loss.graph, (ApiCall){"grad", request.outputs, differentiate, &request}, gradients,
                   values.count);
}

xj_status xj_vjp(xj_values outputs, xj_values cotangents, xj_values values, xj_value *results) {
    DerivativeArgs request = {outputs, values, cotangents, BACKWARD};
    return api_run(api_graph(outputs), (ApiCall){"vjp", outputs, differentiate, &request}, results,
                   values.count);
}

xj_status xj_jvp(xj_values outputs, xj_values values, xj_values tangents, xj_value *results) {
    DerivativeArgs request = {outputs, values, tangents, FORWARD};
    return api_run(api_graph(outputs), (ApiCall){"jvp", outputs, differentiate, &request}, results,
                   outputs.count);
}
