/* Counts what a fused kernel does, and finds the inputs that it may overwrite. */
#include "codegen/plan/launch.h"

#include "codegen/plan/draft.h"

static double elements_of(const Kernel *k, AxisSet axes) {
    return (double)kernel_size(k, axes & ~k->rows ? axes | k->rows : axes);
}

/* Each buffer counts once, and only as far as it is accessed: a gather reads little of its table. */
static int64_t bytes_moved(const Kernel *k) {
    Map counted = {0};
    int64_t bytes = 0;
    Accesses accesses = kernel_accesses(k);
    FOR_EACH(access, accesses) {
        int64_t *elements = map_slot(k->arena, &counted, &access->buffer, sizeof access->buffer);
        int64_t size = access->load ? value_at(k, access->load)->number : INT64_MAX;
        int64_t more = MIN(kernel_size(k, axes_of(k, access->index)), size - *elements);
        *elements += more;
        bytes += more * dtype_bytes(access->dtype);
    }
    return bytes;
}

Launch launch_of(const Kernel *k, int64_t parts, const char *skeleton, const char *method) {
    double work = 0, flops = 0;
    FOR_EACH(v, k->values) {
        if (!is_element(v)) continue;
        double elements = elements_of(k, v->axes | v->over) / (double)parts;
        work += elements * (v->kind == VALUE_OP ? op_info[v->op].cost : 1);
        if (v->kind == VALUE_OP || v->kind == VALUE_REDUCE)
            flops += elements * (v->op == OP_FMA || (v->over && v->count > 1) ? 2 : 1);
    }
    FOR_EACH(store, k->stores) work += (double)kernel_size(k, axes_of(k, store->index));
    return (Launch){skeleton, method, .work = (int64_t)MIN(work, 1e18), .flops = (int64_t)MIN(flops, 1e18),
                    .bytes = bytes_moved(k)};
}

/* Which values one needs, leaving out the operands of a dot. */
static bool *needs_of(const Kernel *k, Ref root) {
    bool *needs = NEW(k->arena, bool, k->values.count);
    needs[root] = true;
    for (Ref ref = root; ref; ref--) {
        const Value *v = value_at(k, ref);
        for (int i = 0; needs[ref] && !v->over && i < v->count; i++) needs[v->args[i]] = true;
    }
    return needs;
}

static bool is_only_load(const Kernel *k, Ref load) {
    FOR_VALUES(ref, k)
        if (ref != load && value_at(k, ref)->kind == VALUE_LOAD &&
            value_at(k, ref)->buffer == value_at(k, load)->buffer)
            return false;
    return true;
}

/* A GPU may delay a load until its first use, so the stored value must be among its users. */
void offer_overwrites(Planner *p, const Kernel *k) {
    FOR_EACH(store, k->stores) {
        const bool *needs = needs_of(k, store->value);
        FOR_VALUES(ref, k) {
            const Value *v = value_at(k, ref);
            if (needs[ref] && v->kind == VALUE_LOAD && v->args[0] == store->index &&
                dtype_bytes(v->dtype) == dtype_bytes(value_at(k, store->value)->dtype) &&
                is_only_load(k, ref))
                plan_may_overwrite(p, store->buffer, v->buffer);
        }
    }
}

void plan_collect(Planner *p, Kernel *k) {
    Accesses accesses = kernel_accesses(k);
    VEC(Parameter) buffers = {0};
    Map seen = {0};
    FOR_EACH(access, accesses)
        if (!(*map_slot(k->arena, &seen, &access->buffer, sizeof access->buffer))++)
            PUSH(k->arena, buffers, (Parameter){access->buffer});
    plan_step(p, STEP_LAUNCH, NULL, buffers.at, buffers.count)->step.kernel = p->collected.count;
    PUSH(p->arena, p->collected, k);
}
