/* Finds the driver at run time, and turns each way in which it can be missing or broken into a message. */
#include "runtime/cuda/driver.h"
#include "runtime/shared_library.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OLDEST_VERSION = 11000 };

/* WSL2's goes first. A Linux driver that is installed there sees no GPU, and cuSOLVER and NCCL would take it
 * too, if it were the first of that name to be loaded. */
const char *const driver_files[] = {"/usr/lib/wsl/lib/libcuda.so.1", "libcuda.so.1", NULL};

static const char STUB[] =
    "this libcuda.so.1 is the CUDA toolkit's stub, not the driver. Take the stubs folder out "
    "of LD_LIBRARY_PATH, or set XJIT_LIBCUDA to the driver's file";

static const struct {
    CudaResult result;
    xj_status status;
    const char *meaning;
} meanings[] = {
    {DRIVER_OUT_OF_MEMORY, XJ_OUT_OF_MEMORY,
     "the GPU is out of memory. Stop other processes on it (see nvidia-smi), or use the CPU"},
    {DRIVER_NOT_INITIALIZED, XJ_UNAVAILABLE,
     "a process cannot use CUDA if it was forked from one that had. Fork first, or start a new program"},
    {DRIVER_IS_STUB, XJ_UNAVAILABLE, STUB},
    {DRIVER_DEVICE_BUSY, XJ_UNAVAILABLE,
     "the GPU is reserved for another process. Wait for it, or see its compute mode in nvidia-smi"},
    {DRIVER_BAD_MEMORY, XJ_DEVICE_LOST, "the GPU's memory is faulty: see nvidia-smi -q"},
    {DRIVER_INVALID_PTX, XJ_DEVICE_ERROR, "the driver rejected xjit's code. Please report this"},
    {DRIVER_NO_JIT, XJ_UNAVAILABLE,
     "the driver's libnvidia-ptxjitcompiler.so.1 is missing. Reinstall the driver; give a container all of "
     "it"},
    {DRIVER_PTX_TOO_NEW, XJ_UNAVAILABLE,
     "the driver's JIT library is older than its libcuda. Reinstall the driver"},
    {DRIVER_JIT_DISABLED, XJ_UNAVAILABLE, "the driver's JIT is turned off. Unset CUDA_DISABLE_PTX_JIT"},
    {DRIVER_CONTAINED, XJ_DEVICE_LOST,
     "the GPU has a hardware fault, or another's memory was misused over NVLink: see nvidia-smi -q and "
     "dmesg"},
    {DRIVER_OUT_OF_RESOURCES, XJ_DEVICE_ERROR,
     "a kernel needs more registers than the GPU has. Please report this; a lower fusion level may avoid it"},
    {DRIVER_TIMEOUT, XJ_DEVICE_LOST,
     "the display's watchdog stopped a long kernel. Use smaller arrays, or a GPU that drives no display"},
    {DRIVER_NOT_READY, XJ_UNAVAILABLE, "the GPUs are not ready. Start nvidia-fabricmanager"},
    {DRIVER_MISMATCH, XJ_UNAVAILABLE,
     "libcuda and the kernel's NVIDIA module differ in version. Reboot, or reinstall the driver"},
    {DRIVER_NO_COMPATIBILITY, XJ_UNAVAILABLE,
     "this GPU cannot use a forward-compatibility libcuda. Take cuda/compat out of the library path"},
    {DRIVER_MPS_TERMINATED, XJ_DEVICE_LOST, "the MPS server has cut this process off: see its log"},
    {DRIVER_EXTERNAL_DEVICE, XJ_DEVICE_LOST, "a device that shares data with the GPU has failed: see dmesg"},
    {DRIVER_UNKNOWN, XJ_DEVICE_ERROR,
     "the driver gave no reason. After a suspend or an update, reload the nvidia_uvm module or reboot"},
};

static bool is_fault(CudaResult result) {
    return result == DRIVER_ILLEGAL_ADDRESS || result == DRIVER_ASSERTION ||
           result == DRIVER_TENSOR_MEMORY_LEAK ||
           (result >= DRIVER_FIRST_FAULT && result <= DRIVER_LAST_FAULT);
}

xj_status driver_status(Driver *driver, CudaResult result, const char *function) {
    if (!result) return XJ_OK;
    xj_status status = is_fault(result) ? XJ_DEVICE_LOST : XJ_DEVICE_ERROR;
    const char *meaning = is_fault(result)
                              ? "a kernel faulted. Check that wrapped memory is large enough and "
                                "still allocated; if it is, please report this"
                              : "run `xjit doctor` to test the set-up";
    for (int i = 0; i < COUNT_OF(meanings); i++) {
        if (meanings[i].result != result) continue;
        status = meanings[i].status;
        meaning = meanings[i].meaning;
    }
    const char *name = NULL;
    if (driver->cuGetErrorName(result, &name) || !name) name = "an error";
    if (status == XJ_DEVICE_LOST) driver->lost = result;
    return set_error(status, "%s failed with %s (%u): %s%s", function, name, result, meaning,
                     status == XJ_DEVICE_LOST ? ". The GPU is unusable until this process ends" : "");
}

/* Opens the first of the files that loads, and steps past it. It stays open for good: a driver that has
 * started cannot be unloaded. */
static void *open_next(const char *const **files, Phrase *problem) {
    while (**files) {
        void *library = dlopen(*(*files)++, RTLD_LAZY | RTLD_LOCAL);
        if (library) return library;
        *problem = phrase_printf("%s", dlerror());
    }
    return NULL;
}

static xj_status start(Driver *driver, void *library) {
#define NEEDED(name, suffix, parameters) {#name #suffix, (void *)&driver->name, false},
#define OPTIONAL(name, suffix, parameters) {#name #suffix, (void *)&driver->name, true},
    const LibrarySymbol symbols[] = {DRIVER_FUNCTIONS(NEEDED) DRIVER_NEWER_FUNCTIONS(OPTIONAL)
                                         DRIVER_CONDITIONAL_FUNCTIONS(OPTIONAL){0}};
    memset(driver, 0, sizeof *driver);
    const char *missing = find_symbols(library, symbols);
    CudaResult result = driver->cuDriverGetVersion ? driver->cuDriverGetVersion(&driver->version) : 0;
    if (result == DRIVER_IS_STUB) return set_error(XJ_UNAVAILABLE, STUB);
    if (driver->version && driver->version < OLDEST_VERSION)
        return set_error(XJ_UNAVAILABLE,
                         "the NVIDIA driver is for CUDA %d.%d: update it to one for 11.0 or later",
                         driver->version / 1000, driver->version % 1000 / 10);
    if (missing)
        return set_error(XJ_UNAVAILABLE, "the CUDA driver's library lacks %s: reinstall the driver", missing);
    if (result) return driver_status(driver, result, "cuDriverGetVersion");

    result = driver->cuInit(0);
    if (result && result != DRIVER_NO_DEVICE) return driver_status(driver, result, "cuInit");
    xj_status status = result ? XJ_OK : DRIVER_CALL(driver, cuDeviceGetCount, &driver->device_count);
    if (status || driver->device_count) return status;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    set_error(XJ_UNAVAILABLE, "the NVIDIA driver sees no GPU: %s",
              visible ? phrase_printf("CUDA_VISIBLE_DEVICES is '%s'. Unset it, or use the CPU", visible).at
                      : "check with nvidia-smi, or use the CPU");
    return XJ_OK;
}

xj_status driver_open(Driver *driver, const char *const *files) {
    memset(driver, 0, sizeof *driver);
    const char *named[] = {secure_getenv("XJIT_LIBCUDA"), NULL};
    bool overridden = named[0] && *named[0];
    Phrase problem = {0};
    if (overridden) files = named;
    void *first = open_next(&files, &problem);
    if (first) {
        xj_status status = start(driver, first);
        for (void *other; (status || !driver->device_count) && (other = open_next(&files, &problem));) {
            status = start(driver, other);
            if (status || !driver->device_count) status = start(driver, first); /* for its message */
        }
        return status;
    }

    set_error(
        XJ_UNAVAILABLE,
        "there is no NVIDIA driver (%s): install one, start a container with --gpus all, or set XJIT_LIBCUDA "
        "to the driver's libcuda.so.1. No CUDA toolkit is needed",
        problem.at);
    bool has_gpu = access("/dev/nvidiactl", F_OK) == 0;
    return overridden || has_gpu ? XJ_UNAVAILABLE : XJ_OK;
}

/* NVML comes with the driver. */
int64_t driver_free_bytes(Driver *driver, int device) {
    const char *const *files =
        (const char *[]){"/usr/lib/wsl/lib/libnvidia-ml.so.1", "libnvidia-ml.so.1", NULL};
    struct Memory {
        unsigned long long total, free, used;
    } memory;
    unsigned (*init)(void);
    unsigned (*find)(const char *bus, void **gpu);
    unsigned (*measure)(void *gpu, struct Memory *memory);
    unsigned (*shut_down)(void);

    const LibrarySymbol symbols[] = {{"nvmlInit_v2", (void *)&init},
                                     {"nvmlDeviceGetHandleByPciBusId_v2", (void *)&find},
                                     {"nvmlDeviceGetMemoryInfo", (void *)&measure},
                                     {"nvmlShutdown", (void *)&shut_down},
                                     {0}};
    char bus[32];
    void *library = open_next(&files, &(Phrase){0});
    if (!library || find_symbols(library, symbols) || driver->cuDeviceGetPCIBusId(bus, sizeof bus, device) ||
        init())
        return -1;
    void *gpu = NULL;
    bool known = !find(bus, &gpu) && !measure(gpu, &memory);
    shut_down();
    return known ? (int64_t)memory.free : -1;
}
