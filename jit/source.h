/* A callable that is traced anew for each signature. */
#pragma once

#include "runtime/callable.h"

typedef struct {
    const char *text; /* or else: */
    size_t length;
    xj_builder build;
    void *user;
    xj_load_options load;
    xj_compile_options compile;
} Recipe;

/* The graph lasts as long as the arena. */
const Graph *callable_trace(Arena *arena, const xj_callable *f, const Signature *signature, Trims *trims);

/* views.c: whether slices and transposes can make such a view of the memory that it spans; and the graph with
 * each such argument taken so. */
bool can_view(const Shape *shape, const Shape *strides);
const Graph *with_views(Arena *arena, const Graph *g, const Signature *signature);
