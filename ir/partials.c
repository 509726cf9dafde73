/* The partial derivatives of the elementwise ops. */
#include "ir/derivative.h"

#include <math.h>

/* Every rule here builds in `g`, at the type of its result `y`. */
#define NUMBER(value) ir_full_like(g, y, value)
#define OF(op, ...) ir_op(g, OP_##op, __VA_ARGS__)
#define ADD(a, b) OF(ADD, a, b)
#define SUB(a, b) OF(SUB, a, b)
#define MUL(a, b) OF(MUL, a, b)
#define DIV(a, b) OF(DIV, a, b)

static Id one_minus_square(Graph *g, Id y) { return MUL(SUB(NUMBER(1), y), ADD(NUMBER(1), y)); }

/* t dy/dx, where y is the op of x. */
static Id unary(Graph *g, Op op, Id x, Id y, Id t) {
    switch (op) {
    case OP_NEG: return OF(NEG, t);
    case OP_ABS: return OF(SELECT, OF(LT, x, NUMBER(0)), OF(NEG, t), t);
    case OP_SQRT: return MUL(t, DIV(NUMBER(0.5), y));
    case OP_RSQRT: return MUL(t, MUL(NUMBER(-0.5), DIV(y, x)));
    case OP_CBRT: return DIV(t, MUL(NUMBER(3), MUL(y, y)));
    case OP_EXP: return MUL(t, y);
    case OP_EXP2: return MUL(t, MUL(y, NUMBER(M_LN2)));
    case OP_EXPM1: return MUL(t, OF(EXP, x));
    case OP_LOG: return DIV(t, x);
    case OP_LOG2: return DIV(t, MUL(x, NUMBER(M_LN2)));
    case OP_LOG10: return MUL(DIV(t, x), NUMBER(M_LOG10E));
    case OP_LOG1P: return DIV(t, ADD(x, NUMBER(1)));
    case OP_SIN: return MUL(t, OF(COS, x));
    case OP_COS: return OF(NEG, MUL(t, OF(SIN, x)));
    case OP_TAN: return MUL(t, ADD(NUMBER(1), MUL(y, y)));
    case OP_ASIN: return MUL(t, OF(RSQRT, one_minus_square(g, x)));
    case OP_ACOS: return OF(NEG, unary(g, OP_ASIN, x, y, t));
    case OP_ATAN: return DIV(t, ADD(NUMBER(1), MUL(x, x)));
    case OP_SINH: return MUL(t, OF(COSH, x));
    case OP_COSH: return MUL(t, OF(SINH, x));
    case OP_TANH: return MUL(t, one_minus_square(g, y));
    case OP_ASINH: return MUL(t, OF(RSQRT, ADD(MUL(x, x), NUMBER(1))));
    case OP_ACOSH: return MUL(t, OF(RSQRT, MUL(SUB(x, NUMBER(1)), ADD(x, NUMBER(1)))));
    case OP_ATANH: return DIV(t, one_minus_square(g, x));
    case OP_ERF: return MUL(t, MUL(NUMBER(M_2_SQRTPI), OF(EXP, OF(NEG, MUL(x, x)))));
    case OP_ERFC: return OF(NEG, unary(g, OP_ERF, x, y, t));
    case OP_ERFINV: return MUL(t, MUL(NUMBER(1 / M_2_SQRTPI), OF(EXP, MUL(y, y))));
    default: UNREACHABLE();
    }
}

/* 0 ** 0 is flat in its base, and 0 ** b in its exponent. */
static Id power_partial(Graph *g, Id a, Id b, Id y, bool by_base) {
    Id zero_base = OF(EQ, a, NUMBER(0));
    if (!by_base) return MUL(y, OF(LOG, OF(SELECT, zero_base, NUMBER(1), a)));
    Id both_zero = OF(AND, zero_base, OF(EQ, b, NUMBER(0)));
    return MUL(b, OF(POW, a, OF(SELECT, both_zero, NUMBER(1), SUB(b, NUMBER(1)))));
}

Id times_partial(Graph *g, Id id, int operand, Id change) {
    const Node *node = node_at(g, id);
    Id y = id, t = change, a = node->args[0];
    if (node->arg_count == 1) return unary(g, node->op, a, y, t);
    bool first = operand == 0;
    Id b = node->args[1], own = first ? a : b, other = first ? b : a;
    switch (node->op) {
    case OP_ADD: return t;
    case OP_SUB: return first ? t : OF(NEG, t);
    case OP_MUL: return MUL(t, other);
    case OP_FMA: return operand == 2 ? t : MUL(t, other);
    case OP_DIV: return first ? DIV(t, b) : OF(NEG, MUL(DIV(t, b), y));
    case OP_REM: return first ? t : OF(NEG, MUL(t, OF(ROUND, DIV(SUB(a, y), b))));
    case OP_SELECT: return operand == 1 ? only_where(g, a, t) : OF(SELECT, a, NUMBER(0), t);
    case OP_POW: return MUL(t, power_partial(g, a, b, y, first));
    case OP_ATAN2: return MUL(t, DIV(first ? b : OF(NEG, a), ADD(MUL(a, a), MUL(b, b))));
    case OP_MAX:
    case OP_MIN: {
        Id wins = node->op == OP_MAX ? OF(LT, other, own) : OF(LT, own, other);
        return OF(SELECT, wins, t, only_where(g, OF(EQ, a, b), MUL(t, NUMBER(0.5))));
    }
    default: UNREACHABLE();
    }
}
