/* A stand-in for libcuda.so.1 and libnvidia-ml.so.1. Its memory is the host's and its work is done at once,
 * but its kernels compute nothing. It ends the process when it is used as the real driver may not be. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cuda/api.h"
#include "tests/standin/driver.h"

// NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter)
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define DECLARE(name, suffix, parameters) CudaResult name##suffix parameters;
DRIVER_FUNCTIONS(DECLARE)

enum { INVALID_DEVICE = 101, MAX_GPUS = 8, MIB = 1 << 20 };

typedef enum { MEMORY, STREAM, EVENT, LINKER, MODULE, GRAPH, REPLAY } Kind;

typedef struct Object {
    struct Object *next;
    Kind kind;
    char *data; /* memory, or PTX */
    size_t bytes;
    char *log;
    bool capturing;
    long launches; /* that were captured */
    unsigned shared_bytes, parameters;
} Object;

Standin standin;
static Object *objects;
static int contexts[MAX_GPUS];
static pid_t started_in;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local int pushed;

static long setting(const char *variable, long otherwise) {
    const char *text = getenv(variable);
    return text ? strtol(text, NULL, 10) : otherwise;
}

__attribute__((constructor)) static void read_settings(void) {
#define READ(name, value) standin.name = setting("STANDIN_" #name, value);
    STANDIN_SETTINGS(READ)
}

static void demand(bool truth, const char *rule) {
    if (truth) return;
    fprintf(stderr, "the driver was misused: %s\n", rule);
    abort();
}
#define DEMAND(truth) demand(truth, #truth)

static void unlock(const int *unused) { pthread_mutex_unlock(&lock); }
#define LOCKED __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&lock)

static CudaResult planned_failure(void) {
    if (standin.every_result) return standin.every_result;
    if (started_in && started_in != getpid()) return DRIVER_NOT_INITIALIZED;
    return standin.fail_after >= 0 && standin.fail_after-- == 0 ? DRIVER_UNKNOWN : 0;
}

#define MAY_FAIL                            \
    LOCKED;                                 \
    CudaResult failure = planned_failure(); \
    if (failure) return failure

#define IN_CONTEXT      \
    DEMAND(pushed > 0); \
    MAY_FAIL

static void *make(Kind kind) {
    Object *object = calloc(1, sizeof *object);
    DEMAND(object != NULL);
    *object = (Object){.next = objects, .kind = kind};
    standin.objects++;
    return objects = object;
}

static Object *find(const void *handle, Kind kind) {
    Object *object = objects;
    while (object && (object != handle || object->kind != kind)) object = object->next;
    return object;
}

static Object *live(const void *handle, Kind kind) {
    Object *object = find(handle, kind);
    DEMAND(object != NULL);
    return object;
}

static Object *memory_holding(CudaAddress address, size_t bytes) {
    for (Object *object = objects; object; object = object->next) {
        CudaAddress start = (CudaAddress)object->data;
        if (object->kind == MEMORY && address >= start && address + bytes <= start + object->bytes)
            return object;
    }
    return NULL;
}

static void remove_object(Object *object) {
    Object **link = &objects;
    while (*link != object) link = &(*link)->next;
    *link = object->next;
    standin.objects--;
    if (object->kind == MEMORY) standin.bytes -= (long)object->bytes;
    free(object->data);
    free(object);
}

static CudaResult destroy(const void *handle, Kind kind) {
    LOCKED;
    DEMAND(pushed > 0 && started_in == getpid());
    remove_object(live(handle, kind));
    return standin.every_result;
}

static void note(char letter, CudaStream stream) {
    size_t length = strlen(standin.order);
    if (length + 1 == sizeof standin.order) memmove(standin.order, standin.order + 1, length--);
    standin.order[length] = (char)(find(stream, STREAM) ? letter : letter - 'a' + 'A');
}

static long free_bytes(int gpu) {
    if (gpu < standin.full_gpus) return 100L * MIB;
    return (standin.free_mib - (contexts[gpu] ? STANDIN_CONTEXT_MIB : 0)) * MIB - standin.bytes;
}

static int current_gpu(void) {
    int gpu = 0;
    while (!contexts[gpu]) gpu++;
    return gpu;
}

/* ---- Devices and contexts ---- */

CudaResult cuDriverGetVersion(int *version) {
    MAY_FAIL;
    *version = (int)standin.version;
    return 0;
}

CudaResult cuInit(unsigned flags) {
    MAY_FAIL;
    started_in = getpid();
    return standin.gpus ? standin.init_result : DRIVER_NO_DEVICE;
}

CudaResult cuGetErrorName(CudaResult result, const char **name) {
    if (standin.every_result == DRIVER_IS_STUB) return DRIVER_IS_STUB;
    *name = "CUDA_ERROR_OF_THE_STAND_IN";
    return 0;
}

CudaResult cuDeviceGetCount(int *count) {
    MAY_FAIL;
    *count = (int)standin.gpus;
    return 0;
}

CudaResult cuDeviceGet(int *device, int ordinal) {
    MAY_FAIL;
    *device = ordinal;
    return ordinal < standin.gpus ? 0 : INVALID_DEVICE;
}

CudaResult cuDeviceGetName(char *name, int size, int device) {
    MAY_FAIL;
    snprintf(name, size, "Stand-in sm_%ld", standin.sm);
    return 0;
}

CudaResult cuDeviceGetPCIBusId(char *id, int size, int device) {
    MAY_FAIL;
    snprintf(id, size, "%d", device);
    return 0;
}

CudaResult cuDeviceGetAttribute(int *value, unsigned attribute, int device) {
    MAY_FAIL;
    switch (attribute) {
    case DEVICE_MAJOR: *value = (int)standin.sm / 10; return 0;
    case DEVICE_MINOR: *value = (int)standin.sm % 10; return 0;
    case DEVICE_MULTIPROCESSORS: *value = 132; return 0;
    case DEVICE_SHARED_BYTES: *value = (standin.sm < 70 ? 48 : standin.sm == 90 ? 227 : 99) << 10; return 0;
    default: return DRIVER_INVALID_VALUE;
    }
}

CudaResult cuDeviceTotalMem_v2(size_t *bytes, int device) {
    MAY_FAIL;
    *bytes = (size_t)STANDIN_TOTAL_MIB * MIB;
    return 0;
}

CudaResult cuDevicePrimaryCtxRetain(CudaContext *context, int device) {
    MAY_FAIL;
    if (!contexts[device] && free_bytes(device) < (long)STANDIN_CONTEXT_MIB * MIB)
        return DRIVER_OUT_OF_MEMORY;
    contexts[device]++;
    standin.objects++;
    *context = (CudaContext)&contexts[device];
    return 0;
}

CudaResult cuDevicePrimaryCtxRelease_v2(int device) {
    LOCKED;
    DEMAND(contexts[device] > 0 && started_in == getpid());
    contexts[device]--;
    standin.objects--;
    return 0;
}

/* It cannot fail on a live context, and freeing depends on it. */
CudaResult cuCtxPushCurrent_v2(CudaContext context) {
    LOCKED;
    DEMAND(*(int *)context > 0 && started_in == getpid());
    pushed++;
    return 0;
}

CudaResult cuCtxPopCurrent_v2(CudaContext *context) {
    DEMAND(pushed-- > 0);
    return 0;
}

/* ---- Memory ---- */

CudaResult cuMemGetInfo_v2(size_t *available, size_t *total) {
    IN_CONTEXT;
    *available = free_bytes(current_gpu());
    *total = (size_t)STANDIN_TOTAL_MIB * MIB;
    return 0;
}

CudaResult cuMemAlloc_v2(CudaAddress *address, size_t bytes) {
    IN_CONTEXT;
    DEMAND(bytes > 0);
    if ((long)bytes > free_bytes(current_gpu())) return DRIVER_OUT_OF_MEMORY;
    Object *memory = make(MEMORY);
    memory->data = calloc(bytes, 1);
    memory->bytes = bytes;
    standin.bytes += (long)bytes;
    standin.allocations++;
    *address = (CudaAddress)memory->data;
    return 0;
}

CudaResult cuMemFree_v2(CudaAddress address) {
    LOCKED;
    Object *memory = memory_holding(address, 1);
    DEMAND(pushed > 0 && memory && (CudaAddress)memory->data == address);
    remove_object(memory);
    return standin.every_result;
}

CudaResult cuPointerGetAttribute(void *value, unsigned attribute, CudaAddress address) {
    IN_CONTEXT;
    if (attribute != POINTER_DEVICE || !memory_holding(address, 1)) return DRIVER_INVALID_VALUE;
    *(int *)value = current_gpu();
    return 0;
}

/* Checks a use of the GPU's memory, and tells whether the work is to be done now. */
static bool works_on(CudaAddress address, size_t bytes, CudaStream stream) {
    DEMAND(memory_holding(address, bytes) != NULL);
    return !live(stream, STREAM)->capturing;
}

CudaResult cuMemcpyHtoDAsync_v2(CudaAddress to, const void *from, size_t bytes, CudaStream stream) {
    IN_CONTEXT;
    DEMAND(works_on(to, bytes, stream));
    memcpy((void *)to, from, bytes);
    return 0;
}

CudaResult cuMemcpyDtoHAsync_v2(void *to, CudaAddress from, size_t bytes, CudaStream stream) {
    IN_CONTEXT;
    DEMAND(works_on(from, bytes, stream));
    memcpy(to, (void *)from, bytes);
    return 0;
}

CudaResult cuMemcpyDtoDAsync_v2(CudaAddress to, CudaAddress from, size_t bytes, CudaStream stream) {
    IN_CONTEXT;
    DEMAND(to + bytes <= from || from + bytes <= to);
    if (works_on(to, bytes, stream) && works_on(from, bytes, stream)) memcpy((void *)to, (void *)from, bytes);
    return 0;
}

CudaResult cuMemsetD8Async(CudaAddress to, unsigned char value, size_t bytes, CudaStream stream) {
    IN_CONTEXT;
    if (works_on(to, bytes, stream)) memset((void *)to, value, bytes);
    return 0;
}

/* ---- Streams and events ---- */

CudaResult cuStreamCreate(CudaStream *stream, unsigned flags) {
    IN_CONTEXT;
    *stream = make(STREAM);
    return 0;
}

CudaResult cuStreamSynchronize(CudaStream stream) {
    IN_CONTEXT;
    DEMAND(!live(stream, STREAM)->capturing);
    standin.waits++;
    return 0;
}

CudaResult cuStreamQuery(CudaStream stream) { return cuStreamSynchronize(stream); }

CudaResult cuStreamWaitEvent(CudaStream stream, CudaEvent event, unsigned flags) {
    IN_CONTEXT;
    live(event, EVENT);
    note('w', stream);
    return 0;
}

CudaResult cuEventCreate(CudaEvent *event, unsigned flags) {
    IN_CONTEXT;
    *event = make(EVENT);
    return 0;
}

CudaResult cuEventRecord(CudaEvent event, CudaStream stream) {
    IN_CONTEXT;
    live(event, EVENT);
    note('r', stream);
    return 0;
}

CudaResult cuEventElapsedTime(float *ms, CudaEvent start, CudaEvent end) {
    IN_CONTEXT;
    *ms = 1;
    return 0;
}

CudaResult cuStreamDestroy_v2(CudaStream stream) { return destroy(stream, STREAM); }
CudaResult cuEventDestroy_v2(CudaEvent event) { return destroy(event, EVENT); }

/* ---- Code. An image is the PTX itself ---- */

CudaResult cuLinkCreate_v2(unsigned count, unsigned *options, void **values, CudaLinker *linker) {
    IN_CONTEXT;
    Object *made = make(LINKER);
    for (unsigned i = 0; i < count; i++)
        if (options[i] == JIT_LOG) made->log = values[i];
    *linker = (CudaLinker)made;
    return 0;
}

CudaResult cuLinkAddData_v2(CudaLinker linker, unsigned kind, void *data, size_t bytes, const char *name,
                            unsigned count, unsigned *options, void **values) {
    IN_CONTEXT;
    Object *state = live(linker, LINKER);
    const char *version = strstr(data, ".version ");
    const char *target = strstr(data, ".target sm_");
    DEMAND(kind == JIT_INPUT_PTX && bytes == strlen(data) + 1 && version && target);
    char *suffix;
    standin.ptx = (long)(strtod(version + strlen(".version "), NULL) * 10 + 0.5);
    standin.ptx_sm = strtol(target + strlen(".target sm_"), &suffix, 10);
    if (standin.ptx > (standin.version / 1000 - 4) * 10 + standin.version % 1000 / 10)
        return DRIVER_PTX_TOO_NEW;
    if (standin.ptx_sm > standin.sm || (*suffix == 'a' && standin.ptx_sm != standin.sm))
        return DRIVER_INVALID_PTX;
    if (standin.jit_result) return standin.jit_result;
    if (standin.kernel_result && strstr(data, ".param")) {
        if (state->log) snprintf(state->log, 64, "ptxas application ptx input, line 12; error : planted");
        return standin.kernel_result;
    }
    state->data = strdup(data);
    standin.links++;
    return 0;
}

CudaResult cuLinkComplete(CudaLinker linker, void **image, size_t *bytes) {
    IN_CONTEXT;
    *image = live(linker, LINKER)->data;
    *bytes = strlen(*image) + 1;
    return 0;
}

CudaResult cuModuleLoadData(CudaModule *module, const void *image) {
    IN_CONTEXT;
    DEMAND((CudaAddress)image % 8 == 0);
    Object *made = make(MODULE);
    made->data = strdup(image);
    made->shared_bytes = 48 << 10;
    *module = (CudaModule)made;
    return 0;
}

CudaResult cuModuleGetFunction(CudaFunction *function, CudaModule module, const char *name) {
    IN_CONTEXT;
    Object *found = live(module, MODULE);
    char entry[64];
    snprintf(entry, sizeof entry, ".entry %s(", name);
    const char *start = strstr(found->data, entry);
    DEMAND(start != NULL);
    for (const char *at = strstr(start, ".param"); at && at < strchr(start, ')');
         at = strstr(at + 1, ".param"))
        found->parameters++;
    *function = (CudaFunction)found;
    return 0;
}

CudaResult cuFuncSetAttribute(CudaFunction function, unsigned attribute, int value) {
    IN_CONTEXT;
    DEMAND(attribute == FUNCTION_SHARED_BYTES && standin.sm >= 70);
    live(function, MODULE)->shared_bytes = value;
    return 0;
}

CudaResult cuLinkDestroy(CudaLinker linker) { return destroy(linker, LINKER); }
CudaResult cuModuleUnload(CudaModule module) { return destroy(module, MODULE); }

/* Its parameter passes for a null address. */
CudaResult cuTensorMapEncodeTiled(struct CUtensorMap_st *map, unsigned type, uint32_t rank, void *address,
                                  const uint64_t *extents, const uint64_t *strides, const uint32_t *box,
                                  const uint32_t *steps, unsigned interleave, unsigned swizzle,
                                  unsigned fetch, unsigned fill) {
    DEMAND((uintptr_t)map % 64 == 0 && (uintptr_t)address % 16 == 0 &&
           memory_holding((CudaAddress)address, 1));
    DEMAND(type && swizzle && fetch && !interleave && !fill);
    for (uint32_t i = 0; i < rank; i++)
        DEMAND(extents[i] && box[i] <= 256 && steps[i] && (!i || strides[i - 1] % 16 == 0));
    memset(map, 0, 128);
    return 0;
}

CudaResult cuLaunchKernel(CudaFunction function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                          unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                          CudaStream stream, void **parameters, void **extra) {
    IN_CONTEXT;
    const Object *kernel = live(function, MODULE);
    DEMAND(blocks_x > 0 && threads_x > 0 && threads_x <= 1024 && shared_bytes <= kernel->shared_bytes);
    for (unsigned i = 0; i < kernel->parameters; i++) {
        CudaAddress address = *(CudaAddress *)parameters[i];
        DEMAND(address % 16 == 0 && (!address || memory_holding(address, 1)));
    }
    Object *queue = live(stream, STREAM);
    if (queue->capturing) {
        queue->launches++;
        return 0;
    }
    note('l', stream);
    standin.launches++;
    if (standin.launch_result == DRIVER_OUT_OF_RESOURCES) return DRIVER_OUT_OF_RESOURCES;
    standin.every_result = standin.launch_result; /* a fault shows only in later calls */
    return 0;
}

/* ---- Graphs ---- */

CudaResult cuStreamBeginCapture_v2(CudaStream stream, unsigned mode) {
    IN_CONTEXT;
    live(stream, STREAM)->capturing = true;
    return 0;
}

CudaResult cuStreamEndCapture(CudaStream stream, CudaGraph *graph) {
    IN_CONTEXT;
    Object *made = make(GRAPH);
    made->launches = live(stream, STREAM)->launches;
    live(stream, STREAM)->capturing = false;
    *graph = (CudaGraph)made;
    return 0;
}

static CudaResult instantiate(CudaReplay *replay, CudaGraph graph, unsigned long long flags) {
    IN_CONTEXT;
    Object *made = make(REPLAY);
    made->launches = live(graph, GRAPH)->launches;
    *replay = (CudaReplay)made;
    return 0;
}

/* dlsym calls this, and so finds nothing in an older driver. */
__attribute__((used)) static __typeof__(instantiate) *find_instantiate(void) {
    return standin.version >= 11040 ? instantiate : NULL;
}
__attribute__((ifunc("find_instantiate"))) __typeof__(instantiate) cuGraphInstantiateWithFlags;

CudaResult cuGraphLaunch(CudaReplay replay, CudaStream stream) {
    IN_CONTEXT;
    standin.launches += live(replay, REPLAY)->launches;
    standin.replays++;
    return 0;
}

CudaResult cuGraphDestroy(CudaGraph graph) { return destroy(graph, GRAPH); }
CudaResult cuGraphExecDestroy(CudaReplay replay) { return destroy(replay, REPLAY); }

/* ---- NVML ---- */

unsigned nvmlInit_v2(void) { return 0; }
unsigned nvmlShutdown(void) { return 0; }

unsigned nvmlDeviceGetHandleByPciBusId_v2(const char *bus, int **gpu) {
    *gpu = &contexts[strtol(bus, NULL, 10)];
    return 0;
}

unsigned nvmlDeviceGetMemoryInfo(const int *gpu, unsigned long long *total_free_used) {
    total_free_used[1] = free_bytes((int)(gpu - contexts));
    return 0;
}
// NOLINTEND(misc-unused-parameters,readability-non-const-parameter)
