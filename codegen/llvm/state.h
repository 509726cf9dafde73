/* The builder's insides, for the files of this folder alone. */
#pragma once

#include "base/map.h"
#include "codegen/llvm/module.h"
#include "codegen/llvm/native.h"

#include <llvm-c/Core.h>
#include <llvm/Config/llvm-config.h>

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3 }; /* PTX's address spaces; x86 has only 0 */
enum { BUFFERS_ARGUMENT, BEGIN_ARGUMENT, END_ARGUMENT, SCRATCH_ARGUMENT }; /* of a CpuKernel */
enum { MAX_VECTOR_LANES = 512 };

#define KERNEL_NAME "kernel"

typedef struct {
    Parameter parameter;
    LLVMValueRef pointer;
} Binding;

/* A loop or a branch that is open. */
typedef struct {
    LLVMBasicBlockRef exit;
    LLVMValueRef branch; /* of an IF */
    Val index, to, step; /* of a loop */
} Construct;

struct Builder {
    Arena *arena;
    Target target;
    bool ptx;
    bool contract; /* see v_allow_contraction */

    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMValueRef function;
    LLVMBuilderRef code;
    LLVMBuilderRef entry; /* appends to the first block, whose values are good anywhere */

    VEC(Binding) bindings;
    VEC(TensorMap) maps;
    LLVMValueRef map_addresses[MAX_TENSOR_MAPS];
    Map bound; /* see v_bind */
    VEC(Construct) constructs;
    int64_t scratch_bytes;
    LLVMValueRef thread; /* see gpu_thread */
};

static inline bool has_avx2(const Builder *b) { return b->target.vector_bytes >= 32; } /* and with it F16C */
static inline bool has_avx512(const Builder *b) { return b->target.vector_bytes == 64; }

static inline Val val_of(Builder *b, LLVMValueRef ref, DType type, int lanes) {
    return (Val){.builder = b, .ref = ref, .type = type, .lanes = lanes};
}
static inline Val val_like(Val model, LLVMValueRef ref) {
    return val_of(model.builder, ref, model.type, model.lanes);
}
static inline bool val_is_pointer(Val v) { return LLVMGetTypeKind(LLVMTypeOf(v.ref)) == LLVMPointerTypeKind; }

/* A bare number or an integer as `type`, splat to `lanes`. Any other value must have that type already. */
Val val_as(Builder *b, Val x, DType type, int lanes);

Val consecutive_lanes(Val x, Val y, int first, int count); /* of x's lanes, and then y's */

LLVMTypeRef llvm_type(Builder *b, DType type, int lanes);
LLVMTypeRef llvm_lanes(LLVMTypeRef element, int lanes);
LLVMValueRef llvm_i32(Builder *b, int64_t value);

/* Calls an intrinsic that is not overloaded, or an outside function. `result` is NULL for void. */
LLVMValueRef llvm_call(Builder *b, const char *name, LLVMTypeRef result, LLVMValueRef *args, int count);

LLVMValueRef llvm_intrinsic(Builder *b, const char *name, LLVMTypeRef *overloads, int overload_count,
                            LLVMValueRef *args, int count);

/* Inline assembly, whose results all have types beforehand. If it is `pure`, it may be moved or dropped. */
void llvm_asm(Builder *b, const char *text, const char *constraints, bool pure, const Val *args,
              int arg_count, Val *results, int result_count);

LLVMAttributeRef llvm_attribute(Builder *b, const char *name, uint64_t value);
LLVMMetadataRef llvm_string(Builder *b, const char *text);
LLVMMetadataRef llvm_number(Builder *b, int value);
void llvm_annotate(Builder *b, LLVMValueRef instruction, const char *kind, LLVMMetadataRef node);

/* A pointer to uninitialised memory of the call's own. */
Val llvm_stack(Builder *b, DType type, int count);

/* Gives a buffer to the arena. A NUL follows its bytes. */
Bytes llvm_bytes(Arena *arena, LLVMMemoryBufferRef buffer);

/* A GPU's f32 division and square root, for operands that this is true of. `y` may be a scalar. */
bool refines_estimates(Val x);
Val refined_quotient(Val x, Val y);
Val refined_sqrt(Val x);
