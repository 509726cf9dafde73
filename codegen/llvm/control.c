/* Variables, loops and branches. */
#include "codegen/llvm/state.h"

#include <llvm-c/DebugInfo.h>

enum { RARE_ODDS = 2000 };

Var var_new(Val initial) {
    REQUIRE(initial.builder != NULL);
    Builder *b = initial.builder;
    LLVMValueRef slot = LLVMBuildAlloca(b->entry, LLVMTypeOf(initial.ref), "");
    LLVMBuildStore(b->code, initial.ref, slot);
    return (Var){val_of(b, slot, initial.type, 1), initial.lanes};
}

Val var_get(Var var) {
    Builder *b = var.slot.builder;
    LLVMValueRef value = LLVMBuildLoad2(b->code, LLVMGetAllocatedType(var.slot.ref), var.slot.ref, "");
    return val_of(b, value, var.slot.type, var.lanes);
}

void var_set(Var var, Val x) {
    Builder *b = var.slot.builder;
    x = val_as(b, x, var.slot.type, var.lanes);
    REQUIRE(LLVMTypeOf(x.ref) == LLVMGetAllocatedType(var.slot.ref));
    LLVMBuildStore(b->code, x.ref, var.slot.ref);
}

static LLVMBasicBlockRef new_block(Builder *b) {
    return LLVMAppendBasicBlockInContext(b->context, b->function, "");
}

static void enter_block(Builder *b, LLVMBasicBlockRef block) {
    LLVMMoveBasicBlockAfter(block, LLVMGetInsertBlock(b->code));
    LLVMPositionBuilderAtEnd(b->code, block);
}

static Construct *innermost(Builder *b) {
    REQUIRE(b->constructs.count > 0);
    return &b->constructs.at[b->constructs.count - 1];
}

static void close_innermost(Builder *b) {
    enter_block(b, innermost(b)->exit);
    b->constructs.count--;
}

bool if_begin(Val test) {
    Builder *b = test.builder;
    REQUIRE(test.type == XJ_BOOL && test.lanes == 1);
    LLVMBasicBlockRef taken = new_block(b), exit = new_block(b);
    PUSH(b->arena, b->constructs,
         (Construct){.exit = exit, .branch = LLVMBuildCondBr(b->code, test.ref, taken, exit)});
    enter_block(b, taken);
    return true;
}

void if_else(Builder *b) {
    Construct *construct = innermost(b);
    LLVMBasicBlockRef otherwise = construct->exit;
    construct->exit = new_block(b);
    LLVMBuildBr(b->code, construct->exit);
    enter_block(b, otherwise);
}

bool if_end(Builder *b) {
    LLVMBuildBr(b->code, innermost(b)->exit);
    close_innermost(b);
    return false;
}

bool rare_begin(Val mask) {
    Builder *b = mask.builder;
    if_begin(v_any(mask));
    LLVMMetadataRef weights[] = {llvm_string(b, "branch_weights"), llvm_number(b, 1),
                                 llvm_number(b, RARE_ODDS)};
    llvm_annotate(b, innermost(b)->branch, "prof", LLVMMDNodeInContext2(b->context, weights, 3));
    return true;
}

static DType index_type(Builder *b, const Val *bounds, int count) {
    DType type = XJ_DTYPE_DEFAULT;
    int64_t reach = 0;
    for (const Val *x = bounds; x < bounds + count; x++) {
        if (!x->builder)
            reach += x->whole < 0 ? -x->whole : x->whole;
        else if (!type || dtype_bytes(x->type) > dtype_bytes(type))
            type = x->type;
    }
    if (reach > INT32_MAX) return XJ_I64;
    if (type) return type;
    return b->target.gpu ? XJ_I32 : XJ_I64;
}

/* The test comes once before the loop, and then at the end of each iteration. */
Val loop_begin(Builder *b, Val from, Val to, Val step) {
    DType type = index_type(b, (Val[]){from, to, step}, 3);
    from = val_as(b, from, type, 1);
    Construct construct = {
        .to = val_as(b, to, type, 1), .step = val_as(b, step, type, 1), .exit = new_block(b)};
    LLVMBasicBlockRef before = LLVMGetInsertBlock(b->code), body = new_block(b);
    Val enters = v_lt(from, construct.to);
    if (v_is_constant(enters) && !LLVMIsNull(enters.ref))
        LLVMBuildBr(b->code, body);
    else
        LLVMBuildCondBr(b->code, enters.ref, body, construct.exit);

    enter_block(b, body);
    construct.index = val_like(from, LLVMBuildPhi(b->code, LLVMTypeOf(from.ref), ""));
    LLVMAddIncoming(construct.index.ref, &from.ref, &before, 1);
    PUSH(b->arena, b->constructs, construct);
    return construct.index;
}

/* A loop's properties are a node whose first operand is itself. */
static void forbid_unrolling(Builder *b, LLVMValueRef back_edge) {
    LLVMMetadataRef name = llvm_string(b, "llvm.loop.unroll.disable");
    LLVMMetadataRef operands[] = {LLVMTemporaryMDNode(b->context, NULL, 0),
                                  LLVMMDNodeInContext2(b->context, &name, 1)};
    LLVMMetadataRef loop = LLVMMDNodeInContext2(b->context, operands, 2);
    LLVMMetadataReplaceAllUsesWith(operands[0], loop);
    llvm_annotate(b, back_edge, "llvm.loop", loop);
}

Val loop_end(Builder *b) {
    const Construct *loop = innermost(b);
    Val next = val_like(loop->index, LLVMBuildAdd(b->code, loop->index.ref, loop->step.ref, ""));
    LLVMSetNSW(next.ref, is_signed(next.type));
    LLVMBasicBlockRef last = LLVMGetInsertBlock(b->code), body = LLVMGetInstructionParent(loop->index.ref);
    LLVMAddIncoming(loop->index.ref, &next.ref, &last, 1);
    LLVMValueRef back_edge = LLVMBuildCondBr(b->code, v_lt(next, loop->to).ref, body, loop->exit);
    if (b->ptx) forbid_unrolling(b, back_edge);
    close_innermost(b);
    return NO_VAL;
}

void break_if(Val test) {
    Builder *b = test.builder;
    int loop = b->constructs.count - 1;
    while (loop >= 0 && b->constructs.at[loop].branch) loop--;
    REQUIRE(loop >= 0);
    LLVMBasicBlockRef onward = new_block(b);
    LLVMBuildCondBr(b->code, test.ref, b->constructs.at[loop].exit, onward);
    enter_block(b, onward);
}

Val tasks_begin(Builder *b) {
    if (b->ptx)
        return val_of(b, llvm_call(b, "llvm.nvvm.read.ptx.sreg.ctaid.x", llvm_type(b, XJ_I32, 1), NULL, 0),
                      XJ_I32, 1);
    Val begin = val_of(b, LLVMGetParam(b->function, BEGIN_ARGUMENT), XJ_I64, 1);
    if (b->target.gpu) return v_convert(begin, XJ_I32);
    return loop_begin(b, begin, val_like(begin, LLVMGetParam(b->function, END_ARGUMENT)), VAL(1));
}

Val tasks_end(Builder *b) { return b->target.gpu ? NO_VAL : loop_end(b); }
