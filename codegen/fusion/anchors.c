/* Anchors: the reductions, or the one dot, that give a kernel its loops. */
#include "codegen/dot/methods.h"
#include "codegen/fusion/draft.h"
#include "ir/linalg.h"

/* A row that is passed over more than once cannot be split among workers. So it must be short enough for one
 * of them, and there must be rows enough for all; or else so little work that it does not matter. */
enum {
    LITTLE_WORK = 1 << 15,
    MAX_ROW = 1 << 18,
    MAX_COLUMN = 256,
    MIN_CPU_ROWS = 8,
    MIN_GPU_ROWS = 64,
};

Shape reduced_shape(const Graph *g, Id id) {
    const Node *n = node_at(g, id);
    const Shape *operand = shape_of(g, n->args[0]);
    return n->op == OP_REDUCE ? shape_pick(operand, &n->attrs->axes) : XJ_SHAPE(column_count(operand));
}

int64_t reduction_length(const Graph *g, Id id) { return shape_size((Shape[]){reduced_shape(g, id)}); }

/* One for each of the DOT_AXES. */
static Shape dot_extents(const Graph *g, Id id) {
    const Shape *result = shape_of(g, id), batch = batch_shape(result);
    return XJ_SHAPE(shape_size(&batch), row_count(result), column_count(result), reduction_length(g, id));
}

bool is_tiled_dot(const Fuser *f, Id id) {
    if (node_at(f->graph, id)->op != OP_DOT) return false;
    Shape e = dot_extents(f->graph, id);
    return shape_find(&e, 0) < 0 && !dot_is_thin(f->target, e.dims[DOT_M], e.dims[DOT_N], e.dims[DOT_K]);
}

bool is_reduction(const Fuser *f, Id id) {
    Op op = node_at(f->graph, id)->op;
    return op == OP_REDUCE || (op == OP_DOT && !is_tiled_dot(f, id));
}

static bool runs_along_last_axis(const Graph *g, Id id) {
    const Node *n = node_at(g, id);
    if (n->op == OP_DOT) return column_count(n->shape) == 1;
    const Shape *operand = shape_of(g, n->args[0]);
    int last = operand->rank - 1;
    while (last > 0 && operand->dims[last] == 1) last--;
    return shape_find(&n->attrs->axes, last) >= 0;
}

static AxisSet loop_of_length(const Draft *d, int64_t length) {
    for (int i = 0; i < d->loop_count; i++)
        if (kernel_size(d->kernel, d->loops[i]) == length) return d->loops[i];
    return 0;
}

static bool row_suits_one_worker(const Fuser *f, int64_t rows, int64_t length, bool along_last_axis) {
    if (length > MAX_ROW) return false;
    if (rows * length <= LITTLE_WORK) return true;
    if (!along_last_axis) return length <= MAX_COLUMN;
    return rows >= (f->target->gpu ? MIN_GPU_ROWS : MIN_CPU_ROWS);
}

bool rows_allow(const Fuser *f, const Request *r, Id reduction) {
    const Draft *d = r->draft;
    const Kernel *k = d->kernel;
    AxisSet rows = request_axes(r);
    int64_t length = reduction_length(f->graph, reduction), row_total = kernel_size(k, rows);
    bool along_last_axis = runs_along_last_axis(f->graph, reduction);
    /* The generator of a dot or an ordered op has no place for another loop, and one element needs none. */
    if (d->dot_axes || d->only_maps || length < 2) return false;
    /* With more rows than the reduction has results, some result would be computed twice. */
    if (row_total > shape_size(shape_of(f->graph, reduction))) return false;
    /* A nest has one set of rows, outside all its loops: reductions follow each other, and never nest. */
    if (d->has_rows ? rows != k->rows : (rows & ~d->outer) != 0) return false;
    /* Lanes run one way for the whole kernel, so one of the two operands would be read across its lines. */
    if (d->has_rows && along_last_axis != d->along_last_axis && row_total * length > LITTLE_WORK)
        return false;
    /* Reductions of one length share a loop; a nest has room for only a few. */
    bool shares_loop = loop_of_length(d, length) != 0;
    if (!shares_loop && d->loop_count == MAX_LOOPS) return false;
    /* A result that no loop reads leaves the kernel one pass, which can be split among workers. */
    if (r->context == rows && (shares_loop || !d->loop_count)) return true;
    /* Otherwise a later pass waits for this one, and one worker must take the whole row. */
    int64_t longest = MAX(length, kernel_size(k, d->outer & ~rows));
    for (int i = 0; i < d->loop_count; i++) longest = MAX(longest, kernel_size(k, d->loops[i]));
    return row_suits_one_worker(f, row_total, longest, along_last_axis);
}

void rows_claim(const Fuser *f, const Request *r, Id reduction) {
    Draft *d = r->draft;
    if (d->has_rows) return;
    d->has_rows = true;
    d->along_last_axis = runs_along_last_axis(f->graph, reduction);
    d->kernel->rows = request_axes(r);
    if (d->outer != d->kernel->rows) d->loops[d->loop_count++] = d->outer & ~d->kernel->rows;
}

AxisSet rows_loop(Draft *d, const Shape *shape) {
    AxisSet loop = loop_of_length(d, shape_size(shape));
    if (loop) return loop;
    for (int i = 0; i < shape->rank; i++)
        if (shape->dims[i] > 1) loop |= axis_bit(kernel_add_axis(d->kernel, shape->dims[i]));
    return d->loops[d->loop_count++] = loop;
}

static void dot_coordinates(const Request *r, const Shape *result, Index *place) {
    Coordinates at = coordinates_of(r);
    place[DOT_BATCH] = index_flatten(r->draft->kernel, at.at, (Shape[]){batch_shape(result)});
    place[DOT_M] = at.at[at.rank - 2];
    place[DOT_N] = at.at[at.rank - 1];
}

bool dot_allows(const Fuser *f, const Request *r, Id id) {
    const Draft *d = r->draft;
    /* A generator has loops for one product, and none for reductions beside it. */
    if (d->dot_axes || d->has_rows || d->only_maps) return false;
    /* It hands each sum to the epilogue once, so the kernel must want each once: no broadcast or slice. */
    if (request_axes(r) != d->outer) return false;
    if (kernel_size(d->kernel, d->outer) != shape_size(shape_of(f->graph, id))) return false;
    Shape extents = dot_extents(f->graph, id);
    Index place[DOT_K];
    dot_coordinates(r, shape_of(f->graph, id), place);
    /* draft_finish solves for the kernel's axes in terms of batch, m and n: they must be its digits,
     * unflipped. */
    for (int i = 0; i < DOT_K; i++)
        if (!index_enumerates(d->kernel, place[i], extents.dims[i]) || value_at(d->kernel, place[i])->number)
            return false;
    return true;
}

void dot_claim(const Fuser *f, const Request *r, Id id) {
    Draft *d = r->draft;
    dot_coordinates(r, shape_of(f->graph, id), d->dot_coordinates);
    d->dot_axes = d->kernel->axis_count;
    for (int i = 0; i < DOT_AXES; i++) kernel_add_axis(d->kernel, dot_extents(f->graph, id).dims[i]);
}

Kernel *draft_finish(const Draft *d, Arena *arena) {
    const Kernel *from = d->kernel;
    if (!d->dot_axes) return kernel_with_buffers(arena, from, NULL);
    Kernel *k = kernel_new(arena);
    Copier c = copier_new(from, k);
    for (int i = 0; i < DOT_AXES; i++)
        c.axes[d->dot_axes + i] = index_axis(k, kernel_add_axis(k, from->extents[d->dot_axes + i]));
    for (int i = 0; i < DOT_K; i++)
        FOR_AXES(axis, axes_of(from, d->dot_coordinates[i])) {
            int64_t factor = index_factor(from, d->dot_coordinates[i], axis);
            c.axes[axis] = index_mod(k, index_div(k, index_axis(k, i), factor), from->extents[axis]);
        }
    return copy_kernel(&c);
}
