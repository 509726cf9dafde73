/* Sends each product to the generator that suits it. */
#include "codegen/dot/methods.h"

#include "codegen/dot/cpu/cpu.h"
#include "codegen/dot/gpu/fma.h"
#include "codegen/dot/gpu/tensor.h"

enum {
    MIN_LENGTH = 32, /* of the queries and the keys: fewer scores stay in cache anyway */
    MAX_HEAD = 256,  /* past this the products dwarf the scores' traffic */
    MAX_SCORE = 64,  /* in simple instructions; a GPU unrolls it */
};

bool dot_is_thin(const Target *target, int64_t m, int64_t n, int64_t k) {
    int64_t least_results = target->gpu ? 64 : 16; /* of the smallest tile */
    return MIN(m, n) == 1 || k <= 4 || m * n < least_results;
}

void plan_dot(Planner *p, const Kernel *k) {
    Index written = k->stores.at[0].index;
    Dot dot =
        describe_dot(p, k, index_stride(k, written, DOT_M) == 1 && index_stride(k, written, DOT_N) != 1);
    if (!planner_target(p)->gpu)
        plan_cpu_product(p, &dot);
    else if (!plan_tensor_product(p, &dot))
        plan_fma_product(p, &dot);
}

bool attention_streams(const Target *target, const Dot *scores, const Dot *values) {
    if (MIN(scores->m, scores->n) < MIN_LENGTH || MAX(scores->k, values->n) > MAX_HEAD) return false;
    if (scores->accumulator != values->accumulator || scores->epilogue_cost > MAX_SCORE) return false;
    return !target->gpu || gpu_attention_streams(target, scores, values);
}

void plan_attention(Planner *p, const Kernel *scores, const Kernel *values) {
    Dot first = describe_dot(NULL, scores, false), second = describe_dot(NULL, values, false);
    (planner_target(p)->gpu ? plan_gpu_attention : plan_cpu_attention)(p, &first, &second);
}
