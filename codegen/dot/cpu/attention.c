/* Streaming attention on a CPU. A task packs a block of keys and values that stays in L2, and takes its rows
 * past it a strip at a time, so the scores never leave L1. */
#include <math.h>

#include "codegen/dot/cpu/cpu.h"
#include "codegen/math/elementwise.h"

enum {
    BLOCK_BYTES = 256 << 10, /* of packed keys and values */
    MAX_KEYS = 512,
    MAX_ROWS = 512,
    MIN_ROWS = 48,   /* fewer would spend their time packing */
    MAX_BANDS = 256, /* of rows, each with its own range of keys */
};

typedef struct {
    Builder *b;
    const Attention *a;
    Microkernel first[MAX_SCORES], second;
    int64_t rows, keys, band; /* of a task; of a block; rows with one range */
    BufferId task_ranges, band_ranges;
    Val batch, first_row;
    Rows sums[MAX_SCORES]; /* of a strip; the first become its weights */
    Rows output;
    Val greatest, total; /* for each row */
} Stream;

static Val rounded(const Dot *values, Val x) {
    if (values->precision == XJ_PRECISION_TF32 && values->operand == XJ_F32)
        return emit_elementwise(OP_ROUND_TF32, &x, x.type, XJ_MATH_STRICT);
    return v_convert(v_convert(x, values->operand), x.type);
}

/* Turns row `i` of a strip into weights. A softmax also rescales what that row of the task has gathered. */
static void weigh_row(const Stream *s, Val i, Val row, Val first_key, Val keys) {
    Builder *b = s->b;
    const Attention *a = s->a;
    DType type = s->second.type;
    int lanes = s->first->lanes;
    if (s->first->columns % (2 * lanes) == 0) lanes *= 2; /* two vectors at once hide latency */
    bool inside = a->values.k % lanes == 0;
    Scope *line = attention_row(b, a, s->batch, v_add(s->first_row, row), true);
    Val weights = row_at(s->sums[0], i), before = v_load(v_at(s->greatest, row), 1), sums[MAX_SCORES];
    Var most = var_new(v_splat(before, lanes)), total = var_new(v_splat(v_real(b, type, 0), lanes));
    FOR_RANGE(b, key, 0, keys, lanes) {
        for (int j = 0; j < a->count; j++) sums[j] = v_load(v_at(row_at(s->sums[j], i), key), lanes);
        Val x = attention_weights(a, attention_keys(a, line, v_add(first_key, key), sums, inside));
        v_store(v_at(weights, key), a->totals ? x : rounded(&a->values, x));
        var_set(most, v_max(x, var_get(most)));
    }
    if (!a->totals) return;
    Val greatest = fold_vector(OP_MAX, var_get(most)), scale = attention_power(before, greatest);
    FOR_RANGE(b, key, 0, keys, lanes) {
        sums[0] = sums[1] = attention_power(v_load(v_at(weights, key), lanes), greatest);
        Val x =
            attention_times_factor(a, attention_keys(a, line, v_add(first_key, key), sums, inside), sums[0]);
        v_store(v_at(weights, key), rounded(&a->values, x));
        var_set(total, v_add(var_get(total), sums[0]));
    }
    v_store(v_at(s->greatest, row), greatest);
    Val earlier = v_load(v_at(s->total, row), 1),
        now = v_fma(earlier, scale, fold_vector(OP_ADD, var_get(total)));
    Val damping = attention_damping(now);
    v_store(v_at(s->total, row), now);
    FOR_RANGE(b, key, 0, keys, lanes)
        v_store(v_at(weights, key), v_mul(v_load(v_at(weights, key), lanes), damping));
    IF(b, v_ne(earlier, 0.0)) {
        scale = v_mul(scale, v_div(damping, attention_damping(earlier)));
        FOR_RANGE(b, column, 0, s->output.stride, s->second.lanes) {
            Val at = v_at(row_at(s->output, row), column);
            v_store(at, v_mul(v_load(at, s->second.lanes), scale));
        }
    }
}

static void stream_keys(const Stream *s, Val rows, Val may_skip) {
    Builder *b = s->b;
    const Attention *a = s->a;
    int strip_rows = s->second.rows, last_rows = (int)(a->values.m % strip_rows);
    Val zero = v_int(b, XJ_I64, 0), range[2], own[2];
    Strip first[MAX_SCORES],
        second = {s->sums[0], .rhs = panels_new(b, &s->second, s->keys, s->output.stride),
                  .last_rows = last_rows, .columns = v_int(b, XJ_I64, a->values.n),
                  .adds = v_int(b, XJ_BOOL, true)};
    Rows queries[MAX_SCORES];
    for (int j = 0; j < a->count; j++) {
        int64_t head = round_up(a->scores[j].k, 16);
        queries[j] = (Rows){v_scratch(b, s->second.type, s->rows * head, 64), head};
        first[j] = (Strip){.sums = s->sums[j],
                           .rhs = panels_new(b, &s->first[j], head, s->keys),
                           .last_rows = last_rows,
                           .depth = v_int(b, XJ_I64, a->scores[j].k)};
        pack_lhs(b, &a->scores[j], &s->first[j], (Place){s->batch, s->first_row, .column = zero}, rows,
                 first[j].depth, queries[j]);
    }
    visible_range(b, a, s->task_ranges, v_div(s->first_row, s->rows), may_skip, range);
    FOR_RANGE(b, key, range[0], range[1], s->keys) {
        Val keys = v_min(v_sub(range[1], key), s->keys);
        for (int j = 0; j < a->count; j++)
            pack_rhs(b, &a->scores[j], &s->first[j], (Place){s->batch, key, .column = zero}, first[j].depth,
                     keys, first[j].rhs);
        pack_rhs(b, &a->values, &s->second, (Place){s->batch, zero, .column = key}, keys, second.columns,
                 second.rhs);
        FOR_RANGE(b, row, 0, rows, strip_rows) {
            visible_range(b, a, s->band_ranges, v_div(v_add(s->first_row, row), s->band), may_skip, own);
            second.depth = v_min(v_sub(own[1], key), keys);
            second.rows = v_min(v_sub(rows, row), strip_rows);
            second.sums = rows_from(s->output, row);
            IF(b, v_gt(second.depth, 0)) {
                for (int j = 0; j < a->count; j++) {
                    first[j].rows = second.rows, first[j].columns = second.depth;
                    first[j].lhs = rows_from(queries[j], row);
                    multiply_strip(b, &s->first[j], &first[j]);
                }
                FOR_RANGE(b, i, 0, second.rows, 1) weigh_row(s, i, v_add(row, i), key, second.depth);
                multiply_strip(b, &s->second, &second);
            }
        }
    }
}

static void emit_task(Stream *s) {
    Builder *b = s->b;
    const Attention *a = s->a;
    DType type = s->second.type;
    int lanes = s->second.lanes;
    Val rows = v_min(v_sub(a->values.m, s->first_row), s->rows);
    int64_t stride = padded_stride(s->keys);
    for (int j = 0; j < a->count; j++)
        s->sums[j] = (Rows){v_scratch(b, type, s->second.rows * stride, 64), stride};
    s->output.stride = round_up(a->values.n, s->second.columns);
    s->output.at = v_scratch(b, type, s->rows * s->output.stride, 64);
    s->greatest = v_scratch(b, type, s->rows, 64);
    s->total = v_scratch(b, type, s->rows, 64);
    FOR_RANGE(b, attempt, 0, 1 + (a->totals && s->band_ranges), 1) {
        FOR_RANGE(b, row, 0, rows, 1) {
            v_store(v_at(s->greatest, row), v_real(b, type, -INFINITY));
            v_store(v_at(s->total, row), v_real(b, type, 0));
        }
        FOR_RANGE(b, i, 0, v_mul(rows, s->output.stride), lanes)
            v_store(v_at(s->output.at, i), v_splat(v_real(b, type, 0), lanes));
        stream_keys(s, rows, v_eq(attempt, 0));
        Var least = var_new(v_real(b, type, 0));
        FOR_RANGE(b, row, 0, rows, 1)
            var_set(least, v_min(v_load(v_at(s->greatest, row), 1), var_get(least)));
        break_if(v_gt(var_get(least), LEAST_SEEN_SCORE));
    }
    FOR_RANGE(b, row, 0, rows, 1) {
        Val total = v_load(v_at(s->total, row), 1), damped = v_mul(total, attention_damping(total));
        Place at = {s->batch, v_add(s->first_row, row), .inside = a->values.n % lanes == 0};
        if (a->totals)
            attention_store_row(a, at.batch, at.row, v_load(v_at(s->greatest, row), 1), total, NO_VAL);
        FOR_RANGE(b, column, 0, a->values.n, lanes) {
            at.column = column;
            Val sums = v_load(v_at(row_at(s->output, row), column), lanes);
            dot_write(b, &a->values, at, a->totals ? v_div(sums, damped) : sums);
        }
    }
}

void plan_cpu_attention(Planner *p, const Attention *a) {
    const Target *target = planner_target(p);
    const Dot *values = &a->values;
    Stream s = {.a = a, .second = microkernel_for(target, values)};
    s.second.rows = MIN(s.second.rows, microkernel_for(target, a->scores).rows);
    int64_t width = values->n, row_step = s.second.rows;
    for (int j = 0; j < a->count; j++) {
        s.first[j] = microkernel_for(target, &a->scores[j]);
        s.first[j].rows = s.second.rows;
        width += a->scores[j].k;
        row_step = MAX(row_step, row_multiple(&a->scores[j], &s.first[j]));
    }
    int64_t key_step = s.first->columns;
    while (key_step % s.second.lanes) key_step += s.first->columns;
    s.keys =
        even_piece(values->k, MIN(BLOCK_BYTES / (width * dtype_bytes(s.second.type)), MAX_KEYS), key_step);
    s.rows = even_piece(values->m, MAX_ROWS, row_step);
    while (values->batch * ceil_div(values->m, s.rows) < wanted_tasks(target) && s.rows >= 2 * MIN_ROWS)
        s.rows = round_up(ceil_div(s.rows, 2), row_step);
    s.band = round_up(ceil_div(values->m, MAX_BANDS), s.second.rows);
    s.band_ranges = visible_keys(p, a, s.band, key_step);
    /* In whole blocks, so that the bits do not depend on the tasks. */
    if (s.band_ranges) s.task_ranges = visible_keys(p, a, s.rows, s.keys);

    int64_t row_tiles = ceil_div(values->m, s.rows);
    s.b = plan_begin_kernel(p);
    FOR_TASKS(s.b, task) {
        s.batch = task;
        s.first_row = v_mul(take_coordinate(&s.batch, row_tiles), s.rows);
        emit_task(&s);
    }
    attention_end(p, s.b, a,
                  (Launch){.method = "multiply-adds on packed panels", .tasks = values->batch * row_tiles},
                  s.band_ranges);
}
