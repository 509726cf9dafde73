/* A matrix product on a CPU. A task packs its columns of the right side, a block of k at a time, into panels
 * that stay in L2, and runs strips of the left side's rows past them. Each block is summed from zero, so the
 * bits depend on the blocks of k, never on the tiles or the threads. */
#include "codegen/dot/cpu/cpu.h"
#include "codegen/llvm/x86.h"

enum {
    MAX_DEPTH = 512, /* of a block of k: a strip of the left side then stays in L1 */
    MAX_ROWS = 768,  /* in a tile: packing is then 1% of the work */
    MIN_ROWS = 48,   /* fewer would spend their time packing */
    MAX_COLUMNS = 256,
    FEW_ROWS = 16,
    MIN_TASK = 1 << 19,         /* multiply-adds: about 10 microseconds */
    MIN_PART = 1024,            /* of k */
    SPLITTING_TASKS = 32,       /* that k is cut for, whatever the threads: its parts decide the bits */
    PACKED_ROWS = 16,           /* in a task of the packing kernel */
    MAX_PREFETCHING_ROWS = 256, /* of a tile: with more, waiting for the right side is under 3% of the time */
    MIN_PREFETCHED = 1 << 18,   /* elements of a right side: fewer stay in L2 */
    LONG_EPILOGUE = 16,         /* in cost: about an exponential */
    MAX_EPILOGUE_LANES = 32,
};

typedef struct {
    Tiling tiling;
    Microkernel micro;
    int64_t depth;       /* of a block of k */
    BufferId packed_lhs; /* if not 0, an earlier kernel has packed the left side here */
} CpuProduct;

static bool has_plain_rows(const Dot *dot, Side side) {
    const DotOperand *x = &dot->sides[side];
    return x->strided && !x->rounded && x->k_stride == 1 && dot->operand == dot->accumulator;
}

bool cpu_prefers_transpose(const Dot *dot) {
    return dot->m <= FEW_ROWS && dot->n > 4 * FEW_ROWS && has_plain_rows(dot, RHS);
}

/* Starts from the largest tile whose panels leave room in L2, and halves it until there are enough tasks.
 * Fewer rows mean more packing, which costs about four times as much as fewer columns do in rereading. */
static Tiling choose_tile(const Target *target, const Dot *dot, const CpuProduct *g, int tasks) {
    int64_t panels_bytes = target->level >= 4 ? 256 << 10 : 128 << 10;
    int64_t row_step = row_multiple(dot, &g->micro), column_step = g->micro.columns;
    int64_t most_columns = MIN(panels_bytes / dtype_bytes(dot->accumulator) / g->depth, MAX_COLUMNS)
                           << !!word_shift(&g->micro);
    Tiling t = {dot, even_piece(dot->m, MAX_ROWS >> !!word_shift(&g->micro), row_step),
                even_piece(dot->n, most_columns, column_step)};
    while (tile_count(dot, t.rows, t.columns) < tasks && t.rows * t.columns * dot->k / 2 >= MIN_TASK) {
        if (t.columns > column_step && 4 * t.columns >= t.rows)
            t.columns = round_up(ceil_div(t.columns, 2), column_step);
        else if (t.rows > MAX(row_step, MIN_ROWS))
            t.rows = round_up(ceil_div(t.rows, 2), row_step);
        else
            break;
    }
    return t;
}

static CpuProduct choose_product(Planner *p, const Dot *dot) {
    const Target *target = planner_target(p);
    CpuProduct g = {.micro = microkernel_of_words(target, dot)};
    g.depth = even_piece(dot->k, MAX_DEPTH, 16 << word_shift(&g.micro));
    Tiling fine = choose_tile(target, dot, &g, SPLITTING_TASKS);
    int64_t parts = MIN(SPLITTING_TASKS / tile_count(dot, fine.rows, fine.columns), dot->k / MIN_PART);
    /* A tile of pairs decides for itself how to multiply, so those tiles must not follow the threads. */
    Tiling tile = word_shift(&g.micro)
                      ? fine
                      : choose_tile(target, dot, &g, (int)ceil_div(wanted_tasks(target), MAX(parts, 1)));
    g.tiling = tiling_new(p, dot, tile.rows, tile.columns, g.depth, parts);
    return g;
}

static int64_t packed_matrix_size(const Dot *dot) {
    return round_up(dot->m, PACKED_ROWS) * padded_stride(dot->k);
}

static BufferId plan_packed_lhs(Planner *p, const Dot *dot, const Microkernel *micro) {
    int64_t batch = side_batches(dot, LHS), bands = ceil_div(dot->m, PACKED_ROWS),
            stride = padded_stride(dot->k);
    BufferId buffer = plan_temporary(p, batch * packed_matrix_size(dot) * dtype_bytes(dot->accumulator));

    Builder *b = plan_begin_kernel(p);
    FOR_TASKS(b, task) {
        Place corner = {.batch = task, .column = v_int(b, XJ_I64, 0)};
        corner.row = v_mul(take_coordinate(&corner.batch, bands), PACKED_ROWS);
        Val to = v_at(v_buffer(b, buffer, dot->accumulator, ACCESS_WRITE), v_mul(task, PACKED_ROWS * stride));
        Val rows = v_min(v_sub(dot->m, corner.row), PACKED_ROWS);
        pack_lhs(b, dot, micro, corner, rows, v_int(b, XJ_I64, dot->k), (Rows){to, stride});
    }
    plan_end_kernel(p, b,
                    (Launch){.skeleton = "pack",
                             .method = "copies the left side into contiguous rows",
                             .tasks = batch * bands,
                             .work = batch * dot->m * dot->k * (4 + dot->sides[LHS].cost)});
    return buffer;
}

/* The task's rows of the left side, from column `k` on. */
static Rows lhs_rows(Builder *b, const CpuProduct *g, const Task *task, Val rows, Val k, Val depth) {
    const Dot *dot = g->tiling.dot;
    Place corner = {task->batch, task->row, k};
    if (has_plain_rows(dot, LHS))
        return (Rows){operand_at(b, dot, LHS, corner), dot->sides[LHS].outer_stride};
    if (g->packed_lhs) {
        Val matrix = v_at(v_buffer(b, g->packed_lhs, dot->accumulator, ACCESS_READ),
                          v_mul(task->batch, side_batches(dot, LHS) > 1 ? packed_matrix_size(dot) : 0));
        return (Rows){v_at(matrix, v_add(v_mul(task->row, padded_stride(dot->k)), k)), padded_stride(dot->k)};
    }
    int64_t stride = padded_stride(g->depth >> word_shift(&g->micro));
    Rows packed = {v_scratch(b, dot->accumulator, g->tiling.rows * stride, 64), stride};
    pack_lhs(b, dot, &g->micro, corner, rows, depth, packed);
    return packed;
}

/* Several vectors at once hide an epilogue's latency, unless that would call for a mask. */
static int epilogue_lanes(const CpuProduct *g) {
    const Dot *dot = g->tiling.dot;
    int lanes = g->micro.lanes;
    int most = MIN((dot->epilogue_cost < LONG_EPILOGUE ? 2 : 4) * lanes, MAX_EPILOGUE_LANES);
    while (lanes < most && g->tiling.columns % (2 * lanes) == 0 && dot->n % (2 * lanes) != lanes) lanes *= 2;
    return lanes;
}

static void write_strip(Builder *b, const CpuProduct *g, const Task *task, Val first_row,
                        const Strip *strip) {
    int lanes = epilogue_lanes(g);
    FOR_RANGE(b, row, 0, strip->rows, 1) {
        FOR_RANGE(b, column, 0, strip->columns, lanes) {
            Val sums = v_load(v_at(strip->sums.at, v_add(v_mul(row, strip->sums.stride), column)), lanes);
            tiling_write(b, &g->tiling, task, v_add(first_row, row), column, sums);
        }
    }
}

static bool is_worth_prefetching(const CpuProduct *g) {
    const Dot *dot = g->tiling.dot;
    return dot->sides[RHS].strided && !word_shift(&g->micro) && g->tiling.rows <= MAX_PREFETCHING_ROWS &&
           dot->batch * dot->k * dot->n >= MIN_PREFETCHED;
}

/* Where a strip starts to prefetch the block that is packed next: this task's, or the next task's first. A
 * strip fetches one line in each iteration of the microkernel, and so strips take turns at the lines. */
static Place next_block(const CpuProduct *g, const Task *task, Val k, Val strip) {
    const Dot *dot = g->tiling.dot;
    Val next = v_add(k, g->depth), is_last = v_ge(next, task->k_end);
    int line = dot->sides[RHS].along_k ? 1 : CACHE_LINE / dtype_bytes(dot->operand);
    Val down = take_coordinate(&strip, dot->sides[RHS].along_k ? 1 : g->micro.unroll);
    Val across = v_mul(take_coordinate(&strip, ceil_div(g->micro.columns, line)), line);
    return (Place){task->batch,
                   v_add(v_add(task->column, v_mul(v_convert(is_last, XJ_I64), g->tiling.columns)), across),
                   v_add(v_select(is_last, task->k_begin, next), down)};
}

/* The last strip is whole too, with rows that are never written out. */
static void multiply_pairs(Builder *b, const Microkernel *micro, const Strip *strip, Val is_tiny) {
    Microkernel apart = {XJ_F32, micro->lanes, 2, micro->columns, 1, PAIRS_APART};
    IF(b, v_not(is_tiny)) {
        multiply_strip(b, micro, strip);
        if_else(b);
        FOR_RANGE(b, row, 0, strip->rows, apart.rows) {
            Strip some = *strip;
            some.lhs = rows_from(some.lhs, row);
            some.sums = rows_from(some.sums, row);
            multiply_strip(b, &apart, &some);
        }
    }
}

static void emit_tile(Builder *b, const CpuProduct *g, const Task *task) {
    const Tiling *t = &g->tiling;
    const Dot *dot = t->dot;
    const Microkernel *micro = &g->micro;
    bool several_blocks = MIN(t->depth, dot->k) > g->depth;
    Val sums = v_scratch(b, micro->type, (several_blocks ? t->rows : micro->rows) * t->columns, 64);
    Val rows = v_min(v_sub(dot->m, task->row), t->rows);
    int shift = word_shift(micro);
    bool may_flush = shift && is_float(micro->type);
    Strip strip = {.rhs = panels_new(b, micro, g->depth >> shift, t->columns),
                   .columns = v_min(v_sub(dot->n, task->column), t->columns),
                   .last_rows = shift ? 0 : (int)(dot->m % micro->rows),
                   .prefetched = is_worth_prefetching(g) ? &dot->sides[RHS] : NULL};

    FOR_RANGE(b, k, task->k_begin, task->k_end, g->depth) {
        strip.depth = v_min(v_sub(task->k_end, k), g->depth);
        if (shift) strip.depth = v_mul(v_ceil_div(strip.depth, micro->lanes << shift), micro->lanes);
        strip.adds = several_blocks ? v_ne(k, task->k_begin) : NO_VAL;
        Place corner = {task->batch, task->column, .column = v_shr(k, shift)};
        pack_rhs(b, dot, micro, corner, strip.depth, strip.columns, strip.rhs);
        Rows lhs = lhs_rows(b, g, task, rows, corner.column, strip.depth);
        Val is_tiny =
            may_flush ? has_tiny_pairs(b, lhs, rows, strip.rhs, strip.columns, strip.depth) : NO_VAL;

        FOR_RANGE(b, row, 0, rows, micro->rows) {
            strip.rows = v_min(v_sub(rows, row), micro->rows);
            strip.lhs = rows_from(lhs, row);
            strip.sums = (Rows){several_blocks ? v_at(sums, v_mul(row, t->columns)) : sums, t->columns};
            if (strip.prefetched)
                strip.ahead = operand_at(b, dot, RHS, next_block(g, task, k, v_div(row, micro->rows)));
            if (may_flush)
                multiply_pairs(b, micro, &strip, is_tiny);
            else
                multiply_strip(b, micro, &strip);
            IF(b, v_ge(v_add(k, g->depth), task->k_end)) write_strip(b, g, task, row, &strip);
        }
    }
}

void plan_cpu_product(Planner *p, const Dot *dot) {
    CpuProduct g = choose_product(p, dot);
    /* Where few tiles share the left side's rows, each packs its own. */
    if (!has_plain_rows(dot, LHS) && !word_shift(&g.micro) && dot->n > 2 * g.tiling.columns)
        g.packed_lhs = plan_packed_lhs(p, dot, &g.micro);

    Builder *b = plan_begin_kernel(p);
    bool in_amx = g.micro.arithmetic == IN_AMX;
    if (in_amx) amx_begin(b);
    FOR_TASKS(b, index) {
        Task task = tiling_task(b, &g.tiling, index);
        emit_tile(b, &g, &task);
    }
    if (in_amx) amx_end(b);
    const char *method = arena_printf(planner_arena(p), "%s multiply-adds on packed panels, %dx%d in %s",
                                      !word_shift(&g.micro)    ? xj_dtype_name(g.micro.type)
                                      : is_float(g.micro.type) ? "paired bf16"
                                                               : "grouped i8",
                                      g.micro.rows, g.micro.columns, in_amx ? "AMX tiles" : "registers");
    tiling_end(p, b, &g.tiling, (Launch){.method = method});
}
