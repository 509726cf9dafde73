/* Building strings. */
#pragma once

#include "base/memory.h"

#include <stdarg.h>

/* Start one as `Text text = {.arena = arena}`. `at` is NULL until the first append, then ends in a NUL. */
typedef struct {
    Arena *arena;
    char *at;
    size_t length, capacity;
} Text;

void text_append(Text *text, const void *bytes, size_t count);
void text_printf(Text *text, const char *format, ...) PRINTF(2);
void text_vprintf(Text *text, const char *format, va_list arguments);

char *arena_printf(Arena *arena, const char *format, ...) PRINTF(2);

/* A copy for the user to free with xj_text_free. Fails without memory. */
char *text_export(const Text *text);

/* A string returned by value, for messages: printf("%s", bytes_text(n).at). */
typedef struct {
    char at[400];
} Phrase;

Phrase phrase_printf(const char *format, ...) PRINTF(1); /* cut short if it does not fit */
Phrase bytes_text(int64_t bytes);                        /* "1.5 MiB" */

/* The candidate most like a misspelt `name`, or NULL if none is close. */
const char *nearest_name(const char *name, const char *const *candidates, int count);
