/* Plans a node of linear algebra as generated kernels or a library's call. */
#include "codegen/linalg/small.h"
#include "codegen/plan/workers.h"
#include "ir/linalg.h"

enum {
    MAX_GENERATED_SIZE = 32, /* on a GPU, a warp holds a matrix */
    MAX_SIZE_IN_LANES = 64,  /* on a CPU; OpenBLAS draws level near 80 on AVX2 */
    MIN_BATCH_IN_LANES = 8,
    QR_ELEMENTS_PER_MATRIX = 16384, /* a block each beats a loop over cuSOLVER up to this, times the batch */
    MAX_QR_ELEMENTS = 1 << 21,
};

int64_t matrix_count(const Shape *matrices) {
    Shape batch = batch_shape(matrices);
    return shape_size(&batch);
}

bool is_generated(const Target *target, Op op, Type type) {
    const Shape *a = &type.shape;
    if (target && target->gpu && op == OP_GEQRF)
        return row_count(a) * column_count(a) <=
               MIN(MAX_QR_ELEMENTS, matrix_count(a) * QR_ELEMENTS_PER_MATRIX);
    bool has_kernel =
        op == OP_LU || op == OP_PIVOTS || op == OP_CHOLESKY || op == OP_SOLVE || op == OP_TRIANGULAR_SOLVE;
    if (!target || !has_kernel || row_count(a) != column_count(a)) return false;
    if (target->gpu && row_count(a) * WORKERS_PER_BLOCK * dtype_bytes(type.dtype) > target->shared_bytes)
        return false;
    bool in_lanes = !target->gpu && matrix_count(a) >= MIN_BATCH_IN_LANES;
    return row_count(a) <= (in_lanes ? MAX_SIZE_IN_LANES : MAX_GENERATED_SIZE);
}

Divisor pivot_divisor(const Elimination *e, Val pivot) {
    DType t = e->dtype;
    Val real = number_part(t, pivot, false),
        one = number_of(t, v_splat(v_real(real.builder, real.type, 1), real.lanes));
    if (e->op == OP_CHOLESKY)
        return (Divisor){NO_VAL, v_select(v_gt(real, 0.0), v_sqrt(real), __builtin_nan(""))};
    return divisor_of(t, v_select(v_eq(for_both_parts(t, number_size(t, pivot)), 0.0), one, pivot));
}

static void plan_elimination(Planner *p, const Elimination *e) {
    Builder *b = plan_begin_kernel(p);
    Launch launch = planner_target(p)->gpu ? emit_elimination_gpu(b, e) : emit_elimination_cpu(b, e);
    launch.skeleton = e->op == OP_CHOLESKY ? "cholesky" : "lu";
    int64_t count = e->batch * (is_complex(e->dtype) ? 4 : 1); /* as real matrices */
    launch.work = count * e->n * e->n * (e->n + 8);
    launch.flops = count * e->n * e->n * e->n * (e->op == OP_CHOLESKY ? 1 : 2) / 3;
    plan_end_kernel(p, b, launch);
}

void plan_linalg(Planner *p, const Stored *stored) {
    const Node *node = node_at(stored->graph, stored->id);
    Type a = type_of(stored->graph, node->args[0]);
    Elimination e = {node->op, a.dtype, matrix_count(&a.shape), (int)row_count(&a.shape),
                     stored->operands[0]};
    if (!is_generated(planner_target(p), node->op, a)) {
        plan_call(p, stored);
    } else if (node->op == OP_GEQRF) {
        plan_householder(p, stored);
    } else if (node->op == OP_TRIANGULAR_SOLVE) {
        plan_substitution(p, stored, e.matrices, 0);
    } else if (node->op == OP_SOLVE) {
        e.op = OP_LU;
        e.result = plan_temporary(p, type_bytes(a.dtype, &a.shape));
        e.swaps = plan_temporary(p, e.batch * e.n * dtype_bytes(XJ_I32));
        plan_elimination(p, &e);
        plan_substitution(p, stored, e.result, e.swaps);
    } else {
        e.result = stored->results[0];
        if (node->op == OP_LU) e.swaps = stored->results[1];
        plan_elimination(p, &e);
    }
}
