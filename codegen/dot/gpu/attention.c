/* Streaming attention on tensor cores. A block takes its rows past the keys, a tile at a time. The scores
 * stay in registers, where they become the weights, and the left side of the last product. Tensor cores rest
 * while the weights are computed, so either several blocks share a multiprocessor, or the two halves of one
 * take turns. */
#include <math.h>

#include "codegen/dot/gpu/tensor.h"
#include "codegen/math/elementwise.h"

enum {
    THREADS_PER_ROW = 4,
    OTHER_REGISTERS = 44,
    MAX_STAGES = 4,
    MIN_LONG = 1024, /* keys: with fewer, a block that is alone spends too long in starting and ending */
};

typedef struct {
    int rows, keys, stages, resident;
    bool in_registers[MAX_SCORES]; /* each product's left side */
} AttentionConfig;

typedef struct {
    Builder *b;
    const Attention *a;
    AttentionConfig layout;
    Operand left[MAX_SCORES], right[MAX_SCORES], values;
    int shared_values; /* the product whose right side is the values too, or -1 */
    Ring fixed, ring;
    Fragments fragments[MAX_SCORES];
    Val batch, first_row;
    Scope *rows[2];
    Var greatest[2], total[2]; /* of this thread's two rows; the total, of its own columns */
    Var doubts;
    Sums *output;
} Stream;

static int padded(int64_t width, DType type) {
    return (int)round_up(width, TILE_LINE_BYTES / dtype_bytes(type));
}
static int line_bytes(int64_t width, Pieces pieces) {
    return pieces.count * padded(width, pieces.type) * dtype_bytes(pieces.type);
}
static int instructions(Operand x) { return (int)ceil_div(x.dot->k, instruction_depth(x.pieces.type)); }
static bool takes_turns(const Stream *s) { return s->layout.rows == 128; }

/* ---- The kernel ---- */

static void copy_keys(const Stream *s, Val key, Val end) {
    Val zero = v_int(s->b, XJ_I32, 0);
    Place corners[MAX_STAGED];
    for (int i = 0; i < s->ring.count; i++)
        corners[i] =
            i < s->a->count ? (Place){s->batch, key, .column = zero} : (Place){s->batch, zero, .column = key};
    ring_fill(&s->ring, corners, v_lt(key, end));
}

static void multiply_keys(const Stream *s, Sums **sums) {
    for (int i = 0, fixed = 0; i < s->a->count; i++) {
        bool in_registers = s->layout.in_registers[i];
        sums[i] = sums_like(s->output, s->layout.keys);
        tensor_multiply_pieces(sums[i], s->left[i].pieces, s->fixed.tiles[fixed],
                               in_registers ? &s->fragments[i] : NULL, s->ring.tiles[i],
                               instructions(s->left[i]));
        fixed += !in_registers;
    }
    for (int i = 0; i < s->a->count; i++) tensor_wait(sums[i], 0);
}

static void scale_output_row(const Stream *s, int row, Val scale) {
    for (int i = 0; i < s->output->count; i++)
        if (i / 2 % 2 == row) var_set(s->output->at[i], v_mul(var_get(s->output->at[i]), scale));
}

/* Turns one of this thread's rows into pieces of weights. A softmax also rescales what it has gathered. */
static void weigh_row(const Stream *s, Sums **sums, Val key, int row, Fragments *weights) {
    const Attention *a = s->a;
    int pairs = s->layout.keys / 8;
    Scope *scopes[MAX_SUMS / 4];
    Val x[MAX_SUMS / 4], before = var_get(s->greatest[row]), greatest = before, total = NO_VAL;
    for (int j = 0; j < pairs; j++) {
        Val own[MAX_SCORES];
        for (int i = 0; i < a->count; i++) {
            own[i] = sums_pair(sums[i], 4 * j + 2 * row);
            if (pieces_unscale(s->left[i].pieces) != 1)
                own[i] = v_mul(own[i], pieces_unscale(s->left[i].pieces));
        }
        scopes[j] = attention_keys(a, s->rows[row], v_add(key, sums_column(*sums, 4 * j)), own,
                                   a->values.k % s->layout.keys == 0);
        x[j] = attention_weights(a, scopes[j]);
        for (int lane = 0; a->totals && lane < 2; lane++)
            greatest =
                emit_elementwise(OP_MAX, (Val[]){greatest, v_lane(x[j], lane)}, XJ_F32, XJ_MATH_STRICT);
    }
    if (a->totals) greatest = gpu_fold(OP_MAX, greatest, THREADS_PER_ROW);
    for (int j = 0; j < pairs; j++) {
        if (a->totals) {
            x[j] = attention_power(x[j], greatest);
            total = j ? v_add(total, x[j]) : x[j];
            x[j] = attention_times_factor(a, scopes[j], x[j]);
        }
        fragments_set(weights, s->values.pieces, row, 2 * j / register_lanes(s->values.pieces.type), x[j]);
    }
    if (!a->totals) return;
    Val scale = attention_power(before, greatest);
    var_set(s->total[row], v_fma(var_get(s->total[row]), scale, v_add(v_lane(total, 0), v_lane(total, 1))));
    var_set(s->greatest[row], greatest);
    scale_output_row(s, row, scale);
}

static void multiply_values(const Stream *s, const Fragments *weights) {
    Pieces pieces = s->values.pieces;
    bool flushes = must_flush(pieces, s->a->values.k);
    Sums *sums = flushes ? sums_like(s->output, s->output->columns) : s->output;
    Tile values = s->ring.tiles[s->shared_values < 0 ? s->a->count : s->shared_values];
    values = (Tile){values.at, pieces.type, s->values.along_k, s->output->columns, s->layout.keys};
    tensor_multiply_pieces(sums, pieces, values, weights, values,
                           s->layout.keys / instruction_depth(pieces.type));
    tensor_wait(sums, 0);
    if (flushes) sums_flush(s->output, 0, sums, pieces);
}

/* A barrier in a loop that never repeats, since ptxas would move the arithmetic across a plain one. */
static void take_turn(Builder *b, Val key) {
    FOR_RANGE(b, once, 0, v_select(v_eq(key, -1), 2, 1), 1) gpu_barrier(b);
}

/* Halves take turns by keeping a barrier apart: one multiplies values, then keys, while the other weighs. */
static void stream_keys(Stream *s, Val begin, Val end) {
    Builder *b = s->b;
    int keys = s->layout.keys, ahead = s->layout.stages - 1;
    Val is_late = v_ge(s->output->row, 64);
    FOR_RANGE(b, key, begin, v_add(begin, ahead * keys), keys) copy_keys(s, key, end);
    if (takes_turns(s))
        IF(b, is_late) gpu_barrier(b);
    FOR_RANGE(b, key, begin, end, keys) {
        if (!takes_turns(s)) gpu_barrier(b);
        if (!takes_turns(s)) copy_keys(s, v_add(key, ahead * keys), end);
        ring_take(&s->ring, ahead);
        Sums *sums[MAX_SCORES];
        Fragments weights;
        multiply_keys(s, sums);
        if (takes_turns(s)) take_turn(b, key);
        if (s->a->totals && s->left->pieces.count > 1)
            var_set(s->doubts, v_or(var_get(s->doubts), sums_not_finite(*sums)));
        for (int row = 0; row < 2; row++) weigh_row(s, sums, key, row, &weights);
        if (takes_turns(s)) take_turn(b, key);
        if (takes_turns(s)) copy_keys(s, v_add(key, ahead * keys), end);
        multiply_values(s, &weights);
    }
    if (takes_turns(s))
        IF(b, v_not(is_late)) gpu_barrier(b);
}

static Val plain_score(const Stream *s, const Dot *dot, Val row, Val key) {
    Var sum = var_new(v_real(s->b, XJ_F32, 0));
    FOR_RANGE(s->b, k, 0, dot->k, 1) {
        Val x = dot_read(s->b, dot, LHS, (Place){s->batch, row, k, false}, true, 1);
        Val y = dot_read(s->b, dot, RHS, (Place){s->batch, key, k, true}, true, 1);
        var_set(sum, v_fma(v_convert(x, XJ_F32), v_convert(y, XJ_F32), var_get(sum)));
    }
    return var_get(sum);
}

/* By ordinary multiply-adds, which is slow. */
static Val plain_output(const Stream *s, Val row, Val column) {
    const Attention *a = s->a;
    Builder *b = s->b;
    Scope *line = attention_row(b, a, s->batch, row, false);
    Var greatest = var_new(v_real(b, XJ_F32, -INFINITY)), total = var_new(v_real(b, XJ_F32, 0)),
        output = var_new(var_get(total));
    FOR_RANGE(b, key, 0, a->values.k, 1) {
        Val sums[MAX_SCORES], scale = v_real(b, XJ_F32, 1);
        for (int i = 0; i < a->count; i++) sums[i] = plain_score(s, &a->scores[i], row, key);
        Scope *one = attention_keys(a, line, key, sums, true);
        Val weight = attention_weights(a, one), before = var_get(greatest), earlier = var_get(total);
        if (a->totals) {
            var_set(greatest, v_max(weight, before));
            Val both = attention_power(v_vector((Val[]){before, weight}, 2), var_get(greatest));
            var_set(total, v_fma(earlier, v_lane(both, 0), v_lane(both, 1)));
            Val damping = attention_damping(var_get(total));
            scale = v_mul(v_lane(both, 0), v_div(damping, attention_damping(earlier)));
            weight = attention_times_factor(a, one, v_mul(v_lane(both, 1), damping));
        }
        Val value =
            v_convert(dot_read(b, &a->values, RHS, (Place){s->batch, column, key, false}, false, 1), XJ_F32);
        var_set(output, v_fma(weight, value, v_mul(var_get(output), scale)));
        break_if(v_ne(var_get(output), var_get(output)));
    }
    return a->totals ? v_div(var_get(output), v_mul(var_get(total), attention_damping(var_get(total))))
                     : var_get(output);
}

static void redo_patch(const void *stream, const Patch *patch) {
    const Stream *s = stream;
    Val lane = gpu_lane(s->b);
    FOR_RANGE(s->b, row, 0, PATCH_ROWS, 1) {
        Val home = patch_at(patch, row, lane);
        IF(s->b, v_ne(v_mul(v_load(home, 1), 0.0), 0.0))
            v_store(home,
                    plain_output(s, v_add(v_add(s->first_row, patch->row), row), v_add(patch->column, lane)));
    }
}

static void write_vector(const void *stream, Val row, Val column, Val sums) {
    const Stream *s = stream;
    const Dot *dot = &s->a->values;
    bool inside = dot->m % s->layout.rows == 0 && dot->n == s->output->columns;
    dot_write(s->b, dot, (Place){s->batch, v_add(s->first_row, row), column, inside}, sums);
}

/* Pieces may not hold an operand, and a softmax's sums may not fit f32 until they are divided. */
static void write_output(const Stream *s) {
    const Attention *a = s->a;
    bool may_fail = s->values.pieces.count > 1 || s->left->pieces.count > 1 ||
                    (a->totals && s->values.pieces.type != XJ_F16);
    Val doubts = may_fail ? v_or(var_get(s->doubts), sums_not_finite(s->output)) : NO_VAL;
    for (int row = 0; a->totals && row < 2; row++) {
        Val total = gpu_fold(OP_ADD, var_get(s->total[row]), THREADS_PER_ROW);
        scale_output_row(s, row, v_div(1.0, total));
        Val own = v_add(s->first_row, sums_row(s->output, 2 * row));
        attention_store_row(a, s->batch, own, var_get(s->greatest[row]), total,
                            v_and(v_eq(sums_column(s->output, 0), 0), v_lt(own, a->values.m)));
    }
    sums_write(s->output, (Epilogue){s->ring.threads, 1, false, write_vector, doubts, redo_patch, s});
}

static void read_rows(Stream *s) {
    Builder *b = s->b;
    const Attention *a = s->a;
    bool inside = a->values.m % s->layout.rows == 0;
    Place corner = {s->batch, s->first_row, .column = v_int(b, XJ_I32, 0)};
    if (s->fixed.count) {
        ring_open(&s->fixed);
        ring_fill(&s->fixed, (Place[]){corner, corner}, v_int(b, XJ_BOOL, true));
    }
    for (int i = 0; i < a->count; i++) {
        int depth = group_depth(s->left[i]);
        FragmentReader reader = {s->left[i], s->output, s->batch, s->first_row,
                                 inside && a->scores[i].k % depth == 0};
        for (int group = 0; s->layout.in_registers[i] && group < instructions(s->left[i]); group++) {
            Val k = v_int(b, XJ_I32, (int64_t)group * depth), loads[GROUP_LOADS];
            group_fetch(&reader, k, loads);
            group_split(&reader, k, loads, &s->fragments[i], group);
        }
    }
    for (int row = 0; row < 2; row++)
        s->rows[row] =
            attention_row(b, a, s->batch, v_add(s->first_row, sums_row(s->output, 2 * row)), inside);
    if (s->fixed.count) ring_take(&s->fixed, 0);
}

/* Where a loop branches and only a wgmma reads a register, ptxas 13.0 takes it for dead once the first
 * iteration has waited, and overwrites it. A use after the loop keeps it. */
static void keep_fragments(const Stream *s) {
    Val all = v_int(s->b, XJ_U32, 0);
    for (int i = 0; i < s->a->count; i++)
        for (int piece = 0; s->layout.in_registers[i] && piece < s->left[i].pieces.count; piece++)
            for (int j = 0; j < 4 * instructions(s->left[i]); j++)
                all = v_xor(all, s->fragments[i].at[piece][j]);
    IF(s->b, v_eq(gpu_thread(s->b), 0)) v_store(v_scratch(s->b, XJ_U32, 1, 4), all);
}

static void emit_block(Stream *s, BufferId ranges, Val tile) {
    Builder *b = s->b;
    Val zero = v_real(b, XJ_F32, 0), range[2];
    bool may_repeat = s->a->totals && ranges;
    s->first_row = v_mul(tile, s->layout.rows);
    s->output = sums_new(b, XJ_F32, padded(s->a->values.n, s->values.pieces.type), true);
    s->doubts = var_new(v_int(b, XJ_BOOL, false));
    ring_open(&s->ring);
    read_rows(s);
    Val unseen = v_scratch(b, XJ_I32, 1, 64);
    if (may_repeat)
        IF(b, v_eq(gpu_thread(b), 0)) v_store(unseen, v_int(b, XJ_I32, 0));
    FOR_RANGE(b, attempt, 0, 1 + may_repeat, 1) {
        s->output = sums_like(s->output, s->output->columns);
        for (int row = 0; row < 2; row++)
            s->greatest[row] = var_new(v_real(b, XJ_F32, -INFINITY)), s->total[row] = var_new(zero);
        visible_range(b, s->a, ranges, tile, v_eq(attempt, 0), range);
        stream_keys(s, range[0], range[1]);
        if (!may_repeat) continue;
        gpu_barrier(b);
        IF(b, v_le(v_min(var_get(s->greatest[0]), var_get(s->greatest[1])), LEAST_SEEN_SCORE))
            gpu_atomic(OP_OR, unseen, VAL(1));
        gpu_barrier(b);
        break_if(v_eq(v_load(unseen, 1), 0));
    }
    keep_fragments(s);
    write_output(s);
}

/* ---- Choosing the layout ---- */

static bool choose_operands(const Target *target, Stream *s) {
    const Attention *a = s->a;
    for (int i = 0; i < a->count; i++) {
        Pieces pieces = pieces_for(target, a->scores[i].operand, a->scores[i].precision);
        if (!pieces.count || pieces.count == 2 || pieces.type == XJ_F64 || is_f8(pieces.type)) return false;
        s->left[i] = (Operand){&a->scores[i], LHS, pieces, true};
        s->right[i] = (Operand){&a->scores[i], RHS, pieces, true};
    }
    /* tf32 is not transposed; and a thread's sums are pairs, where its tf32 fragments would be single. */
    Pieces pieces = pieces_for(target, a->values.operand, a->values.precision);
    s->values =
        (Operand){&a->values, RHS, pieces, pieces.type == PIECE_TF32, pieces.type == PIECE_TF32 ? 2 : 0};
    return pieces.count && pieces.count != 2 && !is_f8(pieces.type);
}

/* A left side goes in registers if there are enough; its products then read half as much shared memory. */
static bool fit(const Target *target, const Stream *s, AttentionConfig *l) {
    const Attention *a = s->a;
    Pieces pieces = s->values.pieces;
    int threads = l->rows / 16 * WARP, output = padded(a->values.n, pieces.type) / 2;
    int weights = l->keys * pieces.count * dtype_bytes(pieces.type) / 8;
    int registers =
        MIN(MULTIPROCESSOR_REGISTERS / (threads * l->resident), THREAD_REGISTERS) - OTHER_REGISTERS - output -
        MAX(a->count * l->keys / 2 + weights / 2, weights + must_flush(pieces, a->values.k) * output);
    int room = shared_room(target, l->resident) - epilogue_bytes(XJ_F32, threads);
    int stage = s->shared_values < 0 ? l->keys * line_bytes(a->values.n, pieces) : 0;
    for (int i = 0; i < a->count; i++) {
        int each = 4 * instructions(s->left[i]), wanted = each * s->left[i].pieces.count,
            line = line_bytes(a->scores[i].k, s->left[i].pieces);
        l->in_registers[i] = each <= MAX_FRAGMENTS && wanted <= registers;
        registers -= l->in_registers[i] ? wanted : 0;
        room -= l->in_registers[i] ? 0 : l->rows * line;
        stage += l->keys * line;
    }
    int least = l->stages;
    l->stages = MIN(room / stage, MAX_STAGES);
    return registers >= 0 && l->stages >= least;
}

static bool choose_layout(const Target *target, Stream *s) {
    static const AttentionConfig choices[] = {{128, 128, 3, 1}, {128, 64, 3, 1}, {64, 64, 2, 3},
                                              {64, 64, 2, 2},   {64, 32, 2, 2},  {64, 64, 2, 1},
                                              {64, 32, 1, 1}};
    /* With several pieces, tensor cores have enough to do without turns. */
    bool is_long =
        target->sm_90a && s->values.pieces.count == 1 && s->a->values.k >= MIN_LONG && s->a->values.m > 64;
    for (int i = 0; i < COUNT_OF(choices); i++) {
        s->layout = choices[i];
        if ((is_long || !takes_turns(s)) && fit(target, s, &s->layout)) return true;
    }
    return false;
}

bool gpu_attention_streams(const Target *target, const Attention *a) {
    Stream s = {.a = a, .shared_values = -1};
    return choose_operands(target, &s) && choose_layout(target, &s);
}

void plan_gpu_attention(Planner *p, const Attention *a) {
    const Target *target = planner_target(p);
    Stream s = {.a = a, .shared_values = -1};
    const AttentionConfig *l = &s.layout;
    choose_operands(target, &s);
    Operand streamed[] = {s.right[0], s.right[1], s.values};
    streamed[a->count] = s.values;
    Packed packed[MAX_STAGED] = {0};
    plan_packing(p, streamed, a->count + 1, packed);
    for (int i = 0; i < a->count; i++)
        if (!s.values.along_k && packed_equal(&packed[i], &packed[a->count])) s.shared_values = i;
    REQUIRE(choose_layout(target, &s));

    s.ring = (Ring){NULL, l->stages, l->rows / 16 * WARP, target->sm_90a};
    s.fixed = (Ring){NULL, 1, s.ring.threads, s.ring.bulk};
    for (int i = 0; i < a->count; i++) {
        DType type = s.left[i].pieces.type;
        ring_add(&s.ring, (Tile){NO_VAL, type, true, l->keys, padded(a->scores[i].k, type)}, packed[i]);
        if (l->in_registers[i]) continue;
        plan_packing(p, &s.left[i], 1, &packed[i]);
        ring_add(&s.fixed, (Tile){NO_VAL, type, true, l->rows, padded(a->scores[i].k, type)}, packed[i]);
    }
    DType type = s.values.pieces.type;
    if (s.shared_values < 0)
        ring_add(&s.ring, (Tile){NO_VAL, type, s.values.along_k, padded(a->values.n, type), l->keys},
                 packed[a->count]);

    BufferId ranges = visible_keys(p, a, l->rows, l->keys);
    int64_t tiles = ceil_div(a->values.m, l->rows);
    s.b = s.ring.b = s.fixed.b = plan_begin_kernel(p);
    FOR_TASKS(s.b, task) { /* under a causal mask the last rows have the most to do, so they start first */
        s.batch = task;
        emit_block(&s, ranges, v_sub(tiles - 1, take_coordinate(&s.batch, tiles)));
    }
    Arena *arena = planner_arena(p);
    const char *method = arena_printf(arena, "%s on tensor cores in %dx%d tiles",
                                      pieces_name(arena, s.values.pieces), l->rows, l->keys);
    attention_end(p, s.b, a,
                  (Launch){.method = method,
                           .tasks = a->values.batch * tiles,
                           .threads = s.ring.threads,
                           .resident_blocks = l->resident,
                           .tensor_passes = pieces_passes(s.values.pieces)},
                  ranges);
}
