/* The calls of the C API that take a user's function: vmap, control flow and custom calls. */
#include "frontend/api/api.h"

/* A C function as a callable. It gets the leaves of its arguments, and gives a tuple. */
typedef struct {
    Callable callable;
    xj_function function;
    void *user;
    size_t count;
    int carries; /* a scan's: how many results go in the first tuple of a pair */
    enum { GIVES_TUPLE, GIVES_ONE, GIVES_PAIR } gives;
} Callback;

static Object call_back(Builder *b, const Callable *self, Arguments arguments) {
    const Callback *c = (const Callback *)self;
    Items leaves = tree_leaves(b, object_items(b, KIND_TUPLE, arguments.at, arguments.count));
    xj_value *args = NEW(b->arena, xj_value, leaves.count), *results = NEW(b->arena, xj_value, c->count);
    for (int i = 0; i < leaves.count; i++) args[i] = api_handle(b, leaves.at[i]);
    c->function(args, results, c->user);
    builder_graph(b); /* passes on a failure inside the function */
    for (size_t i = 0; i < c->count; i++)
        if (!results[i].graph) fail(XJ_INVALID_ARGUMENT, "the function did not set results[%zu]", i);

    Object all = api_tuple(b, (xj_values){results, c->count});
    if (c->gives != GIVES_PAIR) return c->gives == GIVES_ONE ? all.items->at[0] : all;
    Object carry = object_items(b, KIND_TUPLE, all.items->at, c->carries);
    return TUPLE(b, carry,
                 object_items(b, KIND_TUPLE, all.items->at + c->carries, (int)c->count - c->carries));
}

/* The arguments of any of the calls below. */
typedef struct {
    xj_function function, other;
    void *user;
    xj_values values, more;
    size_t count;
    int64_t length;
} Control;

static Object callback(Builder *b, xj_function function, const Control *c, int gives) {
    if (!function) fail(XJ_INVALID_ARGUMENT, "the function is NULL");
    Callback made = {{"callback", call_back}, function, c->user, gives == GIVES_ONE ? 1 : c->count,
                     (int)c->values.count,    gives};
    return object_function(arena_copy(b->arena, &made, sizeof made));
}

static Object build_vmap(Builder *b, const void *context) {
    const Control *c = context;
    Object args = api_tuple(b, c->values);
    return object_call(b, CALL(b, "vmap", callback(b, c->function, c, GIVES_TUPLE)), (Arguments){&args, 1});
}

static Object build_cond(Builder *b, const void *context) {
    const Control *c = context;
    Object if_true = callback(b, c->function, c, GIVES_TUPLE),
           if_false = callback(b, c->other, c, GIVES_TUPLE);
    return CALL(b, "cond", api_object(b, c->more.at[0]), if_true, if_false, api_tuple(b, c->values));
}

static Object build_while(Builder *b, const void *context) {
    const Control *c = context;
    return CALL(b, "while_loop", callback(b, c->other, c, GIVES_ONE),
                callback(b, c->function, c, GIVES_TUPLE), api_tuple(b, c->values));
}

static Object build_fori(Builder *b, const void *context) {
    const Control *c = context;
    const Object *bounds = api_tuple(b, c->more).items->at;
    return CALL(b, "fori_loop", bounds[0], bounds[1], callback(b, c->function, c, GIVES_TUPLE),
                api_tuple(b, c->values));
}

static Object build_scan(Builder *b, const void *context) {
    const Control *c = context;
    if (c->count < c->values.count)
        fail(XJ_INVALID_ARGUMENT, "%zu results cannot hold %zu carries", c->count, c->values.count);
    return CALL(b, "scan", callback(b, c->function, c, GIVES_PAIR), api_tuple(b, c->values),
                api_tuple(b, c->more), object_int(c->length));
}

xj_status xj_vmap(xj_function function, void *user, xj_values args, xj_value *results, size_t count) {
    Control c = {.function = function, .user = user, .values = args, .count = count};
    return api_run(api_graph(args), (ApiCall){"vmap", args, build_vmap, &c}, results, count);
}

xj_status xj_cond(xj_value predicate, xj_function if_true, xj_function if_false, void *user, xj_values args,
                  xj_value *results, size_t count) {
    Control c = {if_true, if_false, user, args, {&predicate, 1}, count};
    return api_run(predicate.graph, (ApiCall){"cond", args, build_cond, &c}, results, count);
}

xj_status xj_while_loop(xj_function test, xj_function body, void *user, xj_values carries,
                        xj_value *results) {
    Control c = {.function = body, .other = test, .user = user, .values = carries, .count = carries.count};
    return api_run(api_graph(carries), (ApiCall){"while_loop", carries, build_while, &c}, results, c.count);
}

xj_status xj_fori_loop(xj_value lower, xj_value upper, xj_function body, void *user, xj_values carries,
                       xj_value *results) {
    Control c = {body, NULL, user, carries, XJ_VALUES(lower, upper), carries.count};
    return api_run(lower.graph, (ApiCall){"fori_loop", carries, build_fori, &c}, results, c.count);
}

xj_status xj_scan(xj_function body, void *user, xj_values carries, xj_values xs, int64_t length,
                  xj_value *results, size_t count) {
    Control c = {body, NULL, user, carries, xs, count, length};
    return api_run(api_graph(carries.count ? carries : xs), (ApiCall){"scan", carries, build_scan, &c},
                   results, count);
}

/* ---- Custom calls ---- */

typedef struct {
    struct CustomCall call;
    xj_values operands;
    const xj_dtype *dtypes;
    const xj_shape *shapes;
} CustomRequest;

static Object build_custom(Builder *b, const void *context) {
    const CustomRequest *request = context;
    struct CustomCall call = request->call;
    if (!call.name || !call.function || (call.result_count && (!request->dtypes || !request->shapes)))
        fail(XJ_INVALID_ARGUMENT, "the name, the function, or the results' types or shapes are NULL");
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
                         xj_value *results, size_t count) {
    CustomRequest request = {{name, function, user, (int)count}, operands, dtypes, shapes};
    return api_run(g, (ApiCall){"custom_call", operands, build_custom, &request}, results, count);
}
