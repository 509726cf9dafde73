/* Loading object files into this process, through LLVM's ORC. These are the `load` and `unload` of
 * a Backend. */
#pragma once

#include "runtime/backend.h"

xj_status jit_load(xj_device *device, const Plan *plan, void **kernels, void **code);
void jit_unload(xj_device *device, void *code);
