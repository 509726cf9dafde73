/* The elementwise primitives, as code for either target. */
#pragma once

#include "codegen/llvm/builder.h"

/* An elementwise primitive with the IR's whole meaning, for every type. `result` is
 * read for convert and bitcast. Scalars are splat to meet vectors. It may branch. */
Val emit_elementwise(Op op, const Val *args, DType result, xj_math math);
