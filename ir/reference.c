/* A plain loop for each primitive that turns arrays into one array. Sums, products and dots of floats are
 * accumulated in f64. */
#include "ir/build.h"
#include "ir/interpret.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A node with its arrays. */
typedef struct {
    const Graph *g;
    const Node *node;
    const void *const *operands;
    void *result;
    Arena *arena, *scratch; /* the second is made under the first, on first use */
} Work;

static const Node *operand(const Work *w, int i) { return node_at(w->g, w->node->args[i]); }

static Bits load(const Work *w, int i, int64_t offset) {
    return bits_load(operand(w, i)->dtype, w->operands[i], offset);
}
static void store(const Work *w, int64_t offset, Bits bits) {
    bits_store(w->node->dtype, w->result, offset, bits);
}

static void *temporary(Work *w, int64_t count, size_t size) {
    if (!w->scratch) w->scratch = arena_new(w->arena);
    return arena_alloc(w->scratch, count, size);
}

/* Steps through a shape in row-major order, keeping an offset by any strides. */
typedef struct {
    Shape shape, strides;
    int64_t offset, position[XJ_MAX_RANK];
} Cursor;

/* Past the last element it is back at the first. */
static inline int64_t next_offset(Cursor *c) {
    int64_t offset = c->offset;
    for (int axis = c->shape.rank - 1; axis >= 0; axis--) {
        c->offset += c->strides.dims[axis];
        if (++c->position[axis] < c->shape.dims[axis]) break;
        c->offset -= c->strides.dims[axis] * c->shape.dims[axis];
        c->position[axis] = 0;
    }
    return offset;
}

/* Visits `whole` with its axes in that order. */
static Cursor permuted_cursor(const Shape *whole, Shape axes) {
    Shape strides = shape_strides(whole);
    return (Cursor){.shape = shape_pick(whole, &axes), .strides = shape_pick(&strides, &axes)};
}

/* Visits the elements of `whole` that a slice takes or a pad fills. */
static Cursor grid_cursor(const Shape *whole, const Shape *part, const Attrs *attrs) {
    Cursor c = {.shape = *part, .strides = shape_strides(whole)};
    for (int i = 0; i < part->rank; i++) {
        c.offset += attrs->starts.dims[i] * c.strides.dims[i];
        c.strides.dims[i] *= attrs->steps.dims[i];
    }
    return c;
}

/* Visits `whole` a line at a time, each running along `axes`. */
static Cursor line_cursor(const Shape *whole, Shape axes) {
    return permuted_cursor(whole, shape_join(axes_other_than(&axes, whole->rank), axes));
}

/* ---- Elementwise ops and views ---- */

static void run_elementwise(const Work *w) {
    const Node *node = w->node;
    DType last = operand(w, node->arg_count - 1)->dtype;
    for (int64_t i = 0, count = shape_size(node->shape); i < count; i++) {
        Bits args[4];
        for (int k = 0; k < node->arg_count; k++) args[k] = load(w, k, i);
        store(w, i, evaluate(node->op, last, node->dtype, args));
    }
}

static Cursor broadcast_cursor(const Shape *from, const Shape *to, const Shape *axes) {
    Cursor c = {.shape = *to, .strides = {.rank = to->rank}};
    Shape strides = shape_strides(from);
    for (int i = 0; i < from->rank; i++) c.strides.dims[axes->dims[i]] = strides.dims[i];
    return c;
}

static void run_iota(const Work *w) {
    const Node *node = w->node;
    int axis = node->attrs->axis;
    Cursor c = broadcast_cursor(&XJ_SHAPE(node->shape->dims[axis]), node->shape, &XJ_SHAPE(axis));
    for (int64_t i = 0, count = shape_size(node->shape); i < count; i++)
        store(w, i, bits_of_int(node->dtype, next_offset(&c)));
}

static void read_view(const Work *w, Cursor from) {
    for (int64_t i = 0, count = shape_size(w->node->shape); i < count; i++)
        store(w, i, load(w, 0, next_offset(&from)));
}

static void run_pad(const Work *w) {
    const Shape *whole = w->node->shape, *part = operand(w, 0)->shape;
    for (int64_t i = 0, count = shape_size(whole); i < count; i++) store(w, i, load(w, 1, 0));
    Cursor to = grid_cursor(whole, part, w->node->attrs);
    for (int64_t i = 0, count = shape_size(part); i < count; i++) store(w, next_offset(&to), load(w, 0, i));
}

static void run_concatenate(const Work *w) {
    Shape outer = shape_range(w->node->shape, 0, w->node->attrs->axis);
    char *to = w->result;
    for (int64_t row = 0, rows = shape_size(&outer); row < rows; row++)
        for (int k = 0; k < w->node->arg_count; k++) {
            int64_t bytes = type_bytes(w->node->dtype, operand(w, k)->shape) / rows;
            if (bytes) memcpy(to, (const char *)w->operands[k] + row * bytes, bytes);
            to += bytes;
        }
}

/* ---- Gather and scatter ---- */

typedef struct {
    int first_index;          /* among the operands */
    int64_t count, per_batch; /* of windows */
    int64_t size;             /* of one */
    Cursor cursor;            /* over one, at the array's origin */
} Windows;

/* `all` is the shape of the gathered result, or of the updates. */
static Windows windows_of(const Work *w, int first_index, const Shape *all) {
    const Shape *x = operand(w, 0)->shape, *index = operand(w, first_index)->shape;
    int batch = w->node->attrs->batch;
    Shape strides = shape_strides(x), sizes = shape_range(all, index->rank, all->rank);
    Shape each = shape_range(index, batch, index->rank);
    Cursor cursor = {.shape = sizes, .strides = shape_range(&strides, batch, x->rank)};
    return (Windows){first_index, shape_size(index), shape_size(&each), shape_size(&sizes), cursor};
}

/* The offset at which a window starts once it is moved inside the array. Says whether it had to move. */
static int64_t window_start(const Work *w, const Windows *windows, int64_t window, bool *moved) {
    const Shape *x = operand(w, 0)->shape;
    int64_t batches = windows->count / windows->per_batch;
    int64_t offset = window / windows->per_batch * (shape_size(x) / batches);
    *moved = false;
    for (int k = windows->first_index, axis = 0; k < w->node->arg_count; k++, axis++) {
        DType dtype = operand(w, k)->dtype;
        int64_t start = bits_as_int(dtype, load(w, k, window));
        int64_t last = x->dims[w->node->attrs->batch + axis] - windows->cursor.shape.dims[axis];
        if (start < 0 && is_unsigned(dtype)) start = INT64_MAX;
        *moved |= start < 0 || start > last;
        offset += MAX(0, MIN(start, last)) * windows->cursor.strides.dims[axis];
    }
    return offset;
}

static void run_gather(const Work *w) {
    Windows windows = windows_of(w, 1, w->node->shape);
    for (int64_t window = 0; window < windows.count; window++) {
        bool moved;
        int64_t start = window_start(w, &windows, window, &moved);
        for (int64_t i = window * windows.size; i < (window + 1) * windows.size; i++)
            store(w, i, load(w, 0, start + next_offset(&windows.cursor)));
    }
}

static DType wide_dtype(DType dtype) { return is_float(dtype) ? XJ_F64 : dtype; }

static Bits load_wide(const Work *w, int64_t offset) {
    DType dtype = operand(w, 0)->dtype;
    return bits_convert(load(w, 0, offset), dtype, wide_dtype(dtype));
}

/* Floats are summed or multiplied in long double, and rounded once. */
static void run_scatter(Work *w) {
    DType dtype = w->node->dtype;
    Op op = combine_op(w->node->attrs->combine);
    Windows windows = windows_of(w, 2, operand(w, 1)->shape);
    memcpy(w->result, w->operands[0], type_bytes(dtype, w->node->shape));
    bool rounds = is_float(dtype) && (op == OP_ADD || op == OP_MUL) && windows.per_batch > 1;
    long double *wide = temporary(w, rounds ? shape_size(w->node->shape) : 0, sizeof *wide);
    for (int64_t i = 0; rounds && i < shape_size(w->node->shape); i++)
        wide[i] = bits_as_real(dtype, load(w, 0, i));
    for (int64_t window = 0; window < windows.count; window++) {
        bool outside;
        int64_t start = window_start(w, &windows, window, &outside);
        for (int64_t i = window * windows.size; !outside && i < (window + 1) * windows.size; i++) {
            int64_t at = start + next_offset(&windows.cursor);
            Bits pair[2] = {bits_load(dtype, w->result, at), load(w, 1, i)}, result = pair[1];
            if (rounds) {
                double update = bits_as_real(dtype, pair[1]);
                wide[at] = op == OP_ADD ? wide[at] + update : wide[at] * update;
                result = bits_of_real(dtype, (double)wide[at]);
            } else if (op) {
                result = evaluate(op, dtype, dtype, pair);
            }
            store(w, at, result);
        }
    }
}

/* ---- Along an axis ---- */

static double sum_pairwise(const Work *w, Cursor *from, int64_t count) {
    if (count > 16) {
        double first_half = sum_pairwise(w, from, count / 2);
        return first_half + sum_pairwise(w, from, count - count / 2);
    }
    double sum = 0;
    for (int64_t i = 0; i < count; i++) sum += bits_as_real(w->node->dtype, load(w, 0, next_offset(from)));
    return sum;
}

static Bits best_position(const Work *w, Cursor *from, int64_t count) {
    DType wide = wide_dtype(operand(w, 0)->dtype);
    bool least = w->node->attrs->combine == COMBINE_ARGMIN;
    Bits best = load_wide(w, next_offset(from)), position = 0;
    for (int64_t i = 1; i < count; i++) {
        Bits x = load_wide(w, next_offset(from));
        bool stays = evaluate(OP_NE, wide, XJ_BOOL, (Bits[]){best, best}) ||
                     evaluate(OP_LE, wide, XJ_BOOL, (Bits[]){least ? best : x, least ? x : best});
        if (stays) continue;
        best = x;
        position = i;
    }
    return position;
}

static Bits reduce_line(const Work *w, Cursor *from, int64_t count) {
    Combine combine = w->node->attrs->combine;
    DType dtype = w->node->dtype, wide = wide_dtype(dtype);
    if (is_arg_reduce(combine)) return best_position(w, from, count);
    if (combine == COMBINE_SUM && is_float(dtype)) return bits_of_real(dtype, sum_pairwise(w, from, count));
    Bits total = combine_identity(combine, wide);
    for (int64_t i = 0; i < count; i++)
        total = evaluate(combine_op(combine), wide, wide, (Bits[]){total, load_wide(w, next_offset(from))});
    return bits_convert(total, wide, dtype);
}

static void run_reduce(const Work *w) {
    const Shape *x = operand(w, 0)->shape;
    Cursor from = line_cursor(x, w->node->attrs->axes);
    for (int64_t i = 0, count = shape_size(w->node->shape); i < count; i++)
        store(w, i, reduce_line(w, &from, shape_size(x) / count));
}

static void run_cumulative(const Work *w) {
    const Node *node = w->node;
    DType wide = wide_dtype(node->dtype);
    int64_t length = node->shape->dims[node->attrs->axis];
    Cursor c = line_cursor(node->shape, XJ_SHAPE(node->attrs->axis));
    if (node->attrs->reverse) {
        int64_t *stride = &c.strides.dims[c.shape.rank - 1];
        c.offset = (length - 1) * *stride;
        *stride = -*stride;
    }
    Bits total = 0;
    for (int64_t i = 0, count = shape_size(node->shape); i < count; i++) {
        int64_t at = next_offset(&c);
        Bits x = load_wide(w, at);
        total = i % length ? evaluate(combine_op(node->attrs->combine), wide, wide, (Bits[]){total, x}) : x;
        store(w, at, bits_convert(total, wide, node->dtype));
    }
}

typedef struct {
    uint64_t key;
    int32_t position;
} Ranked;

/* An unsigned number that sorts as the element does. */
static uint64_t sort_key(DType wide, Bits bits) {
    const uint64_t top = UINT64_C(1) << 63;
    if (!is_float(wide)) return is_signed(wide) ? (uint64_t)bits_as_int(wide, bits) ^ top : bits;
    if (isnan(bits_as_real(wide, bits))) return UINT64_MAX;
    return bits & top ? top - (bits ^ top) : top + bits;
}

static int compare_ranked(const void *first, const void *second) {
    const Ranked *a = first, *b = second;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : a->position - b->position;
}

static void run_argsort(Work *w) {
    const Node *x = operand(w, 0);
    int64_t length = x->shape->dims[x->shape->rank - 1], kept = w->node->attrs->length;
    Ranked *line = temporary(w, length, sizeof *line);
    for (int64_t row = 0; row < shape_size(x->shape) / length; row++) {
        for (int64_t i = 0; i < length; i++) {
            uint64_t key = sort_key(wide_dtype(x->dtype), load_wide(w, row * length + i));
            line[i] = (Ranked){w->node->attrs->reverse ? ~key : key, (int32_t)i};
        }
        qsort(line, length, sizeof *line, compare_ranked);
        for (int64_t i = 0; i < kept; i++) ((int32_t *)w->result)[row * kept + i] = line[i].position;
    }
}

/* Cooley and Tukey's recursion, by the least factor of `n`. roots[k * stride] is the kth of the nth roots
 * of 1. */
static void transform(double _Complex *to, const double _Complex *from, int64_t n, int64_t stride,
                      const double _Complex *roots, double _Complex *spare) {
    *to = *from;
    if (n == 1) return;
    int64_t radix = least_factor(n), rest = n / radix;
    for (int64_t j = 0; j < radix; j++)
        transform(spare + j * rest, from + j * stride, rest, stride * radix, roots, to + j * rest);
    for (int64_t k = 0; k < n; k++) {
        to[k] = spare[k % rest];
        for (int64_t j = 1; j < radix; j++) to[k] += spare[j * rest + k % rest] * roots[j * k % n * stride];
    }
}

static void run_fft(Work *w) {
    const Node *node = w->node;
    DType part = real_dtype(node->dtype);
    int64_t n = node->shape->dims[node->attrs->axis];
    double _Complex *line = temporary(w, 4 * n, sizeof *line), *found = line + n, *roots = found + n;
    for (int64_t k = 0; k < n; k++) roots[k] = unit_root(node->attrs->reverse ? -k : k, n);
    Cursor from = line_cursor(node->shape, XJ_SHAPE(node->attrs->axis)), to = from;
    double divisor = node->attrs->reverse ? (double)n : 1;
    for (int64_t left = shape_size(node->shape); left; left -= n) {
        for (int64_t i = 0, at = 0; i < 2 * n; i++) {
            at = i % 2 ? at + 1 : 2 * next_offset(&from);
            ((double *)line)[i] = bits_as_real(part, bits_load(part, w->operands[0], at));
        }
        transform(found, line, n, 1, roots, roots + n);
        for (int64_t i = 0, at = 0; i < 2 * n; i++) {
            at = i % 2 ? at + 1 : 2 * next_offset(&to);
            bits_store(part, w->result, at, bits_of_real(part, ((double *)found)[i] / divisor));
        }
    }
}

/* ---- Dot ---- */

typedef union {
    double real;
    Bits bits;
} Number;

static void add_scaled_row(Number *sums, Number scale, const Number *row, int64_t count, bool real) {
    if (real)
        for (int64_t j = 0; j < count; j++) sums[j].real += scale.real * row[j].real;
    else
        for (int64_t j = 0; j < count; j++) sums[j].bits += scale.bits * row[j].bits;
}

static void run_dot(Work *w) {
    const Shape *shape = w->node->shape;
    DType dtype = operand(w, 0)->dtype, wide = is_float(dtype) ? XJ_F64 : XJ_U64;
    int64_t m = shape->dims[shape->rank - 2], n = shape->dims[shape->rank - 1];
    int64_t depth = operand(w, 0)->shape->dims[shape->rank - 1];
    Number *b = temporary(w, depth * n, sizeof *b), *sums = temporary(w, n, sizeof *sums);
    for (int64_t row = 0; row < shape_size(shape) / n; row++) {
        for (int64_t i = 0; row % m == 0 && i < depth * n; i++)
            b[i].bits = bits_convert(load(w, 1, row / m * depth * n + i), dtype, wide);
        memset(sums, 0, n * sizeof *sums);
        for (int64_t k = 0; k < depth; k++) {
            Number a = {.bits = bits_convert(load(w, 0, row * depth + k), dtype, wide)};
            add_scaled_row(sums, a, b + k * n, n, is_float(dtype));
        }
        for (int64_t j = 0; j < n; j++)
            store(w, row * n + j, bits_convert(sums[j].bits, wide, w->node->dtype));
    }
}

static void run(Work *w) {
    const Node *node = w->node;
    const Shape *x = node->arg_count ? operand(w, 0)->shape : NULL;
    switch (node->op) {
    case OP_CONSTANT: memcpy(w->result, node->attrs->data, type_bytes(node->dtype, node->shape)); break;
    case OP_RESHAPE: memcpy(w->result, w->operands[0], type_bytes(node->dtype, node->shape)); break;
    case OP_IOTA: run_iota(w); break;
    case OP_BROADCAST: read_view(w, broadcast_cursor(x, node->shape, &node->attrs->axes)); break;
    case OP_TRANSPOSE: read_view(w, permuted_cursor(x, node->attrs->axes)); break;
    case OP_SLICE: read_view(w, grid_cursor(x, node->shape, node->attrs)); break;
    case OP_PAD: run_pad(w); break;
    case OP_CONCATENATE: run_concatenate(w); break;
    case OP_GATHER: run_gather(w); break;
    case OP_SCATTER: run_scatter(w); break;
    case OP_REDUCE: run_reduce(w); break;
    case OP_CUMULATIVE: run_cumulative(w); break;
    case OP_ARGSORT: run_argsort(w); break;
    case OP_FFT: run_fft(w); break;
    case OP_DOT: run_dot(w); break;
    default: REQUIRE(is_elementwise(node->op)); run_elementwise(w);
    }
}

void interpret_node(Arena *arena, const Graph *g, Id id, const void *const *operands, void *result) {
    Work work = {g, node_at(g, id), operands, result, arena, NULL};
    if (shape_size(work.node->shape)) run(&work);
    arena_free(work.scratch);
}
