/* The type rules: what each primitive takes and gives. Every front end's input ends up here, so a rule
 * trusts nothing about its attributes. */
#include "ir/linalg.h"
#include "ir/windows.h"

#include <inttypes.h>

/* A node that is not yet in its graph. */
typedef struct {
    const Graph *g;
    Op op;
    const Id *args;
    int count;
    const Attrs *attrs;
} NewNode;

#define NEED(draft, truth, format, ...) \
    ((truth) ? (void)0 : fail(XJ_INVALID_PROGRAM, "%s " format, op_info[(draft)->op].name, ##__VA_ARGS__))

static Type operand(const NewNode *d, int i) { return type_of(d->g, d->args[i]); }
static Phrase text_of(Type type) { return type_text(type.dtype, &type.shape); }
static Phrase operand_text(const NewNode *d, int i) { return text_of(operand(d, i)); }

static Type stacked(int64_t length, Type type) {
    return checked_type(type.dtype, shape_join(XJ_SHAPE(length), type.shape));
}

static void need_kind(const NewNode *d, int takes, DType dtype) {
    static const char *const names[] = {[INTS] = "integers",
                                        [FLOATS] = "floats",
                                        [COMPLEX] = "complex numbers",
                                        [LOGICAL] = "bools or integers",
                                        [REALS] = "integers or floats",
                                        [INEXACT] = "floats or complex numbers",
                                        [NUMBERS] = "integers or floats"};
    NEED(d, takes & dtype_set(dtype), "takes %s, not %s", names[takes], xj_dtype_name(dtype));
}

static void need_same_dtype(const NewNode *d, int i, int j) {
    NEED(d, dtype_of(d->g, d->args[i]) == dtype_of(d->g, d->args[j]),
         "needs operands of one element type, not %s and %s", operand_text(d, i).at, operand_text(d, j).at);
}

static void need_axis(const NewNode *d, int64_t axis, Type of) {
    NEED(d, axis >= 0 && axis < of.shape.rank, "names axis %" PRId64 ", which %s lacks", axis,
         text_of(of).at);
}

static void need_ascending(const NewNode *d, const Shape *axes, Type of) {
    for (int i = 0; i < axes->rank; i++) {
        need_axis(d, axes->dims[i], of);
        NEED(d, i == 0 || axes->dims[i - 1] < axes->dims[i], "needs ascending axes, not %s",
             tuple_text(axes).at);
    }
}

static bool starts_with(const Shape *shape, const Shape *prefix) {
    Shape head = shape_range(shape, 0, MIN(prefix->rank, shape->rank));
    return shape_equal(&head, prefix);
}

static void check_operands(const NewNode *d) {
    int arity = op_info[d->op].arity, count = d->count;
    NEED(d, arity < 0 || count == arity, "takes %d operand%s, not %d", arity, arity == 1 ? "" : "s", count);
    for (int i = 0; i < count; i++) {
        REQUIRE(d->args[i] > 0 && d->args[i] < (Id)d->g->nodes.count);
        const Node *arg = node_at(d->g, d->args[i]);
        bool several = has_several_results(arg->op);
        if (d->op == OP_RESULT) {
            NEED(d, several, "takes an op with several results, not %s", op_info[arg->op].name);
            continue;
        }
        NEED(d, !several, "takes arrays, but %s has several results: pick one with result",
             op_info[arg->op].name);
        need_kind(d, op_info[d->op].takes, arg->dtype);
    }
}

/* Its shape is its operands'. */
static DType elementwise_dtype(const NewNode *d) {
    const Node *last = node_at(d->g, d->args[d->count - 1]);
    DType asked = d->attrs->dtype;
    for (int i = 0; i < d->count - 1; i++) {
        NEED(d, shape_of(d->g, d->args[i]) == last->shape, "needs operands of one shape, not %s and %s",
             operand_text(d, i).at, operand_text(d, d->count - 1).at);
        if (d->op != OP_SELECT || i > 0) need_same_dtype(d, i, d->count - 1);
    }
    switch (d->op) {
    case OP_EQ:
    case OP_NE:
    case OP_LT:
    case OP_LE: return XJ_BOOL;
    case OP_SELECT:
        NEED(d, dtype_of(d->g, d->args[0]) == XJ_BOOL, "needs a bool condition, not %s",
             operand_text(d, 0).at);
        return last->dtype;
    case OP_THREEFRY0:
    case OP_THREEFRY1:
        NEED(d, last->dtype == XJ_U32, "takes u32, not %s", xj_dtype_name(last->dtype));
        return XJ_U32;
    case OP_ABS:
    case OP_REAL:
    case OP_IMAG: return real_dtype(last->dtype);
    case OP_COMPLEX:
        NEED(d, dtype_bytes(last->dtype) >= 4, "takes f32 or f64, not %s", xj_dtype_name(last->dtype));
        return complex_dtype(last->dtype);
    case OP_CONVERT: return checked_type(asked, *last->shape).dtype;
    case OP_BITCAST:
        need_kind(d, REALS, checked_type(asked, *last->shape).dtype);
        NEED(d, dtype_bytes(asked) == dtype_bytes(last->dtype), "needs types of one width, not %s and %s",
             xj_dtype_name(last->dtype), xj_dtype_name(asked));
        return asked;
    default: return last->dtype;
    }
}

/* ---- Leaves and views ---- */

static Type leaf_type(const NewNode *d) {
    Type type = checked_type(d->attrs->dtype, d->attrs->shape);
    need_kind(d, op_info[d->op].takes, type.dtype);
    if (d->op == OP_IOTA) need_axis(d, d->attrs->axis, type);
    if (d->op == OP_CONSTANT) NEED(d, d->attrs->data || !shape_size(&type.shape), "needs data");
    if (d->op == OP_INPUT) NEED(d, d->attrs->index == d->g->inputs.count, "must be a parameter");
    return type;
}

static Type reinterpret_type(const NewNode *d) {
    Type x = operand(d, 0), type = checked_type(d->attrs->dtype, d->attrs->shape);
    need_kind(d, NUMBERS, type.dtype);
    NEED(d, type_bytes(x.dtype, &x.shape) == type_bytes(type.dtype, &type.shape),
         "needs arrays of as many bytes, not %s and %s", text_of(x).at, text_of(type).at);
    return type;
}

static Type transpose_type(const NewNode *d) {
    Type x = operand(d, 0);
    const Shape *axes = &d->attrs->axes;
    NEED(d, axes->rank == x.shape.rank && axes_other_than(axes, axes->rank).rank == 0,
         "needs each axis of %s once, not %s", text_of(x).at, tuple_text(axes).at);
    return (Type){x.dtype, shape_pick(&x.shape, axes)};
}

/* A slice and a pad both lay a strided grid of `part`'s shape inside `whole`. */
static void need_grid(const NewNode *d, Type part, Type whole) {
    const Shape *starts = &d->attrs->starts, *steps = &d->attrs->steps;
    int rank = whole.shape.rank;
    bool fits = part.shape.rank == rank && starts->rank == rank && steps->rank == rank;
    for (int i = 0; fits && i < rank; i++) {
        __int128 first = starts->dims[i], last = first + (__int128)steps->dims[i] * (part.shape.dims[i] - 1);
        bool inside = MIN(first, last) >= 0 && MAX(first, last) < whole.shape.dims[i];
        fits = (part.shape.dims[i] == 0 || inside) && (d->op == OP_PAD ? steps->dims[i] > 0 : steps->dims[i]);
    }
    NEED(d, fits, "cannot fit %s inside %s with starts %s and steps %s", text_of(part).at, text_of(whole).at,
         tuple_text(starts).at, tuple_text(steps).at);
}

/* A broadcast, reshape, slice or pad, which is told its shape. */
static Type shaped_view_type(const NewNode *d) {
    Type x = operand(d, 0), type = checked_type(x.dtype, d->attrs->shape);
    if (d->op == OP_BROADCAST) {
        need_ascending(d, &d->attrs->axes, type);
        Shape kept = shape_pick(&type.shape, &d->attrs->axes);
        NEED(d, shape_equal(&kept, &x.shape), "cannot put %s on axes %s of %s", text_of(x).at,
             tuple_text(&d->attrs->axes).at, text_of(type).at);
    } else if (d->op == OP_RESHAPE) {
        NEED(d, shape_size(&x.shape) == shape_size(&type.shape),
             "cannot turn %s into %s: %" PRId64 " elements are not %" PRId64, text_of(x).at, text_of(type).at,
             shape_size(&x.shape), shape_size(&type.shape));
    } else if (d->op == OP_SLICE) {
        need_grid(d, type, x);
    } else {
        need_same_dtype(d, 0, 1);
        NEED(d, operand(d, 1).shape.rank == 0, "fills with a scalar, not %s", operand_text(d, 1).at);
        need_grid(d, x, type);
    }
    return type;
}

static Type concatenate_type(const NewNode *d) {
    NEED(d, d->count > 0, "needs at least one array");
    Type type = operand(d, 0);
    int axis = d->attrs->axis;
    need_axis(d, axis, type);
    for (int i = 1; i < d->count; i++) {
        need_same_dtype(d, 0, i);
        Shape piece = operand(d, i).shape;
        int64_t length = piece.dims[axis];
        piece.dims[axis] = type.shape.dims[axis];
        NEED(d, shape_equal(&piece, &type.shape),
             "cannot join %s and %s along axis %d: their other axes differ", operand_text(d, 0).at,
             operand_text(d, i).at, axis);
        piece.dims[axis] += length;
        type = checked_type(type.dtype, piece);
    }
    return type;
}

/* Checks the index operands, from `first` on, and the windows; gives the shape [B.., I.., W..]. */
static Shape windows_shape(const NewNode *d, int first, const Shape *sizes) {
    Type x = operand(d, 0), index = operand(d, first);
    int batch = d->attrs->batch, indexed = d->count - first;
    NEED(d, batch >= 0 && batch <= x.shape.rank - indexed, "cannot index %d axes of %s after %d batch axes",
         indexed, text_of(x).at, batch);
    Shape batches = shape_range(&x.shape, 0, batch);
    NEED(d, starts_with(&index.shape, &batches), "needs indices with the %d batch axes of %s, not %s", batch,
         text_of(x).at, text_of(index).at);
    for (int i = first; i < d->count; i++) {
        NEED(d, is_integer(operand(d, i).dtype), "needs integer indices, not %s", operand_text(d, i).at);
        NEED(d, shape_equal(shape_of(d->g, d->args[i]), &index.shape),
             "needs indices of one shape, not %s and %s", text_of(index).at, operand_text(d, i).at);
    }
    bool fits = sizes->rank == x.shape.rank - batch;
    for (int i = 0; fits && i < sizes->rank; i++) {
        int64_t size = sizes->dims[i], extent = x.shape.dims[batch + i];
        fits = i < indexed ? size >= 0 && size <= extent : size == extent;
    }
    NEED(d, fits, "cannot fit windows of %s in %s", tuple_text(sizes).at, text_of(x).at);
    return shape_join(index.shape, *sizes);
}

static Type gather_type(const NewNode *d) {
    NEED(d, d->count >= 2, "needs an array and indices");
    return checked_type(operand(d, 0).dtype, windows_shape(d, 1, &d->attrs->sizes));
}

/* ---- Ops that combine elements ---- */

static void need_combine(const NewNode *d, DType dtype) {
    Combine combine = d->attrs->combine;
    bool allowed = combine > COMBINE_NONE && combine < COMBINE_COUNT;
    NEED(d, allowed, "needs a way to combine elements, such as \"sum\"");
    if (combine == COMBINE_SET) allowed = d->op == OP_SCATTER;
    if (is_arg_reduce(combine)) allowed = d->op == OP_REDUCE;
    NEED(d, allowed, "cannot combine by \"%s\"", combine_name(combine));
    if (combine != COMBINE_SET) need_kind(d, op_info[combine_op(combine)].takes, dtype);
    if (d->op == OP_SCATTER) allowed = combine != COMBINE_MIN && combine != COMBINE_MAX;
    if (d->op == OP_ALL_REDUCE) allowed = combine == COMBINE_SUM;
    NEED(d, !is_complex(dtype) || (allowed && !is_arg_reduce(combine)),
         "cannot take the %s of complex numbers: use their abs, or their real parts", combine_name(combine));
}

static Type scatter_type(const NewNode *d) {
    NEED(d, d->count >= 3, "needs an array, updates and indices");
    Type x = operand(d, 0), updates = operand(d, 1), index = operand(d, 2);
    need_same_dtype(d, 0, 1);
    need_combine(d, x.dtype);
    NEED(d, starts_with(&updates.shape, &index.shape), "needs a window for each index, but has %s for %s",
         text_of(updates).at, text_of(index).at);
    Shape sizes = shape_range(&updates.shape, index.shape.rank, updates.shape.rank);
    windows_shape(d, 2, &sizes);
    return x;
}

static void need_i32_positions(const NewNode *d, int64_t extent) {
    if (extent > INT64_C(1) << 31)
        fail(XJ_LIMIT_EXCEEDED,
             "%s gives i32 positions, and an axis of %" PRId64 " passes their limit of 2^31",
             d->op == OP_REDUCE ? combine_name(d->attrs->combine) : "argsort", extent);
}

static Type reduce_type(const NewNode *d) {
    Type x = operand(d, 0);
    const Shape *axes = &d->attrs->axes;
    need_combine(d, x.dtype);
    need_ascending(d, axes, x);
    if (is_arg_reduce(d->attrs->combine)) {
        NEED(d, axes->rank == 1 && x.shape.dims[axes->dims[0]] > 0,
             "by %s needs one axis that is not empty, not axes %s of %s", combine_name(d->attrs->combine),
             tuple_text(axes).at, text_of(x).at);
        need_i32_positions(d, x.shape.dims[axes->dims[0]]);
        x.dtype = XJ_I32;
    }
    return checked_type(x.dtype, without_axes(&x.shape, *axes));
}

static Type argsort_type(const NewNode *d) {
    Shape shape = operand(d, 0).shape;
    int64_t length = d->attrs->length;
    NEED(d, shape.rank > 0 && length >= 0 && length <= shape.dims[shape.rank - 1],
         "cannot take %" PRId64 " positions from the last axis of %s", length, operand_text(d, 0).at);
    need_i32_positions(d, shape.dims[shape.rank - 1]);
    shape.dims[shape.rank - 1] = length;
    return checked_type(XJ_I32, shape);
}

static DType product_dtype(const NewNode *d) {
    DType own = operand(d, 0).dtype;
    need_same_dtype(d, 0, 1);
    NEED(d,
         d->attrs->dtype == own || d->attrs->dtype == accumulator_dtype(own) ||
             (own == XJ_I8 && d->attrs->dtype == XJ_I32),
         "of %s needs that dtype or its accumulator's", xj_dtype_name(own));
    return d->attrs->dtype;
}

static Type dot_type(const NewNode *d) {
    Type a = operand(d, 0), b = operand(d, 1);
    int rank = a.shape.rank;
    DType dtype = product_dtype(d);
    Shape batches = shape_range(&a.shape, 0, rank - 2);
    NEED(d, rank >= 2 && b.shape.rank == rank && starts_with(&b.shape, &batches),
         "needs matrices with equal batch axes, not %s and %s", text_of(a).at, text_of(b).at);
    NEED(d, a.shape.dims[rank - 1] == b.shape.dims[rank - 2],
         "cannot multiply %s by %s: %" PRId64 " is not %" PRId64, text_of(a).at, text_of(b).at,
         a.shape.dims[rank - 1], b.shape.dims[rank - 2]);
    a.shape.dims[rank - 1] = b.shape.dims[rank - 1];
    return checked_type(dtype, a.shape);
}

static Type convolution_type(const NewNode *d) {
    const Attrs *a = d->attrs;
    Shape x = operand(d, 0).shape, w = operand(d, 1).shape;
    int rank = a->shape.rank;
    NEED(d, x.rank == 3 + rank && w.rank == x.rank && x.dims[0] == w.dims[0] && x.dims[2] == w.dims[2],
         "over %d axes cannot take %s and %s", rank, operand_text(d, 0).at, operand_text(d, 1).at);
    NEED(d,
         a->starts.rank == rank && a->steps.rank == rank && a->dilations.rank == rank &&
             a->spacings.rank == rank,
         "needs a start, a step, a dilation and a spacing for each of %d axes", rank);
    Window window = window_in_full((Window){shape_range(&w, 3, w.rank), a->steps, a->starts,
                                            .base_dilations = a->spacings, .dilations = a->dilations});
    for (int i = 0; i < rank; i++)
        NEED(d, (__int128)window.sizes.dims[i] * a->dilations.dims[i] <= MAX_SPACING, "reaches too far");
    return checked_type(product_dtype(d), shape_join(XJ_SHAPE(x.dims[0], x.dims[1], w.dims[1]), a->shape));
}

/* ---- Ops with several results ---- */

static Type port_type(const Graph *g, Port port) { return type_of(g, port.id); }

/* The sub-graph takes the operands from `first` on: rows of those that are scanned. */
static void need_parameters(const NewNode *d, Subgraph sub, const char *role, int first) {
    NEED(d, sub, "needs a %s", role);
    NEED(d, sub->inputs.count == d->count - first, "has %d operands for a %s that takes %d", d->count - first,
         role, sub->inputs.count);
    for (int i = 0; i < sub->inputs.count; i++) {
        Type wanted = port_type(sub, sub->inputs.at[i]);
        if (i >= d->attrs->carries && i < d->attrs->carries + d->attrs->scanned)
            wanted = stacked(d->attrs->length, wanted);
        NEED(d, type_equal(wanted, operand(d, first + i)), "has %s as operand %d, where its %s needs %s",
             operand_text(d, first + i).at, first + i, role, text_of(wanted).at);
    }
}

static void check_loop(const NewNode *d) {
    const Attrs *attrs = d->attrs;
    NEED(d, attrs->carries >= 0 && attrs->scanned >= 0 && attrs->scanned <= d->count - attrs->carries,
         "cannot carry %d and scan %d of %d operands", attrs->carries, attrs->scanned, d->count);
    NEED(d, attrs->length >= 0, "cannot run %" PRId64 " times", attrs->length);
    need_parameters(d, attrs->body, "body", 0);
    int given = attrs->body->outputs.count;
    NEED(d, d->op == OP_SCAN ? given >= attrs->carries : given == attrs->carries,
         "carries %d values, but its body gives %d", attrs->carries, given);
    for (int i = 0; i < given; i++) {
        Type next = port_type(attrs->body, attrs->body->outputs.at[i]);
        if (i >= attrs->carries)
            stacked(attrs->length, next);
        else
            NEED(d, type_equal(next, operand(d, i)), "carries %s, but its body turns that into %s",
                 operand_text(d, i).at, text_of(next).at);
    }
    if (d->op == OP_SCAN) return;
    need_parameters(d, attrs->test, "test", 0);
    NEED(d, attrs->test->outputs.count == 1, "needs one result from its test");
    Type answer = port_type(attrs->test, attrs->test->outputs.at[0]);
    NEED(d, type_equal(answer, (Type){.dtype = XJ_BOOL}), "needs a bool scalar from its test, not %s",
         text_of(answer).at);
}

static void check_cond(const NewNode *d) {
    NEED(d, d->count > 0, "needs a condition");
    NEED(d, type_equal(operand(d, 0), (Type){.dtype = XJ_BOOL}), "needs a bool scalar, not %s",
         operand_text(d, 0).at);
    Subgraph yes = d->attrs->body, no = d->attrs->otherwise;
    need_parameters(d, yes, "branch", 1);
    need_parameters(d, no, "branch", 1);
    NEED(d, yes->outputs.count == no->outputs.count, "has branches that give %d and %d values",
         yes->outputs.count, no->outputs.count);
    for (int i = 0; i < yes->outputs.count; i++) {
        Type a = port_type(yes, yes->outputs.at[i]), b = port_type(no, no->outputs.at[i]);
        NEED(d, type_equal(a, b), "has branches that give %s and %s", text_of(a).at, text_of(b).at);
    }
}

static void check_call(const NewNode *d) {
    if (d->op == OP_ALL_REDUCE) {
        for (int i = 0; i < d->count; i++) need_combine(d, operand(d, i).dtype);
        return;
    }
    Custom custom = d->attrs->custom;
    NEED(d, custom && custom->name && (custom->function || custom->config) && custom->result_count >= 0,
         "needs a named C function");
    for (int i = 0; i < custom->result_count; i++)
        checked_type(custom->results[i].dtype, custom->results[i].shape);
}

static int linalg_types(const Graph *g, Op op, const Id *args, const Attrs *attrs, Type *results) {
    Type operands[2] = {type_of(g, args[0]), type_of(g, args[op_info[op].arity - 1])};
    return linalg_result_types(op, operands, attrs, results);
}

static Type linalg_type(const NewNode *d) {
    Type results[MAX_LINALG_RESULTS];
    linalg_types(d->g, d->op, d->args, d->attrs, results);
    return has_several_results(d->op) ? (Type){0} : results[0];
}

Type node_type(const Graph *g, Op op, const Id *args, int count, const Attrs *attrs) {
    const NewNode *d = &(NewNode){g, op, args, count, attrs};
    check_operands(d);
    if (is_elementwise(op)) return (Type){elementwise_dtype(d), *shape_of(g, args[0])};
    switch (op) {
    case OP_INPUT:
    case OP_CONSTANT:
    case OP_IOTA: return leaf_type(d);
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_SLICE:
    case OP_PAD: return shaped_view_type(d);
    case OP_TRANSPOSE: return transpose_type(d);
    case OP_CONCATENATE: return concatenate_type(d);
    case OP_GATHER: return gather_type(d);
    case OP_SCATTER: return scatter_type(d);
    case OP_REDUCE: return reduce_type(d);
    case OP_CUMULATIVE:
        need_combine(d, operand(d, 0).dtype);
        need_axis(d, attrs->axis, operand(d, 0));
        return operand(d, 0);
    case OP_ARGSORT: return argsort_type(d);
    case OP_FFT: need_axis(d, attrs->axis, operand(d, 0)); return operand(d, 0);
    case OP_DOT:
    case OP_SCORES:
    case OP_STREAMED_DOT: return dot_type(d);
    case OP_ATTENTION: return (Type){0};
    case OP_CONVOLUTION: return convolution_type(d);
    case OP_REINTERPRET: return reinterpret_type(d);
    case OP_ON_GPU: return (Type){.dtype = XJ_BOOL};
    case OP_RANK: return (Type){.dtype = XJ_I32};
    case OP_ALL_GATHER: return stacked(attrs->length, operand(d, 0));
    case OP_BARRIER:
    case OP_STOP_GRADIENT: return operand(d, 0);
    case OP_RESULT:
        NEED(d, attrs->index >= 0 && attrs->index < result_count(g, args[0]), "%d is not among the %d of %s",
             attrs->index, result_count(g, args[0]), op_info[node_at(g, args[0])->op].name);
        return result_type(g, args[0], attrs->index);
    case OP_SCAN:
    case OP_WHILE: check_loop(d); return (Type){0};
    case OP_COND: check_cond(d); return (Type){0};
    case OP_CUSTOM_CALL:
    case OP_ALL_REDUCE: check_call(d); return (Type){0};
    default: return linalg_type(d);
    }
}

bool has_several_results(Op op) {
    if (op_class(op) == CLASS_LINALG)
        return op == OP_LU || op == OP_SLOGDET || op == OP_QR || op == OP_EIGH || op == OP_SVD ||
               op == OP_EIG || is_routine(op);
    return op_class(op) == CLASS_CONTROL || op == OP_CUSTOM_CALL || op == OP_ALL_REDUCE || op == OP_ATTENTION;
}

int result_count(const Graph *g, Id id) {
    const Node *node = node_at(g, id);
    if (!has_several_results(node->op)) return 1;
    if (node->attrs->body) return node->attrs->body->outputs.count;
    if (node->op == OP_CUSTOM_CALL) return node->attrs->custom->result_count;
    if (node->op == OP_ALL_REDUCE || node->op == OP_ATTENTION) return node->arg_count;
    Type results[MAX_LINALG_RESULTS];
    return linalg_types(g, node->op, node->args, node->attrs, results);
}

Type result_type(const Graph *g, Id id, int index) {
    const Node *node = node_at(g, id);
    const Attrs *attrs = node->attrs;
    if (!has_several_results(node->op)) return type_of(g, id);
    if (node->op == OP_CUSTOM_CALL) return attrs->custom->results[index];
    if (node->op == OP_ALL_REDUCE) return type_of(g, node->args[index]);
    if (node->op == OP_ATTENTION) {
        Shape rows = shape_range(shape_of(g, node->args[0]), 0, 2);
        return index ? (Type){accumulator_dtype(attrs->dtype), rows}
                     : (Type){attrs->dtype, with_axis(&rows, 2, shape_of(g, node->args[1])->dims[2])};
    }
    if (attrs->body) {
        Type type = port_type(attrs->body, attrs->body->outputs.at[index]);
        return node->op == OP_SCAN && index >= attrs->carries ? stacked(attrs->length, type) : type;
    }
    Type results[MAX_LINALG_RESULTS];
    linalg_types(g, node->op, node->args, attrs, results);
    return results[index];
}
