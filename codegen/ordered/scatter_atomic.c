/* Scatters on a GPU whose result is the same in any order: those of integers, and min and max. */
#include "codegen/ordered/scatter.h"

#include <math.h>

enum {
    BLOCK = 512,
    MAX_TABLE_BYTES = 32 << 10,
    MIN_UPDATES = 16, /* for each element of a block's table, to repay clearing it and adding it in */
    BLOCKS_PER_MULTIPROCESSOR = 4,
};

bool has_atomics(const Scatter *s) {
    return dtype_bytes(s->dtype) >= 4 && !scatter_rounds(s) && s->combine != COMBINE_SET &&
           s->combine != COMBINE_PROD;
}

/* Floats that are not negative are ordered as their signed bits, and the others in reverse as their unsigned
 * bits. A NaN is given the sign that wins. One that was there before may have either, so an update first
 * looks, which also spares most of the atomics. */
static void join_extreme(const Scatter *s, Val to, Val x) {
    Builder *b = to.builder;
    bool is_max = s->combine == COMBINE_MAX;
    DType bits = signed_like(s->dtype), magnitude = unsigned_like(s->dtype);
    Val old = v_load(to, 1), worse = is_max ? v_lt(x, old) : v_gt(x, old);
    IF(b, v_and(v_eq(old, old), v_not(worse))) {
        x = v_select(v_eq(x, x), x, v_real(b, s->dtype, is_max ? NAN : -NAN));
        IF(b, v_ge(v_bitcast(x, bits), 0)) {
            gpu_atomic(is_max ? OP_MAX : OP_MIN, v_pointer_to(to, bits), v_bitcast(x, bits));
            if_else(b);
            gpu_atomic(is_max ? OP_MIN : OP_MAX, v_pointer_to(to, magnitude), v_bitcast(x, magnitude));
        }
    }
}

static void join_atomically(const Scatter *s, Val to, Val x) {
    if (is_float(s->dtype))
        join_extreme(s, to, x);
    else
        gpu_atomic(combine_op(s->combine), to, x);
}

/* A histogram: each block fills a table of its own in shared memory, and then joins that into the result. */
static void plan_shared_tables(Planner *p, const Scatter *s, int64_t blocks) {
    Builder *b = plan_begin_kernel(p);
    int64_t size = s->outer * s->rows * s->columns;
    int lanes = (int)common_divisor(s->count, 4);
    Val table = v_scratch(b, s->dtype, size, 0), identity = scatter_identity(b, s, s->dtype),
        zero = v_int(b, XJ_I32, 0);
    FOR_TASKS(b, task) {
        Val batch = task,
            first = v_fma(v_convert(take_coordinate(&batch, blocks), XJ_I64), BLOCK, gpu_thread(b));
        FOR_RANGE(b, i, gpu_thread(b), size, BLOCK) v_store(v_at(table, i), identity);
        gpu_barrier(b);
        FOR_RANGE(b, i, v_mul(first, lanes), s->count, blocks * BLOCK * lanes) {
            Val rows = scatter_rows(s, batch, i, lanes);
            FOR_RANGE(b, element, 0, s->outer * s->columns, 1) {
                Columns at;
                take_columns(s, element, 1, 1, &at);
                for (int lane = 0; lane < lanes; lane++) {
                    Val row = v_lane(rows, lane),
                        x = scatter_update(s, (Columns){batch, at.outer, at.column, 1}, v_add(i, lane));
                    IF(b, v_lt(row, s->rows))
                        join_atomically(
                            s, v_at(table, scatter_offset(s, (Columns){zero, at.outer, at.column}, row)), x);
                }
            }
        }
        gpu_barrier(b);
        Val result =
            v_at(v_buffer(b, s->result, s->dtype, ACCESS_UPDATE), v_mul(v_convert(batch, XJ_I64), size));
        FOR_RANGE(b, i, gpu_thread(b), size, BLOCK) {
            Val x = v_load(v_at(table, i), 1);
            IF(b, v_ne(x, identity)) join_atomically(s, v_at(result, i), x);
        }
    }
    Launch launch = scatter_launch(s, "with atomics, through a table for each block");
    launch.tasks = s->batches * blocks;
    launch.threads = BLOCK;
    plan_end_kernel(p, b, launch);
}

void plan_atomic_scatter(Planner *p, const Scatter *s) {
    int64_t blocks =
        MIN(s->count / MAX(MIN_UPDATES * s->rows, 4 * BLOCK),
            ceil_div(BLOCKS_PER_MULTIPROCESSOR * planner_target(p)->multiprocessors, s->batches));
    int64_t row_size = s->outer * s->columns;
    if (blocks && s->rows * row_size * dtype_bytes(s->dtype) <= MAX_TABLE_BYTES && row_size <= 4) {
        plan_shared_tables(p, s, blocks);
        return;
    }
    Workers w = workers_begin(p, s->batches * s->outer * s->count * s->columns);
    Columns at;
    Val i = take_columns(s, w.index, 1, s->count, &at), row = scatter_rows(s, at.batch, i, 1),
        x = scatter_update(s, at, i);
    IF(w.b, v_lt(row, s->rows)) join_atomically(s, scatter_target(s, at, row), x);
    workers_end(p, w, scatter_launch(s, "in place, with atomics"));
}
