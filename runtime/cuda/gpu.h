/* An open GPU, for the files of the CUDA back end. The functions are those of Backend, by the same names. */
#pragma once

#include "runtime/calls.h"
#include "runtime/cuda/driver.h"

#include <pthread.h>

typedef struct {
    Driver driver;
    int handle;
    CudaContext context;
    unsigned generation; /* of the process that opened it */

    pthread_mutex_t calls; /* guards these three */
    CudaModule setter;     /* of graphs' conditions */
    GpuSolver *solver;
    GpuRanks *ranks;
} Gpu;

static inline Gpu *gpu_of(const xj_device *device) { return device->state; }
static inline Driver *driver_of(const xj_device *device) { return &gpu_of(device)->driver; }

#define CUDA(device, function, ...) DRIVER_CALL(driver_of(device), function, __VA_ARGS__)

xj_status cuda_count(int *count);
xj_status cuda_describe(int id, xj_device_info *info);
int64_t cuda_available_bytes(xj_device *device);
xj_status cuda_open(xj_device *device);
void cuda_close(xj_device *device);
xj_status cuda_enter(xj_device *device);
void cuda_leave(xj_device *device);

/* Enters in order to free something, once the work under way has ended. If it cannot, the thing is beyond
 * reach: in a forked child, or with the driver shutting down. */
bool cuda_enter_to_free(xj_device *device);

xj_status cuda_link(xj_device *device, Arena *arena, PlanKernel *kernel);
xj_status cuda_load(xj_device *device, const Plan *plan, void **kernels, void **code);
void cuda_unload(xj_device *device, void *code);

void *cuda_record(xj_device *device, Issue issue, void *context);
xj_status cuda_record_conditional(Queue queue, const Conditional *conditional);
xj_status cuda_latest(Queue queue, void **node);
xj_status cuda_follow(Queue queue, void **nodes, int count);
xj_status cuda_replay(Queue queue, void *recording);
void cuda_forget(xj_device *device, void *recording);

/* Has the driver compile a trivial kernel, which loads its JIT and shows that it works. */
xj_status cuda_try_jit(xj_device *device);
