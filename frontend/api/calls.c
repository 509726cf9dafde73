/* How a call from C reaches the library: handles for values, and failures that the graph remembers. */
#include "frontend/api/api.h"
#include "frontend/load.h"

#include <string.h>

enum { MAX_ARGUMENTS = 8, MAX_OPERANDS_SHOWN = 6 };

static bool is_valid(xj_value value) {
    return value.graph && value.id && value.id < (uint32_t)value.graph->values.count;
}

xj_graph *api_graph(xj_values values) {
    for (int i = 0; values.at && i < values.count; i++)
        if (values.at[i].graph) return values.at[i].graph;
    return NULL;
}

/* What a value stands for; fails for one that is not of this graph. */
static Object api_object(GraphBuilder *b, xj_value value) {
    if (value.graph && value.graph != b) fail(XJ_INVALID_ARGUMENT, "a value belongs to another graph");
    if (!is_valid(value)) fail(XJ_INVALID_ARGUMENT, "a value was never set");
    return b->values.at[value.id];
}

Object api_tuple(GraphBuilder *b, xj_values values) {
    if ((values.count && !values.at) || values.count < 0 || values.count > MAX_NODES)
        fail(XJ_INVALID_ARGUMENT, "a list of %d values is NULL, or its count is out of range", values.count);
    Object tuple = object_items(b, KIND_TUPLE, NULL, values.count);
    for (int i = 0; i < values.count; i++) tuple.items->at[i] = api_object(b, values.at[i]);
    return tuple;
}

xj_value api_handle(GraphBuilder *b, Object x) {
    array_dtype(x); /* fails for what is no array or number */
    PUSH(b->arena, b->values, x);
    return (xj_value){b, b->values.count - 1};
}

xj_dtype xj_value_dtype(xj_value x) {
    return is_valid(x) ? array_dtype(x.graph->values.at[x.id]) : XJ_DTYPE_DEFAULT;
}
xj_shape xj_value_shape(xj_value x) {
    return is_valid(x) ? *array_shape(x.graph->values.at[x.id]) : XJ_SCALAR_SHAPE;
}

static void run_step(GraphBuilder *b, ApiCall call, xj_value *results, int count) {
    if (count > 0 && !results) fail(XJ_INVALID_ARGUMENT, "the place for the results is NULL");
    Items leaves = tree_leaves(b, call.step(b, call.context));
    if (leaves.count != count) fail(XJ_INVALID_ARGUMENT, "it gives %d results, not %d", leaves.count, count);
    for (int i = 0; i < count; i++) results[i] = api_handle(b, leaves.at[i]);
}

static void name_failed_call(GraphBuilder *b, ApiCall call, xj_status status) {
    Phrase operands = {""};
    for (int i = 0; call.operands.at && i < MIN(call.operands.count, MAX_OPERANDS_SHOWN); i++) {
        xj_value value = call.operands.at[i];
        Phrase text =
            is_valid(value) && value.graph == b ? object_text(b->values.at[value.id]) : (Phrase){"?"};
        operands = phrase_printf("%s%s%s", operands.at, i ? ", " : "", text.at);
    }
    Phrase path = {""};
    for (int scope = b->ir->at.scope; scope; scope = b->traced.scopes.at[scope - 1].outer)
        path = phrase_printf("%s%s%s", b->traced.scopes.at[scope - 1].name, *path.at ? "/" : ": ", path.at);
    set_error(status, "%s%s(%s): %s", path.at, call.name, operands.at, xj_last_error());
}

xj_status api_run(xj_graph *g, ApiCall call, xj_value *results, int count) {
    xj_status status = xj_graph_status(g);
    if (!status) {
        TRY(status) run_step(g, call, results, count);
        if (status) name_failed_call(g, call, status);
        status = builder_remember(g, status);
    }
    for (int i = 0; status && results && i < count; i++) results[i] = (xj_value){g, 0};
    return status;
}

/* ---- Typed wrappers ---- */

typedef struct {
    const char *name, *format;
    xj_values values;
    va_list *rest;
} Formatted;

static Object formatted_argument(GraphBuilder *b, char letter, const Formatted *call) {
    va_list *rest = call->rest;
    switch (letter) {
    case '_': return api_tuple(b, call->values);
    case 'F': return object_function(va_arg(*rest, const Callable *));
    case 'i': return object_int(va_arg(*rest, int));
    case 'l': return object_int(va_arg(*rest, int64_t));
    case 'u': return object_int(va_arg(*rest, uint64_t));
    case 'f': return object_float(va_arg(*rest, double));
    case 'b': return object_bool(va_arg(*rest, int));
    case 'v': return api_object(b, va_arg(*rest, xj_value));
    case 'V': return api_tuple(b, va_arg(*rest, xj_values));
    case 's': {
        const char *text = va_arg(*rest, const char *);
        return text ? object_string(arena_printf(b->arena, "%s", text)) : NONE;
    }
    case 't': {
        DType dtype = va_arg(*rest, int);
        return dtype ? object_dtype(checked_type(dtype, XJ_SCALAR_SHAPE).dtype) : NONE;
    }
    case 'S': {
        Shape shape = va_arg(*rest, xj_shape);
        if (shape.rank > XJ_MAX_RANK)
            fail(XJ_LIMIT_EXCEEDED, "a rank of %d is over the limit of %d", shape.rank, XJ_MAX_RANK);
        return shape.rank < 0 ? NONE : object_shape(b, shape);
    }
    default: return NONE;
    }
}

static Object call_formatted(GraphBuilder *b, const void *context) {
    const Formatted *call = context;
    Items args = strchr(call->format, '_') ? (Items){0} : *api_tuple(b, call->values).items;
    const char *keywords[MAX_ARGUMENTS];
    int named = 0;
    for (const char *c = call->format; *c; c++) {
        size_t word = strcspn(c, " =");
        if (c[word] == '=') {
            keywords[named++] = arena_printf(b->arena, "%.*s", (int)word, c);
            c += word + 1;
        }
        if (*c != ' ') PUSH(b->arena, args, formatted_argument(b, *c, call));
    }
    return function_call(b, api_function(call->name),
                         (Arguments){args.at, args.count - named, named, keywords});
}

static xj_status run_formatted(xj_graph *g, Formatted call, xj_value *results, int count) {
    const char *name = function_name(api_function(call.name));
    return api_run(g ? g : api_graph(call.values), (ApiCall){name, call.values, call_formatted, &call},
                   results, count);
}

xj_status api_call(xj_graph *g, const char *name, xj_values values, xj_value *results, int count,
                   const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    xj_status status = run_formatted(g, (Formatted){name, format, values, &rest}, results, count);
    va_end(rest);
    return status;
}

xj_value api_value(xj_graph *g, const char *name, xj_values values, const char *format, ...) {
    va_list rest;
    va_start(rest, format);
    xj_value result;
    run_formatted(g, (Formatted){name, format, values, &rest}, &result, 1);
    va_end(rest);
    return result;
}

/* ---- Calls written as text ---- */

typedef struct {
    const char *function, *arguments;
    xj_values values;
    bool indexes; /* `function` is an index into the one value */
} Written;

static Object call_written(GraphBuilder *b, const void *context) {
    const Written *call = context;
    if (!call->function) fail(XJ_INVALID_ARGUMENT, "the text is NULL");
    load_limit_memory(b, 0);
    Arguments callee =
        xir_arguments(b, arena_printf(b->arena, call->indexes ? "lambda x: x[%s]" : "%s", call->function));
    if (callee.count != 1 || callee.keyword_count)
        fail(XJ_INVALID_ARGUMENT, "\"%s\" is not one function", call->function);
    Arguments arguments = xir_arguments(b, call->arguments ? call->arguments : "");
    Items all = *api_tuple(b, call->values).items;
    for (int i = 0; i < arguments.count + arguments.keyword_count; i++) PUSH(b->arena, all, arguments.at[i]);
    arguments.at = all.at;
    arguments.count += call->values.count;
    Object result = object_call(b, callee.at[0], arguments);
    arena_limit(b->arena, 0, NULL);
    return result;
}

xj_status xj_call(xj_graph *g, const char *function, xj_values values, const char *arguments,
                  xj_value *results, int count) {
    Written call = {function, arguments, values, false};
    return api_run(g, (ApiCall){function ? function : "xj_call", values, call_written, &call}, results,
                   count);
}

xj_value xj_index(xj_value x, const char *index) {
    Written call = {index, NULL, {&x, 1}, true};
    xj_value result;
    api_run(x.graph, (ApiCall){"index", call.values, call_written, &call}, &result, 1);
    return result;
}
