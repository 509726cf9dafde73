/* A caller's strided array as a view of the memory that it spans, so that kernels read it in place. */
#include "ir/transform.h"
#include "jit/source.h"

#include <stdlib.h>
#include <string.h>

/* The axes along which it moves, the longest stride first. */
static Shape moving_axes(const Shape *shape, const Shape *strides) {
    Shape axes = {0};
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1 || !strides->dims[axis]) continue;
        int at = axes.rank++;
        for (; at && llabs(strides->dims[axes.dims[at - 1]]) < llabs(strides->dims[axis]); at--)
            axes.dims[at] = axes.dims[at - 1];
        axes.dims[at] = axis;
    }
    return axes;
}

/* Each stride must hold all the axes inside it. */
bool can_view(const Shape *shape, const Shape *strides) {
    Shape axes = moving_axes(shape, strides);
    int64_t inside = 1;
    for (int i = axes.rank; i--;) {
        int64_t stride = llabs(strides->dims[axes.dims[i]]);
        if (stride < inside) return false;
        inside += (shape->dims[axes.dims[i]] - 1) * stride;
    }
    return axes.rank < XJ_MAX_RANK;
}

static Id view_in(Graph *g, Id x, const Shape *shape, const Shape *strides) {
    Shape axes = moving_axes(shape, strides), done = {0}, backwards = {0}, order = {0};
    for (int i = 0; i < axes.rank; i++) {
        int64_t stride = strides->dims[axes.dims[i]], extent = shape->dims[axes.dims[i]];
        Shape whole = shape_join(done, XJ_SHAPE(extent * llabs(stride)));
        int64_t has = MIN(shape_of(g, x)->dims[i], whole.dims[i]); /* the last row may end early */
        x = ir_unslice(g, ir_slice_axis(g, x, i, 0, has), whole, shape_filled(i + 1, 0),
                       shape_filled(i + 1, 1));
        shape_push(&done, extent);
        x = ir_reshape(g, x, shape_join(done, XJ_SHAPE(llabs(stride))));
        if (stride < 0) shape_push(&backwards, i);
    }
    x = ir_flip(g, ir_reshape(g, ir_slice_axis(g, x, axes.rank, 0, 1), done), backwards);
    Shape ascending = {0};
    for (int axis = 0; axis < shape->rank; axis++)
        for (int i = 0; i < axes.rank; i++)
            if (axes.dims[i] == axis) shape_push(&order, i), shape_push(&ascending, axis);
    return ir_broadcast(g, ir_transpose(g, x, order), *shape, ascending);
}

const Graph *with_views(Arena *arena, const Graph *g, const Signature *signature) {
    Graph *to = graph_new(arena);
    Id *inputs = NEW(arena, Id, g->inputs.count), *outputs = NEW(arena, Id, g->outputs.count);
    for (int i = 0; i < g->inputs.count; i++) {
        Port port = g->inputs.at[i];
        Type type = type_of(g, port.id);
        const Shape *strides = NULL;
        FOR_EACH(argument, signature->arguments)
            if (argument->is_view && !strcmp(argument->name, port.name)) strides = &argument->strides;
        inputs[i] = graph_input(
            to, port.name,
            strides ? (Type){type.dtype, XJ_SHAPE(footprint_of(&type.shape, strides).count)} : type);
        if (strides) inputs[i] = view_in(to, inputs[i], &type.shape, strides);
    }
    replay(to, g, inputs, outputs, NULL, NULL);
    for (int i = 0; i < g->outputs.count; i++) graph_output(to, g->outputs.at[i].name, outputs[i]);
    return to;
}
