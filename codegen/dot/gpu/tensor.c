/* The PTX for asynchronous copies and tensor cores. tests/support/tensor_cores.c models each instruction. */
#include "codegen/dot/gpu/tensor.h"
#include "codegen/llvm/gpu.h"

enum { CHUNK = 16, LINE_CHUNKS = TILE_LINE_BYTES / CHUNK, STEP_BYTES = 32, MAX_ARGUMENTS = MAX_SUMS + 32 };

static int tile_lines(Tile tile) { return tile.along_k ? tile.outer : tile.depth; }
static int panel_bytes(Tile tile) { return tile_lines(tile) * TILE_LINE_BYTES; }
static const char *ptx_type(DType type) { return type == XJ_F32 ? "tf32" : xj_dtype_name(type); }
static Val warp_lane(Builder *b) { return v_and(gpu_thread(b), WARP - 1); }

/* The chunk of line `eights` + `line`, where `eights` is a multiple of 8. */
static Val chunk_at(Tile tile, Val eights, Val line, Val chunk) {
    Val in_line = v_mul(v_xor(v_and(chunk, 7), v_and(line, 7)), CHUNK);
    Val in_tile =
        v_add(v_mul(v_shr(chunk, 3), panel_bytes(tile)), v_add(v_mul(line, TILE_LINE_BYTES), in_line));
    return v_at(v_at(tile.at, in_tile), v_mul(eights, TILE_LINE_BYTES));
}

/* ---- Copies ---- */

/* `inside` may be NO_VAL, for true. The constant offset goes into the instruction. */
static void copy_chunk(Builder *b, Val to, int offset, Val from, Val inside) {
    Val size = val_exists(inside) ? v_select(inside, CHUNK, 0) : v_int(b, XJ_I32, CHUNK);
    const char *text = val_exists(inside) ? "cp.async.cg.shared.global [$0+$1], [$2], 16, $3;"
                                          : "cp.async.cg.shared.global [$0+$1], [$2], 16;";
    gpu_asm(b, "copy_chunk", text, "r,n,l,r", (Val[]){to, v_int(b, XJ_I32, offset), from, size}, 4, NULL, 0);
}

void tile_copy(Builder *b, Tile first, Val piece, const Packed *from, Place corner, int threads) {
    int lanes = CHUNK / dtype_bytes(first.type), lines = tile_lines(first),
        length = first.outer * first.depth / lines;
    Val my_line = gpu_thread(b), my_chunk = take_coordinate(&my_line, LINE_CHUNKS);
    Val line = v_add(first.along_k ? corner.row : corner.column, my_line);
    Val position = v_add(first.along_k ? corner.column : corner.row, v_mul(my_chunk, lanes));
    Val offset = v_add(v_mul(v_convert(corner.batch, XJ_I64), from->batch_stride),
                       v_add(v_mul(v_convert(line, XJ_I64), from->line_stride), position));
    Val source = v_at(v_buffer(b, from->buffer, from->type, ACCESS_READ),
                      v_add(v_add(offset, v_mul(piece, from->piece_stride)), from->offset));
    Val home = chunk_at(tile_of_piece(first, piece), v_int(b, XJ_I32, 0), my_line, my_chunk);

    for (int down = 0; down < lines; down += threads / LINE_CHUNKS) {
        for (int panel = 0, along = 0; along < length; panel++, along += LINE_CHUNKS * lanes) {
            Val inside = NO_VAL;
            if (from->lines % lines) inside = v_lt(line, from->lines - down);
            if (from->length % length) inside = v_both(inside, v_lt(position, from->length - along));
            copy_chunk(b, home, panel * panel_bytes(first) + down * TILE_LINE_BYTES,
                       v_at(source, down * from->line_stride + along), inside);
        }
    }
}

void tile_copies_commit(Builder *b) {
    gpu_asm(b, "copies_commit", "cp.async.commit_group;", "", NULL, 0, NULL, 0);
}

void tile_copies_wait(Builder *b, DType type, int pending) {
    /* wgmma reads shared memory by another path, which must be told of these writes. */
    const char *text = tensor_is_asynchronous(builder_target(b), type)
                           ? "cp.async.wait_group $0; fence.proxy.async.shared::cta;"
                           : "cp.async.wait_group $0;";
    gpu_asm(b, "copies_wait", text, "n", (Val[]){v_int(b, XJ_I32, pending)}, 1, NULL, 0);
    gpu_barrier(b);
}

/* ---- Sums ---- */

bool tensor_is_asynchronous(const Target *target, DType type) { return target->sm_90a && type != XJ_F64; }

Sums *sums_like(const Sums *other, int columns) {
    Builder *b = other->row.builder;
    Sums *sums = NEW(builder_arena(b), Sums, 1);
    *sums = (Sums){other->type,  other->row, other->column,
                   other->bands, columns,    .count = other->bands * columns / 2};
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
    return v_add(v_add(sums->row, v_shr(warp_lane(sums->row.builder), 2)), 16 * band + 8 * (index / 2 % 2));
}

Val sums_column(const Sums *sums, int index) {
    Val mine = v_mul(v_and(warp_lane(sums->row.builder), 3), 2);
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

void sums_store(const Sums *sums, Val shared, int columns) {
    int stride = columns + SUMS_PADDING, band_size = sums->columns / 2;
    Val mine = v_at(shared, v_add(v_mul(sums_row(sums, 0), stride), sums_column(sums, 0)));
    for (int i = 0; i < sums->count; i += 2)
        v_store(v_at(mine, (i / band_size * 16 + i / 2 % 2 * 8) * stride + i % band_size / 4 * 8),
                sums_pair(sums, i));
}

/* ---- Instructions that update sums in place ---- */

typedef struct {
    Builder *b;
    Var *sums;
    int sum_count, arg_count;
    Val args[MAX_ARGUMENTS];
    Text text, inputs;
} Instruction;

static Instruction instruction_new(Builder *b, Var *sums, int count) {
    return (Instruction){b, sums, count, .text.arena = builder_arena(b), .inputs.arena = builder_arena(b)};
}

/* Returns its number in the text, where the sums come first. */
static int add_argument(Instruction *in, const char *constraint, Val x) {
    REQUIRE(in->arg_count < MAX_ARGUMENTS);
    text_printf(&in->inputs, ",%s", constraint);
    in->args[in->arg_count] = x;
    return in->sum_count + in->arg_count++;
}

/* A fact that the text spells out, given again for the emulator. */
static void add_fact(Instruction *in, int fact) { add_argument(in, "n", v_int(in->b, XJ_I32, fact)); }

static void print_list(Instruction *in, int first, int count) {
    for (int i = 0; i < count; i++) text_printf(&in->text, "%s$%d", i ? "," : "{", first + i);
    text_printf(&in->text, "}");
}

static void instruction_emit(Instruction *in, const char *name) {
    Text constraints = {.arena = in->text.arena};
    Val results[MAX_SUMS];
    for (int i = 0; i < in->sum_count; i++) {
        results[i] = var_get(in->sums[i]);
        text_printf(&constraints, "%s=%c", i ? "," : "", results[i].type == XJ_F64 ? 'd' : 'f');
        add_argument(in, arena_printf(in->text.arena, "%d", i), results[i]);
    }
    text_printf(&constraints, "%s", in->inputs.at);
    gpu_asm(in->b, name, in->text.at, constraints.at, in->args, in->arg_count, results, in->sum_count);
    for (int i = 0; i < in->sum_count; i++) var_set(in->sums[i], results[i]);
}

/* ---- wgmma: four warps multiply 64 rows, straight from shared memory ---- */

/* Adds the descriptor for one step of a tile: its start, the distances between panels and between groups of
 * eight lines, all in chunks, and the 128-byte swizzle. */
static void add_descriptor(Instruction *in, const char *name, Tile tile, int step) {
    int offset =
        tile.along_k ? step / 4 * panel_bytes(tile) + step % 4 * STEP_BYTES : step * 16 * TILE_LINE_BYTES;
    int address = add_argument(in, "r", v_at(tile.at, offset));
    text_printf(&in->text, "shr.u32 t, $%d, 4; add.u32 t, t, %d; mov.b64 %s, {t, %d};\n", address,
                panel_bytes(tile) / CHUNK << 16, name, 8 * TILE_LINE_BYTES / CHUNK + (1 << 30));
}

static int step_count(Tile tile) { return tile.depth / (is_half(tile.type) ? 16 : 8); }

static void emit_wgmma(Builder *b, Sums *sums, Tile lhs, const Val *registers, Tile rhs, int step) {
    int bytes = dtype_bytes(rhs.type);
    Instruction in = instruction_new(b, sums->at, sums->count);
    int facts[] = {rhs.type, sums->columns, !!registers, lhs.along_k, rhs.along_k, panel_bytes(rhs)};
    for (int i = 0; i < COUNT_OF(facts); i++) add_fact(&in, facts[i]);

    text_printf(&in.text, "{ .reg .b32 t; .reg .b64 a, b; %s\n",
                step == 0 ? "wgmma.fence.sync.aligned;" : "");
    add_descriptor(&in, "b", rhs, step);
    if (!registers) add_descriptor(&in, "a", lhs, step);
    text_printf(&in.text, "wgmma.mma_async.sync.aligned.m64n%dk%d.f32.%s.%s ", sums->columns,
                STEP_BYTES / bytes, ptx_type(rhs.type), ptx_type(rhs.type));
    print_list(&in, 0, sums->count);
    text_printf(&in.text, registers ? ", " : ", a");
    if (registers) print_list(&in, in.sum_count + in.arg_count, 4);
    for (int i = 0; registers && i < 4; i++) add_argument(&in, "r", registers[4 * step + i]);
    text_printf(&in.text, ", b, 1, 1, 1");
    if (bytes == 2 && !registers) text_printf(&in.text, ", %d", !lhs.along_k);
    if (bytes == 2) text_printf(&in.text, ", %d", !rhs.along_k);
    text_printf(&in.text, "; %s }", step == step_count(rhs) - 1 ? "wgmma.commit_group.sync.aligned;" : "");
    instruction_emit(&in, "wgmma");
}

static void multiply_by_warp_groups(Builder *b, Sums *sums, Tile lhs, const Val *registers, Tile rhs) {
    lhs.at = v_at(lhs.at, v_mul(v_shr(sums->row, 6), lhs.along_k ? 64 * TILE_LINE_BYTES : panel_bytes(lhs)));
    for (int step = 0; step < step_count(rhs); step++) emit_wgmma(b, sums, lhs, registers, rhs, step);
}

/* The sums pass through the wait, so that nothing reads them sooner. */
void tensor_wait(Builder *b, Sums *sums, int pending) {
    if (!tensor_is_asynchronous(builder_target(b), sums->type)) return;
    Instruction in = instruction_new(b, sums->at, sums->count);
    add_fact(&in, sums->count);
    text_printf(&in.text, "wgmma.wait_group.sync.aligned %d;", pending);
    instruction_emit(&in, "wgmma_wait");
}

/* ---- mma.sync: a warp multiplies 16 rows by 8 columns, from registers ---- */

/* Loads one step of 16 rows or columns: for the first half of the step, the first eight and then the others;
 * and likewise for the second half. */
static void load_fragment(Builder *b, Tile tile, Val outer, int step, Val fragment[4]) {
    Val lane = warp_lane(b);
    if (tile.type == XJ_F64) { /* any order of k will do, so long as both sides take it */
        for (int i = 0; i < 2; i++) {
            Val at =
                chunk_at(tile, v_add(outer, 8 * i), v_shr(lane, 2), v_add(v_mul(v_and(lane, 3), 2), step));
            Val pair = v_load(v_pointer_to(at, XJ_F64), 2);
            fragment[i] = v_lane(pair, 0);
            fragment[i + 2] = v_lane(pair, 1);
        }
        return;
    }
    Val half = v_shr(lane, 4);
    Val at = tile.along_k ? chunk_at(tile, outer, v_and(lane, 15), v_add(half, 2 * step))
                          : chunk_at(tile, v_int(b, XJ_I32, 16 * step), v_add(v_mul(half, 8), v_and(lane, 7)),
                                     v_add(v_shr(outer, 3), v_and(v_shr(lane, 3), 1)));
    for (int i = 0; i < 4; i++) fragment[i] = v_int(b, XJ_U32, 0);
    const char *text =
        arena_printf(builder_arena(b), "ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 {$0,$1,$2,$3}, [$4];",
                     tile.along_k ? "" : ".trans");
    gpu_asm(b, "ldmatrix", text, "=r,=r,=r,=r,r,n", (Val[]){at, v_int(b, XJ_I32, !tile.along_k)}, 2, fragment,
            4);
}

static void emit_mma(Builder *b, Var *sums, DType type, const Val *lhs, Val rhs_first, Val rhs_second) {
    Instruction in = instruction_new(b, sums, 4);
    const char *sum_type = xj_dtype_name(accumulator_dtype(type)), *constraint = type == XJ_F64 ? "d" : "r";
    add_fact(&in, type);
    Val operands[] = {lhs[0], lhs[1], lhs[2], lhs[3], rhs_first, rhs_second};
    for (int i = 0; i < COUNT_OF(operands); i++) add_argument(&in, constraint, operands[i]);
    text_printf(&in.text,
                "mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s {$0,$1,$2,$3}, {$5,$6,$7,$8}, {$9,$10}, "
                "{$0,$1,$2,$3};",
                is_half(type) ? 16 : 8, sum_type, ptx_type(type), ptx_type(type), sum_type);
    instruction_emit(&in, "mma");
}

static void multiply_by_warps(Builder *b, Sums *sums, Tile lhs, const Val *registers, Tile rhs) {
    for (int step = 0; step < step_count(rhs); step++) {
        Val left[2][4], right[4];
        for (int band = 0; band < sums->bands && !registers; band++)
            load_fragment(b, lhs, v_add(sums->row, 16 * band), step, left[band]);
        for (int column = 0; column < sums->columns; column += 8) {
            int half = column / 8 % 2;
            if (!half) load_fragment(b, rhs, v_add(sums->column, column), step, right);
            for (int band = 0; band < sums->bands; band++)
                emit_mma(b, &sums->at[(band * sums->columns + column) / 2], rhs.type,
                         registers ? &registers[4 * (size_t)step] : left[band], right[half], right[half + 2]);
        }
    }
}

void tensor_multiply(Builder *b, Sums *sums, Tile lhs, const Val *registers, Tile rhs) {
    if (tensor_is_asynchronous(builder_target(b), rhs.type))
        multiply_by_warp_groups(b, sums, lhs, registers, rhs);
    else
        multiply_by_warps(b, sums, lhs, registers, rhs);
}
