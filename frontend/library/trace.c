/* Tracing a function of trees, and matching trees to its ports. */
#include "frontend/library/trace.h"

Trace finish_trace(GraphBuilder *b, Object primals, Object result, bool has_aux) {
    if (has_aux && (!is_sequence(result) || result.items->count != 2))
        fail_argument(result, "with has_aux, the function's result", "a pair (value, aux)");
    Items outputs = tree_leaves(b, result);
    FOR_EACH(leaf, outputs) {
        *leaf = array_from(b, *leaf, XJ_DTYPE_DEFAULT);
        graph_output(b->ir, NULL, leaf->id);
    }
    Closure closure = builder_close(b);
    Trace t = {.graph = closure.graph,
               .inputs = tree_leaves(b, primals),
               .primals = primals,
               .result = tree_rebuild(b, result, outputs.at)};
    t.varied = t.inputs.count;
    FOR_EACH(id, closure.captured) PUSH(b->arena, t.inputs, array_of(b, *id));
    t.value = has_aux ? t.result.items->at[0] : t.result;
    t.value_count = tree_leaves(b, t.value).count;
    return t;
}

static int argument_at(int64_t place, int count) {
    if (place < -count || place >= count)
        FAIL("argnums names argument %" PRId64 ", but the call has %d by position", place, count);
    return (int)(place < 0 ? place + count : place);
}

Trace trace_call(GraphBuilder *b, Object function, Arguments arguments, Object argnums, bool has_aux) {
    Items places = {0}, chosen = {0};
    for (int i = 0; is_none(argnums) && i < arguments.count; i++) PUSH(b->arena, places, object_int(i));
    if (!is_none(argnums)) places = tree_leaves(b, argnums);
    FOR_EACH(place, places) {
        *place = object_int(argument_at(as_int(*place, "argnums"), arguments.count));
        for (const Object *earlier = places.at; earlier < place; earlier++)
            if (earlier->integer == place->integer)
                FAIL("argnums names argument %d twice", (int)place->integer);
        PUSH(b->arena, chosen, arguments.at[place->integer]);
    }
    Object primals = tree_copy(b, object_items(b, KIND_TUPLE, chosen.at, chosen.count));

    builder_open(b);
    Object parameters = tree_rebuild(b, primals, builder_parameters(b, tree_leaves(b, primals)).at);
    Object *args =
        object_items(b, KIND_TUPLE, arguments.at, arguments.count + arguments.keyword_count).items->at;
    for (int i = 0; i < places.count; i++) args[places.at[i].integer] = parameters.items->at[i];
    arguments.at = args;
    return finish_trace(b, is_whole(argnums) ? primals.items->at[0] : primals,
                        object_call(b, function, arguments), has_aux);
}

Object tree_of(GraphBuilder *b, Object like, const Id *ids) {
    Items leaves = tree_leaves(b, like);
    for (int i = 0; i < leaves.count; i++) {
        Object leaf = leaves.at[i];
        leaves.at[i] = array_view(b, leaf, ids[i] ? ids[i] : ir_full(b->ir, array_type(leaf), 0));
    }
    return tree_rebuild(b, like, leaves.at);
}

Id *directions(GraphBuilder *b, Object like, Object tree, int count, const char *what) {
    Items wanted = tree_leaves(b, like), given = tree_match(b, like, tree, what);
    Id *ids = NEW(b->arena, Id, count);
    for (int i = 0; i < wanted.count; i++) {
        Object x = wanted.at[i], dx = given.at[i];
        if (!is_inexact(array_dtype(x)) || is_none(dx)) continue;
        if (!shape_equal(array_shape(x), array_shape(dx)) ||
            (!array_is_weak(dx) && array_dtype(dx) != array_dtype(x)))
            FAIL("%s has %s where %s is expected", what, object_text(dx).at,
                 type_text(array_dtype(x), array_shape(x)).at);
        ids[i] = array_id_as(b, dx, array_dtype(x));
    }
    return ids;
}
