/* Writing SVG. */
#include "lab/svg.h"

#include <string.h>

static const char style_sheet[] =
    "text{font:13px 'DejaVu Sans Mono',Menlo,Consolas,monospace;fill:#1f2933}\n"
    ".bold{font-weight:bold}.faint{fill:#616e7c}.cut{fill:#b44d12}\n"
    ".middle{text-anchor:middle}.end{text-anchor:end}.halo{stroke:#fff;stroke-width:4;paint-order:stroke}\n"
    "rect{stroke:#9aa5b1;fill:#f5f7fa}.page{stroke:none;fill:#fff}.frame{fill:none}\n"
    ".map{fill:#e6f6ff}.reduce{fill:#e3f9e5}.dot{fill:#fff3c4}.output{fill:#f2ebfe}\n"
    "path{fill:none;stroke:#616e7c;stroke-width:1.3}.arrow{marker-end:url(#head)}\n"
    ".grid{stroke:#e4e7eb}.front{stroke:#0b69a3;stroke-dasharray:4 4}\n"
    "circle{stroke:#0b69a3;stroke-width:1.5;fill:#fff}.best{fill:#0b69a3}\n";

void svg_document(Text *svg, int width, int height, const Text *shapes) {
    text_printf(
        svg,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\">\n"
        "<style>\n%s</style>\n"
        "<marker id=\"head\" markerWidth=\"7\" markerHeight=\"6\" refX=\"7\" refY=\"3\" orient=\"auto\">"
        "<polygon points=\"0,0 7,3 0,6\" fill=\"#616e7c\"/></marker>\n"
        "<rect class=\"page\" width=\"%d\" height=\"%d\"/>\n%s</svg>\n",
        width, height, width, height, style_sheet, width, height, shapes->at);
}

static bool xml_allows(const char *at, int length) {
    bool noncharacter = strncmp(at, "\uFFFE", 3) == 0 || strncmp(at, "\uFFFF", 3) == 0;
    return length > 0 && (uint8_t)*at >= ' ' && !noncharacter;
}

void svg_label(Text *shapes, int x, int y, const char *class, int max_letters, const char *string) {
    text_printf(shapes, "<text x=\"%d\" y=\"%d\" class=\"%s\" xml:space=\"preserve\">", x, y, class);
    for (int letters = 1; *string; letters++) {
        int length = utf8_length(string);
        if (letters == max_letters && string[MAX(length, 1)]) {
            text_printf(shapes, "\u2026");
            break;
        }
        if (!xml_allows(string, length))
            text_printf(shapes, "\uFFFD");
        else if (strchr("<>&", *string))
            text_printf(shapes, "&#%d;", *string);
        else
            text_append(shapes, string, (size_t)length);
        string += MAX(length, 1);
    }
    text_printf(shapes, "</text>\n");
}

void svg_box(Text *shapes, int x, int y, int width, int height, const char *class) {
    text_printf(shapes, "<rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"%d\" rx=\"5\" class=\"%s\"/>\n", x, y,
                width, height, class);
}

void svg_line(Text *shapes, int x1, int y1, int x2, int y2, const char *class) {
    text_printf(shapes, "<path d=\"M%d %dL%d %d\" class=\"%s\"/>\n", x1, y1, x2, y2, class);
}
