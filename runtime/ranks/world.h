/* The processes of a job, and how they stay in step. */
#pragma once

#include "runtime/calls.h"
#include "runtime/ranks/mpi.h"

/* ---- world.c ---- */

/* xj_world, without the cost of reading the environment again. */
xj_status world_place(int *rank, int *size);

/* What a rank is about to do. */
typedef struct {
    Digest digest;
    char text[112];
} Intent;

/* Waits until every rank has come to the same intent. If one comes to another, or ends, this fails on them
 * all. It starts MPI if need be. One thread at a time. */
xj_status world_meet(const Intent *own);

/* After a meeting: xjit's own copy of MPI_COMM_WORLD. */
extern MpiWorld world_ranks;

/* ---- collectives.c ---- */

/* Checks a collective against the size of the world, and has the ranks meet over it. */
xj_status meet_for_gpu(const Call *call);

/* After a meeting: gives each rank the `bytes` of every one, in order. */
xj_status gather_on_host(const void *mine, void *all, int64_t bytes);
