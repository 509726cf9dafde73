/* A plan as bytes. One walk both packs and unpacks: each struct goes as it is, followed by what its pointers
 * lead to. So only the build that packed a plan can unpack it. */
#include <string.h>

#include "codegen/plan/plan.h"

enum { BULK_ALIGNMENT = 16 }; /* that of arena memory, and enough for an ELF file */

typedef struct {
    Text packed;
    const char *next, *end; /* NULL when packing */
} Archive;

static const void *take(Archive *a, size_t bytes) {
    REQUIRE(bytes <= (size_t)(a->end - a->next));
    a->next += bytes;
    return a->next - bytes;
}

/* Moves what the pointer at `field` leads to, unless it is NULL. */
static void move(Archive *a, void *field, size_t bytes) {
    void *pointer;
    memcpy(&pointer, field, sizeof pointer);
    if (!pointer) return;
    if (!a->next) {
        text_append(&a->packed, pointer, bytes);
        return;
    }
    pointer = arena_copy(a->packed.arena, take(a, bytes), bytes);
    memcpy(field, &pointer, sizeof pointer);
}

#define MOVE(a, pointer, count) move(a, (void *)&(pointer), (count) * sizeof *(pointer))
#define MOVE_VEC(a, vec) MOVE(a, (vec).at, (vec).count)

static void move_string(Archive *a, const char *const *string) {
    if (*string) MOVE(a, *string, (a->next ? strnlen(a->next, a->end - a->next) : strlen(*string)) + 1);
}

static void move_bulk(Archive *a, Bytes *bytes) {
    static const char padding[BULK_ALIGNMENT];
    if (a->next) {
        take(a, -(uintptr_t)a->next % BULK_ALIGNMENT);
        bytes->at = take(a, bytes->count);
        return;
    }
    text_append(&a->packed, padding, -a->packed.length % BULK_ALIGNMENT);
    if (bytes->count) text_append(&a->packed, bytes->at, bytes->count);
}

static void move_call(Archive *a, Call *call) {
    MOVE(a, call->attrs, 1);
    MOVE(a, call->operands, call->operand_count);
    MOVE(a, call->results, call->result_count);
    if (!call->attrs->custom) return;
    MOVE(a, call->attrs->custom, 1);
    move_string(a, &call->attrs->custom->name);
    MOVE(a, call->attrs->custom->config, call->attrs->custom->config_bytes);
    MOVE(a, call->attrs->custom->results, call->attrs->custom->result_count);
}

static void move_step(Archive *a, Step *step) {
    MOVE_VEC(a, step->buffers);
    MOVE_VEC(a, step->maps);
    MOVE_VEC(a, step->origin.lines);
    move_string(a, &step->launch.skeleton);
    move_string(a, &step->launch.method);
    if (step->kind == STEP_CALL) move_call(a, &step->call);
    if (!a->next) return;
    step->origin.graph = NULL;
    step->origin.nodes = (Ids){0};
}

static Plan *move_plan(Archive *a, Plan *plan) {
    MOVE(a, plan, 1);
    MOVE_VEC(a, plan->inputs);
    MOVE_VEC(a, plan->outputs);
    MOVE_VEC(a, plan->overwrites);
    MOVE_VEC(a, plan->buffers);
    MOVE_VEC(a, plan->steps);
    MOVE_VEC(a, plan->kernels);
    FOR_EACH(port, plan->inputs) move_string(a, &port->name);
    FOR_EACH(port, plan->outputs) move_string(a, &port->name);
    FOR_EACH(step, plan->steps) move_step(a, step);
    FOR_EACH(kernel, plan->kernels) move_bulk(a, &kernel->code);
    move_bulk(a, &plan->constants);
    return plan;
}

Bytes plan_pack(Arena *arena, Plan *plan) {
    Archive archive = {.packed.arena = arena};
    move_plan(&archive, plan);
    return (Bytes){archive.packed.at, archive.packed.length};
}

Plan *plan_unpack(Arena *arena, Bytes packed) {
    Archive archive = {{.arena = arena}, packed.at, (const char *)packed.at + packed.count};
    Plan any;
    Plan *plan = move_plan(&archive, &any);
    FOR_EACH(kernel, plan->kernels) kernel->bitcode = (Bytes){0};
    memset(&plan->cuts, 0, sizeof plan->cuts);
    return plan;
}
