/* The CUDA back end's work: memory, copies, launches, and library calls. */
#include "runtime/cuda/gpu.h"

static xj_status allocate(xj_device *device, int64_t bytes, void **memory) {
    CudaAddress address = 0;
    CudaResult result = driver_of(device)->cuMemAlloc(&address, bytes);
    *memory = (void *)address;
    return result == DRIVER_OUT_OF_MEMORY ? XJ_OUT_OF_MEMORY
                                          : driver_status(driver_of(device), result, "cuMemAlloc");
}

static void release(xj_device *device, void *memory, int64_t bytes) {
    (void)bytes;
    if (!cuda_enter_to_free(device)) return;
    driver_of(device)->cuMemFree((CudaAddress)memory);
    cuda_leave(device);
}

static xj_status check_address(xj_device *device, const void *memory) {
    int owner = -1;
    CudaResult result = driver_of(device)->cuPointerGetAttribute(&owner, POINTER_DEVICE, (CudaAddress)memory);
    if (result && result != DRIVER_INVALID_VALUE)
        return driver_status(driver_of(device), result, "cuPointerGetAttribute");
    if (result || owner < 0)
        return set_error(XJ_INVALID_ARGUMENT, "%p is not CUDA memory: copy it with xj_array_from_host",
                         memory);
    if (owner == device->id) return XJ_OK;
    return set_error(XJ_INVALID_ARGUMENT, "%p is memory of cuda:%d, not of %s", memory, owner,
                     device->info.name);
}

/* The driver spins while it waits, unless there are more contexts than processors. */
static xj_status wait_for(Queue queue) { return CUDA(queue.device, cuStreamSynchronize, queue.stream); }

static xj_status copy(Queue queue, void *to, const void *from, int64_t bytes, Direction direction) {
    xj_device *device = queue.device;
    if (direction == ON_DEVICE)
        return CUDA(device, cuMemcpyDtoDAsync, (CudaAddress)to, (CudaAddress)from, bytes, queue.stream);
    xj_status status = direction == TO_HOST
                           ? CUDA(device, cuMemcpyDtoHAsync, to, (CudaAddress)from, bytes, queue.stream)
                           : CUDA(device, cuMemcpyHtoDAsync, (CudaAddress)to, from, bytes, queue.stream);
    return status ? status : wait_for(queue);
}

static xj_status zero(Queue queue, void *memory, int64_t bytes) {
    return CUDA(queue.device, cuMemsetD8Async, (CudaAddress)memory, 0, bytes, queue.stream);
}

/* The word is set from another stream by a copy, since a kernel might find no multiprocessor free. */
static xj_status watch(Queue queue, bool (*interrupted)(void *), void *context, void *stop) {
    Driver *driver = driver_of(queue.device);
    CudaResult result;
    do result = driver->cuStreamQuery(queue.stream);
    while (result == DRIVER_STILL_RUNNING && !interrupted(context));
    if (result != DRIVER_STILL_RUNNING) return driver_status(driver, result, "cuStreamQuery");

    CudaStream aside = NULL;
    xj_status status = CUDA(queue.device, cuStreamCreate, &aside, STREAM_NON_BLOCKING);
    if (status) return status;
    status = copy((Queue){queue.device, aside}, stop, &(uint32_t){1}, sizeof(uint32_t), TO_DEVICE);
    driver->cuStreamDestroy(aside);
    return status ?: wait_for(queue) ?: zero(queue, stop, sizeof(uint32_t));
}

static xj_status order(Queue earlier, void *later) {
    CudaEvent event = NULL;
    xj_status status = CUDA(earlier.device, cuEventCreate, &event, EVENT_UNTIMED);
    if (status) return status;
    status = CUDA(earlier.device, cuEventRecord, event, earlier.stream);
    if (!status) status = CUDA(earlier.device, cuStreamWaitEvent, later, event, 0);
    driver_of(earlier.device)->cuEventDestroy(event);
    return status;
}

static xj_status encode(xj_device *device, const TensorMap *map, char *buffer, void *encoded) {
    uint32_t box[] = {128 / map->element_bytes, map->box_lines, 1, 1}, steps[] = {1, 1, 1, 1};
    return CUDA(device, cuTensorMapEncodeTiled, encoded,
                map->element_bytes == 4   ? MAP_OF_TF32
                : map->element_bytes == 2 ? MAP_OF_U16
                                          : MAP_OF_U8,
                COUNT_OF(box), buffer + map->offset, map->extents, map->strides, box, steps, 0,
                MAP_SWIZZLE_128, MAP_FETCHES_128, 0);
}

static xj_status launch(Queue queue, const Dispatch *dispatch) {
    void *parameters[MAX_KERNEL_BUFFERS + MAX_TENSOR_MAPS];
    _Alignas(128) char maps[MAX_TENSOR_MAPS][128];
    for (int i = 0; i < dispatch->buffer_count; i++) parameters[i] = (void *)&dispatch->buffers[i];
    for (int i = 0; i < dispatch->map_count; i++) {
        const TensorMap *map = &dispatch->maps[i];
        xj_status status = encode(queue.device, map, dispatch->buffers[map->parameter], maps[i]);
        if (status) return status;
        parameters[dispatch->buffer_count + i] = maps[i];
    }
    return CUDA(queue.device, cuLaunchKernel, dispatch->kernel, dispatch->tasks, 1, 1, dispatch->threads, 1,
                1, dispatch->scratch_bytes, queue.stream, parameters, NULL);
}

static xj_status call(Queue queue, const Call *call, const void *const *operands, void *const *results,
                      bool *declined) {
    Gpu *gpu = gpu_of(queue.device);
    pthread_mutex_lock(&gpu->calls);
    xj_status status = op_class(call->op) == CLASS_LINALG
                           ? solver_on_gpu(&gpu->solver, queue, call, operands, results, declined)
                           : ranks_on_gpu(&gpu->ranks, queue, call, operands, results, declined);
    pthread_mutex_unlock(&gpu->calls);
    return status;
}

/* Not during a call, which may itself be short of memory and have led here. */
static void rest(xj_device *device) {
    Gpu *gpu = gpu_of(device);
    if (pthread_mutex_trylock(&gpu->calls)) return;
    if (gpu->solver && cuda_enter_to_free(device)) {
        solver_close(gpu->solver);
        gpu->solver = NULL;
        cuda_leave(device);
    }
    pthread_mutex_unlock(&gpu->calls);
}

static xj_status time_work(Queue queue, Issue issue, void *context, double *ms) {
    xj_device *device = queue.device;
    CudaEvent start = NULL;
    CudaEvent end = NULL;
    float elapsed = 0;
    xj_status status = CUDA(device, cuEventCreate, &start, 0);
    if (!status) status = CUDA(device, cuEventCreate, &end, 0);
    if (!status) status = CUDA(device, cuEventRecord, start, queue.stream);
    if (!status) status = issue(queue, context);
    if (!status) status = CUDA(device, cuEventRecord, end, queue.stream);
    if (!status) status = wait_for(queue);
    if (!status) status = CUDA(device, cuEventElapsedTime, &elapsed, start, end);
    if (start) driver_of(device)->cuEventDestroy(start);
    if (end) driver_of(device)->cuEventDestroy(end);
    *ms = elapsed;
    return status;
}

const Backend cuda_backend = {
    .platform = "cuda",
    .count = cuda_count,
    .describe = cuda_describe,
    .available_bytes = cuda_available_bytes,
    .open = cuda_open,
    .enter = cuda_enter,
    .leave = cuda_leave,
    .allocate = allocate,
    .check_address = check_address,
    .copy = copy,
    .zero = zero,
    .wait = wait_for,
    .order = order,
    .link = cuda_link,
    .load = cuda_load,
    .launch = launch,
    .call = call,
    .record = cuda_record,
    .replay = cuda_replay,
    .record_conditional = cuda_record_conditional,
    .latest = cuda_latest,
    .follow = cuda_follow,
    .watch = watch,
    .time = time_work,
    .release = release,
    .unload = cuda_unload,
    .forget = cuda_forget,
    .rest = rest,
    .close = cuda_close,
};
