/* Arenas and growable arrays. */
#include "base/memory.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#ifdef XJIT_SANITIZED
/* A chunk for each allocation, so that the sanitizer sees overruns. */
enum { FIRST_CHUNK_BYTES = 0, MAX_CHUNK_BYTES = 0 };
#else
enum { FIRST_CHUNK_BYTES = 4096, MAX_CHUNK_BYTES = 1 << 20 };
#endif
enum { ALIGNMENT = 16, FIRST_VEC_CAPACITY = 4 };

typedef struct Chunk {
    struct Chunk *older;
    _Alignas(ALIGNMENT) char bytes[];
} Chunk;

typedef struct Deferred {
    struct Deferred *older;
    void (*release)(void *);
    void *object;
} Deferred;

struct Arena {
    Arena *first_child, *next_sibling;
    Arena **link; /* the pointer to this arena in its parent's list */
    Chunk *chunks;
    Deferred *deferred;
    char *free_at;
    size_t free_bytes, chunk_bytes, allowed_bytes;
    const char *limit_message; /* NULL if there is no limit */
};

static void *alloc_or_fail(size_t bytes) {
    void *memory = heap_alloc(bytes);
    if (!memory) fail_again(XJ_OUT_OF_MEMORY);
    return memory;
}

Arena *arena_new(Arena *parent) {
    Arena *arena = alloc_or_fail(sizeof *arena);
    arena->chunk_bytes = FIRST_CHUNK_BYTES;
    if (parent) {
        arena->link = &parent->first_child;
        arena->next_sibling = parent->first_child;
        if (arena->next_sibling) arena->next_sibling->link = &arena->next_sibling;
        parent->first_child = arena;
    }
    return arena;
}

Arena *arena_try_new(xj_status *status) {
    Arena *volatile arena = NULL;
    TRY(*status) {
        arena = arena_new(NULL);
    }
    return arena;
}

void arena_free(Arena *arena) {
    if (!arena) return;
    if (arena->link) *arena->link = arena->next_sibling;
    if (arena->next_sibling) arena->next_sibling->link = arena->link;
    while (arena->first_child) arena_free(arena->first_child);
    for (Deferred *entry = arena->deferred; entry; entry = entry->older) entry->release(entry->object);
    for (Chunk *chunk = arena->chunks, *older; chunk; chunk = older) {
        older = chunk->older;
        free(chunk);
    }
    free(arena);
}

static char *add_chunk(Arena *arena, size_t bytes) {
    Chunk *chunk = alloc_or_fail(sizeof *chunk + bytes);
    chunk->older = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

void *arena_alloc(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        fail(XJ_OUT_OF_MEMORY, "out of host memory: could not allocate %zu items of %zu bytes", count, size);
    if (__builtin_sub_overflow(arena->allowed_bytes, bytes, &arena->allowed_bytes) && arena->limit_message)
        fail(XJ_LIMIT_EXCEEDED, "%s", arena->limit_message);
    if (bytes >= arena->chunk_bytes / 4) return add_chunk(arena, bytes);

    bytes = (size_t)round_up((int64_t)MAX(bytes, 1), ALIGNMENT);
    if (bytes > arena->free_bytes) {
        arena->free_at = add_chunk(arena, arena->chunk_bytes);
        arena->free_bytes = arena->chunk_bytes;
        if (arena->chunk_bytes != MAX_CHUNK_BYTES) arena->chunk_bytes *= 2;
    }
    void *memory = arena->free_at;
    arena->free_at += bytes;
    arena->free_bytes -= bytes;
    return memory;
}

void arena_limit(Arena *arena, size_t bytes, const char *message) {
    arena->allowed_bytes = bytes;
    arena->limit_message = message;
}

void *arena_copy(Arena *arena, const void *data, size_t bytes) {
    void *copy = arena_alloc(arena, bytes, 1);
    return bytes ? memcpy(copy, data, bytes) : copy;
}

void arena_defer(Arena *arena, void (*release)(void *), void *object) {
    xj_status status;
    TRY(status) {
        Deferred *entry = NEW(arena, Deferred, 1);
        *entry = (Deferred){arena->deferred, release, object};
        arena->deferred = entry;
    }
    if (status) {
        release(object);
        fail_again(status);
    }
}

void *vec_reserve(Arena *arena, void *items, int count, int *capacity, size_t size) {
    if (count < *capacity) return items;
    if (count > INT_MAX / 2) fail(XJ_LIMIT_EXCEEDED, "a list has grown past %d items", count);
    int larger = MAX(2 * count, FIRST_VEC_CAPACITY);
    void *copy = arena_alloc(arena, (size_t)larger, size);
    if (count) memcpy(copy, items, (size_t)count * size);
    *capacity = larger;
    return copy;
}
