/* Finds a scan's xs and ys where they are spelt with a counter, as in StableHLO and fori_loop: an array that
 * is read at row i, or a carry that is only set at row i. Such a carry then needs no first value, and so no
 * filling. */
#include "codegen/passes/loop_draft.h"

/* An induction variable: it moves in equal steps, so its first and last values tell all. A bool's never
 * change. */
typedef struct {
    bool known;
    int64_t first, last;
} Induction;

static Induction induction(DType dtype, int64_t first, int64_t last) {
    int64_t most = dtype == XJ_BOOL ? 1 : (INT64_C(1) << (8 * MIN(dtype_bytes(dtype), 4) - 1)) - 1;
    return (Induction){!is_float(dtype) && MAX(first, last) <= most &&
                           MIN(first, last) >= (is_signed(dtype) ? -most : 0),
                       first, last};
}

static Induction of_splat(const Graph *g, Id x) {
    Bits bits;
    if (!ir_is_splat(g, x, &bits)) return (Induction){0};
    return induction(dtype_of(g, x), bits_as_int(dtype_of(g, x), bits), bits_as_int(dtype_of(g, x), bits));
}

static Induction of_carry(const LoopDraft *l, int carry) {
    const Node *next = node_at(l->old, l->old->outputs.at[carry].id);
    if (next->op != OP_ADD && next->op != OP_SUB) return (Induction){0};
    Induction start = of_splat(l->g, l->args[carry]), step = of_splat(l->old, next->args[1]);
    if (next->args[0] != l->old->inputs.at[carry].id || !start.known || !step.known) return (Induction){0};
    return induction(next->dtype, start.first,
                     start.first + (next->op == OP_ADD ? 1 : -1) * step.first * (l->loop->attrs->length - 1));
}

/* Sees through the wrapping and clamping of an index. */
static Induction of_node(const Node *node, const Induction *all) {
    Induction x = all[node->args[0]], y = node->arg_count > 1 ? all[node->args[1]] : x;
    if (x.known && node->op == OP_SELECT)
        return x.first == x.last ? all[node->args[x.first ? 1 : 2]] : (Induction){0};
    if (!x.known || !y.known) return (Induction){0};
    bool below = x.first <= y.first && x.last <= y.last, above = x.first >= y.first && x.last >= y.last;
    bool strictly_below = x.first < y.first && x.last < y.last;
    switch (node->op) {
    case OP_RESHAPE: return x;
    case OP_CONVERT: return node->dtype == XJ_BOOL ? (Induction){0} : induction(node->dtype, x.first, x.last);
    case OP_ADD: return induction(node->dtype, x.first + y.first, x.last + y.last);
    case OP_SUB: return induction(node->dtype, x.first - y.first, x.last - y.last);
    case OP_MIN: return below ? x : above ? y : (Induction){0};
    case OP_MAX: return above ? x : below ? y : (Induction){0};
    case OP_LT: return (Induction){strictly_below || above, strictly_below, strictly_below};
    default: return (Induction){0};
    }
}

typedef struct {
    LoopDraft *l;
    const Graph *old;
    Induction *inductions;
    bool has_direction;
} RowFinder;

/* Whether a gather or a scatter takes one whole row of an input in each iteration, in the scan's direction.
 * The first to be found sets that direction, in a scan that has none. */
static bool takes_row(RowFinder *f, const Node *node, const Shape *window, int first_index) {
    const Shape *array = shape_of(f->old, node->args[0]);
    int64_t last = f->l->loop->attrs->length - 1;
    if (node_at(f->old, node->args[0])->op != OP_INPUT || node->attrs->batch || array->dims[0] != last + 1 ||
        shape_size(shape_of(f->old, node->args[first_index])) != 1 ||
        window->dims[window->rank - array->rank] != 1 || shape_size(window) != shape_size(array) / (last + 1))
        return false;
    for (int i = first_index + 1; i < node->arg_count; i++) {
        Induction other = f->inductions[node->args[i]];
        if (!other.known || other.first || other.last) return false;
    }
    Induction row = f->inductions[node->args[first_index]];
    bool reverse = row.first > row.last;
    if (!row.known || MIN(row.first, row.last) != 0 || MAX(row.first, row.last) != last ||
        (f->has_direction && reverse != f->l->reverse))
        return false;
    f->has_direction = true;
    f->l->reverse = reverse;
    return true;
}

/* If a carry is only set, a row in each iteration: that row, in the new body. Else 0. */
static Id row_written(RowFinder *f, int carry) {
    LoopDraft *l = f->l;
    Id input = f->old->inputs.at[carry].id, output = f->old->outputs.at[carry].id;
    const Node *node = node_at(f->old, output);
    if (node->op != OP_SCATTER || node->attrs->combine != COMBINE_SET || node->args[0] != input ||
        l->uses[input] != 1 || l->uses[output] != 1 ||
        !takes_row(f, node, shape_of(f->old, node->args[1]), 2))
        return 0;
    return ir_reshape(l->body, l->made[node->args[1]], row_of(type_of(f->old, output)).shape);
}

static Id copy_or_find_row(RowFinder *f, Id id) {
    LoopDraft *l = f->l;
    const Node *node = node_at(f->old, id);
    if (!has_several_results(node->op) && shape_size(node->shape) == 1)
        f->inductions[id] = node->arg_count ? of_node(node, f->inductions) : of_splat(f->old, id);
    if (node->op == OP_GATHER) {
        int input = node_at(f->old, node->args[0])->attrs->index;
        if (port_kind(l->loop->attrs, input) == PORT_CONSTANT && takes_row(f, node, node->shape, 1))
            return ir_reshape(l->body, draft_input(l, PORT_ROW, l->args[input]), *node->shape);
    }
    return copy_through(l->body, f->old, id, l->made);
}

static void rebuild(LoopDraft *l) {
    const Attrs *attrs = l->loop->attrs;
    const Graph *old = l->old;
    if (attrs->length < 2 || attrs->length > INT32_MAX) return;
    RowFinder f = {l, old, NEW(l->scratch, Induction, old->nodes.count),
                   attrs->scanned || old->outputs.count > attrs->carries};
    for (int i = 0; i < attrs->carries; i++) f.inductions[old->inputs.at[i].id] = of_carry(l, i);
    FOR_NODES(id, old) l->made[id] = l->made[id] ?: copy_or_find_row(&f, id);
    int *stacks = NEW(l->scratch, int, attrs->carries);
    for (int i = 0; i < attrs->carries; i++) {
        Id row = row_written(&f, i);
        stacks[i] = row ? draft_stack(l, row) : -1;
    }
    draft_close(l);
    for (int i = 0; i < attrs->carries; i++)
        if (stacks[i] >= 0) l->results[i] = draft_stacked(l, stacks[i]);
}

const Graph *find_rows(Arena *arena, const Graph *g) { return rebuild_loops(arena, g, rebuild); }
