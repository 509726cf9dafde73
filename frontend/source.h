/* A program's text, and messages that point into it. */
#pragma once

#include "frontend/object.h"

#define MAX_SOURCE_BYTES (1 << 30)
#define MAX_CALL_DEPTH 200
#define MAX_TRACE_STEPS 10000000

typedef struct {
    const char *name;
    const char *text; /* without a byte order mark; followed by a NUL */
    size_t length;
    int file; /* 0 for the program; those that it imports count from 1 */
} Source;

/* Appends "file:7:14: error: message", the line and a caret. Columns count bytes, from 1. */
void source_report(Text *report, const Source *source, Location at, const char *message);

/* Reads two hex digits for each byte. Returns false at any other character. */
bool source_parse_hex(const char *digits, int64_t bytes, unsigned char *data);

/* 0 to 15, or 16 for a character that is no hex digit. */
static inline int digit_value(char c) {
    if (c >= '0' && c <= '9') return c - '0';
    return (c | 32) >= 'a' && (c | 32) <= 'f' ? (c | 32) - 'a' + 10 : 16;
}
