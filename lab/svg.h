/* Writing SVG, in whole pixels. Its text is monospaced, so that widths are known. */
#pragma once

#include "base/text.h"

enum { SVG_LETTER_WIDTH = 8, SVG_LINE_HEIGHT = 17, SVG_MARGIN = 20 };

/* Wraps shapes, whose classes are those of the style sheet in svg.c, in a document. */
void svg_document(Text *svg, int width, int height, const Text *shapes);

/* Any string stays text. Past `max_letters` it is cut short. */
void svg_label(Text *shapes, int x, int y, const char *class, int max_letters, const char *string);

void svg_box(Text *shapes, int x, int y, int width, int height, const char *class);
void svg_line(Text *shapes, int x1, int y1, int x2, int y2, const char *class);
