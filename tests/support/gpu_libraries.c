/* The device "libraries": the CPU, but with the GPU's solver and collective calls, so that whole programs can
 * run against the stand-ins for cuSOLVER and NCCL. One may be open at a time. */
#include "runtime/calls.h"

#include <stdlib.h>

static GpuSolver *solver;
static GpuRanks *ranks;

static xj_status open_device(xj_device *device) {
    xj_status status = cpu_backend.open(device);
    device->driver_version = (int)strtol(getenv("STANDIN_version") ?: "13000", NULL, 10);
    device->sm = (int)strtol(getenv("STANDIN_sm") ?: "90", NULL, 10);
    return status;
}

static void close_device(xj_device *device) {
    solver_close(solver);
    ranks_close(ranks);
    solver = NULL;
    ranks = NULL;
    if (cpu_backend.close) cpu_backend.close(device);
}

static xj_status call_library(Queue queue, const Call *call, const void *const *operands,
                              void *const *results, bool *declined) {
    if (op_class(call->op) == CLASS_LINALG)
        return solver_on_gpu(&solver, queue, call, operands, results, declined);
    return ranks_on_gpu(&ranks, queue, call, operands, results, declined);
}

__attribute__((constructor)) static void register_libraries(void) {
    static Backend backend;
    backend = cpu_backend;
    backend.platform = "libraries";
    backend.open = open_device;
    backend.close = close_device;
    backend.call = call_library;
    backend_register(&backend);
}
