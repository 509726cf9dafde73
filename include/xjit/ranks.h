/* ---- Ranks ---- */
#pragma once

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* This process's rank among those that Open MPI's mpirun started, and their number: 0 and 1 for a process
 * that runs alone. Either pointer may be NULL. MPI itself starts with the first collective, unless the caller
 * has started it already. */
xj_status xj_world(int *rank, int *size);

#ifdef __cplusplus
}
#endif
