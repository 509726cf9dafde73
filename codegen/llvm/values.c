/* Types, constants, calls, and moving lanes about. */
#include "codegen/llvm/state.h"

#include <string.h>

const Target *builder_target(const Builder *b) { return &b->target; }
Arena *builder_arena(const Builder *b) { return b->arena; }

LLVMTypeRef llvm_lanes(LLVMTypeRef element, int lanes) {
    REQUIRE(lanes >= 1 && lanes <= MAX_VECTOR_LANES);
    return lanes == 1 ? element : LLVMVectorType(element, lanes);
}

LLVMTypeRef llvm_type(Builder *b, DType type, int lanes) {
    if (type == XJ_F32) return llvm_lanes(LLVMFloatTypeInContext(b->context), lanes);
    if (type == XJ_F64) return llvm_lanes(LLVMDoubleTypeInContext(b->context), lanes);
    return llvm_lanes(LLVMIntTypeInContext(b->context, type == XJ_BOOL ? 1 : 8 * dtype_bytes(type)), lanes);
}

LLVMValueRef llvm_i32(Builder *b, int64_t value) { return v_int(b, XJ_I32, value).ref; }

LLVMAttributeRef llvm_attribute(Builder *b, const char *name, uint64_t value) {
    return LLVMCreateEnumAttribute(b->context, LLVMGetEnumAttributeKindForName(name, strlen(name)), value);
}

LLVMMetadataRef llvm_string(Builder *b, const char *text) {
    return LLVMMDStringInContext2(b->context, text, strlen(text));
}

LLVMMetadataRef llvm_number(Builder *b, int value) { return LLVMValueAsMetadata(llvm_i32(b, value)); }

void llvm_annotate(Builder *b, LLVMValueRef instruction, const char *kind, LLVMMetadataRef node) {
    LLVMSetMetadata(instruction, LLVMGetMDKindIDInContext(b->context, kind, strlen(kind)),
                    LLVMMetadataAsValue(b->context, node));
}

/* ---- Calls ---- */

static LLVMTypeRef signature(Builder *b, LLVMTypeRef result, LLVMValueRef *args, int count) {
    LLVMTypeRef *types = NEW(b->arena, LLVMTypeRef, count);
    for (int i = 0; i < count; i++) types[i] = LLVMTypeOf(args[i]);
    return LLVMFunctionType(result ? result : LLVMVoidTypeInContext(b->context), types, count, false);
}

LLVMValueRef llvm_call(Builder *b, const char *name, LLVMTypeRef result, LLVMValueRef *args, int count) {
    LLVMTypeRef type = signature(b, result, args, count);
    LLVMValueRef callee = LLVMGetNamedFunction(b->module, name);
    if (!callee) callee = LLVMAddFunction(b->module, name, type);
    return LLVMBuildCall2(b->code, type, callee, args, count, "");
}

LLVMValueRef llvm_intrinsic(Builder *b, const char *name, LLVMTypeRef *overloads, int overload_count,
                            LLVMValueRef *args, int count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    REQUIRE(id != 0);
    LLVMValueRef callee = LLVMGetIntrinsicDeclaration(b->module, id, overloads, overload_count);
    return LLVMBuildCall2(b->code, LLVMGlobalGetValueType(callee), callee, args, count, "");
}

Val v_intrinsic(const char *name, const Val *args, int count) {
    Builder *b = args[0].builder;
    LLVMValueRef refs[3];
    REQUIRE(count <= COUNT_OF(refs));
    for (int i = 0; i < count; i++) refs[i] = val_as(b, args[i], args[0].type, args[0].lanes).ref;
    LLVMTypeRef type = LLVMTypeOf(args[0].ref);
    return val_like(args[0], llvm_intrinsic(b, name, &type, 1, refs, count));
}

void llvm_asm(Builder *b, const char *text, const char *constraints, bool pure, const Val *args,
              int arg_count, Val *results, int result_count) {
    LLVMValueRef *refs = NEW(b->arena, LLVMValueRef, arg_count);
    for (int i = 0; i < arg_count; i++) refs[i] = args[i].ref;
    LLVMTypeRef *types = NEW(b->arena, LLVMTypeRef, result_count + 1);
    for (int i = 0; i < result_count; i++) types[i] = llvm_type(b, results[i].type, 1);
    if (result_count > 1) types[0] = LLVMStructTypeInContext(b->context, types, result_count, false);

    if (!pure) constraints = arena_printf(b->arena, "%s%s~{memory}", constraints, *constraints ? "," : "");
    LLVMTypeRef type = signature(b, types[0], refs, arg_count);
    LLVMValueRef code = LLVMGetInlineAsm(type, text, strlen(text), constraints, strlen(constraints), !pure,
                                         false, LLVMInlineAsmDialectATT, false);
    LLVMValueRef call = LLVMBuildCall2(b->code, type, code, refs, arg_count, "");
    const char *attributes[] = {"nounwind", "willreturn", pure ? "memory" : "convergent"};
    for (int i = 0; i < COUNT_OF(attributes); i++)
        LLVMAddCallSiteAttribute(call, LLVMAttributeFunctionIndex, llvm_attribute(b, attributes[i], 0));
    for (int i = 0; i < result_count; i++) {
        LLVMValueRef result = result_count == 1 ? call : LLVMBuildExtractValue(b->code, call, i, "");
        results[i] = val_of(b, result, results[i].type, 1);
    }
}

/* ---- Constants ---- */

Val v_bits(Builder *b, DType type, Bits bits) {
    LLVMTypeRef whole = llvm_type(b, is_float(type) ? unsigned_like(type) : type, 1);
    return val_of(b, LLVMConstBitCast(LLVMConstInt(whole, bits, false), llvm_type(b, type, 1)), type, 1);
}

Val v_int(Builder *b, DType type, int64_t value) { return v_bits(b, type, bits_of_int(type, value)); }
Val v_real(Builder *b, DType type, double value) { return v_bits(b, type, bits_of_real(type, value)); }

Val v_steps(Builder *b, DType type, int lanes, int64_t step) {
    Val *steps = NEW(b->arena, Val, lanes);
    for (int i = 0; i < lanes; i++) steps[i] = v_int(b, type, i * step);
    return v_vector(steps, lanes);
}

bool v_is_constant(Val x) { return !x.builder || LLVMIsConstant(x.ref); }

/* x86's instruction selector sees through a freeze, but not a fence, which only floats have. */
Val v_opaque(Val x) {
    if (v_is_constant(x)) return x;
    if (x.builder->ptx || x.lanes == 1) return val_like(x, LLVMBuildFreeze(x.builder->code, x.ref, ""));
    return v_bitcast(v_intrinsic("llvm.arithmetic.fence", (Val[]){v_bitcast(x, XJ_F32)}, 1), x.type);
}

Val val_as(Builder *b, Val x, DType type, int lanes) {
    REQUIRE(val_exists(x));
    if (!x.builder) x = x.type == XJ_I64 ? v_int(b, type, x.whole) : v_real(b, type, x.real);
    if (x.type != type && is_integer(x.type) && is_integer(type)) x = v_convert(x, type);
    REQUIRE(x.type == type && (x.lanes == 1 || x.lanes == lanes));
    return v_splat(x, lanes);
}

/* ---- Lanes ---- */

static Val insert_lane(Val vector, Val scalar, int lane) {
    Builder *b = vector.builder;
    return val_like(vector, LLVMBuildInsertElement(b->code, vector.ref, scalar.ref, llvm_i32(b, lane), ""));
}

static Val poison(Builder *b, DType type, int lanes) {
    return val_of(b, LLVMGetPoison(llvm_type(b, type, lanes)), type, lanes);
}

/* Folding an insertion into each lane would take the square of the time. */
static Val constant_vector(const Val *scalars, int step, int lanes) {
    LLVMValueRef refs[MAX_VECTOR_LANES];
    REQUIRE(lanes <= MAX_VECTOR_LANES);
    for (int i = 0; i < lanes; i++) refs[i] = scalars[i * step].ref;
    return val_of(scalars->builder, LLVMConstVector(refs, lanes), scalars->type, lanes);
}

Val v_splat(Val x, int lanes) {
    if (x.lanes > 1 || lanes == 1) return x;
    if (v_is_constant(x)) return constant_vector(&x, 0, lanes);
    Builder *b = x.builder;
    Val first = insert_lane(poison(b, x.type, lanes), x, 0);
    LLVMValueRef zeros = LLVMConstNull(llvm_type(b, XJ_I32, lanes));
    return val_like(first,
                    LLVMBuildShuffleVector(b->code, first.ref, poison(b, x.type, lanes).ref, zeros, ""));
}

Val v_lane(Val x, int lane) {
    if (x.lanes == 1) return x;
    REQUIRE(lane >= 0 && lane < x.lanes);
    Builder *b = x.builder;
    return val_of(b, LLVMBuildExtractElement(b->code, x.ref, llvm_i32(b, lane), ""), x.type, 1);
}

Val v_vector(const Val *scalars, int count) {
    if (count == 1) return scalars[0];
    int constants = 0;
    while (constants < count && v_is_constant(scalars[constants])) constants++;
    if (constants == count) return constant_vector(scalars, 1, count);
    Val vector = poison(scalars[0].builder, scalars[0].type, count);
    for (int i = 0; i < count; i++) vector = insert_lane(vector, scalars[i], i);
    return vector;
}

Val v_shuffle(Val x, Val y, const int *picks, int count) {
    Builder *b = x.builder;
    if (!val_exists(y)) y = x;
    if (count == 1 || x.lanes == 1 || x.lanes != y.lanes) {
        Val *scalars = NEW(b->arena, Val, count);
        for (int i = 0; i < count; i++)
            scalars[i] = picks[i] < x.lanes ? v_lane(x, picks[i]) : v_lane(y, picks[i] - x.lanes);
        return v_vector(scalars, count);
    }
    LLVMValueRef mask[MAX_VECTOR_LANES];
    REQUIRE(count <= MAX_VECTOR_LANES);
    for (int i = 0; i < count; i++) mask[i] = llvm_i32(b, picks[i]);
    LLVMValueRef picked = LLVMBuildShuffleVector(b->code, x.ref, y.ref, LLVMConstVector(mask, count), "");
    return val_of(b, picked, x.type, count);
}

Val consecutive_lanes(Val x, Val y, int first, int count) {
    int picks[MAX_VECTOR_LANES];
    REQUIRE(count >= 1 && count <= MAX_VECTOR_LANES && first + count <= x.lanes + y.lanes);
    for (int i = 0; i < count; i++) picks[i] = first + i;
    return v_shuffle(x, y, picks, count);
}

Val v_lanes(Val x, int first, int count) {
    if (x.lanes == 1) return v_splat(x, count);
    return count == x.lanes ? x : consecutive_lanes(x, NO_VAL, first, count);
}

Val v_join(const Val *parts, int count) {
    if (count == 1 || parts[0].lanes == 1) return v_vector(parts, count);
    Val low = v_join(parts, count / 2), high = v_join(parts + count / 2, count - count / 2);
    return consecutive_lanes(low, high, 0, low.lanes + high.lanes);
}

/* Within 16 bytes x86 interleaves in one instruction, and between them it moves whole blocks in one. So
 * off-diagonal blocks are swapped down to that size, and each small square is then interleaved
 * with itself. */
void v_transpose(Val *rows) {
    int lanes = rows[0].lanes, small = MIN(lanes, 16 / dtype_bytes(rows[0].type)), picks[MAX_VECTOR_LANES];
    Val *old = NEW(rows[0].builder->arena, Val, lanes);
    for (int half = lanes / 2; half >= 1; half /= 2) {
        memcpy(old, rows, lanes * sizeof *rows);
        for (int row = 0; row < lanes; row++) {
            bool swaps = half >= small;
            int first = swaps ? row & ~half : row / small * small + row % small / 2;
            for (int i = 0; i < lanes; i++) {
                int interleaved = i % 2 * lanes + i / small * small + (row % 2 * small + i % small) / 2;
                picks[i] = swaps ? (i & half ? lanes : 0) + (i & ~half) + (row & half) : interleaved;
            }
            rows[row] = v_shuffle(old[first], old[first + (swaps ? half : small / 2)], picks, lanes);
            /* Or LLVM searches each chain of shuffles for a shorter one, for milliseconds. */
            if (lanes >= 16 && half > 1) rows[row] = v_opaque(rows[row]);
        }
    }
}

/* Below AVX-512, a mask is a vector as wide as what was compared, and narrowing it costs many shuffles. */
static Val mask_register(Val mask) {
    LLVMValueRef source = mask.ref;
    while (LLVMIsABinaryOperator(source)) source = LLVMGetOperand(source, 0);
    Builder *b = mask.builder;
    LLVMTypeRef compared =
        LLVMIsACmpInst(source) ? LLVMGetElementType(LLVMTypeOf(LLVMGetOperand(source, 0))) : NULL;
    DType type = compared == llvm_type(b, XJ_F64, 1) || compared == llvm_type(b, XJ_I64, 1) ? XJ_I64 : XJ_I32;
    return val_of(b, LLVMBuildSExt(b->code, mask.ref, llvm_type(b, type, mask.lanes), ""), type, mask.lanes);
}

Val v_any(Val mask) {
    Builder *b = mask.builder;
    if (mask.lanes == 1) return mask;
    if (b->target.gpu) {
        Val any = v_lane(mask, 0);
        for (int i = 1; i < mask.lanes; i++) any = v_or(any, v_lane(mask, i));
        return any;
    }
    if (!has_avx512(b)) mask = mask_register(mask);
    int register_lanes = has_avx512(b) ? 16 : b->target.vector_bytes / dtype_bytes(mask.type);
    while (mask.lanes > register_lanes && mask.lanes % 2 == 0) {
        int half = mask.lanes / 2;
        mask = v_or(v_lanes(mask, 0, half), v_lanes(mask, half, half));
    }
    if (!has_avx512(b)) mask = v_lt(mask, 0);
    LLVMTypeRef type = LLVMTypeOf(mask.ref);
    return val_of(b, llvm_intrinsic(b, "llvm.vector.reduce.or", &type, 1, &mask.ref, 1), XJ_BOOL, 1);
}

Val v_bitcast(Val x, DType type) {
    if (x.type == type) return x;
    int bytes = x.lanes * dtype_bytes(x.type), lanes = bytes / dtype_bytes(type);
    REQUIRE(x.type != XJ_BOOL && type != XJ_BOOL && bytes % dtype_bytes(type) == 0);
    Builder *b = x.builder;
    return val_of(b, LLVMBuildBitCast(b->code, x.ref, llvm_type(b, type, lanes), ""), type, lanes);
}
