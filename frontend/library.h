/* The function library: jax.numpy's meaning, built from primitives, for every front end.
 *
 * Wherever an array is expected, a Python number will do, and is weak. Everything here fails with a plain
 * message, to which the caller adds a place. */
#pragma once

#include "frontend/builder.h"
#include "ir/windows.h"

/* ---- The tables ---- */

/* A signature reads like Python's: "a: array, axis=None, *, keepdims: bool=False". `*rest` gathers a tuple,
 * and `old|new` gives a parameter two names. A default is None, True, False, (), an int, a 'string' or a
 * dtype. The body gets an argument for each parameter, in order, and by its annotation:
 *
 *     array     an array or a number (a list is converted)     int, bool   in `integer`; fits an int64_t
 *     shape     a tuple of ints (an int is wrapped)            float       in `real`
 *     str, dtype, function                                     of that kind
 *
 * or None, if that is the default. `variant` lets one body serve several rows. */
typedef struct {
    const char *name; /* "sum", "random.normal" */
    const char *signature;
    Object (*body)(GraphBuilder *b, const Object *args, int variant);
    int variant;
} Function;

/* The head of a body that serves one row. */
#define BODY(name) Object name(UNUSED GraphBuilder *b, UNUSED const Object *args, UNUSED int variant)
#define UNUSED __attribute__((unused))

/* Each ends with an empty row. */
extern const Function make_functions[], elementwise_functions[], shape_functions[], index_functions[],
    contract_functions[], window_functions[], complex_functions[], transform_functions[], control_functions[],
    scope_functions[], custom_functions[], hook_functions[];

/* The rows of the functions in frontend/modules/builtin/, whose signatures are their defs' parameters. */
const Function *composed_functions(void);

/* A function, module, dtype or constant of the library, by its global name. */
bool library_find(GraphBuilder *b, const char *name, Object *found);

/* Every global name, for suggestions. */
const char *const *library_names(GraphBuilder *b, int *count);
/* Fails with a remedy if `name`, which the library lacks, is JAX's for something that can be written. */
void refuse_with_advice(const char *name);
bool library_has(const char *qualified_name);

/* Binds the arguments to the signature, and runs the body. */
Object function_call(GraphBuilder *b, const Function *function, Arguments arguments);

/* Passes a body's `args` on to `callee`, as keywords. */
Object function_call_by_names(GraphBuilder *b, const Function *function, const Object *args, Object callee);

const Function *library_function(const char *name);
const char *function_name(const Function *function); /* for messages: a method's has no prefix */

/* CALL(b, "tril", x, object_int(-1)): any function, with positional arguments. */
Object library_call(GraphBuilder *b, const char *name, const Object *args, int count);
#define CALL(b, name, ...) library_call(b, name, OBJECTS(__VA_ARGS__))

/* ---- Python's syntax, on arrays ---- */

// clang-format off
typedef enum {
    OPERATOR_ADD, OPERATOR_SUB, OPERATOR_MUL, OPERATOR_DIV, OPERATOR_FLOOR_DIV, OPERATOR_MOD, OPERATOR_POW,
    OPERATOR_MATMUL, OPERATOR_AND, OPERATOR_OR, OPERATOR_XOR, OPERATOR_SHL, OPERATOR_SHR,
    OPERATOR_EQ, OPERATOR_NE, OPERATOR_LT, OPERATOR_LE, OPERATOR_GT, OPERATOR_GE,
    OPERATOR_NEG, OPERATOR_POS, OPERATOR_INVERT, /* these ignore `y` */
} Operator;
// clang-format on

Object array_operator(GraphBuilder *b, Operator which, Object x, Object y);

/* `x.name`, for an array, `x.at[i]`, a module or a dtype; a method comes bound. Fails for anything else. */
Object object_attribute(GraphBuilder *b, Object x, const char *name);
bool object_find_attribute(GraphBuilder *b, Object x, const char *name, Object *found);

/* `x[index]`, for an array or `x.at`. Several indices come as a tuple. */
Object array_index(GraphBuilder *b, Object x, Object index);

/* ---- Types and promotion ---- */

/* f32, i32, u32 or c64; or while a program that set jax_enable_x64 is traced, the type twice as wide. */
DType default_dtype(DType t);
void enable_x64(bool enabled);

DType array_dtype(Object x);
const Shape *array_shape(Object x);
static inline Type array_type(Object x) { return (Type){array_dtype(x), *array_shape(x)}; }
static inline int array_rank(Object x) { return array_shape(x)->rank; }
static inline bool array_is_weak(Object x) { return x.weak || (is_number(x) && x.kind != KIND_BOOL); }

/* A dtype, as promotion sees it. */
typedef struct {
    DType dtype;
    bool weak;
} Promoted;

Promoted promote(const Object *operands, int count);
Promoted promote_inexact(const Object *operands, int count); /* integers become floats */

/* Fails, naming both shapes, if they do not broadcast. */
Shape broadcast_shapes(const Shape *a, const Shape *b);

Object array_from(GraphBuilder *b, Object x, DType dtype); /* array(x, dtype); the dtype may be the default */
Id array_id_as(GraphBuilder *b, Object x, DType dtype);    /* converted; a number is rounded once */
Id array_id_in(GraphBuilder *b, Object x, Type type);      /* converted, and broadcast by NumPy's rule */
Object array_typed(const GraphBuilder *b, Id id, bool weak);
Object array_view(const GraphBuilder *b, Object x, Id view); /* as weak as `x` */
Object array_astype(GraphBuilder *b, Object x, DType dtype);
Object array_reshape(GraphBuilder *b, Object x, Shape shape);

/* A formula of several steps works in floats of at least 32 bits, and rounds once to the type of `like`. */
Object array_widen(GraphBuilder *b, Object x);
Object array_narrow(GraphBuilder *b, Object x, Object like);

Bits number_bits(Object x, DType dtype); /* of its real part */
void number_store(Object x, DType dtype, void *array, int64_t index);
Id number_id(Graph *g, Object x, DType dtype);
Integer integer_min(DType dtype);
Integer integer_max(DType dtype);

/* Whether `x` is sure to hold no negative integer. */
bool array_is_natural(Object x);

/* ---- Axes and shapes ---- */

/* Counts a negative axis from the end, and fails for one that `rank` axes lack. */
int axis_in(int64_t axis, int rank);
Shape axes_in(Object axes, int rank); /* None is all; in the order given; fails for a repeat */

/* ---- Arithmetic, with promotion and broadcasting ---- */

/* An elementwise primitive. One that takes only floats makes them of integers. */
Object array_apply(GraphBuilder *b, Op op, const Object *operands, int count);
Object array_unary(GraphBuilder *b, Op op, Object x);
Object array_binary(GraphBuilder *b, Op op, Object x, Object y);
Object array_where(GraphBuilder *b, Object condition, Object x, Object y);
static inline Object array_add(GraphBuilder *b, Object x, Object y) { return array_binary(b, OP_ADD, x, y); }
static inline Object array_mul(GraphBuilder *b, Object x, Object y) { return array_binary(b, OP_MUL, x, y); }

/* Over `axes`, in any order, and in x's own type. */
Object array_reduce(GraphBuilder *b, Object x, Combine combine, Shape axes, bool keepdims);

/* Element i along `axis` is x's element at indices[.., i, ..], which is clamped and never counted from the
 * end. The other axes of the two are equal. */
Id gather_along(Graph *g, Id x, Id indices, int axis);

/* ---- Fourier transforms, on nodes ---- */

/* Between real numbers and their lowest frequencies. `n` is how many of the first lie along the axis. */
Id real_fft(Graph *g, Id x, int axis);
Id inverse_real_fft(Graph *g, Id spectrum, int axis, int64_t n);

/* ---- Contractions and windows, on nodes of one type ---- */

typedef struct {
    Shape batch[2], contracted[2]; /* the paired axes of the left and the right operand */
    DType dtype;                   /* of the result: by default, the operands' */
} DotAxes;

/* The type in which a product takes operands of type `own`, so as to give `result`. */
DType operand_dtype(DType own, DType result);

/* The result has the batch axes, then the left's other axes, then the right's. */
Id dot_general(Graph *g, Id left, Id right, const DotAxes *axes);

BODY(contract_einsum);

/* Enters the scope of a `precision=` argument, which may be None, as builder_enter_policy does. */
Policy enter_precision(GraphBuilder *b, Object precision);

/* Convolves x[N, C, D..] with kernel[O, C / feature_groups, sizes..], giving [N / batch_groups, O, places..]
 * in `dtype` (by default, the operands'). The window's sizes are the kernel's. */
Id conv_general(Graph *g, Id x, Id kernel, Window window, int64_t feature_groups, int64_t batch_groups,
                DType dtype);
