/* Switches stacks within the thread: starting and joining another takes as long as tracing a small program.
 */
#include "base/stack.h"

#include <sys/mman.h>

enum { GUARD_BYTES = 64 << 10 };

/* The sanitizers' hooks for a change of stack. They are NULL in a process that has none. */
// NOLINTBEGIN(bugprone-reserved-identifier)
#define HOOK __attribute__((weak))
HOOK void __sanitizer_start_switch_fiber(void **saved, const void *bottom, size_t bytes);
HOOK void __sanitizer_finish_switch_fiber(void *saved, const void **old_bottom, size_t *old_bytes);
HOOK void *__tsan_get_current_fiber(void);
HOOK void *__tsan_create_fiber(unsigned flags);
HOOK void __tsan_switch_to_fiber(void *fiber, unsigned flags);
HOOK void __tsan_destroy_fiber(void *fiber);
// NOLINTEND(bugprone-reserved-identifier)

typedef struct {
    void (*routine)(void *), *argument;
    xj_status status;
} StackCall;

static void run_guarded(StackCall *call) {
    const void *bottom = NULL;
    size_t bytes = 0;
    if (__sanitizer_finish_switch_fiber) __sanitizer_finish_switch_fiber(NULL, &bottom, &bytes);
    TRY(call->status) {
        call->routine(call->argument);
    }
    if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(NULL, bottom, bytes);
}

/* Calls `function(call)` with the stack pointer at `top`. Debuggers unwind through it by %rbp. */
__attribute__((visibility("hidden"))) void call_at(StackCall *call, void (*function)(StackCall *), void *top);
__asm__(".pushsection .text; .globl call_at; .hidden call_at; .type call_at, @function\n"
        "call_at: .cfi_startproc\n"
        "    push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
        "    mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"
        "    mov %rdx, %rsp; call *%rsi\n"
        "    leave; .cfi_def_cfa %rsp, 8\n"
        "    ret; .cfi_endproc; .popsection");

static void switch_and_call(StackCall *call, char *bottom, size_t bytes) {
    void *saved = NULL, *caller = NULL, *callee = NULL;
    if (__tsan_create_fiber) {
        caller = __tsan_get_current_fiber();
        __tsan_switch_to_fiber(callee = __tsan_create_fiber(0), 0);
    }
    if (__sanitizer_start_switch_fiber) __sanitizer_start_switch_fiber(&saved, bottom, bytes);
    call_at(call, run_guarded, bottom + bytes);
    if (__sanitizer_finish_switch_fiber) __sanitizer_finish_switch_fiber(saved, NULL, NULL);
    if (!callee) return;
    __tsan_switch_to_fiber(caller, 0);
    __tsan_destroy_fiber(callee);
}

xj_status call_on_new_stack(size_t bytes, void (*routine)(void *), void *argument) {
    char *guard = mmap(NULL, GUARD_BYTES + bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED)
        return set_error(XJ_OUT_OF_MEMORY, "out of host memory: could not map a stack of %zu MiB",
                         bytes >> 20);
    mprotect(guard, GUARD_BYTES, PROT_NONE);
    StackCall call = {routine, argument};
    switch_and_call(&call, guard + GUARD_BYTES, bytes);
    munmap(guard, GUARD_BYTES + bytes);
    return call.status;
}
