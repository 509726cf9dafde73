/* Finding operands where tensor cores can copy them from, or else packing them. */
#include "codegen/dot/gpu/pieces.h"

enum { PACK_THREADS = 256, MAX_OPERANDS = 8, LINE_BYTES = 128, SECTOR_BYTES = 32 };

static int chunk_lanes(DType type) { return BUFFER_ALIGNMENT / dtype_bytes(type); }

Operand operand_as_it_lies(const Dot *dot, Side side, Pieces pieces) {
    return (Operand){dot, side, pieces, dot->sides[side].along_k || !is_half(pieces.type)};
}

static Packed outline(Operand x) {
    int64_t outer = outer_extent(x.dot, x.side), depth = x.run ? round_up(x.dot->k, 4 * x.run) : x.dot->k;
    return (Packed){.pieces = x.pieces,
                    .batches = side_batches(x.dot, x.side),
                    .lines = x.along_k ? outer : depth,
                    .length = x.along_k ? depth : outer};
}

static Packed as_it_lies(Operand x) {
    const DotOperand *operand = &x.dot->sides[x.side];
    Packed packed = outline(x);
    packed.buffer = operand->buffer;
    packed.in_place = x.dot;
    packed.side = x.side;
    packed.batches = operand->matrices;
    packed.offset = operand->offset;
    packed.batch_stride = operand->batch_stride;
    packed.line_stride = x.along_k ? operand->outer_stride : operand->k_stride;
    return packed;
}

/* Only a bulk copy rounds to tf32. */
bool operand_is_in_place(const Target *target, Operand x) {
    const DotOperand *operand = &x.dot->sides[x.side];
    Packed packed = as_it_lies(x);
    if (!operand->strided || x.run || x.pieces.count > 1 ||
        (x.along_k ? operand->k_stride : operand->outer_stride) != 1)
        return false;
    if (operand->rounded && !tensor_is_asynchronous(target, x.pieces.type)) return false;
    int64_t lengths = packed.offset | packed.batch_stride | packed.line_stride | packed.length;
    return packed.line_stride > 0 && packed.batches <= INT32_MAX && lengths % chunk_lanes(x.pieces.type) == 0;
}

static bool is_invariant(const Planner *p, const Kernel *k) {
    FOR_EACH(v, k->values)
        if (v->kind == VALUE_LOAD && !plan_is_invariant(p, v->buffer)) return false;
    return plan_is_in_loop(p);
}

typedef struct {
    Digest values;
    Pieces pieces;
    int64_t order;
} Key;

static Key key_of(Operand x, const Kernel *k) {
    return (Key){kernel_digest(k), x.pieces, x.along_k ? x.run : -x.run};
}

/* An operand is packed before the loops that do not change it, and once for products that follow each other
 * closely: keeping it for longer would cost more memory than it saves time. */
static const Packed *recall(const Planner *p, Operand x, const Kernel *k) {
    const Packed *known = plan_recall(p, (Key[]){key_of(x, k)}, sizeof(Key));
    return known && (is_invariant(p, k) || plan_is_recent(p, known->buffer)) ? known : NULL;
}

bool operand_is_free(const Planner *p, Operand x) {
    const Kernel *k = dot_operand(x.dot, x.side, x.along_k);
    return operand_is_in_place(planner_target(p), x) || is_invariant(p, k) || recall(p, x, k);
}

/* The k that goes to a position. The hardware gives each of four threads a register's worth in turn. */
static Val k_for(Operand x, Val position) {
    if (!x.run) return position;
    int lanes = register_lanes(x.pieces.type);
    Val lane = take_coordinate(&position, lanes), thread = take_coordinate(&position, 4);
    Val in_run = v_add(v_mul(take_coordinate(&position, x.run / lanes), lanes), lane);
    return v_add(v_mul(v_add(v_mul(position, 4), thread), x.run), in_run);
}

static Val read_chunk(Builder *b, Operand x, Place at) {
    at.column = k_for(x, at.column);
    if (!x.run || !x.along_k) return dot_read(b, x.dot, x.side, at, x.along_k, chunk_lanes(x.pieces.type));
    Val parts[4];
    for (int i = 0; i < COUNT_OF(parts); i++, at.column = v_add(at.column, x.run))
        parts[i] = dot_read(b, x.dot, x.side, at, true, register_lanes(x.pieces.type));
    return v_join(parts, COUNT_OF(parts));
}

/* Each thread writes 16 bytes of each piece. Where that transposes, a warp takes a patch that reads whole
 * 32-byte sectors of the operand, and writes as long a run as that leaves. */
static void pack_chunk(Builder *b, Operand x, const Packed *packed, Val index) {
    DType type = x.pieces.type;
    int lanes = chunk_lanes(type);
    bool transposes = x.along_k != x.dot->sides[x.side].along_k;
    int64_t chunks = packed->length / lanes,
            run = transposes ? WARP * dtype_bytes(type) / SECTOR_BYTES : chunks;
    Val in_run = take_coordinate(&index, run);
    Val line = take_coordinate(&index, packed->lines);
    Val position = v_mul(v_add(v_mul(take_coordinate(&index, chunks / run), run), in_run), lanes);

    Place at = {index, x.along_k ? line : position, x.along_k ? position : line,
                .inside = packed->lines * packed->length == outer_extent(x.dot, x.side) * x.dot->k};
    Val parts[MAX_PIECES] = {read_chunk(b, x, at)};
    if (x.pieces.count > 1) pieces_split(x.pieces, parts[0], parts);
    Val offset = v_add(v_mul(v_convert(index, XJ_I64), packed->batch_stride),
                       v_add(v_mul(v_convert(line, XJ_I64), packed->line_stride), position));
    Val to = v_at(v_buffer(b, packed->buffer, type, ACCESS_WRITE), offset);
    for (int i = 0; i < x.pieces.count; i++) v_store(v_at(to, i * packed->piece_stride), parts[i]);
}

static Packed allocate(Planner *p, Operand x) {
    Packed packed = outline(x);
    int bytes = dtype_bytes(x.pieces.type);
    packed.piece_stride = packed.length = round_up(packed.length, LINE_BYTES / bytes);
    packed.line_stride = x.pieces.count * packed.length;
    packed.batch_stride = packed.batches > 1 ? packed.lines * packed.line_stride : 0;
    packed.buffer = plan_temporary(p, packed.batches * packed.lines * packed.line_stride * bytes);
    return packed;
}

/* One kernel packs them all. */
static void launch_packing(Planner *p, const Operand *operands, const Packed *packed, int count) {
    if (!count) return;
    Builder *b = plan_begin_kernel(p);
    int64_t tasks = 0;
    FOR_TASKS(b, task) {
        for (int i = 0; i < count; i++) {
            int64_t elements = packed[i].batches * packed[i].lines * packed[i].length;
            int64_t chunks = elements / chunk_lanes(packed[i].pieces.type), first = tasks;
            tasks += ceil_div(chunks, PACK_THREADS);
            IF(b, v_and(v_ge(task, first), v_lt(task, tasks))) {
                Val block = wide_enough(v_sub(task, first), operands[i].dot, chunks);
                Val index = v_add(v_mul(block, PACK_THREADS), gpu_thread(b));
                IF(b, v_lt(index, chunks)) pack_chunk(b, operands[i], &packed[i], index);
            }
        }
    }
    const char *method = operands->pieces.count > 1 ? "splits the operands into pieces for tensor cores"
                                                    : "lays the operands out for tensor cores";
    plan_end_kernel(p, b, (Launch){"pack", method, tasks, PACK_THREADS});
}

void plan_packing(Planner *p, const Operand *operands, int count, Packed *packed) {
    Operand here[MAX_OPERANDS];
    Packed places[MAX_OPERANDS];
    int waiting = 0;
    for (int i = 0; i < count; i++) {
        Operand x = operands[i];
        packed[i] = as_it_lies(x);
        if (operand_is_in_place(planner_target(p), x)) continue;
        Kernel *k = dot_operand(x.dot, x.side, x.along_k);
        const Packed *known = recall(p, x, k);
        bool invariant = is_invariant(p, k);
        if (known) {
            packed[i] = *known;
            continue;
        }
        VEC(BufferId) reads = {0};
        FOR_EACH(v, k->values)
            if (v->kind == VALUE_LOAD) PUSH(k->arena, reads, v->buffer);
        Sequence *where = plan_hoist(p, reads.at, reads.count);
        here[waiting] = x;
        places[waiting] = packed[i] = allocate(p, x);
        plan_remember(p, (Key[]){key_of(x, k)}, sizeof(Key),
                      arena_copy(planner_arena(p), &packed[i], sizeof *packed));
        if (invariant)
            launch_packing(p, &x, &packed[i], 1);
        else
            waiting++;
        plan_resume(p, where);
    }
    launch_packing(p, here, places, waiting);
}
