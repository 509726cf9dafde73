/* Cumulative ops, over an array seen as [outer, length, inner].
 *
 * A worker walks one block of the axis. If there are several blocks, one kernel totals them, the totals are
 * accumulated in the same way, and a last kernel starts each block from there. That makes long axes parallel,
 * and keeps long sums accurate. */
#include "codegen/ordered/ordered.h"

enum {
    MAX_STEPS = 1024,         /* in a block: bounds a sum's rounding errors */
    MIN_GPU_STEPS = 32,       /* fewer would not repay two more launches */
    ENOUGH_THREADS = 1 << 16, /* to keep a GPU's memory busy */
    CPU_COLUMN_REGISTERS = 4, /* so that a step across columns takes whole cache lines */
    SHORT_ROW = 16,           /* is walked an element at a time */
};

typedef struct {
    BufferId source, result;
    DType dtype;
    Combine combine;
    bool reverse;
    int64_t outer, length, inner;
} Cumulative;

/* A step takes either a vector of columns, or, `along` the axis, a vector for each of a team of threads. */
typedef struct {
    bool along;
    Vectors vectors;
    int team;
    int64_t step, block, blocks; /* the first two count positions along the axis */
    int64_t spans;               /* of columns */
    BufferId totals;             /* [outer, blocks, inner] */
} Walk;

static Walk choose_walk(const Target *target, const Cumulative *c) {
    Walk walk = {.along = c->inner == 1 && c->length > SHORT_ROW, .team = 1, .step = 1, .spans = 1};
    DType wide = dtype_bytes(c->dtype) < 4 ? XJ_I32 : c->dtype;
    if (walk.along) {
        walk.vectors = vectors_for(target, wide, c->length, c->length);
        if (target->gpu) walk.vectors.lanes = target->vector_bytes / dtype_bytes(wide);
        walk.team = target->gpu ? WARP : 1;
        walk.step = (int64_t)walk.team * walk.vectors.lanes;
        walk.vectors.ragged = c->length % walk.step != 0;
    } else {
        Target wider = *target;
        if (!target->gpu) wider.vector_bytes *= CPU_COLUMN_REGISTERS;
        walk.vectors = vectors_for(&wider, wide, c->inner, c->inner);
        walk.spans = ceil_div(c->inner, walk.vectors.lanes);
    }
    int64_t steps = ceil_div(c->length, walk.step), most = MAX_STEPS;
    if (target->gpu) most = MIN(most, steps / ceil_div(ENOUGH_THREADS, c->outer * walk.spans * walk.team));
    walk.block = walk.step * MAX(most, MIN_GPU_STEPS);
    walk.blocks = ceil_div(c->length, walk.block);
    return walk;
}

static Val join(const Cumulative *c, Val x, Val y) {
    return emit_elementwise(combine_op(c->combine), (Val[]){x, y}, x.type, XJ_MATH_STRICT);
}

/* Unlike 0, -0 changes no float that it is added to. */
static Val identity(Builder *b, const Cumulative *c) {
    DType type = accumulator_dtype(c->dtype);
    if (c->combine == COMBINE_SUM && is_float(type)) return v_real(b, type, -0.0);
    return v_bits(b, type, combine_identity(c->combine, type));
}

static Val last_lane(const Cumulative *c, Val x) { return v_lane(x, c->reverse ? 0 : x.lanes - 1); }

/* Doubles the accumulated groups of lanes: the later half of each takes in the earlier half's total. */
static Val accumulate_lanes(const Cumulative *c, Val x) {
    int *picks = NEW(builder_arena(x.builder), int, x.lanes);
    for (int half = 1; half < x.lanes; half *= 2) {
        for (int lane = 0; lane < x.lanes; lane++) {
            bool later = (lane & half) ? !c->reverse : c->reverse;
            int middle = lane / (2 * half) * 2 * half + half;
            picks[lane] = later ? middle - !c->reverse : x.lanes + lane;
        }
        x = join(c, v_shuffle(x, v_splat(identity(x.builder, c), x.lanes), picks, x.lanes), x);
    }
    return x;
}

/* The value of the warp's thread that is `distance` earlier in the walk, or the identity. */
static Val from_earlier_thread(const Cumulative *c, Val x, Val thread, int distance) {
    Val other = v_add(thread, c->reverse ? distance : -distance);
    return v_select(v_lt(v_bitcast(other, XJ_U32), WARP), gpu_shuffle(x, v_and(other, WARP - 1)),
                    identity(x.builder, c));
}

/* Accumulates a step along the axis, and moves `running` past it. */
static Val step_along(const Cumulative *c, const Walk *walk, Val x, Var running, Val thread) {
    x = accumulate_lanes(c, x);
    Val before = var_get(running), total = last_lane(c, x);
    if (walk->team > 1) {
        for (int distance = 1; distance < WARP; distance *= 2)
            total = join(c, from_earlier_thread(c, total, thread, distance), total);
        x = join(c, from_earlier_thread(c, total, thread, 1), x);
        total = gpu_shuffle(total, VAL(c->reverse ? 0 : WARP - 1));
    }
    var_set(running, join(c, before, total));
    return join(c, before, x);
}

/* The accumulated total of the blocks that come before `block` in the walk. */
static Val carry_into(const Cumulative *c, const Walk *walk, Vectors v, Val outer, Val block, Val column) {
    Builder *b = block.builder;
    Val totals = v_buffer(b, walk->totals, accumulator_dtype(c->dtype), ACCESS_READ);
    Val earlier = v_add(block, c->reverse ? 1 : -1), exists = v_lt(v_bitcast(earlier, XJ_U64), walk->blocks);
    Val at = v_fma(v_fma(outer, walk->blocks, v_select(exists, earlier, block)), c->inner, column);
    return v_select(exists, load_vector(v, v_at(totals, at), v_sub(c->inner, column)), identity(b, c));
}

static void plan_walk(Planner *p, const Cumulative *c, const Walk *walk, bool only_totals) {
    Workers w = workers_begin(p, c->outer * walk->blocks * walk->spans * walk->team);
    Builder *b = w.b;
    Vectors v = walk->vectors, of_totals = walk->along ? (Vectors){1, 1, false} : v;
    Val outer = w.index, thread = v_convert(take_coordinate(&outer, walk->team), XJ_I32);
    Val column = v_mul(take_coordinate(&outer, walk->spans), v.lanes),
        block = take_coordinate(&outer, walk->blocks);
    Val start = v_mul(block, walk->block), size = v_min(v_sub(c->length, start), walk->block);
    Val last_step = v_and(v_sub(size, 1), -walk->step);
    Val carry =
        walk->blocks > 1 && !only_totals ? carry_into(c, walk, of_totals, outer, block, column) : NO_VAL;

    Var running = var_new(v_splat(identity(b, c), of_totals.lanes));
    FOR_RANGE(b, done, 0, size, walk->step) {
        Val position =
            v_add(v_add(start, c->reverse ? v_sub(last_step, done) : done), v_mul(thread, v.lanes));
        Val at = v_fma(v_fma(outer, c->length, position), c->inner, column);
        Val left = walk->along ? v_sub(c->length, position) : v_sub(c->inner, column);
        Val x = load_vector(v, v_at(v_buffer(b, c->source, c->dtype, ACCESS_READ), at), left);
        x = v_convert(x, accumulator_dtype(c->dtype));
        if (walk->along) {
            if (v.ragged) x = v_select(lanes_inside(v, left), x, identity(b, c));
            x = step_along(c, walk, x, running, thread);
        } else {
            x = join(c, var_get(running), x);
            var_set(running, x);
        }
        if (only_totals) continue;
        x = v_convert(val_exists(carry) ? join(c, carry, x) : x, c->dtype);
        store_vector(v, v_at(v_buffer(b, c->result, c->dtype, ACCESS_WRITE), at), x, left);
    }
    if (only_totals) {
        Val totals = v_buffer(b, walk->totals, accumulator_dtype(c->dtype), ACCESS_WRITE);
        Val to = v_at(totals, v_fma(v_fma(outer, walk->blocks, block), c->inner, column));
        IF(b, v_eq(thread, 0)) {
            store_vector(of_totals, to, var_get(running), v_sub(c->inner, column));
        }
    } else {
        plan_may_overwrite(p, c->result, c->source);
    }
    const char *method = only_totals ? "totals each block" : walk->along ? "along rows" : "down columns";
    workers_end(p, w, (Launch){"cumulative", method, .work = 4 * c->outer * c->length * c->inner});
}

static void plan_blocks(Planner *p, const Cumulative *c) {
    Walk walk = choose_walk(planner_target(p), c);
    if (walk.blocks > 1) {
        Cumulative carries = *c;
        carries.dtype = accumulator_dtype(c->dtype);
        carries.length = walk.blocks;
        int64_t bytes = c->outer * walk.blocks * c->inner * dtype_bytes(carries.dtype);
        carries.source = walk.totals = plan_temporary(p, bytes);
        plan_walk(p, c, &walk, true);
        carries.result = walk.totals = plan_temporary(p, bytes);
        plan_blocks(p, &carries);
    }
    plan_walk(p, c, &walk, false);
}

void plan_cumulative(Planner *p, const Stored *stored) {
    const Node *node = node_at(stored->graph, stored->id);
    int axis = node->attrs->axis;
    int64_t length = node->shape->dims[axis], inner = shape_strides(node->shape).dims[axis];
    plan_blocks(p,
                &(Cumulative){stored->operands[0], stored->results[0], node->dtype, node->attrs->combine,
                              node->attrs->reverse, shape_size(node->shape) / length / inner, length, inner});
}
