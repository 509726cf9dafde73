/* The stages of a pass, for either kind of machine. An inverse is the same code with the parts swapped. */
#include "codegen/fft/pass.h"
#include "codegen/linalg/numbers.h"
#include "ir/build.h"

/* A table of twiddles between passes has up to this many columns; a longer one is the product of two. */
enum { MAX_WHOLE_TURNS = 128 };

Line line_at(const Pass *f, Val number, Val cells) {
    Val outer = v_convert(number, XJ_I64), inner = take_coordinate(&outer, f->inner), row = outer;
    Val turn = take_coordinate(&outer, f->rest);
    Val from = v_add(v_mul(v_add(v_mul(outer, f->length * f->rest), turn), f->inner), inner);
    Val to = v_add(v_mul(row, f->length * f->inner), inner);
    return (Line){v_at(v_buffer(f->b, f->from, f->dtype, ACCESS_READ), v_mul(from, 2)),
                  v_at(v_buffer(f->b, f->to, f->dtype, ACCESS_WRITE), v_mul(to, 2)), turn, cells};
}

Val cell_at(const Pass *f, const Line *line, Val place) {
    return v_at(line->cells, v_mul(place, 2 * f->lanes));
}

/* From one of a stage's inputs to the next. */
static int64_t span_of(const Pass *f, int stage) {
    Shape later = shape_range(&f->radices, stage + 1, f->radices.rank);
    return shape_size(&later);
}

static int64_t gap_of(const Pass *f, int stage) { return stage ? span_of(f, stage) : f->first_gap; }

Val place_of(const Pass *f, Val frequency, int stages) {
    Val place = v_int(f->b, frequency.type, 0);
    for (int i = 0; i < stages; i++)
        place =
            v_add(place, v_mul(i + 1 < stages ? take_coordinate(&frequency, f->radices.dims[i]) : frequency,
                               gap_of(f, i)));
    return place;
}

/* ---- Memory ---- */

static Complex halves(Val x) {
    return (Complex){v_lanes(x, 0, x.lanes / 2), v_lanes(x, x.lanes / 2, x.lanes / 2)};
}
static Val whole(Complex x) { return v_join((Val[]){x.re, x.im}, 2); }
static Complex swapped_if(bool swap, Complex x) { return swap ? (Complex){x.im, x.re} : x; }

static Complex load_elements(Val array, Val index, int lanes) {
    return halves(split_parts(v_load_masked(v_at(array, v_mul(index, 2)), 2 * lanes, 2, NO_VAL)));
}

/* Element [i, j] is the root of 1 that is i * j * step / n of a turn. */
static Val root_table(const Pass *f, int64_t rows, int64_t columns, int64_t step, int64_t n) {
    const int64_t key[] = {OP_FFT, f->dtype, rows, columns, step, n};
    const BufferId *table = plan_recall(f->planner, key, sizeof key);
    if (!table) {
        Bits *parts = NEW(builder_arena(f->b), Bits, 2 * rows * columns);
        for (int64_t i = 0; i < rows * columns; i++) {
            double _Complex root = unit_root(i / columns * (i % columns) * step, n);
            bits_store(f->dtype, parts, 2 * i, bits_of_real(f->dtype, __real__ root));
            bits_store(f->dtype, parts, 2 * i + 1, bits_of_real(f->dtype, __imag__ root));
        }
        BufferId made = plan_constant(f->planner, parts, 2 * rows * columns * dtype_bytes(f->dtype));
        table = arena_copy(planner_arena(f->planner), &made, sizeof made);
        plan_remember(f->planner, key, sizeof key, table);
    }
    return v_buffer(f->b, *table, f->dtype, ACCESS_READ);
}

static Complex root_at(Val table, Val index) {
    if (builder_target(table.builder)->gpu) return load_elements(table, index, 1);
    Val root = v_at(table, v_mul(index, 2)); /* apart, each load is a broadcast too */
    return (Complex){v_load(root, 1), v_load(v_at(root, 1), 1)};
}

static Complex twiddle_between_passes(const Pass *f, const Line *line, Val frequency) {
    int64_t n = f->length * f->rest, period = f->rest;
    int lanes = writes_rows(f) ? f->lanes : 1;
    if (period > MAX_WHOLE_TURNS) period = power_of_two_at_least((int64_t)__builtin_sqrt((double)f->rest));
    int64_t width = MIN(period + lanes - 1, f->rest), periods = ceil_div(f->rest, period);
    Val coarse = line->turn, fine = take_coordinate(&coarse, period);
    Complex root =
        load_elements(root_table(f, f->length, width, 1, n), v_add(v_mul(frequency, width), fine), lanes);
    if (periods == 1) return root;
    return complex_times(root, root_at(root_table(f, f->length, periods, period, n),
                                       v_add(v_mul(frequency, periods), coarse)));
}

static Complex read_element(const Pass *f, const Line *line, Val index) {
    if (reads_rows(f) && f->lanes > 1) return halves(v_load(cell_at(f, line, index), 2 * f->lanes));
    return load_elements(line->from, v_mul(v_convert(index, XJ_I64), f->rest * f->inner), f->lanes);
}

static void write_frequency(const Pass *f, const Line *line, Val frequency, Val cell, Complex x) {
    if (f->rest > 1) x = complex_times(x, twiddle_between_passes(f, line, frequency));
    if (f->scale != 1) x = (Complex){v_mul(x.re, f->scale), v_mul(x.im, f->scale)};
    Val parts = whole(swapped_if(f->inverse, x));
    if (writes_rows(f) && f->lanes > 1)
        v_store(cell, parts);
    else
        v_store_masked(v_at(line->to, v_mul(v_convert(frequency, XJ_I64), 2 * f->inner)),
                       interleave_parts(parts), 2, NO_VAL);
}

/* A GPU's neighbouring threads differ in the leading digit, and so in bank; a CPU walks through its cells. */
void emit_butterfly(const Pass *f, const Line *line, int stage, Val number) {
    int radix = (int)f->radices.dims[stage];
    int64_t span = span_of(f, stage), gap = gap_of(f, stage), done = f->length / span / radix;
    bool gpu = builder_target(f->b)->gpu;
    Val fast = take_coordinate(&number, gpu ? done : span), digits = gpu ? fast : number,
        offset = gpu ? number : fast;
    Val first = cell_at(f, line, v_add(place_of(f, digits, stage), offset)), cells[MAX_PRIME_RADIX];
    Complex x[MAX_PRIME_RADIX];
    for (int i = 0; i < radix; i++) {
        cells[i] = v_at(first, i * gap * 2 * f->lanes);
        x[i] = stage ? halves(v_load(cells[i], 2 * f->lanes))
                     : swapped_if(f->inverse, read_element(f, line, v_add(offset, i * span)));
    }
    butterfly(x, radix);
    if (span == 1) {
        for (int i = 0; i < radix; i++) write_frequency(f, line, v_add(digits, i * done), cells[i], x[i]);
        return;
    }
    Val roots = v_at(root_table(f, radix, span, 1, radix * span), v_mul(offset, 2));
    for (int i = 0; i < radix; i++)
        v_store(cells[i],
                whole(i ? complex_times(x[i], root_at(roots, v_int(f->b, XJ_I32, i * span))) : x[i]));
}
