/* Finds the keys that a mask of positions hides from some rows, by interval arithmetic on the weights. */
#include "codegen/dot/common/attention.h"

#include <math.h>

typedef struct {
    double low, high;
    bool hides; /* it is a mask's huge negative number, plus or minus an ordinary score */
} Range;

typedef struct {
    const Attention *attention;
    Range axes[DOT_AXES], *values;
} Analysis;

static const Range ANYTHING = {-INFINITY, INFINITY}, UNDECIDED = {0, 1};

static Range exactly(double x) { return (Range){x, x}; }
static bool is_exactly(Range x, double value) { return x.low == value && x.high == value; }
static Range truth(bool always, bool never) { return (Range){always, !never}; }
static Range sum(Range x, Range y) { return (Range){x.low + y.low, x.high + y.high, x.hides || y.hides}; }

static Range product(Range x, Range y) {
    if (is_exactly(x, 0) || is_exactly(y, 0)) return exactly(0);
    if (x.low == x.high && y.low != y.high) return product(y, x);
    if (y.low != y.high) return ANYTHING;
    return (Range){fmin(x.low * y.low, x.high * y.low), fmax(x.low * y.low, x.high * y.low)};
}

static Range choice(Range test, Range yes, Range no) {
    if (test.low == test.high) return test.low ? yes : no;
    return (Range){fmin(yes.low, no.low), fmax(yes.high, no.high), yes.hides && no.hides};
}

static Range range_of_op(const Value *v, Range x, Range y, Range z) {
    bool apart = x.high < y.low || y.high < x.low, equal = x.low == x.high && is_exactly(y, x.low);
    switch (v->op) {
    case OP_CONVERT:
        if (v->dtype == XJ_BOOL) return truth(x.low > 0 || x.high < 0, is_exactly(x, 0));
        return is_float(v->dtype) || (x.low == trunc(x.low) && x.high == trunc(x.high)) ? x : ANYTHING;
    case OP_ROUND_TF32: return is_exactly(x, 0) ? x : ANYTHING;
    case OP_NEG: return product(x, exactly(-1));
    case OP_ABS: return (Range){fmax(0, fmax(x.low, -x.high)), fmax(-x.low, x.high)};
    case OP_ADD: return sum(x, y);
    case OP_SUB: return sum(x, product(y, exactly(-1)));
    case OP_MUL: return product(x, y);
    case OP_DIV: return is_exactly(x, 0) && is_float(v->dtype) ? x : ANYTHING;
    case OP_EXP: return x.hides ? exactly(0) : ANYTHING;
    case OP_LT: return truth(x.high < y.low, x.low >= y.high && isfinite(x.low));
    case OP_LE: return truth(x.high <= y.low && isfinite(x.high), x.low > y.high);
    case OP_EQ: return truth(equal, apart);
    case OP_NE: return truth(apart, equal);
    case OP_NOT: return v->dtype == XJ_BOOL ? (Range){!x.high, !x.low} : ANYTHING;
    case OP_AND: return v->dtype == XJ_BOOL ? (Range){x.low && y.low, x.high && y.high} : ANYTHING;
    case OP_OR: return v->dtype == XJ_BOOL ? (Range){x.low || y.low, x.high || y.high} : ANYTHING;
    case OP_SELECT: return choice(x, y, z);
    default: return ANYTHING;
    }
}

static Range range_of(const Analysis *s, const Value *v) {
    Range args[3] = {0}, total = exactly((double)v->number);
    for (int i = 0; i < MIN(v->count, 3); i++) args[i] = s->values[v->args[i]];
    Range x = args[0];
    double n = (double)v->number, first = n ? floor(x.low / n) : 0, last = n ? floor(x.high / n) : 0;
    switch (v->kind) {
    case VALUE_SUM:
        for (int i = 0; i < v->count; i++)
            total = sum(total, product(s->values[v->args[i]], exactly((double)v->factors[i])));
        return total;
    case VALUE_AXIS: return v->number < DOT_AXES ? s->axes[v->number] : ANYTHING;
    case VALUE_QUOTIENT: return (Range){first, last};
    case VALUE_REMAINDER:
        return first == last && isfinite(first) ? sum(x, exactly(-first * n)) : (Range){0, n - 1};
    case VALUE_CONSTANT: return exactly(bits_as_real(v->dtype, (Bits)v->number));
    case VALUE_NUMBER: return x;
    case VALUE_WITHIN: return truth(x.low >= 0 && x.high < n, x.high < 0 || x.low >= n);
    case VALUE_CHOICE: return choice(x, args[1], args[2]);
    case VALUE_OP: return range_of_op(v, x, args[1], args[2]);
    default: return ANYTHING;
    }
}

/* Rounds a range as its type does. Integers may wrap, and an f64 holds only those of 53 bits. */
static Range in_type(Range x, DType type) {
    if (!(x.low <= x.high)) return (Range){-INFINITY, INFINITY, x.hides};
    if (type == XJ_BOOL) return x.low >= 0 && x.high <= 1 ? x : UNDECIDED;
    Range rounded = {bits_as_real(type, bits_of_real(type, x.low)),
                     bits_as_real(type, bits_of_real(type, x.high)), x.hides};
    if (!is_float(type))
        return rounded.low == x.low && rounded.high == x.high && fmax(-x.low, x.high) < 0x1p52 ? x : ANYTHING;
    rounded.hides |= rounded.high <= (type == XJ_F16 ? -3e4 : -1e8);
    return isnan(rounded.low + rounded.high) ? (Range){-INFINITY, INFINITY, x.hides} : rounded;
}

static bool are_hidden(Analysis *s, int64_t first, int64_t end) {
    const Attention *a = s->attention;
    s->axes[DOT_K] = (Range){(double)first, (double)MIN(end, a->values.k) - 1};
    for (Ref ref = 1; ref <= a->weights; ref++) {
        const Value *v = value_at(a->kernel, ref);
        s->values[ref] = is_element(v) ? in_type(range_of(s, v), v->dtype) : range_of(s, v);
    }
    return a->totals ? s->values[a->weights].hides : is_exactly(s->values[a->weights], 0);
}

/* How many steps are hidden at one end of [from, to). */
static int64_t count_hidden(Analysis *s, int64_t from, int64_t to, int64_t step, bool at_end) {
    int64_t count = 0;
    for (int64_t more = power_of_two_at_most(MAX(to - from, 1)); more; more /= 2) {
        int64_t first = at_end ? to - count - more : from + count;
        if (count + more <= to - from && are_hidden(s, first * step, (first + more) * step)) count += more;
    }
    return count;
}

BufferId visible_keys(Planner *p, const Attention *a, int64_t rows, int64_t step) {
    const Dot *dot = &a->values;
    Arena *arena = a->kernel->arena;
    Analysis s = {a, {{0, (double)dot->batch - 1}}, NEW(arena, Range, a->kernel->values.count)};
    int64_t tiles = ceil_div(dot->m, rows), steps = ceil_div(dot->k, step), hidden = 0;
    int32_t(*ranges)[2] = (void *)NEW(arena, int32_t, 2 * tiles);
    for (int64_t tile = 0; tile < tiles; tile++) {
        s.axes[DOT_M] = (Range){(double)(tile * rows), (double)MIN((tile + 1) * rows, dot->m) - 1};
        int64_t before = count_hidden(&s, 0, steps, step, false),
                after = count_hidden(&s, before, steps, step, true);
        ranges[tile][0] = (int32_t)MIN(before * step, dot->k);
        ranges[tile][1] = (int32_t)MIN((steps - after) * step, dot->k);
        hidden += before + after;
    }
    return hidden ? plan_constant(p, ranges, tiles * (int64_t)sizeof *ranges) : 0;
}

void visible_range(Builder *b, const Attention *a, BufferId ranges, Val tile, Val may_skip, Val range[2]) {
    for (int i = 0; i < 2; i++) {
        range[i] = v_int(b, tile.type, i * a->values.k);
        if (!ranges) continue;
        Val own = v_load(v_at(v_buffer(b, ranges, XJ_I32, ACCESS_READ), v_add(v_mul(tile, 2), i)), 1);
        Val skips = a->totals ? may_skip : scope_value(scope_new(b, a->kernel), a->all_saw_keys);
        range[i] = v_select(skips, v_convert(own, tile.type), range[i]);
    }
}
