/* Scatters, cumulative ops and sorts. Their results never depend on how threads are scheduled. */
#pragma once

#include "codegen/plan/launch.h"

/* The axes of a scatter's updates, as lower_scatters leaves it, and of a cumulative op's operand. */
enum { SCATTER_BATCH, SCATTER_UPDATE, SCATTER_OUTER, SCATTER_ROW, SCATTER_COLUMN };
enum { CUMULATIVE_OUTER, CUMULATIVE_LENGTH, CUMULATIVE_INNER };

/* Whether a scatter has one window in each batch. No two of its updates then meet, and any kernel can store
 * them. */
bool is_window_update(const Graph *g, Id id);

/* Whether a scatter of several windows sorts its index, which must then be stored. */
bool scatter_sorts(const Target *target, const Graph *g, Id id);

/* These two compute their operands themselves. The kernel's stores hold the values: the updates and then the
 * index, or the operand. `x` is the array that is updated; only a scatter that sorts reads `index`. */
void plan_scatter(Planner *p, const Graph *g, Id id, const Kernel *k, BufferId x, BufferId index);
void plan_cumulative(Planner *p, const Attrs *attrs, Kernel *k);

/* The same of an array in memory, whose shape has those three axes. */
void plan_cumulative_of(Planner *p, const Attrs *attrs, DType dtype, const Shape *shape, BufferId source,
                        BufferId result);

/* A stable sort of each row, as OP_ARGSORT. It writes the first `keep` positions, or elements, or both. */
typedef struct {
    BufferId source, positions, values;
    DType dtype;
    int64_t rows, length, keep;
    bool reverse;
    int64_t limit; /* if not 0, the elements are indices: all outside [0, limit) are equal, and come last */
} Sort;

void plan_sort(Planner *p, const Sort *sort);
