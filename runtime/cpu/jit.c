/* Each program has a JIT of its own, so its names cannot clash and freeing it leaves nothing behind. */
#include "runtime/cpu/jit.h"

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <math.h>
#include <string.h>

#include "runtime/device.h"

/* Several times what ORC takes to start, and for each kernel beside its code. */
enum { JIT_BYTES = 4 << 20, KERNEL_BYTES = 64 << 10 };

#define SYMBOL(name) {#name, (void *)(name)}

/* What LLVM calls where the processor has no instruction. The process need not export them. */
static const Symbol library_symbols[] = {
    SYMBOL(memcpy),     SYMBOL(memmove),   SYMBOL(memset), SYMBOL(fmaf),   SYMBOL(fma),   SYMBOL(floorf),
    SYMBOL(floor),      SYMBOL(ceilf),     SYMBOL(ceil),   SYMBOL(truncf), SYMBOL(trunc), SYMBOL(rintf),
    SYMBOL(nearbyintf), SYMBOL(nearbyint), SYMBOL(rint),   SYMBOL(fmodf),  SYMBOL(fmod),  {0},
};

static xj_status status_of(LLVMErrorRef error) {
    if (!error) return XJ_OK;
    char *message = LLVMGetErrorMessage(error);
    xj_status status = set_error(strstr(message, "allocate memory") ? XJ_OUT_OF_MEMORY : XJ_DEVICE_ERROR,
                                 "cannot load machine code: %s", message);
    LLVMDisposeErrorMessage(message);
    return status;
}

/* ORC's own reporter prints. What it is told is the cause of the look-up's failure. */
static void keep_cause(void *context, LLVMErrorRef error) {
    xj_status status = status_of(error);
    if (context) *(xj_status *)context = status;
}

static LLVMErrorRef define_symbols(LLVMOrcLLJITRef jit, const Symbol *symbols) {
    LLVMErrorRef error = NULL;
    for (const Symbol *symbol = symbols; symbol && symbol->name && !error; symbol++) {
        LLVMOrcCSymbolMapPair pair = {LLVMOrcLLJITMangleAndIntern(jit, symbol->name),
                                      {(uintptr_t)symbol->address, {LLVMJITSymbolGenericFlagsExported, 0}}};
        LLVMOrcMaterializationUnitRef unit = LLVMOrcAbsoluteSymbols(&pair, 1);
        error = LLVMOrcJITDylibDefine(LLVMOrcLLJITGetMainJITDylib(jit), unit);
        if (error) LLVMOrcDisposeMaterializationUnit(unit);
    }
    return error;
}

static LLVMErrorRef add_kernel(LLVMOrcLLJITRef jit, Bytes object, const char *name, void **kernel) {
    LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(object.at, object.count, name);
    LLVMOrcExecutorAddress address = 0;
    LLVMErrorRef error = LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), buffer);
    if (!error) error = LLVMOrcLLJITLookup(jit, &address, name);
    memcpy(kernel, &address, sizeof *kernel);
    return error;
}

/* It only links, so any x86 will do; left to itself, ORC would take a third of a millisecond over
 * the host. */
static LLVMErrorRef new_jit(LLVMOrcLLJITRef *jit) {
    LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
    LLVMOrcLLJITBuilderSetJITTargetMachineBuilder(
        builder, LLVMOrcJITTargetMachineBuilderCreateFromTargetMachine(llvm_machine(&(Target){0})));
    return LLVMOrcCreateLLJIT(jit, builder);
}

/* jit_load will meet any failure again, and report it. */
void jit_prepare(xj_device *device, void **code) {
    (void)device;
    LLVMOrcLLJITRef jit = NULL;
    LLVMConsumeError(new_jit(&jit));
    *code = jit;
}

xj_status jit_load(xj_device *device, const Plan *plan, void **kernels, void **code) {
    int64_t bytes = JIT_BYTES;
    FOR_EACH(kernel, plan->kernels) bytes += KERNEL_BYTES + 4 * (int64_t)kernel->code.count;
    xj_status status = llvm_check_room(bytes);
    if (status) return status;
    LLVMOrcLLJITRef jit = *code;
    LLVMErrorRef error = jit ? NULL : new_jit(&jit);
    if (error) return status_of(error);
    *code = jit;

    xj_status cause = XJ_OK;
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), keep_cause, &cause);
    error = define_symbols(jit, library_symbols);
    if (!error) error = define_symbols(jit, device->backend->symbols);
    for (int i = 0; i < plan->kernels.count && !error; i++)
        error = add_kernel(jit, plan->kernels.at[i].code, plan_kernel_name(i).at, &kernels[i]);
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), keep_cause, NULL);
    if (!cause) return status_of(error);
    LLVMConsumeError(error);
    return cause;
}

void jit_unload(xj_device *device, void *code) {
    (void)device;
    LLVMConsumeError(LLVMOrcDisposeLLJIT(code));
}
