/* The reference interpreter: a plain loop for each primitive. */
#pragma once

#include "ir/graph.h"

/* An op of CLASS_LINALG or CLASS_CALL, apart from any graph. */
typedef struct {
    Op op;
    const Attrs *attrs;
    int operand_count, result_count;
    const Type *operands, *results;
} Call;

/* What the interpreter leaves to its caller. */
typedef struct {
    xj_status (*call)(void *user, const Call *call, const void *const *operands, void *const *results);
    bool (*interrupted)(void *user); /* may be NULL */
    void *user;
} Outside;

/* Arrays are dense host memory. Outputs are written last, so they may be inputs too. */
xj_status interpret(const Graph *g, const void *const *inputs, void *const *outputs, const Outside *outside);

/* One node that is no input, nor of the classes CONTROL, LINALG, CALL and MARK. Its scratch memory comes
 * from `arena`, and goes back. */
void interpret_node(Arena *arena, const Graph *g, Id id, const void *const *operands, void *result);

/* One element of an elementwise op. `operand` is the type of its last operand. */
Bits evaluate(Op op, DType operand, DType result, const Bits *args);
