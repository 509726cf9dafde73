/* Room for deep recursion, whatever the size of the caller's stack. */
#pragma once

#include "base/memory.h"

/* Calls `routine` in a TRY on a new stack, on this thread, and returns its status. Untouched pages cost
 * nothing. */
xj_status call_on_new_stack(size_t bytes, void (*routine)(void *), void *argument);
