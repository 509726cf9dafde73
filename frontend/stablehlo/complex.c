/* Translates the operations of complex numbers, and Fourier transforms. */
#include "frontend/stablehlo/reader.h"

#include <string.h>

static Id make_complex(Site *s) { return graph_add(s->g, OP_COMPLEX, s->in, s->in_count, NULL); }
static Id real_part(Site *s) { return ir_real(s->g, s->in[0]); }
static Id imaginary_part(Site *s) { return ir_imag(s->g, s->in[0]); }
static Id conjugate(Site *s) { return ir_conj(s->g, s->in[0]); }

static Id arctangent(Site *s) {
    static const char *const names[] = {"y", "x"};
    if (!is_complex(dtype_of(s->g, s->in[0]))) return graph_add(s->g, OP_ATAN2, s->in, s->in_count, NULL);
    Object values[] = {array_of(s->b, s->in[0]), array_of(s->b, s->in[1])};
    return array_id(s->b, xir_compute(s->b, "result = -1j * log((x + 1j * y) / sqrt(x * x + y * y))",
                                      (Arguments){values, 0, COUNT_OF(names), names}));
}

/* Over the last axes, one for each length. */
static Id fourier(Site *s) {
    Graph *g = s->g;
    const char *type = attribute_text(s->op, "type|fft_type");
    if (*type == '#') type += strcspn(type, "FIR"); /* #stablehlo<fft_type RFFT> */
    bool inverse = *type == 'I', reals = type[inverse] == 'R';
    if (strncmp(type + inverse + reals, "FFT", 3) != 0) FAIL("fft's type must be FFT, IFFT, RFFT or IRFFT");
    Shape lengths = attribute_list(s->op, "length|fft_length");
    int rank = site_rank(s, 0);
    Id x = s->in[0];
    if (!lengths.rank || lengths.rank > rank) FAIL("fft needs from 1 to %d lengths", rank);
    if (!shape_size(shape_of(g, x))) return ir_full(g, site_result(s), 0);
    if (reals && !inverse) x = real_fft(g, ir_convert(g, x, accumulator_dtype(dtype_of(g, x))), rank - 1);
    for (int axis = rank - lengths.rank; axis < rank - reals; axis++) x = ir_fft(g, x, axis, inverse);
    return reals && inverse ? inverse_real_fft(g, x, rank - 1, lengths.dims[lengths.rank - 1]) : x;
}

const Translation stablehlo_complex[] = {
    {"complex", 2, make_complex, 0},
    {"real", 1, real_part, 0},
    {"imag", 1, imaginary_part, 0},
    {"chlo.conj", 1, conjugate, 0},
    {"atan2", 2, arctangent, 0},
    {"fft", 1, fourier, 0},
    {0},
};
