/* The entry to this folder, and what its kernels share. */
#include "codegen/ordered/ordered.h"

enum { WORKERS_PER_BLOCK = 128 };

static void plan_argsort(Planner *p, const Stored *stored) {
    const Node *node = node_at(stored->graph, stored->id), *x = node_at(stored->graph, node->args[0]);
    int64_t length = x->shape->dims[x->shape->rank - 1];
    plan_sort(p, &(Sort){.source = stored->operands[0],
                         .positions = stored->results[0],
                         .dtype = x->dtype,
                         .rows = shape_size(x->shape) / length,
                         .length = length,
                         .keep = node->attrs->length,
                         .reverse = node->attrs->reverse});
}

void plan_ordered(Planner *p, const Stored *node) {
    Op op = node_at(node->graph, node->id)->op;
    if (op == OP_SCATTER)
        plan_scatter(p, node);
    else if (op == OP_CUMULATIVE)
        plan_cumulative(p, node);
    else
        plan_argsort(p, node);
}

Workers workers_begin(Planner *p, int64_t count) {
    Builder *b = plan_begin_kernel(p);
    Val index = v_convert(tasks_begin(b), XJ_I64);
    if (planner_target(p)->gpu) {
        index = v_fma(index, WORKERS_PER_BLOCK, gpu_thread(b));
        if_begin(v_lt(index, count));
    }
    return (Workers){b, index, count};
}

void workers_end(Planner *p, Workers workers, Launch launch) {
    launch.tasks = workers.count;
    if (planner_target(p)->gpu) {
        if_end(workers.b);
        launch.threads = WORKERS_PER_BLOCK;
        launch.tasks = ceil_div(workers.count, WORKERS_PER_BLOCK);
    }
    tasks_end(workers.b);
    plan_end_kernel(p, workers.b, launch);
}

Vectors vectors_for(const Target *target, DType dtype, int64_t length, int64_t spacing) {
    int widest = target->vector_bytes / dtype_bytes(dtype);
    int64_t multiples = widest | length | spacing;
    int aligned = (int)(multiples & -multiples);
    int lanes = target->gpu ? aligned : (int)MIN(widest, power_of_two_at_least(length));
    return (Vectors){lanes, aligned, length % lanes != 0};
}

Val lanes_inside(Vectors v, Val left) {
    if (v.alignment >= v.lanes) return v_gt(left, 0);
    return v_lt(v_steps(left.builder, XJ_I32, v.lanes, 1), v_convert(v_min(left, v.lanes), XJ_I32));
}

/* Masked moves are slow on some processors, so whole vectors avoid them. */
Val load_vector(Vectors v, Val pointer, Val left) {
    Builder *b = pointer.builder;
    if (!v.ragged) return v_load_masked(pointer, v.lanes, v.alignment, NO_VAL);
    if (builder_target(b)->gpu) return v_load_masked(pointer, v.lanes, v.alignment, lanes_inside(v, left));
    Var x = var_new(v_splat(v_bits(b, pointer.type, 0), v.lanes));
    IF(b, v_ge(left, v.lanes)) {
        var_set(x, v_load_masked(pointer, v.lanes, 1, NO_VAL));
        if_else(b);
        var_set(x, v_load_masked(pointer, v.lanes, 1, lanes_inside(v, left)));
    }
    return var_get(x);
}

void store_vector(Vectors v, Val pointer, Val x, Val left) {
    Builder *b = pointer.builder;
    if (!v.ragged || builder_target(b)->gpu) {
        v_store_masked(pointer, x, v.alignment, v.ragged ? lanes_inside(v, left) : NO_VAL);
        return;
    }
    IF(b, v_ge(left, v.lanes)) {
        v_store_masked(pointer, x, 1, NO_VAL);
        if_else(b);
        v_store_masked(pointer, x, 1, lanes_inside(v, left));
    }
}
