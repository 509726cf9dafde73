/* The `fft.` functions. */
#include "frontend/library.h"

#include <math.h>
#include <string.h>

/* ---- Real transforms. An even number of reals is half as many complex numbers, as it lies in memory. The
 * transform z of those holds those of the even and of the odd reals, as its Hermitian part and the rest. ----
 */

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

/* ---- The functions ---- */

enum { INVERSE = 1, OF_REALS = 2, OVER_TWO_AXES = 4 };

/* Cuts the axis short, or pads it with zeros. */
static Id resized(Graph *g, Id x, int axis, int64_t length) {
    return pad_along(g, x, ir_scalar(g, dtype_of(g, x), 0), axis, 0, length - shape_of(g, x)->dims[axis], 1);
}

static double norm_scale(Object norm, bool inverse, double size) {
    if (is_none(norm) || !strcmp(norm.string, "backward")) return 1;
    bool ortho = !strcmp(norm.string, "ortho");
    if (!ortho && strcmp(norm.string, "forward") != 0)
        fail_argument(norm, "norm", "\"backward\", \"ortho\" or \"forward\"");
    return pow(size, (inverse ? 1 : -1) * (ortho ? 0.5 : 1));
}

/* `args` are the array, the lengths, the axes and the norm. The last of the axes is a real transform's own.
 */
static Object transform(GraphBuilder *b, const Object *args, int kind) {
    Graph *g = b->ir;
    bool inverse = kind & INVERSE, reals = kind & OF_REALS;
    DType own = promote_inexact(args, 1).dtype, dtype = complex_dtype(own);
    if (reals && !inverse && is_complex(own))
        FAIL("a real transform cannot take %s: use fft.fft, or take its real part", object_text(args[0]).at);
    int rank = array_rank(args[0]);
    Shape lengths = is_none(args[1]) ? XJ_SCALAR_SHAPE : as_shape(args[1], "a transform's length");
    int count = kind & OVER_TWO_AXES ? 2 : is_none(args[1]) ? rank : lengths.rank;
    Shape axes = axes_in(is_none(args[2]) ? object_shape(b, axes_between(-count, 0)) : args[2], rank);
    if (!is_none(args[1]) && lengths.rank != axes.rank)
        FAIL("a transform over %d axes cannot take %d lengths", axes.rank, lengths.rank);
    if (reals && !axes.rank) FAIL("a real transform needs an axis");
    int last = axes.rank - reals;
    if (is_none(args[1])) lengths = shape_pick(array_shape(args[0]), &axes);
    if (is_none(args[1]) && reals && inverse) lengths.dims[last] = 2 * (lengths.dims[last] - 1);

    Id x = array_id_as(b, args[0], reals && !inverse ? real_dtype(dtype) : dtype);
    for (int i = 0; i < axes.rank; i++) {
        if (lengths.dims[i] < 1)
            FAIL("a transform's length must be at least 1, not %" PRId64, lengths.dims[i]);
        x = resized(g, x, (int)axes.dims[i],
                    inverse && i == last ? lengths.dims[i] / 2 + 1 : lengths.dims[i]);
    }
    if (reals && !inverse) x = real_fft(g, x, (int)axes.dims[last]);
    for (int i = 0; i < last; i++) x = ir_fft(g, x, (int)axes.dims[i], inverse);
    if (reals && inverse) x = inverse_real_fft(g, x, (int)axes.dims[last], lengths.dims[last]);
    double scale = norm_scale(args[3], inverse, (double)shape_size(&lengths));
    return array_of(b, scale == 1 ? x
                                  : ir_scale(g, x, OP_MUL,
                                             ir_full(g, (Type){real_dtype(dtype), *shape_of(g, x)}, scale)));
}

static Object frequencies(GraphBuilder *b, const Object *args, int reals) {
    Integer n = args[0].integer;
    if (n < 1) fail_argument(args[0], "the number of samples", "at least 1");
    Object k = CALL(b, "arange", object_int(reals ? n / 2 + 1 : n));
    if (!reals)
        k = array_where(b, array_binary(b, OP_LT, k, object_int((n + 1) / 2)), k, array_sub(b, k, args[0]));
    Object period = is_real_number(args[1]) ? object_float((double)n * as_real(args[1], "d"))
                                            : array_mul(b, args[1], args[0]);
    return array_divide(b, array_astype(b, k, dtype_or(args[2], default_dtype(XJ_F32))), period);
}

static Object shift(GraphBuilder *b, const Object *args, int sign) {
    Object x = args[0];
    Shape axes = axes_in(args[1], array_rank(x));
    for (int i = 0; i < axes.rank; i++)
        x = CALL(b, "roll", x, object_int(sign * array_shape(x)->dims[axes.dims[i]] / 2),
                 object_int(axes.dims[i]));
    return x;
}

#define SEVERAL "a: array, s: shape=None, axes: shape=None, norm: str=None"
#define FAMILY(name, kind)                                                                 \
    {"fft." name, "a: array, n: int=None, axis: int=-1, norm: str=None", transform, kind}, \
        {"fft." name "2", SEVERAL, transform, (kind) | OVER_TWO_AXES}, {                   \
        "fft." name "n", SEVERAL, transform, kind                                          \
    }

const Function fft_functions[] = {
    FAMILY("fft", 0),
    FAMILY("ifft", INVERSE),
    FAMILY("rfft", OF_REALS),
    FAMILY("irfft", OF_REALS | INVERSE),
    {"fft.fftfreq", "n: int, d: array=1, *, dtype: dtype=None", frequencies, false},
    {"fft.rfftfreq", "n: int, d: array=1, *, dtype: dtype=None", frequencies, true},
    {"fft.fftshift", "x: array, axes=None", shift, 1},
    {"fft.ifftshift", "x: array, axes=None", shift, -1},
    {0},
};
