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

bool is_generated(const Target *target, Op op, Type type) {
    const Shape *a = &type.shape;
    Shape batch = batch_shape(a);
    if (target && target->gpu && op == OP_GEQRF)
        return row_count(a) * column_count(a) <=
               MIN(MAX_QR_ELEMENTS, shape_size(&batch) * QR_ELEMENTS_PER_MATRIX);
    bool has_kernel =
        op == OP_LU || op == OP_PIVOTS || op == OP_CHOLESKY || op == OP_SOLVE || op == OP_TRIANGULAR_SOLVE;
    if (!target || !has_kernel || row_count(a) != column_count(a)) return false;
    if (target->gpu && row_count(a) * WORKERS_PER_BLOCK * dtype_bytes(type.dtype) > target->shared_bytes)
        return false;
    bool in_lanes = !target->gpu && shape_size(&batch) >= MIN_BATCH_IN_LANES;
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

static void plan_householder(Planner *p, const Stored *stored, Type a, int64_t batch) {
    Householder h = {
        a.dtype,           batch, (int)column_count(&a.shape), (int)row_count(&a.shape), stored->results[0],
        stored->results[1]};
    plan_copy(p, h.matrices, stored->operands[0]);
    plan_zero(p, stored->results[2]);
    Builder *b = plan_begin_kernel(p);
    Launch launch = emit_householder(b, &h);
    launch.skeleton = "qr";
    launch.work = launch.flops = 2 * shape_size(&a.shape) * MIN(h.rows, h.columns);
    plan_end_kernel(p, b, launch);
}

void plan_linalg(Planner *p, const Stored *stored) {
    const Node *node = node_at(stored->graph, stored->id);
    Type a = type_of(stored->graph, node->args[0]);
    if (!is_generated(planner_target(p), node->op, a)) {
        plan_call(p, stored);
        return;
    }
    Shape batch = batch_shape(&a.shape);
    if (node->op == OP_GEQRF) {
        plan_householder(p, stored, a, shape_size(&batch));
        return;
    }
    Elimination e = {
        node->op,           a.dtype, shape_size(&batch), (int)row_count(&a.shape), stored->operands[0],
        stored->results[0], 0};
    if (node->arg_count == 1) {
        if (node->op == OP_LU) e.swaps = stored->results[1];
        plan_elimination(p, &e);
        return;
    }
    Substitution s = {.dtype = a.dtype,
                      .batch = e.batch,
                      .columns = column_count(node->shape),
                      .n = e.n,
                      .packed = node->op == OP_SOLVE,
                      .lower = node->attrs->lower,
                      .unit_diagonal = node->attrs->unit_diagonal,
                      .matrices = e.matrices,
                      .sides = stored->operands[1],
                      .result = stored->results[0]};
    if (s.packed) {
        e.op = OP_LU;
        e.result = s.matrices = plan_temporary(p, type_bytes(a.dtype, &a.shape));
        e.swaps = s.swaps = plan_temporary(p, e.batch * e.n * dtype_bytes(XJ_I32));
        plan_elimination(p, &e);
    }
    plan_substitution(p, &s);
}
