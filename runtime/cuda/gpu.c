/* Finding, opening and closing GPUs. xjit shares each one's primary context with other libraries. */
#include "runtime/cuda/gpu.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    OLDEST_SM = 61,

    /* A context took 526 MiB on an H200, with 132 multiprocessors; most of it is their threads' stacks. */
    CONTEXT_BYTES = 130 << 20,
    CONTEXT_BYTES_PER_MULTIPROCESSOR = 3 << 20,
};

xj_status cuda_count(int *count) {
    Driver driver;
    xj_status status = driver_open(&driver, driver_files);
    *count = status ? 0 : driver.device_count;
    return status;
}

static xj_status find_gpu(Driver *driver, int id, int *handle) {
    xj_status status = driver_open(driver, driver_files);
    if (!status && !driver->device_count) return XJ_UNAVAILABLE;
    return status ? status : DRIVER_CALL(driver, cuDeviceGet, handle, id);
}

xj_status cuda_describe(int id, xj_device_info *info) {
    Driver driver;
    int handle = 0;
    size_t total = 0;
    xj_status status = find_gpu(&driver, id, &handle);
    if (!status) status = DRIVER_CALL(&driver, cuDeviceGetName, info->kind, sizeof info->kind, handle);
    if (!status) status = DRIVER_CALL(&driver, cuDeviceTotalMem, &total, handle);
    info->total_bytes = (int64_t)total;
    snprintf(info->vendor, sizeof info->vendor, "NVIDIA");
    return status;
}

int64_t cuda_available_bytes(xj_device *device) {
    if (!gpu_of(device)) {
        Driver driver;
        int handle = 0;
        return find_gpu(&driver, device->id, &handle) ? -1 : driver_free_bytes(&driver, handle);
    }
    size_t available;
    size_t total;
    return driver_of(device)->cuMemGetInfo(&available, &total) ? -1 : (int64_t)available;
}

enum { CONDITIONAL_VERSION = 12040 }; /* the first whose graphs nest loops and branches */

static xj_status choose_target(xj_device *device) {
    static const unsigned attributes[] = {DEVICE_MAJOR, DEVICE_MINOR, DEVICE_MULTIPROCESSORS,
                                          DEVICE_SHARED_BYTES};
    int values[COUNT_OF(attributes)];
    for (int i = 0; i < COUNT_OF(attributes); i++) {
        xj_status status =
            CUDA(device, cuDeviceGetAttribute, &values[i], attributes[i], gpu_of(device)->handle);
        if (status) return status;
    }
    int sm = values[0] * 10 + values[1];
    if (sm < OLDEST_SM)
        return set_error(XJ_UNAVAILABLE,
                         "it is an sm_%d, and xjit needs sm_%d (GTX 10 series) or later. Use the CPU", sm,
                         OLDEST_SM);
    device->sm = sm;
    device->driver_version = driver_of(device)->version;
    device->records_control =
        device->driver_version >= CONDITIONAL_VERSION && driver_of(device)->cuGraphAddNode;
    device->target = target_gpu(sm, device->driver_version, values[2], values[3]);
    return XJ_OK;
}

static xj_status retain_context(xj_device *device) {
    Gpu *gpu = gpu_of(device);
    xj_status status = CUDA(device, cuDevicePrimaryCtxRetain, &gpu->context, gpu->handle);
    if (status) gpu->context = NULL;
    if (status != XJ_OUT_OF_MEMORY) return status;
    int64_t needed =
        CONTEXT_BYTES + (int64_t)CONTEXT_BYTES_PER_MULTIPROCESSOR * device->target.multiprocessors;
    int64_t available = driver_free_bytes(&gpu->driver, gpu->handle);
    return set_error(
        status,
        "out of memory: a CUDA context needs about %s, with %s free of %s. Stop other processes on "
        "the GPU (see nvidia-smi), or use the CPU",
        bytes_text(needed).at, available < 0 ? "less than that" : bytes_text(available).at,
        bytes_text(device->info.total_bytes).at);
}

/* The stream is one that waits for the default stream, where a caller may have filled memory to
 * be wrapped. */
static xj_status start_gpu(xj_device *device) {
    Gpu *gpu = gpu_of(device);
    xj_status status = find_gpu(&gpu->driver, device->id, &gpu->handle);
    if (!status) status = choose_target(device);
    if (!status) status = retain_context(device);
    if (!status) status = cuda_enter(device);
    if (status) return status;
    CudaStream stream = NULL;
    status = CUDA(device, cuStreamCreate, &stream, 0);
    if (!status) device->stream = stream;
    if (!status) status = cuda_try_jit(device);
    return device_leave_with(device, status);
}

xj_status cuda_open(xj_device *device) {
    Gpu *gpu = device->state = heap_alloc(sizeof *gpu);
    if (!gpu) return XJ_OUT_OF_MEMORY;
    gpu->generation = process_generation();
    pthread_mutex_init(&gpu->calls, NULL);

    xj_status status = start_gpu(device);
    if (!status) return XJ_OK;
    cuda_close(device);
    return set_error(status, "cannot use %s (%s): %s", device->info.name, device->info.kind, xj_last_error());
}

void cuda_close(xj_device *device) {
    Gpu *gpu = gpu_of(device);
    if (device->stream && cuda_enter_to_free(device)) {
        solver_close(gpu->solver);
        ranks_close(gpu->ranks);
        if (gpu->setter) gpu->driver.cuModuleUnload(gpu->setter);
        gpu->driver.cuStreamDestroy(device->stream);
        cuda_leave(device);
    }
    if (gpu->context && gpu->generation == process_generation())
        gpu->driver.cuDevicePrimaryCtxRelease(gpu->handle);
    free(gpu);
}

xj_status cuda_enter(xj_device *device) {
    Gpu *gpu = gpu_of(device);
    if (gpu->generation != process_generation())
        return set_error(XJ_DEVICE_LOST,
                         "%s was opened before this process was forked, and CUDA does not survive "
                         "that: fork first, or use the CPU in the child",
                         device->info.name);
    CudaResult lost = gpu->driver.lost;
    if (lost) return driver_status(&gpu->driver, lost, "earlier work");
    return CUDA(device, cuCtxPushCurrent, gpu->context);
}

bool cuda_enter_to_free(xj_device *device) {
    Gpu *gpu = gpu_of(device);
    if (gpu->generation != process_generation() || gpu->driver.cuCtxPushCurrent(gpu->context)) return false;
    gpu->driver.cuStreamSynchronize(device->stream);
    return true;
}

void cuda_leave(xj_device *device) {
    CudaContext ours;
    driver_of(device)->cuCtxPopCurrent(&ours);
}
