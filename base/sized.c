/* Reading structs that begin with their own size. */
#include "base/sized.h"

#include "base/memory.h"

#include <string.h>

enum { LARGEST_SIZE = 1 << 16 };

xj_status sized_read(void *ours, size_t size, const void *given, const char *type_name) {
    size_t given_size = given ? *(const size_t *)given : 0;
    memset(ours, 0, size);
    if (given && (given_size < sizeof size || given_size > LARGEST_SIZE))
        return set_error(XJ_INVALID_ARGUMENT, "an %s has no valid size: start it with XJ_INIT(%s)", type_name,
                         type_name);
    for (size_t at = size; at < given_size; at++)
        if (((const char *)given)[at])
            return set_error(XJ_VERSION_MISMATCH, "an %s sets a field that this library lacks: update xjit",
                             type_name);
    if (given) memcpy(ours, given, MIN(size, given_size));
    *(size_t *)ours = size;
    return XJ_OK;
}
