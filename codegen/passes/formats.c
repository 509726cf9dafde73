/* Policies that name a format of their own, as ordinary nodes, so that every device loses the same bits. */
#include "codegen/passes/passes.h"
#include "ir/weights.h"

#include <float.h>
#include <math.h>

enum { MAX_EXACT_DEPTH = INT32_MAX / (127 * 127) }; /* of a product of int8 */

/* For one graph. */
typedef struct {
    Graph *g;
    uint64_t seed;
    Id clock;      /* a u32 that differs in each iteration of the loops around the graph */
    int *streams;  /* how many roundings have drawn, in all graphs */
    Map unrounded; /* by a rounded node and its format */
} Rounder;

static Id word(Graph *g, Id like, uint64_t value) {
    return ir_splat(g, (Type){XJ_U32, *shape_of(g, like)}, (uint32_t)value);
}

static Id random_bits(Rounder *r, Id counters) {
    Graph *g = r->g;
    return ir_op(g, OP_THREEFRY0, word(g, counters, r->seed),
                 word(g, counters, (r->seed >> 32) + ++*r->streams),
                 ir_broadcast_to(g, r->clock, *shape_of(g, counters)), counters);
}

/* Up, with a chance that is the distance from below. */
static Id round_by_chance(Rounder *r, Id x) {
    Graph *g = r->g;
    Id positions = ir_iota(g, (Type){XJ_U32, XJ_SHAPE(shape_size(shape_of(g, x)))}, 0);
    Id bits = ir_op(g, OP_SHR, random_bits(r, ir_reshape(g, positions, *shape_of(g, x))),
                    word(g, x, 32 - FLT_MANT_DIG));
    Id uniform = ir_op(g, OP_MUL, ir_convert(g, bits, XJ_F32), ir_full_like(g, x, FLT_EPSILON / 2));
    Id below = ir_op(g, OP_FLOOR, x);
    return ir_op(g, OP_ADD, below,
                 ir_convert(g, ir_op(g, OP_LT, uniform, ir_op(g, OP_SUB, x, below)), XJ_F32));
}

/* 2^floor(log2 |x|), but at least `least`, and finite. */
static Id binade(Graph *g, Id x, double least) {
    Id power = ir_bitcast(
        g, ir_op(g, OP_AND, ir_bitcast(g, x, XJ_U32), word(g, x, bits_of_real(XJ_F32, INFINITY))), XJ_F32);
    return ir_op(g, OP_MIN, ir_op(g, OP_MAX, power, ir_full_like(g, x, least)), ir_full_like(g, x, 0x1p127));
}

static Id round_to_format(Rounder *r, Id x, Format f) {
    Graph *g = r->g;
    Id ulp = ir_full_like(g, x, 1);
    if (f.exponent)
        ulp = ir_op(g, OP_MUL, binade(g, x, ldexp(1, 2 - (1 << f.exponent) / 2)),
                    ir_full_like(g, x, ldexp(1, -f.fraction)));
    Id steps = ir_op(g, OP_DIV, x, ulp);
    Id y = ir_op(g, OP_MUL, f.stochastic ? round_by_chance(r, steps) : ir_op(g, OP_ROUND, steps), ulp);
    Id overflows = ir_op(g, OP_LT, ir_full_like(g, x, f.largest), ir_op(g, OP_ABS, y));
    return ir_op(g, OP_SELECT, overflows,
                 ir_op(g, OP_MUL, ir_op(g, OP_SIGN, y), ir_full_like(g, x, f.overflow)), y);
}

/* ---- Dots ---- */

static Id spread(Graph *g, Id x, Id like, int missing) {
    return ir_broadcast(g, x, *shape_of(g, like),
                        axes_other_than((Shape[]){XJ_SHAPE(missing)}, shape_of(g, like)->rank));
}

/* x is about values * scales. */
typedef struct {
    Id values, scales;
} Quantized;

static bool is_transposed(const Graph *g, Id x) {
    int last = shape_of(g, x)->rank - 1;
    int64_t axis = last;
    for (; node_at(g, x)->op == OP_TRANSPOSE; x = node_at(g, x)->args[0])
        axis = node_at(g, x)->attrs->axes.dims[axis];
    return axis != last;
}

/* Each run along the last axis has a scale. The values are of the stored type if `narrow`. */
static Quantized quantize(Rounder *r, Id x, Format f, bool narrow) {
    Graph *g = r->g;
    int last = shape_of(g, x)->rank - 1;
    Id size = ir_reduce(g, ir_op(g, OP_ABS, x), COMBINE_MAX, XJ_SHAPE(last));
    Id scales = f.block
                    ? ir_op(g, OP_MUL, binade(g, size, 0), ir_full_like(g, size, ldexp(1, -ilogb(f.largest))))
                    : ir_op(g, OP_DIV, size, ir_full_like(g, size, f.largest));
    scales = ir_op(g, OP_SELECT, ir_op(g, OP_LT, size, ir_full_like(g, size, INFINITY)),
                   ir_op(g, OP_MAX, scales, ir_full_like(g, size, FLT_MIN)), ir_full_like(g, size, NAN));
    /* A reduction cannot transpose what it stores through tiles, as a kernel of its own does. */
    if (narrow && is_transposed(g, x)) scales = ir_op(g, OP_BARRIER, scales);
    x = ir_op(g, OP_MUL, x, spread(g, ir_op(g, OP_DIV, ir_full_like(g, size, 1), scales), x, last));
    if (!narrow || f.stochastic)
        x = round_to_format(r, x, f);
    else if (!f.exponent)
        x = ir_op(g, OP_ROUND, x);
    return (Quantized){narrow ? ir_op(g, OP_BARRIER, ir_convert(g, x, f.stored)) : x, scales};
}

/* The f32 nearest to what the format holds of x, whose last axis is summed. */
static Id round_operand(Rounder *r, Id x, Format f) {
    Graph *g = r->g;
    if (!f.scaled) return round_to_format(r, x, f);
    Shape shape = *shape_of(g, x), padded = shape;
    int last = shape.rank - 1;
    int64_t run = f.block ?: shape.dims[last];
    padded.dims[last] = round_up(shape.dims[last], run);
    x = ir_unslice(g, x, padded, shape_filled(shape.rank, 0), shape_filled(shape.rank, 1));
    x = ir_reshape(g, x, XJ_SHAPE(shape_size(&padded) / run, run));
    Quantized q = quantize(r, x, f, false);
    x = ir_reshape(g, ir_op(g, OP_MUL, q.values, spread(g, q.scales, x, 1)), padded);
    return ir_slice_axis(g, x, last, 0, shape.dims[last]);
}

static Id quantized_dot(Rounder *r, const Id *args, xj_precision precision, int weights) {
    Graph *g = r->g;
    Format f = format_of_precision(precision);
    Id sides[] = {args[0], ir_swap_last(g, args[1])};
    int last = shape_of(g, args[0])->rank - 1;
    xj_precision base = precision & ~FORMAT_FLAGS;
    if (f.stored && !f.weights_only && shape_of(g, args[0])->dims[last] <= MAX_EXACT_DEPTH) {
        Quantized left = quantize(r, sides[0], f, true), right = quantize(r, sides[1], f, true);
        g->policy.precision = base;
        Id sums = graph_add(g, OP_DOT, (Id[]){left.values, ir_swap_last(g, right.values)}, 2,
                            &(Attrs){.dtype = f.exponent ? XJ_F32 : XJ_I32});
        Id y = ir_op(g, OP_MUL, ir_convert(g, sums, XJ_F32), spread(g, left.scales, sums, last));
        return ir_op(g, OP_MUL, y, spread(g, right.scales, sums, last - 1));
    }
    for (int side = 0; side < 2; side++)
        if (!f.weights_only || side == weights) sides[side] = round_operand(r, sides[side], f);
    g->policy.precision = f.weights_only || quantizes(base) ? XJ_PRECISION_FULL : base;
    return ir_dot(g, sides[0], ir_swap_last(g, sides[1]));
}

/* ---- Compute formats ---- */

static Id unrounded(const Rounder *r, Id x, DType compute) {
    return (Id)map_get(&r->unrounded, (Id[]){x, compute}, 2 * sizeof(Id));
}

static Id round_once(Rounder *r, Id x, DType compute) {
    if (dtype_of(r->g, x) != XJ_F32 || unrounded(r, x, compute)) return x;
    Id y = round_to_format(r, x, format_of_compute(compute));
    *map_slot(r->g->arena, &r->unrounded, (Id[]){y, compute}, 2 * sizeof(Id)) = x;
    return y;
}

/* A mean divides before it narrows. */
static Id dividend_of_mean(Rounder *r, Id x, DType compute) {
    Id sum = unrounded(r, node_at(r->g, x)->op == OP_RESHAPE ? node_at(r->g, x)->args[0] : x, compute);
    return sum && node_at(r->g, sum)->op == OP_REDUCE ? ir_reshape(r->g, sum, *shape_of(r->g, x))
                                                      : round_once(r, x, compute);
}

/* ---- The pass ---- */

static Graph *lower_graph(Arena *arena, const Graph *from, Rounder outer, Op holder, bool ticks);

static bool is_stochastic(const Node *node) {
    return (node->policy.precision | node->policy.compute) & FORMAT_STOCHASTIC;
}

/* Where something inside draws, the clock is a loop's first carry, or a branch's first operand. */
static Id lower_control(Rounder *r, const Node *node, const Id *args) {
    Graph *g = r->g;
    Op holder = node_has(node, is_stochastic) ? node->op : OP_NONE;
    Attrs attrs = *node->attrs;
    attrs.body = lower_graph(g->arena, attrs.body, *r, holder, holder && holder != OP_COND);
    if (attrs.test) attrs.test = lower_graph(g->arena, attrs.test, *r, holder, false);
    if (attrs.otherwise) attrs.otherwise = lower_graph(g->arena, attrs.otherwise, *r, holder, false);
    attrs.carries += holder != OP_NONE;
    Ids all = {0};
    for (int i = 0; i <= node->arg_count; i++) {
        if (holder && i == (holder == OP_COND)) PUSH(g->arena, all, random_bits(r, r->clock));
        if (i < node->arg_count) PUSH(g->arena, all, args[i]);
    }
    return graph_add(g, node->op, all.at, all.count, &attrs);
}

static Id lower_node(Graph *to, const Graph *from, Id id, const Id *args, void *rounder) {
    Rounder *r = rounder;
    const Node *node = node_at(from, id);
    DType compute = node->policy.compute;
    to->policy.compute = XJ_DTYPE_DEFAULT;
    if (op_class(node->op) == CLASS_CONTROL) return lower_control(r, node, args);
    if (node->op == OP_RESULT)
        return ir_result(to, args[0],
                         node->attrs->index + result_count(to, args[0]) - result_count(from, node->args[0]));

    bool rounds =
        is_coded(compute) && (takes_compute_type(node) || (node->op == OP_CONVERT && node->dtype == XJ_F32));
    Id *operands = node->arg_count ? arena_copy(to->arena, args, node->arg_count * sizeof(Id)) : NULL;
    if (rounds && divides_by_count(from, node))
        operands[0] = dividend_of_mean(r, args[0], compute);
    else
        for (int i = 0; rounds && i < node->arg_count; i++) operands[i] = round_once(r, args[i], compute);
    bool is_quantized = node->op == OP_DOT && quantizes(node->policy.precision) &&
                        dtype_of(to, args[0]) == XJ_F32 && shape_size(shape_of(to, args[0])) &&
                        shape_size(node->shape);
    Id made = is_quantized ? quantized_dot(r, operands, node->policy.precision, weight_side(from, id))
                           : copy_node(to, from, id, operands);
    return rounds ? round_once(r, made, compute) : made;
}

static Graph *lower_graph(Arena *arena, const Graph *from, Rounder outer, Op holder, bool ticks) {
    Graph *g = graph_new(arena);
    Id clock = holder ? graph_input(g, NULL, (Type){.dtype = XJ_U32}) : ir_scalar(g, XJ_U32, 0);
    Id *outputs = NEW(arena, Id, from->outputs.count);
    replay(g, from, copy_inputs(g, from), outputs, lower_node,
           &(Rounder){g, outer.seed, clock, outer.streams});
    if (ticks) graph_output(g, NULL, ir_op(g, OP_ADD, clock, word(g, clock, 1)));
    for (int i = 0; i < from->outputs.count; i++) graph_output(g, from->outputs.at[i].name, outputs[i]);
    return g;
}

static bool names_format(const Node *node) {
    return quantizes(node->policy.precision) || is_coded(node->policy.compute);
}

const Graph *lower_formats(Arena *arena, const Graph *g, uint64_t seed) {
    if (!graph_has(g, names_format)) return g;
    return lower_graph(arena, g, (Rounder){.seed = seed, .streams = &(int){0}}, OP_NONE, false);
}
