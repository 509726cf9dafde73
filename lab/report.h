/* Writing a report: text for people, and JSON whose values can be looked up by path. */
#pragma once

#include "base/map.h"
#include "lab/wording.h"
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
    Text text, json, svg, policy, trace;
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
void report_notes(xj_report *report, Strings notes);
