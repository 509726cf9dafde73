/* The emulator's asynchronous copies and tensor cores, for codegen/dot/gpu/. A copy spoils its
 * destination at once and lands only when it is waited for. Sums are truncated, as the hardware's are. */
#include <math.h>
#include <string.h>

#include "ir/interpret.h"
#include "tests/support/emulator.h"

enum { CHUNK = 16, LINE = 128, MAX_THREADS = 256, MAX_COPIES = 256 };

static char *address(uint64_t word) { return (char *)(uintptr_t)word; } // NOLINT(performance-no-int-to-ptr)

/* ---- Copies ---- */

typedef struct {
    struct {
        char *to;
        const char *from;
        int group;
    } copies[MAX_COPIES];
    int count, open_group;
} CopyQueue;

static CopyQueue queues[MAX_THREADS];

/* (to, offset, from, size) */
EMULATE(copy_chunk) {
    CopyQueue *queue = &queues[emulator_thread()];
    char *to = address(args[0] + args[1]);
    bool inside = args[3];
    if ((uintptr_t)to % CHUNK || (inside && args[2] % CHUNK)) emulator_fault("a misaligned cp.async");
    memset(to, inside ? 0xff : 0, CHUNK);
    if (!inside) return;
    if (queue->count == MAX_COPIES) {
        emulator_fault("too many copies in flight");
        return;
    }
    queue->copies[queue->count].to = to;
    queue->copies[queue->count].from = address(args[2]);
    queue->copies[queue->count++].group = queue->open_group;
}

EMULATE(copies_commit) { queues[emulator_thread()].open_group++; }

EMULATE(copies_wait) {
    CopyQueue *queue = &queues[emulator_thread()];
    int kept = 0;
    for (int i = 0; i < queue->count; i++) {
        if (queue->copies[i].group >= queue->open_group - (int)args[0])
            queue->copies[kept++] = queue->copies[i];
        else
            memcpy(queue->copies[i].to, queue->copies[i].from, CHUNK);
    }
    queue->count = kept;
}

/* ---- Bulk copies, and the barriers that count their bytes ---- */

typedef struct {
    uint32_t phases;
    int32_t awaited;
} Barrier;

typedef struct {
    char *to;
    const char *buffer;
    TensorMap map;
    int32_t corner[4];
    Barrier *barrier;
} Box;

static Box boxes[MAX_COPIES];
static int box_count;

EMULATE(elect) { results[0] = emulator_thread() % WARP == 0; }

EMULATE(barrier_open) { *(Barrier *)address(args[0]) = (Barrier){0}; }

EMULATE(barrier_expect) {
    Barrier *barrier = (Barrier *)address(args[0]);
    if (barrier->awaited) emulator_fault("a stage is filled again before it was waited for");
    barrier->awaited = (int32_t)args[1];
}

/* (to, map, four coordinates, barrier, buffer) */
EMULATE(copy_box) {
    Box box = {address(args[0]), address(args[7]), *(TensorMap *)address(args[1]),
               .barrier = (Barrier *)address(args[6])};
    for (int i = 0; i < 4; i++) box.corner[i] = (int32_t)args[2 + i];
    if (args[0] % 1024 ||
        (args[7] | box.map.offset | box.map.strides[0] | box.map.strides[1] | box.map.strides[2]) % CHUNK)
        emulator_fault("a misaligned bulk copy");
    memset(box.to, 0xff, box.map.box_lines * LINE);
    if (box_count == MAX_COPIES) emulator_fault("too many copies in flight");
    boxes[box_count++ % MAX_COPIES] = box;
}

static void land(const Box *box) {
    const TensorMap *map = &box->map;
    const char *matrix =
        box->buffer + map->offset + box->corner[2] * map->strides[1] + box->corner[3] * map->strides[2];
    if ((uint64_t)box->corner[2] >= map->extents[2] || (uint64_t)box->corner[3] >= map->extents[3])
        emulator_fault("a bulk copy from outside its batch");
    for (int64_t at = 0; at < map->box_lines * LINE; at += map->element_bytes) {
        uint64_t line = box->corner[1] + at / LINE,
                 position = box->corner[0] + at % LINE / map->element_bytes;
        Bits x = 0;
        if (line < map->extents[1] && position < map->extents[0])
            memcpy(&x, matrix + line * map->strides[0] + position * map->element_bytes, map->element_bytes);
        if (map->element_bytes == 4) x = evaluate(OP_ROUND_TF32, XJ_F32, XJ_F32, (Bits[4]){x});
        memcpy(box->to + (at ^ at / LINE % 8 * CHUNK), &x, map->element_bytes);
    }
    box->barrier->awaited -= (int32_t)(map->box_lines * LINE);
    box->barrier->phases += !box->barrier->awaited;
}

/* (barrier, the parity of a phase that has ended) */
EMULATE(barrier_wait) {
    Barrier *barrier = (Barrier *)address(args[0]);
    for (int patience = 0; barrier->phases % 2 == args[1]; patience++) {
        int kept = 0;
        for (int i = 0; i < box_count; i++) {
            if (boxes[i].barrier == barrier)
                land(&boxes[i]);
            else
                boxes[kept++] = boxes[i];
        }
        box_count = kept;
        if (barrier->phases % 2 == args[1] && !emulator_yield(patience)) return;
    }
}

/* ---- Arithmetic ---- */

static float as_float(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

/* Element `index` of some words: a tf32 is the upper 19 bits of its own. */
static float element(DType type, const uint32_t *words, unsigned index) {
    if (type == XJ_F32) return as_float(words[index] & ~0x1fffU);
    if (dtype_bytes(type) == 1) return (float)bits_as_real(type, words[index / 4] >> (index % 4 * 8) & 0xff);
    uint32_t half = words[index / 2] >> (index % 2 * 16) & 0xffff;
    if (type == XJ_BF16) return as_float(half << 16);
    float moved = as_float((half & 0x8000) << 16 | (half & 0x7fff) << 13);
    return (half & 0x7c00) == 0x7c00 ? (float)bits_as_real(XJ_F16, half) : moved * 0x1p112F;
}

static uint64_t add_truncating(uint64_t sum, const float *x, const float *y, int count) {
    double exact = as_float((uint32_t)sum);
    for (int i = 0; i < count; i++) exact += (double)x[i] * y[i];
    float near = (float)exact;
    uint32_t bits;
    memcpy(&bits, &near, sizeof bits);
    return isfinite(near) && fabs((double)near) > fabs(exact) ? bits - 1 : bits;
}

static int step_depth(DType type) { return 32 / dtype_bytes(type); }

static uint64_t add_step(DType type, uint64_t sum, const float *x, const float *y) {
    if (type != XJ_I8) return add_truncating(sum, x, y, step_depth(type));
    for (int i = 0; i < step_depth(type); i++) sum += (int)(x[i] * y[i]);
    return (uint32_t)sum;
}

/* One step of a row or column that four threads hold between them, in registers `first` and `second`. */
static void gather_step(DType type, const uint64_t *exchanged, int width, int quad, int first, int second,
                        float *to) {
    uint32_t words[8];
    for (int i = 0; i < 8; i++)
        words[i] = (uint32_t)exchanged[(4 * quad + i % 4) * width + (i < 4 ? first : second)];
    for (int i = 0; i < step_depth(type); i++) to[i] = element(type, words, i);
}

EMULATE(bf16_pair) {
    results[0] = bits_convert(args[0], XJ_F32, XJ_BF16) | bits_convert(args[1], XJ_F32, XJ_BF16) << 16;
}

/* ---- mma.sync ---- */

EMULATE(ldmatrix) {
    int lane = emulator_thread() % WARP;
    if (args[0] % CHUNK) emulator_fault("a misaligned ldmatrix");
    const uint64_t *rows = emulator_exchange(args, 1);
    for (int matrix = 0; matrix < 4; matrix++) {
        results[matrix] = 0;
        for (int i = 0; i < 2; i++) {
            int row = lane / 4, column = lane % 4 * 2 + i;
            const uint16_t *line = (const uint16_t *)address(rows[8 * matrix + (args[1] ? column : row)]);
            results[matrix] |= (uint64_t)line[args[1] ? row : column] << 16 * i;
        }
    }
    emulator_sync(WARP);
}

/* (type, four registers of the left side, two of the right, four sums) */
EMULATE(mma) {
    enum { WIDTH = 6 };
    DType type = (DType)args[0];
    int lane = emulator_thread() % WARP;
    const uint64_t *all = emulator_exchange(args + 1, WIDTH), *sums = args + 1 + WIDTH;
    for (int i = 0; i < 4; i++) {
        int row = lane / 4, column = lane % 4 * 2 + i % 2;
        if (type == XJ_F64) {
            double sum = bits_as_real(type, sums[i]);
            for (int k = 0; k < 8; k++)
                sum = fma(bits_as_real(type, all[(4 * row + k % 4) * WIDTH + i / 2 + k / 4 * 2]),
                          bits_as_real(type, all[(4 * column + k % 4) * WIDTH + 4 + k / 4]), sum);
            results[i] = bits_of_real(type, sum);
            continue;
        }
        float x[32], y[32];
        gather_step(type, all, WIDTH, row, i / 2, i / 2 + 2, x);
        gather_step(type, all, WIDTH, column, 4, 5, y);
        results[i] = add_step(type, sums[i], x, y);
    }
}

/* ---- wgmma ---- */

/* One step of a row or column. The hardware swizzles the addresses that it works out from `start`. */
static void read_step(DType type, uint64_t start, bool along_k, int panel_bytes, int outer, float *to) {
    const char *shared = emulator_shared();
    unsigned shift = __builtin_ctz(dtype_bytes(type)), first = address(start) - shared;
    for (int k = 0; k < step_depth(type); k++) {
        unsigned line = along_k ? outer : k, byte = (along_k ? k : outer) << shift;
        unsigned offset = first + byte / LINE * panel_bytes + line * LINE + byte % LINE;
        to[k] = element(type, (const uint32_t *)shared, (offset ^ offset / LINE % 8 * CHUNK) >> shift);
    }
}

EMULATE(wgmma) {
    enum { TYPE, COLUMNS, IN_REGISTERS, LHS_ALONG_K, RHS_ALONG_K, PANEL_BYTES, RHS_AT, LHS_AT };
    DType type = (DType)args[TYPE];
    int lane = emulator_thread() % WARP, warp = emulator_thread() % WARPGROUP / WARP;
    const uint64_t *sums = args + LHS_AT + (args[IN_REGISTERS] ? 4 : 1);
    const uint64_t *all = args[IN_REGISTERS] ? emulator_exchange(args + LHS_AT, 4) : NULL;

    float rows[2][32], column[32];
    for (int i = 0; i < 2; i++) {
        if (all)
            gather_step(type, all, 4, lane / 4, i, i + 2, rows[i]);
        else
            read_step(type, args[LHS_AT], args[LHS_ALONG_K], 0, 16 * warp + 8 * i + lane / 4, rows[i]);
    }
    for (int j = 0; j < (int)args[COLUMNS] / 4; j++) {
        read_step(type, args[RHS_AT], args[RHS_ALONG_K], (int)args[PANEL_BYTES],
                  j / 2 * 8 + lane % 4 * 2 + j % 2, column);
        for (int i = 0; i < 2; i++) {
            int index = j / 2 * 4 + i * 2 + j % 2;
            results[index] = add_step(type, sums[index], rows[i], column);
        }
    }
}

/* (count, sums) */
EMULATE(wgmma_wait) { memcpy(results, args + 1, args[0] * sizeof *args); }
