/* Keeping the runtime's lists safe across threads and fork. */
#pragma once

#include "base/memory.h"
#include "base/sized.h"

/* Guards the runtime's lists and counts. It is held briefly, and across fork. */
void runtime_lock(void);
void runtime_unlock(void);

/* Starts at 1, and is greater in a forked child, which has lost the threads and GPUs of its parent. */
unsigned process_generation(void);

/* A member of a circular, doubly linked list, or the list's head. Adding and removing take the lock. */
typedef struct Link {
    struct Link *previous, *next;
} Link;

static inline void list_start(Link *list) { *list = (Link){list, list}; }

static inline void list_add(Link *list, Link *link) {
    runtime_lock();
    *link = (Link){list->previous, list};
    list->previous = link->previous->next = link;
    runtime_unlock();
}

static inline void list_remove(Link *link) {
    runtime_lock();
    link->previous->next = link->next;
    link->next->previous = link->previous;
    runtime_unlock();
}
