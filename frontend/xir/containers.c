/* Making, walking, indexing and printing static tuples, lists, dicts and strings. */
#include "frontend/xir/tracer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Object static_new(Tracer *t, Kind kind, Integer count) {
    tracer_spend(t, count);
    return object_items(t->builder, kind, NULL, (int)count);
}

void static_append(Tracer *t, Items *items, Object item) {
    tracer_spend(t, 1);
    PUSH(t->arena, *items, item);
}

void static_extend(Tracer *t, Items *items, Object iterable) {
    Items more = *static_walk(t, iterable);
    tracer_spend(t, more.count);
    FOR_EACH(item, more) PUSH(t->arena, *items, *item);
}

void static_merge(Tracer *t, Dict *dict, Object other) {
    if (other.kind != KIND_DICT) FAIL("expected a dict, not %s", object_text(other).at);
    tracer_spend(t, 2 * (Integer)other.dict->keys.count);
    for (int i = 0; i < other.dict->keys.count; i++)
        dict_set(t->builder, dict, other.dict->keys.at[i], other.dict->values.at[i]);
}

static Items *characters(Tracer *t, const char *string) {
    Items *items = static_new(t, KIND_LIST, 0).items;
    for (int length; *string; string += length) {
        for (length = 1; (string[length] & 0xC0) == 0x80;) length++;
        static_append(t, items, object_string(memcpy(NEW(t->arena, char, length + 1), string, length)));
    }
    return items;
}

Items *static_walk(Tracer *t, Object iterable) {
    if (is_sequence(iterable)) return iterable.items;
    if (iterable.kind == KIND_DICT) return &iterable.dict->keys;
    if (iterable.kind == KIND_STRING) return characters(t, iterable.string);
    if (!is_array(iterable) || !array_rank(iterable))
        FAIL("cannot walk through %s: it has no items", object_text(iterable).at);
    int64_t count = array_shape(iterable)->dims[0];
    tracer_spend(t, 4 * (Integer)count); /* each row takes nodes too */
    Items *rows = static_new(t, KIND_LIST, count).items;
    for (int i = 0; i < count; i++) rows->at[i] = array_index(t->builder, iterable, object_int(i));
    return rows;
}

/* ---- Indexing ---- */

static int position(Object x, const Items *items, Object index) {
    if (is_array(index))
        FAIL("%s needs a static index, not a traced %s; stack it into an array first", object_text(x).at,
             object_text(index).at);
    int64_t i = as_int(index, "the index");
    if (i < -items->count || i >= items->count)
        FAIL("the index %lld is out of range for %s", (long long)i, object_text(x).at);
    return (int)(i < 0 ? i + items->count : i);
}

static int64_t slice_bound(Object bound, int64_t absent, int64_t count, int64_t step) {
    if (is_none(bound)) return absent;
    int64_t i = as_int(bound, "a slice's bound"), lowest = step < 0 ? -1 : 0;
    return i < 0 ? MAX(i + count, lowest) : MIN(i, count + lowest);
}

static Object slice_of(Tracer *t, Kind kind, const Items *items, const Object *slice) {
    int64_t count = items->count, step = is_none(slice[2]) ? 1 : as_int(slice[2], "a slice's step");
    if (!step) FAIL("a slice's step cannot be 0");
    int64_t start = slice_bound(slice[0], step < 0 ? count - 1 : 0, count, step);
    int64_t stop = slice_bound(slice[1], step < 0 ? -1 : count, count, step);
    Object result = static_new(t, kind, 0);
    for (Integer i = start; step < 0 ? i > stop : i < stop; i += step)
        static_append(t, result.items, items->at[i]);
    return result;
}

static _Noreturn void fail_missing_key(Tracer *t, const Dict *dict, Object key) {
    Text text = {.arena = t->arena};
    static_print(t, &text, key, true);
    if (key.kind != KIND_STRING) FAIL("the dict has no key %s", text.at);
    const xj_load_options *options = &t->load->options;
    for (int i = 0; i < options->offer_count; i++) {
        const xj_offer *offer = &options->offers[i];
        const char *member = offer->loose ? offer->name : offer->name + strcspn(offer->name, ".");
        if (!offer->dtype && !strcmp(member + (*member == '.'), key.string)) load_refuse_offer(offer);
    }
    VEC(const char *) names = {0};
    FOR_EACH(other, dict->keys)
        if (other->kind == KIND_STRING) PUSH(t->arena, names, other->string);
    FAIL("the dict has no key %s%s", text.at, suggestion(key.string, names.at, names.count).at);
}

static Object annotation_of(Tracer *t, DType dtype, Object dims) {
    Annotation *annotation = NEW(t->arena, Annotation, 1);
    annotation->type = (Type){dtype, as_shape(dims, "an annotation's dimensions")};
    fail_unless_ok(type_check(dtype, &annotation->type.shape));
    return (Object){.kind = KIND_OPAQUE, .opaque = annotation};
}

Object static_index(Tracer *t, Object x, Object index) {
    if (is_array(x) || x.kind == KIND_AT) return array_index(t->builder, x, index);
    if (x.kind == KIND_DTYPE) return annotation_of(t, x.dtype, index);
    if (x.kind == KIND_DICT) {
        const Object *found = dict_find(t->builder, x.dict, index);
        if (!found) fail_missing_key(t, x.dict, index);
        return *found;
    }
    if (!is_sequence(x) && x.kind != KIND_STRING) FAIL("cannot index %s", object_text(x).at);
    const Items *items = static_walk(t, x);
    if (index.kind != KIND_SLICE) return items->at[position(x, items, index)];
    if (is_sequence(x)) return slice_of(t, x.kind, items, index.items->at);
    Text text = {.arena = t->arena};
    const Items *kept = slice_of(t, KIND_LIST, items, index.items->at).items;
    FOR_EACH(character, *kept) static_print(t, &text, *character, false);
    return object_string(text.at ? text.at : "");
}

void static_store(Tracer *t, Object x, Object index, Object value) {
    if (is_array(x)) FAIL("arrays cannot be changed in place; write x = x.at[...].set(value)");
    if (x.kind == KIND_DICT) {
        tracer_spend(t, 2);
        dict_set(t->builder, x.dict, index, value);
        return;
    }
    if (x.kind != KIND_LIST) FAIL("cannot assign to an item of %s", object_text(x).at);
    x.items->at[position(x, x.items, index)] = value;
}

/* ---- Printing ---- */

static void print_integer(Text *text, Integer n) {
    char digits[48], *first = digits + sizeof digits;
    for (Integer rest = n; rest || first == digits + sizeof digits; rest /= 10)
        *--first = (char)('0' + abs((int)(rest % 10)));
    if (n < 0) *--first = '-';
    text_append(text, first, digits + sizeof digits - first);
}

/* With the fewest digits that read back, in Python's layout. */
static void print_real(Text *text, double x) {
    if (!isfinite(x)) {
        text_printf(text, "%s", isnan(x) ? "nan" : x < 0 ? "-inf" : "inf");
        return;
    }
    char shortest[32];
    int decimals = -1;
    do snprintf(shortest, sizeof shortest, "%.*e", ++decimals, x);
    while (strtod(shortest, NULL) != x);
    int exponent = (int)strtol(strchr(shortest, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16)
        snprintf(shortest, sizeof shortest, "%.*f", MAX(decimals - exponent, 1), x);
    for (const char *c = shortest; *c; c++) text_append(text, *c == ',' ? "." : c, 1);
}

static void print_container(Tracer *t, Text *text, Object x) {
    const char *brackets = x.kind == KIND_TUPLE ? "()" : x.kind == KIND_LIST ? "[]" : "{}";
    const Items *items = static_walk(t, x);
    text_append(text, brackets, 1);
    for (int i = 0; i < items->count; i++) {
        if (i) text_printf(text, ", ");
        static_print(t, text, items->at[i], true);
        if (x.kind != KIND_DICT) continue;
        text_printf(text, ": ");
        static_print(t, text, x.dict->values.at[i], true);
    }
    text_printf(text, "%s%c", x.kind == KIND_TUPLE && items->count == 1 ? "," : "", brackets[1]);
}

/* NumPy's name, such as float32. */
static void print_dtype(Text *text, DType dtype) {
    const char *family = dtype == XJ_BF16   ? "bfloat"
                         : is_float(dtype)  ? "float"
                         : is_signed(dtype) ? "int"
                                            : "uint";
    if (dtype == XJ_BOOL)
        text_printf(text, "bool");
    else
        text_printf(text, "%s%d", family, 8 * dtype_bytes(dtype));
}

void static_print(Tracer *t, Text *text, Object x, bool quoted) {
    load_check_room(t->load);
    tracer_spend(t, x.kind == KIND_STRING ? strlen(x.string) / 8 + quoted : 1);
    switch (x.kind) {
    case KIND_NONE: text_printf(text, "None"); break;
    case KIND_BOOL: text_printf(text, "%s", x.integer ? "True" : "False"); break;
    case KIND_INT: print_integer(text, x.integer); break;
    case KIND_FLOAT: print_real(text, x.real); break;
    case KIND_STRING: text_printf(text, quoted ? "'%s'" : "%s", x.string); break;
    case KIND_DTYPE: print_dtype(text, x.dtype); break;
    case KIND_TUPLE:
    case KIND_LIST:
    case KIND_DICT: print_container(t, text, x); break;
    default: text_printf(text, "%s", object_text(x).at);
    }
}
