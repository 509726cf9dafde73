/* Building strings, and wording for messages. */
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CAPACITY = 32, LONGEST_COMPARED_NAME = 63 };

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
    int cost[LONGEST_COMPARED_NAME + 1][LONGEST_COMPARED_NAME + 1];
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
    int length = (int)strnlen(name, LONGEST_COMPARED_NAME);
    int best_distance = (length + 1) / 3 + 1;
    const char *best = NULL;
    for (int i = 0; i < count; i++) {
        if (!candidates[i]) continue;
        int candidate_length = (int)strnlen(candidates[i], LONGEST_COMPARED_NAME);
        int distance = edit_distance(name, length, candidates[i], candidate_length);
        if (distance < best_distance) {
            best_distance = distance;
            best = candidates[i];
        }
    }
    return best;
}
