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

xj_status sized_write(void *given, const void *from, size_t size, const char *type) {
    size_t given_size = *(size_t *)given;
    if (given_size < sizeof size || given_size > MAX_STRUCT_BYTES)
        return set_error(XJ_INVALID_ARGUMENT, "an %s has no valid size: start it with XJ_INIT(%s)", type,
                         type);
    memcpy(given, from, MIN(size, given_size));
    *(size_t *)given = given_size;
    return XJ_OK;
}
