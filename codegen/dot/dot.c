/* Which method a matrix product takes. It follows from the shape, the policy and the target alone. */
#include "codegen/dot/cpu/cpu.h"
#include "codegen/dot/gpu/fma.h"
#include "codegen/dot/gpu/tensor.h"

bool dot_is_thin(const Target *target, int64_t m, int64_t n, int64_t k) {
    int64_t least_results = target->gpu ? 64 : 16; /* of the smallest tile */
    return MIN(m, n) == 1 || k <= 4 || m * n < least_results;
}

void plan_dot(Planner *p, const Dot *dot) {
    if (!planner_target(p)->gpu)
        plan_cpu_product(p, dot);
    else if (!plan_tensor_product(p, dot))
        plan_fma_product(p, dot);
}
