/* Binds a call's arguments to a library function's signature, which library.h describes. */
#include "frontend/library.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_PARAMETERS = 12 };

/* Its strings point into the signature's copy. */
typedef struct {
    const char *name, *alias, *annotation, *fallback;
    bool keyword_only, gathers;
} Formal;

typedef struct {
    char text[200];
    Formal at[MAX_PARAMETERS];
    int count;
} Signature;

/* Ends `text` at the first `mark`, and returns what followed it; or NULL. */
static char *cut_at(char *text, const char *mark) {
    char *found = strstr(text, mark);
    if (!found) return NULL;
    *found = '\0';
    return found + strlen(mark);
}

static void parse_signature(const char *text, Signature *signature) {
    REQUIRE(strlen(text) < sizeof signature->text);
    memcpy(signature->text, text, strlen(text) + 1);
    signature->count = 0;
    bool starred = false;
    for (char *word = signature->text, *next; word && *word; word = next) {
        next = cut_at(word, ", ");
        Formal p = {.keyword_only = starred, .gathers = *word == '*'};
        starred |= p.gathers;
        p.fallback = cut_at(word, "=");
        p.annotation = cut_at(word, ": ");
        p.alias = cut_at(word, "|");
        p.name = word + p.gathers;
        REQUIRE(signature->count < MAX_PARAMETERS);
        if (*p.name) signature->at[signature->count++] = p;
    }
}

static Object parse_default(GraphBuilder *b, const char *text) {
    if (!strcmp(text, "None")) return NONE;
    if (!strcmp(text, "True") || !strcmp(text, "False")) return object_bool(*text == 'T');
    if (!strcmp(text, "()")) return object_items(b, KIND_TUPLE, NULL, 0);
    if (*text == '\'') return object_string(arena_printf(b->arena, "%.*s", (int)strlen(text) - 2, text + 1));
    if (*text > '9') return object_dtype(dtype_named(text));
    return object_int(strtol(text, NULL, 10));
}

static Object coerce(GraphBuilder *b, const Function *function, const Formal *p, Object x) {
    const char *kind = p->annotation;
    if (!kind || (is_none(x) && p->fallback && !strcmp(p->fallback, "None"))) return x;
    if (!strcmp(kind, "array") && (is_array(x) || is_number(x))) return x;
    Phrase what = phrase_printf("%s's %s", function_name(function), p->name);
    if (!strcmp(kind, "int")) return object_int(as_int(x, what.at));
    if (!strcmp(kind, "bool") && !is_whole(x)) fail_argument(x, what.at, "True or False");
    if (!strcmp(kind, "bool")) return object_bool(x.integer);
    if (!strcmp(kind, "float")) return object_float(as_real(x, what.at));
    if (!strcmp(kind, "dtype")) return object_dtype(as_dtype(x, what.at));
    if (!strcmp(kind, "shape")) return object_shape(b, as_shape(x, what.at));
    if (!strcmp(kind, "array") && !is_sequence(x)) fail_argument(x, what.at, "an array");
    if (!strcmp(kind, "str") && x.kind != KIND_STRING) fail_argument(x, what.at, "a string");
    if (!strcmp(kind, "function") && x.kind != KIND_FUNCTION) fail_argument(x, what.at, "a function");
    return is_sequence(x) ? array_from(b, x, XJ_DTYPE_DEFAULT) : x;
}

static int find_keyword(GraphBuilder *b, const Function *function, const Signature *signature,
                        const char *keyword) {
    for (int i = 0; i < signature->count; i++) {
        const Formal *p = &signature->at[i];
        if (!p->gathers && (!strcmp(p->name, keyword) || (p->alias && !strcmp(p->alias, keyword)))) return i;
    }
    Text names = {.arena = b->arena};
    for (int i = 0; i < signature->count; i++)
        text_printf(&names, "%s%s", i ? ", " : "", signature->at[i].name);
    FAIL("%s takes no keyword %s: its parameters are (%s)", function_name(function), keyword,
         names.at ? names.at : "");
}

Object function_call(GraphBuilder *b, const Function *function, Arguments arguments) {
    Signature signature;
    parse_signature(function->signature, &signature);
    const char *name = function_name(function);
    Object args[MAX_PARAMETERS];
    bool given[MAX_PARAMETERS] = {false};

    int used = 0;
    for (int i = 0; i < signature.count && !signature.at[i].keyword_only; i++) {
        int left = arguments.count - used;
        given[i] = signature.at[i].gathers || left;
        if (signature.at[i].gathers) {
            args[i] = object_items(b, KIND_TUPLE, left ? arguments.at + used : NULL, left);
            used += left;
        } else if (left) {
            args[i] = arguments.at[used++];
        }
    }
    if (used < arguments.count)
        FAIL("%s takes at most %d arguments by position, not %d", name, used, arguments.count);

    for (int k = 0; k < arguments.keyword_count; k++) {
        int i = find_keyword(b, function, &signature, arguments.keywords[k]);
        if (given[i]) FAIL("%s is given its %s twice", name, signature.at[i].name);
        args[i] = arguments.at[arguments.count + k];
        given[i] = true;
    }
    for (int i = 0; i < signature.count; i++) {
        const Formal *p = &signature.at[i];
        if (!given[i] && !p->fallback) FAIL("%s is missing its argument %s", name, p->name);
        args[i] = coerce(b, function, p, given[i] ? args[i] : parse_default(b, p->fallback));
    }
    return function->body(b, args, function->variant);
}

Object function_call_by_names(GraphBuilder *b, const Function *function, const Object *args, Object callee) {
    Signature signature;
    parse_signature(function->signature, &signature);
    const char *names[MAX_PARAMETERS];
    for (int i = 0; i < signature.count; i++) names[i] = signature.at[i].name;
    return object_call(b, callee, (Arguments){args, 0, signature.count, names});
}
