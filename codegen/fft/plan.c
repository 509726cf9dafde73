/* Cuts a transform into passes, and each pass into stages. */
#include "codegen/fft/pass.h"
#include "ir/build.h"

#include <math.h>

enum { CPU_TILE_BYTES = 256 << 10 /* stays in L2 */, MIN_SPLIT_LENGTH = 64 };

/* The first of the fewest factors up to `most`, as near equal as they can be; or a prime above it. */
static int64_t first_factor(int64_t n, int64_t most) {
    int count = 1;
    while (pow((double)most, count) < (double)n) count++;
    int64_t found = least_factor(n);
    for (int64_t factor = found; factor <= most && pow((double)found, count) < (double)n; factor++)
        if (n % factor == 0) found = factor;
    return found;
}

/* A CPU that has too few lines for its lanes makes more of them, by cutting each in two. */
static int64_t pass_length(const Target *target, const Pass *f, int64_t n) {
    int bytes = dtype_bytes(f->dtype);
    if (target->gpu) {
        int64_t tile = gpu_tile_bytes(target);
        int64_t most = tile / GPU_SECTOR_BYTES; /* a line that is cut anyway takes two sectors at a time */
        return f->inner == 1 && 2 * n * bytes <= tile ? n : first_factor(n, n > most ? most / 2 : most);
    }
    int64_t most = CPU_TILE_BYTES / 2 / target->vector_bytes;
    bool few = f->inner == 1 && 2 * f->outer * bytes <= target->vector_bytes && n >= MIN_SPLIT_LENGTH;
    return first_factor(n, few ? MIN(most, n / 2) : most);
}

static void plan_pass(Pass f) {
    const Target *target = planner_target(f.planner);
    int most = target->gpu || target->level >= 4 ? 16 : 8; /* what the registers hold */
    for (int64_t left = f.length; left > 1; left /= f.radices.dims[f.radices.rank - 1])
        shape_push(&f.radices, first_factor(left, most));
    f.b = plan_begin_kernel(f.planner);
    Launch launch = target->gpu ? emit_pass_gpu(&f) : emit_pass_cpu(&f);
    launch.skeleton = "fft";
    launch.work = launch.flops = (int64_t)(5 * log2((double)f.length)) * f.length * line_count(&f);
    plan_end_kernel(f.planner, f.b, launch);
}

void plan_fft(Planner *p, const Stored *stored) {
    const Node *node = node_at(stored->graph, stored->id);
    int64_t n = node->shape->dims[node->attrs->axis];
    Pass f = {p, .dtype = real_dtype(node->dtype), .rest = n, .inverse = node->attrs->reverse,
              .to = stored->operands[0]};
    f.inner = shape_strides(node->shape).dims[node->attrs->axis];
    f.outer = shape_size(node->shape) / n / f.inner;
    for (; f.rest > 1; f.inner *= f.length) {
        f.length = pass_length(planner_target(p), &f, f.rest);
        f.rest /= f.length;
        f.scale = f.inverse && f.rest == 1 ? 1 / (double)n : 1;
        f.from = f.to;
        f.to = f.rest == 1 ? stored->results[0] : plan_temporary(p, type_bytes(node->dtype, node->shape));
        plan_pass(f);
    }
}
