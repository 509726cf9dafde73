/* Fourier transforms of reals. An even number of them is half as many complex numbers, as it lies in memory.
 * The transform z of those holds those of the even and of the odd reals, as its Hermitian part and the rest.
 */
#include "frontend/library.h"

/* (z + w) / 2 + (z - w) t, along the last axis. t is exp(-2 pi i k / n) / 2i, or if `inverse` its conjugate.
 */
static Id untangle(Graph *g, Id z, Id w, int64_t n, bool inverse) {
    Type type = type_of(g, z);
    int64_t count = type.shape.dims[type.shape.rank - 1];
    double _Complex *turns = NEW(g->arena, double _Complex, count);
    for (int64_t k = 0; k < count; k++) turns[k] = unit_root((inverse ? -1 : 1) * (4 * k + n), 4 * n) / 2;
    Id t = ir_broadcast_to(g, ir_complex_constant(g, (Type){type.dtype, XJ_SHAPE(count)}, turns), type.shape);
    Id mean = ir_scale(g, ir_op(g, OP_ADD, z, w), OP_MUL,
                       ir_full(g, (Type){real_dtype(type.dtype), type.shape}, 0.5));
    return ir_op(g, OP_FMA, ir_op(g, OP_SUB, z, w), t, mean);
}

Id real_fft(Graph *g, Id x, int axis) {
    int last = shape_of(g, x)->rank - 1;
    int64_t n = shape_of(g, x)->dims[axis];
    DType dtype = complex_dtype(dtype_of(g, x));
    if (n % 2) return ir_slice_axis(g, ir_fft(g, ir_convert(g, x, dtype), axis, false), axis, 0, n / 2 + 1);
    x = ir_move_axis(g, x, axis, last);
    Type pairs = {dtype, *shape_of(g, x)};
    pairs.shape.dims[last] /= 2;
    Id z = ir_fft(g, ir_reinterpret(g, x, pairs), last, false);
    z = ir_concatenate(g, (Id[]){z, ir_slice_axis(g, z, last, 0, 1)}, 2, last);
    return ir_move_axis(g, untangle(g, z, ir_conj(g, ir_flip(g, z, XJ_SHAPE(last))), n, false), last, axis);
}

/* A real signal has no imaginary part at frequency 0, nor at n / 2: those that are given are ignored. */
Id inverse_real_fft(Graph *g, Id spectrum, int axis, int64_t n) {
    int last = shape_of(g, spectrum)->rank - 1;
    Id x = ir_move_axis(g, spectrum, axis, last), low = ir_slice_axis(g, x, last, 0, (n + 1) / 2);
    Id high = ir_conj(g, ir_slice_every(g, x, last, n / 2, n / 2, -1));
    Type type = type_of(g, low), reals = {real_dtype(type.dtype), type.shape};
    reals.shape.dims[last] = n;
    Id k = ir_iota(g, (Type){n > INT32_MAX ? XJ_I64 : XJ_I32, type.shape}, last),
       first = ir_op(g, OP_EQ, k, ir_full_like(g, k, 0));
    low = ir_op(g, OP_SELECT, first, ir_convert(g, ir_real(g, low), type.dtype), low);
    if (n % 2)
        return ir_move_axis(
            g, ir_real(g, ir_fft(g, ir_concatenate(g, (Id[]){low, high}, 2, last), last, true)), last, axis);
    high = ir_op(g, OP_SELECT, first, ir_convert(g, ir_real(g, high), type.dtype), high);
    return ir_move_axis(g, ir_reinterpret(g, ir_fft(g, untangle(g, low, high, n, true), last, true), reals),
                        last, axis);
}
