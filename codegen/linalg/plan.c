/* Plans a node of linear algebra as generated kernels or a library's call. */
#include "codegen/linalg/small.h"
#include "ir/linalg.h"

enum {
    MAX_GENERATED_SIZE = 32, /* on a GPU, a warp holds a matrix */
    MAX_SIZE_IN_LANES = 64,  /* on a CPU; OpenBLAS draws level near 80 on AVX2 */
    MIN_BATCH_IN_LANES = 8,
    QR_ELEMENTS_PER_MATRIX = 16384, /* a block each beats a loop over cuSOLVER up to this, times the batch */
    MAX_QR_ELEMENTS = 1 << 21,
};

bool is_generated(const Target *target, Op op, const Shape *a) {
    Shape batch = batch_shape(a);
    if (target && target->gpu && op == OP_GEQRF)
        return row_count(a) * column_count(a) <=
               MIN(MAX_QR_ELEMENTS, shape_size(&batch) * QR_ELEMENTS_PER_MATRIX);
    bool has_kernel =
        op == OP_LU || op == OP_PIVOTS || op == OP_CHOLESKY || op == OP_SOLVE || op == OP_TRIANGULAR_SOLVE;
    if (!target || !has_kernel || row_count(a) != column_count(a)) return false;
    bool in_lanes = !target->gpu && shape_size(&batch) >= MIN_BATCH_IN_LANES;
    return row_count(a) <= (in_lanes ? MAX_SIZE_IN_LANES : MAX_GENERATED_SIZE);
}

Val minus_product(Val x, Val y, Val z) {
    const Target *target = builder_target(x.builder);
    return target->fma || target->gpu ? v_fma(v_neg(y), z, x) : v_sub(x, v_mul(y, z));
}

/* Transposes a matrix that a vector holds row by row. */
static Val transposed(Val x, int rows) {
    int *picks = NEW(builder_arena(x.builder), int, x.lanes);
    for (int i = 0; i < x.lanes; i++) picks[i] = i % rows * (x.lanes / rows) + i / rows;
    return x.lanes == 2 ? x : v_shuffle(x, x, picks, x.lanes);
}

Val split_parts(Val interleaved) { return transposed(interleaved, interleaved.lanes / 2); }
Val interleave_parts(Val split) { return transposed(split, 2); }

Val pivot_divisor(const Elimination *e, Val pivot) {
    if (e->op == OP_CHOLESKY) return v_select(v_gt(pivot, 0.0), v_sqrt(pivot), __builtin_nan(""));
    return v_select(v_eq(pivot, 0.0), 1.0, pivot);
}

void note_if_not_finite(Var poison, Val x) { var_set(poison, v_add(var_get(poison), v_sub(x, x))); }
Val unless_poisoned(Val poison, Val x) { return v_select(v_eq(poison, 0.0), x, poison); }

static void plan_elimination(Planner *p, const Elimination *e) {
    Builder *b = plan_begin_kernel(p);
    Launch launch = planner_target(p)->gpu ? emit_elimination_gpu(b, e) : emit_elimination_cpu(b, e);
    launch.skeleton = e->op == OP_CHOLESKY ? "cholesky" : "lu";
    launch.work = e->batch * e->n * e->n * (e->n + 8);
    launch.flops = e->batch * e->n * e->n * e->n * (e->op == OP_CHOLESKY ? 1 : 2) / 3;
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
    if (!is_generated(planner_target(p), node->op, &a.shape)) {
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
