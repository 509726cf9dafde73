/* Loop-invariant code motion. A value is invariant if it comes from constants alone: a carry that is handed
 * on as it came counts as one, and so do xs whose rows are all alike. No op traps, so it is safe to compute
 * one even for a loop that never runs. */
#include "codegen/passes/loop_draft.h"
#include "ir/linalg.h"

enum {
    COSTLY = 8,          /* simple instructions: dearer than loading the result */
    MAX_WHOLE_SOLVE = 4, /* a matrix this small is factored again sooner than its factors are applied */
};

typedef struct {
    LoopDraft *l;
    const Graph *old;
    Id *outside, *inside; /* by node of `old`; only invariants are outside too */
    int64_t *read_bytes;  /* by invariant: what the body reads to have it */
} Hoister;

static Id import(LoopDraft *l, Id x) {
    const Node *node = node_at(l->g, x);
    Bits bits;
    if (ir_is_splat(l->g, x, &bits)) return ir_splat(l->body, type_of(l->g, x), bits);
    if (node->op != OP_BROADCAST) return draft_input(l, PORT_CONSTANT, x);
    return ir_broadcast(l->body, import(l, node->args[0]), *node->shape, node->attrs->axes);
}

/* The row that every row of `xs` repeats, or 0. */
static Id repeated_row(Graph *g, Id xs) {
    const Node *node = node_at(g, xs);
    Shape axes = node->attrs->axes;
    if (node->op != OP_BROADCAST || shape_find(&axes, 0) >= 0) return 0;
    for (int i = 0; i < axes.rank; i++) axes.dims[i]--;
    return ir_broadcast(g, node->args[0], row_of(type_of(g, xs)).shape, axes);
}

static bool is_call(const Node *node) { return op_class(node->op) == CLASS_CALL; }
static bool is_while(const Node *node) { return node->op == OP_WHILE; }

static bool is_invariant(const Hoister *h, const Node *node) {
    for (int i = 0; i < node->arg_count; i++)
        if (!h->outside[node->args[i]]) return false;
    /* An inner while need not end, if the program never comes to it. */
    return !node_has(node, is_call) && (h->l->loop->attrs->length > 0 || !node_has(node, is_while));
}

/* Views are free where they are, and cheap work is better redone than stored in more bytes than it reads. */
static void place_invariant(const Hoister *h, Id id) {
    const Node *node = node_at(h->old, id);
    h->outside[id] = copy_through(h->l->g, h->old, id, h->outside);
    if (has_several_results(node->op)) return;
    int64_t bytes = type_bytes(node->dtype, node->shape), read = 0;
    for (int i = 0; i < node->arg_count; i++)
        read = MIN(read + h->read_bytes[node->args[i]], MAX_ARRAY_BYTES);
    bool cheap =
        (is_elementwise(node->op) || op_class(node->op) == CLASS_VIEW) && op_info[node->op].cost < COSTLY;
    bool stays = !node->arg_count || (cheap && (bytes > read || !op_info[node->op].cost));
    h->inside[id] = stays ? copy_through(h->l->body, h->old, id, h->inside) : import(h->l, h->outside[id]);
    h->read_bytes[id] = node->op == OP_CONSTANT || !stays ? bytes : read;
}

/* Factors the matrix before the loop, which then only substitutes. */
static Id solve_by_factors(const Hoister *h, const Node *solve) {
    Graph *g = h->l->g, *body = h->l->body;
    adopt_origin(g, solve);
    adopt_origin(body, solve);
    Id lu = ir_op(g, OP_LU, h->outside[solve->args[0]]), factors = import(h->l, ir_result(g, lu, 0));
    Id rows = import(h->l, lu_permutation(g, ir_result(g, lu, 1), row_count(solve->shape)));
    Id x = ir_gather(body, h->inside[solve->args[1]], &rows, 1, solve->shape->rank - 2,
                     XJ_SHAPE(1, column_count(solve->shape)));
    x = matrix_solve_triangular(body, factors, ir_reshape(body, x, *solve->shape), true, true);
    return matrix_solve_triangular(body, factors, x, false, false);
}

static Hoister hoist(LoopDraft *l, const Graph *old, const Id *outside, const Id *inside) {
    int count = old->nodes.count;
    Hoister h = {l, old, NEW(l->scratch, Id, count), NEW(l->scratch, Id, count),
                 NEW(l->scratch, int64_t, count)};
    FOR_NODES(id, old) {
        const Node *node = node_at(old, id);
        if (node->op == OP_INPUT) {
            h.outside[id] = outside[node->attrs->index];
            h.inside[id] = inside[node->attrs->index];
            h.read_bytes[id] = type_bytes(node->dtype, node->shape);
        } else if (is_invariant(&h, node)) {
            place_invariant(&h, id);
        } else if (node->op == OP_SOLVE && h.outside[node->args[0]] &&
                   row_count(node->shape) > MAX_WHOLE_SOLVE && shape_size(node->shape)) {
            h.inside[id] = solve_by_factors(&h, node);
        } else {
            h.inside[id] = copy_through(l->body, old, id, h.inside);
        }
    }
    return h;
}

static void rebuild(LoopDraft *l) {
    const Attrs *attrs = l->loop->attrs;
    const Graph *old = l->old;
    Id *outside = NEW(l->scratch, Id, old->inputs.count), *inside = NEW(l->scratch, Id, old->inputs.count);
    for (int i = 0; i < old->inputs.count; i++) {
        PortKind kind = port_kind(attrs, i);
        if (kind == PORT_ROW)
            outside[i] = repeated_row(l->g, l->args[i]);
        else if (kind == PORT_CONSTANT || old->outputs.at[i].id == old->inputs.at[i].id)
            outside[i] = l->args[i];
        inside[i] = outside[i] ? import(l, outside[i]) : l->made[old->inputs.at[i].id];
    }
    if (attrs->test) l->test = hoist(l, attrs->test, outside, inside).inside[attrs->test->outputs.at[0].id];
    Hoister h = hoist(l, old, outside, inside);
    l->made = h.inside;
    draft_close(l);
    for (int i = 0; i < attrs->carries; i++) l->results[i] = outside[i] ?: l->results[i];
    for (int i = attrs->carries; i < old->outputs.count; i++) {
        Id row = old->outputs.at[i].id;
        if (h.outside[row])
            l->results[i] = ir_stretch(l->g, h.outside[row], attrs->length);
        else if (node_at(old, row)->op == OP_INPUT && node_at(old, row)->attrs->index >= attrs->carries)
            l->results[i] = l->args[node_at(old, row)->attrs->index];
    }
}

const Graph *hoist_invariants(Arena *arena, const Graph *g) { return rebuild_loops(arena, g, rebuild); }
