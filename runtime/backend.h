/* What a kind of device must do. The executor does not know which one it drives. */
#pragma once

#include "runtime/plan.h"
#include "runtime/target.h"

/* Where work is ordered: on a device, in one of its streams. */
typedef struct {
    xj_device *device;
    void *stream; /* NULL on the host */
} Queue;

typedef enum { TO_DEVICE, TO_HOST, ON_DEVICE } Direction;

enum { WORKER_SCRATCH_ALIGNMENT = 1024 };

/* A launch, with its buffers' addresses filled in. */
typedef struct {
    void *kernel; /* from `load`: on the host, a CpuKernel */
    void **buffers;
    int buffer_count, map_count;
    const TensorMap *maps;
    int64_t tasks, work;
    int threads;
    int64_t scratch_bytes;
    char *scratch; /* on the host: for each thread of the pool, `scratch_stride` bytes */
    int64_t scratch_stride;
} Dispatch;

/* A function that kernels on the host may call. */
typedef struct {
    const char *name;
    void *address;
} Symbol;

/* Starts work on a queue. */
typedef xj_status (*Issue)(Queue queue, void *context);

/* A loop or a branch that the device decides by itself. */
typedef struct {
    const void *flag; /* a bool */
    const void *stop; /* of a loop: a u32 that ends it, unless it is 0. NULL for a branch */
    Issue issue;
    void *parts[2]; /* its contexts: a loop's body, which sets the flag anew; or a branch's arms */
} Conditional;

/* Functions marked "?" may be NULL. */
typedef struct Backend {
    const char *platform;
    bool host_memory; /* then its work has ended when a call returns */
    bool interprets;

    /* ---- Before a device is open ---- */

    /* ? Where there is none, it sets 0 and a message; it fails only if there are some that cannot be used.
     * Without it there is one, and `describe` judges an id. */
    xj_status (*count)(int *count);
    xj_status (*describe)(int id, xj_device_info *info); /* its kind, vendor and total memory */
    int64_t (*available_bytes)(xj_device *device); /* -1 if unknown; it has been entered, or has only an id */

    /* ? Sets the device's `target`, and any `stream` and `state`. Cleans up after a failure. */
    xj_status (*open)(xj_device *device);

    /* ---- Between `enter` and `leave` ---- */

    xj_status (*enter)(xj_device *device); /* ? makes it this thread's; calls may nest */
    void (*leave)(xj_device *device);      /* ? */

    xj_status (*allocate)(xj_device *device, int64_t bytes, void **memory); /* no message if out of room */
    xj_status (*check_address)(xj_device *device, const void *memory);      /* ? of the caller's memory */

    /* Host memory is free for other use when these return. */
    xj_status (*copy)(Queue queue, void *to, const void *from, int64_t bytes, Direction direction);
    xj_status (*zero)(Queue queue, void *memory, int64_t bytes);
    xj_status (*wait)(Queue queue);                 /* ? */
    xj_status (*order)(Queue earlier, void *later); /* ? another stream's next work follows this one's */

    /* ? Replaces module_compile's code by what `load` takes. Threads do so at once. */
    xj_status (*link)(xj_device *device, Arena *arena, PlanKernel *kernel);

    /* Sets a handle for each of the plan's kernels, and `code` for `unload`, even if it fails. */
    xj_status (*load)(xj_device *device, const Plan *plan, void **kernels, void **code);
    const Symbol *symbols; /* ? up to one with no name */

    xj_status (*launch)(Queue queue, const Dispatch *dispatch);

    /* ? Makes a call on the device. It sets `declined`, and a message, for one to be made on the host. */
    xj_status (*call)(Queue queue, const Call *call, const void *const *operands, void *const *results,
                      bool *declined);

    /* ? Records launches, copies and zeros, to be replayed at less cost; or returns NULL. */
    void *(*record)(xj_device *device, Issue issue, void *context);
    xj_status (*replay)(Queue queue, void *recording);

    /* ? If `open` set `records_control`. What is recorded next follows only the nodes last given to `follow`.
     */
    xj_status (*record_conditional)(Queue queue, const Conditional *conditional);
    xj_status (*latest)(Queue queue, void **node);
    xj_status (*follow)(Queue queue, void **nodes, int count);

    /* ? Waits, where kernels cannot see the host's memory. Once `interrupted` holds, the u32 at `stop` is 1
     * until the work has ended. */
    xj_status (*watch)(Queue queue, bool (*interrupted)(void *), void *context, void *stop);

    /* ? The milliseconds that the device takes over some work. */
    xj_status (*time)(Queue queue, Issue issue, void *context, double *ms);

    /* ---- At any time, even with work under way or the device lost. They leave the last error alone. ---- */

    void (*release)(xj_device *device, void *memory, int64_t bytes);
    void (*unload)(xj_device *device, void *code);
    void (*forget)(xj_device *device, void *recording);
    void (*rest)(xj_device *device);  /* ? frees what libraries keep between calls */
    void (*close)(xj_device *device); /* ? */
} Backend;

extern const Backend cpu_backend, interp_backend, cuda_backend;

/* The `load` and `unload` of x86 object files, in cpu/loader.c. */
xj_status load_objects(xj_device *device, const Plan *plan, void **kernels, void **code);
void unload_objects(xj_device *device, void *code);

/* Lets xj_device_open find one more, by its platform; call it before any thread opens a device. One that runs
 * x86 code can be a copy of cpu_backend with its own `platform`, `open`, `symbols` and `launch`. */
void backend_register(const Backend *backend);
