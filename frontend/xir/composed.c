/* The library's functions that are written in .xir, in frontend/modules/builtin/. Their defs are found in the
 * text, which is not parsed until one is called. */
#include "frontend/xir/tracer.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { MAX_COMPOSED = 160 };

static Function composed_rows[MAX_COMPOSED];
static struct {
    const char *module;
    char name[32], signature[200];
} composed[MAX_COMPOSED];

/* They have a tracer of their own, since a graph that is built from C has none. */
static Object call_composed(GraphBuilder *b, const Object *args, int row) {
    Tracer *t = b->composer = b->composer ?: tracer_new(arena_copy(b->arena, &(Load){b}, sizeof(Load)));
    Object function = NONE;
    const char *dot = strchr(composed[row].name, '.');
    t->work = 0;
    module_defines(t, composed[row].module, dot ? dot + 1 : composed[row].name, &function);
    return function_call_by_names(b, &composed_rows[row], args, function);
}

static void find_composed(void) {
    int row = 0;
    for (int i = 0;; i++) {
        const char *module, *text = module_source(i, &module), *file = basename(module);
        if (file == module) break;
        bool has_prefix = strstr("at random linalg fft stablehlo", file);
        for (const char *def = text; (def = strstr(def + 1, "\ndef "));) {
            const char *name = def + strlen("\ndef "), *parameters = strchr(name, '(') + 1;
            if (*name == '_') continue;
            REQUIRE(row < MAX_COMPOSED - 1);
            snprintf(composed[row].name, sizeof composed->name, "%s%s%.*s", has_prefix ? file : "",
                     has_prefix ? "." : "", (int)(parameters - 1 - name), name);
            snprintf(composed[row].signature, sizeof composed->signature, "%.*s",
                     (int)(strstr(parameters, "):") - parameters), parameters);
            composed[row].module = module;
            composed_rows[row] = (Function){composed[row].name, composed[row].signature, call_composed, row};
            row++;
        }
    }
}

const Function *composed_functions(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_composed);
    return composed_rows;
}
