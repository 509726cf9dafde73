/* ---- Building graphs ----
 *
 * Functions have the names, broadcasting and promotion of the .xir language, which are jax.numpy's.
 * Expressions nest, and nothing is freed but the graph. The first call that fails is remembered by the
 * graph; later ones pass the failure on, and xj_compile reports it. A graph belongs to one thread at a time.
 */
#pragma once

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* An array in a graph. It lasts as long as the graph; one made in a callback, until that returns. */
typedef struct xj_value {
    xj_graph *graph;
    uint32_t id;
} xj_value;

/* A list of values: XJ_VALUES(a, b), or XJ_NO_VALUES. In C++, XJ_VALUES lasts only to the end of its
 * statement. */
typedef struct xj_values {
    const xj_value *at;
    int count;
} xj_values;

/* What xj_graph_new calls, with the version of this header. */
xj_graph *xj_graph_new_versioned(int header_version);

/* An empty graph, or NULL without memory. If the library is older than this header, that is the graph's
 * first failure. */
static inline xj_graph *xj_graph_new(void) { return xj_graph_new_versioned(XJ_VERSION); }

/* Frees a graph and its values. Programs compiled from it live on. */
void xj_graph_free(xj_graph *g);

/* XJ_OK, or the graph's first failure, whose message is then in xj_last_error(). */
xj_status xj_graph_status(const xj_graph *g);

/* Declares the program's next input. */
xj_value xj_input(xj_graph *g, const char *name, xj_dtype dtype, xj_shape shape);

/* Declares the program's next output. Like every xj_status here, the result is the graph's status. */
xj_status xj_output(xj_graph *g, const char *name, xj_value value);

/* A value's type and shape. A failed value has XJ_DTYPE_DEFAULT and no axes. */
xj_dtype xj_value_dtype(xj_value x);
xj_shape xj_value_shape(xj_value x);

/* Calls any function of the language with `values`, and then `arguments` (or NULL) as .xir would write them:
 *     xj_call(g, "var", XJ_VALUES(x), "axis=1, ddof=1", &variance, 1);
 * `function` may be any expression, such as "lambda x, i: x.at[i, 1:].max(0)". It must give `count` arrays.
 */
xj_status xj_call(xj_graph *g, const char *function, xj_values values, const char *arguments,
                  xj_value *results, int count);

/* Weak numbers, which take the type of the array that they meet. */
xj_value xj_scalar(xj_graph *g, double value);
xj_value xj_int(xj_graph *g, int64_t value);

/* A copy of dense, row-major data. */
xj_value xj_constant(xj_graph *g, xj_dtype dtype, xj_shape shape, const void *data);

/* Arrays of one value. Here and below, XJ_DTYPE_DEFAULT gives what .xir would. */
xj_value xj_zeros(xj_graph *g, xj_dtype dtype, xj_shape shape);
xj_value xj_ones(xj_graph *g, xj_dtype dtype, xj_shape shape);
xj_value xj_full(xj_graph *g, xj_dtype dtype, xj_shape shape, double value);

/* 0, 1, ..., n - 1; and the n by n identity. */
xj_value xj_arange(xj_graph *g, xj_dtype dtype, int64_t n);
xj_value xj_eye(xj_graph *g, xj_dtype dtype, int64_t n);

/* Converts each element; or reads its bits as another type. */
xj_value xj_astype(xj_value x, xj_dtype dtype);
xj_value xj_bitcast(xj_value x, xj_dtype dtype);

/* The operators -x and ~x. */
xj_value xj_neg(xj_value x);
xj_value xj_invert(xj_value x);

/* The operators + - * / // % and **. The second division and the remainder round down. */
xj_value xj_add(xj_value x, xj_value y);
xj_value xj_sub(xj_value x, xj_value y);
xj_value xj_mul(xj_value x, xj_value y);
xj_value xj_div(xj_value x, xj_value y);
xj_value xj_floor_div(xj_value x, xj_value y);
xj_value xj_mod(xj_value x, xj_value y);
xj_value xj_power(xj_value x, xj_value y);

/* The operators & | ^ << and >>. */
xj_value xj_bit_and(xj_value x, xj_value y);
xj_value xj_bit_or(xj_value x, xj_value y);
xj_value xj_bit_xor(xj_value x, xj_value y);
xj_value xj_shl(xj_value x, xj_value y);
xj_value xj_shr(xj_value x, xj_value y);

/* The operators == != < <= > and >=. */
xj_value xj_eq(xj_value x, xj_value y);
xj_value xj_ne(xj_value x, xj_value y);
xj_value xj_lt(xj_value x, xj_value y);
xj_value xj_le(xj_value x, xj_value y);
xj_value xj_gt(xj_value x, xj_value y);
xj_value xj_ge(xj_value x, xj_value y);

/* Signs and roundings; xj_round takes halves to even. */
xj_value xj_abs(xj_value x);
xj_value xj_sign(xj_value x);
xj_value xj_floor(xj_value x);
xj_value xj_ceil(xj_value x);
xj_value xj_round(xj_value x);
xj_value xj_trunc(xj_value x);

/* Roots, exponentials and logarithms. */
xj_value xj_square(xj_value x);
xj_value xj_sqrt(xj_value x);
xj_value xj_rsqrt(xj_value x);
xj_value xj_cbrt(xj_value x);
xj_value xj_exp(xj_value x);
xj_value xj_exp2(xj_value x);
xj_value xj_expm1(xj_value x);
xj_value xj_log(xj_value x);
xj_value xj_log2(xj_value x);
xj_value xj_log10(xj_value x);
xj_value xj_log1p(xj_value x);
xj_value xj_logaddexp(xj_value x, xj_value y);

/* Trigonometric, hyperbolic and error functions. */
xj_value xj_sin(xj_value x);
xj_value xj_cos(xj_value x);
xj_value xj_tan(xj_value x);
xj_value xj_arcsin(xj_value x);
xj_value xj_arccos(xj_value x);
xj_value xj_arctan(xj_value x);
xj_value xj_arctan2(xj_value y, xj_value x);
xj_value xj_sinh(xj_value x);
xj_value xj_cosh(xj_value x);
xj_value xj_tanh(xj_value x);
xj_value xj_arcsinh(xj_value x);
xj_value xj_arccosh(xj_value x);
xj_value xj_arctanh(xj_value x);
xj_value xj_erf(xj_value x);
xj_value xj_erfc(xj_value x);
xj_value xj_erfinv(xj_value x);

/* The remainder with the sign of x. */
xj_value xj_fmod(xj_value x, xj_value y);

/* Choices between elements. NaN propagates through the first three. */
xj_value xj_maximum(xj_value x, xj_value y);
xj_value xj_minimum(xj_value x, xj_value y);
xj_value xj_clip(xj_value x, xj_value min, xj_value max);
xj_value xj_where(xj_value condition, xj_value x, xj_value y);

/* Tests, and logic on nonzero elements. Each gives bools. */
xj_value xj_isnan(xj_value x);
xj_value xj_isinf(xj_value x);
xj_value xj_isfinite(xj_value x);
xj_value xj_logical_not(xj_value x);
xj_value xj_logical_and(xj_value x, xj_value y);
xj_value xj_logical_or(xj_value x, xj_value y);

/* Activations; xj_gelu is the tanh form. */
xj_value xj_relu(xj_value x);
xj_value xj_gelu(xj_value x);
xj_value xj_silu(xj_value x);
xj_value xj_sigmoid(xj_value x);
xj_value xj_softplus(xj_value x);

/* Normalises along an axis. Here and below, a negative axis counts from the end. */
xj_value xj_softmax(xj_value x, int axis);
xj_value xj_log_softmax(xj_value x, int axis);

/* Adds a last axis of `classes`, in f32, that is 1 at each label. */
xj_value xj_one_hot(xj_value labels, int64_t classes);

/* Reductions over XJ_AXES(0, -1) or XJ_ALL_AXES. With `keepdims` those axes stay, with an extent of 1. */
xj_value xj_sum(xj_value x, xj_shape axes, bool keepdims);
xj_value xj_prod(xj_value x, xj_shape axes, bool keepdims);
xj_value xj_mean(xj_value x, xj_shape axes, bool keepdims);
xj_value xj_var(xj_value x, xj_shape axes, bool keepdims);
xj_value xj_std(xj_value x, xj_shape axes, bool keepdims);
xj_value xj_max(xj_value x, xj_shape axes, bool keepdims);
xj_value xj_min(xj_value x, xj_shape axes, bool keepdims);
xj_value xj_any(xj_value x, xj_shape axes, bool keepdims);
xj_value xj_all(xj_value x, xj_shape axes, bool keepdims);
xj_value xj_logsumexp(xj_value x, xj_shape axes, bool keepdims);

/* The i32 position of the first largest, or smallest, element along an axis. */
xj_value xj_argmax(xj_value x, int axis);
xj_value xj_argmin(xj_value x, int axis);

/* Running sums and products; a stable ascending sort, and its order. */
xj_value xj_cumsum(xj_value x, int axis);
xj_value xj_cumprod(xj_value x, int axis);
xj_value xj_sort(xj_value x, int axis);
xj_value xj_argsort(xj_value x, int axis);

/* The `k` largest elements along the last axis, in results[0], and their positions, in results[1]. */
xj_status xj_top_k(xj_value x, int64_t k, xj_value results[2]);

/* Views, which copy nothing. One extent of a reshape may be -1; transposing XJ_ALL_AXES reverses them. */
xj_value xj_reshape(xj_value x, xj_shape shape);
xj_value xj_transpose(xj_value x, xj_shape axes);
xj_value xj_broadcast_to(xj_value x, xj_shape shape);
xj_value xj_expand_dims(xj_value x, int axis);
xj_value xj_squeeze(xj_value x, int axis);

/* Joins arrays along one of their axes, or along a new one. */
xj_value xj_concatenate(xj_values arrays, int axis);
xj_value xj_stack(xj_values arrays, int axis);

/* x[index], for a static index such as "1:, ::-1, None". */
xj_value xj_index(xj_value x, const char *index);

/* Reads at integer positions along an axis. Positions out of range are clamped. */
xj_value xj_take(xj_value x, xj_value indices, int axis);
xj_value xj_take_along_axis(xj_value x, xj_value indices, int axis);

/* x.at[indices].set(updates) and .add(updates), with an integer array for each leading axis. Positions out
 * of range are dropped. */
xj_value xj_at_set(xj_value x, xj_values indices, xj_value updates);
xj_value xj_at_add(xj_value x, xj_values indices, xj_value updates);

/* Reads or replaces a window, given a scalar start for each axis. The window is moved to lie inside x. */
xj_value xj_dynamic_slice(xj_value x, xj_values starts, xj_shape sizes);
xj_value xj_dynamic_update_slice(xj_value x, xj_value update, xj_values starts);

/* Products, at the precision of the enclosing scope. */
xj_value xj_matmul(xj_value x, xj_value y);
xj_value xj_dot(xj_value x, xj_value y);
xj_value xj_outer(xj_value x, xj_value y);
xj_value xj_einsum(const char *subscripts, xj_values operands);

/* Convolves x[N, C, ...] with kernel[O, C, ...]. The padding is "VALID" or "SAME". */
xj_value xj_conv(xj_value x, xj_value kernel, xj_shape strides, const char *padding);

/* Keys, which are u32[2]: one from a seed, `count` from one, and one from a key and an integer. */
xj_value xj_random_key(xj_graph *g, uint64_t seed);
xj_value xj_random_split(xj_value key, int64_t count);
xj_value xj_random_fold_in(xj_value key, xj_value data);

/* The draws that JAX makes from the same key: raw bits, uniforms in [0, 1), and standard normals. */
xj_value xj_random_bits(xj_value key, xj_dtype dtype, xj_shape shape);
xj_value xj_random_uniform(xj_value key, xj_dtype dtype, xj_shape shape);
xj_value xj_random_normal(xj_value key, xj_dtype dtype, xj_shape shape);

/* Bools that are true with probability `p`; i32s in [min, max); and a shuffle of 0 to n - 1. */
xj_value xj_random_bernoulli(xj_value key, xj_value p, xj_shape shape);
xj_value xj_random_randint(xj_value key, xj_shape shape, int64_t min, int64_t max);
xj_value xj_random_permutation(xj_value key, int64_t n);

/* The gradient of the scalar `loss` with respect to each of `values`, which may be any floats that it was
 * built from. Each is varied with the others held fixed. */
xj_status xj_grad(xj_value loss, xj_values values, xj_value *gradients);

/* Likewise, the cotangents of `values` given one for each output; and the tangents of `outputs` given one
 * for each value. */
xj_status xj_vjp(xj_values outputs, xj_values cotangents, xj_values values, xj_value *results);
xj_status xj_jvp(xj_values outputs, xj_values values, xj_values tangents, xj_value *results);

/* x, which derivatives treat as a constant. */
xj_value xj_stop_gradient(xj_value x);

/* Builds a function's `results` from its `args`, and may use outer values too. It is called while the
 * graph is built, perhaps twice, and never when it runs. */
typedef void (*xj_function)(const xj_value *args, xj_value *results, void *user);

/* Maps `function` over the first axis of each of `args`, and stacks its `count` results. */
xj_status xj_vmap(xj_function function, void *user, xj_values args, xj_value *results, int count);

/* Runs one of two functions of `args`, as the scalar `predicate` says. Each has `count` results. */
xj_status xj_cond(xj_value predicate, xj_function if_true, xj_function if_false, void *user, xj_values args,
                  xj_value *results, int count);

/* Replaces the carries by `body`'s results while `test`'s one result is true, and gives the last ones. */
xj_status xj_while_loop(xj_function test, xj_function body, void *user, xj_values carries, xj_value *results);

/* Likewise, for each integer in [lower, upper), which `body` takes before the carries. */
xj_status xj_fori_loop(xj_value lower, xj_value upper, xj_function body, void *user, xj_values carries,
                       xj_value *results);

/* Walks the first axis of `xs`, whose extent is `length`. `body` takes the carries and a row of each of
 * `xs`, and gives `count` results: the next carries, then any others, which are stacked in `results`. */
xj_status xj_scan(xj_function body, void *user, xj_values carries, xj_values xs, int64_t length,
                  xj_value *results, int count);

/* Each opens a scope, in which a policy holds for the values built; xj_pop_policy closes the latest. */
xj_status xj_push_precision(xj_graph *g, xj_precision precision);
xj_status xj_push_math(xj_graph *g, xj_math math);
xj_status xj_push_compute(xj_graph *g, xj_dtype dtype);
xj_status xj_pop_policy(xj_graph *g);

/* x, stored in memory: nothing is fused across it. */
xj_value xj_barrier(xj_value x);

/* Joins x across ranks by "sum", "prod", "min" or "max"; and stacks each rank's x on a new first axis. */
xj_value xj_all_reduce(xj_value x, const char *op);
xj_value xj_all_gather(xj_value x);

/* The running process's rank, as an i32; and the number of ranks, as a weak integer. */
xj_value xj_rank(xj_graph *g);
xj_value xj_world_size(xj_graph *g);

/* Calls `function` whenever the program runs, with `operands` and room for `count` results of the given
 * types and shapes. `name` is for messages; `user` must last as long as the program. */
xj_status xj_custom_call(xj_graph *g, const char *name, xj_custom_function function, void *user,
                         xj_values operands, const xj_dtype *dtypes, const xj_shape *shapes,
                         xj_value *results, int count);

#define XJ_AXES(...) XJ_SHAPE(__VA_ARGS__)

#ifdef __cplusplus
}

template <int Count> constexpr xj_values xj_make_values(const xj_value (&values)[Count]) {
    return xj_values{values, Count};
}
#define XJ_VALUES(...) xj_make_values({__VA_ARGS__})
#define XJ_NO_VALUES (xj_values{nullptr, 0})
#define XJ_ALL_AXES (xj_shape{-1, {}})
#else
#define XJ_VALUES(...)                            \
    ((xj_values){(const xj_value[]){__VA_ARGS__}, \
                 (int)(sizeof((xj_value[]){__VA_ARGS__}) / sizeof(xj_value))})
#define XJ_NO_VALUES ((xj_values){NULL, 0})
#define XJ_ALL_AXES ((xj_shape){-1, {0}})
#endif
