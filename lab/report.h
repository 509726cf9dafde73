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
    Strings notes; /* they end the text, and are listed under "notes" */
    VEC(JsonScope) open;
    VEC(Fact) facts;
    Map fact_at; /* by path: its index plus one */
};

/* The arguments of the public function that asks for a report. */
typedef struct {
    xj_graph *graph;
    const void *options;
    xj_device *const *devices;
    int device_count;
} Experiment;

/* Fills in an empty report, whose outermost JSON object is open. The arena is for its own use. */
typedef void ReportWriter(xj_report *report, Arena *arena, const Experiment *asked);

xj_status report_make(xj_report **report, ReportWriter *write, Experiment asked);
void report_note(xj_report *report, const char *note);

/* In a list, the key is NULL. A number that is not finite is written as null. */
void json_begin_object(xj_report *report, const char *key);
void json_begin_list(xj_report *report, const char *key);
void json_end(xj_report *report);
void json_number(xj_report *report, const char *key, double value);
void json_bool(xj_report *report, const char *key, bool value);
void json_string(xj_report *report, const char *key, const char *value);
void json_lines(xj_report *report, Lines lines); /* under "lines" */
