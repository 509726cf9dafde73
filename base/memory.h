/* The heap, arenas and growable arrays. */
#pragma once

#include "base/error.h"

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

static inline int64_t ceil_div(int64_t n, int64_t d) { return (n + d - 1) / d; }
static inline int64_t round_up(int64_t n, int64_t multiple) { return ceil_div(n, multiple) * multiple; }
static inline int64_t power_of_two_at_least(int64_t n) {
    return n < 2 ? 1 : INT64_C(2) << (63 - __builtin_clzll(n - 1));
}
static inline int64_t power_of_two_at_most(int64_t n) { return power_of_two_at_least(n + 1) / 2; }

enum { CACHE_LINE = 64 }; /* bytes, on x86 */

/* All of xjit's host memory comes from these two, and goes back through free(). Without memory they set
 * the error and return NULL. */
void *heap_alloc(size_t bytes);         /* zeroed */
void *heap_alloc_aligned(size_t bytes); /* not zeroed; aligned to 64 bytes */

/* Whether `ulimit -v` and `ulimit -d` leave this much: to be asked before calling a library that would abort
 * or hang without it. */
bool heap_has_room(int64_t bytes);

/* Memory that is freed all at once. Freeing an arena frees those made under it, so a scratch arena cannot
 * leak when `fail` unwinds past its owner. One thread at a time. */
typedef struct Arena Arena;

Arena *arena_new(Arena *parent); /* `parent` may be NULL. Fails without memory, as do the others. */
void arena_free(Arena *arena);
void *arena_alloc(Arena *arena, size_t count, size_t size); /* zeroed; aligned to 16 bytes */
void *arena_copy(Arena *arena, const void *data, size_t bytes);

/* From now on, giving out over `bytes` more fails with XJ_LIMIT_EXCEEDED and `message`. NULL lifts the limit.
 */
void arena_limit(Arena *arena, size_t bytes, const char *message);

/* Has `release(object)` called when the arena is freed, latest first; or at once, if this fails. */
void arena_defer(Arena *arena, void (*release)(void *), void *object);

/* TRY, with an arena that is freed when the block ends, however it ends. */
#define TRY_IN_ARENA(status, arena)                                                           \
    for (Arena *arena = arena_try_new(&(status)); (arena); arena_free(arena), (arena) = NULL) \
        TRY(status)

/* Likewise, but the arena is freed only on failure: for making a handle that owns it. */
#define TRY_IN_KEPT_ARENA(status, arena)                        \
    for (Arena *arena = arena_try_new(&(status)); (arena);      \
         arena_free((status) ? (arena) : NULL), (arena) = NULL) \
        TRY(status)

Arena *arena_try_new(xj_status *status); /* NULL, and an error, without memory */

#define NEW(arena, type, count) ((type *)arena_alloc(arena, count, sizeof(type)))

/* A growable array, empty when zeroed. Growing leaves the old items readable where they were. */
#define VEC(type)            \
    struct {                 \
        type *at;            \
        int count, capacity; \
    }

/* Returns `items`, or a larger copy, with room for one more than `count`. */
void *vec_reserve(Arena *arena, void *items, int count, int *capacity, size_t size);

/* Appends an item, which is evaluated first. */
#define PUSH(arena, vec, ...)                                                                \
    do {                                                                                     \
        __typeof__(*(vec).at) item_ = __VA_ARGS__;                                           \
        (vec).at = vec_reserve(arena, (vec).at, (vec).count, &(vec).capacity, sizeof item_); \
        (vec).at[(vec).count++] = item_;                                                     \
    } while (0)

/* Points `item` at each element of anything that has `at` and `count`. */
#define FOR_EACH(item, vec) \
    for (__typeof__(&*(vec).at) item = (vec).at; (item) && (item) < (vec).at + (vec).count; (item)++)
