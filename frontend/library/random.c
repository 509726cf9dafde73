/* Keys and draws that are JAX's, bit for bit: Threefry-2x32 of each element's position. */
#include "frontend/library.h"

#include <math.h>

typedef struct {
    Object first, second;
} Words;

static Object shifted(GraphBuilder *b, Op op, Object x, int bits) {
    return array_binary(b, op, x, object_int(bits));
}
static Object reinterpreted(GraphBuilder *b, Object x, DType t) {
    return array_of(b, ir_bitcast(b->ir, array_id(b, x), t));
}

/* ---- Keys and bits ---- */

static Words threefry(GraphBuilder *b, Object key, Object high, Object low) {
    if (array_dtype(key) != XJ_U32 || !shape_equal(array_shape(key), &XJ_SHAPE(2)))
        FAIL("a key is a u32[2], not %s: make one with random.key, and vmap over several",
             object_text(key).at);
    Type type = {XJ_U32, *array_shape(low)};
    Object operands[] = {array_index(b, key, object_int(0)), array_index(b, key, object_int(1)), high, low};
    Id args[4];
    for (int i = 0; i < 4; i++) args[i] = array_id_in(b, operands[i], type);
    Object first = array_of(b, graph_add(b->ir, OP_THREEFRY0, args, 4, NULL));
    return (Words){first, array_of(b, graph_add(b->ir, OP_THREEFRY1, args, 4, NULL))};
}

static Words draw_words(GraphBuilder *b, Object key, Shape shape) {
    checked_type(XJ_U32, shape);
    bool is_long = shape_size(&shape) > UINT32_MAX;
    Id flat = ir_iota(b->ir, (Type){is_long ? XJ_U64 : XJ_U32, XJ_SHAPE(shape_size(&shape))}, 0);
    Object position = array_of(b, ir_reshape(b->ir, flat, shape));
    return threefry(b, key, is_long ? shifted(b, OP_SHR, position, 32) : object_int(0), position);
}

static Object key_of(GraphBuilder *b, Words words) {
    return CALL(b, "stack", TUPLE(b, words.first, words.second), object_int(-1));
}

static Object draw_bits(GraphBuilder *b, Object key, Shape shape, DType dtype) {
    Words words = draw_words(b, key, shape);
    if (dtype != XJ_U64) return array_astype(b, array_binary(b, OP_XOR, words.first, words.second), dtype);
    return array_binary(b, OP_OR, shifted(b, OP_SHL, array_astype(b, words.first, XJ_U64), 32), words.second);
}

/* One row of the key's split. */
static Object subkey(GraphBuilder *b, Object key, int row) {
    return key_of(b, threefry(b, key, object_int(0), object_int(row)));
}

static void check_integer_scalar(Object x, const char *what) {
    if (array_rank(x) || !is_integer(array_dtype(x))) fail_argument(x, what, "an integer scalar");
}

static BODY(key) {
    Object seed = args[0];
    check_integer_scalar(seed, "a seed");
    if (!is_array(seed)) {
        if (seed.integer < INT64_MIN || seed.integer > UINT64_MAX)
            fail_argument(seed, "a seed", "within 64 bits");
        uint32_t words[] = {(uint32_t)((uint64_t)seed.integer >> 32), (uint32_t)seed.integer};
        return array_of(b, ir_constant(b->ir, (Type){XJ_U32, XJ_SHAPE(2)}, words));
    }
    Object high = dtype_bytes(array_dtype(seed)) == 8 ? shifted(b, OP_SHR, seed, 32) : object_int(0);
    return key_of(b, (Words){array_astype(b, high, XJ_U32), array_astype(b, seed, XJ_U32)});
}

static BODY(split) { return key_of(b, draw_words(b, args[0], as_shape(args[1], "num"))); }

static BODY(fold_in) {
    check_integer_scalar(args[1], "fold_in's data");
    return key_of(b, threefry(b, args[0], object_int(0), args[1]));
}

static BODY(bits) {
    DType dtype = dtype_or(args[2], default_dtype(XJ_U32));
    if (!is_unsigned(dtype)) fail_argument(args[2], "the type of random bits", "unsigned");
    return draw_bits(b, args[0], as_shape(args[1], "the shape"), dtype);
}

/* ---- Floats ---- */

static Type float_type(Object shape, Object dtype) {
    if (!is_float(dtype_or(dtype, XJ_F32))) fail_argument(dtype, "the type of this draw", "a float");
    return (Type){dtype_or(dtype, default_dtype(XJ_F32)), as_shape(shape, "the shape")};
}

static void check_broadcasts(Object parameter, const Shape *shape) {
    Shape both = broadcast_shapes(array_shape(parameter), shape);
    if (!shape_equal(&both, shape))
        FAIL("%s does not broadcast to the draw's shape %s", object_text(parameter).at, shape_text(shape).at);
}

/* In [0, 1): random bits as the mantissa of a number in [1, 2). */
static Object draw_unit(GraphBuilder *b, Object key, Type type) {
    DType word = unsigned_like(type.dtype), drawn = type.dtype == XJ_BF16 ? XJ_U8 : word;
    Object bits = array_astype(b, draw_bits(b, key, type.shape, drawn), word);
    Object mantissa = shifted(b, OP_SHR, bits, 8 * dtype_bytes(drawn) - fraction_bits(type.dtype));
    Object above_one = array_binary(b, OP_OR, mantissa, object_int(bits_of_real(type.dtype, 1)));
    return array_sub(b, reinterpreted(b, above_one, type.dtype), object_int(1));
}

/* The same draw, in f32 at least. For f16 and bf16, bits that it left unused follow its own. */
static Object draw_fine_unit(GraphBuilder *b, Object key, Type type) {
    Object unit = array_widen(b, draw_unit(b, key, type));
    if (!is_narrow(type.dtype)) return unit;
    int more = fraction_bits(XJ_F32) - fraction_bits(type.dtype);
    Object unused = shifted(b, OP_SHR, draw_bits(b, key, type.shape, XJ_U32), 32 - more);
    return array_fma(b, array_astype(b, array_astype(b, unused, XJ_I32), XJ_F32), object_float(0x1p-23),
                     unit);
}

static Object draw_uniform(GraphBuilder *b, Object key, Type type, Object low, Object high) {
    check_broadcasts(low, &type.shape);
    check_broadcasts(high, &type.shape);
    Object unit = draw_unit(b, key, type);
    bool is_ordered = is_number(low) && is_number(high) && as_real(low, "") <= as_real(high, "");
    if (is_ordered && as_real(low, "") == 0 && as_real(high, "") == 1) return unit;
    low = array_astype(b, low, type.dtype), high = array_astype(b, high, type.dtype);
    Object overflows = CALL(b, "isinf", array_sub(b, high, low)), one = CALL(b, "ones_like", low);
    Object shrink = array_where(b, overflows, object_float(0.5), one), start = array_mul(b, low, shrink);
    Object span = array_sub(b, array_mul(b, high, shrink), start);
    Object scaled = is_narrow(type.dtype) ? array_add(b, array_mul(b, unit, span), start)
                                          : array_fma(b, unit, span, start);
    scaled = array_mul(b, scaled, array_where(b, overflows, object_int(2), one));
    return is_ordered ? scaled : array_binary(b, OP_MAX, low, scaled);
}

static Object normal_of(GraphBuilder *b, Object uniform) {
    return array_mul(b, object_float(M_SQRT2), array_unary(b, OP_ERFINV, uniform));
}

static Object draw_gumbel(GraphBuilder *b, Object key, Type type) {
    double least_normal = bits_as_real(type.dtype, (Bits)1 << fraction_bits(type.dtype));
    Object x = draw_uniform(b, key, type, object_float(least_normal), object_int(1));
    for (int i = 0; i < 2; i++) x = array_unary(b, OP_NEG, array_unary(b, OP_LOG, x));
    return x;
}

static Object uniform(GraphBuilder *b, const Object *args) {
    return draw_uniform(b, args[0], float_type(args[1], args[2]), args[3], args[4]);
}

static double just_below_one(DType dtype) { return 1 - ldexp(1, -fraction_bits(dtype) - 1); }

static Object normal(GraphBuilder *b, const Object *args) {
    Type type = float_type(args[1], args[2]);
    return normal_of(
        b, draw_uniform(b, args[0], type, object_float(-just_below_one(type.dtype)), object_int(1)));
}

static Object exponential(GraphBuilder *b, const Object *args) {
    Object unit = draw_unit(b, args[0], float_type(args[1], args[2]));
    return array_unary(b, OP_NEG, array_unary(b, OP_LOG1P, array_unary(b, OP_NEG, unit)));
}

static Object gumbel(GraphBuilder *b, const Object *args) {
    return draw_gumbel(b, args[0], float_type(args[1], args[2]));
}

/* The least float above x, as a constant to derivatives. */
static Object next_above(GraphBuilder *b, Object x) {
    DType dtype = array_dtype(x);
    Object bits = reinterpreted(b, array_add(b, x, object_int(0)), signed_like(dtype)); /* -0 + 0 is +0 */
    Object step = array_where(b, array_binary(b, OP_LT, bits, object_int(0)), object_int(-1), object_int(1));
    return reinterpreted(b, array_add(b, bits, step), dtype);
}

/* ---- Truncated normals. Each formula takes the key, the bounds and the shape ---- */

static Type truncated_type(const Object *args) {
    return (Type){array_dtype(args[1]), as_shape(args[3], "the shape")};
}

/* JAX's way, which inverts erf. A uniform that rounds to 1 would become the bound, however far that is. */
static Object normal_between(GraphBuilder *b, const Object *args) {
    Type type = truncated_type(args);
    Object ends[2], most = object_float(just_below_one(type.dtype)), least = object_float(-most.real);
    for (int i = 0; i < 2; i++)
        ends[i] = array_unary(b, OP_ERF, array_divide(b, args[1 + i], object_float(M_SQRT2)));
    Object u = draw_uniform(b, args[0], type, ends[0], ends[1]);
    u = array_where(b, array_binary(b, OP_LT, most, u), most, u);
    return normal_of(b, array_where(b, array_binary(b, OP_LT, u, least), least, u));
}

/* From here on, erf has too few values left below 1, and normal_beyond is the more accurate. */
static Object tail_start(DType dtype) {
    return object_float(dtype == XJ_BF16 ? 1 : dtype == XJ_F16 ? 2 : dtype == XJ_F32 ? 3.5 : 6.5);
}

/* How far the interval is from 0. */
static Object nearer_bound(GraphBuilder *b, const Object *args) {
    return array_widen(b, array_binary(b, OP_MAX, args[1], array_unary(b, OP_NEG, args[2])));
}

static Object is_in_tail(GraphBuilder *b, const Object *args) {
    return array_binary(b, OP_LT, tail_start(array_dtype(args[1])), nearer_bound(b, args));
}

/* The normal's hazard rate at x, less x: Laplace's continued fraction, which ends on its fixed point. */
static Object hazard_excess(GraphBuilder *b, Object x) {
    enum { DEPTH = 5 };
    Object root = array_unary(b, OP_SQRT, array_fma(b, x, x, object_int(4 * DEPTH + 2)));
    Object rest = array_mul(b, array_add(b, x, root), object_float(0.5));
    for (int k = DEPTH; k > 1; k--) rest = array_add(b, x, array_divide(b, object_int(k), rest));
    return array_divide(b, object_int(1), rest);
}

/* How far a normal lies past `start`, given that it lies within `width` of it. In a tail the hazard rate is
 * nearly a line, so the chance of passing d is exp(-rate d - slope d^2 / 2), and that can be inverted. */
static Object normal_beyond(GraphBuilder *b, Object unit, Object start, Object width) {
    Object excess = hazard_excess(b, start), rate = array_add(b, start, excess);
    Object half_slope = array_mul(b, array_mul(b, rate, excess), object_float(0.5));
    Object total = array_mul(b, width, array_fma(b, half_slope, width, rate));
    Object minus_share = array_mul(b, unit, array_unary(b, OP_EXPM1, array_unary(b, OP_NEG, total)));
    Object twice = array_mul(b, array_unary(b, OP_LOG1P, minus_share), object_int(-2));
    Object discriminant = array_fma(b, array_add(b, half_slope, half_slope), twice, array_mul(b, rate, rate));
    return array_divide(b, twice, array_add(b, rate, array_unary(b, OP_SQRT, discriminant)));
}

/* The clips keep both ways finite wherever they are not chosen, and change no draw. */
static Object normal_between_or_beyond(GraphBuilder *b, const Object *args) {
    Type type = truncated_type(args);
    Object near = nearer_bound(b, args),
           start = CALL(b, "clip", near, tail_start(type.dtype), object_float(1e9));
    Object width = array_sub(b, array_widen(b, args[2]), array_widen(b, args[1]));
    width = CALL(b, "clip", width, object_int(0), object_int(64));
    Object x = array_add(b, near, normal_beyond(b, draw_fine_unit(b, args[0], type), start, width));
    x = array_where(b, array_binary(b, OP_LT, args[1], object_int(0)), array_unary(b, OP_NEG, x), x);
    return array_where(b, is_in_tail(b, args), array_astype(b, x, type.dtype), normal_between(b, args));
}

static Object truncated_normal(GraphBuilder *b, const Object *args) {
    enum { MIN_DRAWS_TO_BRANCH = 1 << 14 }; /* fewer cost less both ways than a GPU's wait for the host */
    Shape bounds = broadcast_shapes(array_shape(args[1]), array_shape(args[2]));
    Type type = float_type(is_none(args[3]) ? object_shape(b, bounds) : args[3], args[4]);
    Object lower = array_astype(b, args[1], type.dtype), upper = array_astype(b, args[2], type.dtype);
    Object parts[] = {args[0], lower, upper, object_shape(b, type.shape)};
    Object x = shape_size(&type.shape) < MIN_DRAWS_TO_BRANCH
                   ? normal_between_or_beyond(b, parts)
                   : array_if_any(b, is_in_tail(b, parts), normal_between_or_beyond, normal_between, parts);
    Object least = next_above(b, lower);
    return CALL(b, "clip", x, least, array_unary(b, OP_NEG, next_above(b, array_unary(b, OP_NEG, upper))));
}

/* ---- Discrete draws ---- */

static Object bernoulli(GraphBuilder *b, const Object *args) {
    Object p = is_none(args[1]) ? object_float(0.5) : args[1];
    Type type = {promote_inexact(&p, 1).dtype,
                 is_none(args[2]) ? *array_shape(p) : as_shape(args[2], "the shape")};
    check_broadcasts(p, &type.shape);
    return array_binary(b, OP_LT, draw_fine_unit(b, args[0], type), array_astype(b, p, type.dtype));
}

/* bound - less, kept within the range of `dtype`. */
static Object bound_in(GraphBuilder *b, Object bound, int less, DType dtype) {
    Integer least = integer_min(dtype) + less, most = integer_max(dtype) + less;
    if (!is_integer(array_dtype(bound))) fail_argument(bound, "a bound of randint", "an integer");
    if (!is_array(bound))
        return array_astype(b, object_int(MAX(least, MIN(bound.integer, most)) - less), dtype);
    DType own = array_dtype(bound);
    if (least > integer_min(own)) bound = array_binary(b, OP_MAX, bound, object_int(least));
    if (most < integer_max(own)) bound = array_binary(b, OP_MIN, bound, object_int(most));
    return array_sub(b, array_astype(b, bound, dtype), object_int(less));
}

/* Two words, as one number, modulo the span: so little bias is left. A span that wraps to 0 takes
 * one whole. */
static Object randint(GraphBuilder *b, const Object *args) {
    Shape shape = as_shape(args[1], "the shape");
    DType dtype = dtype_or(args[4], default_dtype(XJ_I32)), word = dtype_bytes(dtype) == 8 ? XJ_U64 : XJ_U32;
    if (!is_integer(dtype)) fail_argument(args[4], "randint's type", "an integer");
    check_broadcasts(args[2], &shape);
    check_broadcasts(args[3], &shape);
    Object first = bound_in(b, args[2], 0, dtype), last = bound_in(b, args[3], 1, dtype);
    last = array_astype(b, array_binary(b, OP_MAX, first, last), word);
    first = array_astype(b, first, word);
    Object span = array_add(b, array_sub(b, last, first), object_int(1));
    Object root = array_binary(b, OP_REM, object_int((Integer)1 << (4 * dtype_bytes(word))), span);
    Object weight = array_binary(b, OP_REM, array_mul(b, root, root), span), halves[2];
    for (int i = 0; i < 2; i++)
        halves[i] = array_binary(b, OP_REM, draw_bits(b, subkey(b, args[0], i), shape, word), span);
    Object offset = array_binary(b, OP_REM, array_add(b, array_mul(b, halves[0], weight), halves[1]), span);
    return array_astype(b, array_add(b, first, offset), dtype);
}

static Object categorical(GraphBuilder *b, const Object *args) {
    Object logits = array_widen(b, args[1]); /* noise of 7 or 10 bits has no tail */
    int axis = axis_in((int64_t)args[2].integer, array_rank(logits));
    Shape batch = without_axes(array_shape(logits), XJ_SHAPE(axis));
    Shape shape = is_none(args[3]) ? batch : as_shape(args[3], "the shape"),
          both = broadcast_shapes(&batch, &shape);
    if (!shape_equal(&both, &shape))
        FAIL("the logits' batch %s does not broadcast to the shape %s", shape_text(&batch).at,
             shape_text(&shape).at);
    int classes = shape.rank - batch.rank + axis;
    Type type = {array_dtype(logits), with_axis(&shape, classes, array_shape(logits)->dims[axis])};
    /* Large logits would round the noise away. Others stay as they are, for JAX's draws. */
    Object largest = array_reduce(b, logits, COMBINE_MAX, XJ_SHAPE(axis), true),
           size = CALL(b, "abs", largest);
    Object is_large =
        array_binary(b, OP_AND, array_binary(b, OP_LT, object_int(1024), size), CALL(b, "isfinite", size));
    logits = array_sub(b, logits, array_where(b, is_large, largest, object_int(0)));
    return CALL(b, "argmax", array_add(b, draw_gumbel(b, args[0], type), logits), object_int(classes));
}

/* Sorts by random keys, as many times as it takes to make a tie in all of them unlikely. */
static Object permutation(GraphBuilder *b, const Object *args) {
    Object key = args[0], x = is_array(args[1])
                                  ? args[1]
                                  : CALL(b, "arange", object_int(as_int(args[1], "what is permuted")));
    if (!array_rank(x)) fail_argument(x, "what is permuted", "a static int or an array with an axis");
    int axis = axis_in((int64_t)args[2].integer, array_rank(x));
    int64_t count = array_shape(x)->dims[axis];
    Id order = ir_iota(b->ir, (Type){XJ_I32, XJ_SHAPE(count)}, 0);
    for (int rounds = (int)ceil(3 * log((double)MAX(count, 1)) / log(UINT32_MAX)); rounds > 0; rounds--) {
        Object ranks = CALL(b, "argsort", draw_bits(b, subkey(b, key, 1), XJ_SHAPE(count), XJ_U32));
        order = gather_along(b->ir, order, array_id_as(b, ranks, XJ_I32), 0);
        key = subkey(b, key, 0);
    }
    return is_array(args[1]) ? CALL(b, "take", x, array_of(b, order), object_int(axis))
                             : array_astype(b, array_of(b, order), array_dtype(x));
}

// clang-format off
#define DRAWS(X)                                                                                            \
    X(uniform,          "shape: shape=(), dtype: dtype=None, minval: array=0, maxval: array=1")             \
    X(normal,           "shape: shape=(), dtype: dtype=None")                                               \
    X(exponential,      "shape: shape=(), dtype: dtype=None")                                               \
    X(gumbel,           "shape: shape=(), dtype: dtype=None")                                               \
    X(truncated_normal, "lower: array, upper: array, shape: shape=None, dtype: dtype=None")                 \
    X(bernoulli,        "p: array=None, shape: shape=None")                                                  \
    X(randint,          "shape: shape, minval: array, maxval: array, dtype: dtype=None")                    \
    X(categorical,      "logits: array, axis: int=-1, shape: shape=None")                                   \
    X(permutation,      "x: array, axis: int=0")
// clang-format on

#define DRAW_VARIANT(name, parameters) DRAW_##name,
#define DRAW_FUNCTION(name, parameters) name,
#define DRAW_ROW(name, parameters) {"random." #name, "key: array, " parameters, draw, DRAW_##name},

enum { DRAWS(DRAW_VARIANT) };

/* No policy changes a draw, so that experiments compare like with like. */
static Object draw(GraphBuilder *b, const Object *args, int which) {
    static Object (*const draws[])(GraphBuilder *, const Object *) = {DRAWS(DRAW_FUNCTION)};
    Policy outer = builder_enter_policy(b, (Policy){.math = XJ_MATH_STRICT, .compute = XJ_F32});
    Object result = draws[which](b, args);
    b->ir->policy = outer;
    return result;
}

const Function random_functions[] = {
    {"random.key", "seed: array", key, 0},
    {"random.PRNGKey", "seed: array", key, 0},
    {"random.split", "key: array, num: shape=2", split, 0},
    {"random.fold_in", "key: array, data: array", fold_in, 0},
    {"random.bits", "key: array, shape: shape=(), dtype: dtype=None", bits, 0},
    DRAWS(DRAW_ROW){0},
};
