/* Flattens the tree of steps, and finds the first and the last time at which each value is in use. A value
 * from outside a loop is needed by every iteration, so it lives to the end of the loop. */
#include "codegen/plan/draft.h"

typedef struct {
    Planner *p;
    int time, deepest;
    VEC(BufferId) *held; /* by depth: the values from there that the open loop below it must keep */
    bool *is_held;       /* by value */
} Flattener;

static void use(Flattener *f, BufferId buffer, int depth) {
    Lifetime *value = &f->p->values.at[buffer];
    if (!value->first) value->first = f->time;
    value->last = f->time;
    if (value->depth >= depth || f->is_held[buffer]) return;
    f->is_held[buffer] = true;
    PUSH(f->p->arena, f->held[value->depth], buffer);
}

static void release_held(Flattener *f, int depth) {
    f->time++;
    if (depth > f->deepest) return;
    FOR_EACH(buffer, f->held[depth]) {
        f->p->values.at[*buffer].last = f->time;
        f->is_held[*buffer] = false;
    }
    f->held[depth].count = 0;
}

static void flatten(Flattener *f, const Sequence *sequence) {
    if (!sequence) return;
    Planner *p = f->p;
    FOR_EACH(draft, sequence->steps) {
        f->time++;
        /* A while's flag is read in its middle, where a mark stands for it. */
        if (draft->step.kind != STEP_WHILE)
            FOR_EACH(parameter, draft->step.buffers) use(f, parameter->buffer, sequence->depth);
        FOR_EACH(alias, draft->may_aliases)
            PUSH(p->arena, p->may_aliases,
                 (MayAlias){alias->written, alias->read, alias->copy, f->time, sequence->depth});
        if (draft->only_marks) continue;
        int index = p->plan->steps.count;
        PUSH(p->arena, p->plan->steps, draft->step);
        flatten(f, draft->parts[0]);
        p->plan->steps.at[index].middle = p->plan->steps.count;
        flatten(f, draft->parts[1]);
        p->plan->steps.at[index].end = p->plan->steps.count;
        if (draft->step.kind == STEP_WHILE || draft->step.kind == STEP_REPEAT)
            release_held(f, sequence->depth);
    }
}

void plan_flatten(Planner *p) {
    Flattener f = {p, .is_held = NEW(p->arena, bool, p->values.count)};
    FOR_EACH(value, p->values) f.deepest = MAX(f.deepest, value->depth);
    f.held = arena_alloc(p->arena, f.deepest + 1, sizeof *f.held);
    flatten(&f, p->sequence);
}
