/* The "emulated" back end: the CPU's, but for its target and its launches. */
#include "tests/support/emulator.h"

#include "runtime/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_SYMBOLS = 128, DEFAULT_SM = 90 };

static Symbol symbols[MAX_SYMBOLS + 1];

void emulator_define(const char *name, void *address) {
    static int count;
    if (count == MAX_SYMBOLS) abort();
    symbols[count++] = (Symbol){name, address};
}

static xj_status emulated_target(int id, Target *target) {
    char name[32];
    snprintf(name, sizeof name, "sm_%d", id ? id : DEFAULT_SM);
    if (target_named(name, target) != XJ_OK) return set_error(XJ_UNAVAILABLE, "%s is not emulated", name);
    Target host = target_host();
    target->level = host.level;
    target->fma = host.fma;
    target->emulated = true;
    return XJ_OK;
}

static xj_status describe_emulated(int id, xj_device_info *info) {
    Target target;
    xj_status status = emulated_target(id, &target);
    return status == XJ_OK ? cpu_backend.describe(0, info) : status;
}

static xj_status open_emulated(xj_device *device) {
    Target target;
    xj_status status = emulated_target(device->id, &target);
    if (status == XJ_OK) status = cpu_backend.open(device);
    if (status == XJ_OK) memcpy(&device->target, &target, sizeof target);
    device->records_control = true;
    return status;
}

__attribute__((constructor)) static void register_emulated(void) {
    static Backend backend;
    backend = cpu_backend;
    backend.platform = "emulated";
    backend.describe = describe_emulated;
    backend.open = open_emulated;
    backend.symbols = symbols;
    emulator_set_work(&backend);
    backend_register(&backend);
}
