/* Numbers the workers of a kernel, on either kind of machine. */
#include "codegen/plan/workers.h"

#include "codegen/llvm/gpu.h"

Workers workers_begin(Planner *p, int64_t count) {
    Builder *b = plan_begin_kernel(p);
    Val index = v_convert(tasks_begin(b), XJ_I64);
    if (planner_target(p)->gpu) {
        index = v_fma(index, WORKERS_PER_BLOCK, gpu_thread(b));
        if_begin(v_lt(index, count));
    }
    return (Workers){b, index, count};
}

void workers_end(Planner *p, Workers workers, Launch launch) {
    launch.tasks = workers.count;
    if (planner_target(p)->gpu) {
        if_end(workers.b);
        launch.threads = WORKERS_PER_BLOCK;
        launch.tasks = ceil_div(workers.count, WORKERS_PER_BLOCK);
    }
    tasks_end(workers.b);
    plan_end_kernel(p, workers.b, launch);
}
