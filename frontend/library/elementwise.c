/* Python's operators and the elementwise functions. */
#include "frontend/library.h"

/* Beyond this, repeated products stray further from the true power than the primitive does. */
enum { MAX_MULTIPLIED_POWER = 16 };

Object array_apply(GraphBuilder *b, Op op, const Object *operands, int count) {
    int takes = op_info[op].takes;
    Promoted result = !(takes & INTS) ? promote_inexact(operands, count) : promote(operands, count);
    if (result.dtype == XJ_BOOL && !(takes & BOOLS)) {
        if (op == OP_SUB || op == OP_NEG)
            FAIL("cannot subtract or negate bools: write ^ or ~, or use astype");
        if (op == OP_ADD || op == OP_MUL)
            op = op == OP_ADD ? OP_OR : OP_AND;
        else
            result.dtype = XJ_I32;
    }
    if (!(takes & dtype_set(result.dtype)) && is_inexact(result.dtype))
        FAIL("%s takes %s, not %s", op_info[op].name, takes & FLOATS ? "real numbers" : "integers",
             object_text(operands[count > 1 && takes & dtype_set(array_dtype(*operands))]).at);
    Type type = {result.dtype, {0}};
    for (int i = 0; i < count; i++) type.shape = broadcast_shapes(&type.shape, array_shape(operands[i]));
    Id args[3];
    for (int i = 0; i < count; i++) args[i] = array_id_in(b, operands[i], type);
    return array_typed(b, graph_add(b->ir, op, args, count, NULL), result.weak);
}

Object array_unary(GraphBuilder *b, Op op, Object x) { return array_apply(b, op, &x, 1); }
Object array_binary(GraphBuilder *b, Op op, Object x, Object y) { return array_apply(b, op, OBJECTS(x, y)); }

Object array_where(GraphBuilder *b, Object condition, Object x, Object y) {
    Promoted result = promote(OBJECTS(x, y));
    Shape shape = broadcast_shapes(array_shape(x), array_shape(y));
    Type type = {result.dtype, broadcast_shapes(array_shape(condition), &shape)};
    Id chooser = array_id_in(b, condition, (Type){XJ_BOOL, type.shape});
    Id chosen = array_id_in(b, x, type), other = array_id_in(b, y, type);
    return array_typed(b, ir_op(b->ir, OP_SELECT, chooser, chosen, other), result.weak);
}

static Object in_type(GraphBuilder *b, Object x, Promoted type) {
    return array_typed(b, array_id_as(b, x, type.dtype), type.weak);
}

static Object array_divide(GraphBuilder *b, Object x, Object y) {
    return array_binary(b, OP_DIV, in_type(b, x, promote_inexact(OBJECTS(x, y))), y);
}

static int64_t bound_within(const Graph *g, Id id, int depth) {
    const Node *node = node_at(g, id);
    Bits bits;
    if (!is_integer(node->dtype) || !depth) return -1;
    Integer bound = -1;
    if (ir_is_splat(g, id, &bits))
        bound = bits_as_int(node->dtype, bits);
    else if (node->op == OP_IOTA)
        bound = node->shape->dims[node->attrs->axis];
    else if (node->op == OP_REDUCE && is_arg_reduce(node->attrs->combine))
        bound = INT32_MAX;
    else if (node->arg_count == 1 && (op_class(node->op) == CLASS_VIEW || node->op == OP_CONVERT))
        bound = bound_within(g, node->args[0], depth - 1);
    else if (node->arg_count == 2 && op_class(node->op) == CLASS_EXACT) {
        Integer x = bound_within(g, node->args[0], depth - 1), y = bound_within(g, node->args[1], depth - 1);
        if (x < 0 || y < 0) return -1;
        bool divides =
            (node->op == OP_DIV || node->op == OP_REM) && y && ir_is_splat(g, node->args[1], &bits);
        if (divides) bound = node->op == OP_DIV ? x / y : y - 1;
        if (node->op == OP_ADD || node->op == OP_MUL) bound = node->op == OP_ADD ? x + y : x * y;
    }
    return bound >= 0 && bound <= MIN(integer_max(node->dtype), INT64_MAX) ? (int64_t)bound : -1;
}

bool array_is_natural(Object x) {
    enum { DEPTH = 8 }; /* keeps the search to a few hundred nodes */
    if (!is_array(x)) return is_whole(x) && x.integer >= 0;
    return is_unsigned(array_dtype(x)) || bound_within(x.graph, x.id, DEPTH) >= 0;
}

/* ---- Powers ---- */

static Object multiplied_power(GraphBuilder *b, Object x, Integer n) {
    if (array_dtype(x) == XJ_BOOL) x = array_astype(b, x, XJ_I32);
    if (n < 0 && !is_inexact(array_dtype(x)))
        FAIL("cannot raise %s to a negative power: convert it to a float", object_text(x).at);
    if (n < 0) { /* inverted first, since the derivative of 1 / x^n passes through x^(-2n) */
        Object inverse = array_divide(b, object_int(1), is_narrow(array_dtype(x)) ? array_widen(b, x) : x);
        return array_narrow(b, multiplied_power(b, inverse, -n), x);
    }
    if (n == 0) return CALL(b, "ones_like", x);
    Object product = NONE;
    for (; n; n >>= 1) {
        if (n & 1) product = is_none(product) ? x : array_mul(b, product, x);
        if (n > 1) x = array_mul(b, x, x);
    }
    return product;
}

static Object integer_power(GraphBuilder *b, Object x, Object y) {
    Promoted type = promote(OBJECTS(x, y));
    if (type.dtype == XJ_BOOL) type.dtype = XJ_I32;
    x = in_type(b, x, type);
    y = in_type(b, y, type);
    Object product = object_int(1);
    for (int bit = 0; bit < 8 * dtype_bytes(type.dtype); bit++) {
        Object is_set = array_binary(b, OP_AND, array_binary(b, OP_SHR, y, object_int(bit)), object_int(1));
        product = array_where(b, is_set, array_mul(b, product, x), product);
        x = array_mul(b, x, x);
    }
    return product;
}

static Object power(GraphBuilder *b, Object x, Object y) {
    if (is_number(x) && is_number(y)) x = array_from(b, x, XJ_DTYPE_DEFAULT);
    if (!is_inexact(promote(OBJECTS(x, y)).dtype))
        return is_whole(y) ? multiplied_power(b, x, y.integer) : integer_power(b, x, y);
    if (is_whole(y) && y.integer >= -MAX_MULTIPLIED_POWER && y.integer <= MAX_MULTIPLIED_POWER)
        return multiplied_power(b, x, y.integer);
    if (y.kind == KIND_FLOAT && y.real == 2)
        return multiplied_power(b, in_type(b, x, promote(OBJECTS(x, y))), 2);
    return array_binary(b, OP_POW, x, y);
}

Object array_operator(GraphBuilder *b, Operator which, Object x, Object y) {
    static const Op primitives[] = {
        [OPERATOR_ADD] = OP_ADD, [OPERATOR_SUB] = OP_SUB, [OPERATOR_MUL] = OP_MUL, [OPERATOR_AND] = OP_AND,
        [OPERATOR_OR] = OP_OR,   [OPERATOR_XOR] = OP_XOR, [OPERATOR_SHL] = OP_SHL, [OPERATOR_SHR] = OP_SHR,
        [OPERATOR_EQ] = OP_EQ,   [OPERATOR_NE] = OP_NE,   [OPERATOR_LT] = OP_LT,   [OPERATOR_LE] = OP_LE};
    switch (which) {
    case OPERATOR_DIV: return array_divide(b, x, y);
    case OPERATOR_FLOOR_DIV: return CALL(b, "floor_divide", x, y);
    case OPERATOR_MOD: return CALL(b, "remainder", x, y);
    case OPERATOR_POW: return power(b, x, y);
    case OPERATOR_MATMUL: return CALL(b, "matmul", x, y);
    case OPERATOR_GT: return array_binary(b, OP_LT, y, x);
    case OPERATOR_GE: return array_binary(b, OP_LE, y, x);
    case OPERATOR_NEG: return array_unary(b, OP_NEG, x);
    case OPERATOR_POS: return x;
    case OPERATOR_INVERT: return array_unary(b, OP_NOT, x);
    default: return array_binary(b, primitives[which], x, y);
    }
}

/* ---- Functions ---- */

static Object binary_operator(GraphBuilder *b, const Object *args, int which) {
    return array_operator(b, which, args[0], args[1]);
}
static Object unary(GraphBuilder *b, const Object *args, int op) { return array_unary(b, op, args[0]); }
static Object binary(GraphBuilder *b, const Object *args, int op) {
    return array_binary(b, op, args[0], args[1]);
}
static BODY(where) { return array_where(b, args[0], args[1], args[2]); }
static BODY(square) { return multiplied_power(b, array_from(b, args[0], XJ_DTYPE_DEFAULT), 2); }

static BODY(absolute) { return array_dtype(args[0]) == XJ_BOOL ? args[0] : array_unary(b, OP_ABS, args[0]); }

static Object rounding(GraphBuilder *b, const Object *args, int op) {
    return is_inexact(array_dtype(args[0])) ? array_unary(b, op, args[0])
                                            : array_from(b, args[0], XJ_DTYPE_DEFAULT);
}

static BODY(clip) {
    Object x = array_from(b, args[0], XJ_DTYPE_DEFAULT), low = args[1], high = args[2];
    if (!is_none(low)) x = array_binary(b, OP_MAX, low, x);
    return is_none(high) ? x : array_binary(b, OP_MIN, high, x);
}

static Object logical(GraphBuilder *b, const Object *args, int op) {
    Object x = array_astype(b, args[0], XJ_BOOL);
    return op == OP_NOT ? array_unary(b, op, x) : array_binary(b, op, x, array_astype(b, args[1], XJ_BOOL));
}

#define UNARY(name, body, variant) {name, "x: array", body, variant}
#define BINARY(name, body, variant) {name, "x1|x: array, x2|y: array", body, variant}

const Function elementwise_functions[] = {
    UNARY("abs", absolute, 0),
    UNARY("sign", unary, OP_SIGN),
    UNARY("floor", rounding, OP_FLOOR),
    UNARY("ceil", rounding, OP_CEIL),
    UNARY("trunc", rounding, OP_TRUNC),
    UNARY("square", square, 0),
    UNARY("sqrt", unary, OP_SQRT),
    UNARY("rsqrt", unary, OP_RSQRT),
    UNARY("cbrt", unary, OP_CBRT),
    UNARY("exp", unary, OP_EXP),
    UNARY("exp2", unary, OP_EXP2),
    UNARY("expm1", unary, OP_EXPM1),
    UNARY("log", unary, OP_LOG),
    UNARY("log2", unary, OP_LOG2),
    UNARY("log10", unary, OP_LOG10),
    UNARY("log1p", unary, OP_LOG1P),
    UNARY("sin", unary, OP_SIN),
    UNARY("cos", unary, OP_COS),
    UNARY("tan", unary, OP_TAN),
    UNARY("arcsin", unary, OP_ASIN),
    UNARY("arccos", unary, OP_ACOS),
    UNARY("arctan", unary, OP_ATAN),
    UNARY("sinh", unary, OP_SINH),
    UNARY("cosh", unary, OP_COSH),
    UNARY("tanh", unary, OP_TANH),
    UNARY("arcsinh", unary, OP_ASINH),
    UNARY("arccosh", unary, OP_ACOSH),
    UNARY("arctanh", unary, OP_ATANH),
    UNARY("erf", unary, OP_ERF),
    UNARY("erfc", unary, OP_ERFC),
    UNARY("erfinv", unary, OP_ERFINV),
    BINARY("arctan2", binary, OP_ATAN2),
    BINARY("power", binary_operator, OPERATOR_POW),
    BINARY("maximum", binary, OP_MAX),
    BINARY("minimum", binary, OP_MIN),
    {"clip", "arr|a: array, min|a_min: array=None, max|a_max: array=None", clip, 0},
    {"where", "condition: array, x: array, y: array", where, 0},
    UNARY("logical_not", logical, OP_NOT),
    BINARY("logical_and", logical, OP_AND),
    BINARY("logical_or", logical, OP_OR),
    {0},
};
