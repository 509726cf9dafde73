/* From PTX to the GPU's own code, through the driver's JIT; and loading that code, a module for
 * each kernel. */
#include "runtime/cuda/gpu.h"

#include <stdlib.h>
#include <string.h>

enum { LOG_BYTES = 2048, DEFAULT_SHARED_BYTES = 48 << 10 };

/* Of the JIT's optimisation. On an H200 the quick one takes a tenth less time, and gives code as fast but for
 * products, which lose up to a tenth. */
enum { QUICK_LEVEL = 1, FULL_LEVEL = 4 };

/* With no arena, the code is dropped. */
xj_status cuda_link(xj_device *device, Arena *arena, PlanKernel *kernel) {
    const char *ptx = kernel->code.at;
    intptr_t level = kernel->bounds_registers ? FULL_LEVEL : QUICK_LEVEL;
    char log[LOG_BYTES] = "";
    unsigned options[] = {JIT_LOG, JIT_LOG_BYTES, JIT_LEVEL};
    void *values[] = {log, (void *)(sizeof log - 1), (void *)level};
    CudaLinker linker = NULL;
    xj_status status = CUDA(device, cuLinkCreate, COUNT_OF(options), options, values, &linker);
    if (status) return status;

    void *image = NULL;
    size_t bytes = 0;
    status = CUDA(device, cuLinkAddData, linker, JIT_INPUT_PTX, (void *)ptx, strlen(ptx) + 1, "xjit", 0, NULL,
                  NULL);
    if (!status) status = CUDA(device, cuLinkComplete, linker, &image, &bytes);
    if (!status && arena) {
        TRY(status) {
            kernel->code = (Bytes){arena_copy(arena, image, bytes), bytes};
        }
    }
    driver_of(device)->cuLinkDestroy(linker);
    return status && log[0] ? set_error(status, "%s. The driver's log:\n%s", xj_last_error(), log) : status;
}

xj_status cuda_try_jit(xj_device *device) {
    static const char ptx[] =
        ".version 7.0\n.target sm_61\n.address_size 64\n.visible .entry nothing() { ret; }\n";
    return cuda_link(device, NULL, &(PlanKernel){.code = {ptx, sizeof ptx}});
}

static xj_status load_kernel(xj_device *device, const Plan *plan, int index, CudaModule *module,
                             void **kernel) {
    const PlanKernel *source = &plan->kernels.at[index];
    CudaModule loaded = NULL;
    CudaFunction function = NULL;
    xj_status status = CUDA(device, cuModuleLoadData, &loaded, source->code.at);
    if (status) return status;
    *module = loaded;
    status = CUDA(device, cuModuleGetFunction, &function, loaded, plan_kernel_name(index).at);
    if (!status && source->scratch_bytes > DEFAULT_SHARED_BYTES)
        status =
            CUDA(device, cuFuncSetAttribute, function, FUNCTION_SHARED_BYTES, (int)source->scratch_bytes);
    *kernel = function;
    return status;
}

/* `code` is the list of modules, up to a NULL. */
xj_status cuda_load(xj_device *device, const Plan *plan, void **kernels, void **code) {
    CudaModule *modules = heap_alloc((plan->kernels.count + 1) * sizeof(CudaModule));
    *code = (void *)modules;
    xj_status status = modules ? XJ_OK : XJ_OUT_OF_MEMORY;
    for (int i = 0; i < plan->kernels.count && !status; i++)
        status = load_kernel(device, plan, i, &modules[i], &kernels[i]);
    return status;
}

void cuda_unload(xj_device *device, void *code) {
    if (cuda_enter_to_free(device)) {
        for (CudaModule *module = code; *module; module++) driver_of(device)->cuModuleUnload(*module);
        cuda_leave(device);
    }
    free(code);
}
