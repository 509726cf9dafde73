/* Packing a CPU product's operands into rows and panels. */
#include "codegen/dot/cpu/cpu.h"

enum { PREFETCHED_ROWS = 8 };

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

static Val read_vector(Builder *b, const Dot *dot, Side side, Place at, int lanes, int shift) {
    bool along_k = dot->sides[side].along_k;
    if (!shift) return v_convert(dot_read(b, dot, side, at, along_k, lanes), dot->accumulator);
    DType part = dot->operand == XJ_I8 && shift == 1 ? XJ_I16 : dot->operand;
    at.column = v_shl(at.column, shift);
    if (along_k)
        return v_bitcast(v_convert(dot_read(b, dot, side, at, true, lanes << shift), part), dot->accumulator);
    Val words = NO_VAL;
    for (int bit = 0; bit < 32; bit += 32 >> shift, at.column = v_add(at.column, 1)) {
        Val x = v_convert(dot_read(b, dot, side, at, false, lanes), part);
        x = v_convert(v_bitcast(x, unsigned_like(part)), XJ_U32);
        words = bit ? v_or(words, v_shl(x, bit)) : x;
    }
    return v_bitcast(words, dot->accumulator);
}

Val operand_at(Builder *b, const Dot *dot, Side side, Place at) {
    const DotOperand *x = &dot->sides[side];
    Val matrix = v_at(v_buffer(b, x->buffer, dot->operand, ACCESS_READ), dot_matrix(b, dot, side, at.batch));
    return v_at(matrix, v_add(v_mul(at.row, x->outer_stride), v_mul(at.column, x->k_stride)));
}

/* The hardware does not prefetch from one short run to the next, so this does, a line of cache at a time. */
static void pack_rows(Builder *b, const Dot *dot, Side side, Place corner, Val rows, Val columns, Panels to,
                      const Microkernel *micro) {
    int lanes = micro->lanes;
    if (side == RHS && to.width % (2 * lanes) == 0 && lanes * dtype_bytes(dot->accumulator) < CACHE_LINE)
        lanes *= 2;
    FOR_RANGE(b, row, 0, rows, 1) {
        FOR_RANGE(b, column, 0, columns, lanes) {
            Place ahead = place_in(side, corner, v_add(row, PREFETCHED_ROWS), column);
            ahead.column = v_shl(ahead.column, word_shift(micro));
            for (int i = 0; dot->sides[side].strided && i < (side == RHS ? 1 << word_shift(micro) : 1); i++)
                v_prefetch(v_at(operand_at(b, dot, side, ahead), i * dot->sides[side].k_stride));
            Val x = read_vector(b, dot, side, place_in(side, corner, row, column), lanes, word_shift(micro));
            v_store(panel_at(to, row, column), x);
        }
    }
}

/* Squares are read through scratch, which keeps one copy of the prologue. */
static void pack_columns(Builder *b, const Dot *dot, Side side, Place corner, Val rows, Val columns,
                         Panels to, const Microkernel *micro) {
    int lanes = micro->lanes;
    Val staged = v_scratch(b, dot->accumulator, (int64_t)lanes * lanes, 64);
    FOR_RANGE(b, column, 0, columns, lanes) {
        FOR_RANGE(b, row, 0, rows, lanes) {
            FOR_RANGE(b, i, 0, lanes, 1)
                v_store(v_at(staged, v_mul(i, lanes)),
                        read_vector(b, dot, side, place_in(side, corner, row, v_add(column, i)), lanes,
                                    word_shift(micro)));
            Val square[MAX_MICRO_LANES], home = panel_at(to, row, column);
            for (int i = 0; i < lanes; i++) square[i] = v_load(v_at(staged, i * lanes), lanes);
            v_transpose(square);
            for (int i = 0; i < lanes; i++) v_store(v_at(home, i * to.width), square[i]);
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

static bool has_whole_vectors_of_k(const Dot *dot, const Microkernel *micro) {
    return dot->k % (micro->lanes << word_shift(micro)) == 0;
}

void pack_lhs(Builder *b, const Dot *dot, const Microkernel *micro, Place corner, Val rows, Val depth,
              Rows to) {
    corner.inside =
        has_whole_vectors_of_k(dot, micro) && (dot->sides[LHS].along_k || dot->m % micro->lanes == 0);
    (dot->sides[LHS].along_k ? pack_rows : pack_columns)(b, dot, LHS, corner, rows, depth,
                                                         (Panels){to.at, to.stride, 0}, micro);
}

void pack_rhs(Builder *b, const Dot *dot, const Microkernel *micro, Place corner, Val depth, Val columns,
              Panels to) {
    corner.inside = dot->n % to.width == 0 &&
                    (!(dot->sides[RHS].along_k || word_shift(micro)) || has_whole_vectors_of_k(dot, micro));
    Val padded = v_mul(v_ceil_div(columns, to.width), to.width);
    (dot->sides[RHS].along_k ? pack_columns : pack_rows)(b, dot, RHS, corner, depth, padded, to, micro);
}

/* The least exponent, with its bias, in rows of packed pairs; zeros do not count. */
static Val least_exponent(Builder *b, Val at, Val rows, int64_t stride, Val length) {
    Var least = var_new(v_splat(v_int(b, XJ_U16, INT16_MAX - 1), 2 * MAX_MICRO_LANES));
    FOR_RANGE(b, row, 0, rows, 1) {
        FOR_RANGE(b, i, 0, length, MAX_MICRO_LANES) {
            Val pairs = v_bitcast(v_load(v_at(at, v_add(v_mul(row, stride), i)), MAX_MICRO_LANES), XJ_U16);
            var_set(least, v_min(v_sub(v_and(pairs, INT16_MAX), 1), var_get(least)));
        }
    }
    return v_convert(v_shr(v_add(fold_vector(OP_MIN, var_get(least)), 1), fraction_bits(XJ_BF16)), XJ_I32);
}

/* Every sum is a multiple of the product of the two least last places. */
Val has_tiny_pairs(Builder *b, Rows lhs, Val rows, Panels rhs, Val columns, Val depth) {
    Val left = least_exponent(b, lhs.at, rows, lhs.stride, depth);
    Val right = least_exponent(b, rhs.at, v_ceil_div(columns, rhs.width), rhs.height * rhs.width,
                               v_mul(depth, rhs.width));
    return v_or(v_eq(v_min(left, right), 0),
                v_le(v_add(left, right), exponent_bias(XJ_BF16) + 2 * fraction_bits(XJ_BF16)));
}
