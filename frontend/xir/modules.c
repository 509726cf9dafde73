/* The modules that a program may import. Each is written in .xir, under frontend/modules/, and is run when it
 * is first wanted. Its `_builtin` lists the built-in names that are members too. */
#include "base/embed.h"
#include "frontend/xir/tracer.h"

#include <string.h>

// clang-format off
#define MODULES(X)                                                                                           \
    X(builtins, "builtins") X(future, "__future__") X(functools, "functools") X(math, "math")                \
    X(numpy, "numpy") X(typing, "typing") X(jax, "jax") X(jnp, "jax.numpy") X(lax, "jax.lax")                \
    X(nn, "jax.nn") X(scipy, "jax.scipy") X(special, "jax.scipy.special") X(tree, "jax.tree")                \
    X(tree_util, "jax.tree_util") X(linalg, "jax.numpy.linalg")
// clang-format on

#define EMBED(id, name) EMBED_TEXT(id##_module, "frontend/modules/" name ".xir");
MODULES(EMBED)

#define ROW(id, name) {name, id##_module},
static const struct {
    const char *name, *text;
} sources[] = {MODULES(ROW)};

/* These are the library's own, to which a source may add. */
static const char *const aliases[][2] = {
    {"jax.random", "random"}, {"jax.numpy.linalg", "linalg"}, {"jax.numpy.fft", "fft"}};

static int source_of(const char *module) {
    for (int i = 0; i < COUNT_OF(sources); i++)
        if (!strcmp(sources[i].name, module)) return i;
    return -1;
}

static bool find_module(const char *name, Object *found) {
    const char *known = source_of(name) < 0 ? NULL : sources[source_of(name)].name;
    for (int i = 0; i < COUNT_OF(aliases); i++)
        if (!strcmp(aliases[i][0], name)) known = aliases[i][1];
    if (known) *found = (Object){.kind = KIND_MODULE, .string = known};
    return known;
}

static const Variables *variables_of(Tracer *t, const char *module) {
    Variables **known = (Variables **)map_slot(t->arena, &t->modules, module, strlen(module));
    if (*known) return *known;
    const Syntax *syntax = xir_parse_library(t->arena, sources[source_of(module)].text);
    Variables *previous = tracer_enter(t, syntax->scope, NULL), *own = *known = t->variables;
    own->captured = true;
    tracer_run_body(t, syntax);
    tracer_leave(t, previous);
    return own;
}

bool module_defines(Tracer *t, const char *module, const char *name, Object *found) {
    const Variables *v = variables_of(t, module);
    int64_t slot = map_get(&v->scope->slots, name, strlen(name));
    if (!slot || is_unbound(v->slots[slot - 1]) || v->slots[slot - 1].kind == KIND_MODULE) return false;
    *found = v->slots[slot - 1];
    return true;
}

static bool lists(const char *words, const char *name) {
    for (size_t length; *(words += strspn(words, " \n")); words += length) {
        length = strcspn(words, " \n");
        if (*words == '*' || (length == strlen(name) && !strncmp(words, name, length))) return true;
    }
    return false;
}

static _Noreturn void refuse(const char *name, Phrase hint) {
    FAIL(".xir has no '%s'%s (a whole JAX program runs under JAX_PLATFORMS=xjit)", name, hint.at);
}

Object module_import(Tracer *t, const Syntax *import) {
    Object module;
    point_at(t, import);
    if (!find_module(import->text, &module)) refuse(import->text, (Phrase){" to import"});
    t->imports_jax |= is_users(import) && !strncmp(import->text, "jax", 3);
    return module;
}

Object module_attribute(Tracer *t, Object module, const char *name) {
    if (!strcmp(module.string, "prim")) return primitive_function(t, name);
    Object found, listed;
    Phrase whole = phrase_printf("%s.%.100s", module.string, name);
    for (int i = 0; i < COUNT_OF(aliases); i++) {
        if (strcmp(aliases[i][1], module.string) != 0) continue;
        bool is_added = source_of(aliases[i][0]) >= 0 && !library_has(whole.at) &&
                        module_defines(t, aliases[i][0], name, &found);
        return is_added ? found : object_attribute(t->builder, module, name);
    }
    if (find_module(whole.at, &found) || (*name != '_' && module_defines(t, module.string, name, &found)))
        return found;
    if (module_defines(t, module.string, "_builtin", &listed) && lists(listed.string, name) &&
        ((*listed.string != '*' && helper_find(t, name, &found)) || library_find(t->builder, name, &found)))
        return found;
    const Scope *scope = variables_of(t, module.string)->scope;
    refuse(whole.at, suggestion(name, scope->names.at, scope->names.count));
}
