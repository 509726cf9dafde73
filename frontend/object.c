/* Making, converting and describing the language's values. */
#include "frontend/library.h"

#include <string.h>

enum { MAX_KEY_BYTES = 1 << 16 };

Object object_items(GraphBuilder *b, Kind kind, const Object *at, int count) {
    Items *items = NEW(b->arena, Items, 1);
    *items = (Items){NEW(b->arena, Object, count), count, count};
    if (at && count) memcpy(items->at, at, count * sizeof *at);
    return (Object){.kind = kind, .items = items};
}

Object object_shape(GraphBuilder *b, Shape shape) {
    Object tuple = object_items(b, KIND_TUPLE, NULL, shape.rank);
    for (int i = 0; i < shape.rank; i++) tuple.items->at[i] = object_int(shape.dims[i]);
    return tuple;
}

Object object_call(GraphBuilder *b, Object function, Arguments arguments) {
    if (function.kind == KIND_DTYPE && arguments.count == 1 && !arguments.keyword_count)
        return array_from(b, arguments.at[0], function.dtype);
    if (function.kind != KIND_FUNCTION) FAIL("cannot call %s", object_text(function).at);
    return function.function->call(b, function.function, arguments);
}

/* ---- Dicts ---- */

/* Equal keys get equal bytes, as 1, 1.0 and True do in Python. */
static void encode_key(Text *bytes, Object key, int depth) {
    if (depth > MAX_NESTING || bytes->length > MAX_KEY_BYTES)
        fail(XJ_LIMIT_EXCEEDED, "a dict's key is nested too deeply, or is over %d bytes", MAX_KEY_BYTES);
    if (key.kind == KIND_FLOAT && key.real > -0x1p126 && key.real < 0x1p126 && key.real == (Integer)key.real)
        key = object_int((Integer)key.real);
    char tag = (char)(is_whole(key) ? KIND_INT : key.kind);
    text_append(bytes, &tag, 1);
    if (is_whole(key))
        text_append(bytes, &key.integer, sizeof key.integer);
    else if (key.kind == KIND_FLOAT)
        text_append(bytes, &key.real, sizeof key.real);
    else if (key.kind == KIND_STRING)
        text_append(bytes, key.string, strlen(key.string) + 1);
    else if (key.kind == KIND_DTYPE)
        text_append(bytes, &key.dtype, sizeof key.dtype);
    else if (key.kind == KIND_TUPLE) {
        text_append(bytes, &key.items->count, sizeof key.items->count);
        FOR_EACH(item, *key.items) encode_key(bytes, *item, depth + 1);
    } else if (!is_none(key))
        FAIL("%s cannot be a dict's key", object_text(key).at);
}

/* The result lasts until the next call. */
static const Text *key_bytes(GraphBuilder *b, Object key) {
    b->scratch.length = 0;
    encode_key(&b->scratch, key, 0);
    return &b->scratch;
}

Object dict_new(GraphBuilder *b) { return (Object){.kind = KIND_DICT, .dict = NEW(b->arena, Dict, 1)}; }

Object *dict_find(GraphBuilder *b, const Dict *dict, Object key) {
    const Text *bytes = key_bytes(b, key);
    int64_t place = map_get(&dict->places, bytes->at, bytes->length);
    return place ? &dict->values.at[place - 1] : NULL;
}

void dict_set(GraphBuilder *b, Dict *dict, Object key, Object value) {
    const Text *bytes = key_bytes(b, key);
    int64_t *place = map_slot(b->arena, &dict->places, bytes->at, bytes->length);
    if (!*place) {
        PUSH(b->arena, dict->keys, key);
        PUSH(b->arena, dict->values, value);
        *place = dict->keys.count;
    }
    dict->values.at[*place - 1] = value;
}

/* ---- Messages ---- */

Phrase suggestion(const char *name, const char *const *candidates, int count) {
    const char *nearest = nearest_name(name, candidates, count);
    return nearest ? phrase_printf("; did you mean '%.300s'?", nearest) : (Phrase){""};
}

static Phrase integer_text(Integer n) {
    if (n < INT64_MIN || n > UINT64_MAX) return phrase_printf("the int %g", (double)n);
    return phrase_printf("the int %s%llu", n < 0 ? "-" : "", (unsigned long long)(n < 0 ? -n : n));
}

Phrase object_text(Object x) {
    switch (x.kind) {
    case KIND_NONE: return phrase_printf("None");
    case KIND_BOOL: return phrase_printf(x.integer ? "True" : "False");
    case KIND_INT: return integer_text(x.integer);
    case KIND_FLOAT: return phrase_printf("the float %g", x.real);
    case KIND_COMPLEX: return phrase_printf("the complex %g%+gj", x.real, __imag__ x.complex_number);
    case KIND_STRING: return phrase_printf("the string \"%.100s\"", x.string);
    case KIND_TUPLE: return phrase_printf("a tuple of %d", x.items->count);
    case KIND_LIST: return phrase_printf("a list of %d", x.items->count);
    case KIND_DICT: return phrase_printf("a dict of %d", x.dict->keys.count);
    case KIND_SLICE: return phrase_printf("a slice");
    case KIND_ELLIPSIS: return phrase_printf("an ellipsis");
    case KIND_DTYPE: return phrase_printf("the type %s", xj_dtype_name(x.dtype));
    case KIND_ARRAY: return type_text(array_dtype(x), array_shape(x));
    case KIND_FUNCTION: return phrase_printf("the function %.100s", x.function->name);
    case KIND_MODULE: return phrase_printf("the module %s", x.string);
    case KIND_AT: return phrase_printf("an unfinished .at[] update");
    case KIND_SCOPE: return phrase_printf("a named scope");
    case KIND_POLICY: return phrase_printf("a policy");
    default: return phrase_printf("an object of another kind");
    }
}

/* ---- Static arguments ---- */

_Noreturn void fail_argument(Object x, const char *what, const char *wanted) {
    FAIL("%s must be %s, not %s%s", what, wanted, is_array(x) ? "the traced array " : "", object_text(x).at);
}

int64_t as_int(Object x, const char *what) {
    if (!is_whole(x = static_if_known(x))) fail_argument(x, what, "a static int");
    if (x.integer <= INT64_MIN || x.integer > INT64_MAX) fail_argument(x, what, "within 64 bits");
    return (int64_t)x.integer;
}

double as_real(Object x, const char *what) {
    if (!is_real_number(x = static_if_known(x)))
        fail_argument(x, what, is_number(x) ? "real" : "a static number");
    return x.kind == KIND_FLOAT ? x.real : (double)x.integer;
}

double _Complex as_complex(Object x, const char *what) {
    return x.kind == KIND_COMPLEX ? x.complex_number : as_real(x, what);
}

DType as_dtype(Object x, const char *what) {
    if (x.kind == KIND_DTYPE) return x.dtype;
    if (x.kind == KIND_FUNCTION && !strcmp(x.function->name, "int")) return default_dtype(XJ_I32);
    if (x.kind == KIND_FUNCTION && !strcmp(x.function->name, "float")) return default_dtype(XJ_F32);
    if (x.kind == KIND_FUNCTION && !strcmp(x.function->name, "complex")) return default_dtype(XJ_C64);
    if (x.kind != KIND_STRING) fail_argument(x, what, "a type such as f32");
    DType dtype = dtype_named(x.string);
    if (!dtype && xj_dtype_parse(x.string, &dtype)) fail_again(XJ_INVALID_PROGRAM);
    return dtype;
}

Shape as_shape(Object x, const char *what) {
    if (is_whole(x = static_if_known(x))) return XJ_SHAPE(as_int(x, what));
    if (!is_sequence(x)) fail_argument(x, what, "a static int or a tuple of them");
    Shape shape = {0};
    Phrase each = phrase_printf("each item of %s", what);
    FOR_EACH(item, *x.items) shape_push(&shape, as_int(*item, each.at));
    return shape;
}

static int64_t slice_bound(Object bound, int64_t fallback, int64_t extent, bool backward) {
    if (is_none(bound)) return fallback;
    if (!is_whole(bound)) fail_argument(bound, "a slice's bound", "a static int");
    Integer place = bound.integer < 0 ? bound.integer + extent : bound.integer;
    return (int64_t)MAX(-backward, MIN(place, extent - backward));
}

Span slice_span(const Object bounds[3], int64_t extent) {
    int64_t step = is_none(bounds[2]) ? 1 : as_int(bounds[2], "a slice's step");
    if (!step) FAIL("a slice's step cannot be 0");
    bool backward = step < 0;
    int64_t start = slice_bound(bounds[0], backward ? extent - 1 : 0, extent, backward);
    int64_t stop = slice_bound(bounds[1], backward ? -1 : extent, extent, backward);
    int64_t distance = backward ? start - stop : stop - start;
    return (Span){start, distance > 0 ? (distance - 1) / (backward ? -step : step) + 1 : 0, step};
}
