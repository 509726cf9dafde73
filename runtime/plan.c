/* What runs ask of a plan. */
#include "runtime/plan.h"

#include <stdlib.h>
#include <string.h>

Phrase plan_kernel_name(int kernel) { return phrase_printf("kernel_%d", kernel); }

int compare_overwrites(const void *a, const void *b) {
    const Overwrite *first = a, *second = b;
    return first->output - second->output ?: first->input - second->input;
}

bool plan_allows_in_place(const Plan *plan, int output, int input) {
    if (plan->inputs.at[input].time < plan->outputs.at[output].time) return true;
    return plan->overwrites.count && bsearch(&(Overwrite){output, input}, plan->overwrites.at,
                                             plan->overwrites.count, sizeof(Overwrite), compare_overwrites);
}

int64_t plan_shared_bytes(const Plan *plan) {
    int64_t most = 0;
    FOR_EACH(kernel, plan->kernels) most = MAX(most, kernel->scratch_bytes);
    return most;
}

void plan_bind(Plan *plan, xj_binding binding) {
    FOR_EACH(step, plan->steps) {
        struct CustomCall *call = step->kind == STEP_CALL ? (void *)step->call.attrs->custom : NULL;
        if (!call || !call->config || !binding.name || strcmp(call->name, binding.name) != 0) continue;
        call->bound = binding.function;
        call->user = binding.user;
    }
}
