/* The plug-in's entry point. */
#include "pjrt/plugin.h"

#include <pthread.h>

static Error *unimplemented(void *arguments) {
    (void)arguments;
    return error_new(CODE_UNIMPLEMENTED, "xjit's plug-in does not have this part of PJRT");
}

/* The caller writes each program in this version of StableHLO. */
static Error *attributes(PluginAttributesArgs *args) {
    static const char name[] = "stablehlo_current_version";
    static const int64_t version[] = {1, 13, 0};
    static const NamedValue value = {
        {sizeof value}, name, sizeof name - 1, VALUE_INTEGERS, .integers = version, COUNT_OF(version)};
    args->attributes = (List){&value, 1};
    return NULL;
}

static Api table = {{sizeof table}, {sizeof(Header) + 2 * sizeof(int)}, PJRT_MAJOR, PJRT_MINOR};

static void fill_table(void) {
    Api *api = &table;
    for (int i = 0; i < FUNCTION_COUNT; i++) SERVE(i, unimplemented);
    SERVE(PLUGIN_INITIALIZE, do_nothing);
    SERVE(PLUGIN_ATTRIBUTES, attributes);
    serve_errors(api);
    serve_clients(api);
    serve_buffers(api);
    serve_executables(api);
}

__attribute__((visibility("default"))) const Api *GetPjrtApi(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_table);
    return &table;
}
