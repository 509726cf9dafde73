/* One pass of a transform over memory, which is one kernel.
 *
 * It takes x[outer, length, rest, inner] to y[outer, rest, length, inner], as in Stockham's algorithm: each
 * line along `length` is transformed, and then turned by twiddle factors, so that transforms along `rest`
 * finish the job. Most transforms are one pass, with a `rest` of 1.
 *
 * A line is transformed in scratch, in place, by decimation in frequency: a stage of butterflies for each
 * radix. That leaves a frequency at the place that has its digits reversed, from where the last stage takes
 * it. */
#pragma once

#include "codegen/fft/fft.h"

typedef struct {
    Val re, im;
} Complex;

Complex complex_times(Complex x, Complex y);

/* The discrete Fourier transform of a few values, in place. */
void butterfly(Complex *x, int count);

typedef struct {
    Planner *planner;
    Builder *b;
    DType dtype; /* of a part */
    int64_t outer, length, rest, inner;
    bool inverse;
    double scale;
    BufferId from, to;
    Shape radices;
    int lanes;     /* lines in a vector: neighbours along the last of outer, rest and inner that is over 1 */
    int first_gap; /* from one value of a place's leading digit to the next; over its least, to spare banks */
} Pass;

typedef struct {
    Val from, to; /* its first element in each buffer */
    Val turn;     /* its position along `rest` */
    Val cells;    /* its scratch. A cell has the lanes' real parts, and then their imaginary ones */
} Line;

static inline int64_t line_count(const Pass *f) { return f->outer * f->rest * f->inner; }

/* Whether a line's elements are side by side in memory; if not, those of neighbouring lines are. */
static inline bool reads_rows(const Pass *f) { return f->rest * f->inner == 1; }
static inline bool writes_rows(const Pass *f) { return f->inner == 1; }

Line line_at(const Pass *f, Val number, Val cells);
Val cell_at(const Pass *f, const Line *line, Val place);

/* Where the frequencies that end in these digits begin, once so many stages are done. */
Val place_of(const Pass *f, Val frequency, int stages);

/* One of a stage's length / radix butterflies. The first stage reads memory and the last writes it, but for
 * rows in several lanes, which the caller moves. */
void emit_butterfly(const Pass *f, const Line *line, int stage, Val number);

/* Each sets `lanes` and `first_gap`. */
Launch emit_pass_cpu(Pass *f);
Launch emit_pass_gpu(Pass *f);

/* The most that a pass should hold in scratch, for the lines that it needs at once. */
int64_t gpu_tile_bytes(const Target *target);
enum { GPU_SECTOR_BYTES = 32 };
