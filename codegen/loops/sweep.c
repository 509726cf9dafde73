/* Emits the loop of a sweep round its body. */
#include "codegen/loops/sweep.h"

static void bind_step(Sweep *s, Val start, bool is_only_step) {
    AxisTiling t = s->tiling;
    int64_t extent = s->outer->kernel->extents[t.axis], copy_step = (int64_t)t.lanes * t.threads;
    bool gpu = builder_target(s->outer->b)->gpu;
    if (val_exists(s->thread)) start = v_add(start, v_mul(s->thread, t.lanes));
    s->count = t.copies;
    for (int i = 0; i < t.copies; i++) {
        bool ragged = is_only_step ? (i + 1) * copy_step > extent : gpu && extent % tiling_step(t);
        s->scopes[i] = scope_at(s->outer, t.axis, v_add(start, i * copy_step), t.lanes,
                                ragged ? EDGE_MAYBE : EDGE_NEVER);
    }
}

/* Covers the axis up to `end`. False if there is nothing before that. */
static bool begin_loop(Sweep *s, int64_t end) {
    Builder *b = s->outer->b;
    DType type = s->outer->wide;
    int64_t step = tiling_step(s->tiling);
    bool whole = !val_exists(s->from);
    Val from = whole ? v_int(b, type, 0) : v_convert(s->from, type);
    bool has_tail = end < s->outer->kernel->extents[s->tiling.axis];
    if (whole ? end <= step : s->span == step && !has_tail) {
        s->state = SWEEP_ONCE;
        if (end) bind_step(s, from, whole);
        return end != 0;
    }
    s->state = SWEEP_LOOP;
    bind_step(s, loop_begin(b, from, whole ? VAL(end) : v_min(v_add(from, s->span), end), VAL(step)), false);
    return true;
}

static void begin_tail(Sweep *s, int64_t first, int64_t count) {
    int lanes = (int)power_of_two_at_least(count);
    if (val_exists(s->from)) if_begin(v_gt(v_add(s->from, s->span), first));
    s->state = SWEEP_TAIL;
    s->count = 1;
    s->scopes[0] = scope_at(s->outer, s->tiling.axis, v_int(s->outer->b, XJ_I64, first), lanes,
                            lanes == count ? EDGE_NEVER : EDGE_HERE);
}

bool sweep_next(Sweep *s) {
    Builder *b = s->outer->b;
    int64_t extent = s->outer->kernel->extents[s->tiling.axis];
    int64_t tail = builder_target(b)->gpu ? 0 : extent % s->tiling.lanes;
    if (s->state == SWEEP_NEW && s->span >= extent) s->from = NO_VAL;
    if (s->state == SWEEP_NEW && begin_loop(s, extent - tail)) return true;
    if (s->state == SWEEP_LOOP) loop_end(b);
    if (s->state == SWEEP_TAIL && val_exists(s->from)) if_end(b);
    if (s->state == SWEEP_TAIL || !tail) return false;
    begin_tail(s, extent - tail, tail);
    return true;
}
