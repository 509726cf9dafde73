/* Fourier transforms against their defining sums. library/fft.txt holds what JAX gives for each keyword. */
#include "tests/harness/programs.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <string.h>

/* An array [outer, n, inner], transformed along its middle axis. */
typedef struct {
    DType dtype;
    int outer, n, inner;
} Case;

static long double complex element(const Output *x, int64_t index) {
    return __builtin_complex(output_at(x, 2 * index), output_at(x, 2 * index + 1));
}

/* The root mean square error of some of the frequencies, over that of their sizes. */
static double error_of(Case c, const Output *x, const Output *y, bool inverse) {
    int64_t size = y->count / 2, samples = MIN(size, MAX(4, 40000 / c.n));
    long double squared_error = 0, squared_size = 0;
    for (int64_t sample = 0; sample < samples; sample++) {
        int64_t at = size - 1 - sample * 1000003 % size, k = at / c.inner % c.n;
        long double complex sum = 0;
        for (int64_t j = 0; j < c.n; j++)
            sum += element(x, at + (j - k) * c.inner) *
                   cexpl(I * (inverse ? 2 : -2) * M_PIl * (j * k % c.n) / c.n);
        if (inverse) sum /= c.n;
        squared_error += powl(cabsl(element(y, at) - sum), 2);
        squared_size += powl(cabsl(sum), 2);
    }
    return (double)sqrtl(squared_error / squared_size);
}

static void check_transforms(xj_device *device, Case c) {
    Phrase source = phrase_printf("def main(x: %s[%d, %d, %d]):\n"
                                  "    x = barrier(x - (0.5 + 0.5j))\n"
                                  "    return x, fft.fft(x, axis=1), fft.ifft(x, axis=1)\n",
                                  xj_dtype_name(c.dtype), c.outer, c.n, c.inner);
    Outputs got = run_xir(device, source.at, NULL);
    for (int inverse = 0; inverse < 2; inverse++) {
        double error = error_of(c, &got.at[0], &got.at[1 + inverse], inverse);
        if (!(error < 3 * (c.dtype == XJ_C64 ? FLT_EPSILON : DBL_EPSILON)))
            fail_msg("transform %d is off by %g in %s", inverse, error, source.at);
    }
}

TEST_ON_DEVICES(transforms_of_every_kind_of_length_are_accurate) {
    static const Case cases[] = {
        {XJ_C64, 21, 3, 1},    {XJ_C64, 37, 360, 1},  {XJ_C128, 9, 77, 1},
        {XJ_C64, 2, 1000, 19},                                             /* smooth */
        {XJ_C128, 3, 31, 2},   {XJ_C64, 2, 257, 3},   {XJ_C128, 1, 74, 1}, /* the largest radix, and chirps */
        {XJ_C64, 1, 1024, 1},  {XJ_C64, 1, 36000, 1}, {XJ_C128, 1, 4096, 5}, /* in two passes */
    };
    for (int i = 0; i < COUNT_OF(cases); i++) check_transforms(device, cases[i]);
}

TEST_ON_DEVICES(real_transforms_are_halves_of_complex_ones) {
    assert_xir_gives(
        device,
        "def close(x, n):\n"
        "    half, whole = fft.rfft2(x, (6, n)), fft.fft2(x, (6, n))\n"
        "    return stack([max(abs(half - whole[:, :n // 2 + 1])) < 1e-4, half[0, 0].imag == 0,\n"
        "                  max(abs(fft.irfft2(half, (6, n)) - x[:, :n])) < 1e-6])\n"
        "def main(x: f32[6, 40], y: f64[6, 9]):\n"
        "    return all(close(x, 40)), all(close(y, 9)), fft.rfft(zeros((0, 4))), fft.ifft(zeros((0, 37)))\n",
        0, 1, 1);
}

static int count_in_plan(const char *target, const char *source, const char *word) {
    char *text;
    int count = 0;
    assert_ok(xj_dump_for_target(load_xir(source), target, NULL, XJ_STAGE_PLAN, &text));
    for (const char *at = text; (at = strstr(at, word)); at++) count++;
    xj_text_free(text);
    return count;
}

TEST(a_transform_is_one_pass_over_memory_for_each_axis) {
    const char *source = "def main(x: c64[2048, 2048]): return fft.ifft2(x)\n";
    for (int gpu = 0; gpu < 2; gpu++) {
        const char *target = gpu ? "sm_90" : "x86-64-v3";
        assert_int_equal(count_in_plan(target, source, "\nfft "), 2);
        assert_int_equal(count_in_plan(target, source, "\nmap ") + count_in_plan(target, source, "\ncopy "),
                         0);
    }
}

TEST(a_compute_type_of_f64_widens_a_transform) {
    const char *source = "def main(): return fft.fft(array([1, 2**-30, 0, -1], c64))[0]\n";
    xj_device *cpu = test_device("cpu");
    assert_true(output_at(run_xir(cpu, source, NULL).at, 0) == 0);
    assert_true(output_at(run_xir(cpu, source, OPTIONS(.compute = XJ_F64)).at, 0) == 0x1p-30);
}

TEST(the_c_transforms_build_what_xir_does) {
    xj_graph *g = xj_graph_new();
    xj_value x = xj_input(g, "x", XJ_F32, XJ_SHAPE(4, 6));
    xj_output(g, "forward", xj_fft_fft(xj_fft_rfft(x, 0), 1));
    xj_output(g, "inverse", xj_fft_irfft(xj_fft_ifft(x, 0), 7, -1));
    xj_device *interp = test_device("interp");
    Outputs got = run_program(interp, compile_graph(interp, g, NULL));
    xj_graph_free(g);
    const char *source =
        "def main(x: f32[4, 6]): return fft.fft(fft.rfft(x, axis=0)), fft.irfft(fft.ifft(x, axis=0), 7)\n";
    assert_outputs_match(got, run_xir(interp, source, NULL), 0);
}
