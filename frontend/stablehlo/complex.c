/* Translates the operations of complex numbers, and Fourier transforms. */
#include "frontend/stablehlo/reader.h"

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

const Translation stablehlo_complex[] = {
    {"complex", 2, make_complex, 0}, {"real", 1, real_part, 0},   {"imag", 1, imaginary_part, 0},
    {"chlo.conj", 1, conjugate, 0},  {"atan2", 2, arctangent, 0}, {0},
};
