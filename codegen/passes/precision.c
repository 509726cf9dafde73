/* Dot precision policies, as ordinary nodes. Operands are rounded here, before any device is known, so a
 * policy loses the same bits everywhere. A split policy's operand becomes the sum of its pieces: tensor
 * cores take that apart again exactly, and other machines multiply it whole. */
#include <math.h>

#include "codegen/passes/passes.h"
#include "ir/transform.h"

enum { TF32_DROPPED_BITS = 13 };

static Id round_to_tf32(Graph *g, Id x) {
    Id bits = ir_bitcast(g, x, XJ_U32);
    Id dropped = ir_full_like(g, bits, TF32_DROPPED_BITS);
    Id odd = ir_op(g, OP_AND, ir_op(g, OP_SHR, bits, dropped), ir_full_like(g, bits, 1));
    Id under_half = ir_full_like(g, bits, (1 << (TF32_DROPPED_BITS - 1)) - 1);
    Id carried = ir_op(g, OP_ADD, ir_op(g, OP_ADD, bits, under_half), odd);
    Id rounded = ir_op(g, OP_SHL, ir_op(g, OP_SHR, carried, dropped), dropped);
    return ir_op(g, OP_SELECT, ir_op(g, OP_EQ, x, x), ir_bitcast(g, rounded, XJ_F32),
                 ir_full_like(g, x, NAN));
}

/* To nearest even, as an f32 again. The format XJ_F32 stands for tf32. */
static Id round_to(Graph *g, Id x, DType format) {
    return format == XJ_F32 ? round_to_tf32(g, x) : ir_convert(g, ir_convert(g, x, format), XJ_F32);
}

static Id sum_of_two_pieces(Graph *g, Id x, DType format) {
    Id high = round_to(g, x, format);
    Id low = round_to(g, ir_op(g, OP_SUB, x, high), format);
    Id finite = ir_op(g, OP_LT, ir_op(g, OP_ABS, high), ir_full_like(g, x, INFINITY));
    return ir_op(g, OP_SELECT, finite, ir_op(g, OP_ADD, high, low), high);
}

static Id lower_operand(Graph *g, Id x, xj_precision precision) {
    switch (precision) {
    case XJ_PRECISION_F64: return ir_convert(g, x, XJ_F64);
    case XJ_PRECISION_BF16: return ir_convert(g, x, XJ_BF16);
    case XJ_PRECISION_F16: return ir_convert(g, x, XJ_F16);
    case XJ_PRECISION_TF32: return round_to_tf32(g, x);
    case XJ_PRECISION_BF16X3: return sum_of_two_pieces(g, x, XJ_BF16);
    case XJ_PRECISION_F16X3: return sum_of_two_pieces(g, x, XJ_F16);
    case XJ_PRECISION_TF32X3: return sum_of_two_pieces(g, x, XJ_F32);
    default: return x; /* three bf16 pieces hold all of an f32 */
    }
}

static Id lower_node(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    (void)context;
    const Node *node = node_at(from, id);
    if (node->op != OP_DOT || dtype_of(to, args[0]) != XJ_F32) return copy_node(to, from, id, args);

    Id operands[2];
    for (int side = 0; side < 2; side++)
        operands[side] = lower_operand(to, args[side], node->policy.precision);
    Attrs attrs = {.dtype = accumulator_dtype(dtype_of(to, operands[0]))};
    return ir_convert(to, graph_add(to, OP_DOT, operands, 2, &attrs), XJ_F32);
}

Graph *lower_precision(Arena *arena, const Graph *g) { return rewrite(arena, g, lower_node, NULL); }
