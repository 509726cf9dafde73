/* Sorting a tile in scratch: by insertion or by radix on a CPU, and by a bitonic network on a GPU. */
#include "codegen/ordered/sort.h"

enum {
    MAX_INSERTED = 64, /* elements kept, for insertion to beat radix */
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
    MIN_GPU_SLOTS = 512, /* short rows share a block */
    GPU_THREADS = 256,
    FEW_BLOCKS = 128, /* then each has a thread for every pair, to end sooner */
};

/* An array of Ranked in scratch. */
static Ranked new_slots(Builder *b, const Sort *sort, int64_t count) {
    Val keys = v_scratch(b, key_type(sort), count, 0);
    return (Ranked){keys, v_scratch(b, XJ_I32, count, 0)};
}

static Ranked get_slot(Ranked slots, Val i) {
    return (Ranked){v_load(v_at(slots.key, i), 1), v_load(v_at(slots.position, i), 1)};
}

static void set_slot(Ranked slots, Val i, Ranked x) {
    v_store(v_at(slots.key, i), x.key);
    v_store(v_at(slots.position, i), x.position);
}

/* ---- CPUs. Both methods return the slot where the sorted elements start. ---- */

static int key_lanes(const Builder *b, const Sort *sort) {
    return builder_target(b)->vector_bytes / dtype_bytes(key_type(sort));
}

/* Among the first `count` slots, moving the greater ones up. */
static void insert(Ranked slots, Val count, Ranked x) {
    Var hole = var_new(count);
    FOR_RANGE(count.builder, moves, 0, count, 1) {
        Ranked before = get_slot(slots, v_sub(var_get(hole), 1));
        break_if(v_le(before.key, x.key));
        set_slot(slots, var_get(hole), before);
        var_set(hole, v_sub(var_get(hole), 1));
    }
    set_slot(slots, var_get(hole), x);
}

/* Once the slots are full, most of a long tile is turned away a vector at a time. */
static Val insertion_sort(const Sort *sort, Tiles tiles, Ranked slots, Val row, Val start) {
    Builder *b = row.builder;
    int lanes = key_lanes(b, sort);
    Ranked arrivals = new_slots(b, sort, lanes);
    FOR_RANGE(b, first, 0, tiles.length, lanes) {
        Ranked x = read_ranked(sort, row, v_add(start, first), lanes);
        Val greatest = get_slot(slots, VAL(tiles.keep - 1)).key;
        IF(b, v_select(v_lt(first, tiles.keep), 1, v_any(v_lt(x.key, greatest)))) {
            set_slot(arrivals, VAL(0), x);
            FOR_RANGE(b, i, 0, v_min(v_sub(tiles.length, first), lanes), 1)
                insert(slots, v_min(v_add(first, i), tiles.keep), get_slot(arrivals, i));
        }
    }
    return VAL(0);
}

static Val counter_for(Val counts, Val key, Val shift) {
    return v_at(counts, v_and(v_shr(key, v_convert(shift, key.type)), DIGITS - 1));
}

/* Returns what the counter held. */
static Val count_up(Val counter) {
    Val count = v_load(counter, 1);
    v_store(counter, v_add(count, 1));
    return count;
}

/* Least digit first, between two halves of the slots. A digit that every key shares is skipped. */
static Val radix_sort(const Sort *sort, Tiles tiles, Ranked slots, Val row, Val start) {
    Builder *b = row.builder;
    Val counts = v_scratch(b, XJ_I32, DIGITS, 0);
    int lanes = key_lanes(b, sort);
    FOR_RANGE(b, i, 0, tiles.length, lanes)
        set_slot(slots, i, read_ranked(sort, row, v_add(start, i), lanes));
    Var half = var_new(v_int(b, XJ_I32, 0));
    FOR_RANGE(b, shift, 0, key_bits(sort), DIGIT_BITS) {
        Val from = v_convert(var_get(half), XJ_I64), to = v_add(from, tiles.length);
        FOR_RANGE(b, digit, 0, DIGITS, 16) v_store(v_at(counts, digit), v_splat(v_int(b, XJ_I32, 0), 16));
        FOR_RANGE(b, i, from, to, 1) count_up(counter_for(counts, get_slot(slots, i).key, shift));
        IF(b, v_lt(v_load(counter_for(counts, get_slot(slots, from).key, shift), 1), tiles.length)) {
            var_set(half, v_sub(tiles.length, var_get(half)));
            Var next = var_new(var_get(half));
            FOR_RANGE(b, digit, 0, DIGITS, 1) {
                Val count = v_load(v_at(counts, digit), 1);
                v_store(v_at(counts, digit), var_get(next));
                var_set(next, v_add(var_get(next), count));
            }
            FOR_RANGE(b, i, from, to, 1) {
                Ranked x = get_slot(slots, i);
                set_slot(slots, count_up(counter_for(counts, x.key, shift)), x);
            }
        }
    }
    return var_get(half);
}

void plan_cpu_tiles(Planner *p, const Sort *sort, Tiles tiles, const Runs *runs) {
    Workers w = workers_begin(p, sort->rows * tiles.count);
    bool inserts = tiles.keep <= MAX_INSERTED;
    Val row = w.index, tile = take_coordinate(&row, tiles.count);
    Ranked slots = new_slots(w.b, sort, inserts ? tiles.keep + 1 : 2 * tiles.length);
    Val first = (inserts ? insertion_sort : radix_sort)(sort, tiles, slots, row, v_mul(tile, tiles.length));
    FOR_RANGE(w.b, i, 0, tiles.keep, 1)
        write_ranked(runs, row, v_fma(tile, tiles.keep, i), get_slot(slots, v_add(first, i)));
    write_run_length(runs, VAL(tiles.keep), v_eq(w.index, 0));
    workers_end(
        p, w,
        (Launch){"sort", inserts ? "by insertion" : "by radix", .work = 64 * sort->rows * sort->length});
}

/* ---- GPUs ---- */

/* Positions break ties, which makes the network stable. */
static void order_pair(Ranked slots, Val i, Val j) {
    Ranked x = get_slot(slots, i), y = get_slot(slots, j);
    IF(i.builder, v_or(v_lt(y.key, x.key), v_and(v_eq(y.key, x.key), v_lt(y.position, x.position)))) {
        set_slot(slots, i, y);
        set_slot(slots, j, x);
    }
}

static Val low_bits(Val x, Val count) { return v_and(x, v_sub(v_shl(1, count), 1)); }

/* Each level merges pairs of sorted runs that start 2^level apart, and keeps no more of them than 2^kept.
 * Comparing one run with the other reversed leaves two halves that each rise and fall once; comparisons at
 * ever shorter distances sort those. Sizes here are logarithms. */
static void bitonic_sort(Ranked slots, int slot_bits, int tile_bits, int kept, int threads) {
    Builder *b = slots.key.builder;
    FOR_RANGE(b, level, 0, tile_bits, 1) {
        Val spacing = v_add(level, 1), before = v_min(level, kept), after = v_min(spacing, kept);
        Val merges = v_shl(1, v_sub(slot_bits, spacing));
        FOR_RANGE(b, pair, gpu_thread(b), v_shl(merges, before), threads) {
            Val start = v_shl(v_shr(pair, before), spacing);
            Val mirrored = v_add(v_shl(1, level), low_bits(v_not(pair), before));
            order_pair(slots, v_add(start, low_bits(pair, before)), v_add(start, mirrored));
        }
        gpu_barrier(b);
        FOR_RANGE(b, step, 0, before, 1) {
            Val distance = v_sub(v_sub(before, 1), step), pair_bits = v_sub(after, 1);
            FOR_RANGE(b, pair, gpu_thread(b), v_shl(merges, pair_bits), threads) {
                Val within = low_bits(pair, pair_bits), start = v_shl(v_shr(pair, pair_bits), spacing);
                Val i = v_add(start, v_sub(v_add(within, within), low_bits(within, distance)));
                order_pair(slots, i, v_add(i, v_shl(1, distance)));
            }
            gpu_barrier(b);
        }
    }
}

void plan_gpu_tiles(Planner *p, const Sort *sort, Tiles tiles, const Runs *runs) {
    int64_t count = MAX(tiles.length, MIN_GPU_SLOTS), together = count / tiles.length;
    int64_t blocks = ceil_div(sort->rows * tiles.count, together);
    int threads = blocks <= FEW_BLOCKS ? (int)count / 2 : GPU_THREADS;
    Builder *b = plan_begin_kernel(p);
    Ranked slots = new_slots(b, sort, count);
    FOR_TASKS(b, block) {
        Val first = v_mul(v_convert(block, XJ_I64), count);
        FOR_RANGE(b, slot, gpu_thread(b), count, threads) {
            Val row = v_add(first, slot), position = take_coordinate(&row, tiles.count * tiles.length);
            set_slot(slots, slot, read_ranked(sort, row, position, 1));
        }
        gpu_barrier(b);
        bitonic_sort(slots, __builtin_ctzll(count), __builtin_ctzll(tiles.length),
                     __builtin_ctzll(power_of_two_at_least(tiles.keep)), threads);
        FOR_RANGE(b, slot, gpu_thread(b), count, threads) {
            Val row = v_add(first, slot), i = take_coordinate(&row, tiles.length),
                tile = take_coordinate(&row, tiles.count);
            IF(b, v_and(v_lt(i, tiles.keep), v_lt(row, sort->rows))) {
                write_ranked(runs, row, v_fma(tile, tiles.keep, i), get_slot(slots, slot));
            }
        }
        write_run_length(runs, VAL(tiles.keep), v_eq(v_or(block, gpu_thread(b)), 0));
    }
    plan_end_kernel(p, b, (Launch){"sort", "by a bitonic network in shared memory", blocks, threads});
}
