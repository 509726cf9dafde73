/* Forward and back substitution. A right-hand side is solved in scratch, by one thread of a GPU or one lane
 * of a CPU's vector; the lanes of a vector share a matrix. */
#include "codegen/linalg/small.h"
#include "codegen/llvm/gpu.h"
#include "codegen/plan/workers.h"
#include "ir/linalg.h"

typedef struct {
    Builder *b;
    DType dtype;
    int n;
    int64_t columns; /* right-hand sides for each matrix */
    BufferId matrices, swaps;
    int lanes, width; /* `width` counts the lanes' parts */
    int stride;       /* from one unknown to the next */
    Val unknowns, matrix;
    Var poison;
} Solver;

static Val unknown(const Solver *v, Val i) { return v_at(v->unknowns, v_mul(i, v->stride)); }

static void apply_swaps(const Solver *v, Val swaps) {
    FOR_RANGE(v->b, i, 0, v->n, 1) {
        Val other = unknown(v, v_load(v_at(swaps, i), 1)), x = v_load(other, v->width);
        v_store(other, v_load(unknown(v, i), v->width));
        v_store(unknown(v, i), x);
    }
}

static void substitute(const Solver *v, bool lower, bool unit_diagonal) {
    DType t = v->dtype;
    int n = v->n;
    FOR_RANGE(v->b, step, 0, n, 1) {
        Val i = lower ? step : v_sub(n - 1, step), row = number_at(t, v->matrix, v_mul(i, n));
        Var rest = var_new(v_load(unknown(v, i), v->width));
        FOR_RANGE(v->b, earlier, 0, step, 1) {
            Val j = lower ? earlier : v_sub(n - 1, earlier), factor = number_load(t, row, j);
            var_set(rest, number_minus_product(t, var_get(rest), factor, v_load(unknown(v, j), v->width)));
            if (!v->swaps) note_if_not_finite(v->poison, sum_of_parts(t, v_sub(factor, factor)));
        }
        if (!unit_diagonal) {
            Divisor diagonal = divisor_of(t, number_load(t, row, i));
            note_if_not_finite(v->poison, v_select(v_eq(diagonal.size, 0.0), __builtin_inf(), diagonal.size));
            var_set(rest, number_divide(t, var_get(rest), diagonal));
        }
        v_store(unknown(v, i), var_get(rest));
    }
}

/* Solves for the columns of one matrix's right-hand sides from `column` on, one for each lane. */
static void solve_columns(Solver *v, const Stored *stored, Val matrix, Val column) {
    const Attrs *attrs = node_at(stored->graph, stored->id)->attrs;
    DType t = v->dtype, part = real_dtype(t);
    int parts = dtype_parts(t);
    Val first_row = v_mul(matrix, v->n), start = v_add(v_mul(first_row, v->columns), column);
    Val sides = number_at(t, v_buffer(v->b, stored->operands[1], part, ACCESS_READ), start);
    Val result = number_at(t, v_buffer(v->b, stored->results[0], part, ACCESS_WRITE), start);
    Val mask = NO_VAL;
    if (v->columns % v->lanes)
        mask = v_lt(v_steps(v->b, XJ_I32, v->width, 1),
                    v_convert(v_mul(v_sub(v->columns, column), parts), XJ_I32));
    v->matrix = number_at(t, v_buffer(v->b, v->matrices, part, ACCESS_READ), v_mul(first_row, v->n));
    v->poison = var_new(v_real(v->b, part, 0));

    FOR_RANGE(v->b, i, 0, v->n, 1) {
        Val x = v_load_masked(number_at(t, sides, v_mul(v_convert(i, XJ_I64), v->columns)), v->width, parts,
                              mask);
        v_store(unknown(v, i), is_complex(t) ? split_parts(x) : x);
    }
    if (v->swaps) {
        apply_swaps(v, v_at(v_buffer(v->b, v->swaps, XJ_I32, ACCESS_READ), first_row));
        substitute(v, true, true);
    }
    substitute(v, attrs->lower, attrs->unit_diagonal);
    FOR_RANGE(v->b, i, 0, v->n, 1) {
        Val x = unless_poisoned(t, var_get(v->poison), v_load(unknown(v, i), v->width));
        v_store_masked(number_at(t, result, v_mul(v_convert(i, XJ_I64), v->columns)),
                       is_complex(t) ? interleave_parts(x) : x, parts, mask);
    }
}

void plan_substitution(Planner *p, const Stored *stored, BufferId matrices, BufferId swaps) {
    enum { CPU_REGISTERS = 2 }; /* hide the fma's latency */
    const Target *target = planner_target(p);
    const Node *node = node_at(stored->graph, stored->id);
    Solver v = {NULL, node->dtype, (int)row_count(node->shape), column_count(node->shape), matrices, swaps};
    int widest = target->gpu ? 1 : CPU_REGISTERS * target->vector_bytes / dtype_bytes(v.dtype);
    v.lanes = (int)power_of_two_at_least(MIN(widest, v.columns));
    v.width = v.lanes * dtype_parts(v.dtype);
    v.stride = v.width * (target->gpu ? WORKERS_PER_BLOCK : 1);
    int64_t per_matrix = ceil_div(v.columns, v.lanes);

    Workers w = workers_begin(p, matrix_count(node->shape) * per_matrix);
    v.b = w.b;
    v.unknowns = v_scratch(v.b, real_dtype(v.dtype), (int64_t)v.n * v.stride, 128);
    if (target->gpu) v.unknowns = number_at(v.dtype, v.unknowns, gpu_thread(v.b));
    Val matrix = w.index, column = v_mul(take_coordinate(&matrix, per_matrix), v.lanes);
    solve_columns(&v, stored, matrix, column);

    int64_t flops = shape_size(node->shape) * v.n * (swaps ? 2 : 1) * (is_complex(v.dtype) ? 4 : 1);
    const char *method = target->gpu ? "a right-hand side in each thread" : "a right-hand side in each lane";
    workers_end(p, w, (Launch){"substitute", method, .work = 4 * flops, .flops = flops});
}
