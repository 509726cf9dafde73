/* What code is generated for. Plain bytes, with no pointers, so that a cache can be keyed on it. */
#pragma once

#include "base/text.h"

enum { MAX_X86_LEVEL = 4 };

typedef struct {
    bool gpu;      /* take the GPU's schedules */
    bool emulated; /* and compile them to x86, for tests */

    int level;        /* of x86-64, from 1; 0 on a GPU */
    bool tuned;       /* for this machine's processor */
    int vector_bytes; /* 16, 32 (AVX2, FMA and F16C) or 64 (AVX-512); 16 on a GPU */
    bool fma;
    bool bf16_pairs, amx; /* AVX-512 BF16; and AMX, which the runtime clears unless it has leave to use it */

    int sm, ptx; /* compute capability and PTX ISA version, both times ten */
    bool sm_90a; /* the card is exactly 9.0 and the driver reads wgmma: the PTX is then for sm_90a */
    int multiprocessors;
    int shared_bytes; /* the most that a block may have */
} Target;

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
