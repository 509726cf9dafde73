/* The static helpers (range, zip and the like) and the methods of lists and dicts that need C. */
#include "frontend/xir/tracer.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A method's object comes first. `option` is the helper's one keyword, or None. */
typedef struct {
    const char *name;
    const Object *at;
    int count;
    Object option;
    Arguments all;
} Given;

typedef struct {
    const char *name;
    Kind owner; /* of a method */
    int least, most;
    const char *option; /* "*" for any keywords */
    Object (*body)(Tracer *t, const Given *given);
    /* When the library's function of this name takes over. */
    enum { NEVER, FOR_AN_ARRAY, UNLESS_NUMBERS } yields;
} Helper;

typedef struct {
    Callable callable;
    Tracer *tracer;
    Object self;
} BoundHelper;

static Integer static_int(Object x, const char *helper) {
    if (is_array(x = static_if_known(x)))
        FAIL("%s needs a static int, but this is a traced %s; use fori_loop, scan or while_loop", helper,
             object_text(x).at);
    return as_int(x, helper);
}

static Object range(Tracer *t, const Given *given) {
    Integer start = given->count > 1 ? static_int(given->at[0], "range") : 0;
    Integer stop = static_int(given->at[given->count > 1], "range");
    Integer step = given->count > 2 ? static_int(given->at[2], "range") : 1;
    if (!step) FAIL("range's step cannot be 0");
    Object result = static_new(t, KIND_TUPLE, MAX((stop - start + step + (step < 0 ? 1 : -1)) / step, 0));
    for (int i = 0; i < result.items->count; i++) result.items->at[i] = object_int(start + i * step);
    return result;
}

static Object length(Tracer *t, const Given *given) {
    Object x = given->at[0];
    return object_int(is_array(x) && array_rank(x) ? array_shape(x)->dims[0] : static_walk(t, x)->count);
}

static Object zip(Tracer *t, const Given *given) {
    Items *columns = NEW(t->arena, Items, given->count);
    int count = given->count ? INT_MAX : 0;
    for (int k = 0; k < given->count; k++) {
        columns[k] = *static_walk(t, given->at[k]);
        count = MIN(count, columns[k].count);
        if (static_truth(given->option) && columns[k].count != columns[0].count)
            FAIL("zip's arguments differ in length: %d is not %d", columns[k].count, columns[0].count);
    }
    tracer_spend(t, (Integer)count * given->count);
    Object result = static_new(t, KIND_LIST, count);
    for (int i = 0; i < count; i++) {
        Object row = result.items->at[i] = object_items(t->builder, KIND_TUPLE, NULL, given->count);
        for (int k = 0; k < given->count; k++) row.items->at[k] = columns[k].at[i];
    }
    return result;
}

/* The second argument, which may also come as the keyword. */
static Object start_of(const Given *given) {
    return given->count > 1 ? given->at[1] : is_none(given->option) ? object_int(0) : given->option;
}

static Object enumerate(Tracer *t, const Given *given) {
    const Items *items = static_walk(t, given->at[0]);
    Integer start = static_int(start_of(given), "enumerate");
    tracer_spend(t, 2 * (Integer)items->count);
    Object result = static_new(t, KIND_LIST, items->count);
    for (int i = 0; i < items->count; i++)
        result.items->at[i] = TUPLE(t->builder, object_int(start + i), items->at[i]);
    return result;
}

static Object reversed(Tracer *t, const Given *given) {
    const Items *items = static_walk(t, given->at[0]);
    Object result = static_new(t, KIND_LIST, items->count);
    for (int i = 0; i < items->count; i++) result.items->at[i] = items->at[items->count - 1 - i];
    return result;
}

static Object copy_as(Tracer *t, Kind kind, Items items) {
    tracer_spend(t, items.count);
    return object_items(t->builder, kind, items.at, items.count);
}

static Object sequence(Tracer *t, const Given *given) {
    Kind kind = strcmp(given->name, "tuple") ? KIND_LIST : KIND_TUPLE;
    return copy_as(t, kind, given->count ? *static_walk(t, given->at[0]) : (Items){0});
}

static Object slice(Tracer *t, const Given *given) {
    Object bounds[3] = {0};
    memcpy(bounds + (given->count == 1), given->at, given->count * sizeof *bounds);
    return object_items(t->builder, KIND_SLICE, bounds, 3);
}

static Object dictionary(Tracer *t, const Given *given) {
    Object result = dict_new(t->builder);
    if (given->count && given->at[0].kind == KIND_DICT) {
        static_merge(t, result.dict, given->at[0]);
    } else if (given->count) {
        const Items *pairs = static_walk(t, given->at[0]);
        FOR_EACH(pair, *pairs) {
            const Items *both = static_walk(t, *pair);
            if (both->count != 2) FAIL("dict needs pairs, not %s", object_text(*pair).at);
            static_store(t, result, both->at[0], both->at[1]);
        }
    }
    for (int i = 0; i < given->all.keyword_count; i++)
        static_store(t, result, object_string(given->all.keywords[i]), given->all.at[given->all.count + i]);
    return result;
}

static Object to_float(UNUSED Tracer *t, const Given *given) {
    Object x = static_if_known(given->at[0]);
    if (is_array(x))
        FAIL("%s needs a static number, but this is a traced %s; use astype, or keep it static with "
             "operators, as n ** 0.5",
             given->name, object_text(x).at);
    if (x.kind != KIND_STRING) return object_float(as_real(x, given->name));
    char *end;
    double value = strtod(x.string, &end);
    if (end == x.string || *end) FAIL("'%s' is not a number", x.string);
    return object_float(value);
}

static Object to_int(Tracer *t, const Given *given) {
    Object x = static_if_known(given->at[0]);
    if (is_whole(x)) return object_int(x.integer);
    double value = to_float(t, given).real;
    bool inexact = given->at[0].kind == KIND_STRING && (value != floor(value) || fabs(value) >= 0x1p53);
    if (!(fabs(value) < 0x1p127) || inexact) FAIL("cannot make an int of %s", object_text(given->at[0]).at);
    return object_int((Integer)value);
}

static Object to_string(Tracer *t, const Given *given) {
    Text text = {.arena = t->arena};
    if (given->count) static_print(t, &text, given->at[0], *given->name == 'r');
    return object_string(text.at ? text.at : "");
}

/* A float, with so many digits, as printf's f, e or g writes it. */
static Object digits(Tracer *t, const Given *given) {
    char how = *given->at[2].string;
    return object_string(arena_printf(t->arena,
                                      how == 'f'   ? "%.*f"
                                      : how == 'e' ? "%.*e"
                                                   : "%.*g",
                                      (uint8_t)given->at[1].integer, to_float(t, given).real));
}

static Object write_text(Tracer *t, const Given *given) {
    static_print(t, &t->printed, given->at[0], false);
    return NONE;
}

static Object absolute(Tracer *t, const Given *given) {
    Object x = given->at[0];
    if (x.kind == KIND_FLOAT) return object_float(fabs(x.real));
    if (x.kind == KIND_COMPLEX) return object_float(__builtin_cabs(x.complex_number));
    if (!is_whole(x)) FAIL("abs needs a number or an array, not %s", object_text(x).at);
    return static_unary(t, x.integer < 0 ? TOKEN_MINUS : TOKEN_PLUS, x);
}

static Object extreme(Tracer *t, const Given *given) {
    Items items =
        given->count > 1 ? (Items){(Object *)given->at, given->count, 0} : *static_walk(t, given->at[0]);
    if (!items.count) FAIL("%s is given an empty sequence", given->name);
    tracer_spend(t, items.count);
    TokenKind beats = strcmp(given->name, "min") ? TOKEN_GREATER : TOKEN_LESS;
    Object best = NONE, best_key = NONE;
    for (int i = 0; i < items.count; i++) {
        Object key = items.at[i];
        if (!is_none(given->option))
            key = object_call(t->builder, given->option, (Arguments){.at = &key, .count = 1});
        Object wins = i ? static_compare(t, beats, key, best_key) : object_bool(true);
        if (is_array(wins))
            FAIL("%s cannot choose between traced values; use %simum", given->name, given->name);
        if (wins.integer) best = items.at[i], best_key = key;
    }
    return best;
}

static Object total(Tracer *t, const Given *given) {
    Items items = *static_walk(t, given->at[0]);
    tracer_spend(t, items.count);
    Object sum = start_of(given);
    FOR_EACH(item, items) sum = static_binary(t, TOKEN_PLUS, sum, *item);
    return sum;
}

static Object product(Tracer *t, const Given *given) {
    Object result = object_int(1);
    FOR_EACH(item, *given->at[0].items) result = static_binary(t, TOKEN_STAR, result, *item);
    return result;
}

static Object all_or_any(UNUSED Tracer *t, const Given *given) {
    bool decides = !strcmp(given->name, "any");
    FOR_EACH(item, *given->at[0].items)
        if (static_truth(*item) == decides) return object_bool(decides);
    return object_bool(!decides);
}

static Object append(Tracer *t, const Given *given) {
    static_append(t, given->at[0].items, given->at[1]);
    return NONE;
}

static Object extend(Tracer *t, const Given *given) {
    static_extend(t, given->at[0].items, given->at[1]);
    return NONE;
}

static Object clear(UNUSED Tracer *t, const Given *given) {
    if (given->at[0].kind == KIND_DICT)
        *given->at[0].dict = (Dict){0};
    else
        *given->at[0].items = (Items){0};
    return NONE;
}

static Object keys(Tracer *t, const Given *given) { return copy_as(t, KIND_LIST, given->at[0].dict->keys); }
static Object values(Tracer *t, const Given *given) {
    return copy_as(t, KIND_LIST, given->at[0].dict->values);
}

static Object pairs(Tracer *t, const Given *given) {
    return zip(t, &(Given){.at = (Object[]){keys(t, given), values(t, given)}, .count = 2});
}

static Object get(Tracer *t, const Given *given) {
    const Object *found = dict_find(t->builder, given->at[0].dict, given->at[1]);
    return found ? *found : given->count > 2 ? given->at[2] : NONE;
}

static bool is_instance(Object x, Object type) {
    if (type.kind == KIND_DTYPE && type.dtype == XJ_BOOL) return x.kind == KIND_BOOL;
    if (is_hint(type)) return is_array(x);
    if (type.kind != KIND_FUNCTION) fail_argument(type, "isinstance's type", "one of Python's, or jax.Array");
    const char *name = type.function->name;
    if (!strcmp(name, "complex")) return x.kind == KIND_COMPLEX;
    return !strcmp(name, "float") ? x.kind == KIND_FLOAT : is_of_static_type(x, name);
}

static Object isinstance(UNUSED Tracer *t, const Given *given) {
    if (given->at[1].kind != KIND_TUPLE) return object_bool(is_instance(given->at[0], given->at[1]));
    FOR_EACH(type, *given->at[1].items)
        if (is_instance(given->at[0], *type)) return object_bool(true);
    return object_bool(false);
}

static Object callable(UNUSED Tracer *t, const Given *given) {
    return object_bool(given->at[0].kind == KIND_FUNCTION || given->at[0].kind == KIND_DTYPE);
}

static Object known(UNUSED Tracer *t, const Given *given) { return static_if_known(given->at[0]); }

/* x.name; or if there is none, the third argument. */
static Object attribute(Tracer *t, const Given *given) {
    Object x = given->at[0];
    volatile Object found = given->at[given->count - 1];
    if (given->at[1].kind != KIND_STRING) fail_argument(given->at[1], "an attribute's name", "a string");
    Syntax name = {.text = given->at[1].string, .at.line = 1};
    xj_status status;
    TRY(status)
        found = x.kind == KIND_MODULE ? module_attribute(t, x, &name) : helper_attribute(t, x, name.text);
    if (status && (given->count < 3 || status != XJ_INVALID_PROGRAM)) fail_again(status);
    return found;
}

static Object bind_arguments(Tracer *t, const Given *given) {
    Arguments rest = given->all;
    rest.at++, rest.count--;
    return tracer_bind(t, given->at[0], rest);
}

/* A function that has attributes. */
typedef struct {
    Callable callable;
    Object function, attributes;
} Attached;

static Object call_attached(GraphBuilder *b, const Callable *self, Arguments arguments) {
    return object_call(b, ((const Attached *)self)->function, arguments);
}

static Object attach(Tracer *t, const Given *given) {
    Attached f = {{given->at[0].function->name, call_attached}, given->at[0], given->at[1]};
    return object_function(arena_copy(t->arena, &f, sizeof f));
}

/* A named tuple of the keywords. */
static Object record(Tracer *t, const Given *given) {
    int count = given->all.keyword_count;
    Object result = object_items(t->builder, KIND_TUPLE, given->all.at, count);
    if (count) result.items->fields = arena_copy(t->arena, given->all.keywords, count * sizeof(char *));
    return result;
}

static Object fields(Tracer *t, const Given *given) {
    const Items *items = given->at[0].items;
    Object names = static_new(t, KIND_TUPLE, items->fields ? items->count : 0);
    for (int i = 0; i < names.items->count; i++) names.items->at[i] = object_string(items->fields[i]);
    return names;
}

#define REAL(name) {#name, name}

static Object libm(Tracer *t, const Given *given) {
    static const struct {
        const char *name;
        double (*function)(double);
    } functions[] = {REAL(sqrt), REAL(exp),  REAL(expm1), REAL(log),  REAL(log2),   REAL(log10), REAL(log1p),
                     REAL(sin),  REAL(cos),  REAL(tan),   REAL(asin), REAL(acos),   REAL(atan),  REAL(sinh),
                     REAL(cosh), REAL(tanh), REAL(erf),   REAL(erfc), REAL(lgamma), REAL(fabs),  REAL(rint)};
    const char *name = given->at[0].string;
    int i = 0;
    while (i < COUNT_OF(functions) - 1 && strcmp(functions[i].name, name) != 0) i++;
    double x = to_float(t, &(Given){name, given->at + 1}).real, y = functions[i].function(x);
    if (isfinite(x) ? !isfinite(y) : isnan(y) > isnan(x))
        FAIL("math.%s of %g is not a finite number", name, x);
    return object_float(y);
}

/* Those that begin with _ are for the built-in modules alone. */
static const Helper helpers[] = {
    {"range", KIND_NONE, 1, 3, "", range, NEVER},
    {"len", KIND_NONE, 1, 1, "", length, NEVER},
    {"zip", KIND_NONE, 0, INT_MAX, "strict", zip, NEVER},
    {"enumerate", KIND_NONE, 1, 2, "start", enumerate, NEVER},
    {"reversed", KIND_NONE, 1, 1, "", reversed, NEVER},
    {"tuple", KIND_NONE, 0, 1, "", sequence, NEVER},
    {"list", KIND_NONE, 0, 1, "", sequence, NEVER},
    {"dict", KIND_NONE, 0, 1, "*", dictionary, NEVER},
    {"slice", KIND_NONE, 1, 3, "", slice, NEVER},
    {"int", KIND_NONE, 1, 1, "", to_int, NEVER},
    {"float", KIND_NONE, 1, 1, "", to_float, NEVER},
    {"str", KIND_NONE, 0, 1, "", to_string, NEVER},
    {"repr", KIND_NONE, 1, 1, "", to_string, NEVER},
    {"abs", KIND_NONE, 1, 1, "", absolute, FOR_AN_ARRAY},
    {"min", KIND_NONE, 1, INT_MAX, "key", extreme, FOR_AN_ARRAY},
    {"max", KIND_NONE, 1, INT_MAX, "key", extreme, FOR_AN_ARRAY},
    {"sum", KIND_NONE, 1, 2, "start", total, FOR_AN_ARRAY},
    {"prod", KIND_NONE, 1, 1, "", product, UNLESS_NUMBERS},
    {"all", KIND_NONE, 1, 1, "", all_or_any, UNLESS_NUMBERS},
    {"any", KIND_NONE, 1, 1, "", all_or_any, UNLESS_NUMBERS},
    {"isinstance", KIND_NONE, 2, 2, "", isinstance, NEVER},
    {"callable", KIND_NONE, 1, 1, "", callable, NEVER},
    {"_record", KIND_NONE, 0, 0, "*", record, NEVER},
    {"_libm", KIND_NONE, 2, 2, "", libm, NEVER},
    {"getattr", KIND_NONE, 2, 3, "", attribute, NEVER},
    {"_known", KIND_NONE, 1, 1, "", known, NEVER},
    {"_fields", KIND_NONE, 1, 1, "", fields, NEVER},
    {"_digits", KIND_NONE, 3, 3, "", digits, NEVER},
    {"_write", KIND_NONE, 1, 1, "", write_text, NEVER},
    {"_bind", KIND_NONE, 1, INT_MAX, "*", bind_arguments, NEVER},
    {"_attach", KIND_NONE, 2, 2, "", attach, NEVER},
    {"clear", KIND_LIST, 0, 0, "", clear, NEVER},
    {"clear", KIND_DICT, 0, 0, "", clear, NEVER},
    {"append", KIND_LIST, 1, 1, "", append, NEVER},
    {"extend", KIND_LIST, 1, 1, "", extend, NEVER},
    {"keys", KIND_DICT, 0, 0, "", keys, NEVER},
    {"values", KIND_DICT, 0, 0, "", values, NEVER},
    {"items", KIND_DICT, 0, 0, "", pairs, NEVER},
    {"get", KIND_DICT, 1, 2, "", get, NEVER},
};

/* Whether the one argument is a sequence of static numbers. */
static bool are_numbers(Tracer *t, Arguments arguments) {
    if (arguments.count != 1 || arguments.keyword_count || !is_sequence(arguments.at[0])) return false;
    tracer_spend(t, arguments.at[0].items->count);
    FOR_EACH(item, *arguments.at[0].items)
        if (!is_number(*item)) return false;
    return true;
}

static Object call_helper(GraphBuilder *b, const Callable *self, Arguments arguments) {
    const BoundHelper *bound = (const BoundHelper *)self;
    const Helper *helper = self->data;
    Object library;
    bool yields = helper->yields == UNLESS_NUMBERS
                      ? !are_numbers(bound->tracer, arguments)
                      : helper->yields && arguments.count && is_array(arguments.at[0]);
    if (yields && library_find(b, helper->name, &library)) return object_call(b, library, arguments);

    if (arguments.count < helper->least || arguments.count > helper->most)
        FAIL("%s takes at %s %d positional argument%s, but is given %d", helper->name,
             arguments.count < helper->least ? "least" : "most",
             MIN(MAX(arguments.count, helper->least), helper->most),
             MIN(MAX(arguments.count, helper->least), helper->most) == 1 ? "" : "s", arguments.count);
    Given given = {helper->name, arguments.at, arguments.count, NONE, arguments};
    for (int i = 0; i < arguments.keyword_count && *helper->option != '*'; i++) {
        if (strcmp(arguments.keywords[i], helper->option) != 0)
            FAIL("%s%s takes no keyword '%s'", helper->name, helper->yields ? " of static values" : "",
                 arguments.keywords[i]);
        given.option = arguments.at[arguments.count + i];
    }
    Object with_self[3] = {bound->self};
    if (helper->owner) {
        for (int i = 0; i < arguments.count; i++) with_self[i + 1] = arguments.at[i];
        given.at = with_self;
        given.count++;
    }
    return helper->body(bound->tracer, &given);
}

/* A method of `self`; or if that is None, a function. */
static bool find_bound(Tracer *t, Object self, const char *name, Object *found) {
    for (const Helper *helper = helpers; helper < helpers + COUNT_OF(helpers); helper++) {
        if (helper->owner != self.kind || strcmp(helper->name, name) != 0) continue;
        tracer_spend(t, 1);
        BoundHelper *bound = NEW(t->arena, BoundHelper, 1);
        *bound = (BoundHelper){{helper->name, call_helper, helper}, t, self};
        *found = object_function(&bound->callable);
        return true;
    }
    return false;
}

bool helper_find(Tracer *t, const char *name, Object *found) { return find_bound(t, NONE, name, found); }

const char *helper_name(int index) { return helpers[index].owner ? NULL : helpers[index].name; }

Object helper_attribute(Tracer *t, Object x, const char *name) {
    Object found;
    if (x.kind == KIND_FUNCTION && !strcmp(name, "__name__")) return object_string(x.function->name);
    if (x.kind == KIND_FUNCTION && x.function->call == call_attached) {
        const Object *own =
            dict_find(t->builder, ((const Attached *)x.function)->attributes.dict, object_string(name));
        if (own) return *own;
    }
    if ((!is_none(x) && find_bound(t, x, name, &found)) || object_find_attribute(t->builder, x, name, &found))
        return found;
    found = METHOD(t, "_attribute", x, object_string(name));
    return is_none(found) ? object_attribute(t->builder, x, name) : found;
}
