/* Splitting operands into pieces, and the kernel that packs them. */
#include "codegen/dot/gpu/pieces.h"

#include <math.h>

#include "codegen/llvm/gpu.h"

enum {
    PACK_THREADS = 256,
    MAX_OPERANDS = 8,
    LINE_BYTES = 128,
    SECTOR_BYTES = 32,
    SCALE_BITS = 16, /* from the least bit of an f32 to that of a bf16 */
    /* Only data-centre cards have this much, and only their tensor cores outrun f32 at six products
     * for one. */
    LARGE_SHARED_BYTES = 160 << 10,
};

Pieces pieces_for(const Target *target, DType operand, xj_precision precision) {
    const Pieces none = {0};
    if (!target->gpu || target->sm < 80 || !is_float(operand)) return none;
    if (operand == XJ_F64) return target->sm >= 90 ? (Pieces){XJ_F64, 1} : none;
    if (precision == XJ_PRECISION_IEEE) return none;
    if (is_half(operand)) return (Pieces){operand, 1};
    switch (precision) {
    case XJ_PRECISION_TF32: return (Pieces){XJ_F32, 1};
    case XJ_PRECISION_TF32X3: return (Pieces){XJ_F32, 2};
    case XJ_PRECISION_F16X3: return (Pieces){XJ_F16, 2};
    case XJ_PRECISION_BF16X3: return (Pieces){XJ_BF16, 2};
    case XJ_PRECISION_BF16X6: return (Pieces){XJ_BF16, 3};
    default: return target->shared_bytes >= LARGE_SHARED_BYTES ? (Pieces){XJ_BF16, 3} : none;
    }
}

const char *pieces_name(Arena *arena, Pieces pieces) {
    const char *type = pieces.type == XJ_F32 ? "tf32" : xj_dtype_name(pieces.type);
    return pieces.count == 1 ? type : arena_printf(arena, "%sx%d", type, pieces_products(pieces));
}

int pieces_passes(Pieces pieces) {
    return pieces_products(pieces) * (pieces.type == XJ_F64 ? 16 : pieces.type == XJ_F32 ? 2 : 1);
}

void pieces_of_product(Pieces pieces, Val pair, Val *left, Val *right) {
    enum { LEFTS = 0x210100, RIGHTS = 0x012010 }; /* a digit for each product; the largest is the last */
    Val shift = v_mul(v_sub(pieces_products(pieces) - 1, pair), 4);
    *left = v_and(v_shr(LEFTS, shift), 3);
    *right = v_and(v_shr(RIGHTS, shift), 3);
}

/* The builder would convert one lane at a time, in twice the instructions. */
static Val nearest_bf16(Val x, Val *widened) {
    Val words[4], halves[8];
    for (int i = 0; i < x.lanes; i += 2) {
        Val word = {.type = XJ_U32};
        gpu_asm(x.builder, "bf16_pair", "cvt.rn.bf16x2.f32 $0, $2, $1;", "=r,f,f",
                (Val[]){v_lane(x, i), v_lane(x, i + 1)}, 2, &word, 1);
        words[i / 2] = word;
        halves[i] = v_shl(word, 16);
        halves[i + 1] = v_and(word, 0xffff0000);
    }
    *widened = v_bitcast(v_vector(halves, x.lanes), XJ_F32);
    return v_bitcast(v_vector(words, x.lanes / 2), XJ_BF16);
}

static Val nearest_tf32(Val x) {
    return v_bitcast(v_shl(v_shr(v_add(v_bitcast(x, XJ_U32), 1 << 12), 13), 13), XJ_F32);
}

void pieces_split(Pieces pieces, Val x, Val *parts) {
    for (int i = 0; i < pieces.count; i++) {
        Val widened;
        if (pieces.type == XJ_BF16) {
            parts[i] = nearest_bf16(x, &widened);
        } else {
            /* The last is a tf32 already, or a NaN that rounding would lose. */
            bool is_last = i == pieces.count - 1;
            parts[i] = pieces.type == XJ_F16 || is_last ? v_convert(x, pieces.type) : nearest_tf32(x);
            widened = v_convert(parts[i], XJ_F32);
        }
        x = v_sub(x, widened);
    }
}

static Val scale(Pieces pieces, Val x, int bits) { return pieces.count == 3 ? v_mul(x, ldexp(1, bits)) : x; }

Val pieces_unscale(Pieces pieces, Val sums, int operands) {
    return scale(pieces, sums, -SCALE_BITS * operands);
}

/* ---- Packing ---- */

static int chunk_lanes(DType type) { return BUFFER_ALIGNMENT / dtype_bytes(type); }
static int64_t batches(Operand x) { return x.dot->sides[x.side].batched ? x.dot->batch : 1; }

static Packed outline(Pieces pieces, Operand x) {
    /* Tensor cores transpose 16-bit types only. */
    Packed packed = {.type = pieces.type, .along_k = x.dot->sides[x.side].along_k || !is_half(pieces.type)};
    packed.lines = packed.along_k ? outer_extent(x.dot, x.side) : x.dot->k;
    packed.length = packed.along_k ? x.dot->k : outer_extent(x.dot, x.side);
    return packed;
}

static bool find_in_place(Pieces pieces, Operand x, Packed *packed) {
    const DotOperand *operand = &x.dot->sides[x.side];
    int64_t along = packed->along_k ? operand->k_stride : operand->outer_stride;
    int64_t across = packed->along_k ? operand->outer_stride : operand->k_stride;
    if (!operand->strided || pieces.count > 1 || along != 1) return false;
    if ((operand->offset | operand->batch_stride | across | packed->length) % chunk_lanes(pieces.type))
        return false;
    packed->buffer = operand->buffer;
    packed->offset = operand->offset;
    packed->batch_stride = operand->batch_stride;
    packed->line_stride = across;
    return true;
}

static int64_t chunk_count(Operand x, const Packed *packed) {
    return batches(x) * packed->lines * packed->length / chunk_lanes(packed->type);
}

/* Each thread writes 16 bytes of each plane. Where that transposes, a warp takes a patch that reads
 * whole 32-byte sectors of the operand, and writes as long a run as that leaves. */
static void pack_chunk(Builder *b, Pieces pieces, Operand x, const Packed *packed, Val index) {
    int lanes = chunk_lanes(pieces.type);
    bool transposes = packed->along_k != x.dot->sides[x.side].along_k;
    int64_t chunks = packed->length / lanes,
            run = transposes ? WARP * dtype_bytes(pieces.type) / SECTOR_BYTES : chunks;
    Val in_run = take_coordinate(&index, run);
    Val line = take_coordinate(&index, packed->lines);
    Val position = v_mul(v_add(v_mul(take_coordinate(&index, chunks / run), run), in_run), lanes);

    Place at = {index, packed->along_k ? line : position, packed->along_k ? position : line,
                .inside = packed->length == outline(pieces, x).length};
    Val parts[MAX_PIECES] = {dot_read(b, x.dot, x.side, at, packed->along_k, lanes)};
    if (pieces.count > 1) pieces_split(pieces, scale(pieces, parts[0], SCALE_BITS), parts);
    Val offset = v_add(v_mul(v_convert(index, XJ_I64), packed->batch_stride),
                       v_add(v_mul(v_convert(line, XJ_I64), packed->line_stride), position));
    Val to = v_at(v_buffer(b, packed->buffer, pieces.type, ACCESS_WRITE), offset);
    for (int i = 0; i < pieces.count; i++) v_store(v_at(to, i * packed->piece_stride), parts[i]);
}

static void allocate(Planner *p, Pieces pieces, Operand x, Packed *packed) {
    int bytes = dtype_bytes(pieces.type);
    packed->piece_stride = packed->length = round_up(packed->length, LINE_BYTES / bytes);
    packed->line_stride = pieces.count * packed->length;
    packed->batch_stride = batches(x) > 1 ? packed->lines * packed->line_stride : 0;
    packed->buffer = plan_temporary(p, batches(x) * packed->lines * packed->line_stride * bytes);
}

/* One kernel packs them all. */
static void launch_packing(Planner *p, Pieces pieces, const Operand *operands, Packed *const *packed,
                           int count) {
    if (!count) return;
    Builder *b = plan_begin_kernel(p);
    int64_t tasks = 0;
    FOR_TASKS(b, task) {
        for (int i = 0; i < count; i++) {
            int64_t chunks = chunk_count(operands[i], packed[i]), first = tasks;
            tasks += ceil_div(chunks, PACK_THREADS);
            IF(b, v_and(v_ge(task, first), v_lt(task, tasks))) {
                Val block = wide_enough(v_sub(task, first), operands[i].dot, chunks);
                Val index = v_add(v_mul(block, PACK_THREADS), gpu_thread(b));
                IF(b, v_lt(index, chunks)) pack_chunk(b, pieces, operands[i], packed[i], index);
            }
        }
    }
    plan_end_kernel(p, b,
                    (Launch){.skeleton = "pack",
                             .method = pieces.count > 1 ? "splits the operands into pieces for tensor cores"
                                                        : "lays the operands out for tensor cores",
                             .tasks = tasks,
                             .threads = PACK_THREADS});
}

/* An operand is packed before the loops that do not change it, and once for products that follow each other
 * closely: keeping it for longer would cost more memory than it saves time. */
void plan_packing(Planner *p, Pieces pieces, const Operand *operands, int count, Packed *packed) {
    Operand here[MAX_OPERANDS];
    Packed *places[MAX_OPERANDS];
    int waiting = 0;
    for (int i = 0; i < count; i++) {
        packed[i] = outline(pieces, operands[i]);
        if (find_in_place(pieces, operands[i], &packed[i])) continue;
        Kernel *k = dot_operand(operands[i].dot, operands[i].side, packed[i].along_k);
        VEC(BufferId) reads = {0};
        bool invariant = plan_is_in_loop(p);
        FOR_EACH(v, k->values) {
            if (v->kind != VALUE_LOAD) continue;
            PUSH(k->arena, reads, v->buffer);
            invariant &= plan_is_invariant(p, v->buffer);
        }
        struct {
            Digest values;
            Pieces pieces;
        } key = {kernel_digest(k), pieces};
        const Packed *known = plan_recall(p, &key, sizeof key);
        if (known && (invariant || plan_is_recent(p, known->buffer))) {
            bool along_k = packed[i].along_k;
            packed[i] = *known;
            packed[i].along_k = along_k;
            continue;
        }
        Sequence *where = plan_hoist(p, reads.at, reads.count);
        allocate(p, pieces, operands[i], &packed[i]);
        plan_remember(p, &key, sizeof key, arena_copy(planner_arena(p), &packed[i], sizeof *packed));
        here[waiting] = operands[i];
        places[waiting] = &packed[i];
        if (invariant)
            launch_packing(p, pieces, &here[waiting], &places[waiting], 1);
        else
            waiting++;
        plan_resume(p, where);
    }
    launch_packing(p, pieces, here, places, waiting);
}
