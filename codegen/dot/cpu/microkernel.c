/* The inner loop of a product on a CPU, which multiplies in registers. */
#include "codegen/dot/cpu/cpu.h"
#include "codegen/llvm/x86.h"

enum { MAX_ROWS = 12, MAX_VECTORS = 4 };

Microkernel microkernel_for(const Target *target, const Dot *dot) {
    Microkernel micro = {.type = dot->accumulator};
    int widest = MIN(target->vector_bytes / dtype_bytes(micro.type), MAX_MICRO_LANES);
    micro.lanes = fitting_size(dot->n, MIN(widest, 4), widest);

    /* Twelve sums fit beside the operands in 16 registers, and 24 in AVX-512's 32. */
    int most_vectors = target->level >= 4 ? MAX_VECTORS : 2;
    int64_t needed = ceil_div(dot->n, micro.lanes);
    int vectors = (int)ceil_div(needed, ceil_div(needed, most_vectors));
    micro.columns = vectors * micro.lanes;
    micro.rows = (int)MIN(vectors == 1 ? MAX_ROWS : 6, dot->m);
    micro.unroll = vectors > 2 ? 2 : 4;
    while (dot->k % micro.unroll) micro.unroll /= 2;
    micro.arithmetic = target->fma || dot->precision == XJ_PRECISION_IEEE ? FUSED : UNFUSED;
    return micro;
}

Microkernel microkernel_of_words(const Target *target, const Dot *dot) {
    Microkernel micro = microkernel_for(target, dot);
    bool is_large = MIN(MIN(dot->m, dot->n), dot->k) >= 2 * AMX_SIDE;
    bool serves = dot->operand == XJ_I8 ? micro.lanes * 4 == target->vector_bytes
                                        : dot->operand == XJ_BF16 && target->bf16_pairs && is_large &&
                                              dot->precision != XJ_PRECISION_IEEE;
    if (!serves) return micro;
    if (target->amx && is_large)
        return (Microkernel){micro.type, MAX_MICRO_LANES, 2 * AMX_SIDE, 2 * AMX_SIDE, AMX_SIDE, IN_AMX};
    return (Microkernel){micro.type, micro.lanes, micro.rows, micro.columns, 2, PAIRS};
}

static Val half_of_pairs(Val pairs, int half) {
    Val bits = v_bitcast(pairs, XJ_U32);
    return v_bitcast(half ? v_and(bits, 0xffff0000) : v_shl(bits, 16), XJ_F32);
}

static Val multiply_add(Arithmetic arithmetic, Val x, Val y, Val sum) {
    if (arithmetic == PAIRS) return x86_dot_pairs(sum, x, y);
    if (arithmetic != PAIRS_APART) return arithmetic == FUSED ? v_fma(x, y, sum) : v_add(v_mul(x, y), sum);
    return v_fma(half_of_pairs(x, 0), half_of_pairs(y, 0),
                 v_fma(half_of_pairs(x, 1), half_of_pairs(y, 1), sum));
}

/* Two tiles of each side, and four of sums. */
static void multiply_in_amx(Builder *b, const Strip *strip, Val column) {
    enum { LHS_TILE = 4, RHS_TILE = 6 };
    Val panel = v_at(strip->rhs.at, v_mul(column, strip->rhs.height)), homes[4];
    for (int i = 0; i < 4; i++) {
        homes[i] = v_at(strip->sums.at, v_add(column, (i / 2 * strip->sums.stride + i % 2) * AMX_SIDE));
        amx_zero(b, i);
    }
    if (val_exists(strip->adds)) {
        IF(b, strip->adds)
            for (int i = 0; i < 4; i++) amx_load(i, homes[i], strip->sums.stride);
    }
    FOR_RANGE(b, k, 0, strip->depth, AMX_SIDE) {
        for (int i = 0; i < 4; i++) {
            if (i % 2 == 0)
                amx_load(LHS_TILE + i / 2,
                         v_at(strip->lhs.at, v_add(k, i / 2 * strip->lhs.stride * AMX_SIDE)),
                         strip->lhs.stride);
            if (i < 2)
                amx_load(RHS_TILE + i, v_at(panel, v_add(v_mul(k, strip->rhs.width), i * AMX_SIDE)),
                         strip->rhs.width);
            amx_multiply(b, panel.type, i, LHS_TILE + i / 2, RHS_TILE + i % 2);
        }
    }
    for (int i = 0; i < 4; i++) amx_store(i, homes[i], strip->sums.stride);
}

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
                    var_set(sum, multiply_add(micro->arithmetic, x, y[j], var_get(sum)));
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
        if (micro->arithmetic == IN_AMX) {
            multiply_in_amx(b, strip, column);
        } else if (!strip->last_rows) {
            multiply_panel(b, micro, strip, micro->rows, column);
        } else {
            IF(b, v_eq(strip->rows, micro->rows)) {
                multiply_panel(b, micro, strip, micro->rows, column);
                if_else(b);
                multiply_panel(b, micro, strip, strip->last_rows, column);
            }
        }
    }
}
