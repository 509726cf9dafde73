/* Writing a report: text for people, with tables, and JSON whose values can be looked up by path. */
#pragma once

#include "base/map.h"
#include "ir/traced.h"
#include "runtime/files/host.h"

typedef struct {
    double number;
    const char *string;
} Fact;

/* An open JSON object or list. */
typedef struct {
    const char *path;
    bool is_list;
    int count;
} JsonScope;

struct xj_report {
    Arena *arena;
    Text text, json, svg;
    VEC(JsonScope) open;
    VEC(Fact) facts;
    Map fact_at; /* by path: its index plus one */
};

/* Calls `write` with an empty report, whose outermost JSON object is open, and an arena for its own use. */
xj_status report_make(xj_report **report, void (*write)(xj_report *, Arena *, const void *request),
                      const void *request);

/* In a list, the key is NULL. A number that is not finite is written as null. */
void json_begin_object(xj_report *report, const char *key);
void json_begin_list(xj_report *report, const char *key);
void json_end(xj_report *report);
void json_number(xj_report *report, const char *key, double value);
void json_bool(xj_report *report, const char *key, bool value);
void json_string(xj_report *report, const char *key, const char *value);
void json_integers(xj_report *report, const char *key, const int *values, int count);

/* Ends the text with the notes, and lists them under "notes". */
typedef VEC(const char *) Strings;
void report_notes(xj_report *report, Strings notes);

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
Phrase lines_text(const int *lines, int count);      /* "3-5, 9" */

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
