/* Translates constants and views. */
#include "frontend/stablehlo/reader.h"

#include <stdlib.h>
#include <string.h>

enum { CONSTANT, IOTA, RESHAPE, TRANSPOSE, REVERSE, CONCATENATE, DIMENSION_SIZE };

static int axis_of(const Site *s, const char *names, int rank) {
    return (int)checked_axes(XJ_SHAPE(attribute_int(s->op, names, -1)), rank).dims[0];
}

static Id plain(Site *s) {
    Graph *g = s->g;
    Type type = site_result(s);
    Id x = s->in[0];
    switch (s->row->variant) {
    case CONSTANT: return attribute_dense(g, s->run->module, s->op, type);
    case IOTA: return ir_iota(g, type, axis_of(s, "dim|iota_dimension", type.shape.rank));
    case RESHAPE: return ir_reshape(g, x, type.shape);
    case TRANSPOSE: return ir_transpose(g, x, site_axes(s, "dims|permutation", site_rank(s, 0)));
    case REVERSE: return ir_flip(g, x, site_axes(s, "dims|dimensions", site_rank(s, 0)));
    case CONCATENATE:
        return ir_concatenate(g, s->in, s->in_count, axis_of(s, "dim|dimension", site_rank(s, 0)));
    default:
        return ir_full(g, type, (double)shape_of(g, x)->dims[axis_of(s, "dim|dimension", site_rank(s, 0))]);
    }
}

Id broadcast_along(Graph *g, Id x, Shape result, Shape axes) {
    Shape own = *shape_of(g, x), order = {0}, kept = {0};
    if (axes.rank != own.rank) FAIL("this broadcast needs %d axes, not %d", own.rank, axes.rank);
    for (int axis = 0; axis < result.rank; axis++) {
        int from = shape_find(&axes, axis);
        if (from < 0) continue;
        shape_push(&order, from);
        if (own.dims[from] != 1) shape_push(&kept, axis);
    }
    return ir_broadcast(g, ir_reshape(g, ir_transpose(g, x, order), shape_pick(&result, &kept)), result,
                        kept);
}

static Id broadcast(Site *s) {
    Shape result = site_result(s).shape;
    return broadcast_along(s->g, s->in[0], result, site_axes(s, "dims|broadcast_dimensions", result.rank));
}

static Id slice(Site *s) {
    int rank = site_rank(s, 0);
    Shape starts = attribute_each(s->op, "start_indices", rank, 0);
    Shape steps = attribute_each(s->op, "strides", rank, 1);
    /* The short form is [start:stop, start:stop:step]. */
    char *c = find_word(s->op, "start_indices") ? NULL : strchr(s->op->head, '[');
    for (int i = 0; c && i < rank; i++) {
        starts.dims[i] = strtoll(c + 1, &c, 10);
        if (*c != ':') FAIL("slice needs start:stop for each of %d axes", rank);
        c += 1 + strspn(c + 1, "0123456789");
        if (*c == ':') steps.dims[i] = strtoll(c + 1, &c, 10);
        if (!*c) break;
    }
    return ir_slice(s->g, s->in[0], site_result(s).shape, starts, steps);
}

static Id pad(Site *s) {
    int rank = site_rank(s, 0);
    Shape low = attribute_each(s->op, "low|edge_padding_low", rank, 0);
    Shape high = attribute_each(s->op, "high|edge_padding_high", rank, 0);
    Shape interior = attribute_each(s->op, "interior|interior_padding", rank, 0);
    Id x = s->in[0];
    for (int i = 0; i < rank; i++)
        x = pad_along(s->g, x, s->in[1], i, low.dims[i], high.dims[i], interior.dims[i] + 1);
    return x;
}

const Translation stablehlo_shapes[] = {
    {"constant|chlo.constant|arith.constant", 0, plain, CONSTANT},
    {"iota", 0, plain, IOTA},
    {"reshape", 1, plain, RESHAPE},
    {"transpose", 1, plain, TRANSPOSE},
    {"reverse", 1, plain, REVERSE},
    {"concatenate", 1, plain, CONCATENATE},
    {"get_dimension_size", 1, plain, DIMENSION_SIZE},
    {"broadcast_in_dim", 1, broadcast, 0},
    {"slice", 1, slice, 0},
    {"pad", 2, pad, 0},
    {0},
};
