/* ---- Devices, arrays and programs ---- */
#pragma once

#include "xjit/types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Handles may be freed in any order, and the functions that free them take NULL. A function that makes one
 * leaves NULL on failure. Fill a struct that receives information with XJ_INIT first. */

/* -- Devices -- */

typedef struct xj_device_options {
    size_t size;
    int threads; /* on the host; by default XJIT_THREADS, else all that affinity and quota allow */
} xj_device_options;

/* What xj_device_open calls. It fails if the library is older than `header_version`. */
xj_status xj_device_open_versioned(int header_version, const char *name, const xj_device_options *options,
                                   xj_device **device);

/* Opens "cpu", "cuda", "cuda:N", "interp" (the slow reference), or "auto": a working GPU, else the CPU, with
 * a warning if a GPU is present but unusable. NULL means XJIT_DEVICE, or "auto" if that is not set. */
static inline xj_status xj_device_open(const char *name, xj_device **device) {
    return xj_device_open_versioned(XJ_VERSION, name, NULL, device);
}

/* The same, with options. */
static inline xj_status xj_device_open_with(const char *name, const xj_device_options *options,
                                            xj_device **device) {
    return xj_device_open_versioned(XJ_VERSION, name, options, device);
}

/* The device lasts until its arrays and programs have been freed too. */
void xj_device_close(xj_device *device);

typedef struct xj_device_info {
    size_t size;
    char name[32];     /* as xj_device_open takes it: "cuda:1" */
    char platform[16]; /* "cpu", "cuda" or "interp" */
    int id;            /* among the devices of its platform */
    char kind[128];    /* "NVIDIA H200" */
    char vendor[32];
    int threads;             /* on the host */
    bool automatic;          /* whether "auto" chose it */
    int64_t total_bytes;     /* of the device's memory */
    int64_t available_bytes; /* of those, what no process holds; -1 if that is not known */
    int64_t allocated_bytes; /* in live arrays, and the constants and scratch of programs */
    int64_t peak_bytes;      /* the most that has been allocated at once */
    int64_t cached_bytes;    /* freed, and kept for reuse */
} xj_device_info;

/* Describes an open device. */
xj_status xj_device_get_info(xj_device *device, xj_device_info *info);

/* Calls `visit` for each device of this machine. It opens none, and so takes no GPU memory. */
xj_status xj_device_list(void (*visit)(const xj_device_info *info, void *user), void *user);

/* Calls `visit` for each live array of the device, newest first. */
xj_status xj_device_list_arrays(xj_device *device, void (*visit)(const xj_array *array, void *user),
                                void *user);

/* Sets the peak to what is allocated now. */
xj_status xj_device_reset_peak(xj_device *device);

/* Gives back freed memory that was kept for reuse, and the scratch of programs that are not running. */
xj_status xj_device_release_cached(xj_device *device);

/* Waits for all the work that has been started. */
xj_status xj_device_wait(xj_device *device);

/* Ends the runs in progress with XJ_INTERRUPTED, between steps or loop turns. Their outputs are then
 * unspecified. Later runs are not affected. Safe in a signal handler. */
void xj_device_interrupt(xj_device *device);

/* -- Arrays: dense and row-major -- */

/* An array of zeros. */
xj_status xj_array_new(xj_device *device, xj_dtype dtype, xj_shape shape, xj_array **array);

/* An array that holds a copy of `data`. */
xj_status xj_array_from_host(xj_device *device, xj_dtype dtype, xj_shape shape, const void *data,
                             xj_array **array);

typedef struct xj_wrap_options {
    size_t size;
    bool read_only;              /* refuse to write to it */
    void (*release)(void *user); /* called when the array no longer needs the memory; not on failure */
    void *user;
} xj_wrap_options;

/* An array over the caller's memory on that device, which must be aligned to its element and outlast the
 * array. A run copies memory that is not aligned to 16 bytes. */
xj_status xj_array_wrap(xj_device *device, xj_dtype dtype, xj_shape shape, void *data,
                        const xj_wrap_options *options, xj_array **array);

/* Safe while a GPU is still working on the array. */
void xj_array_free(xj_array *array);

/* These copy all the elements, after earlier runs. `bytes` must be the array's size. */
xj_status xj_array_to_host(const xj_array *array, void *data, size_t bytes);
xj_status xj_array_write(xj_array *array, const void *data, size_t bytes);

/* What an array is. */
xj_dtype xj_array_dtype(const xj_array *array);
xj_shape xj_array_shape(const xj_array *array);
size_t xj_array_bytes(const xj_array *array);
xj_device *xj_array_device(const xj_array *array);

/* The elements' address on the array's device. Call xj_device_wait before touching them. */
void *xj_array_data(const xj_array *array);

struct DLManagedTensor;
struct DLManagedTensorVersioned;

/* Shares the array's memory, once earlier runs have ended, until the tensor's deleter is called. */
xj_status xj_array_to_dlpack(xj_array *array, struct DLManagedTensorVersioned **tensor);
xj_status xj_array_to_dlpack_unversioned(xj_array *array, struct DLManagedTensor **tensor);

/* Wraps a dense, row-major tensor that is on `device`. On success the array owns the tensor. */
xj_status xj_array_from_dlpack(xj_device *device, struct DLManagedTensorVersioned *tensor, xj_array **array);
xj_status xj_array_from_dlpack_unversioned(xj_device *device, struct DLManagedTensor *tensor,
                                           xj_array **array);

/* -- Programs -- */

/* Compiles the graph, or reports the first failure in building it. The graph may then be freed. */
xj_status xj_compile(xj_graph *graph, xj_device *device, const xj_compile_options *options,
                     xj_program **program);

/* No thread may be running it. */
void xj_program_free(xj_program *program);

/* A program's inputs, in the order declared. Past the last: NULL, XJ_DTYPE_DEFAULT and a scalar's shape. */
int xj_program_input_count(const xj_program *program);
const char *xj_program_input_name(const xj_program *program, int index);
xj_dtype xj_program_input_dtype(const xj_program *program, int index);
xj_shape xj_program_input_shape(const xj_program *program, int index);

/* Its outputs, likewise. */
int xj_program_output_count(const xj_program *program);
const char *xj_program_output_name(const xj_program *program, int index);
xj_dtype xj_program_output_dtype(const xj_program *program, int index);
xj_shape xj_program_output_shape(const xj_program *program, int index);

/* Allocates each output that is NULL, and writes into each that is not. An output may be an input too: an
 * update in place. It may return before a GPU has finished; reading an array waits. Many threads may run one
 * program at once. On failure, outputs that were NULL stay so. */
xj_status xj_run(xj_program *program, xj_array *const *inputs, int input_count, xj_array **outputs,
                 int output_count);

typedef struct xj_run_options {
    size_t size;
    void *stream; /* a CUstream on which the work is ordered; cudaStreamLegacy names the default one */
    bool wait;    /* return only when the work has ended */
} xj_run_options;

/* The same, with options. */
xj_status xj_run_with(xj_program *program, xj_array *const *inputs, int input_count, xj_array **outputs,
                      int output_count, const xj_run_options *options);

/* -- The set-up -- */

/* Compiled programs are kept in XJIT_CACHE_DIR, or else xjit/ under XDG_CACHE_HOME or ~/.cache. */
typedef struct xj_cache_info {
    size_t size;
    char directory[4096];
    int64_t entries, bytes;
    int64_t limit_bytes; /* past this, the entries that were used longest ago are removed */
} xj_cache_info;

/* Fails, with the reason, if the folder cannot be used. */
xj_status xj_cache_get_info(xj_cache_info *info);

/* Removes every entry, and no other file. */
xj_status xj_cache_clear(void);

typedef enum xj_health {
    XJ_HEALTH_OK,
    XJ_HEALTH_ABSENT, /* an optional part is not installed */
    XJ_HEALTH_FAILED
} xj_health;

typedef struct xj_check {
    size_t size;
    const char *part; /* "cpu", "lapack", "driver", "cuda:0", "cuda:0 cusolver", "cache", ... */
    xj_health health;
    const char *detail; /* what was found; or the cause and the remedy */
} xj_check;

/* Tries each part of the set-up for real, and calls `report` for each. Returns XJ_UNAVAILABLE if any failed.
 */
xj_status xj_doctor(void (*report)(const xj_check *check, void *user), void *user);

#ifdef __cplusplus
}
#endif
