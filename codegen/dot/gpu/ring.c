/* The PTX for asynchronous copies. tests/support/tensor_cores.c models each instruction. */
#include "codegen/dot/gpu/ring.h"

enum { LINE_CHUNKS = TILE_LINE_BYTES / CHUNK };

Val chunk_at(Tile tile, Val eights, Val line, Val chunk) {
    Val in_line = v_mul(v_xor(v_and(chunk, 7), v_and(line, 7)), CHUNK);
    Val in_tile =
        v_add(v_mul(v_shr(chunk, 3), panel_bytes(tile)), v_add(v_mul(line, TILE_LINE_BYTES), in_line));
    return v_at(v_at(tile.at, in_tile), v_mul(eights, TILE_LINE_BYTES));
}

/* `inside` may be NO_VAL, for true. The constant offset goes into the instruction. */
static void copy_chunk(Builder *b, Val to, int offset, Val from, Val inside) {
    Val size = val_exists(inside) ? v_select(inside, CHUNK, 0) : v_int(b, XJ_I32, CHUNK);
    const char *text = val_exists(inside) ? "cp.async.cg.shared.global [$0+$1], [$2], 16, $3;"
                                          : "cp.async.cg.shared.global [$0+$1], [$2], 16;";
    gpu_asm(b, "copy_chunk", text, "r,n,l,r", (Val[]){to, v_int(b, XJ_I32, offset), from, size}, 4, NULL, 0);
}

static void copy_by_threads(const Ring *r, Tile tile, const Packed *from, Val batch, Val piece, Val line,
                            Val position) {
    Builder *b = r->b;
    int lanes = CHUNK / dtype_bytes(tile.type), lines = tile_lines(tile),
        length = tile.outer * tile.depth / lines;
    Val my_line = gpu_thread(b), my_chunk = take_coordinate(&my_line, LINE_CHUNKS);
    line = v_add(line, my_line);
    position = v_add(position, v_mul(my_chunk, lanes));
    Val offset = v_add(v_mul(v_convert(batch, XJ_I64), from->batch_stride),
                       v_add(v_mul(v_convert(line, XJ_I64), from->line_stride), position));
    Val source = v_at(v_buffer(b, from->buffer, tile.type, ACCESS_READ),
                      v_add(v_add(offset, v_mul(piece, from->piece_stride)), from->offset));
    Val home = chunk_at(tile, v_int(b, XJ_I32, 0), my_line, my_chunk);

    for (int down = 0; down < lines; down += r->threads / LINE_CHUNKS) {
        for (int panel = 0, along = 0; along < length; panel++, along += LINE_CHUNKS * lanes) {
            Val inside = NO_VAL;
            if (from->lines % lines) inside = v_lt(line, from->lines - down);
            if (from->length % length) inside = v_both(inside, v_lt(position, from->length - along));
            copy_chunk(b, home, panel * panel_bytes(tile) + down * TILE_LINE_BYTES,
                       v_at(source, down * from->line_stride + along), inside);
        }
    }
}

static Val barrier_of(const Ring *r, Var count) {
    return v_at(r->barriers, v_rem(var_get(count), r->stages));
}

static void copy_in_bulk(const Ring *r, Tile tile, const Packed *from, Val batch, Val piece, Val line,
                         Val position) {
    Builder *b = r->b;
    int bytes = dtype_bytes(tile.type);
    TensorMap map = {0,
                     bytes,
                     tile_lines(tile),
                     from->offset * bytes,
                     {from->length, from->lines, from->pieces.count, from->batch_stride ? from->batches : 1},
                     {from->line_stride * bytes, MAX(from->piece_stride * bytes, CHUNK),
                      MAX(from->batch_stride * bytes, CHUNK)}};
    for (int panel = 0; panel < tile_bytes(tile) / panel_bytes(tile); panel++) {
        Val args[] = {v_at(tile.at, panel * panel_bytes(tile)),
                      v_tensor_map(b, from->buffer, map),
                      v_convert(v_add(position, panel * TILE_LINE_BYTES / bytes), XJ_I32),
                      v_convert(line, XJ_I32),
                      piece,
                      v_convert(v_mul(batch, from->batch_stride != 0), XJ_I32),
                      barrier_of(r, r->filled),
                      v_buffer(b, from->buffer, XJ_U8, ACCESS_READ)};
        gpu_asm(b, "copy_box",
                "cp.async.bulk.tensor.4d.shared::cluster.global.tile.mbarrier::complete_tx::bytes "
                "[$0], [$1, {$2, $3, $4, $5}], [$6];",
                "r,l,r,r,r,r,r,l", args, COUNT_OF(args), NULL, 0);
    }
}

void ring_add(Ring *r, Tile tile, Packed source) {
    REQUIRE(r->count < MAX_STAGED);
    r->tiles[r->count] = tile;
    r->sources[r->count] = source;
    r->offsets[r->count] = r->stage_bytes;
    r->stage_bytes += source.pieces.count * tile_bytes(tile);
    r->count++;
}

void ring_open(Ring *r) {
    Builder *b = r->b;
    r->memory = v_scratch(b, XJ_U8, (int64_t)r->stages * r->stage_bytes, TILE_ALIGNMENT);
    r->filled = var_new(v_int(b, XJ_U32, 0));
    r->taken = var_new(v_int(b, XJ_U32, 0));
    if (!r->bulk) return;
    r->warp = gpu_warp(b);
    r->barriers = v_scratch(b, XJ_U64, r->stages, 64);
    IF(b, v_lt(gpu_thread(b), r->stages))
        gpu_asm(b, "barrier_open", "mbarrier.init.shared::cta.b64 [$0], 1; fence.proxy.async.shared::cta;",
                "r", (Val[]){v_at(r->barriers, gpu_thread(b))}, 1, NULL, 0);
    gpu_barrier(b);
}

static Tile tile_in_stage(const Ring *r, int i, Var count) {
    Tile tile = r->tiles[i];
    Val stage = v_bitcast(v_rem(var_get(count), r->stages), XJ_I32);
    tile.at = v_at(r->memory, v_add(v_mul(stage, r->stage_bytes), r->offsets[i]));
    return tile;
}

/* One thread of the warp. Chosen so, ptxas knows that its operands are uniform. */
static Val elect(Builder *b) {
    Val chosen = {.type = XJ_U32};
    gpu_asm(b, "elect", "{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 $0, 1, 0, p; }", "=r", NULL, 0,
            &chosen, 1);
    return v_ne(chosen, 0);
}

void ring_fill(const Ring *r, const Place *corners, Val wanted) {
    Builder *b = r->b;
    IF(b, r->bulk ? v_and(wanted, v_eq(r->warp, 0)) : wanted) {
        if (r->bulk) if_begin(elect(b));
        if (r->bulk)
            gpu_asm(b, "barrier_expect", "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", "r,n",
                    (Val[]){barrier_of(r, r->filled), v_int(b, XJ_I32, r->stage_bytes)}, 2, NULL, 0);
        for (int i = 0; i < r->count; i++) {
            Tile tile = tile_in_stage(r, i, r->filled);
            Place at = corners[i];
            const Packed *from = &r->sources[i];
            if (from->in_place && from->batch_stride)
                at.batch = v_div(v_sub(dot_matrix(b, from->in_place, from->side, at.batch), from->offset),
                                 from->batch_stride);
            FOR_RANGE(b, piece, 0, from->pieces.count, 1)
                (r->bulk ? copy_in_bulk : copy_by_threads)(r, tile_of_piece(tile, piece), from, at.batch,
                                                           piece, tile.along_k ? at.row : at.column,
                                                           tile.along_k ? at.column : at.row);
        }
        if (r->bulk) if_end(b);
    }
    var_set(r->filled, v_add(var_get(r->filled), v_convert(wanted, XJ_U32)));
    if (!r->bulk) gpu_asm(b, "copies_commit", "cp.async.commit_group;", "", NULL, 0, NULL, 0);
}

void ring_take(Ring *r, int pending) {
    Builder *b = r->b;
    if (r->bulk) {
        Val args[] = {barrier_of(r, r->taken), v_and(v_div(var_get(r->taken), r->stages), 1)};
        gpu_asm(b, "barrier_wait",
                "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done "
                "bra again; }",
                "r,r", args, COUNT_OF(args), NULL, 0);
    } else {
        gpu_asm(b, "copies_wait", "cp.async.wait_group $0;", "n", (Val[]){v_int(b, XJ_I32, pending)}, 1, NULL,
                0);
        gpu_barrier(b);
    }
    for (int i = 0; i < r->count; i++) r->tiles[i] = tile_in_stage(r, i, r->taken);
    var_set(r->taken, v_add(var_get(r->taken), 1));
}
