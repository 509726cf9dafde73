/* Tries each part of the set-up for real. */
#include <string.h>

#include "ir/linalg.h"
#include "jit/cache.h"
#include "lab/trial.h"
#include "runtime/calls.h"
#include "runtime/cuda/driver.h"

typedef struct {
    void (*report)(const xj_check *check, void *user);
    void *user;
    int failures;
} Doctor;

/* A probe returns what it found, or fails. What it makes goes with the arena. */
typedef const char *(*Probe)(Arena *arena, xj_device *device);

static xj_array *array_of(Arena *arena, xj_device *device, Type type, const void *data) {
    xj_array **slot = array_slots(arena, 1);
    fail_unless_ok(xj_array_from_host(device, type.dtype, type.shape, data, slot));
    return *slot;
}

static void expect_first(const xj_array *array, float expected, const char *what) {
    float got[1];
    fail_unless_ok(xj_array_to_host(array, got, sizeof got));
    if (got[0] != expected)
        fail(XJ_DEVICE_ERROR,
             "%s gave %g instead of %g. Reinstall it; if that does not help, please report this", what,
             got[0], expected);
}

static void try_kernel(Arena *arena, xj_device *device, const char *what) {
    Type scalar = {.dtype = XJ_F32};
    Graph *g = graph_new(arena);
    Id x = graph_input(g, "x", scalar);
    graph_output(g, "square", ir_op(g, OP_MUL, x, x));
    Trial trial =
        trial_compile(arena, g, device, &(xj_compile_options){sizeof(xj_compile_options), .no_cache = true});
    trial.outputs = trial.inputs = (xj_array *[]){array_of(arena, device, scalar, &(float){3})};
    trial_run(&trial);
    expect_first(trial.outputs[0], 9, what);
}

static const char *try_processor(Arena *arena, xj_device *device) {
    try_kernel(arena, device, "a kernel from this build of xjit");
    return arena_printf(arena, "%s; %d thread%s, %d-bit vectors%s", device->info.kind, device->info.threads,
                        plural(device->info.threads), device->target.vector_bytes * 8,
                        device->target.fma ? "" : ", no FMA (slow)");
}

static const char *try_gpu(Arena *arena, xj_device *device) {
    try_kernel(arena, device, "a kernel from the driver");
    xj_device_info info = device_info(device);
    const Target *target = &device->target;
    return arena_printf(arena, "%s, an sm_%d; %s free of %s; PTX %d.%d", info.kind, device->sm,
                        bytes_text(info.available_bytes).at, bytes_text(info.total_bytes).at,
                        target->ptx / 10, target->ptx % 10);
}

/* Calls the device's own library, where a program would go on to the host's. */
static const char *try_solver(Arena *arena, xj_device *device) {
    Type matrix = {XJ_F32, XJ_SHAPE(1, 1)};
    Type types[MAX_LINALG_RESULTS];
    Attrs attrs = {0};
    Call call = {OP_POTRF, &attrs, 1, linalg_result_types(OP_POTRF, &matrix, &attrs, types), &matrix, types};
    const void *operand = array_of(arena, device, matrix, &(float){9})->data;
    xj_array *factor = array_of(arena, device, types[0], &(float){0});
    void *results[] = {factor->data, array_of(arena, device, types[1], &(int32_t){0})->data};

    bool declined = false;
    fail_unless_ok(device_enter(device));
    xj_status status = device->backend->call
                           ? device->backend->call(device_queue(device), &call, &operand, results, &declined)
                           : call_on_host(&call, &operand, results, device->pool);
    device_leave(device);
    if (declined)
        fail(strstr(xj_last_error(), "cannot open") ? XJ_UNAVAILABLE : XJ_DEVICE_ERROR,
             "%s. Until then, large factorisations run on the host", xj_last_error());
    fail_unless_ok(status);
    expect_first(factor, 3, "the library's Cholesky factorisation");
    return "a factorisation was right";
}

static const char *try_cache(Arena *arena, xj_device *device) {
    (void)device;
    xj_cache_info info = XJ_INIT(xj_cache_info);
    fail_unless_ok(cache_try(arena));
    fail_unless_ok(xj_cache_get_info(&info));
    return arena_printf(arena, "%s; %lld entries in %s, of at most %s", info.directory,
                        (long long)info.entries, bytes_text(info.bytes).at, bytes_text(info.limit_bytes).at);
}

static void tell(Doctor *doctor, const char *part, xj_health health, const char *detail) {
    doctor->failures += health == XJ_HEALTH_FAILED;
    doctor->report(&(xj_check){sizeof(xj_check), part, health, detail}, doctor->user);
}

/* `unavailable` is what XJ_UNAVAILABLE means for this part. */
static void examine(Doctor *doctor, const char *part, Probe probe, xj_device *device, xj_health unavailable) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        tell(doctor, part, XJ_HEALTH_OK, probe(arena, device));
    }
    if (status)
        tell(doctor, part, status == XJ_UNAVAILABLE ? unavailable : XJ_HEALTH_FAILED, xj_last_error());
}

static void examine_device(Doctor *doctor, const char *name, Probe probe, const char *solver) {
    xj_device *device;
    if (xj_device_open(name, &device)) {
        tell(doctor, name, XJ_HEALTH_FAILED, xj_last_error());
        return;
    }
    examine(doctor, name, probe, device, XJ_HEALTH_FAILED);
    examine(doctor, solver, try_solver, device, XJ_HEALTH_ABSENT);
    xj_device_close(device);
}

static void examine_gpus(Doctor *doctor) {
    Driver driver;
    xj_status status = driver_open(&driver, driver_files);
    if (status || !driver.device_count) {
        tell(doctor, "driver", status ? XJ_HEALTH_FAILED : XJ_HEALTH_ABSENT, xj_last_error());
        return;
    }
    tell(doctor, "driver", XJ_HEALTH_OK,
         phrase_printf("for CUDA %d.%d; %d GPU%s", driver.version / 1000, driver.version % 1000 / 10,
                       driver.device_count, plural(driver.device_count))
             .at);
    for (int id = 0; id < driver.device_count; id++)
        examine_device(doctor, phrase_printf("cuda:%d", id).at, try_gpu,
                       phrase_printf("cuda:%d cusolver", id).at);
}

xj_status xj_doctor(void (*report)(const xj_check *check, void *user), void *user) {
    if (!report) return NULL_ARGUMENT("the function to call");
    Doctor doctor = {report, user, 0};
    examine_device(&doctor, "cpu", try_processor, "lapack");
    examine_gpus(&doctor);
    examine(&doctor, "cache", try_cache, NULL, XJ_HEALTH_FAILED);
    if (!doctor.failures) return XJ_OK;
    return set_error(XJ_UNAVAILABLE, "%d part%s of the set-up failed", doctor.failures,
                     plural(doctor.failures));
}
