/* A team in each lane of a CPU's vector, or in each thread of a GPU. Each private element is a variable. */
#include "codegen/llvm/gpu.h"
#include "codegen/loops/nest.h"
#include "codegen/persistent/teams.h"

enum {
    BLOCK = 64,               /* a block lasts as long as its slowest thread */
    FOUR_REGISTER_WORK = 100, /* up to these a CPU takes several registers, so that their latencies overlap */
    TWO_REGISTER_WORK = 300,
    WANTED_TASKS = 32,
};

typedef struct {
    Walker walker;
    Var **variables;  /* by array and element */
    Scope **scopes;   /* by step: what never changes in the loop */
    Kernel **kernels; /* by step */
    Val first;        /* team */
    Val inside;       /* which lanes have a team, or NO_VAL if all do */
    int lanes;
} Emitter;

static Var variable_at(const Emitter *e, Kernel *k, BufferId array, Index index) {
    const TeamLoop *l = e->walker.l;
    return e->variables[array][value_at(k, own_index(l, k, &l->arrays[array], index))->number];
}

/* The kernel over the enclosing plan's buffers. */
static Kernel *relocate(const TeamLoop *l, const Kernel *k) {
    BufferId *buffers = NEW(l->arena, BufferId, l->array_count);
    for (int i = 0; i < l->array_count; i++) buffers[i] = place_of(l, i);
    return kernel_with_buffers(l->arena, k, buffers);
}

static Scope *team_scope(const Emitter *e, const Kernel *k) {
    Scope *top = scope_new(e->walker.b, k);
    if (k->extents[TEAM] == 1) return top;
    return scope_at(top, TEAM, e->first, e->lanes, val_exists(e->inside) ? EDGE_MAYBE : EDGE_NEVER);
}

/* `model` is the same kernel before it was relocated. */
static void emit_invariants(const TeamLoop *l, Scope *s, const Kernel *model) {
    bool *changes = NEW(l->arena, bool, model->values.count);
    FOR_VALUES(ref, model) {
        const Value *v = value_at(model, ref);
        changes[ref] = v->kind == VALUE_LOAD && l->arrays[v->buffer].written;
        for (int i = 0; i < v->count; i++) changes[ref] |= changes[v->args[i]];
        if (!changes[ref] && is_element(v)) scope_value(s, ref);
    }
}

static void emit_kernel(Walker *w, int step) {
    const Emitter *e = (Emitter *)w;
    Kernel *k = e->kernels[step];
    Scope *s = e->scopes[step] ? scope_inside(e->scopes[step]) : team_scope(e, k);
    FOR_VALUES(ref, k) {
        const Value *v = value_at(k, ref);
        if (v->kind == VALUE_LOAD && v->buffer < 0)
            scope_define(s, ref, var_get(variable_at(e, k, -v->buffer, v->args[0])));
    }
    VEC(Store) to_memory = {0};
    FOR_EACH(store, k->stores) {
        Val x = scope_value(s, store->value);
        if (store->buffer < 0)
            var_set(variable_at(e, k, -store->buffer, store->index), x);
        else
            PUSH(k->arena, to_memory, *store);
    }
    /* What every team computes, the first one stores. */
    bool is_common = k->extents[TEAM] < w->l->teams;
    scope_store_all(s, to_memory.at, to_memory.count, is_common ? v_eq(e->first, 0) : NO_VAL);
}

static Val read_flag(Walker *w, BufferId id) {
    const Emitter *e = (Emitter *)w;
    const Array *flag = &w->l->arrays[id];
    if (!flag->is_private) return v_load(v_buffer(w->b, flag->outer, XJ_BOOL, ACCESS_READ), 1);
    Val each = var_get(e->variables[id][0]);
    return v_any(flag->stride ? v_both(each, e->inside) : each);
}

static void emit_teams(Emitter *e) {
    const TeamLoop *l = e->walker.l;
    for (int i = 0; i < l->array_count; i++) {
        const Array *a = &l->arrays[i];
        int64_t count = a->is_private ? team_elements(l, a) : 0;
        e->variables[i] = NEW(l->arena, Var, count);
        for (int64_t j = 0; j < count; j++)
            e->variables[i][j] = var_new(v_splat(v_bits(e->walker.b, a->dtype, 0), a->stride ? e->lanes : 1));
    }
    for (int step = 0; step < l->step_count; step++) {
        if (!l->kernels[step]) continue;
        e->kernels[step] = relocate(l, l->kernels[step]);
        if (!is_inside_loop(l, step)) continue;
        e->scopes[step] = team_scope(e, e->kernels[step]);
        emit_invariants(l, e->scopes[step], l->kernels[step]);
    }
    walk_steps(&e->walker);
}

static int cpu_team_lanes(const Target *t, const TeamLoop *l) {
    int one_register = MAX_LANES;
    for (int step = 0; step < l->step_count; step++)
        if (l->kernels[step])
            one_register = MIN(one_register, cpu_register_lanes(t, l->kernels[step], axis_bit(TEAM)));
    int lanes = one_register * (l->work <= FOUR_REGISTER_WORK ? 4 : l->work <= TWO_REGISTER_WORK ? 2 : 1);
    while (lanes > one_register && (lanes > MAX_LANES || l->teams < (int64_t)lanes * WANTED_TASKS))
        lanes /= 2;
    return (int)MIN(lanes, power_of_two_at_least(l->teams));
}

Launch emit_in_lanes(Builder *b, const TeamLoop *l) {
    const Target *t = builder_target(b);
    Emitter e = {{l, b, emit_kernel, read_flag},
                 NEW(l->arena, Var *, l->array_count),
                 NEW(l->arena, Scope *, l->step_count),
                 NEW(l->arena, Kernel *, l->step_count),
                 .lanes = t->gpu ? 1 : cpu_team_lanes(t, l)};
    int threads = !t->gpu ? 1 : l->teams >= (int64_t)BLOCK * t->multiprocessors ? BLOCK : WARP;
    FOR_TASKS(b, task) {
        e.first = v_mul(l->teams > INT32_MAX / 2 ? v_convert(task, XJ_I64) : task, threads * e.lanes);
        if (t->gpu) {
            e.first = v_add(e.first, gpu_thread(b));
            IF(b, v_lt(e.first, l->teams)) emit_teams(&e);
            continue;
        }
        if (l->teams % e.lanes)
            e.inside = v_lt(v_steps(b, XJ_I32, e.lanes, 1),
                            v_convert(v_min(v_sub(l->teams, e.first), e.lanes), XJ_I32));
        emit_teams(&e);
    }
    const char *method = l->teams == 1 ? "in registers" : t->gpu ? "one in each thread" : "one in each lane";
    return (Launch){
        .method = method, .tasks = ceil_div(l->teams, (int64_t)threads * e.lanes), .threads = threads};
}
