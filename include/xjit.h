/* xjit: an array-expression JIT compiler for x86 and NVIDIA GPUs. This is its whole public API. */
#ifndef XJIT_H
#define XJIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Versions, errors and types ---- */

#define XJ_VERSION_MAJOR 0
#define XJ_VERSION_MINOR 2
#define XJ_VERSION_PATCH 0
#define XJ_VERSION (XJ_VERSION_MAJOR * 10000 + XJ_VERSION_MINOR * 100 + XJ_VERSION_PATCH)

/* The library's version, in the form of XJ_VERSION. */
int xj_version(void);

/* Every failure leaves its cause and remedy in xj_last_error(). */
typedef enum xj_status {
    XJ_OK,
    XJ_INVALID_ARGUMENT, /* a call was used wrongly, or an array does not fit its parameter */
    XJ_INVALID_PROGRAM,  /* a syntax, type or shape error */
    XJ_INVALID_FILE,     /* a damaged or unreadable array file */
    XJ_UNSUPPORTED,      /* valid, but not something that xjit does */
    XJ_LIMIT_EXCEEDED,
    XJ_OUT_OF_MEMORY,
    XJ_IO_ERROR,
    XJ_UNAVAILABLE,  /* a device or a library is missing or unusable */
    XJ_DEVICE_ERROR, /* a driver, solver or user's call failed; the device still works */
    XJ_DEVICE_LOST,  /* the GPU is unusable until the process ends */
    XJ_INTERRUPTED,
    XJ_VERSION_MISMATCH, /* the library is older than this header */
    XJ_INTERNAL          /* a fault in xjit: please report it */
} xj_status;

/* A status in a few words, such as "out of memory". */
const char *xj_status_name(xj_status status);

/* The message of the calling thread's latest failure. It lasts until that thread's next one. */
const char *xj_last_error(void);

/* Sends warnings to `handler`, from whichever thread raises them. Without one they are dropped. */
void xj_set_warning_handler(void (*handler)(const char *message, void *user), void *user);

/* Frees text that the library returned as a `char *`. */
void xj_text_free(char *text);

/* Element types. A bool takes one byte, 0 or 1. A c64 is two f32s and a c128 two f64s, the real part first.
 */
typedef enum xj_dtype {
    XJ_DTYPE_DEFAULT,
    XJ_BOOL,
    XJ_I8,
    XJ_I16,
    XJ_I32,
    XJ_I64,
    XJ_U8,
    XJ_U16,
    XJ_U32,
    XJ_U64,
    XJ_F16,
    XJ_BF16,
    XJ_F32,
    XJ_F64,
    XJ_C64,
    XJ_C128,
    XJ_F8E4M3FN, /* has no infinity: what overflows is NaN */
    XJ_F8E5M2,
    XJ_COMPUTE_CODES = 0x7fff /* no type: it leaves room for what xj_compute_parse gives */
} xj_dtype;

/* A type's short name ("f32"), and the bytes that one element takes. */
const char *xj_dtype_name(xj_dtype dtype);
size_t xj_dtype_bytes(xj_dtype dtype);

#define XJ_MAX_RANK 16

/* The extents of an array, or a list of axes: XJ_SHAPE(300, 4), or XJ_SCALAR_SHAPE for none. */
typedef struct xj_shape {
    int rank;
    int64_t dims[XJ_MAX_RANK];
} xj_shape;

/* How a dot multiplies f32 operands. Each names arithmetic, which is the same on every device. */
typedef enum xj_precision {
    XJ_PRECISION_DEFAULT, /* that of the enclosing scope or the program; at last, FULL */
    XJ_PRECISION_FULL,    /* as accurate as the operands' type, by any method that keeps this */
    XJ_PRECISION_IEEE,    /* plain fused multiply-adds */
    XJ_PRECISION_F64,     /* accumulated in f64, rounded once */
    XJ_PRECISION_TF32,    /* these three round the operands and accumulate in f32 */
    XJ_PRECISION_BF16,
    XJ_PRECISION_F16,
    XJ_PRECISION_BF16X3, /* these four split the operands, and sum that many products */
    XJ_PRECISION_BF16X6,
    XJ_PRECISION_TF32X3,
    XJ_PRECISION_F16X3,
    XJ_PRECISION_E4M3, /* these three scale each row and column to fill the format's range */
    XJ_PRECISION_E5M2,
    XJ_PRECISION_INT8,
    XJ_PRECISION_MXFP8, /* these two scale blocks of 32 by powers of two */
    XJ_PRECISION_MXFP4,
    XJ_PRECISION_CODES =
        0x7fff /* no precision: it leaves room for the others that xj_precision_parse gives */
} xj_precision;

/* FAST allows contraction, reciprocals, flushed subnormals and hardware approximations. */
typedef enum xj_math { XJ_MATH_DEFAULT, XJ_MATH_STRICT, XJ_MATH_FAST } xj_math;

/* What may share a kernel. Each level includes those before it; the default is FULL. */
typedef enum xj_fusion {
    XJ_FUSION_DEFAULT,
    XJ_FUSION_NONE,
    XJ_FUSION_ELEMENTWISE,
    XJ_FUSION_REDUCE,
    XJ_FUSION_FULL,
    XJ_FUSION_FORCED /* also where that repeats work */
} xj_fusion;

/* The names that the command and .xir use. Parsing an unknown one fails with the list of known ones. Only
 * parsing gives such formats as "e3m2", "int8_weights" and "bf16_stochastic". */
const char *xj_precision_name(xj_precision precision);
const char *xj_math_name(xj_math math);
const char *xj_compute_name(xj_dtype compute);
const char *xj_fusion_name(xj_fusion fusion);
xj_status xj_dtype_parse(const char *name, xj_dtype *dtype);
xj_status xj_precision_parse(const char *name, xj_precision *precision);
xj_status xj_math_parse(const char *name, xj_math *math);
xj_status xj_compute_parse(const char *name, xj_dtype *compute);
xj_status xj_fusion_parse(const char *name, xj_fusion *fusion);

/* Option structs begin with their own size, which XJ_INIT(type) fills in. Zero means the default. */
typedef struct xj_compile_options {
    size_t size;
    xj_precision precision; /* for dots that name none, and are in no scope that does */
    xj_math math;
    xj_dtype compute; /* the type that f32 ops round to: XJ_F16, XJ_BF16, XJ_F32, XJ_F64 or a parsed one */
    xj_fusion fusion;
    bool no_cache;          /* neither read nor write the disk cache */
    uint64_t rounding_seed; /* for stochastic formats */
} xj_compile_options;

/* A user's function in a graph. Its arrays are dense, row-major and in host memory on every device.
 * It returns 0, or anything else to fail the run. */
typedef int (*xj_custom_function)(const void *const *operands, void *const *results, void *user);

typedef struct xj_graph xj_graph;
typedef struct xj_device xj_device;
typedef struct xj_program xj_program;
typedef struct xj_array xj_array;

/* ---- Building graphs ----
 *
 * Functions have the names, broadcasting and promotion of the .xir language, which are jax.numpy's.
 * Expressions nest, and nothing is freed but the graph. The first call that fails is remembered by the
 * graph; later ones pass the failure on, and xj_compile reports it. A graph belongs to one thread at
 * a time. */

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
void xj_graph_free(xj_graph *graph);

/* XJ_OK, or the graph's first failure, whose message is then in xj_last_error(). */
xj_status xj_graph_status(const xj_graph *graph);

/* Declares the program's next input. */
xj_value xj_input(xj_graph *graph, const char *name, xj_dtype dtype, xj_shape shape);

/* Declares the program's next output. Like every xj_status here, the result is the graph's status. */
xj_status xj_output(xj_graph *graph, const char *name, xj_value value);

/* A value's type and shape. A failed value has XJ_DTYPE_DEFAULT and no axes. */
xj_dtype xj_value_dtype(xj_value x);
xj_shape xj_value_shape(xj_value x);

/* Calls any function of the language with `values`, and then `arguments` (or NULL) as .xir would write them:
 *     xj_call(g, "var", XJ_VALUES(x), "axis=1, ddof=1", &variance, 1);
 * `function` may be any expression, such as "lambda x, i: x.at[i, 1:].max(0)". It must give
 * `count` arrays. */
xj_status xj_call(xj_graph *graph, const char *function, xj_values values, const char *arguments,
                  xj_value *results, int count);

/* Weak numbers, which take the type of the array that they meet. */
xj_value xj_scalar(xj_graph *graph, double value);
xj_value xj_int(xj_graph *graph, int64_t value);

/* A copy of dense, row-major data. */
xj_value xj_constant(xj_graph *graph, xj_dtype dtype, xj_shape shape, const void *data);

/* Arrays of one value. Here and below, XJ_DTYPE_DEFAULT gives what .xir would. */
xj_value xj_zeros(xj_graph *graph, xj_dtype dtype, xj_shape shape);
xj_value xj_ones(xj_graph *graph, xj_dtype dtype, xj_shape shape);
xj_value xj_full(xj_graph *graph, xj_dtype dtype, xj_shape shape, double value);

/* 0, 1, ..., n - 1; and the n by n identity. */
xj_value xj_arange(xj_graph *graph, xj_dtype dtype, int64_t n);
xj_value xj_eye(xj_graph *graph, xj_dtype dtype, int64_t n);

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
xj_value xj_bitwise_and(xj_value x, xj_value y);
xj_value xj_bitwise_or(xj_value x, xj_value y);
xj_value xj_bitwise_xor(xj_value x, xj_value y);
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

/* The complex number x + iy; and the parts, the conjugate and the argument of one. */
xj_value xj_complex(xj_value x, xj_value y);
xj_value xj_real(xj_value x);
xj_value xj_imag(xj_value x);
xj_value xj_conj(xj_value x);
xj_value xj_angle(xj_value x);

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

/* The discrete Fourier transform along an axis, and its inverse. The last two go between `n` real numbers and
 * their n / 2 + 1 lowest frequencies. xj_call reaches "fft.fftn" and the rest. */
xj_value xj_fft_fft(xj_value x, int axis);
xj_value xj_fft_ifft(xj_value x, int axis);
xj_value xj_fft_rfft(xj_value x, int axis);
xj_value xj_fft_irfft(xj_value x, int64_t n, int axis);

/* Keys, which are u32[2]: one from a seed, `count` from one, and one from a key and an integer. */
xj_value xj_random_key(xj_graph *graph, uint64_t seed);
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

/* Each calls `function`, whose `count` results then have the derivatives that `rule` gives, to any order. The
 * rule takes the results, then some changes, and then `args`. For xj_custom_jvp the changes are a tangent for
 * each of `args`, and it gives one for each result, as a linear function of them. For xj_custom_vjp, which
 * serves only xj_grad and xj_vjp, they are a cotangent for each result, and it gives one for each of `args`.
 * No derivative passes to an outer value that either function uses. */
xj_status xj_custom_jvp(xj_function function, xj_function rule, void *user, xj_values args, xj_value *results,
                        int count);
xj_status xj_custom_vjp(xj_function function, xj_function rule, void *user, xj_values args, xj_value *results,
                        int count);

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
xj_status xj_push_precision(xj_graph *graph, xj_precision precision);
xj_status xj_push_math(xj_graph *graph, xj_math math);
xj_status xj_push_compute(xj_graph *graph, xj_dtype dtype);
xj_status xj_push_fusion(xj_graph *graph, xj_fusion fusion);
xj_status xj_pop_policy(xj_graph *graph);

/* Names the values that are built until xj_pop_scope: in errors, in reports, and for a policy's rules. */
xj_status xj_push_scope(xj_graph *graph, const char *name);
xj_status xj_pop_scope(xj_graph *graph);

/* x, stored in memory: nothing is fused across it. */
xj_value xj_barrier(xj_value x);

/* Joins x across ranks by "sum", "prod", "min" or "max"; and stacks each rank's x on a new first axis. */
xj_value xj_all_reduce(xj_value x, const char *op);
xj_value xj_all_gather(xj_value x);

/* The running process's rank, as an i32; and the number of ranks, as a weak integer. */
xj_value xj_rank(xj_graph *graph);
xj_value xj_world_size(xj_graph *graph);

/* Calls `function` whenever the program runs, with `operands` and room for `count` results of the given
 * types and shapes. `name` is for messages; `user` must last as long as the program. */
xj_status xj_custom_call(xj_graph *graph, const char *name, xj_custom_function function, void *user,
                         xj_values operands, const xj_dtype *dtypes, const xj_shape *shapes,
                         xj_value *results, int count);

#define XJ_AXES(...) XJ_SHAPE(__VA_ARGS__)

/* ---- Linear algebra ----
 *
 * These work on the last two axes, in f32, f64, c64 or c128, and are batched over the others. A matrix that
 * is not finite, or that a factorisation fails on, gives NaN and spoils no other in its batch. Of a complex
 * matrix, a transpose here is the conjugate one, and the symmetric part the Hermitian one.
 */

/* The determinant; and its sign and the logarithm of its size. A singular matrix has 0, and (0, -inf). */
xj_value xj_linalg_det(xj_value a);
xj_status xj_linalg_slogdet(xj_value a, xj_value results[2]);

/* The x for which a @ x is `b`, a vector or matrices; and the inverse. Both are NaN where `a` is singular. */
xj_value xj_linalg_solve(xj_value a, xj_value b);
xj_value xj_linalg_inv(xj_value a);

/* Solves with one triangle of `a`, and reads nothing of the other. */
xj_value xj_linalg_solve_triangular(xj_value a, xj_value b, bool lower);

/* The lower triangular l for which l @ l.mT is the symmetric part of `a`. */
xj_value xj_linalg_cholesky(xj_value a);

/* The factors q and r. `complete` makes q square. */
xj_status xj_linalg_qr(xj_value a, bool complete, xj_value results[2]);

/* The ascending eigenvalues of the symmetric part of `a`; xj_linalg_eigh adds its eigenvectors as columns. */
xj_status xj_linalg_eigh(xj_value a, xj_value results[2]);
xj_value xj_linalg_eigvalsh(xj_value a);

/* The complex eigenvalues of any square matrix, in no order; xj_linalg_eig adds its right eigenvectors. */
xj_status xj_linalg_eig(xj_value a, xj_value results[2]);
xj_value xj_linalg_eigvals(xj_value a);

/* The factors u, s (descending) and vt. `full_matrices` makes u and vt square. */
xj_status xj_linalg_svd(xj_value a, bool full_matrices, xj_value results[3]);

/* The Euclidean norm over one axis, two axes, or XJ_ALL_AXES. For other orders, use xj_call. */
xj_value xj_linalg_norm(xj_value x, xj_shape axes, bool keepdims);

/* ---- Loading .xir and StableHLO ---- */

/* An array that the caller could pass to the program. Loading reads its type and shape for what the source
 * leaves open: free dimensions, parameters with no annotation, and `dict` parameters.
 *
 * An input of the loaded graph always has the name of the offer that it took, so arrays are matched to a
 * program's inputs by name. An offer named "w.bias" is the member "bias" of the `dict` parameter `w`; only
 * the members that the program uses become inputs, after the other parameters. A program that does not
 * trace with whole names as the keys gets them nested at their dots.
 *
 * A declared shape must agree with its offer. A declared type wins, and the caller converts the array. A
 * parameter that is declared in full needs no offer. */
typedef struct xj_offer {
    const char *name;
    xj_dtype dtype; /* XJ_DTYPE_DEFAULT for a type that xjit lacks: an error only if the program needs it */
    xj_shape shape;
    /* A loose offer, such as a member of a whole archive, may match no parameter, and yields to one of the
     * same name that is not loose. If there is exactly one `dict` parameter and no offer names it, the loose
     * ones are its members; of several archives, those that gave no other parameter its array. */
    bool loose;
    const char *archive; /* that a loose offer comes from. May be NULL. */
    const char *refusal; /* with XJ_DTYPE_DEFAULT, why: "is a structured array: ...". May be NULL. */
} xj_offer;

/* An operand or a result of a bound function: dense, row-major and in host memory on every device. A token is
 * a bool[0], and a tuple is its leaves. */
typedef struct xj_host_array {
    xj_dtype dtype;
    xj_shape shape;
    void *data; /* an operand's must not be written */
} xj_host_array;

/* One call of a bound function. It lasts until the function returns. */
typedef struct xj_host_call {
    size_t size;
    const char *name;
    /* The call's backend_config, and then a NUL: a string's bytes, or a dictionary as it is written, such as
     * {index = 0 : ui64}. */
    const char *config;
    size_t config_bytes;
    const xj_host_array *operands, *results;
    int operand_count, result_count;
} xj_host_call;

/* Fills in the results and returns NULL; or returns the reason to fail the run, which is copied at once. */
typedef const char *(*xj_host_function)(const xj_host_call *call, void *user);

/* Has StableHLO's custom calls of this name call `function`: in the program's order, on the thread that runs
 * the program. `user` must last as long as the program. A call that is not bound, and that xjit does not
 * know, fails the run if it is reached. */
typedef struct xj_binding {
    const char *name;
    xj_host_function function;
    void *user;
} xj_binding;

/* By default, StableHLO is known by a name that ends in .mlir, or by how it begins. It may be text,
 * portable bytecode, or what jax.export serialises. */
typedef enum xj_language { XJ_LANGUAGE_DEFAULT, XJ_LANGUAGE_XIR, XJ_LANGUAGE_STABLEHLO } xj_language;

typedef struct xj_load_options {
    size_t size;
    xj_language language;
    const char *name; /* of the source, in messages; by default its path, or "<text>" */

    /* Each is "NAME=VALUE", and overrides a top-level constant or binds a free dimension. VALUE is a .xir
     * expression (1024, 0.5, True, bf16, (2, 3)); a word that means nothing there is a string. */
    const char *const *settings;
    int setting_count;

    const xj_offer *offers;
    int offer_count;

    const xj_binding *bindings;
    int binding_count;

    /* These two are for StableHLO, and may be NULL. `donate`, for bytecode, is told of each input whose array
     * the program would have passed as an output too. `quote` copies a line of a file that the module was
     * traced from, or leaves `text` empty if the file is a library's; reports then show those lines, in place
     * of the module's. */
    void (*donate)(int input, int output, void *user);
    void (*quote)(const char *file, int line, char *text, size_t size, void *user);
    void *user;
} xj_load_options;

/* Traces a .xir or StableHLO file into a new graph, which the caller frees. StableHLO's inputs are named
 * arg0, arg1, ... and its outputs out0, out1, ... The options may be NULL, and need not outlast the call. */
xj_status xj_graph_load(const char *path, const xj_load_options *options, xj_graph **graph);

/* Likewise from `length` bytes of source text or bytecode. */
xj_status xj_graph_load_text(const char *text, size_t length, const xj_load_options *options,
                             xj_graph **graph);

/* Whether this parameter of a loaded main had no offer and took its default, and so is no input. */
bool xj_graph_took_default(const xj_graph *graph, const char *parameter);

/* ---- Devices, arrays and programs ---- */

/* Handles may be freed in any order, and the functions that free them take NULL. A function that makes one
 * leaves NULL on failure. Fill a struct that receives information with XJ_INIT first. */

/* -- Devices -- */

typedef struct xj_device_options {
    size_t size;
    int threads; /* on the host; by default XJIT_THREADS, else all that affinity and quota allow */
    int : 32;

    /* Launches kernels one by one. While xjit captures a CUDA graph, cudaDeviceSynchronize fails in every
     * thread, so set this if another may call that during a run. */
    bool no_cuda_graphs;
} xj_device_options;

/* What xj_device_open calls. It fails if the library is older than `header_version`. */
xj_status xj_device_open_versioned(int header_version, const char *name, const xj_device_options *options,
                                   xj_device **device);

/* Opens "cpu", "cuda", "cuda:N", "interp" (the slow reference), or "auto": a working GPU, else the CPU, with
 * a warning if a GPU is present but unusable. NULL means XJIT_DEVICE, or "auto" if that is not set. */
static inline xj_status xj_device_open(const char *name, xj_device **device) {
    return xj_device_open_versioned(XJ_VERSION, name, NULL, device);
}

/* The same, with options. */
static inline xj_status xj_device_open_with(const char *name, const xj_device_options *options,
                                            xj_device **device) {
    return xj_device_open_versioned(XJ_VERSION, name, options, device);
}

/* The device lasts until its arrays and programs have been freed too. */
void xj_device_close(xj_device *device);

typedef struct xj_device_info {
    size_t size;
    char name[32];     /* as xj_device_open takes it: "cuda:1" */
    char platform[16]; /* "cpu", "cuda" or "interp" */
    int id;            /* among the devices of its platform */
    char kind[128];    /* "NVIDIA H200" */
    char vendor[32];
    int threads;             /* on the host */
    bool automatic;          /* whether "auto" chose it */
    int64_t total_bytes;     /* of the device's memory */
    int64_t available_bytes; /* of those, what no process holds; -1 if that is not known */
    int64_t allocated_bytes; /* in live arrays, and the constants and scratch of programs */
    int64_t peak_bytes;      /* the most that has been allocated at once */
    int64_t cached_bytes;    /* freed, and kept for reuse */
} xj_device_info;

/* Describes an open device. */
xj_status xj_device_get_info(xj_device *device, xj_device_info *info);

/* Calls `visit` for each device of this machine. It opens none, and so takes no GPU memory. */
xj_status xj_device_list(void (*visit)(const xj_device_info *info, void *user), void *user);

/* Calls `visit` for each live array of the device, newest first. */
xj_status xj_device_list_arrays(xj_device *device, void (*visit)(const xj_array *array, void *user),
                                void *user);

/* Sets the peak to what is allocated now. */
xj_status xj_device_reset_peak(xj_device *device);

/* Gives back freed memory that was kept for reuse, and the scratch of programs that are not running. */
xj_status xj_device_release_cached(xj_device *device);

/* Waits for all the work that has been started. */
xj_status xj_device_wait(xj_device *device);

/* Ends the runs in progress with XJ_INTERRUPTED, between steps or loop iterations. Their outputs are then
 * unspecified. Later runs are not affected. Safe in a signal handler. */
void xj_device_interrupt(xj_device *device);

/* -- Arrays: dense and row-major, unless they wrap strided memory -- */

/* An array of zeros. */
xj_status xj_array_new(xj_device *device, xj_dtype dtype, xj_shape shape, xj_array **array);

/* An array that holds a copy of `data`. */
xj_status xj_array_from_host(xj_device *device, xj_dtype dtype, xj_shape shape, const void *data,
                             xj_array **array);

typedef struct xj_wrap_options {
    size_t size;
    bool read_only;              /* refuse to write to it */
    void (*release)(void *user); /* called when the array no longer needs the memory; not on failure */
    void *user;

    /* In elements, one for each axis; NULL for dense. xj_run copies a strided array, and a function that is
     * compiled for its calls reads it in place where it can. */
    const int64_t *strides;
} xj_wrap_options;

/* An array over the caller's memory on that device, which must be aligned to its element and outlast the
 * array. A run copies memory that is not aligned to 16 bytes. */
xj_status xj_array_wrap(xj_device *device, xj_dtype dtype, xj_shape shape, void *data,
                        const xj_wrap_options *options, xj_array **array);

/* Safe while a GPU is still working on the array. */
void xj_array_free(xj_array *array);

/* These copy all the elements, after earlier runs. `bytes` must be the array's size. */
xj_status xj_array_to_host(const xj_array *array, void *data, size_t bytes);
xj_status xj_array_write(xj_array *array, const void *data, size_t bytes);

/* What an array is. */
xj_dtype xj_array_dtype(const xj_array *array);
xj_shape xj_array_shape(const xj_array *array);
size_t xj_array_bytes(const xj_array *array);
xj_device *xj_array_device(const xj_array *array);

/* The elements' address on the array's device. Call xj_device_wait before touching them. */
void *xj_array_data(const xj_array *array);

struct DLManagedTensor;
struct DLManagedTensorVersioned;

/* Shares the array's memory, once earlier runs have ended, until the tensor's deleter is called. */
xj_status xj_array_to_dlpack(xj_array *array, struct DLManagedTensorVersioned **tensor);
xj_status xj_array_to_dlpack_unversioned(xj_array *array, struct DLManagedTensor **tensor);

/* Wraps a tensor that is on `device`. On success the array owns the tensor. */
xj_status xj_array_from_dlpack(xj_device *device, struct DLManagedTensorVersioned *tensor, xj_array **array);
xj_status xj_array_from_dlpack_unversioned(xj_device *device, struct DLManagedTensor *tensor,
                                           xj_array **array);

/* -- Programs -- */

/* Compiles the graph, or reports the first failure in building it. The graph may then be freed. */
xj_status xj_compile(xj_graph *graph, xj_device *device, const xj_compile_options *options,
                     xj_program **program);

/* No thread may be running it. */
void xj_program_free(xj_program *program);

/* A program's inputs, in the order declared. Past the last: NULL, XJ_DTYPE_DEFAULT and a scalar's shape. */
int xj_program_input_count(const xj_program *program);
const char *xj_program_input_name(const xj_program *program, int index);
xj_dtype xj_program_input_dtype(const xj_program *program, int index);
xj_shape xj_program_input_shape(const xj_program *program, int index);

/* Its outputs, likewise. */
int xj_program_output_count(const xj_program *program);
const char *xj_program_output_name(const xj_program *program, int index);
xj_dtype xj_program_output_dtype(const xj_program *program, int index);
xj_shape xj_program_output_shape(const xj_program *program, int index);

/* The place of the port of that name, or -1. */
int xj_program_input_index(const xj_program *program, const char *name);
int xj_program_output_index(const xj_program *program, const char *name);

/* Allocates each output that is NULL, and writes into each that is not. An output may be an input too: an
 * update in place. It may return before a GPU has finished; reading an array waits. Many threads may run one
 * program at once. On failure, outputs that were NULL stay so. */
xj_status xj_run(xj_program *program, xj_array *const *inputs, int input_count, xj_array **outputs,
                 int output_count);

typedef struct xj_run_options {
    size_t size;
    void *stream; /* a CUstream on which the work is ordered; cudaStreamLegacy names the default one */
    bool wait;    /* return only when the work has ended */
} xj_run_options;

/* The same, with options. */
xj_status xj_run_with(xj_program *program, xj_array *const *inputs, int input_count, xj_array **outputs,
                      int output_count, const xj_run_options *options);

/* -- The set-up -- */

/* Compiled programs are kept in XJIT_CACHE_DIR, or else xjit/ under XDG_CACHE_HOME or ~/.cache. */
typedef struct xj_cache_info {
    size_t size;
    char directory[4096];
    int64_t entries, bytes;
    int64_t limit_bytes; /* past this, the entries that were used longest ago are removed */
} xj_cache_info;

/* Fails, with the reason, if the folder cannot be used. */
xj_status xj_cache_get_info(xj_cache_info *info);

/* Removes every entry, and no other file. */
xj_status xj_cache_clear(void);

typedef enum xj_health {
    XJ_HEALTH_OK,
    XJ_HEALTH_ABSENT, /* an optional part is not installed */
    XJ_HEALTH_FAILED
} xj_health;

typedef struct xj_check {
    size_t size;
    const char *part; /* "cpu", "lapack", "driver", "cuda:0", "cuda:0 cusolver", "cache", ... */
    xj_health health;
    const char *detail; /* what was found; or the cause and the remedy */
} xj_check;

/* Tries each part of the set-up for real, and calls `report` for each. XJ_UNAVAILABLE if any failed. */
xj_status xj_doctor(void (*report)(const xj_check *check, void *user), void *user);

/* ---- Array files, and a program's inputs ---- */

/* -- Files -- */

typedef struct xj_file xj_file;

/* Opens a .npy, .npz or .safetensors file, known by its contents, and reads its headers. The file is mapped:
 * it may be replaced or removed, but not written to, while it or an array read from it is in use. If it is
 * cut short, using such an array raises SIGBUS. */
xj_status xj_file_open(const char *path, xj_file **file);

/* Arrays that were read from it live on. Takes NULL. */
void xj_file_close(xj_file *file);

/* Its arrays, in order. That of a .npy file is named "". One that xjit cannot read, such as a pickled or a
 * structured one, has XJ_DTYPE_DEFAULT. Past the last: NULL, XJ_DTYPE_DEFAULT and a scalar's shape. */
int xj_file_count(const xj_file *file);
const char *xj_file_name(const xj_file *file, int index);
xj_dtype xj_file_dtype(const xj_file *file, int index);
xj_shape xj_file_shape(const xj_file *file, int index);

/* Reads the array of that name; NULL names a file's only one. Writing to the array never changes the file. */
xj_status xj_file_read(const xj_file *file, const char *name, xj_device *device, xj_array **array);

/* Writes .npz, .safetensors, or .npy (one array, whose name is not kept), as the path ends. A file that is
 * already there is replaced only by a complete one. bf16 goes to NumPy's files as f32. */
xj_status xj_file_save(const char *path, const char *const *names, xj_array *const *arrays, int count);

/* -- Inputs: files, arrays and numbers by name, to be given to any program on any device -- */

typedef struct xj_inputs xj_inputs;

typedef struct xj_inputs_options {
    size_t size;
    bool cast;   /* convert to a parameter's type even if values change; otherwise that is an error */
    bool random; /* for inputs not given, draw floats in [0, 1), integers in [0, 10) or bools */
    uint64_t seed;
} xj_inputs_options;

/* An empty set. The options may be NULL. */
xj_status xj_inputs_new(const xj_inputs_options *options, xj_inputs **inputs);

/* Arrays that were bound from it live on. Takes NULL. */
void xj_inputs_free(xj_inputs *inputs);

/* Gives a .npy file to the parameter `name`, or an archive to that `dict` parameter. With a NULL name, an
 * archive's members go to the parameters of their names, and a .npy file to that of its own name. */
xj_status xj_inputs_add_file(xj_inputs *inputs, const char *name, const char *path);

/* Gives a copy of an array. */
xj_status xj_inputs_add_array(xj_inputs *inputs, const char *name, const xj_array *array);

/* Gives a scalar, written as "3", "0.5", "inf" or "True". It takes its parameter's type. */
xj_status xj_inputs_add_number(xj_inputs *inputs, const char *name, const char *number);

/* Sets the offers of options for xj_graph_load. They last until the set is changed or freed. */
xj_status xj_inputs_offer(const xj_inputs *inputs, xj_load_options *options);

/* Makes an array on the program's device for each of its `count` inputs; the caller frees them. With NULL for
 * the set, all are random. */
xj_status xj_inputs_bind(const xj_inputs *inputs, const xj_program *program, xj_array **arrays, int count);

/* ---- Callables: functions of arrays of any shape ---- */

/* It compiles once for each set of shapes and types, and keeps the latest. Many threads may call it at once.
 */
typedef struct xj_callable xj_callable;
typedef struct xj_policy xj_policy;

/* Pads a dimension with zeros, up to the least size that holds it, and trims it from the outputs. That can
 * change a result, so a program that has a scalar input named true_DIMENSION is told the size before padding.
 */
typedef struct xj_buckets {
    const char *dimension;
    const int64_t *sizes;
    int count;
    const char *axes; /* such as "ids[1], mask[1]"; by default, those that main's annotations give the name */
} xj_buckets;

/* `inputs` and `policy` must outlast the callable. */
typedef struct xj_callable_options {
    size_t size;
    const xj_inputs *inputs;     /* what all calls share, such as weights; each goes to the device once */
    const xj_load_options *load; /* but for its offers */
    const xj_compile_options *compile;
    xj_policy *policy;
    const xj_buckets *buckets;
    int bucket_count;
    int max_programs; /* that it keeps; by default 32 */
} xj_callable_options;

/* From a .xir or StableHLO file, or such text. The device may be NULL, for a callable that is only saved. */
xj_status xj_callable_load(const char *path, xj_device *device, const xj_callable_options *options,
                           xj_callable **callable);
xj_status xj_callable_load_text(const char *text, size_t length, xj_device *device,
                                const xj_callable_options *options, xj_callable **callable);

/* Declares the inputs that it wants of `offers`, which are a call's arrays and then the shared ones, and
 * builds the outputs. Several threads may call it at once, each with a graph of its own. */
typedef void (*xj_builder)(xj_graph *graph, const xj_offer *offers, int count, void *user);

xj_status xj_callable_build(xj_builder build, void *user, xj_device *device,
                            const xj_callable_options *options, xj_callable **callable);

/* As xj_run, but arrays go by name. With NULL for their names, the outputs are all of them, in order. */
xj_status xj_callable_call(xj_callable *callable, const char *const *input_names, xj_array *const *inputs,
                           int input_count, const char *const *output_names, xj_array **outputs,
                           int output_count);

typedef struct xj_callable_info {
    size_t size;
    int64_t compiles; /* so far; for a saved program, loads */
    int programs;     /* that it has now */
    int output_count; /* known once one has been compiled, or if it was saved */
} xj_callable_info;

xj_status xj_callable_get_info(xj_callable *callable, xj_callable_info *info);

/* NULL past the last that is known. */
const char *xj_callable_output_name(xj_callable *callable, int index);

/* No thread may be calling it. Takes NULL. */
void xj_callable_free(xj_callable *callable);

/* ---- Saved programs ----
 *
 * libxjit-runtime opens and runs them, with no compiler. They hold machine code: open only what you trust. */

#define XJ_SAVED_MAGIC "\x89XJIT\r\n\x1a" /* how each begins */

typedef struct xj_save_options {
    size_t size;
    const xj_compile_options *compile; /* by default, the callable's */

    /* It is compiled for each of these, named as for xj_dump_for_target, and for the device. With neither,
     * for the callable's device, or this machine's CPU. */
    const char *const *targets;
    int target_count;
    xj_device *device;

    /* In place of the callable's: what tells the shapes that its source leaves open, and what is baked in. */
    const xj_inputs *inputs;
    const char *const *baked; /* inputs, or `dict` parameters, that go in the file and are inputs no more */
    int baked_count;
} xj_save_options;

/* A callable is compiled for each of its buckets. A file is replaced only by a complete one. */
xj_status xj_graph_save(const xj_graph *graph, const xj_save_options *options, const char *path);
xj_status xj_callable_save(const xj_callable *callable, const xj_save_options *options, const char *path);

/* A file is mapped, as by xj_file_open, and memory is copied. Of the load options, the name and the bindings
 * count. */
xj_status xj_program_open(const char *path, xj_device *device, const xj_load_options *options,
                          xj_program **program);
xj_status xj_program_open_memory(const void *data, size_t bytes, xj_device *device,
                                 const xj_load_options *options, xj_program **program);

/* The same as a callable, which a program with buckets must be. */
xj_status xj_callable_open(const char *path, xj_device *device, const xj_callable_options *options,
                           xj_callable **callable);
xj_status xj_callable_open_memory(const void *data, size_t bytes, xj_device *device,
                                  const xj_callable_options *options, xj_callable **callable);

/* ---- The lab: reports on speed, fusion and precision ---- */

/* -- Looking inside the compiler -- */

typedef enum xj_stage {
    XJ_STAGE_GRAPH,     /* as traced, in .xir */
    XJ_STAGE_OPTIMIZED, /* with policies applied and simplified, in .xir */
    XJ_STAGE_PLAN,      /* buffers and steps */
    XJ_STAGE_LLVM,
    XJ_STAGE_ASM, /* x86 assembly, or PTX for a GPU */
    XJ_STAGE_PTX  /* one module; for sm_90 if the target is no GPU */
} xj_stage;

/* Takes "graph", "optimized", "plan", "llvm", "asm" or "ptx". */
xj_status xj_stage_parse(const char *name, xj_stage *stage);

/* A stage of compiling for `device`, as text to free with xj_text_free. */
xj_status xj_dump(xj_graph *graph, xj_device *device, const xj_compile_options *options, xj_stage stage,
                  char **text);

/* The same for a machine that need not be present: "host", "x86-64", "x86-64-v2" to "x86-64-v4", or "sm_61"
 * and up. */
xj_status xj_dump_for_target(xj_graph *graph, const char *target, const xj_compile_options *options,
                             xj_stage stage, char **text);

/* -- Reports -- */

typedef enum xj_format {
    XJ_FORMAT_TEXT,
    XJ_FORMAT_JSON,
    XJ_FORMAT_SVG,
    XJ_FORMAT_POLICY, /* what a comparison's budget found */
    XJ_FORMAT_TRACE   /* timed kernels, for Perfetto */
} xj_format;

/* An array's values, to free with xj_text_free: as text, abridged as NumPy does; or all of them, as JSON
 * lists in which "nan", "inf" and "-inf" are strings. */
xj_status xj_array_format(const xj_array *array, xj_format format, char **text);

/* What an experiment found. Its JSON keys are those of the command's --json. */
typedef struct xj_report xj_report;

/* The whole report, which lasts as long as it does. NULL for a format that it does not have. */
const char *xj_report_text(const xj_report *report, xj_format format);

/* Writes that to a file. One that is already there is replaced only by a complete one. */
xj_status xj_report_save(const xj_report *report, xj_format format, const char *path);

/* Writes one self-contained HTML page of a graph and of reports on it: at most one of each kind. */
xj_status xj_report_save_page(const xj_graph *graph, xj_report *const *reports, int count, const char *path);

/* A number or a bool by its place in the JSON, such as "rows.2.rel_error"; for a list, its length. NaN if
 * there is none. */
double xj_report_number(const xj_report *report, const char *path);

/* A string, likewise; NULL if there is none. */
const char *xj_report_string(const xj_report *report, const char *path);

/* Takes NULL. */
void xj_report_free(xj_report *report);

/* Lists the kernels, with their source lines, bytes and flops, and says why they are not fewer. It compiles
 * no machine code and runs nothing. */
xj_status xj_explain(xj_graph *graph, xj_device *device, const xj_compile_options *options,
                     xj_report **report);

/* The same for a machine that need not be present, named as for xj_dump_for_target. */
xj_status xj_explain_for_target(xj_graph *graph, const char *target, const xj_compile_options *options,
                                xj_report **report);

typedef struct xj_explain_options {
    size_t size;
    const xj_compile_options *compile;
    const char *target; /* in place of the device */

    /* The text and the picture fold kernels of the same code, and show this many, the costliest first. By
     * default only a long program is abridged so; if it is negative, none is. The JSON is always whole. */
    int top;
} xj_explain_options;

/* The same, with options. */
xj_status xj_explain_with(xj_graph *graph, xj_device *device, const xj_explain_options *options,
                          xj_report **report);

typedef struct xj_bench_options {
    size_t size;
    const xj_compile_options *compile;
    const xj_inputs *inputs; /* NULL for random ones */
    double trace_ms;         /* what making the graph took, to be counted in the first call */
    double seconds;          /* to spend on steady calls; by default 0.5 */
    bool kernels;            /* also time each kernel, beside the device's measured limits */
    int : 32;
    int top; /* as for xj_explain_with */
} xj_bench_options;

/* Times compiling, the first call and steady calls. */
xj_status xj_bench(xj_graph *graph, xj_device *device, const xj_bench_options *options, xj_report **report);

typedef struct xj_compare_options {
    size_t size;
    const xj_inputs *inputs; /* NULL for random ones */

    /* Each combination is a row, and an empty list stands for the default. If all are empty, and neither
     * `blame` nor `budget` is set, the rows are a few policies that are often worth trying. */
    const xj_precision *precisions;
    const xj_math *maths;
    const xj_dtype *computes;
    const xj_fusion *fusions;
    int precision_count, math_count, compute_count, fusion_count;

    /* For each policy, on the first device, rank source lines and sites by the error that it causes there,
     * and find the first line that makes a NaN or an infinity. */
    bool blame;

    /* If positive, search dot by dot, on the first device, for the fastest of `precisions` (by default, of
     * a few) that keep the relative error within this. */
    double budget;

    double seconds; /* to spend timing each row; by default 0.1 */
    bool no_cache;
    void (*progress)(const char *activity, void *user); /* told as each part of the work begins */
    void *user;

    const char *const *judged; /* patterns for the outputs whose error counts; by default, all */
    int judged_count;
    uint64_t rounding_seed;
} xj_compare_options;

/* Runs the graph under each combination of policies on each device, and measures time, and error against
 * the same graph computed in f64 on the first device. */
xj_status xj_compare(xj_graph *graph, xj_device *const *devices, int device_count,
                     const xj_compare_options *options, xj_report **report);

/* -- Policy files -- */

/* Reads rules that give policies to the parts of a program that they match. */
xj_status xj_policy_load(const char *path, xj_policy **policy);

/* Fills in what a finished graph leaves open. Several threads may use one policy. */
xj_status xj_policy_apply(xj_policy *policy, xj_graph *graph);

/* Fails, naming them, if some rules have matched nothing in any graph so far. */
xj_status xj_policy_check(const xj_policy *policy);

/* Takes NULL. */
void xj_policy_free(xj_policy *policy);

/* ---- Ranks ---- */

/* This process's rank among those that mpirun or srun started, and their number: 0 and 1 for a process that
 * runs alone. Either pointer may be NULL. xjit starts MPI here or at the first collective, unless the caller
 * has: so a caller that calls MPI_Init must do that first. */
xj_status xj_world(int *rank, int *size);

#ifdef __cplusplus
}
#endif

/* ---- The macros that make shapes, lists and options, for each language ---- */

#ifdef __cplusplus
template <class... Dims> constexpr xj_shape xj_make_shape(Dims... dims) {
    return xj_shape{static_cast<int>(sizeof...(dims)), {static_cast<int64_t>(dims)...}};
}
template <class Options> constexpr Options xj_make_options() {
    Options options{};
    options.size = sizeof options;
    return options;
}
#define XJ_SHAPE(...) xj_make_shape(__VA_ARGS__)
#define XJ_SCALAR_SHAPE xj_make_shape()
#define XJ_INIT(type) xj_make_options<type>()

template <int Count> constexpr xj_values xj_make_values(const xj_value (&values)[Count]) {
    return xj_values{values, Count};
}
#define XJ_VALUES(...) xj_make_values({__VA_ARGS__})
#define XJ_NO_VALUES (xj_values{nullptr, 0})
#define XJ_ALL_AXES (xj_shape{-1, {}})
#else
#define XJ_SHAPE(...) ((xj_shape){(int)(sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), {__VA_ARGS__}})
#define XJ_SCALAR_SHAPE ((xj_shape){0})
#define XJ_INIT(type) ((type){.size = sizeof(type)})
#define XJ_VALUES(...)                            \
    ((xj_values){(const xj_value[]){__VA_ARGS__}, \
                 (int)(sizeof((xj_value[]){__VA_ARGS__}) / sizeof(xj_value))})
#define XJ_NO_VALUES ((xj_values){NULL, 0})
#define XJ_ALL_AXES ((xj_shape){-1, {0}})
#endif

#endif
