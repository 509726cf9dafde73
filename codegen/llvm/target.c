/* Describes processors and GPUs in the terms that LLVM knows. */
#include "codegen/llvm/target.h"

#include "codegen/llvm/module.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <stdio.h>
#include <string.h>

enum { NEWEST_PTX = 85, FIRST_WGMMA_PTX = 80, NEWEST_CUDA = 12060 };

/* The GPUs that LLVM knows, oldest first, each with the first ISA to have it and a typical card's sizes. */
static const struct {
    int sm, least_ptx, multiprocessors, shared_kib;
} gpus[] = {
    {61, 50, 28, 48}, {70, 60, 80, 96},  {75, 63, 40, 64},  {80, 70, 108, 163},
    {86, 71, 82, 99}, {87, 74, 16, 163}, {89, 78, 128, 99}, {90, 78, 132, 227},
};

/* Each has the features of those before it too. */
static const struct {
    const char *name;
    int vector_bytes;
    const char *features[8];
} levels[] = {
    {"x86-64", 16},
    {"x86-64-v2", 16, {"+cx16", "+popcnt", "+sahf", "+sse4.2"}},
    {"x86-64-v3", 32, {"+avx2", "+bmi", "+bmi2", "+f16c", "+fma", "+lzcnt", "+movbe"}},
    {"x86-64-v4", 64, {"+avx512bw", "+avx512cd", "+avx512dq", "+avx512vl"}},
};

static bool is_listed(const char *list, const char *feature) {
    size_t length = strlen(feature);
    for (const char *at = list; (at = strstr(at, feature)); at += length)
        if (at[length] == ',' || at[length] == '\0') return true;
    return false;
}

static bool has_level(const char *list, int level) {
    for (const char *const *feature = levels[level].features; *feature; feature++)
        if (!is_listed(list, *feature)) return false;
    return true;
}

static Target target_of_level(int level) {
    Target target;
    memset(&target, 0, sizeof target); /* the padding is part of a cache's key */
    snprintf(target.level, sizeof target.level, "%s", levels[level].name);
    target.vector_bytes = levels[level].vector_bytes;
    target.fma = target.vector_bytes > 16;
    return target;
}

/* A level has all that the kernels use, and LLVM takes half a millisecond to read a full list of features. */
Target target_host(void) {
    char *cpu = LLVMGetHostCPUName(), *features = LLVMGetHostCPUFeatures();
    int level = 0;
    while (level + 1 < COUNT_OF(levels) && has_level(features, level + 1)) level++;
    Target target = target_of_level(level);
    snprintf(target.tuned_for, sizeof target.tuned_for, "%s", cpu);
    target.fma = is_listed(features, "+fma");
    target.bf16_pairs = target.vector_bytes == 64 && is_listed(features, "+avx512bf16");
    target.amx = target.bf16_pairs && is_listed(features, "+amx-bf16");
    LLVMDisposeMessage(cpu);
    LLVMDisposeMessage(features);
    return target;
}

Target target_gpu(int sm, int cuda_version, int multiprocessors, int shared_bytes) {
    Target target;
    memset(&target, 0, sizeof target);
    target.gpu = target.fma = true;
    target.vector_bytes = 16;
    target.multiprocessors = multiprocessors;
    target.shared_bytes = shared_bytes;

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
        xj_status status = llvm_check_room(1 << 20);
        if (!status) *target = target_host();
        return status;
    }
    for (int i = 0; i < COUNT_OF(levels); i++) {
        if (strcmp(name, levels[i].name) != 0) continue;
        *target = target_of_level(i);
        return XJ_OK;
    }
    for (int i = 0; i < COUNT_OF(gpus); i++) {
        char known[16];
        snprintf(known, sizeof known, "sm_%d", gpus[i].sm);
        if (strcmp(name, known) != 0) continue;
        *target = target_gpu(gpus[i].sm, NEWEST_CUDA, gpus[i].multiprocessors, gpus[i].shared_kib * 1024);
        return XJ_OK;
    }
    return set_error(XJ_INVALID_ARGUMENT,
                     "unknown target '%s': use host, x86-64, x86-64-v2, x86-64-v3, x86-64-v4, sm_61, sm_70, "
                     "sm_75, sm_80, sm_86, sm_87, sm_89 or sm_90",
                     name);
}
