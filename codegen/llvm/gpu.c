/* Thread indices, barriers, shuffles, atomics and inline PTX, or calls to their emulations. */
#include "codegen/llvm/gpu.h"

#include "codegen/llvm/state.h"

Val gpu_thread(Builder *b) {
    REQUIRE(b->target.gpu);
    if (!b->thread) {
        const char *name = b->ptx ? "llvm.nvvm.read.ptx.sreg.tid.x" : "emulate_thread";
        b->thread = llvm_call(b, name, llvm_type(b, XJ_I32, 1), NULL, 0);
        LLVMInstructionRemoveFromParent(b->thread);
        LLVMInsertIntoBuilder(b->entry, b->thread);
    }
    return val_of(b, b->thread, XJ_I32, 1);
}

void gpu_barrier(Builder *b) {
    llvm_call(b, b->ptx ? "llvm.nvvm.barrier0" : "emulate_barrier", NULL, NULL, 0);
}

void gpu_sync_warp(Builder *b) {
    gpu_asm(b, "sync_warp", "bar.warp.sync 0xffffffff;", "~{memory}", NULL, 0, NULL, 0);
}

/* `mode` is PTX's: "idx" or "bfly". */
static Val shuffle(const char *mode, Val x, Val source) {
    Builder *b = x.builder;
    if (x.type == XJ_BOOL) return v_ne(shuffle(mode, v_convert(x, XJ_U32), source), 0);
    if (x.lanes * dtype_bytes(x.type) % 4 != 0) {
        Val wide = v_convert(v_unsigned_bits(x), XJ_U32);
        return v_bitcast(v_convert(shuffle(mode, wide, source), unsigned_like(x.type)), x.type);
    }
    const char *name =
        arena_printf(b->arena, b->ptx ? "llvm.nvvm.shfl.sync.%s.i32" : "emulate_shuffle_%s", mode);
    Val words = v_bitcast(x, XJ_U32), *moved = NEW(b->arena, Val, words.lanes);
    for (int i = 0; i < words.lanes; i++) {
        LLVMValueRef args[] = {llvm_i32(b, -1), v_lane(words, i).ref, val_as(b, source, XJ_I32, 1).ref,
                               llvm_i32(b, WARP - 1)};
        moved[i] = val_of(b, llvm_call(b, name, llvm_type(b, XJ_U32, 1), args, 4), XJ_U32, 1);
    }
    return v_bitcast(v_vector(moved, words.lanes), x.type);
}

Val gpu_shuffle(Val x, Val thread) { return shuffle("idx", x, thread); }
Val gpu_shuffle_xor(Val x, int distance) { return shuffle("bfly", x, VAL(distance)); }

Val gpu_fold(Op op, Val x, int threads) {
    for (int distance = 1; distance < threads; distance *= 2)
        x = v_binary(op, x, gpu_shuffle_xor(x, distance));
    return x;
}

Val gpu_ballot(Val test) {
    Val bits = {.type = XJ_U32};
    gpu_asm(test.builder, "ballot", "vote.sync.ballot.b32 $0, $1, 0xffffffff;", "=r,b", &test, 1, &bits, 1);
    return bits;
}

static LLVMAtomicRMWBinOp atomic_kind(Op op, DType type) {
    switch (op) {
    case OP_ADD: return LLVMAtomicRMWBinOpAdd;
    case OP_AND: return LLVMAtomicRMWBinOpAnd;
    case OP_OR: return LLVMAtomicRMWBinOpOr;
    case OP_MIN: return is_signed(type) ? LLVMAtomicRMWBinOpMin : LLVMAtomicRMWBinOpUMin;
    case OP_MAX: return is_signed(type) ? LLVMAtomicRMWBinOpMax : LLVMAtomicRMWBinOpUMax;
    default: UNREACHABLE();
    }
}

Val gpu_atomic(Op op, Val pointer, Val x) {
    Builder *b = pointer.builder;
    x = val_as(b, x, pointer.type, 1);
    REQUIRE(is_integer(x.type) && dtype_bytes(x.type) >= 4);
    return val_like(x, LLVMBuildAtomicRMW(b->code, atomic_kind(op, x.type), pointer.ref, x.ref,
                                          LLVMAtomicOrderingMonotonic, false));
}

static void fence(Builder *b) {
    if (b->ptx) gpu_asm(b, NULL, "membar.gl;", "", NULL, 0, NULL, 0);
}

Val gpu_arrives_last(Val counter, int64_t count) {
    Builder *b = counter.builder;
    Val verdict = v_scratch(b, XJ_BOOL, 1, 1);
    gpu_barrier(b);
    IF(b, v_eq(gpu_thread(b), 0)) {
        fence(b);
        Val is_last = v_eq(gpu_atomic(OP_ADD, counter, VAL(1)), count - 1);
        v_store(verdict, is_last);
        IF(b, is_last) {
            v_store(counter, v_int(b, XJ_U32, 0));
            fence(b);
        }
    }
    gpu_barrier(b);
    return v_load(verdict, 1);
}

/* A pointer as its address, and a short vector as one word. */
static Val as_register(Builder *b, Val x) {
    if (!x.builder) return val_as(b, x, x.type == XJ_I64 ? XJ_I32 : XJ_F32, 1);
    if (x.lanes > 1) return v_bitcast(x, x.lanes * dtype_bytes(x.type) == 8 ? XJ_U64 : XJ_U32);
    if (!val_is_pointer(x)) return x;
    DType type = LLVMGetPointerAddressSpace(LLVMTypeOf(x.ref)) == SHARED_SPACE ? XJ_U32 : XJ_U64;
    return val_of(b, LLVMBuildPtrToInt(b->code, x.ref, llvm_type(b, type, 1), ""), type, 1);
}

static void emulate_asm(Builder *b, const char *name, const Val *args, int arg_count, Val *results,
                        int result_count) {
    Val given = llvm_stack(b, XJ_U64, arg_count), taken = llvm_stack(b, XJ_U64, result_count);
    for (int i = 0; i < arg_count; i++) {
        Val bits = args[i].type == XJ_BOOL ? args[i] : v_unsigned_bits(args[i]);
        v_store(v_at(given, i), v_convert(bits, XJ_U64));
    }
    llvm_call(b, arena_printf(b->arena, "emulate_%s", name), NULL, (LLVMValueRef[]){given.ref, taken.ref}, 2);
    for (int i = 0; i < result_count; i++)
        results[i] = v_load(v_pointer_to(v_at(taken, i), results[i].type), 1);
}

void gpu_asm(Builder *b, const char *name, const char *text, const char *constraints, const Val *args,
             int arg_count, Val *results, int result_count) {
    Val *registers = NEW(b->arena, Val, arg_count);
    for (int i = 0; i < arg_count; i++) registers[i] = as_register(b, args[i]);
    if (b->ptx)
        llvm_asm(b, text, constraints, false, registers, arg_count, results, result_count);
    else
        emulate_asm(b, name, registers, arg_count, results, result_count);
}

Val v_ptx_instruction(const char *name, Val x) {
    Builder *b = x.builder;
    REQUIRE(b->ptx);
    const char *text = arena_printf(b->arena, "%s $0, $1;", name);
    Val *results = NEW(b->arena, Val, x.lanes);
    for (int i = 0; i < x.lanes; i++) {
        Val lane = v_lane(x, i);
        results[i].type = unsigned_like(x.type); /* a tf32 goes only to such a register */
        llvm_asm(b, text, x.type == XJ_F64 ? "=l,d" : "=r,f", true, &lane, 1, &results[i], 1);
        results[i] = v_bitcast(results[i], x.type);
    }
    return v_vector(results, x.lanes);
}
