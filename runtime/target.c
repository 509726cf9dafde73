/* Describes processors and GPUs in the terms that LLVM knows. */
#include "runtime/target.h"

#include <string.h>

enum { OLDEST_PTX = 70, NEWEST_PTX = 85, FIRST_WGMMA_PTX = 80, NEWEST_CUDA = 12060 };

/* The GPUs that LLVM knows, oldest first, each with the first ISA to have it and a typical card's sizes. */
static const struct {
    int sm, least_ptx, multiprocessors, shared_kib;
} gpus[] = {
    {61, 50, 28, 48}, {70, 60, 80, 96},  {75, 63, 40, 64},  {80, 70, 108, 163},
    {86, 71, 82, 99}, {87, 74, 16, 163}, {89, 78, 128, 99}, {90, 78, 132, 227},
};

static const char *const level_names[] = {"", "x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v4"};

const char *x86_level_name(int level) { return level_names[level]; }

static Target target_of_level(int level) {
    return (Target){.level = level, .vector_bytes = 16 << MAX(level - 2, 0), .fma = level >= 3};
}

#define HAS(feature) (__builtin_cpu_supports(feature) != 0)

Target target_host(void) {
    Target target = target_of_level(1 + HAS("x86-64-v2") + HAS("x86-64-v3") + HAS("x86-64-v4"));
    target.tuned = true;
    target.fma = HAS("fma");
    target.bf16_pairs = target.level == 4 && HAS("avx512bf16") && HAS("avx512vnni");
    target.amx = target.bf16_pairs && HAS("amx-bf16") && HAS("amx-int8");
    return target;
}

int target_least_ptx(const Target *target) {
    int ptx = target->sm_90a ? FIRST_WGMMA_PTX : OLDEST_PTX;
    for (int i = 0; i < COUNT_OF(gpus); i++)
        if (gpus[i].sm == target->sm) ptx = MAX(ptx, gpus[i].least_ptx);
    return ptx;
}

Target target_for_newer_cards(const Target *target) {
    Target plain = *target;
    plain.sm_90a = false;
    plain.shared_bytes = MIN(plain.shared_bytes, (plain.sm < 80 ? 64 : 99) << 10);
    return plain;
}

Phrase target_text(const Target *target) {
    if (target->gpu)
        return phrase_printf("sm_%d%s with PTX %d.%d", target->sm, target->sm_90a ? "a" : "",
                             target->ptx / 10, target->ptx % 10);
    return phrase_printf("%s%s", x86_level_name(target->level),
                         target->amx          ? " with AMX"
                         : target->bf16_pairs ? " with AVX-512 BF16"
                                              : "");
}

Target target_gpu(int sm, int cuda_version, int multiprocessors, int shared_bytes) {
    Target target = {.vector_bytes = 16, .multiprocessors = multiprocessors, .shared_bytes = shared_bytes};
    target.gpu = target.fma = true;

    int major = cuda_version / 1000, minor = cuda_version % 1000 / 10;
    target.ptx = MIN((major - 4) * 10 + minor, NEWEST_PTX);
    target.sm = gpus[0].sm;
    for (int i = 0; i < COUNT_OF(gpus); i++)
        if (gpus[i].sm <= sm && gpus[i].least_ptx <= target.ptx) target.sm = gpus[i].sm;
    target.sm_90a = sm == 90 && target.ptx >= FIRST_WGMMA_PTX;
    return target;
}

xj_status target_named(const char *name, Target *target) {
    if (strcmp(name, "host") == 0) {
        *target = target_host();
        return XJ_OK;
    }
    for (int level = 1; level <= MAX_X86_LEVEL; level++) {
        if (strcmp(name, level_names[level]) != 0) continue;
        *target = target_of_level(level);
        return XJ_OK;
    }
    for (int i = 0; i < COUNT_OF(gpus); i++) {
        if (strcmp(name, phrase_printf("sm_%d", gpus[i].sm).at) != 0) continue;
        *target = target_gpu(gpus[i].sm, NEWEST_CUDA, gpus[i].multiprocessors, gpus[i].shared_kib * 1024);
        return XJ_OK;
    }
    return set_error(XJ_INVALID_ARGUMENT,
                     "unknown target '%s': use host, x86-64, x86-64-v2, x86-64-v3, x86-64-v4, sm_61, sm_70, "
                     "sm_75, sm_80, sm_86, sm_87, sm_89 or sm_90",
                     name);
}
