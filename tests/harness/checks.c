/* Assertions that cmocka lacks. */
#include "tests/harness/harness.h"

#include <stdlib.h>
#include <string.h>

void test_fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort();
}

void skip_because(const char *reason) {
    print_message("skipped: %s\n", reason);
    skip();
    abort();
}

void check_contains(const char *text, const char *part, const char *file, int line) {
    if (!text || !strstr(text, part))
        test_fail_at(file, line, "expected \"%s\" in:\n%s", part, text ?: "NULL");
}

void check_status(xj_status got, xj_status expected, const char *message_part, const char *file, int line) {
    if (got != expected)
        test_fail_at(file, line, "expected %s, got %s: %s", xj_status_name(expected), xj_status_name(got),
                     got ? xj_last_error() : "no error");
    if (got) check_contains(xj_last_error(), message_part, file, line);
}
