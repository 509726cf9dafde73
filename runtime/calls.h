/* The calls that a plan leaves to libraries: solvers and collectives. Arrays are dense and row-major, and
 * no result shares memory with an operand. Many threads may make calls at once. */
#pragma once

#include "runtime/device.h"

/* Any op of CLASS_LINALG or CLASS_CALL, in host memory. */
xj_status call_on_host(const Call *call, const void *const *operands, void *const *results, Pool *pool);

/* The same in the memory of a device that has been entered. */
xj_status call_on_device(Queue queue, const Call *call, const void *const *operands, void *const *results);

xj_status print_on_host(const Call *call, const void *const *operands); /* in array_text.c */

/* ---- runtime/solvers/ ---- */

xj_status solver_on_host(const Call *call, const void *const *operands, void *const *results, Pool *pool);

/* The newest major release of CUDA whose libraries run on a GPU: 13 needs sm_75. */
static inline int cuda_release_for(const xj_device *gpu) {
    return MIN(gpu->driver_version / 1000, gpu->sm < 75 ? 12 : 13);
}

/* What a library keeps for one GPU: NULL at first, and closed with the device. */
typedef struct GpuSolver GpuSolver;
typedef struct GpuRanks GpuRanks;

/* The GPU's context is current, and calls on one device take turns. Work goes on queue.stream, a CUstream;
 * memory comes from device_allocate. To have the call made on the host instead, set `declined` and leave the
 * reason and remedy with set_error: the user sees them once, as a warning. */
xj_status solver_on_gpu(GpuSolver **solver, Queue queue, const Call *call, const void *const *operands,
                        void *const *results, bool *declined);
void solver_close(GpuSolver *solver);

/* ---- runtime/ranks/ ---- */

xj_status ranks_on_host(const Call *call, const void *const *operands, void *const *results);
xj_status ranks_on_gpu(GpuRanks **ranks, Queue queue, const Call *call, const void *const *operands,
                       void *const *results, bool *declined);
void ranks_close(GpuRanks *ranks);

/* This process's place among the ranks on its machine, which picks its GPU; 0 alone. Starts no library. */
int ranks_local_index(void);
