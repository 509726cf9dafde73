/* The tokens of JSON. */
#include "base/scanner.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 200 };

static void skip_space(Scanner *scanner) {
    while (scanner->at < scanner->end && *scanner->at && strchr(" \t\r\n", *scanner->at)) scanner->at++;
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
            scan_fail(scanner, "size under 2^63");
    if (scanner->at == start) scan_fail(scanner, "size");
    return value;
}

static uint32_t scan_hex4(Scanner *scanner) {
    char digits[5] = "";
    for (int i = 0; i < 4; i++) {
        if (scanner->at == scanner->end || !isxdigit((uint8_t)*scanner->at)) scan_fail(scanner, "hex digit");
        digits[i] = *scanner->at++;
    }
    return (uint32_t)strtoul(digits, NULL, 16);
}

static void scan_escape(Scanner *scanner, Text *text) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter =
        scanner->at < scanner->end ? memchr(letters, *scanner->at, sizeof letters - 1) : NULL;
    if (letter) {
        text_append(text, &meanings[letter - letters], 1);
        scanner->at++;
        return;
    }
    scan_expect(scanner, "u");
    uint32_t code = scan_hex4(scanner);
    if (code >= 0xd800 && code < 0xdc00) {
        scan_expect(scanner, "\\u");
        code = 0x10000 + ((code & 0x3ff) << 10) + (scan_hex4(scanner) & 0x3ff);
    }
    text_append_utf8(text, code);
}

const char *scan_string(Scanner *scanner) {
    Text text = {.arena = scanner->arena};
    scan_expect(scanner, "\"");
    while (scanner->at < scanner->end) {
        char next = *scanner->at++;
        if (next == '"') return text.at ?: "";
        if (next == '\\')
            scan_escape(scanner, &text);
        else
            text_append(&text, &next, 1);
    }
    scan_fail(scanner, "closing quote");
}

bool scan_first(Scanner *scanner, const char *open, const char *close) {
    scan_expect(scanner, open);
    return !scan_accept(scanner, close);
}

bool scan_next(Scanner *scanner, const char *close) {
    if (scan_accept(scanner, ",")) return true;
    scan_expect(scanner, close);
    return false;
}

const char *scan_key(Scanner *scanner) {
    const char *key = scan_string(scanner);
    scan_expect(scanner, ":");
    return key;
}

bool scan_sees(const Scanner *scanner, const char *word) {
    Scanner ahead = *scanner;
    return scan_accept(&ahead, word);
}

void scan_value(Scanner *scanner, int depth) {
    if (depth > MAX_DEPTH)
        fail(XJ_LIMIT_EXCEEDED, "%s nests deeper than the limit of %d", scanner->path, MAX_DEPTH);
    bool object = scan_sees(scanner, "{");
    if (object || scan_sees(scanner, "[")) {
        const char *close = object ? "}" : "]";
        for (bool more = scan_first(scanner, object ? "{" : "[", close); more;
             more = scan_next(scanner, close)) {
            if (object) scan_key(scanner);
            scan_value(scanner, depth + 1);
        }
    } else if (scan_sees(scanner, "\"")) {
        scan_string(scanner);
    } else {
        while (scanner->at < scanner->end && !strchr(",]}", *scanner->at)) scanner->at++;
    }
}
