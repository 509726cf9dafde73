/* Switches stacks within the thread: starting and joining another takes as long as tracing a small program.
 */
#include "base/stack.h"

#include <pthread.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { GUARD_BYTES = 64 << 10 };

static void call_on(char *stack, size_t bytes, void *(*routine)(void *), void *argument) {
#ifdef XJIT_SANITIZED /* sanitizers know only the stacks of threads */
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, bytes);
    REQUIRE(!pthread_create(&thread, &attributes, routine, argument));
    pthread_attr_destroy(&attributes);
    pthread_join(thread, NULL);
#else
    ucontext_t caller;
    ucontext_t callee;
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
    callee.uc_link = &caller;
    makecontext(&callee, (void (*)(void))routine, 1, argument); /* glibc passes pointers whole */
    swapcontext(&caller, &callee);
#endif
}

void call_on_new_stack(size_t bytes, void *(*routine)(void *), void *argument) {
    char *guard = mmap(NULL, GUARD_BYTES + bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED)
        fail(XJ_OUT_OF_MEMORY, "out of host memory: could not map a stack of %zu MiB", bytes >> 20);
    mprotect(guard, GUARD_BYTES, PROT_NONE);
    call_on(guard + GUARD_BYTES, bytes, routine, argument);
    munmap(guard, GUARD_BYTES + bytes);
}
