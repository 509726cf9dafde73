/* A comparison's picture: error against time, both on logarithmic scales. */
#include "lab/study.h"
#include "lab/svg.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LEFT = 90, TOP = 56, WIDTH = 660, HEIGHT = 400, RIGHT = LEFT + WIDTH, BOTTOM = TOP + HEIGHT };
enum { EMULATED_WIDTH = 190, INSET = 18, RADIUS = 5, LABEL_GAP = 12, TEXT_DROP = 5 };
enum { MAX_LETTERS = 84, MAX_ERROR_TICKS = 12 };

/* The logarithms at an axis's two ends. */
typedef struct {
    double low, high;
} LogRange;

typedef struct {
    int left, right, y;
} Spot;

typedef struct {
    Arena *arena;
    Text shapes;
    LogRange time, error;
    bool has_exact, has_not_finite; /* each takes a decade of its own, at an end of the error's axis */
    bool has_emulated;              /* such rows have no time, and stand in a column of their own */
    VEC(Spot) taken;
} Plot;

static void choose_spans(Plot *plot, Rows rows) {
    LogRange time = {INFINITY, -INFINITY}, error = time;
    FOR_EACH(row, rows) {
        double digits = log10(row->error.relative);
        if (!row->emulated)
            time = (LogRange){fmin(time.low, log10(row->median_ms)), fmax(time.high, log10(row->median_ms))};
        if (isfinite(digits))
            error = (LogRange){fmin(error.low, floor(digits)), fmax(error.high, floor(digits) + 1)};
        plot->has_emulated |= row->emulated;
        plot->has_exact |= row->error.relative == 0;
        plot->has_not_finite |= !isfinite(row->error.relative);
    }
    if (error.low > error.high) error = (LogRange){-8, -7};
    if (time.low > time.high) time = (LogRange){0, 0};
    double room = fmax((time.high - time.low) / 5, 0.21); /* enough for a tick to fall inside */
    plot->time = (LogRange){time.low - room, time.high + room};
    plot->error = (LogRange){error.low - plot->has_exact, error.high + plot->has_not_finite};
}

static int scale(LogRange span, double value, int length) {
    return (int)lround(length * (fmin(fmax(log10(value), span.low), span.high) - span.low) /
                       (span.high - span.low));
}

static int timed_width(const Plot *plot) { return plot->has_emulated ? WIDTH - EMULATED_WIDTH : WIDTH; }
static int x_of(const Plot *plot, double ms) { return LEFT + scale(plot->time, ms, timed_width(plot)); }
static int x_of_row(const Plot *plot, const Row *row) {
    return row->emulated ? RIGHT - INSET : x_of(plot, row->median_ms);
}
static int y_of(const Plot *plot, double error) {
    return BOTTOM - INSET - scale(plot->error, error, HEIGHT - 2 * INSET);
}

static void draw_time_axis(Plot *plot) {
    static const double steps[] = {1, 2, 5, 1.5, 3, 7};
    double decades = plot->time.high - plot->time.low;
    int steps_shown = decades > 2.5 ? 1 : decades > 1.1 ? 3 : COUNT_OF(steps);
    for (int decade = (int)floor(plot->time.low); decade <= plot->time.high; decade++) {
        for (int i = 0; i < steps_shown; i++) {
            double ms = steps[i] * pow(10, decade);
            if (log10(ms) < plot->time.low || log10(ms) > plot->time.high) continue;
            svg_line(&plot->shapes, x_of(plot, ms), TOP, x_of(plot, ms), BOTTOM, "grid");
            svg_label(&plot->shapes, x_of(plot, ms), BOTTOM + SVG_MARGIN, "faint middle", MAX_LETTERS,
                      time_text(ms).at);
        }
    }
    if (plot->has_emulated) {
        svg_line(&plot->shapes, RIGHT - EMULATED_WIDTH, TOP, RIGHT - EMULATED_WIDTH, BOTTOM, "");
        svg_label(&plot->shapes, RIGHT, BOTTOM + SVG_MARGIN, "faint end", MAX_LETTERS, "emulated: no time");
    }
    svg_label(&plot->shapes, LEFT + WIDTH / 2, BOTTOM + 2 * SVG_MARGIN + TEXT_DROP, "middle", MAX_LETTERS,
              "time of a call (filled: no other is both as fast and as accurate)");
}

static void draw_error_axis(Plot *plot) {
    int low = (int)plot->error.low, high = (int)plot->error.high, stride = (high - low) / MAX_ERROR_TICKS + 1;
    for (int decade = low; decade <= high; decade++) {
        const char *name = decade == low && plot->has_exact         ? "exact"
                           : decade == high && plot->has_not_finite ? "NaN, inf"
                                                                    : NULL;
        if (!name && (decade - low) % stride) continue;
        int y = y_of(plot, pow(10, decade));
        svg_line(&plot->shapes, LEFT, y, RIGHT, y, "grid");
        svg_label(&plot->shapes, LEFT - LABEL_GAP, y + TEXT_DROP, "faint end", MAX_LETTERS,
                  name ?: phrase_printf("1e%d", decade).at);
    }
}

static bool is_free(const Plot *plot, Spot spot) {
    FOR_EACH(other, plot->taken) {
        if (abs(other->y - spot.y) < SVG_LINE_HEIGHT - 2 && other->left < spot.right &&
            spot.left < other->right)
            return false;
    }
    return spot.left >= LEFT && spot.right <= RIGHT + SVG_MARGIN && spot.y >= TOP && spot.y <= BOTTOM;
}

/* A label goes beside its point, or as little above or below as leaves it clear, with a line to it. */
static void draw_label(Plot *plot, int x, int y, const char *label) {
    int width = (int)strlen(label) * SVG_LETTER_WIDTH;
    for (int attempt = 0; attempt < 4 * HEIGHT / SVG_LINE_HEIGHT; attempt++) {
        int side = attempt % 2 ? -1 : 1,
            rise = (attempt + 2) / 4 * (attempt % 4 < 2 ? 1 : -1) * SVG_LINE_HEIGHT;
        int near = x + side * (rise ? 2 : 1) * LABEL_GAP, far = near + side * width;
        Spot spot = {MIN(near, far), MAX(near, far), y + rise};
        if (!is_free(plot, spot)) continue;
        PUSH(plot->arena, plot->taken, spot);
        if (rise) svg_line(&plot->shapes, x, y, near - side * TEXT_DROP, spot.y, "");
        svg_label(&plot->shapes, near, spot.y + TEXT_DROP, side > 0 ? "halo" : "halo end", MAX_LETTERS,
                  label);
        return;
    }
}

static void draw_front(Plot *plot, Rows rows) {
    FOR_EACH(row, rows) {
        const Row *next = NULL;
        FOR_EACH(other, rows) {
            if (other->best && other->median_ms > row->median_ms &&
                (!next || other->median_ms < next->median_ms))
                next = other;
        }
        if (row->best && next)
            svg_line(&plot->shapes, x_of(plot, row->median_ms), y_of(plot, row->error.relative),
                     x_of(plot, next->median_ms), y_of(plot, next->error.relative), "front");
    }
}

void draw_trade_offs(const Study *study, Rows rows, Text *svg) {
    Plot plot = {study->arena, {study->arena}};
    choose_spans(&plot, rows);
    svg_label(&plot.shapes, LEFT, SVG_MARGIN + LABEL_GAP, "bold", MAX_LETTERS,
              arena_printf(plot.arena, "%s: relative error against f64", basename(study->listing.name)));
    draw_time_axis(&plot);
    draw_error_axis(&plot);
    svg_box(&plot.shapes, LEFT, TOP, WIDTH, HEIGHT, "frame");
    draw_front(&plot, rows);
    FOR_EACH(row, rows) {
        int x = x_of_row(&plot, row);
        PUSH(plot.arena, plot.taken, (Spot){x - RADIUS, x + RADIUS, y_of(&plot, row->error.relative)});
    }
    FOR_EACH(row, rows) draw_label(&plot, x_of_row(&plot, row), y_of(&plot, row->error.relative), row->label);
    FOR_EACH(row, rows) {
        text_printf(&plot.shapes, "<circle cx=\"%d\" cy=\"%d\" r=\"%d\" class=\"%s\"/>\n",
                    x_of_row(&plot, row), y_of(&plot, row->error.relative), RADIUS, row->best ? "best" : "");
    }
    svg_document(svg, RIGHT + 2 * SVG_MARGIN, BOTTOM + 3 * SVG_MARGIN, &plot.shapes);
}
