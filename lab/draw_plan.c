/* A plan's picture. Its steps stand in one column, in the order in which they run, with the program's inputs
 * and outputs on their left. A value that skips steps travels down a lane on the right, so no line ever
 * crosses a box. */
#include "lab/outline.h"
#include "lab/svg.h"

enum { PORT_LETTERS = 28, BOX_LETTERS = 76, PADDING = 8, ARROW = 30, GAP = 34, LANE_WIDTH = 14 };
enum { PORT_WIDTH = PORT_LETTERS * SVG_LETTER_WIDTH + 2 * PADDING, PORT_HEIGHT = 22, PORT_PITCH = 27 };
enum { BOX_X = SVG_MARGIN + PORT_WIDTH + ARROW, BOX_WIDTH = BOX_LETTERS * SVG_LETTER_WIDTH + 2 * PADDING };
enum { MAX_SOURCE_LINES = 6, MAX_LANES = 24, BASELINE = 13 };

typedef struct {
    int top, bottom;
    VEC(int) readers; /* the later stages that load what it stored, ascending */
} Box;

typedef struct {
    const Outline *o;
    const Listing *listing;
    Text shapes;
    Box *boxes;
    int *writers; /* for each buffer, the latest stage to write it, plus one */
} Drawing;

static void draw_port(Drawing *d, const PlanPort *port, int y, bool is_output) {
    const char *label =
        arena_printf(d->o->arena, "%s: %s", port->name, type_text(port->type.dtype, &port->type.shape).at);
    int left = SVG_MARGIN + PORT_WIDTH, middle = y + PORT_HEIGHT / 2;
    svg_box(&d->shapes, SVG_MARGIN, y, PORT_WIDTH, PORT_HEIGHT, is_output ? "output" : "input");
    svg_label(&d->shapes, SVG_MARGIN + PADDING, y + BASELINE + 3, "", PORT_LETTERS, label);
    svg_line(&d->shapes, is_output ? BOX_X : left, middle, is_output ? left : BOX_X, middle, "arrow");
}

/* Draws the stage's ports and notes whose values it reads. Returns where the ports end. */
static int connect(Drawing *d, int index, int y) {
    const Plan *plan = d->o->plan;
    const Step *step = d->o->stages.at[index].step;
    FOR_EACH(use, step->buffers) {
        const Buffer *buffer = &plan->buffers.at[use->buffer];
        int writer = d->writers[use->buffer] - 1;
        if (use->access == ACCESS_WRITE) continue;
        if (writer >= 0) {
            PUSH(d->o->arena, d->boxes[writer].readers, index);
        } else if (buffer->home == HOME_INPUT) {
            draw_port(d, &plan->inputs.at[buffer->at], y, false);
            y += PORT_PITCH;
        }
    }
    FOR_EACH(use, step->buffers) {
        const Buffer *buffer = &plan->buffers.at[use->buffer];
        if (use->access == ACCESS_READ) continue;
        d->writers[use->buffer] = index + 1;
        if (buffer->home != HOME_OUTPUT) continue;
        draw_port(d, &plan->outputs.at[buffer->at], y, true);
        y += PORT_PITCH;
    }
    return y;
}

static void write_line(Text *words, int *y, const char *class, const char *line) {
    svg_label(words, BOX_X + PADDING, *y + BASELINE, class, BOX_LETTERS, line);
    *y += SVG_LINE_HEIGHT;
}

static void draw_stage(Drawing *d, int index, int top) {
    const Stage *stage = &d->o->stages.at[index];
    const Launch *launch = &stage->step->launch;
    const Lines *lines = &stage->step->origin.lines;
    Text words = {.arena = d->o->arena};
    int y = top + PADDING;
    Phrase work = phrase_printf("%s, %s%s%s", amount_text((double)launch->bytes, "B").at,
                                amount_text((double)launch->flops, "FLOP").at, *stage->repeats ? ", " : "",
                                stage->repeats);
    svg_label(&words, BOX_X + BOX_WIDTH - PADDING, y + BASELINE, "faint end", BOX_LETTERS, work.at);
    write_line(&words, &y, "bold", stage->title);
    if (launch->method) write_line(&words, &y, "faint", launch->method);
    if (*stage->ops) write_line(&words, &y, "faint", stage->ops);
    for (int i = 0; i < MIN(lines->count, MAX_SOURCE_LINES); i++)
        write_line(&words, &y, "",
                   phrase_printf("%3d | %s", lines->at[i], listing_line(d->listing, lines->at[i])).at);
    if (lines->count > MAX_SOURCE_LINES)
        write_line(&words, &y, "faint",
                   phrase_printf("    | and %d more lines", lines->count - MAX_SOURCE_LINES).at);

    int ports_end = d->o->is_folded ? 0 : connect(d, index, top + PADDING / 2),
        bottom = MAX(y + PADDING, ports_end);
    d->boxes[index].top = top;
    d->boxes[index].bottom = bottom;
    svg_box(&d->shapes, BOX_X, top, BOX_WIDTH, bottom - top, launch->skeleton);
    text_append(&d->shapes, words.at, words.length);
    if (stage->stores)
        svg_label(&d->shapes, BOX_X + ARROW + PADDING, bottom + BASELINE + PADDING, "cut", BOX_LETTERS,
                  stage->stores);
}

/* Returns how many lanes the edges took. */
static int draw_edges(Drawing *d) {
    int busy_until[MAX_LANES] = {0}, lanes = 0, right = BOX_X + BOX_WIDTH;
    for (int index = 0; index < d->o->stages.count; index++) {
        const Box *from = &d->boxes[index];
        int lane = 0;
        while (lane + 1 < MAX_LANES && busy_until[lane] > index) lane++;
        FOR_EACH(reader, from->readers) {
            const Box *to = &d->boxes[*reader];
            if (*reader == index + 1) {
                svg_line(&d->shapes, BOX_X + ARROW, from->bottom, BOX_X + ARROW, to->top, "arrow");
                continue;
            }
            text_printf(&d->shapes, "<path d=\"M%d %dH%dV%dH%d\" class=\"arrow\"/>\n", right,
                        from->bottom - PADDING, right + LANE_WIDTH * (lane + 2),
                        to->top + PADDING * (1 + lane % 3), right);
            busy_until[lane] = MAX(busy_until[lane], *reader);
            lanes = MAX(lanes, lane + 2);
        }
    }
    return lanes;
}

void draw_plan(Text *svg, const Outline *o, const Listing *listing, const char *heading) {
    Drawing d = {o,
                 listing,
                 {o->arena},
                 NEW(o->arena, Box, o->stages.count),
                 NEW(o->arena, int, o->plan->buffers.count)};
    svg_label(&d.shapes, SVG_MARGIN, SVG_MARGIN + BASELINE, "bold", PORT_LETTERS + BOX_LETTERS, heading);
    int bottom = SVG_MARGIN;
    for (int i = 0; i < o->stages.count; i++) {
        draw_stage(&d, i, bottom + GAP);
        bottom = d.boxes[i].bottom;
    }
    int lanes = draw_edges(&d);
    svg_document(svg, BOX_X + BOX_WIDTH + lanes * LANE_WIDTH + SVG_MARGIN, bottom + GAP, &d.shapes);
}
