/* A matrix product on tensor cores. A block copies tiles of its operands' pieces through a ring of stages in
 * shared memory, some steps of k ahead of the one that it multiplies. */
#include "codegen/dot/gpu/fma.h"
#include "codegen/dot/gpu/tensor.h"
#include "codegen/llvm/gpu.h"

enum {
    MAX_STAGES = 4,
    MAX_TRUNCATED = 8192, /* of k: truncation then costs about 2e-5, far under a half's rounding */
    MIN_PART = 512,       /* of k */
    FIXED_DEPTH = 256,    /* a block's start and epilogue, or a second kernel, cost as much as this much k */
    EPILOGUE_LANES = 4,
};

typedef struct {
    Pieces pieces;
    int size[2]; /* rows and columns */
    int stages;
    bool flushes; /* whether each step is summed from zero, and added by ordinary instructions, which round */
    int64_t parts;
} TensorConfig;

typedef struct {
    TensorConfig layout;
    Tiling tiling;
    Packed packed[2];
    Task task;
    Val shared;
} TensorProduct;

static int thread_count(const TensorConfig *l) { return l->size[LHS] / 16 * WARP; }
static int step_depth(const TensorConfig *l) { return TILE_LINE_BYTES / dtype_bytes(l->pieces.type); }
static int side_bytes(const TensorConfig *l, Side side) {
    return l->pieces.count * l->size[side] * TILE_LINE_BYTES;
}
static int stage_bytes(const TensorConfig *l) { return side_bytes(l, LHS) + side_bytes(l, RHS); }

static int shared_bytes(const TensorConfig *l) {
    int sums = l->size[LHS] * (l->size[RHS] + SUMS_PADDING) * dtype_bytes(accumulator_dtype(l->pieces.type));
    return MAX(l->stages * stage_bytes(l), sums);
}

/* ---- The kernel ---- */

static Tile staged_tile(const TensorProduct *g, Val stage, Side side) {
    const TensorConfig *l = &g->layout;
    Val at = v_at(g->shared, v_add(v_mul(stage, stage_bytes(l)), side * side_bytes(l, LHS)));
    return (Tile){at, l->pieces.type, g->packed[side].along_k, l->size[side], step_depth(l)};
}

static void copy_piece(Builder *b, const TensorProduct *g, Val piece, Val stage, Val k) {
    IF(b, v_lt(k, g->task.k_end)) {
        for (Side side = LHS; side <= RHS; side++) {
            Place corner = {g->task.batch, side == LHS ? g->task.row : g->task.column, .column = k};
            tile_copy(b, staged_tile(g, stage, side), piece, &g->packed[side], corner,
                      thread_count(&g->layout));
        }
    }
}

/* Copies for a later step are issued between the first products, while the tensor cores have work in hand. */
static void multiply_step(Builder *b, const TensorProduct *g, Sums *sums, Val stage, Val later_stage,
                          Val later_k) {
    int count = g->layout.pieces.count;
    Tile lhs = staged_tile(g, stage, LHS), rhs = staged_tile(g, stage, RHS);
    if (count == 1) {
        tensor_multiply(b, sums, lhs, NULL, rhs);
        copy_piece(b, g, v_int(b, XJ_I32, 0), later_stage, later_k);
        return;
    }
    FOR_RANGE(b, pair, 0, pieces_products(g->layout.pieces), 1) {
        Val left, right;
        pieces_of_product(g->layout.pieces, pair, &left, &right);
        tensor_multiply(b, sums, tile_of_piece(lhs, left), NULL, tile_of_piece(rhs, right));
        IF(b, v_lt(pair, count)) copy_piece(b, g, pair, later_stage, later_k);
    }
}

static Sums *multiply_all(Builder *b, const TensorProduct *g) {
    const TensorConfig *l = &g->layout;
    /* A step that is still running as the next one starts keeps its stage. */
    int running = !l->flushes && tensor_is_asynchronous(builder_target(b), l->pieces.type);
    int ahead = l->stages - 1 - running, depth = step_depth(l);
    FOR_RANGE(b, stage, 0, ahead, 1) {
        FOR_RANGE(b, piece, 0, l->pieces.count, 1)
            copy_piece(b, g, piece, stage, v_add(g->task.k_begin, v_mul(stage, depth)));
        tile_copies_commit(b);
    }

    Sums *total = sums_new(b, g->tiling.dot->accumulator, l->size[RHS], false);
    Var stage = var_new(v_int(b, XJ_U32, 0));
    FOR_RANGE(b, k, g->task.k_begin, g->task.k_end, depth) {
        Val now = var_get(stage);
        Sums *sums = l->flushes ? sums_like(total, total->columns) : total;
        tile_copies_wait(b, l->pieces.type, ahead - 1);
        multiply_step(b, g, sums, now, v_rem(v_add(now, ahead), l->stages), v_add(k, ahead * depth));
        tile_copies_commit(b);
        tensor_wait(b, sums, running);
        for (int i = 0; l->flushes && i < total->count; i++)
            var_set(total->at[i], v_add(var_get(total->at[i]), var_get(sums->at[i])));
        var_set(stage, v_rem(v_add(now, 1), l->stages));
    }
    if (running) tensor_wait(b, total, 0);
    tile_copies_wait(b, l->pieces.type, 0);
    return total;
}

static void write_sums(Builder *b, const TensorProduct *g, Val sums) {
    const TensorConfig *l = &g->layout;
    int columns = l->size[RHS], across = columns / EPILOGUE_LANES;
    Val first = gpu_thread(b), column = v_mul(take_coordinate(&first, across), EPILOGUE_LANES);
    FOR_RANGE(b, row, first, l->size[LHS], thread_count(l) / across) {
        Val at = v_at(sums, v_add(v_mul(row, columns + SUMS_PADDING), column));
        tiling_write(b, &g->tiling, &g->task, row, column,
                     pieces_unscale(l->pieces, v_load(at, EPILOGUE_LANES), 2));
    }
}

static void emit_block(Builder *b, TensorProduct *g) {
    const TensorConfig *l = &g->layout;
    g->shared = v_scratch(b, XJ_U8, shared_bytes(l), TILE_ALIGNMENT);
    Val stored = v_pointer_to(g->shared, g->tiling.dot->accumulator);
    if (l->pieces.count == 1) {
        sums_store(multiply_all(b, g), stored, l->size[RHS]);
        gpu_barrier(b);
        write_sums(b, g, stored);
        return;
    }
    /* Pieces cannot stand for inf, NaN or the very largest numbers: a tile that met one is done again. */
    Val needs_fallback = v_scratch(b, XJ_I32, 1, 64);
    IF(b, v_eq(gpu_thread(b), 0)) v_store(needs_fallback, v_int(b, XJ_I32, 0));
    Sums *sums = multiply_all(b, g);
    IF(b, sums_not_finite(sums)) gpu_atomic(OP_OR, needs_fallback, v_int(b, XJ_I32, 1));
    sums_store(sums, stored, l->size[RHS]);
    gpu_barrier(b);
    IF(b, v_eq(v_load(needs_fallback, 1), 0)) {
        write_sums(b, g, stored);
        if_else(b);
        emit_fma_fallback(b, &g->tiling, &g->task, thread_count(l), g->shared);
    }
}

/* ---- Choosing the layout ---- */

/* Waves of blocks, times what a block multiplies and copies. */
static double estimated_time(const Target *target, const Dot *dot, const TensorConfig *l) {
    int rows = l->size[LHS], columns = l->size[RHS];
    int64_t waves = ceil_div(tile_count(dot, rows, columns) * l->parts, target->multiprocessors);
    int64_t depth = dot->k / l->parts + (l->parts > 1 ? 2 * FIXED_DEPTH : FIXED_DEPTH);
    return (double)waves * (double)depth * (rows * columns + 64 * (rows + columns));
}

static TensorConfig choose_layout(const Target *target, const Dot *dot, Pieces pieces) {
    static const int sizes[][2] = {{128, 256}, {128, 128}, {128, 64}, {64, 128}, {64, 64}};
    bool flushes = pieces.count > 1 || (pieces.type != XJ_F64 && dot->k > MAX_TRUNCATED);
    int room = target->shared_bytes - TILE_ALIGNMENT;
    TensorConfig best = {0};
    /* Flushing doubles the registers. In f64, two blocks of 64 rows share a multiprocessor, and one
     * multiplies while the other waits at its barrier: 10% faster than one of 128 on an H200. */
    int most_rows = pieces.type == XJ_F64 ? 64 : 128, most_columns = flushes ? 128 : 256;
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i][LHS] > most_rows || sizes[i][RHS] > most_columns) continue;
        TensorConfig l = {pieces, {sizes[i][0], sizes[i][1]}, .flushes = flushes};
        l.stages = MIN(room / stage_bytes(&l), MAX_STAGES);
        l.parts = MIN(target->multiprocessors / tile_count(dot, l.size[LHS], l.size[RHS]), dot->k / MIN_PART);
        l.parts = MAX(l.parts, 1);

        if (l.stages < (flushes ? 2 : 3) || shared_bytes(&l) > room) continue;
        if (!best.stages || estimated_time(target, dot, &l) < estimated_time(target, dot, &best)) best = l;
    }
    return best;
}

/* A policy that names a narrow format gets tensor cores unless the product is too small to fill an
 * instruction. Otherwise they have to earn their keep: packing costs as much as a hundred rows of ordinary
 * multiply-adds. */
static bool suits_tensor_cores(const Dot *dot) {
    bool named = is_half(dot->operand) || (dot->operand == XJ_F32 && rounds_operands(dot->precision));
    if (named || dot->operand == XJ_F64) return MAX(dot->m, dot->n) >= 32 && dot->k >= 16;
    double m = (double)dot->m, n = (double)dot->n, work = (double)dot->batch * m * n * (double)dot->k;
    return m * n / (m + n) >= 100 && dot->k >= 64 && work >= 4e8;
}

bool plan_tensor_product(Planner *p, const Dot *dot) {
    const Target *target = planner_target(p);
    Pieces pieces = pieces_for(target, dot->operand, dot->precision);
    if (!pieces.count || !suits_tensor_cores(dot)) return false;
    TensorProduct g = {.layout = choose_layout(target, dot, pieces)};
    const TensorConfig *l = &g.layout;
    if (!l->stages) return false;

    plan_packing(p, pieces, (Operand[]){{dot, LHS}, {dot, RHS}}, 2, g.packed);
    g.tiling = tiling_new(p, dot, l->size[LHS], l->size[RHS], step_depth(l), l->parts);
    Builder *b = plan_begin_kernel(p);
    FOR_TASKS(b, index) {
        g.task = tiling_task(b, &g.tiling, index);
        emit_block(b, &g);
        tiling_end_task(b, &g.tiling, &g.task, thread_count(l));
    }
    Arena *arena = planner_arena(p);
    const char *method = arena_printf(
        arena, "%s on tensor cores (%s) in %dx%d tiles", pieces_name(arena, pieces),
        tensor_is_asynchronous(target, pieces.type) ? "wgmma" : "mma.sync", l->size[LHS], l->size[RHS]);
    tiling_end(p, b, &g.tiling,
               (Launch){.method = method,
                        .threads = thread_count(l),
                        .resident_blocks = 1,
                        .tensor_passes = pieces_passes(pieces)});
    return true;
}
