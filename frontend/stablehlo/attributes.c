/* Reads the values of an operation's attributes, which the parser left as text. */
#include "frontend/stablehlo/module.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Sizes, strides and paddings stay below this, so that sums and differences of them cannot overflow. */
#define MAX_NUMBER (INT64_C(1) << 48)

static bool begins(const char *text, const char *prefix) { return !strncmp(text, prefix, strlen(prefix)); }

bool word_is(Word word, const char *names) {
    for (size_t length; *names; names += length + (names[length] == '|')) {
        length = strcspn(names, "|");
        if ((size_t)word.length == length && !memcmp(word.start, names, length)) return true;
    }
    return false;
}

bool name_is(const char *name, const char *names) { return word_is((Word){name, (int)strlen(name)}, names); }

bool has_keyword(const Operation *op, const char *names) {
    FOR_EACH(word, op->words)
        if (!word->value && word_is(*word, names)) return true;
    return false;
}

/* The outermost wins, so that a custom call's configuration hides none of its attributes. */
const Word *find_word(const Operation *op, const char *names) {
    const Word *found = NULL;
    FOR_EACH(word, op->words)
        if ((!found || word->depth < found->depth) && word_is(*word, names)) found = word;
    return found;
}

const char *attribute_text(const Operation *op, const char *names) {
    const Word *word = find_word(op, names);
    if (!word || !word->value) FAIL("%s needs the attribute %.*s", op->name, (int)strcspn(names, "|"), names);
    return word->value;
}

const char *attribute_name(Arena *arena, const Operation *op, const char *names) {
    const char *text = attribute_text(op, names);
    text += strspn(text, "[@");
    if (*text == '"') return arena_printf(arena, "%.*s", (int)strcspn(text + 1, "\""), text + 1);
    return arena_printf(arena, "%.*s", (int)strcspn(text, " \t\r\n,]}>"), text);
}

void attribute_bytes(Word entry, Text *bytes) {
    const char *c = entry.value, *end = entry.end;
    while (end > c && isspace((unsigned char)end[-1])) end--;
    if (*c != '"') {
        text_append(bytes, c, end - c);
        return;
    }
    for (c++; *c != '"'; c++) {
        unsigned char byte = *c;
        if (byte == '\\' && source_parse_hex(c + 1, 1, &byte))
            c += 2;
        else if (*c == '\\')
            byte = *++c == 'n' ? '\n' : *c == 't' ? '\t' : *c;
        text_append(bytes, &byte, 1);
    }
}

static bool starts_number(const char *c) {
    return isdigit((unsigned char)c[*c == '-']) || begins(c, "true") || begins(c, "false");
}

static int64_t read_number(const char **text) {
    if (!starts_number(*text)) FAIL("expected a number in an attribute");
    if (isalpha((unsigned char)**text)) {
        bool truth = **text == 't';
        *text += strlen(truth ? "true" : "false");
        return truth;
    }
    int64_t value = strtoll(*text, (char **)text, 10);
    if (value <= -MAX_NUMBER || value >= MAX_NUMBER) FAIL("a number in an attribute is too large");
    return value;
}

int64_t attribute_int(const Operation *op, const char *names, int64_t absent) {
    return find_word(op, names) ? read_number(&(const char *){attribute_text(op, names)}) : absent;
}

int read_numbers(const char **text, int64_t *numbers, int max_count) {
    const char *c = *text + strcspn(*text, "[<");
    int count = 0, depth = 0;
    do {
        if (!*c) FAIL("expected a list of numbers in an attribute");
        if (starts_number(c)) {
            if (count == max_count)
                fail(XJ_LIMIT_EXCEEDED, "a list is longer than the limit on rank, %d, allows", XJ_MAX_RANK);
            numbers[count++] = read_number(&c);
        } else if (isalpha((unsigned char)*c)) { /* the type in array<i64: 1, 2> */
            while (isalnum((unsigned char)*c)) c++;
        } else {
            depth += (*c == '[' || *c == '<') - (*c == ']' || *c == '>');
            c++;
        }
    } while (depth);
    *text = c;
    return count;
}

Shape attribute_list(const Operation *op, const char *names) {
    Shape list = {0};
    if (find_word(op, names))
        list.rank = read_numbers(&(const char *){attribute_text(op, names)}, list.dims, XJ_MAX_RANK);
    return list;
}

/* One number stands for all of them, as in dense<0>. */
static void read_each(const Operation *op, const char *names, int count, int64_t absent, int64_t *numbers) {
    const Word *word = find_word(op, names);
    numbers[0] = absent;
    int found = word ? read_numbers(&(const char *){attribute_text(op, names)}, numbers, 2 * XJ_MAX_RANK) : 1;
    if (found != 1 && found != count)
        FAIL("%s needs %d numbers in %.*s, not %d", op->name, count, word->length, word->start, found);
    for (int i = found; i < count; i++) numbers[i] = numbers[0];
}

Shape attribute_each(const Operation *op, const char *names, int count, int64_t absent) {
    int64_t numbers[2 * XJ_MAX_RANK];
    read_each(op, names, count, absent, numbers);
    Shape list = {0};
    for (int i = 0; i < count; i++) shape_push(&list, numbers[i]);
    return list;
}

Window attribute_window(const Operation *op, int rank) {
    Window window = {.sizes = attribute_each(op, "window_dimensions", rank, 1),
                     .strides = attribute_each(op, "window_strides|stride", rank, 1),
                     .base_dilations = attribute_each(op, "base_dilations|lhs_dilation|lhs_dilate", rank, 1),
                     .dilations = attribute_each(op, "window_dilations|rhs_dilation|rhs_dilate", rank, 1)};
    int64_t padding[2 * XJ_MAX_RANK];
    read_each(op, "padding|pad", 2 * rank, 0, padding);
    for (int i = 0; i < 2 * rank; i++) shape_push(i % 2 ? &window.high : &window.low, padding[i]);
    return window;
}

Shape checked_axes(Shape axes, int rank) {
    for (int i = 0; i < axes.rank; i++)
        if (axes.dims[i] < 0 || axes.dims[i] >= rank || shape_find(&axes, axes.dims[i]) != i)
            FAIL("the axis %lld is repeated, or out of range for rank %d", (long long)axes.dims[i], rank);
    return axes;
}

/* ---- Constants ---- */

/* A float in hex is its bits. */
static Bits read_element(const char **text, DType dtype) {
    const char *start = *text;
    bool hex = begins(start, "0x");
    int width = dtype == XJ_BOOL ? 1 : 8 * dtype_bytes(dtype);
    if (dtype == XJ_BOOL && isalpha((unsigned char)*start)) return read_number(text);
    if (!isdigit((unsigned char)start[*start == '-'])) FAIL("expected a number in this constant");
    if (is_float(dtype) && !hex) return bits_of_real(dtype, strtod(start, (char **)text));
    errno = 0;
    uint64_t magnitude = strtoull(start + (*start == '-'), (char **)text, hex ? 16 : 10);
    uint64_t largest = *start == '-' ? UINT64_C(1) << (width - 1) : UINT64_MAX >> (64 - width);
    if (errno || magnitude > largest || **text == '.')
        FAIL("%s cannot hold a number in this constant", xj_dtype_name(dtype));
    return (*start == '-' ? -magnitude : magnitude) & UINT64_MAX >> (64 - width);
}

/* A complex number is listed as (re, im). */
static Id listed_constant(Graph *g, Arena *scratch, const char *c, Type type) {
    static const char between[] = "[](), \t\r\n";
    DType part = real_dtype(type.dtype);
    int64_t count = shape_size(&type.shape) * dtype_parts(type.dtype), found = 0;
    void *data = arena_alloc(scratch, MIN(count, (int64_t)strcspn(c, ">")), dtype_bytes(part));
    for (c += strspn(c, between); *c != '>'; c += strspn(c, between), found++) {
        Bits element = read_element(&c, part);
        if (found < count) bits_store(part, data, found, element);
    }
    if (found != count)
        FAIL("%s needs %lld elements, but this constant has %lld", type_text(type.dtype, &type.shape).at,
             (long long)count, (long long)found);
    return ir_constant(g, type, data);
}

/* The bytes of every element or of one; older writers pack bools eight to a byte. */
static Id hex_constant(Graph *g, Arena *scratch, const char *digits, Type type) {
    int64_t count = shape_size(&type.shape), bytes = (int64_t)strcspn(digits, "\"") / 2;
    unsigned char *data = NEW(scratch, unsigned char, bytes);
    if (!source_parse_hex(digits, bytes, data)) FAIL("expected hex digits in this constant");
    bool packed = type.dtype == XJ_BOOL && bytes == ceil_div(count, 8);
    if (type.dtype == XJ_BOOL) {
        const unsigned char *stored = data;
        bytes = packed ? count : bytes;
        data = NEW(scratch, unsigned char, bytes);
        for (int64_t i = 0; i < bytes; i++) data[i] = packed ? stored[i / 8] >> i % 8 & 1 : stored[i] != 0;
    }
    if (bytes == dtype_bytes(type.dtype))
        return ir_broadcast_to(g, ir_constant(g, (Type){.dtype = type.dtype}, data), type.shape);
    if (bytes != type_bytes(type.dtype, &type.shape))
        FAIL("%s does not take the %lld bytes of this constant", type_text(type.dtype, &type.shape).at,
             (long long)bytes);
    return ir_constant(g, type, data);
}

/* The string holds four bytes of alignment, and then the bytes of every element. */
static Id resource_constant(Graph *g, Arena *scratch, const Module *module, const char *name, Type type) {
    static const char opening[] = "\"0x12345678";
    name += strspn(name, "< \"");
    int length = (int)strcspn(name, "\">");
    const char *blob = (const char *)map_get(&module->resources, name, length);
    if (!blob)
        fail(XJ_UNSUPPORTED,
             "this constant's data is elided: dialect_resources has no %.*s. Print the module with its "
             "resources, or pass the data as an argument",
             MIN(length, 80), name);
    int64_t digits = (int64_t)strcspn(blob + 1, "\"") + 1 - (int64_t)strlen(opening);
    if (!begins(blob, "\"0x") || digits != 2 * type_bytes(type.dtype, &type.shape))
        FAIL("the resource %.*s must hold, in hex, 4 bytes of alignment and the %lld bytes of %s",
             MIN(length, 80), name, (long long)type_bytes(type.dtype, &type.shape),
             type_text(type.dtype, &type.shape).at);
    return hex_constant(g, scratch, blob + strlen(opening), type);
}

static Id inline_constant(Graph *g, Arena *scratch, const char *c, Type type) {
    if (*c++ != '<') FAIL("expected '<' after dense");
    if (*c != '"' && *c != '[' && *c != '>')
        return ir_broadcast_to(g, listed_constant(g, scratch, c, (Type){.dtype = type.dtype}), type.shape);
    return begins(c, "\"0x") ? hex_constant(g, scratch, c + 3, type) : listed_constant(g, scratch, c, type);
}

Id attribute_dense(Graph *g, const Module *module, const Operation *op, Type type) {
    const char *text = attribute_text(op, "dense|dense_resource");
    Arena *scratch = arena_new(g->arena);
    Id constant = find_word(op, "dense_resource") ? resource_constant(g, scratch, module, text, type)
                                                  : inline_constant(g, scratch, text, type);
    arena_free(scratch);
    return constant;
}
