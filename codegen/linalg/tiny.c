/* Gaussian elimination and substitution on values. Rows are swapped by selects. */
#include "codegen/linalg/tiny.h"

#include <math.h>

#include "codegen/plan/launch.h"
#include "ir/linalg.h"

enum { MAX_SIZE = 8, MAX_WIDTH = 2 * MAX_SIZE };

/* A matrix, with the right-hand sides in the columns after it. */
typedef struct {
    Kernel *k;
    DType dtype;
    int n, width;
    Ref cells[MAX_SIZE][MAX_WIDTH], swaps[MAX_SIZE];
    Ref poison; /* 0.0, or NaN once the op has failed */
} System;

#define OP(s, op, ...) value_op((s)->k, op, (s)->dtype, XJ_MATH_DEFAULT, (Ref[]){__VA_ARGS__})
#define TEST(s, op, ...) value_op((s)->k, op, XJ_BOOL, XJ_MATH_DEFAULT, (Ref[]){__VA_ARGS__})

bool is_tiny_linalg(const Graph *g, Id id) {
    const Node *node = node_at(g, id);
    bool solves = node->op == OP_SOLVE || node->op == OP_TRIANGULAR_SOLVE;
    if (!solves && node->op != OP_LU && node->op != OP_PIVOTS && node->op != OP_CHOLESKY) return false;
    const Shape *a = shape_of(g, node->args[0]);
    return row_count(a) == column_count(a) && row_count(a) <= MAX_SIZE &&
           (!solves || column_count(node->shape) <= MAX_SIZE);
}

static Ref number(const System *s, double x) {
    return value_constant(s->k, s->dtype, bits_of_real(s->dtype, x));
}
static Ref row_number(const System *s, int i) { return value_constant(s->k, XJ_I32, i); }
static Ref is_zero(const System *s, Ref x) { return TEST(s, OP_EQ, x, number(s, 0)); }
static void note(System *s, Ref x) { s->poison = OP(s, OP_ADD, s->poison, OP(s, OP_SUB, x, x)); }

static void subtract_row(System *s, int to, int from, Ref factor, int first_column, int end) {
    for (int j = first_column; j < end; j++)
        s->cells[to][j] = OP(s, OP_FMA, OP(s, OP_NEG, factor), s->cells[from][j], s->cells[to][j]);
}

static void swap_in_pivot(System *s, int k) {
    Ref largest = OP(s, OP_ABS, s->cells[k][k]);
    s->swaps[k] = row_number(s, k);
    for (int i = k + 1; i < s->n; i++) {
        Ref size = OP(s, OP_ABS, s->cells[i][k]), larger = TEST(s, OP_LT, largest, size);
        s->swaps[k] = value_op(s->k, OP_SELECT, XJ_I32, XJ_MATH_DEFAULT,
                               (Ref[]){larger, row_number(s, i), s->swaps[k]});
        largest = OP(s, OP_SELECT, larger, size, largest);
    }
    for (int j = 0; j < s->width; j++) {
        Ref old = s->cells[k][j];
        for (int i = k + 1; i < s->n; i++) {
            Ref here = TEST(s, OP_EQ, s->swaps[k], row_number(s, i));
            s->cells[k][j] = OP(s, OP_SELECT, here, s->cells[i][j], s->cells[k][j]);
            s->cells[i][j] = OP(s, OP_SELECT, here, old, s->cells[i][j]);
        }
    }
}

static void factor_lu(System *s) {
    for (int k = 0; k < s->n; k++) {
        swap_in_pivot(s, k);
        Ref divisor = OP(s, OP_SELECT, is_zero(s, s->cells[k][k]), number(s, 1), s->cells[k][k]);
        note(s, divisor);
        for (int i = k + 1; i < s->n; i++) {
            s->cells[i][k] = OP(s, OP_DIV, s->cells[i][k], divisor);
            subtract_row(s, i, k, s->cells[i][k], k + 1, s->width);
        }
    }
}

static void factor_cholesky(System *s) {
    for (int k = 0; k < s->n; k++) {
        Ref pivot = s->cells[k][k];
        s->cells[k][k] =
            OP(s, OP_SELECT, TEST(s, OP_LT, number(s, 0), pivot), OP(s, OP_SQRT, pivot), number(s, NAN));
        note(s, s->cells[k][k]);
        for (int i = k + 1; i < s->n; i++)
            s->cells[k][i] = s->cells[i][k] = OP(s, OP_DIV, s->cells[i][k], s->cells[k][k]);
        for (int i = k + 1; i < s->n; i++) subtract_row(s, i, k, s->cells[i][k], k + 1, i + 1);
    }
}

static void substitute(System *s, bool lower, bool unit_diagonal) {
    for (int step = 0; step < s->n; step++) {
        int i = lower ? step : s->n - 1 - step;
        for (int earlier = 0; earlier < step; earlier++) {
            int j = lower ? earlier : s->n - 1 - earlier;
            subtract_row(s, i, j, s->cells[i][j], s->n, s->width);
            note(s, s->cells[i][j]);
        }
        if (unit_diagonal) continue;
        note(s, OP(s, OP_SELECT, is_zero(s, s->cells[i][i]), number(s, INFINITY), s->cells[i][i]));
        for (int j = s->n; j < s->width; j++) s->cells[i][j] = OP(s, OP_DIV, s->cells[i][j], s->cells[i][i]);
    }
}

/* Of one element in each of the batch's arrays of `size`. */
static Index element(const System *s, int size, int at) {
    return index_affine(s->k, index_axis(s->k, 0), size, at);
}

static void load_columns(System *s, BufferId buffer, int count) {
    for (int at = 0; at < s->n * count; at++)
        s->cells[at / count][s->width + at % count] =
            value_load(s->k, s->dtype, buffer, s->k->extents[0] * s->n * count, element(s, s->n * count, at));
    s->width += count;
}

static void store_unless_poisoned(const System *s, BufferId buffer, Index index, Ref x) {
    PUSH(s->k->arena, s->k->stores,
         (Store){buffer, index, OP(s, OP_SELECT, is_zero(s, s->poison), x, s->poison)});
}

static void store_results(const System *s, Op op, const BufferId *results) {
    int n = s->n, first = s->width > n ? n : 0, columns = s->width - first;
    for (int i = 0; i < n; i++) {
        if (op == OP_LU) PUSH(s->k->arena, s->k->stores, (Store){results[1], element(s, n, i), s->swaps[i]});
        if (op == OP_PIVOTS) {
            Ref stayed = TEST(s, OP_EQ, s->swaps[i], row_number(s, i)), pivot = s->cells[i][i];
            store_unless_poisoned(s, results[0], element(s, n, i),
                                  OP(s, OP_SELECT, stayed, pivot, OP(s, OP_NEG, pivot)));
            continue;
        }
        for (int j = 0; j < columns; j++) {
            Index index = element(s, n * columns, i * columns + j);
            if (op == OP_CHOLESKY && j > i)
                PUSH(s->k->arena, s->k->stores, (Store){results[0], index, number(s, 0)});
            else
                store_unless_poisoned(s, results[0], index, s->cells[i][first + j]);
        }
    }
}

void collect_tiny_linalg(Planner *p, const Stored *stored) {
    const Node *node = node_at(stored->graph, stored->id);
    Type a = type_of(stored->graph, node->args[0]);
    Shape batch = batch_shape(&a.shape);
    System s = {kernel_new(planner_arena(p)), a.dtype, (int)row_count(&a.shape)};
    s.k->rows = axes_of(s.k, index_axis(s.k, kernel_add_axis(s.k, shape_size(&batch))));
    s.poison = number(&s, 0);
    load_columns(&s, stored->operands[0], s.n);
    if (node->arg_count > 1) load_columns(&s, stored->operands[1], (int)column_count(node->shape));

    if (node->op != OP_TRIANGULAR_SOLVE) (node->op == OP_CHOLESKY ? factor_cholesky : factor_lu)(&s);
    if (node->arg_count > 1) substitute(&s, node->attrs->lower, node->attrs->unit_diagonal);
    store_results(&s, node->op, stored->results);
    plan_collect(p, s.k);
}
