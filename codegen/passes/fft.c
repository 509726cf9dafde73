/* Bluestein's algorithm, for a transform whose length has a large prime factor. Since 2 j k is
 * j^2 + k^2 - (k - j)^2, it is a convolution with the chirp exp(i pi j^2 / n), and transforms of any longer
 * length can do that. */
#include "codegen/fft/fft.h"
#include "codegen/passes/passes.h"
#include "ir/interpret.h"

static bool is_smooth(int64_t n, int largest_prime) {
    for (int factor = 2; factor <= largest_prime; factor++)
        while (n > 1 && n % factor == 0) n /= factor;
    return n <= 1;
}

static bool needs_chirp(const Node *node) {
    return node->op == OP_FFT && shape_size(node->shape) &&
           !is_smooth(node->shape->dims[node->attrs->axis], MAX_PRIME_RADIX);
}

static Id times_along(Graph *g, Id x, int axis, const double _Complex *factors) {
    Type type = type_of(g, x);
    Id line = ir_complex_constant(g, (Type){type.dtype, XJ_SHAPE(type.shape.dims[axis])}, factors);
    return ir_op(g, OP_MUL, x, ir_broadcast(g, line, type.shape, XJ_SHAPE(axis)));
}

static Id lower_node(Graph *to, const Graph *from, Id id, const Id *args, void *context) {
    (void)context;
    const Node *node = node_at(from, id);
    if (!needs_chirp(node)) return copy_node(to, from, id, args);
    int axis = node->attrs->axis;
    Shape padded = *node->shape;
    int64_t n = padded.dims[axis], length = round_up(2 * n - 1, 16);
    while (!is_smooth(length, 5)) length += 16;
    padded.dims[axis] = length;

    Arena *scratch = arena_new(to->arena);
    double _Complex *chirp = NEW(scratch, double _Complex, n + 2 * length), *filter = chirp + n,
                    *spectrum = filter + length;
    for (int64_t j = 0, square = 0; j < n; square = (square + 2 * j++ + 1) % (2 * n)) {
        chirp[j] = unit_root(node->attrs->reverse ? -square : square, 2 * n);
        filter[j] = filter[(length - j) % length] =
            __builtin_conj(chirp[j]) / (node->attrs->reverse ? (double)n : 1);
    }
    Graph *f = graph_new(scratch);
    interpret_node(scratch, f, ir_fft(f, graph_input(f, NULL, (Type){XJ_C128, XJ_SHAPE(length)}), 0, false),
                   (const void *[]){filter}, spectrum);

    Id x = ir_unslice(to, times_along(to, args[0], axis, chirp), padded, shape_filled(padded.rank, 0),
                      shape_filled(padded.rank, 1));
    x = ir_fft(to, times_along(to, ir_fft(to, x, axis, false), axis, spectrum), axis, true);
    x = times_along(to, ir_slice_axis(to, x, axis, 0, n), axis, chirp);
    arena_free(scratch);
    return x;
}

const Graph *lower_fft(Arena *arena, const Graph *g) {
    return graph_has(g, needs_chirp) ? rewrite(arena, g, lower_node, NULL) : g;
}
