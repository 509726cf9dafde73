/* What code is generated for. It has no pointers or padding, so that a cache can be keyed on its bytes. */
#pragma once

#include "base/text.h"

enum { MAX_X86_LEVEL = 4 };

typedef struct {
    int level;        /* of x86-64, from 1; 0 on a GPU */
    int vector_bytes; /* 16, 32 (AVX2, FMA and F16C) or 64 (AVX-512); 16 on a GPU */
    int sm, ptx;      /* compute capability and PTX ISA version, both times ten */
    int multiprocessors;
    int shared_bytes; /* the most that a block may have */

    bool gpu;      /* take the GPU's schedules */
    bool emulated; /* and compile them to x86, for tests */
    bool tuned;    /* for this machine's processor */
    bool fma;
    bool bf16_pairs, amx; /* AVX-512 BF16; and AMX, which the runtime clears unless it has leave to use it */
    bool sm_90a;          /* the card is exactly 9.0 and the driver reads wgmma: the PTX is then for sm_90a */
    bool spare;           /* in place of padding, which a copy need not keep */
} Target;

_Static_assert(sizeof(Target) == 6 * sizeof(int) + 8 * sizeof(bool), "a Target must have no padding");

static inline bool target_is_ptx(const Target *target) { return target->gpu && !target->emulated; }

/* This machine's processor. */
Target target_host(void);

/* The nearest GPU that LLVM knows, in the newest ISA that a driver of `cuda_version` (12040) reads. */
Target target_gpu(int sm, int cuda_version, int multiprocessors, int shared_bytes);

/* "host", "x86-64", "x86-64-v2" to "x86-64-v4", or a typical card of "sm_61" and up. */
xj_status target_named(const char *name, Target *target);

const char *x86_level_name(int level); /* "x86-64-v3" */
Phrase target_text(const Target *target);

/* The oldest ISA with all that a GPU's code uses, so that the oldest driver reads it. */
int target_least_ptx(const Target *target);

/* A GPU like it, whose code every card from its generation on can run. */
Target target_for_newer_cards(const Target *target);
