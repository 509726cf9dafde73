/* The testing library is linked with --wrap, which sends calls of heap_alloc and heap_alloc_aligned here. */
#include "tests/support/failing_heap.h"

#include "base/memory.h"

#include <stdatomic.h>

void *real_alloc(size_t bytes) __asm__("__real_heap_alloc");
void *real_alloc_aligned(size_t bytes) __asm__("__real_heap_alloc_aligned");
void *wrapped_alloc(size_t bytes) __asm__("__wrap_heap_alloc");
void *wrapped_alloc_aligned(size_t bytes) __asm__("__wrap_heap_alloc_aligned");

static atomic_long successes_left = -1;

void heap_fail_after(long successes) { successes_left = successes; }
bool heap_stop_failing(void) { return atomic_exchange(&successes_left, -1) < 0; }

static bool fails_now(size_t bytes) {
    if (successes_left < 0 || successes_left-- != 0) return false;
    set_error(XJ_OUT_OF_MEMORY, "out of host memory: could not allocate %zu B", bytes);
    return true;
}

void *wrapped_alloc(size_t bytes) { return fails_now(bytes) ? NULL : real_alloc(bytes); }
void *wrapped_alloc_aligned(size_t bytes) { return fails_now(bytes) ? NULL : real_alloc_aligned(bytes); }
