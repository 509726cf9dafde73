/* The processes of a job, and how they stay in step. */
#pragma once

#include "runtime/calls.h"
#include "runtime/ranks/mpi.h"

/* ---- launcher.c ---- */

/* What the launcher of a job has told this process, through its environment. */
typedef struct {
    const char *variable; /* that marks the launcher; NULL if there is none, and this is rank 0 of 1 */
    int rank, size;       /* the size is 0 if only MPI knows it */
    bool suits_open_mpi;  /* rather than MPICH */

    /* It has a line open for MPI, on which the other ranks would wait for ever if this one failed before it
     * had started MPI. Open MPI's mpirun ends them itself. */
    bool awaits_mpi;
} Launcher;

Launcher find_launcher(void);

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
