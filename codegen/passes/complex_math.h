/* Complex arithmetic and functions, as nodes on the parts. */
#pragma once

#include "codegen/passes/passes.h"

typedef struct {
    Id re, im;
} Parts;

/* An elementwise op of complex operands. A result that is not complex has only `re`. */
Parts complex_elementwise(Graph *g, Op op, const Parts *args);
