/* Declaring tests, on cmocka. A test may call xjit's internal functions; an uncaught `fail` fails it. */
#pragma once

#include "base/text.h"

#include <cmocka.h>

/* cmocka's `fail` would hide xjit's. */
#undef fail
#undef fail_msg
#define fail_msg(...) test_fail_at(__FILE__, __LINE__, __VA_ARGS__)
_Noreturn void test_fail_at(const char *file, int line, const char *format, ...) PRINTF(3);

/* Ends the test, and reports it as skipped. */
_Noreturn void skip_because(const char *reason);

#define TEST(name) DECLARE_TEST(name, "")

/* The body runs with a `device` for each of interp, cpu, emulated and cuda. */
#define TEST_ON_DEVICES(name) DECLARE_TEST(name, "interp,cpu,emulated,cuda")

/* For a test of generated code, in which the interpreter would only meet itself. */
#define TEST_ON_COMPILED(name) DECLARE_TEST(name, "cpu,emulated,cuda")

#define DECLARE_TEST(name, on_devices)                               \
    static void test_##name(xj_device *device);                      \
    __attribute__((constructor)) static void register_##name(void) { \
        test_register(__FILE__, #name, test_##name, on_devices);     \
    }                                                                \
    static void test_##name(__attribute__((unused)) xj_device *device)

void test_register(const char *file, const char *name, void (*body)(xj_device *), const char *on_devices);

/* The name of the device that the body was given: "interp", "cpu", "emulated" or "cuda". */
const char *test_device_name(void);

/* One of those, "emulated:80" or "emulated:61", which stays open for all tests. Skips the test if there is
 * none, or --devices leaves it out. */
xj_device *test_device(const char *name);

/* Freed when the test ends, however it ends. */
Arena *test_arena(void);

const char *project_path(const char *relative); /* of a file in the checkout: "examples/einsum.xir" */
const char *built_path(const char *relative);   /* of a file beside the tests' executable: "xjit" */
const char *temp_path(const char *name);        /* in a folder that is removed when the test ends */

/* Writes a file in the temporary folder and returns its path. */
const char *temp_file(const char *name, const void *data, size_t bytes);

/* A file's bytes, with a NUL after them. `bytes` may be NULL. */
char *read_whole_file(const char *path, size_t *bytes);

/* What a shell command did. It runs in the temporary folder, with the built programs first on its PATH. */
typedef struct {
    int status;
    char *out, *err;
} CommandResult;

CommandResult run_command(const char *format, ...) PRINTF(1);

/* Runs a script likewise, after `import numpy as np`, and fails if it does. Skips the test without NumPy. */
void run_python(const char *script);

#define assert_ok(call) check_status(call, XJ_OK, "", __FILE__, __LINE__)
#define assert_error(call, status, message_part) check_status(call, status, message_part, __FILE__, __LINE__)
#define assert_contains(text, part) check_contains(text, part, __FILE__, __LINE__)

/* For code that reports errors through `fail`. */
#define assert_fails(statement, status, message_part) \
    do {                                              \
        xj_status caught_;                            \
        TRY(caught_) {                                \
            statement;                                \
        }                                             \
        assert_error(caught_, status, message_part);  \
    } while (0)

void check_status(xj_status got, xj_status expected, const char *message_part, const char *file, int line);
void check_contains(const char *text, const char *part, const char *file, int line);

/* Points XJIT_CACHE_DIR at a folder that is removed at exit, so that tests leave the user's cache alone. */
void use_temporary_cache(void);
