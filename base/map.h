/* A hash map from byte strings to integers. */
#pragma once

#include "base/memory.h"

/* Empty when zeroed. Keys are copied into the arena. */
typedef struct {
    struct MapEntry *entries;
    int count, capacity;
} Map;

/* Where the key's value is kept, until the next insertion. A new key's value is 0. */
int64_t *map_slot(Arena *arena, Map *map, const void *key, size_t bytes);

/* The key's value, or 0. */
int64_t map_get(const Map *map, const void *key, size_t bytes);

/* Wide enough to stand for the bytes themselves. */
typedef struct {
    uint64_t low, high;
} Digest;

Digest digest(const void *data, size_t bytes);
