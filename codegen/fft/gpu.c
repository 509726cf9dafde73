/* A pass on a GPU: a block holds a few lines in shared memory, and a thread a butterfly in registers. */
#include "codegen/llvm/gpu.h"
#include "codegen/fft/pass.h"

enum { MAX_THREADS = 512, TILE_ELEMENTS = 2048, BANK_BYTES = 128 /* of all the banks, side by side */ };

/* Two or three blocks then fit in a recent multiprocessor, so that one loads while another computes. */
int64_t gpu_tile_bytes(const Target *target) {
    return target->shared_bytes >= 96 << 10 ? 64 << 10 : 32 << 10;
}

/* A block takes several short lines; one that works across lines takes whole sectors, or cache lines. */
static int lines_per_block(const Pass *f, int element_bytes) {
    int64_t wanted = MAX(TILE_ELEMENTS / f->length, reads_rows(f) ? 1 : BANK_BYTES / element_bytes);
    int64_t most = MIN(gpu_tile_bytes(builder_target(f->b)) / element_bytes / f->length, line_count(f));
    return (int)power_of_two_at_most(MIN(MIN(wanted, most), MAX_THREADS));
}

Launch emit_pass_gpu(Pass *f) {
    Builder *b = f->b;
    int element_bytes = 2 * dtype_bytes(f->dtype), banks = BANK_BYTES / element_bytes;
    int lines = lines_per_block(f, element_bytes), last = f->radices.rank - 1;
    int64_t span = f->length / f->radices.dims[0];
    f->lanes = 1;
    f->first_gap = (int)span | (span >= banks);
    int64_t pitch = f->first_gap * f->radices.dims[0];
    pitch = lines >= banks ? pitch | 1 : round_up(pitch, banks) + banks / lines;
    int threads = (int)MIN(MAX_THREADS, round_up(lines * span, WARP));
    Val tile = v_scratch(b, f->dtype, last ? 2 * lines * pitch : 1, BANK_BYTES);
    FOR_TASKS(b, task) {
        for (int stage = 0; stage <= last; stage++) {
            int64_t count = f->length / f->radices.dims[stage];
            bool along = stage && stage == last ? writes_rows(f) : reads_rows(f);
            if (stage) gpu_barrier(b);
            FOR_RANGE(b, work, gpu_thread(b), lines * count, threads) {
                Val slow = work, fast = take_coordinate(&slow, along ? count : lines),
                    own = along ? slow : fast;
                /* Past the end, threads repeat the last line. */
                Val number = v_min(v_add(v_mul(v_convert(task, XJ_I64), lines), own), line_count(f) - 1);
                Line line = line_at(f, number, v_at(tile, v_mul(own, 2 * pitch)));
                emit_butterfly(f, &line, stage, along ? fast : slow);
            }
        }
    }
    return (Launch){
        .method = "lines in shared memory", .tasks = ceil_div(line_count(f), lines), .threads = threads};
}
