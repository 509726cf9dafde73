/* The math functions' bits, which are the same on every device, and the errors of fast math. */
#include "tests/harness/programs.h"

#include <math.h>

/* Half of the inputs are any bits, and half lie in [-4, 4), mostly near 0. NaNs count alike. */
static const char checksum_program[] =
    "T, U = %s\n"
    "def spread(i, factor):\n"
    "    bits = i * array(factor if U == u64 else factor >> 32, U)\n"
    "    unit = bitcast(bits >> 8, i64 if U == u64 else i32).astype(T) * (2.0**-55 if U == u64 else "
    "2.0**-23) - 1\n"
    "    return where(i %% 2 == 0, bitcast(bits + i // 2, T), 4 * unit * unit * unit)\n"
    "def main():\n"
    "    i = arange(10000000, dtype=U)\n"
    "    x, y = spread(i, 0x1e3779b97f4a7c15), spread(i, 0x42b2ae3d27d4eb4f)\n"
    "    z = %s\n"
    "    total = sum(bitcast(where(isnan(z), 0, z), U).astype(u64) * (2 * i.astype(u64) + 1))\n"
    "    return (total ^ total >> 32).astype(u32)\n";

static const struct {
    const char *expression;
    uint32_t of_f32, of_f64;
} checksums[] = {
    {"x / y", 0xd124c1bf, 0xfef77806},
    {"x / 3", 0x61709cd4, 0x82ed3bec},
    {"sqrt(x)", 0xb4269bc7, 0x9b8bbf5c},
    {"fmod(x, y)", 0x5fa1f643, 0xff24d7dc},
    {"rsqrt(x)", 0x8e2a1e0f, 0x90c2d27e},
    {"cbrt(x)", 0xbbe19e0b, 0x4082386f},
    {"exp(x)", 0x352847c3, 0x1b683606},
    {"exp2(x)", 0x1e9a5861, 0x26bc72dc},
    {"expm1(x)", 0x54240230, 0x08571ff0},
    {"log(x)", 0x7d9110d1, 0x333b5030},
    {"log2(x)", 0xc7b5b802, 0xfb9d4adc},
    {"log10(x)", 0x80f8f90f, 0x195e2972},
    {"log1p(x)", 0xe28ba123, 0x94600e3e},
    {"power(x, y)", 0x560bcd51, 0xbb478ea3},
    {"sin(x)", 0x3374007e, 0xba1e4695},
    {"cos(x)", 0x85039c0c, 0xa8520246},
    {"tan(x)", 0x335ea497, 0xbef83475},
    {"arcsin(x)", 0x9266cde6, 0xe320ef11},
    {"arccos(x)", 0x7d39498d, 0x48391aa4},
    {"arctan(x)", 0x7cff3493, 0xef48ceb5},
    {"arctan2(x, y)", 0xc4ca9af7, 0xfb4e3f15},
    {"sinh(x)", 0xda776408, 0xc10b9aec},
    {"cosh(x)", 0xf1082ccd, 0x4fb59c86},
    {"tanh(x)", 0x95ade06c, 0xd3293153},
    {"arcsinh(x)", 0xd302dce1, 0x6cf1e17e},
    {"arccosh(x)", 0x7ca81ae5, 0x284c0b9e},
    {"arctanh(x)", 0x9c170925, 0x25c884e5},
    {"erf(x)", 0xb3d88e40, 0x4cc325f4},
    {"erfc(x)", 0xeda9db55, 0x736d5c28},
    {"erfinv(x)", 0x70b94fef, 0xd5251a72},
    {"random.normal(random.key(1), x.shape, T)", 0xa59c94c3, 0xa873b778},
};

static void check_checksum(xj_device *device, const char *types, const char *expression, uint32_t expected) {
    Outputs outputs = run_xir(device, arena_printf(test_arena(), checksum_program, types, expression), NULL);
    uint32_t got = (uint32_t)output_at(&outputs.at[0], 0);
    if (got != expected)
        fail_msg("%s of %s has the checksum 0x%08x, not 0x%08x", expression, types, got, expected);
}

static void check_checksums(xj_device *device) {
    for (int i = 0; i < COUNT_OF(checksums); i++) {
        check_checksum(device, "f32, u32", checksums[i].expression, checksums[i].of_f32);
        check_checksum(device, "f64, u64", checksums[i].expression, checksums[i].of_f64);
    }
}

TEST(ten_million_results_have_fixed_bits_on_the_cpu) { check_checksums(test_device("cpu")); }
TEST(ten_million_results_have_the_same_bits_on_cuda) { check_checksums(test_device("cuda")); }

/* Bounds on |error| / max(|exact|, floor), for x in [from, to]. */
static const struct {
    const char *expression;
    double from, to, floor, bound;
} fast_errors[] = {
    {"x / 3", -100, 100, 0, 2e-7},    {"x / (x[-1] + 0.1)", -100, 100, 0, 3e-7},
    {"1.1 / x", 0.01, 100, 0, 3e-7},  {"sqrt(x)", 0.01, 100, 0, 3e-7},
    {"rsqrt(x)", 0.01, 100, 0, 3e-7}, {"exp(x)", -80, 80, 0, 6e-6},
    {"exp2(x)", -120, 120, 0, 3e-7},  {"log(x)", 0.01, 100, 1, 4e-7},
    {"log2(x)", 0.01, 100, 1, 4e-7},  {"log10(x)", 0.01, 100, 1, 4e-7},
    {"sin(x)", -100, 100, 1, 2e-5},   {"cos(x)", -100, 100, 1, 2e-5},
    {"tanh(x)", -10, 10, 0, 5e-4},
};

TEST_ON_DEVICES(fast_math_keeps_within_its_stated_errors) {
    for (int i = 0; i < COUNT_OF(fast_errors); i++) {
        const char *source = arena_printf(
            test_arena(),
            "def main():\n    x = %g + %g * random.uniform(random.key(0), (4096,))\n    x = barrier(x)\n"
            "    with math('fast'):\n        y = %s\n    x = x.astype(f64)\n    return y, %s\n",
            fast_errors[i].from, fast_errors[i].to - fast_errors[i].from, fast_errors[i].expression,
            fast_errors[i].expression);
        Outputs outputs = run_xir(device, source, NULL);
        for (int64_t j = 0; j < outputs.at[0].count; j++) {
            double exact = output_at(&outputs.at[1], j), error = fabs(output_at(&outputs.at[0], j) - exact);
            if (!(error <= fast_errors[i].bound * fmax(fabs(exact), fast_errors[i].floor)))
                fail_msg("%s is off by %g from %g", fast_errors[i].expression, error, exact);
        }
    }
}

TEST_ON_DEVICES(fast_exponentials_keep_their_limits) {
    assert_xir_gives(device,
                     "def main(u: f32):\n    with math('fast'):\n        return exp(u + array([-inf, -1e9, "
                     "1e9, inf, nan]))\n",
                     0, 0, 0, INFINITY, INFINITY, NAN);
}

TEST_ON_DEVICES(whole_vectors_of_negative_subnormals_have_no_square_root) {
    assert_xir_gives(device,
                     "def main():\n    return all(isnan(sqrt(barrier(-1e-42 * arange(1.0, 4097)))))\n", 0, 1);
}

/* In f64, rounding twice gives what rounding once would. Only an element near its neighbours' size leaves a
 * GPU's whole vector on the quick path, so each row has one exponent. */
TEST_ON_DEVICES(quotients_and_roots_are_exactly_rounded_at_every_exponent) {
    const char *source =
        "def numbers(seed, exponents, count):\n"
        "    bits = random.bits(random.key(seed), (256, 256, count)) & 0x807fffff\n"
        "    return barrier(bitcast(bits | exponents << 23, f32))\n"
        "def wrong(got, wide):\n"
        "    same = bitcast(got, u32) == bitcast(wide.astype(f32), u32)\n"
        "    return sum(~(same | isnan(got) & isnan(wide)))\n"
        "def main():\n"
        "    e = arange(256, dtype=u32)\n"
        "    x, y = numbers(0, e[:, None, None], 8), numbers(1, e[:, None], 8)\n"
        "    x = barrier(where(random.bernoulli(random.key(2), 0.02, x.shape), 0 * sign(x), x))\n"
        "    pairs = [(x, y), (x, y[..., :1]), (x, 3 + 0 * y), (x[0, 0, 0], y)]\n"
        "    return ([wrong(barrier(a / b), a.astype(f64) / b.astype(f64)) for a, b in pairs],\n"
        "            wrong(barrier(sqrt(x)), sqrt(x.astype(f64))))\n";
    assert_xir_gives(device, source, 0, 0, 0, 0, 0, 0);
}
