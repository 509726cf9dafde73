/* A program's text, and messages that point into it. */
#pragma once

#include "ir/graph.h"

#define MAX_SOURCE_BYTES (1 << 30)
#define MAX_NESTING 200

typedef struct {
    const char *name;
    const char *text; /* without a byte order mark; followed by a NUL */
    size_t length;
} Source;

/* Appends "file:7:14: error: message", the line and a caret. Columns count bytes, from 1. */
void source_report(Text *report, const Source *source, Location at, const char *message);
