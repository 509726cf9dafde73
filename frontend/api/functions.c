/* The typed functions of the C API. Each is a call of a row of the library, or of one that only C needs. */
#include "frontend/api/api.h"

#include <string.h>

/* ---- Rows for what .xir says with syntax ---- */

static Object operator(GraphBuilder *b, const Object *args, int which) {
    return array_operator(b, which, args[0], args[1]);
}
static BODY(number) { return args[0]; }

static Object update(GraphBuilder *b, const Object *args, int adds) {
    return CALL(b, adds ? "at.add" : "at.set", object_items(b, KIND_AT, args, 2), args[2]);
}

static BODY(einsum) {
    Items operands = *args[0].items, all = {0};
    PUSH(b->arena, all, args[1]);
    FOR_EACH(operand, operands) PUSH(b->arena, all, *operand);
    return library_call(b, "einsum", all.at, all.count);
}

static BODY(vmap) { return object_call(b, CALL(b, "vmap", args[0]), (Arguments){args + 1, 1}); }

static BODY(input) {
    return builder_input(b, args[0].string, checked_type(args[1].dtype, as_shape(args[2], "the shape")));
}

static BODY(output) {
    builder_output(b, args[1].string, args[0]);
    return NONE;
}

static BODY(push_policy) {
    PUSH(b->arena, b->policies,
         builder_enter_policy(b, is_none(args[1]) ? (Policy){0} : CALL(b, args[0].string, args[1]).policy));
    return NONE;
}

static BODY(pop_policy) {
    if (!b->policies.count) fail(XJ_INVALID_ARGUMENT, "no policy's scope is open");
    b->ir->policy = b->policies.at[--b->policies.count];
    return NONE;
}

static BODY(push_scope) {
    builder_enter_scope(b, SCOPE_NAMED, args[0].string);
    return NONE;
}

static BODY(pop_scope) {
    if (!b->ir->at.scope) fail(XJ_INVALID_ARGUMENT, "no named scope is open");
    b->ir->at.scope = b->traced.scopes.at[b->ir->at.scope - 1].outer;
    return NONE;
}

/* Equal constants are one node, which xj_grad could not tell from the library's own use of that number.
 * So each gets a mark of its own, which simplifying drops. */
static Object distinct(GraphBuilder *b, Object constant) {
    if (!is_inexact(array_dtype(constant))) return constant;
    const uintptr_t key[] = {(uintptr_t)b->ir, constant.id};
    int64_t *latest = map_slot(b->arena, &b->constants, key, sizeof key);
    *latest = ir_op(b->ir, OP_STOP_GRADIENT, *latest ? (Id)*latest : constant.id);
    return array_of(b, (Id)*latest);
}

static BODY(full) {
    return distinct(b, CALL(b, "full", args[0], args[1], object_dtype(dtype_or(args[2], XJ_F32))));
}

// clang-format off
#define OPERATORS(X)                                                                    \
    X(add, ADD) X(sub, SUB) X(mul, MUL) X(div, DIV) X(floor_div, FLOOR_DIV) X(mod, MOD) \
    X(bitwise_and, AND) X(bitwise_or, OR) X(bitwise_xor, XOR) X(shl, SHL) X(shr, SHR)   \
    X(eq, EQ) X(ne, NE) X(lt, LT) X(le, LE) X(gt, GT) X(ge, GE)
#define OPERATOR_ROW(name, which) {#name, "x, y", operator, OPERATOR_##which},

static const Function api_functions[] = {
    OPERATORS(OPERATOR_ROW)
    {"neg", "x, y=None", operator, OPERATOR_NEG},
    {"invert", "x, y=None", operator, OPERATOR_INVERT},
    {"number", "value", number, 0},
    {"at_set", "x, indices, updates", update, false},
    {"at_add", "x, indices, updates", update, true},
    {"einsum", "*operands, subscripts", einsum, 0},
    {"full", "shape: shape, value, dtype", full, 0},
    {"vmap", "function, arguments", vmap, 0},
    {"input", "name: str, dtype: dtype, shape: shape", input, 0},
    {"output", "value, name: str", output, 0},
    {"push_policy", "kind, policy", push_policy, 0},
    {"push_scope", "name: str", push_scope, 0},
    {"pop_scope", "", pop_scope, 0},
    {"pop_policy", "", pop_policy, 0},
};
// clang-format on

const Function *api_function(const char *name) {
    for (int i = 0; i < COUNT_OF(api_functions); i++)
        if (!strcmp(api_functions[i].name, name)) return &api_functions[i];
    return library_function(name);
}

typedef struct {
    Type type;
    const void *data;
} Constant;

static Object make_constant(GraphBuilder *b, const void *context) {
    const Constant *constant = context;
    Type type = checked_type(constant->type.dtype, constant->type.shape);
    if (!constant->data && shape_size(&type.shape)) fail(XJ_INVALID_ARGUMENT, "the data is NULL");
    return distinct(b, array_of(b, ir_constant(b->ir, type, constant->data ? constant->data : "")));
}

xj_value xj_constant(xj_graph *g, xj_dtype dtype, xj_shape shape, const void *data) {
    xj_value result;
    api_run(g, (ApiCall){"constant", XJ_NO_VALUES, make_constant, &(Constant){{dtype, shape}, data}}, &result,
            1);
    return result;
}

/* ---- Families of one form ---- */

#define ON(g, name, ...) api_value(g, name, XJ_NO_VALUES, __VA_ARGS__)
#define OF(x, name, ...) api_value(NULL, name, XJ_VALUES(x), __VA_ARGS__)

// clang-format off
#define UNARY(name) xj_value xj_##name(xj_value x) { return OF(x, #name, ""); }
#define BINARY(name, ...) \
    xj_value xj_##name(xj_value x, xj_value y) { return api_value(NULL, #name, XJ_VALUES(x, y), ""); }
#define ALONG(name) xj_value xj_##name(xj_value x, int axis) { return OF(x, #name, "i", axis); }
#define REDUCTION(name) xj_value xj_##name(xj_value x, xj_shape axes, bool keepdims) { \
    return OF(x, #name, "S keepdims=b", axes, keepdims); }
#define MATRIX(name) xj_value xj_linalg_##name(xj_value a) { return OF(a, "linalg." #name, ""); }
#define FOURIER(name) xj_value xj_fft_##name(xj_value x, int axis) { return OF(x, "fft." #name, "Ni", axis); }
#define DRAW(name) xj_value xj_random_##name(xj_value key, xj_dtype dtype, xj_shape shape) { \
    return OF(key, "random." #name, "St", shape, dtype); }

OPERATORS(BINARY)
BINARY(power) BINARY(logaddexp) BINARY(fmod) BINARY(maximum) BINARY(minimum) BINARY(logical_and)
BINARY(logical_or) BINARY(matmul) BINARY(dot) BINARY(outer) BINARY(complex)

UNARY(neg) UNARY(invert) UNARY(abs) UNARY(sign) UNARY(floor) UNARY(ceil) UNARY(round) UNARY(trunc)
UNARY(square) UNARY(sqrt) UNARY(rsqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2)
UNARY(log10) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(arcsin) UNARY(arccos) UNARY(arctan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(arcsinh) UNARY(arccosh) UNARY(arctanh) UNARY(erf) UNARY(erfc)
UNARY(erfinv) UNARY(isnan) UNARY(isinf) UNARY(isfinite) UNARY(logical_not) UNARY(relu) UNARY(gelu)
UNARY(silu) UNARY(sigmoid) UNARY(softplus) UNARY(stop_gradient) UNARY(barrier) UNARY(all_gather)
UNARY(real) UNARY(imag) UNARY(conj) UNARY(angle)

ALONG(softmax) ALONG(log_softmax) ALONG(argmax) ALONG(argmin) ALONG(cumsum) ALONG(cumprod) ALONG(sort)
ALONG(argsort) ALONG(expand_dims) ALONG(squeeze)

REDUCTION(sum) REDUCTION(prod) REDUCTION(mean) REDUCTION(var) REDUCTION(std) REDUCTION(max) REDUCTION(min)
REDUCTION(any) REDUCTION(all) REDUCTION(logsumexp)

MATRIX(det) MATRIX(inv) MATRIX(cholesky) MATRIX(eigvalsh) MATRIX(eigvals)

FOURIER(fft) FOURIER(ifft) FOURIER(rfft)

DRAW(bits) DRAW(uniform) DRAW(normal)

/* ---- The others, in the header's order ---- */

xj_value xj_input(xj_graph *g, const char *name, xj_dtype dtype, xj_shape shape) {
    return ON(g, "input", "stS", name, dtype, shape);
}
// clang-format on

xj_status xj_output(xj_graph *g, const char *name, xj_value value) {
    return api_call(g, "output", XJ_VALUES(value), NULL, 0, "s", name);
}
xj_value xj_scalar(xj_graph *g, double value) { return ON(g, "number", "f", value); }
xj_value xj_int(xj_graph *g, int64_t value) { return ON(g, "number", "l", value); }
xj_value xj_zeros(xj_graph *g, xj_dtype dtype, xj_shape shape) { return xj_full(g, dtype, shape, 0); }
xj_value xj_ones(xj_graph *g, xj_dtype dtype, xj_shape shape) { return xj_full(g, dtype, shape, 1); }
xj_value xj_full(xj_graph *g, xj_dtype dtype, xj_shape shape, double value) {
    return ON(g, "full", "Sft", shape, value, dtype);
}
xj_value xj_arange(xj_graph *g, xj_dtype dtype, int64_t n) { return ON(g, "arange", "l dtype=t", n, dtype); }
xj_value xj_eye(xj_graph *g, xj_dtype dtype, int64_t n) { return ON(g, "eye", "l dtype=t", n, dtype); }
xj_value xj_astype(xj_value x, xj_dtype dtype) { return OF(x, "array.astype", "t", dtype); }
xj_value xj_bitcast(xj_value x, xj_dtype dtype) { return OF(x, "bitcast", "t", dtype); }
xj_value xj_arctan2(xj_value y, xj_value x) { return api_value(NULL, "arctan2", XJ_VALUES(y, x), ""); }
xj_value xj_clip(xj_value x, xj_value min, xj_value max) {
    return api_value(NULL, "clip", XJ_VALUES(x, min, max), "");
}
xj_value xj_where(xj_value condition, xj_value x, xj_value y) {
    return api_value(NULL, "where", XJ_VALUES(condition, x, y), "");
}
xj_value xj_one_hot(xj_value labels, int64_t classes) { return OF(labels, "one_hot", "l", classes); }
xj_status xj_top_k(xj_value x, int64_t k, xj_value results[2]) {
    return api_call(NULL, "top_k", XJ_VALUES(x), results, 2, "l", k);
}
xj_value xj_reshape(xj_value x, xj_shape shape) { return OF(x, "reshape", "S", shape); }
xj_value xj_transpose(xj_value x, xj_shape axes) { return OF(x, "transpose", "S", axes); }
xj_value xj_broadcast_to(xj_value x, xj_shape shape) { return OF(x, "broadcast_to", "S", shape); }
xj_value xj_concatenate(xj_values arrays, int axis) {
    return api_value(NULL, "concatenate", arrays, "_i", axis);
}
xj_value xj_stack(xj_values arrays, int axis) { return api_value(NULL, "stack", arrays, "_i", axis); }
xj_value xj_take(xj_value x, xj_value indices, int axis) { return OF(x, "take", "vi", indices, axis); }
xj_value xj_take_along_axis(xj_value x, xj_value indices, int axis) {
    return OF(x, "take_along_axis", "vi", indices, axis);
}
xj_value xj_at_set(xj_value x, xj_values indices, xj_value updates) {
    return OF(x, "at_set", "Vv", indices, updates);
}
xj_value xj_at_add(xj_value x, xj_values indices, xj_value updates) {
    return OF(x, "at_add", "Vv", indices, updates);
}
xj_value xj_dynamic_slice(xj_value x, xj_values starts, xj_shape sizes) {
    return OF(x, "dynamic_slice", "VS", starts, sizes);
}
xj_value xj_dynamic_update_slice(xj_value x, xj_value update, xj_values starts) {
    return OF(x, "dynamic_update_slice", "vV", update, starts);
}
xj_value xj_einsum(const char *subscripts, xj_values operands) {
    return api_value(NULL, "einsum", operands, "subscripts=s", subscripts);
}
xj_value xj_conv(xj_value x, xj_value kernel, xj_shape strides, const char *padding) {
    return OF(x, "conv", "vSs", kernel, strides, padding);
}
xj_value xj_fft_irfft(xj_value x, int64_t n, int axis) { return OF(x, "fft.irfft", "li", n, axis); }
xj_value xj_random_key(xj_graph *g, uint64_t seed) { return ON(g, "random.key", "u", seed); }
xj_value xj_random_split(xj_value key, int64_t count) { return OF(key, "random.split", "l", count); }
xj_value xj_random_fold_in(xj_value key, xj_value data) { return OF(key, "random.fold_in", "v", data); }
xj_value xj_random_bernoulli(xj_value key, xj_value p, xj_shape shape) {
    return OF(key, "random.bernoulli", "vS", p, shape);
}
xj_value xj_random_randint(xj_value key, xj_shape shape, int64_t min, int64_t max) {
    return OF(key, "random.randint", "Sll", shape, min, max);
}
xj_value xj_random_permutation(xj_value key, int64_t n) { return OF(key, "random.permutation", "l", n); }

xj_status xj_push_precision(xj_graph *g, xj_precision precision) {
    return api_call(g, "push_policy", XJ_NO_VALUES, NULL, 0, "ss", "precision",
                    precision ? xj_precision_name(precision) : NULL);
}
xj_status xj_push_math(xj_graph *g, xj_math math) {
    return api_call(g, "push_policy", XJ_NO_VALUES, NULL, 0, "ss", "math", math ? xj_math_name(math) : NULL);
}
xj_status xj_push_compute(xj_graph *g, xj_dtype dtype) {
    return api_call(g, "push_policy", XJ_NO_VALUES, NULL, 0, "ss", "compute",
                    dtype ? (is_coded(dtype) ? xj_compute_name : xj_dtype_name)(dtype) : NULL);
}
xj_status xj_push_fusion(xj_graph *g, xj_fusion fusion) {
    return api_call(g, "push_policy", XJ_NO_VALUES, NULL, 0, "ss", "fusion",
                    fusion ? xj_fusion_name(fusion) : NULL);
}
xj_status xj_push_scope(xj_graph *g, const char *name) {
    return api_call(g, "push_scope", XJ_NO_VALUES, NULL, 0, "s", name);
}
xj_status xj_pop_scope(xj_graph *g) { return api_call(g, "pop_scope", XJ_NO_VALUES, NULL, 0, ""); }
xj_status xj_pop_policy(xj_graph *g) { return api_call(g, "pop_policy", XJ_NO_VALUES, NULL, 0, ""); }
xj_value xj_all_reduce(xj_value x, const char *op) { return OF(x, "all_reduce", "s", op); }
xj_value xj_rank(xj_graph *g) { return ON(g, "rank", ""); }
xj_value xj_world_size(xj_graph *g) { return ON(g, "world_size", ""); }

xj_value xj_linalg_solve(xj_value a, xj_value b) {
    return api_value(NULL, "linalg.solve", XJ_VALUES(a, b), "");
}
xj_value xj_linalg_solve_triangular(xj_value a, xj_value b, bool lower) {
    return api_value(NULL, "linalg.solve_triangular", XJ_VALUES(a, b), "lower=b", lower);
}
xj_value xj_linalg_norm(xj_value x, xj_shape axes, bool keepdims) {
    return OF(x, "linalg.norm", "NSb", axes, keepdims);
}
xj_status xj_linalg_slogdet(xj_value a, xj_value results[2]) {
    return api_call(NULL, "linalg.slogdet", XJ_VALUES(a), results, 2, "");
}
xj_status xj_linalg_qr(xj_value a, bool complete, xj_value results[2]) {
    return api_call(NULL, "linalg.qr", XJ_VALUES(a), results, 2, "s", complete ? "complete" : "reduced");
}
xj_status xj_linalg_eigh(xj_value a, xj_value results[2]) {
    return api_call(NULL, "linalg.eigh", XJ_VALUES(a), results, 2, "");
}
xj_status xj_linalg_eig(xj_value a, xj_value results[2]) {
    return api_call(NULL, "linalg.eig", XJ_VALUES(a), results, 2, "");
}
xj_status xj_linalg_svd(xj_value a, bool full_matrices, xj_value results[3]) {
    return api_call(NULL, "linalg.svd", XJ_VALUES(a), results, 3, "b", full_matrices);
}
