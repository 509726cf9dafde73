/* Where memory comes from: buffers, scratch, tables and the stack; and offsets into it. */
#include "codegen/llvm/state.h"

#include <stdlib.h>
#include <string.h>

enum { SCRATCH_ALIGNMENT = 64, SHARED_ALIGNMENT = 1024 };
enum { SPLIT_DEPTH = 6, MAX_IMMEDIATE = 1 << 22 };

static LLVMTypeRef stored_type(Builder *b, DType type) {
    return llvm_type(b, type == XJ_BOOL ? XJ_U8 : type, 1);
}

/* On a GPU this is a stand-in, until builder_finish knows the parameters. */
static LLVMValueRef new_parameter(Builder *b, int index) {
    LLVMTypeRef pointer = LLVMPointerTypeInContext(b->context, b->ptx ? GLOBAL_SPACE : 0);
    if (b->ptx) return LLVMBuildFreeze(b->entry, LLVMGetPoison(pointer), "");
    LLVMValueRef buffers = LLVMGetParam(b->function, BUFFERS_ARGUMENT), offset = llvm_i32(b, index);
    return LLVMBuildLoad2(b->entry, pointer, LLVMBuildGEP2(b->entry, pointer, buffers, &offset, 1, ""), "");
}

void v_bind(Builder *b, BufferId buffer, Val pointer) {
    *map_slot(b->arena, &b->bound, &buffer, sizeof buffer) = (intptr_t)pointer.ref;
}

Val v_buffer(Builder *b, BufferId buffer, DType type, AccessMode access) {
    intptr_t bound = map_get(&b->bound, &buffer, sizeof buffer);
    if (bound) return val_of(b, (LLVMValueRef)bound, type, 1);
    FOR_EACH(binding, b->bindings) {
        if (binding->parameter.buffer != buffer) continue;
        binding->parameter.access |= access;
        return val_of(b, binding->pointer, type, 1);
    }
    REQUIRE(b->bindings.count < MAX_KERNEL_BUFFERS);
    LLVMValueRef pointer = new_parameter(b, b->bindings.count);
    PUSH(b->arena, b->bindings, (Binding){{buffer, access}, pointer});
    return val_of(b, pointer, type, 1);
}

Val v_tensor_map(Builder *b, BufferId buffer, TensorMap map) {
    v_buffer(b, buffer, XJ_U8, ACCESS_READ);
    while (b->bindings.at[map.parameter].parameter.buffer != buffer) map.parameter++;
    if (!b->ptx) return v_table(b, XJ_U8, &map, sizeof map);
    int i = 0;
    while (i < b->maps.count && memcmp(&b->maps.at[i], &map, sizeof map) != 0) i++;
    if (i == b->maps.count) {
        REQUIRE(i < MAX_TENSOR_MAPS);
        PUSH(b->arena, b->maps, map);
        b->map_addresses[i] =
            LLVMBuildFreeze(b->entry, LLVMGetPoison(LLVMPointerTypeInContext(b->context, 0)), "");
    }
    return val_of(b, b->map_addresses[i], XJ_U8, 1);
}

static LLVMValueRef scratch_base(Builder *b) {
    if (!b->ptx) return LLVMGetParam(b->function, SCRATCH_ARGUMENT);
    LLVMValueRef shared = LLVMGetNamedGlobal(b->module, "scratch");
    if (shared) return shared;
    LLVMTypeRef unsized = LLVMArrayType2(llvm_type(b, XJ_U8, 1), 0);
    shared = LLVMAddGlobalInAddressSpace(b->module, unsized, "scratch", SHARED_SPACE);
    LLVMSetAlignment(shared, SHARED_ALIGNMENT);
    return shared;
}

Val v_scratch(Builder *b, DType type, int64_t count, int alignment) {
    int64_t start = round_up(b->scratch_bytes, MAX(alignment, SCRATCH_ALIGNMENT));
    b->scratch_bytes = start + count * dtype_bytes(type);
    LLVMValueRef base = scratch_base(b), offset = v_int(b, XJ_I64, start).ref;
    return val_of(b, LLVMBuildGEP2(b->entry, llvm_type(b, XJ_U8, 1), base, &offset, 1, ""), type, 1);
}

Val v_table(Builder *b, DType type, const void *data, int count) {
    LLVMValueRef bytes = LLVMConstStringInContext2(b->context, data, (size_t)count * dtype_bytes(type), true);
    for (LLVMValueRef table = LLVMGetFirstGlobal(b->module); table; table = LLVMGetNextGlobal(table))
        if (LLVMGetInitializer(table) == bytes) return val_of(b, table, type, 1);

    LLVMValueRef table =
        LLVMAddGlobalInAddressSpace(b->module, LLVMTypeOf(bytes), "table", b->ptx ? GLOBAL_SPACE : 0);
    LLVMSetInitializer(table, bytes);
    LLVMSetGlobalConstant(table, true);
    LLVMSetLinkage(table, LLVMPrivateLinkage);
    LLVMSetAlignment(table, SCRATCH_ALIGNMENT);
    return val_of(b, table, type, 1);
}

Val llvm_stack(Builder *b, DType type, int count) {
    return val_of(b, LLVMBuildAlloca(b->entry, LLVMArrayType2(stored_type(b, type), count), ""), type, 1);
}

/* An i32 offset, without the small constants that are added into it. */
typedef struct {
    Val rest;
    int64_t constant;
} Offset;

static Offset split_offset(Val x, int depth) {
    LLVMOpcode opcode = depth > 0 && LLVMIsAInstruction(x.ref) ? LLVMGetInstructionOpcode(x.ref) : 0;
    if (LLVMIsAConstantInt(x.ref))
        return (Offset){v_int(x.builder, XJ_I32, 0), LLVMConstIntGetSExtValue(x.ref)};
    if (opcode != LLVMAdd && !(opcode == LLVMMul && LLVMIsAConstantInt(LLVMGetOperand(x.ref, 1))))
        return (Offset){x, 0};

    Offset left = split_offset(val_like(x, LLVMGetOperand(x.ref, 0)), depth - 1);
    Offset right = split_offset(val_like(x, LLVMGetOperand(x.ref, 1)), depth - 1);
    int64_t constant = opcode == LLVMAdd ? left.constant + right.constant : left.constant * right.constant;
    if (constant == 0 || llabs(constant) > MAX_IMMEDIATE) return (Offset){x, 0};
    return (Offset){opcode == LLVMAdd ? v_add(left.rest, right.rest) : v_mul(left.rest, right.constant),
                    constant};
}

static Val element_at(Val pointer, Val offset) {
    Builder *b = pointer.builder;
    if (offset.lanes == 1 && LLVMIsNull(offset.ref)) return pointer;
    if (is_unsigned(offset.type)) offset = v_convert(offset, XJ_I64);
    return val_like(pointer,
                    LLVMBuildGEP2(b->code, stored_type(b, pointer.type), pointer.ref, &offset.ref, 1, ""));
}

Val v_pointer_at(Val pointer, Val offset) {
    Builder *b = pointer.builder;
    if (!offset.builder) offset = v_int(b, XJ_I64, offset.whole);
    REQUIRE(val_is_pointer(pointer) && is_integer(offset.type));
    if (offset.type != XJ_I32 || offset.lanes > 1) return element_at(pointer, offset);

    /* Offsets do not wrap, which LLVM cannot know. Taken apart, neighbours share an address register. */
    Offset parts = split_offset(offset, SPLIT_DEPTH);
    return element_at(element_at(pointer, parts.rest), v_int(b, XJ_I64, parts.constant));
}

Val v_pointer_to(Val pointer, DType type) {
    pointer.type = type;
    return pointer;
}
