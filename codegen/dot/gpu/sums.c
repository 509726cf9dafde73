/* Where a tensor core's sums lie among a warp's registers, and how they leave. */
#include "codegen/dot/gpu/tensor.h"

enum {
    PATCH = PATCH_ROWS * PATCH_COLUMNS,
    SHARE = PATCH / WARP,
    LANES = 4,
    UNROLLED_COST = 128, /* of the epilogues whose loads are in flight together */
};

Sums *sums_like(const Sums *other, int columns) {
    Builder *b = other->row.builder;
    Sums *sums = NEW(builder_arena(b), Sums, 1);
    *sums = *other;
    sums->columns = columns;
    sums->count = sums->bands * columns / 2;
    for (int i = 0; i < sums->count; i++) sums->at[i] = var_new(v_int(b, sums->type, 0));
    return sums;
}

Sums *sums_new(Builder *b, DType type, int columns, bool whole_rows) {
    bool asynchronous = tensor_is_asynchronous(builder_target(b), type);
    /* mma.sync reloads its operands for each warp, so a squarer share reads less shared memory. */
    int bands = whole_rows || asynchronous ? 1 : 2;
    Val warp = gpu_warp(b);
    Val column = v_mul(take_coordinate(&warp, bands), columns / bands);
    return sums_like(&(Sums){type, v_mul(warp, 16 * bands), column, .bands = bands}, columns / bands);
}

Val sums_row(const Sums *sums, int index) {
    int band = index / (sums->columns / 2);
    Val mine = v_mul(v_shr(gpu_lane(sums->row.builder), 2), 1 + sums->pairs_rows);
    return v_add(v_add(sums->row, mine), 16 * band + (sums->pairs_rows ? 1 : 8) * (index / 2 % 2));
}

Val sums_column(const Sums *sums, int index) {
    Val mine = v_mul(v_and(gpu_lane(sums->row.builder), 3), 2);
    return v_add(v_add(sums->column, mine), index % (sums->columns / 2) / 4 * 8);
}

Val sums_pair(const Sums *sums, int index) {
    return v_vector((Val[]){var_get(sums->at[index]), var_get(sums->at[index + 1])}, 2);
}

Val sums_not_finite(const Sums *sums) {
    Val zero = v_mul(var_get(sums->at[0]), 0.0);
    for (int i = 1; i < sums->count; i++) zero = v_fma(var_get(sums->at[i]), 0.0, zero);
    return v_ne(zero, 0.0);
}

void sums_flush(Sums *total, int first, const Sums *step, Pieces pieces) {
    const Var *to = total->at + first;
    for (int i = 0; i < step->count; i++)
        var_set(to[i], v_fma(var_get(step->at[i]), pieces_unscale(pieces), var_get(to[i])));
}

int epilogue_bytes(DType sums, int threads) { return threads / WARP * PATCH * dtype_bytes(sums); }

/* Swizzled, so that neither writers nor readers share a bank. */
static Val staged_at(Val patch, Val position) {
    return v_at(patch, v_xor(position, v_and(v_shr(position, 2), 24)));
}

Val patch_at(const Patch *patch, Val row, Val column) {
    return staged_at(patch->memory, patch->down ? v_add(v_mul(column, PATCH_ROWS), row)
                                                : v_add(v_mul(row, PATCH_COLUMNS), column));
}

/* Registers cannot be indexed, so the loop over patches chooses among their stores. */
static void stage_patch(const Sums *sums, const Val *homes, Val number, bool down) {
    for (int first = 0; first < sums->count; first += SHARE) {
        IF(number.builder, v_eq(number, first / SHARE)) {
            for (int i = 0; i < SHARE; i += down ? 1 : 2)
                v_store(homes[i], down ? var_get(sums->at[first + i]) : sums_pair(sums, first + i));
        }
    }
}

void sums_write(const Sums *sums, Epilogue e) {
    Builder *b = sums->row.builder;
    Val all = v_scratch(b, sums->type, (int64_t)e.threads / WARP * PATCH, 64), homes[SHARE];
    Patch patch = {v_at(all, v_mul(v_shr(gpu_thread(b), 5), PATCH)), .down = e.down};
    for (int i = 0; i < SHARE; i++)
        homes[i] = patch_at(&patch, v_sub(sums_row(sums, i), sums->row),
                            v_add(v_sub(sums_column(sums, i), sums->column), i % 2));
    Val doubted = val_exists(e.doubts) ? v_ne(gpu_ballot(e.doubts), 0) : NO_VAL;
    int copies = (int)MIN(SHARE / LANES, power_of_two_at_most(MAX(UNROLLED_COST / (e.cost + 1), 1)));
    FOR_RANGE(b, number, 0, sums->count / SHARE, 1) {
        Val band = number;
        patch.column =
            v_add(sums->column, v_mul(take_coordinate(&band, sums->columns / PATCH_COLUMNS), PATCH_COLUMNS));
        patch.row = v_add(sums->row, v_mul(band, PATCH_ROWS));
        stage_patch(sums, homes, number, e.down);
        gpu_sync_warp(b);
        if (val_exists(doubted)) {
            IF_RARE(b, doubted) {
                e.redo(e.context, &patch);
                gpu_sync_warp(b);
            }
        }
        FOR_RANGE(b, first, 0, SHARE / LANES, copies) {
            for (int i = 0; i < copies; i++) {
                int length = e.down ? PATCH_ROWS : PATCH_COLUMNS;
                Val line = gpu_lane(b), along = v_mul(take_coordinate(&line, length / LANES), LANES);
                line = v_add(line, v_mul(v_add(first, i), WARP * LANES / length));
                Val row = e.down ? along : line, column = e.down ? line : along;
                e.write(e.context, v_add(patch.row, row), v_add(patch.column, column),
                        v_load(patch_at(&patch, row, column), LANES));
            }
        }
        gpu_sync_warp(b);
    }
}
