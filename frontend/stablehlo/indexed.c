/* Translates the operations on windows at traced places: dynamic slices, gathers and scatters. */
#include "frontend/stablehlo/reader.h"

static Id dynamic_slice(Site *s) {
    site_expect(s, 1 + site_rank(s, 0), 1);
    return s->in_count == 1 ? s->in[0]
                            : ir_gather(s->g, s->in[0], s->in + 1, s->in_count - 1, 0, site_result(s).shape);
}

static Id dynamic_update_slice(Site *s) {
    Graph *g = s->g;
    int rank = site_rank(s, 0);
    site_expect(s, 2 + rank, 1);
    if (site_rank(s, 1) != rank) FAIL("the update must have the rank of the operand");
    Id *starts = s->in + 2;
    for (int i = 0; i < rank; i++)
        starts[i] =
            ir_clamp_index(g, starts[i], shape_of(g, s->in[0])->dims[i] - shape_of(g, s->in[1])->dims[i]);
    return rank ? ir_scatter(g, s->in[0], s->in[1], starts, rank, 0, COMBINE_SET) : s->in[1];
}

/* A gather or scatter, in the IR's layout: the operand as [B.., D..], and the windows as [B.., I.., W..]. */
typedef struct {
    Shape operand_order; /* the operand's axes, as [B.., D..] */
    Shape windows_order; /* the axes of the result or the updates, as [B.., I.., W..] but for collapsed W */
    Shape sizes;         /* W */
    int batch, index_count;
    Id indices[XJ_MAX_RANK];
} Indexing;

/* The indices as [B.., I.., coordinates]. Sets where each of B and I stood among the other axes. */
static Id arrange_indices(const Site *s, Id indices, Shape *order) {
    Shape shape = *shape_of(s->g, indices);
    int64_t vector = attribute_int(s->op, "index_vector_dim", 0);
    if (vector == shape.rank) shape_push(&shape, 1);
    *order = attribute_list(s->op, "start_indices_batching_dims|scatter_indices_batching_dims");
    Shape named = checked_axes(shape_join(*order, XJ_SHAPE(vector)), shape.rank);
    *order = shape_join(*order, axes_other_than(&named, shape.rank));
    Id arranged = ir_transpose(s->g, ir_reshape(s->g, indices, shape), shape_join(*order, XJ_SHAPE(vector)));
    for (int i = 0; i < order->rank; i++) order->dims[i] -= order->dims[i] > vector;
    return arranged;
}

static Indexing find_layout(const Site *s, Id indices, const Shape *windows) {
    Graph *g = s->g;
    const Shape *operand = shape_of(g, s->in[0]);
    Shape batch = site_axes(s, "operand_batching_dims|input_batching_dims", operand->rank);
    Shape others = axes_other_than(&batch, operand->rank);
    Shape collapsed = site_axes(s, "collapsed_slice_dims|inserted_window_dims", operand->rank);
    Shape indexed = site_axes(s, "start_index_map|scatter_dims_to_operand_dims", operand->rank);
    Shape offsets = site_axes(s, "offset_dims|update_window_dims", windows->rank);
    Shape places = axes_other_than(&offsets, windows->rank), order;
    indices = arrange_indices(s, indices, &order);
    if (places.rank != order.rank || offsets.rank + collapsed.rank != others.rank || !others.rank)
        FAIL("the dimension numbers of %s do not fit its operands", s->op->name);

    Indexing layout = {shape_join(batch, others), shape_join(shape_pick(&places, &order), offsets),
                       .batch = batch.rank, .index_count = 1};
    Type index = {dtype_of(g, indices), shape_range(shape_of(g, indices), 0, order.rank)};
    for (int i = 0, offset = 0; i < others.rank; i++) {
        int64_t axis = others.dims[i];
        bool is_collapsed = shape_find(&collapsed, axis) >= 0 || offset == offsets.rank;
        shape_push(&layout.sizes, is_collapsed ? 1 : windows->dims[offsets.dims[offset++]]);
        int coordinate = shape_find(&indexed, axis);
        layout.indices[i] =
            coordinate < 0 ? ir_full(g, index, 0)
                           : ir_reshape(g, ir_slice_axis(g, indices, order.rank, coordinate, 1), index.shape);
        if (coordinate >= 0 || layout.sizes.dims[i] != operand->dims[axis]) layout.index_count = i + 1;
    }
    return layout;
}

static Id gather(Site *s) {
    Graph *g = s->g;
    Type result = site_result(s);
    if (!shape_size(&result.shape)) return ir_full(g, result, 0);
    Indexing l = find_layout(s, s->in[1], &result.shape);
    Id windows =
        ir_gather(g, ir_transpose(g, s->in[0], l.operand_order), l.indices, l.index_count, l.batch, l.sizes);
    return ir_transpose(g, ir_reshape(g, windows, shape_pick(&result.shape, &l.windows_order)),
                        axes_inverse(l.windows_order));
}

/* [B.., I.., W..] as [iterations, B.., W..] */
static Id by_iteration(Graph *g, Id x, int batch, const Shape *places) {
    const Shape *shape = shape_of(g, x);
    Shape iterated = shape_range(places, batch, places->rank);
    Shape flat = shape_join(shape_range(shape, 0, batch), XJ_SHAPE(shape_size(&iterated)));
    return ir_move_axis(g, ir_reshape(g, x, shape_join(flat, shape_range(shape, places->rank, shape->rank))),
                        batch, 0);
}

/* For a body that is none of the IR's ways of combining: a loop that reads, applies and sets each window. */
static Id scatter_by_scan(Site *s, const Indexing *l, const Graph *body, Id x, Id updates) {
    Graph *g = s->g, *step = graph_new_inside(g);
    Id outer[XJ_MAX_RANK + 2] = {x}, inner[XJ_MAX_RANK + 2] = {graph_input(step, NULL, type_of(g, x))};
    int count = l->index_count + 2;
    for (int i = 1; i < count; i++) {
        outer[i] =
            by_iteration(g, i == 1 ? updates : l->indices[i - 2], l->batch, shape_of(g, l->indices[0]));
        inner[i] = graph_input(step, NULL, row_of(type_of(g, outer[i])));
    }
    Id old = ir_gather(step, inner[0], inner + 2, l->index_count, l->batch, l->sizes), joined;
    apply_to_elements(step, body, (Id[]){old, inner[1]}, &joined);
    graph_output(step, NULL,
                 ir_scatter(step, inner[0], joined, inner + 2, l->index_count, l->batch, COMBINE_SET));
    Attrs scan = {.carries = 1, .scanned = count - 1, .length = shape_of(g, outer[1])->dims[0], .body = step};
    return ir_result(g, graph_add(g, OP_SCAN, outer, count, &scan), 0);
}

static Id scatter(Site *s) {
    Graph *g = s->g;
    int n = s->out_count;
    site_expect(s, 2 * n + 1, n);
    const Graph *body = site_scalar_body(s, 0, 2 * n, n);
    Shape windows = *shape_of(g, s->in[n + 1]);
    Indexing l = find_layout(s, s->in[n], &windows);
    const Node *last = node_at(body, body->outputs.at[0].id);
    bool subtracts = n == 1 && last->op == OP_SUB && last->args[0] == body->inputs.at[0].id &&
                     last->args[1] == body->inputs.at[1].id;
    for (int i = 0; i < n; i++) {
        Combine combine = subtracts ? COMBINE_SUM : body_combine(body, i);
        if (!combine && n > 1)
            fail(XJ_UNSUPPORTED, "a scatter to several arrays may not mix them in its body");
        Id x = ir_transpose(g, s->in[i], l.operand_order);
        Id updates = ir_transpose(g, s->in[n + 1 + i], l.windows_order);
        updates = ir_reshape(g, subtracts ? ir_op(g, OP_NEG, updates) : updates,
                             shape_join(*shape_of(g, l.indices[0]), l.sizes));
        if (shape_size(&windows) && shape_size(shape_of(g, x)))
            x = combine ? ir_scatter(g, x, updates, l.indices, l.index_count, l.batch, combine)
                        : scatter_by_scan(s, &l, body, x, updates);
        s->out[i] = ir_transpose(g, x, axes_inverse(l.operand_order));
    }
    return s->out[0];
}

const Translation stablehlo_indexed[] = {
    {"dynamic_slice", 1, dynamic_slice, 0},
    {"dynamic_update_slice", 2, dynamic_update_slice, 0},
    {"gather", 2, gather, 0},
    {"scatter", 3, scatter, 0},
    {0},
};
