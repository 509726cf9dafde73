/* Lets the steps of a recording run at once where none writes memory that another uses. */
#pragma once

#include "runtime/frame.h"

enum { OVERLAP_STEPS = 64 };

/* The latest steps, from one that all the others follow. Sets of them are bits. */
typedef struct {
    const Run *run;
    Queue queue;
    int count;
    int steps[OVERLAP_STEPS];
    void *nodes[OVERLAP_STEPS];
    uint64_t ancestors[OVERLAP_STEPS];
} Overlap;

/* Around recording a launch, a copy or a zero. */
xj_status overlap_begin(Overlap *overlap, int step);
xj_status overlap_end(Overlap *overlap);

/* What is recorded next follows them all. */
xj_status overlap_join(Overlap *overlap);
