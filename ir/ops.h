/* The primitives and their attributes. The enum, printer, reader, verifier and fuser all read these tables.
 * docs/numerics.md says what each result means to the last bit. */
#pragma once

#include "ir/type.h"

typedef enum {
    CLASS_LEAF,
    CLASS_EXACT, /* elementwise, with one right answer: may be folded */
    CLASS_MATH,  /* elementwise, to within some ulps: never folded */
    CLASS_VIEW,  /* index arithmetic */
    CLASS_REDUCE,
    CLASS_DOT,
    CLASS_ORDERED, /* has kernels of its own, over stored operands */
    CLASS_CONTROL,
    CLASS_LINALG, /* a generated kernel or a solver call */
    CLASS_CALL,   /* made by the runtime, in the order written */
    CLASS_MARK,   /* computes nothing */
} OpClass;

/* The element types that an op takes. */
enum {
    BOOLS = 1,
    INTS = 2,
    FLOATS = 4,
    COMPLEX = 8,
    LOGICAL = BOOLS | INTS,
    REALS = INTS | FLOATS,
    INEXACT = FLOATS | COMPLEX,
    NUMBERS = REALS | COMPLEX,
    ANY = BOOLS | NUMBERS,
};

enum { TF32_FRACTION_BITS = 10 };

static inline int dtype_set(DType t) {
    return is_complex(t) ? COMPLEX : is_float(t) ? FLOATS : is_integer(t) ? INTS : BOOLS;
}

/* X(enum, name, arity (-1: any number), operand types, class, cost in simple instructions, attributes)
 * Operands of an elementwise op have one shape and, but for select's first, one type. Complex numbers are
 * ordered by their real parts, and then by their imaginary ones. */
// clang-format off
#define OPS(X)                                                                                               \
    X(INPUT,      "input",      0, ANY,     LEAF,  0, A(dtype) | A(shape) | A(index)) /* a parameter */      \
    X(CONSTANT,   "constant",   0, ANY,     LEAF,  0, A(dtype) | A(shape) | A(data))                         \
    X(IOTA,       "iota",       0, NUMBERS, LEAF,  0, A(dtype) | A(shape) | A(axis)) /* 0, 1, .. on it */    \
    X(ON_GPU,     "on_gpu",     0, ANY,     LEAF,  0) /* a bool scalar, which compiling makes a constant */  \
    X(NEG,        "neg",        1, NUMBERS, EXACT, 1)                                                        \
    X(ABS,        "abs",        1, NUMBERS, EXACT, 1) /* of a complex number, a real one */                  \
    X(SIGN,       "sign",       1, NUMBERS, EXACT, 3) /* keeps NaN and the zeros */                          \
    X(FLOOR,      "floor",      1, FLOATS,  EXACT, 1)                                                        \
    X(CEIL,       "ceil",       1, FLOATS,  EXACT, 1)                                                        \
    X(ROUND,      "round",      1, FLOATS,  EXACT, 1) /* halves go to even */                                \
    X(TRUNC,      "trunc",      1, FLOATS,  EXACT, 1)                                                        \
    X(ROUND_TF32, "round_tf32", 1, FLOATS,  EXACT, 1) /* as an f32, to 11 bits; halves go to even */         \
    X(SQRT,       "sqrt",       1, INEXACT, EXACT, 8)                                                        \
    X(NOT,        "invert",     1, LOGICAL, EXACT, 1)                                                        \
    X(ADD,        "add",        2, NUMBERS, EXACT, 1)                                                        \
    X(SUB,        "sub",        2, NUMBERS, EXACT, 1)                                                        \
    X(MUL,        "mul",        2, NUMBERS, EXACT, 1)                                                        \
    X(DIV,        "div",        2, NUMBERS, EXACT, 8) /* integers truncate; x / 0 has every bit set */       \
    X(REM,        "rem",        2, REALS,   EXACT, 20) /* with the dividend's sign; integer x % 0 is x */    \
    X(MAX,        "max",        2, ANY,     EXACT, 2)                                                        \
    X(MIN,        "min",        2, ANY,     EXACT, 2)                                                        \
    X(AND,        "bit_and",    2, LOGICAL, EXACT, 1)                                                        \
    X(OR,         "bit_or",     2, LOGICAL, EXACT, 1)                                                        \
    X(XOR,        "bit_xor",    2, LOGICAL, EXACT, 1)                                                        \
    X(SHL,        "shl",        2, INTS,    EXACT, 1) /* the count is read as unsigned */                    \
    X(SHR,        "shr",        2, INTS,    EXACT, 1) /* arithmetic for signed types */                      \
    X(EQ,         "eq",         2, ANY,     EXACT, 1)                                                        \
    X(NE,         "ne",         2, ANY,     EXACT, 1)                                                        \
    X(LT,         "lt",         2, ANY,     EXACT, 1)                                                        \
    X(LE,         "le",         2, ANY,     EXACT, 1)                                                        \
    X(FMA,        "fma",        3, INEXACT, EXACT, 1)                                                        \
    X(SELECT,     "select",     3, ANY,     EXACT, 1) /* (bool, if true, if false) */                        \
    X(CONVERT,    "convert",    1, ANY,     EXACT, 1, A(dtype))                                              \
    X(BITCAST,    "bitcast",    1, REALS,   EXACT, 0, A(dtype)) /* of the same width */                      \
    X(COMPLEX,    "complex",    2, FLOATS,  EXACT, 0) /* of f32 or f64 parts */                              \
    X(REAL,       "real",       1, COMPLEX, EXACT, 0)                                                        \
    X(IMAG,       "imag",       1, COMPLEX, EXACT, 0)                                                        \
    X(THREEFRY0,  "threefry0",  4, INTS,    EXACT, 40) /* u32 (k0, k1, x0, x1): the first word */            \
    X(THREEFRY1,  "threefry1",  4, INTS,    EXACT, 40) /* the second word */                                 \
    X(RSQRT,      "rsqrt",      1, INEXACT, MATH,  16)                                                       \
    X(CBRT,       "cbrt",       1, FLOATS,  MATH,  40)                                                       \
    X(EXP,        "exp",        1, INEXACT, MATH,  17)                                                       \
    X(EXP2,       "exp2",       1, INEXACT, MATH,  17)                                                       \
    X(EXPM1,      "expm1",      1, INEXACT, MATH,  24)                                                       \
    X(LOG,        "log",        1, INEXACT, MATH,  24)                                                       \
    X(LOG2,       "log2",       1, INEXACT, MATH,  24)                                                       \
    X(LOG10,      "log10",      1, INEXACT, MATH,  24)                                                       \
    X(LOG1P,      "log1p",      1, INEXACT, MATH,  30)                                                       \
    X(POW,        "pow",        2, INEXACT, MATH,  80)                                                       \
    X(SIN,        "sin",        1, INEXACT, MATH,  40)                                                       \
    X(COS,        "cos",        1, INEXACT, MATH,  40)                                                       \
    X(TAN,        "tan",        1, INEXACT, MATH,  50)                                                       \
    X(ASIN,       "asin",       1, INEXACT, MATH,  30)                                                       \
    X(ACOS,       "acos",       1, INEXACT, MATH,  30)                                                       \
    X(ATAN,       "atan",       1, INEXACT, MATH,  30)                                                       \
    X(ATAN2,      "atan2",      2, FLOATS,  MATH,  45)                                                       \
    X(SINH,       "sinh",       1, INEXACT, MATH,  40)                                                       \
    X(COSH,       "cosh",       1, INEXACT, MATH,  30)                                                       \
    X(TANH,       "tanh",       1, INEXACT, MATH,  30)                                                       \
    X(ASINH,      "asinh",      1, INEXACT, MATH,  55)                                                       \
    X(ACOSH,      "acosh",      1, INEXACT, MATH,  50)                                                       \
    X(ATANH,      "atanh",      1, INEXACT, MATH,  45)                                                       \
    X(ERF,        "erf",        1, FLOATS,  MATH,  35)                                                       \
    X(ERFC,       "erfc",       1, FLOATS,  MATH,  50)                                                       \
    X(ERFINV,     "erfinv",     1, FLOATS,  MATH,  45)                                                       \
    /* Operand axis i is result axis axes[i] (ascending), with the same extent */                            \
    X(BROADCAST,  "broadcast",  1, ANY,     VIEW,  0, A(shape) | A(axes))                                    \
    X(RESHAPE,    "reshape",    1, ANY,     VIEW,  0, A(shape))                                              \
    X(TRANSPOSE,  "transpose",  1, ANY,     VIEW,  0, A(axes)) /* result axis i is operand axis axes[i] */   \
    /* result[i] = x[starts + steps * i]; a negative step reverses */                                        \
    X(SLICE,      "slice",      1, ANY,     VIEW,  0, A(shape) | A(starts) | A(steps))                       \
    /* (x, scalar): result[starts + steps * i] = x[i], which must fit; steps are positive */                 \
    X(PAD,        "pad",        2, ANY,     VIEW,  1, A(shape) | A(starts) | A(steps))                       \
    X(CONCATENATE, "concatenate", -1, ANY,  VIEW,  1, A(axis))                                               \
    /* (x[B.., D..], n >= 1 integer arrays [B.., I..]); batch: how many B; sizes W..: one for each D.        \
     * result[b.., i.., w..] = x[b.., start + w]. On the first n axes of D, start is index[b.., i..]         \
     * clamped to [0, D - W]; on the others it is 0, and W is D. */                                          \
    X(GATHER,     "gather",    -1, ANY,     VIEW,  2, A(batch) | A(sizes))                                   \
    /* (x, updates[B.., I.., W..], indices as for gather). Applies the windows in the                        \
     * order of I, and drops whole each one that does not lie inside x. */                                   \
    X(SCATTER,    "scatter",   -1, ANY,     ORDERED, 1, A(batch) | A(combine))                               \
    /* The axes ascend. argmin and argmax take one, and give i32. */                                         \
    X(REDUCE,     "reduce",     1, ANY,     REDUCE, 1, A(combine) | A(axes))                                 \
    X(CUMULATIVE, "cumulative", 1, ANY,     ORDERED, 1, A(combine) | A(axis) | A(reverse)) /* inclusive */   \
    /* The i32 positions of the first `length` elements along the last axis, in stable                       \
     * ascending order with NaN last (reverse: stable descending, NaN first) */                              \
    X(ARGSORT,    "argsort",    1, ANY,     ORDERED, 1, A(length) | A(reverse))                              \
    /* The discrete Fourier transform; in reverse its inverse, which divides by the length */                \
    X(FFT,        "fft",        1, COMPLEX, ORDERED, 1, A(axis) | A(reverse))                                \
    /* (a[B.., M, K], b[B.., K, N]) of one type; dtype: that type or its accumulator's; for i8, i32 */       \
    X(DOT,        "dot",        2, NUMBERS, DOT,   2, A(dtype))                                              \
    /* (x[G, N, C, D..], w[G, O, C, K..]); dtype as for dot; shape P.., and a start, a step, a dilation and  \
     * a spacing for each. result[g, n, o, p..] sums x[g, n, c, d..] w[g, o, c, k..] wherever                \
     * start + spacing d = step p + dilation k. It is a primitive only so that its derivatives are too. */   \
    X(CONVOLUTION, "convolution", 2, NUMBERS, DOT, 2,                                                        \
      A(dtype) | A(shape) | A(starts) | A(steps) | A(dilations) | A(spacings))                               \
    /* (carries.., xs.., constants..); carries, scanned: how many of the first two;                          \
     * body: (carries.., rows of xs.., constants..) -> (carries.., ys..). Gives (carries.., stacked ys..) */ \
    X(SCAN,       "scan",      -1, ANY,     CONTROL, 0,                                                      \
      A(carries) | A(scanned) | A(length) | A(reverse) | A(body))                                            \
    /* (carries.., constants..); test: (all operands) -> bool; body: (all operands) -> carries.. */          \
    X(WHILE,      "while_loop", -1, ANY,    CONTROL, 0, A(carries) | A(test) | A(body))                      \
    /* (bool scalar, operands..); body, otherwise: (operands..) -> results..; perhaps a derivative */        \
    X(COND,       "cond",      -1, ANY,     CONTROL, 0, A(body) | A(otherwise) | A(derivative))              \
    /* Linear algebra is f32, f64, c64 or c128, and batched over equal leading axes. */                      \
    X(LU,         "lu",         1, INEXACT, LINALG, 0) /* any shape: (factors, i32 zero-based row swaps) */  \
    X(DET,        "det",        1, INEXACT, LINALG, 0)                                                       \
    X(SLOGDET,    "slogdet",    1, INEXACT, LINALG, 0) /* (sign, log) */                                     \
    X(SOLVE,      "solve",      2, INEXACT, LINALG, 0) /* (a[.., N, N], b[.., N, K]), as is the next */      \
    X(TRIANGULAR_SOLVE, "triangular_solve", 2, INEXACT, LINALG, 0, A(lower) | A(unit_diagonal))              \
    X(CHOLESKY,   "cholesky",   1, INEXACT, LINALG, 0) /* reads and gives the lower triangle */              \
    X(QR,         "qr",         1, INEXACT, LINALG, 0, A(complete)) /* (q, r) */                             \
    X(EIGH,       "eigh",       1, INEXACT, LINALG, 0, A(vectors)) /* of the lower triangle: w or (w, v) */  \
    X(SVD,        "svd",        1, INEXACT, LINALG, 0, A(vectors) | A(complete)) /* (s) or (s, u, vt) */     \
    /* Complex (w); with vectors, (w, right eigenvectors); if complete too, (w, right, left) */              \
    X(EIG,        "eig",        1, INEXACT, LINALG, 0, A(vectors) | A(complete))                             \
    /* The diagonal of lu, negated where rows were swapped: its product is the determinant. */               \
    X(PIVOTS,     "pivots",     1, INEXACT, LINALG, 0)                                                       \
    /* Library routines, which lower_linalg makes. Matrices are finite, not empty, and held transposed.      \
     * Each gives its operands as LAPACK overwrites them, then what is listed, then an i32: 0 on success. */ \
    X(GETRF,      "getrf",      1, INEXACT, LINALG, 0) /* one-based swaps */                                 \
    X(GESV,       "gesv",       2, INEXACT, LINALG, 0) /* one-based swaps */                                 \
    X(TRSM,       "trsm",       2, INEXACT, LINALG, 0, A(lower) | A(unit_diagonal))                          \
    X(POTRF,      "potrf",      1, INEXACT, LINALG, 0)                                                       \
    X(GEQRF,      "geqrf",      1, INEXACT, LINALG, 0) /* the scales of the reflections */                   \
    X(SYEVD,      "syevd",      1, INEXACT, LINALG, 0, A(vectors)) /* w */                                   \
    /* Of a matrix that is not wide: s, or s, u and v */                                                     \
    X(GESVD,      "gesvd",      1, INEXACT, LINALG, 0, A(vectors) | A(complete))                             \
    X(GEQP3,      "geqp3",      2, NUMBERS, LINALG, 0) /* (a, i32 one-based columns); as geqrf */            \
    /* w, then the right and left vectors, as for eig. For a real matrix, w is two rows of parts. */         \
    X(GEEV,       "geev",       1, INEXACT, LINALG, 0, A(vectors) | A(complete))                             \
    X(CUSTOM_CALL, "custom_call", -1, ANY,  CALL,  0, A(custom))                                             \
    X(ALL_REDUCE, "all_reduce", -1, ANY,    CALL,  0, A(combine)) /* a result for each operand */            \
    /* [length, ..], for a world of that size */                                                             \
    X(ALL_GATHER, "all_gather", 1, ANY,     CALL,  0, A(length))                                             \
    X(RANK,       "rank",       0, ANY,     CALL,  0) /* an i32 scalar */                                    \
    X(RESULT,     "result",     1, ANY,     MARK,  0, A(index)) /* one of its operand's several results */   \
    X(REINTERPRET, "reinterpret", 1, NUMBERS, MARK, 0, A(dtype) | A(shape)) /* the same bytes */             \
    X(BARRIER,    "barrier",    1, ANY,     MARK,  0)                                                        \
    X(STOP_GRADIENT, "stop_gradient", 1, ANY, MARK, 0)                                                       \
    /* The rest are the fuser's own, for attention. No program holds them. All have a dtype as for dot. */   \
    /* A dot that is computed anew wherever it is used */                                                    \
    X(SCORES,     "scores",     2, FLOATS,  DOT,   2, A(dtype))                                              \
    /* (x, v, factor): (softmax(x) * factor) @ v, then each row's greatest x, and its sum of exp(x - that) */ \
    X(ATTENTION,  "attention",  3, FLOATS,  DOT,   2, A(dtype))                                              \
    /* (x, v, bool scalar): x @ v, where x comes from scores. The bool says that every row saw a key. */     \
    X(STREAMED_DOT, "streamed_dot", 3, ANY, DOT, 2, A(dtype))

/* X(kind, name): every attribute. An op leaves zero those that it does not take. */
#define ATTRS(X)                                                                                             \
    X(DType, dtype) X(Combine, combine)                                                                      \
    X(Shape, shape) X(Shape, axes) X(Shape, starts) X(Shape, steps) X(Shape, sizes)                          \
    X(Shape, dilations) X(Shape, spacings)                                                                   \
    X(int, axis) X(int, index) X(int, batch) X(int, carries) X(int, scanned) X(int64_t, length)              \
    X(bool, reverse) X(bool, lower) X(bool, unit_diagonal) X(bool, complete) X(bool, vectors)                \
    X(Subgraph, body) X(Subgraph, test) X(Subgraph, otherwise) X(Data, data) X(Custom, custom)            \
    X(Derivative, derivative)
// clang-format on

#define OP_ENUM(id, ...) OP_##id,
typedef enum { OP_NONE, OPS(OP_ENUM) OP_COUNT } Op;
#undef OP_ENUM

typedef struct {
    const char *name;
    int arity, takes;
    OpClass class;
    int cost;
    uint32_t attrs; /* a bit for each Attr that it takes */
} OpInfo;

extern const OpInfo op_info[OP_COUNT];

Op op_named(const char *name); /* OP_NONE if there is none that a program may hold */

static inline OpClass op_class(Op op) { return op_info[op].class; }
static inline bool is_elementwise(Op op) { return op_class(op) == CLASS_EXACT || op_class(op) == CLASS_MATH; }

static inline bool streams_scores(Op op) { return op == OP_ATTENTION || op == OP_STREAMED_DOT; }

/* Whether a fused kernel can compute it. */
static inline bool is_fusible_op(Op op) {
    OpClass class = op_class(op);
    return is_elementwise(op) || class == CLASS_LEAF || class == CLASS_VIEW || class == CLASS_REDUCE ||
           (class == CLASS_DOT && !streams_scores(op));
}

/* How a reduce, cumulative, scatter or all_reduce joins elements. Sums and products of f16 and bf16 are
 * accumulated in f32 by the first two. */
typedef enum {
    COMBINE_NONE,
    COMBINE_SUM,
    COMBINE_PROD,
    COMBINE_MIN,
    COMBINE_MAX,
    COMBINE_AND,
    COMBINE_OR,
    COMBINE_ARGMIN,
    COMBINE_ARGMAX,
    COMBINE_SET,
    COMBINE_COUNT
} Combine;

const char *combine_name(Combine combine);
Combine combine_named(const char *name);             /* COMBINE_NONE if there is none */
Op combine_op(Combine combine);                      /* OP_ADD for a sum, OP_MIN for min and argmin, ... */
Bits combine_identity(Combine combine, DType dtype); /* of that op; a float sum's is +0 */

Bits combine_neutral(Combine combine, DType dtype); /* the same, but -0, which changes no float at all */

static inline bool is_arg_reduce(Combine c) { return c == COMBINE_ARGMIN || c == COMBINE_ARGMAX; }

typedef const struct Graph *Subgraph;
typedef const struct CustomDerivative *Derivative; /* see ir/custom.h */
typedef const void *Data;                          /* a constant's elements, row-major */
typedef const struct CustomCall {
    const char *name;
    xj_custom_function function;
    void *user;
    int result_count;
    const Type *results;
    uint64_t site; /* left 0 by its maker. graph_add numbers it, so that only copies of one call are shared */

    /* A call that a StableHLO module makes by name has a `config`, and `bound` in place of `function`. That
     * is NULL if nothing was bound to the name. */
    const char *config;
    size_t config_bytes; /* with its NUL */
    xj_host_function bound;
} *Custom;

#define ATTR_FIELD(kind, name) kind name;
typedef struct {
    ATTRS(ATTR_FIELD)
} Attrs;
#undef ATTR_FIELD

/* debug.print is a custom call of this name, which the runtime makes itself. In its `config`, each operand
 * takes the place of "{}", or a scalar that of a width and digits such as "{8.3f}". "{{" is a brace. */
#define PRINT_CALL "xjit_print"
bool is_print(const Attrs *attrs);

#define ATTR_ENUM(kind, name) ATTR_##name,
typedef enum { ATTRS(ATTR_ENUM) ATTR_COUNT } Attr;
#undef ATTR_ENUM

/* The C type of an attribute's field. */
typedef enum {
    HOLDS_DType,
    HOLDS_Combine,
    HOLDS_Shape,
    HOLDS_int,
    HOLDS_int64_t,
    HOLDS_bool,
    HOLDS_Subgraph,
    HOLDS_Data,
    HOLDS_Custom,
    HOLDS_Derivative
} AttrKind;

typedef struct {
    const char *name;
    AttrKind kind;
    size_t offset, size; /* of its field in Attrs */
} AttrInfo;

extern const AttrInfo attr_info[ATTR_COUNT];

int attr_named(const char *name); /* an Attr, or -1 */
static inline bool op_takes_attr(Op op, Attr attr) { return op_info[op].attrs >> attr & 1; }

static inline const void *attr_field(const Attrs *attrs, Attr attr) {
    return (const char *)attrs + attr_info[attr].offset;
}
