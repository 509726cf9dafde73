/* Makes one of xjit's host allocations fail. */
#pragma once

#include <stdbool.h>

/* Lets `successes` more allocations succeed, on any thread, and fails the next. */
void heap_fail_after(long successes);

/* Lets all succeed again. Returns whether the failure had happened. */
bool heap_stop_failing(void);
