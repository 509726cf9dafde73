/* A fused kernel before it has loops: axes, shared values that depend on them, and stores. */
#pragma once

#include "codegen/llvm/builder.h"
#include "ir/graph.h"

/* A value's place in its kernel; 0 is no value. */
typedef int32_t Ref;

/* A value of kind VALUE_SUM. Every index is one, so that equal indices are equal Refs. */
typedef Ref Index;

enum { MAX_AXES = 64, MAX_LOOPS = 3 };

/* A reduction or an axis this short may be written out in full. So may a longer one where that saves storing
 * something for each pair, as the coordinates of points do. */
enum { SHORT_AXIS = 4, MAX_COORDINATES = 16 };

typedef uint64_t AxisSet;

static inline AxisSet axis_bit(int axis) { return (AxisSet)1 << axis; }
static inline int last_axis(AxisSet axes) { return MAX_AXES - 1 - __builtin_clzll(axes); }

#define FOR_AXES(axis, set)                     \
    for (int axis = 0; axis < MAX_AXES; axis++) \
        if ((set) & axis_bit(axis))

typedef enum {
    VALUE_SUM, /* `number` plus each of `args`, which are atoms, times its factor */

    /* The atoms of an index. */
    VALUE_AXIS,      /* the position along axis `number` */
    VALUE_QUOTIENT,  /* (an index that is never negative) / number */
    VALUE_REMAINDER, /* (likewise) % number */
    VALUE_CLAMP,     /* (an integer element), brought into [0, number] */

    /* Elements. */
    VALUE_CONSTANT, /* `number` is its bits */
    VALUE_NUMBER,   /* (index), converted */
    VALUE_WITHIN,   /* whether (index) is in [0, number) */
    VALUE_LOAD,     /* (index) into `buffer`, of `number` elements; past its ends, any value */
    VALUE_OP,
    VALUE_CHOICE,  /* (test, if true, if false), where only the one chosen is worth computing */
    VALUE_REDUCE,  /* (x), or (x, y) for a sum of products, or (x, position) for argmin and argmax */
    VALUE_DOT,     /* (left element, right element): what a GEMM accumulates, at the precision `number` */
    VALUE_REQUEST, /* node `number` at (coordinates), until the fuser has its `answer` */
} ValueKind;

typedef struct {
    ValueKind kind;
    DType dtype;
    Op op;
    xj_math math;
    Combine combine;
    BufferId buffer;
    int64_t number;
    AxisSet over; /* the axes that a reduce or dot folds */
    int count;
    const Ref *args;
    const int64_t *factors;

    /* These follow from the above. */
    AxisSet axes;     /* that it depends on */
    int64_t min, max; /* of an index or atom */
    int cost;         /* of computing it afresh, with nothing shared and reductions given */
    int level;        /* how many reductions must finish, one after another, before it is known */
    Ref answer;
} Value;

/* It happens once for each position along the axes of its index. */
typedef struct {
    BufferId buffer;
    Index index;
    Ref value;
} Store;

/* The axes of a kernel that has a dot, once it is fused. */
enum { DOT_BATCH, DOT_M, DOT_N, DOT_K, DOT_AXES };

typedef struct Kernel {
    Arena *arena;
    int axis_count;
    int64_t extents[MAX_AXES];
    AxisSet rows; /* the axes whose positions are independent; each other axis is in a loop within a row */
    VEC(Value) values; /* in dependency order; the first stands for no value */
    VEC(Store) stores;
    Map known;
} Kernel;

#define FOR_VALUES(ref, k) for (Ref ref = 1; ref < (k)->values.count; ref++)

/* The pointer stays readable as the kernel grows. */
static inline const Value *value_at(const Kernel *k, Ref ref) { return &k->values.at[ref]; }
static inline AxisSet axes_of(const Kernel *k, Ref ref) { return value_at(k, ref)->axes; }

/* Whether it is an element, and not an index or an atom of one. */
static inline bool is_element(const Value *v) { return v->dtype != XJ_DTYPE_DEFAULT; }

Kernel *kernel_new(Arena *arena);
int kernel_add_axis(Kernel *k, int64_t extent);
int64_t kernel_size(const Kernel *k, AxisSet axes); /* the product of their extents */
int kernel_cost(const Kernel *k, AxisSet axes);     /* of all the values that change along any of these */
Ref kernel_find(const Kernel *k, ValueKind kind);   /* the first such value, or 0 */

/* Adds a value as it is, or finds an equal one (hash-consing). */
Ref kernel_add(Kernel *k, Value value);

/* These fold what the ranges of indices decide. */
Ref value_constant(Kernel *k, DType dtype, Bits bits);
Ref value_number(Kernel *k, DType dtype, Index index);
Ref value_within(Kernel *k, Index index, int64_t count);
Ref value_load(Kernel *k, DType dtype, BufferId buffer, int64_t size, Index index);
Ref value_op(Kernel *k, Op op, DType dtype, xj_math math, const Ref *args);
Ref value_convert(Kernel *k, Ref x, DType dtype);
Ref value_choice(Kernel *k, Ref test, Ref yes, Ref no);
Ref value_reduce(Kernel *k, Combine combine, AxisSet over, Ref x, Ref second);

/* Copies what it is asked for from one kernel into another, simplifying as it goes. */
typedef struct {
    const Kernel *from;
    Kernel *to;
    Index axes[MAX_AXES];    /* what stands for each axis; the caller sets them */
    Ref *copies;             /* by Ref in `from`; set one beforehand to replace that value */
    const BufferId *buffers; /* if not NULL, what stands for each buffer */
} Copier;

Copier copier_new(const Kernel *from, Kernel *to);
void copier_keep_axes(Copier *c); /* gives `to` the same axes */
Ref copy_value(Copier *c, Ref ref);
void copy_store(Copier *c, const Store *store);
Kernel *copy_kernel(Copier *c); /* every store, and the rows; returns `to` */

/* A copy, in which buffers[b] stands for each buffer b, unless that is NULL. */
Kernel *kernel_with_buffers(Arena *arena, const Kernel *k, const BufferId *buffers);

/* Of its extents and values. */
Digest kernel_digest(const Kernel *k);
