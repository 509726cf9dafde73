/* Presents a kernel with a dot to the GEMM generators, and emits its operands and epilogue for them. */
#include "codegen/dot/common/dot.h"
#include "codegen/kernel/scope.h"

static Scope *scope_of_place(Builder *b, const Dot *dot, Place at, int row_axis, int column_axis,
                             bool along_column, int lanes) {
    Edge edge = at.inside ? EDGE_NEVER : EDGE_MAYBE;
    Scope *s = scope_at(scope_new(b, dot->kernel), DOT_BATCH, at.batch, 1, EDGE_NEVER);
    s = scope_at(s, row_axis, at.row, along_column ? 1 : lanes, edge);
    return scope_at(s, column_axis, at.column, along_column ? lanes : 1, edge);
}

Val dot_read(Builder *b, const Dot *dot, Side side, Place at, bool along_k, int lanes) {
    Scope *s = scope_of_place(b, dot, at, dot->sides[side].axis, dot->k_axis, along_k, lanes);
    Val x = v_splat(scope_value(s, dot->sides[side].value), lanes);
    return at.inside ? x : v_select(v_both(s->inside, s->outer->inside), x, v_bits(b, x.type, 0));
}

Val dot_matrix(Builder *b, const Dot *dot, Side side, Val batch) {
    const DotOperand *x = &dot->sides[side];
    Val zero = v_int(b, batch.type, 0);
    Scope *s = scope_of_place(b, dot, (Place){batch, zero, zero, true}, x->axis, dot->k_axis, true, 1);
    return scope_offsets(s, value_at(dot->kernel, x->unrounded)->args[0]).base;
}

Val dot_fetch(Builder *b, const Dot *dot, Side side, Place at, bool along_k, int lanes) {
    Scope *s = scope_of_place(b, dot, at, dot->sides[side].axis, dot->k_axis, along_k, lanes);
    return v_splat(scope_value(s, dot->sides[side].unrounded), lanes);
}

void dot_write(Builder *b, const Dot *dot, Place at, Val sums) {
    Scope *s = scope_of_place(b, dot, at, dot->sides[LHS].axis, dot->sides[RHS].axis, true, sums.lanes);
    scope_define(s, dot->sums, sums);
    FOR_EACH(store, dot->kernel->stores) scope_value(s, store->value);
    FOR_EACH(store, dot->kernel->stores) scope_store(s, store, NO_VAL);
    if (dot->planner) offer_overwrites(dot->planner, b, dot->kernel, NULL);
}

Kernel *dot_operand(const Dot *dot, Side side, bool along_k) {
    Copier c = copier_new(dot->kernel, kernel_new(dot->kernel->arena));
    int outer = dot->sides[side].axis;
    int axes[] = {DOT_BATCH, along_k ? outer : dot->k_axis, along_k ? dot->k_axis : outer};
    for (int i = 0; i < COUNT_OF(axes); i++)
        c.axes[axes[i]] = index_axis(c.to, kernel_add_axis(c.to, dot->kernel->extents[axes[i]]));
    copy_value(&c, dot->sides[side].value);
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

static DotOperand describe(const Kernel *k, Ref value, int outer, int k_axis) {
    bool rounded = value_at(k, value)->op == OP_ROUND_TF32;
    Ref ref = rounded ? value_at(k, value)->args[0] : value;
    const Value *v = value_at(k, ref);
    int along_k = strided_loads(k, ref, k_axis, NEW(k->arena, bool, k->values.count));
    int along_outer = strided_loads(k, ref, outer, NEW(k->arena, bool, k->values.count));
    DotOperand operand = {.along_k = along_k < along_outer || k->extents[outer] == 1,
                          .batched = v->axes & axis_bit(DOT_BATCH),
                          .cost = MAX(v->cost - 1, 0),
                          .axis = outer,
                          .value = value,
                          .unrounded = ref,
                          .strided = is_strided(k, v),
                          .rounded = rounded};
    if (!operand.strided) return operand;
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
    int k_axis = last_axis(sums->over | axis_bit(DOT_K));
    Dot dot = {k->extents[DOT_BATCH], k->extents[m_axis], k->extents[n_axis], k->extents[k_axis],
               .kernel = k,           .sums = ref,        .k_axis = k_axis,   .planner = p};
    dot.operand = value_at(k, sums->args[RHS])->dtype;
    dot.accumulator = sums->dtype;
    dot.precision = (xj_precision)sums->number;
    bool swapped = m_axis == DOT_N || axes_of(k, sums->args[LHS]) & axis_bit(n_axis) ||
                   axes_of(k, sums->args[RHS]) & axis_bit(m_axis);
    dot.sides[LHS] = describe(k, sums->args[swapped], m_axis, k_axis);
    dot.sides[RHS] = describe(k, sums->args[!swapped], n_axis, k_axis);
    FOR_EACH(store, k->stores) dot.epilogue_cost = MAX(dot.epilogue_cost, value_at(k, store->value)->cost);
    return dot;
}
