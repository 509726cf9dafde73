/* Reading JSON, and the like of it in a .npy file's header. Each function skips white space first. */
#pragma once

#include "base/text.h"

typedef struct Scanner {
    Arena *arena;
    const char *path, *at, *end;
    void (*fail)(const struct Scanner *scanner, const char *expected); /* does not return */
    const void *context;
} Scanner;

static inline _Noreturn void scan_fail(const Scanner *scanner, const char *expected) {
    scanner->fail(scanner, expected);
    UNREACHABLE();
}

bool scan_sees(const Scanner *scanner, const char *word);
bool scan_accept(Scanner *scanner, const char *word);
void scan_expect(Scanner *scanner, const char *word);
int64_t scan_natural(Scanner *scanner);
const char *scan_string(Scanner *scanner);
const char *scan_key(Scanner *scanner);       /* with its colon */
void scan_value(Scanner *scanner, int depth); /* passes over it */

/* To walk a list or an object: `for (bool more = scan_first(..); more; more = scan_next(..))`. */
bool scan_first(Scanner *scanner, const char *open, const char *close);
bool scan_next(Scanner *scanner, const char *close);
