/* The back ends that work in host memory: compiled code on the pool, and the interpreter. */
#include "runtime/cpu/machine.h"
#include "runtime/device.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    HUGE_PAGE = 2 << 20,
    MAPPED_BYTES = HUGE_PAGE / 2,

    /* A device's first blocks are padded to whole huge pages, which at most doubles this much. Faults on
     * small pages, at 2 microseconds each, were half of what a small program's first call cost beyond later
     * ones. */
    PADDED_BYTES = 8 << 20,

    /* Linux grants more than it has, and later kills the process. From this size on we ask first. */
    CHECKED_BYTES = 256 << 20,

    /* Sharing a job among 16 spinning threads took 4 microseconds, as does this much vector code. */
    PARALLEL_WORK = 1 << 18,
    WORK_PER_THREAD = 1 << 16,

    COPY_TASK_BYTES = 128 << 10,
};

static xj_status describe(int id, xj_device_info *info) {
    if (id)
        return set_error(XJ_UNAVAILABLE, "there is only one %s device: leave out the number", info->platform);
    describe_processor(info);
    info->total_bytes = host_total_bytes();
    return XJ_OK;
}

/* Linux gives a process AMX's registers only on request. Without them, such a CPU is quicker in f32. */
static xj_status open_cpu(xj_device *device) {
    enum { REQUEST_STATE = 0x1023, TILE_DATA = 18 };
    Target *target = &device->target;
    *target = target_host();
    if (target->amx && syscall(SYS_arch_prctl, REQUEST_STATE, TILE_DATA))
        target->amx = target->bf16_pairs = false;
    target->multiprocessors = pool_threads(device->pool);
    return XJ_OK;
}

static int64_t available_bytes(xj_device *device) {
    (void)device;
    return host_available_bytes();
}

/* Huge pages make first touches and strided walks several times cheaper. They cover `huge_bytes`. */
static void *map_aligned(int64_t bytes, int64_t huge_bytes) {
    char *region = mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (region == MAP_FAILED) return NULL;
    size_t before = -(uintptr_t)region % HUGE_PAGE;
    if (before) munmap(region, before);
    munmap(region + before + bytes, HUGE_PAGE - before);
    madvise(region + before, huge_bytes, MADV_HUGEPAGE);
    madvise(region + before + huge_bytes, bytes - huge_bytes, MADV_NOHUGEPAGE);
    return region + before;
}

static xj_status allocate(xj_device *device, int64_t bytes, void **memory) {
    int64_t available = bytes >= CHECKED_BYTES ? host_available_bytes() : -1;
    if (available >= 0 && bytes > available) return XJ_OUT_OF_MEMORY;
    runtime_lock();
    bool padded = device->info.allocated_bytes + device->info.cached_bytes + bytes <= PADDED_BYTES;
    runtime_unlock();
    int64_t whole = round_up(bytes, HUGE_PAGE);
    *memory = bytes >= MAPPED_BYTES ? map_aligned(whole, padded ? whole : bytes / HUGE_PAGE * HUGE_PAGE)
                                    : heap_alloc_aligned(bytes);
    return *memory ? XJ_OK : XJ_OUT_OF_MEMORY;
}

static void release(xj_device *device, void *memory, int64_t bytes) {
    (void)device;
    if (bytes >= MAPPED_BYTES)
        munmap(memory, round_up(bytes, HUGE_PAGE));
    else
        free(memory);
}

typedef struct {
    char *to;
    const char *from; /* NULL for zeros */
    int64_t bytes;
} Fill;

static void fill_part(void *context, int64_t begin, int64_t end, int worker) {
    (void)worker;
    const Fill *fill = context;
    int64_t start = begin * COPY_TASK_BYTES;
    int64_t bytes = MIN(end * COPY_TASK_BYTES, fill->bytes) - start;
    if (fill->from)
        memcpy(fill->to + start, fill->from + start, bytes);
    else
        memset(fill->to + start, 0, bytes);
}

static xj_status zero(Queue queue, void *memory, int64_t bytes) {
    pool_run(queue.device->pool, ceil_div(bytes, COPY_TASK_BYTES), fill_part, &(Fill){memory, NULL, bytes});
    return XJ_OK;
}

static xj_status copy(Queue queue, void *to, const void *from, int64_t bytes, Direction direction) {
    (void)direction;
    if (bytes <= COPY_TASK_BYTES || llabs((intptr_t)to - (intptr_t)from) < bytes)
        memmove(to, from, bytes);
    else
        pool_run(queue.device->pool, ceil_div(bytes, COPY_TASK_BYTES), fill_part, &(Fill){to, from, bytes});
    return XJ_OK;
}

static void run_tasks(void *context, int64_t begin, int64_t end, int worker) {
    const Dispatch *dispatch = context;
    char *scratch = dispatch->scratch ? dispatch->scratch + worker * dispatch->scratch_stride : NULL;
    ((CpuKernel)dispatch->kernel)(dispatch->buffers, begin, end, scratch);
}

static xj_status launch(Queue queue, const Dispatch *dispatch) {
    if (dispatch->work < PARALLEL_WORK)
        run_tasks((void *)dispatch, 0, dispatch->tasks, 0);
    else
        pool_run_on(queue.device->pool, dispatch->work / WORK_PER_THREAD, dispatch->tasks, run_tasks,
                    (void *)dispatch);
    return XJ_OK;
}

#define HOST_MEMORY                                                                                      \
    .host_memory = true, .describe = describe, .available_bytes = available_bytes, .allocate = allocate, \
    .release = release, .copy = copy, .zero = zero

const Backend cpu_backend = {.platform = "cpu",
                             HOST_MEMORY,
                             .open = open_cpu,
                             .load = load_objects,
                             .unload = unload_objects,
                             .launch = launch};

const Backend interp_backend = {.platform = "interp", HOST_MEMORY, .interprets = true};
