/* What the library's names mean: globals, the members of modules, and an array's attributes. */
#include "frontend/library.h"

#include <math.h>
#include <string.h>

/* Past the last, NULL. */
static const Function *table(int index) {
    static const Function *const tables[] = {elementwise_functions, hook_functions,      make_functions,
                                             shape_functions,       index_functions,     contract_functions,
                                             window_functions,      transform_functions, control_functions,
                                             scope_functions,       complex_functions,   custom_functions};
    return index < COUNT_OF(tables) ? tables[index] : index == COUNT_OF(tables) ? composed_functions() : NULL;
}

static const struct {
    const char *name;
    Object value;
} constants[] = {
    {"pi", {.kind = KIND_FLOAT, .real = M_PI}},
    {"inf", {.kind = KIND_FLOAT, .real = INFINITY}},
    {"nan", {.kind = KIND_FLOAT, .real = NAN}},
    {"newaxis", {.kind = KIND_NONE}},
    {"random", {.kind = KIND_MODULE, .string = "random"}},
    {"linalg", {.kind = KIND_MODULE, .string = "linalg"}},
    {"fft", {.kind = KIND_MODULE, .string = "fft"}},
};

/* The functions that are also methods. Those named "array.NAME" are methods alone. */
static const char *const methods[] = {
    "sum",      "prod",   "mean",   "var",     "std",   "max",     "min",   "argmax",   "argmin",
    "any",      "all",    "cumsum", "cumprod", "sort",  "argsort", "trace", "diagonal", "squeeze",
    "swapaxes", "repeat", "take",   "clip",    "round", "dot",     "conj",  "conjugate"};

typedef VEC(const char *) Names;

static const Function *find_function(const char *name) {
    for (int t = 0; table(t); t++)
        for (const Function *f = table(t); f->name; f++)
            if (*f->name == *name && !strcmp(f->name, name)) return f;
    return NULL;
}

/* The functions whose names are `prefix` and then one word, without the prefix. */
static Names names_under(GraphBuilder *b, const char *prefix) {
    Names names = {0};
    size_t length = strlen(prefix);
    for (int t = 0; table(t); t++)
        for (const Function *f = table(t); f->name; f++)
            if (!strncmp(f->name, prefix, length) && *f->name != '_' && !strchr(f->name + length, '.'))
                PUSH(b->arena, names, f->name + length);
    return names;
}

const char *function_name(const Function *function) {
    bool is_public = !strncmp(function->name, "random.", 7) || !strncmp(function->name, "linalg.", 7) ||
                     !strncmp(function->name, "fft.", 4);
    const char *dot = strchr(function->name, '.');
    return dot && !is_public ? dot + 1 : function->name;
}

Object library_call(GraphBuilder *b, const char *name, const Object *args, int count) {
    return function_call(b, library_function(name), (Arguments){.at = args, .count = count});
}

bool library_has(const char *qualified_name) { return find_function(qualified_name); }

const Function *library_function(const char *name) {
    const Function *function = find_function(name);
    if (!function) fail(XJ_INTERNAL, "internal error: the library lacks %s", name);
    return function;
}

/* A library function as a value. A method's `self` goes before its arguments. */
typedef struct {
    Callable callable;
    Object self;
} Builtin;

static Object call_builtin(GraphBuilder *b, const Callable *callable, Arguments arguments) {
    Object self = ((const Builtin *)callable)->self;
    if (!is_none(self)) {
        int count = arguments.count++ + arguments.keyword_count;
        Object *args = NEW(b->arena, Object, count + 1);
        args[0] = self;
        for (int i = 0; i < count; i++) args[i + 1] = arguments.at[i];
        arguments.at = args;
    }
    return function_call(b, callable->data, arguments);
}

static Object bind_method(GraphBuilder *b, const Function *function, Object self) {
    Builtin *builtin = NEW(b->arena, Builtin, 1);
    *builtin = (Builtin){{function_name(function), call_builtin, function}, self};
    return object_function(&builtin->callable);
}

DType dtype_named(const char *name) {
    return dtype_spelt(SPELT_XJIT, name) ?: dtype_spelt(SPELT_NUMPY, name);
}

bool library_find(GraphBuilder *b, const char *name, Object *found) {
    const Function *function = strchr(name, '.') ? NULL : find_function(name);
    DType dtype = function ? XJ_DTYPE_DEFAULT : dtype_named(name);
    const Object *constant = NULL;
    for (int i = 0; i < COUNT_OF(constants); i++)
        if (!strcmp(name, constants[i].name)) constant = &constants[i].value;
    if (!function && !dtype && !constant) return false;
    *found = function ? bind_method(b, function, NONE) : dtype ? object_dtype(dtype) : *constant;
    return true;
}

const char *const *library_names(GraphBuilder *b, int *count) {
    Names names = names_under(b, "");
    FOR_DTYPES(t) {
        PUSH(b->arena, names, xj_dtype_name(t));
        PUSH(b->arena, names, dtype_info[t].names[SPELT_NUMPY]);
    }
    for (int i = 0; i < COUNT_OF(constants); i++) PUSH(b->arena, names, constants[i].name);
    *count = names.count;
    return names.at;
}

/* ---- Attributes ---- */

static bool find_array_field(GraphBuilder *b, Object x, const char *name, Object *found) {
    if (!strcmp(name, "mT") && array_rank(x) < 2)
        FAIL(".mT needs two axes, but this is %s", object_text(x).at);
    *found = !strcmp(name, "shape")   ? object_shape(b, *array_shape(x))
             : !strcmp(name, "dtype") ? object_dtype(array_dtype(x))
             : !strcmp(name, "ndim")  ? object_int(array_rank(x))
             : !strcmp(name, "size")  ? object_int(shape_size(array_shape(x)))
             : !strcmp(name, "T")     ? CALL(b, "transpose", x)
             : !strcmp(name, "mT")    ? CALL(b, "swapaxes", x, object_int(-2), object_int(-1))
             : !strcmp(name, "at")    ? object_items(b, KIND_AT, &x, 1)
                                      : NONE;
    return !is_none(*found);
}

/* Of the functions that are x's methods or members. */
static Phrase prefix_of(Object x) {
    bool is_update = x.kind == KIND_AT && x.items->count == 2;
    return phrase_printf("%s.", is_array(x)             ? "array"
                                : is_update             ? "at"
                                : x.kind == KIND_MODULE ? x.string
                                                        : "");
}

bool object_find_attribute(GraphBuilder *b, Object x, const char *name, Object *found) {
    if (is_array(x) && find_array_field(b, x, name, found)) return true;
    if ((is_array(x) || is_number(x)) && (!strcmp(name, "real") || !strcmp(name, "imag")))
        return *found = CALL(b, name, x), true;
    if (x.kind == KIND_DTYPE && !strcmp(name, "itemsize"))
        return *found = object_int(dtype_bytes(x.dtype)), true;
    for (int i = 0; x.kind == KIND_TUPLE && x.items->fields && i < x.items->count; i++)
        if (!strcmp(name, x.items->fields[i])) return *found = x.items->at[i], true;
    const Function *function = find_function(phrase_printf("%s%s", prefix_of(x).at, name).at);
    for (int i = 0; is_array(x) && i < COUNT_OF(methods); i++)
        if (!strcmp(name, methods[i])) function = library_function(name);
    if (function) *found = bind_method(b, function, x.kind == KIND_MODULE ? NONE : x);
    return function;
}

Object object_attribute(GraphBuilder *b, Object x, const char *name) {
    static const char *const fields[] = {"shape", "dtype", "ndim", "size", "mT", "real", "imag"};
    Object found;
    if (object_find_attribute(b, x, name, &found)) return found;
    if (is_array(x) && find_function(name)) FAIL("an array has no method %s: write %s(x)", name, name);
    refuse_with_advice(phrase_printf("%s%s", prefix_of(x).at, name).at);
    Names known = names_under(b, prefix_of(x).at);
    for (int i = 0; is_array(x) && i < COUNT_OF(methods); i++) PUSH(b->arena, known, methods[i]);
    for (int i = 0; is_array(x) && i < COUNT_OF(fields); i++) PUSH(b->arena, known, fields[i]);
    if (x.kind == KIND_TUPLE && x.items->fields)
        known = (Names){(const char **)x.items->fields, x.items->count};
    FAIL("%s has no attribute '%s'%s", object_text(x).at, name, suggestion(name, known.at, known.count).at);
}
