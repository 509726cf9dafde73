/* Gaussian elimination on a GPU: a thread holds a row in registers, and a warp one or more matrices. Rows
 * never move between threads, but note where the swaps have put them. Each step shifts them left by a column,
 * so that the pivot's is always the first and the loop stays rolled. */
#include "codegen/linalg/small.h"
#include "codegen/llvm/gpu.h"

enum {
    THREADS = 128,
    STEPS_PER_LOOP = 16, /* each further loop is that much narrower: less work, but more code to compile */
};

typedef struct {
    Builder *b;
    const Elimination *e;
    int team;       /* threads for each matrix: a power of two */
    Val index;      /* of this thread in its team, and of its row in the matrix as given */
    Val leader;     /* the team's first thread, in the warp */
    Val matrix_row; /* the matrix's first row, in the batch */
    Val finished;   /* in shared memory, the columns that were shifted out */
    Var cells[WARP], place, poison;
    Var pivot, source; /* of the step whose pivot was this row: its value, and where it stood */
} Row;

static Val from_teammate(const Row *r, Val x, Val index) { return gpu_shuffle(x, v_add(r->leader, index)); }

/* How many elements of a row move as one aligned vector. */
static int piece_length(const Elimination *e) { return MIN(e->n & -e->n, 16 / dtype_bytes(e->dtype)); }

static void load_row(Row *r) {
    DType t = r->e->dtype;
    int n = r->e->n, piece = piece_length(r->e), parts = dtype_parts(t);
    Val matrices = v_buffer(r->b, r->e->matrices, real_dtype(t), ACCESS_READ);
    Val row = number_at(t, matrices, v_mul(v_add(r->matrix_row, v_min(r->index, n - 1)), n));
    for (int j = 0; j < n; j += piece) {
        Val x = v_load(v_at(row, j * parts), piece * parts);
        for (int lane = 0; lane < piece; lane++)
            r->cells[j + lane] = var_new(v_lanes(x, lane * parts, parts));
    }
}

/* Finds the first of the largest candidates, and swaps it with row `k`. Returns the index of its thread. */
static Val choose_pivot(const Row *r, Val k) {
    Val place = var_get(r->place);
    Val size =
        v_bitcast(number_size(r->e->dtype, var_get(r->cells[0])), signed_like(real_dtype(r->e->dtype)));
    size = v_select(v_and(v_ge(place, k), v_lt(r->index, r->e->n)), size, -1);
    Val is_largest = v_eq(size, gpu_fold(OP_MAX, size, r->team));
    Val tag =
        gpu_fold(OP_MIN, v_select(is_largest, v_add(v_mul(place, WARP), r->index), WARP * WARP), r->team);

    Val source = v_shr(tag, __builtin_ctz(WARP)), chosen = v_eq(place, source);
    var_set(r->place, v_select(chosen, k, v_select(v_eq(place, k), source, place)));
    var_set(r->source, v_select(chosen, source, var_get(r->source)));
    var_set(r->pivot, v_select(chosen, var_get(r->cells[0]), var_get(r->pivot)));
    return v_and(tag, WARP - 1);
}

/* Step `k`, on rows of which at most `width` columns are left. */
static void eliminate_column(const Row *r, Val k, int width) {
    DType t = r->e->dtype;
    bool symmetric = r->e->op == OP_CHOLESKY;
    Val owner = symmetric ? k : choose_pivot(r, k), head = var_get(r->cells[0]);
    Divisor divisor = pivot_divisor(r->e, from_teammate(r, head, owner));
    note_if_not_finite(r->poison, divisor.size);
    Val below = v_gt(var_get(r->place), k);
    Val multiplier = v_select(below, number_divide(t, v_select(below, head, divisor.size), divisor), 0.0);
    if (val_exists(r->finished))
        v_store(number_at(t, r->finished, v_mul(k, THREADS)),
                v_select(below, multiplier, symmetric ? number_of(t, divisor.size) : head));
    for (int j = 1; j < width; j++) {
        Val x = var_get(r->cells[j]);
        Val top = symmetric ? from_teammate(r, number_conj(t, multiplier), v_and(v_add(k, j), r->team - 1))
                            : from_teammate(r, x, owner);
        var_set(r->cells[j - 1], number_minus_product(t, x, multiplier, top));
    }
}

static void store_results(const Row *r) {
    const Elimination *e = r->e;
    Val place = var_get(r->place), row = v_add(r->matrix_row, place), poison = var_get(r->poison);
    DType t = e->dtype;
    Val result = v_buffer(r->b, e->result, real_dtype(t), ACCESS_WRITE);
    if (e->op == OP_PIVOTS) {
        Val pivot = var_get(r->pivot), stayed = v_eq(var_get(r->source), place);
        v_store(number_at(t, result, row), unless_poisoned(t, poison, v_select(stayed, pivot, v_neg(pivot))));
        return;
    }
    if (e->op == OP_LU)
        v_store(v_at(v_buffer(r->b, e->swaps, XJ_I32, ACCESS_WRITE), row), var_get(r->source));
    int piece = piece_length(e);
    FOR_RANGE(r->b, j, 0, e->n, piece) {
        Val xs[4];
        for (int lane = 0; lane < piece; lane++) {
            xs[lane] =
                unless_poisoned(t, poison, number_load(t, r->finished, v_mul(v_add(j, lane), THREADS)));
            if (e->op == OP_CHOLESKY) xs[lane] = v_select(v_le(v_add(j, lane), place), xs[lane], 0.0);
        }
        v_store(number_at(t, result, v_add(v_mul(row, e->n), j)), v_join(xs, piece));
    }
}

Launch emit_elimination_gpu(Builder *b, const Elimination *e) {
    Row r = {.b = b, .e = e, .team = (int)power_of_two_at_least(e->n)};
    int teams = THREADS / r.team;
    DType part = real_dtype(e->dtype);
    FOR_TASKS(b, task) {
        Val thread = gpu_thread(b);
        Val matrix = v_add(v_mul(v_convert(task, XJ_I64), teams), v_shr(thread, __builtin_ctz(r.team)));
        r.index = v_and(thread, r.team - 1);
        r.leader = v_and(thread, WARP - r.team);
        Val has_row = v_and(v_lt(matrix, e->batch), v_lt(r.index, e->n));
        r.matrix_row = v_mul(v_min(matrix, e->batch - 1), e->n);
        if (e->op != OP_PIVOTS)
            r.finished = number_at(
                e->dtype, v_scratch(b, part, (int64_t)e->n * THREADS * dtype_parts(e->dtype), 64), thread);
        r.place = var_new(r.index);
        r.source = var_new(r.index);
        r.pivot = var_new(number_of(e->dtype, v_real(b, part, 0)));
        r.poison = var_new(v_real(b, part, 0));
        load_row(&r);
        for (int from = 0; from < e->n; from += STEPS_PER_LOOP)
            FOR_RANGE(b, k, from, MIN(from + STEPS_PER_LOOP, e->n), 1) eliminate_column(&r, k, e->n - from);
        IF(b, has_row) store_results(&r); /* the others took part in shuffles only */
    }
    return (Launch){.method = "a row in each thread", .tasks = ceil_div(e->batch, teams), .threads = THREADS};
}
