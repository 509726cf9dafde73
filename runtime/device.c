/* Finding, opening, describing and closing devices. */
#include "runtime/device.h"
#include "base/version.h"
#include "runtime/calls.h"
#include "runtime/cpu/machine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_BACKENDS = 8 };

static const Backend *backends[MAX_BACKENDS + 1] = {&cpu_backend, &cuda_backend, &interp_backend};

void backend_register(const Backend *backend) {
    int count = 0;
    while (backends[count]) count++;
    if (count < MAX_BACKENDS) backends[count] = backend;
}

/* The whole number that is all of `text`, or -1. */
static int parse_count(const char *text) {
    size_t digits = strspn(text, "0123456789");
    return digits > 0 && digits < 10 && !text[digits] ? (int)strtol(text, NULL, 10) : -1;
}

static xj_status choose_threads(int asked, int *threads) {
    const char *variable = getenv("XJIT_THREADS");
    if (!asked && variable && *variable) {
        asked = parse_count(variable);
        if (asked < 1 || asked > MAX_POOL_THREADS)
            return set_error(XJ_INVALID_ARGUMENT, "XJIT_THREADS is '%s': set it to a number from 1 to %d",
                             variable, MAX_POOL_THREADS);
    }
    if (asked < 0 || asked > MAX_POOL_THREADS)
        return set_error(XJ_INVALID_ARGUMENT, "cannot use %d threads: choose from 1 to %d", asked,
                         MAX_POOL_THREADS);
    if (!asked) asked = usable_processors();
    *threads = MIN(asked, MAX_POOL_THREADS);
    return XJ_OK;
}

static xj_status count_devices(const Backend *backend, int *count) {
    *count = 1;
    return backend->count ? backend->count(count) : XJ_OK;
}

static xj_status describe(const Backend *backend, int id, int threads, xj_device_info *info) {
    *info = (xj_device_info){.size = sizeof *info, .id = id, .threads = threads};
    snprintf(info->platform, sizeof info->platform, "%s", backend->platform);
    snprintf(info->name, sizeof info->name, backend->count || id ? "%s:%d" : "%s", backend->platform, id);
    return backend->describe(id, info);
}

static xj_status open_one(const Backend *backend, int id, int threads, xj_device **result) {
    xj_device *device = heap_alloc(sizeof *device);
    if (!device) return XJ_OUT_OF_MEMORY;
    device->backend = backend;
    device->id = id;
    device->references = 1;
    list_start(&device->arrays);
    list_start(&device->programs);
    device->pool = pool_new(threads);
    xj_status status = device->pool ? describe(backend, id, threads, &device->info) : XJ_OUT_OF_MEMORY;
    if (!status && backend->open) status = backend->open(device);
    if (status) {
        pool_free(device->pool);
        free(device);
        return status;
    }
    *result = device;
    return XJ_OK;
}

static xj_status open_named(const char *name, int threads, xj_device **device) {
    size_t length = strcspn(name, ":");
    const Backend *const *backend = backends;
    while (*backend &&
           (strlen((*backend)->platform) != length || strncmp((*backend)->platform, name, length) != 0))
        backend++;
    int id = name[length] ? parse_count(name + length + 1) : 0;
    if (!*backend || id < 0)
        return set_error(XJ_INVALID_ARGUMENT, "unknown device '%s': choose auto, cpu, cuda, cuda:N or interp",
                         name);

    int count;
    xj_status status = count_devices(*backend, &count);
    if (status || !count) return status ?: XJ_UNAVAILABLE;
    if ((*backend)->count && id >= count)
        return set_error(XJ_UNAVAILABLE,
                         "there is no device %s: the last is %s:%d. `xjit devices` lists them", name,
                         (*backend)->platform, count - 1);
    return open_one(*backend, name[length] ? id : ranks_local_index() % count, threads, device);
}

static xj_status open_automatically(int threads, xj_device **device) {
    int count = 0;
    xj_status status = cuda_backend.count(&count);
    if (status) warn_user("running on the CPU: %s", xj_last_error());
    for (int i = 0; !status && i < count && !*device; i++) {
        if (open_one(&cuda_backend, (ranks_local_index() + i) % count, threads, device))
            warn_user("%s: %s", i + 1 < count ? "trying the next GPU" : "running on the CPU",
                      xj_last_error());
    }
    status = *device ? XJ_OK : open_one(&cpu_backend, 0, threads, device);
    if (!status) (*device)->info.automatic = true;
    return status;
}

xj_status xj_device_open_versioned(int header_version, const char *name, const xj_device_options *given,
                                   xj_device **device) {
    if (!device) return NULL_ARGUMENT("the place for the device");
    *device = NULL;
    xj_device_options options;
    xj_status status = version_check(header_version) ?: SIZED_READ(xj_device_options, &options, given);
    if (!status) status = choose_threads(options.threads, &options.threads);
    if (status) return status;

    bool from_environment = !name;
    if (from_environment) name = getenv("XJIT_DEVICE");
    bool automatic = !name || (from_environment && !*name) || strcmp(name, "auto") == 0;
    status =
        automatic ? open_automatically(options.threads, device) : open_named(name, options.threads, device);
    if (*device) (*device)->no_recording = options.no_cuda_graphs;
    return status && from_environment && !automatic
               ? set_error(status, "XJIT_DEVICE is '%s': %s", name, xj_last_error())
               : status;
}

void xj_device_close(xj_device *device) {
    if (!device) return;
    device_rest_if_idle(device);
    if (--device->references) return;
    if (device->copier_code) device->backend->unload(device, device->copier_code);
    if (device->backend->close) device->backend->close(device);
    pool_free(device->pool);
    free(device);
}

xj_status xj_device_get_info(xj_device *device, xj_device_info *given) {
    if (!device || !given) return NULL_ARGUMENT("the device or its info");
    xj_status status = device_enter(device);
    if (status) return status;
    int64_t available = device->backend->available_bytes(device);
    device_leave(device);

    runtime_lock();
    xj_device_info info = device->info;
    runtime_unlock();
    info.available_bytes = available;
    return SIZED_WRITE(xj_device_info, given, &info);
}

xj_status xj_device_list(void (*visit)(const xj_device_info *info, void *user), void *user) {
    if (!visit) return NULL_ARGUMENT("the function to call");
    int threads = 0;
    xj_status status = choose_threads(0, &threads);
    if (status) return status;
    for (const Backend *const *backend = backends; *backend; backend++) {
        int count;
        if (count_devices(*backend, &count)) warn_user("%s", xj_last_error());
        for (int id = 0; id < count; id++) {
            xj_device_info info;
            if (describe(*backend, id, threads, &info)) {
                warn_user("%s", xj_last_error());
                continue;
            }
            info.available_bytes = (*backend)->available_bytes(&(xj_device){.id = id});
            visit(&info, user);
        }
    }
    return XJ_OK;
}

xj_status xj_device_wait(xj_device *device) {
    if (!device) return NULL_ARGUMENT("the device");
    return device_enter(device) ?: device_leave_with(device, queue_wait(device_queue(device)));
}

void xj_device_interrupt(xj_device *device) {
    if (device) device->interrupts++;
}
