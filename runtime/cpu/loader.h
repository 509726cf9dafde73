/* Loading x86 object files into this process. */
#pragma once

#include "runtime/backend.h"

xj_status load_objects(xj_device *device, const Plan *plan, void **kernels, void **code);
void unload_objects(xj_device *device, void *code);
