/* Loads and stores, with and without masks. */
#include "codegen/llvm/state.h"

enum { GPU_ACCESS_BYTES = 16 };

/* ---- Plain accesses ---- */

/* A GPU's accesses are aligned to their size, which the emulator checks. x86 needs no alignment. */
static unsigned checked_alignment(Val pointer, int lanes) {
    Builder *b = pointer.builder;
    int bytes = dtype_bytes(pointer.type) * lanes;
    if (b->target.emulated && lanes > 1)
        llvm_call(b, "emulate_access", NULL, (LLVMValueRef[]){pointer.ref, llvm_i32(b, bytes)}, 2);
    return b->ptx ? bytes : dtype_bytes(pointer.type);
}

static Val load_plain(Val pointer, int lanes) {
    Builder *b = pointer.builder;
    unsigned alignment = checked_alignment(pointer, lanes);
    LLVMValueRef load = LLVMBuildLoad2(b->code, llvm_type(b, pointer.type, lanes), pointer.ref, "");
    LLVMSetAlignment(load, alignment);
    return val_of(b, load, pointer.type, lanes);
}

static void store_plain(Val pointer, Val x) {
    unsigned alignment = checked_alignment(pointer, x.lanes);
    LLVMSetAlignment(LLVMBuildStore(pointer.builder->code, x.ref, pointer.ref), alignment);
}

/* ---- In LLVM's own instructions: all of x86's accesses, and a GPU's unmasked ones ---- */

static bool has_masked_moves(Val pointer) {
    return has_avx512(pointer.builder) || (has_avx2(pointer.builder) && dtype_bytes(pointer.type) >= 4);
}

/* For lack of masked moves. LLVM would write a branch for each lane, which is slow to compile. */
static void copy_lanes(Val to, Val from, Val mask) {
    Builder *b = to.builder;
    IF(b, v_any(v_not(mask))) {
        Val flags = llvm_stack(b, XJ_BOOL, mask.lanes);
        v_store(flags, mask);
        FOR_RANGE(b, lane, 0, mask.lanes, 1) {
            IF(b, v_load(v_at(flags, lane), 1)) store_plain(v_at(to, lane), load_plain(v_at(from, lane), 1));
        }
        if_else(b);
        store_plain(to, load_plain(from, mask.lanes));
    }
}

/* Calls an llvm.masked intrinsic. `x` is what a store stores, or what a load gives for masked lanes. */
static Val masked_access(const char *name, AccessMode access, Val address, Val x, Val mask) {
    LLVMValueRef args[4];
    int count = 0;
    if (access == ACCESS_WRITE) args[count++] = x.ref;
    args[count++] = address.ref;
    if (LLVM_VERSION_MAJOR < 22) args[count++] = llvm_i32(x.builder, 1); /* the alignment */
    args[count++] = mask.ref;
    if (access == ACCESS_READ) args[count++] = x.ref;
    LLVMTypeRef types[] = {LLVMTypeOf(x.ref), LLVMTypeOf(address.ref)};
    return val_like(x, llvm_intrinsic(x.builder, name, types, 2, args, count));
}

static Val load_native(Val pointer, int lanes, Val mask) {
    static const uint64_t nothing[MAX_VECTOR_LANES];
    Builder *b = pointer.builder;
    if (mask.lanes == 1) pointer = v_select(mask, pointer, v_table(b, pointer.type, nothing, lanes));
    if (mask.lanes <= 1) return load_plain(pointer, lanes);

    Val zero = val_as(b, VAL(0), pointer.type, lanes);
    if (has_masked_moves(pointer)) return masked_access("llvm.masked.load", ACCESS_READ, pointer, zero, mask);
    Val staged = llvm_stack(b, pointer.type, lanes);
    store_plain(staged, zero);
    copy_lanes(staged, pointer, mask);
    return load_plain(staged, lanes);
}

static void store_native(Val pointer, Val x, Val mask) {
    Builder *b = pointer.builder;
    if (!val_exists(mask)) {
        store_plain(pointer, x);
    } else if (mask.lanes == 1) {
        IF(b, mask) store_plain(pointer, x);
    } else if (has_masked_moves(pointer)) {
        masked_access("llvm.masked.store", ACCESS_WRITE, pointer, x, mask);
    } else {
        Val staged = llvm_stack(b, x.type, x.lanes);
        store_plain(staged, x);
        copy_lanes(pointer, staged, mask);
    }
}

/* ---- GPUs: a vector moves in pieces, each of one instruction, which a mask predicates ---- */

/* Indexed by the logarithm of a piece's bytes. A load's operands are its words, the address and the mask;
 * a store's are the address, the mask and its words. */
static const struct {
    DType word;
    int words;
    const char *suffix, *loaded, *stored, *load_constraints, *store_constraints;
} pieces[] = {
    {XJ_U8, 1, "u8", "$0", "$2", "=h,l,b,0", "l,b,h"},
    {XJ_U16, 1, "b16", "$0", "$2", "=h,l,b,0", "l,b,h"},
    {XJ_U32, 1, "b32", "$0", "$2", "=r,l,b,0", "l,b,r"},
    {XJ_U32, 2, "v2.b32", "{$0, $1}", "{$2, $3}", "=r,=r,l,b,0,1", "l,b,r,r"},
    {XJ_U32, 4, "v4.b32", "{$0, $1, $2, $3}", "{$2, $3, $4, $5}", "=r,=r,=r,=r,l,b,0,1,2,3", "l,b,r,r,r,r"},
};

static int piece_lanes(DType type, int lanes, int alignment, Val mask) {
    int multiples = lanes | alignment | GPU_ACCESS_BYTES / dtype_bytes(type);
    return mask.lanes > 1 ? 1 : multiples & -multiples;
}

static bool is_shared(Val pointer) {
    return LLVMGetPointerAddressSpace(LLVMTypeOf(pointer.ref)) == SHARED_SPACE;
}

static bool is_read_only(Val pointer) {
    LLVMValueRef base = pointer.ref;
    while (LLVMIsAGetElementPtrInst(base)) base = LLVMGetOperand(base, 0);
    if (LLVMIsASelectInst(base))
        return is_read_only(val_like(pointer, LLVMGetOperand(base, 1))) &&
               is_read_only(val_like(pointer, LLVMGetOperand(base, 2)));
    FOR_EACH(binding, pointer.builder->bindings)
        if (binding->pointer == base) return binding->parameter.access == ACCESS_READ;
    return false;
}

static Val load_predicated(Val pointer, int kind, Val mask) {
    Builder *b = pointer.builder;
    int count = pieces[kind].words;
    bool read_only = is_read_only(pointer);
    const char *space = is_shared(pointer) ? "shared" : read_only ? "global.nc" : "global";
    const char *text = arena_printf(b->arena, "@$%d ld.%s.%s %s, [$%d];", count + 1, space,
                                    pieces[kind].suffix, pieces[kind].loaded, count);
    Val zero = v_int(b, pointer.type == XJ_U8 ? XJ_U16 : pointer.type, 0); /* there are no 8-bit registers */
    Val args[] = {pointer, mask, zero, zero, zero, zero}, words[] = {zero, zero, zero, zero};
    llvm_asm(b, text, pieces[kind].load_constraints, read_only, args, 2 + count, words, count);
    return v_convert(v_vector(words, count), pointer.type);
}

static void store_predicated(Val pointer, int kind, Val words, Val mask) {
    Builder *b = pointer.builder;
    const char *text =
        arena_printf(b->arena, "@$1 st.%s.%s [$0], %s;", is_shared(pointer) ? "shared" : "global",
                     pieces[kind].suffix, pieces[kind].stored);
    if (words.type == XJ_U8) words = v_convert(words, XJ_U16);
    Val args[6] = {pointer, mask};
    for (int i = 0; i < words.lanes; i++) args[2 + i] = v_lane(words, i);
    llvm_asm(b, text, pieces[kind].store_constraints, false, args, 2 + words.lanes, NULL, 0);
}

static Val load_piece(Val pointer, int lanes, Val mask) {
    int kind = __builtin_ctz(lanes * dtype_bytes(pointer.type));
    Val words = v_pointer_to(pointer, pieces[kind].word);
    if (pointer.builder->ptx && val_exists(mask))
        return v_bitcast(load_predicated(words, kind, mask), pointer.type);
    return v_bitcast(load_native(words, pieces[kind].words, mask), pointer.type);
}

static void store_piece(Val pointer, Val x, Val mask) {
    int kind = __builtin_ctz(x.lanes * dtype_bytes(x.type));
    Val words = v_bitcast(x, pieces[kind].word);
    pointer.type = words.type;
    if (pointer.builder->ptx && val_exists(mask))
        store_predicated(pointer, kind, words, mask);
    else
        store_native(pointer, words, mask);
}

static Val mask_lane(Val mask, int lane) { return val_exists(mask) ? v_lane(mask, lane) : mask; }

/* ---- Either target ---- */

Val v_load_masked(Val pointer, int lanes, int alignment, Val mask) {
    Builder *b = pointer.builder;
    REQUIRE(val_is_pointer(pointer) && lanes <= MAX_VECTOR_LANES && (mask.lanes <= 1 || mask.lanes == lanes));
    if (pointer.type == XJ_BOOL)
        return v_ne(v_load_masked(v_pointer_to(pointer, XJ_U8), lanes, alignment, mask), 0);
    if (!b->target.gpu) return load_native(pointer, lanes, mask);

    int piece = piece_lanes(pointer.type, lanes, alignment, mask);
    Val *parts = NEW(b->arena, Val, lanes / piece);
    for (int i = 0; i < lanes; i += piece)
        parts[i / piece] = load_piece(v_at(pointer, i), piece, mask_lane(mask, i));
    return v_join(parts, lanes / piece);
}

/* `x` as memory holds it. */
static Val stored_value(Val pointer, Val x, int lanes) {
    REQUIRE(val_is_pointer(pointer));
    x = val_as(pointer.builder, x, pointer.type, lanes);
    return x.type == XJ_BOOL ? v_convert(x, XJ_U8) : x;
}

void v_store_masked(Val pointer, Val x, int alignment, Val mask) {
    x = stored_value(pointer, x, MAX(x.lanes, mask.lanes));
    pointer.type = x.type;
    if (!pointer.builder->target.gpu) {
        store_native(pointer, x, mask);
        return;
    }
    int piece = piece_lanes(x.type, x.lanes, alignment, mask);
    for (int i = 0; i < x.lanes; i += piece)
        store_piece(v_at(pointer, i), v_lanes(x, i, piece), mask_lane(mask, i));
}

Val v_load_here(Val pointer, int lanes) {
    Val x = lanes == 1 ? load_plain(pointer, 1) : v_load(pointer, lanes);
    if (LLVMIsALoadInst(x.ref)) LLVMSetVolatile(x.ref, true);
    return x;
}

Val v_gather(Val pointer, Val offsets) {
    Builder *b = pointer.builder;
    int lanes = offsets.lanes;
    if (pointer.type == XJ_BOOL) return v_ne(v_gather(v_pointer_to(pointer, XJ_U8), offsets), 0);
    if (b->target.gpu || lanes == 1) {
        Val *scalars = NEW(b->arena, Val, lanes);
        for (int i = 0; i < lanes; i++) scalars[i] = v_load(v_at(pointer, v_lane(offsets, i)), 1);
        return v_vector(scalars, lanes);
    }
    Val zero = val_as(b, VAL(0), pointer.type, lanes), all = val_as(b, VAL(1), XJ_BOOL, lanes);
    return masked_access("llvm.masked.gather", ACCESS_READ, v_at(pointer, offsets), zero, all);
}

void v_scatter(Val pointer, Val offsets, Val x, Val mask) {
    Builder *b = pointer.builder;
    if (b->target.gpu || offsets.lanes == 1) {
        for (int i = 0; i < offsets.lanes; i++)
            v_store_masked(v_at(pointer, v_lane(offsets, i)), v_lane(x, i), 1, mask_lane(mask, i));
        return;
    }
    mask = val_as(b, val_exists(mask) ? mask : VAL(1), XJ_BOOL, offsets.lanes);
    x = stored_value(pointer, x, offsets.lanes);
    masked_access("llvm.masked.scatter", ACCESS_WRITE, v_at(pointer, offsets), x, mask);
}

void v_prefetch(Val pointer) {
    enum { READ = 0, EVERY_LEVEL = 3, DATA = 1 };
    Builder *b = pointer.builder;
    if (b->target.gpu) return;
    LLVMTypeRef type = LLVMTypeOf(pointer.ref);
    LLVMValueRef args[] = {pointer.ref, llvm_i32(b, READ), llvm_i32(b, EVERY_LEVEL), llvm_i32(b, DATA)};
    llvm_intrinsic(b, "llvm.prefetch", &type, 1, args, 4);
}
