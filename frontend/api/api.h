/* What the files of the C builder API share. */
#pragma once

#include "frontend/library.h"

typedef struct {
    const char *name;
    xj_values operands;
    Object (*step)(GraphBuilder *b, const void *context);
    const void *context;
} ApiCall;

/* Runs the call's step unless the graph has failed, and puts the leaves of what it returns in `results`.
 * Remembers a failure, under the call's name and operands. */
xj_status api_run(xj_graph *g, ApiCall call, xj_value *results, int count);

Object api_tuple(GraphBuilder *b, xj_values values);
xj_value api_handle(GraphBuilder *b, Object x);

xj_graph *api_graph(xj_values values); /* of the first that has one */

/* A row of the library, or one of those that only the C API needs. */
const Function *api_function(const char *name);

/* Calls one of those, such as "linalg.det", with an argument for each letter of `format`: i an int, l an
 * int64_t, u a uint64_t, f a double, b a bool, s a string, t an xj_dtype (None if default), S an xj_shape
 * (None if its rank is negative), v an xj_value, V an xj_values, F a pointer to a Callable, N None, and _
 * `values` as a tuple. Without a _, `values` come first, one by one. `name=` before a letter makes it a
 * keyword; spaces are skipped. The graph is `g`, or if that is NULL the first value's. */
xj_status api_call(xj_graph *g, const char *name, xj_values values, xj_value *results, int count,
                   const char *format, ...);
xj_value api_value(xj_graph *g, const char *name, xj_values values, const char *format, ...);
