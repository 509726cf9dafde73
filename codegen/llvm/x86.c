/* AVX-512 BF16, VNNI and AMX. Only the kernels that use them name their features. */
#include "codegen/llvm/x86.h"

#include "codegen/llvm/state.h"

/* Every processor with AVX-512 BF16 has VNNI too. */
static Val dot_integer_pairs(Val sums, Val x, Val y) {
    Builder *b = sums.builder;
    LLVMTypeRef type = LLVMTypeOf(sums.ref);
    LLVMValueRef halves[] = {v_bitcast(x, XJ_I16).ref, v_bitcast(y, XJ_I16).ref};
    if (b->target.bf16_pairs) {
        LLVMAddTargetDependentFunctionAttr(b->function, "target-features", "+avx512vnni");
        bool takes_words = LLVM_VERSION_MAJOR < 22;
        LLVMValueRef args[] = {sums.ref, takes_words ? x.ref : halves[0], takes_words ? y.ref : halves[1]};
        return val_like(sums, llvm_call(b, "llvm.x86.avx512.vpdpwssd.512", type, args, 3));
    }
    const char *name = sums.lanes == 4   ? "llvm.x86.sse2.pmadd.wd"
                       : sums.lanes == 8 ? "llvm.x86.avx2.pmadd.wd"
                                         : "llvm.x86.avx512.pmaddw.d.512";
    return v_add(sums, val_like(sums, llvm_call(b, name, type, halves, 2)));
}

Val x86_dot_pairs(Val sums, Val x, Val y) {
    Builder *b = sums.builder;
    if (sums.type == XJ_I32) return dot_integer_pairs(sums, x, y);
    LLVMAddTargetDependentFunctionAttr(b->function, "target-features", "+avx512bf16");
    LLVMTypeRef halves = llvm_lanes(LLVMBFloatTypeInContext(b->context), 2 * sums.lanes);
    LLVMValueRef args[] = {sums.ref, LLVMBuildBitCast(b->code, x.ref, halves, ""),
                           LLVMBuildBitCast(b->code, y.ref, halves, "")};
    return val_like(sums, llvm_call(b, "llvm.x86.avx512bf16.dpbf16ps.512", LLVMTypeOf(sums.ref), args, 3));
}

void amx_begin(Builder *b) {
    struct {
        uint8_t palette, reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {.palette = 1};
    for (int i = 0; i < 8; i++) shapes.row_bytes[i] = 4 * AMX_SIDE, shapes.rows[i] = AMX_SIDE;
    LLVMAddTargetDependentFunctionAttr(b->function, "target-features", "+amx-tile,+amx-bf16,+amx-int8");
    llvm_call(b, "llvm.x86.ldtilecfg", NULL, (LLVMValueRef[]){v_table(b, XJ_U8, &shapes, sizeof shapes).ref},
              1);
}

void amx_end(Builder *b) { llvm_call(b, "llvm.x86.tilerelease", NULL, NULL, 0); }

static LLVMValueRef tile_number(Builder *b, int tile) { return v_int(b, XJ_I8, tile).ref; }

void amx_zero(Builder *b, int tile) {
    llvm_call(b, "llvm.x86.tilezero", NULL, (LLVMValueRef[]){tile_number(b, tile)}, 1);
}

static void move_tile(const char *name, int tile, Val memory, int64_t stride) {
    Builder *b = memory.builder;
    llvm_call(b, name, NULL,
              (LLVMValueRef[]){tile_number(b, tile), memory.ref, v_int(b, XJ_I64, 4 * stride).ref}, 3);
}

void amx_load(int tile, Val from, int64_t stride) { move_tile("llvm.x86.tileloadd64", tile, from, stride); }
void amx_store(int tile, Val to, int64_t stride) { move_tile("llvm.x86.tilestored64", tile, to, stride); }

void amx_multiply(Builder *b, DType type, int sums, int lhs, int rhs) {
    LLVMValueRef args[] = {tile_number(b, sums), tile_number(b, lhs), tile_number(b, rhs)};
    llvm_call(b, type == XJ_I32 ? "llvm.x86.tdpbssd" : "llvm.x86.tdpbf16ps", NULL, args, 3);
}
