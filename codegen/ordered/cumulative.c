/* Cumulative ops. A worker walks one block of the axis. If there are several blocks, one kernel totals them,
 * the totals are accumulated in the same way, and a last kernel starts each block from there. That makes long
 * axes parallel, and keeps long sums accurate. */
#include "codegen/ordered/cumulative.h"

#include "codegen/math/elementwise.h"
#include "codegen/plan/workers.h"

enum {
    MAX_STEPS = 1024,         /* in a block: bounds a sum's rounding errors */
    MIN_GPU_STEPS = 32,       /* fewer would not repay two more launches */
    ENOUGH_THREADS = 1 << 17, /* to keep a GPU's memory busy */
    CPU_COLUMN_REGISTERS = 4, /* so that a step across columns takes whole cache lines */
    SHORT_ROW = 16,           /* is walked an element at a time */
    MAX_WARP_ROW = 2048,      /* a GPU takes a longer one in a single pass, by blocks */
};

/* A step takes either a vector of columns, or, `along` the axis, a vector for each of a team of threads. */
typedef struct {
    bool along;
    int lanes, team;
    int64_t step, block, blocks; /* the first two count positions along the axis */
    int64_t spans;               /* of columns */
    BufferId totals;             /* [outer, blocks, spans, lanes] */
} Walk;

static int total_lanes(const Walk *walk) { return walk->along ? 1 : walk->lanes; }

static Walk choose_walk(const Target *target, const Cumulative *c) {
    Walk walk = {.along = c->inner == 1 && c->length > SHORT_ROW, .team = 1, .step = 1, .spans = 1};
    walk.lanes = target->vector_bytes / MAX(dtype_bytes(c->dtype), 4);
    if (walk.along) {
        walk.team = target->gpu ? WARP : 1;
        walk.step = (int64_t)walk.team * walk.lanes;
    } else {
        walk.lanes =
            (int)(target->gpu ? common_divisor(walk.lanes, c->inner)
                              : MIN(walk.lanes * CPU_COLUMN_REGISTERS, power_of_two_at_least(c->inner)));
        walk.spans = ceil_div(c->inner, walk.lanes);
    }
    int64_t steps = ceil_div(c->length, walk.step), most = MAX_STEPS;
    if (target->gpu) most = MIN(most, steps / ceil_div(ENOUGH_THREADS, c->outer * walk.spans * walk.team));
    walk.block = walk.step * MAX(most, MIN_GPU_STEPS);
    walk.blocks = ceil_div(c->length, walk.block);
    return walk;
}

Val cumulative_join(const Cumulative *c, Val x, Val y) {
    return emit_elementwise(combine_op(c->combine), (Val[]){x, y}, x.type, XJ_MATH_STRICT);
}

Val cumulative_identity(Builder *b, const Cumulative *c) {
    return v_bits(b, c->dtype, combine_neutral(c->combine, c->dtype));
}

Val cumulative_load(const Cumulative *c, Scope *s) {
    Val x = v_splat(v_convert(scope_value(s, c->operand), c->dtype), s->lanes);
    return s->axis == CUMULATIVE_LENGTH && val_exists(s->inside)
               ? v_select(s->inside, x, cumulative_identity(s->b, c))
               : x;
}

void cumulative_store(const Cumulative *c, Scope *s, Val x) {
    scope_define(s, c->store.value, v_convert(x, value_at(c->kernel, c->operand)->dtype));
    scope_store(s, &c->store, NO_VAL);
}

/* Doubles the accumulated groups of lanes: the later half of each takes in the earlier half's total. */
static Val accumulate_lanes(const Cumulative *c, Val x) {
    int *picks = NEW(builder_arena(x.builder), int, x.lanes);
    for (int half = 1; half < x.lanes; half *= 2) {
        for (int lane = 0; lane < x.lanes; lane++) {
            bool later = (lane & half) ? !c->reverse : c->reverse;
            int middle = lane / (2 * half) * 2 * half + half;
            picks[lane] = later ? middle - !c->reverse : x.lanes + lane;
        }
        x = cumulative_join(
            c, v_shuffle(x, v_splat(cumulative_identity(x.builder, c), x.lanes), picks, x.lanes), x);
    }
    return x;
}

/* The value of the warp's thread that is `distance` earlier in the walk, or the identity. */
static Val from_earlier_thread(const Cumulative *c, Val x, Val thread, int distance) {
    Val other = v_add(thread, c->reverse ? distance : -distance);
    return v_select(v_lt(v_bitcast(other, XJ_U32), WARP), gpu_shuffle(x, v_and(other, WARP - 1)),
                    cumulative_identity(x.builder, c));
}

Val accumulate_along(const Cumulative *c, Val x, int team, Val *total) {
    x = accumulate_lanes(c, x);
    *total = v_lane(x, c->reverse ? 0 : x.lanes - 1);
    if (team == 1) return x;
    Val thread = gpu_lane(x.builder);
    for (int distance = 1; distance < WARP; distance *= 2)
        *total = cumulative_join(c, from_earlier_thread(c, *total, thread, distance), *total);
    x = cumulative_join(c, from_earlier_thread(c, *total, thread, 1), x);
    *total = gpu_shuffle(*total, VAL(c->reverse ? 0 : WARP - 1));
    return x;
}

static Val total_at(const Cumulative *c, const Walk *walk, Val outer, Val block, Val span,
                    AccessMode access) {
    Val totals = v_buffer(outer.builder, walk->totals, c->dtype, access);
    return v_at(totals,
                v_mul(v_fma(v_fma(outer, walk->blocks, block), walk->spans, span), total_lanes(walk)));
}

/* The accumulated total of the blocks that come before `block` in the walk. */
static Val carry_into(const Cumulative *c, const Walk *walk, Val outer, Val block, Val span) {
    Val earlier = v_add(block, c->reverse ? 1 : -1), exists = v_lt(v_bitcast(earlier, XJ_U64), walk->blocks);
    Val at = total_at(c, walk, outer, v_select(exists, earlier, block), span, ACCESS_READ);
    return v_select(exists, v_load(at, total_lanes(walk)), cumulative_identity(block.builder, c));
}

static void plan_walk(Planner *p, const Cumulative *c, const Walk *walk, bool only_totals) {
    Workers w = workers_begin(p, c->outer * walk->blocks * walk->spans * walk->team);
    Builder *b = w.b;
    Val outer = w.index, thread = take_coordinate(&outer, walk->team),
        span = take_coordinate(&outer, walk->spans);
    Val block = take_coordinate(&outer, walk->blocks);
    Val start = v_mul(block, walk->block), size = v_min(v_sub(c->length, start), walk->block);
    Val last_step = v_and(v_sub(size, 1), -walk->step), total;
    Val carry = walk->blocks > 1 && !only_totals ? carry_into(c, walk, outer, block, span) : NO_VAL;
    Scope *line = scope_at(scope_new(b, c->kernel), CUMULATIVE_OUTER, outer, 1, EDGE_NEVER);
    line = scope_at(line, CUMULATIVE_INNER, v_mul(span, walk->lanes), total_lanes(walk),
                    c->inner % total_lanes(walk) ? EDGE_MAYBE : EDGE_NEVER);
    bool scans_steps = walk->along && !only_totals;
    Var running = var_new(v_splat(cumulative_identity(b, c), scans_steps ? 1 : walk->lanes));
    FOR_RANGE(b, done, 0, size, walk->step) {
        Val position =
            v_add(v_add(start, c->reverse ? v_sub(last_step, done) : done), v_mul(thread, walk->lanes));
        Scope *s = scope_at(line, CUMULATIVE_LENGTH, position, walk->along ? walk->lanes : 1,
                            c->length % walk->step ? EDGE_MAYBE : EDGE_NEVER);
        Val x = total = cumulative_load(c, s), before = var_get(running);
        if (scans_steps) x = accumulate_along(c, x, walk->team, &total);
        var_set(running, cumulative_join(c, before, total));
        x = cumulative_join(c, before, x);
        if (!only_totals) cumulative_store(c, s, val_exists(carry) ? cumulative_join(c, carry, x) : x);
    }
    if (only_totals) {
        total = var_get(running);
        if (walk->along) accumulate_along(c, total, walk->team, &total);
        IF(b, v_eq(thread, 0)) v_store(total_at(c, walk, outer, block, span, ACCESS_WRITE), total);
    } else {
        offer_overwrites(p, b, c->kernel, NULL);
    }
    Launch launch = launch_of(c->kernel, 1, "cumulative",
                              only_totals   ? "totals each block"
                              : walk->along ? "along rows"
                                            : "down columns");
    launch.work += 2 * c->outer * c->length * c->inner;
    workers_end(p, w, launch);
}

void plan_cumulative_of(Planner *p, const Attrs *attrs, DType dtype, const Shape *shape, BufferId source,
                        BufferId result) {
    Kernel *k = kernel_new(planner_arena(p));
    for (int i = 0; i < shape->rank; i++) kernel_add_axis(k, shape->dims[i]);
    Index at = index_over(k, axis_bit(shape->rank) - 1);
    PUSH(k->arena, k->stores, (Store){result, at, value_load(k, dtype, source, shape_size(shape), at)});
    plan_cumulative(p, attrs, k);
}

void plan_cumulative(Planner *p, const Attrs *attrs, Kernel *k) {
    Store store = k->stores.at[0];
    DType dtype = value_at(k, store.value)->dtype;
    Cumulative c = {k, store.value, store, attrs->combine, attrs->reverse, accumulator_dtype(dtype)};
    c.outer = k->extents[CUMULATIVE_OUTER];
    c.length = k->extents[CUMULATIVE_LENGTH];
    c.inner = k->extents[CUMULATIVE_INNER];
    c.store.value = value_number(k, dtype, index_affine(k, store.index, 1, -1));
    if (planner_target(p)->gpu && c.inner == 1 && c.length > MAX_WARP_ROW) {
        plan_single_pass(p, &c);
        return;
    }
    Walk walk = choose_walk(planner_target(p), &c);
    if (walk.blocks > 1) {
        Shape shape = XJ_SHAPE(c.outer, walk.blocks, walk.spans * total_lanes(&walk));
        BufferId totals = walk.totals = plan_temporary(p, type_bytes(c.dtype, &shape));
        plan_walk(p, &c, &walk, true);
        walk.totals = plan_temporary(p, type_bytes(c.dtype, &shape));
        plan_cumulative_of(p, attrs, c.dtype, &shape, totals, walk.totals);
    }
    plan_walk(p, &c, &walk, false);
}
