/* Making, walking and indexing static tuples, lists, dicts and strings. */
#include "frontend/xir/tracer.h"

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
    if (is_array(index = static_if_known(index)))
        FAIL("%s needs a static index, not a traced %s; stack it into an array first", object_text(x).at,
             object_text(index).at);
    int64_t i = as_int(index, "the index");
    if (i < -items->count || i >= items->count)
        FAIL("the index %lld is out of range for %s", (long long)i, object_text(x).at);
    return (int)(i < 0 ? i + items->count : i);
}

static Object slice_of(Tracer *t, Kind kind, const Items *items, const Object *bounds) {
    Span span = slice_span(bounds, items->count);
    Object result = static_new(t, kind, span.count);
    for (int i = 0; i < span.count; i++) result.items->at[i] = items->at[span.start + i * span.step];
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
    annotation->type = checked_type(dtype, as_shape(dims, "an annotation's dimensions"));
    return (Object){.kind = KIND_OPAQUE, .opaque = annotation};
}

static bool names_container(const char *name) {
    return !strcmp(name, "tuple") || !strcmp(name, "list") || !strcmp(name, "dict");
}

Object static_index(Tracer *t, Object x, Object index) {
    if (is_array(x) || x.kind == KIND_AT) return array_index(t->builder, x, index);
    if (x.kind == KIND_DTYPE) return annotation_of(t, x.dtype, index);
    if (is_hint(x) || (x.kind == KIND_FUNCTION && names_container(x.function->name))) return HINT;
    if (x.kind == KIND_DICT) {
        const Object *found = dict_find(t->builder, x.dict, index);
        if (found) return *found;
        Object nested = index.kind == KIND_STRING ? METHOD(t, "_by_whole_name", x, index) : NONE;
        if (is_none(nested)) fail_missing_key(t, x.dict, index);
        return nested;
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
