/* A plan as reports tell of it: in text, in a picture and on a timeline. */
#pragma once

#include "lab/trial.h"

/* A step that does work. */
typedef struct {
    const Step *step;
    int place;           /* of the step in its plan */
    int kernel;          /* counting launches from 1; 0 for another kind of step */
    int same_as;         /* an earlier kernel with the same code and lines, or 0 */
    const char *title;   /* "kernel 2: reduce" */
    const char *repeats; /* "100 times", "in a loop", "in a branch" or "" */
    const char *ops;     /* "add x2, exp, reduce sum"; "" if the plan has been packed */
    const char *lines;   /* "3-5, 9" */
    const char *scope;   /* "layer3/attention" */
    const char *stores;  /* what a cut makes it store, and the rule; or NULL */
    double runs, cost;   /* in a call: estimates, which a report may replace by what it measures */
    int alike;           /* later stages that are folded into it, with their runs and costs */
} Stage;

typedef struct {
    Arena *arena;
    const Plan *plan;
    const Traced *traced;
    VEC(Stage) stages;
    Map first_kernels; /* by code and lines */
    bool is_folded;

    /* Of a call, taking a while loop to run once and both branches to be taken. */
    int kernels, calls;
    double bytes, flops;
    bool estimated; /* there is such a loop or branch */
} Outline;

Outline outline_of(Arena *arena, const Plan *plan, const xj_graph *graph);

/* Makes one stage of those with the same code, and puts the costliest first; unless a report that is asked
 * for `top` lists each in order. Returns how many to show. */
int outline_fold(Outline *outline, int top, int default_top);

/* Notes what would mislead in its speed or its totals. Returns whether the policy is emulated. */
bool note_caveats(xj_report *report, const Outline *outline, const Target *target,
                  xj_compile_options options);

void draw_plan(Text *svg, const Outline *outline, const Listing *listing, const char *heading);
void print_timeline(Text *trace, const Outline *outline, const StepTime *times);
