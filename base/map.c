/* An open-addressed hash map, and digests, both on XXH3. */
#include "base/map.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { FIRST_CAPACITY = 16, MAX_CAPACITY = 1 << 30 };

typedef struct MapEntry {
    const void *key; /* NULL in an empty entry */
    size_t bytes;
    uint64_t hash;
    int64_t value;
} MapEntry;

/* The entry that holds the key, or the empty one where it belongs. */
static MapEntry *find_entry(const Map *map, const void *key, size_t bytes, uint64_t hash) {
    for (uint64_t probe = hash;; probe++) {
        MapEntry *entry = &map->entries[probe & (uint64_t)(map->capacity - 1)];
        if (!entry->key) return entry;
        if (entry->hash == hash && entry->bytes == bytes && (!bytes || memcmp(entry->key, key, bytes) == 0))
            return entry;
    }
}

static void grow(Arena *arena, Map *map) {
    if (map->capacity == MAX_CAPACITY) fail(XJ_LIMIT_EXCEEDED, "a table has grown past %d items", map->count);
    Map larger = {.count = map->count, .capacity = MAX(2 * map->capacity, FIRST_CAPACITY)};
    larger.entries = NEW(arena, MapEntry, larger.capacity);
    for (int i = 0; i < map->capacity; i++) {
        const MapEntry *entry = &map->entries[i];
        if (entry->key) *find_entry(&larger, entry->key, entry->bytes, entry->hash) = *entry;
    }
    *map = larger;
}

int64_t *map_slot(Arena *arena, Map *map, const void *key, size_t bytes) {
    if (map->count >= map->capacity / 4 * 3) grow(arena, map);
    uint64_t hash = XXH3_64bits(key, bytes);
    MapEntry *entry = find_entry(map, key, bytes, hash);
    if (!entry->key) {
        *entry = (MapEntry){arena_copy(arena, key, bytes), bytes, hash, 0};
        map->count++;
    }
    return &entry->value;
}

int64_t map_get(const Map *map, const void *key, size_t bytes) {
    return map->count ? find_entry(map, key, bytes, XXH3_64bits(key, bytes))->value : 0;
}

Digest digest(const void *data, size_t bytes) {
    XXH128_hash_t hash = XXH3_128bits(data, bytes);
    return (Digest){hash.low64, hash.high64};
}
