/* Whether a loop becomes one kernel, among how many teams, and of which kind. */
#include "codegen/persistent/persistent.h"

#include <math.h>

#include "codegen/llvm/gpu.h"
#include "codegen/persistent/teams.h"
#include "codegen/plan/launch.h"

/* Work is in simple operations on single elements, for one team and one pass over the steps. */
enum {
    MAX_UNROLLED_WORK = 1 << 13, /* for the compiler's sake */
    MAX_KERNELS = 64,
    SERIAL_KERNEL_WORK = 128,     /* as long as a nest takes to start and end */
    CPU_LAUNCH_WORK = 1 << 11,    /* a larger kernel does not notice its launch */
    BLOCK_LAUNCH_WORK = 48 << 10, /* what a multiprocessor does in the time of a launch */
    REPEATABLE_WORK = 32,         /* that all teams may repeat, beyond twice their own */
    UNINTERRUPTED_WORK = 1 << 24, /* over all iterations */
    ASSUMED_TRIPS = 64,           /* of a while */
    MAX_VARIABLES = 256,          /* for an array */
    MAX_SCRATCH_BYTES = 40 << 10,
};

/* A dot is a reduction here: tiles need more threads, and more work, than a team has. */
static Kernel *without_dot(Kernel *k) {
    Ref dot = kernel_find(k, VALUE_DOT);
    if (!dot) return k;
    const Value *v = value_at(k, dot);
    Copier c = copier_new(k, kernel_new(k->arena));
    copier_keep_axes(&c);
    Ref terms[2];
    for (int side = 0; side < 2; side++)
        terms[side] = value_convert(c.to, copy_value(&c, v->args[side]), v->dtype);
    c.copies[dot] = value_reduce(c.to, COMBINE_SUM, v->over, terms[0], terms[1]);
    return copy_kernel(&c);
}

/* How often the busiest step runs, if each while runs `trips` times. */
static double iterations(const TeamLoop *l, int at, double trips) {
    const Step *step = &l->steps[at];
    double inner = 1;
    for (int i = at + 1; i < step->end; i = l->steps[i].end) inner = fmax(inner, iterations(l, i, trips));
    return inner * (step->kind == STEP_WHILE    ? trips
                    : step->kind == STEP_REPEAT ? (double)step->trip_count
                                                : 1);
}

/* An array that all teams write, and read back, cannot be in memory. */
static bool choose_private_arrays(TeamLoop *l, bool in_lanes) {
    int64_t room = MAX_SCRATCH_BYTES;
    for (Array *a = l->arrays; a < l->arrays + l->array_count; a++) {
        if (!a->written || a->buffer.home != HOME_SCRATCH) continue;
        int64_t bytes = round_up(team_elements(l, a) * dtype_bytes(a->dtype), 64);
        a->is_private = !a->is_stack &&
                        (in_lanes ? !a->is_indexed && team_elements(l, a) <= MAX_VARIABLES : bytes <= room);
        if (a->is_private) room -= bytes;
        if (!a->is_private && !a->stride && a->loaded && l->teams > 1) return false;
    }
    for (int step = l->loop; is_inside_loop(l, step); step++) {
        const Kernel *k = l->kernels[step];
        const Array *flag = &l->arrays[step_flag(l, step)];
        if (flag->written && !flag->is_private) return false;
        /* A block runs a kernel for the first team or for all. */
        for (int i = 0; k && !in_lanes && k->extents[TEAM] < l->teams && i < k->stores.count; i++)
            if (l->arrays[k->stores.at[i].buffer].is_private != l->arrays[k->stores.at[0].buffer].is_private)
                return false;
    }
    return true;
}

/* A private carry is copied in and out by the kernel. Any other is updated where its result is. */
static void place_arrays(TeamLoop *l, bool in_lanes) {
    for (Array *a = l->arrays; a < l->arrays + l->array_count; a++)
        if (a->buffer.home == HOME_INPUT) a->outer = (BufferId)a->buffer.at;
    for (int step = l->step_count; step--;) {
        if (is_inside_loop(l, step)) continue;
        bool enters = step < l->loop;
        Array *carry = &l->arrays[step_array(l, step, !enters)];
        BufferId port = l->arrays[step_array(l, step, enters)].outer;
        if (carry->is_private)
            l->kernels[step] =
                in_lanes ? unroll_all_but(copying_kernel(l, step), axis_bit(TEAM)) : copying_kernel(l, step);
        else if (enters)
            plan_copy(l->p, carry->outer, port);
        else
            carry->outer = port;
    }
}

static void launch(TeamLoop *l, bool in_lanes) {
    place_arrays(l, in_lanes);
    for (Array *a = l->arrays; a < l->arrays + l->array_count; a++) {
        if (a->buffer.home == HOME_CONSTANT)
            a->outer = plan_constant(l->p, l->constants + a->buffer.at, a->buffer.bytes);
        if (a->written && !a->is_private && !a->outer) a->outer = plan_temporary(l->p, a->buffer.bytes);
    }
    l->polls = iterations(l, l->loop, UNINTERRUPTED_WORK) * (double)l->work >= UNINTERRUPTED_WORK;
    double trips = iterations(l, l->loop, ASSUMED_TRIPS);

    Builder *b = plan_begin_kernel(l->p);
    Launch launch = in_lanes ? emit_in_lanes(b, l) : emit_in_blocks(b, l);
    launch.skeleton = "loop";
    launch.polls = l->polls;
    launch.resident_blocks = planner_target(l->p)->gpu; /* which has the driver optimise in full */
    launch.work = (int64_t)fmin(trips * (double)l->work * (double)l->teams, 1e18);
    launch.flops = (int64_t)fmin(iterations(l, l->loop, 1) * (double)l->flops, 1e18);
    plan_end_kernel(l->p, b, launch);
}

/* Works on copies, so that a failure leaves the caller's loop as it was. */
static bool try_kind(TeamLoop l, bool in_lanes) {
    l.arrays = arena_copy(l.arena, l.arrays, l.array_count * sizeof *l.arrays);
    l.kernels = arena_copy(l.arena, l.kernels, l.step_count * sizeof(Kernel *));
    for (int step = 0; in_lanes && step < l.step_count; step++)
        if (l.kernels[step]) l.kernels[step] = unroll_all_but(l.kernels[step], axis_bit(TEAM));
    if (!teams_keep_apart(&l) || !choose_private_arrays(&l, in_lanes)) return false;
    launch(&l, in_lanes);
    return true;
}

static bool try_teams(TeamLoop l, Kernel *const *kernels, int64_t teams) {
    const Target *t = planner_target(l.p);
    l.teams = teams;
    l.arrays = arena_copy(l.arena, l.arrays, l.array_count * sizeof *l.arrays);
    l.kernels = NEW(l.arena, Kernel *, l.step_count);
    if (!share_out(&l, kernels)) return false;

    int64_t nests = 0;
    int64_t own = 0, common = 0; /* the work that differs from team to team, and the rest */
    for (int step = l.loop; is_inside_loop(&l, step); step++) {
        const Kernel *k = l.kernels[step];
        if (!k) continue;
        Launch launch = launch_of(k, 1, NULL, NULL);
        *(k->extents[TEAM] == teams ? &own : &common) += launch.work / k->extents[TEAM];
        l.flops += launch.flops;
        nests++;
    }
    l.work = own + common + 1;

    int64_t filling = t->gpu ? (int64_t)WARP * t->multiprocessors : SHORT_AXIS;
    if (!own || (teams > 8 * filling && common > REPEATABLE_WORK + 2 * own)) return false;
    bool unrolls = l.work <= MAX_UNROLLED_WORK;
    bool suits_lanes = teams >= filling || l.work <= nests * SERIAL_KERNEL_WORK;
    bool suits_blocks = t->gpu ? l.work <= nests * BLOCK_LAUNCH_WORK / ceil_div(teams, t->multiprocessors)
                               : teams == 1 && l.work <= nests * CPU_LAUNCH_WORK;
    return (unrolls && suits_lanes && try_kind(l, true)) || (suits_blocks && try_kind(l, false)) ||
           (unrolls && !suits_lanes && t->gpu && try_kind(l, true));
}

/* The largest size under `limit` of a run of some kernel's row axes; at least 1. */
static int64_t next_teams(Kernel *const *kernels, int count, int64_t limit) {
    int64_t best = 1;
    for (int i = 0; i < count; i++)
        for (AxisSet rest = kernels[i] ? kernels[i]->rows : 0; rest; rest &= rest - 1)
            for (AxisSet run = rest; run; run &= ~axis_bit(last_axis(run)))
                if (kernel_size(kernels[i], run) < limit) best = MAX(best, kernel_size(kernels[i], run));
    return best;
}

bool plan_persistent(Planner *p, Planner *inner) {
    Arena *arena = inner->arena;
    TeamLoop l = {p, arena, inner->constants.at, .roots = plan_merge_values(inner),
                  .array_count = inner->values.count};
    l.steps = inner->plan->steps.at;
    l.step_count = inner->plan->steps.count;
    while (l.steps[l.loop].kind == STEP_COPY) l.loop++;
    if (!inner->collected.count || inner->collected.count > MAX_KERNELS) return false;

    l.arrays = NEW(arena, Array, l.array_count);
    for (int i = 0; i < l.array_count; i++) l.arrays[i].buffer = inner->values.at[i].buffer;
    for (int step = l.step_count; step--;)
        if (!is_inside_loop(&l, step)) l.arrays[step_array(&l, step, step > l.loop)].is_stack = step > l.loop;

    Kernel **kernels = NEW(arena, Kernel *, l.step_count);
    int buffers = 0;
    for (int step = 0; step < l.step_count; step++) {
        for (int i = 0; i < l.steps[step].buffers.count; i++)
            buffers += l.arrays[step_array(&l, step, i)].buffer.home != HOME_SCRATCH;
        if (l.steps[step].kind == STEP_LAUNCH)
            kernels[step] =
                without_dot(kernel_with_buffers(arena, inner->collected.at[l.steps[step].kernel], l.roots));
    }
    if (buffers > MAX_KERNEL_BUFFERS / 2) return false;
    for (int64_t teams = INT64_MAX; teams > 1;)
        if (try_teams(l, kernels, teams = next_teams(kernels, l.step_count, teams))) return true;
    return false;
}
