/* What the runtime owes to the process around it: safety across threads and fork, the caller's
 * floating-point mode, and structs from other versions of the header. */
#pragma once

#include <xmmintrin.h>

#include "base/memory.h"
#include "base/sized.h"

/* Guards the runtime's lists and counts. It is held briefly, and across fork. */
void runtime_lock(void);
void runtime_unlock(void);

/* Starts at 1, and is greater in a forked child, which has lost the threads and GPUs of its parent. */
unsigned process_generation(void);

/* A member of a circular, doubly linked list, or the list's head. */
typedef struct Link {
    struct Link *previous, *next;
} Link;

static inline void list_start(Link *list) { *list = (Link){list, list}; }

static inline void list_add(Link *list, Link *link) {
    *link = (Link){list->previous, list};
    list->previous = link->previous->next = link;
}

static inline void list_remove(Link *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
}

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

/* Fills in as much of a caller's struct as both versions have. */
xj_status sized_write(void *given, const void *from, size_t size, const char *type);

/* The error for an argument of a public function that is NULL. */
#define NULL_ARGUMENT(names) set_error(XJ_INVALID_ARGUMENT, "%s: %s is NULL", __func__, names)
