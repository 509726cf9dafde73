/* What a name means: a variable, a free dimension, a setting, a static helper or a library function. */
#include "frontend/xir/tracer.h"

#include <string.h>

static bool is_one_of(const char *name, const char *const *list) {
    while (*list && strcmp(name, *list) != 0) list++;
    return *list;
}

Object *tracer_variable(Tracer *t, Syntax *name) {
    Variables *v = t->variables;
    if (!name->slot) {
        size_t length = strlen(name->text);
        for (bool global = false; v && !name->slot; v = v->outer, name->hops++) {
            global |= map_get(&v->scope->outer, name->text, length) == TOKEN_GLOBAL;
            if (!global || !v->outer) name->slot = (int)map_get(&v->scope->slots, name->text, length);
        }
        if (!name->slot) name->slot = -1;
        v = t->variables;
    }
    if (name->slot < 0) return NULL;
    for (int i = 1; i < name->hops; i++) v = v->outer;
    return &v->slots[name->slot - 1];
}

Object tracer_setting(Tracer *t, const char *name, Object old) {
    GraphBuilder *b = t->builder;
    const Object *setting = dict_find(b, t->settings, object_string(name));
    if (!setting) return old;
    dict_set(b, t->settings_used, object_string(name), NONE);
    const char *text = setting->string;
    if (old.kind == KIND_STRING && *text != '"' && *text != '\'') return *setting;

    Arguments values;
    xj_status status;
    TRY(status) {
        values = xir_arguments(b, text);
    }
    if (!status && values.count && !values.keyword_count)
        return values.count == 1 ? values.at[0] : object_items(b, KIND_TUPLE, values.at, values.count);
    if (!is_number(old) && *text && !strpbrk(text, "'\"([{=")) return *setting;
    fail(XJ_INVALID_ARGUMENT, "cannot set %s to '%s': %s", name, text,
         status ? xj_last_error() : "that is no value");
}

static bool find_builtin(Tracer *t, const char *name, Object *found) {
    GraphBuilder *b = t->builder;
    const Object *known = dict_find(b, t->builtins, object_string(name));
    if (known) {
        *found = *known;
        return true;
    }
    if (!strcmp(name, "prim") || !strcmp(name, "debug"))
        *found = (Object){.kind = KIND_MODULE, .string = *name == 'p' ? "prim" : "jax.debug"};
    else if (!helper_find(t, name, found) && !library_find(b, name, found))
        return false;
    dict_set(b, t->builtins, object_string(name), *found);
    return true;
}

/* Composed functions need no import or prefix either. */
static bool find_composed(Tracer *t, const char *name, Object *found) {
    static const char *const modules[] = {"builtins", "jax.numpy", "jax.nn", "jax.scipy.special", "jax"};
    for (int i = 0; i < COUNT_OF(modules); i++)
        if (module_defines(t, modules[i], name, found) && (found->kind == KIND_FUNCTION ? *name != '_' : !i))
            return true;
    return false;
}

static bool find_outside(Tracer *t, const char *name, Object *found) {
    Object key = object_string(name);
    const Object *dimension = dict_find(t->builder, t->dimensions, key);
    if (dimension)
        *found = *dimension;
    else if (dict_find(t->builder, t->settings, key))
        dict_set(t->builder, t->dimensions, key, *found = tracer_setting(t, name, NONE));
    else if (t->imports_jax && is_one_of(name, (const char *const[]){"sum", "round", NULL}))
        return find_composed(t, name, found);
    else
        return (*name != '_' && find_builtin(t, name, found)) || find_composed(t, name, found);
    return true;
}

static _Noreturn void fail_unknown(Tracer *t, const char *name) {
    if (is_one_of(name, (const char *const[]){"open", "input", NULL}))
        FAIL(".xir has no I/O, so no '%s': inputs are main's parameters, and outputs what it returns", name);
    refuse_with_advice(name);
    VEC(const char *) known = {0};
    for (const Variables *v = t->variables; v; v = v->outer)
        FOR_EACH(variable, v->scope->names) PUSH(t->arena, known, *variable);
    FOR_EACH(dimension, t->dimensions->keys) PUSH(t->arena, known, dimension->string);
    for (int i = 0; helper_name(i); i++) PUSH(t->arena, known, helper_name(i));
    int count;
    const char *const *library = library_names(t->builder, &count);
    for (int i = 0; i < count; i++) PUSH(t->arena, known, library[i]);
    FAIL("the name '%s' is not defined%s", name, suggestion(name, known.at, known.count).at);
}

Object tracer_look_up(Tracer *t, Syntax *name) {
    const Object *variable = tracer_variable(t, name);
    if (variable && !is_unbound(*variable)) return *variable;
    point_at(t, name);
    /* Until the module assigns a name, it has its outer meaning. */
    const Variables *owner = t->variables;
    for (int i = 1; variable && i < name->hops; i++) owner = owner->outer;
    Object found;
    if ((!variable || !owner->outer) && (is_users(name) ? find_outside : find_builtin)(t, name->text, &found))
        return found;
    if (variable) FAIL("'%s' is used before it is assigned", name->text);
    fail_unknown(t, name->text);
}

void tracer_refuse_prefix(Tracer *t, Syntax *attribute) {
    static const char *const prefixes[] = {"jnp", "np",    "numpy", "jax",  "lax", "nn",
                                           "jsp", "scipy", "torch", "math", NULL};
    Syntax *parent = attribute->target, *root = parent;
    for (int i = 0; i < 2 && root->kind == SYNTAX_ATTRIBUTE; i++) root = root->target;
    if (root->kind != SYNTAX_NAME || tracer_variable(t, root) || !is_one_of(root->text, prefixes)) return;
    point_at(t, root);
    bool in_module = is_one_of(parent->text, (const char *const[]){"random", "linalg", NULL});
    Object found;
    if (!in_module && !find_outside(t, attribute->text, &found)) FAIL("'%s' is not imported", root->text);
    FAIL("'%s' is not imported: import it, or write %s%s%s", root->text, in_module ? parent->text : "",
         in_module ? "." : "", attribute->text);
}
