/* Translates the custom calls that are left to the client's functions. */
#include "frontend/stablehlo/reader.h"

#include <string.h>

const xj_binding *find_binding(const Site *s, const char *target) {
    const xj_load_options *options = &s->run->load->options;
    for (int i = 0; i < options->binding_count; i++)
        if (!strcmp(options->bindings[i].name, target)) return &options->bindings[i];
    return NULL;
}

/* JAX writes an empty string beside a dictionary. */
static Text read_config(const Site *s) {
    Text config = {.arena = s->arena};
    FOR_EACH(word, s->op->words)
        if (!config.length && word->depth == 1 && word->end &&
            word_is(*word, "backend_config|mhlo.backend_config"))
            attribute_bytes(*word, &config);
    text_append(&config, "", 1);
    return config;
}

Id call_host(Site *s, const char *target) {
    const xj_binding *binding = find_binding(s, target);
    Platform solvers = {0};
    platform_note_call(&solvers, target);
    /* A solver is no callback; and of an export's platforms, one that can run is wanted. */
    if (!binding && (solvers.cpu || solvers.gpu || (s->run->platform && !strstr(target, "_python_"))))
        fail(XJ_UNSUPPORTED, "the custom call @%s is not supported", target);
    Text config = read_config(s);
    struct CustomCall call = {target,
                              .user = binding ? binding->user : NULL,
                              .result_count = s->out_count,
                              .results = s->op->types.at,
                              .config = config.at,
                              .config_bytes = config.length,
                              .bound = binding ? binding->function : NULL};
    Id node = graph_add(s->g, OP_CUSTOM_CALL, s->in, s->in_count, &(Attrs){.custom = &call});
    for (int i = 0; i < s->out_count; i++) s->out[i] = ir_result(s->g, node, i);
    return s->out[0];
}
