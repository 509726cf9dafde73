/* List scheduling with anti-dependences as wishes: a group waits while others have yet to read what it would
 * overwrite, and goes ahead regardless when nothing else can. */
#include "codegen/fusion/draft.h"

enum { MAX_WAITING = 64 }; /* keeps it linear */

typedef struct {
    const Graph *g;
    Id *storage;   /* by node: the node whose memory it is in */
    Id *replaces;  /* by storage: the carry that it is the next value of */
    int *readers;  /* by storage: the reads of groups that have not run */
    bool *pending; /* by node: whether its group has not run */
    VEC(Group) waiting;
    Fusion *fusion;
    int done;
} Scheduler;

static bool others_read(const Scheduler *s, const Group *group, Id id) {
    int readers = s->readers[s->storage[id]];
    FOR_EACH(read, group->reads) readers -= s->storage[*read] == s->storage[id];
    return id && readers > 0;
}

static bool should_wait(const Scheduler *s, const Group *group) {
    FOR_EACH(read, group->reads) {
        const Node *node = node_at(s->g, *read);
        if (s->pending[node->op == OP_RESULT ? node->args[0] : *read]) return true;
    }
    FOR_EACH(write, group->writes) {
        const Node *node = node_at(s->g, *write);
        if (others_read(s, group, s->replaces[*write])) return true;
        for (int i = 0; i < updated_operands(node); i++)
            if (others_read(s, group, node->args[i])) return true;
    }
    return false;
}

static void note_group(Scheduler *s, const Group *group, bool pending) {
    s->pending[group->node] = pending;
    FOR_EACH(write, group->writes) s->pending[*write] = pending;
    if (group->kind != GROUP_ALIAS)
        FOR_EACH(read, group->reads) s->readers[s->storage[*read]] += pending ? 1 : -1;
}

/* Runs the waiting groups that are ready, and the oldest until only `most` are left. */
static void run_ready(Scheduler *s, int most) {
    for (int i = 0; i < s->waiting.count || s->waiting.count > most; i++) {
        if (i < s->waiting.count && should_wait(s, &s->waiting.at[i])) continue;
        if (i == s->waiting.count) i = 0;
        note_group(s, &s->waiting.at[i], false);
        s->fusion->groups.at[s->done++] = s->waiting.at[i];
        for (s->waiting.count--; i < s->waiting.count; i++) s->waiting.at[i] = s->waiting.at[i + 1];
        i = -1;
    }
}

static bool is_call(const Node *node) { return op_class(node->op) == CLASS_CALL; }

void schedule_for_updates(Arena *arena, const Graph *g, Fusion *fusion, int carries) {
    int count = g->nodes.count;
    Scheduler s = {g,
                   NEW(arena, Id, count),
                   NEW(arena, Id, count),
                   NEW(arena, int, count),
                   NEW(arena, bool, count),
                   .fusion = fusion};
    FOR_NODES(id, g) s.storage[id] = id;
    FOR_EACH(group, fusion->groups) {
        if (group->kind == GROUP_ALIAS) s.storage[group->node] = s.storage[group->reads.at[0]];
        note_group(&s, group, true);
    }
    for (int i = 0; i < carries; i++) s.replaces[s.storage[g->outputs.at[i].id]] = g->inputs.at[i].id;
    FOR_EACH(group, fusion->groups) {
        bool keeps_its_place = node_has(node_at(g, group->node), is_call);
        PUSH(arena, s.waiting, *group);
        run_ready(&s, keeps_its_place ? 0 : MAX_WAITING);
    }
    run_ready(&s, 0);
}
