/* A device, its memory and its arrays, from inside. */
#pragma once

#include "runtime/backend.h"
#include "runtime/pool.h"
#include "runtime/process.h"

#include <stdatomic.h>

enum { MAX_CACHED_BLOCKS = 256 };

typedef struct {
    xj_device *device;
    void *memory;
    int64_t bytes;
} Allocation;

struct xj_device {
    const Backend *backend;
    int id;
    xj_device_info info; /* its counts of bytes are under runtime_lock */
    Target target;
    int driver_version;   /* 0 on the host */
    int sm;               /* the card's own compute capability; the target's is the nearest that LLVM knows */
    bool no_recording;    /* launch every step, even if the back end can replay them */
    bool records_control; /* see Backend's record_conditional, latest and follow */
    void *stream;         /* all work is ordered on it, so freed memory may be reused at once */
    void *state;          /* the back end's */
    Pool *pool;
    void *copier, *copier_code; /* a GPU's kernel for strided copies, once one is needed */
    atomic_int references;      /* the handle, and each array and program; xj_device_close drops one */
    atomic_uint interrupts;
    atomic_bool warned_of_staging, warned_of_cache;

    /* Under runtime_lock. */
    Link arrays, programs;
    Allocation cached[MAX_CACHED_BLOCKS]; /* oldest first */
    int cached_count;
};

struct xj_array {
    Link link;
    xj_device *device;
    void *data;
    int64_t bytes;
    Type type;
    atomic_int references;
    bool wrapped, strided;
    xj_wrap_options wrap;
    Shape strides; /* if it is strided */
};

/* Takes a reference, for xj_array_free to drop. Takes NULL. */
static inline xj_array *array_hold(xj_array *array) {
    if (array) array->references++;
    return array;
}

/* ---- strided.c. Strides are in elements. ---- */

typedef struct {
    char *data;
    Shape strides;
} View;

View view_of(const xj_array *array);
xj_status copy_view(xj_device *device, View to, View from, Type type);
xj_status queue_copy_view(Queue queue, View to, View from, Type type); /* on a device that has been entered */

/* The elements from a view's lowest to its highest. */
typedef struct {
    int64_t first, count;
} Footprint;

Footprint footprint_of(const Shape *shape, const Shape *strides);

/* ---- The rest ---- */

static inline Queue device_queue(xj_device *device) { return (Queue){device, device->stream}; }

/* Brackets the use of a back end. Leave only if entering succeeded. */
static inline xj_status device_enter(xj_device *device) {
    return device->backend->enter ? device->backend->enter(device) : XJ_OK;
}
static inline void device_leave(xj_device *device) {
    if (device->backend->leave) device->backend->leave(device);
}

/* For a single call: `device_enter(device) ?: device_leave_with(device, work(device))`. */
static inline xj_status device_leave_with(xj_device *device, xj_status status) {
    device_leave(device);
    return status;
}

/* Memory aligned to 64 bytes, for work on the device's queues; it may be released while that is under way.
 * Before it fails, it gives back what is cached. `purpose` ("an array") is for the message. */
xj_status device_allocate(xj_device *device, int64_t bytes, const char *purpose, void **memory);
void device_release(xj_device *device, void *memory, int64_t bytes);

/* The same, to be released with the arena. It unwinds on failure. */
void *device_memory(Arena *arena, xj_device *device, int64_t bytes, const char *purpose);

/* If the device has no arrays and no programs, gives back all the memory that it holds. */
void device_rest_if_idle(xj_device *device);

/* An array that is not filled in, on a device that has been entered. */
xj_status array_allocate(xj_device *device, Type type, const char *purpose, xj_array **array);

static inline xj_status queue_copy(Queue queue, void *to, const void *from, int64_t bytes, Direction way) {
    return bytes ? queue.device->backend->copy(queue, to, from, bytes, way) : XJ_OK;
}
static inline xj_status queue_wait(Queue queue) {
    return queue.device->backend->wait ? queue.device->backend->wait(queue) : XJ_OK;
}
