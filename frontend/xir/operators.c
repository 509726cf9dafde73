/* Python's operators on static values. Where an array takes part, the library's. */
#include "frontend/xir/tracer.h"

#include <complex.h>
#include <math.h>
#include <string.h>

static const Operator array_operators[TOKEN_COUNT] = {
    [TOKEN_PLUS] = OPERATOR_ADD,         [TOKEN_MINUS] = OPERATOR_SUB,
    [TOKEN_STAR] = OPERATOR_MUL,         [TOKEN_SLASH] = OPERATOR_DIV,
    [TOKEN_PERCENT] = OPERATOR_MOD,      [TOKEN_FLOOR_DIVIDE] = OPERATOR_FLOOR_DIV,
    [TOKEN_POWER] = OPERATOR_POW,        [TOKEN_AT] = OPERATOR_MATMUL,
    [TOKEN_AMPERSAND] = OPERATOR_AND,    [TOKEN_BAR] = OPERATOR_OR,
    [TOKEN_CARET] = OPERATOR_XOR,        [TOKEN_SHIFT_LEFT] = OPERATOR_SHL,
    [TOKEN_SHIFT_RIGHT] = OPERATOR_SHR,  [TOKEN_EQUAL] = OPERATOR_EQ,
    [TOKEN_NOT_EQUAL] = OPERATOR_NE,     [TOKEN_LESS] = OPERATOR_LT,
    [TOKEN_LESS_EQUAL] = OPERATOR_LE,    [TOKEN_GREATER] = OPERATOR_GT,
    [TOKEN_GREATER_EQUAL] = OPERATOR_GE,
};

static _Noreturn void fail_operands(TokenKind op, Object x, Object y) {
    FAIL("cannot apply %s to %s and %s", token_spelling(op), object_text(x).at, object_text(y).at);
}

bool static_truth(Object x) {
    if (is_array(x) && !array_rank(x)) x = static_if_known(x);
    switch (x.kind) {
    case KIND_NONE: return false;
    case KIND_BOOL:
    case KIND_INT: return x.integer != 0;
    case KIND_FLOAT: return x.real != 0;
    case KIND_COMPLEX: return x.complex_number != 0;
    case KIND_STRING: return *x.string;
    case KIND_TUPLE:
    case KIND_LIST: return x.items->count;
    case KIND_DICT: return x.dict->keys.count;
    case KIND_ARRAY:
        FAIL("this condition is a traced %s, which has no value while tracing; use where, cond or while_loop",
             object_text(x).at);
    default: return true;
    }
}

/* ---- Numbers ---- */

static void check_range(bool overflowed) {
    if (overflowed)
        fail(XJ_LIMIT_EXCEEDED, "this static int needs more than 128 bits; compute it as a float");
}

static Integer product(Integer x, Integer y) {
    check_range(__builtin_mul_overflow(x, y, &x));
    return x;
}

static Integer power(Integer base, Integer exponent) {
    Integer result = 1;
    for (; exponent; exponent >>= 1) {
        if (exponent & 1) result = product(result, base);
        if (exponent > 1) base = product(base, base);
    }
    return result;
}

static Integer whole_arithmetic(TokenKind op, Integer x, Integer y) {
    if ((op == TOKEN_SHIFT_LEFT || op == TOKEN_SHIFT_RIGHT) && y < 0) FAIL("the shift count is negative");
    switch (op) {
    case TOKEN_PLUS: check_range(__builtin_add_overflow(x, y, &x)); return x;
    case TOKEN_MINUS: check_range(__builtin_sub_overflow(x, y, &x)); return x;
    case TOKEN_STAR: return product(x, y);
    case TOKEN_POWER: return power(x, y);
    case TOKEN_FLOOR_DIVIDE: return y == -1 ? product(x, y) : x / y - (x % y && (x < 0) != (y < 0));
    case TOKEN_PERCENT: return y == -1 ? 0 : x % y + (x % y && (x < 0) != (y < 0) ? y : 0);
    case TOKEN_SHIFT_LEFT: return x ? product(x, power(2, y)) : 0;
    case TOKEN_SHIFT_RIGHT: return x >> MIN(y, 127);
    case TOKEN_AMPERSAND: return x & y;
    case TOKEN_BAR: return x | y;
    default: return x ^ y;
    }
}

static double floored_remainder(double x, double y) {
    double remainder = fmod(x, y);
    if (remainder == 0) return copysign(0, y);
    return (remainder < 0) != (y < 0) ? remainder + y : remainder;
}

static double floored_quotient(double x, double y) {
    double remainder = fmod(x, y);
    double quotient = (x - remainder) / y - (remainder != 0 && (remainder < 0) != (y < 0));
    return quotient == 0 ? copysign(0, x / y) : round(quotient);
}

static double real_power(double x, double y) {
    if (x == 0 && y < 0) FAIL("division by zero, in a negative power of the static number 0");
    if (x < 0 && isfinite(x) && isfinite(y) && y != floor(y))
        FAIL("%g ** %g is complex: if that is meant, add 0j to the base", x, y);
    return pow(x, y);
}

/* As in Python, a small whole power is multiplied out, so that 1j ** 2 is exactly -1. */
static double complex complex_power(double complex x, double complex y) {
    if (x == 0 && (creal(y) < 0 || cimag(y) != 0))
        FAIL("division by zero, in a negative or complex power of the static number 0");
    if (y != floor(creal(y)) || cabs(y) > 100) return x == 0 ? 0 : cpow(x, y);
    double complex result = 1;
    for (int i = 0; i < (int)cabs(y); i++) result *= x;
    return creal(y) < 0 ? 1 / result : result;
}

static Object complex_arithmetic(TokenKind op, Object x, Object y) {
    double complex left = as_complex(x, "an operand"), right = as_complex(y, "an operand");
    switch (op) {
    case TOKEN_PLUS: return object_complex(left + right);
    case TOKEN_MINUS: return object_complex(left - right);
    case TOKEN_STAR: return object_complex(left * right);
    case TOKEN_SLASH: return object_complex(left / right);
    case TOKEN_POWER: return object_complex(complex_power(left, right));
    default: fail_operands(op, x, y);
    }
}

static Object arithmetic(TokenKind op, Object x, Object y) {
    bool divides = op == TOKEN_SLASH || op == TOKEN_FLOOR_DIVIDE || op == TOKEN_PERCENT;
    if (divides && !static_truth(y)) FAIL("division of a static number by zero");
    if (x.kind == KIND_COMPLEX || y.kind == KIND_COMPLEX) return complex_arithmetic(op, x, y);
    bool bitwise = op == TOKEN_AMPERSAND || op == TOKEN_BAR || op == TOKEN_CARET;
    if (is_whole(x) && is_whole(y) && op != TOKEN_SLASH && op != TOKEN_AT &&
        (op != TOKEN_POWER || y.integer >= 0)) {
        Integer result = whole_arithmetic(op, x.integer, y.integer);
        return bitwise && x.kind == KIND_BOOL && y.kind == KIND_BOOL ? object_bool(result)
                                                                     : object_int(result);
    }
    double left = as_real(x, "an operand"), right = as_real(y, "an operand");
    switch (op) {
    case TOKEN_PLUS: return object_float(left + right);
    case TOKEN_MINUS: return object_float(left - right);
    case TOKEN_STAR: return object_float(left * right);
    case TOKEN_SLASH: return object_float(left / right);
    case TOKEN_POWER: return object_float(real_power(left, right));
    case TOKEN_FLOOR_DIVIDE: return object_float(floored_quotient(left, right));
    case TOKEN_PERCENT: return object_float(floored_remainder(left, right));
    default: fail_operands(op, x, y);
    }
}

Object static_unary(Tracer *t, TokenKind op, Object x) {
    if (op == TOKEN_NOT) return object_bool(!static_truth(x));
    Operator which = op == TOKEN_MINUS ? OPERATOR_NEG : op == TOKEN_PLUS ? OPERATOR_POS : OPERATOR_INVERT;
    if (is_array(x)) return array_operator(t->builder, which, x, NONE);
    if (is_whole(x))
        return object_int(op == TOKEN_TILDE ? ~x.integer : product(x.integer, op == TOKEN_MINUS ? -1 : 1));
    if (!is_number(x) || op == TOKEN_TILDE)
        FAIL("cannot apply %s to %s", token_spelling(op), object_text(x).at);
    if (op == TOKEN_PLUS) return x;
    return x.kind == KIND_FLOAT ? object_float(-x.real) : object_complex(-x.complex_number);
}

/* ---- Containers ---- */

static Object join(Tracer *t, Object x, Object y) {
    if (x.kind == KIND_STRING) {
        tracer_spend(t, (strlen(x.string) + strlen(y.string)) / sizeof(Object));
        return object_string(arena_printf(t->arena, "%s%s", x.string, y.string));
    }
    int count = x.items->count;
    Object result = static_new(t, x.kind, count + y.items->count);
    for (int i = 0; i < result.items->count; i++)
        result.items->at[i] = i < count ? x.items->at[i] : y.items->at[i - count];
    return result;
}

static Object repeat(Tracer *t, Object x, Integer times) {
    Integer length = x.kind == KIND_STRING ? (Integer)strlen(x.string) : x.items->count;
    Integer total = product(length, MAX(times, 0));
    if (x.kind == KIND_STRING) {
        tracer_spend(t, total);
        char *string = NEW(t->arena, char, total + 1);
        for (int i = 0; i < total; i++) string[i] = x.string[i % length];
        return object_string(string);
    }
    Object result = static_new(t, x.kind, total);
    for (int i = 0; i < total; i++) result.items->at[i] = x.items->at[i % (int)length];
    return result;
}

static bool has_length(Object x) { return is_sequence(x) || x.kind == KIND_STRING; }

Object static_binary(Tracer *t, TokenKind op, Object x, Object y) {
    if (op == TOKEN_PERCENT && x.kind == KIND_STRING) return METHOD(t, "_percent", x, y);
    if (is_array(x) || is_array(y)) return array_operator(t->builder, array_operators[op], x, y);
    if (is_number(x) && is_number(y)) return arithmetic(op, x, y);
    if (op == TOKEN_PLUS && has_length(x) && x.kind == y.kind) return join(t, x, y);
    if (op == TOKEN_STAR && has_length(x) && is_whole(y)) return repeat(t, x, y.integer);
    if (op == TOKEN_STAR && has_length(y) && is_whole(x)) return repeat(t, y, x.integer);
    if (op == TOKEN_BAR && (is_hint(x) || x.kind == KIND_FUNCTION)) return HINT; /* int | None */
    if (op != TOKEN_BAR || x.kind != KIND_DICT || y.kind != KIND_DICT) fail_operands(op, x, y);
    Object merged = dict_new(t->builder);
    static_merge(t, merged.dict, x);
    static_merge(t, merged.dict, y);
    return merged;
}

/* ---- Comparisons ---- */

static bool identical(Object x, Object y) {
    if (x.kind != y.kind) return false;
    switch (x.kind) {
    case KIND_NONE:
    case KIND_ELLIPSIS: return true;
    case KIND_BOOL:
    case KIND_INT: return x.integer == y.integer;
    case KIND_FLOAT: return x.real == y.real;
    case KIND_COMPLEX: return x.complex_number == y.complex_number;
    case KIND_STRING:
    case KIND_MODULE: return !strcmp(x.string, y.string);
    case KIND_DTYPE: return x.dtype == y.dtype;
    case KIND_ARRAY: return x.graph == y.graph && x.id == y.id;
    default: return x.opaque == y.opaque;
    }
}

/* Has the sign of x - y, or is NaN. */
static long double difference(Object x, Object y) {
    if (x.kind == KIND_STRING) return (strcmp(x.string, y.string) > 0) - (strcmp(x.string, y.string) < 0);
    if (is_whole(x) && is_whole(y)) return (x.integer > y.integer) - (x.integer < y.integer);
    long double left = is_whole(x) ? (long double)x.integer : x.real;
    long double right = is_whole(y) ? (long double)y.integer : y.real;
    return left == right ? 0 : left - right;
}

static bool equal(Tracer *t, Object x, Object y);

/* The position of the first items that differ, or the length of the shorter sequence. */
static int common_prefix(Tracer *t, const Items *x, const Items *y) {
    int i = 0;
    while (i < x->count && i < y->count && equal(t, x->at[i], y->at[i])) i++;
    return i;
}

static bool equal_dicts(Tracer *t, const Dict *x, const Dict *y) {
    for (int i = 0; i < x->keys.count; i++) {
        const Object *other = dict_find(t->builder, y, x->keys.at[i]);
        if (!other || !equal(t, x->values.at[i], *other)) return false;
    }
    return x->keys.count == y->keys.count;
}

static bool equal(Tracer *t, Object x, Object y) {
    load_check_room(t->load);
    tracer_spend(t, 1);
    if (identical(x, y)) return true;
    if (is_number(x) && is_number(y))
        return difference(x, y) == 0 && cimag(as_complex(x, "")) == cimag(as_complex(y, ""));
    if ((is_array(x) && (is_array(y) || is_number(y))) || (is_number(x) && is_array(y)))
        return static_truth(array_operator(t->builder, OPERATOR_EQ, x, y));
    if (y.kind == KIND_DTYPE && x.kind == KIND_STRING) return equal(t, y, x);
    if (x.kind == KIND_DTYPE && y.kind == KIND_STRING) return x.dtype == dtype_named(y.string);
    if (x.kind != y.kind) return false;
    if (x.kind == KIND_DICT) return equal_dicts(t, x.dict, y.dict);
    return is_sequence(x) && x.items->count == y.items->count &&
           common_prefix(t, x.items, y.items) == x.items->count;
}

static bool contains(Tracer *t, Object container, Object x) {
    if (container.kind == KIND_DICT) return dict_find(t->builder, container.dict, x);
    if (container.kind == KIND_STRING && x.kind == KIND_STRING) {
        tracer_spend(t, strlen(container.string) / sizeof(Object));
        return strstr(container.string, x.string);
    }
    const Items *items = static_walk(t, container);
    FOR_EACH(item, *items)
        if (equal(t, x, *item)) return true;
    return false;
}

static bool ordered(Tracer *t, TokenKind op, Object x, Object y) {
    while (is_sequence(x) && x.kind == y.kind) {
        tracer_spend(t, 1);
        int i = common_prefix(t, x.items, y.items);
        bool differ = i < x.items->count && i < y.items->count;
        x = differ ? x.items->at[i] : object_int(x.items->count);
        y = differ ? y.items->at[i] : object_int(y.items->count);
    }
    if (!(is_real_number(x) && is_real_number(y)) && !(x.kind == KIND_STRING && y.kind == KIND_STRING))
        fail_operands(op, x, y);
    long double sign = difference(x, y);
    if (op == TOKEN_LESS || op == TOKEN_GREATER) return op == TOKEN_LESS ? sign < 0 : sign > 0;
    return op == TOKEN_LESS_EQUAL ? sign <= 0 : sign >= 0;
}

Object static_compare(Tracer *t, TokenKind op, Object x, Object y) {
    if (op == TOKEN_IS || op == TOKEN_IS_NOT) return object_bool(identical(x, y) == (op == TOKEN_IS));
    if (op == TOKEN_IN || op == TOKEN_NOT_IN) return object_bool(contains(t, y, x) == (op == TOKEN_IN));
    if ((is_array(x) || is_array(y)) && !is_none(x) && !is_none(y))
        return array_operator(t->builder, array_operators[op], x, y);
    if (op == TOKEN_EQUAL || op == TOKEN_NOT_EQUAL) return object_bool(equal(t, x, y) == (op == TOKEN_EQUAL));
    return object_bool(ordered(t, op, x, y));
}
