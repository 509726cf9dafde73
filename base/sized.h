/* The public structs that begin with their own size, and so may come from another version of the header. */
#pragma once

#include "base/error.h"

/* Copies the caller's struct, which may be NULL, to ours of `size` bytes. Fields that it lacks become zero.
 * It is an error if it has no size, or sets a field that this version lacks. */
xj_status sized_read(void *ours, size_t size, const void *given, const char *type_name);

#define SIZED_READ(type, ours, given) sized_read(ours, sizeof(type), given, #type)
