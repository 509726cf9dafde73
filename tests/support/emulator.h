/* The GPU emulator: a device that runs the GPU's schedules on x86, with a fibre for each thread.
 *
 * Linking it in registers the platform "emulated". "emulated" is an sm_90a card, and "emulated:61" or
 * "emulated:80" an older one. A launch fails if it breaks a GPU's limits, misaligns a vector, writes past its
 * shared memory or leaves threads waiting. Each warp runs as far ahead as it can, so a missing barrier
 * shows. */
#pragma once

#include "codegen/llvm/gpu.h"
#include "runtime/backend.h"

/* Defines what gpu_asm calls for `name`: EMULATE(name) { results[0] = args[0]; } */
#define EMULATE(name)                                                        \
    static void emulate_##name(const uint64_t *args, uint64_t *results);     \
    __attribute__((constructor)) static void define_##name(void) {           \
        emulator_define("emulate_" #name, (void *)emulate_##name);           \
    }                                                                        \
    static void emulate_##name(__attribute__((unused)) const uint64_t *args, \
                               __attribute__((unused)) uint64_t *results)

void emulator_define(const char *name, void *address);

/* Runs every block of a kernel, one launch at a time in the process. */
xj_status emulator_launch(const Dispatch *dispatch);

/* Gives a back end launches, copies and zeros that it can also record. */
void emulator_set_work(Backend *backend);
int emulator_forks(void); /* how many were recorded that need not follow the one before */

/* ---- For the thread that is running ---- */

int emulator_thread(void);   /* its index in the block */
char *emulator_shared(void); /* the block's shared memory, aligned to 1024 bytes */

/* Waits for the others of its warp (WARP) or its warpgroup (WARPGROUP). */
enum { WARPGROUP = 4 * WARP };
void emulator_sync(int threads);

/* Each thread of a warp gives `count` words, and gets them all: word i of lane l is at [l * count + i]. They
 * last until its next exchange. */
enum { MAX_EXCHANGED_WORDS = 16 };
const uint64_t *emulator_exchange(const uint64_t *words, int count);

/* Lets the other warps run, for the `count`-th time in a row. Faults, and returns false, if that is too many.
 */
bool emulator_yield(int count);

/* Makes the launch fail, once the block has ended. */
void emulator_fault(const char *what);
