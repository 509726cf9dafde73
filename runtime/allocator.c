/* A device's memory. Freed blocks are kept for the next request of their size, so that a loop which makes and
 * frees arrays stops asking the system. Nothing is reserved ahead, and an idle device keeps nothing. */
#include "runtime/frame.h"

#include <string.h>

enum {
    GRANULE = 256,
    MAX_CACHED_BYTES = 1 << 30,
    SLACK_BYTES = 16 << 20, /* what may stay cached while new memory is taken, and so add to the peak */
};

static Allocation take_cached(xj_device *device, int index) {
    Allocation block = device->cached[index];
    memmove(&device->cached[index], &device->cached[index + 1],
            (--device->cached_count - index) * sizeof block);
    device->info.cached_bytes -= block.bytes;
    return block;
}

/* Gives back the oldest blocks, until no more than `bytes` are cached. */
static void trim(xj_device *device, int64_t bytes) {
    for (;;) {
        runtime_lock();
        Allocation block = device->info.cached_bytes > bytes ? take_cached(device, 0) : (Allocation){0};
        runtime_unlock();
        if (!block.memory) return;
        device->backend->release(device, block.memory, block.bytes);
    }
}

static void count_allocated(xj_device *device, int64_t bytes) {
    device->info.allocated_bytes += bytes;
    device->info.peak_bytes = MAX(device->info.peak_bytes, device->info.allocated_bytes);
}

static void *reuse(xj_device *device, int64_t bytes) {
    runtime_lock();
    int index = device->cached_count - 1;
    while (index >= 0 && device->cached[index].bytes != bytes) index--;
    void *memory = index >= 0 ? take_cached(device, index).memory : NULL;
    if (memory) count_allocated(device, bytes);
    runtime_unlock();
    return memory;
}

static void release_unused(xj_device *device) {
    frames_free_idle(device);
    if (device->backend->rest) device->backend->rest(device);
    trim(device, 0);
}

static xj_status out_of_memory(xj_device *device, int64_t bytes, const char *purpose) {
    int64_t available = device->backend->available_bytes(device);
    runtime_lock();
    int64_t held = device->info.allocated_bytes;
    runtime_unlock();
    return set_error(
        XJ_OUT_OF_MEMORY, "out of memory on %s: %s needs %s, with %s free of %s (xjit holds %s). %s",
        device->info.name, purpose, bytes_text(bytes).at,
        available < 0 ? "an unknown amount" : bytes_text(available).at,
        bytes_text(device->info.total_bytes).at, bytes_text(held).at,
        device->backend->host_memory
            ? "Use smaller arrays, or free others"
            : "Use smaller arrays, stop other processes on the GPU (see nvidia-smi), or use the CPU");
}

xj_status device_allocate(xj_device *device, int64_t bytes, const char *purpose, void **memory) {
    int64_t rounded = round_up(bytes, GRANULE);
    *memory = bytes ? reuse(device, rounded) : NULL;
    if (*memory || !bytes) return XJ_OK;

    trim(device, SLACK_BYTES);
    xj_status status = device->backend->allocate(device, rounded, memory);
    if (status == XJ_OUT_OF_MEMORY) {
        release_unused(device);
        status = device->backend->allocate(device, rounded, memory);
    }
    if (status) {
        *memory = NULL;
        return status == XJ_OUT_OF_MEMORY ? out_of_memory(device, bytes, purpose) : status;
    }
    runtime_lock();
    count_allocated(device, rounded);
    runtime_unlock();
    return XJ_OK;
}

void device_release(xj_device *device, void *memory, int64_t bytes) {
    if (!memory) return;
    Allocation block = {device, memory, round_up(bytes, GRANULE)};
    runtime_lock();
    Allocation oldest = device->cached_count == MAX_CACHED_BLOCKS ? take_cached(device, 0) : (Allocation){0};
    device->cached[device->cached_count++] = block;
    device->info.allocated_bytes -= block.bytes;
    device->info.cached_bytes += block.bytes;
    bool excess = device->info.cached_bytes > MAX_CACHED_BYTES;
    runtime_unlock();
    if (oldest.memory) device->backend->release(device, oldest.memory, oldest.bytes);
    if (excess) trim(device, MAX_CACHED_BYTES);
}

static void release_allocation(void *object) {
    const Allocation *block = object;
    device_release(block->device, block->memory, block->bytes);
}

void *device_memory(Arena *arena, xj_device *device, int64_t bytes, const char *purpose) {
    Allocation *block = arena_copy(arena, &(Allocation){device, NULL, bytes}, sizeof *block);
    arena_defer(arena, release_allocation, block);
    fail_unless_ok(device_allocate(device, bytes, purpose, &block->memory));
    return block->memory;
}

void device_rest_if_idle(xj_device *device) {
    runtime_lock();
    bool idle = device->arrays.next == &device->arrays && device->programs.next == &device->programs;
    runtime_unlock();
    if (idle) release_unused(device);
}

xj_status xj_device_release_cached(xj_device *device) {
    if (!device) return NULL_ARGUMENT("the device");
    release_unused(device);
    return XJ_OK;
}

xj_status xj_device_reset_peak(xj_device *device) {
    if (!device) return NULL_ARGUMENT("the device");
    runtime_lock();
    device->info.peak_bytes = device->info.allocated_bytes;
    runtime_unlock();
    return XJ_OK;
}
