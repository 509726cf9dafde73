/* Streaming attention on a CPU. A task packs a block of keys and values that stays in L2, and takes its
 * queries past it a strip at a time, so the scores never leave L1. */
#include "codegen/dot/common/attention.h"

#include <math.h>

#include "codegen/dot/cpu/cpu.h"

enum {
    BLOCK_BYTES = 256 << 10, /* of packed keys and values */
    MAX_KEYS = 512,
    MAX_ROWS = 512,
    MIN_ROWS = 48, /* fewer would spend their time packing */
};

typedef struct {
    Builder *b;
    const Dot *scores, *values;
    Microkernel first, second;
    int64_t rows, keys; /* of a task; of a block */
    Val batch, first_row;
    Rows output;
    Val greatest, total; /* for each row */
} Stream;

static Val fold_lanes(Op op, Val x) {
    while (x.lanes > 1) x = v_binary(op, v_lanes(x, 0, x.lanes / 2), v_lanes(x, x.lanes / 2, x.lanes / 2));
    return x;
}

static Val row_at(Rows rows, Val row) { return v_at(rows.at, v_mul(row, rows.stride)); }

/* Turns one row of a block's sums into weights, and rescales what the row has gathered so far. */
static void weigh_row(const Stream *s, Val sums, Val row, Val first_key, Val keys) {
    Builder *b = s->b;
    DType type = s->first.type;
    int lanes = s->first.lanes;
    if (s->keys % (2 * lanes) == 0) lanes *= 2; /* two vectors at once hide latency */
    Val before = v_load(v_at(s->greatest, row), 1);
    Var most = var_new(v_splat(before, lanes)), total = var_new(v_splat(v_real(b, type, 0), lanes));
    FOR_RANGE(b, key, 0, keys, lanes) {
        Place at = {s->batch, v_add(s->first_row, row), v_add(first_key, key), s->scores->n % lanes == 0};
        Val scores = attention_scores(b, s->scores, at, v_load_masked(v_at(sums, key), lanes, 1, NO_VAL));
        v_store_masked(v_at(sums, key), scores, 1, NO_VAL);
        var_set(most, v_max(scores, var_get(most)));
    }
    Val greatest = fold_lanes(OP_MAX, var_get(most)), scale = attention_weight(before, greatest);
    FOR_RANGE(b, key, 0, keys, lanes) {
        Val weights = attention_weight(v_load_masked(v_at(sums, key), lanes, 1, NO_VAL), greatest);
        v_store_masked(v_at(sums, key), v_convert(v_convert(weights, s->values->operand), type), 1, NO_VAL);
        var_set(total, v_add(var_get(total), weights));
    }
    v_store(v_at(s->greatest, row), greatest);
    Val earlier = v_load(v_at(s->total, row), 1),
        now = v_fma(earlier, scale, fold_lanes(OP_ADD, var_get(total)));
    Val damping = attention_damping(now);
    v_store(v_at(s->total, row), now);
    FOR_RANGE(b, key, 0, keys, lanes)
        v_store_masked(v_at(sums, key), v_mul(v_load_masked(v_at(sums, key), lanes, 1, NO_VAL), damping), 1,
                       NO_VAL);
    IF(b, v_gt(first_key, 0)) {
        scale = v_mul(scale, v_div(damping, attention_damping(earlier)));
        FOR_RANGE(b, column, 0, s->output.stride, s->second.lanes) {
            Val at = v_at(row_at(s->output, row), column);
            v_store(at, v_mul(v_load(at, s->second.lanes), scale));
        }
    }
}

static void stream_keys(const Stream *s, Val rows) {
    Builder *b = s->b;
    DType type = s->first.type;
    int64_t head = round_up(s->scores->k, 16), strip_rows = s->first.rows;
    Val zero = v_int(b, XJ_I64, 0);
    Rows queries = {v_scratch(b, type, s->rows * head, 64), head};
    Rows weights = {v_scratch(b, type, strip_rows * padded_stride(s->keys), 64), padded_stride(s->keys)};
    Strip first = {.sums = weights,
                   .rhs = panels_new(b, &s->first, head, s->keys),
                   .last_rows = (int)(s->scores->m % strip_rows),
                   .depth = v_int(b, XJ_I64, s->scores->k)};
    Strip second = {.lhs = weights,
                    .rhs = panels_new(b, &s->second, s->keys, s->output.stride),
                    .last_rows = first.last_rows,
                    .columns = v_int(b, XJ_I64, s->values->n)};
    pack_lhs(b, s->scores, s->first.lanes, (Place){s->batch, s->first_row, .column = zero}, rows, first.depth,
             queries);

    FOR_RANGE(b, key, 0, s->scores->n, s->keys) {
        first.columns = second.depth = v_min(v_sub(s->scores->n, key), s->keys);
        second.adds = v_gt(key, 0);
        pack_rhs(b, s->scores, s->first.lanes, (Place){s->batch, key, .column = zero}, first.depth,
                 first.columns, first.rhs);
        pack_rhs(b, s->values, s->second.lanes, (Place){s->batch, zero, .column = key}, second.depth,
                 second.columns, second.rhs);
        FOR_RANGE(b, row, 0, rows, strip_rows) {
            first.rows = second.rows = v_min(v_sub(rows, row), strip_rows);
            first.lhs = (Rows){row_at(queries, row), queries.stride};
            second.sums = (Rows){row_at(s->output, row), s->output.stride};
            multiply_strip(b, &s->first, &first);
            FOR_RANGE(b, i, 0, first.rows, 1)
                weigh_row(s, row_at(weights, i), v_add(row, i), key, first.columns);
            multiply_strip(b, &s->second, &second);
        }
    }
}

static void emit_task(Stream *s) {
    Builder *b = s->b;
    DType type = s->first.type;
    int lanes = s->second.lanes;
    Val rows = v_min(v_sub(s->scores->m, s->first_row), s->rows);
    s->output.stride = round_up(s->values->n, s->second.columns);
    s->output.at = v_scratch(b, type, s->rows * s->output.stride, 64);
    s->greatest = v_scratch(b, type, s->rows, 64);
    s->total = v_scratch(b, type, s->rows, 64);
    FOR_RANGE(b, row, 0, rows, 1) {
        v_store(v_at(s->greatest, row), v_real(b, type, -INFINITY));
        v_store(v_at(s->total, row), v_real(b, type, 0));
    }
    stream_keys(s, rows);
    FOR_RANGE(b, row, 0, rows, 1) {
        Val total = v_load(v_at(s->total, row), 1), damped = v_mul(total, attention_damping(total));
        FOR_RANGE(b, column, 0, s->values->n, lanes) {
            Val sums = v_div(v_load(v_at(row_at(s->output, row), column), lanes), damped);
            dot_write(b, s->values,
                      (Place){s->batch, v_add(s->first_row, row), column, s->values->n % lanes == 0}, sums);
        }
    }
}

void plan_cpu_attention(Planner *p, const Dot *scores, const Dot *values) {
    const Target *target = planner_target(p);
    Stream s = {.scores = scores, .values = values};
    s.first = microkernel_for(target, scores);
    s.second = microkernel_for(target, values);
    s.first.rows = s.second.rows = MIN(s.first.rows, s.second.rows);

    int64_t key_bytes = (scores->k + values->n) * dtype_bytes(s.first.type), key_step = s.first.columns;
    while (key_step % s.second.lanes) key_step += s.first.columns;
    s.keys = even_piece(scores->n, MIN(BLOCK_BYTES / key_bytes, MAX_KEYS), key_step);
    int64_t row_step = row_multiple(scores, &s.first);
    s.rows = even_piece(scores->m, MAX_ROWS, row_step);
    while (scores->batch * ceil_div(scores->m, s.rows) < wanted_tasks(target) && s.rows >= 2 * MIN_ROWS)
        s.rows = round_up(ceil_div(s.rows, 2), row_step);

    int64_t row_tiles = ceil_div(scores->m, s.rows);
    s.b = plan_begin_kernel(p);
    FOR_TASKS(s.b, task) {
        s.batch = task;
        s.first_row = v_mul(take_coordinate(&s.batch, row_tiles), s.rows);
        emit_task(&s);
    }
    attention_end(p, s.b, scores, values,
                  (Launch){.method = "multiply-adds on packed panels", .tasks = scores->batch * row_tiles});
}
