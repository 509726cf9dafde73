/* A matrix product on tensor cores. A block copies tiles through a ring in shared memory, some steps of k
 * ahead of the one that it multiplies, and on into its next task. An operand that could not be copied as it
 * lies is read into registers instead, if it is the larger one; the other is then packed. */
#include "codegen/dot/gpu/tensor.h"

#include <math.h>

enum {
    MAX_STAGES = 4,
    MAX_RESIDENT = 4,
    OTHER_REGISTERS = 32, /* for addresses and counters */
    MIN_PART = 256,       /* of k */
};

/* Measured on an H100: in cycles, and in bytes for each cycle of one multiprocessor or of all. */
enum { STEP_LATENCY = 400, TASK_LATENCY = 3000, LAUNCH_LATENCY = 4000, L2_BYTES = 48, MEMORY_BYTES = 1700 };

/* Rows and columns are the tensor cores': the first operand's, and the second's. */
typedef struct {
    Operand operands[2];
    bool in_registers; /* the first */
    int rows, columns, depth, stages, resident;
    int64_t parts;
    double time;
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

static bool flushes(const TensorConfig *l) {
    return must_flush(l->operands->pieces, l->operands->dot->k / l->parts);
}

/* Of the sums that are flushed at once. Half of a wide tile's leave registers enough for the total. */
static int flushed_columns(const TensorConfig *l) {
    return is_f8(l->operands->pieces.type) ? MIN(l->columns, 128) : l->columns;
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

/* Each group's next loads are issued as soon as it is split, which is while the tensor cores have the lesser
 * pieces of the group before. The largest products come last. */
static void multiply_from_registers(const TensorProduct *g, Prefetch *f, Sums *sums, Val k) {
    Operand x = f->reader.of;
    Tile rhs = g->ring.tiles[0];
    int depth = group_depth(x), steps = depth / instruction_depth(x.pieces.type);
    int64_t last = (x.dot->k - 1) / g->layout.depth * g->layout.depth;
    Fragments fragments;
    for (int group = 0; group < f->groups; group++) {
        Val loads[GROUP_LOADS];
        for (int i = 0; i < f->count; i++) loads[i] = var_get(f->loads[group][i]);
        group_split(&f->reader, v_add(k, group * depth), loads, &fragments, group);
        if (last) prefetch_group(f, group, v_min(v_add(k, g->layout.depth), last), false);
        for (int order = x.pieces.count - 1; order; order--)
            for (int left = 0; left <= order; left++)
                tensor_multiply(sums, rhs, fragments.at[left],
                                tile_of_piece(rhs, v_int(g->b, XJ_I32, order - left)), group * steps, steps);
    }
    tensor_multiply(sums, rhs, fragments.at[0], rhs, 0, f->groups * steps);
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
        /* So that the products start sooner. */
        bool copies_late = g->ring.bulk && x.pieces.count == 1 && ahead > 1;
        if (g->ring.bulk) gpu_barrier(b);
        if (g->ring.bulk && !copies_late) copy_next(g);
        ring_take(&g->ring, ahead - 1);
        if (!g->ring.bulk) copy_next(g);
        for (int parts = l->columns / flushed_columns(l), part = 0; part < parts; part++) {
            Sums *sums = flushes(l) ? sums_like(total, total->columns / parts) : total;
            Tile rhs = g->ring.tiles[!l->in_registers];
            rhs.at = v_at(rhs.at, part * flushed_columns(l) * TILE_LINE_BYTES);
            if (l->in_registers)
                multiply_from_registers(g, &f, sums, k);
            else
                tensor_multiply_pieces(sums, x.pieces, g->ring.tiles[0], NULL, rhs,
                                       (int)ceil_div(x.pieces.type == XJ_F64 ? l->depth : depth,
                                                     instruction_depth(x.pieces.type)));
            if (copies_late && !part) copy_next(g);
            tensor_wait(sums, running);
            if (flushes(l)) sums_flush(total, part * sums->count, sums, x.pieces);
        }
    }
    if (running) tensor_wait(total, 0);
    return total;
}

static void write_sums(const void *product, Val row, Val column, Val sums) {
    const TensorProduct *g = product;
    bool transposed = is_transposed(&g->layout);
    tiling_write(g->b, &g->tiling, &g->task, transposed ? column : row, transposed ? row : column, sums);
}

/* By ordinary multiply-adds, until all are NaN. A thread reads one row for the warp, and its own column. */
static void redo_patch(const void *product, const Patch *patch) {
    enum { DEPTH = 4 };
    const TensorProduct *g = product;
    Builder *b = g->b;
    Val lane = gpu_lane(b),
        outer[] = {v_add(patch->row, v_and(lane, PATCH_ROWS - 1)), v_add(patch->column, lane)}, x[2];
    FOR_RANGE(b, row, 0, PATCH_ROWS, 1) v_store(patch_at(patch, row, lane), v_real(b, XJ_F32, 0));
    FOR_RANGE(b, k, g->task.k_begin, g->task.k_end, DEPTH) {
        for (int i = 0; i < 2; i++) {
            Side side = g->layout.operands[i].side;
            x[i] = dot_read(b, g->tiling.dot, side,
                            (Place){g->task.batch, v_add(corner_of(&g->task, side), outer[i]), k, false},
                            true, DEPTH);
        }
        Var some_number = var_new(v_int(b, XJ_BOOL, false));
        FOR_RANGE(b, row, 0, PATCH_ROWS, 1) {
            Val home = patch_at(patch, row, lane), sum = v_load(home, 1), terms = gpu_shuffle(x[0], row);
            for (int i = 0; i < DEPTH; i++) sum = v_fma(v_lane(terms, i), v_lane(x[1], i), sum);
            v_store(home, sum);
            var_set(some_number, v_or(var_get(some_number), v_eq(sum, sum)));
        }
        break_if(v_eq(gpu_ballot(var_get(some_number)), 0));
    }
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
                              redo_patch, g});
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
    int registers =
        OTHER_REGISTERS + (l->columns + flushes(l) * flushed_columns(l)) * dtype_bytes(dot->accumulator) / 8;
    if (l->in_registers) registers += (line + l->depth * dtype_bytes(dot->operand)) / 8;
    if (registers > THREAD_REGISTERS) return false;
    l->resident = MIN(MULTIPROCESSOR_REGISTERS / (threads * registers), MAX_RESIDENT);
    for (; l->resident; l->resident--) {
        int room = shared_room(target, l->resident) - epilogue_bytes(dot->accumulator, threads);
        l->stages = MIN(room / (line * (l->columns + (l->in_registers ? 0 : l->rows))), MAX_STAGES);
        if (l->stages >= (flushes(l) ? 2 : 3)) return true;
    }
    return false;
}

/* In cycles of an H100. A step is bound by the tensor cores, by L2, by reading into registers, or by the
 * latency that other blocks on its multiprocessor do not hide. */
static double estimated_time(const Target *target, const TensorConfig *l) {
    Operand x = l->operands[0];
    const Dot *dot = x.dot;
    int bytes = dtype_bytes(dot->operand), line = l->depth * dtype_bytes(x.pieces.type) * x.pieces.count;
    double each = (double)ceil_div(task_count(l), target->multiprocessors),
           together = fmin(each, l->resident);
    double sums = l->rows * l->columns, tensor = sums * l->depth * pieces_passes(x.pieces) / 2048;
    double left = line, instructions = 0; /* of a row; of a warp */
    if (l->in_registers) {
        left = (x.along_k ? 1.5 : 2) * l->depth * bytes;
        double loads = x.along_k ? l->depth / 2.0 / (x.run ?: register_lanes(x.pieces.type)) : l->depth / 4.0;
        instructions = 40 + loads * (10 + 3 * dot->sides[x.side].cost) + 3 * l->depth * (x.pieces.count > 1);
    }
    double feeding = fmax((l->rows * left + l->columns * line) / L2_BYTES, instructions * l->rows / 48);
    double alone = tensor + 3 * instructions +
                   (l->in_registers            ? STEP_LATENCY / 2
                    : running_steps(target, l) ? 0
                                               : STEP_LATENCY);
    double step = fmax(fmax(tensor, feeding) + fmin(tensor, feeding) / 8, alone / together);
    double epilogue = sums * (8 + (l->parts > 1 ? 0 : dot->epilogue_cost)) / 100;
    double time =
        each * ((double)ceil_div(dot->k, l->parts * l->depth) * step + (TASK_LATENCY + epilogue) / together);
    return l->parts > 1 ? time + LAUNCH_LATENCY + (double)task_count(l) * sums * 8 / MEMORY_BYTES : time;
}

static double packing_time(const Planner *p, const TensorConfig *l) {
    double bytes = 0;
    for (const Operand *x = l->operands + l->in_registers; x < l->operands + 2; x++) {
        double elements =
            (double)side_batches(x->dot, x->side) * (double)outer_extent(x->dot, x->side) * (double)x->dot->k;
        if (!operand_is_free(p, *x))
            bytes +=
                elements * (dtype_bytes(x->dot->operand) + x->pieces.count * dtype_bytes(x->pieces.type));
    }
    return bytes ? LAUNCH_LATENCY + bytes / MEMORY_BYTES : 0;
}

/* Tries each tile, and parts of k that fill the GPU so many times. */
static void consider(const Planner *p, TensorConfig l, TensorConfig *best) {
    const Target *target = planner_target(p);
    DType type = l.operands->pieces.type;
    double packing = packing_time(p, &l);
    l.depth = TILE_LINE_BYTES / dtype_bytes(type);
    int least_columns = l.in_registers && l.operands[1].along_k ? 32 : 64;
    /* In f64, two blocks of 64 rows are 10% faster than one of 128 on an H200. */
    for (l.rows = type == XJ_F64 ? 64 : 128; l.rows >= 64; l.rows /= 2)
        for (l.columns = 256; l.columns >= least_columns; l.columns /= 2)
            for (int filling = 0; filling <= MAX_RESIDENT; filling++) {
                l.parts = 1;
                int64_t wanted = filling * target->multiprocessors / task_count(&l);
                l.parts = MAX(MIN(wanted, l.operands->dot->k / MIN_PART), 1);
                if (!fit(target, &l)) continue;
                l.time = packing + estimated_time(target, &l);
                if (!best->rows || l.time < best->time) *best = l;
            }
}

/* Registers take the larger operand, or one that changes in a loop where the other does not. */
static TensorConfig choose_layout(const Planner *p, const Dot *dot, Pieces pieces) {
    Operand sides[] = {operand_as_it_lies(dot, LHS, pieces), operand_as_it_lies(dot, RHS, pieces)};
    TensorConfig best = {0};
    consider(p, (TensorConfig){{sides[LHS], sides[RHS]}}, &best);
    for (Side side = LHS; side <= RHS && (is_half(pieces.type) || pieces.type == PIECE_TF32); side++) {
        Operand x = {dot, side, pieces, dot->sides[side].along_k}, y = sides[!side];
        if (operand_is_free(p, sides[side]) ||
            (outer_extent(dot, side) < outer_extent(dot, !side) && !operand_is_free(p, y)))
            continue;
        if (!x.along_k || operand_is_in_place(planner_target(p), y))
            consider(p, (TensorConfig){{x, y}, true}, &best);
        if (x.along_k) x.run = y.run = CHUNK / dtype_bytes(dot->operand);
        y.along_k |= outer_extent(dot, !side) <= 32;
        consider(p, (TensorConfig){{x, y}, true}, &best);
    }
    return best;
}

/* A policy that names a narrow format gets tensor cores unless the product is too small to fill an
 * instruction. Otherwise they have to earn the launch that packs, and a longer compile. */
static bool suits_tensor_cores(const Dot *dot) {
    if (MAX(MAX(dot->m, dot->n), MAX(dot->k, dot->batch)) > INT32_MAX / 2) return false;
    bool named =
        dtype_bytes(dot->operand) <= 2 || (dot->operand == XJ_F32 && rounds_operands(dot->precision));
    if (named || dot->operand == XJ_F64) return MAX(dot->m, dot->n) >= 32 && dot->k >= 16;
    double work = (double)dot->batch * (double)dot->m * (double)dot->n * (double)dot->k;
    return MIN(dot->m, dot->n) >= 24 && MAX(dot->m, dot->n) >= 64 && dot->k >= 24 && work >= 2e8;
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
    if (l->resident == 1) g.blocks = ceil_div(g.blocks, ceil_div(g.blocks, target->multiprocessors));
    g.b = plan_begin_kernel(p);
    g.ring = (Ring){g.b, l->stages, thread_count(l), tensor_is_asynchronous(target, pieces.type)};
    for (int i = l->in_registers; i < 2; i++)
        ring_add(&g.ring, (Tile){NO_VAL, pieces.type, l->operands[i].along_k, sizes[i], l->depth}, packed[i]);
    FOR_TASKS(g.b, block) emit_block(&g, block);

    Arena *arena = planner_arena(p);
    const char *method = arena_printf(arena, "%s on tensor cores (%s) in %dx%d tiles%s",
                                      pieces_name(arena, pieces), g.ring.bulk ? "wgmma" : "mma.sync", l->rows,
                                      l->columns, l->in_registers ? ", one side from registers" : "");
    tiling_end(p, g.b, &g.tiling,
               (Launch){.method = method,
                        .tasks = g.blocks,
                        .threads = thread_count(l),
                        .resident_blocks = l->resident,
                        .tensor_passes = pieces_passes(pieces)});
    return true;
}
