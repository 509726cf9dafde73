/* Copies between strided views: a loop on the host, and on a GPU one kernel for all, which is written here as
 * PTX since a runtime has no compiler. */
#include "runtime/device.h"

#include <pthread.h>
#include <string.h>

enum { THREADS = 256, MAX_AXES = XJ_MAX_RANK + 1, MAX_BLOCKS = 1 << 16 };

/* Axes run from the fastest, and strides are in bytes. The first axis is a dense run of bytes. */
typedef struct {
    int64_t extent, to, from;
} Axis;

typedef struct {
    char *to, *from;
    int64_t unit, count; /* on a GPU: the bytes that a thread moves at once, and how many such there are */
    Axis axes[MAX_AXES];
} Copy;

View view_of(const xj_array *array) {
    return (View){array->data, array->strided ? array->strides : shape_strides(&array->type.shape)};
}

/* Joins axes where it can. Returns how many are left. */
static int list_axes(Copy *copy, View to, View from, Type type) {
    int64_t bytes = dtype_bytes(type.dtype);
    Axis *last = copy->axes;
    *last = (Axis){bytes, 1, 1};
    for (int i = type.shape.rank; i--;) {
        Axis axis = {type.shape.dims[i], to.strides.dims[i] * bytes, from.strides.dims[i] * bytes};
        if (axis.extent == 1 ||
            (axis.to == last->to * last->extent && axis.from == last->from * last->extent))
            last->extent *= axis.extent;
        else
            *++last = axis;
    }
    return (int)(last + 1 - copy->axes);
}

static void copy_on_host(char *to, const char *from, const Axis *axes, int last) {
    size_t run = axes->extent;
    for (int64_t i = 0; i < axes[last].extent; i++, to += axes[last].to, from += axes[last].from) {
        if (last > 1)
            copy_on_host(to, from, axes, last - 1);
        else if (run == 4)
            memcpy(to, from, 4);
        else
            memcpy(to, from, run);
    }
}

/* Its parameters are the words of a Copy. */
static Bytes write_kernel(Arena *arena) {
    Text ptx = {.arena = arena};
    text_printf(&ptx, ".version 7.0\n.target sm_61\n.address_size 64\n.visible .entry %s(",
                plan_kernel_name(0).at);
    for (size_t i = 0; i < sizeof(Copy) / 8; i++) text_printf(&ptx, "%s.param .u64 p%zu", i ? ", " : "", i);
    text_printf(&ptx,
                ") {\n.reg .u64 i, step, rest, q, x, y, to, from; .reg .u32 a, b; .reg .pred p;\n"
                "mov.u32 a, %%ctaid.x; mov.u32 b, %%tid.x; cvt.u64.u32 x, b; mad.wide.u32 i, a, %d, x;\n"
                "mov.u32 a, %%nctaid.x; mul.wide.u32 step, a, %d;\n"
                "NEXT: ld.param.u64 x, [p3]; setp.ge.u64 p, i, x; @p ret;\n"
                "ld.param.u64 to, [p0]; ld.param.u64 from, [p1]; mov.u64 rest, i;\n",
                THREADS, THREADS);
    for (int word = 4; word < 4 + 3 * MAX_AXES; word += 3)
        text_printf(&ptx,
                    "ld.param.u64 x, [p%d]; div.u64 q, rest, x; mul.lo.u64 y, q, x; sub.u64 y, rest, y; "
                    "mov.u64 rest, q;\n"
                    "ld.param.u64 x, [p%d]; mad.lo.u64 to, x, y, to; ld.param.u64 x, [p%d]; mad.lo.u64 from, "
                    "x, y, from;\n"
                    "setp.eq.u64 p, rest, 0; @p bra MOVE;\n",
                    word, word + 1, word + 2);
    text_printf(&ptx, "MOVE: ld.param.u64 x, [p2];\n");
    for (int bytes = 1; bytes <= 8; bytes *= 2)
        text_printf(&ptx, "setp.eq.u64 p, x, %d; @p ld.u%d y, [from]; @p st.u%d [to], y;\n", bytes, 8 * bytes,
                    8 * bytes);
    text_printf(&ptx, "add.u64 i, i, step; bra NEXT;\n}\n");
    return (Bytes){ptx.at, ptx.length + 1};
}

static xj_status load_copier(xj_device *device) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    xj_status status = XJ_OK;
    pthread_mutex_lock(&lock);
    if (!device->copier) {
        TRY_IN_ARENA(status, arena) {
            PlanKernel kernel = {.code = write_kernel(arena)};
            if (device->copier_code) device->backend->unload(device, device->copier_code);
            device->copier_code = NULL;
            fail_unless_ok(device->backend->link(device, arena, &kernel));
            fail_unless_ok(device->backend->load(device, &(Plan){.kernels = {&kernel, 1}}, &device->copier,
                                                 &device->copier_code));
        }
    }
    pthread_mutex_unlock(&lock);
    return status;
}

static xj_status copy_on_gpu(Queue queue, Copy copy, int axes) {
    uint64_t bits = 8 | (uintptr_t)copy.to | (uintptr_t)copy.from | copy.axes->extent;
    for (int i = 1; i < axes; i++) bits |= copy.axes[i].to | copy.axes[i].from;
    copy.unit = INT64_C(1) << __builtin_ctzll(bits);
    copy.axes[0] = (Axis){copy.axes->extent / copy.unit, copy.unit, copy.unit};
    copy.count = 1;
    for (int i = 0; i < axes; i++) copy.count *= copy.axes[i].extent;
    void *words[sizeof copy / 8];
    memcpy((void *)words, &copy, sizeof copy);
    xj_status status = load_copier(queue.device);
    if (status) return status;
    Dispatch dispatch = {queue.device->copier, words, COUNT_OF(words), .threads = THREADS,
                         .tasks = MIN(ceil_div(copy.count, THREADS), MAX_BLOCKS)};
    return queue.device->backend->launch(queue, &dispatch);
}

xj_status queue_copy_view(Queue queue, View to, View from, Type type) {
    if (!shape_size(&type.shape)) return XJ_OK;
    Copy copy = {to.data, from.data};
    int axes = list_axes(&copy, to, from, type);
    if (axes == 1) return queue_copy(queue, to.data, from.data, copy.axes->extent, ON_DEVICE);
    if (!queue.device->backend->host_memory) return copy_on_gpu(queue, copy, axes);
    copy_on_host(copy.to, copy.from, copy.axes, axes - 1);
    return XJ_OK;
}

xj_status copy_view(xj_device *device, View to, View from, Type type) {
    return device_enter(device)
               ?: device_leave_with(device, queue_copy_view(device_queue(device), to, from, type));
}

Footprint footprint_of(const Shape *shape, const Shape *strides) {
    Footprint span = {0, 1};
    for (int i = 0; i < shape->rank; i++) {
        int64_t reach = (shape->dims[i] - 1) * strides->dims[i];
        span.first += MIN(reach, 0);
        span.count += MAX(reach, -reach);
    }
    return span;
}
