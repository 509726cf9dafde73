/* From a graph to a program that is loaded on a device, or to a plan with code for a target. */
#pragma once

#include "runtime/program.h"

xj_status program_compile(const Graph *g, xj_device *device, const xj_compile_options *options,
                          xj_program **program);

/* Its kernels hold object files or PTX for `target`; or if that is NULL, code that is linked for the device,
 * which lends its threads either way. It needs a roomy stack. */
Plan *compile_plan(Arena *arena, const Graph *g, const xj_compile_options *options, const Target *target,
                   xj_device *device, CompileTimes *times);

/* Copies a caller's options, which may be NULL or of another version's size, and checks their values. */
xj_status compile_options_read(const xj_compile_options *given, xj_compile_options *options);

static inline bool calls_by_address(const Node *node) {
    return node->attrs->custom && node->attrs->custom->function;
}
