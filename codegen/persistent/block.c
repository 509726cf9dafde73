/* A team in each block of a GPU, or the one team of a CPU. It runs each kernel as an ordinary nest, with a
 * barrier after it. Private arrays are in scratch. */
#include "codegen/llvm/gpu.h"
#include "codegen/loops/loops.h"
#include "codegen/persistent/teams.h"

enum {
    THREAD_WORK = 48, /* in the largest kernel */
    MAX_THREADS = 1024,
    MAX_SHARING_THREADS = 256, /* where blocks must share a multiprocessor */
};

typedef struct {
    Walker walker;
    Val team, verdict;
    int threads;
} Emitter;

/* The builder knows the team's number as one more private array. */
static BufferId team_number(const TeamLoop *l) { return -l->array_count; }

/* One team's share of a kernel, in which the team's number is data. */
static Kernel *share_of(const TeamLoop *l, Kernel *k) {
    Accesses accesses = kernel_accesses(k);
    Index *own = NEW(l->arena, Index, accesses.count);
    for (int i = 0; i < accesses.count; i++)
        own[i] = own_index(l, k, &l->arrays[accesses.at[i].buffer], accesses.at[i].index);
    Copier c = copier_new(k, kernel_new(l->arena));
    copier_keep_axes(&c);
    if (k->extents[TEAM] > 1)
        c.axes[TEAM] = index_clamp(c.to, value_load(c.to, XJ_I32, team_number(l), 1, index_constant(c.to, 0)),
                                   l->teams - 1);
    for (int i = 0, stores = 0; i < accesses.count; i++) {
        const Access *access = &accesses.at[i];
        const Array *a = &l->arrays[access->buffer];
        Index index = copy_value(&c, a->is_private ? own[i] : access->index);
        BufferId place = place_of(l, access->buffer);
        if (access->load) {
            int64_t size = a->is_private ? team_elements(l, a) : value_at(k, access->load)->number;
            c.copies[access->load] = value_load(c.to, access->dtype, place, size, index);
        } else {
            PUSH(l->arena, c.to->stores, (Store){place, index, copy_value(&c, k->stores.at[stores++].value)});
        }
    }
    c.to->rows = k->rows & ~axis_bit(TEAM);
    return c.to;
}

static void barrier(Builder *b) {
    if (builder_target(b)->gpu) gpu_barrier(b);
}

/* Where every team would store the same outside the loop's scratch, the first one does. */
static bool is_common(const TeamLoop *l, const Kernel *k) {
    return k->extents[TEAM] < l->teams && !l->arrays[k->stores.at[0].buffer].is_private;
}

static void emit_kernel(Walker *w, int step) {
    const Emitter *e = (Emitter *)w;
    Kernel *k = w->l->kernels[step];
    IF(w->b, is_common(w->l, k) ? v_eq(e->team, 0) : v_bits(w->b, XJ_BOOL, true))
        emit_in_one_task(w->b, share_of(w->l, k), e->threads);
    barrier(w->b);
}

static Val read_flag(Walker *w, BufferId id) {
    Val flag = v_load(v_buffer(w->b, place_of(w->l, id), XJ_BOOL, ACCESS_READ), 1);
    barrier(w->b);
    return flag;
}

static Val agree(Walker *w, Val test) {
    const Emitter *e = (Emitter *)w;
    v_store_masked(e->verdict, test, 1, v_eq(gpu_thread(w->b), 0));
    gpu_barrier(w->b);
    test = v_load(e->verdict, 1);
    gpu_barrier(w->b);
    return test;
}

static int block_threads(const Target *t, const TeamLoop *l) {
    int64_t most = 0;
    for (int step = l->loop; is_inside_loop(l, step); step++)
        if (l->kernels[step])
            most = MAX(most, launch_of(l->kernels[step], l->kernels[step]->extents[TEAM], NULL, NULL).work);
    int limit = l->teams > t->multiprocessors ? MAX_SHARING_THREADS : MAX_THREADS;
    return (int)MIN(limit, MAX(WARP, power_of_two_at_least(most / THREAD_WORK)));
}

Launch emit_in_blocks(Builder *b, const TeamLoop *l) {
    const Target *t = builder_target(b);
    Emitter e = {{l, b, emit_kernel, read_flag, t->gpu ? agree : NULL},
                 .threads = t->gpu ? block_threads(t, l) : 1};
    e.verdict = v_scratch(b, XJ_BOOL, 1, 1);
    for (int i = 0; i < l->array_count; i++)
        if (l->arrays[i].is_private)
            v_bind(b, -i, v_scratch(b, l->arrays[i].dtype, team_elements(l, &l->arrays[i]), 64));
    FOR_TASKS(b, task) {
        e.team = v_convert(task, XJ_I32);
        v_bind(b, team_number(l), var_new(e.team).slot);
        walk_steps(&e.walker);
    }
    const char *method = !t->gpu ? "in scratch" : l->teams == 1 ? "in one block" : "one in each block";
    return (Launch){.method = method, .tasks = l->teams, .threads = e.threads};
}
