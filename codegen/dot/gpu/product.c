/* A matrix product on tensor cores. A block copies tiles through a ring in shared memory, some steps of k
 * ahead of the one that it multiplies, and on into its next task. An operand that could not be copied as it
 * lies is read into registers instead, if it is the larger one; the other is then packed. */
#include "codegen/dot/gpu/tensor.h"
#include "codegen/llvm/gpu.h"

#include <math.h>

enum {
    MAX_STAGES = 4,
    MAX_RESIDENT = 4,
    OTHER_REGISTERS = 32, /* for addresses and counters */
    MIN_PART = 256,       /* of k */
    MAX_REREADS = 16,     /* of an operand in registers, by tiles of 128: past this, packing it costs less */
};

/* Rows and columns are the tensor cores': the first operand's, and the second's. */
typedef struct {
    Operand operands[2];
    bool in_registers; /* the first */
    int rows, columns, depth, stages, resident;
    int64_t parts;
} TensorConfig;

typedef struct {
    TensorConfig layout;
    Builder *b;
    Tiling tiling;
    int64_t blocks;
    Ring ring;
    Task task;
    Var next_index, next_batch, next_corner[2], next_k, next_end; /* of what the ring copies next */
} TensorProduct;

static int thread_count(const TensorConfig *l) { return l->rows / 16 * WARP; }
static bool is_transposed(const TensorConfig *l) { return l->operands[0].side == RHS; }
static Val corner_of(const Task *task, Side side) { return side == LHS ? task->row : task->column; }

static bool flushes(const TensorConfig *l) {
    return must_flush(l->operands->pieces, l->operands->dot->k / l->parts);
}

/* A block that is alone leaves a step running as it starts the next; others cover each other's waits. */
static int running_steps(const Target *target, const TensorConfig *l) {
    return l->resident == 1 && !l->in_registers && !flushes(l) &&
           tensor_is_asynchronous(target, l->operands->pieces.type);
}

/* ---- The kernel ---- */

static void aim_copies(const TensorProduct *g, Val index) {
    Task task = tiling_task(g->b, &g->tiling, index);
    var_set(g->next_index, index);
    var_set(g->next_batch, task.batch);
    for (Side side = LHS; side <= RHS; side++) var_set(g->next_corner[side], corner_of(&task, side));
    var_set(g->next_k, task.k_begin);
    var_set(g->next_end, task.k_end);
}

static void copy_next(const TensorProduct *g) {
    const TensorConfig *l = &g->layout;
    Val k = var_get(g->next_k), end = var_get(g->next_end);
    Place corners[2];
    for (int i = 0; i < 2; i++)
        corners[i] =
            (Place){var_get(g->next_batch), var_get(g->next_corner[l->operands[i].side]), .column = k};
    ring_fill(&g->ring, corners + l->in_registers, v_lt(k, end));
    var_set(g->next_k, v_add(k, l->depth));
    if (g->blocks == tiling_tasks(&g->tiling)) return;
    Val index = v_add(var_get(g->next_index), g->blocks);
    IF(g->b, v_and(v_ge(var_get(g->next_k), end), v_lt(index, tiling_tasks(&g->tiling))))
        aim_copies(g, index);
}

typedef struct {
    FragmentReader reader;
    int groups, count;
    Var loads[MAX_FRAGMENTS / 4][GROUP_LOADS]; /* of the next step */
} Prefetch;

static void prefetch_group(Prefetch *f, int group, Val k, bool is_first) {
    Val loads[GROUP_LOADS];
    f->count = group_fetch(&f->reader, v_add(k, group * group_depth(f->reader.of)), loads);
    for (int i = 0; i < f->count; i++) {
        if (is_first) f->loads[group][i] = var_new(loads[i]);
        var_set(f->loads[group][i], loads[i]);
    }
}

/* Each group is split, and its next loads are issued, while the tensor cores have the group before. The
 * largest products come last. */
static void multiply_from_registers(const TensorProduct *g, Prefetch *f, Sums *sums, Val k) {
    Operand x = f->reader.of;
    Tile rhs = g->ring.tiles[0];
    int depth = group_depth(x), steps = depth / instruction_depth(x.pieces.type);
    Val next = v_min(v_add(k, g->layout.depth), (x.dot->k - 1) / g->layout.depth * g->layout.depth);
    Fragments fragments;
    for (int group = 0; group < f->groups; group++) {
        Val loads[GROUP_LOADS];
        for (int i = 0; i < f->count; i++) loads[i] = var_get(f->loads[group][i]);
        group_split(&f->reader, v_add(k, group * depth), loads, &fragments, group);
        if (x.dot->k > g->layout.depth) prefetch_group(f, group, next, false);
        for (int order = x.pieces.count - 1; order >= (x.pieces.count > 1); order--)
            for (int left = 0; left <= order; left++)
                tensor_multiply(sums, rhs, fragments.at[left],
                                tile_of_piece(rhs, v_int(g->b, XJ_I32, order - left)), group * steps, steps);
    }
    if (x.pieces.count > 1) tensor_multiply(sums, rhs, fragments.at[0], rhs, 0, f->groups * steps);
}

static Sums *multiply_all(TensorProduct *g, int ahead) {
    Builder *b = g->b;
    const TensorConfig *l = &g->layout;
    Operand x = l->operands[0];
    int running = running_steps(builder_target(b), l), depth = (int)MIN(l->depth, x.dot->k);
    Sums *total = sums_new(b, x.dot->accumulator, l->columns, l->in_registers);
    total->pairs_rows = l->in_registers && !x.along_k;
    Prefetch f = {{x, total, g->task.batch, corner_of(&g->task, x.side),
                   outer_extent(x.dot, x.side) % l->rows == 0 &&
                       x.dot->k % MIN(l->depth, round_up(depth, group_depth(x))) == 0},
                  .groups = l->in_registers ? (int)ceil_div(depth, group_depth(x)) : 0};
    for (int group = 0; group < f.groups; group++) prefetch_group(&f, group, g->task.k_begin, true);

    FOR_RANGE(b, k, g->task.k_begin, g->task.k_end, l->depth) {
        Sums *sums = flushes(l) ? sums_like(total, total->columns) : total;
        if (g->ring.bulk) gpu_barrier(b);
        if (g->ring.bulk) copy_next(g);
        ring_take(&g->ring, ahead - 1);
        if (!g->ring.bulk) copy_next(g);
        if (l->in_registers)
            multiply_from_registers(g, &f, sums, k);
        else
            tensor_multiply_pieces(
                sums, x.pieces, g->ring.tiles[0], NULL, g->ring.tiles[1],
                (int)ceil_div(x.pieces.type == XJ_F64 ? l->depth : depth, instruction_depth(x.pieces.type)));
        tensor_wait(sums, running);
        if (flushes(l)) sums_flush(total, sums, x.pieces);
    }
    if (running) tensor_wait(total, 0);
    return total;
}

static void write_sums(const void *product, Val row, Val column, Val sums) {
    const TensorProduct *g = product;
    bool transposed = is_transposed(&g->layout);
    tiling_write(g->b, &g->tiling, &g->task, transposed ? column : row, transposed ? row : column, sums);
}

static Val redo_sum(const void *product, Val row, Val column) {
    const TensorProduct *g = product;
    bool transposed = is_transposed(&g->layout);
    Place at = {g->task.batch, v_add(g->task.row, transposed ? column : row),
                v_add(g->task.column, transposed ? row : column), false};
    return dot_plainly(g->b, g->tiling.dot, at, g->task.k_begin, g->task.k_end);
}

static void emit_block(TensorProduct *g, Val first) {
    Builder *b = g->b;
    const TensorConfig *l = &g->layout;
    const Dot *dot = g->tiling.dot;
    Var *next[] = {&g->next_index,     &g->next_batch, g->next_corner,
                   g->next_corner + 1, &g->next_k,     &g->next_end};
    for (int i = 0; i < COUNT_OF(next); i++) *next[i] = var_new(first);
    aim_copies(g, first);
    ring_open(&g->ring);
    int ahead = l->stages - 1 - running_steps(builder_target(b), l);
    FOR_RANGE(b, stage, 0, ahead, 1) copy_next(g);

    bool goes_on = g->blocks < tiling_tasks(&g->tiling);
    FOR_RANGE(b, index, first, tiling_tasks(&g->tiling), g->blocks) {
        g->task = tiling_task(b, &g->tiling, index);
        Sums *sums = multiply_all(g, ahead);
        sums_write(sums,
                   (Epilogue){thread_count(l), g->tiling.parts > 1 ? 0 : dot->epilogue_cost, is_transposed(l),
                              write_sums, l->operands->pieces.count > 1 ? sums_not_finite(sums) : NO_VAL,
                              redo_sum, g});
        tiling_end_task(b, &g->tiling, &g->task, thread_count(l));
        break_if(v_int(b, XJ_BOOL, !goes_on));
    }
}

/* ---- Choosing the layout ---- */

static int64_t task_count(const TensorConfig *l) {
    int sizes[] = {l->rows, l->columns};
    return tile_count(l->operands->dot, sizes[is_transposed(l)], sizes[!is_transposed(l)]) * l->parts;
}

/* Sets as many blocks on a multiprocessor as fit, and their stages; false if none does. */
static bool fit(const Target *target, TensorConfig *l) {
    const Dot *dot = l->operands->dot;
    Pieces pieces = l->operands->pieces;
    int line = l->depth * dtype_bytes(pieces.type) * pieces.count, threads = thread_count(l);
    int registers = OTHER_REGISTERS + l->columns * dtype_bytes(dot->accumulator) / 8 * (1 + flushes(l));
    if (l->in_registers) registers += (line + l->depth * dtype_bytes(dot->operand)) / 8;
    if (registers > THREAD_REGISTERS) return false;
    l->resident = MIN(MULTIPROCESSOR_REGISTERS / (threads * registers), knob("XK_RES", MAX_RESIDENT));
    for (; l->resident; l->resident--) {
        int room = shared_room(target, l->resident) - epilogue_bytes(dot->accumulator, threads);
        l->stages = MIN(room / (line * (l->columns + (l->in_registers ? 0 : l->rows))), MAX_STAGES);
        if (l->stages >= (flushes(l) ? 2 : 3)) return true;
    }
    return false;
}

/* In cycles of an H100. A step is bound by the tensor cores, by L2, or by the latency that other blocks on
 * its multiprocessor do not hide. */
static double estimated_time(const Target *target, const TensorConfig *l) {
    enum {
        STEP_LATENCY = 300,
        LOAD_LATENCY = 900,
        TASK_LATENCY = 3000,
        PARTS_LATENCY = 5000,
        L2_BYTES = 48,
        MEMORY_BYTES = 2000
    };
    const Dot *dot = l->operands->dot;
    Pieces pieces = l->operands->pieces;
    double line = l->depth * dtype_bytes(pieces.type),
           each = (double)ceil_div(task_count(l), target->multiprocessors);
    double together = fmin(each, l->resident), sums = l->rows * l->columns;
    double left = l->in_registers ? (l->operands->along_k ? 1.5 : 2.5) * l->depth * dtype_bytes(dot->operand)
                                  : line * pieces.count;
    double tensor = sums * l->depth * pieces_passes(pieces) / 2048,
           copies = (l->rows * left + l->columns * line * pieces.count) / L2_BYTES;
    double alone = l->in_registers ? fmax(tensor + STEP_LATENCY, LOAD_LATENCY)
                                   : tensor + (running_steps(target, l) ? 0 : STEP_LATENCY);
    double step = fmax(fmax(tensor, copies) + fmin(tensor, copies) / 8, alone / together);
    double epilogue = sums * (8 + (l->parts > 1 ? 0 : dot->epilogue_cost)) / 100;
    double time =
        each * ((double)ceil_div(dot->k, l->parts * l->depth) * step + (TASK_LATENCY + epilogue) / together);
    return l->parts > 1 ? time + PARTS_LATENCY + (double)task_count(l) * sums * 8 / MEMORY_BYTES : time;
}

/* Which operand goes in registers, if any, and how the other is then wanted. */
static TensorConfig choose_operands(const Planner *p, const Dot *dot, Pieces pieces) {
    const Target *target = planner_target(p);
    TensorConfig l = {{operand_as_it_lies(dot, LHS, pieces), operand_as_it_lies(dot, RHS, pieces)}};
    bool ready[2];
    for (Side side = LHS; side <= RHS; side++)
        ready[side] =
            operand_is_in_place(target, l.operands[side]) || operand_is_invariant(p, l.operands[side]);
    Side side = dot->m >= dot->n ? ready[LHS] : !ready[RHS];
    int64_t own = outer_extent(dot, side), other = outer_extent(dot, !side);
    bool repeats = !dot->sides[side].strided;
    if (ready[side] || pieces.type == XJ_F64 ||
        (own < other && !operand_is_invariant(p, l.operands[!side])) ||
        (other > knob("XK_REREADS", MAX_REREADS) * 128 && own >= other && !repeats))
        return l;
    Operand x = {dot, side, pieces, dot->sides[side].along_k}, y = l.operands[!side];
    if (x.along_k && !(operand_is_in_place(target, y) && 4 * other > own))
        x.run = y.run = CHUNK / dtype_bytes(dot->operand);
    if (other <= 32 && !operand_is_in_place(target, y)) y.along_k = true;
    return (TensorConfig){{x, y}, .in_registers = true};
}

static TensorConfig choose_layout(const Planner *p, const Dot *dot, Pieces pieces) {
    const Target *target = planner_target(p);
    TensorConfig l = choose_operands(p, dot, pieces), best = {0};
    l.depth = TILE_LINE_BYTES / dtype_bytes(pieces.type) *
              (l.in_registers && pieces.count == 1 ? knob("XK_PANELS", 1) : 1);
    int least_columns = l.in_registers && l.operands[1].along_k ? 32 : 64;
    /* In f64, two blocks of 64 rows are 10% faster than one of 128 on an H200. */
    for (l.rows = pieces.type == XJ_F64 ? 64 : knob("XK_ROWS", 128);
         l.rows >= knob("XK_ROWS", 64) || (l.rows == 64 && !best.rows); l.rows /= 2)
        for (l.columns = knob("XK_COLS", 256); l.columns >= least_columns; l.columns /= 2)
            for (int filling = 0; filling <= MAX_RESIDENT; filling++) {
                l.parts = 1;
                l.parts = MAX(MIN(filling * target->multiprocessors / task_count(&l), dot->k / MIN_PART), 1);
                if (fit(target, &l) &&
                    (!best.rows || estimated_time(target, &l) < estimated_time(target, &best)))
                    best = l;
            }
    return best;
}

/* A policy that names a narrow format gets tensor cores unless the product is too small to fill an
 * instruction. Otherwise they have to earn the launch that packs, and a longer compile. */
static bool suits_tensor_cores(const Dot *dot) {
    if (MAX(MAX(dot->m, dot->n), MAX(dot->k, dot->batch)) > INT32_MAX / 2) return false;
    bool named = is_half(dot->operand) || (dot->operand == XJ_F32 && rounds_operands(dot->precision));
    if (named || dot->operand == XJ_F64) return MAX(dot->m, dot->n) >= 32 && dot->k >= 16;
    double work = (double)dot->batch * (double)dot->m * (double)dot->n * (double)dot->k;
    return MIN(dot->m, dot->n) >= 24 && MAX(dot->m, dot->n) >= 128 && dot->k >= 24 &&
           work >= 1e6 * knob("XK_WORK", 200);
}

bool plan_tensor_product(Planner *p, const Dot *dot) {
    const Target *target = planner_target(p);
    Pieces pieces = pieces_for(target, dot->operand, dot->precision);
    if (!pieces.count || !suits_tensor_cores(dot)) return false;
    TensorProduct g = {.layout = choose_layout(p, dot, pieces)};
    const TensorConfig *l = &g.layout;
    if (!l->rows) return false;

    Packed packed[2];
    plan_packing(p, l->operands + l->in_registers, 2 - l->in_registers, packed + l->in_registers);
    int sizes[] = {l->rows, l->columns};
    g.tiling = tiling_new(p, dot, sizes[is_transposed(l)], sizes[!is_transposed(l)], l->depth, l->parts);
    g.blocks = tiling_tasks(&g.tiling);
    if (l->resident <= knob("XK_PERSIST", 1))
        g.blocks = MIN(g.blocks, (int64_t)l->resident * target->multiprocessors);
    g.b = plan_begin_kernel(p);
    g.ring = (Ring){g.b, l->stages, thread_count(l), tensor_is_asynchronous(target, pieces.type)};
    for (int i = l->in_registers; i < 2; i++)
        ring_add(&g.ring, (Tile){NO_VAL, pieces.type, l->operands[i].along_k, sizes[i], l->depth}, packed[i]);
    FOR_TASKS(g.b, block) emit_block(&g, block);

    Arena *arena = planner_arena(p);
    const char *method = arena_printf(arena, "%s on tensor cores (%s) in %dx%d tiles%s",
                                      pieces_name(arena, pieces), g.ring.bulk ? "wgmma" : "mma.sync", l->rows,
                                      l->columns, l->in_registers ? ", one side from registers" : "");
    if (knob("XK_SAY", 0))
        method = arena_printf(arena, "%s [%ld %ld %ld %ld r%d %c]", method, dot->batch, dot->m, dot->n,
                              dot->k, l->resident, l->operands->along_k ? 'k' : 'm');
    tiling_end(p, g.b, &g.tiling,
               (Launch){.method = method,
                        .tasks = g.blocks,
                        .threads = thread_count(l),
                        .resident_blocks = l->resident,
                        .tensor_passes = pieces_passes(pieces)});
    return true;
}
