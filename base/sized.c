/* Reading and writing structs that begin with their own size. */
#include "base/sized.h"

#include "base/memory.h"

#include <string.h>

/* Far more than any of the structs will ever take: a larger size was never filled in. */
enum { MAX_SIZE = 1 << 14 };

static size_t size_of(const void *given) { return *(const size_t *)given; }

static xj_status check_size(const void *given, const char *type_name) {
    if (size_of(given) >= sizeof(size_t) && size_of(given) <= MAX_SIZE) return XJ_OK;
    return set_error(XJ_INVALID_ARGUMENT, "an %s has no valid size: start it with XJ_INIT(%s)", type_name,
                     type_name);
}

xj_status sized_read(void *ours, size_t size, const void *given, const char *type_name) {
    memset(ours, 0, size);
    *(size_t *)ours = size;
    xj_status status = given ? check_size(given, type_name) : XJ_OK;
    if (status || !given) return status;
    for (size_t at = size; at < size_of(given); at++)
        if (((const char *)given)[at])
            return set_error(XJ_VERSION_MISMATCH, "an %s sets a field that this library lacks: update xjit",
                             type_name);
    memcpy((size_t *)ours + 1, (const size_t *)given + 1, MIN(size, size_of(given)) - sizeof size);
    return XJ_OK;
}

xj_status sized_write(void *given, const void *ours, size_t size, const char *type_name) {
    xj_status status = check_size(given, type_name);
    if (!status)
        memcpy((size_t *)given + 1, (const size_t *)ours + 1, MIN(size, size_of(given)) - sizeof size);
    return status;
}
