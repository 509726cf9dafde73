/* A pass on a CPU: each lane of a vector holds its own line. Rows reach the lanes by transposing squares. */
#include "codegen/fft/pass.h"

enum { MAX_LANES = 16 };

/* The last square overlaps the one before it. */
static void move_rows(const Pass *f, const Line *line, bool loads) {
    int lanes = f->lanes;
    FOR_RANGE(f->b, square, 0, f->length, lanes / 2) {
        Val first = v_min(square, f->length - lanes / 2), vectors[MAX_LANES], rows[MAX_LANES],
            cells[MAX_LANES];
        Val row = v_at(loads ? line->from : line->to, v_mul(first, 2));
        for (int i = 0; i < lanes; i++) {
            Val index = v_add(first, i / 2);
            rows[i] = v_at(row, 2 * f->length * i);
            cells[i] = i % 2 ? v_at(cells[i - 1], lanes)
                             : cell_at(f, line, loads ? index : place_of(f, index, f->radices.rank));
            vectors[i] = v_load(loads ? rows[i] : cells[i], lanes);
        }
        v_transpose(vectors);
        for (int i = 0; i < lanes; i++) v_store(loads ? cells[i] : rows[i], vectors[i]);
    }
}

Launch emit_pass_cpu(Pass *f) {
    int64_t across = f->inner > 1 ? f->inner : f->rest > 1 ? f->rest : f->outer;
    int64_t most = writes_rows(f) ? MIN(across, 2 * f->length) : across;
    f->lanes =
        (int)MIN(builder_target(f->b)->vector_bytes / dtype_bytes(f->dtype), power_of_two_at_most(most));
    f->first_gap = (int)(f->length / f->radices.dims[0]);
    int64_t groups = ceil_div(across, f->lanes);
    Val cells = v_scratch(f->b, f->dtype, 2 * f->length * f->lanes, 64);
    FOR_TASKS(f->b, task) {
        Val others = task, group = take_coordinate(&others, groups);
        Val first = v_min(v_mul(group, f->lanes), across - f->lanes); /* the last group may overlap */
        Line line = line_at(f, v_add(v_mul(others, across), first), cells);
        if (reads_rows(f) && f->lanes > 1) move_rows(f, &line, true);
        for (int stage = 0; stage < f->radices.rank; stage++)
            FOR_RANGE(f->b, i, 0, f->length / f->radices.dims[stage], 1) emit_butterfly(f, &line, stage, i);
        if (writes_rows(f) && f->lanes > 1) move_rows(f, &line, false);
    }
    return (Launch){.method = "a line in each lane", .tasks = line_count(f) / across * groups};
}
