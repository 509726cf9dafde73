/* Presents a kernel with a dot to the GEMM generators, and emits its operands and epilogue for them. */
#include "codegen/dot/common/dot.h"
#include "codegen/kernel/scope.h"

typedef struct FusedDot {
    Planner *planner; /* NULL if no output may take the place of an input */
    const Kernel *kernel;
    Ref sums, operands[2], unrounded[2];
    int outer_axes[2], k_axis;
} FusedDot;

static Scope *scope_of_place(Builder *b, const Dot *dot, Place at, int row_axis, int column_axis,
                             bool along_column, int lanes) {
    Edge edge = at.inside ? EDGE_NEVER : EDGE_MAYBE;
    Scope *s = scope_at(scope_new(b, dot->fused->kernel), DOT_BATCH, at.batch, 1, EDGE_NEVER);
    s = scope_at(s, row_axis, at.row, along_column ? 1 : lanes, edge);
    return scope_at(s, column_axis, at.column, along_column ? lanes : 1, edge);
}

Val dot_read(Builder *b, const Dot *dot, Side side, Place at, bool along_k, int lanes) {
    Scope *s = scope_of_place(b, dot, at, dot->fused->outer_axes[side], dot->fused->k_axis, along_k, lanes);
    Val x = v_splat(scope_value(s, dot->fused->operands[side]), lanes);
    return at.inside ? x : v_select(v_both(s->inside, s->outer->inside), x, v_bits(b, x.type, 0));
}

Val dot_matrix(Builder *b, const Dot *dot, Side side, Val batch) {
    const FusedDot *f = dot->fused;
    Val zero = v_int(b, batch.type, 0);
    Scope *s =
        scope_of_place(b, dot, (Place){batch, zero, zero, true}, f->outer_axes[side], f->k_axis, true, 1);
    return scope_offsets(s, value_at(f->kernel, f->unrounded[side])->args[0]).base;
}

Val dot_fetch(Builder *b, const Dot *dot, Side side, Place at, bool along_k, int lanes) {
    Scope *s = scope_of_place(b, dot, at, dot->fused->outer_axes[side], dot->fused->k_axis, along_k, lanes);
    return v_splat(scope_value(s, dot->fused->unrounded[side]), lanes);
}

void dot_write(Builder *b, const Dot *dot, Place at, Val sums) {
    const FusedDot *f = dot->fused;
    Scope *s = scope_of_place(b, dot, at, f->outer_axes[LHS], f->outer_axes[RHS], true, sums.lanes);
    scope_define(s, f->sums, sums);
    FOR_EACH(store, f->kernel->stores) scope_value(s, store->value);
    FOR_EACH(store, f->kernel->stores) scope_store(s, store, NO_VAL);
    if (f->planner) offer_overwrites(f->planner, b, f->kernel, NULL);
}

Kernel *dot_operand(const Dot *dot, Side side, bool along_k) {
    const FusedDot *f = dot->fused;
    Copier c = copier_new(f->kernel, kernel_new(f->kernel->arena));
    int axes[] = {DOT_BATCH, along_k ? f->outer_axes[side] : f->k_axis,
                  along_k ? f->k_axis : f->outer_axes[side]};
    for (int i = 0; i < COUNT_OF(axes); i++)
        c.axes[axes[i]] = index_axis(c.to, kernel_add_axis(c.to, f->kernel->extents[axes[i]]));
    copy_value(&c, f->operands[side]);
    return c.to;
}

/* How badly the accesses under a value suit lanes along an axis. */
static int strided_loads(const Kernel *k, Ref ref, int axis, bool *seen) {
    const Value *v = value_at(k, ref);
    if (seen[ref]) return 0;
    seen[ref] = true;
    int count = v->kind == VALUE_LOAD && llabs(index_stride(k, v->args[0], axis)) > 1;
    for (int i = 0; i < v->count; i++) count += strided_loads(k, v->args[i], axis, seen);
    return count;
}

static bool is_strided(const Kernel *k, const Value *v) {
    if (v->kind != VALUE_LOAD) return false;
    const Value *index = value_at(k, v->args[0]);
    for (int i = 0; i < index->count; i++) {
        const Value *atom = value_at(k, index->args[i]);
        if (atom->kind != VALUE_AXIS && (atom->kind == VALUE_CLAMP || atom->axes != axis_bit(DOT_BATCH)))
            return false;
    }
    return index->min >= 0 && index->max < v->number;
}

static DotOperand describe(const Kernel *k, Ref ref, int outer, int k_axis) {
    const Value *v = value_at(k, ref);
    int along_k = strided_loads(k, ref, k_axis, NEW(k->arena, bool, k->values.count));
    int along_outer = strided_loads(k, ref, outer, NEW(k->arena, bool, k->values.count));
    DotOperand operand = {.along_k = along_k < along_outer || k->extents[outer] == 1,
                          .batched = v->axes & axis_bit(DOT_BATCH),
                          .cost = MAX(v->cost - 1, 0)};
    if (!is_strided(k, v)) return operand;
    operand.strided = true;
    operand.buffer = v->buffer;
    const Value *index = value_at(k, v->args[0]);
    operand.offset = index->number;
    for (int i = 0; i < index->count; i++) {
        const Value *atom = value_at(k, index->args[i]);
        if (atom->axes != axis_bit(DOT_BATCH)) continue;
        operand.batch_order +=
            digest((int64_t[]){index->args[i], index->factors[i]}, 2 * sizeof(int64_t)).low;
        operand.offset += MIN(index->factors[i], 0) * atom->max;
        operand.matrices += llabs(index->factors[i]) * atom->max;
        operand.batch_stride = common_divisor(operand.batch_stride, index->factors[i]);
    }
    operand.matrices = operand.matrices / MAX(operand.batch_stride, 1) + 1;
    operand.outer_stride = index_factor(k, v->args[0], outer);
    operand.k_stride = index_factor(k, v->args[0], k_axis);
    return operand;
}

Dot describe_dot(Planner *p, const Kernel *k, Ref ref, int m_axis, int n_axis) {
    const Value *sums = value_at(k, ref);
    FusedDot *f = NEW(k->arena, FusedDot, 1);
    *f = (FusedDot){p, k, ref, .outer_axes = {m_axis, n_axis},
                    .k_axis = last_axis(sums->over | axis_bit(DOT_K))};
    Dot dot = {k->extents[DOT_BATCH],
               k->extents[m_axis],
               k->extents[n_axis],
               k->extents[f->k_axis],
               value_at(k, sums->args[RHS])->dtype,
               sums->dtype,
               (xj_precision)sums->number,
               .fused = f};
    bool swapped = m_axis == DOT_N || axes_of(k, sums->args[LHS]) & axis_bit(n_axis) ||
                   axes_of(k, sums->args[RHS]) & axis_bit(m_axis);
    for (Side side = LHS; side <= RHS; side++) {
        const Value *x = value_at(k, f->operands[side] = sums->args[side != swapped]);
        f->unrounded[side] = x->op == OP_ROUND_TF32 ? x->args[0] : f->operands[side];
        dot.sides[side] = describe(k, f->unrounded[side], f->outer_axes[side], f->k_axis);
        dot.sides[side].rounded = x->op == OP_ROUND_TF32;
    }
    FOR_EACH(store, k->stores) dot.epilogue_cost = MAX(dot.epilogue_cost, value_at(k, store->value)->cost);
    return dot;
}
