/* Sort keys, and the merging of sorted runs. */
#include "codegen/ordered/sort.h"

#include <math.h>

enum { GPU_MERGE_SPAN = 8, CPU_MERGE_SPAN = 8192 }; /* elements that one worker writes */
enum { GPU_TILE = 2048, CPU_TILE = 1 << 16 /* with its copy, about the size of a second-level cache */ };
enum { MAX_MERGED = 1 << 15, MAX_TOP_K = 1024 }; /* past both, a GPU sorts by radix */

/* The zeros are equal, and NaN comes last. */
static Val ordered_bits(Val x) {
    if (x.type == XJ_BOOL || is_unsigned(x.type)) return x;
    Builder *b = x.builder;
    DType type = unsigned_like(x.type);
    Val bits = v_bitcast(x, type), top = v_bits(b, type, UINT64_C(1) << (8 * dtype_bytes(type) - 1));
    if (is_signed(x.type)) return v_xor(bits, top);
    Val size = v_and(bits, v_not(top)), nan = v_gt(size, v_bitcast(v_real(b, x.type, INFINITY), type));
    return v_select(nan, -1, v_select(v_lt(bits, top), v_add(top, size), v_sub(top, size)));
}

Val sort_key(const Sort *sort, Val x) {
    Val key = v_convert(ordered_bits(x), key_type(sort));
    return sort->limit ? v_min(key, sort->limit) : sort->reverse ? v_not(key) : key;
}

int key_bits(const Sort *sort) {
    return sort->limit ? 64 - __builtin_clzll(sort->limit) : 8 * dtype_bytes(sort->dtype);
}

/* Masked loads are slow on some processors, so a whole vector goes round them. */
static Val load_part(Val pointer, Val inside) {
    Builder *b = pointer.builder;
    if (inside.lanes == 1) return v_load_masked(pointer, 1, 1, inside);
    Var x = var_new(v_splat(v_bits(b, pointer.type, 0), inside.lanes));
    IF(b, v_lane(inside, inside.lanes - 1)) {
        var_set(x, v_load_masked(pointer, inside.lanes, 1, NO_VAL));
        if_else(b);
        var_set(x, v_load_masked(pointer, inside.lanes, 1, inside));
    }
    return var_get(x);
}

Ranked read_ranked(const Sort *sort, Val row, Val first, int lanes) {
    Builder *b = row.builder;
    Val source = v_at(v_buffer(b, sort->source, sort->dtype, ACCESS_READ), v_fma(row, sort->length, first));
    Val left = v_select(v_lt(row, sort->rows), v_sub(sort->length, first), 0);
    Val inside = v_lt(v_steps(b, XJ_I32, lanes, 1), v_convert(v_min(left, lanes), XJ_I32));
    Val positions = v_add(v_convert(v_min(first, INT32_MAX), XJ_I32), v_steps(b, XJ_I32, lanes, 1));
    return (Ranked){v_select(inside, sort_key(sort, load_part(source, inside)), -1), positions};
}

void write_ranked(const Runs *runs, Val row, Val place, Ranked x) {
    Builder *b = row.builder;
    Val at = v_fma(row, runs->stride, place);
    const Sort *sort = runs->last;
    if (runs->positions) v_store(v_at(v_buffer(b, runs->positions, XJ_I32, ACCESS_WRITE), at), x.position);
    if (sort && sort->values) {
        Val element =
            v_at(v_buffer(b, sort->source, sort->dtype, ACCESS_READ), v_fma(row, sort->length, x.position));
        v_store(v_at(v_buffer(b, sort->values, sort->dtype, ACCESS_WRITE), at), v_load(element, 1));
    }
    if (!runs->last) v_store(v_at(v_buffer(b, runs->keys, x.key.type, ACCESS_WRITE), at), x.key);
}

void write_run_length(const Runs *runs, Val length, Val only) {
    if (!runs->last)
        v_store_masked(v_buffer(only.builder, runs->run_length, XJ_I64, ACCESS_WRITE), length, 1, only);
}

/* Two runs of a row's keys, as places in it. */
typedef struct {
    Val keys, first, first_end, second, second_end;
} Merge;

static Val key_at(const Merge *m, Val place) { return v_load(v_at(m->keys, place), 1); }

/* How many of the first `done` merged elements come from the first run, which wins ties. */
static Val split_at(const Merge *m, Val done) {
    Builder *b = done.builder;
    Var low = var_new(v_max(v_sub(done, v_sub(m->second_end, m->second)), 0));
    Var high = var_new(v_min(done, v_sub(m->first_end, m->first)));
    FOR_RANGE(b, halving, 0, 32, 1) {
        break_if(v_ge(var_get(low), var_get(high)));
        Val middle = v_shr(v_add(var_get(low), var_get(high)), 1), after = v_add(middle, 1);
        Val more = v_le(key_at(m, v_add(m->first, middle)), key_at(m, v_add(m->second, v_sub(done, after))));
        var_set(low, v_select(more, after, var_get(low)));
        var_set(high, v_select(more, var_get(high), middle));
    }
    return var_get(low);
}

/* Writes the merged elements [from, to). */
static void merge_span(const Merge *m, Val positions, const Runs *out, Val row, Val from, Val to) {
    Builder *b = row.builder;
    Val taken = split_at(m, from);
    Var first = var_new(v_add(m->first, taken)), second = var_new(v_add(m->second, v_sub(from, taken)));
    FOR_RANGE(b, place, from, to, 1) {
        Val i = var_get(first), j = var_get(second), first_key = key_at(m, i), second_key = key_at(m, j);
        Val from_second =
            v_and(v_lt(j, m->second_end), v_or(v_ge(i, m->first_end), v_lt(second_key, first_key)));
        Ranked next = {v_select(from_second, second_key, first_key),
                       v_load(v_at(positions, v_select(from_second, j, i)), 1)};
        write_ranked(out, row, v_add(m->first, place), next);
        var_set(first, v_add(i, v_convert(v_not(from_second), XJ_I64)));
        var_set(second, v_add(j, v_convert(from_second, XJ_I64)));
    }
}

static Val divide_up(Val n, Val d) { return v_div(v_sub(v_add(n, d), 1), d); }

/* Runs start `run_length` apart, though they may be shorter. */
static void plan_merge(Planner *p, const Sort *sort, const Runs *in, const Runs *out, int64_t run_length) {
    int64_t span = planner_target(p)->gpu ? GPU_MERGE_SPAN : CPU_MERGE_SPAN;
    int64_t merged = MIN(2 * run_length, sort->keep), merges = ceil_div(in->stride, 2 * run_length);
    Workers w = workers_begin(p, INT64_MAX); /* the kernel must not depend on their number */
    Builder *b = w.b;
    Val length = v_load(v_buffer(b, in->run_length, XJ_I64, ACCESS_READ), 1), twice = v_add(length, length);
    Val spans = divide_up(v_min(twice, sort->keep), VAL(span)), pairs = divide_up(VAL(in->stride), twice);
    Val pair = v_div(w.index, spans), row = v_div(pair, pairs);
    write_run_length(out, twice, v_eq(w.index, 0));
    IF(b, v_lt(row, sort->rows)) {
        Val row_start = v_mul(row, in->stride), kept = v_min(length, sort->keep);
        Merge m = {v_at(v_buffer(b, in->keys, key_type(sort), ACCESS_READ), row_start),
                   v_mul(v_rem(pair, pairs), twice)};
        m.first_end = v_min(v_add(m.first, kept), in->stride);
        m.second = v_min(v_add(m.first, length), in->stride);
        m.second_end = v_min(v_add(m.second, kept), in->stride);
        Val count = v_min(v_add(v_sub(m.first_end, m.first), v_sub(m.second_end, m.second)), sort->keep);
        Val from = v_mul(v_rem(w.index, spans), span);
        merge_span(&m, v_at(v_buffer(b, in->positions, XJ_I32, ACCESS_READ), row_start), out, row, from,
                   v_min(v_add(from, span), count));
    }
    w.count = sort->rows * merges * ceil_div(merged, span);
    workers_end(p, w,
                (Launch){"sort", "merges pairs of sorted runs", .work = 32 * sort->rows * merges * merged});
}

static Runs new_runs(Planner *p, const Sort *sort, int64_t stride, bool last) {
    if (last) return (Runs){.positions = sort->positions, .stride = sort->keep, .last = sort};
    int64_t count = sort->rows * stride + 1; /* a merge reads the key after a run that has ended */
    Runs runs = {.keys = plan_temporary(p, count * dtype_bytes(key_type(sort))), .stride = stride};
    runs.positions = plan_temporary(p, count * dtype_bytes(XJ_I32));
    runs.run_length = plan_temporary(p, dtype_bytes(XJ_I64));
    return runs;
}

void plan_sort(Planner *p, const Sort *sort) {
    bool gpu = planner_target(p)->gpu;
    if (gpu && sort->length > MAX_MERGED && sort->keep > MAX_TOP_K) {
        plan_radix_sort(p, sort);
        return;
    }
    Tiles tiles = {.count = ceil_div(sort->length, gpu ? GPU_TILE : CPU_TILE)};
    tiles.length = ceil_div(sort->length, tiles.count);
    if (gpu) tiles.length = power_of_two_at_least(tiles.length);
    tiles.keep = MIN(tiles.length, sort->keep);
    int64_t stride = tiles.count * tiles.keep;
    Runs runs = new_runs(p, sort, stride, tiles.count == 1);
    (gpu ? plan_gpu_tiles : plan_cpu_tiles)(p, sort, tiles, &runs);
    for (int64_t length = tiles.keep; !runs.last; length *= 2) {
        Runs merged = new_runs(p, sort, stride, 2 * length >= stride);
        plan_merge(p, sort, &runs, &merged, length);
        runs = merged;
    }
}
