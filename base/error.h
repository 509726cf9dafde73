/* Errors and warnings.
 *
 * Code that owns only arena memory (tracing, passes, emitters, parsers) calls `fail`, which unwinds to the
 * innermost TRY, and so checks nothing that it calls. Code that holds other resources returns a status. */
#pragma once

#include "base/float_mode.h"

#include <locale.h>
#include <setjmp.h>
#include <xjit.h>

#define PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

/* Sets the thread's message and returns `status`. The arguments may include xj_last_error(). */
xj_status set_error(xj_status status, const char *format, ...) PRINTF(2);

/* Sets the thread's message and unwinds. */
_Noreturn void fail(xj_status status, const char *format, ...) PRINTF(2);

/* Unwinds with the message that is already set. */
_Noreturn void fail_again(xj_status status);

static inline void fail_unless_ok(xj_status status) {
    if (status) fail_again(status);
}

void warn_user(const char *format, ...) PRINTF(1);

/* For an argument of a public function: as a status, and by unwinding. */
#define NULL_ARGUMENT(names) set_error(XJ_INVALID_ARGUMENT, "%s: %s is NULL", __func__, names)
#define REQUIRE_ARGUMENT(pointer) ((pointer) ? (void)0 : fail_again(NULL_ARGUMENT("`" #pointer "`")))

/* An invariant of xjit itself. */
#define REQUIRE(truth) ((truth) ? (void)0 : fail(XJ_INTERNAL, "internal error in %s: %s", __func__, #truth))
#define UNREACHABLE() fail(XJ_INTERNAL, "internal error in %s: an unexpected case", __func__)

typedef struct Guard {
    jmp_buf jump;
    xj_status *status; /* where a failure is left */
    struct Guard *outer;
    FloatMode callers_mode;
    locale_t callers_locale;
} Guard;

Guard *guard_enter(Guard *guard, xj_status *status); /* sets *status to XJ_OK; returns `guard` */
Guard *guard_leave(Guard *guard);                    /* returns NULL */

/* TRY(status) { ... } runs the block and leaves XJ_OK or its failure in `status`. Do not jump out of the
 * block. After a failure, locals that the block assigned are indeterminate.
 *
 * The block runs in the standard floating-point mode and the C locale, whatever those of the caller. */
#define TRY(status)                                                                                   \
    for (Guard guard_, *open_ = guard_enter(&guard_, &(status)); open_; open_ = guard_leave(&guard_)) \
        if (_setjmp(guard_.jump)) {                                                                   \
        } else
