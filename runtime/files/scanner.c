/* The tokens that .npy's and .safetensors' headers have in common. */
#include "runtime/files/file.h"

#include <string.h>

static void skip_space(Scanner *scanner) {
    while (scanner->at < scanner->end && *scanner->at && strchr(" \t\r\n", *scanner->at)) scanner->at++;
}

void scan_fail(const Scanner *scanner, const char *expected) {
    file_damaged(scanner->file, "a header has no %s where one belongs", expected);
}

bool scan_accept(Scanner *scanner, const char *word) {
    skip_space(scanner);
    size_t length = strlen(word);
    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, word, length) != 0) return false;
    scanner->at += length;
    return true;
}

void scan_expect(Scanner *scanner, const char *word) {
    if (!scan_accept(scanner, word)) scan_fail(scanner, phrase_printf("`%s`", word).at);
}

int64_t scan_natural(Scanner *scanner) {
    skip_space(scanner);
    const char *start = scanner->at;
    int64_t value = 0;
    for (; scanner->at < scanner->end && *scanner->at >= '0' && *scanner->at <= '9'; scanner->at++)
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *scanner->at - '0', &value))
            file_damaged(scanner->file, "a size in a header is past 2^63");
    if (scanner->at == start) scan_fail(scanner, "size");
    return value;
}
