/* Opening the CUDA driver, and saying what its errors mean. */
#pragma once

#include "base/text.h"
#include "runtime/cuda/api.h"

#include <stdatomic.h>

#define DRIVER_FIELD(name, suffix, parameters) CudaResult(*name) parameters;

typedef struct {
    DRIVER_FUNCTIONS(DRIVER_FIELD)
    DRIVER_NEWER_FUNCTIONS(DRIVER_FIELD) /* these may be NULL */
    DRIVER_CONDITIONAL_FUNCTIONS(DRIVER_FIELD)
    int version; /* 12040 for CUDA 12.4 */
    int device_count;
    _Atomic CudaResult lost; /* the error that left the GPU unusable */
} Driver;

/* Where the driver is looked for, up to a NULL, unless XJIT_LIBCUDA names its file. */
extern const char *const driver_files[];

/* Opens and starts the first driver that sees a GPU. If there is no driver or no GPU, that is no failure:
 * `device_count` is 0, with a message. */
xj_status driver_open(Driver *driver, const char *const *files);

/* XJ_OK for success. Otherwise sets a message with the cause and the remedy. */
xj_status driver_status(Driver *driver, CudaResult result, const char *function);

#define DRIVER_CALL(driver, function, ...) driver_status(driver, (driver)->function(__VA_ARGS__), #function)

/* A GPU's free memory, or -1, without the context that the driver needs to tell it. */
int64_t driver_free_bytes(Driver *driver, int device);
