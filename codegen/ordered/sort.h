/* A sort of short rows, or on a CPU, cuts each row into tiles, sorts those in scratch, and then merges them
 * in pairs. A sorted run never keeps more elements than the result does, which makes a small top-k cheap. */
#pragma once

#include "codegen/llvm/gpu.h"
#include "codegen/ordered/ordered.h"
#include "codegen/plan/workers.h"

/* An element's place in its row, and an unsigned number that sorts as the element does. */
typedef struct {
    Val key, position;
} Ranked;

/* Each row's sorted runs, `stride` elements for a row. The last step writes the sort's results instead. */
typedef struct {
    BufferId keys, positions;
    BufferId run_length; /* an i64: read at run time, so that one kernel serves for every merge */
    int64_t stride;
    const Sort *last;
} Runs;

typedef struct {
    int64_t length, count; /* of the tiles in a row; the last one is filled out with the greatest key */
    int64_t keep;          /* of each */
} Tiles;

static inline DType key_type(const Sort *sort) { return dtype_bytes(sort->dtype) == 8 ? XJ_U64 : XJ_U32; }

/* An unsigned number of key_type that sorts as an element does, in its low `key_bits`. */
Val sort_key(const Sort *sort, Val x);
int key_bits(const Sort *sort);

Ranked read_ranked(const Sort *sort, Val row, Val first, int lanes);
void write_ranked(const Runs *runs, Val row, Val place, Ranked x);
void write_run_length(const Runs *runs, Val length, Val only);

void plan_cpu_tiles(Planner *p, const Sort *sort, Tiles tiles, const Runs *runs);
void plan_gpu_tiles(Planner *p, const Sort *sort, Tiles tiles, const Runs *runs);

void plan_radix_sort(Planner *p, const Sort *sort);
