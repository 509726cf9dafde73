/* The runtime's one lock, and its view of fork. */
#include "runtime/process.h"

#include <pthread.h>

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
