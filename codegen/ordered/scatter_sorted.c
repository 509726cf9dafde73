/* Scatters by sorting the index, so that each row's updates lie together and one worker can fold them in
 * order. The sort is made once for all the scatters that share an index, and before any loop in which that
 * does not change.
 *
 * So that no worker walks a very long run, each aligned block of the sorted order that has a single row is
 * folded beforehand. That also takes a long sum in two levels. */
#include "codegen/ordered/scatter.h"

enum { GPU_ELEMENTS_IN_FLIGHT = 16, MAX_IN_FLIGHT = 8 };

/* The runs of a sorted index. A segment is a row if `by_row`; else it is a place in the order, and is empty
 * unless a run starts there. */
typedef struct {
    BufferId order, rows; /* for each place: the update's number, and its index */
    BufferId ends;        /* for each segment: the place after its run */
    bool by_row;
    int64_t segments;
} Segments;

typedef struct {
    const Scatter *s;
    const Segments *runs;
    int64_t block, blocks;
    BufferId folded; /* [batch, outer, block, column] */
    int lanes;
} Folder;

static Val entry(BufferId buffer, int64_t length, Val batch, Val i) {
    return v_load(v_at(v_buffer(batch.builder, buffer, XJ_I32, ACCESS_READ), v_fma(batch, length, i)), 1);
}

static Val row_of_place(const Scatter *s, const Segments *runs, Val batch, Val place) {
    return v_convert(v_min(v_bitcast(entry(runs->rows, s->count, batch, place), XJ_U32), s->rows), XJ_I32);
}

/* The first place from `from` on whose row is past `row`. If that is likely to be near, it gallops first. */
static Val find_end(const Scatter *s, const Segments *runs, Val batch, Val row, Val from) {
    Builder *b = batch.builder;
    Var low = var_new(from), high = var_new(v_int(b, XJ_I64, s->count)),
        reach = var_new(v_int(b, XJ_I64, runs->by_row ? s->count : 0));
    FOR_RANGE(b, step, 0, 64, 1) {
        Val left = v_sub(var_get(high), var_get(low));
        break_if(v_eq(left, 0));
        Val middle = v_add(var_get(low), v_min(v_shr(left, 1), var_get(reach)));
        Val past = v_gt(row_of_place(s, runs, batch, middle), row);
        var_set(low, v_select(past, var_get(low), v_add(middle, 1)));
        var_set(high, v_select(past, middle, var_get(high)));
        var_set(reach, v_min(v_fma(var_get(reach), 2, 1), s->count));
    }
    return var_get(low);
}

static void plan_ends(Planner *p, const Scatter *s, const Segments *runs) {
    Workers w = workers_begin(p, s->batches * runs->segments);
    Builder *b = w.b;
    Val batch = w.index, segment = take_coordinate(&batch, runs->segments);
    Var end = var_new(runs->by_row ? find_end(s, runs, batch, segment, v_int(b, XJ_I64, 0)) : segment);
    if (!runs->by_row) {
        Val row = row_of_place(s, runs, batch, segment),
            before = row_of_place(s, runs, batch, v_max(v_sub(segment, 1), 0));
        IF(b, v_and(v_lt(row, s->rows), v_or(v_eq(segment, 0), v_ne(row, before))))
            var_set(end, find_end(s, runs, batch, row, v_add(segment, 1)));
    }
    v_store(v_at(v_buffer(b, runs->ends, XJ_I32, ACCESS_WRITE), w.index), v_convert(var_get(end), XJ_I32));
    workers_end(p, w, (Launch){"sort", "finds each row's run of the sorted index", .work = 16 * w.count});
}

static const Segments *find_runs(Planner *p, const Scatter *s) {
    int64_t key[] = {s->index, s->batches, s->rows};
    const Segments *known = plan_recall(p, key, sizeof key);
    if (known) return known;
    Sequence *here = plan_hoist(p, &s->index, 1);
    Segments *runs = NEW(planner_arena(p), Segments, 1);
    int64_t bytes = s->batches * dtype_bytes(XJ_I32);
    runs->by_row = planner_target(p)->gpu && s->rows <= s->count / 2;
    runs->segments = runs->by_row ? s->rows : s->count;
    runs->order = plan_temporary(p, bytes * s->count);
    runs->rows = plan_temporary(p, bytes * s->count);
    runs->ends = plan_temporary(p, bytes * runs->segments);
    plan_sort(p, &(Sort){s->index, runs->order, runs->rows, XJ_U32, s->batches, s->count, s->count,
                         .limit = s->rows});
    plan_ends(p, s, runs);
    plan_remember(p, key, sizeof key, runs);
    plan_resume(p, here);
    return runs;
}

static Val update_in_order(const Folder *f, Columns at, Val place) {
    return scatter_update(f->s, at, entry(f->runs->order, f->s->count, at.batch, place));
}

static Val block_at(const Folder *f, Columns at, Val block, AccessMode access) {
    const Scatter *s = f->s;
    Val line = v_fma(v_fma(at.batch, s->outer, at.outer), f->blocks, block);
    return v_at(v_buffer(at.batch.builder, f->folded, accumulator_dtype(s->dtype), access),
                v_fma(line, s->columns, at.column));
}

static Val folded_block(const Folder *f, Columns at, Val block) {
    return load_columns(f->s, at, block_at(f, at, block, ACCESS_READ));
}

/* Joins the terms [first, end), but for those of [gap, gap + skipped). A GPU has several loads in flight. */
static Val fold(const Folder *f, Columns at, Val (*term)(const Folder *, Columns, Val), DType dtype,
                Val first, Val end, Val gap, Val skipped) {
    Builder *b = at.batch.builder;
    int together = builder_target(b)->gpu ? MIN(GPU_ELEMENTS_IN_FLIGHT / at.lanes, MAX_IN_FLIGHT) : 1;
    Var total = var_new(v_splat(scatter_identity(b, f->s, dtype), at.lanes));
    end = v_sub(end, skipped);
    FOR_RANGE(b, next, first, end, together) {
        Val terms[MAX_IN_FLIGHT], sum = var_get(total);
        for (int i = 0; i < together; i++) {
            Val place = i ? v_min(v_add(next, i), v_sub(end, 1)) : next;
            terms[i] = term(f, at, v_select(v_lt(place, gap), place, v_add(place, skipped)));
        }
        for (int i = 0; i < together; i++) {
            Val joined = scatter_join(f->s, sum, terms[i]);
            sum = i ? v_select(v_lt(v_add(next, i), end), joined, sum) : joined;
        }
        var_set(total, sum);
    }
    return var_get(total);
}

static void plan_blocks(Planner *p, const Folder *f) {
    const Scatter *s = f->s;
    Workers w = workers_begin(p, s->batches * s->outer * f->blocks * ceil_div(s->columns, f->lanes));
    Columns at;
    Val block = take_columns(s, w.index, f->lanes, f->blocks, &at), first = v_mul(block, f->block),
        end = v_add(first, f->block);
    Val row = row_of_place(s, f->runs, at.batch, first), zero = v_int(w.b, XJ_I64, 0);
    IF(w.b, v_and(v_lt(row, s->rows), v_eq(row, row_of_place(s, f->runs, at.batch, v_sub(end, 1))))) {
        store_columns(s, at, block_at(f, at, block, ACCESS_WRITE),
                      fold(f, at, update_in_order, accumulator_dtype(s->dtype), first, end, zero, zero));
    }
    workers_end(p, w,
                (Launch){"scatter", "folds long runs of updates to one row", .work = w.count * f->block});
}

/* `old` joined with the updates at the places [first, end). */
static Val fold_run(const Folder *f, Columns at, Val old, Val first, Val end) {
    const Scatter *s = f->s;
    Builder *b = old.builder;
    if (s->combine == COMBINE_SET) return update_in_order(f, at, v_sub(end, 1));
    DType dtype = accumulator_dtype(s->dtype);
    Val zero = v_int(b, XJ_I32, 0), first_block = zero, blocks = zero;
    if (f->blocks) {
        first_block = v_add(v_div(v_sub(first, 1), f->block), v_convert(v_gt(first, 0), XJ_I32));
        blocks = v_max(v_sub(v_div(end, f->block), first_block), 0);
    }
    Var total = var_new(fold(f, at, update_in_order, dtype, first, end, v_mul(first_block, f->block),
                             v_mul(blocks, f->block)));
    if (f->blocks)
        IF_RARE(b, v_gt(blocks, 0)) {
            Val more = fold(f, at, folded_block, scatter_rounds(s) ? XJ_F64 : dtype, first_block,
                            v_add(first_block, blocks), zero, zero);
            var_set(total, scatter_join(s, var_get(total), more));
        }
    return v_convert(scatter_join(s, v_convert(old, dtype), var_get(total)), s->dtype);
}

/* It grows with the updates, so that no worker has many blocks to walk either. */
static int64_t block_size(const Scatter *s) {
    int64_t block = MAX_SERIAL_SUM / 4;
    while (64 * block * block < s->count) block *= 2;
    return block;
}

void plan_sorted_scatter(Planner *p, const Scatter *s) {
    const Segments *runs = find_runs(p, s);
    Folder f = {s, runs, block_size(s), .lanes = scatter_lanes(planner_target(p), s)};
    if (s->count > MAX_SERIAL_SUM && s->combine != COMBINE_SET) {
        f.blocks = s->count / f.block;
        f.folded = plan_temporary(p, s->batches * s->outer * f.blocks * s->columns *
                                         dtype_bytes(accumulator_dtype(s->dtype)));
        plan_blocks(p, &f);
    }
    Workers w = workers_begin(p, s->batches * s->outer * runs->segments * ceil_div(s->columns, f.lanes));
    Columns at;
    Val segment = v_convert(take_columns(s, w.index, f.lanes, runs->segments, &at), XJ_I32), first = segment;
    Val end = entry(runs->ends, runs->segments, at.batch, segment);
    if (runs->by_row)
        first = v_select(v_gt(segment, 0),
                         entry(runs->ends, runs->segments, at.batch, v_max(v_sub(segment, 1), 0)), 0);
    IF(w.b, v_lt(first, end)) {
        Val row = runs->by_row ? segment : row_of_place(s, runs, at.batch, first);
        Val to = scatter_target(s, at, row);
        store_columns(s, at, to, fold_run(&f, at, load_columns(s, at, to), first, end));
    }
    workers_end(p, w, scatter_launch(s, "in place, a worker for each row's sorted updates"));
}
