/* Room for deep recursion, whatever the size of the caller's stack. */
#pragma once

#include "base/memory.h"

/* Calls `routine`, which must not fail past its own frame, on a new stack, and perhaps on another thread.
 * Untouched pages cost nothing. */
void call_on_new_stack(size_t bytes, void *(*routine)(void *), void *argument);
