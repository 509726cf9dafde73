/* Flattens the tree of steps, and finds the first and the last time at which each value is in use. A value
 * from outside a loop is needed by every iteration, so it lives to the end of the loop. */
#include "codegen/plan/draft.h"

static void use(Lifetime *value, const Sequence *where, int time) {
    if (!value->first) value->first = time;
    value->last = time;
    for (; where->depth > value->depth; where = where->outer) value->loop = where;
}

static void flatten(Planner *p, const Sequence *sequence, int *time) {
    if (!sequence) return;
    FOR_EACH(draft, sequence->steps) {
        ++*time;
        /* A while's flag is read in its middle, where a mark stands for it. */
        if (draft->step.kind != STEP_WHILE)
            FOR_EACH(parameter, draft->step.buffers) use(&p->values.at[parameter->buffer], sequence, *time);
        FOR_EACH(alias, draft->may_aliases)
            PUSH(p->arena, p->may_aliases,
                 (MayAlias){alias->written, alias->read, alias->copy, *time, sequence->depth});
        if (draft->only_marks) continue;
        int index = p->plan->steps.count;
        PUSH(p->arena, p->plan->steps, draft->step);
        flatten(p, draft->parts[0], time);
        p->plan->steps.at[index].middle = p->plan->steps.count;
        flatten(p, draft->parts[1], time);
        p->plan->steps.at[index].end = p->plan->steps.count;
        if (draft->step.kind == STEP_WHILE || draft->step.kind == STEP_REPEAT) draft->parts[1]->end = ++*time;
        if (draft->step.kind == STEP_WHILE) draft->parts[0]->end = *time;
    }
}

void plan_flatten(Planner *p) {
    flatten(p, p->sequence, &(int){0});
    FOR_EACH(value, p->values)
        if (value->loop) value->last = MAX(value->last, value->loop->end);
}
