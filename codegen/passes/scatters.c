/* Gives every scatter of several windows one form, that of codegen/ordered/scatter.h: whole rows, and a
 * single index. That index is then an ordinary node, which is shared among scatters and hoisted from loops
 * like any other. */
#include "codegen/ordered/ordered.h"
#include "codegen/passes/passes.h"

static int64_t size_between(const Shape *shape, int from, int to) {
    Shape part = shape_range(shape, from, to);
    return shape_size(&part);
}

/* A scatter's axes after the batch's. Its windows span those before `first_row` and from `first_column` on
 * whole. */
typedef struct {
    Shape dims, window;
    int first_row, first_column;
    const Id *indices;
    int index_count;
} WindowAxes;

/* For each row of each window, [batch, window, row of it], the row of the operand; -1 if the window is
 * dropped. */
static Id row_index(Graph *g, const WindowAxes *w, int64_t batches, int64_t count) {
    Shape part = shape_range(&w->window, w->first_row, w->first_column), each = XJ_SHAPE(batches, count);
    DType dtype = size_between(&w->dims, w->first_row, w->first_column) < INT32_MAX ? XJ_I32 : XJ_I64;
    Type type = {dtype, shape_join(each, part)};
    bool is_plain = w->first_column == w->first_row + 1 && shape_size(&part) == 1 &&
                    dtype_of(g, w->indices[w->first_row]) == dtype;
    Id row = ir_full(g, type, 0), inside = ir_full(g, (Type){XJ_BOOL, type.shape}, 1);
    for (int axis = 0; axis < w->index_count; axis++) {
        bool is_row = axis >= w->first_row && axis < w->first_column;
        Id start = ir_broadcast(g, ir_reshape(g, w->indices[axis], each), type.shape, XJ_SHAPE(0, 1));
        Id fits = ir_op(g, OP_EQ, start, ir_clamp_index(g, start, w->dims.dims[axis] - w->window.dims[axis]));
        if (!is_row || !is_plain) inside = ir_op(g, OP_AND, inside, fits); /* a plain index drops itself */
        if (!is_row) continue;
        start = ir_convert(g, start, dtype);
        if (w->window.dims[axis] > 1)
            start = ir_op(g, OP_ADD, start, ir_iota(g, type, 2 + axis - w->first_row));
        row = ir_op(g, OP_ADD, ir_op(g, OP_MUL, row, ir_full(g, type, (double)w->dims.dims[axis])), start);
    }
    return ir_reshape(g, ir_op(g, OP_SELECT, inside, row, ir_full(g, type, -1)),
                      XJ_SHAPE(batches, count * shape_size(&part)));
}

static bool has_windows(const Graph *g, Id id) {
    return node_at(g, id)->op == OP_SCATTER && !is_window_update(g, id) &&
           shape_size(shape_of(g, node_at(g, id)->args[1]));
}

static Id lower_node(Graph *g, const Graph *from, Id id, const Id *args, void *context) {
    (void)context;
    if (!has_windows(from, id)) return copy_node(g, from, id, args);
    const Node *node = node_at(from, id);
    const Shape *shape = node->shape, *updates = shape_of(g, args[1]), *index = shape_of(g, args[2]);
    int batch = node->attrs->batch;
    WindowAxes w = {shape_range(shape, batch, shape->rank), shape_range(updates, index->rank, updates->rank),
                    .indices = args + 2, .index_count = node->arg_count - 2};
    for (w.first_column = w.index_count;
         w.first_column > 1 && w.window.dims[w.first_column - 1] == w.dims.dims[w.first_column - 1];)
        w.first_column--;
    while (w.first_row + 1 < w.first_column && w.window.dims[w.first_row] == w.dims.dims[w.first_row])
        w.first_row++;

    int64_t batches = size_between(shape, 0, batch), count = size_between(index, batch, index->rank);
    int64_t outer = size_between(&w.dims, 0, w.first_row),
            columns = size_between(&w.dims, w.first_column, w.dims.rank);
    int64_t window_rows = size_between(&w.window, w.first_row, w.first_column);
    Id rows = row_index(g, &w, batches, count);
    Id x = ir_reshape(g, args[0],
                      XJ_SHAPE(batches, outer, size_between(&w.dims, w.first_row, w.first_column), columns));
    Id by_row =
        ir_move_axis(g, ir_reshape(g, args[1], XJ_SHAPE(batches, count, outer, window_rows, columns)), 3, 2);
    by_row = ir_reshape(g, by_row, XJ_SHAPE(batches, count * window_rows, outer, 1, columns));
    return ir_reshape(
        g, ir_scatter(g, x, by_row, (Id[]){ir_full_like(g, rows, 0), rows}, 2, 1, node->attrs->combine),
        *shape);
}

static bool is_scatter(const Node *node) { return node->op == OP_SCATTER; }

const Graph *lower_scatters(Arena *arena, const Graph *g) {
    return graph_has(g, is_scatter) ? rewrite(arena, g, lower_node, NULL) : g;
}
