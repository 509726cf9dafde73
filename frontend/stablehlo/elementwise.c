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

static Id composed(Site *s) {
    Object operands[] = {array_of(s->b, s->in[0]), array_of(s->b, s->in[s->in_count - 1])};
    return array_id(s->b, library_call(s->b, s->row->function, operands, s->in_count));
}

static Id bitcast(Site *s) {
    return array_id(s->b,
                    CALL(s->b, "bitcast", array_of(s->b, s->in[0]), object_dtype(site_result(s).dtype)));
}

/* An integer power and a complex arctangent have no primitive. */
static Id primitive(Site *s) {
    Op op = s->row->variant;
    DType dtype = dtype_of(s->g, s->in[0]);
    if (dtype == XJ_BOOL && (op == OP_ADD || op == OP_MUL)) op = op == OP_ADD ? OP_OR : OP_AND;
    if (op == OP_POW ? !is_inexact(dtype) : op == OP_ATAN2 && is_complex(dtype)) return composed(s);
    return graph_add(s->g, op, s->in, s->in_count, NULL);
}

/* Rounds to even, then overflows to infinity and flushes to zero. */
static Id reduce_precision(Site *s) {
    int64_t exponent = attribute_int(s->op, "exponent_bits", 0);
    int64_t mantissa = attribute_int(s->op, "mantissa_bits", -1);
    if (find_word(s->op, "format") && *attribute_text(s->op, "format") == 'e') {
        char *rest;
        exponent = strtol(attribute_text(s->op, "format") + 1, &rest, 10);
        if (*rest == 'm') mantissa = strtol(rest + 1, NULL, 10);
    }
    if (exponent < 1 || mantissa < 0) FAIL("reduce_precision needs a format, such as e5m10");
    return array_id(s->b, CALL(s->b, "stablehlo.reduce_precision", array_of(s->b, s->in[0]),
                               object_int(exponent), object_int(mantissa)));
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
    {"power", 2, primitive, OP_POW, "stablehlo.integer_power"},
    {"atan2", 2, primitive, OP_ATAN2, "stablehlo.complex_arctan2"},
    {"chlo.square", 1, square, 0},
    {"shift_right_arithmetic", 2, shift_right, true},
    {"shift_right_logical", 2, shift_right, false},
    {"reduce_precision", 1, reduce_precision, 0},
    {"bitcast_convert", 1, bitcast, 0},
    {"logistic", 1, composed, .function = "sigmoid"},
    {"is_finite", 1, composed, .function = "isfinite"},
    {"round_nearest_afz", 1, composed, .function = "stablehlo.round_away"},
    {"popcnt", 1, composed, .function = "stablehlo.popcount"},
    {"count_leading_zeros", 1, composed, .function = "stablehlo.leading_zeros"},
    {"chlo.is_inf", 1, composed, .function = "isinf"},
    {"chlo.mulhi", 2, composed, .function = "stablehlo.multiply_high"},
    {"chlo.next_after", 2, composed, .function = "stablehlo.next_after"},
    {"chlo.lgamma", 1, composed, .function = "gammaln"},
    {"chlo.digamma", 1, composed, .function = "digamma"},
    {"chlo.polygamma", 2, composed, .function = "polygamma"},
    {"chlo.zeta", 2, composed, .function = "zeta"},
    {"chlo.bessel_i1e", 1, composed, .function = "i1e"},
    {0},
};
// clang-format on
