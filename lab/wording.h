/* Tables, amounts, ops and source lines, as people read them. */
#pragma once

#include "ir/traced.h"
#include "runtime/plan.h"

typedef VEC(const char *) Strings;

typedef struct {
    Arena *arena;
    const char *alignment; /* a letter for each column: 'l' or 'r' */
    Strings rows;
} Table;

/* Tabs part the cells. The first row is the heading. */
void table_row(Table *table, const char *format, ...) PRINTF(2);
void table_print(const Table *table, Text *text);

Phrase time_text(double ms);                         /* "1.25 ms" */
Phrase amount_text(double amount, const char *unit); /* "1.25 GFLOP" */
Phrase lines_text(Lines lines);                      /* "3-5, 9" */

Phrase op_text(const Node *node); /* "reduce sum" */

static inline const char *plural(int count) { return count == 1 ? "" : "s"; }
static inline bool op_computes(Op op) {
    return op_class(op) != CLASS_LEAF && op_class(op) != CLASS_VIEW && op_class(op) != CLASS_MARK;
}

/* A program's text, by line. Empty for a graph that was built in C. */
typedef struct {
    const char *name;
    Strings lines; /* without indentation or control characters */
} Listing;

Listing listing_of(Arena *arena, const xj_graph *graph);
const char *listing_line(const Listing *listing, int line); /* "" where there is none */
