/* Short transforms as straight-line code. */
#include "codegen/fft/pass.h"
#include "codegen/linalg/numbers.h"
#include "ir/build.h"

static Val plus_product(Val x, Val y, Val z) { return minus_product(x, v_neg(y), z); }
static Complex plus(Complex x, Complex y) { return (Complex){v_add(x.re, y.re), v_add(x.im, y.im)}; }
static Complex minus(Complex x, Complex y) { return (Complex){v_sub(x.re, y.re), v_sub(x.im, y.im)}; }
static Complex over_i(Complex x) { return (Complex){x.im, v_neg(x.re)}; }

Complex complex_times(Complex x, Complex y) {
    return (Complex){minus_product(v_mul(x.re, y.re), x.im, y.im),
                     plus_product(v_mul(x.re, y.im), x.im, y.re)};
}

static Complex root_like(Complex x, int k, int n) {
    double _Complex root = unit_root(k, n);
    return (Complex){v_real(x.re.builder, x.re.type, __real__ root),
                     v_real(x.re.builder, x.re.type, __imag__ root)};
}

static Complex times_root(Complex x, int k, int n) {
    if (4 * k % n) return complex_times(x, root_like(x, k, n));
    for (int quarter = 0; quarter < 4 * k / n; quarter++) x = over_i(x);
    return x;
}

/* Of an odd length. Elements j and n - j meet conjugate roots, so their sum and difference do for both. */
static void by_symmetry(Complex *x, int n) {
    Complex first = x[0], sums[MAX_PRIME_RADIX], differences[MAX_PRIME_RADIX];
    for (int j = 1; 2 * j < n; j++) {
        sums[j] = plus(x[j], x[n - j]), differences[j] = minus(x[j], x[n - j]);
        x[0] = plus(x[0], sums[j]);
    }
    for (int k = 1; 2 * k < n; k++) {
        Complex even = first, odd = {0};
        for (int j = 1; 2 * j < n; j++) {
            Complex root = root_like(first, j * k, n), d = differences[j];
            even = (Complex){plus_product(even.re, sums[j].re, root.re),
                             plus_product(even.im, sums[j].im, root.re)};
            odd = j == 1
                      ? (Complex){v_mul(d.re, root.im), v_mul(d.im, root.im)}
                      : (Complex){plus_product(odd.re, d.re, root.im), plus_product(odd.im, d.im, root.im)};
        }
        x[k] = minus(even, over_i(odd)), x[n - k] = plus(even, over_i(odd));
    }
}

/* Cooley and Tukey's: down the columns of a matrix, twiddles, then along its rows. */
static void by_factors(Complex *x, int rows, int columns) {
    Complex matrix[MAX_PRIME_RADIX], line[MAX_PRIME_RADIX];
    for (int j = 0; j < columns; j++) {
        for (int i = 0; i < rows; i++) line[i] = x[i * columns + j];
        butterfly(line, rows);
        for (int i = 0; i < rows; i++) matrix[i * columns + j] = times_root(line[i], i * j, rows * columns);
    }
    for (int i = 0, first = 0; i < rows; i++, first += columns) {
        butterfly(&matrix[first], columns);
        for (int j = 0; j < columns; j++) x[j * rows + i] = matrix[first + j];
    }
}

void butterfly(Complex *x, int count) {
    int factor = count > 4 && count % 4 == 0 ? 4 : (int)least_factor(count);
    if (factor < count) {
        by_factors(x, factor, count / factor);
    } else if (count == 2) {
        Complex sum = plus(x[0], x[1]);
        x[1] = minus(x[0], x[1]), x[0] = sum;
    } else {
        by_symmetry(x, count);
    }
}
