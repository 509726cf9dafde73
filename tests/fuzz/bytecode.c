/* Fuzzes the reader of StableHLO's bytecode, with and without quoting the lines that it was traced from. */
#include <stdio.h>
#include <xjit.h>

static void quote(const char *file, int line, char *text, size_t size, void *user) {
    (void)user;
    if (line % 3) snprintf(text, size, "  y = f(x)  # %s\n", file);
}

static void donate(int input, int output, void *user) {
    *(unsigned *)user += (unsigned)input + (unsigned)output;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    xj_load_options options = {sizeof options,
                               XJ_LANGUAGE_STABLEHLO,
                               "model.py",
                               .donate = donate,
                               .quote = size % 2 ? quote : NULL,
                               .user = &(unsigned){0}};
    xj_graph *graph = NULL;
    if (xj_graph_load_text((const char *)data, size, &options, &graph) == XJ_INTERNAL) __builtin_trap();
    xj_graph_free(graph);
    return 0;
}
