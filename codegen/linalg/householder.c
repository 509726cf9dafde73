/* OP_GEQRF on a GPU, in place: a block for each column-major matrix, and a warp for each column in turn. The
 * result is packed as LAPACK's. cuBLAS's batched routine will not do, as its norms overflow and underflow. */
#include <math.h>

#include "codegen/linalg/small.h"
#include "codegen/llvm/gpu.h"
#include "ir/linalg.h"

enum { MAX_WARPS = 16, COLUMNS_PER_WARP = 4 };

/* I - scale v v', whose adjoint takes a column to `diagonal` and zeros. v is 1, then column * rescale *
 * inverse. */
typedef struct {
    DType dtype;
    int rows;
    Val k, column, one;
    Val scale, diagonal, rescale, inverse;
} Reflection;

/* This thread's share of the rows from `k` on. */
#define FOR_ROWS(b, i, k, rows) FOR_RANGE(b, i, v_add(k, gpu_lane(b)), rows, WARP)

/* A power of two that brings `largest` to where sums of squares neither overflow nor underflow. */
static Val rescaling(Val largest) {
    int range = largest.type == XJ_F32 ? 128 : 1024, safe = range * 5 / 16, shift = range - safe;
    Val down =
        v_select(v_gt(largest, ldexp(1, safe)), ldexp(1, -shift), v_real(largest.builder, largest.type, 1));
    return v_select(v_lt(largest, ldexp(1, -safe)), ldexp(1, shift), down);
}

static Reflection find_reflection(Builder *b, DType t, int rows, Val column, Val k) {
    Val zero = v_real(b, column.type, 0), one = number_of(t, v_real(b, column.type, 1));
    Var largest = var_new(number_of(t, zero)), squares = var_new(number_of(t, zero));
    FOR_ROWS(b, i, k, rows) var_set(largest, v_max(v_abs(number_load(t, column, i)), var_get(largest)));
    Reflection r = {t,   rows,
                    k,   column,
                    one, .rescale = rescaling(gpu_fold(OP_MAX, sum_of_parts(t, var_get(largest)), WARP))};
    FOR_ROWS(b, i, v_add(k, 1), rows) {
        Val x = v_mul(number_load(t, column, i), r.rescale);
        var_set(squares, v_fma(x, x, var_get(squares)));
    }
    Val given = number_load(t, column, k), head = v_mul(given, r.rescale);
    Val re = number_part(t, head, false), im = number_part(t, head, true);
    Val rest = v_fma(im, im, gpu_fold(OP_ADD, sum_of_parts(t, var_get(squares)), WARP)),
        needed = v_ne(rest, 0.0);
    Val norm = v_sqrt(v_fma(re, re, rest)), image = v_select(v_lt(re, 0.0), norm, v_neg(norm));
    Val step = v_sub(head, number_of(t, image));
    r.scale = v_select(needed, v_div(v_neg(step), image), 0.0);
    r.inverse = v_select(needed, number_divide(t, one, divisor_of(t, step)), 0.0);
    r.diagonal = v_select(needed, number_of(t, v_div(image, r.rescale)), given);
    return r;
}

static Val vector_at(const Reflection *r, Val i) {
    Val x = v_mul(number_load(r->dtype, r->column, i), r->rescale);
    return v_select(v_eq(i, r->k), r->one, number_times(r->dtype, x, r->inverse));
}

/* By the reflection's adjoint. */
static void reflect(Builder *b, const Reflection *r, Val column) {
    DType t = r->dtype;
    Var product = var_new(number_of(t, v_real(b, column.type, 0)));
    FOR_ROWS(b, i, r->k, r->rows)
        var_set(product, number_minus_product(t, var_get(product), v_neg(number_conj(t, vector_at(r, i))),
                                              number_load(t, column, i)));
    Val weight = number_times(t, gpu_fold(OP_ADD, var_get(product), WARP), number_conj(t, r->scale));
    FOR_ROWS(b, i, r->k, r->rows)
        v_store(number_at(t, column, i),
                number_minus_product(t, number_load(t, column, i), weight, vector_at(r, i)));
}

void plan_householder(Planner *p, const Stored *stored) {
    Type a = type_of(stored->graph, node_at(stored->graph, stored->id)->args[0]);
    DType t = a.dtype;
    int rows = (int)column_count(&a.shape), columns = (int)row_count(&a.shape);
    int warps = (int)MIN(MAX_WARPS, ceil_div(columns, COLUMNS_PER_WARP)), steps = MIN(rows, columns);
    plan_copy(p, stored->results[0], stored->operands[0]);
    plan_zero(p, stored->results[2]);
    Builder *b = plan_begin_kernel(p);
    FOR_TASKS(b, task) {
        Val index = v_convert(task, XJ_I64), warp = v_shr(gpu_thread(b), __builtin_ctz(WARP));
        Val matrix = number_at(t, v_buffer(b, stored->results[0], real_dtype(t), ACCESS_UPDATE),
                               v_mul(index, rows * columns));
        Val scales =
            number_at(t, v_buffer(b, stored->results[1], real_dtype(t), ACCESS_WRITE), v_mul(index, steps));
        FOR_RANGE(b, k, 0, steps, 1) {
            Reflection r = find_reflection(b, t, rows, number_at(t, matrix, v_mul(k, rows)), k);
            FOR_RANGE(b, j, v_add(v_add(k, warp), 1), columns, warps)
                reflect(b, &r, number_at(t, matrix, v_mul(j, rows)));
            gpu_barrier(b);
            FOR_RANGE(b, i, v_add(k, gpu_thread(b)), rows, warps * WARP)
                v_store(number_at(t, r.column, i), v_select(v_eq(i, k), r.diagonal, vector_at(&r, i)));
            IF(b, v_eq(gpu_thread(b), 0)) v_store(number_at(t, scales, k), r.scale);
        }
    }
    int64_t flops = 2 * shape_size(&a.shape) * steps;
    plan_end_kernel(p, b,
                    (Launch){"qr", "a matrix in each block", matrix_count(&a.shape), warps * WARP,
                             .work = flops, .flops = flops});
}
