/* What the files of the C builder API share. */
#pragma once

#include "frontend/library.h"

/* Runs `step` unless the graph has failed, and puts the leaves of what it returns in `results`. Remembers
 * a failure, under the name of the call and its operands. */
typedef struct {
    const char *name;
    xj_values operands;
    Object (*step)(Builder *b, const void *context);
    const void *context;
} ApiCall;

xj_status api_run(xj_graph *g, ApiCall call, xj_value *results, size_t count);

/* What the values stand for; fails for one that is not of this graph. */
Object api_object(Builder *b, xj_value value);
Object api_tuple(Builder *b, xj_values values);
xj_value api_handle(Builder *b, Object x);

static inline xj_graph *api_graph(xj_values values) {
    return values.at && values.count ? values.at[0].graph : NULL;
}

/* Rows that only the C API calls: the operators, and `.at[]` with arrays. */
const Function *api_function(const char *name);
