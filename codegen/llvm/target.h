/* What code is generated for. Plain bytes, with no pointers, so that a cache can be keyed on it. */
#pragma once

#include <xjit.h>

typedef struct {
    bool gpu;      /* take the GPU's schedules */
    bool emulated; /* and compile them to x86, for tests */

    char level[16], tuned_for[32]; /* of x86, by LLVM's names: "x86-64-v3", and "znver3" or nothing */
    int vector_bytes;              /* 16, 32 (AVX2, FMA and F16C) or 64 (AVX-512); 16 on a GPU */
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
