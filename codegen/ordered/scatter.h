/* A scatter of many windows, as rows: x[batch, outer, index[batch, i], column] takes updates[batch, i, outer,
 * column]. An index outside the rows is dropped. */
#pragma once

#include "codegen/kernel/scope.h"
#include "codegen/llvm/gpu.h"
#include "codegen/ordered/ordered.h"
#include "codegen/plan/workers.h"

typedef struct {
    const Kernel *kernel;
    BufferId result, index;
    DType dtype, index_type;
    Combine combine;
    int64_t batches, count, outer, rows, columns;
} Scatter;

/* Floats that are added into one element one by one, at most, before a wider total takes them. */
enum { MAX_SERIAL_SUM = 256 };

/* Whether the order of its updates changes more than which of them is kept. */
static inline bool scatter_rounds(const Scatter *s) {
    return is_float(s->dtype) && (s->combine == COMBINE_SUM || s->combine == COMBINE_PROD);
}

/* Where an update's vector is. */
typedef struct {
    Val batch, outer, column;
    int lanes;
} Columns;

/* The widest vector that suits the columns. */
int scatter_lanes(const Target *target, const Scatter *s);

/* Takes the coordinates of `lanes` columns off a worker's number. A third, between the two, is returned. */
Val take_columns(const Scatter *s, Val worker, int lanes, int64_t between, Columns *at);

Val scatter_update(const Scatter *s, Columns at, Val i);

/* The rows of `lanes` updates, unsigned; `rows` or more for one that is dropped, or is past the last. */
Val scatter_rows(const Scatter *s, Val batch, Val i, int lanes);

/* Where a vector lies in the result: its offset, and its address. The last of a row may be a part of one. */
Val scatter_offset(const Scatter *s, Columns at, Val row);
Val scatter_target(const Scatter *s, Columns at, Val row);
Val load_columns(const Scatter *s, Columns at, Val pointer);
void store_columns(const Scatter *s, Columns at, Val pointer, Val x);

/* `old` joined with `update`, in the type of `old`. */
Val scatter_join(const Scatter *s, Val old, Val update);
Val scatter_identity(Builder *b, const Scatter *s, DType dtype);

Launch scatter_launch(const Scatter *s, const char *method);

/* The methods, but for plan_scatter's own. */
void plan_sorted_scatter(Planner *p, const Scatter *s);
void plan_atomic_scatter(Planner *p, const Scatter *s);
bool has_atomics(const Scatter *s);
void plan_cpu_scatter(Planner *p, const Scatter *s);
