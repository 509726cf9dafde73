/* What each fusible primitive is, as values of a kernel. Views only rewrite coordinates. Under a pad or a
 * concatenate these may lie outside the operand: its value there is never chosen, and no op traps. */
#include "codegen/fusion/draft.h"
#include "ir/linalg.h"

/* How far an integer array is followed, in the hope that it is only index arithmetic. */
enum { AFFINE_DEPTH = 8 };

Ref request(Fuser *f, const Request *by, Id id, const Coordinates *at) {
    Draft *d = by->draft;
    const Node *n = node_at(f->graph, id);
    Bits bits;
    if (ir_is_splat(f->graph, id, &bits)) return value_constant(d->kernel, n->dtype, bits);
    Coordinates own = *at;
    for (int i = 0; i < own.rank; i++)
        if (n->shape->dims[i] == 1) own.at[i] = index_constant(d->kernel, 0);
    Ref value = kernel_add(d->kernel,
                           (Value){VALUE_REQUEST, n->dtype, .number = id, .count = own.rank, .args = own.at});

    int64_t *known = map_slot(f->arena, &f->requests, (int[]){d->priority, value}, 2 * sizeof(int));
    if (!*known) {
        Request *r = NEW(f->arena, Request, 1);
        *r = (Request){f->facts[id].requests, d, value, 0, by->user};
        f->facts[id].requests = r;
        f->facts[id].request_count++;
        d->pending++;
        *known = (intptr_t)r;
    }
    ((Request *)(intptr_t)*known)->context |= by->context; // NOLINT(performance-no-int-to-ptr)
    return value;
}

/* Takes the axes in the smallest groups of equal size, so that a coordinate that strays disturbs
 * no others. */
static Coordinates through_reshape(Kernel *k, const Coordinates *at, const Shape *from, const Shape *to) {
    Coordinates c = {0};
    for (int first = 0, end = 0; c.rank < to->rank; first = end) {
        int last = c.rank + 1;
        int64_t wanted = to->dims[c.rank], given = 1;
        while (given != wanted) {
            if (given < wanted)
                given *= from->dims[end++];
            else
                wanted *= to->dims[last++];
        }
        Shape group = shape_range(from, first, end), parts = shape_range(to, c.rank, last);
        Coordinates some = index_unflatten(k, index_flatten(k, at->at + first, &group), &parts);
        for (int i = 0; i < some.rank; i++) c.at[c.rank++] = some.at[i];
    }
    return c;
}

/* The operand's coordinates, for a view that has just one. */
static Coordinates through_view(Kernel *k, const Graph *g, const Node *n, const Coordinates *at) {
    const Attrs *a = n->attrs;
    const Shape *operand = shape_of(g, n->args[0]);
    if (n->op == OP_RESHAPE) return through_reshape(k, at, n->shape, operand);
    Coordinates c = {operand->rank, {0}};
    for (int i = 0; i < c.rank; i++) {
        if (n->op == OP_BROADCAST)
            c.at[i] = at->at[a->axes.dims[i]];
        else if (n->op == OP_TRANSPOSE)
            c.at[a->axes.dims[i]] = at->at[i];
        else
            c.at[i] = index_affine(k, at->at[i], a->steps.dims[i], a->starts.dims[i]);
    }
    return c;
}

static Index affine_op(Kernel *k, Op op, Index x, Index y) {
    if (op == OP_ADD || op == OP_SUB)
        return index_sum(k, 0, (Index[]){x, y}, (int64_t[]){1, op == OP_ADD ? 1 : -1}, 2);
    if (op == OP_MUL && !value_at(k, x)->count) return index_affine(k, y, value_at(k, x)->number, 0);
    if (value_at(k, y)->count) return 0;
    int64_t number = value_at(k, y)->number;
    if (op == OP_SHR)
        return affine_op(k, OP_DIV, x,
                         index_constant(k, number < 0 || number > 62 ? 0 : INT64_C(1) << number));
    if (op == OP_MUL) return index_affine(k, x, number, 0);
    if (number <= 0 || value_at(k, x)->min < 0) return 0;
    return op == OP_DIV ? index_div(k, x, number) : index_mod(k, x, number);
}

/* An element of an integer node as an index, if it is made of iotas and constants and never wraps; or 0. */
static Index as_index(Kernel *k, const Graph *g, Id id, const Coordinates *at, int depth) {
    const Node *n = node_at(g, id);
    if (!is_integer(n->dtype) || depth > AFFINE_DEPTH) return 0;
    Index index = 0;
    Bits bits;
    if (ir_is_splat(g, id, &bits)) {
        index = index_constant(k, bits_as_int(n->dtype, bits));
    } else if (n->op == OP_IOTA) {
        index = at->at[n->attrs->axis];
    } else if (n->op == OP_CONVERT) {
        index = as_index(k, g, n->args[0], at, depth + 1);
    } else if (op_class(n->op) == CLASS_VIEW && n->arg_count == 1 && n->op != OP_CONCATENATE) {
        Coordinates inner = through_view(k, g, n, at);
        index = as_index(k, g, n->args[0], &inner, depth + 1);
    } else if (n->op == OP_ADD || n->op == OP_SUB || n->op == OP_MUL || n->op == OP_DIV || n->op == OP_REM ||
               n->op == OP_SHR) {
        Index x = as_index(k, g, n->args[0], at, depth + 1),
              y = x ? as_index(k, g, n->args[1], at, depth + 1) : 0;
        if (y) index = affine_op(k, n->op, x, y);
    }
    int64_t most = (INT64_C(1) << (8 * MIN(dtype_bytes(n->dtype), 4) - 1)) - 1;
    const Value *sum = value_at(k, index);
    return sum->max <= most && sum->min >= (is_signed(n->dtype) ? -most : 0) ? index : 0;
}

/* Whether an index is known to be in [0, last], having been clamped already. */
static bool is_clamped(const Graph *g, Id index, int64_t last) {
    const Node *upper = node_at(g, index), *lower = upper->op == OP_MIN ? node_at(g, upper->args[0]) : upper;
    Bits most, least;
    return lower != upper && lower->op == OP_MAX && ir_is_splat(g, upper->args[1], &most) &&
           most <= (Bits)last && bits_as_int(upper->dtype, most) >= 0 &&
           ir_is_splat(g, lower->args[1], &least) && !least;
}

static Ref both(Kernel *k, Ref a, Ref b) {
    return value_op(k, OP_AND, XJ_BOOL, XJ_MATH_DEFAULT, (Ref[]){a, b});
}

/* Where a window of a gather or a scatter starts, once moved inside the array. If it may have to move,
 * `inside` (unless NULL) is joined with whether it stays. */
static Index window_start(Fuser *f, const Request *r, Id index, const Coordinates *which, int64_t last,
                          Ref *inside) {
    Kernel *k = r->draft->kernel;
    if (!last && !inside) return index_constant(k, 0);
    Index start = as_index(k, f->graph, index, which, 0);
    if (start && value_at(k, start)->min >= 0 && value_at(k, start)->max <= last) return start;
    Ref given = request(f, r, index, which);
    start = index_clamp(k, given, last);
    if (inside && !is_clamped(f->graph, index, last)) {
        Ref moved = value_number(k, dtype_of(f->graph, index), start);
        *inside = both(k, *inside, value_op(k, OP_EQ, XJ_BOOL, XJ_MATH_DEFAULT, (Ref[]){given, moved}));
    }
    return start;
}

/* The operand's coordinates for `at` among the windows, [B.., I.., W..], of a gather or a scatter. */
static Coordinates through_window(Fuser *f, const Request *r, const Node *n, const Shape *windows,
                                  const Coordinates *at, Ref *inside) {
    const Shape *operand = shape_of(f->graph, n->args[0]);
    int batch = n->attrs->batch, first_index = n->op == OP_SCATTER ? 2 : 1;
    Coordinates which = *at, from = *at;
    which.rank = at->rank - (operand->rank - batch);
    from.rank = operand->rank;
    for (int i = 0; batch + i < operand->rank; i++) {
        from.at[batch + i] = at->at[which.rank + i];
        if (first_index + i >= n->arg_count) continue;
        int64_t last = operand->dims[batch + i] - windows->dims[which.rank + i];
        from.at[batch + i] =
            index_add(r->draft->kernel, window_start(f, r, n->args[first_index + i], &which, last, inside),
                      from.at[batch + i]);
    }
    return from;
}

/* `old` joined with `update`, or `old` where a window is dropped. */
static Ref join_update(Kernel *k, const Node *scatter, Ref inside, Ref old, Ref update) {
    Op op = combine_op(scatter->attrs->combine);
    if (op) update = value_op(k, op, scatter->dtype, XJ_MATH_DEFAULT, (Ref[]){old, update});
    return value_at(k, inside)->kind == VALUE_CONSTANT
               ? value_choice(k, inside, update, old)
               : value_op(k, OP_SELECT, scatter->dtype, XJ_MATH_DEFAULT, (Ref[]){inside, update, old});
}

/* A window that is dropped stores what it finds, so no store needs a condition. */
Store expand_update(Fuser *f, const Request *r, Id id) {
    Kernel *k = r->draft->kernel;
    const Node *n = node_at(f->graph, id);
    Coordinates at = coordinates_of(r);
    Ref inside = value_constant(k, XJ_BOOL, true);
    Index place =
        index_flatten(k, through_window(f, r, n, shape_of(f->graph, n->args[1]), &at, &inside).at, n->shape);
    Ref old = value_load(k, n->dtype, (BufferId)id, shape_size(n->shape), place);
    return (Store){(BufferId)id, place, join_update(k, n, inside, old, request(f, r, n->args[1], &at))};
}

static bool is_always(const Kernel *k, Ref test, bool truth) {
    return value_at(k, test)->kind == VALUE_CONSTANT && value_at(k, test)->number == truth;
}

static Ref expand_pad(Fuser *f, const Request *r, const Node *n, const Coordinates *at) {
    Kernel *k = r->draft->kernel;
    const Shape *operand = shape_of(f->graph, n->args[0]);
    Ref filler = request(f, r, n->args[1], &(Coordinates){0});
    if (!shape_size(operand)) return filler;
    Ref inside = value_constant(k, XJ_BOOL, true);
    Coordinates from = *at;
    for (int i = 0; i < at->rank; i++) {
        if (operand->dims[i] == n->shape->dims[i]) continue;
        int64_t step = n->attrs->steps.dims[i];
        Index offset = index_affine(k, at->at[i], 1, -n->attrs->starts.dims[i]);
        inside = both(k, inside, value_within(k, offset, (operand->dims[i] - 1) * step + 1));
        inside = both(k, inside, value_within(k, index_mod(k, offset, step), 1));
        from.at[i] = index_div(k, offset, step);
    }
    return is_always(k, inside, false) ? filler
                                       : value_choice(k, inside, request(f, r, n->args[0], &from), filler);
}

/* A balanced tree of choices among `count` pieces, whose first element is at position 0. */
static Ref expand_pieces(Fuser *f, const Request *r, const Id *pieces, int count, int axis, Coordinates at) {
    if (count == 1) return request(f, r, pieces[0], &at);
    Kernel *k = r->draft->kernel;
    int half = count / 2;
    int64_t lengths[2] = {0};
    for (int i = 0; i < count; i++) lengths[i >= half] += shape_of(f->graph, pieces[i])->dims[axis];
    Ref in_first = value_within(k, at.at[axis], lengths[0]), first = 0;
    if (lengths[0] && (!lengths[1] || !is_always(k, in_first, false)))
        first = expand_pieces(f, r, pieces, half, axis, at);
    if (first && (!lengths[1] || is_always(k, in_first, true))) return first;
    at.at[axis] = index_affine(k, at.at[axis], 1, -lengths[0]);
    Ref second = expand_pieces(f, r, pieces + half, count - half, axis, at);
    return first ? value_choice(k, in_first, first, second) : second;
}

/* The type in which a reduction combines its elements. */
static DType working_dtype(const Graph *g, const Node *n) {
    DType dtype = accumulator_dtype(n->op == OP_DOT ? n->dtype : dtype_of(g, n->args[0]));
    return dtype == XJ_BOOL && is_arg_reduce(n->attrs->combine) ? XJ_U8 : dtype;
}

/* The element of operand `side` that the result at `at` takes at `position` along its reduction. */
static Ref request_term(Fuser *f, const Request *r, Id id, const Coordinates *at, int side, Index position) {
    const Node *n = node_at(f->graph, id);
    Coordinates from = *at;
    if (n->op != OP_REDUCE) {
        from.at[at->rank - 1 - side] = position;
    } else {
        Shape reduced = reduced_shape(f->graph, id);
        Coordinates along = index_unflatten(r->draft->kernel, position, &reduced);
        from.rank += along.rank;
        for (int i = 0, taken = 0; i < from.rank; i++)
            from.at[i] = shape_find(&n->attrs->axes, i) >= 0 ? along.at[taken++] : at->at[i - taken];
    }
    return request(f, r, n->args[side], &from);
}

static Ref expand_short_reduction(Fuser *f, const Request *r, Id id, const Coordinates *at) {
    Kernel *k = r->draft->kernel;
    const Node *n = node_at(f->graph, id);
    if (is_arg_reduce(n->attrs->combine)) return value_constant(k, XJ_I32, 0); /* of one element */
    DType dtype = working_dtype(f->graph, n);
    Combine combine = n->op == OP_DOT ? COMBINE_SUM : n->attrs->combine;
    Ref total = value_constant(k, dtype, combine_identity(combine, dtype));
    for (int64_t i = 0; i < reduction_length(f->graph, id); i++) {
        Ref terms[3] = {0};
        for (int side = 0; side < n->arg_count; side++)
            terms[side] = value_convert(k, request_term(f, r, id, at, side, index_constant(k, i)), dtype);
        terms[n->arg_count] = total;
        if (n->op == OP_DOT && is_float(dtype)) {
            total = value_op(k, OP_FMA, dtype, XJ_MATH_DEFAULT, terms);
            continue;
        }
        Ref term = n->op == OP_DOT ? value_op(k, OP_MUL, dtype, XJ_MATH_DEFAULT, terms) : terms[0];
        total = value_op(k, combine_op(combine), dtype, XJ_MATH_DEFAULT, (Ref[]){total, term});
    }
    return total;
}

static Ref expand_reduction(Fuser *f, const Request *r, Id id, const Coordinates *at) {
    if (!rows_allow(f, r, id)) return expand_short_reduction(f, r, id, at);
    Kernel *k = r->draft->kernel;
    const Node *n = node_at(f->graph, id);
    Shape reduced = reduced_shape(f->graph, id);
    rows_claim(f, r, id);
    AxisSet loop = rows_loop(r->draft, &reduced);
    Request inside = *r;
    inside.context = k->rows | loop;
    Index position = index_over(k, loop);
    Ref terms[2] = {0};
    for (int side = 0; side < n->arg_count; side++)
        terms[side] =
            value_convert(k, request_term(f, &inside, id, at, side, position), working_dtype(f->graph, n));
    if (is_arg_reduce(n->attrs->combine)) terms[1] = value_number(k, XJ_I32, position);
    return value_reduce(k, n->op == OP_DOT ? COMBINE_SUM : n->attrs->combine, loop, terms[0], terms[1]);
}

Ref value_dot(Kernel *k, const Node *product, int axis, const Ref *terms) {
    return kernel_add(k, (Value){VALUE_DOT, accumulator_dtype(product->attrs->dtype),
                                 .number = product->policy.precision, .over = axis_bit(axis), .count = 2,
                                 .args = terms});
}

/* The product's element at `at`, summed along `axis`, in the loops of `context`. */
static Ref sum_along(Fuser *f, Request r, Id id, const Coordinates *at, int axis, AxisSet context) {
    Kernel *k = r.draft->kernel;
    r.context = context;
    Ref terms[2];
    for (int side = 0; side < 2; side++) terms[side] = request_term(f, &r, id, at, side, index_axis(k, axis));
    return value_dot(k, node_at(f->graph, id), axis, terms);
}

static Ref expand_scores(Fuser *f, const Request *r, Id id, const Coordinates *at) {
    int axis = kernel_add_axis(r->draft->kernel, reduction_length(f->graph, id));
    return sum_along(f, *r, id, at, axis, r->context | axis_bit(axis));
}

static Ref expand_dot(Fuser *f, const Request *r, Id id) {
    Kernel *k = r->draft->kernel;
    dot_claim(f, r, id);
    int first = r->draft->dot_axes;
    Shape batch = batch_shape(shape_of(f->graph, id));
    Coordinates at = index_unflatten(k, index_axis(k, first + DOT_BATCH), &batch);
    at.at[at.rank++] = index_axis(k, first + DOT_M);
    at.at[at.rank++] = index_axis(k, first + DOT_N);
    return sum_along(f, *r, id, &at, first + DOT_K, (axis_bit(DOT_AXES) - 1) << first);
}

static Ref expand(Fuser *f, const Request *r, Id id) {
    Kernel *k = r->draft->kernel;
    const Node *n = node_at(f->graph, id);
    Coordinates at = coordinates_of(r);
    switch (n->op) {
    case OP_IOTA: return value_number(k, n->dtype, at.at[n->attrs->axis]);
    case OP_GATHER:
        return request(f, r, n->args[0], (Coordinates[]){through_window(f, r, n, n->shape, &at, NULL)});
    case OP_PAD: return expand_pad(f, r, n, &at);
    case OP_CONCATENATE: return expand_pieces(f, r, n->args, n->arg_count, n->attrs->axis, at);
    case OP_SCORES: return value_convert(k, expand_scores(f, r, id, &at), n->dtype);
    case OP_REDUCE:
    case OP_DOT:
        return value_convert(k, is_tiled_dot(f, id) ? expand_dot(f, r, id) : expand_reduction(f, r, id, &at),
                             n->dtype);
    default: break;
    }
    /* JAX counts random bits in 64-bit arithmetic on positions, which mostly folds away. */
    Index number = n->op == OP_CONVERT && !f->facts[id].source && dtype_of(f->graph, n->args[0]) == XJ_U64
                       ? as_index(k, f->graph, id, &at, 0)
                       : 0;
    if (number) return value_number(k, n->dtype, number);
    if (op_class(n->op) == CLASS_VIEW) at = through_view(k, f->graph, n, &at);
    Ref args[4] = {0};
    for (int i = 0; i < n->arg_count; i++) args[i] = request(f, r, n->args[i], &at);
    return is_elementwise(n->op) ? value_op(k, n->op, n->dtype, n->policy.math, args) : args[0];
}

void answer_inline(Fuser *f, const Request *r, Id id) {
    Draft *d = r->draft;
    Op op = node_at(f->graph, id)->op;
    Request by = *r;
    by.user = op_class(op) == CLASS_VIEW && r->user ? r->user : id;
    Ref answer = expand(f, &by, id);
    d->kernel->values.at[r->value].answer = answer;
    d->pending--;
    d->weight += op_info[op].cost;
    Ids *nodes = &d->group.nodes;
    if (op_class(op) != CLASS_LEAF && (!nodes->count || nodes->at[nodes->count - 1] != id))
        PUSH(f->arena, *nodes, id);
}

void answer_by_loading(Fuser *f, const Request *r, Id id) {
    Kernel *k = r->draft->kernel;
    const Node *n = node_at(f->graph, id);
    Index position = index_flatten(k, coordinates_of(r).at, n->shape);
    Ref answer = value_load(k, n->dtype, (BufferId)id, shape_size(n->shape), position);
    k->values.at[r->value].answer = answer;
}
