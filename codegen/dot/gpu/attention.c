/* Streaming attention on tensor cores. A block takes 64 queries past the keys, 64 at a time. The scores stay
 * in registers, where they become the weights, and the left side of the second product. Each of the keys and
 * the values is copied while the other is in use, and several blocks share a multiprocessor, so one block's
 * exponentials run beside another's products. */
#include "codegen/dot/common/attention.h"

#include <math.h>

#include "codegen/dot/gpu/tensor.h"
#include "codegen/llvm/gpu.h"

enum { QUERIES, KEYS, VALUES, OPERANDS };
enum { TILE = 64, THREADS = 128, MAX_HEAD = 128, LANES = 4, THREADS_PER_ROW = 4 };

typedef struct {
    Builder *b;
    const Dot *scores, *values;
    Pieces pieces;
    Packed packed[OPERANDS];
    Tile tiles[OPERANDS];
    Val batch, first_row;
    Var greatest[2], total[2]; /* of this thread's two rows; the total, of its own columns */
    Var needs_fallback;        /* whether pieces could not stand for some score's operands */
    Sums *output;
} AttentionEmitter;

static int padded(int64_t width) { return (int)round_up(width, TILE); }

/* Several pieces may not hold an operand, and the sums of many bf16 values may not fit f32. */
static bool has_fallback(Pieces pieces) { return pieces.count > 1 || pieces.type == XJ_BF16; }

static Val read_wide(Builder *b, const Dot *dot, Side side, Place at, bool along_k, int lanes) {
    return v_convert(dot_read(b, dot, side, at, along_k, lanes), XJ_F32);
}

static int tiles_bytes(const Dot *scores, const Dot *values, Pieces pieces) {
    return pieces.count * TILE * (2 * padded(scores->k) + padded(values->n)) * dtype_bytes(pieces.type);
}

bool gpu_attention_streams(const Target *target, const Dot *scores, const Dot *values) {
    Pieces first = pieces_for(target, scores->operand, scores->precision);
    Pieces second = pieces_for(target, values->operand, values->precision);
    return is_half(first.type) && first.type == second.type && first.count == second.count &&
           MAX(scores->k, values->n) <= MAX_HEAD &&
           tiles_bytes(scores, values, first) + TILE_ALIGNMENT <= target->shared_bytes;
}

static void copy_operand(const AttentionEmitter *c, int operand, Val first) {
    Val zero = v_int(c->b, XJ_I32, 0);
    Place corner = {c->batch, operand == VALUES ? zero : first, .column = operand == VALUES ? first : zero};
    FOR_RANGE(c->b, piece, 0, c->pieces.count, 1)
        tile_copy(c->b, c->tiles[operand], piece, &c->packed[operand], corner, THREADS);
    tile_copies_commit(c->b);
}

static Sums *multiply_keys(const AttentionEmitter *c) {
    Sums *sums = sums_like(c->output, TILE);
    FOR_RANGE(c->b, pair, 0, pieces_products(c->pieces), 1) {
        Val left, right;
        pieces_of_product(c->pieces, pair, &left, &right);
        tensor_multiply(c->b, sums, tile_of_piece(c->tiles[QUERIES], left), NULL,
                        tile_of_piece(c->tiles[KEYS], right));
    }
    tensor_wait(c->b, sums, 0);
    return sums;
}

/* Registers cannot be indexed, so these products go by the weights' pieces. */
static Sums *multiply_values(const AttentionEmitter *c, Val (*weights)[TILE / 4]) {
    Sums *sums = sums_like(c->output, c->output->columns);
    for (int left = c->pieces.count - 1; left >= 0; left--) {
        int last = c->pieces.count - 1 - left;
        FOR_RANGE(c->b, pair, 0, last + 1, 1)
            tensor_multiply(c->b, sums, c->tiles[QUERIES], weights[left],
                            tile_of_piece(c->tiles[VALUES], v_sub(last, pair)));
    }
    tensor_wait(c->b, sums, 0);
    return sums;
}

/* Turns a tile's sums into pieces of weights, and sets what each row's earlier sums must be scaled by. */
static void weigh(const AttentionEmitter *c, const Sums *sums, Val key, Val (*weights)[TILE / 4],
                  Val scales[2]) {
    const Dot *dot = c->scores;
    for (int row = 0; row < 2; row++) {
        Val scores[TILE / 8], before = var_get(c->greatest[row]), greatest = before;
        for (int j = 0; j < TILE / 8; j++) {
            int index = 4 * j + 2 * row;
            Place at = {c->batch, v_add(c->first_row, sums_row(sums, index)),
                        v_add(key, sums_column(sums, index)), dot->m % TILE == 0 && dot->n % TILE == 0};
            scores[j] = attention_scores(c->b, dot, at, pieces_unscale(c->pieces, sums_pair(sums, index), 2));
            greatest = v_max(v_max(v_lane(scores[j], 0), v_lane(scores[j], 1)), greatest);
        }
        greatest = gpu_fold(OP_MAX, greatest, THREADS_PER_ROW);
        scales[row] = attention_weight(before, greatest);

        Val total = NO_VAL;
        for (int j = 0; j < TILE / 8; j++) {
            Val pair = attention_weight(scores[j], greatest), parts[MAX_PIECES];
            total = j ? v_add(total, pair) : pair;
            pieces_split(c->pieces, pair, parts);
            for (int i = 0; i < c->pieces.count; i++) weights[i][2 * j + row] = v_bitcast(parts[i], XJ_U32);
        }
        var_set(c->total[row],
                v_fma(var_get(c->total[row]), scales[row], v_add(v_lane(total, 0), v_lane(total, 1))));
        var_set(c->greatest[row], greatest);
    }
}

static void stream_keys(const AttentionEmitter *c) {
    Builder *b = c->b;
    copy_operand(c, QUERIES, c->first_row);
    copy_operand(c, KEYS, v_int(b, XJ_I32, 0));
    FOR_RANGE(b, key, 0, c->scores->n, TILE) {
        tile_copies_wait(b, c->pieces.type, 0);
        copy_operand(c, VALUES, key);
        Sums *sums = multiply_keys(c);
        if (c->pieces.count > 1)
            var_set(c->needs_fallback, v_or(var_get(c->needs_fallback), sums_not_finite(sums)));
        Val weights[MAX_PIECES][TILE / 4], scales[2];
        weigh(c, sums, key, weights, scales);

        tile_copies_wait(b, c->pieces.type, 0);
        IF(b, v_lt(v_add(key, TILE), c->scores->n)) copy_operand(c, KEYS, v_add(key, TILE));
        sums = multiply_values(c, weights);
        for (int i = 0; i < sums->count; i++)
            var_set(c->output->at[i],
                    v_fma(var_get(c->output->at[i]), scales[i / 2 % 2], var_get(sums->at[i])));
    }
    tile_copies_wait(b, c->pieces.type, 0);
}

/* One vector of the output by ordinary multiply-adds. It is slow, and only for a block that needs the
 * fallback. */
static Val attend_plainly(const AttentionEmitter *c, Place at) {
    Builder *b = c->b;
    Val zero = v_real(b, XJ_F32, 0);
    Var greatest = var_new(v_real(b, XJ_F32, -INFINITY)), total = var_new(zero),
        output = var_new(v_splat(zero, LANES));
    FOR_RANGE(b, key, 0, c->scores->n, 1) {
        Var sum = var_new(zero);
        FOR_RANGE(b, k, 0, c->scores->k, 1) {
            Val query = read_wide(b, c->scores, LHS, (Place){c->batch, at.row, k, false}, true, 1);
            var_set(sum, v_fma(query, read_wide(b, c->scores, RHS, (Place){c->batch, key, k, true}, true, 1),
                               var_get(sum)));
        }
        Val score = attention_scores(b, c->scores, (Place){c->batch, at.row, key, false}, var_get(sum));
        Val before = var_get(greatest);
        var_set(greatest, v_max(score, before));
        Val both = attention_weight(v_vector((Val[]){before, score}, 2), var_get(greatest));
        Val scale = v_lane(both, 0), weight = v_lane(both, 1);
        Val value = read_wide(b, c->values, RHS, (Place){c->batch, at.column, key, false}, false, LANES);
        Val earlier = var_get(total), now = v_fma(earlier, scale, weight), damping = attention_damping(now);
        scale = v_mul(scale, v_div(damping, attention_damping(earlier)));
        var_set(total, now);
        var_set(output, v_fma(v_mul(weight, damping), value, v_mul(var_get(output), scale)));
    }
    return v_div(var_get(output), v_mul(var_get(total), attention_damping(var_get(total))));
}

static void write_output(const AttentionEmitter *c, Val stored, Val needs_fallback) {
    Builder *b = c->b;
    const Dot *dot = c->values;
    int columns = c->output->columns;
    if (has_fallback(c->pieces)) {
        IF(b, v_or(var_get(c->needs_fallback), sums_not_finite(c->output)))
            gpu_atomic(OP_OR, needs_fallback, v_int(b, XJ_I32, 1));
    }
    Val totals[] = {gpu_fold(OP_ADD, var_get(c->total[0]), THREADS_PER_ROW),
                    gpu_fold(OP_ADD, var_get(c->total[1]), THREADS_PER_ROW)};
    sums_store(c->output, stored, columns);
    for (int row = 0; row < 2; row++) { /* each row's padding holds its total */
        Val at = v_at(stored, v_add(v_mul(sums_row(c->output, 2 * row), columns + SUMS_PADDING), columns));
        v_store_masked(at, totals[row], 1, v_eq(sums_column(c->output, 0), 0));
    }
    gpu_barrier(b);

    Val first = gpu_thread(b), column = v_mul(take_coordinate(&first, columns / LANES), LANES);
    FOR_RANGE(b, row, first, TILE, THREADS * LANES / columns) {
        Place at = {c->batch, v_add(c->first_row, row), column, dot->m % TILE == 0 && dot->n == columns};
        Val line = v_at(stored, v_mul(row, columns + SUMS_PADDING));
        Val sums = v_div(v_load(v_at(line, column), LANES), v_load(v_at(line, columns), 1));
        Var output = var_new(pieces_unscale(c->pieces, sums, 1));
        if (has_fallback(c->pieces)) {
            IF(b, v_ne(v_load(needs_fallback, 1), 0)) var_set(output, attend_plainly(c, at));
        }
        dot_write(b, dot, at, var_get(output));
    }
}

static void emit_block(AttentionEmitter *c, int shared_bytes) {
    Builder *b = c->b;
    Val shared = v_scratch(b, XJ_U8, shared_bytes, TILE_ALIGNMENT),
        needs_fallback = v_scratch(b, XJ_I32, 1, 64), next = shared;
    for (int i = 0; i < OPERANDS; i++) {
        c->tiles[i] =
            (Tile){next, c->pieces.type, c->packed[i].along_k, i == VALUES ? padded(c->values->n) : TILE,
                   i == VALUES ? TILE : padded(c->scores->k)};
        next = v_at(next, c->pieces.count * tile_bytes(c->tiles[i]));
    }
    for (int row = 0; row < 2; row++) {
        c->greatest[row] = var_new(v_real(b, XJ_F32, -INFINITY));
        c->total[row] = var_new(v_real(b, XJ_F32, 0));
    }
    c->output = sums_new(b, XJ_F32, c->tiles[VALUES].outer, true);
    c->needs_fallback = var_new(v_int(b, XJ_BOOL, false));
    IF(b, v_eq(gpu_thread(b), 0)) v_store(needs_fallback, v_int(b, XJ_I32, 0));
    stream_keys(c);
    write_output(c, v_pointer_to(shared, XJ_F32), needs_fallback);
}

void plan_gpu_attention(Planner *p, const Dot *scores, const Dot *values) {
    const Target *target = planner_target(p);
    AttentionEmitter c = {
        .scores = scores, .values = values, .pieces = pieces_for(target, scores->operand, scores->precision)};
    plan_packing(p, c.pieces, (Operand[]){{scores, LHS}, {scores, RHS}, {values, RHS}}, OPERANDS, c.packed);

    int output_bytes = TILE * (padded(values->n) + SUMS_PADDING) * dtype_bytes(XJ_F32);
    int shared_bytes = MAX(tiles_bytes(scores, values, c.pieces), output_bytes);
    int64_t row_tiles = ceil_div(scores->m, TILE);
    c.b = plan_begin_kernel(p);
    FOR_TASKS(c.b, task) {
        c.batch = wide_enough(task, scores, 0);
        c.first_row = v_mul(take_coordinate(&c.batch, row_tiles), TILE);
        emit_block(&c, shared_bytes);
    }
    Arena *arena = planner_arena(p);
    int resident = MIN(target->shared_bytes / (shared_bytes + TILE_ALIGNMENT), values->n > TILE ? 2 : 3);
    attention_end(p, c.b, scores, values,
                  (Launch){.method = arena_printf(arena, "%s on tensor cores", pieces_name(arena, c.pieces)),
                           .tasks = scores->batch * row_tiles,
                           .threads = THREADS,
                           .resident_blocks = resident,
                           .tensor_passes = pieces_passes(c.pieces)});
}
