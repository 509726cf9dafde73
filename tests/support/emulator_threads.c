/* Runs a GPU kernel's blocks one after another, switching among a block's threads where they wait. */
#include "tests/support/emulator.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

enum { MAX_THREADS = 1024, MAX_SHARED_BYTES = 256 << 10, CANARY_BYTES = 1024 };
enum { STACK_BYTES = (512 << 10) + 320 }; /* uneven, so that the stacks' tops do not share cache sets */
enum { POISON = 0xff };                   /* a NaN in every float type */

/* Where a group of threads meets. */
typedef struct {
    int arrived;
    unsigned openings;
} Gate;

typedef struct {
    void *stack_pointer;
    bool ended, resting;
    const Gate *gate; /* it waits until this has had more than `openings` */
    unsigned openings, exchanges;
} Fibre;

static struct {
    const Dispatch *dispatch;
    int64_t index;
    int running;
    bool yielded;
    const char *fault;
    char *stacks;
    void *scheduler;
    Fibre fibres[MAX_THREADS];
    Gate barrier, warpgroups[MAX_THREADS / WARPGROUP], warps[MAX_THREADS / WARP];
    uint64_t exchanged[MAX_THREADS / WARP][2][WARP * MAX_EXCHANGED_WORDS];
    _Alignas(1024) char shared[MAX_SHARED_BYTES + CANARY_BYTES];
} block;

/* Both save the caller's registers on its stack, and its stack pointer in *from. fibre_switch then resumes
 * what was saved as `to`; fibre_start calls `run` on a new stack, and afterwards resumes *from. */
void fibre_switch(void **from, void *to);
void fibre_start(void **from, void *stack_top, void (*run)(void));
__asm__(".pushsection .text\n"
        ".macro save_registers\n"
        "    push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        ".endm\n"
        "fibre_start:\n"
        "    save_registers\n"
        "    mov %rdi, %rbx\n"
        "    call *%rdx\n"
        "    mov (%rbx), %rsp\n"
        "    jmp 1f\n"
        "fibre_switch:\n"
        "    save_registers\n"
        "1:  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx\n"
        "    ret\n"
        ".popsection\n");

int emulator_thread(void) { return block.running; }
char *emulator_shared(void) { return block.shared; }

void emulator_fault(const char *what) {
    if (!block.fault) block.fault = what;
}

static void wait_at(Gate *gate, int threads) {
    Fibre *fibre = &block.fibres[block.running];
    fibre->gate = gate;
    fibre->openings = gate->openings;
    if (++gate->arrived == threads) *gate = (Gate){.openings = gate->openings + 1};
    fibre_switch(&fibre->stack_pointer, block.scheduler);
}

bool emulator_yield(int count) {
    enum { MOST = 8 };
    Fibre *fibre = &block.fibres[block.running];
    if (count == MOST) emulator_fault("a thread waits for a copy that never comes");
    fibre->resting = block.yielded = true;
    fibre->gate = &block.barrier;
    fibre->openings = block.barrier.openings - 1;
    fibre_switch(&fibre->stack_pointer, block.scheduler);
    return count < MOST;
}

void emulator_sync(int threads) {
    int group = block.running / threads;
    Gate *gates = threads == WARP ? block.warps : block.warpgroups;
    wait_at(&gates[group], MIN(threads, block.dispatch->threads - group * threads));
}

const uint64_t *emulator_exchange(const uint64_t *words, int count) {
    uint64_t *all = block.exchanged[block.running / WARP][block.fibres[block.running].exchanges++ % 2];
    for (int i = 0; i < count; i++) all[block.running % WARP * count + i] = words[i];
    emulator_sync(WARP);
    return all;
}

static void run_thread(void) {
    ((CpuKernel)block.dispatch->kernel)(block.dispatch->buffers, block.index, block.index + 1, block.shared);
    block.fibres[block.running].ended = true;
}

/* Returns whether the thread could go on. */
static bool advance_thread(int thread) {
    const Fibre *fibre = &block.fibres[thread];
    if (fibre->ended || fibre->resting || (fibre->gate && fibre->gate->openings == fibre->openings))
        return false;
    block.running = thread;
    if (fibre->gate)
        fibre_switch(&block.scheduler, fibre->stack_pointer);
    else
        fibre_start(&block.scheduler, block.stacks + (size_t)(thread + 1) * STACK_BYTES, run_thread);
    return true;
}

static bool advance_warp(int warp) {
    bool moved = false;
    for (int thread = warp * WARP; thread < MIN((warp + 1) * WARP, block.dispatch->threads); thread++)
        moved |= advance_thread(thread);
    return moved;
}

static void run_block(void) {
    int threads = block.dispatch->threads, warps = (int)ceil_div(threads, WARP);
    int64_t used = block.dispatch->scratch_bytes;
    memset(block.shared, POISON, used + CANARY_BYTES);
    memset(block.fibres, 0, threads * sizeof(Fibre));
    for (bool moved = true; moved;) {
        moved = false;
        for (int i = 0; block.yielded && i < threads; i++) block.fibres[i].resting = false;
        block.yielded = false;
        for (int i = 0; i < warps; i++)
            while (advance_warp(block.index % 2 ? i : warps - 1 - i)) moved = true;
    }
    for (int i = 0; i < threads; i++)
        if (!block.fibres[i].ended)
            emulator_fault("some threads wait at a barrier or shuffle that others skip");
    const char *canary = block.shared + used;
    if (*canary != (char)POISON || memcmp(canary, canary + 1, CANARY_BYTES - 1) != 0)
        emulator_fault("a write past the end of shared memory");
}

static xj_status run_blocks(const Dispatch *dispatch) {
    if (!block.stacks)
        block.stacks = mmap(NULL, (size_t)MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (block.stacks == MAP_FAILED) return set_error(XJ_OUT_OF_MEMORY, "no memory for the emulator's stacks");
    block.dispatch = dispatch;
    block.fault = NULL;
    block.barrier = (Gate){0};
    memset(block.warpgroups, 0, sizeof block.warpgroups);
    memset(block.warps, 0, sizeof block.warps);
    for (block.index = dispatch->tasks - 1; block.index >= 0; block.index--) { /* no order is promised */
        run_block();
        if (block.fault)
            return set_error(XJ_DEVICE_ERROR, "emulated block %ld: %s", block.index, block.fault);
    }
    return XJ_OK;
}

xj_status emulator_launch(const Dispatch *dispatch) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (dispatch->threads < 1 || dispatch->threads > MAX_THREADS || dispatch->tasks < 1 ||
        dispatch->tasks > INT32_MAX)
        return set_error(XJ_DEVICE_ERROR, "no GPU launches %ld blocks of %d threads", dispatch->tasks,
                         dispatch->threads);
    pthread_mutex_lock(&lock);
    xj_status status = run_blocks(dispatch);
    pthread_mutex_unlock(&lock);
    return status;
}

/* ---- What the builder calls ---- */

static void barrier(void) { wait_at(&block.barrier, block.dispatch->threads); }

static uint32_t shuffle_idx(__attribute__((unused)) uint32_t members, uint32_t word, uint32_t lane) {
    return (uint32_t)emulator_exchange(&(uint64_t){word}, 1)[lane % WARP];
}

static uint32_t shuffle_bfly(uint32_t members, uint32_t word, uint32_t distance) {
    return shuffle_idx(members, word, block.running ^ distance);
}

static void check_access(uintptr_t address, uint32_t bytes) {
    if (address & (bytes - 1)) emulator_fault("a vector access is misaligned");
}

__attribute__((constructor)) static void define_builder_calls(void) {
    emulator_define("emulate_thread", (void *)emulator_thread);
    emulator_define("emulate_barrier", (void *)barrier);
    emulator_define("emulate_shuffle_idx", (void *)shuffle_idx);
    emulator_define("emulate_shuffle_bfly", (void *)shuffle_bfly);
    emulator_define("emulate_access", (void *)check_access);
}

EMULATE(ballot) {
    const uint64_t *votes = emulator_exchange(args, 1);
    results[0] = 0;
    for (int lane = 0; lane < WARP; lane++) results[0] |= votes[lane] << lane;
}

EMULATE(sync_warp) { emulator_sync(WARP); }
