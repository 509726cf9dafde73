/* A matrix product on a GPU's ordinary multiply-adds. */
#pragma once

#include "codegen/dot/common/tiling.h"

void plan_fma_product(Planner *p, const Dot *dot);
