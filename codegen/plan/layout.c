/* The memory plan. Values that may alias are merged into one buffer if they are never in use at
 * once; then the buffers are placed in the scratch, in one sweep through time. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/plan/draft.h"

/* A time over which a buffer is in use, with the values that it holds at either end. */
typedef struct Interval {
    int first, last;
    BufferId head, tail;
    struct Interval *next;
} Interval;

/* A set of merged values. Only its root's entry counts. */
typedef struct {
    BufferId parent;
    Buffer buffer;
    Interval *spans, *final; /* in order; there are gaps where a loop's carry is dead */
    int index;               /* among the plan's buffers */
} Merged;

typedef struct {
    Planner *p;
    Merged *sets;
    Map may_abut; /* (written, read), for values whose spans may share one step */
} Layout;

static Merged *set_of(const Layout *l, BufferId value) {
    Merged *sets = l->sets;
    while (sets[value].parent != value) value = sets[value].parent = sets[sets[value].parent].parent;
    return &sets[value];
}

static bool precedes(const Layout *l, const Interval *a, const Interval *b) {
    if (a->last != b->first) return a->last < b->first;
    return a->first < a->last && map_get(&l->may_abut, (BufferId[]){b->head, a->tail}, 2 * sizeof(BufferId));
}

static bool are_disjoint(const Layout *l, const Merged *a, const Merged *b) {
    if (precedes(l, a->final, b->spans) || precedes(l, b->final, a->spans)) return true;
    for (const Interval *x = a->spans, *y = b->spans; x && y;) {
        if (precedes(l, x, y))
            x = x->next;
        else if (precedes(l, y, x))
            y = y->next;
        else
            return false;
    }
    return true;
}

/* Spans that abut are joined, so that a chain of updates stays one span. */
static void merge(Merged *a, Merged *b) {
    Merged *root = a->spans->first <= b->spans->first ? a : b;
    Merged *other = root == a ? b : a;
    Interval *at = root->final->first <= other->spans->first ? root->final : root->spans;
    for (Interval *span = other->spans, *next; span; span = next) {
        next = span->next;
        while (at->next && at->next->first < span->first) at = at->next;
        if (at->last == span->first) {
            at->last = span->last;
            at->tail = span->tail;
            continue;
        }
        span->next = at->next;
        at = at->next = span;
        if (!span->next) root->final = span;
    }
    if (other->buffer.home != HOME_SCRATCH) root->buffer = other->buffer;
    other->parent = root->parent;
}

/* Only scratch is overwritten, never an input or a constant. A value moves into an output's memory only to
 * save a copy, since an output can be an input's memory only if it is written after that is last read. */
static void try_alias(const Layout *l, const MayAlias *alias) {
    Merged *written = set_of(l, alias->written);
    Merged *read = set_of(l, alias->read);
    Home to = written->buffer.home;
    Home from = read->buffer.home;
    bool allowed = from == HOME_SCRATCH && (to == HOME_SCRATCH || (to == HOME_OUTPUT && alias->copy));
    if (allowed && written != read && are_disjoint(l, written, read)) merge(written, read);
}

/* Copies first, the innermost before the others, and then by time. */
static int compare_aliases(const void *left, const void *right) {
    const MayAlias *a = left;
    const MayAlias *b = right;
    if (a->copy != b->copy) return b->copy - a->copy;
    if (a->depth != b->depth) return b->depth - a->depth;
    if (a->time != b->time) return a->time - b->time;
    return a->written != b->written ? a->written - b->written : a->read - b->read;
}

static Layout *merge_values(Planner *p) {
    plan_flatten(p);
    Layout *l = arena_copy(p->arena, &(Layout){p, NEW(p->arena, Merged, p->values.count)}, sizeof *l);
    Interval *spans = NEW(p->arena, Interval, p->values.count);
    for (BufferId id = 0; id < p->values.count; id++) {
        const Lifetime *value = &p->values.at[id];
        spans[id] =
            (Interval){value->first, value->buffer.home == HOME_OUTPUT ? INT_MAX : value->last, id, id, NULL};
        l->sets[id] = (Merged){id, value->buffer, &spans[id], &spans[id], -1};
    }
    FOR_EACH(alias, p->may_aliases) {
        BufferId pair[] = {alias->written, alias->read};
        if (spans[alias->written].first == alias->time)
            *map_slot(p->arena, &l->may_abut, pair, sizeof pair) = true;
    }
    FOR_EACH(alias, p->must_aliases) merge(set_of(l, alias->earlier), set_of(l, alias->later));
    if (p->may_aliases.count)
        qsort(p->may_aliases.at, p->may_aliases.count, sizeof(MayAlias), compare_aliases);
    FOR_EACH(alias, p->may_aliases) try_alias(l, alias);
    return l;
}

/* ---- Placing ---- */

/* Past this many, the smallest gap is given up: that keeps placing linear. */
enum { MAX_GAPS = 128 };

/* A GPU runs neighbouring steps at once unless they share memory, so a small buffer's is not reused soon. */
enum { LAGGING_BYTES = 8 << 20, LAG_STEPS = 12 };

typedef struct {
    int64_t at, bytes;
} Gap;

typedef struct {
    Gap gaps[MAX_GAPS + 1]; /* by offset */
    int count;
    int64_t top;
} Space;

static void remove_gap(Space *space, int index) {
    memmove(&space->gaps[index], &space->gaps[index + 1], (--space->count - index) * sizeof(Gap));
}

/* The smallest gap that is large enough, or -1. */
static int best_gap(const Space *space, int64_t bytes) {
    int best = -1;
    for (int i = 0; i < space->count; i++)
        if (space->gaps[i].bytes >= bytes && (best < 0 || space->gaps[i].bytes < space->gaps[best].bytes))
            best = i;
    return best;
}

static int64_t take_space(Space *space, int64_t bytes) {
    int best = best_gap(space, bytes);
    if (best >= 0) {
        Gap gap = space->gaps[best];
        space->gaps[best] = (Gap){gap.at + bytes, gap.bytes - bytes};
        if (gap.bytes == bytes) remove_gap(space, best);
        return gap.at;
    }
    int last = space->count - 1;
    if (last >= 0 && space->gaps[last].at + space->gaps[last].bytes == space->top)
        space->top = space->gaps[--space->count].at;
    if (space->top > INT64_MAX / 2) fail(XJ_LIMIT_EXCEEDED, "the program needs over 2^62 bytes at once");
    space->top += bytes;
    return space->top - bytes;
}

static void return_space(Space *space, Gap freed) {
    int at = 0;
    while (at < space->count && space->gaps[at].at < freed.at) at++;
    if (at < space->count && freed.at + freed.bytes == space->gaps[at].at) {
        freed.bytes += space->gaps[at].bytes;
        remove_gap(space, at);
    }
    if (at > 0 && space->gaps[at - 1].at + space->gaps[at - 1].bytes == freed.at) {
        space->gaps[at - 1].bytes += freed.bytes;
        return;
    }
    memmove(&space->gaps[at + 1], &space->gaps[at], (space->count++ - at) * sizeof(Gap));
    space->gaps[at] = freed;
    if (space->count > MAX_GAPS) remove_gap(space, best_gap(space, 0));
}

typedef struct {
    int time;
    bool ends;
    Buffer *buffer;
} Event;

/* At one time, buffers begin before any ends, and the larger go first. */
static int compare_events(const void *left, const void *right) {
    const Event *a = left;
    const Event *b = right;
    if (a->time != b->time) return a->time - b->time;
    if (a->ends != b->ends) return a->ends - b->ends;
    if (a->buffer->bytes != b->buffer->bytes) return a->buffer->bytes > b->buffer->bytes ? -1 : 1;
    return (a->buffer > b->buffer) - (a->buffer < b->buffer);
}

static void place_buffers(const Layout *l) {
    Planner *p = l->p;
    Event *events = NEW(p->arena, Event, 2 * (size_t)p->plan->buffers.count);
    int count = 0;
    for (const Merged *set = l->sets; set < l->sets + p->values.count; set++) {
        if (set->index < 0 || set->buffer.home != HOME_SCRATCH || !set->buffer.bytes) continue;
        events[count++] = (Event){set->spans->first, false, &p->plan->buffers.at[set->index]};
        int lag = p->target->gpu && set->buffer.bytes < LAGGING_BYTES ? LAG_STEPS : 0;
        events[count++] = (Event){set->final->last + lag, true, &p->plan->buffers.at[set->index]};
    }
    qsort(events, count, sizeof *events, compare_events);

    Space space = {0};
    for (const Event *event = events; event < events + count; event++) {
        int64_t bytes = round_up(event->buffer->bytes, OFFSET_ALIGNMENT);
        if (event->ends)
            return_space(&space, (Gap){event->buffer->at, bytes});
        else
            event->buffer->at = take_space(&space, bytes);
    }
    p->plan->scratch_bytes = space.top;
}

/* ---- The finished plan ---- */

static bool is_saved_copy(const Layout *l, const Step *step) {
    return step->kind == STEP_COPY &&
           set_of(l, step->buffers.at[0].buffer) == set_of(l, step->buffers.at[1].buffer);
}

static void rewrite_steps(const Layout *l) {
    Plan *plan = l->p->plan;
    int *moved_to = NEW(l->p->arena, int, plan->steps.count + 1);
    int kept = 0;
    for (int i = 0; i < plan->steps.count; i++) {
        if (!is_saved_copy(l, &plan->steps.at[i])) plan->steps.at[kept++] = plan->steps.at[i];
        moved_to[i + 1] = kept;
    }
    plan->steps.count = kept;

    FOR_EACH(step, plan->steps) {
        step->middle = moved_to[step->middle];
        step->end = moved_to[step->end];
        FOR_EACH(use, step->buffers) {
            Merged *set = set_of(l, use->buffer);
            if (set->index < 0) {
                set->index = plan->buffers.count;
                PUSH(l->p->arena, plan->buffers, set->buffer);
            }
            use->buffer = set->index;
        }
    }
}

/* Those that were merged into others are not compiled. */
static void drop_idle_kernels(Planner *p) {
    Plan *plan = p->plan;
    int *numbers = NEW(p->arena, int, plan->kernels.count), count = 0; /* from 1 */
    PlanKernel *kept = NEW(p->arena, PlanKernel, plan->kernels.count);
    FOR_EACH(step, plan->steps) {
        if (step->kind != STEP_LAUNCH) continue;
        if (!numbers[step->kernel]) numbers[step->kernel] = ++count;
        kept[numbers[step->kernel] - 1] = plan->kernels.at[step->kernel];
        step->kernel = numbers[step->kernel] - 1;
    }
    plan->kernels.at = kept;
    plan->kernels.count = count;
}

static void time_ports(const Layout *l) {
    Planner *p = l->p;
    Plan *plan = p->plan;
    for (BufferId id = 1; id < p->values.count; id++) {
        Buffer buffer = p->values.at[id].buffer;
        if (buffer.home == HOME_INPUT) plan->inputs.at[buffer.at].time = p->values.at[id].last;
        if (buffer.home == HOME_OUTPUT) plan->outputs.at[buffer.at].time = set_of(l, id)->spans->first;
    }
    FOR_EACH(alias, p->may_aliases) {
        Buffer to = set_of(l, alias->written)->buffer;
        Buffer from = p->values.at[alias->read].buffer;
        if (to.home == HOME_OUTPUT && from.home == HOME_INPUT &&
            plan->outputs.at[to.at].time == alias->time && plan->inputs.at[from.at].time == alias->time)
            PUSH(p->arena, plan->overwrites, (Overwrite){(int)to.at, (int)from.at});
    }
    if (plan->overwrites.count)
        qsort(plan->overwrites.at, plan->overwrites.count, sizeof(Overwrite), compare_overwrites);
}

const BufferId *plan_merge_values(Planner *p) {
    const Layout *l = merge_values(p);
    BufferId *roots = NEW(p->arena, BufferId, p->values.count);
    for (BufferId id = 0; id < p->values.count; id++) roots[id] = set_of(l, id)->parent;
    return roots;
}

void plan_lay_out(Planner *p) {
    const Layout *l = merge_values(p);
    rewrite_steps(l);
    drop_idle_kernels(p);
    place_buffers(l);
    time_ports(l);
}
