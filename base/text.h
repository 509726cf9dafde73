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

/* Appends a string in JSON's quotes. Bytes that are not UTF-8 become U+FFFD. */
void text_append_json(Text *text, const char *string);

void text_append_utf8(Text *text, uint32_t code);

/* How many bytes the UTF-8 character at `at` takes, or 0 if it is malformed. */
int utf8_length(const char *at);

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
