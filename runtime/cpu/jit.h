/* Loading object files into this process, through LLVM's ORC. These are functions of a Backend. */
#pragma once

#include "runtime/backend.h"

void jit_prepare(xj_device *device, void **code);
xj_status jit_load(xj_device *device, const Plan *plan, void **kernels, void **code);
void jit_unload(xj_device *device, void *code);
