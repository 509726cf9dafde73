/* The runtime's one lock, its view of fork, and size-tagged structs. */
#include "runtime/process.h"

#include <pthread.h>
#include <string.h>

/* Far more than any of the structs will ever take: a larger size was never filled in. */
enum { MAX_STRUCT_BYTES = 1 << 14 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned generation = 1;

void runtime_lock(void) { pthread_mutex_lock(&lock); }
void runtime_unlock(void) { pthread_mutex_unlock(&lock); }
unsigned process_generation(void) { return generation; }

static void start_child(void) {
    generation++;
    runtime_unlock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(runtime_lock, runtime_unlock, start_child);
}

static xj_status read_size(const void *given, const char *type, size_t *size) {
    memcpy(size, given, sizeof *size);
    if (*size > sizeof *size && *size <= MAX_STRUCT_BYTES) return XJ_OK;
    return set_error(XJ_INVALID_ARGUMENT, "an %s has the size %zu: start it as XJ_INIT(%s)", type, *size, type);
}

xj_status sized_read(void *to, size_t size, const void *given, const char *type) {
    memset(to, 0, size);
    if (!given) return XJ_OK;
    size_t given_size;
    xj_status status = read_size(given, type, &given_size);
    if (status) return status;
    for (size_t i = size; i < given_size; i++)
        if (((const char *)given)[i])
            return set_error(XJ_VERSION_MISMATCH,
                             "an %s sets a field that this version of xjit does not have: update the library", type);
    memcpy(to, given, MIN(size, given_size));
    return XJ_OK;
}

xj_status sized_write(void *given, const void *from, size_t size, const char *type) {
    size_t given_size;
    xj_status status = read_size(given, type, &given_size);
    if (status) return status;
    memcpy(given, from, MIN(size, given_size));
    memcpy(given, &given_size, sizeof given_size);
    return XJ_OK;
}
