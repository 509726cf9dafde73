/* Fuzzes the StableHLO reader. */
#include <xjit.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    xj_load_options options = {.size = sizeof options, .language = XJ_LANGUAGE_STABLEHLO};
    xj_graph *graph = NULL;
    if (xj_graph_load_text((const char *)data, size, &options, &graph) == XJ_INTERNAL) __builtin_trap();
    xj_graph_free(graph);
    return 0;
}
