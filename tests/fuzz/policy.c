/* Fuzzes the reader of policy files, and matching their rules. */
#include <stdio.h>
#include <unistd.h>
#include <xjit.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char source[] =
        "def main(x: f32[4, 4]):\n    with named_scope('body/layer0'):\n        return exp(x) @ x\n";
    int ends[2];
    if (pipe(ends) || write(ends[1], data, size) != (ssize_t)size) __builtin_trap();
    close(ends[1]);
    char path[32];
    snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    xj_policy *policy = NULL;
    xj_graph *graph = NULL;
    xj_status status = xj_policy_load(path, &policy);
    if (status == XJ_INTERNAL || (!status && (xj_graph_load_text(source, sizeof source - 1, NULL, &graph) ||
                                              xj_policy_apply(policy, graph))))
        __builtin_trap();
    xj_graph_free(graph);
    xj_policy_free(policy);
    close(ends[0]);
    return 0;
}
