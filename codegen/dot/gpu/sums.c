/* Where a tensor core's sums lie among a warp's registers, and how they leave. */
#include "codegen/dot/gpu/tensor.h"
#include "codegen/llvm/gpu.h"

enum {
    PATCH_ROWS = 16, /* what a warp stages at a time */
    PATCH_COLUMNS = 32,
    PATCH = PATCH_ROWS * PATCH_COLUMNS,
    LANES = 4,
    UNROLLED_COST = 128, /* of the epilogues whose loads are in flight together */
};

Sums *sums_like(const Sums *other, int columns) {
    Builder *b = other->row.builder;
    Sums *sums = NEW(builder_arena(b), Sums, 1);
    *sums =
        (Sums){other->type,      other->row, other->column, other->bands, columns, other->bands * columns / 2,
               other->pairs_rows};
    for (int i = 0; i < sums->count; i++) sums->at[i] = var_new(v_real(b, sums->type, 0));
    return sums;
}

Sums *sums_new(Builder *b, DType type, int columns, bool whole_rows) {
    bool asynchronous = tensor_is_asynchronous(builder_target(b), type);
    /* mma.sync reloads its operands for each warp, so a squarer share reads less shared memory. */
    int bands = whole_rows || asynchronous ? 1 : 2;
    /* The shuffle shows ptxas that the value is uniform, as wgmma's descriptors have to be. */
    Val warp = gpu_shuffle(v_shr(gpu_thread(b), 5), v_int(b, XJ_I32, 0));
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

void sums_flush(Sums *total, const Sums *step, Pieces pieces) {
    for (int i = 0; i < total->count; i++)
        var_set(total->at[i], v_fma(var_get(step->at[i]), pieces_unscale(pieces), var_get(total->at[i])));
}

int epilogue_bytes(DType sums, int threads) { return threads / WARP * PATCH * dtype_bytes(sums); }

/* Swizzled, so that neither writers nor readers share a bank. */
static Val staged_at(Val patch, Val position) {
    return v_at(patch, v_xor(position, v_and(v_shr(position, 2), 24)));
}

static void stage_patch(const Sums *sums, Val patch, int number, bool down) {
    for (int i = 0; i < PATCH / WARP; i += 2) {
        Val row = v_sub(sums_row(sums, i), sums->row), column = v_sub(sums_column(sums, i), sums->column);
        Val pair = sums_pair(sums, number * PATCH / WARP + i);
        if (!down) v_store(staged_at(patch, v_add(v_mul(row, PATCH_COLUMNS), column)), pair);
        for (int j = 0; down && j < 2; j++)
            v_store(staged_at(patch, v_add(v_mul(v_add(column, j), PATCH_ROWS), row)), v_lane(pair, j));
    }
}

static Place place_in_block(const Sums *sums, Val number, Val position, bool down) {
    Val minor = take_coordinate(&position, down ? PATCH_ROWS : PATCH_COLUMNS);
    Val across = v_mul(take_coordinate(&number, sums->columns / PATCH_COLUMNS), PATCH_COLUMNS);
    return (Place){.row = v_add(v_add(sums->row, v_mul(number, PATCH_ROWS)), down ? minor : position),
                   .column = v_add(v_add(sums->column, across), down ? position : minor)};
}

static void repair_patch(const Sums *sums, const Epilogue *e, Val patch, Val number) {
    Builder *b = patch.builder;
    FOR_RANGE(b, position, gpu_lane(b), PATCH, WARP) {
        Val home = staged_at(patch, position);
        Place at = place_in_block(sums, number, position, e->down);
        IF(b, v_ne(v_mul(v_load(home, 1), 0.0), 0.0)) v_store(home, e->redo(e->context, at.row, at.column));
    }
    gpu_sync_warp(b);
}

/* Registers cannot be indexed, so the loop over patches chooses among their stores. */
void sums_write(const Sums *sums, Epilogue e) {
    Builder *b = sums->row.builder;
    Val patch = v_at(v_scratch(b, sums->type, (int64_t)e.threads / WARP * PATCH, 64),
                     v_mul(v_shr(gpu_thread(b), 5), PATCH));
    Val doubted = val_exists(e.doubts) ? v_ne(gpu_ballot(e.doubts), 0) : NO_VAL;
    int patches = sums->count * WARP / PATCH, vectors = PATCH / WARP / LANES;
    int copies =
        (int)MIN(vectors, power_of_two_at_most(MAX(knob("XK_UNROLL", UNROLLED_COST) / (e.cost + 1), 1)));
    FOR_RANGE(b, number, 0, patches, 1) {
        for (int i = 0; i < patches; i++)
            IF(b, v_eq(number, i)) stage_patch(sums, patch, i, e.down);
        gpu_sync_warp(b);
        if (val_exists(doubted))
            IF_RARE(b, doubted) repair_patch(sums, &e, patch, number);
        FOR_RANGE(b, first, 0, vectors, copies) {
            for (int i = 0; i < copies; i++) {
                Val position = v_mul(v_add(v_mul(v_add(first, i), WARP), gpu_lane(b)), LANES);
                Place at = place_in_block(sums, number, position, e.down);
                e.write(e.context, at.row, at.column, v_load(staged_at(patch, position), LANES));
            }
        }
        gpu_sync_warp(b);
    }
}
