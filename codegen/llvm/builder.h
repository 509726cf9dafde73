/* A thin builder over LLVM-C: typed values, memory, loops and branches, the same for x86 and PTX. */
#pragma once

#include "ir/ops.h"
#include "runtime/plan.h"
#include "runtime/target.h"

/* One kernel in the making. */
typedef struct Builder Builder;

/* A scalar, a vector or a pointer. f16 and bf16 are held as their bits; a bool is a byte in memory. */
typedef struct {
    Builder *builder; /* NULL for a bare C number, which takes the type of the other operand */
    union {
        struct LLVMOpaqueValue *ref;
        int64_t whole; /* a bare number of type XJ_I64 */
        double real;   /* a bare number of type XJ_F64 */
    };
    DType type; /* of a pointer, that of its elements */
    int lanes;  /* 1 for a scalar or a pointer; 0 for NO_VAL */
} Val;

#define NO_VAL ((Val){0})
static inline bool val_exists(Val v) { return v.lanes > 0; }

const Target *builder_target(const Builder *b);
Arena *builder_arena(const Builder *b); /* lasts as long as the builder */

/* ---- Values ---- */

Val v_bits(Builder *b, DType type, Bits bits);
Val v_int(Builder *b, DType type, int64_t value);
Val v_real(Builder *b, DType type, double value);
Val v_steps(Builder *b, DType type, int lanes, int64_t step); /* 0, step, 2 * step, ... */

static inline Val val_itself(Val v) { return v; }
static inline Val val_whole(int64_t n) { return (Val){.whole = n, .type = XJ_I64, .lanes = 1}; }
static inline Val val_real(double x) { return (Val){.real = x, .type = XJ_F64, .lanes = 1}; }
#define VAL(x) _Generic((x), Val: val_itself, double: val_real, float: val_real, default: val_whole)(x)

/* The machine's own operations. An operand may be a C number; scalars are splat to meet vectors; of two
 * integer types, the wider wins. Floats are f32 or f64. Integer divisors must not be 0, nor shifts oversized;
 * v_min and v_max give `y` unless `x` is strictly beyond it. Adding 0 to an integer, multiplying it by 1,
 * and the like emit nothing. A quotient or a square root of floats may branch. */
Val v_unary(Op op, Val x);
Val v_binary(Op op, Val x, Val y);
Val val_fma(Val x, Val y, Val z);
Val val_select(Val test, Val yes, Val no);
#define v_neg(x) v_unary(OP_NEG, x)
#define v_abs(x) v_unary(OP_ABS, x)
#define v_not(x) v_unary(OP_NOT, x)
#define v_sqrt(x) v_unary(OP_SQRT, x)
#define v_add(x, y) v_binary(OP_ADD, VAL(x), VAL(y))
#define v_sub(x, y) v_binary(OP_SUB, VAL(x), VAL(y))
#define v_mul(x, y) v_binary(OP_MUL, VAL(x), VAL(y))
#define v_div(x, y) v_binary(OP_DIV, VAL(x), VAL(y))
#define v_rem(x, y) v_binary(OP_REM, VAL(x), VAL(y))
#define v_min(x, y) v_binary(OP_MIN, VAL(x), VAL(y))
#define v_max(x, y) v_binary(OP_MAX, VAL(x), VAL(y))
#define v_and(x, y) v_binary(OP_AND, VAL(x), VAL(y))
#define v_or(x, y) v_binary(OP_OR, VAL(x), VAL(y))
#define v_xor(x, y) v_binary(OP_XOR, VAL(x), VAL(y))
#define v_shl(x, y) v_binary(OP_SHL, VAL(x), VAL(y))
#define v_shr(x, y) v_binary(OP_SHR, VAL(x), VAL(y))
#define v_eq(x, y) v_binary(OP_EQ, VAL(x), VAL(y))
#define v_ne(x, y) v_binary(OP_NE, VAL(x), VAL(y))
#define v_lt(x, y) v_binary(OP_LT, VAL(x), VAL(y))
#define v_le(x, y) v_binary(OP_LE, VAL(x), VAL(y))
#define v_gt(x, y) v_lt(y, x)
#define v_ge(x, y) v_le(y, x)
#define v_fma(x, y, z) val_fma(VAL(x), VAL(y), VAL(z)) /* of integers too */
#define v_select(test, yes, no) val_select(test, VAL(yes), VAL(no))

/* Takes the fastest-moving coordinate off an index that is not negative. */
Val take_coordinate(Val *index, int64_t extent);

Val v_both(Val mask, Val other);  /* their `and`, where NO_VAL is true */
Val v_convert(Val x, DType type); /* as OP_CONVERT */
Val v_bitcast(Val x, DType type); /* the same bits; the lanes change if the width does */
Val v_splat(Val x, int lanes);    /* a vector stays as it is */
Val v_lane(Val x, int lane);      /* a scalar is each of its lanes */
Val v_lanes(Val x, int first, int count);
Val v_vector(const Val *scalars, int count);
Val v_shuffle(Val x, Val y, const int *picks, int count); /* picks index x's lanes, then y's */
Val v_join(const Val *parts, int count);                  /* equal vectors or scalars, end to end */
void v_transpose(Val *rows); /* a square of vectors, whose lanes are a power of two */
Val v_any(Val mask);         /* a scalar bool */
static inline Val v_unsigned_bits(Val x) { return v_bitcast(x, unsigned_like(x.type)); }

/* ---- Memory ---- */

/* A pointer to the buffer, good anywhere in the kernel. The first use makes it a parameter. A GPU loads
 * what is only ever ACCESS_READ through its read-only cache. */
Val v_buffer(Builder *b, BufferId buffer, DType type, AccessMode access);

/* From now on v_buffer gives `pointer` for this id, or if that is NO_VAL, a parameter again. */
void v_bind(Builder *b, BufferId buffer, Val pointer);

/* Uninitialised, 64-byte aligned (1024 on request of a GPU tile) memory, good anywhere in the kernel: on a
 * CPU the worker's own, on a GPU the block's shared memory. Each call gives new memory. */
Val v_scratch(Builder *b, DType type, int64_t count, int alignment);

/* A read-only table in the kernel's code. */
Val v_table(Builder *b, DType type, const void *data, int count);

Val v_pointer_at(Val pointer, Val offset);
#define v_at(pointer, offset) v_pointer_at(pointer, VAL(offset)) /* in elements */
Val v_pointer_to(Val pointer, DType type);                       /* the same address */

/* Consecutive elements. `alignment` counts elements: a GPU moves a vector in pieces of that many. `mask`
 * is NO_VAL, a scalar or a vector; lanes that it rules out touch no memory, and load as 0. */
Val v_load_masked(Val pointer, int lanes, int alignment, Val mask);
void v_store_masked(Val pointer, Val x, int alignment, Val mask);

/* The same, unmasked and aligned to the whole vector. */
static inline Val v_load(Val pointer, int lanes) { return v_load_masked(pointer, lanes, lanes, NO_VAL); }
static inline void v_store(Val pointer, Val x) { v_store_masked(pointer, x, x.lanes, NO_VAL); }

/* A volatile v_load of floats or integers. LLVM does not move it up beside its neighbours, where it would
 * need more registers; and on a GPU, a scalar one sees what other blocks have written. */
Val v_load_here(Val pointer, int lanes);

/* Each lane at its own offset. Every offset of a gather must be inside the buffer. */
Val v_gather(Val pointer, Val offsets);
void v_scatter(Val pointer, Val offsets, Val x, Val mask);

void v_prefetch(Val pointer); /* any address; nothing on a GPU */

/* The address of the map, which becomes a parameter after the buffers. It sets `parameter` itself. */
Val v_tensor_map(Builder *b, BufferId buffer, TensorMap map);

/* ---- Variables and control ---- */

/* A mutable value, which ends up in registers. It is set to `initial` where it is made. */
typedef struct {
    Val slot;
    int lanes;
} Var;

Var var_new(Val initial);
Val var_get(Var var);
void var_set(Var var, Val x);

Val loop_begin(Builder *b, Val from, Val to, Val step);
Val loop_end(Builder *b); /* returns NO_VAL */
void break_if(Val test);  /* leaves the innermost loop */
bool if_begin(Val test);  /* these return true and false, for IF */
void if_else(Builder *b);
bool if_end(Builder *b);
bool rare_begin(Val mask);

/* for (i = from; i < to; i += step), never unrolled by LLVM or ptxas. `i` has the widest type among the
 * Vals; of C numbers alone, i32 on a GPU where that fits, else i64. */
#define FOR_RANGE(b, i, from, to, step) \
    for (Val i = loop_begin(b, VAL(from), VAL(to), VAL(step)); val_exists(i); (i) = loop_end(b))

/* IF(b, test) { ...; if_else(b); ... }, where `test` is a scalar bool. */
#define IF(b, test) for (bool open_ = if_begin(test); open_; open_ = if_end(b))

/* Emits the block for when any lane of `mask` is set, which is expected to be seldom. The block must leave
 * the other lanes' results as they were, since targets differ in which elements share a vector. */
#define IF_RARE(b, mask) for (bool open_ = rare_begin(mask); open_; open_ = if_end(b))

/* A kernel is a number of independent tasks. On a CPU this loops over the i64 range that the call was
 * given; on a GPU it runs once, with the block's i32 index. */
Val tasks_begin(Builder *b);
Val tasks_end(Builder *b);
#define FOR_TASKS(b, task) for (Val task = tasks_begin(b); val_exists(task); (task) = tasks_end(b))
