/* Settles each node's policies, and turns `compute` into conversions.
 *
 * A value that the program calls f32 is held in whatever type computed it, and is converted only where an op
 * or a port needs another. So nothing narrows between two f64 ops, and bf16 is stored as bf16. */
#include "codegen/passes/passes.h"

#include <math.h>

typedef struct {
    Arena *arena; /* of the new graphs */
    Policy inherited;
    const bool *prepares_factoring; /* for each node */
    Ids args;
} PolicyPass;

static Graph *apply_to_graph(Arena *arena, const Graph *g, Policy inherited, DType ports);

static DType common_dtype(DType a, DType b) {
    if (!a || a == b) return b;
    return a == XJ_F64 || b == XJ_F64 ? XJ_F64 : XJ_F32;
}

/* The narrowest type that holds all of the operands that stand for f32. Constants go last, and widen it only
 * if they must. */
static DType held_dtype(const Graph *to, const Graph *from, const Node *node, const Id *args) {
    DType held = XJ_DTYPE_DEFAULT;
    for (int constants = 0; constants < 2; constants++)
        for (int i = 0; i < node->arg_count; i++) {
            Bits bits;
            if (dtype_of(from, node->args[i]) != XJ_F32 || ir_is_splat(to, args[i], &bits) != constants)
                continue;
            DType own = dtype_of(to, args[i]);
            bool fits = constants && held && bits_convert(bits_convert(bits, own, held), held, own) == bits;
            if (!fits) held = common_dtype(held, own);
        }
    return held;
}

static bool keeps_f32(const Node *node) {
    return op_class(node->op) == CLASS_CALL || node->op == OP_BITCAST || node->op == OP_REINTERPRET;
}

static bool stays_wide(const Node *node) {
    return op_class(node->op) == CLASS_LINALG || op_class(node->op) == CLASS_CONTROL || node->op == OP_FFT;
}

bool takes_compute_type(const Node *node) {
    OpClass class = op_class(node->op);
    bool only_moves = class == CLASS_VIEW || class == CLASS_MARK || node->op == OP_SELECT ||
                      node->op == OP_CONVERT || node->attrs->combine == COMBINE_SET;
    return !only_moves && !keeps_f32(node) && !stays_wide(node);
}

/* The type in which a node takes the operands that stand for f32. */
static DType working_dtype(const Graph *to, const Graph *from, const Node *node, const Id *args,
                           DType compute) {
    if (keeps_f32(node)) return XJ_F32;
    if (stays_wide(node)) return accumulator_dtype(compute);
    return takes_compute_type(node) ? compute : held_dtype(to, from, node, args);
}

/* A dot that gives f32. Its operands may be f16 or bf16 of the program's own. */
static Id apply_to_dot(Graph *to, Id a, Id b, DType compute) {
    if (compute == XJ_F64) return ir_dot(to, ir_convert(to, a, compute), ir_convert(to, b, compute));
    if (dtype_of(to, a) == compute) return ir_dot(to, a, b);
    return ir_convert(to, graph_add(to, OP_DOT, (Id[]){a, b}, 2, &(Attrs){.dtype = XJ_F32}), compute);
}

bool divides_by_count(const Graph *g, const Node *node) {
    Bits bits;
    if (node->op != OP_DIV || node->dtype != XJ_F32 || !ir_is_splat(g, node->args[1], &bits)) return false;
    return bits_as_real(XJ_F32, bits) == trunc(bits_as_real(XJ_F32, bits));
}

/* `made`, which stands for node `id` of `from`, in f32; a sum, as it was before it narrowed. */
static Id before_narrowing(Graph *to, const Graph *from, Id id, Id made) {
    const Node *node = node_at(from, id);
    Shape shape = *node->shape;
    if (node->op == OP_RESHAPE) node = node_at(from, node->args[0]); /* it keeps the reduced axes */
    if (node->op != OP_REDUCE || node->attrs->combine != COMBINE_SUM) return ir_convert(to, made, XJ_F32);
    const Node *sum = node_at(to, made);
    if (sum->op == OP_RESHAPE) sum = node_at(to, sum->args[0]);
    Id terms = ir_convert(to, sum->args[0], XJ_F32);
    return ir_reshape(to, ir_reduce(to, terms, COMBINE_SUM, node->attrs->axes), shape);
}

/* Marks the a - (a - a.T) * 0.5 with which cholesky and eigh begin, or (a + a.T) * 0.5. It is a part of them,
 * and as wide. */
static bool *mark_symmetrizing(Arena *arena, const Graph *g) {
    bool *marked = NEW(arena, bool, g->nodes.count);
    FOR_NODES(id, g) {
        const Node *node = node_at(g, id);
        if (node->op != OP_CHOLESKY && node->op != OP_EIGH) continue;
        const Node *halved = node_at(g, node->args[0]);
        if (halved->op != OP_MUL && halved->op != OP_FMA) continue;
        const Node *sum = node_at(g, halved->args[0]);
        if ((sum->op == OP_ADD || sum->op == OP_SUB) && node_at(g, sum->args[1])->op == OP_TRANSPOSE)
            marked[node->args[0]] = marked[halved->args[0]] = true;
    }
    return marked;
}

static Id apply_to_node(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    PolicyPass *pass = context;
    const Node *node = node_at(from, id);
    Policy policy = policy_inherit(node->policy, pass->inherited);
    to->policy = (Policy){.precision = policy.precision,
                          .math = policy.math == XJ_MATH_FAST ? XJ_MATH_FAST : 0,
                          .fusion = policy.fusion};
    Policy inherited = policy;
    if (is_coded(policy.compute) && !pass->prepares_factoring[id]) to->policy.compute = policy.compute;
    if (is_coded(policy.compute)) policy.compute = XJ_F32; /* lower_formats rounds it */

    if (pass->prepares_factoring[id]) policy.compute = accumulator_dtype(policy.compute);
    if (is_half(policy.compute) && divides_by_count(from, node)) {
        /* Neither the sum nor the count need fit the narrow type. */
        Id sum = before_narrowing(to, from, node->args[0], args[0]);
        return ir_convert(to, ir_op(to, OP_DIV, sum, ir_convert(to, args[1], XJ_F32)), policy.compute);
    }

    DType working = working_dtype(to, from, node, args, policy.compute);
    pass->args.count = 0;
    for (int i = 0; i < node->arg_count; i++) {
        DType own = dtype_of(from, node->args[i]), taken = own == XJ_C64 ? complex_dtype(working) : working;
        PUSH(pass->arena, pass->args, real_dtype(own) == XJ_F32 ? ir_convert(to, args[i], taken) : args[i]);
    }
    args = pass->args.at;

    if (node->op == OP_CONVERT && node->dtype == XJ_F32) return ir_convert(to, args[0], policy.compute);
    if (node->op == OP_DOT && node->dtype == XJ_F32)
        return apply_to_dot(to, args[0], args[1], policy.compute);
    if (op_class(node->op) != CLASS_CONTROL) return copy_node(to, from, id, args);
    Attrs attrs = *node->attrs;
    attrs.body = apply_to_graph(pass->arena, attrs.body, inherited, working);
    if (attrs.test) attrs.test = apply_to_graph(pass->arena, attrs.test, inherited, working);
    if (attrs.otherwise) attrs.otherwise = apply_to_graph(pass->arena, attrs.otherwise, inherited, working);
    return graph_add(to, node->op, args, node->arg_count, &attrs);
}

/* The f32 ports take the type `ports`. */
static Graph *apply_to_graph(Arena *arena, const Graph *g, Policy inherited, DType ports) {
    Graph *to = graph_new(arena);
    Id *inputs = NEW(arena, Id, g->inputs.count), *outputs = NEW(arena, Id, g->outputs.count);
    for (int i = 0; i < g->inputs.count; i++) {
        const Node *input = node_at(g, g->inputs.at[i].id);
        to->at = input->at;
        inputs[i] = graph_input(to, g->inputs.at[i].name,
                                (Type){input->dtype == XJ_F32 ? ports : input->dtype, *input->shape});
    }
    replay(to, g, inputs, outputs, apply_to_node,
           &(PolicyPass){arena, inherited, mark_symmetrizing(arena, g)});
    for (int i = 0; i < g->outputs.count; i++) {
        const Node *output = node_at(g, g->outputs.at[i].id);
        to->at = output->at;
        graph_output(to, g->outputs.at[i].name,
                     ir_convert(to, outputs[i], output->dtype == XJ_F32 ? ports : output->dtype));
    }
    return to;
}

Graph *apply_policies(Arena *arena, const Graph *g, Policy program) {
    Policy defaults = {XJ_PRECISION_FULL, XJ_MATH_STRICT, XJ_F32};
    return apply_to_graph(arena, g, policy_inherit(program, defaults), XJ_F32);
}
