/* The processor's floating-point mode, which belongs to the thread that calls the library. */
#pragma once

#include <xmmintrin.h>

typedef struct {
    unsigned sse;
    unsigned short x87;
} FloatMode;

/* To nearest, with subnormals and without traps. */
#define STANDARD_FLOAT_MODE ((FloatMode){0x1f80, 0x37f})

static inline FloatMode float_mode(void) {
    FloatMode mode = {.sse = _mm_getcsr()};
    __asm__ volatile("fnstcw %0" : "=m"(mode.x87));
    return mode;
}

/* Returns the mode that it replaces. */
static inline FloatMode float_mode_set(FloatMode mode) {
    FloatMode old = float_mode();
    if (old.sse != mode.sse) _mm_setcsr(mode.sse);
    if (old.x87 != mode.x87) __asm__ volatile("fldcw %0" : : "m"(mode.x87));
    return old;
}
