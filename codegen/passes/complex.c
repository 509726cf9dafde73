/* Lowers complex arrays to pairs of real ones, which the fuser and the policies then treat as any others.
 *
 * In the new graph, a complex value is either an OP_COMPLEX of its parts, which its users look through and so
 * leave dead; or it is stored, with the parts of each element side by side, as in ports and libraries. */
#include "codegen/passes/complex_math.h"

static Id joined(Graph *g, Parts z) { return z.im ? ir_op(g, OP_COMPLEX, z.re, z.im) : z.re; }

/* ---- Stored arrays. A c64 moves as one u64, so that a kernel's accesses stay contiguous ---- */

static Parts parts_of(Graph *g, Id z) {
    const Node *node = node_at(g, z);
    Shape shape = *node->shape;
    if (node->op == OP_COMPLEX) return (Parts){node->args[0], node->args[1]};
    if (!is_complex(node->dtype)) return (Parts){z, z};
    if (node->dtype == XJ_C64) {
        Id low = ir_reinterpret(g, z, (Type){XJ_U64, shape}),
           high = ir_op(g, OP_SHR, low, ir_full_like(g, low, 32));
        return (Parts){ir_bitcast(g, ir_convert(g, low, XJ_U32), XJ_F32),
                       ir_bitcast(g, ir_convert(g, high, XJ_U32), XJ_F32)};
    }
    Id pairs = ir_reinterpret(g, z, (Type){XJ_F64, XJ_SHAPE(shape_size(&shape), 2)});
    return (Parts){ir_reshape(g, ir_slice_axis(g, pairs, 1, 0, 1), shape),
                   ir_reshape(g, ir_slice_axis(g, pairs, 1, 1, 1), shape)};
}

static Id stored(Graph *g, Id z) {
    const Node *node = node_at(g, z);
    if (node->op != OP_COMPLEX) return z;
    Id parts[2];
    if (node->dtype == XJ_C64) {
        for (int i = 0; i < 2; i++) parts[i] = ir_convert(g, ir_bitcast(g, node->args[i], XJ_U32), XJ_U64);
        Id high = ir_op(g, OP_SHL, parts[1], ir_full_like(g, parts[1], 32));
        return ir_reinterpret(g, ir_op(g, OP_OR, parts[0], high), type_of(g, z));
    }
    Shape column = node->shape->rank < XJ_MAX_RANK ? *node->shape : XJ_SHAPE(shape_size(node->shape));
    shape_push(&column, 1);
    for (int i = 0; i < 2; i++) parts[i] = ir_reshape(g, node->args[i], column);
    return ir_reinterpret(g, ir_concatenate(g, parts, 2, column.rank - 1), type_of(g, z));
}

/* ---- Ops ---- */

/* A constant's elements, as the parts of one of type `dtype`. */
static Parts constant_parts(Graph *g, const Node *node, DType dtype) {
    Arena *scratch = arena_new(g->arena);
    DType from = real_dtype(node->dtype), to = real_dtype(dtype);
    int64_t count = shape_size(node->shape);
    Bits *data = NEW(scratch, Bits, count);
    Id parts[2];
    for (int part = 0; part < 2; part++) {
        for (int64_t i = 0; i < count; i++)
            bits_store(to, data, i, bits_convert(bits_load(from, node->attrs->data, 2 * i + part), from, to));
        parts[part] = ir_constant(g, (Type){to, *node->shape}, data);
    }
    arena_free(scratch);
    return (Parts){parts[0], parts[1]};
}

static Parts converted(Graph *g, Id x, DType dtype) {
    Parts z = parts_of(g, x);
    if (dtype == XJ_BOOL)
        return (Parts){ir_op(g, OP_OR, ir_convert(g, z.re, dtype), ir_convert(g, z.im, dtype))};
    Id re = ir_convert(g, z.re, real_dtype(dtype));
    if (!is_complex(dtype)) return (Parts){re};
    return (Parts){re, is_complex(dtype_of(g, x)) ? ir_convert(g, z.im, real_dtype(dtype))
                                                  : ir_full_like(g, re, 0)};
}

/* Four real products, or two where an operand is known to be real. */
static Parts product(Graph *g, Parts a, Parts b) {
    Id re = ir_dot(g, a.re, b.re);
    if (is_all_zeros(g, a.im)) return (Parts){re, ir_dot(g, a.re, b.im)};
    if (is_all_zeros(g, b.im)) return (Parts){re, ir_dot(g, a.im, b.re)};
    return (Parts){ir_op(g, OP_SUB, re, ir_dot(g, a.im, b.im)),
                   ir_op(g, OP_ADD, ir_dot(g, a.re, b.im), ir_dot(g, a.im, b.re))};
}

/* The imaginary part comes from among the elements whose real parts win. */
static Parts extreme(Graph *g, Parts z, const Attrs *attrs) {
    Type type = type_of(g, z.re);
    Id re = ir_reduce(g, z.re, attrs->combine, attrs->axes);
    Id best = ir_broadcast(g, re, type.shape, axes_other_than(&attrs->axes, type.shape.rank));
    Id loses = ir_op(g, OP_AND, ir_op(g, OP_NE, z.re, best), ir_op(g, OP_EQ, z.re, z.re));
    Id rivals =
        ir_op(g, OP_SELECT, loses, ir_splat(g, type, combine_identity(attrs->combine, type.dtype)), z.im);
    return (Parts){re, ir_reduce(g, rivals, attrs->combine, attrs->axes)};
}

static Id in_order(Graph *g, Id x, Id order) {
    Id taken = ir_gather(g, x, &order, 1, shape_of(g, x)->rank - 1, XJ_SHAPE(1));
    return ir_reshape(g, taken, *shape_of(g, order));
}

/* Two stable sorts, the lesser key first. */
static Id sorting_order(Graph *g, Parts z, const Attrs *attrs) {
    const Shape *shape = shape_of(g, z.re);
    Id first = ir_argsort(g, z.im, shape->dims[shape->rank - 1], attrs->reverse);
    if (!shape_size(shape)) return ir_argsort(g, z.re, attrs->length, attrs->reverse);
    return in_order(g, first, ir_argsort(g, in_order(g, z.re, first), attrs->length, attrs->reverse));
}

/* The factors' sizes are multiplied, and their angles added. */
static Parts scattered_product(Graph *g, const Node *node, const Id *args, Parts x, Parts factors) {
    int count = node->arg_count - 2, batch = node->attrs->batch;
    Id ones = ir_full_like(g, x.re, 1), zeros = ir_full_like(g, x.re, 0);
    Id size = ir_scatter(g, ones, complex_elementwise(g, OP_ABS, &factors).re, args + 2, count, batch,
                         COMBINE_PROD);
    Id angle =
        ir_scatter(g, zeros, ir_op(g, OP_ATAN2, factors.im, factors.re), args + 2, count, batch, COMBINE_SUM);
    Parts turn = {ir_op(g, OP_COS, angle), ir_op(g, OP_SIN, angle)};
    Parts turned = complex_elementwise(g, OP_MUL, (Parts[]){x, turn});
    Id still = ir_op(g, OP_EQ, angle, zeros);
    return (Parts){ir_op(g, OP_MUL, ir_op(g, OP_SELECT, still, x.re, turned.re), size),
                   ir_op(g, OP_MUL, ir_op(g, OP_SELECT, still, x.im, turned.im), size)};
}

static Id lower_node(Graph *to, const Graph *from, Id id, const Id *args, void *results);

/* A product or a cumulative op, through its expansion in elementwise ones. */
static Id expanded(Graph *g, const Node *node, Id z) {
    Graph *f = graph_new_inside(g);
    Id x = graph_input(f, NULL, type_of(g, z)), result;
    graph_output(f, NULL,
                 node->op == OP_REDUCE ? ir_product_by_halves(f, x, &node->attrs->axes)
                                       : ir_cumulative_by_doubling(f, x, node->attrs));
    replay(g, f, &z, &result, lower_node, NULL);
    return result;
}

static bool takes_parts_apart(const Node *node) {
    Op op = node->op;
    return op_class(op) == CLASS_VIEW || op_class(op) == CLASS_MARK || op == OP_ALL_GATHER ||
           op == OP_SELECT || op == OP_NEG || op == OP_ADD || op == OP_SUB ||
           node->attrs->combine == COMBINE_SUM || node->attrs->combine == COMBINE_SET;
}

static Parts lower_op(Graph *g, const Graph *from, Id id, const Id *args) {
    const Node *node = node_at(from, id), *x = node_at(from, node->args[0]);
    if (node->op == OP_CONVERT && x->op == OP_CONSTANT && is_complex(x->dtype) && is_complex(node->dtype))
        return constant_parts(g, x, node->dtype);
    if (node->op == OP_CONVERT) return converted(g, args[0], node->dtype);
    Parts *parts = NEW(g->arena, Parts, node->arg_count);
    Id *re = NEW(g->arena, Id, 2 * node->arg_count), *im = re + node->arg_count;
    for (int i = 0; i < node->arg_count; i++) {
        parts[i] = parts_of(g, args[i]);
        re[i] = parts[i].re;
        im[i] = parts[i].im;
    }
    if (takes_parts_apart(node)) return (Parts){copy_node(g, from, id, re), copy_node(g, from, id, im)};
    if (is_elementwise(node->op)) return complex_elementwise(g, node->op, parts);
    if (node->op == OP_DOT) return product(g, parts[0], parts[1]);
    if (node->op == OP_ARGSORT) return (Parts){sorting_order(g, parts[0], node->attrs)};
    if (node->op == OP_SCATTER) return scattered_product(g, node, args, parts[0], parts[1]);
    if (node->op == OP_REDUCE && node->attrs->combine != COMBINE_PROD)
        return extreme(g, parts[0], node->attrs);
    return (Parts){expanded(g, node, args[0])};
}

/* ---- Graphs ---- */

static Graph *lower_graph(Arena *arena, const Graph *g, bool splits_ports);

/* A control node or an all_reduce takes and gives each complex array as two. Returns its results. */
static Id *lower_with_split_ports(Graph *to, const Graph *from, Id id, const Id *args) {
    const Node *node = node_at(from, id);
    Attrs attrs = *node->attrs;
    Ids split = {0};
    for (int i = 0; i < node->arg_count; i++) {
        Parts z = parts_of(to, args[i]);
        PUSH(to->arena, split, z.re);
        if (!is_complex(dtype_of(to, args[i]))) continue;
        PUSH(to->arena, split, z.im);
        attrs.carries += i < node->attrs->carries;
        attrs.scanned += i >= node->attrs->carries && i < node->attrs->carries + node->attrs->scanned;
    }
    if (attrs.body) attrs.body = lower_graph(to->arena, attrs.body, true);
    if (attrs.test) attrs.test = lower_graph(to->arena, attrs.test, true);
    if (attrs.otherwise) attrs.otherwise = lower_graph(to->arena, attrs.otherwise, true);
    Id made = graph_add(to, node->op, split.at, split.count, &attrs);
    Id *results = NEW(to->arena, Id, result_count(from, id));
    for (int i = 0, next = 0; i < result_count(from, id); i++) {
        results[i] = ir_result(to, made, next++);
        if (is_complex(result_type(from, id, i).dtype))
            results[i] = ir_op(to, OP_COMPLEX, results[i], ir_result(to, made, next++));
    }
    return results;
}

static Id lower_node(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    Id **results = context;
    const Node *node = node_at(from, id);
    OpClass class = op_class(node->op);
    if (class == CLASS_CONTROL || node->op == OP_ALL_REDUCE) {
        results[id] = lower_with_split_ports(to, from, id, args);
        return 0;
    }
    if (node->op == OP_RESULT && results[node->args[0]]) return results[node->args[0]][node->attrs->index];
    if (class == CLASS_LINALG || node->op == OP_FFT || node->op == OP_CUSTOM_CALL) {
        Id *whole = NEW(to->arena, Id, node->arg_count);
        for (int i = 0; i < node->arg_count; i++) whole[i] = stored(to, args[i]);
        return copy_node(to, from, id, whole);
    }
    if (!involves_complex(from, node) || node->op == OP_COMPLEX || node->op == OP_RESULT)
        return copy_node(to, from, id, args);
    Type type = type_of(from, id);
    if (node->op == OP_CONSTANT) return joined(to, constant_parts(to, node, type.dtype));
    if (node->op == OP_IOTA)
        return joined(to,
                      converted(to, ir_iota(to, (Type){XJ_I64, type.shape}, node->attrs->axis), type.dtype));
    if (node->op == OP_REINTERPRET || (node->op == OP_RESHAPE && node_at(to, args[0])->op != OP_COMPLEX))
        return ir_reinterpret(to, stored(to, args[0]), type);
    return joined(to, lower_op(to, from, id, args));
}

static Graph *lower_graph(Arena *arena, const Graph *g, bool splits_ports) {
    Graph *to = graph_new(arena);
    Id *inputs = NEW(arena, Id, g->inputs.count), *outputs = NEW(arena, Id, g->outputs.count);
    for (int i = 0; i < g->inputs.count; i++) {
        Type type = type_of(g, g->inputs.at[i].id);
        bool splits = splits_ports && is_complex(type.dtype);
        if (splits) type.dtype = real_dtype(type.dtype);
        to->at = node_at(g, g->inputs.at[i].id)->at;
        Id first = graph_input(to, g->inputs.at[i].name, type);
        inputs[i] = joined(to, (Parts){first, splits ? graph_input(to, NULL, type) : 0});
    }
    replay(to, g, inputs, outputs, lower_node, (void *)NEW(arena, Id *, g->nodes.count));
    for (int i = 0; i < g->outputs.count; i++) {
        to->at = node_at(g, g->outputs.at[i].id)->at;
        Parts z = splits_ports ? parts_of(to, outputs[i]) : (Parts){stored(to, outputs[i])};
        graph_output(to, g->outputs.at[i].name, z.re);
        if (splits_ports && is_complex(dtype_of(to, outputs[i]))) graph_output(to, NULL, z.im);
    }
    return to;
}

static bool gives_complex(const Node *node) { return is_complex(node->dtype); }

const Graph *lower_complex(Arena *arena, const Graph *g) {
    return graph_has(g, gives_complex) ? lower_graph(arena, g, false) : g;
}
