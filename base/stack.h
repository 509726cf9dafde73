/* Room for deep recursion, whatever the size of the caller's stack. */
#pragma once

#include "base/memory.h"

/* Enough for the compiler and LAPACK: what Linux gives a thread, unless `ulimit -s` or its creator says less.
 */
enum { ROOMY_STACK_BYTES = 8 << 20 };

/* Calls `routine` in a TRY on a new stack, on this thread, and returns its status. Untouched pages cost
 * nothing. */
xj_status call_on_new_stack(size_t bytes, void (*routine)(void *), void *argument);
