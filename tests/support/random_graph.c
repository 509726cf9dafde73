/* Makes random graphs. Each step applies a move to a recent value, and finds other operands to suit. */
#include "tests/support/random_graph.h"

#include "ir/build.h"

#include <math.h>

typedef struct {
    Arena *arena;
    uint64_t state;
    int64_t max_elements, extents[4];
    DType dtypes[3];
    bool smooth; /* see smooth_sample */
    VEC(const void *) inputs;
} Dice;

/* One graph or sub-graph in the making. */
typedef struct {
    Dice *dice;
    Graph *g;
    int depth;
    Ids pool;
    VEC(double) bounds; /* by node: its elements are whole numbers of at most this size, or else infinity */
} Maker;

static uint64_t next_bits(Dice *dice) {
    dice->state = dice->state * 6364136223846793005U + 1442695040888963407U;
    return digest(&dice->state, sizeof dice->state).low;
}

static int64_t below(Maker *m, int64_t limit) { return (int64_t)(next_bits(m->dice) % (uint64_t)limit); }
static int some_axis(Maker *m, int rank) { return (int)below(m, rank); }
static bool one_in(Maker *m, int odds) { return below(m, odds) == 0; }

#define ANY_OF(m, type, ...) ((type[]){__VA_ARGS__})[below(m, COUNT_OF(((type[]){__VA_ARGS__})))]

static int64_t some_extent(Maker *m) {
    return one_in(m, 5) ? 1 + below(m, 4) : m->dice->extents[below(m, 4)];
}
static DType some_dtype(Maker *m) { return m->dice->dtypes[below(m, 3)]; }
static int rank_of(const Maker *m, Id x) { return shape_of(m->g, x)->rank; }

static bool is_modest(const Maker *m, const Shape *shape) {
    double size = 1;
    for (int i = 0; i < shape->rank; i++) size *= (double)MAX(shape->dims[i], 1);
    return shape->rank <= 5 && size <= (double)m->dice->max_elements;
}

static Shape some_shape(Maker *m) {
    Shape shape = {0};
    for (int64_t tries = 1 + below(m, 4); tries > 0; tries--) {
        shape_push(&shape, some_extent(m));
        if (!is_modest(m, &shape)) shape.rank--;
    }
    return shape;
}

static Shape some_axes(Maker *m, int rank) {
    Shape axes = {0};
    int certain = some_axis(m, rank);
    for (int i = 0; i < rank; i++)
        if (i == certain || one_in(m, 4)) shape_push(&axes, i);
    return axes;
}

/* ---- Keeping sums exact ---- */

static double bound_of(const Maker *m, Id x) { return x < (Id)m->bounds.count ? m->bounds.at[x] : INFINITY; }

static Id bounded(Maker *m, Id x, double bound) {
    while ((Id)m->bounds.count <= x) PUSH(m->dice->arena, m->bounds, INFINITY);
    m->bounds.at[x] = fmin(m->bounds.at[x], isnan(bound) ? INFINITY : bound);
    return x;
}

static Id like_source(Maker *m, Id view, Id source) { return bounded(m, view, bound_of(m, source)); }
static Id with_number(Maker *m, Op op, Id x, double y) {
    return ir_op(m->g, op, x, ir_full_like(m->g, x, y));
}

/* Whole numbers from 0 to 7. */
static Id low_bits(Maker *m, Id x) {
    Id bits = with_number(m, OP_AND, ir_convert(m->g, x, XJ_I32), 7);
    return bounded(m, ir_convert(m->g, bits, dtype_of(m->g, x)), 7);
}

/* Makes floats whole numbers within `limit`, which is at least 7. */
static Id tamed(Maker *m, Id x, double limit) {
    if (m->dice->smooth || !is_float(dtype_of(m->g, x)) || bound_of(m, x) <= limit) return x;
    if (!one_in(m, 3)) return low_bits(m, x);
    return bounded(m, ir_op(m->g, OP_ROUND, with_number(m, OP_MAX, with_number(m, OP_MIN, x, 7), -7)), 7);
}

/* Readies `count` elements of `x` at a time to be combined in any order. */
static Id combinable(Maker *m, Id x, Combine combine, int64_t count) {
    if (combine == COMBINE_SUM) return tamed(m, x, 0x1p24 / (double)MAX(count, 1));
    if (combine != COMBINE_PROD || !is_float(dtype_of(m->g, x))) return x;
    if (count <= 8) return tamed(m, x, 7);
    Id negative = with_number(m, OP_LT, x, 0), minus = ir_full_like(m->g, x, -1);
    return ir_op(m->g, OP_SELECT, negative, minus, ir_full_like(m->g, x, 1));
}

static Combine some_combine(Maker *m, DType dtype) {
    if (dtype == XJ_BOOL) return ANY_OF(m, Combine, COMBINE_AND, COMBINE_OR, COMBINE_MAX);
    if (is_integer(dtype) && one_in(m, 6)) return ANY_OF(m, Combine, COMBINE_AND, COMBINE_OR);
    return ANY_OF(m, Combine, COMBINE_SUM, COMBINE_SUM, COMBINE_SUM, COMBINE_MAX, COMBINE_MAX, COMBINE_MIN,
                  COMBINE_PROD);
}

/* ---- Operands ---- */

/* Mostly small whole numbers; sometimes fractions and the special values, or any integer at all. */
static const void *some_data(Maker *m, Type type, double *bound) {
    bool wild = one_in(m, 5);
    void *data = arena_alloc(m->dice->arena, shape_size(&type.shape), dtype_bytes(type.dtype));
    for (int64_t i = 0; i < shape_size(&type.shape); i++) {
        int64_t small =
            type.dtype == XJ_BOOL ? below(m, 2) : below(m, 15) - (is_unsigned(type.dtype) ? 0 : 7);
        Bits bits = wild && is_integer(type.dtype) ? next_bits(m->dice) : bits_of_int(type.dtype, small);
        if (wild && is_float(type.dtype)) {
            double special = ANY_OF(m, double, NAN, INFINITY, -INFINITY, -0.0, 1e-40, 3e38, 6e-8, 65504);
            bits =
                bits_of_real(type.dtype, one_in(m, 30) ? special : (double)(below(m, 20001) - 10000) / 999);
        }
        bits_store(type.dtype, data, i, bits);
    }
    *bound = wild || !is_float(type.dtype) ? INFINITY : 7;
    return data;
}

static Id new_input(Maker *m, Type type) {
    double bound;
    PUSH(m->dice->arena, m->dice->inputs, some_data(m, type, &bound));
    Id input = graph_input(m->g, arena_printf(m->dice->arena, "x%d", m->g->inputs.count), type);
    PUSH(m->dice->arena, m->pool, input);
    return bounded(m, input, bound);
}

static Id recent(Maker *m) {
    int reach = one_in(m, 4) ? m->pool.count : one_in(m, 2) ? MIN(3, m->pool.count) : 1;
    return m->pool.at[m->pool.count - 1 - below(m, reach)];
}

static Id converted(Maker *m, Id x, DType dtype) {
    DType from = dtype_of(m->g, x);
    double bound = from == XJ_BOOL ? 1 : is_float(from) ? bound_of(m, x) * 1.01 : INFINITY;
    return bounded(m, ir_convert(m->g, x, dtype), bound);
}

/* Any array in any shape: flattened, then cut short or padded. */
static Id forced(Maker *m, Id x, Shape shape) {
    int64_t have = shape_size(shape_of(m->g, x)), need = shape_size(&shape);
    Id flat = ir_reshape(m->g, x, XJ_SHAPE(have)), one = ir_full(m->g, (Type){.dtype = dtype_of(m->g, x)}, 1);
    Shape start = XJ_SHAPE(below(m, MAX(have, need) - MIN(have, need) + 1));
    flat = have >= need ? ir_slice(m->g, flat, XJ_SHAPE(need), start, XJ_SHAPE(1))
                        : ir_pad(m->g, flat, one, XJ_SHAPE(need), start, XJ_SHAPE(1));
    return bounded(m, ir_reshape(m->g, flat, shape), fmax(bound_of(m, x), 1));
}

/* `x` transposed and broadcast to the shape, if its extents are found there; else 0. */
static Id aligned(Maker *m, Id x, Shape shape) {
    Shape order = {0}, axes = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        for (int tried = 0, first = some_axis(m, 6); tried < rank_of(m, x); tried++) {
            int i = (first + tried) % rank_of(m, x);
            if (shape_of(m->g, x)->dims[i] != shape.dims[axis] || shape_find(&order, i) >= 0) continue;
            shape_push(&order, i);
            shape_push(&axes, axis);
            break;
        }
    if (order.rank < rank_of(m, x)) return 0;
    return like_source(m, ir_broadcast(m->g, ir_transpose(m->g, x, order), shape, axes), x);
}

static Id operand_of(Maker *m, Type type) {
    Graph *g = m->g;
    double bound;
    for (int tries = 0; tries < 4; tries++) {
        Id x = aligned(m, m->pool.at[below(m, m->pool.count)], type.shape);
        if (x && !one_in(m, 3)) return converted(m, x, type.dtype);
    }
    switch (below(m, 10)) {
    case 0: return bounded(m, ir_full(g, type, (double)below(m, 5) - 1), 3);
    case 1:
        if (!type.shape.rank) break;
        return converted(m, ir_iota(g, (Type){XJ_I32, type.shape}, some_axis(m, type.shape.rank)),
                         type.dtype);
    case 2: {
        Id constant = ir_constant(g, type, some_data(m, type, &bound));
        return bounded(m, constant, bound);
    }
    case 3: break;
    default:
        if (m->depth) break;
        if (!type.shape.rank || !one_in(m, 3)) return new_input(m, type);
        Shape axes = some_axes(m, type.shape.rank);
        Id part = new_input(m, (Type){type.dtype, shape_pick(&type.shape, &axes)});
        return like_source(m, ir_broadcast(g, part, type.shape, axes), part);
    }
    return converted(m, forced(m, recent(m), type.shape), type.dtype);
}

/* ---- Moves. Each returns a new value, or 0 if it does not suit `x`. ---- */

static bool takes(Op op, DType dtype) { return op_info[op].takes & dtype_set(dtype); }

static Id apply_unary(Maker *m, Id x) {
    Op op = OP_NEG + below(m, OP_NOT - OP_NEG + 1);
    if (!takes(op, dtype_of(m->g, x))) return 0;
    if (op == OP_SQRT) return ir_op(m->g, op, one_in(m, 8) ? x : ir_op(m->g, OP_ABS, x));
    return like_source(m, ir_op(m->g, op, x), x);
}

static Id combine_two(Maker *m, Id x, Id y) {
    Op op = one_in(m, 2) ? ANY_OF(m, Op, OP_ADD, OP_SUB, OP_MUL) : OP_ADD + below(m, OP_SHR - OP_ADD + 1);
    if (!takes(op, dtype_of(m->g, x))) op = dtype_of(m->g, x) == XJ_BOOL ? OP_XOR : OP_ADD;
    bool divides = op == OP_DIV || op == OP_REM;
    if (divides && !one_in(m, 6)) y = with_number(m, OP_ADD, ir_op(m->g, OP_ABS, y), 1);
    double a = bound_of(m, x), b = bound_of(m, y);
    return bounded(m, ir_op(m->g, op, x, y), divides ? INFINITY : 1.01 * (op == OP_MUL ? a * b : a + b));
}

static Id apply_binary(Maker *m, Id x) {
    Id y = operand_of(m, type_of(m->g, x));
    return one_in(m, 2) ? combine_two(m, x, y) : combine_two(m, y, x);
}

static Id apply_select(Maker *m, Id x) {
    Id y = operand_of(m, type_of(m->g, x));
    Id choice = ir_op(m->g, ANY_OF(m, Op, OP_EQ, OP_NE, OP_LT, OP_LE), x, y);
    if (one_in(m, 4)) return choice;
    Id z = operand_of(m, type_of(m->g, x));
    return bounded(m, ir_op(m->g, OP_SELECT, choice, x, z), fmax(bound_of(m, x), bound_of(m, z)));
}

static Id apply_convert(Maker *m, Id x) {
    DType from = dtype_of(m->g, x),
          to = one_in(m, 4) ? real_dtype(1 + below(m, dtype_rows - 1)) : some_dtype(m);
    if (m->dice->smooth) return converted(m, x, is_float(to) ? XJ_F64 : to);
    if (from == XJ_BOOL || to == XJ_BOOL || dtype_bytes(from) != dtype_bytes(to) || !one_in(m, 3))
        return converted(m, x, to);
    return ir_bitcast(m->g, is_float(from) ? low_bits(m, x) : x, to); /* a NaN's bits are not promised */
}

static Id apply_costly(Maker *m, Id x) {
    Graph *g = m->g;
    DType dtype = dtype_of(g, x);
    if (!is_float(dtype)) {
        Id word = ir_convert(g, x, XJ_U32), key = operand_of(m, type_of(g, word));
        return ir_convert(g, ir_op(g, OP_THREEFRY0 + below(m, 2), key, key, ir_full_like(g, word, 0), word),
                          dtype);
    }
    if (one_in(m, 6) && !is_half(dtype)) return ir_op(g, OP_FMA, x, operand_of(m, type_of(g, x)), x);
    Op op = ANY_OF(m, Op, OP_EXP, OP_EXP, OP_TANH, OP_SIN, OP_COS, OP_ERF, OP_ATAN, OP_ASINH);
    if (m->dice->smooth) return ir_op(g, op, ir_op(g, OP_ATAN, x)); /* a tower of exps would swamp all else */
    Id y = ir_op(g, op, with_number(m, OP_MUL, tamed(m, x, 7), 0.25));
    return bounded(m, ir_op(g, OP_ROUND, with_number(m, OP_MUL, y, 8)), 48);
}

static Id reduce_over(Maker *m, Id x, Shape axes) {
    Shape reduced = shape_pick(shape_of(m->g, x), &axes);
    int64_t count = shape_size(&reduced);
    Combine combine = some_combine(m, dtype_of(m->g, x));
    if (axes.rank == 1 && count && one_in(m, 7)) combine = ANY_OF(m, Combine, COMBINE_ARGMIN, COMBINE_ARGMAX);
    x = combinable(m, x, combine, count);
    double growth = combine == COMBINE_SUM ? 1.01 * (double)count : combine == COMBINE_PROD ? INFINITY : 1;
    return bounded(m, ir_reduce(m->g, x, combine, axes), bound_of(m, x) * growth);
}

static Id apply_reduce(Maker *m, Id x) {
    return rank_of(m, x) ? reduce_over(m, x, some_axes(m, rank_of(m, x))) : 0;
}

/* A reduction that its own operand then meets, once or twice, as in a softmax. */
static Id apply_normalize(Maker *m, Id x) {
    int rank = rank_of(m, x);
    if (!rank) return 0;
    Shape axes = one_in(m, 2) ? XJ_SHAPE(rank - 1) : some_axes(m, rank);
    for (int64_t rounds = 1 + below(m, 2); rounds > 0; rounds--) {
        Id total = converted(m, reduce_over(m, x, axes), dtype_of(m->g, x));
        if (one_in(m, 4)) PUSH(m->dice->arena, m->pool, total);
        Id spread = ir_broadcast(m->g, total, *shape_of(m->g, x), axes_other_than(&axes, rank));
        x = combine_two(m, x, like_source(m, spread, total));
        if (one_in(m, 3)) x = apply_costly(m, x);
    }
    return x;
}

static Id apply_transpose(Maker *m, Id x) {
    int rank = rank_of(m, x);
    return rank < 2 ? 0 : like_source(m, ir_move_axis(m->g, x, some_axis(m, rank), some_axis(m, rank)), x);
}

static Id apply_reshape(Maker *m, Id x) {
    Shape shape = {0};
    int64_t left = shape_size(shape_of(m->g, x));
    for (int tries = 0; tries < 4; tries++) {
        int64_t extent = one_in(m, 2) ? some_extent(m) : 1 + below(m, 8);
        if (!extent || left % extent) continue;
        shape_push(&shape, extent);
        left /= extent;
    }
    shape = one_in(m, 2) ? shape_join(shape, XJ_SHAPE(left)) : shape_join(XJ_SHAPE(left), shape);
    return is_modest(m, &shape) ? like_source(m, ir_reshape(m->g, x, shape), x) : 0;
}

static Id apply_broadcast(Maker *m, Id x) {
    Shape shape = shape_join(XJ_SHAPE(some_extent(m)), *shape_of(m->g, x));
    if (!is_modest(m, &shape)) return 0;
    return like_source(m, ir_move_axis(m->g, ir_stretch(m->g, x, shape.dims[0]), 0, some_axis(m, shape.rank)),
                       x);
}

static Id apply_slice(Maker *m, Id x) {
    Shape shape = *shape_of(m->g, x), starts = shape_filled(shape.rank, 0),
          steps = shape_filled(shape.rank, 1);
    for (int i = 0; i < shape.rank; i++) {
        int64_t extent = shape.dims[i], step = ANY_OF(m, int, 1, 1, 1, 1, 2, 3);
        if (!extent || one_in(m, 3)) continue;
        int64_t most = ceil_div(extent, step), trim = below(m, one_in(m, 3) ? most : MIN(most, 3));
        int64_t span = (most - trim - 1) * step;
        bool reverse = one_in(m, 4);
        shape.dims[i] = most - trim;
        starts.dims[i] = below(m, extent - span) + (reverse ? span : 0);
        steps.dims[i] = reverse ? -step : step;
    }
    return like_source(m, ir_slice(m->g, x, shape, starts, steps), x);
}

static Id apply_pad(Maker *m, Id x) {
    Shape shape = *shape_of(m->g, x), starts = shape_filled(shape.rank, 0),
          steps = shape_filled(shape.rank, 1);
    for (int i = 0; i < shape.rank; i++) {
        if (one_in(m, 3)) continue;
        starts.dims[i] = ANY_OF(m, int, 0, 0, 1, 1, 2, 4, 17);
        steps.dims[i] = ANY_OF(m, int, 1, 1, 1, 1, 2, 3);
        shape.dims[i] = starts.dims[i] + MAX(0, (shape.dims[i] - 1) * steps.dims[i] + 1) + below(m, 4);
    }
    if (!is_modest(m, &shape)) return 0;
    Id fill = operand_of(m, (Type){.dtype = dtype_of(m->g, x)});
    return bounded(m, ir_pad(m->g, x, fill, shape, starts, steps), fmax(bound_of(m, x), bound_of(m, fill)));
}

/* A roll, or a join with other arrays. */
static Id apply_concatenate(Maker *m, Id x) {
    Type whole = type_of(m->g, x);
    if (!whole.shape.rank) return 0;
    int axis = some_axis(m, whole.shape.rank), count = 1;
    int64_t extent = whole.shape.dims[axis], cut = below(m, extent + 1);
    Id pieces[40] = {x};
    double bound = bound_of(m, x);
    if (one_in(m, 3)) {
        pieces[0] = ir_slice_axis(m->g, x, axis, cut, extent - cut);
        pieces[count++] = ir_slice_axis(m->g, x, axis, 0, cut);
    }
    for (int wanted = count > 1 ? 0 : ANY_OF(m, int, 2, 2, 2, 2, 3, 3, 5, 35); count < wanted; count++) {
        Type piece = whole;
        piece.shape.dims[axis] = one_in(m, 2) ? extent : below(m, 5);
        whole.shape.dims[axis] += piece.shape.dims[axis];
        if (!is_modest(m, &whole.shape)) break;
        pieces[count] = operand_of(m, piece);
        bound = fmax(bound, bound_of(m, pieces[count]));
    }
    return bounded(m, ir_concatenate(m->g, pieces, count, axis), bound);
}

static Id some_indices(Maker *m, Shape shape, int64_t extent) {
    Id index = operand_of(
        m, (Type){ANY_OF(m, DType, XJ_I32, XJ_I32, XJ_I32, XJ_I64, XJ_U8, XJ_I16, XJ_U32, XJ_U64), shape});
    return one_in(m, 3) ? index
                        : with_number(m, OP_MUL, ir_op(m->g, OP_ABS, index), (double)ceil_div(extent, 7));
}

/* A gather or a scatter. */
static Id apply_indexed(Maker *m, Id x) {
    Graph *g = m->g;
    Type type = type_of(g, x);
    if (!type.shape.rank || !shape_size(&type.shape)) return 0;
    int batch = one_in(m, 3) ? some_axis(m, type.shape.rank) : 0,
        count = 1 + some_axis(m, type.shape.rank - batch);
    Shape index = shape_range(&type.shape, 0, batch),
          sizes = shape_range(&type.shape, batch, type.shape.rank);
    for (int more = ANY_OF(m, int, 0, 1, 1, 1, 2); more > 0; more--) shape_push(&index, some_extent(m));
    for (int i = 0; i < count; i++) sizes.dims[i] = one_in(m, 3) ? 1 + below(m, sizes.dims[i]) : 1;
    Shape windows = shape_join(index, sizes);
    if (!is_modest(m, &windows)) return 0;
    Id indices[XJ_MAX_RANK];
    for (int i = 0; i < count; i++) indices[i] = some_indices(m, index, type.shape.dims[batch + i]);
    if (!one_in(m, 3)) return like_source(m, ir_gather(g, x, indices, count, batch, sizes), x);

    Combine combine = one_in(m, 3) ? COMBINE_SET : some_combine(m, type.dtype);
    Id updates = operand_of(m, (Type){type.dtype, windows});
    if (is_float(type.dtype) && (combine == COMBINE_SUM || combine == COMBINE_PROD)) {
        if (is_half(type.dtype) && shape_size(&index) > 30) combine = COMBINE_MIN;
        x = tamed(m, x, 7);
        updates = combinable(m, tamed(m, updates, 7), combine, INT32_MAX * (combine == COMBINE_PROD));
    }
    return ir_scatter(g, x, updates, indices, count, batch, combine);
}

static Id apply_ordered(Maker *m, Id x) {
    const Shape *shape = shape_of(m->g, x);
    if (!shape->rank) return 0;
    if (one_in(m, 3)) {
        int64_t extent = shape->dims[shape->rank - 1];
        Attrs attrs = {.length = one_in(m, 2) ? extent : below(m, extent + 1), .reverse = one_in(m, 2)};
        return graph_add(m->g, OP_ARGSORT, &x, 1, &attrs);
    }
    int axis = some_axis(m, shape->rank);
    Combine combine = some_combine(m, dtype_of(m->g, x));
    Id running =
        ir_cumulative(m->g, combinable(m, x, combine, shape->dims[axis]), combine, axis, one_in(m, 3));
    return with_number(m, combine == COMBINE_SUM ? OP_ADD : OP_MAX, running,
                       0); /* a sum of -0 may be either zero */
}

static Id apply_dot(Maker *m, Id x) {
    Graph *g = m->g;
    if (rank_of(m, x) == 1) x = like_source(m, ir_move_axis(g, ir_stretch(g, x, 1), 0, some_axis(m, 2)), x);
    Type other = type_of(g, x), result = other;
    int rank = other.shape.rank, side = some_axis(m, 2);
    if (rank < 2 || other.dtype == XJ_BOOL) return 0;
    int64_t depth = other.shape.dims[rank - 1 - side];
    other.shape.dims[rank - 2 + side] = depth;
    other.shape.dims[rank - 1 - side] = result.shape.dims[rank - 1 - side] = some_extent(m);
    double work = (double)shape_size(&result.shape) * (double)depth;
    if (!is_modest(m, &other.shape) || !is_modest(m, &result.shape) || work > 2e7 || depth > 300000) return 0;
    double limit = fmin(256, sqrt(0x1p24 / (double)MAX(depth, 1))); /* every precision policy holds these */
    Id args[2];
    args[side] = tamed(m, x, limit);
    args[!side] = tamed(m, operand_of(m, other), limit);
    g->policy.precision =
        one_in(m, 4) ? XJ_PRECISION_FULL + below(m, XJ_PRECISION_F16X3) : XJ_PRECISION_DEFAULT;
    Id dot = graph_add(g, OP_DOT, args, 2,
                       &(Attrs){.dtype = one_in(m, 2) ? accumulator_dtype(other.dtype) : other.dtype});
    return bounded(m, dot, 1.01 * bound_of(m, args[0]) * bound_of(m, args[1]) * (double)depth);
}

static Id apply_barrier(Maker *m, Id x) { return like_source(m, ir_op(m->g, OP_BARRIER, x), x); }

static void take_steps(Maker *m, int64_t count);

/* A sub-graph that takes the operands, or rows of the last `scanned`, and has taken a few steps. */
static Maker open_subgraph(Maker *m, const Id *args, int count, int carries, int scanned) {
    Maker inner = {.dice = m->dice, .g = graph_new(m->dice->arena), .depth = m->depth + 1};
    for (int i = 0; i < count; i++) {
        Type type = type_of(m->g, args[i]);
        if (i >= carries && i < carries + scanned) type.shape = shape_range(&type.shape, 1, type.shape.rank);
        PUSH(m->dice->arena, inner.pool, graph_input(inner.g, NULL, type));
    }
    take_steps(&inner, 1 + below(m, 5));
    return inner;
}

/* The next value of a carry: itself, another value, or a mix. */
static void give_like(Maker *inner, int input) {
    Id own = inner->g->inputs.at[input].id, next = operand_of(inner, type_of(inner->g, own));
    graph_output(inner->g, NULL,
                 one_in(inner, 8)   ? own
                 : one_in(inner, 3) ? next
                                    : combine_two(inner, own, next));
}

/* Both carries are `x` and another value. */
static Id apply_control(Maker *m, Id x) {
    if (m->depth == 2) return 0;
    Graph *g = m->g;
    Op op = ANY_OF(m, Op, OP_SCAN, OP_SCAN, OP_WHILE, OP_COND);
    Id args[] = {0, x, recent(m), recent(m), recent(m)};
    Attrs attrs = {.carries = 2, .length = below(m, 4), .reverse = one_in(m, 3)};
    if (op == OP_SCAN && rank_of(m, args[3]) && shape_of(g, args[3])->dims[0] <= 17) {
        attrs.scanned = 1;
        attrs.length = shape_of(g, args[3])->dims[0];
    }
    if (op == OP_WHILE) args[2] = ir_convert(g, low_bits(m, operand_of(m, (Type){.dtype = XJ_I32})), XJ_I32);
    if (op == OP_COND) args[0] = with_number(m, OP_LT, operand_of(m, (Type){.dtype = XJ_I32}), 1);
    for (int side = 0; side < 1 + (op == OP_COND); side++) {
        Maker inner = open_subgraph(m, args + 1, 4, 2, attrs.scanned);
        give_like(&inner, 0);
        if (op == OP_WHILE)
            graph_output(inner.g, NULL, with_number(&inner, OP_ADD, inner.g->inputs.at[1].id, 1));
        else
            give_like(&inner, 1);
        Id row = recent(&inner);
        Shape stacked = shape_join(XJ_SHAPE(attrs.length), *shape_of(inner.g, row));
        if (op == OP_SCAN && is_modest(m, &stacked)) graph_output(inner.g, NULL, row);
        *(side ? &attrs.otherwise : &attrs.body) = inner.g;
    }
    if (op == OP_WHILE) {
        Maker test = open_subgraph(m, args + 1, 4, 2, 0);
        graph_output(test.g, NULL, with_number(&test, OP_LT, test.g->inputs.at[1].id, 5));
        attrs.test = test.g;
    }
    Id control = graph_add(g, op, args + (op != OP_COND), 4 + (op == OP_COND), &attrs);
    for (int i = 1; i < result_count(g, control); i++)
        PUSH(m->dice->arena, m->pool, ir_result(g, control, i));
    return ir_result(g, control, 0);
}

static const struct {
    Id (*apply)(Maker *, Id);
    int weight;
} moves[] = {
    {apply_unary, 4},  {apply_binary, 14},   {apply_select, 4},      {apply_convert, 4}, {apply_costly, 4},
    {apply_reduce, 7}, {apply_normalize, 7}, {apply_transpose, 7},   {apply_reshape, 6}, {apply_broadcast, 6},
    {apply_slice, 6},  {apply_pad, 4},       {apply_concatenate, 5}, {apply_indexed, 7}, {apply_ordered, 2},
    {apply_dot, 8},    {apply_barrier, 1},   {apply_control, 2},
};

static void take_steps(Maker *m, int64_t count) {
    int total = 0;
    for (int i = 0; i < COUNT_OF(moves); i++) total += moves[i].weight;
    while (count > 0) {
        int move = 0;
        for (int64_t roll = below(m, total); roll >= moves[move].weight; move++) roll -= moves[move].weight;
        Id made = moves[move].apply(m, recent(m));
        if (!made) continue;
        PUSH(m->dice->arena, m->pool, made);
        count--;
    }
}

/* On both sides of the vector widths, of a warp and a block, and of the lengths at which work is split. */
static int64_t awkward_extent(Maker *m) {
    if (one_in(m, 60)) return 0;
    if (one_in(m, 2)) return 1 + below(m, 9);
    int64_t power = 16;
    while (2 * power < m->dice->max_elements && !one_in(m, m->dice->max_elements > 10000 ? 5 : 2)) power *= 2;
    return one_in(m, 5) ? power + below(m, power) : power + ANY_OF(m, int, -1, 0, 0, 0, 1, 3);
}

static Sample roll(Dice dice) {
    Arena *arena = dice.arena;
    Maker maker = {.dice = &dice, .g = graph_new(arena)}, *m = &maker;
    for (int i = 0; i < COUNT_OF(dice.extents); i++) dice.extents[i] = awkward_extent(m);
    for (int i = 0; i < COUNT_OF(dice.dtypes); i++)
        dice.dtypes[i] = dice.smooth    ? XJ_F64
                         : one_in(m, 2) ? XJ_F32
                                        : real_dtype(1 + below(m, dtype_rows - 1));
    Type first = {.dtype = some_dtype(m)};
    for (int tries = 0; tries < 3; tries++) {
        Shape shape = some_shape(m);
        if (!tries || shape_size(&shape) > shape_size(&first.shape)) first.shape = shape;
    }
    new_input(m, first);
    take_steps(m, 2 + below(m, one_in(m, 4) ? 30 : 10));

    /* Most values that nothing uses are outputs, and now and then another. */
    bool *used = NEW(arena, bool, m->g->nodes.count);
    for (int i = m->pool.count - 1; i >= 0; i--) {
        Id id = m->pool.at[i];
        bool wanted = used[id] || node_at(m->g, id)->op == OP_INPUT ? one_in(m, 15) : !one_in(m, 4);
        if (!wanted && i < m->pool.count - 1) continue;
        graph_output(m->g, arena_printf(arena, "y%d", m->g->outputs.count), id);
        used = graph_live(arena, m->g);
    }
    return (Sample){m->g, dice.inputs.at};
}

Sample random_sample(Arena *arena, uint64_t seed, int64_t max_elements) {
    return roll((Dice){arena, seed, max_elements});
}

Sample smooth_sample(Arena *arena, uint64_t seed, int64_t max_elements) {
    return roll((Dice){arena, seed, max_elements, .smooth = true});
}
