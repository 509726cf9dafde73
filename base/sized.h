/* The public structs that begin with their own size, and so may come from another version of the header.
 * A new field must start past the old size: what an older caller leaves in the padding is unknown. */
#pragma once

#include "base/error.h"

/* Copies the caller's struct, which may be NULL, to ours of `size` bytes. Fields that it lacks become zero.
 * It is an error if it has no size, or sets a field that this version lacks. */
xj_status sized_read(void *ours, size_t size, const void *given, const char *type_name);

/* Fills in as much of the caller's struct as both versions have. */
xj_status sized_write(void *given, const void *ours, size_t size, const char *type_name);

#define SIZED_READ(type, ours, given) sized_read(ours, sizeof(type), given, #type)
#define SIZED_WRITE(type, given, ours) sized_write(given, ours, sizeof(type), #type)
