/* Building strings, and wording for messages. */
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 32, MAX_COMPARED_NAME = 63 };

/* Makes room for `count` more bytes and a NUL. */
static void text_reserve(Text *text, size_t count) {
    size_t needed = text->length + count + 1;
    if (needed <= text->capacity) return;
    size_t capacity = MAX(needed, MAX(2 * text->capacity, FIRST_CAPACITY));
    char *larger = NEW(text->arena, char, capacity);
    if (text->length) memcpy(larger, text->at, text->length);
    text->at = larger;
    text->capacity = capacity;
}

void text_append(Text *text, const void *bytes, size_t count) {
    text_reserve(text, count);
    if (count) memcpy(text->at + text->length, bytes, count);
    text->length += count;
    text->at[text->length] = '\0';
}

void text_vprintf(Text *text, const char *format, va_list arguments) {
    va_list measured;
    va_copy(measured, arguments);
    int count = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (count < 0) fail(XJ_LIMIT_EXCEEDED, "a piece of text is longer than 2 GiB");
    text_reserve(text, (size_t)count);
    text->length += (size_t)vsnprintf(text->at + text->length, (size_t)count + 1, format, arguments);
}

void text_printf(Text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(text, format, arguments);
    va_end(arguments);
}

void text_append_utf8(Text *text, uint32_t code) {
    static const uint8_t first_bits[] = {0, 0xc0, 0xe0, 0xf0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    uint8_t bytes[4] = {first_bits[following] | code >> 6 * following};
    for (int i = 1; i <= following; i++) bytes[i] = 0x80 | (code >> 6 * (following - i) & 0x3f);
    text_append(text, bytes, (size_t)following + 1);
}

int utf8_length(const char *at) {
    static const uint32_t least_code[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)at;
    if (bytes[0] < 0x80) return 1;
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8) return 0;
    int length = 2 + (bytes[0] >= 0xe0) + (bytes[0] >= 0xf0);
    uint32_t code = bytes[0] & (0x7f >> length);
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least_code[length] || code > 0x10ffff || surrogate ? 0 : length;
}

void text_append_json(Text *text, const char *string) {
    text_append(text, "\"", 1);
    for (const char *at = string; *at;) {
        int length = utf8_length(at);
        if (length == 0 || (uint8_t)*at < ' ')
            text_printf(text, "\\u%04x", length ? *at : 0xfffd);
        else
            text_printf(text, "%s%.*s", *at == '"' || *at == '\\' ? "\\" : "", length, at);
        at += MAX(length, 1);
    }
    text_append(text, "\"", 1);
}

char *arena_printf(Arena *arena, const char *format, ...) {
    Text text = {.arena = arena};
    va_list arguments;
    va_start(arguments, format);
    text_vprintf(&text, format, arguments);
    va_end(arguments);
    return text.at;
}

char *text_export(const Text *text) {
    char *copy = heap_alloc(text->length + 1);
    if (!copy) fail_again(XJ_OUT_OF_MEMORY);
    return text->length ? memcpy(copy, text->at, text->length) : copy;
}

void xj_text_free(char *text) { free(text); }

Phrase phrase_printf(const char *format, ...) {
    Phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(phrase.at, sizeof phrase.at, format, arguments);
    va_end(arguments);
    return phrase;
}

Phrase bytes_text(int64_t bytes) {
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    if (bytes < 1024) return phrase_printf("%" PRId64 " B", bytes);
    double amount = (double)bytes / 1024;
    int unit = 0;
    for (; amount >= 1024; unit++) amount /= 1024;
    return phrase_printf("%.1f %s", amount, units[unit]);
}

/* The fewest insertions, deletions, changes and swaps of neighbours that turn `a` into `b`, case aside. */
static int edit_distance(const char *a, int a_length, const char *b, int b_length) {
    int cost[MAX_COMPARED_NAME + 1][MAX_COMPARED_NAME + 1];
    for (int i = 0; i <= a_length; i++) {
        for (int j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            bool changed = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
            int best = MIN(cost[i - 1][j - 1] + changed, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
            cost[i][j] = swapped ? MIN(best, cost[i - 2][j - 2] + 1) : best;
        }
    }
    return cost[a_length][b_length];
}

const char *nearest_name(const char *name, const char *const *candidates, int count) {
    int length = (int)strnlen(name, MAX_COMPARED_NAME);
    int best_distance = (length + 1) / 3 + 1;
    const char *best = NULL;
    for (int i = 0; i < count; i++) {
        if (!candidates[i]) continue;
        int candidate_length = (int)strnlen(candidates[i], MAX_COMPARED_NAME);
        int distance = edit_distance(name, length, candidates[i], candidate_length);
        if (distance < best_distance) {
            best_distance = distance;
            best = candidates[i];
        }
    }
    return best;
}
