/* For tests of products, whose code differs with each generation of GPU. */
#pragma once

#include "runtime/program.h"
#include "tests/harness/programs.h"

/* One body for the CPU, the real GPU, and each generation of the emulated one. */
#define TEST_ON_MACHINES(name)                                  \
    static void name(xj_device *device);                        \
    TEST(name##_on_cpu) { name(test_device("cpu")); }           \
    TEST(name##_on_sm_61) { name(test_device("emulated:61")); } \
    TEST(name##_on_sm_80) { name(test_device("emulated:80")); } \
    TEST(name##_on_sm_90) { name(test_device("emulated")); }    \
    TEST(name##_on_cuda) { name(test_device("cuda")); }         \
    static void name(xj_device *device)

/* The methods of a program's kernels, a line each. */
static inline const char *methods(xj_device *device, const char *source, const xj_compile_options *options) {
    Text text = {.arena = test_arena()};
    const Plan *plan = program_plan(compile_graph(device, load_xir(source), options));
    FOR_EACH(step, plan->steps)
        text_printf(&text, "%s: %s\n", step->launch.skeleton, step->launch.method ? step->launch.method : "");
    return text.at;
}
