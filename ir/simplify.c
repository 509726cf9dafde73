/* Rewrites that keep every bit of every value. Operands are already simple when a node is met, so a rule
 * looks one node back, and makes its replacement through `add` to have that simplified in turn. */
#include "ir/digits.h"
#include "ir/interpret.h"
#include "ir/transform.h"

#include <math.h>
#include <string.h>

enum {
    MAX_FOLDED = 64, /* elements: enough for keys, indices and coefficients; beyond it a kernel is quicker */
    MAX_PIECES = 32, /* of one concatenate */
    MAX_DEPTH = 16,  /* of rewrites within rewrites, which keeps the pass linear */
};

typedef struct {
    Arena *arena;
    Graph *g;
    int depth;
    Map inlined; /* the results of each cond whose condition is known */
} Simplifier;

static Id add(Simplifier *s, Op op, const Id *args, int count, const Attrs *attrs);

static Id add_view(Simplifier *s, Op op, Id x, Attrs attrs) { return add(s, op, &x, 1, &attrs); }

/* The scalar that every element of `x` repeats, or 0. */
static Id repeated_scalar(const Graph *g, Id x) {
    if (node_at(g, x)->op == OP_BROADCAST) x = node_at(g, x)->args[0];
    return shape_of(g, x)->rank == 0 ? x : 0;
}

/* ---- Folding ---- */

/* A constant whose elements are all alike becomes a broadcast scalar. */
static Id make_constant(Graph *g, Type type, const void *data) {
    int64_t bytes = type_bytes(type.dtype, &type.shape), element = dtype_bytes(type.dtype);
    if (!bytes || memcmp(data, (const char *)data + element, bytes - element) != 0)
        return ir_constant(g, type, data);
    return ir_splat(g, type, bits_load(type.dtype, data, 0));
}

static bool is_known(const Graph *g, Id x) {
    const Node *node = node_at(g, x);
    Op source = node->op == OP_BROADCAST ? node_at(g, node->args[0])->op : node->op;
    return (source == OP_CONSTANT || source == OP_IOTA) && shape_size(node->shape) <= MAX_FOLDED;
}

/* The elements of a node whose operands are known. */
static const void *elements_of(Arena *arena, const Graph *g, Id id) {
    const Node *node = node_at(g, id);
    const void **operands = NEW(arena, const void *, node->arg_count);
    for (int i = 0; i < node->arg_count; i++) operands[i] = elements_of(arena, g, node->args[i]);
    void *elements = arena_alloc(arena, shape_size(node->shape), dtype_bytes(node->dtype));
    interpret_node(arena, g, id, operands, elements);
    return elements;
}

static Id fold(Simplifier *s, Id id) {
    const Node *node = node_at(s->g, id);
    OpClass class = op_class(node->op);
    if ((class != CLASS_EXACT && class != CLASS_VIEW) || node->op == OP_BROADCAST) return 0;
    for (int i = 0; i < node->arg_count; i++)
        if (!is_known(s->g, node->args[i])) return 0;
    if (shape_size(node->shape) > MAX_FOLDED) return 0;
    return make_constant(s->g, type_of(s->g, id), elements_of(s->arena, s->g, id));
}

/* ---- Elementwise ops ---- */

static bool is_power_of_two(double value) { return isfinite(value) && fabs(frexp(value, &(int){0})) == 0.5; }

/* `x op constant`. With floats, x + 0 and x * 0 are not among these. */
static Id simplify_with_constant(Simplifier *s, Op op, Id x, Id constant, Bits bits) {
    DType dtype = dtype_of(s->g, x);
    bool real = is_float(dtype), zero = bits == 0, one = bits == bits_of_int(dtype, 1);
    bool all_set = bits == bits_of_int(dtype, -1);
    switch (op) {
    case OP_ADD: return bits == bits_of_real(dtype, -0.0) ? x : 0;
    case OP_SUB:
    case OP_XOR:
    case OP_SHL:
    case OP_SHR: return zero ? x : 0;
    case OP_MUL: return one ? x : zero && !real ? constant : 0;
    case OP_AND: return all_set ? x : zero ? constant : 0;
    case OP_OR: return zero ? x : all_set ? constant : 0;
    case OP_DIV: {
        double divisor = bits_as_real(dtype, bits);
        if (!real || !is_power_of_two(divisor)) return one ? x : 0;
        if (bits_as_real(dtype, bits_of_real(dtype, 1 / divisor)) * divisor != 1) return 0;
        return add(s, OP_MUL, (Id[]){x, ir_full_like(s->g, x, 1 / divisor)}, 2, NULL);
    }
    default: return 0;
    }
}

static bool commutes(Op op) {
    return op == OP_ADD || op == OP_MUL || op == OP_AND || op == OP_OR || op == OP_XOR;
}

static Id simplify_identity(Simplifier *s, const Node *node) {
    const Graph *g = s->g;
    const Id *args = node->args;
    const Node *x = node_at(g, args[0]);
    Bits bits;
    switch (node->op) {
    case OP_NEG:
    case OP_NOT: return x->op == node->op ? x->args[0] : 0;
    case OP_BITCAST: return x->op == OP_BITCAST ? add(s, OP_BITCAST, x->args, 1, node->attrs) : 0;
    case OP_CONVERT: {
        DType source = x->op == OP_CONVERT ? dtype_of(g, x->args[0]) : XJ_DTYPE_DEFAULT;
        bool widened = is_float(source) && is_float(x->dtype) && dtype_bytes(source) < dtype_bytes(x->dtype);
        return widened ? add(s, OP_CONVERT, x->args, 1, node->attrs) : 0;
    }
    case OP_SELECT:
        if (ir_is_splat(g, args[0], &bits)) return args[bits ? 1 : 2];
        return args[1] == args[2] ? args[1] : 0;
    default:
        if (node->arg_count != 2) return 0;
        if (ir_is_splat(g, args[1], &bits))
            return simplify_with_constant(s, node->op, args[0], args[1], bits);
        if (!commutes(node->op) || !ir_is_splat(g, args[0], &bits)) return 0;
        return simplify_with_constant(s, node->op, args[1], args[0], bits);
    }
}

/* Where each operand is broadcast along the same axes, or is a scalar, the op can come first. */
static Id hoist_over_broadcasts(Simplifier *s, const Node *node) {
    const Node *widest = NULL;
    Id narrow[4];
    for (int i = 0; i < node->arg_count; i++) {
        const Node *arg = node_at(s->g, node->args[i]);
        if (arg->op != OP_BROADCAST) return 0;
        if (widest && widest->attrs->axes.rank && arg->attrs->axes.rank && arg->attrs != widest->attrs)
            return 0;
        if (!widest || arg->attrs->axes.rank) widest = arg;
        narrow[i] = arg->args[0];
    }
    REQUIRE(widest);
    for (int i = 0; i < node->arg_count; i++)
        if (shape_of(s->g, narrow[i])->rank == 0)
            narrow[i] = ir_broadcast_to(s->g, narrow[i], *shape_of(s->g, widest->args[0]));
    return add_view(s, OP_BROADCAST, add(s, node->op, narrow, node->arg_count, node->attrs), *widest->attrs);
}

/* ---- Views ---- */

static bool is_ascending(const Shape *list) {
    for (int i = 1; i < list->rank; i++)
        if (list->dims[i - 1] > list->dims[i]) return false;
    return true;
}

static Id simplify_transpose(Simplifier *s, const Node *node, const Node *x) {
    const Shape *axes = &node->attrs->axes;
    if (x->op == OP_TRANSPOSE)
        return add_view(s, OP_TRANSPOSE, x->args[0], (Attrs){.axes = shape_pick(&x->attrs->axes, axes)});
    Digits order = digits_of(shape_size(node->shape), 1); /* reshapes may lie between it and its inverse */
    const Node *view = node;
    for (int depth = 0; depth < MAX_DEPTH && (view->op == OP_TRANSPOSE || view->op == OP_RESHAPE); depth++) {
        order = digits_of_operand(view, &order);
        if (!order.lost && order.extents.rank < 2)
            return add_view(s, OP_RESHAPE, view->args[0], (Attrs){.shape = *node->shape});
        view = node_at(s->g, view->args[0]);
    }
    if (x->op != OP_BROADCAST) return 0;
    Attrs spread = {.shape = *node->shape};
    for (int i = 0; i < x->attrs->axes.rank; i++)
        shape_push(&spread.axes, shape_find(axes, x->attrs->axes.dims[i]));
    return is_ascending(&spread.axes) ? add_view(s, OP_BROADCAST, x->args[0], spread) : 0;
}

static Id simplify_slice(Simplifier *s, const Node *node, const Node *x) {
    Attrs attrs = *node->attrs;
    if (x->op == OP_SLICE) {
        for (int i = 0; i < attrs.shape.rank; i++) {
            attrs.starts.dims[i] = x->attrs->starts.dims[i] + attrs.starts.dims[i] * x->attrs->steps.dims[i];
            attrs.steps.dims[i] *= x->attrs->steps.dims[i];
        }
        return add_view(s, OP_SLICE, x->args[0], attrs);
    }
    int axis = x->attrs->axis;
    for (int i = 0; x->op == OP_CONCATENATE && i < x->arg_count; i++) {
        int64_t first = attrs.starts.dims[axis],
                last = first + (attrs.shape.dims[axis] - 1) * attrs.steps.dims[axis];
        int64_t length = shape_of(s->g, x->args[i])->dims[axis];
        if (MIN(first, last) >= 0 && MAX(first, last) < length)
            return add_view(s, OP_SLICE, x->args[i], attrs);
        attrs.starts.dims[axis] -= length;
    }
    return 0;
}

/* Drops empty pieces, and joins many pieces as a tree. */
static Id simplify_concatenate(Simplifier *s, const Node *node) {
    Ids pieces = {0}, groups = {0};
    for (int i = 0; i < node->arg_count; i++)
        if (shape_size(shape_of(s->g, node->args[i]))) PUSH(s->arena, pieces, node->args[i]);
    if (pieces.count <= MAX_PIECES)
        return pieces.count < node->arg_count ? add(s, OP_CONCATENATE, pieces.at, pieces.count, node->attrs)
                                              : 0;
    for (int i = 0; i < pieces.count; i += MAX_PIECES)
        PUSH(s->arena, groups,
             add(s, OP_CONCATENATE, pieces.at + i, MIN(MAX_PIECES, pieces.count - i), node->attrs));
    return add(s, OP_CONCATENATE, groups.at, groups.count, node->attrs);
}

static Id simplify_view(Simplifier *s, const Node *node) {
    Graph *g = s->g;
    const Node *x = node_at(g, node->args[0]);
    if (node->op == OP_CONCATENATE) return simplify_concatenate(s, node);
    if (node->op == OP_PAD) return shape_size(x->shape) ? 0 : ir_broadcast_to(g, node->args[1], *node->shape);
    Id scalar = repeated_scalar(g, node->args[0]);
    if (scalar) return ir_broadcast_to(g, scalar, *node->shape);
    Attrs attrs = {.shape = *node->shape};
    switch (node->op) {
    case OP_RESHAPE: return x->op == OP_RESHAPE ? add_view(s, OP_RESHAPE, x->args[0], attrs) : 0;
    case OP_TRANSPOSE: return simplify_transpose(s, node, x);
    case OP_SLICE: return simplify_slice(s, node, x);
    case OP_BROADCAST:
        if (x->op != OP_BROADCAST)
            return shape_size(x->shape) == shape_size(node->shape)
                       ? add_view(s, OP_RESHAPE, node->args[0], attrs)
                       : 0;
        attrs.axes = shape_pick(&node->attrs->axes, &x->attrs->axes);
        return add_view(s, OP_BROADCAST, x->args[0], attrs);
    default: return 0;
    }
}

/* ---- The pass ---- */

static Id simplify_node(Graph *to, const Graph *from, Id id, const Id *args, void *context);

/* A result of a scan that never runs, or of a cond whose condition is known. */
static Id simplify_result(Simplifier *s, const Node *node) {
    Graph *g = s->g;
    const Node *source = node_at(g, node->args[0]);
    Bits holds;
    if (source->op == OP_SCAN && source->attrs->length == 0) return source->args[node->attrs->index];
    if (source->op != OP_COND || has_effects(g, node->args[0]) || !ir_is_splat(g, source->args[0], &holds))
        return 0;
    uintptr_t key[2] = {(uintptr_t)g, node->args[0]};
    Id *results = *(Id **)map_slot(s->arena, &s->inlined, key, sizeof key);
    if (!results) {
        Subgraph branch = holds ? source->attrs->body : source->attrs->otherwise;
        results = NEW(s->arena, Id, branch->outputs.count);
        replay(g, branch, source->args + 1, results, simplify_node, s);
        *(Id **)map_slot(s->arena, &s->inlined, key, sizeof key) = results;
    }
    return results[node->attrs->index];
}

/* Something simpler that stands for the node, or 0. */
static Id replacement(Simplifier *s, Id id) {
    Graph *g = s->g;
    const Node *node = node_at(g, id);
    if (has_several_results(node->op) || node->op == OP_INPUT) return 0;
    if (!shape_size(node->shape)) return ir_constant(g, type_of(g, id), NULL);
    if (involves_complex(g, node)) return 0;
    Id found = fold(s, id);
    if (found) return found;
    if (op_class(node->op) == CLASS_VIEW) return simplify_view(s, node);
    if (is_elementwise(node->op)) {
        found = simplify_identity(s, node);
        return found ? found : hoist_over_broadcasts(s, node);
    }
    switch (node->op) {
    case OP_CONSTANT: return node->shape->rank ? make_constant(g, type_of(g, id), node->attrs->data) : 0;
    case OP_STOP_GRADIENT: return node->args[0];
    case OP_RESULT: return simplify_result(s, node);
    case OP_SCATTER: return shape_size(shape_of(g, node->args[1])) ? 0 : node->args[0];
    case OP_REDUCE:
    case OP_DOT:
        if (shape_size(shape_of(g, node->args[0]))) return 0;
        return ir_splat(g, type_of(g, id), combine_identity(node->attrs->combine, node->dtype));
    default: return 0;
    }
}

static Id add(Simplifier *s, Op op, const Id *args, int count, const Attrs *attrs) {
    Id id = graph_add(s->g, op, args, count, attrs);
    if (s->depth >= MAX_DEPTH || (count && id == args[0])) return id;
    s->depth++;
    Id simpler = replacement(s, id);
    s->depth--;
    return simpler ? simpler : id;
}

static Id simplify_node(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    Simplifier *s = context;
    const Node *node = node_at(from, id);
    s->g = to;
    return add(s, node->op, args, node->arg_count, node->attrs);
}

Graph *simplify(Arena *arena, const Graph *g) {
    Arena *scratch = arena_new(arena);
    Graph *simple = prune(arena, rewrite(scratch, g, simplify_node, &(Simplifier){.arena = scratch}));
    arena_free(scratch);
    return simple;
}
