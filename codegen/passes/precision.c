/* Dot precision policies, as ordinary nodes. Operands are rounded here, before any device is known, so a
 * policy loses the same bits everywhere. A split policy's operand becomes the sum of its pieces: tensor
 * cores take that apart again exactly, and other machines multiply it whole. */
#include <math.h>

#include "codegen/passes/passes.h"

static Id round_elements(Graph *g, Id x, xj_precision precision);

static Id sum_of_two_pieces(Graph *g, Id x, xj_precision piece) {
    Id high = ir_convert(g, round_elements(g, x, piece), XJ_F32);
    Id low = ir_convert(g, round_elements(g, ir_op(g, OP_SUB, x, high), piece), XJ_F32);
    Id finite = ir_op(g, OP_LT, ir_op(g, OP_ABS, high), ir_full_like(g, x, INFINITY));
    return ir_op(g, OP_SELECT, finite, ir_op(g, OP_ADD, high, low), high);
}

/* To nearest even. */
static Id round_elements(Graph *g, Id x, xj_precision precision) {
    switch (precision) {
    case XJ_PRECISION_F64: return ir_convert(g, x, XJ_F64);
    case XJ_PRECISION_BF16: return ir_convert(g, x, XJ_BF16);
    case XJ_PRECISION_F16: return ir_convert(g, x, XJ_F16);
    case XJ_PRECISION_TF32: return ir_op(g, OP_ROUND_TF32, x);
    case XJ_PRECISION_BF16X3: return sum_of_two_pieces(g, x, XJ_PRECISION_BF16);
    case XJ_PRECISION_F16X3: return sum_of_two_pieces(g, x, XJ_PRECISION_F16);
    case XJ_PRECISION_TF32X3: return sum_of_two_pieces(g, x, XJ_PRECISION_TF32);
    default: return x; /* three bf16 pieces hold all of an f32 */
    }
}

/* Elements are rounded before views repeat them or move them, so that all their uses share the work. */
static Id round_beneath_views(Graph *g, Id x, xj_precision precision, int64_t most) {
    const Node *node = node_at(g, x);
    bool is_view = op_class(node->op) == CLASS_VIEW && node->op != OP_CONCATENATE && node->op != OP_GATHER;
    Id args[2] = {is_view ? round_beneath_views(g, node->args[0], precision, most) : 0};
    if (!args[0]) return shape_size(node->shape) <= most ? round_elements(g, x, precision) : 0;
    if (node->op == OP_PAD) args[1] = round_elements(g, node->args[1], precision);
    return graph_add(g, node->op, args, node->arg_count, node->attrs);
}

/* A tf32 is no smaller than an f32, so a product rounds those as it reads them. */
static Id lower_operand(Graph *g, Id x, xj_precision precision) {
    if (precision == XJ_PRECISION_TF32) return round_elements(g, x, precision);
    return round_beneath_views(g, x, precision, shape_size(shape_of(g, x)));
}

/* The i8 that an integer was widened from, beneath any views; or 0. */
static Id as_i8(Graph *g, Id x) {
    const Node *node = node_at(g, x);
    if (node->dtype == XJ_I8) return x;
    if (node->op == OP_CONVERT) return dtype_of(g, node->args[0]) == XJ_I8 ? node->args[0] : 0;
    Id inner = op_class(node->op) == CLASS_VIEW && node->arg_count == 1 ? as_i8(g, node->args[0]) : 0;
    return inner ? graph_add(g, node->op, &inner, 1, node->attrs) : 0;
}

static Id lower_node(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    (void)context;
    const Node *node = node_at(from, id);
    if (node->op == OP_DOT && is_integer(node->dtype) && dtype_bytes(node->dtype) <= 4) {
        Id narrow[] = {as_i8(to, args[0]), as_i8(to, args[1])};
        if (narrow[0] && narrow[1])
            return ir_convert(to, graph_add(to, OP_DOT, narrow, 2, &(Attrs){.dtype = XJ_I32}), node->dtype);
    }
    if (node->op != OP_DOT || dtype_of(to, args[0]) != XJ_F32) return copy_node(to, from, id, args);

    Id operands[2];
    for (int side = 0; side < 2; side++)
        operands[side] = lower_operand(to, args[side], node->policy.precision);
    Attrs attrs = {.dtype = accumulator_dtype(dtype_of(to, operands[0]))};
    return ir_convert(to, graph_add(to, OP_DOT, operands, 2, &attrs), XJ_F32);
}

Graph *lower_precision(Arena *arena, const Graph *g) { return rewrite(arena, g, lower_node, NULL); }
