/* The functions that make complex numbers and take them apart. Static numbers stay static. */
#include "frontend/library.h"

static BODY(make_complex) {
    if (is_number(args[0]) && is_number(args[1]))
        return object_complex(
            __builtin_complex(as_real(args[0], "complex's real"), as_real(args[1], "complex's imag")));
    Promoted part = promote_inexact(args, 2);
    if (is_complex(part.dtype))
        FAIL("complex takes real parts, not %s and %s", object_text(args[0]).at, object_text(args[1]).at);
    Object re = array_typed(b, array_id_as(b, args[0], accumulator_dtype(part.dtype)), part.weak);
    return array_binary(b, OP_COMPLEX, re, args[1]);
}

static Object part_of(GraphBuilder *b, const Object *args, int imaginary) {
    Object x = args[0];
    if (x.kind == KIND_COMPLEX) return object_float(imaginary ? __imag__ x.complex_number : x.real);
    if (is_number(x)) return !imaginary ? x : is_whole(x) ? object_int(0) : object_float(0);
    return array_view(b, x, (imaginary ? ir_imag : ir_real)(b->ir, array_id(b, x)));
}

static BODY(conjugate) {
    Object x = args[0];
    if (x.kind == KIND_COMPLEX) return object_complex(__builtin_conj(x.complex_number));
    return is_number(x) ? x : array_view(b, x, ir_conj(b->ir, array_id(b, x)));
}

const Function complex_functions[] = {
    {"complex", "real|x: array, imag|y: array=0", make_complex, 0},
    {"real", "val: array", part_of, false},
    {"imag", "val: array", part_of, true},
    {"conj", "x: array", conjugate, 0},
    {"conjugate", "x: array", conjugate, 0},
    {0},
};
