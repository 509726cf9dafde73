/* An array's values as text, laid out as NumPy prints them, or as JSON; and debug.print. */
#include "runtime/calls.h"
#include "runtime/files/host.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* NumPy's defaults. */
enum { ABRIDGE_OVER = 1000, EDGE_ITEMS = 3, LINE_WIDTH = 75, MAX_DECIMALS = 8 };

typedef struct {
    Type type;
    int parts; /* of an element, each of type.dtype; offsets count these */
    Shape strides;
    const void *elements;
    bool json, abridged, scientific;
    int whole_width, decimals; /* the most that any element needs before and after the point */
    double smallest, largest;  /* of the magnitudes that are finite and not zero */
    Text text;
    size_t line_start;
} Printer;

static double value_at(const Printer *p, int64_t offset) {
    return bits_as_real(p->type.dtype, bits_load(p->type.dtype, p->elements, offset));
}

/* The fewest decimals, up to `most`, with which a float reads back as itself. */
static int decimals_needed(const Printer *p, double value, int most) {
    for (int decimals = 0; decimals < most; decimals++) {
        double read = strtod(phrase_printf(p->scientific ? "%.*e" : "%.*f", decimals, value).at, NULL);
        if (bits_of_real(p->type.dtype, read) == bits_of_real(p->type.dtype, value)) return decimals;
    }
    return most;
}

static Phrase float_text(const Printer *p, double value) {
    if (!isfinite(value))
        return phrase_printf(p->json ? "\"%s\"" : "%s", isnan(value) ? "nan" : value < 0 ? "-inf" : "inf");
    if (p->json) return phrase_printf("%.*g", p->type.dtype == XJ_F64 ? 17 : 9, value);
    bool alone = p->type.shape.rank == 0;
    int decimals = decimals_needed(p, value, alone ? 20 : MAX_DECIMALS);
    if (p->scientific) return phrase_printf(alone ? "%.*e" : "%#.*e", MAX(decimals, p->decimals), value);
    Phrase text = phrase_printf("%#.*f", MAX(decimals, alone), value);
    for (char *last = strchr(text.at, '\0') - 1; !alone && *last == '0'; last--) *last = '\0';
    return text;
}

static Phrase element_text(const Printer *p, int64_t offset) {
    static const char *const bools[2][2] = {{"False", "True"}, {"false", "true"}};
    DType dtype = p->type.dtype;
    Bits bits = bits_load(dtype, p->elements, offset);
    if (dtype == XJ_BOOL) return phrase_printf("%s", bools[p->json][bits != 0]);
    if (is_float(dtype)) return float_text(p, value_at(p, offset));
    return is_signed(dtype) ? phrase_printf("%ld", bits_as_int(dtype, bits)) : phrase_printf("%lu", bits);
}

static int64_t next_shown(const Printer *p, int axis, int64_t index) {
    int64_t extent = p->type.shape.dims[axis];
    return p->abridged && index == EDGE_ITEMS - 1 ? MAX(extent - EDGE_ITEMS, index + 1) : index + 1;
}

static void visit_shown(Printer *p, int axis, int64_t offset, void (*visit)(Printer *, int64_t offset)) {
    if (axis == p->type.shape.rank) {
        for (int part = 0; part < p->parts; part++) visit(p, offset + part);
        return;
    }
    for (int64_t i = 0; i < p->type.shape.dims[axis]; i = next_shown(p, axis, i))
        visit_shown(p, axis + 1, offset + i * p->strides.dims[axis], visit);
}

static void measure_range(Printer *p, int64_t offset) {
    double size = fabs(value_at(p, offset));
    if (!isfinite(size) || size == 0) return;
    p->smallest = fmin(p->smallest, size);
    p->largest = fmax(p->largest, size);
}

static void measure_decimals(Printer *p, int64_t offset) {
    Phrase text = element_text(p, offset);
    const char *point = strchr(text.at, '.');
    if (point) p->decimals = MAX(p->decimals, (int)strspn(point + 1, "0123456789"));
}

/* The characters from the point on, in the widest element. */
static int tail_width(const Printer *p) {
    return is_float(p->type.dtype) ? 1 + p->decimals + (p->scientific ? (int)strlen("e+00") : 0) : 0;
}

static int whole_width(const Printer *p, const char *text) {
    return strchr(text, '.') ? (int)strcspn(text, ".") : (int)strlen(text) - tail_width(p);
}

static void measure_width(Printer *p, int64_t offset) {
    p->whole_width = MAX(p->whole_width, whole_width(p, element_text(p, offset).at));
}

static void choose_layout(Printer *p) {
    p->abridged = shape_size(&p->type.shape) > ABRIDGE_OVER;
    if (is_float(p->type.dtype)) {
        p->smallest = INFINITY;
        visit_shown(p, 0, 0, measure_range);
        p->scientific = p->largest >= 1e8 || p->smallest < 1e-4 || p->largest / p->smallest > 1e3;
        visit_shown(p, 0, 0, measure_decimals);
    }
    visit_shown(p, 0, 0, measure_width);
}

/* An imaginary part has a sign and a j as well. */
static int element_width(const Printer *p) { return p->parts * (p->whole_width + tail_width(p) + 2) - 2; }

static void print_element(Printer *p, int64_t offset) {
    Phrase text = element_text(p, offset), im = p->parts > 1 ? element_text(p, offset + 1) : (Phrase){""};
    bool aligned = !p->json && p->type.shape.rank;
    int before = aligned ? p->whole_width - whole_width(p, text.at) : 0;
    int width = aligned ? p->whole_width + tail_width(p) - before : 0;
    if (*im.at && p->json) text = phrase_printf("[%s, %s]", text.at, im.at);
    if (*im.at && !p->json)
        text = phrase_printf("%-*s%s%sj", width, text.at, *im.at == '-' ? "" : "+", im.at);
    text_printf(&p->text, "%*s%-*s", before, "", aligned ? element_width(p) - before : 0, text.at);
}

static void print_gap(Printer *p, int axis) {
    int line_breaks = p->type.shape.rank - 1 - axis;
    size_t line_end = p->text.length - p->line_start + (size_t)element_width(p);
    if (p->json || (line_breaks == 0 && line_end + 1 + (size_t)p->type.shape.rank <= LINE_WIDTH)) {
        text_printf(&p->text, p->json ? ", " : " ");
        return;
    }
    while (p->text.at[p->text.length - 1] == ' ') p->text.length--;
    for (int i = 0; i < MAX(line_breaks, 1); i++) text_printf(&p->text, "\n");
    p->line_start = p->text.length;
    text_printf(&p->text, "%*s", axis + 1, "");
}

static void print_axis(Printer *p, int axis, int64_t offset) {
    if (axis == p->type.shape.rank) {
        print_element(p, offset);
        return;
    }
    text_printf(&p->text, "[");
    for (int64_t i = 0; i < p->type.shape.dims[axis]; i = next_shown(p, axis, i)) {
        if (i > 0) print_gap(p, axis);
        print_axis(p, axis + 1, offset + i * p->strides.dims[axis]);
        if (next_shown(p, axis, i) == i + 1) continue;
        print_gap(p, axis);
        text_printf(&p->text, "...");
    }
    text_printf(&p->text, "]");
}

static Text array_text(Arena *arena, Type type, const void *elements, bool json) {
    Printer p = {{real_dtype(type.dtype), shape_size(&type.shape) ? type.shape : XJ_SHAPE(0)},
                 dtype_parts(type.dtype),
                 .elements = elements,
                 .json = json,
                 .text = {arena}};
    p.strides = shape_strides(&p.type.shape);
    for (int i = 0; i < p.strides.rank; i++) p.strides.dims[i] *= p.parts;
    if (!json) choose_layout(&p);
    print_axis(&p, 0, 0);
    return p.text;
}

xj_status xj_array_format(const xj_array *array, xj_format format, char **text) {
    if (text) *text = NULL;
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        REQUIRE_ARGUMENT(array), REQUIRE_ARGUMENT(text);
        if (format > XJ_FORMAT_JSON) fail(XJ_UNSUPPORTED, "an array can be formatted as text or JSON");
        Type type = {xj_array_dtype(array), xj_array_shape(array)};
        Text all = array_text(arena, type, array_on_host(arena, array), format == XJ_FORMAT_JSON);
        *text = text_export(&all);
    }
    return status;
}

/* `field` is what follows the opening brace. */
static void print_field(Text *line, const char *field, Type type, const void *elements) {
    char *end;
    int width = (uint8_t)strtol(field, &end, 10),
        digits = *end == '.' ? (uint8_t)strtol(end + 1, &end, 10) : 6;
    if (*end == '}' || type.shape.rank || is_complex(type.dtype)) {
        text_printf(line, "%*s", width, array_text(line->arena, type, elements, false).at);
        return;
    }
    double x = bits_as_real(XJ_F64, bits_convert(bits_load(type.dtype, elements, 0), type.dtype, XJ_F64));
    text_printf(line, *end == 'f' ? "%*.*f" : *end == 'e' ? "%*.*e" : "%*.*g", width, digits, x);
}

xj_status print_on_host(const Call *call, const void *const *operands) {
    xj_status status;
    TRY_IN_ARENA(status, arena) {
        Text line = {arena};
        int next = 0;
        for (const char *c = call->attrs->custom->config; *c; c++) {
            bool is_field = *c == '{' && c[1] != '{' && next < call->operand_count && strchr(c, '}');
            if (is_field)
                print_field(&line, c + 1, call->operands[next], operands[next]), next++;
            else
                text_append(&line, c, 1);
            c = is_field ? strchr(c, '}') : c + (*c == '{' && c[1] == '{');
        }
        fprintf(stderr, "%s\n", line.at ?: "");
    }
    return status;
}
