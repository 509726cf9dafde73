/* The gamma, zeta and Bessel functions, written in .xir. Each works in f64 and rounds once. A branch that is
 * not taken is given harmless operands, so that derivatives, which are those of these formulas, stay finite.
 */
#include "frontend/load.h"

static const char definitions[] =
    "bernoulli = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6]\n"
    "def series(z, weight):\n" /* the sum of B(k) weight(k) / z^(k - 2), over even k */
    "    total = 0\n"
    "    for k in range(14, 0, -2): total = total * (1 / z) ** 2 + bernoulli[k // 2 - 1] * weight(k)\n"
    "    return total\n"
    "is_pole = lambda x: (x <= 0) & (x == floor(x))\n"

    /* These two reflect a negative argument, raise a small one by 12, and use Stirling's series. */
    "def reduced(x):\n"
    "    t = where(x <= 0, 1 - x, x)\n"
    "    return t, where(t < 12, t, 1), where(t < 12, t + 12, t), pi * where(x <= 0, x - round(x), 0.5)\n"
    "def gammaln(x):\n"
    "    t, small, z, turn = reduced(x)\n"
    "    rising = small\n"
    "    for i in range(1, 12): rising *= small + i\n"
    "    v = (z - 0.5) * (log(z) - 1) + 0.4189385332046727 + series(z, lambda k: 1 / (k * k - k)) * (1 / z)\n"
    "    v = where(t < 12, v - log(rising), v)\n"
    "    v -= stop_gradient(where((t == 1) | (t == 2), v, 0))\n"
    "    return where(isinf(x), inf, where(x <= 0, 1.1447298858494002 - v - log(abs(sin(turn))), v))\n"
    "def digamma(x):\n"
    "    t, small, z, turn = reduced(x)\n"
    "    v = log(z) - 0.5 * (1 / z) - series(z, lambda k: 1 / k) * (1 / z) ** 2\n"
    "    v = where(t < 12, v - sum(1 / (small + i) for i in range(12)), v)\n"
    "    return where(is_pole(x), nan, where(x <= 0, v - pi / tan(turn), v))\n"

    /* Twelve terms, and Euler and Maclaurin's formula for the rest. */
    "def zeta_of_positive(s, q):\n"
    "    a, r = q + 12, minimum(s, 1e6)\n"
    "    factor = lambda k: r / 2 if k == 2 else factor(k - 2) * (r + k - 3) * (r + k - 2) / (k * k - k)\n"
    "    rest = 1 / (s - 1) + 0.5 / a + series(a, factor) * (1 / a) ** 2\n"
    "    return sum((q[..., None] + arange(12)) ** -s[..., None], axis=-1) + a ** (1 - s) * rest\n"
    "def zeta_of_any(s, q):\n" /* the terms at negative numbers are a difference of two zetas */
    "    z = zeta_of_positive(s, where(q < 0, stack([q - floor(q), ceil(q) - q, 1 - q]), q))\n"
    "    return where(q < 0, where(s % 1 == 0, z[0] + (1 - s % 2 * 2) * (z[1] - z[2]), nan), z[0])\n"
    "def zeta(s, q):\n"
    "    s, q = s + zeros_like(q), q + zeros_like(s)\n"
    "    v = cond(any(q < 0), zeta_of_any, zeta_of_positive, s, q)\n"
    "    return where(s == 1, inf, where(s < 1, nan, where(is_pole(q), where(s % 2 == 0, inf, nan), v)))\n"
    "def polygamma(n, x):\n"
    "    m = maximum(n, 1)\n"
    "    v = (m % 2 * 2 - 1) * round(exp(gammaln(m + 1))) * zeta(m + 1, x)\n"
    "    return where((n < 0) | (n != floor(n)), nan, where(n == 0, digamma(x), v))\n"
    "def trigamma(x): return where(is_pole(x), inf, jvp(digamma, (x,), (ones_like(x),))[1])\n"

    /* The power series below 20, and the asymptotic one above. */
    "def bessel(order, x):\n"
    "    small, large = where(abs(x) < 20, x, 0), where(abs(x) < 20, 20, abs(x))\n"
    "    near = far = 1\n"
    "    for k in range(40, 0, -1): near = 1 + near * (small * small) * (0.25 / (k * (k + order)))\n"
    "    for k in range(24, 0, -1): far = 1 + far * (1 / large) * (((2 * k - 1) ** 2 - 4 * order) / (8 * "
    "k))\n"
    "    near *= (small / 2) ** order * exp(-small * sign(small))\n"
    "    return where(abs(x) < 20, near, sign(x) ** order * far / sqrt(large) / (2 * pi) ** 0.5)\n";

enum { GAMMALN, DIGAMMA, TRIGAMMA, I0E, I1E, ZETA, POLYGAMMA };

static Object special(GraphBuilder *b, const Object *args, int which) {
    static const char *const calls[] = {"gammaln(x)",   "digamma(x)", "trigamma(x)",    "bessel(0, x)",
                                        "bessel(1, x)", "zeta(x, y)", "polygamma(x, y)"};
    int count = which < ZETA ? 1 : 2, order = which == POLYGAMMA && !is_float(array_dtype(args[0]));
    Promoted type = promote_inexact(args + order, count - order);
    Object wide[2];
    for (int i = 0; i < count; i++) wide[i] = array_of(b, array_id_as(b, args[i], XJ_F64));
    const char *text = arena_printf(b->arena, "%sresult = %s", definitions, calls[which]);
    Object result = xir_compute(b, text, (Arguments){wide, 0, count, (const char *[]){"x", "y"}});
    return array_typed(b, array_id_as(b, result, type.dtype), type.weak);
}

/* The first order is the one that gradients ask for, and has a formula with no powers. */
static BODY(polygamma) {
    Bits bits;
    Id order = array_id(b, args[0]);
    DType dtype = dtype_of(b->ir, order);
    if (!ir_is_splat(b->ir, order, &bits) || bits_as_real(dtype, bits) != 1)
        return special(b, args, POLYGAMMA);
    Object zeros = CALL(b, "zeros_like", args[0], is_float(dtype) ? NONE : object_dtype(XJ_BOOL));
    return special(b, (Object[]){array_sub(b, args[1], zeros)}, TRIGAMMA);
}

const Function special_functions[] = {
    {"gammaln", "x: array", special, GAMMALN},
    {"digamma", "x: array", special, DIGAMMA},
    {"i0e", "x: array", special, I0E},
    {"i1e", "x: array", special, I1E},
    {"zeta", "x: array, q: array", special, ZETA},
    {"polygamma", "n: array, x: array", polygamma, 0},
    {0},
};
