/* Adding values, steps and kernels to a plan. */
#include <string.h>

#include "codegen/plan/draft.h"

enum { RECENT_VALUES = 32 };

const Target *planner_target(const Planner *p) { return p->target; }
Arena *planner_arena(const Planner *p) { return p->arena; }

BufferId plan_buffer(Planner *p, Buffer buffer) {
    PUSH(p->arena, p->values, (Lifetime){.buffer = buffer, .depth = p->sequence->depth});
    return p->values.count - 1;
}

Planner *planner_new(Arena *arena, Plan *plan, const Target *target, xj_fusion fusion) {
    Planner *p = NEW(arena, Planner, 1);
    *p = (Planner){arena, target, fusion, plan, .constants.arena = arena};
    PUSH(arena, p->values, (Lifetime){0});
    plan_open(p, false);
    return p;
}

BufferId plan_counters(Planner *p, int64_t count) {
    Buffer buffer = {HOME_COUNTERS, p->plan->counter_bytes, count * (int64_t)sizeof(uint32_t)};
    p->plan->counter_bytes += round_up(buffer.bytes, BUFFER_ALIGNMENT);
    return plan_buffer(p, buffer);
}

BufferId plan_interrupts(Planner *p, int which) {
    if (!p->interrupts[which])
        p->interrupts[which] = plan_buffer(p, (Buffer){HOME_INTERRUPTS, which, sizeof(uint32_t)});
    return p->interrupts[which];
}

BufferId plan_temporary(Planner *p, int64_t bytes) {
    return plan_buffer(p, (Buffer){HOME_SCRATCH, 0, bytes});
}

BufferId plan_constant(Planner *p, const void *data, int64_t bytes) {
    static const char padding[OFFSET_ALIGNMENT];
    int64_t at = (int64_t)p->constants.length;
    text_append(&p->constants, data, bytes);
    text_append(&p->constants, padding, round_up(bytes, OFFSET_ALIGNMENT) - bytes);
    return plan_buffer(p, (Buffer){HOME_CONSTANT, at, bytes});
}

void plan_note_line(Planner *p, int line) {
    Lines *lines = &p->origin.lines;
    int at = 0;
    while (at < lines->count && lines->at[at] < line) at++;
    if (!line || (at < lines->count && lines->at[at] == line)) return;
    PUSH(p->arena, *lines, line);
    memmove(&lines->at[at + 1], &lines->at[at], (lines->count - 1 - at) * sizeof line);
    lines->at[at] = line;
}

DraftStep *plan_step(Planner *p, StepKind kind, const char *skeleton, const Parameter *buffers, int count) {
    Step step = {.kind = kind, .launch.skeleton = skeleton, .origin = p->origin};
    step.buffers.at = count ? arena_copy(p->arena, buffers, count * sizeof *buffers) : NULL;
    step.buffers.count = count;
    FOR_EACH(use, step.buffers) {
        REQUIRE(use->buffer > 0 && use->buffer < p->values.count);
        step.launch.bytes += bytes_of(p, use->buffer);
    }
    PUSH(p->arena, p->sequence->steps, (DraftStep){step});
    return &p->sequence->steps.at[p->sequence->steps.count - 1];
}

void plan_mark(Planner *p, const BufferId *buffers, int count) {
    Parameter *uses = NEW(p->arena, Parameter, count);
    for (int i = 0; i < count; i++) uses[i].buffer = buffers[i];
    plan_step(p, STEP_COPY, NULL, uses, count)->only_marks = true;
}

void plan_open(Planner *p, bool repeats) {
    Sequence *outer = p->sequence;
    p->sequence = NEW(p->arena, Sequence, 1);
    *p->sequence = (Sequence){outer, outer ? outer->depth + repeats : 0};
}

Sequence *plan_close(Planner *p) {
    Sequence *closed = p->sequence;
    p->sequence = closed->outer;
    return closed;
}

bool plan_is_in_loop(const Planner *p) { return p->sequence->depth > 0; }
bool plan_is_recent(const Planner *p, BufferId buffer) { return p->values.count - buffer < RECENT_VALUES; }

bool plan_is_invariant(const Planner *p, BufferId buffer) {
    return p->values.at[buffer].depth < p->sequence->depth;
}

Sequence *plan_hoist(Planner *p, const BufferId *reads, int count) {
    Sequence *here = p->sequence;
    int depth = 0;
    for (int i = 0; i < count; i++) depth = MAX(depth, p->values.at[reads[i]].depth);
    while (p->sequence->depth > depth) p->sequence = p->sequence->outer;
    return here;
}

void plan_resume(Planner *p, Sequence *where) { p->sequence = where; }

void plan_remember(Planner *p, const void *key, size_t bytes, const void *made) {
    *map_slot(p->arena, &p->sequence->remembered, key, bytes) = (intptr_t)made;
}

const void *plan_recall(const Planner *p, const void *key, size_t bytes) {
    intptr_t made = 0;
    for (const Sequence *s = p->sequence; s && !made; s = s->outer)
        made = map_get(&s->remembered, key, bytes);
    return (const void *)made;
}

void plan_copy(Planner *p, BufferId to, BufferId from) {
    REQUIRE(bytes_of(p, to) == bytes_of(p, from));
    if (to == from || !bytes_of(p, to)) return;
    DraftStep *copy =
        plan_step(p, STEP_COPY, "copy", (Parameter[]){{to, ACCESS_WRITE}, {from, ACCESS_READ}}, 2);
    PUSH(p->arena, copy->may_aliases, (MayAlias){to, from, .copy = true});
}

void plan_zero(Planner *p, BufferId buffer) {
    if (bytes_of(p, buffer)) plan_step(p, STEP_ZERO, "zero", &(Parameter){buffer, ACCESS_WRITE}, 1);
}

void plan_call(Planner *p, const Stored *stored) {
    const Node *node = node_at(stored->graph, stored->id);
    int operands = node->arg_count;
    int results = result_count(stored->graph, stored->id);
    Type *types = NEW(p->arena, Type, operands + results);
    Parameter *buffers = NEW(p->arena, Parameter, operands + results);
    for (int i = 0; i < operands; i++) {
        types[i] = type_of(stored->graph, node->args[i]);
        buffers[i] = (Parameter){stored->operands[i], ACCESS_READ};
    }
    for (int i = 0; i < results; i++) {
        types[operands + i] = result_type(stored->graph, stored->id, i);
        buffers[operands + i] = (Parameter){stored->results[i], ACCESS_WRITE};
    }
    Step *step = &plan_step(p, STEP_CALL, "call", buffers, operands + results)->step;
    step->call = (Call){node->op, node->attrs, operands, results, types, types + operands};
    step->launch.method = node->attrs->custom ? node->attrs->custom->name : op_info[node->op].name;
}

Builder *plan_begin_kernel(Planner *p) {
    REQUIRE(!p->kernel_arena);
    p->kernel_arena = arena_new(p->arena);
    p->kernel_may_aliases = (MayAliases){0};
    p->kernel_emitter = (TaskEmitter){0};
    return builder_new(p->kernel_arena, p->target);
}

void plan_may_overwrite(Planner *p, BufferId written, BufferId read) {
    if (written != read && bytes_of(p, written) == bytes_of(p, read))
        PUSH(p->arena, p->kernel_may_aliases, (MayAlias){.written = written, .read = read});
}

/* A kernel waits to be compiled as bitcode, which is far smaller than its builder. */
static int find_or_add_kernel(Planner *p, const Module *module, Launch launch) {
    Bytes bitcode = module->bitcode;
    struct {
        Digest bitcode;
        int64_t scratch_bytes;
    } key = {digest(bitcode.at, bitcode.count), module->scratch_bytes};
    int64_t *number = map_slot(p->arena, &p->kernels, &key, sizeof key); /* from 1 */
    if (!*number) {
        PUSH(p->arena, p->plan->kernels,
             (PlanKernel){{arena_copy(p->arena, bitcode.at, bitcode.count), bitcode.count},
                          .scratch_bytes = module->scratch_bytes,
                          .bounds_registers = launch.resident_blocks > 0});
        *number = p->plan->kernels.count;
    }
    return (int)*number - 1;
}

static void add_launch(Planner *p, const Module *module, Launch launch) {
    DraftStep *draft =
        plan_step(p, STEP_LAUNCH, launch.skeleton, module->parameters, module->parameter_count);
    Step *step = &draft->step;
    if (!launch.bytes) launch.bytes = step->launch.bytes;
    if (launch.method) launch.method = arena_copy(p->arena, launch.method, strlen(launch.method) + 1);
    step->launch = launch;
    for (int i = 0; i < module->map_count; i++) PUSH(p->arena, step->maps, module->maps[i]);
    step->kernel = find_or_add_kernel(p, module, launch);
    draft->may_aliases = p->kernel_may_aliases;
    draft->emitter = p->kernel_emitter;
}

void plan_end_kernel(Planner *p, Builder *b, Launch launch) {
    Module module = builder_finish(b, launch.threads, launch.resident_blocks);
    if (p->target->gpu && launch.tasks > INT32_MAX)
        fail(XJ_LIMIT_EXCEEDED,
             "a kernel needs over 2^31 blocks, which no GPU can launch: use smaller arrays");
    if (launch.tasks > 0) add_launch(p, &module, launch);
    arena_free(p->kernel_arena);
    p->kernel_arena = NULL;
}
