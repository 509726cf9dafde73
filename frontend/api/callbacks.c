/* The calls of the C API that take a user's function: vmap, control flow and custom calls. */
#include "frontend/api/api.h"

typedef enum { GIVES_TUPLE, GIVES_ONE, GIVES_PAIR } Gives;

/* A C function as a callable. It gets the leaves of its arguments, and gives `count` results. */
typedef struct {
    Callable callable;
    xj_function function;
    void *user;
    int count;
    Gives gives;
    int carries; /* how many results go in the first tuple of a pair */
} Callback;

static Object call_back(GraphBuilder *b, const Callable *self, Arguments arguments) {
    const Callback *c = (const Callback *)self;
    if (!c->function) fail(XJ_INVALID_ARGUMENT, "the function is NULL");
    if (c->count < c->carries)
        fail(XJ_INVALID_ARGUMENT, "%d results cannot hold %d carries", c->count, c->carries);
    Items leaves = tree_leaves(b, object_items(b, KIND_TUPLE, arguments.at, arguments.count));
    xj_value *args = NEW(b->arena, xj_value, leaves.count), *results = NEW(b->arena, xj_value, c->count);
    for (int i = 0; i < leaves.count; i++) args[i] = api_handle(b, leaves.at[i]);
    c->function(args, results, c->user);
    builder_graph(b); /* passes on a failure inside the function */
    for (int i = 0; i < c->count; i++)
        if (!results[i].graph) fail(XJ_INVALID_ARGUMENT, "the function did not set results[%d]", i);

    Object all = api_tuple(b, (xj_values){results, c->count});
    if (c->gives != GIVES_PAIR) return c->gives == GIVES_ONE ? all.items->at[0] : all;
    Object carry = object_items(b, KIND_TUPLE, all.items->at, c->carries);
    return TUPLE(b, carry, object_items(b, KIND_TUPLE, all.items->at + c->carries, c->count - c->carries));
}

#define CALLBACK(...) (&(Callback){{"callback", call_back}, __VA_ARGS__}.callable)

xj_status xj_vmap(xj_function function, void *user, xj_values args, xj_value *results, int count) {
    return api_call(NULL, "vmap", args, results, count, "F _", CALLBACK(function, user, count));
}

xj_status xj_cond(xj_value predicate, xj_function if_true, xj_function if_false, void *user, xj_values args,
                  xj_value *results, int count) {
    return api_call(predicate.graph, "cond", args, results, count, "v F F _", predicate,
                    CALLBACK(if_true, user, count), CALLBACK(if_false, user, count));
}

xj_status xj_while_loop(xj_function test, xj_function body, void *user, xj_values carries,
                        xj_value *results) {
    return api_call(NULL, "while_loop", carries, results, carries.count, "F F _",
                    CALLBACK(test, user, 1, GIVES_ONE), CALLBACK(body, user, carries.count));
}

xj_status xj_fori_loop(xj_value lower, xj_value upper, xj_function body, void *user, xj_values carries,
                       xj_value *results) {
    return api_call(lower.graph, "fori_loop", carries, results, carries.count, "v v F _", lower, upper,
                    CALLBACK(body, user, carries.count));
}

xj_status xj_scan(xj_function body, void *user, xj_values carries, xj_values xs, int64_t length,
                  xj_value *results, int count) {
    return api_call(api_graph(carries.count ? carries : xs), "scan", carries, results, count, "F _ V l",
                    CALLBACK(body, user, count, GIVES_PAIR, carries.count), xs, length);
}

xj_status xj_custom_jvp(xj_function function, xj_function rule, void *user, xj_values args, xj_value *results,
                        int count) {
    return api_call(NULL, "api.custom_jvp", args, results, count, "F F _", CALLBACK(function, user, count),
                    CALLBACK(rule, user, count));
}

xj_status xj_custom_vjp(xj_function function, xj_function rule, void *user, xj_values args, xj_value *results,
                        int count) {
    return api_call(NULL, "api.custom_vjp", args, results, count, "F F _", CALLBACK(function, user, count),
                    CALLBACK(rule, user, args.count));
}

/* ---- Custom calls ---- */

typedef struct {
    struct CustomCall call;
    xj_values operands;
    const xj_dtype *dtypes;
    const xj_shape *shapes;
} CustomRequest;

static Object build_custom(GraphBuilder *b, const void *context) {
    const CustomRequest *request = context;
    struct CustomCall call = request->call;
    if (!call.name || !call.function || (call.result_count && (!request->dtypes || !request->shapes)))
        fail(XJ_INVALID_ARGUMENT, "the name, the function, or the results' types or shapes are NULL");
    if (call.result_count < 0) fail(XJ_INVALID_ARGUMENT, "the count of results is negative");
    Type *types = NEW(b->arena, Type, call.result_count);
    for (int i = 0; i < call.result_count; i++)
        types[i] = checked_type(request->dtypes[i], request->shapes[i]);
    call.results = types;
    Ids operands = array_ids(b, *api_tuple(b, request->operands).items);
    Id node = graph_add(b->ir, OP_CUSTOM_CALL, operands.at, operands.count, &(Attrs){.custom = &call});
    Object results = object_items(b, KIND_TUPLE, NULL, call.result_count);
    for (int i = 0; i < call.result_count; i++) results.items->at[i] = array_of(b, ir_result(b->ir, node, i));
    return results;
}

xj_status xj_custom_call(xj_graph *g, const char *name, xj_custom_function function, void *user,
                         xj_values operands, const xj_dtype *dtypes, const xj_shape *shapes,
                         xj_value *results, int count) {
    CustomRequest request = {{name, function, user, count}, operands, dtypes, shapes};
    return api_run(g, (ApiCall){"custom_call", operands, build_custom, &request}, results, count);
}
