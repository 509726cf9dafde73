/* A cumulative op along long rows on a GPU, in a single pass. Each block accumulates a tile in registers,
 * publishes the tile's total, and waits for those of earlier tiles, as in Merrill and Garland's decoupled
 * look-back. Tiles are dealt out as blocks start, so an earlier one is always running.
 *
 * Their look-back adds whatever happens to be ready, so a sum's bits change from run to run. Here the totals
 * form a fixed tree with a warp's width: the last tile of each group publishes the group's total too, and a
 * tile joins the earlier members of its group at each level. */
#include "codegen/ordered/cumulative.h"

enum { BLOCK = 256, WARPS = BLOCK / WARP, MAX_VECTORS = 8, WORD_BITS = 32 };

/* A total is published 32 bits at a time, each with a flag above it, so that no fence is needed. */
static int words_of(const Cumulative *c) { return (int)ceil_div(dtype_bytes(c->dtype), WORD_BITS / 8); }

static DType bits_dtype(const Cumulative *c) {
    return c->dtype == XJ_BOOL ? XJ_BOOL : unsigned_like(c->dtype);
}

static void publish(const Cumulative *c, Val slot, Val total) {
    Val bits = v_convert(v_bitcast(total, bits_dtype(c)), XJ_U64);
    for (int word = 0; word < words_of(c); word++)
        gpu_atomic(OP_OR, v_at(slot, word),
                   v_or(v_and(v_shr(bits, word * WORD_BITS), UINT32_MAX), INT64_C(1) << WORD_BITS));
}

static Val await(const Cumulative *c, Val slot) {
    Builder *b = slot.builder;
    Val bits = v_int(b, XJ_U64, 0);
    for (int word = 0; word < words_of(c); word++) {
        Var seen = var_new(v_int(b, XJ_U64, 0));
        FOR_RANGE(b, attempt, 0, INT64_MAX / 2, 1) {
            var_set(seen, v_load_here(v_at(slot, word), 1));
            break_if(v_ne(var_get(seen), 0));
        }
        bits = v_or(bits, v_shl(v_and(var_get(seen), UINT32_MAX), word * WORD_BITS));
    }
    return v_bitcast(v_convert(bits, bits_dtype(c)), c->dtype);
}

/* For the first warp: the total of the row's earlier tiles. `slots` has each level's totals in turn. */
static Val look_back(const Cumulative *c, Val slots, Val tile, int64_t tiles, Val own) {
    Builder *b = tile.builder;
    Val thread = gpu_thread(b), before = cumulative_identity(b, c), completes = v_int(b, XJ_BOOL, true);
    for (int64_t count = tiles; count > 1; count = ceil_div(count, WARP)) {
        Val member = v_and(tile, WARP - 1), earlier;
        IF(b, v_and(completes, v_eq(thread, 0))) publish(c, v_at(slots, v_mul(tile, words_of(c))), own);
        Var total = var_new(cumulative_identity(b, c));
        IF(b, v_lt(thread, member))
            var_set(total, await(c, v_at(slots, v_mul(v_add(v_sub(tile, member), thread), words_of(c)))));
        accumulate_along(c, var_get(total), WARP, &earlier);
        before = cumulative_join(c, earlier, before);
        own = cumulative_join(c, earlier, own);
        completes = v_and(completes, v_eq(member, WARP - 1));
        slots = v_at(slots, count * words_of(c));
        tile = v_shr(tile, __builtin_ctz(WARP));
    }
    return before;
}

/* The total of all that comes before this warp's part of the tile, given each warp's own. */
static Val before_warp(const Cumulative *c, Val slots, Val tile, int64_t tiles, Val warp, Val own) {
    Builder *b = tile.builder;
    Val totals = v_scratch(b, c->dtype, WARPS + 1, 0), before = cumulative_identity(b, c), all = before;
    IF(b, v_eq(gpu_lane(b), 0)) v_store(v_at(totals, warp), own);
    gpu_barrier(b);
    for (int i = 0; i < WARPS; i++) {
        all = cumulative_join(c, all, v_load(v_at(totals, i), 1));
        before = v_select(v_eq(warp, i + 1), all, before);
    }
    if (tiles == 1) return before;
    IF(b, v_eq(warp, 0)) {
        Val carry = look_back(c, slots, tile, tiles, all);
        IF(b, v_eq(gpu_thread(b), 0)) v_store(v_at(totals, WARPS), carry);
    }
    gpu_barrier(b);
    return cumulative_join(c, v_load(v_at(totals, WARPS), 1), before);
}

static Val take_ticket(Val counter) {
    Builder *b = counter.builder;
    Val ticket = v_scratch(b, XJ_I32, 1, 0);
    IF(b, v_eq(gpu_thread(b), 0)) v_store(ticket, gpu_atomic(OP_ADD, v_pointer_to(counter, XJ_I32), VAL(1)));
    gpu_barrier(b);
    return v_load(ticket, 1);
}

void plan_single_pass(Planner *p, const Cumulative *c) {
    int lanes = planner_target(p)->vector_bytes / MAX(dtype_bytes(c->dtype), 4), step = WARP * lanes;
    int vectors = (int)MIN(MAX_VECTORS, ceil_div(c->length, BLOCK * lanes));
    int64_t tiles = ceil_div(c->length, (int64_t)vectors * BLOCK * lanes), words = 0,
            steps = tiles * WARPS * vectors;
    for (int64_t count = tiles; count > 1; count = ceil_div(count, WARP)) words += count * words_of(c);
    BufferId published = plan_temporary(p, words ? (c->outer * words + 1) * dtype_bytes(XJ_U64) : 0);
    plan_zero(p, published);

    Builder *b = plan_begin_kernel(p);
    Val all_slots = words ? v_buffer(b, published, XJ_U64, ACCESS_UPDATE) : NO_VAL;
    Val row = words ? take_ticket(v_at(all_slots, c->outer * words)) : tasks_begin(b),
        tile = take_coordinate(&row, tiles), warp = v_shr(gpu_thread(b), __builtin_ctz(WARP));
    Scope *line = scope_at(scope_new(b, c->kernel), CUMULATIVE_OUTER, row, 1, EDGE_NEVER),
          *scopes[MAX_VECTORS];
    Val x[MAX_VECTORS], running = cumulative_identity(b, c), total;
    for (int i = 0; i < vectors; i++) {
        Val done = v_fma(v_fma(v_convert(tile, line->wide), WARPS, warp), vectors, i);
        Val position = v_fma(c->reverse ? v_sub(steps - 1, done) : done, step, v_mul(gpu_lane(b), lanes));
        scopes[i] = scope_at(line, CUMULATIVE_LENGTH, position, lanes,
                             steps * step > c->length ? EDGE_MAYBE : EDGE_NEVER);
        scope_preload(scopes[i], c->operand);
    }
    for (int i = 0; i < vectors; i++) {
        x[i] = cumulative_join(c, running, accumulate_along(c, cumulative_load(c, scopes[i]), WARP, &total));
        running = cumulative_join(c, running, total);
    }
    Val slots = words ? v_at(all_slots, v_mul(row, words)) : NO_VAL;
    Val carry = before_warp(c, slots, tile, tiles, warp, running);
    for (int i = 0; i < vectors; i++) cumulative_store(c, scopes[i], cumulative_join(c, carry, x[i]));
    offer_overwrites(p, b, c->kernel, NULL);
    Launch launch = launch_of(c->kernel, 1, "cumulative", "along rows, in a single pass");
    launch.tasks = c->outer * tiles;
    launch.threads = BLOCK;
    plan_end_kernel(p, b, launch);
}
