/* Each thread's latest error, its chain of TRY blocks, and the warning handler. */
#include "base/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Messages live in fixed buffers, so that running out of memory can be reported. */
enum { MESSAGE_BYTES = 8192 };

static _Thread_local char last_message[MESSAGE_BYTES];
static _Thread_local Guard *innermost_guard;

static void set_message(const char *format, va_list arguments) {
    char message[MESSAGE_BYTES];
    (void)vsnprintf(message, sizeof message, format, arguments);
    memcpy(last_message, message, strlen(message) + 1);
}

const char *xj_last_error(void) { return last_message; }

xj_status set_error(xj_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments);
    va_end(arguments);
    return status;
}

void fail(xj_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set_message(format, arguments);
    va_end(arguments);
    fail_again(status);
}

void fail_again(xj_status status) {
    if (!innermost_guard) __builtin_trap(); /* every entry point that can fail opens a TRY */
    *innermost_guard->status = status;
    longjmp(innermost_guard->jump, 1);
}

Guard *guard_enter(Guard *guard, xj_status *status) {
    *status = XJ_OK;
    guard->status = status;
    guard->outer = innermost_guard;
    guard->callers_mode = float_mode_set(STANDARD_FLOAT_MODE);
    guard->callers_locale = uselocale(newlocale(LC_ALL_MASK, "C", NULL)); /* libc's own: nothing to free */
    innermost_guard = guard;
    return guard;
}

Guard *guard_leave(Guard *guard) {
    innermost_guard = guard->outer;
    float_mode_set(guard->callers_mode);
    uselocale(guard->callers_locale);
    return NULL;
}

typedef struct {
    void (*call)(const char *message, void *user);
    void *user;
} WarningHandler;

static WarningHandler warning_handler;
static pthread_mutex_t warning_lock = PTHREAD_MUTEX_INITIALIZER;

void xj_set_warning_handler(void (*handler)(const char *message, void *user), void *user) {
    pthread_mutex_lock(&warning_lock);
    warning_handler = (WarningHandler){handler, user};
    pthread_mutex_unlock(&warning_lock);
}

void warn_user(const char *format, ...) {
    pthread_mutex_lock(&warning_lock);
    WarningHandler handler = warning_handler;
    pthread_mutex_unlock(&warning_lock);
    if (!handler.call) return;

    char message[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    handler.call(message, handler.user);
}
