/* Gaussian elimination on a CPU: each lane of a vector holds its own matrix, in scratch. The lanes' pivots
 * differ, so rows are swapped by selects. */
#include "codegen/linalg/small.h"

enum {
    COLUMNS_AT_ONCE = 4, /* share a row's multiplier and mask */
    MAX_LANES = 16,
    MIN_SIZE_TO_SWAP_LATE = 14, /* slower at 10, and twice as fast at 32, on AVX-512 */
};

typedef struct {
    Builder *b;
    const Elimination *e;
    int lanes, width; /* a cell is as wide as the lanes' parts */
    Val cells;        /* by columns, an odd number of vectors apart so as to fall in different cache sets */
    Val sources;      /* one more column, for each step's source row */
    Val numbers;      /* 0, 1, ... as floats */
    Val first;        /* the matrix in lane 0 */
} Group;

/* One step: row `k` changes places with row `source`, which is held as a float to be as wide as the cells. */
typedef struct {
    Val k, source;
} Pivot;

static Val cell(const Group *g, Val row, Val column) {
    return v_at(g->cells, v_mul(v_add(v_mul(column, g->e->n | 1), row), g->width));
}

/* Past the batch's end, lanes repeat its last matrix. */
static Val matrix_in_lane(const Group *g, Val lane) {
    return g->e->batch % g->lanes ? v_min(v_add(g->first, lane), g->e->batch - 1) : v_add(g->first, lane);
}

static Val load_cell(const Group *g, Val row, Val column) { return v_load(cell(g, row, column), g->width); }

/* Copies the matrices to the cells or back, a square of `lanes` parts by `lanes` matrices at a time. The last
 * square overlaps the one before it. */
static void move_matrices(const Group *g, BufferId buffer, AccessMode access) {
    int n = g->e->n, parts = dtype_parts(g->e->dtype), size = n * n * parts, count = MIN(size, g->lanes);
    int32_t *places = NEW(builder_arena(g->b), int32_t, size);
    for (int i = 0; i < size; i++)
        places[i] = (i / parts % n * (n | 1) + i / parts / n) * g->width + i % parts * g->lanes;
    Val table = v_table(g->b, XJ_I32, places, size), matrices = v_buffer(g->b, buffer, g->cells.type, access);
    FOR_RANGE(g->b, square, 0, size, g->lanes) {
        Val from = v_min(square, size - count), vectors[MAX_LANES], rows[MAX_LANES], cells[MAX_LANES];
        for (int i = 0; i < g->lanes; i++) {
            rows[i] = v_at(v_at(matrices, from), v_mul(matrix_in_lane(g, VAL(i)), size));
            cells[i] = v_at(g->cells, v_load(v_at(v_at(table, from), MIN(i, count - 1)), 1));
        }
        Val mask = size < g->lanes ? v_lt(v_steps(g->b, XJ_I32, g->lanes, 1), size) : NO_VAL;
        for (int i = 0; i < g->lanes; i++)
            vectors[i] = access == ACCESS_READ ? v_load_masked(rows[i], g->lanes, 1, mask)
                                               : v_load(cells[i], g->lanes);
        v_transpose(vectors);
        for (int i = 0; access == ACCESS_READ && i < count; i++) v_store(cells[i], vectors[i]);
        for (int i = 0; access != ACCESS_READ && i < g->lanes; i++)
            v_store_masked(rows[i], vectors[i], 1, mask);
    }
}

/* A load from a table is cheaper than a conversion. */
static Val row_number(const Group *g, Val row) { return v_splat(v_load(v_at(g->numbers, row), 1), g->width); }

/* The first of the rows from `k` on whose element in column `k` is largest. */
static Val find_pivot(const Group *g, Val k) {
    DType t = g->e->dtype;
    Var largest = var_new(for_both_parts(t, number_size(t, load_cell(g, k, k)))),
        source = var_new(row_number(g, k));
    FOR_RANGE(g->b, i, v_add(k, 1), g->e->n, 1) {
        Val size = for_both_parts(t, number_size(t, load_cell(g, i, k)));
        var_set(source, v_select(v_gt(size, var_get(largest)), row_number(g, i), var_get(source)));
        var_set(largest, v_max(size, var_get(largest)));
    }
    return var_get(source);
}

static void swap_in_column(const Group *g, Pivot step, Val column) {
    Val old = load_cell(g, step.k, column);
    Var top = var_new(old);
    FOR_RANGE(g->b, i, v_add(step.k, 1), g->e->n, 1) {
        Val here = v_eq(step.source, row_number(g, i)), x = load_cell(g, i, column);
        var_set(top, v_select(here, x, var_get(top)));
        v_store(cell(g, i, column), v_select(here, old, x));
    }
    v_store(cell(g, step.k, column), var_get(top));
}

/* Swaps the rows of some columns after `k`, and subtracts the pivot's row from those below it. */
static void update_columns(const Group *g, Pivot step, Val from, int columns) {
    bool symmetric = g->e->op == OP_CHOLESKY;
    Val old[COLUMNS_AT_ONCE];
    Var top[COLUMNS_AT_ONCE];
    for (int j = 0; j < columns; j++) {
        old[j] = symmetric ? number_conj(g->e->dtype, load_cell(g, v_add(from, j), step.k))
                           : load_cell(g, step.k, v_add(from, j));
        top[j] = var_new(old[j]);
    }
    if (!symmetric)
        FOR_RANGE(g->b, i, v_add(step.k, 1), g->e->n, 1) {
            Val here = v_eq(step.source, row_number(g, i));
            for (int j = 0; j < columns; j++)
                var_set(top[j], v_select(here, load_cell(g, i, v_add(from, j)), var_get(top[j])));
        }
    FOR_RANGE(g->b, i, symmetric ? from : v_add(step.k, 1), g->e->n, 1) {
        Val multiplier = load_cell(g, i, step.k);
        Val here = symmetric ? NO_VAL : v_eq(step.source, row_number(g, i));
        for (int j = 0; j < columns; j++) {
            Val x = load_cell(g, i, v_add(from, j));
            if (!symmetric) x = v_select(here, old[j], x);
            v_store(cell(g, i, v_add(from, j)),
                    number_minus_product(g->e->dtype, x, multiplier, var_get(top[j])));
        }
    }
    for (int j = 0; j < columns; j++) v_store(cell(g, step.k, v_add(from, j)), var_get(top[j]));
}

/* Whether the columns before each step are left to swap_finished_columns. */
static bool swaps_late(const Elimination *e) { return e->op == OP_LU && e->n >= MIN_SIZE_TO_SWAP_LATE; }

/* Leaves the factors in the cells. Returns the poison. */
static Val eliminate(const Group *g) {
    const Elimination *e = g->e;
    Var poison = var_new(v_splat(v_real(g->b, g->cells.type, 0), g->lanes));
    FOR_RANGE(g->b, k, 0, e->n, 1) {
        Pivot step = {k, NO_VAL};
        Val next = v_add(k, 1);
        if (e->op != OP_CHOLESKY) {
            step.source = find_pivot(g, k);
            v_store(cell(g, k, g->sources), step.source);
            FOR_RANGE(g->b, j, e->op == OP_LU && !swaps_late(e) ? VAL(0) : k, next, 1)
                swap_in_column(g, step, j);
        }
        Divisor divisor = pivot_divisor(e, load_cell(g, k, k));
        note_if_not_finite(poison, divisor.size);
        if (e->op == OP_CHOLESKY) v_store(cell(g, k, k), number_of(e->dtype, divisor.size));
        FOR_RANGE(g->b, i, next, e->n, 1)
            v_store(cell(g, i, k), number_divide(e->dtype, load_cell(g, i, k), divisor));

        Val blocks_from = v_add(next, v_and(v_sub(e->n, next), COLUMNS_AT_ONCE - 1));
        FOR_RANGE(g->b, j, next, blocks_from, 1) update_columns(g, step, j, 1);
        if (e->n > COLUMNS_AT_ONCE)
            FOR_RANGE(g->b, j, blocks_from, e->n, COLUMNS_AT_ONCE)
                update_columns(g, step, j, COLUMNS_AT_ONCE);
    }
    return var_get(poison);
}

/* Stores each lane of `x` as element `at` of its matrix's `n` in `buffer`. */
static void store_lanes(const Group *g, BufferId buffer, Val at, Val x) {
    int parts = x.lanes / g->lanes;
    Val result = v_at(v_buffer(g->b, buffer, x.type, ACCESS_WRITE), v_mul(at, parts));
    if (parts > 1) x = interleave_parts(x);
    for (int i = 0; i < g->lanes; i++)
        v_store(v_at(result, v_mul(matrix_in_lane(g, VAL(i)), g->e->n * parts)),
                v_lanes(x, i * parts, parts));
}

/* Applies each step's swap to the columns before it. In memory that moves two rows, and not all of them. */
static void swap_finished_columns(const Group *g) {
    const Elimination *e = g->e;
    int parts = dtype_parts(e->dtype), length = e->n * parts;
    int piece = (int)MIN(g->lanes, power_of_two_at_most(length));
    Val result = v_buffer(g->b, e->result, g->cells.type, ACCESS_UPDATE);
    FOR_RANGE(g->b, k, 1, e->n - 1, 1)
        FOR_RANGE(g->b, lane, 0, v_min(v_sub(e->batch, g->first), g->lanes), 1) {
            Val matrix = v_at(result, v_mul(v_add(g->first, lane), e->n * length)), end = v_mul(k, parts);
            Val source = v_convert(v_load(v_at(cell(g, k, g->sources), lane), 1), XJ_I32);
            Val rows[] = {v_at(matrix, v_mul(k, length)), v_at(matrix, v_mul(source, length))};
            FOR_RANGE(g->b, j, 0, end, piece) {
                Val at = v_min(j, length - piece), x[2];
                Val places = v_add(v_steps(g->b, XJ_I32, piece, 1), v_convert(at, XJ_I32));
                Val moves = v_and(v_ge(places, v_convert(j, XJ_I32)), v_lt(places, v_convert(end, XJ_I32)));
                for (int i = 0; i < 2; i++) x[i] = v_load(v_at(rows[i], at), piece);
                for (int i = 0; i < 2; i++) v_store(v_at(rows[i], at), v_select(moves, x[!i], x[i]));
            }
        }
}

static void store_results(const Group *g, Val poison) {
    const Elimination *e = g->e;
    FOR_RANGE(g->b, i, 0, e->n, 1) {
        if (e->op == OP_PIVOTS) {
            Val pivot = load_cell(g, i, i), stayed = v_eq(load_cell(g, i, g->sources), row_number(g, i));
            store_lanes(g, e->result, i,
                        unless_poisoned(e->dtype, poison, v_select(stayed, pivot, v_neg(pivot))));
        } else {
            FOR_RANGE(g->b, j, 0, e->n, 1) {
                Val x = unless_poisoned(e->dtype, poison, load_cell(g, j, i));
                v_store(cell(g, j, i), e->op == OP_CHOLESKY ? v_select(v_le(i, j), x, 0.0) : x);
            }
        }
        if (e->op == OP_LU)
            store_lanes(g, e->swaps, i, v_convert(v_load(cell(g, i, g->sources), g->lanes), XJ_I32));
    }
    if (e->op != OP_PIVOTS) move_matrices(g, e->result, ACCESS_WRITE);
    if (swaps_late(e)) swap_finished_columns(g);
}

Launch emit_elimination_cpu(Builder *b, const Elimination *e) {
    DType part = real_dtype(e->dtype);
    int widest = builder_target(b)->vector_bytes / dtype_bytes(part);
    Group g = {.b = b, .e = e, .lanes = (int)MIN(widest, power_of_two_at_most(e->batch))};
    g.width = g.lanes * dtype_parts(e->dtype);
    g.cells = v_scratch(b, part, (int64_t)(e->n + 1) * (e->n | 1) * g.width, 64);
    Bits *numbers = NEW(builder_arena(b), Bits, e->n);
    for (int i = 0; i < e->n; i++) bits_store(part, numbers, i, bits_of_int(part, i));
    g.numbers = v_table(b, part, numbers, e->n);
    g.sources = v_int(b, XJ_I64, e->n);
    FOR_TASKS(b, task) {
        g.first = v_mul(task, g.lanes);
        move_matrices(&g, e->matrices, ACCESS_READ);
        store_results(&g, eliminate(&g));
    }
    return (Launch){.method = "a matrix in each lane", .tasks = ceil_div(e->batch, g.lanes)};
}
