/* A matrix product on a GPU's ordinary multiply-adds. A block reads both operands through their prologues
 * into shared memory, one step of k ahead of the one that it multiplies. A small tile leaves threads over:
 * those form slices, which share out each step and are added at the end. */
#include "codegen/dot/gpu/tensor.h"

enum {
    QUAD = 4, /* elements that move together; a thread sums one or four squares of this side */
    THREADS = 256,
    SHARED_BYTES = 48 << 10, /* what every card has */
    UNROLLED_STEPS = 8, /* of k: twice as many are under 2% faster, and take a quarter longer to compile */
    MIN_PART = 256,     /* of k */
    SPLIT_FROM = 2048,  /* a shorter k takes less time than the launch that would add its parts */
    MANY_TILES = 32,    /* for each multiprocessor: they keep it busy without slices */
    MAX_FETCHES = 16,
};

typedef struct {
    int size[2]; /* rows and columns */
    int quads;   /* that a thread has along each side */
    int slices, depth, unroll;
} FmaConfig;

typedef struct {
    Builder *b;
    const Tiling *tiling;
    const Task *task;
    FmaConfig layout;
    Val shared;
    Val slice, position[2]; /* this thread's; its first row and column */
    Var sums[2 * QUAD][2];
} FmaEmitter;

static int threads_along(const FmaConfig *l, Side side) { return l->size[side] / (l->quads * QUAD); }
static int thread_count(const FmaConfig *l) {
    return threads_along(l, LHS) * threads_along(l, RHS) * l->slices;
}

/* An operand is staged as [k, outer], padded so that transposing stores spread over the banks. */
static int staged_stride(const FmaConfig *l, Side side) { return l->size[side] + QUAD; }
static int stage_size(const FmaConfig *l) {
    return l->depth * (staged_stride(l, LHS) + staged_stride(l, RHS));
}

static int shared_size(const FmaConfig *l) {
    return MAX(2 * stage_size(l), l->slices * l->size[LHS] / l->quads * l->size[RHS]);
}

static Val staged_at(const FmaEmitter *c, Val stage, Side side, Val k, Val outer) {
    const FmaConfig *l = &c->layout;
    Val operand =
        v_at(c->shared, v_add(v_mul(stage, stage_size(l)), side * l->depth * staged_stride(l, LHS)));
    return v_at(operand, v_add(v_mul(k, staged_stride(l, side)), outer));
}

/* ---- Staging the operands ---- */

typedef struct {
    Side side;
    Val outer, k, wanted; /* within the step; `wanted` is NO_VAL if every thread has a share */
    Var value;
} Fetch;

/* Lists the quads that this thread moves in each step. Neighbours read neighbouring memory. */
static int list_fetches(const FmaEmitter *c, Fetch *fetches) {
    const FmaConfig *l = &c->layout;
    const Dot *dot = c->tiling->dot;
    int count = 0, threads = thread_count(l);
    for (Side side = LHS; side <= RHS; side++) {
        int quads = l->size[side] * l->depth / QUAD;
        for (int first = 0; first < quads; first += threads) {
            REQUIRE(count < MAX_FETCHES);
            Val index = v_add(gpu_thread(c->b), first);
            Fetch *f = &fetches[count++];
            *f = (Fetch){side, .wanted = quads < threads ? v_lt(index, quads) : NO_VAL,
                         .value = var_new(v_splat(v_int(c->b, dot->operand, 0), QUAD))};
            if (dot->sides[side].along_k) {
                int run = MIN(l->depth / QUAD, 4); /* a longer one would store to the same banks */
                Val in_run = take_coordinate(&index, run);
                f->outer = take_coordinate(&index, l->size[side]);
                f->k = v_mul(v_add(v_mul(index, run), in_run), QUAD);
            } else {
                f->outer = v_mul(take_coordinate(&index, l->size[side] / QUAD), QUAD);
                f->k = index;
            }
        }
    }
    return count;
}

static void fetch(const FmaEmitter *c, const Fetch *f, Val k) {
    const Dot *dot = c->tiling->dot;
    bool whole_tiles = outer_extent(dot, f->side) % c->layout.size[f->side] == 0;
    Place at = {c->task->batch, v_add(corner_of(c->task, f->side), f->outer), v_add(k, f->k),
                whole_tiles && dot->k % c->layout.depth == 0 && !val_exists(f->wanted)};
    var_set(f->value, dot_read(c->b, dot, f->side, at, dot->sides[f->side].along_k, QUAD));
}

static void stage_fetched(const FmaEmitter *c, const Fetch *f, Val stage) {
    const Dot *dot = c->tiling->dot;
    Val x = v_convert(var_get(f->value), dot->accumulator), to = staged_at(c, stage, f->side, f->k, f->outer);
    if (!dot->sides[f->side].along_k)
        v_store_masked(to, x, QUAD, f->wanted);
    else
        for (int i = 0; i < QUAD; i++)
            v_store_masked(v_at(to, i * staged_stride(&c->layout, f->side)), v_lane(x, i), 1, f->wanted);
}

/* ---- Multiplying ---- */

static void multiply_stage(FmaEmitter *c, Val stage) {
    const FmaConfig *l = &c->layout;
    int share = l->depth / l->slices;
    FOR_RANGE(c->b, first, 0, share, l->unroll) {
        Val k = v_add(v_mul(c->slice, share), first), at[2];
        for (Side side = LHS; side <= RHS; side++) at[side] = staged_at(c, stage, side, k, c->position[side]);
        for (int step = 0; step < l->unroll; step++) {
            Val x[2][2];
            for (Side side = LHS; side <= RHS; side++)
                for (int q = 0; q < l->quads; q++)
                    x[side][q] =
                        v_load(v_at(at[side], step * staged_stride(l, side) + q * l->size[side] / 2), QUAD);
            for (int i = 0; i < l->quads * QUAD; i++)
                for (int q = 0; q < l->quads; q++)
                    var_set(c->sums[i][q],
                            v_fma(v_lane(x[LHS][i / QUAD], i % QUAD), x[RHS][q], var_get(c->sums[i][q])));
        }
    }
}

/* The first iteration only fetches and the last only multiplies, so the prologues are emitted once. */
static void multiply_all(FmaEmitter *c) {
    Builder *b = c->b;
    const Task *task = c->task;
    Fetch fetches[MAX_FETCHES];
    int count = list_fetches(c, fetches);
    Var stage = var_new(v_int(b, XJ_I32, 0));
    FOR_RANGE(b, k, task->k_begin, v_add(task->k_end, c->layout.depth), c->layout.depth) {
        IF(b, v_lt(k, task->k_end))
            for (int i = 0; i < count; i++) fetch(c, &fetches[i], k);
        IF(b, v_gt(k, task->k_begin)) multiply_stage(c, var_get(stage));
        var_set(stage, v_xor(var_get(stage), 1));
        for (int i = 0; i < count; i++) stage_fetched(c, &fetches[i], var_get(stage));
        gpu_barrier(b);
    }
}

/* The sums pass through shared memory, a band of rows at a time, so that the epilogue is one rolled loop. */
static void write_sums(FmaEmitter *c) {
    Builder *b = c->b;
    const FmaConfig *l = &c->layout;
    int rows = l->size[LHS] / l->quads, columns = l->size[RHS];
    Val mine = v_at(c->shared,
                    v_add(v_mul(v_add(v_mul(c->slice, rows), c->position[LHS]), columns), c->position[RHS]));
    FOR_RANGE(b, band, 0, l->quads, 1) {
        for (int i = 0; i < QUAD; i++) {
            for (int q = 0; q < l->quads; q++) {
                Val x = var_get(c->sums[i][q]);
                if (l->quads > 1) x = v_select(v_eq(band, 0), x, var_get(c->sums[QUAD + i][q]));
                v_store(v_at(mine, i * columns + q * columns / 2), x);
            }
        }
        gpu_barrier(b);
        FOR_RANGE(b, index, v_mul(gpu_thread(b), QUAD), rows * columns, thread_count(l) * QUAD) {
            Val sums = v_load(v_at(c->shared, index), QUAD);
            for (int slice = 1; slice < l->slices; slice++)
                sums = v_add(sums, v_load(v_at(c->shared, v_add(index, slice * rows * columns)), QUAD));
            Val row = index, column = take_coordinate(&row, columns);
            tiling_write(b, c->tiling, c->task, v_add(v_mul(band, rows), row), column, sums);
        }
        gpu_barrier(b);
    }
}

static void emit_block(FmaEmitter c) {
    const FmaConfig *l = &c.layout;
    c.slice = gpu_thread(c.b);
    c.position[RHS] = v_mul(take_coordinate(&c.slice, threads_along(l, RHS)), QUAD);
    c.position[LHS] = v_mul(take_coordinate(&c.slice, threads_along(l, LHS)), QUAD);
    for (int i = 0; i < l->quads * QUAD; i++)
        for (int q = 0; q < l->quads; q++)
            c.sums[i][q] = var_new(v_splat(v_int(c.b, c.shared.type, 0), QUAD));
    multiply_all(&c);
    write_sums(&c);
}

/* ---- Choosing the layout ---- */

static int64_t most_parts(const Dot *dot) { return dot->k < SPLIT_FROM ? 1 : dot->k / MIN_PART; }

/* The largest tile that gives each multiprocessor a block; a narrow product gets a narrow, longer one. */
static FmaConfig choose_layout(const Target *target, const Dot *dot) {
    int bytes = dtype_bytes(dot->accumulator);
    if (bytes <= 4 && MIN(dot->m, dot->n) > 96 && dot->k > 16 &&
        tile_count(dot, 128, 128) >= target->multiprocessors)
        return (FmaConfig){{128, 128}, .quads = 2, .slices = 1, .depth = 16, .unroll = UNROLLED_STEPS};

    int side = tile_count(dot, 64, 64) * most_parts(dot) >= target->multiprocessors / 2 ? 64 : 32;

    FmaConfig l = {{fitting_size(dot->m, 8, side), fitting_size(dot->n, 8, side)}, .quads = 1, .slices = 1};
    bool has_many = tile_count(dot, l.size[LHS], l.size[RHS]) >= MANY_TILES * target->multiprocessors;
    int least_slices = MAX(WARP / thread_count(&l), 1);
    int most_slices = (has_many ? 2 * WARP : THREADS) / thread_count(&l);
    l.depth = fitting_size(dot->k, 8, side == 64 ? 32 : 64);
    while (2 * stage_size(&l) * bytes > SHARED_BYTES) l.depth /= 2;
    l.slices = MAX(least_slices, MIN(most_slices, l.depth / 4));
    l.unroll = MIN(l.depth / l.slices, UNROLLED_STEPS);
    return l;
}

void plan_fma_product(Planner *p, const Dot *dot) {
    const Target *target = planner_target(p);
    FmaConfig layout = choose_layout(target, dot);
    int rows = layout.size[LHS], columns = layout.size[RHS], threads = thread_count(&layout);
    int64_t parts = MIN(4 * target->multiprocessors / tile_count(dot, rows, columns), most_parts(dot));
    Tiling tiling = tiling_new(p, dot, rows, columns, layout.depth, parts);

    Builder *b = plan_begin_kernel(p);
    FOR_TASKS(b, index) {
        Task task = tiling_task(b, &tiling, index);
        Val shared = v_scratch(b, dot->accumulator, shared_size(&layout), 64);
        emit_block((FmaEmitter){b, &tiling, &task, layout, .shared = shared});
        tiling_end_task(b, &tiling, &task, threads);
    }
    const char *method = arena_printf(planner_arena(p), "%s multiply-adds in %dx%d tiles",
                                      xj_dtype_name(dot->accumulator), rows, columns);
    tiling_end(p, b, &tiling,
               (Launch){.method = method, .threads = threads, .resident_blocks = 2 * THREADS / threads});
}
