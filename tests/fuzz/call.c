/* Fuzzes the text that xj_call takes. An input's first line is the function, and the rest its arguments. */
#include <stdlib.h>
#include <string.h>
#include <xjit.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *function = strndup((const char *)data, size), *arguments = strchr(function, '\n');
    if (arguments) *arguments++ = '\0';
    xj_graph *graph = xj_graph_new();
    xj_value x = xj_input(graph, "x", XJ_F32, XJ_SHAPE(2, 4, 4)), result;
    if (xj_call(graph, function, XJ_VALUES(x), arguments, &result, 1) == XJ_INTERNAL) __builtin_trap();
    xj_graph_free(graph);
    free(function);
    return 0;
}
