/* Tiles in shared memory, and the ring of stages through which a block copies them ahead of their use: by
 * bulk copies on sm_90a, and otherwise by each thread's asynchronous ones. */
#pragma once

#include "codegen/dot/gpu/pieces.h"

enum { TILE_ALIGNMENT = 1024, TILE_LINE_BYTES = 128, CHUNK = 16 };

/* One piece of part of an operand; the other pieces follow it. Its lines are cut into panels of 128 bytes,
 * and in each line of a panel the 16-byte chunk c lies at c ^ (line % 8), which spares readers bank
 * conflicts. */
typedef struct {
    Val at; /* bytes of shared memory */
    DType type;
    bool along_k;
    int outer, depth;
} Tile;

static inline int tile_bytes(Tile tile) { return tile.outer * tile.depth * dtype_bytes(tile.type); }
static inline int tile_lines(Tile tile) { return tile.along_k ? tile.outer : tile.depth; }
static inline int panel_bytes(Tile tile) { return tile_lines(tile) * TILE_LINE_BYTES; }

/* The tile of the piece after `first` by `index`. */
static inline Tile tile_of_piece(Tile first, Val index) {
    first.at = v_at(first.at, v_mul(index, tile_bytes(first)));
    return first;
}

/* A chunk of line `eights` + `line`, where `eights` is a multiple of 8. */
Val chunk_at(Tile tile, Val eights, Val line, Val chunk);

enum { MAX_STAGED = 3 };

/* Each stage has a tile of each of some operands. The caller sets the first four members. */
typedef struct {
    Builder *b;
    int stages, threads;
    bool bulk;

    int count, stage_bytes, offsets[MAX_STAGED];
    Tile tiles[MAX_STAGED];
    Packed sources[MAX_STAGED];
    Val memory, barriers, warp;
    Var filled, taken; /* how many stages so far */
} Ring;

/* The tile has no place yet. */
void ring_add(Ring *ring, Tile tile, Packed source);
void ring_open(Ring *ring); /* once they are all added */

/* Starts to fill the next stage, if that is `wanted`, from a corner (batch, outer, k) for each tile. Elements
 * past an edge are 0. The block must have passed a barrier since it last used that stage. */
void ring_fill(const Ring *ring, const Place *corners, Val wanted);

/* Waits for the next stage, when `pending` later calls of ring_fill have been made, and sets its tiles.
 * Unless the ring is `bulk`, that takes a barrier. */
void ring_take(Ring *ring, int pending);

/* The shared memory of each of `resident` blocks on a multiprocessor, less some for barriers and flags. */
static inline int shared_room(const Target *target, int resident) {
    return (target->shared_bytes + TILE_ALIGNMENT) / resident - 2 * TILE_ALIGNMENT;
}
