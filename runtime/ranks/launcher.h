/* What the launcher of a job has told this process, through its environment. */
#pragma once

#include <stdbool.h>

typedef struct {
    const char *variable; /* that marks the launcher; NULL if there is none, and this is rank 0 of 1 */
    int rank, size;       /* the size is 0 if only MPI knows it */
    bool suits_open_mpi;  /* rather than MPICH */

    /* It has a line open for MPI, on which the other ranks would wait for ever if this one failed before it
     * had started MPI. Open MPI's mpirun ends them itself. */
    bool awaits_mpi;
} Launcher;

Launcher find_launcher(void);
