/* The disk cache of packed plans. Nothing that goes wrong with it fails a compile. */
#pragma once

#include <limits.h>

#include "runtime/device.h"

typedef struct {
    char folder[PATH_MAX];
    Digest key;
} CacheEntry;

/* Returns false, with a warning the first time for each device, if there is no folder that can be used. */
bool cache_locate(CacheEntry *entry, xj_device *device, const Graph *g, const xj_compile_options *options);

/* Empty if the entry is missing or damaged. */
Bytes cache_read(Arena *arena, const CacheEntry *entry);

void cache_write(const CacheEntry *entry, xj_device *device, Bytes packed);

/* Writes, reads back and removes an entry. */
xj_status cache_try(Arena *arena);
