/* A plan as `explain` tells of it, in text and in a picture. */
#pragma once

#include "lab/trial.h"

/* A step that does work. */
typedef struct {
    const Step *step;
    int kernel;          /* counting launches from 1; 0 for another kind of step */
    int same_as;         /* an earlier kernel with the same code and lines, or 0 */
    const char *title;   /* "kernel 2: reduce" */
    const char *repeats; /* "100 times", "in a loop", "in a branch" or "" */
    const char *ops;     /* "add x2, exp, reduce sum" */
    const char *stores;  /* what a cut makes it store, and the rule; or NULL */
} Stage;

typedef struct {
    Arena *arena;
    const Plan *plan;
    Listing listing;
    const char *heading;
    VEC(Stage) stages;
    const Traced *traced;
    bool is_abridged; /* the stages are then the costliest of those that differ */
} Explanation;

void draw_plan(const Explanation *explanation, Text *svg);
