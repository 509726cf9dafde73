/* The inner loops of a product on a CPU: packing an operand into panels, and multiplying in registers. */
#include "codegen/dot/cpu/cpu.h"

enum { WIDEST = 16, MAX_ROWS = 12, MAX_VECTORS = 4, PREFETCHED_ROWS = 8 };

Microkernel microkernel_for(const Target *target, const Dot *dot) {
    Microkernel micro = {.type = dot->accumulator};
    int widest = MIN(target->vector_bytes / dtype_bytes(micro.type), WIDEST);
    micro.lanes = fitting_size(dot->n, MIN(widest, 4), widest);

    /* Twelve sums fit beside the operands in 16 registers, and 24 in AVX-512's 32. */
    int most_vectors = target->vector_bytes == 64 ? MAX_VECTORS : 2;
    int64_t needed = ceil_div(dot->n, micro.lanes);
    int vectors = (int)ceil_div(needed, ceil_div(needed, most_vectors));
    micro.columns = vectors * micro.lanes;
    micro.rows = (int)MIN(vectors == 1 ? MAX_ROWS : 6, dot->m);
    micro.unroll = vectors > 2 ? 2 : 4;
    while (dot->k % micro.unroll) micro.unroll /= 2;
    micro.fused = target->fma || dot->precision == XJ_PRECISION_IEEE;
    return micro;
}

/* ---- Packing ---- */

/* A height of 0 stands for a single panel. */
static Val panel_at(Panels panels, Val row, Val column) {
    if (!panels.height) return v_at(panels.at, v_add(v_mul(row, panels.width), column));
    Val within = take_coordinate(&column, panels.width);
    return v_at(panels.at, v_add(v_mul(v_add(v_mul(column, panels.height), row), panels.width), within));
}

/* The operand's place for a row and column of the matrix in the product: [m, k] or [k, n]. */
static Place place_in(Side side, Place corner, Val row, Val column) {
    corner.row = v_add(corner.row, side == LHS ? row : column);
    corner.column = v_add(corner.column, side == LHS ? column : row);
    return corner;
}

static Val read_vector(Builder *b, const Dot *dot, Side side, Place at, int lanes) {
    return v_convert(dot_read(b, dot, side, at, dot->sides[side].along_k, lanes), dot->accumulator);
}

Val operand_at(Builder *b, const Dot *dot, Side side, Place at) {
    const DotOperand *x = &dot->sides[side];
    Val offset = v_add(v_add(v_mul(at.batch, x->batch_stride), v_mul(at.row, x->outer_stride)),
                       v_mul(at.column, x->k_stride));
    return v_at(v_buffer(b, x->buffer, dot->operand, ACCESS_READ), v_add(offset, x->offset));
}

/* The hardware does not prefetch from one short run to the next, so this does, a line of cache at a time. */
static void pack_rows(Builder *b, const Dot *dot, Side side, Place corner, Val rows, Val columns, Panels to,
                      int lanes) {
    if (side == RHS && to.width % (2 * lanes) == 0 && lanes * dtype_bytes(dot->accumulator) < CACHE_LINE)
        lanes *= 2;
    FOR_RANGE(b, row, 0, rows, 1) {
        FOR_RANGE(b, column, 0, columns, lanes) {
            if (dot->sides[side].strided)
                v_prefetch(
                    operand_at(b, dot, side, place_in(side, corner, v_add(row, PREFETCHED_ROWS), column)));
            Val x = read_vector(b, dot, side, place_in(side, corner, row, column), lanes);
            v_store_masked(panel_at(to, row, column), x, 1, NO_VAL);
        }
    }
}

/* Squares are read through scratch, which keeps one copy of the prologue. */
static void pack_columns(Builder *b, const Dot *dot, Side side, Place corner, Val rows, Val columns,
                         Panels to, int lanes) {
    Val staged = v_scratch(b, dot->accumulator, (int64_t)lanes * lanes, 64);
    FOR_RANGE(b, column, 0, columns, lanes) {
        FOR_RANGE(b, row, 0, rows, lanes) {
            FOR_RANGE(b, i, 0, lanes, 1)
                v_store(v_at(staged, v_mul(i, lanes)),
                        read_vector(b, dot, side, place_in(side, corner, row, v_add(column, i)), lanes));
            Val square[WIDEST], home = panel_at(to, row, column);
            for (int i = 0; i < lanes; i++) square[i] = v_load(v_at(staged, i * lanes), lanes);
            v_transpose(square);
            for (int i = 0; i < lanes; i++) v_store_masked(v_at(home, i * to.width), square[i], 1, NO_VAL);
        }
    }
}

Panels panels_new(Builder *b, const Microkernel *micro, int64_t depth, int64_t columns) {
    int64_t height = depth + 1; /* so that a row's pieces fall in different sets of the cache */
    return (Panels){v_scratch(b, micro->type, height * columns, CACHE_LINE), micro->columns, height};
}

int64_t row_multiple(const Dot *dot, const Microkernel *micro) {
    int64_t multiple = micro->rows;
    while (!dot->sides[LHS].along_k && multiple % micro->lanes) multiple += micro->rows;
    return multiple;
}

void pack_lhs(Builder *b, const Dot *dot, int lanes, Place corner, Val rows, Val depth, Rows to) {
    corner.inside = dot->k % lanes == 0 && (dot->sides[LHS].along_k || dot->m % lanes == 0);
    (dot->sides[LHS].along_k ? pack_rows : pack_columns)(b, dot, LHS, corner, rows, depth,
                                                         (Panels){to.at, to.stride, 0}, lanes);
}

void pack_rhs(Builder *b, const Dot *dot, int lanes, Place corner, Val depth, Val columns, Panels to) {
    corner.inside = dot->n % to.width == 0 && (!dot->sides[RHS].along_k || dot->k % lanes == 0);
    (dot->sides[RHS].along_k ? pack_columns : pack_rows)(
        b, dot, RHS, corner, depth, v_mul(v_div(v_add(columns, to.width - 1), to.width), to.width), to,
        lanes);
}

/* ---- Multiplying ---- */

static void multiply_panel(Builder *b, const Microkernel *micro, const Strip *strip, int rows, Val column) {
    int lanes = micro->lanes, vectors = micro->columns / lanes, count = rows * vectors;
    int unroll = rows == micro->rows ? micro->unroll : 1;
    Var sums[MAX_ROWS * MAX_VECTORS];
    for (int i = 0; i < count; i++) sums[i] = var_new(v_splat(v_int(b, micro->type, 0), lanes));

    Val panel = v_at(strip->rhs.at, v_mul(column, strip->rhs.height));
    const DotOperand *prefetched = rows == micro->rows ? strip->prefetched : NULL;
    Val ahead = prefetched ? v_at(strip->ahead, v_mul(column, prefetched->outer_stride)) : NO_VAL;
    FOR_RANGE(b, k, 0, strip->depth, unroll) {
        if (prefetched) v_prefetch(v_at(ahead, v_mul(k, prefetched->k_stride)));
        Val lhs = v_at(strip->lhs.at, k), rhs = v_at(panel, v_mul(k, micro->columns));
        for (int step = 0; step < unroll; step++) {
            Val y[MAX_VECTORS];
            for (int j = 0; j < vectors; j++)
                y[j] = v_load_here(v_at(rhs, (step * vectors + j) * lanes), lanes);
            for (int i = 0; i < rows; i++) {
                Val x = v_splat(v_load(v_at(lhs, i * strip->lhs.stride + step), 1), lanes);
                for (int j = 0; j < vectors; j++) {
                    Var sum = sums[i * vectors + j];
                    var_set(sum, micro->fused ? v_fma(x, y[j], var_get(sum))
                                              : v_add(v_mul(x, y[j]), var_get(sum)));
                }
            }
        }
    }

    Val homes[MAX_ROWS * MAX_VECTORS], corner = v_at(strip->sums.at, column);
    for (int i = 0; i < count; i++)
        homes[i] = v_at(corner, i / vectors * strip->sums.stride + i % vectors * lanes);
    if (val_exists(strip->adds)) {
        IF(b, strip->adds)
            for (int i = 0; i < count; i++)
                var_set(sums[i], v_add(var_get(sums[i]), v_load(homes[i], lanes)));
    }
    for (int i = 0; i < count; i++) v_store(homes[i], var_get(sums[i]));
}

void multiply_strip(Builder *b, const Microkernel *micro, const Strip *strip) {
    FOR_RANGE(b, column, 0, strip->columns, micro->columns) {
        if (!strip->last_rows) {
            multiply_panel(b, micro, strip, micro->rows, column);
            continue;
        }
        IF(b, v_eq(strip->rows, micro->rows)) {
            multiply_panel(b, micro, strip, micro->rows, column);
            if_else(b);
            multiply_panel(b, micro, strip, strip->last_rows, column);
        }
    }
}
