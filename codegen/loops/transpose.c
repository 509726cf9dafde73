/* A map that reads some operands across the direction in which it writes. Each task takes a tile: it copies
 * those operands to scratch in their own direction, and then computes from there. The last tile along an
 * axis steps back to overlap its neighbour, so that every tile is whole. */
#include "codegen/llvm/gpu.h"
#include "codegen/loops/nest.h"

#include <stdlib.h>

enum { ACROSS = AXIS_PART, ALONG = AXIS_ROW };

enum {
    TILE = 64,
    MIN_SIDE = 16,
    MIN_ELEMENTS = 1 << 12, /* a smaller array stays in the nearest cache */
    MAX_STAGED = 4,
    MAX_SCRATCH = 40 << 10,
    BLOCK = 256,
};

typedef struct {
    Builder *b;
    const Kernel *k;
    Ref loads[MAX_STAGED];
    Val scratch[MAX_STAGED]; /* [across][along] */
    int count;
    int sides[ALONG + 1], pitch;
    Val origins[ALONG + 1];
    Scope *outer;
} TransposedTile;

static bool reads_across(const Kernel *k, const Access *access, int along, int across) {
    int64_t stride = index_stride(k, access->index, along);
    return access->load && stride != IRREGULAR && llabs(stride) >= MIN_SIDE &&
           llabs(index_stride(k, access->index, across)) == 1;
}

/* The scope at a place in the tile, with lanes along one of its two axes. */
static Scope *tile_scope(const TransposedTile *t, int axis, Val first, int lanes, Val other_place) {
    int other = ALONG + ACROSS - axis;
    Scope *line = scope_at(t->outer, other, v_add(t->origins[other], other_place), 1, EDGE_NEVER);
    Scope *s = scope_at(line, axis, v_add(t->origins[axis], first), lanes, EDGE_NEVER);
    s->position.multiple = common_divisor(lanes, t->k->extents[axis]);
    return s;
}

static Val scratch_at(const TransposedTile *t, int staged, Val across, Val along) {
    return v_at(t->scratch[staged], v_add(v_mul(across, t->pitch), along));
}

static void define_staged(const TransposedTile *t, Scope *s, Val across, Val along) {
    for (int i = 0; i < t->count; i++)
        scope_define(s, t->loads[i], v_load_masked(scratch_at(t, i, across, along), s->lanes, 1, NO_VAL));
}

static void emit_cpu_tile(const TransposedTile *t) {
    Builder *b = t->b;
    for (int i = 0; i < t->count; i++) {
        int n = MIN(8, builder_target(b)->vector_bytes / dtype_bytes(value_at(t->k, t->loads[i])->dtype));
        FOR_RANGE(b, along, 0, t->sides[ALONG], n)
            FOR_RANGE(b, across, 0, t->sides[ACROSS], n) {
                Val rows[MAX_LANES];
                for (int j = 0; j < n; j++)
                    rows[j] = v_splat(
                        scope_value(tile_scope(t, ACROSS, across, n, v_add(along, j)), t->loads[i]), n);
                v_transpose(rows);
                Val home = scratch_at(t, i, across, along);
                for (int j = 0; j < n; j++) v_store(v_at(home, j * t->pitch), rows[j]);
            }
    }
    int lanes = MIN(t->sides[ALONG], 2 * cpu_register_lanes(builder_target(b), t->k, axis_bit(ALONG)));
    FOR_RANGE(b, across, 0, t->sides[ACROSS], 1)
        FOR_RANGE(b, along, 0, t->sides[ALONG], lanes) {
            Scope *s = tile_scope(t, ALONG, along, lanes, across);
            define_staged(t, s, across, along);
            FOR_EACH(store, t->k->stores) scope_store(s, store, NO_VAL);
        }
}

/* A thread's vectors in the tile, with lanes along one axis. */
typedef struct {
    Scope *scopes[TILE * TILE / BLOCK];
    Val first, others[TILE * TILE / BLOCK];
    int count;
} Share;

static Share gpu_share(const TransposedTile *t, int axis) {
    int lanes = gpu_lanes(builder_target(t->b), t->k, axis, t->k->extents[axis]);
    lanes = MIN(lanes, t->sides[ALONG] * t->sides[ACROSS] / BLOCK);
    int in_line = t->sides[axis] / lanes, lines = BLOCK / in_line;
    Val thread = gpu_thread(t->b);
    Share share = {.first = v_mul(v_and(thread, in_line - 1), lanes),
                   .count = t->sides[ALONG + ACROSS - axis] / lines};
    for (int i = 0; i < share.count; i++) {
        share.others[i] = v_add(v_shr(thread, __builtin_ctz(in_line)), i * lines);
        share.scopes[i] = tile_scope(t, axis, share.first, lanes, share.others[i]);
    }
    return share;
}

static void emit_gpu_tile(const TransposedTile *t) {
    Share in = gpu_share(t, ACROSS), out = gpu_share(t, ALONG);
    for (int i = 0; i < t->count; i++)
        for (int j = 0; j < in.count; j++) scope_value(in.scopes[j], t->loads[i]);
    for (int i = 0; i < t->count; i++)
        for (int j = 0; j < in.count; j++)
            for (int lane = 0; lane < in.scopes[j]->lanes; lane++)
                v_store(scratch_at(t, i, v_add(in.first, lane), in.others[j]),
                        v_lane(scope_value(in.scopes[j], t->loads[i]), lane));
    gpu_barrier(t->b);
    for (int j = 0; j < out.count; j++) {
        define_staged(t, out.scopes[j], out.others[j], out.first);
        FOR_EACH(store, t->k->stores) scope_preload(out.scopes[j], store->value);
    }
    for (int j = 0; j < out.count; j++)
        FOR_EACH(store, t->k->stores) scope_store(out.scopes[j], store, NO_VAL);
}

static void plan_tiles(Planner *p, const Kernel *k) {
    bool gpu = planner_target(p)->gpu;
    TransposedTile t = {plan_begin_kernel(p), k};
    int bytes = 0;
    Accesses accesses = kernel_accesses(k);
    FOR_EACH(access, accesses) {
        if (t.count == MAX_STAGED || !reads_across(k, access, ALONG, ACROSS)) continue;
        t.loads[t.count++] = access->load;
        bytes += dtype_bytes(access->dtype);
    }
    for (int axis = ACROSS; axis <= ALONG; axis++)
        t.sides[axis] = (int)MIN(TILE, power_of_two_at_most(k->extents[axis]));
    t.pitch = t.sides[ALONG] + gpu; /* an odd pitch spreads a column over the banks */
    int weight = gpu ? kernel_cost(k, axis_bit(ALONG)) * t.sides[ALONG] : 0;
    while (t.sides[ACROSS] > MIN_SIDE && MAX(t.pitch * bytes, weight / 4) * t.sides[ACROSS] > MAX_SCRATCH)
        t.sides[ACROSS] /= 2;
    for (int i = 0; i < t.count; i++)
        t.scratch[i] = v_scratch(t.b, value_at(k, t.loads[i])->dtype, (int64_t)t.pitch * t.sides[ACROSS], 64);

    Scope *top = scope_new(t.b, k);
    FOR_TASKS(t.b, task) {
        Val number = v_convert(task, top->wide);
        for (int axis = ALONG; axis >= ACROSS; axis--) {
            Val place = take_coordinate(&number, ceil_div(k->extents[axis], t.sides[axis]));
            t.origins[axis] = v_min(v_mul(place, t.sides[axis]), k->extents[axis] - t.sides[axis]);
        }
        t.outer = scope_at(top, AXIS_OUTER, number, 1, EDGE_NEVER);
        (gpu ? emit_gpu_tile : emit_cpu_tile)(&t);
    }
    Launch launch = launch_of(k, 1, "map", "in transposed tiles");
    launch.tasks = k->extents[AXIS_OUTER];
    for (int axis = ACROSS; axis <= ALONG; axis++) launch.tasks *= ceil_div(k->extents[axis], t.sides[axis]);
    launch.threads = gpu ? BLOCK : 1;
    plan_end_kernel(p, t.b, launch);
}

bool plan_transposing_map(Planner *p, const Kernel *k, const AxisList *run) {
    AxisSet others = k->rows & ~axis_set(run);
    if (kernel_size(k, axis_set(run)) < MIN_SIDE) return false;
    Accesses accesses = kernel_accesses(k);
    FOR_EACH(access, accesses)
        FOR_EACH(store, k->stores)
            if (access->load && access->buffer == store->buffer)
                return false; /* tiles overlap, and would add twice */
    FOR_EACH(access, accesses)
        FOR_AXES(axis, others) {
            if (kernel_size(k, axes_of(k, access->index)) < MIN_ELEMENTS ||
                !reads_across(k, access, run->at[run->count - 1], axis))
                continue;
            AxisList across = run_ending_at(k, axis, others);
            if (kernel_size(k, axis_set(&across)) < MIN_SIDE) continue;
            AxisList lists[] = {axis_list(others & ~axis_set(&across)), across, *run};
            plan_tiles(p, join_axes(k, lists, COUNT_OF(lists)));
            return true;
        }
    return false;
}
