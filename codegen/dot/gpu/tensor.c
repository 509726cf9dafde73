/* The PTX for tensor cores. tests/support/tensor_cores.c models each instruction. */
#include "codegen/dot/gpu/tensor.h"

enum { STEP_BYTES = 32, MAX_ARGUMENTS = MAX_SUMS + 32 };

static const char *ptx_type(DType type) {
    return type == PIECE_TF32    ? "tf32"
           : type == XJ_I8       ? "s8"
           : type == XJ_F8E4M3FN ? "e4m3"
           : type == XJ_F8E5M2   ? "e5m2"
                                 : xj_dtype_name(type);
}

static const char *ptx_sum_type(DType type) {
    return type == XJ_I8 ? "s32" : xj_dtype_name(accumulator_dtype(type));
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
        text_printf(&constraints, "%s=%c", i ? "," : "",
                    results[i].type == XJ_F64   ? 'd'
                    : results[i].type == XJ_F32 ? 'f'
                                                : 'r');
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

static void emit_wgmma(Sums *sums, Tile lhs, const Val *registers, Tile rhs, int step, bool opens,
                       bool closes) {
    int bytes = dtype_bytes(rhs.type);
    Instruction in = instruction_new(sums->row.builder, sums->at, sums->count);
    int facts[] = {rhs.type, sums->columns, !!registers, lhs.along_k, rhs.along_k, panel_bytes(rhs)};
    for (int i = 0; i < COUNT_OF(facts); i++) add_fact(&in, facts[i]);

    text_printf(&in.text, "{ .reg .b32 t; .reg .b64 a, b; %s\n", opens ? "wgmma.fence.sync.aligned;" : "");
    add_descriptor(&in, "b", rhs, step);
    if (!registers) add_descriptor(&in, "a", lhs, step);
    text_printf(&in.text, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s ", sums->columns,
                STEP_BYTES / bytes, ptx_sum_type(rhs.type), ptx_type(rhs.type), ptx_type(rhs.type));
    print_list(&in, 0, sums->count);
    text_printf(&in.text, registers ? ", " : ", a");
    if (registers) print_list(&in, in.sum_count + in.arg_count, 4);
    for (int i = 0; registers && i < 4; i++) add_argument(&in, "r", registers[i]);
    text_printf(&in.text, rhs.type == XJ_I8 ? ", b, 1" : ", b, 1, 1, 1");
    if (bytes == 2 && !registers) text_printf(&in.text, ", %d", !lhs.along_k);
    if (bytes == 2) text_printf(&in.text, ", %d", !rhs.along_k);
    text_printf(&in.text, "; %s }", closes ? "wgmma.commit_group.sync.aligned;" : "");
    instruction_emit(&in, "wgmma");
}

/* The sums pass through the wait, so that nothing reads them sooner. */
void tensor_wait(Sums *sums, int pending) {
    Builder *b = sums->row.builder;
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
    Val lane = gpu_lane(b);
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
    const char *sum_type = ptx_sum_type(type), *constraint = type == XJ_F64 ? "d" : "r";
    add_fact(&in, type);
    Val operands[] = {lhs[0], lhs[1], lhs[2], lhs[3], rhs_first, rhs_second};
    for (int i = 0; i < COUNT_OF(operands); i++) add_argument(&in, constraint, operands[i]);
    text_printf(&in.text,
                "mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s {$0,$1,$2,$3}, {$5,$6,$7,$8}, {$9,$10}, "
                "{$0,$1,$2,$3};",
                instruction_depth(type), sum_type, ptx_type(type), ptx_type(type), sum_type);
    instruction_emit(&in, "mma");
}

static void multiply_by_warps(Sums *sums, Tile lhs, const Val *registers, Tile rhs, int step) {
    Builder *b = sums->row.builder;
    Val left[2][4], right[4];
    for (int band = 0; band < sums->bands && !registers; band++)
        load_fragment(b, lhs, v_add(sums->row, 16 * band), step, left[band]);
    for (int column = 0; column < sums->columns; column += 8) {
        int half = column / 8 % 2;
        if (!half) load_fragment(b, rhs, v_add(sums->column, column), step, right);
        for (int band = 0; band < sums->bands; band++)
            emit_mma(b, &sums->at[(band * sums->columns + column) / 2], rhs.type, registers ?: left[band],
                     right[half], right[half + 2]);
    }
}

void tensor_multiply(Sums *sums, Tile lhs, const Val *registers, Tile rhs, int first, int count) {
    bool asynchronous = tensor_is_asynchronous(builder_target(sums->row.builder), rhs.type);
    if (asynchronous && !registers) /* on to the 64 rows of this group of warps */
        lhs.at =
            v_at(lhs.at, v_mul(v_shr(sums->row, 6), lhs.along_k ? 64 * TILE_LINE_BYTES : panel_bytes(lhs)));
    for (int step = first; step < first + count; step++) {
        const Val *own = registers ? &registers[4 * (size_t)step] : NULL;
        if (asynchronous)
            emit_wgmma(sums, lhs, own, rhs, step, step == first, step == first + count - 1);
        else
            multiply_by_warps(sums, lhs, own, rhs, step);
    }
}

/* The smallest products come first: tensor cores truncate as they add, which does least harm while the sum is
 * small. Registers cannot be indexed, so their products go by the left side's pieces. */
void tensor_multiply_pieces(Sums *sums, Pieces pieces, Tile lhs, const Fragments *f, Tile rhs, int count) {
    enum { LEFTS = 0x210100, RIGHTS = 0x012010 }; /* a digit for each product; the largest is the last */
    Builder *b = sums->row.builder;
    for (int left = pieces.count - 1; f && left >= 0; left--) {
        int last = pieces.count - 1 - left;
        FOR_RANGE(b, pair, 0, last + 1, 1)
            tensor_multiply(sums, lhs, f->at[left], tile_of_piece(rhs, v_sub(last, pair)), 0, count);
    }
    if (f) return;
    FOR_RANGE(b, pair, 0, pieces_products(pieces), 1) {
        Val shift = v_mul(v_sub(pieces_products(pieces) - 1, pair), 4);
        Val left = v_and(v_shr(LEFTS, shift), 3), right = v_and(v_shr(RIGHTS, shift), 3);
        tensor_multiply(sums, tile_of_piece(lhs, left), NULL, tile_of_piece(rhs, right), 0, count);
    }
}
