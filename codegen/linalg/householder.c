/* OP_GEQRF on a GPU, in place: a block for each matrix, and a warp for each column in turn. cuBLAS's batched
 * routine will not do, as its norms overflow and underflow. */
#include <math.h>

#include "codegen/linalg/small.h"
#include "codegen/llvm/gpu.h"

enum { MAX_WARPS = 16, COLUMNS_PER_WARP = 4 };

/* I - scale v v', which takes a column to `diagonal` and zeros. v is 1, then column * rescale * inverse. */
typedef struct {
    Val k, column;
    Val scale, diagonal, rescale, inverse;
} Reflection;

/* This thread's share of the rows from `k` on. */
#define FOR_ROWS(b, i, k, rows) FOR_RANGE(b, i, v_add(k, v_and(gpu_thread(b), WARP - 1)), rows, WARP)

/* A power of two that brings `largest` to where sums of squares neither overflow nor underflow. */
static Val rescaling(Val largest) {
    int range = largest.type == XJ_F32 ? 128 : 1024, safe = range * 5 / 16, shift = range - safe;
    Val down =
        v_select(v_gt(largest, ldexp(1, safe)), ldexp(1, -shift), v_real(largest.builder, largest.type, 1));
    return v_select(v_lt(largest, ldexp(1, -safe)), ldexp(1, shift), down);
}

static Reflection find_reflection(Builder *b, const Householder *h, Val column, Val k) {
    Var largest = var_new(v_real(b, h->dtype, 0)), squares = var_new(v_real(b, h->dtype, 0));
    FOR_ROWS(b, i, k, h->rows) var_set(largest, v_max(v_abs(v_load(v_at(column, i), 1)), var_get(largest)));
    Reflection r = {.k = k, .column = column, .rescale = rescaling(gpu_fold(OP_MAX, var_get(largest), WARP))};
    FOR_ROWS(b, i, v_add(k, 1), h->rows) {
        Val x = v_mul(v_load(v_at(column, i), 1), r.rescale);
        var_set(squares, v_fma(x, x, var_get(squares)));
    }
    Val below = gpu_fold(OP_ADD, var_get(squares), WARP), needed = v_ne(below, 0.0);
    Val given = v_load(v_at(column, k), 1), head = v_mul(given, r.rescale),
        norm = v_sqrt(v_fma(head, head, below));
    Val image = v_select(v_lt(head, 0.0), norm, v_neg(norm));
    r.scale = v_select(needed, v_div(v_sub(image, head), image), 0.0);
    r.inverse = v_select(needed, v_div(1.0, v_sub(head, image)), 0.0);
    r.diagonal = v_select(needed, v_div(image, r.rescale), given);
    return r;
}

static Val vector_at(const Reflection *r, Val i) {
    return v_select(v_eq(i, r->k), 1.0, v_mul(v_mul(v_load(v_at(r->column, i), 1), r->rescale), r->inverse));
}

static void reflect(Builder *b, const Householder *h, const Reflection *r, Val column) {
    Var product = var_new(v_real(b, h->dtype, 0));
    FOR_ROWS(b, i, r->k, h->rows)
        var_set(product, v_fma(vector_at(r, i), v_load(v_at(column, i), 1), var_get(product)));
    Val weight = v_mul(gpu_fold(OP_ADD, var_get(product), WARP), r->scale);
    FOR_ROWS(b, i, r->k, h->rows)
        v_store(v_at(column, i), minus_product(v_load(v_at(column, i), 1), weight, vector_at(r, i)));
}

Launch emit_householder(Builder *b, const Householder *h) {
    int warps = (int)MIN(MAX_WARPS, ceil_div(h->columns, COLUMNS_PER_WARP)), steps = MIN(h->rows, h->columns);
    FOR_TASKS(b, task) {
        Val index = v_convert(task, XJ_I64), warp = v_shr(gpu_thread(b), __builtin_ctz(WARP));
        Val matrix =
            v_at(v_buffer(b, h->matrices, h->dtype, ACCESS_UPDATE), v_mul(index, h->rows * h->columns));
        Val scales = v_at(v_buffer(b, h->scales, h->dtype, ACCESS_WRITE), v_mul(index, steps));
        FOR_RANGE(b, k, 0, steps, 1) {
            Reflection r = find_reflection(b, h, v_at(matrix, v_mul(k, h->rows)), k);
            FOR_RANGE(b, j, v_add(v_add(k, warp), 1), h->columns, warps)
                reflect(b, h, &r, v_at(matrix, v_mul(j, h->rows)));
            gpu_barrier(b);
            FOR_RANGE(b, i, v_add(k, gpu_thread(b)), h->rows, warps * WARP)
                v_store(v_at(r.column, i), v_select(v_eq(i, k), r.diagonal, vector_at(&r, i)));
            IF(b, v_eq(gpu_thread(b), 0)) v_store(v_at(scales, k), r.scale);
        }
    }
    return (Launch){.method = "a matrix in each block", .tasks = h->batch, .threads = warps * WARP};
}
