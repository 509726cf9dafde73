/* Opens a kernel, and closes it. */
#include "codegen/llvm/state.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/TargetMachine.h>
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

/* If glibc had no room for a thread's own heap, it maps a page for each allocation, and LLVM takes six times
 * as much. */
xj_status llvm_check_room(int64_t bytes) {
    void *sample = malloc(1);
    if (!sample || malloc_usable_size(sample) > 1024) bytes *= 8;
    free(sample);
    if (heap_has_room(bytes)) return XJ_OK;
    return set_error(XJ_OUT_OF_MEMORY,
                     "out of host memory: LLVM needs %s to spare. Raise `ulimit -v` or `ulimit -d`",
                     bytes_text(bytes).at);
}

static void builder_release(void *builder) {
    Builder *b = builder;
    LLVMDisposeBuilder(b->code);
    LLVMDisposeBuilder(b->entry);
    LLVMContextDispose(b->context); /* and with it the module */
}

static LLVMValueRef add_kernel(Builder *b, const char *name, LLVMTypeRef *parameters, int count) {
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(b->context), parameters, count, false);
    LLVMValueRef function = LLVMAddFunction(b->module, name, type);
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex, llvm_attribute(b, "nounwind", 0));
    return function;
}

static Phrase host_processor;

static void name_host_processor(void) {
    char *name = LLVMGetHostCPUName();
    host_processor = phrase_printf("%s", name);
    LLVMDisposeMessage(name);
}

Builder *builder_new(Arena *arena, const Target *target) {
    fail_unless_ok(llvm_check_room(llvm_working_bytes(0)));
    Builder *b = NEW(arena, Builder, 1);
    *b = (Builder){
        .arena = arena, .target = *target, .ptx = target_is_ptx(target), .context = LLVMContextCreate()};
    b->code = LLVMCreateBuilderInContext(b->context);
    b->entry = LLVMCreateBuilderInContext(b->context);
    arena_defer(arena, builder_release, b);
    b->module = LLVMModuleCreateWithNameInContext("xjit", b->context);

    LLVMTypeRef pointer = LLVMPointerTypeInContext(b->context, 0), index = llvm_type(b, XJ_I64, 1);
    b->function =
        add_kernel(b, b->ptx ? "draft" : KERNEL_NAME, (LLVMTypeRef[]){pointer, index, index, pointer}, 4);
    if (target->tuned) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, name_host_processor);
        LLVMAddTargetDependentFunctionAttr(b->function, "tune-cpu", host_processor.at);
    }
    if (has_avx512(b)) LLVMAddTargetDependentFunctionAttr(b->function, "prefer-vector-width", "512");
    LLVMPositionBuilderAtEnd(b->entry, LLVMAppendBasicBlockInContext(b->context, b->function, ""));
    LLVMPositionBuilderAtEnd(b->code, LLVMAppendBasicBlockInContext(b->context, b->function, ""));
    return b;
}

static void annotate_kernel(Builder *b, const char *key, LLVMMetadataRef value) {
    LLVMMetadataRef operands[] = {LLVMValueAsMetadata(b->function), llvm_string(b, key), value};
    LLVMMetadataRef node = LLVMMDNodeInContext2(b->context, operands, 3);
    LLVMAddNamedMetadataOperand(b->module, "nvvm.annotations", LLVMMetadataAsValue(b->context, node));
}

/* Each is 128 bytes passed by value, whose address the kernel takes where they lie. */
static void bind_tensor_maps(Builder *b) {
    LLVMMetadataRef numbers[MAX_TENSOR_MAPS];
    LLVMAttributeRef by_value = LLVMCreateTypeAttribute(
        b->context, LLVMGetEnumAttributeKindForName("byval", 5), LLVMArrayType2(llvm_type(b, XJ_U8, 1), 128));
    for (int i = 0, at = b->bindings.count; i < b->maps.count; i++, at++) {
        LLVMReplaceAllUsesWith(b->map_addresses[i], LLVMGetParam(b->function, at));
        LLVMInstructionEraseFromParent(b->map_addresses[i]);
        LLVMAddAttributeAtIndex(b->function, at + 1, by_value);
        LLVMAddAttributeAtIndex(b->function, at + 1, llvm_attribute(b, "align", 64));
        numbers[i] = llvm_number(b, at + 1);
    }
    if (b->maps.count)
        annotate_kernel(b, "grid_constant", LLVMMDNodeInContext2(b->context, numbers, b->maps.count));
}

/* Moves the draft's blocks into a function that has a parameter for each buffer. */
static void bind_parameters(Builder *b) {
    LLVMTypeRef types[MAX_KERNEL_BUFFERS + MAX_TENSOR_MAPS];
    int count = 0;
    FOR_EACH(binding, b->bindings) types[count++] = LLVMTypeOf(binding->pointer);
    for (int i = 0; i < b->maps.count; i++) types[count++] = LLVMTypeOf(b->map_addresses[i]);
    LLVMValueRef kernel = add_kernel(b, KERNEL_NAME, types, count);
    for (LLVMBasicBlockRef block; (block = LLVMGetFirstBasicBlock(b->function));) {
        LLVMRemoveBasicBlockFromParent(block);
        LLVMAppendExistingBasicBlock(kernel, block);
    }
    LLVMDeleteFunction(b->function);
    b->function = kernel;

    for (int i = 0; i < b->bindings.count; i++) {
        const Binding *binding = &b->bindings.at[i];
        LLVMReplaceAllUsesWith(binding->pointer, LLVMGetParam(kernel, i));
        LLVMInstructionEraseFromParent(binding->pointer);
        if (binding->parameter.access != ACCESS_READ) continue;
        LLVMAddAttributeAtIndex(kernel, i + 1, llvm_attribute(b, "noalias", 0));
        LLVMAddAttributeAtIndex(kernel, i + 1, llvm_attribute(b, "readonly", 0));
    }
}

static void declare_launch(Builder *b, int threads, int resident_blocks) {
    REQUIRE(threads > 0);
    annotate_kernel(b, "kernel", llvm_number(b, 1));
    annotate_kernel(b, "maxntidx", llvm_number(b, threads));
    if (resident_blocks) annotate_kernel(b, "minctasm", llvm_number(b, resident_blocks));
    if (!b->thread) return;
    LLVMMetadataRef range[] = {llvm_number(b, 0), llvm_number(b, threads)};
    llvm_annotate(b, b->thread, "range", LLVMMDNodeInContext2(b->context, range, 2));
}

static void verify(Builder *b) {
    char *message = NULL;
    bool broken = LLVMVerifyModule(b->module, LLVMReturnStatusAction, &message);
    if (broken) set_error(XJ_INTERNAL, "internal error: a kernel is malformed: %.600s", message);
    LLVMDisposeMessage(message);
    if (broken) fail_again(XJ_INTERNAL);
}

static void release_buffer(void *buffer) { LLVMDisposeMemoryBuffer(buffer); }

Bytes llvm_bytes(Arena *arena, LLVMMemoryBufferRef buffer) {
    arena_defer(arena, release_buffer, buffer);
    return (Bytes){LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer)};
}

Module builder_finish(Builder *b, int threads, int resident_blocks) {
    REQUIRE(b->constructs.count == 0);
    LLVMBuildRetVoid(b->code);
    LLVMBuildBr(b->entry, LLVMGetNextBasicBlock(LLVMGetInsertBlock(b->entry)));
    if (b->ptx) {
        bind_parameters(b);
        bind_tensor_maps(b);
        declare_launch(b, threads, resident_blocks);
    }
    verify(b);

    Parameter *parameters = NEW(b->arena, Parameter, b->bindings.count);
    for (int i = 0; i < b->bindings.count; i++) parameters[i] = b->bindings.at[i].parameter;
    Bytes bitcode = llvm_bytes(b->arena, LLVMWriteBitcodeToMemoryBuffer(b->module));
    return (Module){bitcode, parameters, b->bindings.count, b->scratch_bytes, b->maps.at, b->maps.count};
}
