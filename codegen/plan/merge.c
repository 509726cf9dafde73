/* Horizontal fusion: small launches that do not depend on each other become one, such as an optimizer's
 * update of each tensor. They are put off, in waves, until some other step needs them. */
#include <stdlib.h>

#include "codegen/plan/draft.h"

enum {
    GPU_SMALL_BYTES = 16 << 20, /* take about twice as long as a launch */
    CPU_SMALL_WORK = 1 << 18,   /* stays on one thread */
    MAX_MEMBERS = 128,
    MAX_DISTINCT = 12, /* kernels in one, whose code is then compiled by one thread */
};

/* The last waves to read and to write a buffer. Waves count from 1. */
typedef struct {
    int read, written;
} Use;

typedef struct {
    Planner *p;
    Use *uses; /* by buffer */
    VEC(DraftSteps) waves;
    int issued; /* how many of them */
} Merger;

bool plan_would_merge(const Planner *p, const Launch *launch) {
    return p->fusion >= XJ_FUSION_FULL &&
           (p->target->gpu ? launch->bytes < GPU_SMALL_BYTES : launch->work < CPU_SMALL_WORK);
}

void plan_may_merge(Planner *p, TaskEmitter emitter) { p->kernel_emitter = emitter; }

/* ---- One kernel of several ---- */

typedef struct {
    Builder *b;
    const DraftStep *members; /* those of one kernel are neighbours */
    const int64_t *starts;    /* the first task of each */
    Val task;
} Dispatcher;

/* Finds which of some members of one kernel the task is, and sets its buffers and last its first task. */
static void choose_member(const Dispatcher *d, int from, int to, const Var *chosen) {
    const Step *step = &d->members[from].step;
    int middle = (from + to) / 2;
    if (from + 1 < to) {
        IF(d->b, v_lt(d->task, d->starts[middle])) {
            choose_member(d, from, middle, chosen);
            if_else(d->b);
            choose_member(d, middle, to, chosen);
        }
        return;
    }
    for (int i = 0; i < step->buffers.count; i++)
        var_set(chosen[i], v_buffer(d->b, step->buffers.at[i].buffer, XJ_U8, step->buffers.at[i].access));
    var_set(chosen[step->buffers.count], VAL(d->starts[from]));
}

static void emit_members(const Dispatcher *d, int from, int to) {
    const DraftStep *first = &d->members[from];
    int count = first->step.buffers.count;
    const Parameter *buffers = first->step.buffers.at;
    Var *chosen = NEW(builder_arena(d->b), Var, count + 1);
    for (int i = 0; i < count; i++)
        chosen[i] = var_new(v_buffer(d->b, buffers[i].buffer, XJ_U8, buffers[i].access));
    chosen[count] = var_new(d->task);
    choose_member(d, from, to, chosen);
    for (int i = 0; i < count; i++) v_bind(d->b, buffers[i].buffer, var_get(chosen[i]));
    first->emitter.emit(d->b, first->emitter.kernel, v_sub(d->task, var_get(chosen[count])));
    for (int i = 0; i < count; i++) v_bind(d->b, buffers[i].buffer, NO_VAL);
}

static void emit_kernels(const Dispatcher *d, int from, int to) {
    int end = from;
    while (end < to && d->members[end].step.kernel == d->members[from].step.kernel) end++;
    if (end == to) {
        emit_members(d, from, to);
        return;
    }
    IF(d->b, v_lt(d->task, d->starts[end])) {
        emit_members(d, from, end);
        if_else(d->b);
        emit_kernels(d, end, to);
    }
}

static void launch_together(Planner *p, const DraftStep *members, int count) {
    Builder *b = plan_begin_kernel(p);
    int64_t *starts = NEW(p->kernel_arena, int64_t, count);
    const Step *first = &members->step;
    const char *method = arena_printf(p->kernel_arena, "%d kernels side by side", count);
    Launch launch = {first->launch.skeleton, method, .threads = first->launch.threads};
    p->origin = (Origin){first->origin.graph, first->origin.node, .scope = first->origin.scope};
    for (int i = 0; i < count; i++) {
        const Launch *own = &members[i].step.launch;
        const Origin *origin = &members[i].step.origin;
        starts[i] = launch.tasks;
        launch.tasks += own->tasks;
        launch.work += own->work;
        launch.flops += own->flops;
        launch.bytes += own->bytes;
        FOR_EACH(line, origin->lines) plan_note_line(p, *line);
        if (origin->graph == p->origin.graph)
            FOR_EACH(id, origin->nodes) PUSH(p->arena, p->origin.nodes, *id);
        FOR_EACH(alias, members[i].may_aliases) plan_may_overwrite(p, alias->written, alias->read);
    }
    FOR_TASKS(b, task) emit_kernels(&(Dispatcher){b, members, starts, task}, 0, count);
    plan_end_kernel(p, b, launch);
}

/* ---- Waves ---- */

static int compare_members(const void *left, const void *right) {
    const DraftStep *a = left, *b = right;
    int threads = a->step.launch.threads - b->step.launch.threads;
    return threads ?: (a->step.kernel - b->step.kernel) ?: a->order - b->order;
}

/* How many of these, from the first, make one launch. */
static int count_members(const Planner *p, const DraftStep *steps, int count) {
    int64_t work = 0, scratch = 0;
    int taken = 0;
    for (int distinct = 0, buffers = 0; taken < MIN(count, MAX_MEMBERS); taken++) {
        const Step *step = &steps[taken].step;
        bool is_new = !taken || step->kernel != steps[taken - 1].step.kernel;
        distinct += is_new;
        buffers += step->buffers.count;
        scratch += is_new ? round_up(p->plan->kernels.at[step->kernel].scratch_bytes, 64) : 0;
        if (step->launch.threads != steps->step.launch.threads || distinct > MAX_DISTINCT ||
            buffers > MAX_KERNEL_BUFFERS || (p->target->gpu && scratch > p->target->shared_bytes / 8))
            break;
        work += step->launch.work;
    }
    /* A CPU's launch costs next to nothing. What it gains is the other threads. */
    return p->target->gpu || work >= 2 * CPU_SMALL_WORK ? MAX(taken, 1) : 1;
}

static void issue_waves(Merger *m, int last) {
    for (; m->issued < last; m->issued++) {
        DraftSteps wave = m->waves.at[m->issued];
        qsort(wave.at, wave.count, sizeof *wave.at, compare_members);
        for (int at = 0, count; at < wave.count; at += count) {
            count = count_members(m->p, wave.at + at, wave.count - at);
            if (count > 1)
                launch_together(m->p, wave.at + at, count);
            else
                PUSH(m->p->arena, m->p->sequence->steps, wave.at[at]);
        }
    }
}

/* The last wave that must come before a step. One that may overwrite a buffer must be its last reader. */
static int last_needed(const Merger *m, const DraftStep *draft) {
    int last = m->issued;
    FOR_EACH(use, draft->step.buffers) {
        last = MAX(last, m->uses[use->buffer].written);
        if (use->access != ACCESS_READ) last = MAX(last, m->uses[use->buffer].read);
    }
    FOR_EACH(alias, draft->may_aliases) last = MAX(last, m->uses[alias->read].read);
    return last;
}

/* It counts as writing what it may overwrite, so that no other reader joins its wave. */
static void put_off(Merger *m, DraftStep *draft) {
    int wave = last_needed(m, draft) + 1;
    if (wave > m->waves.count) PUSH(m->p->arena, m->waves, (DraftSteps){0});
    draft->order = m->waves.at[wave - 1].count;
    PUSH(m->p->arena, m->waves.at[wave - 1], *draft);
    FOR_EACH(use, draft->step.buffers) {
        int *last = use->access == ACCESS_READ ? &m->uses[use->buffer].read : &m->uses[use->buffer].written;
        *last = MAX(*last, wave);
    }
    FOR_EACH(alias, draft->may_aliases) m->uses[alias->read].written = wave;
}

static void merge_in(Merger *m, Sequence *sequence) {
    if (!sequence) return;
    DraftSteps steps = sequence->steps;
    sequence->steps = (DraftSteps){0};
    m->p->sequence = sequence;
    FOR_EACH(draft, steps) {
        if (draft->emitter.emit) {
            put_off(m, draft);
            continue;
        }
        /* The copies and marks of a loop or a branch name values that share memory with others. */
        bool waits_for_all = holds_steps(&draft->step) || (sequence->outer && draft->step.kind == STEP_COPY);
        issue_waves(m, waits_for_all ? m->waves.count : last_needed(m, draft));
        for (int part = 0; part < 2; part++) merge_in(m, draft->parts[part]);
        m->p->sequence = sequence;
        PUSH(m->p->arena, sequence->steps, *draft);
    }
    issue_waves(m, m->waves.count);
}

void plan_merge_launches(Planner *p) {
    merge_in(&(Merger){p, NEW(p->arena, Use, p->values.count)}, p->sequence);
}
