/* The two sources of host memory. They have a file to themselves so that the linker can wrap them, which is
 * how the tests make each allocation fail in turn. */
#include "base/text.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void *checked(void *memory, size_t bytes) {
    if (!memory)
        set_error(XJ_OUT_OF_MEMORY, "out of host memory: could not allocate %s",
                  bytes_text((int64_t)MIN(bytes, (size_t)INT64_MAX)).at);
    return memory;
}

void *heap_alloc(size_t bytes) { return checked(calloc(1, MAX(bytes, 1)), bytes); }

void *heap_alloc_aligned(size_t bytes) {
    void *memory = NULL;
    if (posix_memalign(&memory, CACHE_LINE, MAX(bytes, 1))) memory = NULL;
    return checked(memory, bytes);
}

static bool is_limited(int resource) {
    struct rlimit limit;
    return !getrlimit(resource, &limit) && limit.rlim_cur != RLIM_INFINITY;
}

bool heap_has_room(int64_t bytes) {
    if (!is_limited(RLIMIT_AS) && !is_limited(RLIMIT_DATA)) return true;
    void *room =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return room != MAP_FAILED && munmap(room, bytes) == 0;
}
