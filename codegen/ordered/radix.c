/* Radix sort on a GPU, least digit first. For each digit, one kernel counts each tile's keys, the counts are
 * accumulated in the order [digit, tile], and another kernel moves the keys there. That one ranks a tile's
 * keys within each warp by ballots, and sorts the tile in shared memory first, so that neighbouring threads
 * write neighbouring places. */
#include "codegen/llvm/native.h"
#include "codegen/ordered/sort.h"

enum { MAX_DIGIT_BITS = 8, BLOCK = 1 << MAX_DIGIT_BITS, WARPS = BLOCK / WARP, MAX_ITEMS = 16 };

/* Elements travel as they are, and their keys are found afresh. */
typedef struct {
    BufferId values, positions;
} Elements;

typedef struct {
    const Sort *sort;
    int bits, items;   /* of a digit; for a thread */
    int64_t tiles;     /* in a row */
    BufferId shift;    /* an i32: read at run time, so that passes share their kernels */
    Elements from, to; /* the first pass has no positions to read, and the last need not write both */
    int64_t keep;
    BufferId counts;

    Builder *b;
    Val row, tile, size, shift_value; /* of the open kernel's block */
} RadixPass;

static void begin_pass(Planner *p, RadixPass *r) {
    Builder *b = r->b = plan_begin_kernel(p);
    r->row = v_convert(tasks_begin(b), XJ_I64);
    r->tile = take_coordinate(&r->row, r->tiles);
    r->size =
        v_convert(v_min(v_sub(r->sort->length, v_mul(r->tile, r->items * BLOCK)), r->items * BLOCK), XJ_I32);
    r->shift_value = v_convert(v_load(v_buffer(b, r->shift, XJ_I32, ACCESS_READ), 1), key_type(r->sort));
}

/* The place in the tile of a thread's item. A warp's items are consecutive. */
static Val item_place(const RadixPass *r, int item) {
    return v_add(v_fma(v_and(gpu_thread(r->b), -WARP), r->items, gpu_lane(r->b)), item * WARP);
}

/* Past the row's end, its last element stands in. */
static Val load_item(const RadixPass *r, BufferId buffer, DType dtype, int item) {
    Val tile = v_at(v_buffer(r->b, buffer, dtype, ACCESS_READ),
                    v_fma(r->row, r->sort->length, v_mul(r->tile, r->items * BLOCK)));
    Val place = item_place(r, item);
    return v_load(v_at(tile, r->sort->length % (r->items * BLOCK) ? v_min(place, v_sub(r->size, 1)) : place),
                  1);
}

static Val digit_of(const RadixPass *r, Val x) {
    return v_convert(v_and(v_shr(sort_key(r->sort, x), r->shift_value), (1 << r->bits) - 1), XJ_I32);
}

static Val count_at(const RadixPass *r, Val digit, AccessMode access) {
    return v_at(v_buffer(r->b, r->counts, XJ_I32, access),
                v_fma(v_fma(r->row, 1 << r->bits, digit), r->tiles, r->tile));
}

static void plan_counts(Planner *p, RadixPass *r) {
    begin_pass(p, r);
    Builder *b = r->b;
    Val thread = gpu_thread(b), counts = v_scratch(b, XJ_I32, BLOCK, 0), x[MAX_ITEMS];
    for (int i = 0; i < r->items; i++) x[i] = load_item(r, r->from.values, r->sort->dtype, i);
    v_store(v_at(counts, thread), v_int(b, XJ_I32, 0));
    gpu_barrier(b);
    for (int i = 0; i < r->items; i++)
        gpu_atomic(OP_ADD, v_at(counts, digit_of(r, x[i])),
                   v_convert(v_lt(item_place(r, i), r->size), XJ_I32));
    gpu_barrier(b);
    IF(b, v_lt(thread, 1 << r->bits))
        v_store(count_at(r, thread, ACCESS_WRITE), v_load(v_at(counts, thread), 1));
    plan_end_kernel(p, b, (Launch){"sort", "counts each tile's digits", r->sort->rows * r->tiles, BLOCK});
}

static Val count_bits(Val x) { return v_convert(v_intrinsic("llvm.ctpop", &x, 1), XJ_I32); }

/* How many of the warp's earlier items have this digit. `counts` has the warp's totals so far. */
static Val rank_in_warp(const RadixPass *r, Val digit, Val counts) {
    Builder *b = r->b;
    Val peers = v_int(b, XJ_U32, UINT32_MAX);
    for (int bit = 0; bit < r->bits; bit++) {
        Val set = v_ne(v_and(digit, 1 << bit), 0), votes = gpu_ballot(set);
        peers = v_and(peers, v_select(set, votes, v_not(votes)));
    }
    Val lane = v_bitcast(gpu_lane(b), XJ_U32), earlier = count_bits(v_and(peers, v_sub(v_shl(1, lane), 1)));
    Val counter = v_at(counts, digit), before = v_load(counter, 1);
    gpu_sync_warp(b);
    v_store_masked(counter, v_add(before, count_bits(peers)), 1, v_eq(earlier, 0));
    gpu_sync_warp(b);
    return v_add(before, earlier);
}

/* The sum of `x` over the block's earlier threads. */
static Val sum_before(Val x) {
    Builder *b = x.builder;
    Val thread = gpu_thread(b), lane = gpu_lane(b), totals = v_scratch(b, XJ_I32, WARPS, 0), sum = x;
    for (int distance = 1; distance < WARP; distance *= 2)
        sum = v_add(
            sum, v_select(v_ge(lane, distance), gpu_shuffle(sum, v_and(v_sub(lane, distance), WARP - 1)), 0));
    IF(b, v_eq(lane, WARP - 1)) v_store(v_at(totals, v_div(thread, WARP)), sum);
    gpu_barrier(b);
    for (int warp = 0; warp < WARPS - 1; warp++)
        sum = v_add(sum, v_select(v_ge(thread, (warp + 1) * WARP), v_load(v_at(totals, warp), 1), 0));
    return v_sub(sum, x);
}

/* A thread for each digit turns the warps' counts into their first places in the sorted tile, and sets how
 * far the digit moves from there to its place in the row. `end` is where the tile's keys of that digit end in
 * the row. */
static void place_digits(const RadixPass *r, Val counts, Val moves, Val end) {
    Val digit = gpu_thread(r->b), before[WARPS + 1] = {v_int(r->b, XJ_I32, 0)};
    for (int warp = 0; warp < WARPS; warp++)
        before[warp + 1] = v_add(before[warp], v_load(v_at(counts, v_add(digit, warp * BLOCK)), 1));
    Val first = sum_before(before[WARPS]);
    for (int warp = 0; warp < WARPS; warp++)
        v_store(v_at(counts, v_add(digit, warp * BLOCK)), v_add(first, before[warp]));
    v_store(v_at(moves, digit), v_sub(end, v_min(v_add(first, before[WARPS]), r->size)));
}

static void write_tile(const RadixPass *r, Val values, Val positions, Val moves) {
    Builder *b = r->b;
    for (int i = 0; i < r->items; i++) {
        Val place = v_add(gpu_thread(b), i * BLOCK), x = v_load(v_at(values, place), 1);
        Val to = v_add(place, v_load(v_at(moves, digit_of(r, x)), 1)),
            exists = v_and(v_lt(place, r->size), v_lt(to, r->keep));
        to = v_fma(r->row, r->keep, to);
        if (r->to.values)
            v_store_masked(v_at(v_buffer(b, r->to.values, x.type, ACCESS_WRITE), to), x, 1, exists);
        if (r->to.positions)
            v_store_masked(v_at(v_buffer(b, r->to.positions, XJ_I32, ACCESS_WRITE), to),
                           v_load(v_at(positions, place), 1), 1, exists);
    }
}

static void plan_moves(Planner *p, RadixPass *r) {
    begin_pass(p, r);
    Builder *b = r->b;
    int last_digit = (1 << r->bits) - 1, tile = r->items * BLOCK;
    Val thread = gpu_thread(b), counts = v_scratch(b, XJ_I32, WARPS * BLOCK, 0),
        moves = v_scratch(b, XJ_I32, BLOCK, 0);
    Val values = v_scratch(b, r->sort->dtype, tile, 0),
        positions = v_scratch(b, XJ_I32, r->to.positions ? tile : 0, 0);
    Val own_counts = v_at(counts, v_mul(v_div(thread, WARP), BLOCK)), x[MAX_ITEMS], digits[MAX_ITEMS],
        ranks[MAX_ITEMS];
    for (int i = 0; i < r->items; i++) x[i] = load_item(r, r->from.values, r->sort->dtype, i);
    Val end = v_load(count_at(r, v_min(thread, last_digit), ACCESS_READ), 1);
    for (int warp = 0; warp < WARPS; warp++)
        v_store(v_at(counts, v_add(thread, warp * BLOCK)), v_int(b, XJ_I32, 0));
    gpu_barrier(b);
    for (int i = 0; i < r->items; i++) {
        digits[i] = v_select(v_lt(item_place(r, i), r->size), digit_of(r, x[i]), last_digit);
        ranks[i] = rank_in_warp(r, digits[i], own_counts);
    }
    gpu_barrier(b);
    place_digits(r, counts, moves, end);
    gpu_barrier(b);
    for (int i = 0; i < r->items; i++) {
        Val place = v_add(v_load(v_at(own_counts, digits[i]), 1), ranks[i]);
        v_store(v_at(values, place), x[i]);
        if (r->to.positions)
            v_store(v_at(positions, place), r->from.positions
                                                ? load_item(r, r->from.positions, XJ_I32, i)
                                                : v_fma(v_convert(r->tile, XJ_I32), tile, item_place(r, i)));
    }
    gpu_barrier(b);
    write_tile(r, values, positions, moves);
    plan_end_kernel(p, b,
                    (Launch){"sort", "by radix: moves each tile's keys", r->sort->rows * r->tiles, BLOCK,
                             .resident_blocks = 3});
}

void plan_radix_sort(Planner *p, const Sort *sort) {
    int passes = (int)ceil_div(key_bits(sort), MAX_DIGIT_BITS);
    RadixPass r = {sort, (int)ceil_div(key_bits(sort), passes),
                   dtype_bytes(sort->dtype) > 4 ? MAX_ITEMS / 2 : MAX_ITEMS, .to = {sort->source}};
    int64_t count = sort->rows * sort->length;
    if (count < (int64_t)2 * planner_target(p)->multiprocessors * r.items * BLOCK) r.items /= 2;
    r.tiles = ceil_div(sort->length, r.items * BLOCK);
    Shape counts = XJ_SHAPE(sort->rows, r.tiles << r.bits, 1);
    for (int32_t pass = 0; pass < passes; pass++) {
        bool last = pass == passes - 1;
        r.shift = plan_constant(p, &(int32_t){pass * r.bits}, sizeof pass);
        r.from = r.to;
        r.to = (Elements){sort->values, sort->positions};
        if (!last)
            r.to = (Elements){plan_temporary(p, count * dtype_bytes(sort->dtype)),
                              sort->positions ? plan_temporary(p, count * dtype_bytes(XJ_I32)) : 0};
        r.keep = last ? sort->keep : sort->length;
        BufferId each = r.counts = plan_temporary(p, type_bytes(XJ_I32, &counts));
        plan_counts(p, &r);
        r.counts = plan_temporary(p, type_bytes(XJ_I32, &counts));
        plan_cumulative_of(p, &(Attrs){.combine = COMBINE_SUM}, XJ_I32, &counts, each, r.counts);
        plan_moves(p, &r);
    }
}
