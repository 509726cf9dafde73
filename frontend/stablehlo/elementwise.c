/* Translates StableHLO's and CHLO's elementwise operations. */
#include "frontend/stablehlo/reader.h"

#include <stdlib.h>
#include <string.h>

/* An operand that may be a scalar, spread to the result's shape. */
static Id spread(Site *s, int operand) { return ir_broadcast_to(s->g, s->in[operand], site_result(s).shape); }

static Id choose(Site *s) { return ir_op(s->g, OP_SELECT, spread(s, 0), s->in[1], s->in[2]); }

static Id clamp(Site *s) {
    return ir_op(s->g, OP_MIN, ir_op(s->g, OP_MAX, s->in[1], spread(s, 0)), spread(s, 2));
}

static Id convert(Site *s) { return ir_convert(s->g, s->in[0], site_result(s).dtype); }
static Id square(Site *s) { return ir_op(s->g, OP_MUL, s->in[0], s->in[0]); }
static Id real_part(Site *s) { return ir_real(s->g, s->in[0]); }
static Id imaginary_part(Site *s) { return ir_imag(s->g, s->in[0]); }
static Id conjugate(Site *s) { return ir_conj(s->g, s->in[0]); }

static Id shift_right(Site *s) {
    bool arithmetic = s->row->variant;
    Graph *g = s->g;
    DType own = dtype_of(g, s->in[0]), shifted = arithmetic ? signed_like(own) : unsigned_like(own);
    return ir_bitcast(g, ir_op(g, OP_SHR, ir_bitcast(g, s->in[0], shifted), ir_bitcast(g, s->in[1], shifted)),
                      own);
}

Id total_order_key(Graph *g, Id x) {
    if (!is_float(dtype_of(g, x))) return x;
    Type type = {signed_like(dtype_of(g, x)), *shape_of(g, x)};
    Id bits = ir_bitcast(g, x, type.dtype);
    Id magnitude = ir_splat(g, type, combine_identity(COMBINE_MIN, type.dtype));
    return ir_op(g, OP_SELECT, ir_op(g, OP_LT, bits, ir_full(g, type, 0)), ir_op(g, OP_XOR, bits, magnitude),
                 bits);
}

static Id compare(Site *s) {
    static const struct {
        const char *name;
        Op op;
        bool swapped;
    } directions[] = {{"EQ", OP_EQ, false}, {"NE", OP_NE, false}, {"LT", OP_LT, false},
                      {"LE", OP_LE, false}, {"GT", OP_LT, true},  {"GE", OP_LE, true}};
    Id *x = s->in;
    for (int i = 0; i < 2 && has_keyword(s->op, "TOTALORDER"); i++) x[i] = total_order_key(s->g, x[i]);
    for (int i = 0; i < COUNT_OF(directions); i++)
        if (has_keyword(s->op, directions[i].name))
            return ir_op(s->g, directions[i].op, x[directions[i].swapped], x[!directions[i].swapped]);
    FAIL("compare needs a direction, such as LT");
}

/* Operations that are composed of others, written in the language made for that. `u` and `w` are the
 * unsigned type and the number of bits of the first operand's width; `r` is the result's type. */

#define POPCOUNT_OF                                              \
    "def ones_in(v):\n"                                          \
    "    mask = lambda period: array((2**w - 1) // period, u)\n" \
    "    v -= (v >> 1) & mask(3)\n"                              \
    "    v = (v & mask(5)) + ((v >> 2) & mask(5))\n"             \
    "    return ((((v + (v >> 4)) & mask(17)) * mask(255)) >> (w - 8)).astype(r)\n"

static const char round_away_recipe[] =
    "result = where(abs(x - trunc(x)) >= 0.5, trunc(x) + sign(x), trunc(x))";

static const char integer_power_recipe[] =
    "result, base = ones_like(x), x\n"
    "for bit in range(w):\n"
    "    result, base = where((y >> bit) & 1 == 1, result * base, result), base * base\n"
    "result = where((y < 0) & (abs(x) != 1), 0, result)";

static const char popcount_recipe[] = POPCOUNT_OF "result = ones_in(x.astype(u))";

static const char leading_zeros_recipe[] = POPCOUNT_OF "x = x.astype(u)\n"
                                                       "for shift in (1, 2, 4, 8, 16, 32): x |= x >> shift\n"
                                                       "result = ones_in(~x)";

static const char multiply_high_recipe[] =
    "h = w // 2\n"
    "low = lambda v: v & array(2**h - 1, u)\n"
    "a, b = x.astype(u), y.astype(u)\n"
    "middle = (a >> h) * low(b) + (low(a) * low(b) >> h)\n"
    "high = (a >> h) * (b >> h) + (middle >> h) + (low(a) * (b >> h) + low(middle) >> h)\n"
    "result = high.astype(r) - where(x < 0, y, 0) - where(y < 0, x, 0)";

static const char next_after_recipe[] = "bits = bitcast(x, u)\n"
                                        "moved = bitcast(where((x < y) == (x > 0), bits + 1, bits - 1), r)\n"
                                        "moved = where(x == 0, sign(y) * bitcast(array(1, u), r), moved)\n"
                                        "result = where(isnan(x) | isnan(y), nan, where(x == y, y, moved))";

static Id follow_recipe(Site *s, const char *recipe, int64_t exponent, int64_t mantissa) {
    GraphBuilder *b = s->b;
    DType dtype = dtype_of(s->g, s->in[0]);
    const char *const names[] = {"x", "y", "u", "w", "r", "exponent", "mantissa"};
    const Object values[] = {array_of(b, s->in[0]),
                             array_of(b, s->in[s->in_count - 1]),
                             object_dtype(unsigned_like(dtype)),
                             object_int((Integer)8 * dtype_bytes(dtype)),
                             object_dtype(site_result(s).dtype),
                             object_int(exponent),
                             object_int(mantissa)};
    return array_id(b, xir_compute(b, recipe, (Arguments){values, 0, COUNT_OF(names), names}));
}

static Id composed(Site *s) { return follow_recipe(s, s->row->recipe, 0, 0); }

/* An integer power and a complex arctangent have no primitive, but a recipe. */
static Id primitive(Site *s) {
    Op op = s->row->variant;
    DType dtype = dtype_of(s->g, s->in[0]);
    if (dtype == XJ_BOOL && (op == OP_ADD || op == OP_MUL)) op = op == OP_ADD ? OP_OR : OP_AND;
    if (op == OP_POW ? !is_inexact(dtype) : op == OP_ATAN2 && is_complex(dtype)) return composed(s);
    return graph_add(s->g, op, s->in, s->in_count, NULL);
}

/* Rounds to even, then overflows to infinity and flushes to zero. */
static Id reduce_precision(Site *s) {
    static const char recipe[] = "from jax import lax\nresult = lax.reduce_precision(x, exponent, mantissa)";
    int64_t exponent = attribute_int(s->op, "exponent_bits", 0);
    int64_t mantissa = attribute_int(s->op, "mantissa_bits", -1);
    if (find_word(s->op, "format") && *attribute_text(s->op, "format") == 'e') {
        char *rest;
        exponent = strtol(attribute_text(s->op, "format") + 1, &rest, 10);
        if (*rest == 'm') mantissa = strtol(rest + 1, NULL, 10);
    }
    if (exponent < 1 || mantissa < 0) FAIL("reduce_precision needs a format, such as e5m10");
    return follow_recipe(s, recipe, exponent, mantissa);
}

// clang-format off
#define UNARY(name, op) {name, 1, primitive, OP_##op}
#define BINARY(name, op) {name, 2, primitive, OP_##op}
const Translation stablehlo_elementwise[] = {
    BINARY("add", ADD), BINARY("subtract", SUB), BINARY("multiply", MUL), BINARY("divide", DIV),
    BINARY("remainder", REM), BINARY("maximum", MAX), BINARY("minimum", MIN), BINARY("and", AND),
    BINARY("or", OR), BINARY("xor", XOR), BINARY("shift_left", SHL), BINARY("complex", COMPLEX),
    UNARY("negate", NEG), UNARY("abs", ABS), UNARY("sign", SIGN), UNARY("not", NOT), UNARY("floor", FLOOR),
    UNARY("ceil", CEIL), UNARY("round_nearest_even", ROUND), UNARY("sqrt", SQRT), UNARY("rsqrt", RSQRT),
    UNARY("cbrt", CBRT), UNARY("exponential", EXP), UNARY("exponential_minus_one", EXPM1), UNARY("log", LOG),
    UNARY("log_plus_one", LOG1P), UNARY("sine", SIN), UNARY("cosine", COS), UNARY("tan|chlo.tan", TAN),
    UNARY("tanh", TANH), UNARY("chlo.asin", ASIN), UNARY("chlo.acos", ACOS), UNARY("chlo.atan", ATAN),
    UNARY("chlo.sinh", SINH), UNARY("chlo.cosh", COSH), UNARY("chlo.erf", ERF), UNARY("chlo.erfc", ERFC),
    UNARY("chlo.asinh", ASINH), UNARY("chlo.acosh", ACOSH), UNARY("chlo.atanh", ATANH),
    UNARY("chlo.erf_inv", ERFINV),
    {"select", 3, choose, 0},
    {"clamp", 3, clamp, 0},
    {"compare", 2, compare, 0},
    {"convert", 1, convert, 0},
    {"real", 1, real_part, 0},
    {"imag", 1, imaginary_part, 0},
    {"chlo.conj", 1, conjugate, 0},
    {"power", 2, primitive, OP_POW, integer_power_recipe},
    {"atan2", 2, primitive, OP_ATAN2, "result = -1j * log((y + 1j * x) / sqrt(y * y + x * x))"},
    {"chlo.square", 1, square, 0},
    {"shift_right_arithmetic", 2, shift_right, true},
    {"shift_right_logical", 2, shift_right, false},
    {"reduce_precision", 1, reduce_precision, 0},
    {"bitcast_convert", 1, composed, .recipe = "result = bitcast(x, r)"},
    {"logistic", 1, composed, .recipe = "result = sigmoid(x)"},
    {"is_finite", 1, composed, .recipe = "result = isfinite(x)"},
    {"round_nearest_afz", 1, composed, .recipe = round_away_recipe},
    {"popcnt", 1, composed, .recipe = popcount_recipe},
    {"count_leading_zeros", 1, composed, .recipe = leading_zeros_recipe},
    {"chlo.is_inf", 1, composed, .recipe = "result = isinf(x)"},
    {"chlo.mulhi", 2, composed, .recipe = multiply_high_recipe},
    {"chlo.next_after", 2, composed, .recipe = next_after_recipe},
    {"chlo.lgamma", 1, composed, .recipe = "result = gammaln(x)"},
    {"chlo.digamma", 1, composed, .recipe = "result = digamma(x)"},
    {"chlo.polygamma", 2, composed, .recipe = "result = polygamma(x, y)"},
    {"chlo.zeta", 2, composed, .recipe = "result = zeta(x, y)"},
    {"chlo.bessel_i1e", 1, composed, .recipe = "result = i1e(x)"},
    {0},
};
// clang-format on
