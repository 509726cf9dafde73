/* grad, vmap and their kin. Each traces a function of trees into a closed graph, and transforms that. */
#include "ir/transform.h"
#include "frontend/library/trace.h"

/* ---- Derivatives of a trace ---- */

static Trace trace_to_derive(GraphBuilder *b, Object function, Arguments arguments, Object argnums,
                             bool has_aux) {
    b->order++;
    Trace t = trace_call(b, function, arguments, argnums, has_aux);
    b->order--;
    return t;
}

static void check_differentiable(const Trace *t) {
    for (int i = 0; i < t->varied; i++)
        if (!is_inexact(array_dtype(t->inputs.at[i])))
            FAIL("cannot differentiate with respect to %s: it must be a float",
                 object_text(t->inputs.at[i]).at);
}

static bool *inexact_primals(GraphBuilder *b, const Trace *t) {
    bool *marks = NEW(b->arena, bool, t->inputs.count);
    for (int i = 0; i < t->varied; i++) marks[i] = is_inexact(array_dtype(t->inputs.at[i]));
    return marks;
}

static Object evaluate_trace(GraphBuilder *b, const Trace *t) {
    Id *outputs = NEW(b->arena, Id, t->graph->outputs.count);
    ir_primal(b->ir, t->graph, array_ids(b, t->inputs).at, inexact_primals(b, t), outputs);
    return tree_of(b, t->result, outputs);
}

/* The cotangent of the primals, given one for each output of the graph. */
static Object pull_back(GraphBuilder *b, const Trace *t, const Id *output_cotangents) {
    Id *cotangents = NEW(b->arena, Id, t->inputs.count);
    ir_vjp(b->ir, t->graph, array_ids(b, t->inputs).at, inexact_primals(b, t), output_cotangents, cotangents);
    return tree_of(b, t->primals, cotangents);
}

/* The tangent of the value, given one for each input of the graph; and the result, in `result`. */
static Object push_forward(GraphBuilder *b, const Trace *t, const Id *tangents, Object *result) {
    Id *outputs = NEW(b->arena, Id, t->graph->outputs.count),
       *output_tangents = NEW(b->arena, Id, t->graph->outputs.count);
    ir_jvp(b->ir, t->graph, array_ids(b, t->inputs).at, tangents, outputs, output_tangents);
    *result = tree_of(b, t->result, outputs);
    return tree_of(b, t->value, output_tangents);
}

/* Applies a trace to inputs of which the `varied` have a leading axis of `size`. Says which results do. */
static Id *map_trace(GraphBuilder *b, const Trace *t, int64_t size, bool **outputs_mapped) {
    bool *mapped = NEW(b->arena, bool, t->inputs.count);
    for (int i = 0; i < t->varied; i++) mapped[i] = true;
    Id *outputs = NEW(b->arena, Id, t->graph->outputs.count);
    *outputs_mapped = NEW(b->arena, bool, t->graph->outputs.count);
    ir_vmap(b->ir, t->graph, size, array_ids(b, t->inputs).at, mapped, outputs, *outputs_mapped);
    return outputs;
}

/* The derivatives along each element of one leaf: of the primals going forward, else of the value. Each has
 * the leaf's axes, last going forward and else first. */
static Items jacobian_blocks(GraphBuilder *b, const Trace *t, Object leaf, int place, bool forward) {
    Shape shape = *array_shape(leaf);
    int64_t size = shape_size(&shape);
    Object identity = CALL(b, "eye", object_int(size), NONE, object_int(0), object_dtype(array_dtype(leaf)));
    Object basis = array_reshape(b, identity, with_axis(&shape, 0, size)), result;

    builder_open(b);
    Id *seeds = NEW(b->arena, Id, forward ? t->inputs.count : t->graph->outputs.count);
    seeds[place] = graph_input(b->ir, NULL, (Type){array_dtype(leaf), shape});
    Trace step =
        finish_trace(b, basis, forward ? push_forward(b, t, seeds, &result) : pull_back(b, t, seeds), false);

    bool *mapped;
    Id *outputs = map_trace(b, &step, size, &mapped);
    Items blocks = tree_leaves(b, step.result);
    for (int i = 0; i < blocks.count; i++) {
        Shape own = *array_shape(blocks.at[i]);
        Id block = ir_move_axis(b->ir, mapped[i] ? outputs[i] : ir_stretch(b->ir, outputs[i], size), 0,
                                forward ? own.rank : 0);
        blocks.at[i] =
            array_of(b, ir_reshape(b->ir, block, forward ? shape_join(own, shape) : shape_join(shape, own)));
    }
    return blocks;
}

/* A tree like the value, each of whose leaves is a tree like the primals. */
static Object jacobian(GraphBuilder *b, const Trace *t, bool forward) {
    Items values = tree_leaves(b, t->value), *columns = NEW(b->arena, Items, t->varied);
    for (int j = 0; forward && j < t->varied; j++)
        columns[j] = jacobian_blocks(b, t, t->inputs.at[j], j, true);
    for (int i = 0; i < values.count; i++) {
        Items row = {0};
        if (!forward) row = jacobian_blocks(b, t, values.at[i], i, false);
        for (int j = 0; forward && j < t->varied; j++) PUSH(b->arena, row, columns[j].at[i]);
        values.at[i] = tree_rebuild(b, t->primals, row.at);
    }
    return tree_rebuild(b, t->value, values.at);
}

static Object gradient(GraphBuilder *b, const Trace *t) {
    if (!is_array(t->value) || array_rank(t->value) || !is_inexact(array_dtype(t->value)))
        FAIL("a gradient needs a float scalar, but the function gives %s: %s", object_text(t->value).at,
             is_array(t->value) ? "sum it, or use jacrev" : "pass has_aux=True, or use jacrev");
    return pull_back(b, t, directions(b, t->value, object_int(1), t->graph->outputs.count, "the seed"));
}

/* ---- Functions that give functions ---- */

typedef enum { GRAD, VALUE_AND_GRAD, JACFWD, JACREV, VMAP } Transform;

typedef struct {
    Callable callable;
    Transform transform;
    Object args[4]; /* those of grad or vmap itself */
} Transformed;

static Object call_derivative(GraphBuilder *b, const Transformed *f, Arguments arguments) {
    bool has_aux = f->args[2].integer;
    if (!is_whole(f->args[1]) && !is_sequence(f->args[1]))
        fail_argument(f->args[1], "argnums", "an int or a tuple of them");
    Trace t = trace_to_derive(b, f->args[0], arguments, f->args[1], has_aux);
    check_differentiable(&t);
    Items seeded = tree_leaves(b, f->transform == JACFWD ? t.primals : t.value);
    FOR_EACH(x, seeded)
        if (is_complex(array_dtype(*x)) && !f->args[3].integer)
            FAIL("one derivative cannot stand for both parts of %s: %s, or pass holomorphic=True if the "
                 "function is",
                 object_text(*x).at, f->transform == JACFWD ? "use jacrev" : "give a real result");
    Object result = has_aux || f->transform == VALUE_AND_GRAD ? evaluate_trace(b, &t) : NONE;
    Object derivative = f->transform < JACFWD ? gradient(b, &t) : jacobian(b, &t, f->transform == JACFWD);
    if (f->transform == VALUE_AND_GRAD) return TUPLE(b, result, derivative);
    return has_aux ? TUPLE(b, derivative, result.items->at[1]) : derivative;
}

/* Opens a sub-graph, and replaces each leaf that has an axis by a parameter for its rows. Returns the
 * leaves that it replaced, with that axis first. */
static Object open_rows(GraphBuilder *b, Items leaves, Items axes, int64_t *size) {
    Items mapped = {0}, rows = {0};
    for (int i = 0; i < leaves.count; i++) {
        if (is_none(axes.at[i])) continue;
        if (!array_rank(leaves.at[i]))
            FAIL("vmap cannot map %s, which has no axis: give it None in in_axes",
                 object_text(leaves.at[i]).at);
        Object x = CALL(b, "moveaxis", leaves.at[i], object_int(as_int(axes.at[i], "each of in_axes")),
                        object_int(0));
        int64_t extent = array_shape(x)->dims[0];
        if (*size >= 0 && extent != *size)
            FAIL("vmap's axes must have one extent, but %s has %" PRId64 ", not %" PRId64,
                 object_text(leaves.at[i]).at, extent, *size);
        *size = extent;
        PUSH(b->arena, mapped, x);
        PUSH(b->arena, rows, array_like_row(b, x));
    }
    if (*size < 0) FAIL("vmap has no axis to map: name one in in_axes, or give axis_size");
    builder_open(b);
    const Object *parameter = builder_parameters(b, rows).at;
    for (int i = 0; i < leaves.count; i++)
        if (!is_none(axes.at[i])) leaves.at[i] = *parameter++;
    return object_items(b, KIND_TUPLE, mapped.at, mapped.count);
}

/* As in JAX, keyword arguments are mapped along their first axis. */
static Object call_mapped(GraphBuilder *b, const Transformed *f, Arguments arguments) {
    Object all = object_items(b, KIND_TUPLE, arguments.at, arguments.count + arguments.keyword_count);
    Items leaves = tree_leaves(b, all);
    Items axes = tree_spread(b, f->args[1], object_items(b, KIND_TUPLE, arguments.at, arguments.count),
                             "for in_axes, the call");
    while (axes.count < leaves.count) PUSH(b->arena, axes, object_int(0));
    int64_t size = is_none(f->args[3]) ? -1 : (int64_t)f->args[3].integer;
    if (!is_none(f->args[3]) && size < 0) fail_argument(f->args[3], "axis_size", "at least 0");
    Object mapped_leaves = open_rows(b, leaves, axes, &size);
    arguments.at = tree_rebuild(b, all, leaves.at).items->at;
    Trace t = finish_trace(b, mapped_leaves, object_call(b, f->args[0], arguments), false);

    bool *mapped;
    Id *outputs = map_trace(b, &t, size, &mapped);
    axes = tree_spread(b, f->args[2], t.result, "for out_axes, the result");
    for (int i = 0; i < axes.count; i++) {
        if (is_none(axes.at[i]) && mapped[i])
            FAIL("out_axes is None for a result that differs along the mapped axis");
        if (is_none(axes.at[i])) continue;
        Id stacked = mapped[i] ? outputs[i] : ir_stretch(b->ir, outputs[i], size);
        outputs[i] =
            ir_move_axis(b->ir, stacked, 0,
                         axis_in(as_int(axes.at[i], "each of out_axes"), shape_of(b->ir, stacked)->rank));
    }
    return tree_of(b, t.result, outputs);
}

static Object call_transformed(GraphBuilder *b, const Callable *self, Arguments arguments) {
    const Transformed *f = (const Transformed *)self;
    return f->transform == VMAP ? call_mapped(b, f, arguments) : call_derivative(b, f, arguments);
}

static Object transformed(GraphBuilder *b, const Object *args, int transform) {
    Transformed *f = NEW(b->arena, Transformed, 1);
    *f = (Transformed){
        {args[0].function->name, call_transformed}, transform, {args[0], args[1], args[2], args[3]}};
    return object_function(&f->callable);
}

static BODY(hessian) {
    return transformed(b, (Object[]){transformed(b, args, JACREV), args[1], args[2], args[3]}, JACFWD);
}

/* ---- Functions that give values ---- */

static BODY(jvp) {
    if (!is_sequence(args[1])) fail_argument(args[1], "jvp's primals", "a tuple");
    bool has_aux = args[3].integer;
    Trace t =
        trace_to_derive(b, args[0], (Arguments){args[1].items->at, args[1].items->count}, NONE, has_aux);
    Object result,
        tangent =
            push_forward(b, &t, directions(b, t.primals, args[2], t.inputs.count, "the tangent"), &result);
    return has_aux ? TUPLE(b, result.items->at[0], tangent, result.items->at[1]) : TUPLE(b, result, tangent);
}

static Object call_pullback(GraphBuilder *b, const Callable *self, Arguments arguments) {
    const Trace *t = self->data;
    if (arguments.count != 1 || arguments.keyword_count)
        FAIL("the function that vjp gives takes one argument, like the result");
    return pull_back(b, t,
                     directions(b, t->value, arguments.at[0], t->graph->outputs.count, "the cotangent"));
}

static BODY(vjp) {
    bool has_aux = args[2].integer;
    Trace t =
        trace_to_derive(b, args[0], (Arguments){args[1].items->at, args[1].items->count}, NONE, has_aux);
    Callable pullback = {"pullback", call_pullback, arena_copy(b->arena, &t, sizeof t)};
    Object result = evaluate_trace(b, &t),
           function = object_function(arena_copy(b->arena, &pullback, sizeof pullback));
    return has_aux ? TUPLE(b, result.items->at[0], function, result.items->at[1])
                   : TUPLE(b, result, function);
}

static BODY(tree_map) {
    Object like = tree_copy(b, args[1]);
    int count = 1 + args[2].items->count;
    Items *leaves = NEW(b->arena, Items, count);
    for (int k = 0; k < count; k++)
        leaves[k] = tree_match(b, like, k ? args[2].items->at[k - 1] : like, "another of tree_map's trees");
    for (int i = 0; i < leaves[0].count; i++) {
        Object *row = NEW(b->arena, Object, count);
        for (int k = 0; k < count; k++) row[k] = leaves[k].at[i];
        leaves[0].at[i] = object_call(b, args[0], (Arguments){row, count});
    }
    return tree_rebuild(b, like, leaves[0].at);
}

static BODY(list_leaves) {
    Items leaves = tree_leaves(b, args[0]);
    return object_items(b, KIND_LIST, leaves.at, leaves.count);
}

#define DERIVATIVE "fun: function, argnums=0, has_aux: bool=False, holomorphic: bool=False"

const Function transform_functions[] = {
    {"grad", DERIVATIVE, transformed, GRAD},
    {"value_and_grad", DERIVATIVE, transformed, VALUE_AND_GRAD},
    {"jacfwd", DERIVATIVE, transformed, JACFWD},
    {"jacrev", DERIVATIVE, transformed, JACREV},
    {"hessian", DERIVATIVE, hessian, 0},
    {"vmap", "fun: function, in_axes=0, out_axes=0, *, axis_size: int=None", transformed, VMAP},
    {"jvp", "fun: function, primals, tangents, has_aux: bool=False", jvp, 0},
    {"vjp", "fun: function, *primals, has_aux: bool=False", vjp, 0},
    {"tree_map", "f: function, tree, *rest", tree_map, 0},
    {"tree_leaves", "tree", list_leaves, 0},
    {0},
};
