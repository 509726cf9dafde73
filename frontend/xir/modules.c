/* The modules that a program may import. Each is written in .xir, under frontend/modules/, and is run when it
 * is first wanted. Its `_builtin` lists the built-in names that are members too. Any other is a user's file.
 */
#include "base/embed.h"
#include "frontend/xir/tracer.h"

#include <string.h>

// clang-format off
#define MODULES(X)                                                                                           \
    X(elementwise, "builtin/elementwise") X(make, "builtin/make") X(shape, "builtin/shape")                  \
    X(index, "builtin/index") X(reduce, "builtin/reduce") X(neural, "builtin/neural") X(fft, "builtin/fft")  \
    X(special, "builtin/special") X(random, "builtin/random") X(linalg, "builtin/linalg") X(at, "builtin/at")\
    X(stablehlo, "builtin/stablehlo") X(types, "_types") X(methods, "_methods") X(builtins, "builtins")      \
    X(future, "__future__") X(collections, "collections") X(functools, "functools") X(math, "math")          \
    X(itertools, "itertools") X(numpy, "numpy") X(operator, "operator") X(typing, "typing") X(jax, "jax")    \
    X(config, "jax.config") X(debug, "jax.debug") X(flatten_util, "jax.flatten_util") X(image, "jax.image")  \
    X(lax, "jax.lax") X(nn, "jax.nn") X(initializers, "jax.nn.initializers") X(jnp, "jax.numpy")             \
    X(jnp_linalg, "jax.numpy.linalg") X(ops, "jax.ops") X(jax_random, "jax.random") X(scipy, "jax.scipy")    \
    X(scipy_linalg, "jax.scipy.linalg") X(signal, "jax.scipy.signal") X(scipy_special, "jax.scipy.special")  \
    X(stats, "jax.scipy.stats") X(tree, "jax.tree") X(tree_util, "jax.tree_util") X(jax_typing, "jax.typing")
// clang-format on

#define EMBED(id, name) EMBED_TEXT(id##_module, "frontend/modules/" name ".xir");
MODULES(EMBED)

#define ROW(id, name) {name, id##_module},
static const struct {
    const char *name, *text;
} sources[] = {MODULES(ROW)};

/* These are the library's own, to which a source may add. */
static const char *const aliases[][2] = {{"jax.random", "random"},
                                         {"jax.numpy.linalg", "linalg"},
                                         {"jax.numpy.fft", "fft"},
                                         {"numpy.linalg", "linalg"}};

const char *module_source(int index, const char **name) {
    *name = sources[index].name;
    return sources[index].text;
}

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

static Variables **module_slot(Tracer *t, const char *module) {
    return (Variables **)map_slot(t->arena, &t->modules, module, strlen(module));
}

static const Variables *run_module(Tracer *t, const char *module, const Syntax *syntax) {
    Variables *previous = tracer_enter(t, syntax->scope, NULL), *own = *module_slot(t, module) = t->variables;
    own->captured = true;
    tracer_run_body(t, syntax);
    tracer_leave(t, previous);
    return own;
}

static const Variables *variables_of(Tracer *t, const char *module) {
    return *module_slot(t, module)
               ?: run_module(t, module, xir_parse_library(t->arena, sources[source_of(module)].text));
}

/* A file beside the program. Its module goes by its path. */
static bool import_file(Tracer *t, const char *name, Object *found) {
    Load *load = t->load;
    const char *path = load_path_beside(load, name, ".xir") ?: load_path_beside(load, name, ".py");
    if (!path) return false;
    *found = (Object){.kind = KIND_MODULE, .string = path};
    if (*module_slot(t, path)) return true;
    Location site = load->at;
    const Source *source = load_import(load, path);
    int scope = load_push_call(load, t->function);
    run_module(t, path, xir_parse_module(load->scratch, source, &load->at));
    load_pop_call(load, site, scope);
    return true;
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
    bool is_private = is_users(import) && *import->text == '_' && import->text[1] != '_';
    if ((is_private || !find_module(import->text, &module)) && !import_file(t, import->text, &module))
        refuse(import->text, (Phrase){" to import, and no such file is beside the program"});
    t->imports_jax |= is_users(import) && !strncmp(import->text, "jax", 3);
    return module;
}

Object module_attribute(Tracer *t, Object module, const Syntax *attribute) {
    const char *name = attribute->text;
    if (!strcmp(module.string, "prim")) return primitive_function(t, name);
    Object found, listed;
    Phrase whole = phrase_printf("%s.%.100s", module.string, name);
    for (int i = 0; i < COUNT_OF(aliases); i++) {
        if (strcmp(aliases[i][1], module.string) != 0) continue;
        bool is_added = source_of(aliases[i][0]) >= 0 && !library_has(whole.at) &&
                        module_defines(t, aliases[i][0], name, &found);
        return is_added ? found : object_attribute(t->builder, module, name);
    }
    bool is_file = source_of(module.string) < 0, is_private = *name == '_' && !is_file && is_users(attribute);
    if (find_module(whole.at, &found) || (!is_private && module_defines(t, module.string, name, &found)))
        return found;
    if (!is_file && module_defines(t, module.string, "_builtin", &listed) && lists(listed.string, name) &&
        ((*listed.string != '*' && helper_find(t, name, &found)) || library_find(t->builder, name, &found)))
        return found;
    const Scope *scope = variables_of(t, module.string)->scope;
    Phrase hint = suggestion(name, scope->names.at, scope->names.count);
    if (is_file) FAIL("%s defines no '%s'%s", module.string, name, hint.at);
    refuse(whole.at, hint);
}

Object module_call_method(Tracer *t, const char *name, const Object *args, int count) {
    Object function = NONE;
    module_defines(t, "_methods", name, &function);
    return object_call(t->builder, function, (Arguments){args, count});
}
