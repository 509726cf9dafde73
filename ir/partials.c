/* The partial derivatives of the elementwise ops. Each is written so that no step overflows, underflows or
 * cancels where the op's value and its derivatives all fit their type. */
#include "ir/derivative.h"

#include <math.h>

/* Every rule here builds in `g`, at the type of its `y`. */
#define NUMBER(value) ir_full_like(g, y, value)
#define OF(op, ...) ir_op(g, OP_##op, __VA_ARGS__)
#define ADD(a, b) OF(ADD, a, b)
#define SUB(a, b) OF(SUB, a, b)
#define MUL(a, b) OF(MUL, a, b)
#define DIV(a, b) OF(DIV, a, b)

static Id one_minus_square(Graph *g, Id y) { return MUL(SUB(NUMBER(1), y), ADD(NUMBER(1), y)); }

/* The root of `square`, which is within 1 of y * y, and may have overflowed. */
static Id root_near(Graph *g, Id y, Id square) {
    return OF(SELECT, OF(EQ, square, NUMBER(INFINITY)), OF(ABS, y), OF(SQRT, square));
}

/* 1 - tanh(y)^2 would cancel. This is 4 e / (1 + e)^2, which holds for e = exp(2y) and for exp(-2y). */
static Id tanh_slope(Graph *g, Id y) {
    Id size = is_complex(dtype_of(g, y)) ? OF(MAX, y, OF(NEG, y)) : OF(ABS, y);
    Id e = OF(EXP, MUL(size, NUMBER(-2))), half_sum = OF(FMA, e, NUMBER(0.5), NUMBER(0.5));
    return DIV(e, MUL(half_sum, half_sum));
}

/* t / (1 + y^2), with both scaled down where the square is huge. */
static Id atan_change(Graph *g, Id y, Id t) {
    double large = ldexp(1, exponent_bias(dtype_of(g, y)) - 1);
    Id scale = OF(SELECT, OF(LT, NUMBER(large), MUL(y, y)), NUMBER(1 / large), NUMBER(1));
    return DIV(MUL(t, scale), ADD(scale, MUL(MUL(y, scale), y)));
}

/* t y / (a^2 + b^2), where y is a or b but for its sign; 0 at infinity. */
static Id over_squares(Graph *g, Id t, Id y, Id a, Id b) {
    Id scale = ir_rescaling(g, ADD(OF(ABS, a), OF(ABS, b)));
    a = MUL(a, scale);
    b = MUL(b, scale);
    Id squares = ADD(MUL(a, a), MUL(b, b));
    Id numerator = only_where(g, OF(NE, squares, NUMBER(INFINITY)), MUL(y, scale));
    return MUL(t, MUL(DIV(numerator, squares), scale));
}

/* t dy/dx, where y is the op of x. */
static Id unary(Graph *g, Op op, Id x, Id y, Id t) {
    switch (op) {
    case OP_NEG: return OF(NEG, t);
    case OP_ABS: return OF(SELECT, OF(LT, x, NUMBER(0)), OF(NEG, t), t);
    case OP_SQRT: return MUL(t, DIV(NUMBER(0.5), y));
    case OP_RSQRT: return MUL(t, DIV(MUL(NUMBER(-0.5), y), x));
    case OP_CBRT: return DIV(t, MUL(NUMBER(3), MUL(y, y)));
    case OP_EXP: return MUL(t, y);
    case OP_EXP2: return MUL(t, MUL(y, NUMBER(M_LN2)));
    case OP_EXPM1: return MUL(t, OF(EXP, x));
    case OP_LOG: return DIV(t, x);
    case OP_LOG2: return DIV(t, MUL(x, NUMBER(M_LN2)));
    case OP_LOG10: return DIV(MUL(t, NUMBER(M_LOG10E)), x);
    case OP_LOG1P: return DIV(t, ADD(x, NUMBER(1)));
    case OP_SIN: return MUL(t, OF(COS, x));
    case OP_COS: return OF(NEG, MUL(t, OF(SIN, x)));
    case OP_TAN: return MUL(t, ADD(NUMBER(1), MUL(y, y)));
    case OP_ASIN: return MUL(t, OF(RSQRT, one_minus_square(g, x)));
    case OP_ACOS: return OF(NEG, unary(g, OP_ASIN, x, y, t));
    case OP_ATAN: return atan_change(g, x, t);
    case OP_SINH: return MUL(t, OF(COSH, x));
    case OP_COSH: return MUL(t, OF(SINH, x));
    case OP_TANH: return MUL(t, tanh_slope(g, x));
    case OP_ASINH: return DIV(t, root_near(g, x, ADD(MUL(x, x), NUMBER(1))));
    case OP_ACOSH: return DIV(t, root_near(g, x, MUL(SUB(x, NUMBER(1)), ADD(x, NUMBER(1)))));
    case OP_ATANH: return DIV(t, one_minus_square(g, x));
    case OP_ERF: return MUL(MUL(t, NUMBER(M_2_SQRTPI)), OF(EXP, OF(NEG, MUL(x, x))));
    case OP_ERFC: return MUL(MUL(t, NUMBER(-M_2_SQRTPI)), OF(EXP, OF(NEG, MUL(x, x))));
    case OP_ERFINV: return MUL(t, MUL(NUMBER(1 / M_2_SQRTPI), OF(EXP, MUL(y, y))));
    default: UNREACHABLE();
    }
}

/* Likewise for a complex x, on the same side of each branch cut as y. */
static Id complex_unary(Graph *g, Op op, Id x, Id y, Id t) {
    if (op == OP_ABS) { /* forwards, the caller keeps the real part */
        Id size = OF(SELECT, OF(EQ, y, NUMBER(0)), NUMBER(1), y);
        return MUL(ir_convert(g, t, dtype_of(g, x)), ir_scale(g, ir_conj(g, x), OP_DIV, size));
    }
    switch (op) {
    case OP_ASIN: return DIV(t, OF(COS, y));
    case OP_ACOS: return OF(NEG, DIV(t, OF(SIN, y)));
    case OP_ASINH: return DIV(t, OF(COSH, y));
    case OP_ACOSH: return DIV(t, OF(SINH, y));
    case OP_ATAN: return DIV(t, OF(FMA, x, x, NUMBER(1)));
    default: return unary(g, op, x, y, t);
    }
}

/* b a^(b - 1). It is b y / a where b - 1 would round, or the power alone might overflow; at 0 and infinity,
 * b / a has the same limits. 0 ** 0 is flat. */
static Id power_by_base(Graph *g, Id a, Id b, Id y) {
    Id one = NUMBER(1), zero_base = OF(EQ, a, NUMBER(0)), lower = SUB(b, one);
    if (is_complex(dtype_of(g, y))) return MUL(b, OF(POW, a, OF(SELECT, OF(EQ, b, NUMBER(0)), b, lower)));
    Id at_end = OF(OR, zero_base, OF(EQ, OF(ABS, a), NUMBER(INFINITY)));
    Id small = OF(AND, OF(LT, NUMBER(-1), b), OF(LT, b, NUMBER(0.5)));
    Id large = OF(LT, NUMBER(ldexp(1, fraction_bits(dtype_of(g, y)))), OF(ABS, b));
    Id divides = OF(OR, small, OF(AND, large, OF(NOT, at_end))),
       flat = OF(AND, zero_base, OF(EQ, b, NUMBER(0)));
    Id power = OF(SELECT, divides, OF(SELECT, at_end, one, y), OF(POW, a, OF(SELECT, divides, one, lower)));
    return DIV(MUL(b, power), OF(SELECT, OF(AND, divides, OF(NOT, flat)), a, one));
}

/* 0 ** b is flat in its exponent, and so is inf ** b where it is 0. */
static Id power_by_exponent(Graph *g, Id a, Id y) {
    Id flat = OF(OR, OF(EQ, a, NUMBER(0)), OF(AND, OF(EQ, a, NUMBER(INFINITY)), OF(EQ, y, NUMBER(0))));
    return MUL(y, OF(LOG, OF(SELECT, flat, NUMBER(1), a)));
}

/* t times the derivative of y, which is the op of `args`, by one of them. */
static Id partial(Graph *g, Op op, const Id *args, Id y, int operand, Id t) {
    Id a = args[0];
    if (op_info[op].arity == 1) return (is_complex(dtype_of(g, a)) ? complex_unary : unary)(g, op, a, y, t);
    bool first = operand == 0;
    Id b = args[1], own = first ? a : b, other = first ? b : a;
    switch (op) {
    case OP_ADD: return t;
    case OP_SUB: return first ? t : OF(NEG, t);
    case OP_MUL: return MUL(t, other);
    case OP_FMA: return operand == 2 ? t : MUL(t, other);
    case OP_DIV: return first ? DIV(t, b) : OF(NEG, MUL(DIV(t, b), y));
    case OP_REM: return first ? t : OF(NEG, MUL(t, OF(ROUND, DIV(SUB(a, y), b))));
    case OP_SELECT: return operand == 1 ? only_where(g, a, t) : OF(SELECT, a, NUMBER(0), t);
    case OP_POW: return MUL(t, first ? power_by_base(g, a, b, y) : power_by_exponent(g, a, y));
    case OP_ATAN2: return over_squares(g, t, first ? b : OF(NEG, a), a, b);
    case OP_MAX:
    case OP_MIN: {
        Id wins = op == OP_MAX ? OF(LT, other, own) : OF(LT, own, other);
        return OF(SELECT, wins, t, only_where(g, OF(EQ, a, b), MUL(t, NUMBER(0.5))));
    }
    default: UNREACHABLE();
    }
}

/* A rule of several steps works on narrow floats in f32, and rounds once. */
Id times_partial(Graph *g, Id id, int operand, Id change) {
    const Node *node = node_at(g, id);
    Op op = node->op;
    bool has_steps =
        op_class(op) == CLASS_MATH ? op != OP_EXP : op == OP_SQRT || op == OP_DIV || op == OP_REM;
    if (!is_narrow(node->dtype) || !has_steps) return partial(g, op, node->args, id, operand, change);
    Policy outer = g->policy;
    g->policy.compute = XJ_F32;
    Id args[2] = {0};
    for (int i = 0; i < node->arg_count; i++) args[i] = ir_convert(g, node->args[i], XJ_F32);
    Id y = graph_add(g, op, args, node->arg_count, NULL);
    Id result = ir_convert(g, partial(g, op, args, y, operand, ir_convert(g, change, XJ_F32)), node->dtype);
    g->policy = outer;
    return result;
}
