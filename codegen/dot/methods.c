/* Sends each product to the generator that suits it. */
#include "codegen/dot/methods.h"

#include "codegen/dot/cpu/cpu.h"
#include "codegen/dot/gpu/tensor.h"

enum {
    MIN_LENGTH = 32, /* of the queries and the keys: fewer scores stay in cache anyway */
    MAX_HEAD = 256,  /* past this the products dwarf the scores' traffic */
    /* A CPU would sooner store fewer than this than compute them again, as a gradient must. */
    MIN_RECOMPUTED_KEYS = 2048,
};

bool dot_is_thin(const Target *target, int64_t m, int64_t n, int64_t k) {
    int64_t least_results = target->gpu ? 64 : 16; /* of the smallest tile */
    return MIN(m, n) == 1 || k <= 4 || m * n < least_results;
}

void plan_dot(Planner *p, const Kernel *k) {
    Index written = k->stores.at[0].index;
    bool swapped = index_stride(k, written, DOT_M) == 1 && index_stride(k, written, DOT_N) != 1;
    Ref sums = kernel_find(k, VALUE_DOT);
    Dot dot = describe_dot(p, k, sums, swapped ? DOT_N : DOT_M, swapped ? DOT_M : DOT_N);
    if (!planner_target(p)->gpu && cpu_prefers_transpose(&dot))
        dot = describe_dot(p, k, sums, swapped ? DOT_M : DOT_N, swapped ? DOT_N : DOT_M);
    if (!planner_target(p)->gpu)
        plan_cpu_product(p, &dot);
    else if (!plan_tensor_product(p, &dot))
        plan_fma_product(p, &dot);
}

bool could_be_scores(int64_t m, int64_t n, int64_t k) {
    return MIN(m, n) >= MIN_LENGTH && k > 1 && k <= MAX_HEAD;
}

bool attention_streams(const Target *target, const Attention *a, bool recomputes) {
    for (int i = 0; i < a->count; i++)
        if (a->scores[i].accumulator != a->values.accumulator) return false;
    if (a->values.n > MAX_HEAD || MAX(a->values.m, a->values.k) > INT32_MAX / 2) return false;
    return target->gpu ? gpu_attention_streams(target, a) : !recomputes || a->values.k >= MIN_RECOMPUTED_KEYS;
}

void plan_attention(Planner *p, Kernel *k, bool has_softmax) {
    Attention a = describe_attention(k, has_softmax);
    (planner_target(p)->gpu ? plan_gpu_attention : plan_cpu_attention)(p, &a);
}
