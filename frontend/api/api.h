/* What the files of the C builder API share. */
#pragma once

#include "frontend/library.h"

typedef struct {
    const char *name;
    xj_values operands;
    Object (*step)(Builder *b, const void *context);
    const void *context;
} ApiCall;

/* Runs the call's step unless the graph has failed, and puts the leaves of what it returns in `results`.
 * Remembers a failure, under the call's name and operands. */
xj_status api_run(xj_graph *g, ApiCall call, xj_value *results, size_t count);

/* What the values stand for; fails for one that is not of this graph. */
Object api_object(Builder *b, xj_value value);
Object api_tuple(Builder *b, xj_values values);
xj_value api_handle(Builder *b, Object x);

xj_graph *api_graph(xj_values values); /* of the first that has one */

/* A row of the library, or one of those that only the C API needs. */
const Function *api_function(const char *name);
